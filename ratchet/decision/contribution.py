"""Do keeps still earn their place? They have shown a gain once, so the runs must show its absence to remove them."""

from collections.abc import Callable, Sequence
from typing import Literal

from ratchet.config.schema import Config
from ratchet.decision.stack import StackStep
from ratchet.rows.row import Measurement
from ratchet.rules.comparison import Comparison, compare
from ratchet.rules.parameters import DEAR_RUNS
from ratchet.rules.timing import scores_a_timing

Contribution = Literal["helps", "idle", "unclear"]
CHEAP_SECONDS = 10.0  # runs that are quicker than this are bought on twice as many seeds


def contribution(
    config: Config,
    steps: Sequence[StackStep],
    trees: tuple[str, str],
    measure: Callable[[int], Sequence[Measurement]],
    *,
    exact: bool,
) -> tuple[Contribution, Comparison | None]:
    """`trees` is without the steps and with them. `measure` gives the final tier's runs of both, on so many seeds.

    There is no comparison if a run failed.
    """
    tier, most = config.final, max(2, config.verdict.max_runs or DEAR_RUNS)
    gains = [(row.gain.estimate, row.score) for row in (s.row for s in steps) if row.gain and row.tier == tier.name]
    seeds = 1 if exact else min(3, most)
    while True:
        runs = measure(seeds)
        if failed := next((run for run in runs if run.failure), None):
            return "helps" if failed.tree == trees[0] else "idle", None
        found = compare(runs, *trees, config.sign_of(tier))
        margin = config.margin_of(tier, found.before)
        if seeds == 1:  # a second seed is spent only before a removal
            if found.gain.estimate > 0 and found.gain.estimate >= margin:
                return "helps", found
            seeds = 2
            continue
        if (shown := found.shows(margin)) != "inconclusive":
            return "helps" if shown == "gain" else "idle", found
        if exact and not found.error:
            return "idle", found
        limit = most * (2 if max(run.seconds for run in runs) < CHEAP_SECONDS else 1)
        if seeds >= limit:
            # Without a recorded gain on this tier, only runs that lean against the keep can remove it.
            claimed = sum(gain * _speed_now(config, score, found) for gain, score in gains)
            small = found.gain.high <= claimed / 2 if gains else found.gain.estimate <= 0
            return "idle" if found.gain.high <= margin or (small and found.lower_bound <= 0) else "unclear", found
        seeds = min(2 * seeds, limit)


def _speed_now(config: Config, score: float | None, found: Comparison) -> float:
    """A time that was saved on a busy machine is less on an idle one."""
    return min(1.0, abs(found.after / score)) if score and scores_a_timing(config, config.final) else 1.0

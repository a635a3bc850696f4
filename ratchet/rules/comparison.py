"""Is one tree better than another, on seeds that were fixed before the runs?

The rule in `verdict.py` chooses its runs as it goes. Every other comparison is this one: a paired t interval.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ratchet.config.schema import Tier
from ratchet.rows.row import Gain, Measurement
from ratchet.rules.estimate import log_ratios
from ratchet.rules.items import item_means
from ratchet.rules.statistics import interval, mean, paired_gain, spread
from ratchet.rules.trial import RunRequest
from ratchet.value_type import value_type


@value_type()
class Comparison:
    before: float
    after: float
    gain: Gain
    seeds: int
    error: float  # the gain's standard error
    seeds_mattered: bool = True  # whether any seed changed a score

    def shows(self, margin: float = 0.0, *, widen: float = 1.0) -> Literal["gain", "loss", "inconclusive"]:
        """A gain must reach the margin, and a loss exceed it. `widen` multiplies the interval."""
        if self.seeds < 2:  # one pair has no spread, so noise would look exact
            return "inconclusive"
        estimate, half = self.gain.estimate, widen * (self.gain.high - self.gain.estimate)
        if estimate > half and estimate >= margin:
            return "gain"
        return "loss" if estimate + half < -margin else "inconclusive"

    @property
    def lower_bound(self) -> float:
        """The gain less one standard error, for ranking. It shows nothing."""
        return self.gain.estimate - self.error


def paired_runs(trees: Sequence[str], tier: Tier, seeds: Sequence[int]) -> list[RunRequest]:
    """Each tree on each seed. The order flips, so that drift cancels."""
    distinct = list(dict.fromkeys(trees))
    return [
        RunRequest(tree, tier, seed) for turn, seed in enumerate(seeds) for tree in distinct[:: -1 if turn % 2 else 1]
    ]


def control_run(failed: Measurement, tiers: Sequence[Tier], reference: str) -> RunRequest:
    """The failed run again, on a tree that should pass. If that fails too, the change is not to blame."""
    return RunRequest(reference, next(tier for tier in tiers if tier.name == failed.tier), failed.seed)


def compare(runs: Sequence[Measurement], old: str, new: str, sign: int) -> Comparison:
    """From the seeds on which both trees have a score. The runs are of one tier."""
    theirs, ours = ({r.seed: r for r in runs if r.tree == tree and r.score is not None} for tree in (old, new))
    before, after = ({seed: run.score or 0.0 for seed, run in one.items()} for one in (theirs, ours))
    seeds = [seed for seed in before if seed in after]
    if any(run.waited is not None for run in theirs.values()):  # as if each pair's runs had waited alike
        ratios = log_ratios([(ours[seed], theirs[seed]) for seed in seeds], 1)
        after = {seed: before[seed] * math.exp(ratio) for seed, ratio in zip(seeds, ratios, strict=True)}
    gains = [sign * after[seed] - sign * before[seed] for seed in seeds]
    error = spread(gains) / math.sqrt(len(seeds))
    means = mean([before[seed] for seed in seeds]), mean([after[seed] for seed in seeds])
    mattered = any(len({*scores.values()}) > 1 for scores in (before, after))
    return Comparison(*means, interval(mean(gains), error, len(seeds) - 1), len(seeds), error, mattered)


def compare_with_items(runs: Sequence[Measurement], old: str, new: str, sign: int) -> Comparison:
    """Seeds do not vary the examples, so the spread over items counts too, if it is the larger doubt."""
    found = compare(runs, old, new, sign)
    before, after = (item_means([run for run in runs if run.tree == tree]) for tree in (old, new))
    shared, gain = sorted(before.keys() & after.keys()), found.gain
    if len(shared) < 2:
        return found
    by_item = paired_gain([before[item] for item in shared], [after[item] for item in shared], sign)
    half = by_item.high - by_item.estimate
    if by_item.estimate * gain.estimate > 0:
        half *= gain.estimate / by_item.estimate  # the metric may be a sum, a percentage or a pooled F1
    else:
        half = max(half, abs(gain.estimate))
    low, high = min(gain.low, gain.estimate - half), max(gain.high, gain.estimate + half)
    return replace(found, gain=Gain(gain.estimate, low, high))

"""Spend one look at the held-out splits to see whether the campaign's gain holds there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from ratchet.campaign import Campaign
from ratchet.commands.status import status
from ratchet.config.schema import Config, Tier
from ratchet.decision.candidate import require_clean
from ratchet.decision.remeasure import SEEDS, fresh_seeds, measure_in_turn
from ratchet.decision.retries import CheckpointError
from ratchet.decision.stack import current_steps
from ratchet.errors import ConfigError, InputError, RatchetError
from ratchet.executors.in_place import Executor, InPlaceExecutor, in_place_executor
from ratchet.git.repository import Git
from ratchet.held_out.scores import sealed
from ratchet.ledger.ledger import Ledger, parse_row
from ratchet.ledger.replay import less_unjudged
from ratchet.measure.evaluator import Watch
from ratchet.measure.fingerprints import digest, status_of
from ratchet.rows.details import HeldOutCheck, Look, typed
from ratchet.rows.row import Gain, Measurement, Row
from ratchet.rules.comparison import Comparison, compare, compare_with_items
from ratchet.rules.statistics import mean
from ratchet.rules.surfaces import result_files
from ratchet.rules.trial import RunRequest
from ratchet.text.summaries import gain_text, number

FEWEST_SEEDS = 3


class _Revealing:
    """The executor whose runs can read the held-out splits."""

    def __init__(self, executor: InPlaceExecutor) -> None:
        self._executor, self.fingerprint = executor, executor.fingerprint

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement:
        root, config = self._executor.workspace.root, self._executor.workspace.pin.config
        results = {root / path: status_of(root / path) for path in result_files(config)}
        try:
            run = self._executor.measure(request, watch, show_held_out=True)
        finally:
            for result, before in results.items():
                if status_of(result) != before:
                    result.unlink(missing_ok=True)  # a held-out score must not lie about in the checkout
        run = replace(run, feedback="")  # it may quote held-out examples, and so may the output
        return run if run.failure else replace(run, stdout="", stderr="")


def certify(campaign: Campaign, seeds: int | None = None) -> Row:
    """Compare the checkpoint with the baseline. The row's `status` is `certified` if the gain holds."""
    if seeds is not None and seeds < FEWEST_SEEDS:
        raise InputError(f"Fewer than {FEWEST_SEEDS} seeds cannot tell a gain from noise. Ask for more, or for none.")
    with campaign.writing():
        config, state = campaign.config, campaign.state
        tier, trees = _certify_tier(config), (state.baseline.tree, state.checkpoint.tree)
        look = _take_look(campaign)
        details = typed(look, HeldOutCheck).copy()
        details["look_id"] = look.id
        exact = not seeds and status(campaign, keeps=0).deterministic
        with in_place_executor(campaign) as executor:
            runs = _measure(_Revealing(executor), tier, trees, seeds or SEEDS, exact=exact)
            unjudged = (
                []
                if runs[-1].failure
                else list(_unjudged(config, campaign.ledger, _Revealing(executor), tier, seeds, exact))
            )
        if runs[-1].failure and runs[-1].tree == state.baseline.tree:
            raise CheckpointError(f"Look {details['look']} is spent, but the baseline", runs[-1])
        row = campaign.row(
            "certify",
            description=f"Held-out check of {state.checkpoint.commit[:12]}",
            checkpoint=state.baseline.commit,
            checkpoint_tree=state.baseline.tree,
            candidate=state.checkpoint.commit,
            tree=state.checkpoint.tree,
            tier=tier.name,
            metric=config.metric_of(tier),
            direction=config.direction_of(tier),
            measurements=tuple(runs),
            details=details,
        )
        if runs[-1].failure:
            row = replace(row, reason=runs[-1].failure, summary=f"The gain does not hold: {runs[-1].cause}.")
        else:
            sign = config.sign_of(tier)
            found = compare_with_items(runs, *trees, sign)
            found = replace(found, gain=reduce(less_unjudged, unjudged, found.gain))
            dev = [run for run in campaign.ledger.earlier(state.series, *trees) if run.tier == config.final.name]
            row = _with_gap(_with_outcome(row, found, config.metric.margin(found.before)), dev, sign)
        row = replace(row, summary=f"{row.summary} This was look {details['look']} of {details['max_looks']}.")
        verdict, move = sealed(campaign.git, row)
        campaign.ledger.append([verdict], moves=[move])
        return row


def _unjudged(
    config: Config, ledger: Ledger, executor: Executor, tier: Tier, seeds: int | None, exact: bool
) -> Iterator[Gain]:
    """What each accepted edit gains on the held-out data, which is no gain of the campaign's."""
    for trees in ((step.old, step.new) for step in current_steps(ledger) if step.accepted):
        runs = _measure(executor, tier, trees, seeds or SEEDS, exact=exact)
        if runs[-1].failure:
            raise CheckpointError("The look is spent, but the code around an accepted edit", runs[-1])
        yield compare(runs, *trees, config.sign_of(tier)).gain


def _held_out(config: Config, fingerprints: dict[str, str]) -> dict[str, str]:
    """What a look is counted against: each held-out split's fingerprint or, if there is none, the command's."""
    splits = {name: fingerprints[f"split.{name}"] for name, split in config.split.items() if split.held_out}
    return splits or {"[certify]": digest(config.certify and config.certify.command)}


def looks_taken(git: Git, config: Config, fingerprints: dict[str, str]) -> int:
    """At the most looked-at held-out split, by any campaign or series that this repository knows of."""
    lines = git.history.lines_with('"decision":"look"', "refs/ratchet/*/rows", "refs/ratchet/*/shared/*")
    rows = map(parse_row, lines)
    looks = {row.id: typed(row, Look)["held_out"].values() for row in rows if row.decision == "look"}
    return max(
        sum(fingerprint in seen for seen in looks.values()) for fingerprint in _held_out(config, fingerprints).values()
    )


def _certify_tier(config: Config) -> Tier:
    if (step := config.certify) is None:
        raise ConfigError("The baseline's config has no [certify] command. Add one, and take a new baseline.")
    timeout = step.timeout or max(config.final.timeout, 1800)
    tier = Tier("certify", step.command, timeout, step.result_file or config.final.result_file)
    return replace(
        tier, metric=config.final.metric, direction=config.final.direction, pattern=config.final.pattern, curve=""
    )


def _take_look(campaign: Campaign) -> Row:
    """Record the look before any run, so that a kill cannot take it back. A refusal costs none."""
    state, splits = campaign.state, _held_out(campaign.config, campaign.state.fingerprints)
    assert campaign.config.certify
    taken, most = looks_taken(campaign.git, campaign.config, state.fingerprints), campaign.config.certify.max_looks
    if taken >= most:
        raise RatchetError(
            f"No look at {', '.join(splits)} is left ({taken} taken, `max_looks` is {most}). "
            "Data that is consulted again starts to pick winners: hold out new data, and take a new baseline."
        )
    if state.checkpoint.tree == state.baseline.tree:
        raise RatchetError("The checkpoint is the baseline, so there is no gain to certify. Keep something first.")
    if state.validated != state.checkpoint or state.redo:
        raise RatchetError("Some keeps still wait for the deferred tiers. Run `ratchet promote` first.")
    require_clean(campaign)
    row = campaign.row(
        "look",
        summary=f"Look {taken + 1} of {most} at {', '.join(splits)}.",
        details=Look(held_out=splits, look=taken + 1, max_looks=most),
    )
    campaign.ledger.append([row])
    campaign.notify(row.summary)
    return row


def _measure(executor: Executor, tier: Tier, trees: Sequence[str], count: int, *, exact: bool) -> list[Measurement]:
    """No noise on dev does not prove that this command has none, so two seeds must agree before the rest is spared."""
    seeds, first = fresh_seeds(count), 2 if exact else count
    runs = measure_in_turn(executor, tier, trees, seeds[:first])
    if not runs[-1].failure and len({(run.tree, run.score) for run in runs}) > len(trees):
        runs += measure_in_turn(executor, tier, trees, seeds[first:])
    return runs


def _with_outcome(row: Row, found: Comparison, margin: float) -> Row:
    if found.shows(margin) == "gain":
        row, verdict = replace(row, reason="improved", status="certified"), "holds"
    elif found.gain.estimate > 0 and found.gain.estimate >= margin:
        row, verdict = replace(row, reason="inconclusive"), "is not shown to hold"
    else:
        row, verdict = replace(row, reason="no_gain"), "does not hold"
    summary = (
        f"The gain {verdict}: held-out {row.metric} {number(found.before)} -> {number(found.after)} "
        f"(gain {gain_text(found.gain)}; {found.seeds} paired seeds)."
    )
    details: HeldOutCheck = {**typed(row, HeldOutCheck), "seeds": found.seeds}
    row = replace(row, score=found.after, checkpoint_score=found.before, gain=found.gain)
    return replace(row, summary=summary, details={**details})


def _with_gap(row: Row, dev: Sequence[Measurement], sign: int) -> Row:
    """How much of the gain on dev is missing from the held-out one."""
    trees = row.checkpoint_tree, row.tree
    before, after = ([run.score for run in dev if run.tree == tree and run.score is not None] for tree in trees)
    if not (before and after and row.gain):
        return row
    gain = sign * mean(after) - sign * mean(before)
    gap = gain - row.gain.estimate
    details: HeldOutCheck = {**typed(row, HeldOutCheck), "dev_score": mean(after), "dev_gain": gain, "gap": gap}
    said = f"On dev it was {number(mean(before))} -> {number(mean(after))} (gain {gain:+.4g}), a gap of {gap:+.4g}."
    return replace(row, summary=f"{row.summary} {said}", details={**details})

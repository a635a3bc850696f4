"""A campaign's state: the replay of its ledger, one row at a time."""

import math
from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

from ratchet.config.schema import Config
from ratchet.rows.cost import cost_of
from ratchet.rows.details import Baseline, Carried, Moved, Proposed, typed
from ratchet.rows.row import NO_WORSE, Gain, Measurement, Row
from ratchet.rules.machines import elsewhere, machine_of, made_on, with_levels
from ratchet.rules.memory import Memory, learn, summarize
from ratchet.rules.near_misses import with_near_miss
from ratchet.rules.reopening import upheld
from ratchet.rules.surfaces import Surfaces
from ratchet.rules.trial import SeriesSummary, Trial, Verdict
from ratchet.value_type import value_type


@value_type()
class PinnedConfig:
    """What a baseline fixes. It is stored with the ledger, out of any candidate's reach."""

    config: Config
    surfaces: Surfaces
    watched: tuple[str, ...]  # the folders in which frozen files or folders lie
    vary_seeds: bool = False  # whether runs replace a Python script's own seeds


@value_type()
class Revision:
    commit: str
    tree: str


@value_type()
class State:
    series: str
    branch: str
    fingerprints: dict[str, str]
    baseline: Revision  # its tree is where the total starts: after an `accept`, the commit's code and today's evaluator
    checkpoint: Revision
    validated: Revision  # the last commit that has passed every tier
    memory: Memory
    redo: tuple[str, ...] = ()  # keeps that `promote` lifted off a culprit, and has yet to judge again
    ties: int = 0  # how many trees in a row scored exactly what the checkpoint did
    reasons: dict[str, int] = field(default_factory=dict)  # how many decisions of this series had each reason
    machine: str = ""  # the kind that the scores in `memory` are from
    unjudged: Gain | None = None  # what accepted edits did to the score
    evaluator_cost_usd: float = 0.0  # of all series


def advance(
    state: State | None, row: Row, config: Config, earlier: Callable[..., tuple[Measurement, ...]]
) -> State | None:
    """The state after a row. `earlier` gives the runs of some trees in the rows before it."""
    cost = round((state.evaluator_cost_usd if state else 0.0) + cost_of(row.measurements), 9)
    if row.decision == "baseline":
        start = Revision(row.checkpoint or "", row.tree or "")
        state = State(row.id, typed(row, Baseline)["branch"], row.fingerprints, start, start, start, Memory())
    if state and "standing" in typed(row, Carried):
        state = _carried(state, row, config)
    if state and cost != state.evaluator_cost_usd:
        state = replace(state, evaluator_cost_usd=cost)
    if state is None or row.series != state.series:
        return state
    if "merged" in row.flags:  # even if it was refused without a run, or it would be made again and again
        state = replace(state, memory=replace(state.memory, near_misses=()))
    if tree := typed(row, Proposed).get("retried_tree"):
        waiting = tuple(one for one in state.memory.near_misses if one[0] != tree)
        state = replace(state, memory=replace(state.memory, near_misses=waiting))
    if row.measurements and row.decision in ("baseline", "keep", "discard", "promote"):
        state = _learned(state, row, config, earlier)
    if share := typed(row, Proposed).get("lead_share"):
        state = replace(state, memory=with_near_miss(state.memory, row.tree or "", share))
    if row.decision == "reopen":
        state = replace(state, memory=upheld(state.memory, row.tree or ""))
    moved = typed(row, Moved)
    if row.commit:
        state = replace(state, checkpoint=Revision(row.commit, moved.get("commit_tree") or row.tree or ""))
    if "validated" in moved:
        state = replace(state, validated=Revision(*moved["validated"]))
    elif not config.deferred:
        state = replace(state, validated=state.checkpoint)
    if "redo" in moved:
        state = replace(state, redo=tuple(moved["redo"]))
    if row.decision in ("keep", "discard") and row.reason:
        state = replace(state, reasons={**state.reasons, row.reason: state.reasons.get(row.reason, 0) + 1})
        if row.score is not None:
            state = replace(state, ties=state.ties + 1 if row.score == row.checkpoint_score else 0)
    return state


def series_summary(state: State, config: Config, earlier: Callable[..., tuple[Measurement, ...]]) -> SeriesSummary:
    """How the series stands, on the kind of machine that last measured the checkpoint."""
    trees, inline = (state.checkpoint.tree, state.baseline.tree), {tier.name for tier in config.inline}
    runs = earlier(state.series, *trees)
    machines = [machine_of(run.fingerprint) for run in runs if run.tree == trees[0] and run.tier in inline]
    machine = machines[-1] if machines and state.machine not in machines else state.machine
    memory = state.memory if machine == state.machine else elsewhere(state.memory)
    known = summarize(config, memory, *trees, made_on(machine, runs))
    total = known.total_gain and less_unjudged(known.total_gain, state.unjudged)
    return replace(known, total_gain=total, evaluator_cost_usd=state.evaluator_cost_usd)


def less_unjudged(total: Gain, unjudged: Gain | None) -> Gain:
    """What accepted edits cost stays in the total, which must not claim more than the branch delivers."""
    if unjudged is None or unjudged.estimate <= 0:
        return total
    gain = total.estimate - unjudged.estimate
    half = math.hypot(total.high - total.estimate, unjudged.high - unjudged.estimate)
    return Gain(gain, gain - half, gain + half)


def with_fresh_scores(config: Config, memory: Memory, start: str, tip: str, runs: tuple[Measurement, ...]) -> Memory:
    """The noise stays. All that is known of scores comes from these runs of the total's two ends."""
    memory = elsewhere(memory)
    for tree in dict.fromkeys((start, tip)):
        if own := tuple(run for run in runs if run.tree == tree and not run.failure):
            memory = learn(config, memory, Trial(config.tier, tree, tree, start, runs=own), None)
    return memory


def _carried(state: State, row: Row, config: Config) -> State:
    details = typed(row, Carried)
    standing, memory = details["standing"], Memory() if details.get("fresh_noise") else state.memory
    baseline = Revision(*standing["baseline"])
    return replace(
        state,
        series=row.series or "",
        branch=standing["branch"],
        fingerprints=row.fingerprints,
        baseline=baseline,
        unjudged=Gain(*standing["unjudged"]) if standing["unjudged"] else None,
        memory=with_fresh_scores(config, memory, baseline.tree, details["commit_tree"], row.measurements),
        machine="",
        ties=0,
    )


def _learned(state: State, row: Row, config: Config, earlier: Callable[..., tuple[Measurement, ...]]) -> State:
    if row.reason in ("surface_violation", "fingerprint_mismatch"):
        return state
    machine = machine_of(row.measurements[0].fingerprint)
    trees = (row.tree or "", row.checkpoint_tree or "", state.baseline.tree)
    tiers = config.deferred if row.decision == "promote" else config.inline
    trial = Trial(tiers, *trees, made_on(machine, earlier(state.series, *trees)), row.measurements)
    verdict = None
    if row.decision != "baseline":
        reason: Any = row.reason
        verdict = Verdict(reason in ("improved", *NO_WORSE), reason, row.tier or "", flags=row.flags)
    memory = learn(config, state.memory if machine == state.machine else elsewhere(state.memory), trial, verdict)
    if row.decision == "discard" and row.checkpoint_tree != state.checkpoint.tree:  # a worker's, overtaken by a keep
        return replace(state, memory=with_levels(memory, state.memory))
    return replace(state, memory=memory, machine=machine)

"""What a verdict can leave to do: test a contradicted keep again, and judge the near misses together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ratchet.campaign import Campaign
from ratchet.commands.promote import RunTrial, run_in_place
from ratchet.commands.undo import step_back
from ratchet.decision.candidate import candidate_from_tree, require_clean
from ratchet.decision.commit_message import trailers_of
from ratchet.decision.judge import evaluate_candidate
from ratchet.decision.record import VIOLATIONS, fields_of, record_decision
from ratchet.decision.retries import measure_checkpoint
from ratchet.decision.trial import TrialResult, run_trial
from ratchet.errors import RatchetError
from ratchet.executors.in_place import Executor
from ratchet.git.merge import ConflictError, rebase
from ratchet.rows.details import Proposed, Undo
from ratchet.rows.row import Row
from ratchet.rules import near_misses
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.reopening import failed_on, is_contradicted, stays
from ratchet.rules.trial import RunRequest
from ratchet.text.clean import head_line
from ratchet.text.summaries import comparison


def follow_up_after(campaign: Campaign, row: Row) -> Iterator[Row]:
    """For `run`. Near misses that do not merge wait for another, so that they cost later decisions nothing."""
    state = campaign.state
    adds_up = "near_miss" in row.flags and near_misses.due(state.memory.near_misses)
    if row.git_action == "put_back" and (adds_up or is_contradicted(state.memory, state.checkpoint.tree)):
        yield from follow_up(campaign)


def follow_up(
    campaign: Campaign,
    elsewhere: RunTrial | None = None,
    details: Mapping[str, Any] | None = None,
    *,
    last: bool = False,
) -> Iterator[Row]:
    """The rows of what was due; `last` if no edit will follow. An error is only told: the verdict before it stands."""
    run_on = elsewhere or partial(run_in_place, campaign)
    for step in (_reopen, partial(_merge_near_misses, last=last)):
        try:
            with campaign.writing():
                row = step(campaign, run_on, details or {})
        except RatchetError as error:
            campaign.notify(f"Earlier edits were due for another test, which has to wait. {error}")
            return
        if row:
            yield row


def _reopen(campaign: Campaign, run_on: RunTrial, details: Mapping[str, Any]) -> Row | None:
    """Compare the checkpoint with its parent side by side, which tells a false keep from a slower machine."""
    state, git, tiers = campaign.state, campaign.git, campaign.config.inline
    if not is_contradicted(state.memory, state.checkpoint.tree):
        return None
    head, (commit, tree) = require_clean(campaign), (state.checkpoint.commit, state.checkpoint.tree)
    kept, parent = trailers_of(git.history.commit(commit).message).get("Row", ""), git.tree(f"{commit}^")
    name, seed = failed_on(state.memory, tree) or ("", None)
    tier = next((tier for tier in tiers if tier.name == name), None)
    verdict, runs = run_on(
        tiers,
        lambda executor: run_trial(campaign.ledger, executor, tiers, tree, parent, retry_tier=tier, retry_seed=seed),
    )
    if verdict.reason in VIOLATIONS:
        raise RatchetError(f"{verdict.cause}.")
    fields = fields_of(campaign.config, verdict) | {"tree": tree, "checkpoint_tree": parent, "measurements": runs}
    found = verdict.cause or comparison(campaign.row("reopen", **fields))
    says = f"Later runs contradicted the keep {kept}, so it was tested again: {found}."
    if stays(state.memory, tree, parent, verdict, runs, campaign.config.sign_of(tier or tiers[-1])):
        row = campaign.row("reopen", summary=f"{says} It stays.", details=dict(details), **fields | {"reason": None})
        campaign.ledger.append([row])
        return row
    summary = f"{says} Took it back; `ratchet restore {kept}` brings its change back."
    fields["reason"] = "inconclusive" if verdict.keep else verdict.reason
    undone: Any = {**details, **Undo(undone=kept)}
    return step_back(campaign, "undo", commit, head, summary=summary, details=undone, **fields)


def _merge_near_misses(campaign: Campaign, run_on: RunTrial, details: Mapping[str, Any], *, last: bool) -> Row | None:
    """Those that conflict with a larger lead, or with a keep, are left out."""
    state, members, merged = campaign.state, {}, campaign.state.checkpoint.tree
    for tree in near_misses.due(state.memory.near_misses, last=last):
        for row in campaign.ledger.newest(1, "discard", tree=tree, series=state.series):
            try:
                with_it = rebase(campaign.git, row.checkpoint_tree or "", tree, merged)
            except ConflictError:
                continue
            if with_it != merged:
                members[tree], merged = row, with_it
    if not near_misses.due([waiting for waiting in state.memory.near_misses if waiting[0] in members], last=last):
        return None
    require_clean(campaign)
    names = [f"{row.id}: {head_line(row.description, 160)}" for row in members.values()]
    ids, alone = [row.id for row in members.values()], len(members) == 1
    combined = f"Combine {len(members)} near misses\n\n" + "".join(f"- {name}\n" for name in names)
    candidate = candidate_from_tree(campaign, next(iter(members.values())).description if alone else combined, merged)
    tiers = campaign.config.inline

    def trial(executor: Executor) -> TrialResult:
        verdict, runs = evaluate_candidate(campaign, candidate, executor)
        if runs and runs[-1].failure == verdict.reason != "stopped_early":  # if the evaluator is down, they wait on
            tier = next(tier for tier in tiers if tier.name == runs[-1].tier)
            measure_checkpoint(executor.measure, RunRequest(state.checkpoint.tree, tier, FIRST_SEED))
        return verdict, runs

    verdict, runs = run_on(tiers, trial)
    tested = f"miss {ids[0]} was tested again" if alone else f"misses {', '.join(ids)} were tested together"
    verdict = replace(verdict, flags=(*verdict.flags, "merged"), cause=f"The near {tested}. {verdict.cause}".strip())
    return record_decision(campaign, candidate, (verdict, runs), {**details, **Proposed(members=ids)})

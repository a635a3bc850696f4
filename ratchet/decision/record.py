"""Turn a verdict into a row, and move the branch and the files with it, so that a kill leaves all of that or none."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ratchet.campaign import Campaign
from ratchet.checkout import journal
from ratchet.checkout.journal import Journal
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import Config
from ratchet.decision.candidate import Candidate
from ratchet.decision.commit_message import message_of
from ratchet.decision.trial import TrialResult
from ratchet.errors import EditedDuringRunError, GitError, named
from ratchet.git.comments import changes_only_comments
from ratchet.git.repository import Git
from ratchet.git.values import Head, Move
from ratchet.ledger.ledger import Pinned
from ratchet.ledger.replay import Revision
from ratchet.rows.details import Proposed
from ratchet.rows.row import Row
from ratchet.rules.run_length import dearer
from ratchet.rules.trial import Verdict
from ratchet.text.clean import encodable
from ratchet.text.summaries import advice_for, status_after, summary_of


def write_row_and_move(
    campaign: Campaign, row: Row, head: Head, target: Revision, leaving: Candidate | None = None
) -> None:
    """`head` is where HEAD must still be. `leaving` is the candidate on disk, if the branch stays at its checkpoint."""
    write_rows_and_move(campaign, campaign.workspace, [(None, [row])], head, target, leaving)


def write_rows_and_move(
    campaign: Campaign,
    workspace: Workspace,
    parts: Sequence[Pinned],
    head: Head,
    target: Revision,
    leaving: Candidate | None = None,
) -> None:
    git, row = campaign.git, parts[-1][1][-1]
    if git.head() != head:
        raise EditedDuringRunError("HEAD moved while ratchet worked, so nothing was decided. Run the command again.")
    source = workspace.checkout.index_tree
    reindex = leaving is None or leaving.staged or head.commit != target.commit
    if reindex:
        _wait_for_index(git)
    moves = [Move(head.ref, target.commit, head.commit)] if head.commit != target.commit else []
    under_way = Journal(source, target.tree, row.id, head.ref, head.commit, target.commit, reindex)
    journal.write(workspace, under_way)
    campaign.ledger.extend(parts, moves)
    if theirs := journal.finish(workspace, under_way):
        campaign.notify(f"{named(theirs)} changed just now, and was left as it is.")
    campaign.place_outputs()


def _wait_for_index(git: Git) -> None:
    """An editor's `git status` holds the lock for a moment."""
    lock = git.git_dir / "index.lock"
    for _ in range(200):
        if not lock.exists():
            return
        time.sleep(0.01)
    raise GitError(f"{lock} exists, so nothing was decided. If no git command is running, remove it and try again.")


VIOLATIONS = ("surface_violation", "fingerprint_mismatch")


def record_decision(
    campaign: Campaign, candidate: Candidate, outcome: TrialResult, details: Mapping[str, Any] | None = None
) -> Row:
    """Record the verdict, and commit the candidate or put it back. A violation touches no file."""
    row = row_of(campaign, candidate, outcome, details)
    if row.reason in VIOLATIONS:
        campaign.ledger.append([row])
    elif row.decision == "keep":
        assert candidate.checkpoint == campaign.state.checkpoint, "a keep must be measured on today's checkpoint"
        message = message_of(row, campaign.state)
        commit = campaign.git.commit(candidate.tree, [candidate.checkpoint.commit], message, as_user=True)
        row = replace(row, commit=commit, git_action="committed")
        write_row_and_move(campaign, row, candidate.head, Revision(commit, candidate.tree))
    else:
        row = replace(row, git_action="put_back" if candidate.changes or candidate.also_saved else "none")
        write_row_and_move(campaign, row, candidate.head, campaign.state.checkpoint, candidate)
    return row


def row_of(
    campaign: Campaign, candidate: Candidate, outcome: TrialResult, details: Mapping[str, Any] | None = None
) -> Row:
    (verdict, runs), config = outcome, campaign.config
    if "near_miss" in verdict.flags and changes_only_comments(campaign.git, candidate.checkpoint.tree, candidate.tree):
        verdict = replace(verdict, flags=tuple(flag for flag in verdict.flags if flag != "near_miss"))
    surface = {"editable": config.surface.editable, "frozen": config.surface.frozen}
    violations = [encodable(path) for path in candidate.outside or candidate.mismatch or verdict.violations]
    row = campaign.row(
        "keep" if verdict.keep else "discard",
        description=candidate.description,
        checkpoint=candidate.checkpoint.commit,
        checkpoint_tree=candidate.checkpoint.tree,
        candidate=candidate.commit,
        tree=candidate.tree,
        changed_paths=candidate.paths,
        status=status_after(config, config.inline[-1]) if verdict.keep else None,
        surface=surface | {"passed": verdict.reason not in VIOLATIONS, "violations": violations},
        measurements=runs,
        details={**(details or {}), **(Proposed(also_saved=candidate.also_saved) if candidate.also_saved else {})},
        **fields_of(config, verdict),
    )
    if verdict.keep and (
        seconds := dearer(row, campaign.ledger.earlier(campaign.state.series, candidate.checkpoint.tree))
    ):
        row = replace(row, flags=(*row.flags, "dearer"), details={**row.details, **Proposed(dearer=list(seconds))})
    cause = verdict.cause
    if len(config.tier) > 1 and any(run.failure and run.tree != row.checkpoint_tree for run in runs):
        cause = f"On tier {verdict.tier}, {cause}"
    return replace(row, summary=encodable(summary_of(row, cause, campaign.state.ties)), advice=advice_for(row, cause))


def fields_of(config: Config, verdict: Verdict) -> dict[str, Any]:
    """What a row takes from a verdict."""
    shared = ("reason", "score", "checkpoint_score", "gain", "noise", "detectable", "guards", "flags")
    fields = {name: getattr(verdict, name) for name in shared} | {"tier": verdict.tier or None}
    for tier in config.tier:
        if tier.name == verdict.tier and tier.role != "check":
            fields |= {"metric": config.metric_of(tier), "direction": config.direction_of(tier)}
    return fields

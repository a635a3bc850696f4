"""The one path from a candidate to a decision: capture it, evaluate it, record the decision."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.decision.candidate import Candidate, capture
from ratchet.decision.pasted_secrets import pasted_secret
from ratchet.decision.record import record_decision, row_of
from ratchet.decision.trial import TrialResult, run_trial
from ratchet.errors import InputError, named
from ratchet.executors.in_place import Executor, SurfaceViolationError, in_place_executor
from ratchet.git.repository import Git
from ratchet.git.values import Move
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import State
from ratchet.measure import sandbox
from ratchet.rows.details import Proposed
from ratchet.rows.row import Row
from ratchet.rules.trial import Verdict
from ratchet.text.clean import head
from ratchet.text.redact import Scrubber

MAX_DESCRIPTION, MAX_LESSON_BYTES = 100_000, 2000


def judge(
    campaign: Campaign,
    description: str,
    *,
    lesson: str = "",
    simplify: bool = False,
    dry_run: bool = False,
    details: Mapping[str, Any] | None = None,
) -> Row:
    """Judge what is in the checkout. A dry run records nothing, and leaves the files and the branch as they are."""
    if len(description) > MAX_DESCRIPTION:
        raise InputError(f"The description is longer than {MAX_DESCRIPTION:,} characters. Shorten it.")
    with campaign.writing():
        if campaign.config.sandbox is not False:
            sandbox.probe()
        candidate = capture(campaign, description, save=not dry_run)
        tree, _, row_id = (campaign.restored.read_text() if campaign.restored.exists() else "").partition(" ")
        restored = tree == candidate.tree
        details = {**_restored_from(campaign.ledger, row_id, candidate, restored), **(details or {})}
        if lesson:
            details |= Proposed(lesson=head(Scrubber(campaign.root).text(lesson), MAX_LESSON_BYTES))
        with (
            _saved_for_dry_run(campaign.workspace, campaign.name, candidate)
            if dry_run
            else _recorded_if_interrupted(campaign, candidate)
        ):
            trial = partial(evaluate_candidate, campaign, candidate, simplify=simplify, restored=restored)
            outcome = evaluate_in_place(campaign, trial)
        if dry_run:
            row = row_of(campaign, candidate, outcome, details)
            return replace(row, flags=(*row.flags, "dry_run"))
        campaign.restored.unlink(missing_ok=True)
        return record_decision(campaign, candidate, outcome, details)


def _restored_from(ledger: Ledger, row_id: str, candidate: Candidate, unmended: bool) -> Proposed:
    """The parent of an edit that was restored, and perhaps mended. With none of its files, it was dropped by hand."""
    for row in ledger.newest(1, id=row_id) if row_id else ():
        if set(row.changed_paths) & set(candidate.paths):
            details = Proposed(parent=row.candidate or "", parent_row=row.id)
            if unmended and "near_miss" in row.flags and row.tree != candidate.tree:
                details["retried_tree"] = row.tree or ""
            return details
    return Proposed()


def evaluate_in_place(campaign: Campaign, trial: Callable[[Executor], TrialResult]) -> TrialResult:
    """Run the trial of the candidate that is in the campaign's own checkout, where `capture` has just found it."""
    with in_place_executor(campaign, defer_frozen_check=True) as executor:
        verdict, runs = trial(executor)
        try:
            executor.check_frozen()
        except SurfaceViolationError as error:
            verdict = error.verdict(verdict.tier)
    return verdict, runs


def _recorded_if_interrupted(campaign: Campaign, candidate: Candidate) -> AbstractContextManager[None]:
    """A run that is interrupted leaves a row, from which its edit can be found again."""
    row = campaign.row(
        "interrupted",
        description=candidate.description,
        candidate=candidate.commit,
        tree=candidate.tree,
        changed_paths=candidate.paths,
    )
    summary = f"Ended before a verdict. The edit was left in the checkout; `ratchet restore {row.id}` brings it back."
    return campaign.unless_it_ends(replace(row, summary=summary))


@contextmanager
def _saved_for_dry_run(workspace: Workspace, name: str, candidate: Candidate) -> Iterator[None]:
    """Keep a dry run's candidate safe while it may be swapped out, and leave its files as they were, byte for byte."""
    git, ref = workspace.git, f"refs/ratchet-local/{name}/dry-run-{candidate.commit[:12]}"
    exact = {} if candidate.outside else dict(candidate.exact)
    git.move([Move(ref, git.commit(candidate.tree, [candidate.commit, *candidate.also_saved], "A dry run"))])
    if exact:
        workspace.checkout.rewrite(exact)
    yield
    for path, entry in exact.items():
        (workspace.root / path).write_bytes(git.read(entry.oid))
    git.delete_ref(ref)


def evaluate_candidate(
    campaign: Campaign, candidate: Candidate, executor: Executor, *, simplify: bool = False, restored: bool = False
) -> TrialResult:
    """Reach a verdict. This changes no state, so workers may do it side by side."""
    if refused := refusal(candidate, campaign.pin.surfaces.marked):
        return refused
    if simplify and not _removes_code(campaign.git, candidate):
        campaign.notify("The edit does not make the files smaller, so it has to show a gain like any other.")
        simplify = False
    tiers, retry_tier = campaign.config.inline, None
    if not simplify and (lost := _lost_before(campaign.ledger, campaign.state, candidate, executor.fingerprint)):
        if not restored:
            again = f"if that was bad luck, `ratchet restore {lost.id}` and `run` measure it again"
            return _refused("duplicate", f"this very tree lost in row {lost.id} ({lost.reason}); {again}")
        # The old runs of a noisy loser still count, or asking often enough would keep anything.
        retry_tier = next((t for t in tiers if t.name == lost.tier and lost.noise and lost.reason == "no_gain"), None)
    afresh = restored and not retry_tier and not _was_too_close(campaign.ledger, campaign.state, candidate)
    trees = candidate.tree, candidate.checkpoint.tree
    verdict, runs = run_trial(
        campaign.ledger, executor, tiers, *trees, simplify=simplify, retry_tier=retry_tier, afresh=afresh
    )
    may_be_kept = verdict.keep or verdict.reason == "inconclusive"  # near misses are merged later
    if may_be_kept and (found := pasted_secret(campaign.git, candidate.checkpoint.tree, candidate.changes)):
        verdict = Verdict(False, "surface_violation", verdict.tier, found[1], violations=found[:1])
    return verdict, runs


def _was_too_close(ledger: Ledger, state: State, candidate: Candidate) -> bool:
    last = ledger.newest(1, "discard", tree=candidate.tree, series=state.series)
    return any(row.reason == "inconclusive" and all(check.passed for check in row.guards) for row in last)


def refusal(candidate: Candidate, marked: tuple[str, ...] = ()) -> TrialResult | None:
    """The verdict on a candidate that must not be measured, or need not be."""
    if candidate.outside:
        bounds = "the editable surface"
        if not set(marked).isdisjoint(candidate.outside):
            bounds += ", which ends at the EVOLVE-BLOCK marks"
        return _refused("surface_violation", f"{named(candidate.outside)} changed outside {bounds}")
    if candidate.mismatch:
        return _refused("fingerprint_mismatch", f"frozen data differs from the baseline's: {named(candidate.mismatch)}")
    return None if candidate.changes else _refused("no_change", "nothing differs from the checkpoint")


def _refused(reason: Any, cause: str) -> TrialResult:
    return Verdict(False, reason, "", cause), ()


def _lost_before(ledger: Ledger, state: State, candidate: Candidate, fingerprint: str) -> Row | None:
    now = candidate.checkpoint.commit
    for row in ledger.newest(50, "discard", "promote", tree=candidate.tree, series=state.series):
        by_items = row.reason == "stopped_early" and "out of reach" in row.measurements[-1].cause
        if row.reason not in ("no_gain", "guard_failed") and not by_items:
            continue
        bar_is_no_lower = row.checkpoint == now or (
            row.reason == "no_gain" and ledger.git.history.is_ancestor(row.checkpoint or "", now)
        )
        if bar_is_no_lower and all(run.fingerprint == fingerprint for run in row.measurements):
            return row
    return None


def _removes_code(git: Git, candidate: Candidate) -> bool:
    def size(side: int) -> int:
        entries = [(change.old, change.new)[side] for change in candidate.changes]
        return sum(git.size(entry.oid) for entry in entries if not entry.absent)

    return size(1) < size(0)

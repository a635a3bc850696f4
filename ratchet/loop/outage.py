"""Tell an evaluator that is down from edits that crash, so that no edit is blamed and no turn is paid for meanwhile."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ratchet.campaign import Campaign
from ratchet.checkout import journal
from ratchet.checkout.journal import Journal
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import Tier
from ratchet.decision.retries import CheckpointError, measure_sound_tree
from ratchet.executors.in_place import Executor
from ratchet.git.merge import ConflictError, rebase
from ratchet.ledger.replay import Revision
from ratchet.loop.strategies.base import Measure
from ratchet.measure.evaluator import Watch
from ratchet.proposers.base import Proposal, Request
from ratchet.rows.details import Proposed, typed
from ratchet.rows.row import Measurement, Row
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.retries import looks_passing
from ratchet.rules.trial import RunRequest
from ratchet.value_type import value_type

FAILURES = ("crash", "no_metric", "timeout", "build_failed", "check_failed")
# One such failure is enough to look into. Any other waits for a second, since a run of the checkpoint may be dear.
_MACHINE_FAULT = re.compile(
    r"\bno (?:\w+[ -]){0,2}(?:GPU|device)|(?:GPU|CUDA|driver|device).{0,40}(?:not available|unavailable|not found|lost)"
    r"|CUDA (?:unknown error|driver)|NVML|no space left",
    re.IGNORECASE,
)


class EvaluatorDownError(CheckpointError):
    """The checkpoint fails on its first seed, which is no edit's doing."""


class OutageCheck:
    """Runs the checkpoint once `patience` steps in a row have failed on a tier. Safe to share between threads."""

    def __init__(self, campaign: Campaign, patience: int) -> None:
        self._campaign, self._patience, self._lock = campaign, patience, threading.Lock()
        self._failed: dict[str, list[Measure]] = {}  # by tier, since its last good run
        self._down: Tier | None = None

    def around(self, step: Measure) -> Measure:
        """The same step, whose result is an `EvaluatorDownError` if the evaluator is at fault."""
        return replace(step, run=partial(self._run, step))

    def take_suspects(self) -> list[Measure]:
        """The steps that have failed on the tier that is down."""
        with self._lock:
            return self._failed.pop(self._down.name, []) if self._down else []

    def _run(self, step: Measure, executor: Executor) -> Any:
        if tier := self._down:
            self._control(executor, tier)
        watched = _Watched(self, step, executor)
        try:
            return step.run(watched)
        except CheckpointError as error:
            if watched.tier and not isinstance(error, EvaluatorDownError):
                self._control(executor, watched.tier)
            raise

    def note(self, step: Measure, executor: Executor, tier: Tier, run: Measurement) -> bool:
        """Return whether the run is worth making again: the machine failed it, and works now."""
        outside = run.failure == "crash" and bool(_MACHINE_FAULT.search((run.stderr or run.stdout)[-500:]))
        with self._lock:
            failed = self._failed.setdefault(tier.name, [])
            if not run.failure:
                failed.clear()
            elif run.failure in FAILURES and not any(one is step or {*one.edits} & {*step.edits} for one in failed):
                failed.append(step)  # the half of a batch that failed is no second witness
            due = len(failed) >= self._patience
        if due or outside or looks_passing(run):
            self._control(executor, tier)
        return outside

    def _control(self, executor: Executor, tier: Tier) -> None:
        run = measure_sound_tree(executor.measure, RunRequest(self._campaign.state.checkpoint.tree, tier, FIRST_SEED))
        with self._lock:
            self._down = tier if run.failure else None
            if run.failure:
                raise EvaluatorDownError("The checkpoint itself", run)
            self._failed.pop(tier.name, None)


class _Watched:
    """An executor that reports each run to the check."""

    def __init__(self, check: OutageCheck, step: Measure, inner: Executor) -> None:
        self._check, self._step, self._inner = check, step, inner
        self.tier: Tier | None = None  # of the latest run

    @property
    def fingerprint(self) -> str:
        return self._inner.fingerprint

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement:
        self.tier, run = request.tier, self._inner.measure(request, watch)
        if self._check.note(self._step, self._inner, request.tier, run):
            run = self._inner.measure(request, watch)
        return run


def turns_of(steps: Sequence[Measure]) -> list[str]:
    return [edit.turn.id for step in steps for edit in step.edits if edit.turn]


def put_in_place(workspace: Workspace, now: str, tree: str) -> None:
    """Bring a clean checkout's files from the tree `now` to another, as a proposer might."""
    workspace.checkout.set_index_tree(now)
    journal.write(workspace, under_way := Journal(now, tree))
    journal.finish(workspace, under_way)


@value_type()
class Replay:
    """A proposer that makes a row's edit again, for nothing."""

    row: Row
    workspace: Workspace
    parent: Revision

    reads_brief = False

    def __call__(self, request: Request) -> Proposal:
        row, said, workspace = self.row, typed(self.row, Proposed), self.workspace
        git, before, after = workspace.git, row.checkpoint_tree or "", row.tree or ""
        try:
            tree = rebase(git, before, after, self.parent.tree)
        except ConflictError:  # then it has to beat the later keep that it replaces
            tree = git.overlay(self.parent.tree, {change.path: change.new for change in git.diff(before, after)})
        put_in_place(workspace, self.parent.tree, tree)
        knobs = Proposal(params=said.get("params", {}), params_before=said.get("params_before", {}))
        return replace(knobs, description=row.description, hypothesis=said.get("hypothesis", ""), cost_usd=0, tokens=0)

"""Measure trees in a checkout: swap the changed files in, run the evaluator, and check that nothing else moved."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Protocol, Self

from ratchet.campaign import Campaign
from ratchet.checkout import journal
from ratchet.checkout.journal import Journal
from ratchet.checkout.workspace import WorkingChanges, Workspace
from ratchet.config.schema import Tier
from ratchet.errors import EditedDuringRunError, RatchetError, named
from ratchet.executors.steps import Steps
from ratchet.measure.evaluator import Watch, evaluate
from ratchet.measure.fingerprints import digest, status_of
from ratchet.measure.live_run import LiveRunFile
from ratchet.measure.pinned_metrics import after_run
from ratchet.rows.progress import Progress
from ratchet.rows.row import Measurement
from ratchet.rules.trial import RunRequest, Verdict
from ratchet.text.redact import Scrubber


class SurfaceViolationError(RatchetError):
    """Files outside the editable surface changed during a measurement."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(
            f"{named(paths)} changed while the evaluator ran, outside the editable surface. "
            "If the evaluator writes there, list the path under `scratch` and take a new baseline"
        )
        self.paths = paths

    def verdict(self, tier: str) -> Verdict:
        return Verdict(False, "surface_violation", tier, str(self), violations=tuple(self.paths))


class Executor(Protocol):
    """Where the runs of one trial are made."""

    @property
    def fingerprint(self) -> str:
        """Of all that a score depends on besides its tree."""

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement: ...


class InPlaceExecutor:
    """The executor that measures in place. Within `with`, files may be swapped; after it, they are as before.

    The workspace must hold the tree that is on disk, and any tree that is swapped out must be saved.
    `is_baseline` is for a baseline: whatever new file the evaluator writes is taken to be its output.
    `then` is the tree to leave on disk in the end, for a caller that has moved the files itself.
    `probing` also finds out which of the user's files are outputs of a run by hand.
    `defer_frozen_check` is for a caller that ends with `check_frozen`: runs quicker than that check skip it.
    """

    def __init__(
        self,
        workspace: Workspace,
        fingerprints: dict[str, str],
        *,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        show_progress: Callable[[RunRequest, float], None] | None = None,
        is_baseline: bool = False,
        probing: bool = False,
        defer_frozen_check: bool = False,
        then: str = "",
    ) -> None:
        self.workspace = workspace
        self._fingerprints, self._env, self._log, self._show_progress, self._is_baseline = (
            fingerprints,
            env,
            log,
            show_progress,
            is_baseline,
        )
        self._home, self._repeating = workspace.checkout.index_tree, False
        self._defer_frozen_check, self._unchecked = defer_frozen_check, False
        self.wrap: Callable[[Tier], Tier] | None = None  # to run the build and the tiers under a caller's tracer
        self._then = then
        self._steps = Steps(workspace, is_baseline=is_baseline, probing=probing)

    @property
    def fingerprint(self) -> str:
        workspace, machine = self.workspace, os.uname()
        stamps, role = workspace.ownership.scan.files, workspace.pin.surfaces.role
        changed = [
            (path, stamps[path][:2])
            for path in workspace.ownership.changed_user_files()
            if path not in workspace.ownership.user_files.left_by_runs and role(path, tracked=False) != "scratch"
        ]
        return digest(self._surroundings, machine.nodename, machine.machine, changed)[:16]

    @property
    def _surroundings(self) -> str:
        """What outputs depend on besides their tree."""
        return digest(sorted(self._fingerprints.items()), self.workspace.ownership.environment())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.workspace.end_unused_sandbox()
        if under_way := journal.read(self.workspace.folder):
            theirs = (journal.resume if error else journal.finish)(self.workspace, under_way)
            if theirs and (error is None or isinstance(error, EditedDuringRunError)):
                raise EditedDuringRunError(
                    f"{named(theirs)} changed while another commit's version was in place, so nothing was decided. "
                    f"Your edit stands; `git diff {self._home[:12]}` compares it with the candidate."
                )

    def measure(self, request: RunRequest, watch: Watch | None = None, *, show_held_out: bool = False) -> Measurement:
        """`show_held_out` lets the run read held-out splits."""

        def run(step: Tier) -> Measurement:
            if step is request.tier:
                return self._run(request, watch, show_held_out)
            # Only the tier that was asked for is compared, but `watch` is also how a caller cancels.
            return self._run(
                replace(request, tier=step), watch and (lambda _seconds, _progress: watch(0.0, Progress())), False
            )

        surroundings = self._surroundings
        self._visit(request.tree)
        return replace(self._steps.measure(request, surroundings, run), fingerprint=self.fingerprint)

    def _run(self, request: RunRequest, watch: Watch | None, show_held_out: bool) -> Measurement:
        workspace = self.workspace
        live = LiveRunFile(workspace.folder, request)

        def on_tick(seconds: float, progress: Progress) -> str | None:
            journal.touch(workspace)
            live.tick(seconds, Progress() if show_held_out else progress)
            if self._show_progress:
                self._show_progress(request, seconds)
            return watch(seconds, progress) if watch else None

        workspace.hasher.rewritten.clear()
        self._unchecked = True
        outbox = workspace.new_outbox()

        def run(sandbox: list[str], tracer: list[str]) -> Measurement:
            return evaluate(
                workspace.pin.config,
                replace(request, tier=(self.wrap or self._steps.outside.limited)(request.tier)),
                root=workspace.root,
                outbox=outbox,
                records=workspace.records,
                sandbox=sandbox,
                tracer=tracer,
                env={**(self._env or {}), **({"RATCHET_CACHE": str(workspace.cache)} if workspace.cache else {})},
                log=None if show_held_out else self._log,
                watch=on_tick,
                is_baseline=self._is_baseline,
                excuse=lambda failed: self._steps.excuse(request, failed),
                vary_seeds_in=workspace.pin.surfaces if workspace.pin.vary_seeds else None,
            )

        try:
            with self._steps.watching_edits():
                edited = [status_of(workspace.root / path) for path in workspace.edited]
                sandbox = workspace.sandbox(outbox, show_held_out=show_held_out)
                report = None if self.wrap or show_held_out else outbox / "trace.json"
                measurement = self._steps.outside.run(request.tier, sandbox, report, run)
        finally:
            journal.touch(workspace)
            live.remove()
            _remove(outbox)
            changed = workspace.find_changes(hashing=False)
        self._check(changed, frozen=not self._defer_frozen_check or measurement.seconds > workspace.hashing_seconds)
        if self._is_baseline:
            workspace.pin = replace(workspace.pin, config=after_run(workspace.pin.config, measurement))
        if not self._repeating and edited != [status_of(workspace.root / path) for path in workspace.edited]:
            self._repeating = True  # a file was changed and changed back; if that recurs, the evaluator does it
            return self._run(request, watch, show_held_out)
        return measurement

    def _visit(self, tree: str) -> None:
        workspace, checkout = self.workspace, self.workspace.checkout
        if (now := checkout.index_tree) != tree:
            workspace.end_unused_sandbox()
            roles = {workspace.pin.surfaces.role(change.path) for change in workspace.git.diff(now, tree)}
            if workspace.is_users and roles == {"editable"} and self._home in (now, tree):
                workspace.start_sandbox_ahead()
        if now not in (tree, self._home):
            checkout.move(self._home)
        journal.write(workspace, Journal(tree, self._home, then=self._then))
        checkout.move(tree)

    def check_frozen(self) -> None:
        """A file that was changed and changed back shows too, so one check serves all the runs since the last."""
        if self._unchecked:
            workspace, self._unchecked = self.workspace, False
            changed = workspace.mismatch(self._fingerprints, workspace.fingerprints())
            if changed := changed or [Scrubber(workspace.root).text(path) for path in workspace.hasher.rewritten]:
                raise SurfaceViolationError(changed)

    def _check(self, working: WorkingChanges, *, frozen: bool) -> None:
        workspace, role = self.workspace, self.workspace.pin.surfaces.role
        editable = {path for path in working.new if self._is_baseline or workspace.outputs.kinds.knows(path)}
        left = {
            path for path in working.new if role(path) == "outside" or (path in editable and role(path) == "editable")
        }
        workspace.unrelated.admit([*left, *working.ignored])
        changed = working.modified + [path for path in working.new if path not in left]
        if outside := [path for path in changed if role(path) != "editable"] + working.submodules:
            self._unchecked = False
            raise SurfaceViolationError(outside)
        if frozen or changed:
            self.check_frozen()
        if changed:
            workspace.checkout.drop_bytecode(changed)
            raise EditedDuringRunError(
                f"{named(changed)} changed while the evaluator ran, so nothing was decided. Run again; "
                "if the evaluator writes there, list the path under `scratch` and take a new baseline."
            )


def in_place_executor(campaign: Campaign, *, defer_frozen_check: bool = False) -> InPlaceExecutor:
    """For measuring in the campaign's checkout, once `capture` or `require_clean` has looked at it."""
    log = campaign.ledger.path.with_name("evaluator.log")
    kept = log if log.parent.exists() else None
    return InPlaceExecutor(
        campaign.workspace,
        campaign.state.fingerprints,
        log=kept,
        show_progress=campaign.show_progress,
        defer_frozen_check=defer_frozen_check,
    )


def _remove(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)

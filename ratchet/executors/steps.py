"""Make a run depend on its own tree alone: build first, and give each step only the outputs that it may see."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from ratchet.checkout.outputs import OutputFile, TreeOutputs
from ratchet.checkout.untracked import watch_reads
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import BUILD, Tier
from ratchet.executors.old_outputs import finds_old_outputs
from ratchet.executors.step_runner import CERTIFY, Run, StepRunner
from ratchet.rows.row import Measurement
from ratchet.rules.retries import looks_passing
from ratchet.rules.trial import RunRequest
from ratchet.text.clean import encodable

RETRIES = 2
BUILT = (".o", ".obj", ".a", ".so", ".class")


class Steps:
    """`is_baseline` and `probing` are as for an InPlaceExecutor."""

    def __init__(self, workspace: Workspace, *, is_baseline: bool, probing: bool) -> None:
        self.workspace, self.config, self.outputs = workspace, workspace.pin.config, workspace.outputs
        self.files = workspace.ownership
        self._runner = StepRunner(workspace, is_baseline=is_baseline, probing=probing)
        self.outside = self._runner.outside
        if is_baseline and probing:
            self.outputs.kinds.failing_pipes.clear()
        self._tree = ""
        self._edited: set[str] = set()  # by a tree that has just started to borrow
        self._unread: set[str] = set()  # those of them that none of its steps has opened
        build = self.config.build
        self._build = [Tier(BUILD, build.command, build.timeout, role="check")] if build else []

    def measure(self, request: RunRequest, surroundings: str, run: Run) -> Measurement:
        workspace = self.workspace
        if not self._tree:
            self.files.reconcile_outputs()
        if request.tier.name == CERTIFY:  # what it writes may quote held-out data
            self.outputs.copy_to(key := f"{request.tree}-{CERTIFY}{os.getpid()}", request.tree, CERTIFY)
            return self._measure(request, key, surroundings, run)
        if request.needed:  # a run that is cut short must not replace what a whole one wrote
            self.outputs.copy_to(key := _key_for_once(request), request.tree, request.tier.name)
            return self._measure(request, key, surroundings, run)
        if not request.baseline_inputs:
            measured, kinds = self._measure_own(request, surroundings, run), self.outputs.kinds
            if measured.score is not None and (kinds.first_writer or kinds.unproven):
                kinds.note_score(request.tree, measured.tier, measured.score, anew=bool(measured.rebuilt_differently))
                self.outputs.save()
            return measured
        suspects = [path for path in self._runner.uncommitted() if path in self.files.inputs_read]
        with self.files.user_files.hiding(suspects, show_baseline=True):
            measured = self._measure(request, _key_for_once(request), surroundings, run)
        workspace.find_changes(hashing=False)
        return measured

    def _measure_own(self, request: RunRequest, surroundings: str, run: Run) -> Measurement:
        """Measure again wherever a cache may have hidden the edit."""
        runner, users, fresh = self._runner, self.files.user_files, replace(request, borrow_from="")

        def probe() -> Measurement:
            return self._measure(fresh, _key_for_once(request), surroundings, run)

        runner.probing |= users.unprobed
        measured = self._measure(request, request.tree, surroundings, run)
        if request.tier.role != "score" or measured.failure:
            return measured
        if measured.borrowed and (self._unread or self._is_new_tie(request, measured)):
            measured = self._measure(fresh, request.tree, surroundings, run)
            if measured.failure:  # a download may be out of reach today; before a keep, that is looked into
                return self._measure(request, request.tree, surroundings, run)
            self.outputs.kinds.never_read |= self._unread
            self.outputs.kinds.harmless |= set() if measured.rebuilt_differently else self._edited
        if runner.probing:
            if finds_old_outputs(self.workspace, runner, probe):
                self.outputs.trees[request.tree].whole = False
                measured = self._measure(fresh, request.tree, surroundings, run)
            runner.probing = users.unprobed = False
            users.save()
        if self.outside.suspects:
            again = replace(request, borrow_from=request.tree)  # so that its downloads in the checkout are there
            if self.outside.finds_caches(
                measured, lambda: self._measure(again, _key_for_once(request), surroundings, run)
            ):
                return self._measure(request, request.tree, surroundings, run)
            self._enter(request, request.tree, surroundings)
        return measured

    def _is_new_tie(self, request: RunRequest, measured: Measurement) -> bool:
        """Noise hides an exact tie. Where a build is what was borrowed, its tool sees to the edit."""
        kinds, files = self.outputs.kinds, self.outputs.current.files
        if not self._edited - kinds.harmless:
            return False
        lent = [path for path, output in files.items() if output.borrowed and not self._runner.is_check(output.step)]
        cached = bool(lent) and not any(path.endswith(BUILT) for path in lent)
        return cached and kinds.is_within_noise(request.borrow_from, measured.tier, measured.score or 0.0)

    def excuse(self, request: RunRequest, failed: set[str]) -> set[str]:
        """A program that fails before a pipe on the step's first sound tree does so by design, as a linter may."""
        known = self.outputs.kinds.failing_pipes
        if request.tier.name not in known and not request.borrow_from:
            known[request.tier.name] = failed
        return known.get(request.tier.name, failed)

    @contextlib.contextmanager
    def watching_edits(self) -> Iterator[None]:
        """Around a step's process alone, since git reads edited files too."""
        reads = watch_reads(self.workspace.root, self._unread, self.workspace.folder)
        yield
        self._unread -= reads()

    def _measure(self, request: RunRequest, key: str, surroundings: str, run: Run) -> Measurement:
        outputs, kinds, rank = self.outputs, self.outputs.kinds, self._runner.rank(request.tier.name)
        rebuilding = not request.borrow_from and key in outputs.trees and bool(outputs.trees[key].borrowed)
        earlier, retries = self.config.tier[: rank - len(self._build)], RETRIES
        # A cheaper scoring tier is run for its outputs alone only once this one has failed without them.
        needed = [tier for tier in earlier if tier.role == "check" and kinds.writes.get(tier.name)]
        possible = [tier for tier in earlier if kinds.writes.get(tier.name, True)]
        self._enter(request, key, surroundings)
        former, ran = outputs.former() if rebuilding else TreeOutputs(), set()
        while True:
            for step in (*self._build, *needed, request.tier):
                if step is request.tier or step.name not in outputs.current.done:
                    ran.add(step.name)
                    measured = self._runner.settled(step, run)
                    if measured.failure and step.name == BUILD:
                        break
            lacking = {tier.name for tier in possible} - ran - set(outputs.current.done)
            if looks_passing(measured) and retries:
                retries -= 1
            elif measured.failure in ("crash", "check_failed", "no_metric") and lacking:
                needed = possible
            else:
                break
            self._enter(request, key, surroundings)
        different = [path for path, output in former.files.items() if self._differs(path, output)]
        different += set(former.derived_from) - former.files.keys()  # its lender has replaced it: nothing to compare
        changed = [path for path in self._runner.uncommitted() if path in self._runner.read]
        return replace(
            measured,
            tier=request.tier.name,
            borrowed=_few(outputs.current.borrowed),
            rebuilt_differently=_few(different),
            uncommitted_inputs=_few(changed),
        )

    def _enter(self, request: RunRequest, key: str, surroundings: str) -> None:
        outputs, workspace, before = self.outputs, self.workspace, self.outputs.trees.get(key)
        outputs.enter(key, surroundings, request.borrow_from)
        manifest, swapped = outputs.current, key != self._tree
        if swapped:
            manifest.done = [step for step in manifest.done if step not in outputs.kinds.writes_shared]
            self._edited, self._unread = set(), set()
        if swapped or manifest is not before:
            outputs.mark_up_to_date(borrowed=manifest is not before)
            self._tree, self._runner.written, self._runner.read = key, {}, set()
        if manifest is not before and manifest.files:
            workspace.touch(edited := {change.path for change in workspace.git.diff(request.borrow_from, request.tree)})
            self._edited = edited
            self._unread = {path for path in edited - outputs.kinds.never_read if (workspace.root / path).is_file()}
        if request.tier.name == CERTIFY:  # the two trees take turns, and each has had the same sources all along
            self._runner.written[CERTIFY] = {path for path, output in manifest.files.items() if output.step == CERTIFY}

    def _differs(self, path: str, former: OutputFile) -> bool:
        """Whether the tree makes a file otherwise than it came out from what was borrowed."""
        current = self.outputs.current
        unmade = path not in current.files and former.step not in current.done  # another tier may have made it
        idle = unmade and any(tier.name == former.step and tier.role == "score" for tier in self.config.tier)
        if (
            idle
            or self.outputs.kinds.kind_of(path) == "per_run"
            or (self._runner.is_check(former.step) and not former.borrowed)
        ):
            return False
        return not self.outputs.is_same(path, former)


def _key_for_once(request: RunRequest) -> str:
    """For outputs that no later run will see."""
    return f"{request.tree}-{os.urandom(3).hex()}"


def _few(paths: list[str]) -> tuple[str, ...]:
    return tuple(map(encodable, sorted(paths)[:5]))

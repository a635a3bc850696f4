"""Run one step, and learn from what it reads and writes which files are outputs, and of what kind."""

import re
from collections.abc import Callable

from ratchet.checkout.output_kinds import shape_of
from ratchet.checkout.outputs import OutputFile
from ratchet.checkout.untracked import topmost, watch_reads
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import BUILD, Tier
from ratchet.executors.outside_caches import OutsideCaches
from ratchet.measure.evaluator import spelled
from ratchet.measure.fingerprints import status_of
from ratchet.rows.row import Measurement
from ratchet.rules.timing import is_timed

Run = Callable[[Tier], Measurement]  # one step's process, after which the workspace has been looked at

CERTIFY = "certify"
CLOCKED = ("wall_seconds", "cpu_seconds", "instructions")  # ratchet measures these, over the whole command
SHARED_FILES = 2000  # of a shared cache, the topmost show whether a step has built there
_WRITES_OUTSIDE = re.compile(r"""\b(?:install|build)\b|(?<!>)(?:>|-o) *['"]?(?!/dev/)[/~$]""")


class StepRunner:
    def __init__(self, workspace: Workspace, *, is_baseline: bool, probing: bool) -> None:
        self.workspace, self.config = workspace, workspace.pin.config
        self.files, self.outputs = workspace.ownership, workspace.outputs
        self.outside = OutsideCaches(workspace)
        if is_baseline and probing:
            self.outside.start_over()
        self._is_baseline, self.probing = is_baseline, probing
        self.written: dict[str, set[str]] = {}  # by step, since the sources last changed
        self.read: set[str] = set()  # the user's files that the steps of this measurement read
        self.hidden: tuple[str, ...] = ()  # the user's files that a probe goes without
        self._names = [BUILD] * bool(self.config.build) + [tier.name for tier in self.config.tier]

    def rank(self, name: str) -> int:
        return self._names.index(name) if name in self._names else len(self._names)

    def settled(self, step: Tier, run: Run) -> Measurement:
        """Run a step, and again if its score owes something to its own last run, or its time includes a build."""
        kinds = self.outputs.kinds
        for _ in range(3):
            first = step.name not in kinds.writes
            clocked = step.role != "check" and self.config.metric_of(step) in CLOCKED and step.name not in self.written
            watched = clocked or (step.role == "check" and step.name not in kinds.writes_shared)
            shared = self._shared_stamps() if watched else None
            measured, lasting, reused = self._once(step, run)
            if (watched and shared != self._shared_stamps()) or self._builds_elsewhere(step):
                lasting = True
                if step.role == "check":
                    kinds.writes_shared.add(step.name)
                    kinds.writes[step.name] = True
                    self.outputs.save()
            untold = first and bool(self.config.verdict.deterministic)  # no repeat would show their kind
            warming = lasting and step.role != "check" and (untold or is_timed(self.config, step))
            if not self.outside.slowed and (measured.failure or not (reused or warming)):
                break
        return measured

    def _builds_elsewhere(self, step: Tier) -> bool:
        """What it made is outside the checkout, so the next tree's run overwrites it, as in a shared folder.

        A trace shows that too, but needs the sandbox, and a build that is not up to date.
        """
        kinds = self.outputs.kinds
        if step.role != "check" or kinds.writes.get(step.name, True) or step.name in kinds.unproven.values():
            return False
        return step.name == BUILD or bool(_WRITES_OUTSIDE.search(spelled(step.command)))

    def uncommitted(self) -> list[str]:
        files = self.files
        return [path for path in files.user_files.uncommitted(files.changed_user_files()) if path in files.scan.files]

    def _shared_stamps(self) -> list[object]:
        return [topmost(self.workspace.root / path, SHARED_FILES) for path in sorted(self.files.scan.shared)]

    def _once(self, step: Tier, run: Run) -> tuple[Measurement, bool, bool]:
        """The run, whether it wrote outputs that its repeats will find, and whether it read what it then replaced."""
        workspace, outputs, kinds, name = self.workspace, self.outputs, self.outputs.kinds, step.name
        first = name not in kinds.writes
        outputs.begin(name, self.rank(name))
        manifest = outputs.current
        if step.role != "check":
            manifest.derived_from = manifest.borrowed[:5]
        own = self.written.get(name, set()) & (manifest.files.keys() | kinds.unproven.keys())
        users = list(self.files.user_stamps()) if self.probing else self.uncommitted()
        reads = watch_reads(workspace.root, {*own, *users, *kinds.unproven}, workspace.folder)
        present = (*self.files.scan.files, *manifest.files)
        before = {path: status_of(f"{workspace.root}/{path}", follow=False) for path in present}
        measured = None
        try:
            measured = run(step)
        finally:
            read = reads()
            changed = [path for path, status in self.files.scan.files.items() if before.get(path) != status]
            self._prove(name, changed, read)
            written = [path for path in changed if self._is_output(path, step)]
            self._record(step, written, whole=measured is not None and not measured.failure)
            self.files.note_left_by_run(path for path in set(changed) - set(written) if not before.get(path))
        # An empty file can only count by being there, which no read shows.
        self.read |= {path for path in users if path in read or not (before.get(path) or (1,))[0]}
        self.files.inputs_read |= self.read
        if first or self._is_baseline:
            self.files.user_files.note_needed(read)
        again = {shape_of(path) for path in written} & {shape_of(path) for path in own}
        again = {shape for shape in again if not self._is_built(shape, name)}
        for shape in again:
            kinds.per_run.setdefault(shape, set()).add(name)
        self.written.setdefault(name, set()).update(changed)
        outputs.save()
        overwritten = self.files.note_overwritten(written)
        if first and not self.probing and kinds.writes.keys() >= set(self._names):
            self.files.user_files.drop_large_copies()
        overwritten += [path for path in changed if path in kinds.unproven and before.get(path)]
        reused = any(path in read for path in (*overwritten, *(path for path in own if shape_of(path) in again)))
        return measured, any(not kinds.is_renewed_by(name, path) for path in changed), reused and step.role != "check"

    def _is_output(self, path: str, step: Tier) -> bool:
        workspace, kinds = self.workspace, self.outputs.kinds
        ignored, scratch = path in self.files.scan.ignored, workspace.pin.surfaces.is_declared_scratch(path)
        if scratch or not workspace.is_users or kinds.knows(path) or path in self.hidden:
            return True
        if kinds.is_document(path) and not ignored and (step.name != CERTIFY or path in self.files.user_files.baseline):
            return False
        learning, linked = self._is_baseline or step.name == CERTIFY, kinds.link_to(path)
        # Other jobs may write behind a link, so there a new folder proves nothing.
        if learning and (linked or not (self.files.is_in_ignored_folder(path) or kinds.is_in_new_folder(path))):
            if self.files.scan.files[path][0] and not (ignored and step.role == "check"):
                kinds.unproven[path] = step.name
            return path not in kinds.unproven
        if learning or (not linked and kinds.is_likely_output(path, step.name, ignored)):
            return True
        if ignored and not linked and kinds.is_in_new_folder(path):  # an edit's new output, or the user's download
            kinds.unproven[path] = step.name
        return False

    def _prove(self, step: str, changed: list[str], read: set[str]) -> None:
        """A loose file from the baseline may be the user's. It is an output once a run reads it or writes it again."""
        outputs, files, shapes = self.outputs, self.files.scan.files, set(map(shape_of, changed))
        for path, writer in list(outputs.kinds.unproven.items()):
            ours = path in self.written.get(writer, ())
            if (writer == step and shape_of(path) in shapes) or (ours and path in read and path in files):
                del outputs.kinds.unproven[path]
                outputs.kinds.add(path, writer, ignored=False, per_tree=self.is_check(writer) or not ours)
                outputs.kinds.writes[writer] = True
                for other in outputs.trees.values():  # no other tree has its own
                    other.done = [name for name in other.done if name != writer or other is outputs.current]
                if path in files:
                    outputs.current.files[path] = OutputFile(outputs.placed, writer, files[path][:2])

    def _record(self, step: Tier, written: list[str], *, whole: bool) -> None:
        outputs, scan = self.outputs, self.files.scan
        manifest, kinds = outputs.current, outputs.kinds
        sure = step.name == CERTIFY or not self.workspace.is_users
        for path, guessed in [(path, not (sure or kinds.knows(path))) for path in written]:
            per_tree, ignored = step.role == "check" or path in manifest.files, self.files.is_in_ignored_folder(path)
            kinds.add(path, step.name, ignored=ignored, per_tree=per_tree, guessed=guessed)
            manifest.files[path] = OutputFile(outputs.placed, step.name, scan.files[path][:2])
        manifest.files = {path: output for path, output in manifest.files.items() if path in scan.files}
        manifest.whole = whole
        if whole:
            manifest.done = list(dict.fromkeys([*manifest.done, step.name]))
            kinds.writes[step.name] = kinds.writes.get(step.name, False) or bool(written)
        outputs.save()

    def is_check(self, step: str) -> bool:
        return step == BUILD or any(tier.name == step and tier.role == "check" for tier in self.config.tier)

    def _is_built(self, shape: str, step: str) -> bool:
        """A later step may rewrite what the build or a check made, but could not make it anew."""
        return (first := self.outputs.kinds.first_writer[shape]) != step and self.is_check(first)

"""Pass outputs between checkouts: a keep's to the main one, and the checkpoint's downloads to the worktrees."""

import contextlib
import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ratchet.campaign import Campaign
from ratchet.checkout.output_kinds import OutputKinds
from ratchet.checkout.outputs import OutputFile, Outputs, TreeOutputs
from ratchet.checkout.untracked import copy, move, remove_empty_parents, stamp_of
from ratchet.rules.trial import Verdict

MAX_WAITING = 64  # winners that are not kept yet; a merge queue holds fewer


class PackedOutputs(NamedTuple):
    """Says what a folder of one tree's outputs holds."""

    steps: dict[str, str]  # for each path, the step that wrote it
    kinds: OutputKinds


Pack = Callable[[str, Path], PackedOutputs]  # puts a tree's outputs into a folder


def pack(outputs: Outputs, tree: str, folder: Path) -> PackedOutputs:
    """Move a tree's outputs out of a worktree."""
    manifest, steps = outputs.trees.get(tree), {}
    if manifest and manifest.whole:
        for path, output in manifest.files.items():
            place = outputs.root / path if tree == outputs.placed else outputs.folder / output.folder / path
            if stamp_of(place) == output.stamp:
                (copy if output.borrowed or path in outputs.kinds.committed else move)(place, folder / path)
                steps[path] = output.step
        remove_empty_parents(outputs.root, steps, outputs.kinds.user_folders)
        manifest.whole = False
        outputs.save()
    return PackedOutputs(steps, _copy_of(outputs.kinds))


def unpack(outputs: Outputs, tree: str, folder: Path, parcel: PackedOutputs) -> None:
    """No step counts as done there, since what a build makes may name the checkout that it was made in."""
    found = {
        path: OutputFile("", step, stamp) for path, step in parcel.steps.items() if (stamp := stamp_of(folder / path))
    }
    if found:
        source = Outputs(folder, folder.with_suffix(".none"), lambda _paths: None)
        source.kinds, source.trees = parcel.kinds, {tree: TreeOutputs(found)}
        outputs.take(source, tree, everything=True)
    shutil.rmtree(folder, ignore_errors=True)


def _copy_of(kinds: OutputKinds) -> OutputKinds:
    (copied := OutputKinds()).learn_from(kinds)
    return copied


class Handover:
    """The loop's side. Only the thread that writes rows touches the main checkout's `Outputs`."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._lock = campaign, threading.Lock()
        self._waiting: dict[str, tuple[Path, PackedOutputs]] = {}
        self._lendable: tuple[str, dict[str, OutputFile], OutputKinds] = ("", {}, OutputKinds())
        campaign.fetch_outputs = self._deliver
        self._deliver()

    def collect(self, result: object, pack: Pack, home: Path) -> None:
        """After a trial that was won. Its worktree may have other work before the verdict is written."""
        if not (isinstance(result, tuple) and result and isinstance(result[0], Verdict) and result[0].keep):
            return
        for tree in {run.tree for run in result[1]} - {self._campaign.state.checkpoint.tree, *self._waiting}:
            parcel = pack(tree, folder := home / f"outputs-{os.urandom(6).hex()}")
            with self._lock:
                self._waiting[tree] = folder, parcel
                for old in list(self._waiting)[:-MAX_WAITING]:
                    shutil.rmtree(self._waiting.pop(old)[0], ignore_errors=True)

    def lend(self, tree: str, folder: Path) -> PackedOutputs:
        """Copy what the checkpoint's runs wrote only once, such as a download."""
        lender, files, kinds = self._lendable
        steps = {}
        for path, output in files.items() if tree == lender else ():
            with contextlib.suppress(OSError):  # the next keep may take it away meanwhile
                copy(self._campaign.root / path, folder / path)
                if stamp_of(self._campaign.root / path) == output.stamp:
                    steps[path] = output.step
        return PackedOutputs(steps, kinds)

    def _deliver(self) -> None:
        tree, outputs = self._campaign.state.checkpoint.tree, self._campaign.workspace.outputs
        with self._lock:
            arrived = self._waiting.pop(tree, None)
        if arrived:
            unpack(outputs, tree, *arrived)
        if arrived or tree != self._lendable[0]:
            manifest, kinds = outputs.trees.get(tree, TreeOutputs()), outputs.kinds
            once = {path: output for path, output in manifest.files.items() if kinds.kind_of(path) == "written_once"}
            once = {path: output for path, output in once.items() if not kinds.link_to(path)}
            self._lendable = tree, once if manifest.whole else {}, _copy_of(kinds)

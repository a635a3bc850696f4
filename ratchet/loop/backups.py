"""Keep the files that git does not hold safe from a proposer: read-only in the sandbox, or else copied and put back."""

import functools
import importlib
import os
import shutil
import stat
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ratchet.campaign import Campaign
from ratchet.checkout.copies import FOLDER, Copies, CopyStamp, files_under, stamp_at
from ratchet.checkout.untracked import BUILD_CACHES, load, parents_of, store
from ratchet.checkout.workspace import Workspace
from ratchet.errors import named
from ratchet.loop.open_files import open_for_writing
from ratchet.measure import sandbox
from ratchet.measure.fingerprints import expand
from ratchet.rows.details import Reset
from ratchet.rules.surfaces import CACHES, CONFIG_FOLDER

NAME = "spares"  # a killed loop of version 0.1.0 left its copies there too
IN_CALL = "in-call"  # while this file is there, a proposer may have done damage
DEAR_FILES, DEAR_BYTES = 1000, 32 << 20  # in the sandbox, more than this is not copied
_REBUILT = CACHES | BUILD_CACHES
_LOGS = (".log", "nohup.out")
_TOOLS = (".aider", ".claude", ".codex", ".gemini", ".idea", ".opencode", ".vscode")


class Repair(NamedTuple):
    id: str  # names the folder for what was set aside
    put_back: list[str]
    replaced: list[str]  # these changes stand, and the earlier version is aside


class Backups:
    """Some changes stand: those of logs, of tools' folders, of files that first appeared during a loop, and of files
    that the proposer could not have written. Even then the earlier version is kept."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._root, self._folder = workspace, workspace.root, workspace.folder / NAME
        self._outputs = False
        self._sandboxed = workspace.is_users and sandbox.is_on(workspace.pin.config.sandbox)
        self._frozen = Copies(self._root, self._folder / "frozen")
        self._later: set[str] = load(workspace.folder / "later-files") or set()
        self._first: set[str] | None = None  # the files at the first call
        self._fixed: list[str] | None = None
        self._dear: dict[str, bool] = {}
        self._free: dict[str, bool] = {}
        self._mounted: set[str] = set()
        self._left: dict[str, CopyStamp] = {}  # versions that a call made, which need not be set aside in their turn
        self.read_only: list[Path] = []

    @functools.cached_property
    def _others(self) -> Copies:
        return Copies(self._root, self._folder / "untracked")

    def take(self, workspace: Workspace, *, only_frozen: bool = False, outputs: bool = False) -> None:
        """Before a call, with the frozen files as at the baseline. It goes by the workspace's last listing.

        `outputs` takes the checkpoint's too, which must then stay in place until `repair`.
        """
        self._workspace, self._outputs, first = workspace, outputs, self._fixed is None
        if self._fixed is None:
            self._fixed = self._unlisted()
        placed = workspace.outputs.current.files if outputs else ()
        listed = (path for path in workspace.ownership.listed() if not self._is_of_an_edit(path))
        tops = {path.rstrip("/") for path in (*listed, *self._fixed, *placed)}
        tops = {path for path in tops if tops.isdisjoint(parents_of(path)) and not self._skips(path)}
        mounts = self._choose_mounts(tops) if self._sandboxed else []
        self._mounted, self.read_only = set(mounts), [self._root / path for path in mounts]
        uncopied = {path for path in mounts if self._dear.get(path)} | set(self._hidden())
        first |= not workspace.is_users  # a worktree may have been made anew
        if not first:  # frozen files never change, so their copies stay good
            uncopied |= self._frozen.stamps.keys() | {path for path in tops if self._is_frozen(path)}
        tops = {path for path in tops if uncopied.isdisjoint(parents_of(path))}
        found = dict(files_under(self._root, tops, lambda path: path in uncopied or self._skips(path)))
        if first:
            self._frozen.mirror({path: found.pop(path) for path in list(found) if self._is_frozen(path)})
        if only_frozen:
            return
        self._others.mirror(found)
        if not self._sandboxed:  # it ends the proposer's processes, by when ratchet's own environment may be gone
            importlib.import_module("psutil")
        self._folder.mkdir(exist_ok=True)
        (self._folder / IN_CALL).touch()
        if self._first is None:
            self._first = set(found)
        if new := {path for path in found.keys() - self._first - self._later if not self._is_output(path)}:
            self._later = (self._later & found.keys()) | new
            store(workspace.folder / "later-files", self._later)

    def repair(self, *, only_frozen: bool = False, after_kill: bool = False) -> Repair:
        """`after_kill`, a change may be a person's, so it stands."""
        done = Repair(os.urandom(6).hex(), [], [])
        aside, changed = self._workspace.checkout.aside(done.id), {} if only_frozen else self._others.changed()
        # The missing ones first: ratchet's own environment may be among them.
        for path in [path for path, now in changed.items() if now in (None, FOLDER)]:
            self._others.bring_back(path, aside)
            done.put_back.append(path)
            del changed[path]
        for path, now in self._frozen.changed().items():
            if not (after_kill and now):
                self._frozen.bring_back(path, aside)
                done.put_back.append(path)
        suspect = {path for path in changed if not (after_kill or self._may_change(path))}
        in_use = open_for_writing() if suspect else set()
        for path, now in changed.items():
            if path in suspect and str(self._root / path) not in in_use:
                self._others.bring_back(path, aside)
                done.put_back.append(path)
                continue
            if self._left.get(path) == self._others.stamps[path]:
                self._others.forget([path])
            else:
                self._others.set_aside(path, aside)
                done.replaced.append(path)
            self._left[path] = now or FOLDER
            self._others.add({path: self._left[path]})
        return done

    def end_call(self) -> None:
        """After `repair`, once no proposer is at work."""
        (self._folder / IN_CALL).unlink(missing_ok=True)

    def _unlisted(self) -> list[str]:
        """What git does not list: empty folders, and the files of submodules."""
        workspace = self._workspace
        found = [path for path in workspace.outputs.kinds.user_folders if _is_empty(self._root / path)]
        if (self._root / ".gitmodules").exists():
            entries = workspace.git.entries(workspace.checkout.index_tree)
            found += [path for path, entry in entries.items() if entry.is_submodule]
        return found

    def _choose_mounts(self, tops: set[str]) -> list[str]:
        """Each mount slows the start, so what is dear to copy comes first. A small folder stays writable."""
        whole = {self._outermost(path) for path in tops}
        dear = sorted(path for path in whole if not self._is_tools(path) and self._is_dear(path))
        rest = {path for path in tops if not self._dear.get(self._outermost(path))}
        plain = (path for path in sorted(rest) if not (self._is_tools(path) or path in self._later))
        single = (path for path in plain if not self._is_output(path) and stamp_at(f"{self._root}/{path}") != FOLDER)
        return [*dear, *single][: sandbox.MAX_READ_ONLY]

    def _outermost(self, path: str) -> str:
        """Its highest folder that git holds nothing of, and that is no place for an edit."""
        workspace = self._workspace
        for folder in reversed(parents_of(path)):
            if folder not in self._free:
                editable = workspace.pin.surfaces.role(f"{folder}/", tracked=False) == "editable"
                self._free[folder] = not (editable or workspace.git.lookup(f"{workspace.checkout.index_tree}:{folder}"))
            if self._free[folder]:
                return folder
        return path

    def _is_dear(self, path: str) -> bool:
        if not self._dear.get(path):
            sizes = enumerate(accumulate(stamp[1] for _, stamp in files_under(self._root, [path], self._skips)))
            self._dear[path] = any(count >= DEAR_FILES or size > DEAR_BYTES for count, size in sizes)
        return self._dear[path]

    def _hidden(self) -> list[str]:
        """The sandbox would not hide a copy of held-out data."""
        paths = expand(self._root, self._workspace.pin.config.held_out_paths) if self._sandboxed else ()
        return [os.path.relpath(self._root / path, self._root) for path in paths]

    def _skips(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if name in _REBUILT or name.endswith((".swp", ".swo")) or self._workspace.pin.surfaces.is_shared(path):
            return True
        if path.startswith(f"{CONFIG_FOLDER}/") and name in ("results.jsonl", "evaluator.log", ".gitignore"):
            return True
        return not self._outputs and self._is_output(path)

    def _is_of_an_edit(self, listed: str) -> bool:
        """The listing may be from before a keep took the file in."""
        editable = not listed.endswith("/") and self._workspace.pin.surfaces.role(listed, tracked=False) == "editable"
        return editable and not self._workspace.is_unrelated(listed)

    def _is_frozen(self, path: str) -> bool:
        is_folder = stamp_at(f"{self._root}/{path}") == FOLDER
        return self._workspace.pin.surfaces.role(path + "/" * is_folder, tracked=False) == "frozen"

    def _is_output(self, path: str) -> bool:
        workspace = self._workspace
        return workspace.outputs.kinds.knows(path) and path not in workspace.ownership.user_files.baseline

    def _is_tools(self, path: str) -> bool:
        return path.endswith(_LOGS) or path.startswith(_TOOLS)

    def _may_change(self, path: str) -> bool:
        is_link = stat.S_ISLNK(self._others.stamps[path][0])  # a mount guards only what it leads to
        return self._is_tools(path) or path in self._later or (path in self._mounted and not is_link)


def _is_empty(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return False


def record_repair(campaign: Campaign, done: Repair) -> None:
    """A row says what was put back in the campaign's own checkout."""
    aside = f"ratchet/{campaign.name}/aside/{done.id} of the git folder"
    if not campaign.ledger.path.exists():  # `git clean -x` takes the ledger's working copy too
        campaign.ledger.refresh()
    if done.replaced:
        campaign.notify(f"{named(done.replaced)} changed during the turn. The earlier version is in {aside}.")
    if done.put_back:
        summary = f"Put back {named(done.put_back)}, which git does not hold."
        if any(os.path.lexists(campaign.workspace.checkout.aside(done.id) / path) for path in done.put_back):
            summary += f" The changed version is in {aside}."
        paths = sorted(done.put_back)[:100]
        fields = {"changed_paths": paths, "git_action": "put_back", "details": Reset(spares="files")}
        campaign.ledger.append([campaign.row("reset", id=done.id, summary=summary, **fields)])


def recover(campaign: Campaign) -> None:
    """If a loop was killed during a call."""
    if (campaign.folder / NAME / IN_CALL).exists():
        backups = Backups(campaign.workspace)
        record_repair(campaign, backups.repair(after_kill=True))
        backups.end_call()


def bring_back_frozen(campaign: Campaign) -> None:
    """Without a sandbox, a candidate's own code can change frozen data."""
    if (campaign.folder / NAME / "frozen").exists():
        record_repair(campaign, Backups(campaign.workspace).repair(only_frozen=True))


def remove(folder: Path) -> None:
    """Once no turn is left to recover."""
    shutil.rmtree(folder / NAME, ignore_errors=True)

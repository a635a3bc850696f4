"""Bring the git folder back if a proposer deletes it, or makes a new one in its place.

Git replaces a file instead of changing it, so hard links are a backup that takes no room. Another disk gets copies.
"""

import contextlib
import os
import shutil
import weakref
from pathlib import Path
from typing import NamedTuple

from ratchet.checkout.untracked import move
from ratchet.measure.fingerprints import digest
from ratchet.measure.resources import cache_folder

SMALL_BYTES = 1 << 20  # ratchet's and LFS's larger files are not copied: a campaign goes on without them
MAX_COPY_BYTES, SPARE_DISK = 2 << 30, 1 << 30  # a home often has a quota
_REBUILT = "/ratchet/.prepared"


class _Folder(NamedTuple):
    changed: int
    files: dict[str, tuple[int, int]]
    folders: set[str]


class GitGuard:
    """A call costs one `stat` for each folder, since only those that have changed are listed again."""

    def __init__(self, root: Path, series: str) -> None:
        self._git, self._top = root / ".git", f"{root}/.git"
        self.backup = cache_folder() / "git" / f"{root.name}-{digest(str(root), series)[:12]}"
        self._seen: dict[str, _Folder] = {}
        self._pointer = b""  # in a linked worktree or a submodule, .git is a file that names the folder
        self._objects: int | None = None
        self._room = 0  # for copies of large files

    def take(self) -> None:
        """Before a call."""
        if self._git.is_file():
            self._pointer = self._git.read_bytes()
            return
        with contextlib.suppress(OSError):  # a home that cannot be written must not stop the loop
            if self._objects is None or not self.backup.exists():
                self.remove()
                self.backup.mkdir(mode=0o700, parents=True)
                self._room = min(MAX_COPY_BYTES, shutil.disk_usage(self.backup).free - SPARE_DISK)
                # While it is open, no new folder can get its number.
                self._objects = os.open(self._git / "objects", os.O_RDONLY)
                weakref.finalize(self, os.close, self._objects)
            self._update("")

    def repair(self, aside: Path) -> bool:
        """Say whether there was damage. What the call left in its place goes to `aside`, inside the git folder."""
        if not self._is_damaged():
            return False
        left = self._git.with_name(f".git-{aside.name}")
        if self._git.is_dir() and not self._pointer:
            for entry in [entry for entry in self._git.iterdir() if entry.name != "ratchet"]:  # ours may have survived
                move(entry, left / entry.name)
        elif os.path.lexists(self._git):
            move(self._git, left)
        if self._pointer:
            self._git.write_bytes(self._pointer)
        else:
            _link_all(self.backup, self._git)
        if left.exists():
            move(left, aside / "git")
        self._objects = None
        return True

    def remove(self) -> None:
        """Unless it is all that is left."""
        if not self._is_damaged():
            shutil.rmtree(self.backup, ignore_errors=True)
            self._seen, self._objects = {}, None

    def _is_damaged(self) -> bool:
        try:
            if self._pointer:
                return self._git.read_bytes() != self._pointer
            return self._objects is not None and not os.path.samestat(
                os.fstat(self._objects), os.stat(self._git / "objects")
            )
        except OSError:
            return True

    def _update(self, folder: str) -> None:
        old = self._seen.get(folder)
        try:
            changed = os.stat(self._top + folder).st_mtime_ns
            if not old or old.changed != changed:
                old = self._seen[folder] = self._copy_changes(folder, old or _Folder(0, {}, set()), changed)
        except FileNotFoundError:
            return
        for name in old.folders:
            self._update(f"{folder}/{name}")

    def _copy_changes(self, folder: str, old: _Folder, changed: int) -> _Folder:
        target, new = f"{self.backup}{folder}", _Folder(changed, {}, set())
        if not old.changed:
            os.makedirs(target, exist_ok=True)
        for entry in list(os.scandir(f"{self._top}{folder}")):
            if entry.is_dir(follow_symlinks=False):
                new.folders.update({entry.name} if f"{folder}/{entry.name}" != _REBUILT else ())
            elif not (entry.name.endswith(".lock") and not folder.startswith("/ratchet")):
                written = 0 if folder.startswith("/objects/") else entry.stat(follow_symlinks=False).st_mtime_ns
                new.files[entry.name] = entry.inode(), written
        for name in old.folders - new.folders:
            shutil.rmtree(f"{target}/{name}", ignore_errors=True)
            self._seen = {
                path: one for path, one in self._seen.items() if not f"{path}/".startswith(f"{folder}/{name}/")
            }
        for name, _ in old.files.items() - new.files.items():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{target}/{name}")
        for name, _ in new.files.items() - old.files.items():
            self._link(f"{folder}/{name}")
        return new

    def _link(self, name: str) -> None:
        source, target = self._top + name, f"{self.backup}{name}"
        try:
            os.link(source, target, follow_symlinks=False)
        except (FileNotFoundError, FileExistsError):
            pass
        except OSError:
            with contextlib.suppress(OSError):  # such as a socket
                if (size := os.lstat(source).st_size) > SMALL_BYTES:
                    if size > self._room or name.startswith(("/ratchet/", "/lfs/")):
                        return
                    self._room -= size
                shutil.copy2(source, target, follow_symlinks=False)


def _link_all(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for entry in source.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _link_all(entry, target / entry.name)
        elif not os.path.lexists(target / entry.name):
            try:
                os.link(entry, target / entry.name, follow_symlinks=False)
            except OSError:
                shutil.copy2(entry, target / entry.name, follow_symlinks=False)

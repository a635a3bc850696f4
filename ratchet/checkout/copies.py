"""A folder of copies that mirrors some of a checkout's files, and puts them back."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from ratchet.checkout.untracked import move, parents_of, remove_empty_parents
from ratchet.errors import RatchetError, named

CopyStamp = tuple[int, int, int]  # mode, size and mtime, which a copy keeps

FOLDER: CopyStamp = (stat.S_IFDIR, 0, 0)
SPARE_DISK = 256 << 20
_FICLONE, _CLONE_NOFOLLOW = 0x40049409, 1


def stamp_at(path: str) -> CopyStamp | None:
    """None also for a socket, a pipe or a device."""
    try:
        seen = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISREG(seen.st_mode) or stat.S_ISLNK(seen.st_mode):
        return seen.st_mode, seen.st_size, seen.st_mtime_ns
    return FOLDER if stat.S_ISDIR(seen.st_mode) else None


def files_under(
    root: Path, tops: Iterable[str], skip: Callable[[str], bool] = lambda path: False
) -> Iterator[tuple[str, CopyStamp]]:
    """Files, links and empty folders. No link is followed."""
    pending = list(tops)
    while pending:
        if skip(path := pending.pop()) or not (stamp := stamp_at(full := f"{root}/{path}")):
            continue
        with contextlib.suppress(OSError):
            if stamp == FOLDER and (names := os.listdir(full)):
                pending += (f"{path}/{name}" for name in names)
            else:
                yield path, stamp


class Copies:
    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self.stamps = dict(files_under(folder, os.listdir(folder) if folder.exists() else ()))

    def mirror(self, files: Mapping[str, CopyStamp]) -> None:
        """Hold these files and no others. Only what has changed is copied."""
        self.forget([path for path, stamp in self.stamps.items() if files.get(path) != stamp])
        self.add({path: stamp for path, stamp in files.items() if path not in self.stamps})

    def add(self, files: Mapping[str, CopyStamp]) -> None:
        cloning, draft = True, self._folder.with_suffix(".part")  # a kill must leave no half of a copy
        for path, stamp in files.items():
            source, target = self._root / path, self._folder / path
            (target if stamp == FOLDER else target.parent).mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError, PermissionError):  # it is gone, or not the user's
                if stamp != FOLDER:
                    draft.unlink(missing_ok=True)
                    regular = stat.S_ISREG(stamp[0])
                    if cloning and regular and not (cloning := _clone(source, draft)):
                        self._require_room(files)
                    if not (cloning and regular):
                        shutil.copy2(source, draft, follow_symlinks=False)
                    draft.replace(target)
                self.stamps[path] = stamp

    def forget(self, paths: list[str]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                (os.rmdir if self.stamps.pop(path) == FOLDER else os.unlink)(self._folder / path)
        remove_empty_parents(self._folder, paths, set())

    def changed(self) -> dict[str, CopyStamp | None]:
        """With what is there now."""
        now = ((path, stamp_at(f"{self._root}/{path}"), stamp) for path, stamp in self.stamps.items())
        return {path: seen for path, seen, stamp in now if seen != stamp}

    def bring_back(self, path: str, aside: Path) -> None:
        """What stands in its way goes to `aside`."""
        file = self._root / path
        for folder in reversed(parents_of(path)):
            if os.path.lexists(self._root / folder) and stamp_at(f"{self._root}/{folder}") != FOLDER:
                move(self._root / folder, aside / folder)
        if os.path.lexists(file):
            move(file, aside / path)
        (file if self.stamps[path] == FOLDER else file.parent).mkdir(parents=True, exist_ok=True)
        if self.stamps[path] != FOLDER:
            shutil.copy2(self._folder / path, file, follow_symlinks=False)

    def set_aside(self, path: str, aside: Path) -> None:
        move(self._folder / path, aside / path)
        self.forget([path])

    def _require_room(self, files: Mapping[str, CopyStamp]) -> None:
        size = sum(stamp[1] for stamp in files.values())
        if size > SPARE_DISK / 16 and size + SPARE_DISK > shutil.disk_usage(self._folder).free:
            largest = max(files, key=lambda path: files[path][1]).partition("/")[0]
            raise RatchetError(
                f"The disk has no room for a copy of the {size >> 20:,} MB that git does not hold, such as "
                f"{named([largest])}, so an agent could destroy them. Free some room, use the sandbox, or move them "
                "out of the checkout and leave a link."
            )


def _clone(source: Path, target: Path) -> bool:
    """Copy without using the disk, as APFS, Btrfs, XFS and ZFS can."""
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).clonefile(bytes(source), bytes(target), _CLONE_NOFOLLOW)
    import fcntl

    try:
        with source.open("rb") as old, target.open("wb") as new:
            fcntl.ioctl(new, _FICLONE, old.fileno())
    except OSError:
        target.unlink(missing_ok=True)
        return False
    shutil.copystat(source, target)
    return True

"""Hash frozen files and splits by content, reading a file again only when its status has changed."""

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ratchet.errors import InputError
from ratchet.rules.surfaces import CACHES, Surfaces

FileStatus = tuple[int, int, int, int]  # size, mtime, ctime, inode
# Each file's status, whether that can be trusted, and its hash.
HashTable = dict[str, tuple[FileStatus | None, bool, str]]
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def status_of(path: str | Path, *, follow: bool = True) -> FileStatus | None:
    try:
        seen = os.stat(path, follow_symlinks=follow)
    except OSError:
        return None
    return seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns, seen.st_ino


def expand(root: Path, paths: Iterable[str]) -> list[str]:
    """Paths of the config as they are written, with `~` and wildcards worked out."""
    found: list[str] = []
    for path in (os.path.normpath(os.path.expanduser(path)) for path in paths):
        if os.path.lexists(root / path) or not any(sign in path for sign in "*?["):
            found.append(path)
        else:
            import glob

            found += sorted(glob.glob(path, root_dir=root, recursive=True))
    return found


def walk(root: Path, tops: Iterable[str]) -> dict[str, FileStatus]:
    """Every file at or under these paths. Links are followed, since data often lies on another disk."""
    files: dict[str, FileStatus] = {}

    def visit(folder: str, entries: Iterable[str], fd: int, above: frozenset[tuple[int, int]]) -> None:
        for name in entries:
            try:
                seen = os.stat(name, dir_fd=fd)
            except OSError:
                continue
            if stat.S_ISREG(seen.st_mode):
                files[folder + name] = (seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns, seen.st_ino)
            elif stat.S_ISDIR(seen.st_mode) and (seen.st_dev, seen.st_ino) not in above:
                enter(name, fd, f"{folder}{name}/", None, above | {(seen.st_dev, seen.st_ino)})

    def enter(
        path: str, at: int | None, folder: str, only: Iterable[str] | None, above: frozenset[tuple[int, int]]
    ) -> None:
        fd = os.open(path, os.O_RDONLY, dir_fd=at)
        try:
            visit(folder, sorted(set(os.listdir(fd)) - CACHES - {".git"}) if only is None else only, fd, above)
        finally:
            os.close(fd)

    enter(str(root), None, "", tops, frozenset())
    return files


def frozen_tops(root: Path, surfaces: Surfaces, watched: Iterable[str]) -> list[str]:
    """The frozen files and folders that lie directly in the watched folders."""
    tops = []
    for folder in watched:
        for entry in os.scandir(root / folder) if (root / folder).is_dir() else ():
            if entry.name != ".git" and _is_frozen(surfaces, folder, entry):
                tops.append(folder + entry.name)
    return sorted(tops)


def folders_to_watch(root: Path, surfaces: Surfaces) -> tuple[str, ...]:
    """Search the checkout once for frozen paths, ignored ones too, passing over installed packages."""
    watched, pending = {""}, [""]
    while pending:
        folder = pending.pop()
        entries = list(os.scandir(root / folder)) if os.access(root / folder, os.R_OK | os.X_OK) else []
        if folder and holds_packages(root / folder):
            continue
        for entry in entries:
            if entry.name == ".git" or entry.name in CACHES:
                continue
            if _is_frozen(surfaces, folder, entry):
                watched.add(folder)
            elif entry.is_dir() and not (entry.is_symlink() and _leads_back(root / folder, entry)):
                pending.append(f"{folder}{entry.name}/")
    return tuple(sorted(watched)) if surfaces.frozen else ()


def holds_packages(folder: Path) -> bool:
    markers = ("pyvenv.cfg", "conda-meta")
    return folder.name in ("node_modules", ".tox") or any(os.path.exists(folder / name) for name in markers)


def _is_frozen(surfaces: Surfaces, folder: str, entry: "os.DirEntry[str]") -> bool:
    return surfaces.role(folder + entry.name + "/" * entry.is_dir(), tracked=False) == "frozen"


def _leads_back(folder: Path, link: "os.DirEntry[str]") -> bool:
    target = Path(link.path).resolve()
    return any(above.resolve().is_relative_to(target) for above in (folder, *folder.parents))


def _below(path: str, tops: set[str]) -> str:
    top = path if tops else ""
    while top and top not in tops:
        top = top.rpartition("/")[0]
    return path[len(top) :]


class Hasher:
    """Fingerprints of named groups of files, cached in `folder`."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self.rewritten: set[str] = set()  # files whose status has changed, whatever their content

    def fingerprint(
        self, group: str, tops: Sequence[str], counts: Callable[[str], bool] | None = None, *, key: str = ""
    ) -> str:
        """`counts` picks the files, and `key` stands for it in the cache. Without it, the tops' names are left out."""
        started = time.time_ns()
        files = walk(self._root, tops)
        sight = hashlib.sha256(marshal.dumps((key, files), 2)).hexdigest()
        memo = self._folder / f"{digest(group)}.sum"
        if memo.exists() and (said := memo.read_text().split())[::2] == [sight, "end"]:
            return said[1]
        known = self._table(digest(group))
        table: HashTable = {}
        for path, status in files.items():
            if counts is None or counts(path):
                before, trusted, content = known.get(path, (None, False, ""))
                if before and before != status:
                    self.rewritten.add(path)
                # A file written within the clock's last tick could change again and keep its status.
                settled = started - status[2] > (20_000_000 if status[2] % 1_000_000 else 2_000_000_000)
                table[path] = (status, settled, content if trusted and before == status else self._hash(path))
        unnamed = set() if counts else set(tops)
        fingerprint = digest(sorted((_below(path, unnamed), content) for path, (_, _, content) in table.items()))
        self._folder.mkdir(parents=True, exist_ok=True)
        self._write(digest(group), table)
        if not (self._folder / f"{fingerprint}.files").exists():
            self._write(fingerprint, table)
        memo.write_text(f"{sight} {fingerprint} end" if all(settled for _, settled, _ in table.values()) else "")
        return fingerprint

    def differences(self, old: str, new: str) -> dict[str, str | None]:
        """The files in which two fingerprints differ, if this checkout has seen both, each with its old hash if any."""
        if not (self._folder / f"{old}.files").exists():
            return {}
        before, after = ({path: entry[2] for path, entry in self._table(name).items()} for name in (old, new))
        return {path: before.get(path) for path in before | after if before.get(path) != after.get(path)}

    def _hash(self, path: str) -> str:
        with open(self._root / path, "rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _table(self, name: str) -> HashTable:
        try:
            stored = marshal.loads((self._folder / f"{name}.files").read_bytes())
            return {path: (status, settled, content) for path, (status, settled, content) in stored.items()}
        except (OSError, EOFError, ValueError, TypeError):
            return {}

    def _write(self, name: str, table: HashTable) -> None:
        (self._folder / f"{name}.files").write_bytes(marshal.dumps(table))

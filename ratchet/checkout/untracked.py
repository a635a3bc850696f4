"""The files of a checkout that git does not hold: list them, see which a run reads, and move them."""

import contextlib
import functools
import marshal
import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ratchet.files import write_atomically
from ratchet.measure.fingerprints import FileStatus, holds_packages, status_of
from ratchet.rules.surfaces import CACHES, CONFIG_FOLDER

Stamp = tuple[int, int]  # size and mtime, which a move keeps

MAX_FILES = 20_000  # a folder with more counts as one file
# Build tools keep these right themselves, and editors and agents write the others at any time.
BUILD_CACHES = frozenset({".ccache", ".gradle", ".zig-cache", "zig-cache", ".stack-work", "dist-newstyle", ".turbo"})
# A build folder that was configured by hand has one of these. It names its checkout, and no run could make it anew.
CONFIGURED = ("CMakeCache.txt", "build.ninja", "config.status")
_TOOL_FOLDERS = frozenset({".git", ".idea", ".vscode", ".claude", ".codex", ".gemini", ".opencode", CONFIG_FOLDER})
_PASSED_OVER = CACHES | _TOOL_FOLDERS
_EDITOR_FILES = (".swp", ".swo", "~", "nohup.out")


class Scan(NamedTuple):
    files: dict[str, FileStatus]
    ignored: set[str]  # those of them that git ignores
    environments: list[str]  # folders of installed packages, which are not looked into
    shared: list[str]  # nor are the caches that all trees share


def scan(
    root: Path,
    untracked: list[str],
    ignored: list[str],
    *,
    skip: Callable[[str], bool],
    is_shared: Callable[[str], bool],
    large: set[str],
    links: Collection[str],
    user_folders: Collection[str],
) -> Scan:
    """The lists are git's, in which a folder ends in a slash. Folders past the limit are added to `large`.

    Of symbolic links, only `links` are followed.
    """
    environments: list[str] = []
    shared: list[str] = []

    def listed(path: str, is_folder: bool) -> dict[str, FileStatus]:
        full, is_folder = f"{root}/{path}", is_folder or path in links
        if path.endswith(_EDITOR_FILES) or skip(path + "/" * is_folder):
            return {}
        is_cargos = is_folder and os.path.exists(f"{full}/.rustc_info.json")  # its target folder, by any name
        if is_cargos or is_shared(path + "/" * is_folder) or not BUILD_CACHES.isdisjoint(path.split("/")):
            shared.append(path)
            return {}
        if is_folder and _is_environment(Path(full)):
            environments.append(path)
            return {}
        if is_folder and path not in large:
            found: dict[str, FileStatus] = {}
            with contextlib.suppress(OSError):
                for entry in list(os.scandir(full)):
                    if entry.name == ".git" and user_folders and path not in user_folders:  # a run may have cloned it
                        found |= listed(f"{path}/.git", False)
                    elif entry.name not in _PASSED_OVER and len(found) <= MAX_FILES:
                        found |= listed(f"{path}/{entry.name}", entry.is_dir(follow_symlinks=False))
            if len(found) <= MAX_FILES:
                return found
            large.add(path)
        return {path: status} if (status := status_of(full, follow=False)) else {}

    def each(entries: list[str]) -> dict[str, FileStatus]:
        wanted = (entry for entry in entries if _PASSED_OVER.isdisjoint(entry.split("/")))
        return {path: seen for entry in wanted for path, seen in listed(entry.rstrip("/"), entry[-1] == "/").items()}

    hidden = each(ignored)
    return Scan(each(list({*untracked, *links} - set(ignored))) | hidden, set(hidden), environments, shared)


def topmost(folder: Path, count: int) -> list[object]:
    """The names and stamps nearest to the top of a folder, or a file's stamp: a cheap sign of a change in it."""

    def entries() -> Iterator[object]:
        pending = deque([str(folder)])
        while pending:
            with contextlib.suppress(OSError):
                for entry in sorted(os.scandir(pending.popleft()), key=lambda entry: entry.name):
                    if entry.name in CACHES or entry.name.startswith(".cache"):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                        yield entry.name
                    else:
                        yield entry.name, (status_of(entry.path, follow=False) or ())[:2]

    return list(islice(entries(), count)) if folder.is_dir() else [stamp_of(folder)]


def _is_environment(folder: Path) -> bool:
    return folder.name in (".venv", "venv", ".pixi") or holds_packages(folder)


def folders_in(root: Path, large: set[str]) -> tuple[set[str], set[str]]:
    """The folders, and those of them that are links to a place outside where a run could write."""
    found: set[str] = set()
    links: set[str] = set()
    home = root.resolve()
    for folder, inside, _ in os.walk(root, followlinks=True):
        found.add(name := os.path.relpath(folder, root))
        closed = name in large or _is_environment(Path(folder))
        if folder != str(root) and os.path.islink(folder):
            target = Path(folder).resolve()
            apart = not (target.is_relative_to(home) or home.is_relative_to(target))
            closed |= not (apart and os.access(target, os.W_OK) and links.isdisjoint(parents_of(name)))
            links |= set() if closed else {name}
        closed |= len(found) > MAX_FILES and not links.isdisjoint(parents_of(name))
        inside[:] = [] if closed else set(inside) - _PASSED_OVER - BUILD_CACHES
    return found, links


def parents_of(path: str) -> list[str]:
    """The nearest first."""
    return [path[:at] for at in range(len(path) - 1, 0, -1) if path[at] == "/"]


def stamp_of(path: Path) -> Stamp | None:
    return status[:2] if (status := status_of(path, follow=False)) else None


def watch_reads(root: Path, paths: Iterable[str], folder: Path) -> Callable[[], set[str]]:
    """Return what tells which of the files were read since. Where the disk does not say, all of them were.

    Linux notes a read only if the last one is no later than the last write, so each file is put in that state.
    """
    marks = {path: _mark(root / path) if _notes_reads(folder) else None for path in paths}
    return lambda: {path for path, mark in marks.items() if mark is None or _last_read(root / path) != mark}


def _mark(file: Path) -> int | None:
    with contextlib.suppress(OSError):
        written = file.lstat().st_mtime_ns
        os.utime(file, ns=(written - 1, written), follow_symlinks=False)
    return _last_read(file)


def _last_read(file: Path) -> int | None:
    return file.lstat().st_atime_ns if os.path.lexists(file) else None


@functools.cache
def _notes_reads(folder: Path) -> bool:
    (file := folder / "read-test").write_text("x")
    mark = _mark(file)
    file.read_text()
    return _last_read(file) != mark


def move(source: Path, target: Path) -> None:
    """By rename, unless the two are on different disks."""
    import shutil

    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def copy(source: Path, target: Path) -> None:
    import shutil

    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def remove_empty_parents(root: Path, paths: Iterable[str], spared: set[str]) -> None:
    """Evaluators take a folder that exists for a sign that its work is done."""
    for folder in sorted({folder for path in paths for folder in parents_of(path)} - spared, reverse=True):
        with contextlib.suppress(OSError):
            (root / folder).rmdir()


def remove_if_unused(root: Path, folder: str, spared: set[str]) -> list[str]:
    """Remove a folder that holds only empty folders and bytecode, and return those that it held."""
    import shutil

    held = []
    for parent, inside, files in os.walk(root / folder):
        held.append(name := os.path.relpath(parent, root))
        inside[:] = set(inside) - {"__pycache__"}
        if files or name in spared or any(Path(parent, one).is_symlink() for one in inside):
            return []
    shutil.rmtree(root / folder, ignore_errors=True)
    return held[1:]


def load(file: Path) -> Any:
    """None if the file is missing, or a power cut has damaged it."""
    try:
        return marshal.loads(file.read_bytes())
    except (OSError, EOFError, ValueError, TypeError):
        return None


def store(file: Path, value: Any) -> None:
    write_atomically(file, marshal.dumps(value, 4))

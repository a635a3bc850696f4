"""Which paths outside the checkout may be an evaluator's own cache, and the mounts that redirect one."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ratchet.checkout.output_kinds import shape_of
from ratchet.checkout.untracked import copy, move, remove_if_unused, stamp_of
from ratchet.checkout.workspace import Workspace

MAX_MOUNTS = 2000  # bubblewrap takes 9,000 arguments
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
# The system's, and those of tools that name each entry for its content, or that hold only downloads.
_RIGHT_BY_THEMSELVES = re.compile(
    r"^/(?:usr|etc|lib\w*|s?bin|opt|nix|run|snap|var(?!/tmp/))/|/(?:(?:site|dist)-packages|node_modules|__pycache__"
    r"|\.?(?:huggingface|torch\w*|triton|nv|keras|pip|uv|pypoetry|conda|numba|matplotlib|fontconfig|wandb|go-build"
    r"|s?ccache|cargo|rustup|npm|yarn|pnpm|deno|bun|gradle|m2|bazel|zig|node-compile-cache|hsperfdata_\w+))/"
)
_INSTALLED = (".git", "pyvenv.cfg", "conda-meta")


def named_places(workspace: Workspace) -> tuple[str, ...]:
    """The checkout, its links, and the caches and splits of the config. Each ends in a slash."""
    config = workspace.pin.config
    named = [*config.surface.cache, *(path for split in config.split.values() for path in split.paths)]
    named = [".", *workspace.outputs.kinds.links, *(os.path.expanduser(path.split("*")[0]) for path in named)]
    return tuple(f"{os.path.realpath(workspace.root / path)}/" for path in (*named, str(workspace.git.common_dir)))


def is_own(workspace: Workspace) -> Callable[[str], bool]:
    """Whether a path is a file outside the checkout that no tool, installation or line of the config accounts for."""
    named = named_places(workspace)

    def test(path: str) -> bool:
        if f"{path}/".startswith(named) or _RIGHT_BY_THEMSELVES.search(path) or not os.path.isfile(path):
            return False
        folders = (folder for folder in Path(path).parents if not _is_common(folder))
        installed = any(os.path.exists(folder / mark) for folder in folders for mark in _INSTALLED)
        return not installed and os.path.getsize(path) > 0

    return test


def looks_like_a_cache(path: str, root: Path, rewritten: bool) -> bool:
    """By the part of its name that it does not share with the checkout."""
    shared = os.path.commonpath([path, os.path.realpath(root)])
    temporary = any(path.startswith(f"{top}/") and not shared.startswith(f"{top}/") for top in _TEMPORARY)
    return "cache" in path.removeprefix(shared).lower() or (temporary and not rewritten)


def folders_for(files: Collection[str]) -> list[str]:
    """Each file, or the topmost folder that it is in if that is the evaluator's alone."""
    tops = set()
    for file in files:
        above = [folder for folder in Path(file).parents if not _is_common(folder)]
        tops.add(str(next((folder for folder in reversed(above) if _is_mostly(folder, files)), file)))
    return sorted(tops)


def _is_mostly(folder: Path, files: Collection[str]) -> bool:
    """It may hold a few more, such as a mark that says that it is complete."""
    others = (path for path in folder.rglob("*") if str(path) not in files and not path.is_dir())
    return all(count < 8 and path.lstat().st_size < 4096 for count, path in enumerate(others))


def _is_common(folder: Path) -> bool:
    return (Path.home() / ".cache").is_relative_to(folder) or any(
        Path(top).is_relative_to(folder) for top in _TEMPORARY
    )


@contextlib.contextmanager
def redirecting(
    paths: Collection[str], inside: Path, replaced: Collection[str], probing_since: float
) -> Iterator[list[str]]:
    """Bubblewrap's words that put these paths under `inside`.

    A mount cannot make a path absent. So its folder is replaced, and the folder's other entries are mounted back.
    Nor can a mount be removed or renamed over, so the entries that runs have `replaced` are copied in and moved back.
    A probe hands nothing back, and cannot write the user's files there: those from before `probing_since`.
    """
    shapes, words = set(map(shape_of, paths)), list[str]()

    def is_redirected(path: str, is_folder: bool) -> bool:
        return path in paths or (not is_folder and shape_of(path) in shapes)

    def hand_back(private: Path, folder: str) -> None:
        """What else a run adds to a folder that is not just a cache is meant to be there."""
        for new in private.iterdir():
            real = Path(folder, new.name)
            holds_one = any(Path(path).is_relative_to(real) for path in paths)
            if not (holds_one or is_redirected(str(real), new.is_dir()) or os.path.lexists(real)):
                with contextlib.suppress(OSError):
                    move(new, real)

    with contextlib.ExitStack() as afterwards:
        for path in paths:
            remove_if_unused(inside, path.lstrip("/"), set())
        for folder in sorted({os.path.dirname(path) for path in paths}):
            with contextlib.suppress(OSError):  # as on a cluster's worker, whose home is another
                os.makedirs(folder, exist_ok=True)
                if len(entries := list(os.scandir(folder))) > MAX_MOUNTS:
                    continue
                (private := inside / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
                (inside / ".gitignore").write_text("*\n")
                words += ("--bind", str(private), folder)
                if not probing_since and (_is_common(Path(folder)) or not looks_like_a_cache(folder, inside, True)):
                    afterwards.callback(hand_back, private, folder)
                for entry in entries:
                    point, is_folder = private / entry.name, entry.is_dir()
                    taken = point.exists() and (point.is_dir() != is_folder or (not is_folder and point.stat().st_size))
                    if is_redirected(entry.path, is_folder):
                        continue
                    if entry.path in replaced and entry.is_file(follow_symlinks=False):
                        afterwards.enter_context(_copied(Path(entry.path), point, back=not probing_since))
                    elif not taken:
                        users = probing_since and entry.is_file() and _written_at(entry.path) < probing_since
                        words += ("--ro-bind-try" if users else "--dev-bind-try", entry.path, entry.path)
                        afterwards.callback(_remove_mount_point, point)
        yield words


@contextlib.contextmanager
def _copied(real: Path, point: Path, *, back: bool) -> Iterator[None]:
    with contextlib.suppress(OSError):
        copy(real, point)
    stamp = stamp_of(point)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            move(point, real) if back and stamp_of(point) != stamp else point.unlink()


def _written_at(path: str) -> float:
    with contextlib.suppress(OSError):
        return os.path.getmtime(path)
    return 0.0


def _remove_mount_point(point: Path) -> None:
    with contextlib.suppress(OSError):
        if point.is_dir():
            point.rmdir()
        elif not point.stat().st_size:
            point.unlink()

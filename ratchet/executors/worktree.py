"""A second checkout that has what the evaluator needs from the first, and none of its code."""

import itertools
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ratchet import locks
from ratchet.checkout.output_kinds import OutputKinds
from ratchet.checkout.untracked import CONFIGURED, stamp_of
from ratchet.checkout.untracked import copy as copy_path
from ratchet.checkout.workspace import MAX_NEW_FILE_BYTES, Workspace
from ratchet.errors import ConfigError, GitError, named
from ratchet.git.repository import Git
from ratchet.ledger.replay import PinnedConfig, Revision, State
from ratchet.measure import sandbox
from ratchet.measure.fingerprints import expand, frozen_tops
from ratchet.measure.process import end_leftovers
from ratchet.measure.seeds import STARTUP
from ratchet.rules.surfaces import CACHES, CONFIG_FOLDER

MAX_NEIGHBOURS = 1000
MAX_CACHE_BYTES = 1 << 30
_PREPARING = threading.Lock()


class WorktreeSpec(NamedTuple):
    """What a worktree takes from the main checkout, besides what git holds. Paths start from its root."""

    source: Path
    pin: PinnedConfig
    fingerprints: dict[str, str]
    frozen: tuple[str, ...]  # linked, and read-only in the sandbox
    linked: tuple[str, ...]
    unrelated: tuple[str, ...]  # copied, since a run may write to them
    output_kinds: OutputKinds | None = None
    caches: tuple[str, ...] = ()  # copied, since two builds at once in one folder would swap their binaries


def worktree_spec(workspace: Workspace, state: State) -> WorktreeSpec:
    root, pin, main = workspace.root, workspace.pin, workspace
    config, listing, role = pin.config, main.checkout.listing(), pin.surfaces.role
    declared = expand(root, config.surface.link)
    if absent := [path for path in declared if not (root / path).exists()]:
        raise ConfigError(f"`link` names {named(absent)}, which is not there. Correct [surface]; take a new baseline.")
    data = [path for split in config.split.values() for path in split.paths]
    data += config.prepare.inputs if config.prepare else ()
    frozen = frozen_tops(root, pin.surfaces, pin.watched) + expand(root, data)
    frozen += [path.rstrip("/") for path in listing.ignored if role(path, tracked=False) == "frozen"]
    ignored = [path.rstrip("/") for path in listing.ignored]
    tools = [path for path in ignored if path == "node_modules" or (root / path / "pyvenv.cfg").exists()]
    submodules = [path for path, entry in workspace.git.entries(state.checkpoint.tree).items() if entry.is_submodule]
    unrelated = [path for path in listing.untracked + listing.ignored if path in main.unrelated]
    unrelated = [path for path in unrelated if not main.outputs.kinds.knows(path)]
    linked = [*declared, *tools, *submodules]
    spec = WorktreeSpec(root, pin, state.fingerprints, tuple(frozen), tuple(linked), tuple(unrelated))
    caches = [
        path for path in main.ownership.scan.shared if pin.surfaces.is_shared(path + "/" * (root / path).is_dir())
    ]
    return spec._replace(output_kinds=main.outputs.kinds, caches=_portable(root, caches))


def _portable(root: Path, caches: list[str]) -> tuple[str, ...]:
    """A configured build folder would go on building the main checkout's sources."""
    room, found = MAX_CACHE_BYTES, []
    for cache in caches:
        files = [Path(folder, name) for folder, _, names in os.walk(root / cache) for name in names] or [root / cache]
        size = sum((stamp_of(file) or (0, 0))[0] for file in files)
        if size <= room and not any(file.name in CONFIGURED for file in files):
            room -= size
            found.append(cache)
    return tuple(found)


class Worktree(Workspace):
    """It lies in `place`, a folder of its own beside its siblings'. For one thread at a time."""

    is_users = False

    def __init__(
        self, repository: Git, place: Path, folder: Path, spec: WorktreeSpec, records: Path | None = None
    ) -> None:
        self.repository, self.place, self.folder, self.spec = repository, place, folder, spec
        self.root, self.records = place / (spec.source.name or "work"), records or folder / "processes"
        self.overlays: Sequence[tuple[Path, Path]] = ()  # files that the sandbox shows in place of others
        self._links: list[str] = []
        self._made = False

    @property
    def env(self) -> dict[str, str]:
        """What keeps a command in this worktree away from the main checkout's code."""
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        return {
            "PYTHONPATH": os.pathsep.join([str(STARTUP), *map(self._twin, given)]),
            "RATCHET_MAIN": str(self.spec.source),
            "RATCHET_WORKTREE": str(self.root),
            "UV_NO_SYNC": "1",  # or `uv run` would install this worktree into the shared environment
        }

    def begin(self, point: Revision) -> None:
        """Be a clean checkout of this commit. Whatever is here must be saved."""
        try:
            if self._made and self._is_tidy():
                return self._move(point)
        except (GitError, OSError):
            pass
        return self._renew(point)

    def reopen(self) -> None:
        """Take over the files as a killed process left them."""
        records = self.records
        self.require_git()
        super().__init__(Git(self.root), self.folder, self.spec.pin, outputs=self.place / ".ratchet-outputs")
        self.outputs.kinds.learn_from(self.spec.output_kinds or OutputKinds())
        self.records = records
        self.checkout.unlock()

    def require_git(self) -> None:
        """Without its own .git, git would work on whatever repository lies above it."""
        if not (self.root / ".git").is_file():
            raise GitError("The worktree's .git file is gone.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock that a ratchet command takes in this checkout: it shares the ledger, and could baseline."""
        with locks.exclusive(locks.checkout_lock(self.git.git_dir)):
            yield

    def remove(self) -> None:
        end_leftovers(self.records)
        for folder, inside, _ in os.walk(self.place):  # some tools make their folders read-only
            for path in (Path(folder, name) for name in inside):
                if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    path.chmod(0o700)
        shutil.rmtree(self.place, ignore_errors=True)  # it removes links without following them
        self.repository.worktrees.remove(self.root)
        self._made = False

    def prepare(self) -> bool:
        with _PREPARING:
            needed = self.cache is not None and not self.cache.exists()
            return super().prepare() or needed

    def sandbox(self, *writable: Path, show_held_out: bool = False) -> list[str]:
        """Also out of reach: the siblings, and the main checkout's own copies of frozen and held-out data."""
        if not (own := super().sandbox(*writable, show_held_out=show_held_out)):
            return []
        config, source = self.pin.config, self.spec.source
        held_out = expand(source, config.held_out_paths)
        scratch = self._places([path.strip("/") for path in (*config.surface.scratch, *config.surface.cache)])
        base = len(sandbox.prefix(self.folder, [], [], [], [])) - 1
        first = ["--tmpfs", str(self.place.parent), "--dev-bind", str(self.place), str(self.place)]
        first += sandbox.prefix(self.folder, [], [self.root / path for path in self._links], [], scratch)[base:-1]
        last = [word for shown, path in self.overlays for word in ("--ro-bind", str(shown), str(path))]
        last += sandbox.prefix(self.folder, [], [], [source / path for path in held_out], [])[base:]
        return [*own[:base], *first, *own[base:-1], *last]

    def _twin(self, entry: str) -> str:
        """A folder of the main checkout as this worktree's, for a Python that skips `sitecustomize`."""
        path, source = Path(os.path.realpath(entry)), self.spec.source
        if not os.path.isabs(entry) or not path.is_relative_to(source):
            return entry
        twin = self.root / path.relative_to(source)
        return str(twin) if twin.exists() else entry

    def _is_tidy(self) -> bool:
        self.require_git()
        self.git.refuse_unfinished()
        working = self.find_changes()
        changed = working.modified or working.new or working.ignored
        return not (changed or self.mismatch(self.spec.fingerprints, working.fingerprints))

    def _move(self, point: Revision) -> None:
        self.outputs.rest_at(point.tree, self.pin.config.surface.keep_outputs_mb << 20)
        self.checkout.move(point.tree)
        if self.git.head() != ("HEAD", point.commit) or self.checkout.staged(point.tree):
            self.git.detach_head(point.commit)
            self.git.index.reset(point.commit)

    def _renew(self, point: Revision) -> None:
        spec = self.spec
        self.remove()
        for name in ("index", "index.lock", "journal.json", "bystanders", "user-files"):
            (self.folder / name).unlink(missing_ok=True)
        self.place.mkdir(parents=True, mode=0o700)
        for neighbour in itertools.islice(spec.source.parent.glob("*"), MAX_NEIGHBOURS):  # so that ../data works
            if neighbour.name != self.root.name:
                (self.place / neighbour.name).symlink_to(neighbour)
        self.repository.worktrees.add(self.root, point.commit)
        self.reopen()
        self.checkout.set_index_tree(self.git.make_tree({}))
        self._move(point)
        self._links = [link for path in spec.frozen for link in self._link(path)]
        others = [link for path in spec.linked for link in self._link(path)]
        for path in spec.unrelated:
            source, copy = spec.source / path, self.root / path
            if source.is_file() and source.stat().st_size <= MAX_NEW_FILE_BYTES and not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, copy)
            else:
                others += self._link(path.rstrip("/"))
        for path in spec.caches:
            if not os.path.lexists(self.root / path):
                with suppress(OSError):  # then it starts cold
                    copy_path(spec.source / path, self.root / path)
        self.unrelated.admit([*self._links, *others, *spec.unrelated])
        changed = self.find_changes()
        if not self.mismatch(spec.fingerprints, changed.fingerprints) and self.prepare():
            changed = self.find_changes()
        if differing := self.mismatch(spec.fingerprints, changed.fingerprints):
            raise WorktreeUnusableError(
                f"A worktree's frozen data differs from the baseline's: {named(differing)}. Put the data back; if it "
                "lies outside the repository, give its absolute path and take a new baseline."
            )
        self.ownership.note_baseline(room=64 << 20)
        self._made = True

    def _link(self, path: str) -> Iterator[str]:
        """Link in what is missing at or under a path."""
        source, target = self.spec.source / path, Path(os.path.normpath(self.root / path))
        if not target.is_relative_to(self.place) or path.startswith(CONFIG_FOLDER) or not source.exists():
            return
        if not os.path.lexists(target):
            if self.pin.surfaces.is_new_test(path) or self.repository.lookup(f"HEAD:{path}"):
                return  # it belongs to a later commit
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source.resolve())
            yield path
        elif source.is_dir() and target.is_dir() and not target.is_symlink():
            for entry in sorted(set(os.listdir(source)) - CACHES - {".git"}):
                inner = os.path.normpath(f"{path}/{entry}")
                if self.pin.surfaces.role(inner + "/" * (source / entry).is_dir(), tracked=False) != "scratch":
                    yield from self._link(inner)


class WorktreeUnusableError(ConfigError):
    """A worktree, or the machine that it is on, would not measure what the main checkout does."""

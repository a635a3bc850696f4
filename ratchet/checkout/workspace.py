"""One checkout, seen through a baseline's pin: what is edited, what is frozen, and what an evaluator may see."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ratchet.checkout.files import Checkout
from ratchet.checkout.ownership import Ownership
from ratchet.checkout.unrelated_files import UnrelatedFiles
from ratchet.git.repository import Git
from ratchet.held_out.hide_from_git import hide_from_git
from ratchet.ledger.replay import PinnedConfig
from ratchet.measure import holder, sandbox
from ratchet.measure.fingerprints import Hasher, digest, expand, frozen_tops, holds_packages, walk
from ratchet.rules.surfaces import CONFIG_FOLDER, is_inside, result_files
from ratchet.rules.timing import is_timed
from ratchet.text.redact import Scrubber

MAX_NEW_FILE_BYTES = 50 << 20


class WorkingChanges(NamedTuple):
    """How the files differ from the private index's tree, scratch and unrelated files aside."""

    modified: list[str]
    new: list[str]
    ignored: list[str]  # new in the editable surface, but git would not commit them
    submodules: list[str]
    fingerprints: dict[str, str]


class Workspace:
    """`folder` holds this checkout's private index, caches and journal."""

    is_users = True  # whether a person may save files here during a run

    def __init__(
        self, git: Git, folder: Path, pin: PinnedConfig, *, draft: bool = False, outputs: Path | None = None
    ) -> None:
        """A `draft` changes nothing about the user's files for the baseline in force, until `adopt_draft`."""
        folder.mkdir(parents=True, exist_ok=True)
        self.git, self.root, self.folder, self.pin = git, git.root, folder, pin
        self.records = folder / "processes"
        self.checkout = Checkout(git, folder)
        self.unrelated = UnrelatedFiles(git.root, folder / f"bystanders{'.next' * draft}")
        self.ownership = Ownership(
            git,
            self.checkout,
            pin.surfaces,
            record=folder / f"user-files{'.next' * draft}",
            store=outputs or folder / "outputs",
            is_users=self.is_users,
            list_again=lambda: self.find_changes(hashing=False),
            edited=lambda: self.edited,
        )
        self.outputs = self.ownership.outputs
        self.hasher = Hasher(git.root, folder / "hashes")
        self.cache: Path | None = None  # where [prepare] builds, as of the last `find_changes`
        self.edited: Sequence[str] = ()  # the paths that the candidate in hand changes
        self.hashing_seconds = 0.0
        self._frozen: list[str] = []
        self._outbox: Path | None = None  # of the next run, if its sandbox was started ahead
        self.loosen: Callable[[list[str]], list[str]] = list  # changes the sandbox, for a comparison with it

    def find_changes(self, *, hashing: bool = True) -> WorkingChanges:
        listing, role = self.checkout.listing(), self.pin.surfaces.role
        self._frozen = frozen_tops(self.root, self.pin.surfaces, self.pin.watched)
        tops = set(self._frozen)
        covered = tuple(f"{top}/" for top in tops if (self.root / top).is_dir())
        untracked, uncovered = self._uncovered(listing.untracked)
        committed = [path for path in listing.modified if role(path) == "scratch"]
        self.ownership.see(untracked, listing.ignored + uncovered, committed)
        ignored = []
        for path in listing.ignored + uncovered:
            if not path.startswith(covered) and path not in tops:
                surface = role(path, tracked=False)
                if surface == "frozen":
                    self._frozen.append(path.rstrip("/"))
                elif surface == "editable":
                    files = (file for file in self._files_of(path) if not self.outputs.kinds.knows(file))
                    ignored += [file for file in files if not self.is_unrelated(file)]
        if not any(path.endswith(".gitignore") for path in (*listing.modified, *untracked, *self.edited)):
            refused = set(ignored)  # to stop ignoring such a file is one way to make it a part of the candidate
            self.unrelated.remember([path for path in listing.ignored + uncovered if path not in refused])
        return WorkingChanges(
            modified=[path for path in listing.modified if role(path) != "scratch"],
            new=[path for path in untracked if not self.is_unrelated(path)],
            ignored=ignored,
            submodules=[path for path in listing.submodules if role(path + "/") != "scratch"],
            fingerprints=self.fingerprints() if hashing else {},
        )

    def _uncovered(self, untracked: list[str]) -> tuple[list[str], list[str]]:
        """Split off what git ignored before: no edit of .gitignore makes a candidate of the user's data or keys."""
        before, rest, uncovered = set(self.unrelated.ignored if untracked else ()), [], set()
        for path in untracked:
            folders = (path[: at + 1] for at, letter in enumerate(path) if letter == "/")
            if entry := next((entry for entry in (*folders, path) if entry in before), None):
                uncovered.add(entry)
            else:
                rest.append(path)
        return rest, sorted(uncovered)

    def _files_of(self, ignored: str) -> list[str]:
        """An ignored folder of the editable surface is watched file by file, unless it holds installed packages."""
        if not ignored.endswith("/") or holds_packages(self.root / ignored):
            return [ignored]
        return list(walk(self.root, [ignored.rstrip("/")]))

    def is_unrelated(self, untracked: str) -> bool:
        if untracked in self.unrelated or untracked in self.outputs.current.files:
            return True
        role = self.pin.surfaces.role(untracked, tracked=False)
        return role == "scratch" or (role == "outside" and self.outputs.kinds.knows(untracked))

    def adopt_draft(self) -> None:
        self.unrelated.rename("bystanders")
        self.ownership.user_files.rename("user-files")

    def touch(self, paths: Iterable[str]) -> None:
        """A build tool passes over a source that is older than what was built, as after `cp -p` or `mv`."""
        now = time.time_ns()  # the kernel's own stamp may lag behind one that was set just before
        for path in paths:
            with contextlib.suppress(OSError):
                os.utime(self.root / path, ns=(now, now), follow_symlinks=False)

    def unsavable(self, changed: WorkingChanges) -> dict[str, str]:
        """New paths that cannot go into a commit, each with why."""
        found = dict.fromkeys(changed.ignored, "is ignored by git, so it would be measured but not committed")
        for path in changed.new:
            if path.endswith("/"):
                found[path] = "is a git repository of its own, so its files would not be committed"
            elif (size := os.lstat(self.root / path).st_size) > MAX_NEW_FILE_BYTES:
                found[path] = f"is too large to commit ({size >> 20} MB; the limit for a new file is 50 MB)"
        return found

    def sandbox(self, *writable: Path, show_held_out: bool = False) -> list[str]:
        """The prefix for a command in this checkout, or none without a sandbox. `reveal` shows held-out splits."""
        config, git = self.pin.config, self.git
        if not sandbox.is_on(config.sandbox):
            return []
        splits = {
            self.root / path: split.held_out
            for split in config.split.values()
            for path in expand(self.root, split.paths)
        }
        frozen = self._frozen or frozen_tops(self.root, self.pin.surfaces, self.pin.watched)
        scratch = [path.strip("/") for path in (*config.surface.scratch, *config.surface.cache)] + result_files(config)
        tests = {os.path.join(os.path.dirname(path), "*") for path in self.pin.surfaces.old_tests}
        hidden = [] if show_held_out else [path for path, held_out in splits.items() if held_out]
        inside = [path for path in (os.path.relpath(path, self.root) for path in hidden) if is_inside(path)]
        *words, end = sandbox.prefix(
            self.folder,
            state=[
                git.git_dir / "ratchet",
                *(git.common_dir / p for p in ("ratchet", "refs/ratchet", "refs/ratchet-local")),
            ],
            frozen=[self.root / CONFIG_FOLDER, *splits, *(self.root / path for path in frozen)],
            hidden=hidden,
            writable=[self.root, *writable, *self._places(scratch), *self._places(sorted(tests))],
        )
        return self.loosen([*words, *hide_from_git(git, inside), end])

    def new_outbox(self) -> Path:
        """An empty folder in which one run may write."""
        outbox, self._outbox = self._outbox or self.folder / "outbox" / os.urandom(6).hex(), None
        outbox.mkdir(parents=True, exist_ok=True)
        return outbox

    def start_sandbox_ahead(self) -> None:
        """For the next run. That then seems a few milliseconds quicker, so not where its time is compared."""
        config = self.pin.config
        if not any(is_timed(config, tier) or config.metric_of(tier) == "wall_seconds" for tier in config.tier):
            self.end_unused_sandbox()
            self._outbox = self.new_outbox()
            self.start_ahead(self.sandbox(self._outbox))

    def start_ahead(self, prefix: Sequence[str]) -> None:
        """Unless it mounts what ratchet may move meanwhile, such as a new test: bubblewrap would make that anew."""
        root, kinds = f"{self.root}/", self.outputs.kinds
        for word in {word for word in prefix if word.startswith(root) and not word.startswith(f"{root}.git/")}:
            path = word.removeprefix(root)
            role = self.pin.surfaces.role(path + "/" * os.path.isdir(word), tracked=False)
            if role in ("editable", "scratch") or kinds.knows(path) or path in kinds.output_folders:
                return
        holder.start_ahead(prefix, self.root)

    def end_unused_sandbox(self) -> None:
        holder.end_unused()
        if outbox := self._outbox:
            self._outbox = None
            with contextlib.suppress(OSError):
                outbox.rmdir()

    def _places(self, patterns: Sequence[str]) -> list[Path]:
        """Where scratch patterns write. For a wildcard that is some file in the folder before it."""
        places = []
        for pattern in patterns:
            fixed = pattern.split("*")[0]
            places.append(self.root / (fixed + "*" * (fixed != pattern)))
        return places

    def fingerprints(self) -> dict[str, str]:
        """Of the frozen paths that the last `find_changes` found, the splits and the prepared cache."""
        config, surfaces, hasher, started = self.pin.config, self.pin.surfaces, self.hasher, time.perf_counter()

        def counts(path: str) -> bool:
            return surfaces.role(path, tracked=False) == "frozen"

        found = {"frozen": hasher.fingerprint("frozen", self._frozen, counts, key=digest(surfaces))}
        for name, split in config.split.items():
            found[f"split.{name}"] = hasher.fingerprint(f"split.{name}", expand(self.root, split.paths))
        if config.prepare:
            inputs = hasher.fingerprint("prepare.inputs", expand(self.root, config.prepare.inputs))
            self.cache = self.git.common_dir / "ratchet" / ".prepared" / digest(inputs, config.prepare.command)
            found["prepare.inputs"] = inputs
            if self.cache.exists():
                found["prepare"] = hasher.fingerprint("prepare", [str(self.cache)])
        self.hashing_seconds = time.perf_counter() - started
        return found

    def prepare(self) -> bool:
        """Build the cache of [prepare] if the last `find_changes` found none, and say whether it did."""
        if self.pin.config.prepare is None or self.cache is None or self.cache.exists():
            return False
        from ratchet.measure.prepare import build

        build(self.pin.config.prepare, self.cache, self.root, self.records, self.sandbox)
        self.unrelated.admit(path for path in self.find_changes().new if self.pin.surfaces.role(path) == "outside")
        return True

    def mismatch(self, pinned: dict[str, str], now: dict[str, str]) -> list[str]:
        """The frozen files that differ from the baseline's, or failing that the names of their groups."""
        names: list[str] = []
        for group, fingerprint in now.items():
            if pinned.get(group) != fingerprint and (group != "prepare" or not names):
                files = self.hasher.differences(pinned.get(group, ""), fingerprint)
                names += ["the cache of [prepare]"] if group == "prepare" else list(files) or [f"the {group} files"]
        return sorted(set(map(Scrubber(self.root).text, names))) if names else []

"""Which of a checkout's untracked files are the user's, and which are outputs."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ratchet.checkout.environment import environment_of
from ratchet.checkout.files import Checkout
from ratchet.checkout.outputs import Outputs
from ratchet.checkout.untracked import CONFIGURED, Scan, Stamp, folders_in, parents_of, scan
from ratchet.checkout.user_files import COPY_BYTES, WEIGHTS, UserFiles
from ratchet.errors import named
from ratchet.git.repository import Git
from ratchet.rules.surfaces import REDIRECTED, Surfaces


class Ownership:
    """`list_again` has git list the files, and hands them to `see`. `edited` gives the paths of the edit in hand."""

    def __init__(
        self,
        git: Git,
        checkout: Checkout,
        surfaces: Surfaces,
        *,
        record: Path,
        store: Path,
        is_users: bool,
        list_again: Callable[[], object],
        edited: Callable[[], Sequence[str]],
    ) -> None:
        self.root, self.surfaces, self.is_users = git.root, surfaces, is_users
        self.user_files = UserFiles(git.root, record, checkout.aside("yours"))
        self.outputs = Outputs(git.root, store, self._check_out)
        self.inputs_read: set[str] = set()  # the user's changed files that runs have been seen to read
        self.notices: list[str] = []  # for people, about files of theirs that were moved
        self._git, self._checkout, self._folder = git, checkout, record.parent
        self._list_again, self._edited = list_again, edited
        self._listed: tuple[list[str], list[str]] | None = None
        self._scan: Scan | None = None
        self._environment = ""

    def see(self, untracked: list[str], ignored: list[str], committed: list[str]) -> None:
        """`committed` are changed outputs that git holds too."""
        self.outputs.kinds.committed.update(committed)
        self._listed, self._scan, self._environment = (untracked + committed, ignored), None, ""

    @property
    def scan(self) -> Scan:
        """The untracked files as of the last listing, less frozen and shared ones and those of the edit."""
        if self._listed is None:
            self._list_again()
        if self._scan is None:
            assert self._listed
            surfaces, edited, configured = self.surfaces, set(self._edited()), tuple(self.user_files.configured)
            edited.add(f"{REDIRECTED}/.gitignore")
            self._scan = scan(
                self.root,
                *self._listed,
                skip=lambda path: path in edited or surfaces.role(path, tracked=False) == "frozen",
                is_shared=lambda path: surfaces.is_shared(path) or path.startswith(configured),
                large=self.user_files.large,
                links=self.outputs.kinds.links,
                user_folders=self.outputs.kinds.user_folders,
            )
        return self._scan

    def listed(self) -> list[str]:
        """All that git does not hold, as of the last listing. An ignored folder is one entry, with a slash."""
        if self._listed is None:
            self._list_again()
        assert self._listed
        return [*self._listed[0], *self._listed[1]]

    def is_in_ignored_folder(self, path: str) -> bool:
        return bool(self._listed and any(f"{folder}/" in self._listed[1] for folder in parents_of(path)))

    def environment(self) -> str:
        """The fingerprint of the installed packages, as of the last listing."""
        if not self._environment:
            self._environment = environment_of(self.root / folder for folder in self.scan.environments)
        return self._environment

    def user_stamps(self) -> dict[str, Stamp]:
        """The untracked files that are no outputs."""
        ours, baseline = self.outputs.current.files, self.user_files.baseline
        files = ((path, status[:2]) for path, status in self.scan.files.items() if path not in ours)
        return {
            path: stamp for path, stamp in files if path in baseline or not self.outputs.kinds.is_named_by_runs(path)
        }

    def changed_user_files(self) -> list[str]:
        """Those that are new or have changed since the baseline."""
        if not self.user_files.started:
            self.user_files.unprobed = self.is_users  # the baseline is older than this record
            self.note_baseline()
        return self.user_files.changed(self.user_stamps())

    def note_baseline(self, room: int = COPY_BYTES) -> None:
        """Take the untracked files and the folders that are here now, and that no run made, for the user's."""
        kinds, users, scratch = self.outputs.kinds, self.user_files, self.surfaces.is_declared_scratch
        users.configured, self._scan = [], None
        marked = {os.path.dirname(path) for path in self.user_stamps() if os.path.basename(path) in CONFIGURED}
        users.configured = [f"{folder}/" for folder in sorted(marked) if folder and not self._is_held(folder)]
        folders, links = folders_in(self.root, users.large)
        kinds.user_folders |= folders - kinds.output_folders
        self.outputs.follow(links if self.is_users else ())
        self._scan = None
        users.start(self.user_stamps(), room, lambda path: self.is_users and (path.endswith(WEIGHTS) or scratch(path)))

    def note_users(self, path: str, stamp: Stamp) -> None:
        self.user_files.baseline[path] = stamp
        self.user_files.save()

    def note_left_by_run(self, paths: Iterable[str]) -> None:
        if new := set(paths) - self.user_files.left_by_runs:
            self.user_files.left_by_runs |= new
            self.user_files.save()

    def note_overwritten(self, outputs: Sequence[str]) -> list[str]:
        """Return those of a run's outputs that had been the user's files."""
        theirs = [path for path in outputs if path in self.user_files.baseline]
        if saved := self.user_files.give_up(theirs):
            self.notices.append(f"Runs write {named(saved)}. Your own version is in {self._shown('aside/yours')}.")
        return theirs

    def set_users_aside(self, paths: Sequence[str]) -> None:
        self.user_files.set_aside(paths)
        self._list_again()

    def reconcile_outputs(self) -> None:
        self.changed_user_files()
        stamps = {path: status[:2] for path, status in self.scan.files.items()}
        by_hand = self.outputs.reconcile(stamps, self.user_files.baseline)
        if dear := [path for path in by_hand if self.outputs.kinds.kind_of(path) != "per_tree"]:
            self.notices.append(
                f"No measured run wrote {named(dear)}, so it is now in {self._shown('outputs/by-hand-*')}."
            )

    def _is_held(self, path: str) -> bool:
        return bool(self._git.lookup(f"{self._checkout.index_tree}:{path}"))

    def _check_out(self, paths: list[str]) -> None:
        if held := [path for path in paths if self._is_held(path)]:
            for path in held:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path).touch()
            self._checkout.rewrite(held)

    def _shown(self, name: str) -> str:
        return os.path.relpath(self._folder / name, self.root)

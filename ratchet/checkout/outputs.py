"""Keep each tree's outputs apart: one tree's are in the checkout, and the others' wait in a store."""

import contextlib
import filecmp
import os
import subprocess
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ratchet.checkout.output_kinds import OutputKinds, shape_of
from ratchet.checkout.untracked import Stamp, copy, load, move, parents_of, remove_if_unused, stamp_of, store
from ratchet.measure.fingerprints import digest
from ratchet.rules.surfaces import REDIRECTED

MAX_TREES = 30  # in the store: of keeps, of discards, and of what was made by hand, each
MAX_COPY_BYTES = 64 << 20  # a larger product of a build is not lent, so it is built anew
QUICK_DELETE_BYTES = 256 << 20
MAX_GUESSED_BYTES = 50 << 20  # a smaller file that may be the user's after all is never deleted
BY_HAND = "by-hand-"
_FORMER = "~"  # after a tree's key: its outputs from before the latest run


class OutputFile(NamedTuple):
    folder: str  # of the store, where it lies while it is not in the checkout
    step: str
    stamp: Stamp
    borrowed: bool = False


@dataclass
class TreeOutputs:
    """One tree's outputs."""

    files: dict[str, OutputFile] = field(default_factory=dict)
    done: list[str] = field(default_factory=list)  # the steps whose outputs are all there
    surroundings: str = ""  # the frozen data and the packages that they were made with
    derived_from: list[str] = field(default_factory=list)  # borrowed files that a scoring run has had in place
    whole: bool = True  # false while a run is under way, and after one that failed
    rank: int = 0  # the position of the step that ran last
    kept: bool = False

    @property
    def borrowed(self) -> list[str]:
        return self.derived_from or [path for path, output in self.files.items() if output.borrowed]


def location_of(root: Path, folder: Path, tree: str) -> str | None:
    """Where a tree's outputs lie, from the root; None if it has none."""
    outputs = Outputs(root, folder, lambda paths: None)
    if not outputs.trees.get(tree, TreeOutputs()).files:
        return None
    return os.path.relpath(root if tree == outputs.placed else folder / tree, root)


class Outputs:
    """Each move is noted before it is made, and files are known by their stamps, so any move can be made again."""

    def __init__(self, root: Path, folder: Path, check_out: Callable[[list[str]], None]) -> None:
        self.root, self.folder, self._check_out = root, folder, check_out
        kinds, trees, placed, target = load(folder / "state") or ({}, {}, "", "")
        self.placed: str = placed
        self._target: str = target  # differs from `placed` while files are on their way
        self.kinds = OutputKinds(**kinds)
        self.trees: dict[str, TreeOutputs] = {
            key: TreeOutputs({path: OutputFile(*output) for path, output in files.items()}, *rest)
            for key, (files, *rest) in trees.items()
        }
        self._saved: object = None

    @property
    def current(self) -> TreeOutputs:
        return self.trees.setdefault(self.placed, TreeOutputs())

    def save(self) -> None:
        """An evaluator that writes nothing costs nothing here."""
        trees = {
            key: ({path: tuple(output) for path, output in manifest.files.items()}, *list(vars(manifest).values())[1:])
            for key, manifest in (self.trees.items() if self.kinds.first_writer else ())
        }
        if trees or self._saved != (summary := repr(self.kinds)):
            self.folder.mkdir(parents=True, exist_ok=True)
            store(self.folder / "state", (vars(self.kinds), trees, self.placed, self._target))
            self._saved = None if trees else summary

    def follow(self, links: Iterable[str]) -> None:
        """Outputs behind a link to another disk get a store there, beside its folder, so that they too are renamed."""
        known, self.kinds.links = self.kinds.links, {}
        for link in links:
            target = (self.root / link).resolve()
            beside = target.stat().st_dev == target.parent.stat().st_dev != self.root.stat().st_dev
            store_there = str(target.parent / f".ratchet-outputs-{digest(str(self.folder))[:8]}")
            self.kinds.links[link] = known.get(
                link, store_there if beside and os.access(target.parent, os.W_OK) else ""
            )
        self.save()

    def stored(self, folder: str, path: str) -> Path:
        return Path(self.kinds.links.get(self.kinds.link_to(path) or "") or self.folder, folder, path)

    def reconcile(self, on_disk: Mapping[str, Stamp], users: Collection[str]) -> list[str]:
        """Move away the outputs that no run of ours wrote, and return them. The `users` files are no outputs."""
        self._place(self._target)
        manifest = self.current
        self._drop(manifest, [path for path, output in manifest.files.items() if on_disk.get(path) != output.stamp])
        by_hand = [path for path in on_disk if path not in manifest.files and path not in users]
        by_hand = [path for path in by_hand if self.kinds.is_named_by_runs(path)]
        self._store_by_hand(by_hand)
        return by_hand

    def _store_by_hand(self, paths: list[str]) -> None:
        if paths:
            key = f"{BY_HAND}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
            self.trees[key] = TreeOutputs(
                {path: OutputFile(key, "", stamp_of(self.root / path) or (0, 0)) for path in paths}
            )
            self.save()
            self._exchange(self.trees[key], TreeOutputs())

    def enter(self, key: str, surroundings: str, lender: str) -> None:
        """Put a tree's outputs in place. If it has none that it may use, it starts from the lender's, or from none."""
        own = self.trees.get(key)
        usable = own and own.whole and own.surroundings == surroundings and (lender or not own.borrowed)
        if own:
            self._place(key)
        if usable:
            return
        theirs = self.trees.get(lender) if lender and lender != key else None
        offered = theirs.files if theirs and theirs.whole else {}
        kinds = {path: self.kinds.kind_of(path) for path in offered}
        lent = {path: offered[path]._replace(borrowed=True) for path in offered if kinds[path] == "written_once"}
        self._replace(key, TreeOutputs(lent, surroundings=surroundings))
        for path, output in offered.items():
            if kinds[path] == "per_tree" and output.stamp[0] <= MAX_COPY_BYTES and not stamp_of(self.root / path):
                with contextlib.suppress(OSError):  # a build rewrites files in place, so it gets copies
                    copy(self.stored(output.folder, path), self.root / path)
                    self.current.files[path] = OutputFile(key, output.step, output.stamp, borrowed=True)

    def begin(self, step: str, rank: int) -> None:
        """Take away what this step writes in every run."""
        manifest = self.current
        staying = {path: output for path, output in manifest.files.items() if not self.kinds.is_renewed_by(step, path)}
        if len(staying) < len(manifest.files):
            self._replace(self.placed, replace(manifest, files=staying, done=list(manifest.done)))
        self.current.whole, self.current.rank = False, rank
        self.save()

    def mark_up_to_date(self, *, borrowed: bool) -> None:
        """Swapping a tree back in makes its sources newer than what was built from them. So does putting a loser back,
        which is why a new tree's `borrowed` copies are marked too."""
        now, manifest = time.time_ns(), self.current
        for path, output in manifest.files.items():
            is_own_copy = borrowed and output.folder == self.placed
            if (is_own_copy if output.borrowed else output.step in manifest.done) and self.kinds.kind_of(
                path
            ) == "per_tree":
                with contextlib.suppress(OSError):
                    os.utime(self.root / path, ns=(now, now), follow_symlinks=False)
                    manifest.files[path] = output._replace(stamp=stamp_of(self.root / path) or output.stamp)

    def former(self) -> TreeOutputs:
        return replace(old := self.trees.get(self.placed + _FORMER, TreeOutputs()), files=dict(old.files))

    def is_same(self, path: str, former: OutputFile) -> bool:
        """Whether the file in the checkout has the bytes of one in the store."""
        try:
            return filecmp.cmp(self.root / path, self.stored(former.folder, path), shallow=False)
        except OSError:
            return False

    def take(self, other: "Outputs", tree: str, *, everything: bool) -> None:
        """Get a tree's outputs from another checkout: move all of them, or copy those that can be lent."""
        theirs = other.trees.get(tree)
        if theirs is None or not theirs.whole or self.trees.get(tree, TreeOutputs()).files:
            return
        ours = replace(theirs, files={}, done=list(theirs.done))
        for path, output in list(theirs.files.items()):
            if everything or other.kinds.kind_of(path) != "per_run":
                places = (other.root / path, other.stored(output.folder, path))
                for source in [place for place in places if stamp_of(place) == output.stamp][:1]:
                    with contextlib.suppress(OSError):
                        (move if everything else copy)(source, self.stored(tree, path))
                ours.files[path] = output._replace(folder=tree)
        self.kinds.learn_from(other.kinds)
        self._place("" if self.placed == tree else self.placed)
        self.trees[tree] = ours
        self.save()

    def copy_to(self, key: str, tree: str, step: str) -> None:
        """Give `key` new copies of a tree's outputs, beside what `step` has added there. `rest_at` deletes it.

        What runs only read is not copied.
        """
        self._place("")
        own, before = self.trees.get(tree, TreeOutputs()), self.trees.get(key, TreeOutputs())
        added = {path: out for path, out in before.files.items() if out.step == step and before.whole}
        copies = {path: output for path, output in own.files.items() if self.kinds.kind_of(path) != "written_once"}
        files = added | own.files | {path: output._replace(folder=key) for path, output in copies.items()}
        self.trees[key] = replace(
            own, files=files, done=list(own.done), surroundings=own.surroundings or before.surroundings
        )
        self.save()
        for path, output in copies.items():
            with contextlib.suppress(OSError):  # then its step runs again
                copy(self.stored(output.folder, path), self.stored(key, path))

    def rest_at(self, tree: str, limit: int) -> None:
        """Leave the checkpoint's best outputs in the checkout, and bring the store within `limit` bytes."""
        if not self.kinds.first_writer:
            self.trees = {key: manifest for key, manifest in self.trees.items() if key == tree}
            self.placed = self._target = tree
            return
        latest, former = self.trees.get(tree), self.trees.get(tree + _FORMER)
        if latest and former and (not latest.whole or former.rank > latest.rank):
            self._place(tree + _FORMER)
            self._delete(tree)
            self.trees[tree] = self.trees.pop(self.placed)
            self.placed = self._target = tree
        self._place(tree)
        self.trees[tree] = self.trees.pop(tree, TreeOutputs())  # the newest last
        self.current.kept = True
        self.current.files = {path: output._replace(folder=tree) for path, output in self.current.files.items()}
        self._evict(limit)
        self.save()

    def _evict(self, room: int) -> None:
        others = [key for key in reversed(self.trees) if key != self.placed]
        whole = [key for key in others if key.isalnum() and self.trees[key].files]
        by_hand = [key for key in others if key.startswith(BY_HAND)]
        groups = by_hand, *([key for key in whole if self.trees[key].kept == kept] for kept in (True, False))
        staying = set(by_hand[:1])
        for key in (key for group in groups for key in group[:MAX_TREES]):
            manifest = self.trees[key]
            self._drop(manifest, [path for path, output in manifest.files.items() if output.folder != key])
            if (size := sum(output.stamp[0] for output in manifest.files.values())) <= room:
                room -= size
                staying.add(key)
        for key in set(others) - staying:
            self._delete(key)

    def _replace(self, key: str, new: TreeOutputs) -> None:
        """Give a tree other outputs. Its old ones are held back, in case the run that is to renew them fails."""
        if old := self.trees.pop(key, None):
            former = self.trees.get(key + _FORMER)
            better = former is None or (old.whole and old.rank >= former.rank)
            self.placed = self._target = name = key + _FORMER * (1 if better else 2)
            self._delete(name)
            for path, output in old.files.items():
                if output.folder == key and new.files.get(path) != output:
                    old.files[path] = output._replace(folder=name)
            self.trees[name] = old
        self.trees[key] = new
        self._place(key)

    def _place(self, key: str) -> None:
        for target in (self._target, key):  # first what a kill left half done
            if target != self.placed:
                self._target = target
                self.save()
                self._exchange(self.current, self.trees.setdefault(target, TreeOutputs()))
                self.placed = target
                self.save()

    def _exchange(self, old: TreeOutputs, new: TreeOutputs) -> None:
        leaving = [
            path
            for path, output in old.files.items()
            if new.files.get(path, (None,))[:3] != output[:3] and stamp_of(self.root / path) == output.stamp
        ]
        for path in leaving:
            move(self.root / path, self.stored(old.files[path].folder, path))
        self._remove_folders_of(leaving)
        self._check_out([path for path in leaving if path in self.kinds.committed and path not in new.files])
        coming = [path for path, out in new.files.items() if stamp_of(self.stored(out.folder, path)) == out.stamp]
        self._store_by_hand(
            [path for path in coming if stamp_of(self.root / path) and path not in self.kinds.committed]
        )
        for path in coming:
            with contextlib.suppress(OSError):  # a file of the user's stands where its folder was
                move(self.stored(new.files[path].folder, path), self.root / path)
        if any(path.startswith(f"{REDIRECTED}/") for path in coming):  # they may have been made in another checkout
            (self.root / REDIRECTED / ".gitignore").write_text("*\n")
        for folder in sorted(self.kinds.empty_folders) if coming else ():
            with contextlib.suppress(OSError):  # only where its parent has come back
                (self.root / folder).mkdir()
        self._drop(new, [path for path, output in new.files.items() if stamp_of(self.root / path) != output.stamp])

    def _remove_folders_of(self, paths: list[str]) -> None:
        """Evaluators take a folder that exists for a sign that its work is done."""
        kinds = self.kinds
        for folder in sorted({one for path in paths for one in parents_of(path)} - kinds.user_folders, reverse=True):
            kinds.empty_folders.update(remove_if_unused(self.root, folder, kinds.user_folders))

    def _drop(self, manifest: TreeOutputs, paths: Iterable[str]) -> None:
        """The step that wrote a file that is gone has to run again."""
        steps = {manifest.files.pop(path).step for path in paths}
        manifest.done = [step for step in manifest.done if step not in steps]

    def _delete(self, key: str) -> None:
        import shutil

        files = self.trees.pop(key, TreeOutputs()).files
        for path, output in files.items() if self.kinds.guessed else ():
            doubtful = output.folder == key and shape_of(path) in self.kinds.guessed
            if doubtful and output.stamp[0] <= MAX_GUESSED_BYTES:
                with contextlib.suppress(OSError):
                    move(self.stored(key, path), self.folder.parent / "aside" / "unclaimed" / key[:12] / path)
        large = sum(output.stamp[0] for output in files.values()) > QUICK_DELETE_BYTES
        for folder in {self.folder, *map(Path, filter(None, self.kinds.links.values()))} if key else ():
            if large and (folder / key).exists():  # freeing gigabytes takes seconds
                move(folder / key, folder / "trash" / os.urandom(6).hex())
                quiet, doomed = subprocess.DEVNULL, list((folder / "trash").iterdir())
                subprocess.run(["sh", "-c", 'rm -rf "$@" &', "sh", *doomed], stdin=quiet, stdout=quiet, stderr=quiet)
            else:
                shutil.rmtree(folder / key, ignore_errors=True)

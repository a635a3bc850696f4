"""The working files, seen and changed through a private index.

The user's index will not do: it hides edits under assume-unchanged and skip-worktree.

Most edits only change the content of a few small files, and starting git to put them in the index would be a third of
a decision's overhead. Their entries are deferred: they stand in a note beside the index until git has to know them,
and their files are compared with them byte for byte.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ratchet.checkout import untracked
from ratchet.checkout.untracked import parents_of
from ratchet.errors import GitError
from ratchet.git.repository import Git
from ratchet.git.values import Change, Entry, Listing

FEW_FILES, SMALL_BYTES = 16, 1 << 20


class Checkout:
    def __init__(self, git: Git, folder: Path) -> None:
        self.git = git
        self._index = folder / "index"
        self._note = folder / "index.tree"
        self._entries = git.private_index(self._index)
        self._verbatim: set[tuple[str, Entry]] = set()  # git was seen to check these out as their blobs are
        git.objects.read_settings_anew()

    @property
    def index_tree(self) -> str:
        """The tree in the private index, or "" if a kill left that unknown."""
        return self._read_note()[0]

    def _read_note(self) -> tuple[str, dict[str, Entry]]:
        """The tree, and those of its entries that are deferred."""
        try:
            *lines, tree = os.fsdecode(self._note.read_bytes()).split("\0")
        except FileNotFoundError:
            return "", {}
        if not (tree and self._index.exists()):
            return "", {}
        return tree, {path: Entry(mode, oid) for mode, oid, path in (line.split(" ", 2) for line in lines)}

    def _write_note(self, tree: str, deferred: Mapping[str, Entry] = {}) -> None:
        """The tree comes last, so that a note which was cut short names none."""
        lines = (f"{entry.mode} {entry.oid} {path}" for path, entry in deferred.items())
        self._note.write_bytes(os.fsencode("\0".join((*lines, tree))))

    def _open_index(self) -> None:
        """Before git works with the index. It gets the deferred entries, and its tree is unknown until noted again."""
        deferred = self._read_note()[1]
        self._forget()
        if deferred:
            self._entries.put(deferred)

    def _forget(self) -> None:
        """What comes next may change .gitattributes, and with it what git makes of any file."""
        self._note.unlink(missing_ok=True)
        self._verbatim.clear()
        self.git.objects.read_settings_anew()

    def set_index_tree(self, tree: str) -> None:
        """Compare with this tree from now on. No file is touched, and what is known of unchanged ones is kept."""
        if self.index_tree != tree:
            self._forget()
            self._entries.reset(tree)
            self._write_note(tree)

    def unlock(self) -> None:
        """For the holder of ratchet's lock, to whom git's lock on the private index can only be a leftover."""
        self._index.with_suffix(".lock").unlink(missing_ok=True)

    def staged(self, tree: str) -> list[Change]:
        """How the user's index differs from a tree. Git is not asked again while neither has changed."""
        index, note = self.git.git_dir / "index", self._note.with_name("index.clean")
        seen = index.stat() if index.exists() else None
        sight = f"{tree} {seen and (seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns)}"
        if note.exists() and note.read_text() == sight:
            return []
        if not (changes := self.git.index.staged(tree)):
            note.write_text(sight)
        return changes

    def listing(self) -> Listing:
        found, deferred = self._entries.listing(), self._read_note()[1]
        edited = [path for path, entry in deferred.items() if not self._is_verbatim(path, entry)]
        return found._replace(modified=sorted({*found.modified} - deferred.keys() | {*edited}))

    def stage(self, paths: Sequence[str]) -> str:
        """Hold these paths as they are now, and return the tree that this makes."""
        if not paths:
            return self.index_tree
        with contextlib.suppress(GitError):  # staging in full says what is wrong
            if tree := self._defer(paths):
                return tree
        # Git will not look beyond a symbolic link, nor take a folder for a file: such a path is simply gone.
        gone = {path for path in paths if not self._is_file(path)}
        self._open_index()
        self._entries.remove(gone)
        self._entries.add(set(paths) - gone)
        tree = self._entries.write_tree()
        self._write_note(tree)
        return tree

    def _defer(self, paths: Sequence[str]) -> str | None:
        """Stage without the index, if these are a few small files of its tree that git's filters leave as they are."""
        (source, deferred), objects = self._read_note(), self.git.objects
        if not (source and _are_few(*deferred, *paths)):
            return None
        modes = {path: self._mode_if_small(path) for path in paths}
        if not all(mode and self.git.lookup(f"{source}:{path}") for path, mode in modes.items()):
            return None
        entries = {path: Entry(mode, objects.write_file(path)) for path, mode in modes.items()}
        if not all(self._has(path, entry) for path, entry in entries.items()):
            return None
        if tree := objects.with_contents(source, entries):
            self._note.unlink()
            self._write_note(tree, deferred | entries)
        return tree

    def _mode_if_small(self, path: str) -> str:
        """Git's mode for a small regular file, or else ""."""
        if (seen := self._status(path)) and stat.S_ISREG(seen.st_mode) and seen.st_size <= SMALL_BYTES:
            return "100755" if seen.st_mode & stat.S_IXUSR else "100644"
        return ""

    def _is_verbatim(self, path: str, entry: Entry) -> bool:
        with contextlib.suppress(OSError):
            return self._mode_if_small(path) == entry.mode and self._has(path, entry)
        return False

    def _is_file(self, path: str) -> bool:
        return (seen := self._status(path)) is not None and (stat.S_ISREG(seen.st_mode) or stat.S_ISLNK(seen.st_mode))

    def _status(self, path: str) -> os.stat_result | None:
        """None for what is not there, or lies beyond a symbolic link."""
        root = self.git.root
        try:
            beyond = any(os.path.islink(f"{root}/{folder}") for folder in parents_of(path))
            return None if beyond else os.lstat(f"{root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def move(self, target: str) -> None:
        """Turn the files into those of `target`. Git refuses, and touches nothing, if that would overwrite an edit."""
        source, deferred = self._read_note()
        if source != target:
            changes = self.git.diff(source, target)
            self._make_room(changes)
            wanted = {path: new for path, _, new in changes}
            if _are_few(*deferred, *wanted) and all(new.is_file and self._has(path, old) for path, old, new in changes):
                self._note.unlink()
                self._write_note(target, self._overwrite(target, wanted, deferred))
            else:
                self._open_index()
                self._entries.switch(source, target)
                self._write_note(target)
            self.drop_bytecode(wanted)

    def _overwrite(self, tree: str, wanted: dict[str, Entry], deferred: dict[str, Entry]) -> dict[str, Entry]:
        """Replace files that are known to be untouched, and return the entries that are then deferred."""
        if self._verbatim.issuperset(wanted.items()):
            with contextlib.suppress(OSError):  # as when the git folder is on another file system
                for path, entry in wanted.items():
                    self._write_blob(path, entry)
                return deferred | wanted
        self._entries.restore(tree, wanted)
        self._verbatim.update(pair for pair in wanted.items() if self._is_verbatim(*pair))
        return {path: entry for path, entry in deferred.items() if path not in wanted}

    def _write_blob(self, path: str, entry: Entry) -> None:
        """A kill leaves the old file, the new one or none, each of which `salvage` knows for no edit."""
        draft = self._index.with_name("file.draft")
        draft.unlink(missing_ok=True)
        draft.touch(0o777 if entry.mode == "100755" else 0o666)
        with draft.open("ab") as file:  # ext4 flushes a file that is truncated, or renamed over another
            file.write(self.git.read(entry.oid))
        (self.git.root / path).unlink()
        draft.rename(self.git.root / path)

    def _make_room(self, changes: Sequence[Change]) -> None:
        """Where a folder is to become a file, move its untracked files aside: git would refuse to."""
        root, tracked, aside = self.git.root, {change.path for change in changes}, self.aside(os.urandom(6).hex())
        for folder in (root / path for path, old, new in changes if old.absent and not new.is_submodule):
            for file in [] if folder.is_symlink() or not folder.is_dir() else list(folder.rglob("*")):
                if (file.is_symlink() or not file.is_dir()) and (name := str(file.relative_to(root))) not in tracked:
                    self.set_aside(name, aside)

    def aside(self, name: str) -> Path:
        return self._index.parent / "aside" / name

    def set_aside(self, path: str, aside: Path) -> None:
        """For what cannot go into a commit."""
        untracked.move(self.git.root / path, aside / path)

    def salvage(self, source: str, target: str) -> list[str]:
        """Finish a move that was cut short. Return the paths that someone has edited since; they are left alone."""
        changes = self.git.diff(source, target)
        self.set_index_tree(source)
        now = self.stage([change.path for change in changes])
        found = {change.path: change.new for change in self.git.diff(source, now)}
        ours, theirs = {}, []
        for path, old, new in changes:
            entry = found.get(path, old)
            if entry in (old, new) or entry.absent:
                ours[path] = new
            else:
                theirs.append(path)
        self.move(self.git.overlay(now, ours))
        self.drop_bytecode(change.path for change in changes)
        return theirs

    def unfiltered(self, changes: Iterable[Change]) -> dict[str, Entry]:
        """Store the exact bytes of those files that a clean filter or a line-end conversion altered on staging."""
        altered = ((path, new) for path, _, new in changes if new.is_file and not self._has(path, new))
        return {path: Entry(new.mode, self.git.blob((self.git.root / path).read_bytes())) for path, new in altered}

    def _has(self, path: str, entry: Entry) -> bool:
        """Whether a regular file with exactly this blob's bytes is there."""
        if not (entry.is_file and (seen := self._status(path)) and stat.S_ISREG(seen.st_mode)):
            return False
        content = (self.git.root / path).read_bytes()
        blob = hashlib.new("sha1" if len(entry.oid) == 40 else "sha256", b"blob %d\0%b" % (len(content), content))
        return blob.hexdigest() == entry.oid

    def rewrite(self, paths: Iterable[str]) -> None:
        """Write these held files as a fresh clone would get them."""
        listed, tree = list(paths), self.index_tree
        self._open_index()
        self._write_note(tree)
        for path in listed:
            os.utime(self.git.root / path, (0, 0))  # git skips a file that looks untouched
        self._entries.write_files(listed)

    def drop_bytecode(self, paths: Iterable[str]) -> None:
        """Python trusts a .pyc whose source has the same size and the same second."""
        stems: dict[Path, set[str]] = {}
        prefix = os.environ.get("PYTHONPYCACHEPREFIX")
        for source in (self.git.root / path for path in paths if path.endswith(".py")):
            folder = Path(prefix, *source.parent.parts[1:]) if prefix else source.parent / "__pycache__"
            stems.setdefault(folder, set()).add(source.name.split(".")[0])
        for folder, names in stems.items():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                for name in os.listdir(folder):
                    if name.endswith(".pyc") and name.split(".")[0] in names:
                        (folder / name).unlink()


def _are_few(*paths: str) -> bool:
    """And none of them decides what git makes of the others."""
    return len(set(paths)) <= FEW_FILES and not any(path.lower().endswith(".gitattributes") for path in paths)

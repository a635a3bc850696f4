"""A checkout's refs, objects and trees, and the way to the rest of git."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ratchet.errors import GitError
from ratchet.git import filters
from ratchet.git.command import BatchProcess, GitCommand, require_version
from ratchet.git.history import History
from ratchet.git.index import PrivateIndex, UserIndex
from ratchet.git.lfs import Lfs
from ratchet.git.objects import Objects
from ratchet.git.remotes import Remotes
from ratchet.git.values import RAW_DIFF, Change, Entry, Head, Move, parse_changes
from ratchet.git.worktrees import Worktrees
from ratchet.text.secrets import Secrets, known_secrets, may_hold_key

_NOBODY = {"name": "ratchet", "email": "ratchet@localhost"}
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Git:
    """The checkout that holds `start`, or with `create` a new repository there, on that branch.

    A new repository names its objects with the same hash as the id `like`, or else as git does by default.
    """

    def __init__(self, start: Path, *, create: str = "", like: str = "") -> None:
        require_version(os.environ.get("PATH"))
        outside = GitCommand(start)
        if create:
            algorithm = [f"--object-format={'sha1' if len(like) == 40 else 'sha256'}"] if like else []
            outside.raw("init", "--quiet", f"--initial-branch={create}", *algorithm)
        try:
            found = outside.text(
                "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
            )
        except GitError as error:
            raise GitError(f"{start} is not in a usable git checkout. Go to one, or run `git init`. {error}") from None
        self.root, self.git_dir, self.common_dir = map(Path, found.split("\n"))
        self._command = command = GitCommand(self.root)
        self.history, self.index = History(command), UserIndex(command)
        self.remotes, self.worktrees = Remotes(command), Worktrees(command)
        self.lfs, self.objects = Lfs(command), Objects(command, self.git_dir)
        self._diffs = BatchProcess(command, "diff-tree", "--stdin", "-r", *RAW_DIFF)
        self._patches = BatchProcess(command, "diff-tree", "--stdin", "-p")
        self._updates = BatchProcess(command, "update-ref", "-m", "ratchet", "--stdin")

    def prepare_to_write(self) -> None:
        """Start the standing commands that a decision needs, so that they come up while Python does other things."""
        self.objects.start()
        self._diffs.start()
        self._updates.start()

    def head(self) -> Head:
        ref = os.fsdecode((self.git_dir / "HEAD").read_bytes()).strip()
        if not ref.startswith("ref: "):
            return Head("HEAD", ref)
        if not (commit := self.lookup("HEAD")):
            raise GitError("This branch has no commit yet. Commit your project first.")
        # With reftable, the file is only a stub.
        return Head(self._command.text("symbolic-ref", "HEAD") if ref.endswith("/.invalid") else ref[5:], commit)

    def attach_head(self, ref: str, reason: str = "ratchet") -> None:
        """Be on this branch. Neither the index nor a file is touched."""
        self._command.raw("symbolic-ref", "-m", reason, "HEAD", ref)

    def switch(self, ref: str, start: str) -> None:
        """Check a branch out, which begins at `start` if it is new. Git refuses to overwrite an edit."""
        name = ref.removeprefix("refs/heads/")
        self._command.raw("switch", "--quiet", *([name] if self.lookup(ref) else ["--no-track", "-c", name, start]))

    def detach_head(self, commit: str) -> None:
        """Neither the index nor a file is touched."""
        self._command.raw("update-ref", "--no-deref", "HEAD", commit)

    def lookup(self, name: str) -> str:
        """The object that a ref or a revision names, or "" if this repository does not have it."""
        return header[0] if (header := self._command.header(name)) else ""

    def lookup_refs(self, refs: Sequence[str]) -> list[str]:
        """As `lookup` of each, for a few dozen at most."""
        return self._command.ids(refs)

    def resolve(self, revision: str, kind: str = "commit") -> str:
        if not (found := self.lookup(f"{revision}^{{{kind}}}")):
            raise GitError(f"This repository has no commit {revision!r}. Check the name, or fetch it.")
        return found

    def tree(self, commit: str) -> str:
        return self.resolve(commit, "tree")

    def read(self, name: str) -> bytes:
        """The content of a blob, named by its id, by a ref or as TREE:PATH."""
        if (content := self._command.content(name)) is None:
            raise GitError(f"This repository has no object {name!r}. Run `git fsck`, or fetch it.")
        return content

    def size(self, name: str) -> int:
        """In bytes, and 0 for an object that is not there."""
        return header[2] if (header := self._command.header(name)) else 0

    def refs(self, *prefixes: str, newest_first: bool = False) -> dict[str, str]:
        order = ["--sort=-committerdate"] * newest_first
        listed = self._command.text(
            "for-each-ref", *order, "--format=%(refname) %(objectname)", "--", *prefixes
        ).split()
        return dict(zip(listed[::2], listed[1::2], strict=True))

    def refs_between(self, since: str, tip: str, pattern: str) -> list[str]:
        """The refs whose commit `tip` has and `since` has not."""
        between = (f"--merged={tip}", f"--no-merged={since}")
        return self._command.text("for-each-ref", *between, "--format=%(refname)", pattern).split()

    def is_branch_name(self, name: str) -> bool:
        return not name.startswith("-") and self._command.succeeds("check-ref-format", f"refs/heads/{name}")

    def move(self, moves: Iterable[Move]) -> None:
        """Update all of the refs or none."""
        lines = []
        for ref, new, old in moves:
            expected = "" if old is None else f" {old or '0' * len(new)}"
            lines.append(f"update {ref} {new}{expected}\n")
        self._updates.ask("".join(["start\n", *lines, "commit\n"]), until="commit: ok")

    def delete_ref(self, ref: str) -> None:
        self._updates.ask(f"start\ndelete {ref}\ncommit\n", until="commit: ok")

    def files(self, tree: str) -> list[str]:
        return self._command.fields("ls-tree", "-r", "-z", "--name-only", tree)

    def entries(self, tree: str) -> dict[str, Entry]:
        """Every file, link and submodule of a tree, by its path."""
        listed = (line.split("\t", 1) for line in self._command.fields("ls-tree", "-r", "-z", tree))
        return {path: Entry(*about.split()[::2]) for about, path in listed}

    def mentions(self, *texts: str, tree: str = "", skip: Sequence[str] = ()) -> bool:
        """Whether a text file of the tree, or else a tracked one on disk, holds any of these. `skip` has patterns."""
        wanted = [word for text in texts for word in ("-e", text)]
        where = [*filter(None, [tree]), "--", ".", *(f":!{pattern}" for pattern in skip)]
        return self._command.succeeds("grep", "-q", "-I", "-F", *wanted, *where)

    def diff(self, old: str, new: str) -> list[Change]:
        return [] if old == new else parse_changes(self._compare(self._diffs, old, new))

    def patch(self, old: str, new: str) -> str:
        """The difference as text for people."""
        return os.fsencode(self._compare(self._patches, old, new)).decode(errors="replace")

    def _compare(self, diff_tree: BatchProcess, old: str, new: str) -> str:
        end = f"end of {os.urandom(8).hex()}"  # git echoes a line that names no object
        return diff_tree.ask(f"{self.tree(old)} {self.tree(new)}\n{end}\n", end).partition("\n")[2]

    def private_index(self, file: Path) -> PrivateIndex:
        return PrivateIndex(self._command, file)

    def overlay(self, tree: str, entries: Mapping[str, Entry]) -> str:
        """The tree with these paths replaced, added or removed. No file is touched."""
        if not entries:
            return tree
        index = self.private_index(file := self.git_dir / f"ratchet-overlay-{os.urandom(6).hex()}")
        try:
            index.reset(tree)
            index.put(entries)
            return index.write_tree()
        finally:
            file.unlink(missing_ok=True)

    def make_tree(self, files: Mapping[str, bytes]) -> str:
        """A tree of these files, with no folders."""
        listing = "".join(f"100644 blob {self.blob(content)}\t{name}\0" for name, content in files.items())
        return self._command.text("mktree", "-z", stdin=listing)

    def merge_text(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """Git's merge of three versions of a text file, or None if they conflict."""
        import tempfile

        with tempfile.TemporaryDirectory(prefix="ratchet-merge-", dir=self.git_dir) as folder:
            files = {os.path.join(folder, str(n)): text for n, text in enumerate((ours, base, theirs))}
            for file, text in files.items():
                Path(file).write_bytes(text)
            conflicts, merged, errors = self._command.attempt("merge-file", "--stdout", *files)
        if not 0 <= conflicts < 128:
            raise GitError(f"Git cannot merge: {errors.decode(errors='replace').strip()}")
        return None if conflicts else merged

    def blob(self, content: bytes) -> str:
        return self._command.text("hash-object", "-w", "--stdin", stdin=content)

    def blobs_as_staged(self, paths: Iterable[str], content: bytes) -> dict[str, str]:
        return filters.blobs_as_staged(self._command, paths, content)

    def commit(self, tree: str, parents: Sequence[str], message: str | bytes, *, as_user: bool = False) -> str:
        """Write a commit object. `as_user` takes the user's identity and signature, where git has them.

        Such a commit is meant to be pushed, so secrets are taken out of its message.
        """
        text = message if isinstance(message, bytes) else message.replace("\0", "\\0").encode(errors="replace")
        if as_user:
            words = text.decode(errors="replace")
            return self._commit_as_user(tree, parents, self.secrets_for(words).remove(words).encode())
        who = f"{_NOBODY['name']} <{_NOBODY['email']}> {int(time.time())} +0000"
        links = "".join(f"parent {parent}\n" for parent in dict.fromkeys(parents))
        return self.objects.write("commit", f"tree {tree}\n{links}author {who}\ncommitter {who}\n\n".encode() + text)

    def secrets_for(self, *texts: str) -> Secrets:
        """Finding the env files below the root takes a `git status`, which most texts can spare."""
        return Secrets(known_secrets(self.root, self.index.not_held() if any(map(may_hold_key, texts)) else ()))

    def _commit_as_user(self, tree: str, parents: Sequence[str], text: bytes) -> str:
        settings = (setting.partition("\n") for setting in self._command.fields("config", "-z", "--list"))
        known = {key: value if newline else "true" for key, newline, value in settings}
        env = {}
        for who in ("author", "committer"):
            for part, fallback in _NOBODY.items():
                variable = f"GIT_{who}_{part}".upper()
                if not (os.environ.get(variable) or known.get(f"user.{part}") or known.get(f"{who}.{part}")):
                    env[variable] = fallback
        sign = ["-S"] if known.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1") else []
        links = [word for parent in parents for word in ("-p", parent)]
        return self._command.text("commit-tree", *sign, *links, tree, stdin=text, env=env)

    def refuse_unfinished(self) -> None:
        for marker, operation in _UNFINISHED.items():
            if (self.git_dir / marker).exists():
                raise GitError(f"A {operation} is in progress. Finish it, or run `git {operation} --abort`.")

    def quit_unfinished(self) -> None:
        """Forget a merge, rebase, cherry-pick or revert in progress. No file is touched."""
        for operation in dict.fromkeys(_UNFINISHED.values()):
            self._command.succeeds(operation, "--quit")

    def refuse_always_dirty(self, tree: str, paths: Iterable[str]) -> None:
        """For paths that look changed: say so if a filter is the cause. It is slow, so ask only before a refusal."""
        filters.refuse_always_dirty(self._command, tree, paths)

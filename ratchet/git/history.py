"""Questions about commits. Reached as `git.history`."""

from collections.abc import Iterable, Iterator, Sequence

from ratchet.git.command import GitCommand
from ratchet.git.values import Commit


class History:
    def __init__(self, command: GitCommand) -> None:
        self._command = command

    def commits(
        self,
        tip: str,
        since: str | None = None,
        *,
        first_parent: bool = False,
        most: int = -1,
        touching: Iterable[str] = (),
    ) -> list[Commit]:
        """The newest `most` commits that `tip` has and `since` has not, parents before children."""
        order = ["--first-parent"] if first_parent or most == 1 else ["--topo-order"]
        shape = ("--reverse", f"--max-count={most}", "--no-commit-header", "--format=%H %T %P%n%B%x00")
        which = (tip, *[f"^{since}"] * bool(since), "--", *(f":(literal){path}" for path in touching))
        log = self._command.raw("rev-list", *order, *shape, "--end-of-options", *which)
        found = []
        for entry in log.decode(errors="replace").split("\0\n")[:-1]:
            head, _, message = entry.partition("\n")
            commit, tree, *parents = head.split()
            found.append(Commit(commit, tree, tuple(parents), message))
        return found

    def commit(self, name: str) -> Commit:
        return self.commits(name, most=1)[0]

    def message_lines(self, tip: str) -> Iterator[tuple[str, bytes]]:
        """Each line of each first parent's message, oldest first, with its commit's tree. Nothing is held in memory."""
        tree, shape = "", ("--no-commit-header", "--format=%x00%T%n%B")
        for line in self._command.lines("rev-list", "--first-parent", "--reverse", *shape, tip, "--"):
            if line.startswith(b"\0"):
                tree = line[1:].decode().strip()
            elif line.strip():
                yield tree, line

    def lines_with(self, text: str, *ref_patterns: str) -> list[bytes]:
        """The lines of commit messages that hold this text, under any of these refs."""
        starts = (f"--glob={pattern}" for pattern in ref_patterns)
        found = self._command.raw("rev-list", *starts, "-F", f"--grep={text}", "--no-commit-header", "--format=%B")
        return [line for line in found.split(b"\n") if text.encode() in line]

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self._command.succeeds("merge-base", "--is-ancestor", commit, of)

    def fork_point(self, one: str, other: str) -> str:
        """The newest commit that both have, or "" if there is none."""
        return self._command.attempt("merge-base", one, other)[1].decode().strip()

    def on_no_other_ref(self, tip: str, since: str, branch: str) -> set[str]:
        """The commits after `since` that no tag, no fetched branch and no branch but this one has."""
        others = (f"--exclude={branch.removeprefix('refs/heads/')}", "--branches", "--remotes", "--tags")
        return set(self._command.text("rev-list", tip, f"^{since}", "--not", *others, "--").split())

    def reflog(self, ref: str, most: int = 1000) -> list[tuple[str, str]]:
        """Where a ref has been and what moved it there, newest first."""
        log = self._command.attempt("log", "-g", f"-{most}", "--no-show-signature", "--format=%H %gs", ref, "--")[1]
        return [line.partition(" ")[::2] for line in log.decode(errors="replace").split("\n")[:-1]]

    def last_subject(self, path: str) -> str:
        """Of the newest commit on this branch that changed the path."""
        return self._command.text("log", "-1", "--format=%s", "--", f":(literal){path}")

    def ever_had(self, paths: Iterable[str]) -> bool:
        """Whether any branch, here or fetched, has a commit with one of these paths."""
        exact = [f":(literal){path}" for path in paths]
        return bool(exact and self._command.text("rev-list", "-1", "--branches", "--remotes", "--", *exact))

    def versions(self, paths: Sequence[str]) -> list[str]:
        """The blobs that these files and folders have held on any branch or tag, but for the empty one."""
        starts = ("HEAD", "--branches", "--remotes", "--tags")
        options = ("--objects", "--no-object-names", "--full-history", "--missing=allow-any", "--stdin")
        wanted = "".join(f":(literal){path}\n" for path in paths)
        if not (found := self._command.text("rev-list", *starts, *options, stdin="--\n" + wanted)):
            return []
        objects = map(str.split, self._command.text("cat-file", "--batch-check", stdin=found + "\n").splitlines())
        return [oid for oid, kind, *size in objects if kind == "blob" and size != ["0"]]

    def patch_lines(self, pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[tuple[str, str], bytes]]:
        """The lines of the patch between each pair of trees, as they come.

        A large file counts as binary, since git needs many times its size to compare it.
        """
        heads = {f"{old} {new}\n".encode(): (old, new) for old, new in pairs}
        requests, current = list(heads), ("", "")
        for start in range(0, len(requests), 100):  # so many fit the pipe, so git never waits for us while we write
            batch = b"".join(requests[start : start + 100])
            for line in self._command.lines(
                "-c", "core.bigFileThreshold=2m", "diff-tree", "--stdin", "-r", "-p", stdin=batch
            ):
                if line in heads:
                    current = heads[line]
                else:
                    yield current, line

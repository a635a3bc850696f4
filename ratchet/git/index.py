"""The user's index, reached as `git.index`, and private ones, made by `git.private_index`."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ratchet.errors import GitError
from ratchet.git.command import GitCommand
from ratchet.git.values import RAW_DIFF, Change, Entry, Listing, parse_changes

REFRESH_SECONDS = 2.0


class UserIndex:
    def __init__(self, command: GitCommand) -> None:
        self._command = command

    def tracked(self, paths: Iterable[str] | None = None) -> list[str]:
        """All tracked files, or those at or under these paths."""
        exact = [f":(literal){path}" for path in paths or ()]
        return self._command.fields("ls-files", "-z", "--", *exact) if exact or paths is None else []

    def matching(self, pattern: str) -> list[str]:
        """The tracked text files that hold this regular expression, in any letter case."""
        listed = self._command.attempt("grep", "--cached", "-l", "-z", "-I", "-i", "-G", "-e", pattern)[1]
        return os.fsdecode(listed).split("\0")[:-1]

    def untracked(self) -> list[str]:
        """Without the ignored files."""
        return self._command.fields("ls-files", "-z", "--others", "--exclude-standard")

    def not_held(self) -> list[str]:
        """Untracked and ignored files. An ignored folder is one entry."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
        return [line[3:] for line in self._command.fields("--no-optional-locks", "status", *options) if line[0] in "?!"]

    def uncommitted(self) -> dict[str, bool]:
        """Each path that `git status` lists, and whether it is tracked."""
        listed = self._command.fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return {line[3:]: line[0] != "?" for line in reversed(listed)}

    def staged(self, tree: str) -> list[Change]:
        """How the index differs from a tree."""
        return parse_changes(self._command.text("diff-index", "--cached", *RAW_DIFF, tree, "--"))

    def has_conflicts(self) -> bool:
        return bool(self._command.raw("ls-files", "--unmerged"))

    def ignores(self, path: str | Path) -> bool:
        return self._command.succeeds("check-ignore", "-q", "--", str(path))

    def is_sparse(self) -> bool:
        return self._command.text("config", "--type=bool", "--default=false", "core.sparseCheckout") == "true"

    def add(self, paths: Iterable[str]) -> None:
        self._command.raw("update-index", "--add", "--", *paths)

    def overlook(self, paths: Iterable[str], on: bool) -> None:
        """Make git take these tracked files as unchanged, or stop that."""
        flag = "--skip-worktree" if on else "--no-skip-worktree"
        self._command.raw("update-index", flag, "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))

    def add_all(self) -> str:
        """Stage every file that is not ignored, and return the tree."""
        self._command.raw("add", "--all")
        return self._command.text("write-tree")

    def reset(self, tree: str) -> None:
        """No file is touched."""
        self._command.raw("read-tree", "--reset", tree)


class PrivateIndex:
    def __init__(self, command: GitCommand, file: Path) -> None:
        self._command, self._file = command, file
        self._refresh_at = 0.0

    def _run(self, *args: str, stdin: str = "") -> str:
        settings = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "index.skipHash=true")
        try:
            return self._command.text(*settings, *args, stdin=stdin, env={"GIT_INDEX_FILE": str(self._file)})
        except GitError as error:
            if "index file" in str(error):  # it is damaged, and the next command builds it anew
                self._file.unlink(missing_ok=True)
            raise

    def _run_on(self, paths: Collection[str], *args: str) -> None:
        if paths:
            self._run(*args, "-z", "--stdin", stdin="\0".join(sorted(paths)) + "\0")

    def reset(self, tree: str) -> None:
        """No file is touched, and what is known of unchanged ones is kept."""
        self._run("read-tree", "--reset", tree)
        self._refresh_at = 0.0

    def listing(self) -> Listing:
        options = ("--untracked-files=all", "--ignored=matching", "--ignore-submodules=none", "--no-renames")
        found = Listing([], [], [], [])
        # Git would write the whole index again after every edit, only to note the times of a file or two.
        refreshing = time.monotonic() >= self._refresh_at
        if refreshing:
            self._refresh_at = time.monotonic() + REFRESH_SECONDS
        status = ("status",) if refreshing else ("--no-optional-locks", "status")
        for line in self._run(*status, "--porcelain=v2", "-z", *options).split("\0"):
            if line.startswith("!"):
                found.ignored.append(line[2:])
            elif line.startswith("?"):
                found.untracked.append(line[2:])
            elif line.startswith("1") and line[3] != ".":
                path = line.split(" ", 8)[8]
                if line[3:9] == "M S..U":  # only untracked files, which git would never commit from here
                    inside = self._command.fields("-C", path, "ls-files", "-z", "--others", "--exclude-standard")
                    found.ignored.extend(f"{path}/{name}" for name in inside)
                else:
                    (found.submodules if line[5] == "S" else found.modified).append(path)
        return found

    def add(self, paths: Collection[str]) -> None:
        self._run_on(paths, "update-index", "--add", "--replace")

    def remove(self, paths: Collection[str]) -> None:
        self._run_on(paths, "update-index", "--force-remove")

    def put(self, entries: Mapping[str, Entry]) -> None:
        """A file takes the place of a folder of its name, and the other way round."""
        lines = "".join(f"{entry.mode} {entry.oid}\t{path}\0" for path, entry in entries.items())
        self._run("update-index", "--add", "--replace", "-z", "--index-info", stdin=lines)

    def write_tree(self) -> str:
        return self._run("write-tree")

    def switch(self, source: str, target: str) -> None:
        """Turn the files from one tree's into another's. Git touches nothing if that would overwrite an edit."""
        self._run("update-index", "-q", "--ignore-submodules", "--refresh")  # to it, a new time is an edit
        self._run("read-tree", "-m", "-u", source, target)

    def restore(self, tree: str, paths: Iterable[str]) -> None:
        """Overwrite these entries and their files with a tree's."""
        self._run("restore", f"--source={tree}", "--staged", "--worktree", "--", *(f":(literal){p}" for p in paths))

    def write_files(self, paths: Collection[str]) -> None:
        """Overwrite these files from the index, unless they look untouched."""
        self._run_on(paths, "checkout-index", "--force", "--index")

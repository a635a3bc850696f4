"""Linked worktrees. Reached as `git.worktrees`."""

import threading
from pathlib import Path

from ratchet.git.command import GitCommand

_REGISTERING = threading.Lock()  # git reads every worktree's record, and fails on one that is half written


class Worktrees:
    def __init__(self, command: GitCommand) -> None:
        self._command = command

    def add(self, root: Path, commit: str) -> None:
        """Detached, and with no files yet."""
        with _REGISTERING:
            self._command.raw("worktree", "add", "--quiet", "--detach", "--no-checkout", str(root), commit)

    def remove(self, root: Path) -> None:
        """Not `git worktree prune`, which would forget the user's own on a disk that is not mounted."""
        with _REGISTERING:
            self._command.succeeds("worktree", "remove", "--force", "--force", str(root))

    def branches(self) -> dict[Path, str]:
        """Every checkout of the repository, with the ref that it is on, or ""."""
        with _REGISTERING:
            entries = self._command.text("worktree", "list", "--porcelain").split("\n\n")
        facts = [dict(line.partition(" ")[::2] for line in entry.split("\n")) for entry in entries if entry]
        return {Path(fact["worktree"]): fact.get("branch", "") for fact in facts}

    def commits_made_in(self, root: Path) -> list[str]:
        """Lately, going by that checkout's reflog. Those that it has only switched to are left out."""
        _, log, _ = self._command.attempt("-C", str(root), "log", "-g", "-n", "200", "--format=%H %gs", "HEAD", "--")
        entries = (line.partition(" ") for line in log.decode(errors="replace").splitlines())
        return [commit for commit, _, how in entries if how and not how.startswith("checkout")]

    def stashes(self) -> dict[str, str]:
        """The commits of the stash, which all checkouts share, with their messages. The newest comes first."""
        listed = self._command.fields("stash", "list", "-z", "--format=%H %gs")
        return dict(entry.partition(" ")[::2] for entry in listed)

    def store_stash(self, commit: str, message: str) -> None:
        self._command.raw("stash", "store", "--quiet", "-m", message, commit)

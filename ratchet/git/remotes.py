"""Send commits to other repositories and take theirs. Reached as `git.remotes`."""

from pathlib import Path

from ratchet.errors import GitError, InputError
from ratchet.git.command import GitCommand


class Remotes:
    def __init__(self, command: GitCommand) -> None:
        self._command = command

    def push(self, remote: str, ref: str, commit: str, *, replacing: str = "") -> None:
        """This commit alone, as this ref. History is given up only if the ref is at `replacing` there."""
        lease = [f"--force-with-lease={ref}:{replacing}"] * bool(replacing)
        self._transfer(remote, f"{commit}:{ref}", "push", "--no-follow-tags", "--recurse-submodules=no", *lease)

    def fetch(self, remote: str, pattern: str, *, into: str = "") -> None:
        """These refs alone. Git refuses one whose history was rewritten, unless it goes `into` another name."""
        options = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self._transfer(remote, f"+{pattern}:{into}" if into else f"{pattern}:{pattern}", "fetch", *options)

    def bundle(self, ref: str, since: str | None = None) -> bytes:
        return self._command.raw("bundle", "create", "--quiet", "-", ref, *[f"^{since}"] * bool(since))

    def unbundle(self, file: Path) -> None:
        self._command.raw("bundle", "unbundle", str(file))

    def _transfer(self, remote: str, refs: str, *args: str) -> None:
        if remote.startswith("-"):
            raise InputError(f"{remote!r} is no remote. Give its name or its URL.")
        try:
            self._command.raw(*args, remote, refs)
        except GitError as error:
            raise GitError(f"{error} Check the remote with `git remote -v`, or name another.") from None

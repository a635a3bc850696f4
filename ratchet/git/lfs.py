"""A repository's Git LFS objects. Reached as `git.lfs`."""

from pathlib import Path

from ratchet.git.command import GitCommand

_SETTINGS = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    "lfs.storage": "lfs",
    "lfs.skipDownloadErrors": "true",  # what the user has not pulled stays a pointer, as it is in their checkout
}


class Lfs:
    def __init__(self, command: GitCommand) -> None:
        self._command = command

    def folder(self) -> Path | None:
        """Where the objects are, or None without git-lfs."""
        if not self._command.succeeds("lfs", "version"):
            return None
        settings = dict(line.partition("=")[::2] for line in self._command.text("lfs", "env").splitlines())
        return Path(settings["LocalMediaDir"])

    def objects(self, commit: str) -> dict[str, str]:
        """Each with a path that has it."""
        listed = (line.split(" ", 2) for line in self._command.text("lfs", "ls-files", "--long", commit).split("\n"))
        return {found[0]: found[2] for found in listed if len(found) == 3}

    def set_up_without_remote(self) -> None:
        for name, value in _SETTINGS.items():
            self._command.raw("config", name, value)

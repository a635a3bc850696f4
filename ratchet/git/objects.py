"""Write objects through standing commands, reached as `git.objects`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ratchet.git.command import BatchProcess, GitCommand
from ratchet.git.values import Entry


class Objects:
    def __init__(self, command: GitCommand, git_dir: Path) -> None:
        self._command, self._git_dir = command, git_dir
        self._files = BatchProcess(command, "hash-object", "-w", "--stdin-paths")
        self._writers = {
            kind: BatchProcess(command, "hash-object", "-w", "-t", kind, "--no-filters", "--stdin-paths")
            for kind in ("commit", "tree")
        }

    def start(self) -> None:
        for batch in (self._files, *self._writers.values()):
            batch.start()

    def write(self, kind: str, content: bytes) -> str:
        draft = self._git_dir / f"ratchet-{kind}-{os.urandom(6).hex()}"
        try:
            draft.write_bytes(content)
            return self._writers[kind].ask(f"{draft}\n")
        finally:
            draft.unlink(missing_ok=True)

    def write_file(self, path: str) -> str:
        """The blob that git's filters make of a file in the checkout. Git reads their settings once."""
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        return self._files.ask(f'"{quoted}"\n')

    def read_settings_anew(self) -> None:
        self._files.renew()

    def with_contents(self, tree: str, files: Mapping[str, Entry]) -> str | None:
        """The tree with other content in these files, or None unless it has each of them with that mode."""
        inside: dict[bytes, dict[str, Entry]] = {}
        for path, entry in files.items():
            name, _, rest = path.partition("/")
            inside.setdefault(os.fsencode(name), {})[rest] = entry
        old = self._command.content(tree) or b""
        new = bytearray(old)
        for listed in re.finditer(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), old):
            if wanted := inside.pop(listed[2], None):
                mode, oid = listed[1].decode(), None
                if mode == "40000" and "" not in wanted:
                    oid = self.with_contents(listed[3].hex(), wanted)
                elif list(wanted) == [""] and wanted[""].mode == mode:
                    oid = wanted[""].oid
                if not oid:
                    return None
                new[listed.start(3) : listed.end(3)] = bytes.fromhex(oid)
        return None if inside else self.write("tree", bytes(new))

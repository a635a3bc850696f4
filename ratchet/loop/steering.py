"""Notes and commands from people to a loop. They are files, so that they need no lock and outlive any process."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ratchet import locks
from ratchet.errors import InputError
from ratchet.files import write_atomically
from ratchet.text.clean import trimmed

FOLDER = "steering"
MAX_NOTE_BYTES = 2000  # also what one brief takes; further notes wait for the next

Switch = Literal["pause", "stop"]


class Steering:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / FOLDER

    def queue(self, note: str) -> None:
        text = trimmed(note).encode()
        if not 0 < len(text) <= MAX_NOTE_BYTES:
            raise InputError(f"A note holds 1 to {MAX_NOTE_BYTES} bytes, and this has {len(text)}. Reword it.")
        self._folder.mkdir(parents=True, exist_ok=True)
        # After the last one even if the clock was set back.
        order = max([time.time_ns(), *(int(path.stem.partition("-")[0]) + 1 for path in self._folder.glob("*.note"))])
        write_atomically(self._folder / f"{order:020}-{os.urandom(4).hex()}.note", text)

    def pending(self) -> dict[str, str]:
        """The oldest notes that fit one brief, by name. They stay queued until they are `delivered`."""
        notes: dict[str, str] = {}
        size = 0
        for path in sorted(self._folder.glob("*.note")):
            try:
                text = path.read_bytes()
            except FileNotFoundError:
                continue
            size += len(text) + len("- \n")
            if notes and size > MAX_NOTE_BYTES:
                break
            notes[path.name] = text.decode()
        return notes

    def delivered(self, notes: dict[str, str]) -> None:
        for name in notes:
            (self._folder / name).unlink(missing_ok=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Be the running loop. A stop that was meant for an earlier one is dropped, with the pause that it ended."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if self.is_set("stop"):
            self.set("pause", False)
            self.set("stop", False)
        with locks.exclusive(self._folder / "running"):
            yield

    def is_running(self) -> bool:
        return locks.is_held(self._folder / "running")

    def is_set(self, switch: Switch) -> bool:
        return (self._folder / switch).exists()

    def set(self, switch: Switch, on: bool) -> None:
        if on:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / switch).touch()
        else:
            (self._folder / switch).unlink(missing_ok=True)

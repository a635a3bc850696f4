"""A `ratchet run` in a process of its own, so that it can be cancelled and can outlast a client's timeout."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from ratchet import codec
from ratchet.errors import InputError, RatchetError
from ratchet.proposers.transcript import json_object
from ratchet.rows.row import Row
from ratchet.text.clean import tail

MAX_TEXT_BYTES = 100_000  # it travels as one argument
GRACE = 30.0


class BackgroundRun:
    def __init__(
        self, root: Path, campaign: str, description: str, lesson: str = "", *, simplify: bool = False
    ) -> None:
        for name, text in (("description", description), ("lesson", lesson)):
            if "\0" in text or len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
                raise InputError(f"The {name} must be text of at most 100,000 bytes, with no NUL. Reword it.")
        options = [f"--campaign={campaign}", f"--message={description}", f"--lesson={lesson}", "--json"]
        options += ["--simplify"] * simplify
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115 (they live as the job does)
        # -P: a folder of the project that is named like a module must not stand in for it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ratchet", "run", *options],
            cwd=root,
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
        )
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def ended(self, within: float = 0.0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within)
        return self._process.returncode is not None

    def row(self) -> Row | None:
        """The decision of a job that has ended, or None if a signal ended it first."""
        answer = json_object(_text(self._out)) or {}
        if "decision" in answer:
            return codec.from_plain(answer, Row)
        if self._process.returncode < 0:
            return None
        raise RatchetError(answer.get("error") or tail(_text(self._err), 1000))

    def cancel(self) -> None:
        """On SIGTERM the run ends its evaluator and leaves the edit in place."""
        self._process.terminate()
        if not self.ended(GRACE):
            self._process.kill()
            self._process.wait()


def _text(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")

"""A run under way tells other processes how far it is, through a file in its workspace's folder."""

import time
from contextlib import suppress
from pathlib import Path

from ratchet import codec
from ratchet.files import write_atomically
from ratchet.rows.progress import Curve, Progress, thinned
from ratchet.rules.trial import RunRequest
from ratchet.value_type import value_type

FILE = "live-run.json"
EVERY = 1.0  # seconds; a shorter run writes nothing
STALE = 10.0  # a kill leaves the file behind


@value_type()
class LiveRun:
    tier: str
    tree: str
    seed: int
    seconds: float
    curve: Curve
    items: int


class LiveRunFile:
    def __init__(self, folder: Path, request: RunRequest) -> None:
        self._file, self._request, self._due = folder / FILE, request, EVERY

    def tick(self, seconds: float, progress: Progress) -> None:
        if seconds >= self._due:
            request, self._due = self._request, seconds + EVERY
            run = LiveRun(
                request.tier.name, request.tree, request.seed, seconds, thinned(progress.curve), len(progress.items)
            )
            with suppress(OSError):  # a full disk must not fail a run for this
                write_atomically(self._file, codec.encode(run))

    def remove(self) -> None:
        if self._due > EVERY:
            self._file.unlink(missing_ok=True)


def live_run(folder: Path) -> LiveRun | None:
    with suppress(OSError, codec.DecodeError):
        if time.time() - (folder / FILE).stat().st_mtime < STALE:
            return codec.decode((folder / FILE).read_bytes(), LiveRun)
    return None

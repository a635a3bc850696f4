"""Readers of what other tools print and write. Each is a `Reader`, and takes one tool's output as it is."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ratchet.measure.values import Value


class FinishedRun(NamedTuple):
    """What a finished run left."""

    stdout: str  # the last megabyte or more, without colours
    stderr: str
    root: Path
    started: float  # by `time.time`: an older file is not this run's
    result_file: Path | None = None  # the file that this run was told to write, if it did


class Reading(NamedTuple):
    values: dict[str, Value]
    items: Any = None
    curve: tuple[tuple[float, float], ...] = ()


# Gets the wanted names, the score's first. Gives None for output that is not its tool's, and raises InputError for
# output that is but cannot be trusted. One that finds a script's own metrics lists them all if none is wanted.
Reader = Callable[[FinishedRun, Sequence[str]], Reading | None]

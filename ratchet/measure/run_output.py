"""What one run prints and writes: taken in as it streams by, and read for metrics and a curve at its end."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ratchet.config.schema import Config, Tier
from ratchet.errors import InputError
from ratchet.measure.fingerprints import status_of
from ratchet.measure.formats import FinishedRun, Reading
from ratchet.measure.pinned_metrics import is_reported
from ratchet.measure.progress import Points, ProgressReader
from ratchet.measure.scores import OutputReader, read_file
from ratchet.text.clean import decoded

if TYPE_CHECKING:
    from ratchet.measure.sources import Sources


class RunOutput:
    """Make it just before the run. `result` is the path that the run gets as RATCHET_OUTPUT."""

    def __init__(self, config: Config, tier: Tier, root: Path, result: Path) -> None:
        self.source = ""  # of the score, where it had to be sought
        self._tier, self._root, self._result = tier, root, result
        self._metric, self._wanted = config.metric_of(tier), config.wanted_on(tier)
        self._reported = [name for name in self._wanted if is_reported(name, config)]
        self._streams = {stream: OutputReader(self._wanted) for stream in ("stdout", "stderr")}
        self._result_file = root / tier.result_file if tier.result_file else None
        self._result_file_before = self._result_file and status_of(self._result_file)
        self._started = time.time()

    def feed(self, stream: str, chunk: bytes) -> None:
        self._streams[stream].feed(chunk)

    def reading(self) -> Reading:
        tier = self._tier
        if written := self._written_result():
            return read_file(written, self._wanted)
        if tier.result_file_only:
            raise InputError(f"this run did not write {tier.result_file}")
        reading = self._stdout
        is_whole = tier.source == "stdout" and not tier.pattern and reading.values.keys() >= set(self._reported)
        if tier.source and not is_whole:
            reading, self.source = self._sources.find(tier, self._metric)
        return reading

    def curve(self, progress: ProgressReader, *, finished: bool) -> tuple[str, Points]:
        """With its name, unless it was declared."""
        tier = self._tier
        if not tier.source or tier.curve == "" or progress.declared.seen or tier.progress_pattern:
            return "", progress.declared
        return self._sources.curve(tier.curve, self._metric, progress.found, self.source, finished=finished)

    def left(self) -> FinishedRun:
        stdout, stderr = (decoded(stream.end) for stream in self._streams.values())
        return FinishedRun(stdout, stderr, self._root, self._started, self._written_result())

    def _written_result(self) -> Path | None:
        if self._result.exists() and not self._tier.result_file_only:
            return self._result
        is_new = self._result_file and status_of(self._result_file) not in (None, self._result_file_before)
        return self._result_file if is_new else None

    @cached_property
    def _stdout(self) -> Reading:
        return self._streams["stdout"].reading(self._metric)

    @cached_property
    def _sources(self) -> "Sources":
        from ratchet.measure.sources import Sources  # most runs print their score, and need none of it

        # Only on standard output is a lone number the score.
        printed = {"stdout": self._stdout, "stderr": self._streams["stderr"].reading(None)}
        return Sources(self.left(), printed, self._reported, self._tier.curve)

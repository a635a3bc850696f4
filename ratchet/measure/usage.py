"""The metrics that ratchet measures itself, for any command."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ratchet.config.base import Command
from ratchet.config.schema import Config, Tier
from ratchet.errors import InputError
from ratchet.measure.pipes import argv_of
from ratchet.measure.process import Finished
from ratchet.measure.values import Value
from ratchet.rules.guards import guards_of
from ratchet.rules.timing import is_timed

_SCRIPT = Path(__file__).with_name("usage_script.py")


class Usage:
    """For one run: the `command` to start in place of the tier's, and afterwards the `values`."""

    def __init__(self, config: Config, tier: Tier, command: Command, outbox: Path, sandbox: Sequence[str]) -> None:
        needed = {guard.metric for guard in guards_of(config, tier)}
        if tier.role != "check":
            needed |= {config.metric_of(tier), config.second_metric.name if config.second_metric else ""}
        self.names = [name for name in config.measured or () if name in needed]
        self.command, self._plain, self._outbox, self._sandbox = command, command, outbox, sandbox
        self._scores_wall = tier.role != "check" and config.metric_of(tier) == "wall_seconds"
        self._scripted = self._scores_wall or any(name != "instructions" for name in self.names)
        self.waited: float | None = None  # as in a Measurement
        # Counting slows a run and swells its memory, so it has a run of its own if those are wanted too.
        self._apart = self._scripted or is_timed(config, tier) or any(map(config.is_timing, needed))
        if self._scripted:
            what = "time" + ",memory" * ("peak_memory_mb" in self.names) + ",waits" * self._scores_wall
            self.command = (sys.executable, "-I", "-S", str(_SCRIPT), str(outbox / "usage"), what, *argv_of(command))
        elif self.names and not self._apart:
            self.command = (*self._counter(), *argv_of(command))

    def values(self, seconds: float, run: Callable[[Command], Finished]) -> dict[str, Value]:
        """After a run that succeeded in so many seconds. `run` starts a further one."""

        def run_under(words: list[str]) -> None:
            if run((*words, *argv_of(self._plain))).exit_code != 0:
                raise InputError("the command failed, or ran past its timeout, while its instructions were counted")

        found: dict[str, Value] = {}
        if self._scripted:
            try:
                seconds, cpu, memory, *waited = map(float, (self._outbox / "usage").read_text().split())
            except (OSError, ValueError):
                raise InputError("the run's use of the processor and of memory was not recorded") from None
            found = {"cpu_seconds": Value(cpu, "s"), "peak_memory_mb": Value(memory, "MB")}
            self.waited = waited[0] if waited and self._scores_wall else None
        if "instructions" in self.names:
            from ratchet.measure.instructions import count

            if self._apart:
                run_under(self._counter())
            found["instructions"] = Value(count(self._outbox, run_under))
        return {name: found[name] for name in self.names} | {"wall_seconds": Value(seconds)}

    def _counter(self) -> list[str]:
        from ratchet.measure.instructions import counter

        return counter(self._outbox, self._sandbox)


def processor() -> str:
    """The model's name, where Linux gives one."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    return ""

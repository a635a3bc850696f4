"""How busy the machine is during a run."""

import contextlib
import os


class Load:
    """The mean number of threads that want a core. The system's own average lags by a minute."""

    def __init__(self) -> None:
        self._total, self._samples = 0.0, 0

    def sample(self) -> None:
        with contextlib.suppress(OSError):
            try:
                with open("/proc/loadavg", "rb", buffering=0) as file:
                    self._total += int(file.read(100).split()[3].partition(b"/")[0]) - 1  # less this one
            except FileNotFoundError:
                self._total += os.getloadavg()[0]
            self._samples += 1

    @property
    def mean(self) -> float | None:
        return round(self._total / self._samples, 1) if self._samples else None

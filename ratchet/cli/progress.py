"""Progress bars at a terminal. Nothing else imports rich, and this does only once there is something to draw."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ratchet.rules.trial import RunRequest
from ratchet.text.amounts import duration
from ratchet.text.clean import one_line

if TYPE_CHECKING:
    from rich.live import Live

EVERY = 0.25  # seconds between two drawings, and before the first
LINGER = 2.0  # the bar of a run outlasts the gap before the next


class Bar(NamedTuple):
    text: str
    done: float | None  # from 0 to 1, if that is known
    note: str


class Runs:
    """Counts a command's runs from their ticks, and learns how long one takes."""

    def __init__(self) -> None:
        self.expected = 0  # how many the command is likely to make, if it knows
        self.typical: Callable[[RunRequest], float] = lambda request: 0.0  # from earlier commands
        self._took: dict[str, float] = {}
        self._count = 0
        self._now: tuple[RunRequest, float] | None = None

    def tick(self, request: RunRequest, seconds: float) -> None:
        if self._now is None or self._now[0] is not request or seconds < self._now[1]:
            self._count += 1
            if self._now:
                name, took = self._now[0].tier.name, self._now[1]
                self._took[name] = max(took, self._took.get(name, 0.0))  # a crash says little about the next run
        self._now = request, seconds

    def bar(self) -> Bar | None:
        if self._now is None:
            return None
        request, seconds = self._now
        whole = self._took.get(request.tier.name) or self.typical(request)
        more, left = max(self.expected - self._count, 0), max(whole - seconds, 0.0)
        count = f"run {self._count}" + f" of about {self.expected}" * (self._count <= self.expected)
        text = f"{count}: {request.tier.name}, seed {request.seed}"
        if not whole or (seconds > 1.2 * whole and not more):
            return Bar(text, None, f"{duration(seconds)} so far")
        if not more:
            return Bar(text, 1 - left / whole, f"about {duration(left)} left of this run")
        return Bar(text, 1 - (more + left / whole) / self.expected, f"about {duration(left + more * whole)} left")


class Display:
    """Drawn on standard error by a thread of its own, since the command's thread waits on other programs."""

    def __init__(self) -> None:
        self.runs = Runs()
        self._loop: Path | None = None
        self._ticked = -LINGER
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None
        self._live: Live | None = None

    def tick(self, request: RunRequest, seconds: float) -> None:
        self.runs.tick(request, seconds)
        self._ticked = time.monotonic()
        self._begin()

    def follow_loop(self, folder: Path) -> None:
        self._loop = folder
        self._begin()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """For printing. A run's bar stays away until its next tick, so that it never covers a question."""
        with self._lock:
            self._ticked = -LINGER
            self._show([])
            yield

    def close(self) -> None:
        self._closed.set()
        with self.hidden():
            pass

    def _begin(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._draw, daemon=True)
            self._thread.start()

    def _draw(self) -> None:
        while not self._closed.wait(EVERY):
            with self._lock:
                running = self.runs.bar() if time.monotonic() - self._ticked < LINGER else None
                bars = list(_loop_bars(self._loop)) if self._loop else [running] if running else []
                self._show([] if self._closed.is_set() else bars)

    def _show(self, bars: list[Bar]) -> None:
        with suppress(OSError):  # after SIGHUP the terminal is gone
            if bars:
                self._live = _drawn(bars, self._live)
            elif self._live:
                live, self._live = self._live, None
                live.stop()


def _loop_bars(folder: Path) -> Iterator[Bar]:
    from ratchet.commands.activity import activity, budget_text, phase_text, worker_text

    now = activity(folder)
    if now.state in ("idle", "killed"):  # this loop has not begun, or has ended
        return
    if now.state != "running":
        yield Bar(phase_text(now), None, "")
        return
    done = max((budget.spent / budget.limit for budget in now.budgets), default=None)
    yield Bar(duration(now.seconds), done, budget_text(now) or "no budget is set")
    yield from (Bar(worker_text(worker), None, "") for worker in now.workers[:16])


def _drawn(bars: list[Bar], live: "Live | None") -> "Live":
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def line(bar: Bar) -> Table:
        cells = [Text(one_line(text), no_wrap=True, overflow="ellipsis") for text in (bar.text, bar.note)]
        drawn = ProgressBar(total=None if bar.done is None else 1, completed=bar.done or 0, width=12)
        grid = Table.grid(padding=(0, 1))
        grid.add_row(*([cells[0], drawn, cells[1]] if bar.note else cells[:1]))
        return grid

    if live is None:
        console = Console(stderr=True)
        live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        live.start()
        console.show_cursor()  # or a kill would leave it hidden
    live.update(Group(*map(line, bars)), refresh=True)
    return live

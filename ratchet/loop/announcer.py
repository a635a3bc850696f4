"""Tell `status`, the dashboard and the terminal what the loop is doing."""

import time
from pathlib import Path

from ratchet.commands.activity import Activity, LoopBudget, Worker, announce
from ratchet.config.loop import Loop
from ratchet.loop.limits import Tally
from ratchet.loop.saved_state import Wait
from ratchet.loop.strategies.base import Measure, Step
from ratchet.text.clean import one_line


class Announcer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tasks: dict[str, tuple[Step | None, float]] = {}  # by the worker's folder: its step, and since when

    def started(self, step: Step, workspace_folder: Path) -> None:
        self._tasks[str(workspace_folder.relative_to(self._folder))] = step, time.time()

    def ended(self, step: Step) -> None:
        self._tasks |= {name: (None, time.time()) for name, (one, _) in self._tasks.items() if one is step}

    def say(self, loop: Loop, tally: Tally, wait: Wait | None, *, paused: bool) -> None:
        budgets = (
            LoopBudget("iterations", tally.iterations, loop.iterations or 0),
            LoopBudget("seconds", tally.seconds, 3600 * (loop.hours or 0)),
            LoopBudget("cost_usd", tally.cost_usd, loop.max_cost or 0),
            LoopBudget("tokens", tally.tokens, loop.max_tokens or 0),
        )
        now = Activity(
            state="paused" if paused else "waiting" if wait else "running",
            at=time.time(),
            seconds=tally.seconds,
            reason=wait.says if wait else "",
            until=wait.until if wait else None,
            budgets=tuple(budget for budget in budgets if budget.limit),
            workers=tuple(_worker(name, *task) for name, task in sorted(self._tasks.items())),
        )
        announce(self._folder, now)


def _worker(name: str, step: Step | None, since: float) -> Worker:
    if step is None or (isinstance(step, Measure) and step.unwanted.is_set()):
        return Worker(name, "idle")
    if isinstance(step, Measure):
        return Worker(
            name, "measuring", one_line("; ".join(e.candidate.description[:200] for e in step.edits), 200), since
        )
    return Worker(name, "proposing", since=since)

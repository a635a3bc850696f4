"""What is going on now: the loop's state, its budgets, and each worker's task and run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ratchet import codec, locks
from ratchet.measure.live_run import FILE as RUN_FILE
from ratchet.measure.live_run import LiveRun, live_run
from ratchet.rows.cost import dollars
from ratchet.text.amounts import counted, duration
from ratchet.text.clean import one_line
from ratchet.value_type import value_type

FILE, LOCK = "activity.json", "activity.lock"

LoopPhase = Literal["running", "paused", "waiting", "killed", "idle"]


@value_type()
class LoopBudget:
    name: Literal["iterations", "seconds", "cost_usd", "tokens"]
    spent: float
    limit: float


@value_type()
class Worker:
    folder: str  # of its workspace, within the campaign's
    task: str  # proposing, measuring or idle
    about: str = ""
    since: float = 0.0
    run: LiveRun | None = None


@value_type()
class Activity:
    """Times are seconds since the epoch."""

    state: LoopPhase = "idle"
    at: float = 0.0  # when the loop said so
    seconds: float = 0.0  # that the loop has run
    reason: str = ""  # of a wait
    until: float | None = None
    budgets: tuple[LoopBudget, ...] = ()
    workers: tuple[Worker, ...] = ()

    @property
    def seconds_left(self) -> float | None:
        """Until the first budget is spent, at the pace so far."""
        ends = [self.seconds * (one.limit - one.spent) / one.spent for one in self.budgets if one.spent]
        return max(min(ends), 0.0) if ends else None


@contextmanager
def announcing(folder: Path) -> Iterator[None]:
    """Be the running loop. Only a kill leaves the file behind without the lock."""
    with locks.exclusive(folder / LOCK):
        try:
            announce(folder, Activity("running", time.time()))
            yield
        finally:
            (folder / FILE).unlink(missing_ok=True)


def announce(folder: Path, now: Activity) -> None:
    """Written over the old in one call, because replacing or truncating a file makes ext4 flush it."""
    with suppress(OSError):  # a full disk must not end a loop for this
        (folder / FILE).touch()
        with (folder / FILE).open("r+b", buffering=0) as file:
            file.write(codec.encode(now) + b"\n")


def activity(folder: Path) -> Activity:
    """`folder` is the campaign's. A run that no loop started counts as a worker too."""
    now = Activity()
    for _ in range(3):  # a read may meet a write
        with suppress(OSError, codec.DecodeError):
            now = codec.decode((folder / FILE).read_bytes().partition(b"\n")[0], Activity)
            break
    if now.state != "idle" and not locks.is_held(folder / LOCK):
        now = (
            replace(now, state="killed", workers=(), reason="", until=None) if (folder / FILE).exists() else Activity()
        )
    elif now.state in ("running", "waiting"):
        seconds = now.seconds + max(time.time() - now.at, 0)
        budgets = tuple(replace(one, spent=seconds) if one.name == "seconds" else one for one in now.budgets)
        now = replace(now, seconds=seconds, budgets=budgets)
    workers = {worker.folder: worker for worker in now.workers}
    for file in (folder / RUN_FILE, *sorted(folder.glob(f"workers/*/{RUN_FILE}"))) if now.state != "killed" else ():
        if run := live_run(file.parent):
            name = str(file.parent.relative_to(folder))
            known = workers.get(name)
            workers[name] = replace(
                known if known and known.task == "measuring" else Worker(name, "measuring"), run=run
            )
    return replace(now, workers=tuple(workers.values()))


def phase_text(now: Activity) -> str:
    if now.state == "killed":
        return f"The loop was killed; it was last seen {_clock(now.at)}. The same `ratchet loop` command resumes it."
    if now.state == "paused":
        return "The loop is paused. `ratchet steer --resume` goes on."
    if now.state == "waiting":
        left = f" for {duration(max(now.until - time.time(), 0))}, until {_clock(now.until)}" if now.until else ""
        return f"The loop is waiting{left}. {one_line(now.reason, 300)}"
    return f"The loop is running, for {duration(now.seconds)} so far." if now.state == "running" else ""


def budget_text(now: Activity) -> str:
    words = {"seconds": duration, "cost_usd": dollars}
    parts = []
    for one in now.budgets:
        left = max(one.limit - one.spent, 0)
        said = words.get(one.name)
        parts.append(f"{said(left)} of {said(one.limit)}" if said else f"{left:,.0f} of {one.limit:,.0f} {one.name}")
    estimate = now.seconds_left if now.state == "running" else None
    return f"Left: {', '.join(parts)}{'' if estimate is None else f'; about {duration(estimate)} to go'}." * bool(parts)


def worker_name(worker: Worker) -> str:
    return "this checkout" if worker.folder == "." else f"worker {Path(worker.folder).name}"


def worker_text(worker: Worker) -> str:
    text = f"{worker_name(worker)}: {worker.task}" + f" “{one_line(worker.about, 60)}”" * bool(worker.about)
    text += f" for {duration(max(time.time() - worker.since, 0))}" * bool(worker.since)
    if run := worker.run:
        text += f"; tier {run.tier}, seed {run.seed}, {duration(run.seconds)}"
        text += f", {counted(run.items, 'item')}" * bool(run.items)
        text += "".join(f", {value:.5g} at step {step:g}" for step, value in run.curve[-1:])
    return text


def _clock(when: float) -> str:
    return time.strftime("%a %H:%M", time.localtime(when))

"""Run a command, and write what all its processes used.

Arguments: the file, what is wanted (`time`, with `memory` or `waits`), and the command.
This is a script because it must run inside the sandbox: bubblewrap does not pass its children's usage on.
It imports little before it forks, since the command starts with this process's memory as its peak.
"""

import _signal  # type: ignore[import-not-found]
import os
import resource
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_UNEXPLAINED = 0.02  # the share of a run that may be sleep, or the work of further threads, in `_waited`

Scheduled = dict[int, tuple[float, float]]  # by process: its first thread's seconds on a core, and waiting for one


def _descendants() -> dict[int, list[bytes]]:
    """The fields of /proc/PID/stat from the state on."""
    children: dict[int, dict[int, list[bytes]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        if fields := _read(f"/proc/{name}/stat").rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), {})[int(name)] = fields
    found: dict[int, list[bytes]] = {}
    queue = [os.getpid()]
    for pid in queue:
        below = children.pop(pid, {})
        found |= below
        queue += below
    return found


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:  # it has just ended
        return b""


def _sample_memory(peak: list[int]) -> None:
    """The kernel keeps only the peak of the largest process. Shared pages count once in this sum."""
    while True:
        started = time.thread_time()
        if len(pids := _descendants()) > 1:
            shares = (_read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split()[:1] for pid in pids)
            peak[0] = max(peak[0], sum(int(share[0]) for share in shares if share) << 10)
        time.sleep(max(0.02, 10 * (time.thread_time() - started)))


def _become(command: list[str], go: int, blocked: int) -> None:
    os.close(blocked)
    os.read(go, 1)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, os.fsencode(f"cannot start {command[0]}: {error.strerror}\n"))
        os._exit(127)


def _counts(process: int | str) -> tuple[float, float] | None:
    fields = _read(f"/proc/{process}/schedstat").split()
    return (int(fields[0]) / 1e9, int(fields[1]) / 1e9) if fields else None


def _queued(process: int | str) -> float:
    return (_counts(process) or (0.0, 0.0))[1]


def _chose_its_waits(pid: int) -> bool:
    """By its priority or its cores. That can make a program slower on the clock, so none of its waits is excused."""
    asks = (os.sched_getaffinity, os.sched_getscheduler, lambda one: os.getpriority(os.PRIO_PROCESS, one))
    try:
        return any(ask(pid) != ask(0) for ask in asks)
    except OSError:  # it has just ended
        return False


def _note_scheduling(pid: int, scheduled: Scheduled) -> None:
    """Of the process and of those below it."""
    queue = [pid]
    for one in queue:
        if counts := _counts(one):
            scheduled[one] = counts[0], float("inf") if _chose_its_waits(one) else counts[1]
        queue += map(int, _read(f"/proc/{one}/task/{one}/children").split())


def _sample_scheduling(child: int, scheduled: Scheduled) -> None:
    """A process that its own parent reaps, as under `make` or a shell, takes its counts with it."""
    begun = time.perf_counter()
    while True:
        started = time.thread_time()
        _note_scheduling(child, scheduled)
        time.sleep(max(0.005, (time.perf_counter() - begun) / 200, 30 * (time.thread_time() - started)))


def _end_of(child: int, scheduled: Scheduled) -> tuple[int, float, float]:
    """Its status, when this process saw it end, and for how long this process had waited for a core by then."""
    while True:
        before = _queued("self")
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT) if sys.platform == "linux" else None
        seen, late = time.perf_counter(), _queued("self") - before
        if ended:
            _note_scheduling(ended.si_pid, scheduled)
        pid, status = os.waitpid(ended.si_pid if ended else -1, 0)
        if pid == child:
            return status, seen if ended else time.perf_counter(), late


def _waited(scheduled: Scheduled, at_ends: float, wall: float, cpu: float) -> str:
    """The seconds lost to other programs, if one thread at a time did the work and the command never slept.

    Several threads may wait for each other's cores, and a command that sleeps might only have slept longer.
    """
    own, queued = (sum(counts[n] for counts in scheduled.copy().values()) for n in (0, 1))
    queued += at_ends
    serial = max(cpu - own, abs(wall - queued - own)) < _UNEXPLAINED * own
    return f"{max(min(queued, wall - cpu), 0):.6f}" if serial else ""


def main(report: str, what: str, *command: str) -> None:
    (go, ready), (forked, blocked) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        _become(list(command), go, blocked)
    os.close(blocked)
    import _thread
    import ctypes

    if sys.platform == "linux":  # so that a process whose parent has ended still counts
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.read(forked, 1)  # until the child has had a core, its wait is not yet counted
    peak, early, started = [0], _queued(child), time.perf_counter()
    os.write(ready, b".")
    if "memory" in what:
        _thread.start_new_thread(_sample_memory, (peak,))
    scheduled: Scheduled = {}
    if "waits" in what:
        _thread.start_new_thread(_sample_scheduling, (child, scheduled))
    status, ended, late = _end_of(child, scheduled)
    wall = ended - started
    ticks = sum(int(field) for fields in _descendants().values() for field in fields[11:15])  # still running
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = used.ru_utime + used.ru_stime + ticks / os.sysconf("SC_CLK_TCK")
    largest = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    waited = _waited(scheduled, late - early, wall, cpu)
    with open(report, "w") as file:
        file.write(f"{wall:.6f} {cpu:.6f} {max(largest, peak[0]) / 1e6:.3f} {waited}")
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Run a command and own all that it starts."""

import contextlib
import errno
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ratchet.config.base import Command
from ratchet.errors import RatchetError
from ratchet.measure import ending, holder
from ratchet.measure.pipes import argv_of
from ratchet.measure.sandbox import OWN_PIDS

TAIL_BYTES = 64 << 10
_TICK = 0.05
_NO_PROGRAM = (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR, errno.ELOOP)  # which an edit can cause


class StartError(RatchetError):
    """A command could not be started, for a cause that lies with the machine."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Ratchet could not start a process ({cause}). Nothing was decided; mend that and run again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return RatchetError, self.args  # from a cluster's worker, with the message as it is


class Finished(NamedTuple):
    exit_code: int | None  # None if it was ended from here
    seconds: float
    stdout: bytes  # the end of it
    stderr: bytes
    timed_out: bool = False
    stopped: str = ""  # what `watch` said


def run(
    command: Command,
    *,
    cwd: Path,
    records: Path,
    timeout: float,
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    sandbox: Sequence[str] = (),
    on_output: Callable[[str, bytes], None] | None = None,
    watch: Callable[[float], str | None] | None = None,
) -> Finished:
    """Run a command to its end; on every way out, nothing that it started is left.

    `env` adds to the user's environment. `sandbox` is the prefix from `sandbox.prefix`. `on_output` gets "stdout" or
    "stderr" and each chunk. `watch` gets the seconds so far, 20 times a second, and ends the run by giving a reason.
    A note in the folder `records` lets `end_leftovers` finish the job after a SIGKILL.
    """
    tails = {"stdout": bytearray(), "stderr": bytearray()}
    known: set[Any] = set()
    timed_out, stopped, watched, counted = False, "", 0.0, 0.0
    reported: tuple[float, int] | None = None
    contained = OWN_PIDS in sandbox  # then no process can outlive the sandbox, nor it this process
    environment = {**os.environ, "PWD": str(cwd), **(env or {})}
    shell = holder.take(sandbox, cwd, environment)
    with _marking(mark := shell.mark if shell else holder.new_mark(), None if contained else records):
        try:
            argv, source, started = argv_of(command), os.path.abspath(stdin or os.devnull), time.perf_counter()
            if contained:
                shell = shell or holder.Holder(sandbox, cwd, environment, mark)
                process = shell.process
            else:
                process = _start([*sandbox, *argv], cwd, {**environment, mark: "1"}, source)
        except OSError as error:
            program = "/bin/sh" if isinstance(command, str) else command[0]
            if error.errno in _NO_PROGRAM and error.filename == program:
                return Finished(127, 0.0, b"", os.fsencode(f"cannot start {program}: {error.strerror}"))
            raise StartError(str(error)) from error
        with process:
            try:
                if shell:
                    shell.give(argv, environment, source)
                for stream, chunk in _output(process):
                    seconds = time.perf_counter() - started
                    if contained and stream == "stderr":
                        before, _, after = chunk.partition(f"{mark} ".encode())
                        if code := re.match(rb"(\d+)\n", after):
                            reported, chunk = (seconds, int(code[1])), before + after[code.end() :]
                    if chunk:
                        tails[stream] += chunk
                        del tails[stream][:-TAIL_BYTES]
                        if on_output:
                            on_output(stream, chunk)
                    if process.returncode is not None:
                        continue
                    if reported:
                        if seconds - reported[0] >= _TICK and not stream:  # it left something running
                            break
                        continue
                    if watch and seconds - watched >= _TICK:
                        watched, stopped = seconds, watch(seconds) or ""
                    if not contained and seconds - counted >= 1:
                        counted, known = seconds, ending.descendants(process.pid, known)
                    if stopped or (timed_out := seconds >= timeout):
                        break
                seconds, exit_code = reported or (time.perf_counter() - started, process.returncode)
            finally:
                _end(process, mark, known, contained=contained)
    if contained and not reported and 0 < (exit_code or 0) < 128:
        raise StartError(f"the sandbox was not set up: {tails['stderr'][-500:].decode(errors='replace').strip()}")
    return Finished(exit_code, seconds, bytes(tails["stdout"]), bytes(tails["stderr"]), timed_out, stopped)


def _start(argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str) -> "subprocess.Popen[bytes]":
    with open(stdin, "rb") as source:
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, cwd=cwd, env=env, stdin=source, stdout=pipe, stderr=pipe, start_new_session=True)


def _end(process: "subprocess.Popen[bytes]", mark: str, known: set[Any], *, contained: bool) -> None:
    def drain(seconds: float) -> None:
        """A full pipe would hold up a process that is cleaning up."""
        for pipe in filter(None, (process.stdout, process.stderr)):
            os.set_blocking(pipe.fileno(), False)
            with contextlib.suppress(BlockingIOError):
                os.read(pipe.fileno(), 1 << 20)
        time.sleep(seconds)

    running = process.returncode is None
    try:
        if not contained:
            ending.end_marked({mark}, ending.descendants(process.pid, known) if running else known, drain)
        elif running:
            ending.ask_sandbox_to_end(process.pid, mark, drain)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def _marking(mark: str, records: Path | None) -> Iterator[None]:
    """By its mark a command's processes are found, even if a signal comes before its id is known."""
    if records:
        records.mkdir(parents=True, exist_ok=True)
        (records / mark).touch()
    try:
        yield
    except KeyboardInterrupt:
        ending.end_marked({mark}, set())
        raise
    finally:
        if records:
            (records / mark).unlink(missing_ok=True)


def end_leftovers(records: Path) -> None:
    """End what a killed ratchet left running. Only for the holder of the lock."""
    if marks := set(os.listdir(records) if records.exists() else ()):
        ending.end_marked(marks, set())
        for mark in marks:
            (records / mark).unlink()


def _output(process: "subprocess.Popen[bytes]") -> Iterator[tuple[str, bytes]]:
    """Chunks as they come, and an empty one at least once a tick, until the process has ended."""
    assert process.stdout and process.stderr
    with selectors.PollSelector() as selector:  # which needs no descriptor of its own
        selector.register(process.stdout, selectors.EVENT_READ, "stdout")
        selector.register(process.stderr, selectors.EVENT_READ, "stderr")
        pause, drains = 0.0001, 20  # a child that it left behind may write on for ever
        while drains:
            ended = process.poll() is not None
            ready = selector.select(0 if ended else _TICK) if selector.get_map() else []
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    yield key.data, chunk
                else:
                    selector.unregister(key.fileobj)
            drains = (drains - 1 if ready else 0) if ended else drains
            if not ended and not selector.get_map():
                time.sleep(pause)
                pause = min(pause * 1.2, _TICK)
            yield "", b""

"""The shell that holds a sandbox open. It is told its command on standard input, so it can be started ahead.

Bubblewrap kills all that is left when its command ends. So its command is this shell, which reports how ours ended, and
then stays if there are more processes than itself and bubblewrap's.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ratchet.measure.sandbox import OWN_PIDS

FRESH_SECONDS = 1.0  # a mount stays with its file, so one that has waited longer may guard a file that was replaced
_ahead = threading.local()  # bubblewrap ends with the thread that started it


def new_mark() -> str:
    """The name of a variable, by which a command's processes are found."""
    return f"RATCHET_OWNS_{os.urandom(8).hex()}"


class Holder:
    """`sandbox` is a prefix from `sandbox.prefix`."""

    def __init__(self, sandbox: Sequence[str], cwd: Path, environment: Mapping[str, str], mark: str) -> None:
        self.mark, self._place, self._environment = mark, (list(sandbox), cwd), environment
        self._since, pipe = time.monotonic(), subprocess.PIPE
        # Dash drops variables with unusual names, such as the functions that bash exports.
        bash = not all(map(str.isidentifier, environment)) and os.path.exists("/bin/bash")
        argv = [*sandbox, *(("/bin/bash", "--norc", "-p") if bash else ("/bin/sh",)), "-s", mark]
        self.process = subprocess.Popen(
            argv, cwd=cwd, env={**environment, mark: "1"}, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )

    def suits(self, sandbox: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> bool:
        """Whether a command cannot tell this holder from one that is started for it now."""
        waiting = time.monotonic() - self._since < FRESH_SECONDS and self.process.poll() is None
        settable = all(name.isidentifier() and name.isascii() for name in self._lacking(environment))
        whole = self._environment.keys() <= environment.keys()
        return waiting and settable and whole and self._place == (list(sandbox), cwd)

    def _lacking(self, environment: Mapping[str, str]) -> dict[str, str]:
        return dict(environment.items() - self._environment.items())

    def give(self, argv: Sequence[str], environment: Mapping[str, str], stdin: str) -> None:
        exports = "".join(f"export {name}={shlex.quote(text)}; " for name, text in self._lacking(environment).items())
        run = f"({exports}exec {shlex.join(argv)} < {shlex.quote(stdin)})"
        # The braces let nothing run of a script that was cut short.
        script = f'{{ {run}; echo "$1 $?" >&2; set -- /proc/[0-9]*; [ $# -le 2 ] || kill -STOP $$; exit; }}\n'
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError), self.process.stdin:  # bubblewrap says why it has ended
            self.process.stdin.write(os.fsencode(script))


def start_ahead(sandbox: Sequence[str], cwd: Path) -> None:
    """Let a sandbox come up while this thread does other work. Only the thread's very next command can get it."""
    end_unused()
    if OWN_PIDS in sandbox:
        with contextlib.suppress(OSError):  # the command's own start will say what is wrong
            _ahead.holder = Holder(sandbox, cwd, {**os.environ, "PWD": str(cwd)}, new_mark())


def take(sandbox: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> Holder | None:
    """The holder that was started ahead, if it suits. Otherwise it is ended."""
    holder: Holder | None = vars(_ahead).get("holder")
    if holder and holder.suits(sandbox, cwd, environment):
        del _ahead.holder
        return holder
    end_unused()
    return None


def end_unused() -> None:
    if holder := vars(_ahead).pop("holder", None):
        with holder.process, contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(holder.process.pid, signal.SIGKILL)

"""Run a command, and note the files that it writes and reads and the addresses that it listens on or calls.

    python -I -S tracer.py REPORT COMMAND...

Linux holds each such call until this process has seen it (seccomp_unotify(2)), so nothing that another program does
is counted. It takes no privilege, and works inside the sandbox. Where it cannot work, the command runs all the same,
and no report is written. This file is run by its path, and imports nothing of ratchet.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import time

# For each processor: its audit number, the number of seccomp(2), and the calls to hold. Each call has its kind, the
# argument with the folder that its path starts from, and the argument with the path. An open's flags follow the path.
_Calls = dict[int, tuple[str, int | None, int]]
_X86: _Calls = {2: ("open", None, 0), 257: ("open", 0, 1), 59: ("read", None, 0), 49: ("bind", None, 1)}
_X86 |= dict.fromkeys((82, 86, 88), ("place", None, 1)) | dict.fromkeys((264, 265, 316), ("place", 2, 3))
_X86 |= {85: ("write", None, 0), 266: ("place", 1, 2), 87: ("remove", None, 0), 263: ("remove", 0, 1)}
_X86 |= {42: ("connect", None, 1)}
_ARM: _Calls = {56: ("open", 0, 1), 221: ("read", None, 0), 200: ("bind", None, 1), 36: ("place", 1, 2)}
_ARM |= dict.fromkeys((37, 38, 276), ("place", 2, 3)) | {35: ("remove", 0, 1), 203: ("connect", None, 1)}
_PROCESSORS = {"x86_64": (0xC000003E, 317, _X86), "aarch64": (0xC00000B7, 277, _ARM)}

_LOAD, _IF_EQUAL, _RETURN, _ALLOW, _NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
_NO_NEW_PRIVS, _SET_FILTER, _NEW_LISTENER, _CONTINUE, _AT_FDCWD = 38, 1, 8, 1, -100
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("QIIiIQ6Q")
_OLDEST_LINUX = [5, 5]  # the first that can let a held call go on


class Notes:
    def __init__(self) -> None:
        self.written: set[str] = set()
        self.read: set[str] = set()
        self.reused: set[str] = set()  # read after this run wrote it, or listened on
        self.replaced: set[str] = set()  # removed, or put in place by a rename or a link
        self.online = False  # whether it has tried to connect to a port
        self._updated: dict[str, int | None] = {}  # opened to read and write, as databases and lock files are
        self._searched: set[str] = set()  # folders that were listed after a write in them
        self._folders: set[str] = set()

    def note(self, kind: str, path: str, flags: int) -> None:
        if kind in ("place", "remove"):
            self.replaced.add(path)
        if flags & os.O_DIRECTORY:
            self._searched.update({path} & self._folders)
        elif flags & os.O_RDWR and not flags & (os.O_APPEND | os.O_TRUNC | os.O_EXCL):
            self._updated.setdefault(path, _changed_at(path))
            self.note("read", path, 0)
        elif kind in ("write", "place") or flags & (os.O_WRONLY | os.O_RDWR):
            self.written.add(path)
            self._folders.add(os.path.dirname(path))
        elif kind != "remove":
            self.read.add(path)
            if path in self.written:
                self.reused.update({path}, {os.path.dirname(path)} & self._searched)  # as for "the newest checkpoint"

    def report(self) -> dict[str, list[str]]:
        updated = {path for path, before in self._updated.items() if _changed_at(path) not in (before, None)}
        found = {"written": [*self.written, *updated], "read": [*self.read], "reused": [*self.reused, *updated]}
        return found | {"replaced": [*self.replaced]}


def _changed_at(path: str) -> int | None:
    with contextlib.suppress(OSError):
        if (status := os.stat(path)).st_size:
            return status.st_mtime_ns
    return None


def _hold_calls() -> list[int]:
    """From now on, for this process and all that it starts. Returns the descriptor that hears of them, if it works."""
    system = os.uname()
    if system.sysname != "Linux" or system.machine not in _PROCESSORS:
        return []
    if [int(part) for part in system.release.replace("-", ".").split(".")[:2]] < _OLDEST_LINUX:
        return []
    audit, seccomp, calls = _PROCESSORS[system.machine]
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 0, len(calls) + 1, audit), (_LOAD, 0, 0, 0)]
    steps += [(_IF_EQUAL, len(calls) - n, 0, call) for n, call in enumerate(calls)]
    steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, word = ctypes.CDLL(None), ctypes.c_long
    libc.prctl(*map(word, (_NO_NEW_PRIVS, 1, 0, 0, 0)))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    listener = libc.syscall(*map(word, (seccomp, _SET_FILTER, _NEW_LISTENER)), program)
    return [listener] if listener >= 0 else []


def _note(notes: Notes, pid: int, call: int, arguments: list[int]) -> None:
    kind, folder_at, path_at = _PROCESSORS[os.uname().machine][2][call]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        given = os.pread(memory.fileno(), 4096, arguments[path_at])
    if kind == "connect":
        notes.online |= struct.unpack_from("H", given)[0] in (socket.AF_INET, socket.AF_INET6)
        return
    if kind == "bind":
        family, given = struct.unpack_from("H", given)[0], given[2 : arguments[2]]
        if family in (socket.AF_INET, socket.AF_INET6) and (port := int.from_bytes(given[:2])):
            notes.reused.add(f"port {port}")
        if family != socket.AF_UNIX or not given:
            return
        if not given[0]:
            notes.reused.add(f"socket {given[1:].decode(errors='replace')}")
            return
    folder = _AT_FDCWD if folder_at is None else ctypes.c_int(arguments[folder_at]).value
    start = f"/proc/{pid}/cwd" if folder == _AT_FDCWD else f"/proc/{pid}/fd/{folder}"
    path = os.fsdecode(given.partition(b"\0")[0])
    if path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith("/dev/shm/"):
        return
    path = os.path.join(start, path)
    if kind == "bind":
        notes.reused.add(os.path.realpath(path))
    else:
        notes.note(kind, os.path.realpath(path), arguments[path_at + 1] if kind == "open" else 0)


def _watch(listener: int, child: int) -> Notes:
    def wait() -> None:
        """Some builds of Python lack `pidfd_open`, and some containers refuse it."""
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        os.close(running)

    notes, (ended, running) = Notes(), os.pipe()
    threading.Thread(target=wait, daemon=True).start()
    while ended not in select.select([listener, ended], [], [])[0]:
        with contextlib.suppress(OSError):  # the caller has been ended meanwhile
            name, pid, _, call, _, _, *arguments = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size)))
            try:
                with contextlib.suppress(ValueError, OverflowError, struct.error):  # the call itself will fail
                    _note(notes, pid, call, arguments)
            finally:
                fcntl.ioctl(listener, _SEND, struct.pack("QqiI", name, 0, 0, _CONTINUE))
    return notes


def main(report: str, *command: str) -> int:
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and the command would inherit that
            signal.signal(ignored, signal.SIG_DFL)
        if listeners := _hold_calls():
            socket.send_fds(theirs, [b"."], listeners)
        with contextlib.suppress(OSError):
            os.execvp(command[0], command)
        os.execl("/bin/sh", "sh", "-c", 'exec "$@"', "sh", *command)  # which runs a script without #!, or says why not
    theirs.close()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the command gets it too, and needs answers while it cleans up
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        if (notes := _watch(listener, child)).read:  # or the system does not let us see the calls' arguments
            with open(report, "w", encoding="ascii") as file:
                json.dump({**notes.report(), "online": notes.online, "seconds": time.process_time()}, file)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

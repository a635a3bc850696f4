"""Bubblewrap: some paths read-only, held-out splits hidden, and all else as the user has it."""

import contextlib
import functools
import glob
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ratchet.errors import ConfigError
from ratchet.measure.fingerprints import digest

MAX_READ_ONLY = 256  # each mount slows the start; paths past this are guarded by their hashes alone
OWN_PIDS = "--unshare-pid"
_BASE = ("bwrap", "--dev-bind", "/", "/", OWN_PIDS, "--proc", "/proc", "--die-with-parent", "--cap-drop", "ALL")
# What root keeps, by number in <linux/capability.h>. None of these can undo a mount or reach behind one.
_CAPABILITIES = {0: "CHOWN", 1: "DAC_OVERRIDE", 3: "FOWNER", 4: "FSETID", 5: "KILL", 6: "SETGID", 7: "SETUID"}
_CAPABILITIES |= {10: "NET_BIND_SERVICE", 14: "IPC_LOCK", 23: "SYS_NICE"}
# Root reads a file of any mode, but the kernel refuses it these two: a setting that can only be written, and a folder
# of a process with more capabilities.
_UNREADABLE_FILE, _UNREADABLE_FOLDER = "/proc/sys/vm/drop_caches", "/proc/self/fdinfo"
_SSH_CONFIGS = {"/etc/ssh/ssh_config": "/etc/ssh", "~/.ssh/config": "~/.ssh"}  # and where their `Include` starts
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@functools.cache
def probe() -> "subprocess.Popen[bytes] | None":
    """Start to find out whether bubblewrap works, so that the answer is there when it is needed."""
    quiet = subprocess.DEVNULL
    try:
        return subprocess.Popen([*_BASE, *_capabilities(), "true"], stdin=quiet, stdout=quiet, stderr=quiet)
    except OSError:
        return None


def works() -> bool:
    return (tried := probe()) is not None and tried.wait() == 0


def with_shared_pids(words: Sequence[str]) -> list[str]:
    """The same mounts, for a command that can see and signal the user's processes."""
    return [word for word in words if word != OWN_PIDS]


def why_not() -> str:
    """Why bubblewrap does not work here, and the next step."""
    try:
        said = subprocess.run([*_BASE, *_capabilities(), "true"], capture_output=True, text=True).stderr.strip()
    except OSError:
        return "Bubblewrap (bwrap) is not installed. Install it."
    if os.getuid() and _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        return (
            "AppArmor denies bubblewrap a user namespace, as Ubuntu does since 24.04. To allow it, write "
            "`abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap "
            "and run `sudo systemctl reload apparmor`."
        )
    return f"Bubblewrap does not work here ({said}). Allow user namespaces; a container must be started with them."


def is_on(setting: bool | None) -> bool:
    if setting and not works():
        raise ConfigError(f"The config says `sandbox = true`, but there is no bubblewrap to use. {why_not()}")
    return setting is not False and works()


def prefix(
    folder: Path, state: Sequence[Path], frozen: Sequence[Path], hidden: Sequence[Path], writable: Sequence[Path]
) -> list[str]:
    """What to put before a command. `folder` is ours; `writable` paths stay so inside `state` and `frozen` ones."""
    _load_gpu_driver()
    words = [*_BASE, *_capabilities(), *_ssh_copies(folder)]
    for path in _existing(state):
        words += ("--ro-bind", path, path)
    for path in _existing(path for path in writable if any(_is_within(path, ours) for ours in state)):
        words += ("--dev-bind", path, path)
    for path in _existing(_around(frozen, writable))[:MAX_READ_ONLY]:
        words += ("--ro-bind", path, path)
    for path in _existing(hidden):
        # A read must fail: an evaluator would take an empty file or folder for data.
        unreadable = _UNREADABLE_FOLDER if os.path.isdir(path) else _UNREADABLE_FILE
        if _capabilities() and os.path.exists(unreadable):
            words += ("--ro-bind", os.path.realpath(unreadable), path)
        elif os.path.isdir(path):
            words += ("--perms", "0000", "--tmpfs", path, "--remount-ro", path)
        else:
            blank = folder / "hidden"
            if not blank.exists():
                blank.touch(mode=0)
            words += ("--ro-bind", str(blank), path)
    return [*words, "--"]


@functools.cache
def _capabilities() -> tuple[str, ...]:
    """Root works in folders of other users, as in any container with a mount, only through its capabilities."""
    if os.getuid() or not os.path.exists(_UNREADABLE_FILE):
        return ()
    held = int(Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)
    return tuple(
        word for bit, name in _CAPABILITIES.items() if held >> bit & 1 for word in ("--cap-add", f"CAP_{name}")
    )


@functools.cache
def _load_gpu_driver() -> None:
    """The first CUDA program after a boot loads nvidia-uvm with this setuid program, which a sandbox disarms."""
    if os.path.exists("/proc/driver/nvidia") and not os.path.exists("/dev/nvidia-uvm"):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True, timeout=60)


@functools.cache
def _roots_ssh_configs() -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    patterns = list(_SSH_CONFIGS.items())
    for pattern, start in patterns:
        for path in glob.glob(os.path.join(os.path.expanduser(start), os.path.expanduser(pattern))):
            with contextlib.suppress(OSError):
                if (path := os.path.realpath(path)) not in found:
                    found[path] = Path(path).read_bytes()
                    for line in re.findall(r"(?im)^\s*include[\s=]+(.*)", os.fsdecode(found[path])):
                        patterns += [(word.strip('"'), start) for word in line.split()]
    unchecked = next(iter(_SSH_CONFIGS))
    return {path: text for path, text in found.items() if path != unchecked and os.stat(path).st_uid == 0}


def _ssh_copies(folder: Path) -> Iterator[str]:
    """In a user's sandbox root's files seem to be nobody's, and ssh refuses such a config. It gets the user's copy."""
    for path, text in _roots_ssh_configs().items() if os.getuid() else ():
        copy = folder / f"ssh-{digest(path, text.hex())[:16]}"
        if not copy.exists():
            draft = copy.with_suffix(f".{os.urandom(4).hex()}")
            draft.touch(mode=0o600)
            draft.write_bytes(text)
            draft.rename(copy)
        yield from ("--ro-bind", str(copy), path)


def _existing(paths: Iterable[Path]) -> list[str]:
    """Their real paths. Linux names an open file in one call, where `realpath` makes one for each folder."""
    found = []
    for path in paths:
        if os.path.exists(path):
            file = os.open(path, os.O_PATH)
            found.append(os.readlink(f"/proc/self/fd/{file}"))
            os.close(file)
    return list(dict.fromkeys(found))


def _is_within(path: Path, folder: Path) -> bool:
    """As `is_relative_to`, which is ten times as slow."""
    return path.parts[: len(folder.parts)] == folder.parts


def _around(paths: Iterable[Path], writable: Sequence[Path]) -> Iterator[Path]:
    """Replace a folder that holds a writable path by its other entries."""
    for path in paths:
        if not any(_is_within(inner, path) for inner in writable):
            yield path
        elif path not in writable and path.is_dir():
            yield from _around(sorted(path.iterdir()), writable)

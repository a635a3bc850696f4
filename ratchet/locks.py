"""Locks between processes. Each is a file that the system locks, so it ends with its holder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def exclusive(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Yield whether the lock was taken, which with `wait` it always is."""
    import filelock  # commands that only read take no lock

    file, taken = _open(path), False
    try:
        yield (taken := filelock.lock_descriptor(file, blocking=wait))
    finally:
        if taken:
            filelock.unlock_descriptor(file)  # closing is not enough: a child that is being started shares the file
        os.close(file)


@contextmanager
def shared(path: Path) -> Iterator[bool]:
    """Yield whether it was taken, without waiting. filelock has no shared lock on a file that it locks exclusively."""
    file, taken = _open(path), True
    try:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            taken = False
        yield taken
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)
        os.close(file)


def is_held(path: Path) -> bool:
    """Asks with a shared lock, so that two who ask do not take each other for the holder."""
    if not path.exists():
        return False
    with suppress(OSError), shared(path) as taken:
        return not taken
    return False


def _open(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)  # NFS locks only what is open for writing
    except OSError:
        if not path.is_file():
            raise
        return os.open(path, os.O_RDONLY)  # another user's file, or seen from a sandbox


def checkout_lock(git_dir: Path) -> Path:
    """Whoever holds this lock is the one ratchet command that may write in the checkout."""
    return git_dir / "ratchet" / ".lock"

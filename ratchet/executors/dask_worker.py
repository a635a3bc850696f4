"""A cluster worker's side of a trial: one Dask task that holds its place and makes the runs it is asked for."""

import asyncio
import contextlib
import functools
import importlib.metadata
import itertools
import os
import pickle
import platform
import re
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from distributed import Queue, get_client, get_worker

from ratchet.config.schema import Tier
from ratchet.errors import ConfigError, RatchetError
from ratchet.executors import lfs, nanny
from ratchet.executors.handover import PackedOutputs
from ratchet.executors.in_place import SurfaceViolationError
from ratchet.executors.transfer import receive_folder, send_folder
from ratchet.executors.worktree import Worktree, WorktreeSpec, WorktreeUnusableError
from ratchet.executors.worktree_executor import CancelledError, Fingerprint, WorktreeExecutor, acquire_executor
from ratchet.git.repository import Git
from ratchet.ledger.replay import Revision
from ratchet.measure.fingerprints import digest
from ratchet.measure.process import end_leftovers
from ratchet.measure.resources import CancelCheck, Gpu, cache_folder
from ratchet.rows.progress import Progress
from ratchet.rules.timing import is_timed
from ratchet.rules.trial import RunRequest

TICK = 0.5  # seconds between looks at whether the other side is still there, and between reports of a curve

# Variables that differ between two jobs on the same kind of machine.
_INCIDENTAL = re.compile(
    r"(DASK|SLURM\w*|SRUN|PBS|LSB|LSF|SGE|PMIX?|SSH|XDG|KUBERNETES)_|(_|HOSTNAME|(OLD)?PWD|SHLVL|TMPDIR|JOB_ID"
    r"|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|PYTEST_CURRENT_TEST|DBUS_SESSION_BUS_ADDRESS|RATCHET_DATA)$"
)
_STORE = threading.Lock()
# For each loop: the repository that takes the bundles, its idle worktrees, and its fingerprint.
_PROJECTS: dict[str, tuple[Git, list[Worktree], Fingerprint]] = {}
_NUMBERS = itertools.count(os.getpid())  # so that the processes of one machine start at different GPUs


class RemoteTrial(NamedTuple):
    project: str
    spec: WorktreeSpec
    root: Revision  # a commit without history, which every bundle builds on
    tiers: tuple[Tier, ...]
    fingerprint: str
    replies: str  # the name of a queue


class Channel:
    """One direction of the talk between the loop and a worker. It passes through the scheduler."""

    def __init__(self, name: str, client: Any, check: CancelCheck) -> None:
        self.name, self._client, self._queue, self._check = name, client, Queue(name, client), check
        self._next: Future[bytes] | None = None

    def send(self, *message: Any) -> None:
        self._queue.put(pickle.dumps(message))

    def receive(self) -> Any:
        async def get() -> Any:
            return await self._queue.get(asynchronous=True)

        # The wait is on this side: the scheduler logs each of the queue's own timeouts as an error.
        self._next = asyncio.run_coroutine_threadsafe(get(), self._client.loop.asyncio_loop)
        while not wait([self._next], TICK).done:
            self._check()
        return pickle.loads(self._next.result())

    def close(self) -> None:
        if self._client.status == "running":
            if self._next and not self._next.done():
                self.send()  # or the scheduler would wait on our behalf for ever
            self._queue.close()


def serve(packed: bytes) -> None:
    """The task. If its worker dies, Dask starts it on another, and its greeting tells the loop so."""
    job, worker, client = pickle.loads(packed), get_worker(), get_client()
    task = worker.state.tasks[worker.get_current_task()]

    def check() -> None:
        if task.state == "cancelled" or worker.status.name in ("closing", "closed"):  # as when the loop has died
            raise CancelledError

    with (
        contextlib.closing(Channel(job.replies, client, check)) as replies,
        contextlib.closing(Channel(f"{job.replies}-{os.urandom(4).hex()}", client, check)) as orders,
        contextlib.suppress(CancelledError),
    ):
        replies.send("hello", orders.name, worker.address)
        remote = _Worker(job, _folder(worker, job.project), orders, replies)
        try:
            with remote.executor(check) as executor:
                replies.send("ready", executor.fingerprint)
                while order := orders.receive():
                    (remote.pack if order[0] == "pack" else remote.measure)(executor, *order[1:])
        except (RatchetError, OSError) as error:
            replies.send("unfit" if isinstance(error, ConfigError | OSError) else "error", str(error))
        finally:
            replies.send("gone")


class _Worker:
    def __init__(self, job: RemoteTrial, folder: Path, orders: Channel, replies: Channel) -> None:
        self._job, self._folder, self._orders, self._replies = job, folder, orders, replies
        self._source = Path(os.environ.get("RATCHET_DATA") or job.spec.source).resolve()
        with _STORE:
            if not _PROJECTS and get_worker().nanny:
                nanny.undo_variables()
            if job.project not in _PROJECTS:
                fingerprint = Fingerprint(job.fingerprint, self._source, job.spec.linked)
                _PROJECTS[job.project] = _new_store(folder / "store", job.root), [], fingerprint
            self._git, self._idle, self._fingerprint = _PROJECTS[job.project]

    @contextlib.contextmanager
    def executor(self, check: CancelCheck) -> Iterator[WorktreeExecutor]:
        job, idle = self._job, self._idle
        _end_orphans()
        self._fetch(job.root.commit)
        with _STORE:
            worktree = idle.pop() if idle else self._new_worktree()
        try:
            try:
                worktree.begin(job.root)
            except WorktreeUnusableError as error:
                hint = "Point RATCHET_DATA on the worker at a folder with the files that git does not hold."
                raise WorktreeUnusableError(f"{str(error).partition(' Put the data back')[0]} {hint}") from None
            timed = any(is_timed(job.spec.pin.config, tier) for tier in job.spec.pin.config.tier)
            kind = functools.partial(_kind, timed)
            with acquire_executor(worktree, job.tiers, check, self._fingerprint, kind, self._borrow) as executor:
                yield executor
        finally:
            idle.append(worktree)

    def measure(
        self,
        executor: WorktreeExecutor,
        request: RunRequest,
        watched: bool,
        garbled_paths: tuple[str, ...],
        traced: bool,
    ) -> None:
        reported = time.monotonic()

        def watch(seconds: float, progress: Progress) -> str | None:
            nonlocal reported
            if time.monotonic() - reported < TICK:
                return None
            reported = time.monotonic()
            self._replies.send("tick", seconds, progress)
            return self._orders.receive()[0] or None

        self._fetch(request.tree)
        make = executor.trace if traced else executor.measure
        try:
            self._replies.send("run", make(request, watch if watched else None, garbled_paths=garbled_paths))
        except SurfaceViolationError as error:
            self._replies.send("violation", error.paths)

    def pack(self, executor: WorktreeExecutor, tree: str) -> None:
        folder = self._folder / os.urandom(6).hex()
        self._replies.send("parcel", parcel := executor.pack(tree, folder))
        if parcel.steps:
            send_folder(folder, self._send_piece, self._receive_piece)

    def _borrow(self, tree: str, folder: Path) -> PackedOutputs:
        self._replies.send("lend", tree)
        parcel: PackedOutputs = self._orders.receive()[0]
        if parcel.steps:
            receive_folder(folder, self._send_piece, self._receive_piece)
        return parcel

    def _send_piece(self, piece: bytes) -> None:
        self._replies.send("piece", piece)

    def _receive_piece(self) -> bytes:
        return bytes(self._orders.receive()[0])

    def _new_worktree(self) -> Worktree:
        spec, number = self._job.spec, str(next(_NUMBERS))
        spec = spec._replace(source=self._source)
        state = self._git.git_dir / "ratchet" / number
        return Worktree(
            self._git, self._folder / "worktrees" / number, state, spec, _project_folder() / str(os.getpid()) / number
        )

    def _fetch(self, name: str) -> None:
        if not self._git.lookup(f"{name}^{{tree}}"):
            self._replies.send("need", name)
            packed, objects = self._orders.receive()
            if objects:  # first, since another thread takes the tree for complete as soon as it is there
                lfs.receive(self._git, objects, self._source, self._piece)
            bundle = self._folder / f"{os.urandom(6).hex()}.bundle"
            bundle.write_bytes(packed)
            try:
                self._git.remotes.unbundle(bundle)
            finally:
                bundle.unlink()

    def _piece(self, oid: str, offset: int) -> bytes:
        self._replies.send("lfs", oid, offset)
        return self._receive_piece()


def forget(project: str, dask_worker: Any) -> None:
    """Remove what a loop that has ended left on this worker."""
    with _STORE:
        _PROJECTS.pop(project, None)
        if not _PROJECTS:
            nanny.redo_variables()
    shutil.rmtree(_folder(dask_worker, project), ignore_errors=True)


def _new_store(folder: Path, root: Revision) -> Git:
    """A repository that names objects as the project's does, whatever this machine's default is."""
    folder.mkdir(parents=True, exist_ok=True)
    return Git(folder, create="none", like=root.commit)


def _folder(worker: Any, project: str) -> Path:
    return Path(worker.local_directory).resolve() / "ratchet" / project


def _project_folder() -> Path:
    """Where the workers of this machine note what they start, each in a folder named by its process id."""
    return cache_folder() / "processes" / platform.node()


def _end_orphans() -> None:
    """Without a sandbox, an evaluator outlives a worker that is killed, and would hold on to its GPU."""
    for theirs in _project_folder().glob("*"):
        # Another worker may be doing the same.
        with contextlib.suppress(OSError, psutil.Error):
            pid = int(theirs.name)
            if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                for records in theirs.iterdir():
                    end_leftovers(records)
                shutil.rmtree(theirs)


def _kind(timed: bool, gpus: list[Gpu]) -> str:
    """Two workers are alike if their hardware, packages and environment are. For a time, only on the same host."""
    variables = sorted(pair for pair in os.environ.items() if not _INCIDENTAL.match(pair[0]))
    return digest(_installation(), variables, [gpu.model for gpu in gpus], timed and platform.node())[:12]


@functools.cache
def _installation() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    processors = re.findall(r"model name.*", cpuinfo.read_text()) if cpuinfo.exists() else [platform.processor()]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    described = (found.metadata for found in importlib.metadata.distributions())  # each access parses the file anew
    packages = sorted({(about["Name"] or "", about["Version"] or "") for about in described if about})
    return digest(platform.platform(), platform.python_version(), processors[:1], cores, packages)

"""A pool of workers: a worktree and a thread each, measuring on this machine or on a cluster."""

import resource
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import Tier
from ratchet.errors import InputError
from ratchet.executors.isolation_check import check_isolation
from ratchet.executors.local import LocalBackend
from ratchet.executors.worktree import Worktree, WorktreeSpec
from ratchet.executors.worktree_executor import Backend, CancelledError, TrialExecutor
from ratchet.git.repository import Git
from ratchet.ledger.replay import State
from ratchet.measure.fingerprints import digest
from ratchet.measure.resources import CancelCheck, cache_folder
from ratchet.value_type import value_type

T = TypeVar("T")

MAX_WORKERS = 1024
FILES_PER_WORKER = 100  # pipes to git and to the evaluator, and locks


@value_type()
class WorktreeSet:
    """One command's worktrees, by number. Each command has its own, since a killed loop's may hold unsaved edits."""

    git: Git
    spec: WorktreeSpec
    key: str
    folder: Path  # for their state
    records: Path | None = None  # of their processes, if not with their state

    @property
    def home(self) -> Path:
        """Outside the repository, where no tool finds the main checkout by looking upwards, and agents may edit."""
        return cache_folder() / "worktrees" / self.key

    def __getitem__(self, worker: int) -> Worktree:
        name = str(worker)
        return Worktree(self.git, self.home / name, self.folder / name, self.spec, self.records)

    def remove(self) -> None:
        """All of them, with any that a killed command left."""
        for name in {path.name for folder in (self.folder, self.home) for path in folder.glob("*/")}:
            if name.isdigit():
                self[int(name)].remove()
        shutil.rmtree(self.home, ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def loop_worktrees(workspace: Workspace, state: State, spec: WorktreeSpec | None = None) -> WorktreeSet:
    """Without a layout they can be read and removed, but not made."""
    spec = spec or WorktreeSpec(workspace.root, workspace.pin, state.fingerprints, (), (), ())
    return WorktreeSet(workspace.git, spec, digest(str(workspace.folder))[:12], workspace.folder / "workers")


class WorkerPool:
    """For the thread that writes rows. A job gets a worktree to itself, and a check that raises once it is unwanted."""

    def __init__(self, worktrees: WorktreeSet, backend: Backend, size: int) -> None:
        self.backend, self.size, self.closing = backend, size, False
        self.idle = [worktrees[worker] for worker in reversed(range(size))]  # the last takes the next job
        self.busy: dict[Future[Any], tuple[Worktree, Any]] = {}
        self._threads = ThreadPoolExecutor(size, "ratchet-worker")

    def start(
        self, tag: Any, job: Callable[[Worktree, CancelCheck], Any], unwanted: threading.Event | None = None
    ) -> None:
        def check() -> None:
            if self.closing or (unwanted and unwanted.is_set()):
                raise CancelledError

        worktree = self.idle.pop()
        self.busy[self._threads.submit(job, worktree, check)] = worktree, tag

    def collect(self) -> tuple[Any, Future[Any]]:
        """Wait for one job to end, and return the tag that it was started with."""
        done, _ = wait(self.busy, return_when=FIRST_COMPLETED)
        future = next(future for future in self.busy if future in done)
        worktree, tag = self.busy.pop(future)
        self.idle.append(worktree)
        return tag, future

    def wait_for_all(self) -> None:
        wait(self.busy)

    def for_each(self, job: Callable[[Worktree], T]) -> dict[Worktree, T]:
        """Do a job in every idle worktree, side by side."""
        return dict(zip(self.idle, self._threads.map(job, self.idle), strict=True))

    def measure_now(self, tiers: Sequence[Tier], trial: Callable[[TrialExecutor], T]) -> T:
        """Run one trial on the caller's thread, while no job runs."""
        return self.backend.with_executor(self.idle[-1], tiers, lambda: None, trial)

    def close(self) -> None:
        self.closing = True
        self._threads.shutdown(cancel_futures=True)


@contextmanager
def open_pool(
    campaign: Campaign,
    worktrees: WorktreeSet,
    tiers: Sequence[Tier],
    workers: int | None,
    cluster: str | None = None,
    most: int | None = None,
) -> Iterator[WorkerPool]:
    """A pool at the checkpoint, proven on these tiers. On every way out its jobs end, and its worktrees stay."""
    if (workers or 0) > MAX_WORKERS:
        raise InputError(f"ratchet takes up to {MAX_WORKERS} workers. Give fewer.")

    def create(worktree: Worktree) -> None:
        if (hashes := campaign.folder / "hashes").exists():  # linked data need not be read again
            shutil.copytree(hashes, worktree.folder / "hashes", dirs_exist_ok=True)
        worktree.folder.mkdir(parents=True, exist_ok=True)
        worktree.begin(campaign.state.checkpoint)

    with ExitStack() as stack:
        backend: Backend = LocalBackend(campaign)
        if cluster:
            from ratchet.executors.dask_client import DaskBackend

            backend = remote = stack.enter_context(closing(DaskBackend(campaign, worktrees.spec, cluster)))
            workers = workers or remote.threads()
        size = min(workers or 1, most or MAX_WORKERS, MAX_WORKERS)
        pool = stack.enter_context(closing(WorkerPool(worktrees, backend, size)))
        _allow_files(size * FILES_PER_WORKER)
        pool.for_each(create)
        campaign.notify("Checking that the evaluator reads a worktree's files.")
        # A cluster proves each of its machines as it meets them.
        pool.measure_now(tiers, lambda executor: None if cluster else check_isolation(campaign, tiers, executor))
        yield pool


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard if hard >= 0 else 10240), hard))

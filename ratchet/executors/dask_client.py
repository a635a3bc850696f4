"""Run trials on a Dask cluster. Dask picks the worker; every run of a trial is made on that one."""

import contextlib
import functools
import json
import math
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ratchet.errors import MissingExtraError

try:
    from distributed import Client
except ImportError:
    raise MissingExtraError("cluster", "Measuring on a cluster") from None

from ratchet.campaign import Campaign
from ratchet.config.schema import Tier
from ratchet.errors import ConfigError, RatchetError
from ratchet.executors import lfs
from ratchet.executors.collisions import Collisions
from ratchet.executors.dask_worker import Channel, RemoteTrial, forget, serve
from ratchet.executors.handover import Handover, PackedOutputs
from ratchet.executors.in_place import SurfaceViolationError
from ratchet.executors.isolation_check import check_isolation
from ratchet.executors.transfer import receive_folder, send_folder
from ratchet.executors.worktree import Worktree, WorktreeSpec, WorktreeUnusableError
from ratchet.executors.worktree_executor import T, Trace, TrialExecutor
from ratchet.git.values import Move
from ratchet.ledger.replay import Revision
from ratchet.measure.evaluator import Watch
from ratchet.measure.fingerprints import digest
from ratchet.measure.resources import CancelCheck
from ratchet.rows.row import Measurement
from ratchet.rules.trial import RunRequest

ATTEMPTS = 4  # a candidate that takes down one worker after another must not take down the cluster
MAX_BUNDLE_BYTES = 1 << 30
OUTDATED = 30.0  # seconds


class LostError(RatchetError):
    """The worker went away in the middle of a trial."""


class _OutdatedError(Exception):
    """The trial has waited long for named workers, which may have been replaced."""


class DaskBackend:
    """`address` is a scheduler's, or the path of its scheduler file. TLS comes from Dask's own configuration."""

    def __init__(self, campaign: Campaign, spec: WorktreeSpec, address: str) -> None:
        self.campaign, self._spec = campaign, spec
        address = _address_in(address) if os.path.isfile(address) or address.endswith(".json") else address
        try:
            self.client: Any = Client(address, set_as_default=False, direct_to_workers=False, connection_limit=4096)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ConfigError(f"The Dask scheduler cannot be reached: {error}. Check the address and TLS.") from None
        tree = campaign.state.checkpoint.tree
        self.root = Revision(campaign.git.commit(tree, [], "Measure"), tree)
        self._project = os.urandom(6).hex()
        self._proved: set[tuple[str, str, Tier]] = set()
        self._unfit: dict[str, str] = {}
        self._bundling = threading.Lock()
        self._collisions = Collisions(campaign)
        self.lfs = campaign.git.lfs.folder()
        self.handover = Handover(campaign)

    def close(self) -> None:
        if self.client.status == "running":
            with contextlib.suppress(OSError):
                self.client.run(forget, self._project, on_error="ignore")
        self.client.close()

    def threads(self) -> int:
        """How many trials the cluster can hold at once, as soon as it has a worker."""
        if not self.client.nthreads():
            self.campaign.notify("Waiting for the cluster's first worker.")
            self.client.wait_for_workers(1)
        return max(sum(self.client.nthreads().values()), 1)

    def with_executor(
        self, worktree: Worktree, tiers: Sequence[Tier], check: CancelCheck, trial: Callable[[TrialExecutor], T]
    ) -> T:
        losses = 0
        while True:
            executor = _RemoteExecutor(self, check, worktree.place.parent)
            try:
                with executor.taken(self._job(tiers, executor), self._placement(tiers)):
                    host = executor.address.rpartition(":")[0].rpartition("/")[2]
                    if self._unproved(host, tiers, executor):
                        self._collisions.with_executor(
                            executor, host, tiers, check, functools.partial(self._prove, host, tiers)
                        )
                    result = self._collisions.with_executor(executor, host, tiers, check, trial)
                    self.handover.collect(result, executor.pack, worktree.place.parent)
                    return result
            except WorktreeUnusableError as error:
                self._unfit[executor.address] = str(error)
                self.campaign.notify(f"The worker {executor.address} is left out. {error}")
            except _OutdatedError:
                continue
            except LostError:
                if (losses := losses + 1) == ATTEMPTS:
                    raise LostError(f"{losses} workers in a row were lost while they measured it.") from None
                self.campaign.notify(f"The worker {executor.address} was lost. Its trial starts again.")
            except OSError as error:
                raise ConfigError(f"The scheduler was lost ({error}). The same command resumes.") from None

    def _unproved(self, host: str, tiers: Sequence[Tier], executor: TrialExecutor) -> list[Tier]:
        """Workers of one kind on one host have the same files, so one proof stands for them all."""
        return [tier for tier in tiers if (host, executor.fingerprint, tier) not in self._proved]

    def _prove(self, host: str, tiers: Sequence[Tier], executor: TrialExecutor) -> None:
        if unproved := self._unproved(host, tiers, executor):
            check_isolation(self.campaign, unproved, executor, remote=True)
            self._proved.update((host, executor.fingerprint, tier) for tier in unproved)

    def bundle(self, name: str) -> tuple[bytes, dict[str, str]]:
        """The root commit, or a tree as what it adds to the root, and its LFS objects. The history stays at home."""
        git, root = self.campaign.git, self.root.commit
        ref = f"refs/ratchet-local/{self.campaign.name}/bundle"
        with self._bundling:
            git.move([Move(ref, commit := root if name == root else git.commit(name, [root], "Measure"))])
            packed = git.remotes.bundle(ref, None if name == root else root)
        if len(packed) > MAX_BUNDLE_BYTES:
            raise ConfigError("The tree is over 1 GB. Take the data out of git, and give workers RATCHET_DATA.")
        return packed, lfs.objects(git, self.lfs, commit) if self.lfs else {}

    def _job(self, tiers: Sequence[Tier], executor: "_RemoteExecutor") -> RemoteTrial:
        pinned = digest(sorted(self._spec.fingerprints.items()))[:16]
        return RemoteTrial(self._project, self._spec, self.root, tuple(tiers), pinned, executor.name)

    def _placement(self, tiers: Sequence[Tier]) -> dict[str, Any]:
        """Resources count for Dask where workers declare them; each worker also shares out its own machine."""
        needs = {"GPU": max(tier.gpus for tier in tiers), "MEMORY": max(tier.memory_mb for tier in tiers) << 20}
        if not self._unfit and not any(needs.values()):
            return {}
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        fit = {address: found["resources"] for address, found in workers.items() if address not in self._unfit}
        needs = {name: need for name, need in needs.items() if need and any(name in has for has in fit.values())}
        able = [address for address, has in fit.items() if all(has.get(name, 0) >= needs[name] for name in needs)]
        if workers and not able:
            why = next(iter(self._unfit.values())) if not fit else f"None declares the resources {needs}."
            raise ConfigError(f"No worker of the cluster can measure this campaign. {why}")
        return {"resources": needs or None, "workers": (self._unfit and able) or None}


def _address_in(scheduler_file: str) -> str:
    """Dask's own reader waits for ever for a file that is missing, and fails on a wrong one without a word."""
    try:
        return str(json.loads(Path(scheduler_file).read_bytes())["address"])
    except (OSError, ValueError, LookupError, TypeError):
        raise ConfigError(
            f"{scheduler_file} is missing, or is no Dask scheduler file. "
            "Start `dask scheduler --scheduler-file FILE`, or give the scheduler's address."
        ) from None


class _RemoteExecutor:
    def __init__(self, cluster: DaskBackend, check: CancelCheck, home: Path) -> None:
        self._cluster, self._check, self._home = cluster, check, home
        self.name, self.address, self.fingerprint = f"ratchet-{os.urandom(8).hex()}", "", ""

    @contextlib.contextmanager
    def taken(self, job: RemoteTrial, placement: dict[str, Any]) -> Iterator[None]:
        client = self._cluster.client
        with contextlib.closing(Channel(self.name, client, self._is_there)) as self._replies:
            self._deadline = time.monotonic() + (OUTDATED if placement.get("workers") else math.inf)
            self._task = client.submit(serve, pickle.dumps(job), key=self.name, **placement)
            try:
                _, orders, self.address = self._replies.receive()
                with contextlib.closing(Channel(orders, client, self._check)) as self._orders:
                    self.fingerprint = self._await("ready")
                    yield
                    self._orders.send()
                    with contextlib.suppress(Exception):  # so that Dask sees the worker free; the runs are in hand
                        self._task.result(timeout=5)
            finally:
                self._task.release()

    def measure(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> Measurement:
        self._orders.send("measure", request, watch is not None, tuple(garbled_paths), False)
        run: Measurement = self._await("run", watch)
        self.fingerprint = run.fingerprint
        return run

    def trace(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> tuple[Measurement, Trace | None]:
        self._orders.send("measure", request, watch is not None, tuple(garbled_paths), True)
        run, trace = self._await("run", watch)
        return run, trace

    def pack(self, tree: str, folder: Path) -> PackedOutputs:
        self._orders.send("pack", tree)
        parcel: PackedOutputs = self._await("parcel")
        if parcel.steps:
            receive_folder(folder, self._orders.send, lambda: self._await("piece"))
        return parcel

    def _lend(self, tree: str) -> None:
        folder = self._home / f"lent-{os.urandom(6).hex()}"
        self._orders.send(parcel := self._cluster.handover.lend(tree, folder))
        if parcel.steps:
            send_folder(folder, self._orders.send, lambda: self._await("piece"))

    def _await(self, wanted: str, watch: Watch | None = None) -> Any:
        while True:
            match self._replies.receive():
                case (kind, answer) if kind == wanted:
                    return answer
                case ("need", name):
                    self._orders.send(*self._cluster.bundle(name))
                case ("lfs", oid, offset) if self._cluster.lfs:
                    self._orders.send(lfs.piece(self._cluster.lfs, oid, offset))
                case ("lend", tree):
                    self._lend(tree)
                case ("tick", seconds, progress):
                    self._orders.send(watch and watch(seconds, progress))
                case ("violation", paths):
                    raise SurfaceViolationError(paths)
                case ("unfit", why):
                    raise WorktreeUnusableError(why)
                case ("error", why):
                    raise RatchetError(why)
                case _:  # its farewell, or a greeting from the worker that Dask moved the task to
                    raise LostError

    def _is_there(self) -> None:
        self._check()
        task = self._task
        if not self.address and time.monotonic() > self._deadline:
            raise _OutdatedError
        if self._cluster.client.status != "running":
            raise ConnectionError("the connection closed")
        if task.status == "error" and type(error := task.exception()).__name__ != "KilledWorker":
            raise ConfigError(f"A worker could not run ratchet ({error!r}). Install this version on every machine.")
        if task.done() and task.status != "finished":  # one that finished has said so
            raise LostError

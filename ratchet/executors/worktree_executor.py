"""The executor of a worktree, and the interface that local workers and a cluster share."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self, TypeVar

from ratchet.checkout.environment import environment_of
from ratchet.checkout.outputs import TreeOutputs
from ratchet.config.schema import Tier
from ratchet.executors import handover
from ratchet.executors.handover import Pack, PackedOutputs
from ratchet.executors.in_place import Executor, InPlaceExecutor
from ratchet.executors.outside_caches import TRACER
from ratchet.executors.worktree import Worktree
from ratchet.measure import resources, sandbox
from ratchet.measure.evaluator import Watch
from ratchet.measure.fingerprints import digest, holds_packages
from ratchet.measure.pipes import argv_of
from ratchet.measure.resources import CancelCheck, Gpu
from ratchet.rows.progress import Progress
from ratchet.rows.row import Measurement
from ratchet.rules.machines import fingerprint_on
from ratchet.rules.trial import RunRequest
from ratchet.value_type import value_type

T = TypeVar("T")

GARBLED = b"\0\xff) ratchet garbled this file to see whether the evaluator reads it (\n"
MAX_GARBLED = 500  # each is a mount


class CancelledError(Exception):
    """The answer is no longer wanted."""


@value_type()
class Trace:
    """What a run touched outside its worktree."""

    written: frozenset[str]
    read: frozenset[str]
    reused: frozenset[str]  # read after the run wrote it, or listened on

    @classmethod
    def load(cls, report: Path, own: tuple[str, ...]) -> Self:
        found, kinds = json.loads(report.read_bytes()), ("written", "read", "reused")
        report.unlink()
        return cls(**{kind: frozenset(p for p in found[kind] if not f"{p}/".startswith(own)) for kind in kinds})

    @classmethod
    def of_steps(cls, steps: Iterable["Trace"]) -> Self:
        """As if they were one run."""
        written = read = reused = frozenset[str]()
        for step in steps:
            reused |= step.reused | (step.read & written)
            written, read = written | step.written, read | step.read
        return cls(written, read, reused)


class TrialExecutor(Executor, Protocol):
    """One worker's executor, for the length of a trial."""

    def measure(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> Measurement:
        """In a sandbox, the main checkout's copies of `garbled_paths` look garbled."""

    def trace(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> tuple[Measurement, Trace | None]:
        """Measure under the tracer. There is no trace where it cannot work, or after a run that was cut short."""


class Backend(Protocol):
    """Where trials run. It may be used from several threads, each with its own worktree."""

    def with_executor(
        self, worktree: Worktree, tiers: Sequence[Tier], check: CancelCheck, trial: Callable[[TrialExecutor], T]
    ) -> T:
        """Call `trial` with an executor on a worker that has what the tiers need, and again if that is lost."""


class WorktreeExecutor:
    def __init__(
        self,
        worktree: Worktree,
        executor: InPlaceExecutor,
        fingerprint: Callable[[], str],
        check: CancelCheck,
        lend: Pack,
    ) -> None:
        self._worktree, self._executor, self._check = worktree, executor, check
        self._fingerprint, self._lend = fingerprint, lend

    @property
    def fingerprint(self) -> str:
        return self._fingerprint()

    def measure(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> Measurement:
        worktree = self._worktree

        def on_tick(seconds: float, progress: Progress) -> str | None:
            self._check()
            return watch(seconds, progress) if watch else None

        self._check()
        self._borrow(request.borrow_from)
        worktree.overlays = []
        if garbled_paths and sandbox.is_on(worktree.pin.config.sandbox):
            (garbled := worktree.folder / "garbled").write_bytes(GARBLED)
            copies = [worktree.spec.source / path for path in garbled_paths]
            worktree.overlays = [(garbled, path) for path in copies if path.is_file()][:MAX_GARBLED]
        try:
            with resources.run_slot(resources.runs_alone(worktree.pin.config, request.tier), self._check):
                return replace(self._executor.measure(request, on_tick), fingerprint=self.fingerprint)
        finally:
            worktree.overlays = []

    def trace(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> tuple[Measurement, Trace | None]:
        worktree = self._worktree
        reports: list[Path] = []

        def traced(step: Tier) -> Tier:
            reports.append(worktree.place / f".trace-{os.urandom(6).hex()}")
            tracer = (sys.executable, "-I", "-S", str(TRACER), str(reports[-1]))
            return replace(step, command=(*tracer, *argv_of(step.command)))

        self._executor.wrap = traced
        try:
            run = self.measure(request, watch, garbled_paths=garbled_paths)
        finally:
            self._executor.wrap = None
        if not all(report.exists() for report in reports):
            return run, None
        own = tuple(f"{folder.resolve()}/" for folder in (worktree.place, worktree.folder))
        own += tuple(f"{path}/" for path in worktree.outputs.kinds.redirected)
        return run, Trace.of_steps(Trace.load(report, own) for report in reports)

    def pack(self, tree: str, folder: Path) -> PackedOutputs:
        return handover.pack(self._worktree.outputs, tree, folder)

    def _borrow(self, tree: str) -> None:
        """Or each loser in this worktree would download again."""
        outputs = self._worktree.outputs
        if tree and not outputs.trees.get(tree, TreeOutputs()).files:
            folder = self._worktree.place / f".lent-{os.urandom(6).hex()}"
            handover.unpack(outputs, tree, folder, self._lend(tree, folder))


class Fingerprint:
    """The one that a loop started with, until the packages on this machine change."""

    def __init__(self, initial: str, source: Path, linked: Iterable[str]) -> None:
        self._initial = initial
        self._folders = [source / path for path in linked if holds_packages(source / path)]
        self._packages = environment_of(self._folders)

    def __call__(self) -> str:
        now = environment_of(self._folders)
        return self._initial if now == self._packages else digest(self._initial, now)[:16]


@contextmanager
def acquire_executor(
    worktree: Worktree,
    tiers: Sequence[Tier],
    check: CancelCheck,
    fingerprint: Fingerprint,
    kind: Callable[[list[Gpu]], str],
    lend: Pack,
) -> Iterator[WorktreeExecutor]:
    """`kind` names the machine, given the GPUs that the executor got."""
    with resources.reserve(tiers, int(worktree.place.name), check) as gpus:
        env = worktree.env
        if gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.id for gpu in gpus)
            env["CUDA_DEVICE_ORDER"] = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi counts
        with InPlaceExecutor(worktree, worktree.spec.fingerprints, env=env) as executor:
            machine = kind(gpus)
            yield WorktreeExecutor(worktree, executor, lambda: fingerprint_on(machine, fingerprint()), check, lend)

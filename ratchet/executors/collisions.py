"""Find out whether runs in different worktrees meet at one path or port, and if so make their trials take turns."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ratchet.campaign import Campaign
from ratchet.config.schema import Config, Tier
from ratchet.errors import named
from ratchet.executors.worktree_executor import T, Trace, TrialExecutor
from ratchet.measure.evaluator import Watch
from ratchet.measure.resources import CancelCheck
from ratchet.rows.row import Measurement
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.timing import is_timed
from ratchet.rules.trial import RunRequest

# What no other machine can reach. Any other path may be on a network drive.
PER_HOST = ("port ", "socket ", "/tmp/", "/var/tmp/", "/dev/shm/", "/run/")
UNSEEN = (
    "ratchet cannot see here whether they share a path or a port (that takes Linux 5.5 or later, and no `sudo`). If "
    "they do not, set `exclusive = false` on each tier and take a new baseline."
)


class Collisions:
    """For all the threads of one loop. Until its tiers are known to keep apart, a trial has its host to itself."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._known: set[tuple[str, str]] = set()  # hosts, and the tiers that were traced there
        self._meeting: set[str] = set()  # the hosts on which runs meet
        self._across_hosts = False
        self._busy: set[str] = set()
        self._change = threading.Condition()

    def with_executor(
        self,
        executor: TrialExecutor,
        host: str,
        tiers: Sequence[Tier],
        check: CancelCheck,
        trial: Callable[[TrialExecutor], T],
    ) -> T:
        """The turn lasts for the whole trial, since one tier may read what another wrote."""
        wanted = {(host, tier.name) for tier in tiers}
        if host in self._meeting or not wanted <= self._known:
            with self._turn(host, check) as waited:
                if waited and not wanted <= self._known:  # only now is the answer worth whole runs of its own
                    self._learn(executor, host, tiers, {})
                if not wanted <= self._known:
                    result = trial(proof := _TracingExecutor(self._campaign.config, executor))
                    if proof.was_quick:
                        self._learn(executor, host, tiers, proof.traces)
                    return result
                if host in self._meeting:
                    return trial(executor)
        return trial(executor)

    @contextmanager
    def _turn(self, host: str, check: CancelCheck) -> Iterator[bool]:
        waited = False
        with self._change:
            while host in self._busy or (self._across_hosts and self._busy):
                check()
                waited = True
                self._change.wait(0.1)
            self._busy.add(host)
        try:
            yield waited
        finally:
            with self._change:
                self._busy.remove(host)
                self._change.notify_all()

    def _learn(self, executor: TrialExecutor, host: str, tiers: Sequence[Tier], first: dict[str, Trace]) -> None:
        if why := self._reason(executor, tiers, first):
            self._meeting.add(host)
            self._campaign.notify(f"Runs{host and f' on {host}'} take turns: {why}")
        self._known.update((host, tier.name) for tier in tiers)

    def _reason(self, executor: TrialExecutor, tiers: Sequence[Tier], first: dict[str, Trace]) -> str:
        state = self._campaign.state
        tree = (state.validated if tiers[0].deferred else state.checkpoint).tree
        shared: frozenset[str] | None = None
        for ready in (first, {}):  # a second pass tells a fixed name from a temporary file's
            # With the baseline's inputs a run starts from no outputs, so the build is traced too.
            requests = [RunRequest(tree, tier, FIRST_SEED, baseline_inputs=tier is tiers[0]) for tier in tiers]
            traces = [ready.get(request.tier.name) or _trace(executor, request) for request in requests]
            if None in traces:
                return "" if all(tier.exclusive is False for tier in tiers) else UNSEEN
            found = Trace.of_steps(filter(None, traces)).reused
            if not (shared := found if shared is None else shared & found):
                return ""
        names = sorted(shared or ())
        self._across_hosts |= not all(name.startswith(PER_HOST) for name in names)
        return (
            f"every run uses {named(names)}, so workers would score each other's work. To run side by side, have the "
            "evaluator write under its working directory or to a temporary name, and listen on a free port."
        )


def _trace(executor: TrialExecutor, request: RunRequest) -> Trace | None:
    run, trace = executor.trace(request)
    return None if run.failure and request.tier.role == "score" else trace  # the checkpoint need not pass a check


class _TracingExecutor:
    """The proof's first run of each tier serves as the first pass. No run that a verdict rests on is traced."""

    def __init__(self, config: Config, executor: TrialExecutor) -> None:
        self._config, self._executor = config, executor
        self.trace = executor.trace
        self.traces: dict[str, Trace] = {}
        self._cut_short: list[bool] = []

    @property
    def fingerprint(self) -> str:
        return self._executor.fingerprint

    @property
    def was_quick(self) -> bool:
        return bool(self._cut_short) and not any(self._cut_short)

    def measure(
        self, request: RunRequest, watch: Watch | None = None, *, garbled_paths: Sequence[str] = ()
    ) -> Measurement:
        if not garbled_paths:
            return self._executor.measure(request, watch)
        if request.tier.name in self.traces or is_timed(self._config, request.tier):  # tracing slows a run down
            run = self._executor.measure(request, watch, garbled_paths=garbled_paths)
        else:
            run, trace = self._executor.trace(request, watch, garbled_paths=garbled_paths)
            if trace and not run.failure:
                self.traces[request.tier.name] = trace
        self._cut_short.append(run.failure == "stopped_early")
        return run

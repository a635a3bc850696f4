"""Measure trees on seeds that no decision has seen, so that selection cannot have flattered their scores."""

import random
from collections.abc import Sequence
from dataclasses import replace

from ratchet.config.schema import Tier
from ratchet.decision.retries import CheckpointError
from ratchet.executors.in_place import Executor
from ratchet.measure.evaluator import Watch
from ratchet.rows.row import Measurement
from ratchet.rules.comparison import control_run, paired_runs
from ratchet.rules.trial import RunRequest

SEEDS = 5


def fresh_seeds(count: int) -> list[int]:
    # Decisions count their seeds up from a small number.
    return random.SystemRandom().sample(range(1 << 20, 1 << 30), count)


class Reseeded:
    """An executor that runs each seed that the rule asks for as a fresh one. `runs` has the seeds that really ran."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._offset = executor, fresh_seeds(1)[0]
        self.runs: list[Measurement] = []

    @property
    def fingerprint(self) -> str:
        return self._executor.fingerprint

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement:
        self.runs.append(self._executor.measure(replace(request, seed=request.seed + self._offset), watch))
        return replace(self.runs[-1], seed=request.seed)


def measure_in_turn(
    executor: Executor, tier: Tier, trees: Sequence[str], seeds: Sequence[int], borrow_from: str = ""
) -> list[Measurement]:
    """Each tree on each seed, up to the first failure."""
    runs = []
    for request in paired_runs(trees, tier, seeds):
        runs.append(executor.measure(replace(request, borrow_from=borrow_from)))
        if runs[-1].failure:
            break
    return runs


def require_control(executor: Executor, tiers: Sequence[Tier], failed: Measurement, reference: str, name: str) -> None:
    """Raise unless the tree `reference`, which people know by `name`, passes the run that failed."""
    control = failed if failed.tree == reference else executor.measure(control_run(failed, tiers, reference))
    if control.failure:
        raise CheckpointError(name, control)

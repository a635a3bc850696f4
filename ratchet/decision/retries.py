"""Make a crashed run again, and say when its failure is the checkpoint's. `rules/retries.py` has the conditions.

A failure that blames the network or a busy device gets here only after the executor has made that step again.
"""

from collections.abc import Callable, Sequence

from ratchet.errors import RatchetError
from ratchet.rows.row import Measurement
from ratchet.rules.retries import is_worth_a_retry, looks_passing, may_be_the_seed, was_killed
from ratchet.rules.trial import RunRequest

RETRIES = 2


class CheckpointError(RatchetError):
    """The tree to compare with cannot be measured, which is no fault of the candidate."""

    def __init__(self, what: str, run: Measurement, *notes: str) -> None:
        details = "\n".join([*(run.stderr.strip() or run.stdout.strip()).splitlines()[-12:], *notes])
        super().__init__(
            f"{what} failed on the tier `{run.tier}`: {run.cause}. "
            f"Nothing was decided; mend the evaluator or its environment.\n{details}".strip()
        )


def measure_sound_tree(measure: Callable[[RunRequest], Measurement], request: RunRequest) -> Measurement:
    """For a tree that has passed before, so that any crash may be passing."""
    run = measure(request)
    for _ in range(RETRIES):
        if run.failure == "crash" and not looks_passing(run):
            run = measure(request)
    return run


def measure_checkpoint(
    measure: Callable[[RunRequest], Measurement], request: RunRequest, known: Sequence[Measurement] = ()
) -> Measurement:
    """Raise if it fails, unless its `known` runs show that the seed may be why."""
    run = measure_sound_tree(measure, request)
    if run.failure and not may_be_the_seed(run, known):
        raise CheckpointError("The checkpoint itself", run)
    return run


def retry_new_tree(
    run: Measurement,
    again: Callable[[Measurement], Measurement],
    *,
    usual_seconds: float = 0.0,
    has_passed: bool = False,
    flaky: bool = False,
    retries: int = RETRIES,
) -> Measurement:
    """For a tree whose crash is most likely its own bug. `again` is given the failed run, and makes the next.

    `flaky` says that this evaluator has crashed by chance before.
    """
    for tried in range(retries):
        doubted = not tried and (flaky or was_killed(run))
        if is_worth_a_retry(run, usual_seconds, has_passed=has_passed or doubted):
            run = again(run)
    return run

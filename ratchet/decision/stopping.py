"""Make one run of a trial, and end it as soon as the rule has what it needs."""

from collections.abc import Callable
from dataclasses import replace

from ratchet.config.schema import Config
from ratchet.measure.evaluator import Watch
from ratchet.rows.cost import COST, cost_of
from ratchet.rows.progress import Progress
from ratchet.rows.row import Measurement
from ratchet.rules.budget import far_slower_after
from ratchet.rules.early_stop import CurveStop
from ratchet.rules.history import Memory, draw, runs_of
from ratchet.rules.item_stop import ItemStop
from ratchet.rules.item_test import is_itemized, resumed, scale_of
from ratchet.rules.trial import RunRequest, Trial

RunOnce = Callable[[RunRequest, Watch | None], Measurement]

AUDITS = 0.03  # the share of runs that no curve stops, so that slow starters come to light
ENOUGH = "it had given the items that were wanted"


def measure_until_known(
    measure: RunOnce, config: Config, memory: Memory, trial: Trial, request: RunRequest
) -> Measurement:
    theirs = runs_of(trial.earlier + trial.runs, trial.checkpoint, request.tier)
    stops = memory.of(request.tier).stops
    if request.needed:
        run = _measure_some(measure, request)
    elif request.tree not in stops.stopped and (limit := far_slower_after(config, trial, request)):
        says = f"it was far slower than the checkpoint's {theirs[-1].seconds:.3g} s"
        return measure(request, lambda seconds, _: says if seconds > limit else None)
    elif request.may_stop and theirs and _can_resume(config, trial, request, theirs[-1]):
        return _resume(measure, config, trial, request, theirs[-1])
    elif request.may_stop and theirs and request.tree not in stops.stopped:
        run = _measure_unless_losing(measure, config, memory, trial, request, theirs)
    else:
        return measure(request, None)
    return _priced(run, theirs[-1])


def _measure_unless_losing(
    measure: RunOnce, config: Config, memory: Memory, trial: Trial, request: RunRequest, theirs: list[Measurement]
) -> Measurement:
    tier, stops, items = request.tier, memory.of(request.tier).stops, None
    curve = CurveStop(stops.finishes if draw(memory, "curve") >= AUDITS else (), config, tier, theirs)
    decides = tier is [other for other in trial.tiers if other.role == "score"][-1]
    if decides and is_itemized(config, tier, whole := theirs[0]):
        scale = scale_of(whole)
        needed = config.margin_of(tier, whole.score or 0.0) / scale if scale else 0.0
        rate = config.verdict.false_keep_rate
        items = ItemStop(stops.items, whole.items or {}, config.sign_of(tier), rate, needed, request.tree)
        request = replace(request, order=items.order)
    return measure(request, lambda _seconds, now: curve.reason(now) or (items.reason(now.items) if items else None))


def _measure_some(measure: RunOnce, request: RunRequest) -> Measurement:
    """Items beyond those asked for are left out: they are the quick ones, which is no fair sample."""
    wanted = set(request.order[: request.among])

    def enough(_seconds: float, progress: Progress) -> str | None:
        return ENOUGH if len(wanted & progress.items.keys()) >= request.needed else None

    run = measure(request, enough)
    if run.failure != "stopped_early" or not run.cause.endswith(ENOUGH):
        return run
    items = {item: value for item, value in (run.items or {}).items() if item in wanted}
    return replace(run, failure=None, cause="", partial=True, items=items, exit_code=None)


def _can_resume(config: Config, trial: Trial, request: RunRequest, checkpoint: Measurement) -> bool:
    """Ratchet can add up a mean and the seconds, but no other metric that a guard may need."""
    stopped, guards = trial.stopped, (*config.guard, *request.tier.guard)
    if not stopped or (stopped.tier, stopped.seed) != (request.tier.name, request.seed):
        return False
    unfinished = (stopped.items or {}).keys() < (checkpoint.items or {}).keys()
    return unfinished and bool(scale_of(checkpoint)) and all(guard.metric == "wall_seconds" for guard in guards)


def _resume(
    measure: RunOnce, config: Config, trial: Trial, request: RunRequest, checkpoint: Measurement
) -> Measurement:
    assert trial.stopped
    known = trial.stopped.items or {}
    rest = [item for item in checkpoint.items or () if item not in known]
    run = _measure_some(measure, replace(request, order=(*rest, *known), needed=len(rest), among=len(rest)))
    return resumed(config, request.tier, trial.stopped, _priced(run, checkpoint), checkpoint) if run.partial else run


def _priced(run: Measurement, whole: Measurement) -> Measurement:
    """An evaluator that gives its cost only at the end is charged its share of the checkpoint's."""
    cost = cost_of([whole])
    if run.score is not None or cost_of([run]) or not (run.items and whole.items and cost):
        return run
    return replace(run, metrics={**run.metrics, COST: round(cost * len(run.items) / len(whole.items), 9)})

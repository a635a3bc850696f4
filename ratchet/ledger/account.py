"""The one account of a campaign. `status`, `brief`, the pull request and the dashboard all show it.

It reads a fixed number of rows, whatever the ledger's size.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ratchet.config.schema import Config, Tier
from ratchet.ledger import totals
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import State, less_unjudged, series_summary
from ratchet.ledger.totals import Fate
from ratchet.rows.details import Finalize, typed
from ratchet.rows.row import Gain, Row
from ratchet.rules.comparison import compare
from ratchet.rules.timing import is_about_speed
from ratchet.rules.trial import Audit
from ratchet.text.clean import head_line
from ratchet.text.percent import percent_of
from ratchet.text.summaries import status_after
from ratchet.value_type import value_type

LARGEST = 5
_FATES = {fate: f"removed by {fate}" for fate in totals.REMOVED} | {
    totals.REPLACED: "kept again in a later row",
    totals.TAKEN: "taken in upstream",
    totals.EARLIER: "before this total",
}
_EVENTS_READ = 64  # of `finalize`, which writes a row for each keep before the one with its total


@value_type()
class Keep:
    id: str
    commit: str
    description: str
    status: str  # what its tiers grant it today
    gain: Gain | None = None
    percent: str = ""
    flags: tuple[str, ...] = ()


class KeepStatus(NamedTuple):
    """What has become of a keep."""

    status: str
    removed: bool
    cause: str  # the id of the row that removed it


@value_type()
class Spent:
    """In all series."""

    runs: int
    evaluator_seconds: float
    proposer_seconds: float
    proposer_usd: float
    tokens: int


@value_type()
class HeldOut:
    """The newest look's verdict. Its scores stay sealed."""

    row: str
    outcome: str  # `certified`, or the row's reason
    current: bool  # whether it was of the checkpoint's files


@value_type()
class Review:
    """What `finalize` made of the checkpoint."""

    row: str
    branch: str
    commits: int
    metric: str
    tier: str
    before: float | None
    after: float | None
    gain: Gain | None
    same_files: bool


@value_type(kw_only=True)
class Account:
    """The series in force. An imported row counts only under `imported`."""

    campaign: str
    branch: str
    series: str
    tier: str  # of the scores: the dearest that `run` waits for and that has measured the checkpoint
    metric: str
    direction: str
    unit: str
    timing: bool
    about_speed: bool  # then runs differ by the clock, and seeds mean nothing
    checkpoint: str
    score: float | None
    baseline: str
    baseline_score: float | None
    validated: str
    total_gain: Gain | None
    fresh_seeds: int = 0  # if `finalize` has measured the total again, on how many
    estimated_gain: Gain | None = None  # the total before that
    unjudged: Gain | None  # what accepted edits did to the score
    noise: float | None
    detectable: float | None
    deterministic: bool
    smoke: bool
    rows: int
    reasons: dict[str, int]
    tried: dict[str, int]  # each candidate once, by how it ended
    errors: int
    kept: int  # on the branch now
    removed: int
    taken: int  # upstream has their change, so a sync moved them out of the total
    earlier: int  # kept before an `accept` that started the total again
    accepted: int
    queued: int
    shifts: int
    keeps: tuple[Keep, ...]  # the newest, oldest first
    largest: tuple[Keep, ...]
    surrogates: tuple[Audit, ...]
    spent: Spent
    evaluator_cost_usd: float
    follows_baseline: bool  # whether another series came before
    held_out: HeldOut | None
    can_certify: bool
    review: Review | None
    imported: dict[str, int]  # by what their own log decided


def account(
    ledger: Ledger, keeps: int = 20, largest: int = LARGEST, shown: Callable[[Row], Row] = lambda row: row
) -> Account:
    """`shown` is applied to each row whose text gets in."""
    with ledger.summed() as summed:
        state, pin = ledger.state, ledger.pin
        assert state and pin
        config, series, sums = pin.config, state.series, summed.sums(state.series)
        known, tier = series_summary(state, config, ledger.earlier), _scored_tier(ledger, state, config)
        metric, validated = config.metric_of(tier), summed.place_of(state.validated.commit)
        baselines = ledger.newest(2, "baseline")
        units = {name: unit for row in baselines[-1:] for run in row.measurements for name, unit in run.units.items()}
        waiting = [one for keep in state.redo for one in summed.fate_of(keep) if one.fate in totals.REMOVED]

        def listed(fates: list[Fate]) -> tuple[Keep, ...]:
            rows = map(shown, ledger.read([one.start for one in fates]))
            return tuple(
                _keep(row, one, _granted(config, one, validated)) for row, one in zip(rows, fates, strict=True)
            )

        now = Account(
            campaign=baselines[-1].campaign,
            branch=state.branch.removeprefix("refs/heads/"),
            series=series,
            tier=tier.name,
            metric=metric,
            direction=config.direction_of(tier),
            unit=config.units.get(metric) or units.get(metric, ""),
            timing=config.is_timing(metric),
            about_speed=is_about_speed(config),
            checkpoint=state.checkpoint.commit,
            baseline=state.baseline.commit,
            validated=state.validated.commit,
            unjudged=state.unjudged,
            rows=len(ledger),
            reasons=state.reasons,
            tried=tried_in(sums),
            removed=int(sum(sums.get(fate, 0) for fate in totals.REMOVED)) - len(waiting),
            queued=summed.kept_above(series, validated) + len(state.redo),
            keeps=listed(summed.keeps(series, totals.KEPT, keeps)[::-1]),
            largest=listed(summed.keeps(series, totals.KEPT, largest, largest=True)),
            spent=_spent(summed.sums(totals.SPENT)),
            follows_baseline=len(baselines) > 1,
            held_out=_held_out(ledger, state),
            can_certify=config.certify is not None,
            review=None,
            imported={status: int(count) for status, count in summed.sums(totals.IMPORTED).items()},
            **_counts(sums, "errors", "shifts", totals.KEPT, totals.TAKEN, totals.EARLIER, totals.ACCEPTED),
            **{name: getattr(known, name) for name in Account.__dataclass_fields__ if hasattr(known, name)},
        )
        return _reviewed(now, ledger, state, config)


def outcomes(ledger: Ledger) -> dict[str, KeepStatus]:
    """Of every keep that the campaign ever made, by its row's id. Unlike the account, this grows with the ledger."""
    with ledger.summed() as summed:
        if not (ledger.state and ledger.pin):
            return {}
        validated, config = summed.place_of(ledger.state.validated.commit), ledger.pin.config
        found = {}
        for one in summed.fates():
            if one.fate == totals.KEPT:
                found[one.id] = KeepStatus(_granted(config, one, validated), False, "")
            elif one.fate in _FATES:
                status = "waits to be judged again" if one.id in ledger.state.redo else _FATES[one.fate]
                found[one.id] = KeepStatus(status, one.fate not in (totals.TAKEN, totals.EARLIER), one.cause)
        return found


def _scored_tier(ledger: Ledger, state: State, config: Config) -> Tier:
    scoring = [tier for tier in config.inline if tier.role == "score"]
    measured = {run.tier for run in ledger.earlier(state.series, state.checkpoint.tree)}
    return ([tier for tier in scoring if tier.name in measured] or scoring)[-1]


def _granted(config: Config, keep: Fate, validated: int) -> str:
    """The status of a keep on the branch, where the keeps up to the place `validated` have passed every tier."""
    return status_after(config, config.inline[-1] if keep.place > validated else config.tier[-1])


def tried_in(sums: dict[str, float]) -> dict[str, int]:
    """The commonest end first."""
    found = [(name.removeprefix("tried "), int(count)) for name, count in sums.items() if name.startswith("tried ")]
    return dict(sorted(found, key=lambda pair: -pair[1]))


def _counts(sums: dict[str, float], *names: str) -> dict[str, Any]:
    return {name: int(sums.get(name, 0)) for name in names}


def _keep(row: Row, fate: Fate, status: str) -> Keep:
    subject = head_line(row.description.strip().partition("\n")[0], 200) or "Keep a candidate"
    return Keep(row.id, fate.commit, subject, status, row.gain, percent_of(row), row.flags)


def _spent(sums: dict[str, float]) -> Spent:
    runs, seconds, thinking, money, tokens = (
        round(sums.get(name, 0.0), 9) for name in ("runs", "seconds", "agent_seconds", "cost_usd", "tokens")
    )
    return Spent(int(runs), seconds, thinking, money, int(tokens))


def _held_out(ledger: Ledger, state: State) -> HeldOut | None:
    for row in ledger.newest(1, "certify", series=state.series):
        return HeldOut(row.id, row.status or row.reason or "", row.tree == state.checkpoint.tree)
    return None


def _reviewed(now: Account, ledger: Ledger, state: State, config: Config) -> Account:
    """Runs that picked nothing are the better measure of the total, for as long as they are of its two ends."""
    start, tip = state.baseline.tree, state.checkpoint.tree
    for row in reversed(ledger.newest(_EVENTS_READ, "finalize", series=state.series) if start != tip else []):
        details = typed(row, Finalize)
        if "branch" in details and {start, tip} <= {run.tree for run in row.measurements}:
            scores = row.metric or "", row.tier or "", row.checkpoint_score, row.score, row.gain
            now = replace(now, review=Review(row.id, details["branch"], len(details["rows"]), *scores, row.tree == tip))
            if row.tier != now.tier:  # a deferred tier has a scale of its own
                return now
            found = compare(row.measurements, start, tip, config.sign_of(config.final))
            now = replace(now, estimated_gain=now.total_gain, total_gain=less_unjudged(found.gain, state.unjudged))
            return replace(now, baseline_score=found.before, score=found.after, fresh_seeds=found.seeds, smoke=False)
    return now

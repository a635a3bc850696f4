"""The total at the top of a pull request's body, checked against the keeps that it sums up."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from ratchet.rows.details import Finalize, typed
from ratchet.rows.row import Gain, Row
from ratchet.text.summaries import gain_text, number
from ratchet.value_type import value_type
from ratchet.verify.claims import Claim

_FIGURE = r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_TOTAL = re.compile(
    r"^(?:\*\*(?:(?P<percent>\d{1,20}(?:\.\d+)?)% )?[^*]*\*\* )?"
    rf"`.*` on the tier `(?P<tier>.*)`, over (?P<keeps>\d{{1,9}}) kept .* baseline: "
    rf"\*\*(?P<before>{_FIGURE}) → (?P<after>{_FIGURE})\*\*"
    rf"(?:, gain (?P<gain>{_FIGURE})(?:, 95% interval (?P<low>{_FIGURE}) to (?P<high>{_FIGURE}))?)?",
    re.MULTILINE,
)


@value_type()
class StatedTotal:
    tier: str
    keeps: int
    before: float
    after: float
    gain: Gain | None
    fresh_seeds: int
    percent: float | None
    drifted: bool  # the body owns that its two scores are not comparable
    scaled: bool  # it is a timing, at the speed that the machine had at the baseline

    def __str__(self) -> str:
        return _result(self.before, self.after, self.gain)


def stated_total(text: str) -> StatedTotal | None:
    if not (found := _TOTAL.search(text)):
        return None
    gain = Gain(*(float(found[part] or found["gain"]) for part in ("gain", "low", "high"))) if found["gain"] else None
    seeds = re.search(r"^Both ends were measured (?:on )?(\d{1,9}) (?:fresh seeds|more times)", text, re.MULTILINE)
    drifted = bool(re.search("^The (two scores were measured at different times|scores differ by)", text, re.MULTILINE))
    before, after = float(found["before"]), float(found["after"])
    percent, fresh = float(found["percent"]) if found["percent"] else None, int(seeds[1]) if seeds else 0
    scaled = bool(re.search("^The score is scaled to the machine", text, re.MULTILINE))
    return StatedTotal(found["tier"], int(found["keeps"]), before, after, gain, fresh, percent, drifted, scaled)


def misstated(said: StatedTotal, series: Sequence[Claim], rows: Iterable[Row], *, accepted: bool) -> Iterator[str]:
    """`series` is the keeps of the last series in the range. What was `accepted` may be a part of the two scores."""
    first, last = series[0], series[-1]
    whole = first.checkpoint == first.baseline
    if said.keeps < len(series) or (whole and said.keeps > len(series)):
        yield f"its result is over {said.keeps} keeps, but the range has {len(series)}; write the report again"
    elif reviews := _reviews(said, last, rows):
        true = [_result(row.checkpoint_score, row.score, row.gain) for row in reviews]
        if str(said) not in true:
            yield f"it gives the result as {said}, but the row {reviews[-1].id} has {true[-1]}"
    elif _at_odds(said, accepted):
        yield f"it gives the result as {said}, and these figures do not fit each other"
    elif not accepted and _comparable(said, series) and first.before is not None and last.after is not None:
        exact = all(claim.exact for claim in series) and (not said.gain or said.gain.low == said.gain.high)
        ends = _result(first.before, last.after, None)
        before = first.before if said.drifted else said.before  # no commit has the score from before a shift
        if exact and not said.fresh_seeds and ends != _result(before, said.after, None):
            yield f"it gives the result as {said}, but the commits have {ends}"
        elif (least := _least(said)) > (most := _most(said, series, abs(last.after - first.before))):
            yield f"it gives a gain of at least {least:.4g} ({said}), but the commits ({ends}) allow {most:.4g} at most"
    if _misstates_percent(said):
        yield f"it gives the result as {said}, which is not {said.percent:g}%"


def checkable(said: StatedTotal | None, series: Sequence[Claim], rows: Iterable[Row], *, accepted: bool) -> bool:
    return bool(said and series and ((not accepted and _comparable(said, series)) or _reviews(said, series[-1], rows)))


def _comparable(said: StatedTotal, series: Sequence[Claim]) -> bool:
    """Trailers have no scores of a deferred tier, and none of the keeps before the range."""
    return series[0].checkpoint == series[0].baseline and all(claim.tier == said.tier for claim in series)


def _reviews(said: StatedTotal, last: Claim, rows: Iterable[Row]) -> list[Row]:
    """The rows in which `finalize` measured these files on fresh seeds, if the body says that it did."""
    ours = (row for row in rows if said.fresh_seeds and (row.series, row.tree) == (last.series, last.tree))
    return [row for row in ours if row.decision == "finalize" and typed(row, Finalize).get("seeds") == said.fresh_seeds]


def _misstates_percent(said: StatedTotal) -> bool:
    """A percentage is printed with two digits or more."""
    if said.percent is None or said.gain is None:
        return False
    return not math.isclose(said.percent * said.before, 100 * abs(said.gain.estimate), rel_tol=0.06)


def _at_odds(said: StatedTotal, accepted: bool) -> bool:
    """An interval is centred on its estimate, and holds the distance between the two scores."""
    if (gain := said.gain) is None:
        return False
    slack = _rounding(said)
    moved = math.copysign(said.after - said.before, gain.estimate)
    centred = abs(gain.low + gain.high - 2 * gain.estimate) <= 2 * slack
    return not centred or not (said.drifted or (gain.low - slack <= moved and (accepted or moved <= gain.high + slack)))


def _least(said: StatedTotal) -> float:
    return (said.gain.low if said.gain else abs(said.after - said.before)) - _rounding(said)


def _most(said: StatedTotal, series: Sequence[Claim], end_to_end: float) -> float:
    """Selection flatters each keep, so a true total seldom reaches their sum, and the sum's own error is allowed."""
    gains = [claim.gain for claim in series if claim.gain]
    most = max(end_to_end, sum(gain.estimate for gain in gains))
    most += math.hypot(*(gain.high - gain.estimate for gain in gains))
    if len(gains) < len(series) and said.gain:
        # A rebuilt keep has one run and no interval. This is at least four times the noise of such a run.
        most += (said.gain.high - said.gain.low) * math.sqrt(said.fresh_seeds or 1)
    # Keeps that were timed on a faster machine saved fewer seconds for the same share.
    speeds = [abs(said.before / claim.before) for claim in series if said.scaled and claim.before]
    return most * max([1.0, *speeds])


def _rounding(said: StatedTotal) -> float:
    """A gain and its bounds are printed with three digits or more, and scores with seven."""
    ends = (abs(said.gain.low), abs(said.gain.high)) if said.gain else (0.0,)
    return 0.006 * max(ends) + 1e-6 * max(abs(said.before), abs(said.after))


def _result(before: float | None, after: float | None, gain: Gain | None) -> str:
    return f"{number(before)} → {number(after)}" + (f", gain {gain_text(gain)}" if gain else "")

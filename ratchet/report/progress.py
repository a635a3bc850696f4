"""The progress chart as data: the HTML page and the SVG draw the same points, steps, range and labels."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from ratchet.ledger.account import Account
from ratchet.report.levels import NOISES, SHIFT, Scale, Seen, deciding_scale, measured
from ratchet.rows.details import Import, typed
from ratchet.rows.row import Row
from ratchet.text.clean import one_line
from ratchet.value_type import value_type

WIDTH, HEIGHT = 900, 330  # of the plotting area, in pixels, for which the labels are placed
LETTER, LINE = 6.9, 15
MOST_LABELS = 8
PLACES = (("end", -8, 4), ("end", -2, 14), ("start", 2, 16), ("start", 8, -11))  # toward the better side

Mark = Literal["baseline", "keep", "removed", "event", "discard", "surrogate", "beyond", "failed"]
NAMES: dict[Mark, str] = {
    "baseline": "baseline",
    "keep": "kept",
    "removed": "kept, then removed",
    "event": "branch moved",
    "discard": "discarded",
    "surrogate": "lost on a cheap tier",
    "beyond": "off the scale",
    "failed": "no score",
}
_BREAKS = {
    SHIFT: "Where the machine shifted, the same code scored differently from before. That step is no keep's gain.",
    "sync": "At a `sync` the keeps were measured again on a new base. That step is no keep's gain.",
    "accept": "At an `accept` a person took a change in without a verdict. That step is no keep's gain.",
    "resume": "At a `resume` the checkpoint was measured again in another clone. That step is no keep's gain.",
}


@value_type()
class ChartPoint:
    x: int
    y: float  # where it is drawn, which for `surrogate`, `beyond` and `failed` is not its score
    mark: Mark
    id: str


@value_type()
class ChartLevel:
    """The checkpoint's score from `x` to `until`, and the noise of one run."""

    x: float
    until: float
    y: float
    noise: float
    joined: bool  # false after a break


@value_type()
class Label:
    x: int
    y: float
    text: str
    anchor: str  # which end of the text is at the offset: "start" or "end"
    dx: int  # pixels from the point
    dy: int


@value_type()
class ProgressChart:
    metric: str
    direction: str
    imported: int  # how many of the points are unverified history
    low: float
    high: float
    points: list[ChartPoint]
    steps: list[ChartLevel]
    labels: list[Label]
    breaks: list[tuple[float, str]]  # where scores stop being comparable, and why
    notes: list[str]


def outcome(row: Row) -> str:
    """The row's decision, or what an imported row's own log decided."""
    return typed(row, Import)["status"] if row.decision == "import" else row.decision


def progress(
    rows: Sequence[Row], metric: str, direction: str, now: Account | None = None, removed: Collection[str] = ()
) -> list[ProgressChart]:
    """A chart for each metric that the rows were decided by, the one to show first in front.

    `metric` and `direction` are for rows that name none. The series in force is drawn on the account's scale.
    """
    groups: dict[tuple[str, str], list[Seen]] = defaultdict(list)
    series: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        if row.decision == "import":
            moved = outcome(row) in ("keep", "baseline") and row.score is not None
            seen = Seen(row, row.score, row.score if moved else row.checkpoint_score)
            groups[row.metric or metric, row.direction or direction].append(seen)
        else:
            series[row.id if row.decision == "baseline" else row.series].append(row)
    newest = metric, direction
    for id_, members in series.items():
        scale = Scale(now.tier, now.metric, now.direction) if now and id_ == now.series else deciding_scale(members)
        newest = scale.metric or metric, scale.direction or direction
        groups[newest] += measured(members, scale)
    charts = [_chart(*key, seen, now, removed) for key, seen in (groups or {newest: []}).items()]
    return sorted(charts, key=lambda chart: (len(chart.points) < 2, (chart.metric, chart.direction) != newest))


def _chart(
    metric: str, direction: str, seen: Sequence[Seen], now: Account | None, removed: Collection[str]
) -> ProgressChart:
    steps, breaks = _steps(seen)
    if now and now.score is not None and steps and seen[-1].row.series == now.series and len(seen) > 1:
        # The line ends at the account's score, which later runs of the checkpoint have refined.
        if math.isclose(steps[-1].y, now.score, abs_tol=NOISES * steps[-1].noise):
            steps[-1] = replace(steps[-1], y=now.score)
        elif seen[-1].row.decision != "import":
            steps.append(ChartLevel(len(seen) - 0.75, len(seen) - 0.5, now.score, steps[-1].noise, joined=False))
    low, high = _range(seen, steps)
    inset = (high - low) * 0.025
    points = []
    for x, one in enumerate(seen):
        mark: Mark = "removed" if one.row.id in removed else _mark(one.row)
        if one.score is None:
            y, mark = high - inset if direction == "minimize" else low + inset, mark if one.row.commit else "failed"
        elif not low + inset <= one.score <= high - inset:
            y, mark = min(max(one.score, low + inset), high - inset), mark if one.row.commit else "beyond"
        else:
            y, mark = one.score, "surrogate" if one.surrogate else mark
        points.append(ChartPoint(x, y, mark, one.row.id))
    imported = sum(one.row.decision == "import" for one in seen)
    labels = _labels(seen, points, low, high, 1 if direction == "minimize" else -1)
    notes = [_BREAKS[cause] for cause in dict.fromkeys(cause for _, cause in breaks) if cause in _BREAKS]
    return ProgressChart(metric, direction, imported, low, high, points, steps, labels, breaks, notes)


def _mark(row: Row) -> Mark:
    kind = outcome(row)
    return "keep" if kind == "keep" else "baseline" if kind == "baseline" else "event" if row.commit else "discard"


def _steps(seen: Sequence[Seen]) -> tuple[list[ChartLevel], list[tuple[float, str]]]:
    steps: list[ChartLevel] = []
    breaks: list[tuple[float, str]] = []
    segment, fresh = None, True
    # The last estimate of a series' noise is its best one.
    scaled = (one.row for one in seen if not one.surrogate and one.row.decision != "promote")
    noises = {row.series: row.noise for row in scaled if row.noise is not None}
    for x, one in enumerate(seen):
        row = one.row
        here = typed(row, Import)["segment"] if row.decision == "import" else row.series
        cause = one.cause or ("new log" if row.decision == "import" else "new baseline") * (here != segment)
        fresh, segment, noise = fresh or bool(cause), here, 0.0 if row.decision == "import" else noises.get(here, 0.0)
        breaks += [(x - 0.5, cause)] * bool(cause and x)
        if steps and not (fresh and not one.cause):
            steps[-1] = replace(steps[-1], until=x - 0.5 * fresh)
        if one.resumes is not None:
            steps.append(ChartLevel(x - 0.5, x, one.resumes, noise, joined=False))
            fresh = False
        if one.level is not None and (fresh or one.level != steps[-1].y):
            steps.append(ChartLevel(x, x, one.level, noise, not fresh))
            fresh = False
    return steps, breaks


def _range(seen: Sequence[Seen], steps: Sequence[ChartLevel]) -> tuple[float, float]:
    """Room for the whole step line and most candidates, so that one wild score cannot flatten the rest."""
    scores = [one.score for one in seen if one.score is not None]
    line = [step.y + side * step.noise for step in steps for side in (-1, 1)] or scores or [0.0]
    low, high = min(line), max(line)
    away = sorted(max(low - score, score - high) for score in scores if not low <= score <= high)
    typical = away[len(away) // 2] if away else 0.0
    reach = (high - low) / 2 if 2 * len(away) < len(scores) and high > low else max((high - low) / 2, 3 * typical)
    shown = [low, high, *(score for score in scores if low - reach <= score <= high + reach)]
    margin = (max(shown) - min(shown)) * 0.1 or abs(low) * 0.05 or 1.0
    return min(shown) - margin, max(shown) + margin


def _labels(seen: Sequence[Seen], points: Sequence[ChartPoint], low: float, high: float, down: int) -> list[Label]:
    """The largest keeps first, each where it covers no other label and no other keep."""

    def pixels(point: ChartPoint) -> tuple[float, float]:
        return WIDTH * (point.x + 0.5) / len(points), HEIGHT * (high - point.y) / (high - low)

    def size(point: ChartPoint) -> float:
        before = seen[point.x].row.checkpoint_score
        return 0.0 if before is None else down * (before - point.y)

    keeps = sorted((point for point in points if point.mark == "keep"), key=size, reverse=True)
    taken = [(x - 3, x + 3, y) for x, y in map(pixels, keeps)]
    dots = [pixels(point) for point in points[:: 1 + len(points) // 1000]]
    for (_, top), (x, bottom) in pairwise(map(pixels, sorted(keeps, key=lambda point: point.x))):
        dots += [(x, on) for on in range(int(min(top, bottom)) + 6, int(max(top, bottom)), 2)]  # the line's risers
    labels: list[Label] = []
    for point in keeps[: 4 * MOST_LABELS]:
        text = one_line(seen[point.x].row.description, 38)
        width, (x, y) = LETTER * len(text), pixels(point)
        free = []
        for anchor, dx, dy in PLACES:
            left, middle = x + dx - width * (anchor == "end"), y + dy * down
            right = left + width
            inside = left > 2 and right < WIDTH and LINE / 2 < middle < HEIGHT - LINE / 2
            if inside and not any(left < to and right > at and abs(middle - on) < LINE - 2 for at, to, on in taken):
                covered = sum(left < at < right and abs(middle - on) < LINE / 2 for at, on in dots)
                free.append(
                    (covered, (left - 8, right + 8, middle), Label(point.x, point.y, text, anchor, dx, dy * down))
                )
        if free:
            _, box, label = min(free, key=lambda place: place[0])
            taken.append(box)
            labels.append(label)
    return labels[:MOST_LABELS]

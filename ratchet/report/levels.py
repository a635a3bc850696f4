"""Follow the checkpoint's score through one series' rows, on one scale."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ratchet.report.panels import candidates
from ratchet.rows.details import Carried, typed
from ratchet.rows.row import Row
from ratchet.value_type import value_type

SHIFT = "the machine shifted"
NOISES = 4  # a checkpoint that is measured this far from its level has moved


class Scale(NamedTuple):
    tier: str | None
    metric: str | None
    direction: str | None


@value_type()
class Seen:
    row: Row
    score: float | None
    level: float | None  # the checkpoint's score after this row
    surrogate: bool = False
    cause: str = ""  # why the line breaks here
    resumes: float | None = None  # the level after the break, and before this row


def deciding_scale(rows: Sequence[Row]) -> Scale:
    """That of the tier which decided the keeps."""
    scored = [row for row in rows if row.score is not None and row.decision in ("baseline", "keep", "discard")]
    deciding = [row for row in scored if row.decision == "keep"] or scored
    scales = Counter(Scale(row.tier, row.metric, row.direction) for row in deciding)
    return scales.most_common(1)[0][0] if scales else Scale(None, None, None)


def measured(rows: Sequence[Row], scale: Scale) -> Iterator[Seen]:
    """The candidates, and the events that moved the checkpoint."""
    tried = {row.id for row in candidates(rows)}
    drawn = [row for row in rows if row.id in tried or row.commit or row.decision == "baseline"]
    levels: dict[str | None, float] = {}
    for row in drawn:
        if row.tier == scale.tier and row.decision not in ("child", "promote"):
            for commit, score in ((row.checkpoint, row.checkpoint_score), (row.commit, row.score)):
                if commit and score is not None:
                    levels.setdefault(commit, score)
    # A worker's row names the checkpoint that it started from, which may be an old one by now.
    now: str | None = None
    past: set[str | None] = set()
    for row in drawn:
        cause, resumes = "", None
        if "standing" in typed(row, Carried):
            cause = row.decision
            if row.score is not None and row.tier == scale.tier:
                levels[row.commit] = row.score
        elif row.tier == scale.tier and row.checkpoint == now and (moved := _shift(row, levels.get(now))):
            levels |= {commit: levels[commit] + moved for commit in past if commit in levels}
            cause, resumes = SHIFT, levels[now]
        now = row.commit or now
        past.add(now)
        level, start = levels.get(now or row.checkpoint), levels.get(row.checkpoint)
        if row.id not in tried and row.decision != "baseline":
            yield Seen(row, level, level, cause=cause)
        elif row.tier == scale.tier or row.score is None:
            yield Seen(row, row.score, level, cause=cause, resumes=resumes)
        elif row.commit or start is None:
            yield Seen(row, level if row.commit else None, level)
        else:
            # A cheap tier has a scale of its own, so only the distance from the checkpoint carries over.
            same = row.metric == scale.metric and row.checkpoint_score is not None
            yield Seen(row, start + row.score - (row.checkpoint_score or 0) if same else None, level, surrogate=True)


def _shift(row: Row, level: float | None) -> float:
    """How far the checkpoint had moved by itself. Under a keep it would be drawn as that keep's gain."""
    if level is None or row.checkpoint_score is None or row.decision not in ("keep", "discard"):
        return 0.0
    near = math.isclose(level, row.checkpoint_score, abs_tol=NOISES * (row.noise or 0))
    return row.checkpoint_score - level if "shift" in row.flags or (row.commit and not near) else 0.0

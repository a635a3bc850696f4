"""The verdicts so far, in the form that a proposer gets them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from ratchet.proposers.base import Attempt
from ratchet.rows.details import Outage, Proposed, typed
from ratchet.rows.row import Row

HISTORY = 1000


class Attempts:
    def __init__(self) -> None:
        self.newest: deque[Attempt] = deque(maxlen=HISTORY)

    def note(self, rows: Iterable[Row], series: str | None) -> None:
        for row in rows:
            if caught := typed(row, Outage).get("caught"):
                self.newest = deque((one for one in self.newest if one.id not in caught), HISTORY)
            if row.decision in ("keep", "discard") and row.reason != "lost_in_batch" and row.series == series:
                self.newest.append(_attempt(row))


def _attempt(row: Row) -> Attempt:
    said = typed(row, Proposed)
    outcome = row.decision, row.reason, row.tier, row.score
    params = said.get("params", {}), said.get("params_before", {})
    gain = row.gain.estimate if row.gain and row.decision == "keep" else 0.0
    attempt = Attempt(row.id, row.description[:200], *outcome, *params, model=said.get("model", ""))
    return replace(attempt, gain=gain, cost_usd=said.get("cost_usd"), tokens=said.get("tokens"))

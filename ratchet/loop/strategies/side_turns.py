"""On a plateau, have some turns build on a row other than the checkpoint's. What they make must still beat that."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ratchet.loop.brief import WINDOW, is_comment
from ratchet.loop.limits import telling_turns
from ratchet.loop.session import Session
from ratchet.loop.strategies.base import Lineage, Propose
from ratchet.rows.details import Proposed, typed
from ratchet.rows.row import Row
from ratchet.rules.lineages import Start, is_side_turn, pick
from ratchet.text.clean import head_line
from ratchet.text.summaries import has_clear_lead, short_gain_text

EARLIER_KEEPS = 3
ASKS = {
    "near_miss": "It came close (gain {gain}). Take it further.",
    "bold_loss": "It lost (gain {gain}), but may need a second step, such as settings that suit it. Make that step.",
    "earlier_keep": "It is an earlier checkpoint, without the keeps that followed. Go another way from it.",
}


class SideTurns:
    def __init__(self, session: Session) -> None:
        self._session, self._campaign = session, session.campaign
        self._sizes: dict[str, int] = {}  # of losers' patches, by row

    def instead_of(self, step: Propose) -> Propose:
        """The same step, unless a side turn is due. A proposer that reads no brief cannot be told of one."""
        session, share = self._session, self._session.loop.side_share
        if not (share and getattr(step.proposer, "reads_brief", True)):
            return step
        rows = telling_turns(self._campaign.ledger, WINDOW)[::-1]
        rows = list(itertools.takewhile(self._is_on_plateau, rows))
        under_way = [turn.lineage["parent_row"] for turn in session.pending.values() if turn.lineage]
        stuck = list(itertools.takewhile(lambda row: not _leads_clearly(row), rows))
        # A side turn has a run to itself, so the edits that shared one count once.
        losses = {typed(row, Proposed).get("batch", row.id) for row in stuck if row.decision == "discard"}
        if not is_side_turn(len(losses), len(_parents(stuck) + under_way), share):
            return step
        parents = _parents(rows) + under_way
        keeps = list(self._earlier_keeps())
        starts = [Start(row.id, "earlier_keep", n) for n, row in enumerate(reversed(keeps))]
        if not (start := pick([*starts, *self._losers(rows, keeps)], parents)):
            return step
        row = next(row for row in (*rows, *keeps) if row.id == start.row)
        ask = ASKS["near_miss" if start.climbed else start.kind].format(gain=short_gain_text(row.gain))
        preface = (
            f"\n## This turn starts from another tree\nThe files are those of the row {row.id}: "
            f"{head_line(row.description, 160)}\n{ask} The whole is kept only if it beats the checkpoint.\n"
        )
        lineage = Lineage(row.id, row.commit or row.candidate or row.checkpoint or "", row.tree or "", start.kind)
        return replace(step, preface=preface, lineage=lineage)

    def _is_on_plateau(self, row: Row) -> bool:
        return row.decision != "keep" and row.series == self._campaign.state.series

    def _earlier_keeps(self) -> Iterator[Row]:
        """Newest first, as far as only keeps lie between: what a person took out or accepted stays so."""
        state = self._campaign.state
        rows = self._campaign.ledger.newest(EARLIER_KEEPS + 1, "baseline", "keep", series=state.series)[::-1]
        if rows and rows[0].commit == state.checkpoint.commit:
            for later, row in itertools.pairwise(rows):
                if later.checkpoint != (row.commit or row.checkpoint):
                    return
                yield row

    def _losers(self, rows: Sequence[Row], keeps: Sequence[Row]) -> Iterator[Start]:
        """Those that ran to a score against today's checkpoint."""
        campaign = self._campaign
        gains = {row.id: row.gain.estimate for row in rows if row.gain}
        given_up = itertools.accumulate(row.gain.estimate if row.gain else 0 for row in self._later_keeps(len(keeps)))
        gains |= {row.id: -gain for row, gain in zip(keeps, given_up, strict=False)}
        for row in rows:
            if row.reason not in ("no_gain", "inconclusive") or not row.gain or not row.gain.estimate:
                continue
            if row.checkpoint_tree != campaign.state.checkpoint.tree or not self._size(row):
                continue
            said, gain = typed(row, Proposed), row.gain.estimate
            if "lineage" in said:
                if gain > gains.get(said["parent_row"], gain) + (row.noise or 0):
                    yield Start(row.id, said["lineage"], gain, climbed=True)
            elif gain > 0:
                yield Start(row.id, "near_miss", gain)
            elif row.gain.high < 0:
                yield Start(row.id, "bold_loss", self._size(row))

    def _later_keeps(self, count: int) -> list[Row]:
        return self._campaign.ledger.newest(count, "keep")[::-1]

    def _size(self, row: Row) -> int:
        """The lines that it changed; 0 for comments, and for a candidate that is in another clone."""
        if row.id not in self._sizes:
            git, patch = self._campaign.git, ""
            if row.candidate and git.lookup(row.candidate) and not is_comment(git, row):
                patch = git.patch(row.checkpoint or "", row.candidate)
            self._sizes[row.id] = patch.count("\n+") + patch.count("\n-")
        return self._sizes[row.id]


def _parents(rows: Sequence[Row]) -> list[str]:
    return [said["parent_row"] for row in rows if "lineage" in (said := typed(row, Proposed))]


def _leads_clearly(row: Row) -> bool:
    """While such edits gather to be tested together, the search is not stuck."""
    return has_clear_lead(row) and not _parents([row])

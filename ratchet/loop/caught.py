"""The edits that an outage has left without a verdict, and that are to be judged again."""

import itertools

from ratchet.ledger.ledger import Ledger
from ratchet.loop import limits
from ratchet.loop.attempts import HISTORY
from ratchet.loop.outage import FAILURES
from ratchet.loop.pending import turns_in
from ratchet.loop.session import Session
from ratchet.rows.details import Outage
from ratchet.rows.row import Row
from ratchet.text.redact import Scrubber

MOST_CAUGHT = 20


def note_outage(session: Session, error: Exception, turns: list[str]) -> str:
    """These turns' edits are to be judged again. Return what to tell people."""
    campaign, recent = session.campaign, limits.telling_turns(session.campaign.ledger, MOST_CAUGHT)
    # The outage may have begun before this process did.
    ran = (row for row in reversed(recent) if row.measurements and row.series == campaign.state.series)
    failed = itertools.takewhile(lambda row: all(run.failure for run in row.measurements), ran)
    turns = [*(turn for row in list(failed)[::-1] for turn in turns_in(row) if turn), *turns]
    new = [turn for turn in dict.fromkeys(turns) if turn not in session.saved.caught]
    says = f"The evaluator is down. {Scrubber(campaign.root).text(str(error))}"
    if new:
        session.saved.caught += new
        session.save()
        blamed = [
            row.id for turn in new if (row := _row_of(session.campaign.ledger, turn)) and row.decision == "discard"
        ]
        details = {**session.details(), **Outage(caught=list(dict.fromkeys(blamed)))}
        campaign.ledger.append([campaign.row("note", reason="evaluator_down", summary=says, details=details)])
        session.catch_up()
    return says.partition(" Nothing was decided")[0]


def next_caught(session: Session) -> Row | None:
    """The row of an edit that an outage left without a verdict. It is given once."""
    for turn in [turn for turn in session.saved.caught if turn not in session.pending]:
        row = _row_of(session.campaign.ledger, turn)
        session.saved.caught = [
            one for one in session.saved.caught if one != turn and not (row and one in turns_in(row))
        ]
        if row and row.changed_paths and row.reason in ("interrupted", "killed", *FAILURES):
            return row
    return None


def _row_of(ledger: Ledger, turn: str) -> Row | None:
    rows = ledger.newest(HISTORY, *limits.TURNS)
    return next((row for row in rows if turn in turns_in(row)), None)

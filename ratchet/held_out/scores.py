"""Held-out scores lie in a blob beside the ledger, where neither `grep` nor `git log --all` comes upon them."""

import os
from dataclasses import replace

from ratchet import codec
from ratchet.git.repository import Git
from ratchet.git.values import Move
from ratchet.ledger.ledger import parse_row
from ratchet.rows.details import HeldOutCheck, typed
from ratchet.rows.row import Row


def sealed(git: Git, row: Row) -> tuple[Row, Move]:
    """A `certify` row with only its verdict, and the move that keeps the whole of it."""
    summary = f"The held-out scores are sealed; a person can read them with `ratchet show {row.id}`."
    whole = typed(row, HeldOutCheck)
    details = HeldOutCheck(
        held_out=whole["held_out"],
        look=whole["look"],
        max_looks=whole["max_looks"],
        look_id=whole["look_id"],
        sealed=True,
    )
    bare = replace(
        row, summary=summary, score=None, checkpoint_score=None, gain=None, measurements=(), details={**details}
    )
    return bare, Move(_ref(row), git.blob(codec.encode(row)))


def unsealed(git: Git, row: Row) -> Row:
    """The whole row, unless a loop's agent asks or this clone has only the verdict."""
    readable = typed(row, HeldOutCheck).get("sealed") and "RATCHET_BRIEF" not in os.environ
    if readable and git.lookup(_ref(row)):
        return parse_row(git.read(_ref(row)))
    return row


def _ref(row: Row) -> str:
    return f"refs/ratchet/{row.campaign}/sealed/{row.id}"

"""After a kill, a signal or an error: give each turn that was cut short its one row, and clear away what it left."""

import shutil
from pathlib import Path
from typing import Any

from ratchet import codec
from ratchet.ledger.replay import State
from ratchet.loop import backups, pending, saved_state
from ratchet.loop.in_place import save_unscored
from ratchet.loop.pending import PendingTurn, Unscored, error_row, is_about
from ratchet.loop.put_back import put_back
from ratchet.loop.saved_state import last_line
from ratchet.loop.session import Session
from ratchet.rows.details import Reset, typed


def recover_pending_turns(session: Session, reason: str, why: str) -> None:
    """No worker may be busy."""
    campaign, folder = session.campaign, session.campaign.folder / pending.FOLDER
    _upgrade(campaign.folder, campaign.state)
    backups.recover(campaign)
    session.catch_up()
    turns = filter(None, (last_line(file, PendingTurn) for file in folder.glob("*.jsonl")))
    for turn in sorted(turns, key=lambda turn: turn.rows):
        try:
            if _recover(session, turn, Unscored(reason, why)):
                reason = "interrupted"  # one kill is one error, however many turns it ended
        finally:
            session.catch_up()
        session.forget(turn)
    shutil.rmtree(folder, ignore_errors=True)
    if (campaign.folder / "workers").exists():
        from ratchet.executors.pool import loop_worktrees

        loop_worktrees(campaign.workspace, campaign.state).remove()


def _recover(session: Session, turn: PendingTurn, unscored: Unscored) -> bool:
    """Whether it had no row yet."""
    campaign = session.campaign
    since = campaign.ledger.newest(max(len(campaign.ledger) - turn.rows, 0))
    decided = any(is_about(row, turn) for row in since)
    ours = ("stop", "reset", "note") if decided else ("stop",)
    # Once a person has worked in the checkout since, what is there is theirs.
    others = [row for row in since if not (row.decision in ours or is_about(row, turn))]
    in_checkout = turn.worker is None and all(
        "spares" in typed(row, Reset) or row.reason == "evaluator_down" for row in others
    )
    why = "Put back after a loop that was cut short"
    if not decided:
        found = None
        if turn.worker is not None:
            from ratchet.loop.in_worktrees import save_after_kill

            found = save_after_kill(campaign, turn, turn.worker)
        elif in_checkout:
            found = save_unscored(campaign, turn)
        unscored = unscored._replace(why=f"{unscored.why} {turn.problem}".strip())
        row = error_row(campaign.row, unscored, turn.proposal.description, found, session.details(turn))
        campaign.ledger.append([row])
        why = f"Put back after the row {row.id}"
    elif not turn.proposal.error:
        session.steering.delivered(turn.notes)
    if in_checkout:
        put_back(campaign, why)
    return not decided


def _upgrade(folder: Path, state: State) -> None:
    """Version 0.1.0 stored a pending turn in the loop's state, or beside its worker's folder."""

    def adopt(record: dict[str, Any], **fields: Any) -> None:
        codec.from_plain({**record, **record["turn"], **fields}, PendingTurn).write(folder)

    file = folder / saved_state.FILE
    if (saved := last_line(file, dict)) and saved.get("turn"):
        adopt(saved, rows=saved["turn_began"], parent=codec.to_plain(state.checkpoint))
        if (folder / backups.NAME).exists():
            (folder / backups.NAME / backups.IN_CALL).touch()
        saved_state.append_line(file, saved | {"turn": None})
    for file in folder.glob("workers/*.json"):
        if record := last_line(file, dict):
            adopt(record, parent=record["checkpoint"], problem=record["aside"])
        file.unlink()

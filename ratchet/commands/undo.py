"""Take keeps off the branch, or take a sync or an accepted change back. All of it stays saved."""

from typing import Any

from ratchet.campaign import Campaign
from ratchet.decision.candidate import require_clean
from ratchet.decision.commit_message import trailers_of
from ratchet.decision.record import write_row_and_move, write_rows_and_move
from ratchet.errors import InputError
from ratchet.git.values import Head
from ratchet.ledger.ledger import Ledger, read_pin
from ratchet.ledger.replay import Revision, State
from ratchet.rows.details import Carried, Moved, Undo, typed
from ratchet.rows.row import Row


def undo(campaign: Campaign) -> Row:
    """Take back what last moved the checkpoint."""
    git = campaign.git
    with campaign.writing():
        state = campaign.state
        if event := _made_the_checkpoint(campaign.ledger, campaign.state):
            return _undo_event(campaign, event)
        if state.checkpoint.commit == state.baseline.commit:
            raise InputError("There is no keep to take back: the checkpoint is the baseline.")
        head = require_clean(campaign, measuring=False)
        kept = trailers_of(git.history.commit(state.checkpoint.commit).message).get("Row", "")
        summary = f"Took back the keep {kept}; `ratchet restore {kept}` brings its change back."
        return step_back(campaign, "undo", state.checkpoint.commit, head, summary=summary, details=Undo(undone=kept))


def _made_the_checkpoint(ledger: Ledger, state: State) -> Row | None:
    undone = {typed(row, Undo).get("undone") for row in ledger.newest(-1, "undo", series=state.series)}
    events = (row for row in reversed(ledger.newest(-1, "sync", "accept", series=state.series)) if row.id not in undone)
    return next((row for row in events if row.commit == state.checkpoint.commit), None)


def _undo_event(campaign: Campaign, event: Row) -> Row:
    """The config, the total's start and the branch are as they were before, with the user's own merge if any."""
    git, was, head = campaign.git, typed(event, Carried), require_clean(campaign, measuring=False)
    before, commit, tree = was["before"], event.checkpoint or "", event.checkpoint_tree or ""
    if not git.lookup(commit):
        raise InputError(f"This clone lacks the commits from before the {event.decision} {event.id}. Undo it there.")
    target = git.lookup(was.get("head", commit)) or commit
    campaign.save(head.commit)
    back = f"; `ratchet restore {event.id}` brings its change back" * (event.decision == "accept")
    row = campaign.row(
        "undo",
        summary=f"Took back the {event.decision} {event.id}{back}.",
        commit=commit,
        changed_paths=[change.path for change in git.diff(target, head.commit)],
        fingerprints=before["fingerprints"],
        git_action="rewound",
        details=Carried(
            undone=event.id,
            commit_tree=tree,
            standing=before["standing"],
            validated=before["validated"],
            redo=before["redo"],
            fresh_noise=was["fresh_noise"],
        ),
    )
    parts = [(read_pin(git, before["pin"]), [row])]
    write_rows_and_move(campaign, campaign.workspace, parts, head, Revision(target, git.tree(target)))
    return row


def step_back(campaign: Campaign, event: str, commit: str, head: Head, *, details: Moved, **fields: Any) -> Row:
    """Move the checkpoint to the parent of one of its commits."""
    git, state = campaign.git, campaign.state
    target = Revision(git.resolve(f"{commit}^"), git.tree(f"{commit}^"))
    campaign.save(state.checkpoint.commit)
    details = details.copy()
    details["commit_tree"] = target.tree
    if state.validated.commit == commit:
        details["validated"] = _validated_before(campaign.ledger, state.series, commit) or (target.commit, target.tree)
    fields.setdefault("changed_paths", [change.path for change in git.diff(target.commit, commit)])
    row = campaign.row(event, commit=target.commit, git_action="rewound", details=details, **fields)
    write_row_and_move(campaign, row, head, target)
    return row


def _validated_before(ledger: Ledger, series: str, commit: str) -> tuple[str, str] | None:
    """`promote` tests a stack as a whole, so without its top keep the rest of it is untested again."""
    rows = ledger.newest(-1, "promote", tree=ledger.git.tree(commit), series=series)
    tested = (row for row in reversed(rows) if row.candidate == commit and "validated" in typed(row, Moved))
    return next(((row.checkpoint or "", row.checkpoint_tree or "") for row in tested), None)

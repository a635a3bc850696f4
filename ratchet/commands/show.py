"""One row, with its diff."""

from collections.abc import Iterator, Sequence

from ratchet.campaign import Campaign
from ratchet.config.schema import Config
from ratchet.decision.commit_message import trailers_of
from ratchet.errors import InputError
from ratchet.git.repository import Git
from ratchet.held_out.scores import unsealed
from ratchet.ledger.ledger import Ledger
from ratchet.rows.row import Measurement, Row
from ratchet.rules.items import paired_runs
from ratchet.text.clean import head_line


def show(campaign: Campaign, name: str | None = None) -> tuple[Row, str]:
    """A row and its diff; without a name, the newest."""
    if not name and not len(campaign.ledger):
        raise InputError(f"The campaign `{campaign.name}` has no rows yet. `ratchet baseline` writes the first.")
    row = unsealed(campaign.git, find(campaign.ledger, name) if name else campaign.ledger.newest(1)[0])
    return row, diff_of(campaign.git, row)


def item_changes(config: Config, row: Row, earlier: Sequence[Measurement], most: int) -> Iterator[str]:
    """Name the items that an edit won and lost, the largest change first. `earlier` has its checkpoint's runs."""
    if row.decision not in ("keep", "discard"):
        return
    runs = [run for run in (*earlier, *row.measurements) if run.items and run.tier == row.tier and not run.partial]
    ours = [run for run in row.measurements if run.tree == row.tree and run in runs]
    theirs = [run for run in runs if run.tree == row.checkpoint_tree and not run.failure]
    tier = next((tier for tier in config.tier if tier.name == row.tier), config.final)
    minimize = (row.direction or config.direction_of(tier)) == "minimize"
    found = paired_runs(ours, theirs, -1 if minimize else 1)
    for side, ids in (("won", found.won), ("lost", found.lost)):
        if ids:
            more = f" and {len(ids) - most} more" * (len(ids) > most)
            yield f"Items {side}: {', '.join(head_line(name, 40) for name in ids[:most])}{more}"


def find(ledger: Ledger, name: str) -> Row:
    """By its id, or by a keep's commit: a verdict prints both, and they look alike."""
    try:
        return ledger.find(name)
    except InputError:
        if name.isprintable() and (commit := ledger.git.lookup(f"{name}^{{commit}}")):
            kept = trailers_of(ledger.git.history.commit(commit).message).get("Row")
            for row in ledger.newest(1, id=kept) if kept else ():
                return row
        raise


def diff_of(git: Git, row: Row) -> str:
    """Empty if the row has no candidate, or this clone does not have it."""
    for commit in filter(None, (row.candidate, row.commit if row.decision == "keep" else None)):
        if row.checkpoint and git.lookup(commit):
            return git.patch(git.resolve(row.checkpoint), git.resolve(commit))
    return ""

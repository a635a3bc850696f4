"""A turn, from the call of its proposer to its row. It is on disk meanwhile, so that a kill loses none."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ratchet.decision.candidate import Candidate
from ratchet.errors import ConfigError
from ratchet.ledger.replay import Revision
from ratchet.loop.saved_state import append_line
from ratchet.proposers.base import Proposal, Proposer, Request, billed
from ratchet.rows.details import Proposed, typed
from ratchet.rows.row import Row
from ratchet.text.clean import head
from ratchet.text.redact import Scrubber

FOLDER = "turns"
MAX_TEXT_BYTES = 2000


class Unscored(NamedTuple):
    reason: str
    why: str


@dataclass(eq=False)
class PendingTurn:
    id: str
    parent: Revision  # what the proposer starts from
    rows: int  # how many there were then
    notes: dict[str, str] = field(default_factory=dict)  # from people, by their names in the queue
    worker: int | None = None  # whose worktree it edits; None for the campaign's own checkout
    proposal: Proposal = field(default_factory=Proposal)
    seconds: float = 0.0
    commit: str = ""  # a worktree's edit, once it is saved
    problem: str = ""  # why what the proposer left is no candidate
    lineage: dict[str, str] = field(default_factory=dict)  # what the row of a side turn says of its parent

    @property
    def description(self) -> str:
        return self.proposal.description or "No description was given"

    @property
    def unscored(self) -> Unscored | None:
        """The one reading of a proposer's answer: why its edit is not to be measured, if it is not."""
        said = self.proposal
        if said.error:
            return Unscored(said.fault, f"The proposer failed. {said.error} {self.problem}".strip())
        if said.stop:
            return Unscored("proposer_done", f"The proposer has nothing more to try. {said.description}".strip())
        return Unscored("undecided", self.problem) if self.problem else None

    def file(self, folder: Path) -> Path:
        return folder / FOLDER / f"{self.id}.jsonl"

    def write(self, folder: Path) -> None:
        (folder / FOLDER).mkdir(exist_ok=True)
        append_line(self.file(folder), self)


def is_agent(proposer: Proposer) -> bool:
    """Ratchet's own proposers read no brief, and touch nothing but what they edit."""
    return getattr(proposer, "reads_brief", True)


def call_proposer(turn: PendingTurn, proposer: Proposer, request: Request) -> None:
    """Its failure is part of the answer, unless the config is at fault and no later call can work."""
    started = time.monotonic()
    try:
        said = proposer(request)
    except ConfigError:
        raise
    except Exception as error:
        said = Proposal(error=f"It raised {type(error).__name__}: {error}")
    scrub = Scrubber(request.root)  # rows are shared, and an agent may repeat a key or a path
    names = ("description", "hypothesis", "lesson", "error")
    texts: dict[str, Any] = {name: head(scrub.text(getattr(said, name)), MAX_TEXT_BYTES) for name in names}
    turn.proposal = replace(said, **texts)
    turn.seconds = round(time.monotonic() - started, 3)


def details_of(turns: Sequence[PendingTurn]) -> dict[str, Any]:
    """What a row says of its turns: the words of the first, and the bills of all."""
    if not turns:
        return {}
    said = billed(turns[0].proposal, [turn.proposal for turn in turns])
    known = {
        "turn": turns[0].id,
        "parent": turns[0].parent.commit,
        **turns[0].lineage,
        "agent_seconds": sum(turn.seconds for turn in turns),
        "params": said.params or None,
        "params_before": said.params_before or None,
        "hypothesis": said.hypothesis or None,
        "model": said.model or None,
        "lesson": said.lesson or None,
        "notes": [note for turn in turns for note in turn.notes.values()] or None,
        "cost_usd": said.cost_usd,
        "tokens": said.tokens,
    }
    return {key: value for key, value in known.items() if value is not None}


def turns_in(row: Row) -> list[str | None]:
    details = typed(row, Proposed)
    return [details.get("turn"), *(edit["turn"] for edit in details.get("edits", ()))]


def is_about(row: Row, turn: PendingTurn) -> bool:
    return turn.id in turns_in(row)


def error_row(
    new_row: Callable[..., Row], unscored: Unscored, description: str, found: Candidate | None, details: dict[str, Any]
) -> Row:
    """The row of a turn that reached no verdict. `found` is its edit, already saved."""
    fields: dict[str, Any] = {}
    reason, why = unscored
    if found and found.changes:
        fields = {"candidate": found.commit, "tree": found.tree, "changed_paths": found.paths}
        fields |= {"checkpoint": found.checkpoint.commit, "checkpoint_tree": found.checkpoint.tree}
        why = f"{why.rstrip('. ')}. Its edit is saved as {found.commit[:12]}, not scored."
    return new_row("error", reason=reason, description=description, summary=why, details=details, **fields)

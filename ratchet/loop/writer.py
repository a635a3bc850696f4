"""Write the rows of turns and trials. Only the engine's own thread does."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ratchet.decision.candidate import Candidate
from ratchet.decision.trial import TrialResult
from ratchet.errors import RatchetError
from ratchet.loop.limits import Stop
from ratchet.loop.pending import PendingTurn, Unscored, error_row
from ratchet.loop.session import Session
from ratchet.loop.strategies.base import Edit, Measure, Propose, Step
from ratchet.loop.trial import QueuedTrial
from ratchet.proposers.base import Request
from ratchet.proposers.launcher import Launcher
from ratchet.rows.row import Row
from ratchet.text.redact import Scrubber


class Workers(Protocol):
    """Where steps are carried out: the campaign's own checkout, which is one worker, or worktrees."""

    size: int

    def open(self) -> AbstractContextManager[None]:
        """On every way out, the steps under way are ended."""

    def next_launcher(self) -> Launcher:
        """That of the worker which takes the next step."""

    def propose(self, step: Propose, turn: PendingTurn, request: Request) -> None: ...

    def measure(self, step: Measure) -> None: ...

    def collect(self) -> tuple[Step, Any] | None:
        """Wait for a step to end, and return it with its result, unless it is unwanted."""

    def record_verdict(
        self, candidate: Candidate, outcome: TrialResult, details: Mapping[str, Any]
    ) -> Row | RatchetError:
        """An error that is returned ends this trial alone."""

    def tidy(self, row: Row | None) -> None:
        """Leave the campaign's own checkout at the checkpoint, after a turn with this row or with none."""


class Writer:
    def __init__(self, session: Session, workers: Workers) -> None:
        self.session, self.campaign, self._workers = session, session.campaign, workers

    def record_trial(self, trial: QueuedTrial, more: Mapping[str, Any] | None = None) -> Row:
        """A trial that has its result. A winner must be on today's checkpoint."""
        assert trial.result is not None
        details = {**(more or {}), **trial.details(), **self.session.details(*trial.turns)}
        result: TrialResult | RatchetError = trial.result
        row = (
            self._workers.record_verdict(trial.final_candidate(), result, details)
            if isinstance(result, tuple)
            else result
        )
        if isinstance(row, RatchetError):
            unscored = Unscored("undecided", Scrubber(self.campaign.root).text(str(row)))
            row = error_row(self.campaign.row, unscored, trial.made.description, trial.made, details)
            self.campaign.ledger.append([row])
        self._close(row, trial.turns)
        return row

    def record_unscored(self, edit: Edit) -> Stop | None:
        """A turn whose edit is not to be measured. The stop is for a proposer that has nothing more to try."""
        turn, campaign = edit.turn, self.campaign
        assert turn and turn.unscored
        said, details, (reason, why) = turn.proposal, self.session.details(turn), turn.unscored
        if reason != "proposer_done":
            self.record_rows(
                [(error_row(campaign.row, turn.unscored, said.description, edit.candidate, details), turn)]
            )
            return None
        if said.cost_usd or said.tokens or edit.candidate.changes:  # its last call is paid for like any other
            saved = edit.candidate.commit if edit.candidate.changes else None
            campaign.ledger.append([campaign.row("note", summary=why, candidate=saved, details=details)])
        self._workers.tidy(None)
        self.session.catch_up()
        self.session.forget(turn)
        return Stop(reason, why)

    def record_rows(self, rows: Sequence[tuple[Row, PendingTurn | None]]) -> None:
        """Rows that move no branch, each with the turn that it closes. A kill leaves all of them or none."""
        self.campaign.ledger.append([row for row, _ in rows])
        for row, turn in rows:
            self._close(row, [turn] if turn else [])

    def _close(self, row: Row, turns: Sequence[PendingTurn]) -> None:
        self._workers.tidy(row)
        self.session.catch_up()
        for turn in turns:
            self.session.close_turn(turn, row)

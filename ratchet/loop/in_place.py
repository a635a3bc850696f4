"""The campaign's own checkout as the one worker. A step is done by the time that it is started."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ratchet.campaign import Campaign
from ratchet.decision.candidate import Candidate, capture
from ratchet.decision.judge import evaluate_in_place
from ratchet.decision.record import VIOLATIONS, record_decision
from ratchet.decision.trial import TrialResult
from ratchet.errors import RatchetError
from ratchet.loop.pending import PendingTurn
from ratchet.loop.put_back import drop_stale_locks, put_back, return_to_branch
from ratchet.loop.session import Session
from ratchet.loop.strategies.base import Edit, Measure, Propose, Step
from ratchet.measure import sandbox
from ratchet.proposers.base import Request
from ratchet.proposers.launcher import Launcher
from ratchet.rows.row import Row
from ratchet.text.redact import Scrubber


class InPlaceWorker:
    """An edit stays on disk until it has its row, so it must be measured and recorded before the next is made.

    The evaluator's sandbox comes up while the edit is saved, and the agent's while its brief is written.
    """

    size = 1

    def __init__(self, session: Session) -> None:
        self._session, self._campaign = session, session.campaign
        self._ended: tuple[Step, Any] | None = None

    @contextmanager
    def open(self) -> Iterator[None]:
        if self._campaign.config.sandbox is not False:
            sandbox.probe()
        try:
            yield
        finally:
            self._campaign.workspace.end_unused_sandbox()

    def next_launcher(self) -> Launcher:
        return self._session.launcher

    def propose(self, step: Propose, turn: PendingTurn, request: Request) -> None:
        campaign = self._campaign
        assert step.parent == campaign.state.checkpoint, "only a worktree can start from another commit"
        turn.write(campaign.folder)
        self._session.call_in_checkout(turn, step.proposer, request)
        turn.write(campaign.folder)
        found = None
        if not turn.unscored:
            drop_stale_locks(campaign.git, campaign.state, campaign.notify)
            try:
                with campaign.writing():
                    campaign.workspace.start_sandbox_ahead()
                    found = capture(campaign, turn.description)
            except RatchetError as error:
                turn.problem = Scrubber(campaign.root).text(str(error))
        self._ended = step, Edit(found or save_unscored(campaign, turn), turn)

    def measure(self, step: Measure) -> None:
        try:
            with self._campaign.writing():
                self._ended = step, evaluate_in_place(self._campaign, step.run)
        except RatchetError as error:
            self._ended = step, error

    def collect(self) -> tuple[Step, Any] | None:
        return self._ended

    def record_verdict(
        self, candidate: Candidate, outcome: TrialResult, details: Mapping[str, Any]
    ) -> Row | RatchetError:
        campaign, rows = self._campaign, len(self._campaign.ledger)
        try:
            with campaign.writing():
                return record_decision(campaign, candidate, outcome, details)
        except RatchetError as error:
            if len(campaign.ledger) > rows:
                raise
            return error

    def tidy(self, row: Row | None) -> None:
        self._campaign.workspace.end_unused_sandbox()
        if row is None:
            put_back(self._campaign, "Put back what the proposer left")
        elif row.decision == "error" or row.reason in VIOLATIONS:
            put_back(self._campaign, f"Put back after the row {row.id}")
        self._session.launcher.start_sandbox_ahead()


def save_unscored(campaign: Campaign, turn: PendingTurn) -> Candidate:
    """Save what is in the checkout, in whatever state a proposer left it."""
    return_to_branch(campaign)
    return capture(campaign, turn.proposal.description or "A turn that was not scored", allow_unsavable=True)

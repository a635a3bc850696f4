"""One evaluator that is never idle: the proposer works ahead of it, and edits that wait may share a run."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ratchet.decision.pasted_secrets import pasted_secret
from ratchet.git.merge import ConflictError
from ratchet.loop.batch import BatchRun, Pace, batch_row, lead_of_row, lost_row, run_batch
from ratchet.loop.limits import Stop
from ratchet.loop.strategies.base import Measure, Propose, Step
from ratchet.loop.strategies.greedy import Greedy
from ratchet.loop.trial import QueuedTrial
from ratchet.loop.writer import Writer
from ratchet.rows.row import Row
from ratchet.rules.batches import Lead, Part, split


class Ahead(Greedy):
    """Needs two workers. At most one proposes and one measures, so no run competes with another."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self.pace = Pace(self.campaign)
        self.proposing = False
        self.parts: deque[Part[QueuedTrial]] = deque()  # what is left of a batch
        self.running: Part[QueuedTrial] | None = None
        self.together: QueuedTrial | None = None  # the running part's edits, if it has several
        self.shared: dict[QueuedTrial, Row] = {}  # the row of the last batch that each was in

    def ask(self, may_propose: Callable[[], bool]) -> Step | Stop | None:
        self.tip = self.campaign.state.checkpoint.tree
        if self.done and not self.session.pending:
            return self.done
        most = self.session.loop.ahead or 1  # batches have yet to pay on real edits, so they must be asked for
        size = min(self.pace.size, most)
        can_propose = not (self.done or self.proposing) and may_propose()
        filling = len(self.untried) < size and (self.proposing or can_propose)
        if not self.running and (self.parts or (self.untried and not filling)):
            return self._start(self.parts.popleft() if self.parts else self._take(size))
        if can_propose and len(self.untried) < most:
            self.proposing = True
            return replace(self._propose(), sole=True)
        return None

    def tell(self, step: Step, result: Any) -> None:
        if isinstance(step, Propose):
            self.proposing = False
            self.pace.note_proposal(result.turn.seconds)
            super().tell(step, result)
        elif self.together:
            self._end_batch(self.together, result if isinstance(result, BatchRun) else BatchRun((), None, str(result)))
        else:
            super().tell(step, result)

    def _take(self, size: int) -> Part[QueuedTrial]:
        """The oldest edit, and those behind it that fit."""
        taken = [self.untried.popleft()]
        for trial in list(self.untried):
            if len(taken) < size and self._merged([*taken, trial]):
                self.untried.remove(trial)
                taken.append(trial)
        return Part(tuple(taken))

    def _merged(self, trials: list[QueuedTrial]) -> QueuedTrial | None:
        """On today's checkpoint. A side turn's edit carries a loser, which would hide the others' gains."""
        edits = [edit for trial in trials for edit in trial.edits]
        if any(trial.made.outside or trial.made.mismatch or not trial.made.changes for trial in trials):
            return None
        if any(edit.turn and edit.turn.lineage for edit in edits):
            return None
        try:
            together = QueuedTrial(self.campaign, edits)
        except ConflictError:
            return None
        together.rebase_onto(self.campaign.state.checkpoint)
        if together.result or pasted_secret(self.campaign.git, together.base, together.candidate.changes):
            return None  # only a trial turns a secret away
        return together

    def _start(self, part: Part[QueuedTrial]) -> Measure:
        self.together = self._merged(list(part.edits)) if len(part.edits) > 1 else None
        if self.together:
            self.running, run = (
                part,
                partial(run_batch, self.campaign.config, self.campaign.ledger, self.together.candidate, self.pace.tier),
            )
            return Measure(self.campaign.config.inline, run, self.together.edits)
        first, *others = part.edits
        if others:  # a keep has come between them
            self.parts.extend(Part((trial,)) for trial in (*others, *part.rest))
        self.running = Part((first,)) if others else part
        return self._measure(first, partial(self._try_first, first))

    def _end_batch(self, together: QueuedTrial, result: BatchRun) -> None:
        assert self.running
        row = batch_row(self.session, together, result, whole=not self.running.rest)
        self.writer.record_rows([(row, None)])
        self.shared |= dict.fromkeys(self.running.edits, row)
        self._go_on(row, result.lead)

    def _record(self, trial: QueuedTrial, more: dict[str, Any] | None = None) -> Row:
        batch = self.shared.pop(trial, None)
        row = super()._record(trial, {"batch": batch.id} if batch else None)
        self._go_on(row, lead_of_row(row))
        return row

    def _go_on(self, row: Row, lead: Lead | None) -> None:
        assert self.running
        part, self.running, self.together = self.running, None, None
        self.pace.note(row)
        if part.rest and lead and row.tier != self.shared[part.rest[0]].tier:  # leads on two tiers do not subtract
            self.parts.append(Part(part.rest))
            part = Part(part.edits)
        for follows in split(part, lead):
            self.parts += follows.parts
            self.untried += follows.unknown
            if lost := [lost_row(self.session, one, self.shared.pop(one), follows.share) for one in follows.lost]:
                self.writer.record_rows(list(zip(lost, (one.turns[0] for one in follows.lost), strict=True)))

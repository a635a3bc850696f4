"""Propose on the checkpoint, try each edit at once, and keep what wins."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ratchet.executors.in_place import Executor
from ratchet.ledger.replay import Revision
from ratchet.loop.limits import Stop
from ratchet.loop.strategies.base import Measure, Propose, Step
from ratchet.loop.strategies.merge_queue import WINDOW, next_due, pop_decided, tip_of
from ratchet.loop.strategies.side_turns import SideTurns
from ratchet.loop.trial import QueuedTrial, TrialEnd
from ratchet.loop.writer import Writer
from ratchet.rows.row import Row
from ratchet.text.clean import head_line


class Greedy:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.session, self.campaign = writer, writer.session, writer.campaign
        self.untried: deque[QueuedTrial] = deque()
        self.measuring: dict[Measure, QueuedTrial] = {}
        self.winners: list[QueuedTrial] = []  # the merge queue
        self.due: set[QueuedTrial] = set()  # the winners that no worker is measuring
        self.tip = ""
        self.conflicts: list[Row] = []
        self.done: Stop | None = None
        self.side_turns = SideTurns(self.session)

    def ask(self, may_propose: Callable[[], bool]) -> Step | Stop | None:
        self.tip = tip_of(self.winners, self.campaign.state.checkpoint.tree)
        if self.untried:
            first = self.untried.popleft()
            return self._measure(first, partial(self._try_first, first))
        if trial := next_due(self.winners, self.due):
            self.due.remove(trial)
            return self._measure(trial, partial(trial.evaluate, trial.candidate))
        if self.done:
            return None if self.session.pending else self.done
        if len(self.winners) >= WINDOW or not may_propose():  # more winners would only wait, and grow stale
            return None
        return self._propose()

    def tell(self, step: Step, result: Any) -> None:
        if isinstance(step, Propose):
            if result.turn.unscored:
                self.done = self.writer.record_unscored(result) or self.done
            else:
                self.untried.append(QueuedTrial(self.campaign, [result]))
            return
        trial = self.measuring.pop(step)
        trial.end(result)
        if trial not in self.winners:
            if trial.won is False:
                self._record(trial)
                return
            self.winners.append(trial)
            self.due.add(trial)
        for decided in pop_decided(self.winners, lambda: self.campaign.state.checkpoint.tree, self._rebase):
            self._record(decided)

    def _propose(self) -> Propose:
        step = Propose(self.campaign.state.checkpoint, self.session.proposer)
        if self.conflicts:
            return replace(step, preface=_redo(self.conflicts.pop(0)))
        return self.side_turns.instead_of(step)

    def _measure(self, trial: QueuedTrial, run: Callable[[Executor], TrialEnd]) -> Measure:
        step = Measure(self.campaign.config.inline, run, trial.edits)
        self.measuring[step] = trial
        return step

    def _try_first(self, trial: QueuedTrial, executor: Executor) -> TrialEnd:
        """On a worker: try an edit on the checkpoint of that moment."""
        made = trial.made
        if made.changes and not (made.outside or made.mismatch):
            trial.rebase_onto(self.campaign.state.checkpoint)
        return trial.result or trial.evaluate(trial.candidate, executor, lambda: self.tip != trial.base)

    def _rebase(self, trial: QueuedTrial, tip: str) -> None:
        for step in [step for step, measured in self.measuring.items() if measured is trial]:
            del self.measuring[step]
            step.unwanted.set()
        trial.rebase_onto(Revision(self.campaign.state.checkpoint.commit, tip))
        self.due.add(trial)

    def _record(self, trial: QueuedTrial, more: dict[str, Any] | None = None) -> Row:
        self.due.discard(trial)
        if (row := self.writer.record_trial(trial, more)).reason == "conflict":
            self.conflicts.append(row)
        return row


def _redo(row: Row) -> str:
    return (
        f"\n## Make this change again\nThe row {row.id} conflicts with a keep that came first: "
        f"{head_line(row.description, 160)}\n`git show {(row.candidate or '')[:12]}` shows it. "
        "Make it on today's checkpoint, if it still makes sense.\n"
    )

"""Make one generation's children, and measure them and their parent alike."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ratchet.config.schema import Tier
from ratchet.decision.judge import refusal
from ratchet.decision.remeasure import measure_in_turn
from ratchet.decision.retries import CheckpointError
from ratchet.errors import RatchetError
from ratchet.executors.in_place import Executor, SurfaceViolationError
from ratchet.loop import limits
from ratchet.loop.pending import PendingTurn
from ratchet.loop.session import Session
from ratchet.loop.strategies.base import Edit, Measure, Propose, Step
from ratchet.proposers.base import Proposer
from ratchet.rows.details import Child
from ratchet.rows.row import Measurement, Row
from ratchet.rules.comparison import compare
from ratchet.text.redact import Scrubber
from ratchet.text.summaries import number


@dataclass
class _Child:
    place: int
    edit: Edit
    turn: PendingTurn
    operator: str | None
    runs: Sequence[Measurement] = ()
    reason: str = ""  # why it has no rank
    cause: str = ""


class Children:
    """Each proposer, with its seed, makes a child. All get the same tier, so the same budget, and the same seeds."""

    def __init__(
        self, session: Session, count: int, tier: Tier, seeds: Sequence[int], proposers: Sequence[tuple[Proposer, int]]
    ) -> None:
        self.session, self.campaign, self.count, self.tier, self.seeds = session, session.campaign, count, tier, seeds
        self.parent, size = self.campaign.state.checkpoint, len(proposers)
        self._places: dict[Step, int] = {
            Propose(self.parent, proposer, _preface(place, size), seed, size): place
            for place, (proposer, seed) in enumerate(proposers, 1)
        }
        self._waiting: deque[Step] = deque([Measure([tier], self._run_parent), *self._places])
        self._children: dict[int, _Child] = {}
        self._under_way = 0
        self._parent_runs: dict[str, list[Measurement]] = {}  # by fingerprint: unlike machines are not compared
        self._measuring: dict[str, threading.Lock] = {}

    @property
    def ended(self) -> bool:
        return not (self._waiting or self._under_way)

    def ask(self) -> Step | None:
        self._under_way += bool(self._waiting)
        return self._waiting.popleft() if self._waiting else None

    def tell(self, step: Step, result: Any) -> None:
        self._under_way -= 1
        place = self._places.get(step)
        if isinstance(result, RatchetError) and (place is None or isinstance(result, CheckpointError)):
            raise result
        if isinstance(step, Propose):
            self._made(_Child(self._places[step], result, result.turn, getattr(step.proposer, "operator", None)))
        elif place:
            child = self._children[place]
            if isinstance(result, RatchetError):
                child.reason = "surface_violation" if isinstance(result, SurfaceViolationError) else "undecided"
                child.cause = Scrubber(self.campaign.root).text(str(result))
            else:
                child.runs, child.reason, child.cause = result, result[-1].failure or "", result[-1].cause

    def rows(self) -> list[tuple[Row, PendingTurn]]:
        children = [child for _, child in sorted(self._children.items())]
        # A proposer that fails or idles every time must stall the loop, as it does without generations.
        stalled = all(child.turn.proposal.error or child.reason == "no_change" for child in children)
        return [(self._row("error" if stalled and not one.operator else "child", one), one.turn) for one in children]

    def _made(self, child: _Child) -> None:
        self._children[child.place], made = child, child.edit.candidate
        if unscored := child.turn.unscored:
            child.reason, child.cause = unscored
        elif refused := refusal(made):
            child.reason, child.cause = refused[0].reason, refused[0].cause
        else:
            self._waiting.appendleft(step := Measure([self.tier], partial(self._run_child, made.tree), [child.edit]))
            self._places[step] = child.place
        stop = limits.reached(self.session.loop, self.session.owed())
        if stop and stop.reason in ("cost", "tokens"):  # a large generation could cost many times the budget
            self._waiting = deque(step for step in self._waiting if isinstance(step, Measure))

    def _run_child(self, tree: str, executor: Executor) -> list[Measurement]:
        runs = self._run(tree, executor)
        self._run_parent(executor)
        return runs

    def _run_parent(self, executor: Executor) -> None:
        with self._measuring.setdefault(executor.fingerprint, threading.Lock()):
            if executor.fingerprint not in self._parent_runs:
                if (runs := self._run(self.parent.tree, executor))[-1].failure:
                    raise CheckpointError("The checkpoint itself", runs[-1])
                self._parent_runs[executor.fingerprint] = runs

    def _run(self, tree: str, executor: Executor) -> list[Measurement]:
        return measure_in_turn(executor, self.tier, [tree], self.seeds, borrow_from=self.parent.tree)

    def _row(self, decision: str, child: _Child) -> Row:
        config, made, turn = self.campaign.config, child.edit.candidate, child.turn
        details = Child(generation=self.count, child=child.place, operator=child.operator)
        fields: dict[str, Any] = {"reason": child.reason, "summary": f"Not ranked: {child.cause.rstrip('.')}."}
        if not child.reason:
            theirs = self._parent_runs[child.runs[0].fingerprint]
            found = compare([*theirs, *child.runs], self.parent.tree, made.tree, config.sign_of(self.tier))
            bound, after, before = found.lower_bound, found.after, found.before
            details["bound"], details["parent_scores"] = bound, [run.score for run in theirs]
            fields = {"reason": "ahead" if bound > 0 else "behind", "score": after, "checkpoint_score": before}
            fields["summary"] = f"{number(after)} against the parent's {number(before)}; bound {bound:+.4g}."
        if made.changes:
            fields |= {"candidate": made.commit, "tree": made.tree, "changed_paths": made.paths}
        fields |= {"metric": config.metric_of(self.tier), "direction": config.direction_of(self.tier)}
        fields |= {"description": turn.proposal.description, "tier": self.tier.name, "measurements": tuple(child.runs)}
        return self.campaign.row(decision, details={**self.session.details(turn), **details}, **fields)


def _preface(place: int, size: int) -> str:
    return (
        f"\n## This turn\nYou make child {place} of {size}, and only the best is kept. The others "
        f"start from the same code, so list your {size} best ideas and try number {place}.\n"
    )

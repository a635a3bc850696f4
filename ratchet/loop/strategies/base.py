"""A strategy says what to propose and measure next, and hears what came of it. The engine does the rest."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ratchet.config.schema import Tier
from ratchet.decision.candidate import Candidate
from ratchet.executors.in_place import Executor
from ratchet.ledger.replay import Revision
from ratchet.loop.limits import Stop
from ratchet.loop.pending import PendingTurn
from ratchet.proposers.base import Proposer


@dataclass(frozen=True, eq=False)
class Edit:
    """A saved change, against the parent that it was made on."""

    candidate: Candidate
    turn: PendingTurn | None = None  # None if the turn that made it has its row already


class Lineage(NamedTuple):
    """The row that a side turn builds on."""

    row: str
    commit: str
    tree: str
    kind: str


@dataclass(frozen=True, eq=False)
class Propose:
    """Have a proposer edit `parent`. The result is an `Edit`, whose turn may be `unscored`."""

    parent: Revision  # in the campaign's own checkout, only the checkpoint
    proposer: Proposer
    preface: str = ""  # joins the brief
    seed: int | None = None
    siblings: int = 0  # how many turns were planned together; they share the budget, and each gets people's notes
    sole: bool = False  # no other proposer works meanwhile, so it has all that is left of the budget
    lineage: Lineage | None = None  # its files are put in place first, so the edit includes its change


@dataclass(frozen=True, eq=False)
class Measure:
    """Call `run` on a worker. The result is what it returns, or the `RatchetError` that it raises."""

    tiers: Sequence[Tier]
    run: Callable[[Executor], Any]
    edits: Sequence[Edit] = ()  # a worker that has just made the only one need not check it out again
    unwanted: threading.Event = field(default_factory=threading.Event)  # set it to end the step with no result


Step = Propose | Measure


class Strategy(Protocol):
    """Both methods are called on the one thread that writes rows, and may record through a `Writer`."""

    def ask(self, may_propose: Callable[[], bool]) -> Step | Stop | None:
        """Work for an idle worker, or None for now. A `Stop` ends the loop at once, so nothing may be under way.

        `may_propose` applies the loop's limits, and counts the turns that have no row yet. With no such turn and no
        step under way it says no; after a None the engine then checks the limits, waits if it has to, and asks again
        with a yes. That answer must not be None.
        """

    def tell(self, step: Step, result: Any) -> None:
        """A step has ended."""

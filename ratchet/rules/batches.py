"""Several edits in one run: how many, and which part to run next. A batch picks who gets a trial, and keeps nothing.

This is group testing by halving (Dorfman 1943; Hwang 1972). Effects are taken to add up, so one half is run and the
other's lead is the difference. An error in that costs a run or misses a gain; every keep has its own trial.
"""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from ratchet.config.schema import Config, Tier
from ratchet.rules.estimate import estimate_gain
from ratchet.rules.history import Memory
from ratchet.rules.trial import Trial
from ratchet.value_type import value_type

E = TypeVar("E")

MOST = 6  # edits in a run
HISTORY = 60  # runs that the size is learned from
SPLIT = 10.0  # sd; a batch is halved if it leads by more
ALONE = 13.0  # sd; and one edit of it gets a trial at once. Under that it is cheaper to prove several together
SLIM = 1.0  # sd; from here to there, edits wait with the near misses
WEIGHT = 0.5  # of a lead in sd, in the standard errors that near misses add up
LARGE = 4.0  # sd; an effect that shows in company, and a loss that hides the others' gains
FAR = 30.0  # sd; where leads are cut off
HIDDEN = 0.75  # how often a large loss outweighs a large gain
FOUND = 0.9  # of what trials of their own would find


class Lead(NamedTuple):
    gain: float
    sd: float  # of one run; 0 without noise

    @property
    def in_sd(self) -> float:
        return max(-FAR, min(self.gain / self.sd, FAR)) if self.sd else FAR * ((self.gain > 0) - (self.gain < 0))


class FirstRun(NamedTuple):
    """Of edits that had not been run before, alone or together."""

    edits: int
    lead: Lead | None  # None: it failed


@value_type()
class Part(Generic[E]):
    """Edits to run together. One edit alone gets a whole trial."""

    edits: tuple[E, ...]
    rest: tuple[E, ...] = ()  # the other half of the batch that they are from
    together: Lead | None = None  # of both halves; None if they failed


class Split(NamedTuple, Generic[E]):
    parts: tuple[Part[E], ...] = ()  # to run, in this order
    lost: tuple[E, ...] = ()  # in company, which rules none of them out
    share: float = 0.0  # of a slim lead, for each of the lost, in the standard errors that near misses add up
    unknown: tuple[E, ...] = ()  # nothing was learned of them, so they wait for another batch


def lead_of(config: Config, memory: Memory, trial: Trial, tier: Tier) -> Lead | None:
    """None until both trees have a score on the tier."""
    found = estimate_gain(config, memory, trial, tier)
    return Lead(found.overall.gain, found.sd) if found else None


def split(part: Part[E], lead: Lead | None) -> tuple[Split[E], Split[E]]:
    """What follows for a part's edits and for its rest, from its lead or its failure."""
    own = _follow(part.edits, lead) if len(part.edits) > 1 else Split()
    if not part.rest or lead is None:
        return own, Split(unknown=part.rest)
    return own, _follow(part.rest, part.together and Lead(part.together.gain - lead.gain, lead.sd))


def _follow(edits: tuple[E, ...], lead: Lead | None) -> Split[E]:
    if lead and lead.in_sd <= (SPLIT if len(edits) > 1 else ALONE):
        return Split(lost=edits, share=WEIGHT * lead.in_sd / len(edits) * (lead.in_sd > SLIM))
    half = (len(edits) + 1) // 2
    return Split((Part(edits[:half], edits[half:], lead),))


def batch_size(history: Sequence[FirstRun], proposal: float, alone: float = 1.0) -> int:
    """The size that finds the most gain for its cost. A proposal, and a loser's trial `alone`, cost so many runs."""
    recent = history[-HISTORY:]
    scored = [(edits, lead.in_sd) for edits, lead in recent if lead]
    if not scored:  # the noise is not known yet
        return 1
    wins = _rate([(edits, lead > LARGE) for edits, lead in scored])
    hides = _rate([(edits, lead < -LARGE) for edits, lead in scored])
    fails = _rate([(edits, lead is None) for edits, lead in recent])

    def gain_for_cost(size: int) -> float:
        if size == 1:
            return 1 / (proposal + alone + 2 * wins)
        shown = size * (1 - HIDDEN * hides) ** (size - 1)
        halvings = (shown * wins / 2 + size * fails / 4) * math.log2(size)
        return FOUND * shown / (size * proposal + 1 + halvings + 2 * shown * wins)

    return max((size for size in range(1, MOST + 1) if size == 1 or size * proposal <= 1), key=gain_for_cost)


def _rate(runs: Sequence[tuple[int, bool]]) -> float:
    """How often one edit does what these runs showed. In a run that did, it came half way on average."""
    return (sum(did for _, did in runs) + 0.5) / (sum((edits + 1) / 2 if did else edits for edits, did in runs) + 6)

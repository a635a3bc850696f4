"""Slim leads wait, because several of them in one tree cost no more runs to prove than one clear gain."""

from collections.abc import Sequence
from dataclasses import replace

from ratchet.rules import parameters as p
from ratchet.rules.history import Memory


def due(waiting: Sequence[tuple[str, float]], *, last: bool = False) -> list[str]:
    """The trees to test together, the largest lead first; none until their leads add up, or no more will come."""
    total = sum(lead for _, lead in waiting)
    enough = total >= p.LAST_MERGE_AT if last else len(waiting) > 1 and total >= p.MERGE_AT
    return [tree for tree, _ in sorted(waiting, key=lambda one: -one[1])] if enough else []


def with_near_miss(memory: Memory, tree: str, lead: float) -> Memory:
    """For an edit whose lead was seen in a batch, and not in a trial."""
    return replace(memory, near_misses=(*memory.near_misses, (tree, lead))[-p.WAITING :])

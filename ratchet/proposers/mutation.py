"""Children of the checkpoint, drawn from its knobs and from named operators."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from random import Random
from typing import ClassVar

from ratchet.config.loop import Knob
from ratchet.config.schema import Config
from ratchet.errors import ConfigError
from ratchet.proposers import knobs
from ratchet.proposers.base import Proposal, Request
from ratchet.research.reproductions import operators
from ratchet.rules.ranking import operator_weight
from ratchet.value_type import value_type

STEP = 0.2  # of a knob's range
SECOND_KNOB = 0.25  # the chance that another knob moves too, since some help only together
DRAWS = 50  # for each child, to find one that is new

OperatorCounts = Mapping[str, Mapping[str, int]]  # by operator: how often it `helped`, `lost` and `failed`


@value_type()
class Mutation:
    """A proposer that makes one given change."""

    operator: str
    description: str
    edit: Callable[[Path], None]
    params: knobs.Params
    before: knobs.Params
    reads_brief: ClassVar[bool] = False

    def __call__(self, request: Request) -> Proposal:
        self.edit(request.root)
        params, before = self.params, self.before
        return Proposal(description=self.description, params=params, params_before=before, cost_usd=0, tokens=0)


def draw_children(
    config: Config, root: Path, random: Random, record: OperatorCounts, tried: Collection[str], size: int
) -> list[Mutation]:
    """Up to `size` children of the checkout at `root`, none with a description that is in `tried`."""
    space, named = knobs.space(config.knob), operators(root)
    current = knobs.read(root, space)
    names = sorted([*named, *(f"knob:{label}" for label in space)])
    if not names and not record:
        raise ConfigError(
            "Nothing can make children: there is no agent, no [[knob]] and no reproduction that applies. "
            "Give --agent, or declare knobs and run `ratchet baseline`."
        )
    weights = [operator_weight(**{"helped": 0, "lost": 0, "failed": 0, **record.get(name, {})}) for name in names]
    children: dict[str, Mutation] = {}
    for _ in range(DRAWS * size if names else 0):
        (name,) = random.choices(names, weights)
        if name in named:
            child = Mutation(name, f"Apply {name}", named[name], {}, {})
        else:
            labels = [name.removeprefix("knob:"), *random.sample(list(space), random.random() < SECOND_KNOB)]
            params = current | {label: _mutated(space[label], current[label], random) for label in labels}
            if params == current:
                continue
            edit = functools.partial(knobs.write, knobs=space, params={label: params[label] for label in labels})
            child = Mutation(name, knobs.describe_change(current, params), edit, params, current)
        if child.description not in tried:
            children.setdefault(child.description, child)
        if len(children) == size:
            break
    return list(children.values())


def _mutated(knob: Knob, value: knobs.KnobValue, random: Random) -> knobs.KnobValue:
    if knob.low is None or knob.high is None:
        return random.choice(knob.choices)
    there, back = (math.log, math.exp) if knob.log else (float, float)
    start = value if isinstance(value, int | float) and knobs.allows(knob, value) else knob.low
    step = random.gauss(0, STEP) * (there(knob.high) - there(knob.low))
    moved = back(there(start) + step)
    if knobs.is_whole(knob):
        moved = round(moved) if round(moved) != start else start + (1 if step > 0 else -1)
        return int(min(max(moved, knob.low), knob.high))
    # People read the diffs, so give four digits unless the range is too narrow for that.
    short = float(f"{moved:.4g}")
    return float(min(max(short if abs(short - moved) < (knob.high - knob.low) / 500 else moved, knob.low), knob.high))

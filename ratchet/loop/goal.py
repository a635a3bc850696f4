"""Whether the measured rows show the target."""

import math

from ratchet.config.schema import Config
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import State
from ratchet.rules.machines import machine_of, made_on
from ratchet.rules.statistics import mean, spread

STANDARD_ERRORS = 2.0  # a checkpoint was picked for its good runs, so its mean alone flatters it


def in_sight(config: Config, ledger: Ledger) -> bool:
    """Whether the tiers that `run` waits for put the checkpoint at the target."""
    if config.goal.target is None or (score := ledger.summary().score) is None:
        return False
    return score <= config.goal.target if config.metric.direction == "minimize" else score >= config.goal.target


def measured_at_target(config: Config, ledger: Ledger, state: State) -> float | None:
    """The checkpoint's score, if it has passed every tier and is at the target by more than its noise."""
    tiers = [tier for tier in config.tier if tier.role == "score" and config.metric_of(tier) == config.metric.name]
    if config.goal.target is None or not tiers or state.validated != state.checkpoint:
        return None
    tier = tiers[-1]
    runs = ledger.earlier(state.series, state.checkpoint.tree)
    runs = tuple(run for run in runs if run.tier == tier.name and run.score is not None)
    if not runs:
        return None
    # Scores of unlike machines make no mean. Like the standing, go by the kind that the campaign last learned from.
    runs = made_on(state.machine, runs) or made_on(machine_of(runs[-1].fingerprint), runs)
    scores = [run.score for run in runs if run.score is not None]
    rows = ledger.newest(10, "baseline", "keep", "discard", "promote")
    noises = [
        row.noise for row in rows if (row.tier, row.series) == (tier.name, state.series) and row.noise is not None
    ]
    noise = max([spread(scores), *noises[-1:]])
    ahead = config.sign_of(tier) * (mean(scores) - config.goal.target)
    return mean(scores) if ahead >= STANDARD_ERRORS * noise / math.sqrt(len(scores)) else None

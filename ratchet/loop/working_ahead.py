"""Whether the proposer works while an edit is measured."""

from ratchet.campaign import Campaign
from ratchet.config.loop import Loop
from ratchet.measure.resources import runs_alone
from ratchet.proposers.agents import PRESETS

SLOW_SECONDS = 3.0  # a quicker evaluator gains less than worktrees cost
FEWEST_TURNS = 10  # to earn back the runs that prove a worktree


def works_ahead(campaign: Campaign, loop: Loop) -> bool:
    """Someone else's proposer may count on strict turns, so it has to ask."""
    config = campaign.config
    if timed := [tier.name for tier in config.inline if runs_alone(config, tier)]:
        if loop.ahead:
            campaign.notify(f"A proposer at work would disturb the tier `{timed[0]}`, so the loop takes strict turns.")
        return False
    if loop.ahead is not None:
        return loop.ahead > 0
    if loop.parameters or loop.agent not in (None, "optuna", *PRESETS):
        return False
    rows = campaign.ledger.newest(10, "baseline", "keep", "discard", series=campaign.state.series)
    seconds = sorted(max(run.seconds for run in row.measurements) for row in rows if row.measurements)
    is_slow = bool(seconds) and seconds[len(seconds) // 2] >= SLOW_SECONDS
    return is_slow and (loop.iterations or FEWEST_TURNS) >= FEWEST_TURNS

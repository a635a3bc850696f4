"""How many runs a decision may have on a tier, and what so many can show."""

import math

from ratchet.config.schema import Config, Tier
from ratchet.rows.cost import cost_of
from ratchet.rows.row import Measurement
from ratchet.rules import parameters as p
from ratchet.rules.history import runs_of
from ratchet.rules.statistics import t_quantile
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import RunRequest, Trial
from ratchet.value_type import value_type


@value_type()
class Budget:
    runs: int  # of both trees together
    thorough: bool  # whether to go on until the answer is known, or only while a lead is worth its runs
    rate: float  # the chance of passing an edit that does nothing, at the last look
    most: int  # runs, while a timing leads: stopping then would waste the ones that were made

    def rate_after(self, runs: int) -> float:
        """A thorough test asks more of its early looks, as O'Brien and Fleming's does: a real gain can wait."""
        return self.rate * (min(max((runs / self.most) ** 2, p.EARLIEST), 1) if self.thorough else 1)

    @property
    def reach(self) -> float:
        """The gain, in sd, that all these runs would just prove."""
        return t_quantile(1 - self.rate, p.PRIOR_DF + self.runs) * 2 / math.sqrt(self.runs)

    @property
    def detectable(self) -> float:
        """The gain, in sd, that is kept about four times in five."""
        return max(1.3 * self.reach * (self.runs / self.most) ** 0.25, 0.0 if self.thorough else p.PRICE)


def budget_of(config: Config, tier: Tier, seconds: float, runs: list[Measurement]) -> Budget:
    """`seconds` is what a run usually takes, and `runs` are some of the tier's, which show if it costs money."""
    rule, timing = config.verdict, scores_a_timing(config, tier)
    affordable = 0 if cost_of(runs) else min(int(rule.max_seconds / (seconds + p.OVERHEAD)), p.MOST_RUNS)
    count = max(rule.max_runs or max(affordable, p.TIMED_RUNS if timing else p.DEAR_RUNS), 2)
    thorough = timing or affordable > p.DEAR_RUNS
    strictness = min(p.STRICTNESS * max(count / p.DEAR_RUNS, 1), p.STRICTEST) if thorough else p.STRICTNESS
    overtime = timing and not rule.max_runs and affordable > 1
    return Budget(count, thorough, rule.false_keep_rate / strictness, count * (p.OVERTIME if overtime else 1))


def timed_pairs(config: Config, tier: Tier, seconds: float, runs: list[Measurement]) -> int:
    """For a timing, the pairs that a decision may have. Fewer would not show again what it could keep."""
    return budget_of(config, tier, seconds, runs).runs // 2 if scores_a_timing(config, tier) else 0


def resolution_of(config: Config, tier: Tier, score: float, sd: float) -> float:
    """The smallest gain worth finding, in the metric's units."""
    asked = config.verdict.resolution
    if isinstance(asked, str):
        return float(asked.strip().removesuffix("%")) / 100 * abs(score)
    if asked is not None and config.metric_of(tier) == config.metric.name:
        return asked
    finest = 0.0 if scores_a_timing(config, tier) else p.FINEST * sd
    return min(max(p.RESOLUTION * abs(score), finest), p.COARSEST * sd)


def far_slower_after(config: Config, trial: Trial, request: RunRequest) -> float | None:
    """The seconds after which a run has lost, where its own length is the score and the checkpoint has just run."""
    tier, theirs = request.tier, runs_of(trial.runs, trial.checkpoint, request.tier)
    if request.tree != trial.candidate or not theirs or config.sign_of(tier) > 0 or not scores_a_timing(config, tier):
        return None
    # A benchmark tool's run may get longer, as with a dearer setup, while what it times gets shorter.
    own = config.metric_of(tier) in ("wall_seconds", "cpu_seconds")
    if not own and not all(run.seconds / 2 < (run.score or 0.0) <= run.seconds for run in theirs):
        return None
    return p.FAR_SLOWER[0] * max(run.seconds for run in theirs) + p.FAR_SLOWER[1]

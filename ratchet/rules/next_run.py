"""One tier of a trial: whether the candidate has passed it or failed it, or which run comes next."""

from typing import Literal
from zlib import crc32

from ratchet.config.schema import Config, Tier
from ratchet.rules import parameters as p
from ratchet.rules.budget import Budget, budget_of, resolution_of
from ratchet.rules.estimate import Estimate, is_interleaved, pairs_of
from ratchet.rules.history import FIRST_SEED, Memory, next_seed, runs_of
from ratchet.rules.item_test import is_itemized
from ratchet.rules.noise import contrasts_of, is_smaller, pairing, robust_noise
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import RunRequest, Trial

Outcome = Literal["passed", "no_gain", "inconclusive"]
Step = RunRequest | Outcome


class TierRuns:
    """The runs of a trial on one tier, and the choice of the next."""

    def __init__(self, config: Config, memory: Memory, trial: Trial, tier: Tier) -> None:
        self.config, self.trial, self.tier, self.track = config, trial, tier, memory.of(tier)
        self.ours, self.theirs = (runs_of(trial.runs, tree, tier) for tree in (trial.candidate, trial.checkpoint))
        self.our_old, self.their_old = (runs_of(trial.earlier, t, tier) for t in (trial.candidate, trial.checkpoint))
        self.interleaved = is_interleaved(config, self.track, tier)
        self.pairs = len(pairs_of(trial, tier)) if self.interleaved else 0
        made = self.ours + self.theirs
        self.seconds = sum([run.seconds for run in made]) / len(made) if made else self.track.seconds
        self.budget: Budget = budget_of(config, tier, self.seconds, made[:2] + self.their_old[-1:])

    @property
    def spent(self) -> bool:
        return len(self.ours) + len(self.theirs) >= self.budget.runs

    def first(self, may_stop: bool) -> RunRequest | None:
        """What is needed for any estimate. The checkpoint comes first, so that a run has something to be behind."""
        trial, tier, theirs = self.trial, self.tier, self.their_old + self.theirs
        if self.interleaved:
            if self.seconds < p.WARM_UP_SECONDS and self.budget.runs >= p.DEAR_RUNS and not self.ours:
                return RunRequest(trial.candidate if self.theirs else trial.checkpoint, tier, FIRST_SEED)
            return self.interleave() if self.pairs < min(p.TIMED_PAIRS - 1, self.budget.runs // 2) else None
        noise_known = self.config.verdict.deterministic or self.track.pool.single or self.budget.runs < 5
        noise_known = noise_known or any(is_itemized(self.config, tier, run) for run in theirs[:1])
        if tier.role != "check" and len(theirs) < (1 if noise_known else 2):
            return RunRequest(trial.checkpoint, tier, next_seed(theirs))
        return None if self.our_old or self.ours else RunRequest(trial.candidate, tier, FIRST_SEED, may_stop)

    def another(self) -> Step:
        """Two runs of the candidate, and from then on the tree that has had fewer."""
        behind = len(self.theirs) < len(self.ours) and (len(self.ours) > 1 or self.budget.runs < 3)
        return self.of_checkpoint() if behind else self.of_candidate()

    def of_candidate(self) -> Step:
        """On a seed that is new to both trees, so that no keep rests on seeds that earlier ones were picked on."""
        if self.spent or self.interleaved:
            return "inconclusive" if self.spent else self.interleave()
        seed = next_seed(self.our_old + self.ours + self.their_old + self.theirs)
        return RunRequest(self.trial.candidate, self.tier, seed)

    def of_checkpoint(self) -> Step:
        """On the candidate's latest seed that it has not just run."""
        if self.spent or self.interleaved:
            return "inconclusive" if self.spent else self.interleave()
        done = {run.seed for run in self.theirs}
        seeds = [run.seed for run in self.ours if run.seed not in done]
        if not pairing(self.track.pool)[0]:  # then a new seed says more than an old one
            seeds = [seed for seed in seeds if all(run.seed != seed for run in self.their_old)]
        seed = seeds[-1] if seeds else next_seed(self.ours + self.their_old + self.theirs)
        return RunRequest(self.trial.checkpoint, self.tier, seed)

    def interleave(self) -> RunRequest:
        """Finish the pair under way, or start one with a tree drawn at random."""
        trial, trees = self.trial, (self.trial.candidate, self.trial.checkpoint)
        made = [run for run in trial.runs if run.tier == self.tier.name and run.seed != FIRST_SEED]
        if made and made[-1].tree in trees and sum([run.seed == made[-1].seed for run in made]) == 1:
            return RunRequest(trees[made[-1].tree == trial.candidate], self.tier, made[-1].seed)
        seed = max(next_seed(made), FIRST_SEED + 1)
        # A checksum is linear, so its single bits would follow a pattern.
        return RunRequest(trees[crc32(f"{trees} {seed}".encode()) % 1009 % 2], self.tier, seed)


class TierTest:
    """A sequential test on one tier. Each question is the same test against another bar."""

    def __init__(self, runs: TierRuns, estimate: Estimate) -> None:
        self.runs, self.estimate, self.budget, self.track = runs, estimate, runs.budget, runs.track
        self.rule = runs.config.verdict
        self.margin = runs.config.margin_of(runs.tier, estimate.before)
        self.resolution = resolution_of(runs.config, runs.tier, estimate.before, estimate.sd)
        self.lead = estimate.overall.gain - self.margin
        # Someone has asked again, or a stack of keeps is at stake: an answer is worth more than the runs.
        self.insistent = runs.tier.deferred or bool(runs.our_old)

    def is_gain(self) -> Step:
        estimate = self.estimate
        if not estimate.sd:
            return self._exactly(estimate.overall.gain > 0 and self.lead >= -1e-9 * self.margin)
        price = (p.PRICE if len(estimate.candidate) < 2 else p.SUNK_PRICE) * estimate.sd
        price *= estimate.overall.df / (estimate.overall.df + p.ROUGH_DF)  # runs are also what mends a rough guess
        if self.rule.resolution is not None:
            price = min(price, self.resolution)
        pursue = self.lead > price or self._doubts_noise()
        if self.budget.thorough or self.insistent:
            reach = self.budget.reach * (self.budget.runs / self.budget.most) ** 0.5
            least = max(self.resolution, p.REACH * reach * estimate.sd * self.budget.thorough)
            pursue |= estimate.overall.bound(1 - p.HOPE) > self.margin + least
        rate = self.budget.rate_after(len(self.runs.ours + self.runs.theirs)) / (p.WARY if estimate.wary else 1)
        if self.runs.interleaved and self.runs.pairs < max(1 / p.TRIM, p.PATIENCE * self.budget.runs / 2):
            # A burst of load can spoil the first few pairs, so a loss must be as clear as a keep's gain.
            pursue |= estimate.overall.bound(1 - rate) > 0
        leads = self.runs.interleaved and self.lead > p.LEADING * estimate.overall.error
        pursue |= leads and self.rule.resolution is None
        step = self._test(self.margin, rate, pursue)
        if step == "inconclusive" and leads and pursue and len(self.runs.ours + self.runs.theirs) < self.budget.most:
            return self.runs.interleave()
        return self._discard() if step == "inconclusive" else step

    def is_no_worse(self) -> Step:
        estimate, rate = self.estimate, self.rule.false_keep_rate
        if not estimate.sd:
            return self._exactly(estimate.overall.gain >= -self.margin * (1 + 1e-9))
        tolerance = p.TOLERANCE[self.runs.tier.role] * estimate.sd
        if self.budget.thorough:
            tolerance = min(tolerance, max(self.resolution, self.budget.reach * estimate.sd))
        bar = -max(self.margin, tolerance)
        worse = estimate.overall.bound(1 - rate) < max(bar, -tolerance / 2) and estimate.overall.gain < bar
        step = self._test(bar, rate, not worse)
        return self._recheck() or "no_gain" if step == "inconclusive" and worse else step

    def is_promising(self, share: float) -> Step:
        """For a surrogate that costs this share of a dear run: whether the candidate is worth one."""
        estimate, (gain, error) = self.estimate, (self.estimate.overall.gain, self.estimate.overall.error)
        if not estimate.sd or self.runs.trial.simplify:
            # An exact tie says only that this tier cannot see the edit.
            floor = -max(self.margin, 3 * error) if self.runs.trial.simplify else 0.0
            return "passed" if gain >= floor else self._recheck() or "no_gain"
        if share >= p.CHEAP_SURROGATE or self.insistent:
            return "passed" if gain > 0 else self._discard()
        repeatable = share < p.REPEATABLE
        excess = gain - p.CLIMB[repeatable] * estimate.sd
        unsure = abs(excess) < error or (excess > 0 and not self.runs.theirs)
        slim = gain > p.SURROGATE_PRICE * estimate.sd and len(self.runs.ours) < 2
        if repeatable and (unsure or slim) and isinstance(step := self.runs.another(), RunRequest):
            return step
        return "passed" if excess > 0 else self._discard()

    def _test(self, bar: float, rate: float, pursue: bool) -> Step:
        """Pass if the bar is cleared by all runs, and by this trial's alone."""
        runs, estimate, most = self.runs, self.estimate, self.budget.runs
        if estimate.overall.bound(rate) <= bar or estimate.fresh.bound(rate) <= bar:
            # Ruling a gain out may lean on the checkpoint's earlier runs, with a fresh one now and then.
            known = len(estimate.checkpoint) > len(estimate.candidate) and len(runs.ours) < 4 * len(runs.theirs) + 2
            ruling_out = self.budget.thorough and not estimate.paired and estimate.overall.bound(p.HOPE) < bar
            return "inconclusive" if not pursue else runs.of_candidate() if known and ruling_out else runs.another()
        if runs.interleaved:
            return runs.another() if runs.pairs < min(p.TIMED_PAIRS, most // 2) else "passed"
        if len(runs.ours) < max(min(p.CONFIRMATIONS, most // 3) * self.budget.thorough, min(2, most - 1)):
            return runs.of_candidate()
        # One run cannot tell a shift from a spike.
        wanted = p.FALLEN_RUNS if estimate.fallen else 2 * estimate.wary
        return runs.of_checkpoint() if len(runs.theirs) < min(wanted, max(most - len(runs.ours), 2)) else "passed"

    def _discard(self) -> Step:
        """`no_gain` only if a gain of the resolution is ruled out, and no smaller one shows."""
        overall, rate = self.estimate.overall, self.rule.false_keep_rate
        ruled_out = overall.bound(1 - rate) < self.margin + self.resolution and overall.bound(rate) <= self.margin
        return self._recheck() or ("no_gain" if ruled_out and not self.is_near_miss() else "inconclusive")

    def is_near_miss(self) -> bool:
        return self.lead > p.NEAR_MISS * self.estimate.overall.error > 0

    def _exactly(self, passing: bool) -> Step:
        """No repeat has differed so far. A pass must show that this is still so, for both trees."""
        runs, shifted = self.runs, self.estimate.shifted
        if not passing:
            # A rounded timing ties by chance, and the machine may have slowed since the checkpoint ran.
            rounded = scores_a_timing(runs.config, runs.tier) and not self.rule.deterministic
            step = runs.another() if rounded and min(len(runs.ours), len(runs.theirs)) < p.TIMED_PAIRS else None
            return step if isinstance(step, RunRequest) else self._recheck() or "no_gain"
        if self.rule.deterministic:
            return runs.of_checkpoint() if runs.trial.disturbed and not runs.theirs else "passed"
        repeats = min(3 if shifted or self.rule.deterministic is False else 2, self.budget.runs - 1)
        if len(self.estimate.candidate) < repeats or not runs.ours:
            return runs.of_candidate()
        return runs.of_checkpoint() if len(runs.theirs) < (3 if shifted else 1) else "passed"

    def _doubts_noise(self) -> bool:
        """Whether to buy a pair of runs to learn from: if there has been none, or edits scatter less than the noise."""
        runs, pool, overall = self.runs, self.track.pool, self.estimate.overall
        if runs.interleaved or (runs.theirs and len(runs.ours) > 1):
            return False
        steps = robust_noise(contrasts_of(self.track.firsts))
        return (not pool.paired and overall.leaning >= 0) or is_smaller(steps, pairing(pool)[1], pool.coarse, p.SUSPECT)

    def _recheck(self) -> RunRequest | None:
        """A run of the checkpoint before a discard, in case a slower machine or its own luck is what edits lose to."""
        runs, estimate = self.runs, self.estimate
        if self.rule.deterministic or runs.interleaved or not runs.ours:
            return None
        if runs.theirs:
            due = estimate.wary and len(runs.theirs) < 2
        else:
            rounds, rest = divmod(self.track.losses + 1, p.LOSSES)
            streak = estimate.overall.leaning < 0 and not rest and not rounds & (rounds - 1)
            due = streak or self.track.age >= p.AGE
        step = runs.of_checkpoint() if due else None
        return step if isinstance(step, RunRequest) else None

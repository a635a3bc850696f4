"""The verdict: given the runs so far, keep, discard, or the run to make next."""

from dataclasses import replace

from ratchet.config.schema import Config, Tier
from ratchet.rows.row import GuardCheck, Measurement, Reason
from ratchet.rules import parameters as p
from ratchet.rules import surrogate
from ratchet.rules.budget import budget_of
from ratchet.rules.estimate import estimate_gain
from ratchet.rules.guards import Finding, check_guards
from ratchet.rules.history import Memory, next_seed, runs_of
from ratchet.rules.item_test import ItemTest, is_itemized, item_test
from ratchet.rules.items import item_doubt, missing_items
from ratchet.rules.next_run import Step, TierRuns, TierTest
from ratchet.rules.reseeding import ONLY_RESEEDED, replaced_pairs
from ratchet.rules.timing import is_about_speed, scores_a_timing
from ratchet.rules.trial import RunRequest, Trial, Verdict


def next_baseline_run(config: Config, trial: Trial) -> RunRequest | None:
    """The baseline's next run: on the cheapest scoring tier, and once on each check before it."""
    for tier in trial.tiers:
        runs = runs_of(trial.runs, trial.checkpoint, tier)
        timing = scores_a_timing(config, tier) and len({run.score for run in runs}) > 1
        wanted = p.TIMED_BASELINE_RUNS if timing and runs[-1].seconds < p.WARM_UP_SECONDS else p.BASELINE_RUNS
        itemized = runs and is_itemized(config, tier, runs[0])
        if len(runs) < (1 if tier.role == "check" or config.verdict.deterministic or itemized else wanted):
            return RunRequest(trial.checkpoint, tier, next_seed(runs))
        if tier.role == "score":
            break
    return None


def decide(config: Config, memory: Memory, trial: Trial) -> RunRequest | Verdict:
    """The next step of a trial. Call it again with each run that it asks for added to `trial.runs`."""
    return _TierWalk(config, memory, trial).step()


class _TierWalk:
    """A candidate's way up the tiers, retraced from the runs so far."""

    def __init__(self, config: Config, memory: Memory, trial: Trial) -> None:
        self.config, self.memory, self.trial = config, memory, trial
        self.every = trial.earlier + trial.runs
        self.decider = next((tier for tier in reversed(trial.tiers) if tier.role == "score"), None)
        self.audit = False
        self.reason: Reason = "simpler" if trial.simplify and not self.decider else "improved"
        self.reached: list[TierRuns] = []
        self.scored: TierTest | None = None  # the tier that the row's numbers are from
        self.items: ItemTest | None = None  # which has the last word on those numbers
        self.checks: dict[str, tuple[GuardCheck, ...]] = {}

    def step(self) -> RunRequest | Verdict:
        for run in self.trial.runs:
            if run.failure and run.tree == self.trial.candidate:
                return self.control(run) or Verdict(False, run.failure, run.tier, run.cause)
        for tier in self.trial.tiers:
            if tier.role == "score" and tier is not self.decider and surrogate.skipped(self.memory, tier):
                continue
            self.reached.append(runs := TierRuns(self.config, self.memory, self.trial, tier))
            if stop := self.first_runs(runs) or self.judge(runs):
                return stop
        for runs in self.reached:
            if stop := self.settle(runs, self.findings(runs.tier, before_keep=True)):
                return stop
        return self.verdict(self.reason, self.items.cause if self.items else "")

    def control(self, failed: Measurement) -> RunRequest | None:
        """A check that the checkpoint has never passed may fail whatever the edit."""
        tier = next(tier for tier in self.trial.tiers if tier.name == failed.tier)
        proven = any(runs_of(self.every, tree, tier) for tree in (self.trial.checkpoint, self.trial.baseline))
        due = tier.role == "check" and not (tier.deferred or proven)
        return RunRequest(self.trial.checkpoint, tier, failed.seed) if due else None

    def first_runs(self, runs: TierRuns) -> RunRequest | Verdict | None:
        trial, tier = self.trial, runs.tier
        for run in runs.our_old + runs.ours:
            if cause := self.incomparable(tier, run, runs.their_old + runs.theirs):
                return Verdict(False, "no_metric", tier.name, cause)
        return runs.first(
            tier.role == "score" and not (trial.simplify or tier.deferred or trial.disturbed or self.audit)
        )

    def incomparable(self, tier: Tier, run: Measurement, theirs: list[Measurement]) -> str:
        if tier.role != "check" and run.score is None:
            return f"the run gave no {self.config.metric_of(tier)}"
        if not theirs:
            return ""
        for name in run.units.keys() | theirs[-1].units.keys() if run.units or theirs[-1].units else ():
            unit, before = run.units.get(name), theirs[-1].units.get(name)
            if unit != before and (name == self.config.metric_of(tier) or (unit and before)):
                return f"{name} is in {unit or 'no unit'}, but the checkpoint's is in {before or 'no unit'}"
        if theirs[-1].items and (absent := missing_items(run, theirs)):
            return f"{len(absent)} of the checkpoint's items are missing, such as {absent[0][:80]!r}"
        return ""

    def judge(self, runs: TierRuns) -> RunRequest | Verdict | None:
        """None if the candidate goes on from this tier."""
        tier = runs.tier
        estimate = None if tier.role == "check" else estimate_gain(self.config, self.memory, self.trial, tier)
        test = TierTest(runs, estimate) if estimate else None
        if test and (tier.role == "score" or not self.decider):
            self.scored = test
        findings = self.findings(tier, before_keep=False)
        if not test or any(not finding.check.passed and not finding.wanted for finding in findings):
            return self.settle(runs, findings)
        step = test.is_no_worse() if tier.role == "hold" else self.score(test)
        if isinstance(step, RunRequest | Verdict):
            return step
        if step == "passed":
            return self.settle(runs, findings)
        gain = test.estimate.overall.gain
        if tier.role == "hold":
            self.scored, self.items = test, None
            says = f"{self.config.metric_of(tier)} must not get worse on {tier.name}, and "
            if step == "no_gain":
                return self.verdict("guard_failed", says + f"it did by {-gain:.4g}")
            return self.verdict("inconclusive", says + "the runs could not tell")
        short = f"The gain is below the required {test.margin:.4g}" if 0 < gain < test.margin else ""
        waits = step == "inconclusive" and test.is_near_miss() and not (tier.deferred or self.trial.simplify)
        return self.verdict(step, short, ("near_miss",) * waits)

    def score(self, test: TierTest) -> Step | Verdict:
        if test.runs.tier is not self.decider:
            return self.screen(test)
        if items := item_test(self.config, self.trial, test.runs.tier):
            self.items, step = items, items.is_gain()
            return step if isinstance(step, RunRequest) or step == "passed" else self.verdict(step, items.cause)
        runs, estimate, step = test.runs, test.estimate, test.is_gain()
        ours, theirs, doubt = runs.our_old + runs.ours, runs.their_old + runs.theirs, ""
        ties = None if self.trial.simplify else replaced_pairs(ours, theirs)
        if ties == [] and step == "passed" and estimate.sd:
            return runs.of_checkpoint()
        if ties and all(ties) and (len(ties) > 1 or not isinstance(step, RunRequest)):
            return self.verdict("no_gain", ONLY_RESEEDED)
        # Without noise the items cannot change, so their doubt saves the runs that would confirm the score.
        if theirs[-1].items and (step == "passed" or (not estimate.sd and test.lead >= 0 < estimate.overall.gain)):
            counted = ours[-len(estimate.candidate) :], theirs[-len(estimate.checkpoint) :]
            doubt = item_doubt(*counted, self.config.sign_of(runs.tier), self.config.verdict.false_keep_rate)
        if self.trial.simplify and (doubt or step != "passed"):
            self.reason, held = "simpler", test.is_no_worse()
            return step if held == "passed" and isinstance(step, RunRequest) and not doubt else held
        if not doubt:
            return step
        step = runs.another() if estimate.sd else "inconclusive"
        return step if isinstance(step, RunRequest) else self.verdict("inconclusive", doubt)

    def screen(self, test: TierTest) -> Step:
        """A surrogate turns candidates away only as far as it has earned, and never keeps one."""
        if not surrogate.trusted(test.track.record):
            return "passed"
        assert self.decider
        seconds = self.memory.of(self.decider).seconds
        dear = not budget_of(self.config, self.decider, seconds, test.runs.ours[:1]).thorough
        step = test.is_promising(test.track.seconds / seconds if dear and seconds else 1.0)
        audited = self.audit or surrogate.audited(self.memory, test.runs.tier, test.estimate.overall.leaning)
        if step in ("no_gain", "inconclusive") and audited:
            self.audit = True
            return "passed"
        return step

    def findings(self, tier: Tier, before_keep: bool) -> list[Finding]:
        findings = check_guards(self.config, self.trial, tier, before_keep)
        self.checks[tier.name] = tuple(finding.check for finding in findings)
        return findings

    def settle(self, runs: TierRuns, findings: list[Finding]) -> RunRequest | Verdict | None:
        """None if every guard has passed."""
        open_, name = [finding for finding in findings if not finding.check.passed], runs.tier.name
        where = f"On tier {name}, " if self.scored and self.scored.runs is not runs else ""
        if failed := [finding.check.says for finding in open_ if not finding.wanted]:
            return self.verdict("guard_failed", where + "; ".join(failed))
        if not open_:
            return None
        room = p.TIMED_GUARD_RUNS if runs.interleaved else p.GUARD_RUNS
        if sum(run.tier == name for run in self.trial.runs) < runs.budget.most + room:
            return open_[0].wanted
        return self.verdict("inconclusive", where + open_[0].check.says)

    def verdict(self, reason: Reason, cause: str = "", flags: tuple[str, ...] = ()) -> Verdict:
        keep = reason in ("improved", "simpler")
        checks = tuple(check for checks in self.checks.values() for check in checks)
        flags += ("audit",) * self.audit
        verdict = Verdict(keep, reason, self.reached[-1].tier.name, cause, guards=checks, flags=flags)
        if not (test := self.scored):
            return verdict
        estimate, sign = test.estimate, self.config.sign_of(test.runs.tier)
        seeded = not (test.runs.interleaved or is_about_speed(self.config))
        smoke = bool(estimate.sd) and len(dict(estimate.candidate)) < 3 and seeded
        flags += ("smoke",) * smoke + ("jump",) * (keep and _is_jump(test)) + ("shift",) * estimate.shifted
        verdict = replace(
            verdict,
            tier=test.runs.tier.name,
            score=sign * estimate.after,
            checkpoint_score=sign * estimate.before,
            gain=estimate.gain,
            noise=estimate.sd,
            detectable=estimate.sd * test.budget.detectable,
            flags=flags + ("one_seed",) * (keep and not estimate.sd and seeded),
        )
        return self.items.with_numbers(verdict) if self.items else verdict


def _is_jump(test: TierTest) -> bool:
    """Whether a gain is too large to believe unread: beside the earlier ones or, until there are some, the score."""
    track, before, after = test.track, test.estimate.before, test.estimate.after
    if track.winners >= 2:
        return test.estimate.gain.low > p.JUMP * track.largest > 0
    return before < p.FIRST_JUMP * after <= 0 or after > p.FIRST_JUMP * before > 0

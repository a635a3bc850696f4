"""The estimate of a candidate's gain on one tier, and the drift check.

A run is its tree's worth, plus the machine's level, plus noise, a part of which may belong to the seed. The gain is a
difference of means, with a moderated t interval. Scores are signed so that more is better.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ratchet.config.schema import Config, Tier
from ratchet.rows.row import Gain, Measurement
from ratchet.rules import parameters as p
from ratchet.rules.history import FIRST_SEED, Memory, Point, Track, points_of, runs_of
from ratchet.rules.noise import Noise, Pool, contrasts_of, is_smaller, moderated, pairing, plain_noise, robust_noise
from ratchet.rules.statistics import interval, mean, spread, t_quantile
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import Trial
from ratchet.value_type import value_type

Cells = dict[int, float]  # one tree's mean score on each seed
Pair = tuple[Measurement, Measurement]
_TINY = 1e-18


@value_type()
class Difference:
    gain: float
    error: float  # infinite if the runs have nothing in common to compare
    df: float

    def bound(self, rate: float) -> float:
        """The gain is above this, except by a chance of `rate`. A rate above a half gives an upper bound."""
        t = t_quantile(max(rate, 1 - rate), max(int(self.df), 1))
        return self.gain + math.copysign(t, rate - 0.5) * self.error

    def is_clear(self, rate: float) -> bool:
        """Either way, each at this rate."""
        return self.error < math.inf and (self.bound(rate) > 0 or self.bound(1 - rate) < 0)

    @property
    def leaning(self) -> int:
        """1 for a clear lead, -1 for a clear loss, 0 if neither."""
        return (self.gain > p.CLEAR * self.error) - (self.gain < -p.CLEAR * self.error)


@value_type()
class Estimate:
    overall: Difference  # from every run that still counts
    fresh: Difference  # from this trial's runs alone, which no earlier state of the machine can touch
    sd: float  # of one run, less what pairing cancels; 0 while every repeat has tied
    before: float  # the checkpoint's score. It and the gain add up to the candidate's
    candidate: list[Point]  # the runs that still count
    checkpoint: list[Point]
    contrasts: Pool  # what this trial adds to the pool
    paired: bool = False
    shifted: bool = False  # the checkpoint no longer scores what it did
    wary: bool = False  # or it may not
    fallen: bool = False  # only its fall gives the candidate a lead, as when it has diverged

    @property
    def after(self) -> float:
        return self.before + self.overall.gain if self.sd else self.candidate[-1][1]

    @property
    def gain(self) -> Gain:
        return interval(self.overall.gain, self.overall.error, self.overall.df)


def estimate_gain(config: Config, memory: Memory, trial: Trial, tier: Tier) -> Estimate | None:
    """None until both trees have a score on the tier."""
    track, sign = memory.of(tier), config.sign_of(tier)
    ours, theirs = (points_of(runs_of(trial.runs, tree, tier), sign) for tree in (trial.candidate, trial.checkpoint))
    our_old = points_of(runs_of(trial.earlier, trial.candidate, tier), sign)
    their_old = remembered(track, trial.checkpoint, runs_of(trial.earlier, trial.checkpoint, tier), sign)
    if not (ours or our_old) or not (theirs or their_old):
        return None
    if config.verdict.deterministic:
        return _exact(our_old + ours, theirs or their_old, bool(theirs and their_old and theirs[-1] != their_old[-1]))
    if not is_interleaved(config, track, tier):
        return _of_scores(track.pool, our_old, ours, their_old, theirs)
    if pairs := pairs_of(trial, tier):
        return _of_ratios(track.pool, pairs, sign)
    # Only a warm-up so far, or a row from before timings were interleaved.
    return _exact(ours or our_old, theirs or their_old, False)


def is_interleaved(config: Config, track: Track, tier: Tier) -> bool:
    return scores_a_timing(config, tier) and not (config.verdict.deterministic or track.pool.exact)


def pairs_of(trial: Trial, tier: Tier) -> list[Pair]:
    """Neighbouring runs of the candidate and the checkpoint on one seed. Those on the first seed are warm-ups."""
    runs = [run for run in trial.runs if run.tier == tier.name and run.score is not None and run.seed != FIRST_SEED]
    pairs, trees = {}, {trial.candidate, trial.checkpoint}
    for one, other in pairwise(runs):
        if one.seed == other.seed and {one.tree, other.tree} == trees:
            pairs[one.seed] = (one, other) if one.tree == trial.candidate else (other, one)
    return list(pairs.values())


def remembered(track: Track, tree: str, earlier: list[Measurement], sign: int) -> list[Point]:
    """A checkpoint's earlier runs, less those from before a shift."""
    known = [level.points for level in track.levels if level.tree == tree]
    return list(known[-1]) if known and earlier else points_of(earlier, sign)


def log_of(score: float) -> float:
    """The logarithm, but for a constant, continued through zero so that it always rises."""
    return math.copysign(math.log(abs(score) + _TINY) - math.log(_TINY), score)


def _exact(ours: list[Point], theirs: list[Point], shifted: bool) -> Estimate:
    difference = Difference(ours[-1][1] - theirs[-1][1], 0.0, 1)
    return Estimate(difference, difference, 0.0, theirs[-1][1], ours, theirs, Pool(), shifted=shifted, wary=shifted)


def _of_scores(
    pool: Pool, our_old: list[Point], ours: list[Point], their_old: list[Point], theirs: list[Point]
) -> Estimate:
    paired, prior = pairing(pool)
    if len(their_old) > 2:
        median, sd = sorted([score for _, score in their_old[-3:]])[1], robust_noise(pool.single).sd
        their_old = [point for point in their_old if abs(point[1] - median) <= p.SPIKE * sd]
    # The drift check: the checkpoint's fresh runs against its earlier ones, by the same test as a gain.
    within = [size for runs in (ours, theirs) for size in contrasts_of([*cells_of(runs).values()]) if not paired]
    tied = pool.exact and len({score for _, score in theirs}) < 2
    # If the last earlier run fits the fresh ones, it helps to show that those before it were rough.
    bridged = within + [*contrasts_of([*cells_of(their_old[-1:] + theirs[:1]).values()])] * (not paired)
    steady = min([moderated(prior, plain_noise(own), pool.coarse) for own in (within, bridged)], key=lambda n: n.sd)
    moved = difference(cells_of(theirs), cells_of(their_old), paired, prior if tied else steady)
    wary, shifted = (bool(steady.df) and moved.is_clear(rate) for rate in (p.WARY_RATE, p.SHIFT_RATE))
    lead = difference(cells_of(ours), cells_of(their_old), False, steady)
    fallen = wary and moved.gain < 0 and lead.bound(p.SHIFT_RATE) <= 0
    if shifted:
        our_old, their_old = [] if ours else our_old, []
    candidate, checkpoint = cells_of(our_old + ours), cells_of(their_old + theirs)
    # Only contrasts with a run of this trial in them are news.
    single = [contrasts_of([*cells_of(old[-1:] + new).values()]) for old, new in ((their_old, theirs), (our_old, ours))]
    gaps = [(score - checkpoint[seed]) / math.sqrt(2) for seed, score in candidate.items() if seed in checkpoint]
    by_seed = contrasts_of(gaps[-1 - min(len(ours), len(theirs)) :])
    news = Pool(single[0][-p.LEARNED :] + single[1][-p.LEARNED :], by_seed[-p.LEARNED :])
    paired &= bool(gaps)
    own = contrasts_of(gaps) if paired else contrasts_of([*candidate.values()])
    if not paired and (any(single[0]) or not pool.exact):  # an exact checkpoint's ties say nothing of the candidate
        own += single[0]
    # They are not clipped, so an edit whose runs disagree, or that diverges now and then, is judged by that.
    noise = moderated(prior if paired else robust_noise(pool.single), plain_noise(own), pool.coarse)
    if not noise.sd:
        return replace(_exact(our_old + ours, their_old + theirs, shifted), contrasts=news)
    overall = difference(candidate, checkpoint, paired, noise)
    fresh = difference(cells_of(ours), cells_of(theirs), paired, noise)
    before = mean([*checkpoint.values()])
    points = our_old + ours, their_old + theirs
    return Estimate(overall, fresh, noise.sd, before, *points, news, paired, shifted, wary, fallen)


def log_ratios(pairs: Sequence[Pair], sign: int) -> list[float]:
    """Of each pair's first run to its second, less the time that both waited for a core where that is known."""

    def ratio(pair: Pair, net: bool) -> float:
        one, other = (log_of(sign * ((run.score or 0.0) - net * (run.waited or 0.0))) for run in pair)
        return one - other

    whole = [ratio(pair, False) for pair in pairs]
    if not any(known := [*map(_has_waits, pairs)]):
        return whole
    net = [*map(ratio, pairs, known)]
    # A command that runs until a set time does less when it waits, and is no longer for it.
    steadier = is_smaller(plain_noise(contrasts_of(whole)), plain_noise(contrasts_of(net)), coarse=False)
    return whole if steadier else net


def _has_waits(pair: Pair) -> bool:
    return pair[0].waited is not None and pair[1].waited is not None


def _of_ratios(pool: Pool, pairs: list[Pair], sign: int) -> Estimate:
    """Yuen's trimmed mean of the pairs' log ratios, carried back to the metric's units."""
    ratios = log_ratios(pairs, sign)
    if sum([theirs.waited is not None for _, theirs in pairs]) > 2 * sum(map(_has_waits, pairs)):
        pool = Pool()  # it was learned without the waits, which count against this candidate
    ordered, cut = sorted(ratios), int(p.TRIM * len(ratios))
    middle = ordered[cut : len(ratios) - cut]
    winsorized = spread([min(max(ratio, middle[0]), middle[-1]) for ratio in ratios])
    count, df = len(ratios), len(middle) - 1
    own = Noise(winsorized * math.sqrt(count * (count - 1) / (2 * len(middle) * df)) if df else 0.0, df)
    # Ratios that tie show a coarse clock, not a quiet machine.
    noise = moderated(robust_noise(pool.paired or pool.single), own, pool.coarse or not own.sd)
    candidate, checkpoint = (points_of([pair[side] for pair in pairs], sign) for side in (0, 1))
    before, ratio = sorted([score for _, score in checkpoint])[count // 2], mean(middle)
    gain = gain_of_ratio(before, ratio)
    # Where noise has two levels, a trimmed mean errs by more than the pool says.
    sd = max(noise.sd, own.sd) * (gain / ratio if ratio else abs(before) + _TINY)
    found = Difference(gain, sd * math.sqrt(2 / count), noise.df)
    usual = [ratio for ratio, pair in zip(ratios, pairs, strict=True) if _has_waits(pair)] or ratios
    news = Pool(paired=contrasts_of([ratio / math.sqrt(2) for ratio in usual])[-2 * p.LEARNED :])
    return Estimate(found, found, sd, before, candidate, checkpoint, news, paired=True)


def gain_of_ratio(score: float, ratio: float) -> float:
    """What a log ratio gains, from this score."""
    logged = log_of(score) + ratio
    size = _TINY * math.expm1(min(abs(logged), 700))
    return math.copysign(size, logged) - score if abs(ratio) > 1e-9 else ratio * (abs(score) + _TINY)


def cells_of(points: Sequence[Point]) -> Cells:
    """A seed that is run again may repeat its luck, so it counts once."""
    cells = dict(points)
    if len(cells) < len(points):
        cells = {seed: mean([score for at, score in points if at == seed]) for seed in cells}
    return cells


def difference(ours: Cells, theirs: Cells, paired: bool, noise: Noise) -> Difference:
    if paired:
        ours, theirs = ({seed: one[seed] for seed in ours if seed in theirs} for one in (ours, theirs))
    if not ours or not theirs:
        return Difference(0.0, math.inf, noise.df)
    gain = mean([*ours.values()]) - mean([*theirs.values()])
    return Difference(gain, noise.sd * math.sqrt(1 / len(ours) + 1 / len(theirs)), noise.df)

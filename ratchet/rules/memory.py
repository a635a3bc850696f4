"""Fold finished trials into what the rule remembers, and say how a series stands."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ratchet.config.schema import Config, Tier
from ratchet.rows.row import NO_WORSE, Measurement
from ratchet.rules import parameters as p
from ratchet.rules import surrogate
from ratchet.rules.budget import budget_of
from ratchet.rules.estimate import (
    Difference,
    Estimate,
    cells_of,
    estimate_gain,
    gain_of_ratio,
    log_of,
    log_ratios,
    remembered,
)
from ratchet.rules.history import FIRST_SEED, Level, Memory, Point, Track, points_of, runs_of
from ratchet.rules.item_test import with_item_noise
from ratchet.rules.noise import Pool, contrasts_of, pairing, pooled, robust_noise
from ratchet.rules.reopening import after_failures
from ratchet.rules.statistics import interval, mean
from ratchet.rules.stops import after_trial
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import Audit, SeriesSummary, Trial, Verdict

__all__ = ["Memory", "learn", "summarize"]

POINTS, LEVELS, FIRSTS = 32, 4, 8  # remembered of a checkpoint's runs, of checkpoints, and of discards' first runs


def learn(config: Config, memory: Memory, trial: Trial, verdict: Verdict | None) -> Memory:
    """The memory after one more trial. The baseline is a trial without a verdict."""
    surroundings = {run.fingerprint for run in trial.runs}
    earlier = tuple(run for run in trial.earlier if run.tree != trial.candidate or surroundings <= {run.fingerprint})
    trial = replace(trial, earlier=earlier, simplify=False, disturbed=False)  # a replay does not know the last two
    tracks, found = dict(memory.tracks), {}
    for tier in trial.tiers:
        track, runs = memory.of(tier), [run for run in trial.runs if run.tier == tier.name]
        if seconds := [run.seconds for run in runs if not (run.failure or run.partial)]:
            track = replace(track, seconds=0.8 * (track.seconds or mean(seconds)) + 0.2 * mean(seconds))
        if not track.origin and trial.checkpoint == trial.baseline:
            track = replace(
                track, origin=tuple(_warm(config, tier, runs_of(trial.runs, trial.baseline, tier))[:POINTS])
            )
        compared = verdict and tier.role != "check" and (runs or verdict.keep)
        if verdict and compared and (estimate := estimate_gain(config, memory, trial, tier)):
            found[tier.name] = estimate
            track = _after_comparison(config, track, trial, tier, estimate, verdict)
        elif runs:
            track = _after_checkpoint_runs(config, track, trial, tier)
        for whole in runs_of(trial.earlier + trial.runs, trial.checkpoint, tier)[-1:] if runs else ():
            track = replace(track, stops=after_trial(track.stops, config, tier, runs, whole))
        tracks[tier.name] = after_failures(memory.of(tier), track, trial.checkpoint, runs, config.sign_of(tier))
    if not verdict:
        return Memory(memory.trials + 1, tracks, memory.near_misses, memory.flaky)
    _credit_surrogates(config, tracks, trial, found, verdict)
    waiting = [] if "merged" in verdict.flags else [one for one in memory.near_misses if one[0] != trial.candidate]
    if "near_miss" in verdict.flags and (estimate := found.get(verdict.tier)) and estimate.sd:
        # Runs that made a surrogate sure of a lead do not make it worth the dear tier.
        unit = estimate.overall.error if verdict.tier == _last_inline(config).name else estimate.sd / p.SURROGATE_WEIGHT
        waiting.append((trial.candidate, estimate.overall.gain / unit))
    return Memory(memory.trials + 1, tracks, tuple(waiting[-p.WAITING :]), memory.flaky or "retried" in verdict.flags)


def _warm(config: Config, tier: Tier, runs: list[Measurement]) -> list[Point]:
    """One tree's runs, less a timing's warm-up."""
    warms_up = scores_a_timing(config, tier) and len(runs) > p.BASELINE_RUNS
    return points_of(runs[warms_up:], config.sign_of(tier))


def _level(config: Config, track: Track, tier: Tier, tree: str, points: Sequence[Point]) -> Level:
    """What is remembered of a checkpoint. One that is not has gained what its runs lead the baseline's by."""
    for level in reversed(track.levels):
        if level.tree == tree:
            return level
    scale = log_of if scores_a_timing(config, tier) else float
    total = scale(_mean_of(points)) - scale(_mean_of(track.origin)) if points and track.origin else 0.0
    return Level(tree, tuple(points[-POINTS:]), total)


def _mean_of(points: Sequence[Point]) -> float:
    return mean([*cells_of(points).values()])


def _with_level(track: Track, level: Level) -> Track:
    return replace(track, levels=(*[one for one in track.levels if one.tree != level.tree], level)[-LEVELS:])


def _after_checkpoint_runs(config: Config, track: Track, trial: Trial, tier: Tier) -> Track:
    """Runs with no candidate's score beside them: the baseline's, or those before a candidate failed."""
    points = _warm(config, tier, runs := runs_of(trial.runs, trial.checkpoint, tier))
    if not points:
        return track
    if scores_a_timing(config, tier):
        steps = log_ratios([*pairwise(runs[-len(points) :])], 1)
        contrasts = tuple([abs(step) / math.sqrt(2) for step in steps])
    else:
        contrasts = contrasts_of([score for _, score in points])
    track = replace(track, pool=pooled(track.pool, Pool(contrasts)))
    return _with_level(track, _level(config, track, tier, trial.checkpoint, points))


def _after_comparison(
    config: Config, track: Track, trial: Trial, tier: Tier, estimate: Estimate, verdict: Verdict
) -> Track:
    ours, theirs = (runs_of(trial.runs, tree, tier) for tree in (trial.candidate, trial.checkpoint))
    old, overall = runs_of(trial.earlier, trial.checkpoint, tier), estimate.overall
    level = _level(config, track, tier, trial.checkpoint, points_of(old or theirs, config.sign_of(tier)))
    moved = estimate.shifted or bool(theirs and old and theirs[-1].fingerprint != old[-1].fingerprint)
    points = tuple(estimate.checkpoint[-min(len(theirs) if moved else POINTS, POINTS) :])
    # Where it can be, the total is end to end, so that later runs take each keep's luck out of it again.
    timing = scores_a_timing(config, tier)
    side_by_side = estimate.paired or timing
    if not (moved or side_by_side or trial.checkpoint == trial.baseline):
        level = replace(level, total=level.total + estimate.before - _mean_of(level.points))
    contradicted = bool(theirs and estimate.sd) and level.bar is not None and estimate.before < level.bar
    level = replace(level, points=points, contradicted=level.contradicted or contradicted)
    kept = _with_level(track, level)
    if verdict.keep:
        gain, error, bar, luck = overall.gain, overall.error * (side_by_side or moved), None, 0.0
        if timing:
            gain = log_of(estimate.after) - log_of(estimate.before)
            error *= gain / overall.gain if overall.gain else 0.0
        elif verdict.reason == "improved":
            bar, luck = estimate.before + p.KEPT_SHARE * gain, len(estimate.candidate) * _luck(overall)
            if estimate.paired:  # then other seeds alone move the score that much
                bar = min(bar, estimate.after - 2 * robust_noise(track.pool.single).sd)
        lead = 0.0 if bar is None else gain
        total = level.total + gain, math.hypot(level.error, error)
        kept = _with_level(
            kept, Level(trial.candidate, tuple(estimate.candidate[-POINTS:]), *total, bar=bar, luck=luck, lead=lead)
        )
    news = estimate.contrasts
    if timing and not estimate.paired:  # it has tied until now, and its pool holds ratios
        news = Pool(tuple([size / (abs(estimate.before) or 1.0) for size in news.single]))
    erratic = estimate.sd > 2 * robust_noise(track.pool.single).sd > 0  # a spike may flatter the new checkpoint
    firsts = [score for seed, score in estimate.candidate[:1] if ours and ours[0].seed == seed == FIRST_SEED]
    return replace(
        kept,
        pool=track.pool if _scattered_alone(track, estimate, verdict) else pooled(track.pool, news),
        firsts=() if verdict.keep or theirs else (*track.firsts, *firsts)[-FIRSTS:],
        losses=track.losses + 1 if overall.leaning < 0 and not moved else 0,
        age=p.AGE if verdict.keep and erratic else 0 if theirs else track.age + 1,
        winners=track.winners + (verdict.reason == "improved"),
        largest=max(track.largest, overall.gain if verdict.keep else 0.0),
    )


def _luck(kept: Difference) -> float:
    """The winner's curse: the mean excess of an estimate that had to clear a bar."""
    clearance = max(kept.gain / kept.error - p.LUCK_BAR, -1.0) if kept.error else 0.0
    return kept.error * math.sqrt(2 / math.pi) * math.exp(-clearance * clearance / 2) / math.erfc(-clearance / 2**0.5)


def _scattered_alone(track: Track, estimate: Estimate, verdict: Verdict) -> bool:
    """Whether a discard brought noise to an exact evaluator, without the ties of a coarse metric. It leaves with it."""
    ours, theirs = ([score for _, score in points] for points in (estimate.candidate, estimate.checkpoint))
    alone = len(set(theirs)) == 1 and len(set(ours + theirs)) == len(ours) + 1
    return track.pool.exact and bool(estimate.sd) and alone and not verdict.keep


def _credit_surrogates(
    config: Config, tracks: dict[str, Track], trial: Trial, found: dict[str, Estimate], verdict: Verdict
) -> None:
    scoring = [tier for tier in trial.tiers if tier.role == "score"]
    if not scoring:
        return
    decided = found.get(scoring[-1].name)
    leaning = 1 if verdict.keep else decided.overall.leaning if decided else 0
    won = verdict.keep or (leaning > 0 and verdict.reason != "no_gain")
    for tier in scoring[:-1]:
        track = tracks[tier.name]
        seconds = sum([run.seconds for run in trial.runs if run.tier == tier.name])
        away = verdict.tier == tier.name and verdict.reason in ("no_gain", "inconclusive", "stopped_early")
        record = track.record
        record = replace(record, seconds=record.seconds + seconds, turned_away=record.turned_away + away)
        if tier.name in found:
            record = replace(record, ties=0 if found[tier.name].overall.leaning else record.ties + 1)
        if decided and tier.name in found and verdict.reason not in NO_WORSE:
            record = surrogate.compared(
                record, found[tier.name].overall.leaning, leaning, won, "audit" in verdict.flags
            )
        tracks[tier.name] = replace(track, record=record)
    if decided and scoring[-1].deferred and (inline := _last_inline(config)).name in tracks:
        # All that reaches a deferred tier was a winner on the last inline one.
        track = tracks[inline.name]
        tracks[inline.name] = replace(track, record=surrogate.compared(track.record, 1, leaning, won, False))


def _last_inline(config: Config) -> Tier:
    return next((tier for tier in reversed(config.inline) if tier.role == "score"), config.final)


def _audits(config: Config, memory: Memory) -> tuple[Audit, ...]:
    last, dear = _last_inline(config), memory.of(_last_inline(config)).seconds
    tiers = [tier for tier in config.tier if tier.role == "score" and tier.name != config.final.name]
    return tuple(
        surrogate.audit_of(tier, memory.of(tier).record, dear)
        for tier in tiers
        if tier.name != last.name or memory.of(tier).record.compared
    )


def summarize(
    config: Config, memory: Memory, checkpoint_tree: str, baseline_tree: str, earlier: tuple[Measurement, ...]
) -> SeriesSummary:
    """How the series stands on the last inline scoring tier; until that has run, on the dearest one that has."""
    tiers = [tier for tier in config.inline if tier.role == "score" and runs_of(earlier, checkpoint_tree, tier)]
    if not tiers:
        return SeriesSummary(surrogates=_audits(config, memory))
    tier = tiers[-1]
    track, sign, runs = memory.of(tier), config.sign_of(tier), runs_of(earlier, checkpoint_tree, tier)
    points = remembered(track, checkpoint_tree, runs, sign)
    if not track.origin:  # then the remembered totals start from a later checkpoint, as after a change of machine
        track = replace(track, origin=tuple(_warm(config, tier, runs_of(earlier, baseline_tree, tier))), levels=())
    level, score = _level(config, track, tier, checkpoint_tree, points), _mean_of(points)
    origin = score if checkpoint_tree == baseline_tree else _mean_of(track.origin) if track.origin else None
    paired, noise = pairing(track.pool)
    total, sd = None, noise.sd
    if timing := scores_a_timing(config, tier):
        noise = robust_noise(track.pool.paired or track.pool.single)
        sd = noise.sd * abs(score)
    if checkpoint_tree == baseline_tree:
        total = interval(0.0, 0.0, 1)
    elif origin is not None:
        gain = gain_of_ratio(origin, level.total) if timing else level.total
        gain -= level.luck / len(points)
        ends = 0.0 if level.error and (timing or paired) else sd * math.sqrt(1 / len(points) + 1 / len(track.origin))
        total = interval(gain, math.hypot(ends, level.error * (abs(origin + gain) if timing else 1)), noise.df)
    known = bool(config.verdict.deterministic or track.pool.single or track.pool.paired)
    standing = SeriesSummary(
        score=sign * score,
        baseline_score=None if origin is None else sign * origin,
        total_gain=total,
        noise=sd if known else None,
        detectable=sd * budget_of(config, tier, track.seconds, runs[-1:]).detectable if known else None,
        deterministic=known and not sd and config.verdict.deterministic is not False,
        smoke=bool(sd) and len(dict(points)) < 3 and not timing,
        surrogates=_audits(config, memory),
    )
    return with_item_noise(standing, config, tier, checkpoint_tree, baseline_tree, earlier)

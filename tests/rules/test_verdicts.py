"""The verdict rule, on simulated evaluators whose truth is known."""

import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratchet import codec
from ratchet.config.schema import Metric, Rule, Tier
from ratchet.rules.memory import Memory
from tests.support.simulated import CHEAP, FULL, TWO, Lab


def test_without_noise_any_gain_is_kept_and_a_loser_costs_one_run():
    lab = Lab()
    assert (lab.run(100).reason, len(lab.calls)) == ("no_gain", 1)
    assert (lab.run(100.001).reason, len(lab.calls)) == ("no_gain", 1)
    verdict = lab.run(99.999)
    assert (verdict.reason, verdict.score, verdict.noise, verdict.flags) == ("improved", 99.999, 0, ("one_seed",))
    assert lab.series.standing().deterministic


def test_a_declared_deterministic_evaluator_runs_once_unless_disturbed():
    lab = Lab(verdict=Rule(deterministic=True))
    assert len(lab.calls) == 1
    assert (lab.run(90).keep, len(lab.calls)) == (True, 1)
    lab.machine["full"] = -20
    assert lab.run(90, trial={"disturbed": True}).reason == "no_gain"


@pytest.mark.parametrize(("start", "short", "enough"), [(100, 96, 94), (-100, -104, -106), (0, -0.5, -2)])
def test_margins_hold_for_scores_of_any_sign(start, short, enough):
    lab = Lab(start={"loss": start}, metric=Metric("loss", "minimize", min_gain=1, min_gain_ratio=0.05))
    assert [lab.run(loss).reason for loss in (short, enough)] == ["no_gain", "improved"]


def test_a_failure_is_never_a_number():
    verdict = Lab().run(1, failure="crash", cause="exit 1")
    assert (verdict.keep, verdict.reason, verdict.cause, verdict.score) == (False, "crash", "exit 1", None)


def test_a_score_in_another_unit_is_not_compared():
    verdict = Lab(start={"units": {"loss": "ms"}}).run(1, units={"loss": "s"})
    assert verdict.reason == "no_metric" and "ms" in verdict.cause


SHAPES = {
    "normal": lambda lab, loss, request: loss + lab.random.gauss(0, 1),
    "tiny": lambda lab, loss, request: (loss + lab.random.gauss(0, 1)) * 1e-200,
    "huge": lambda lab, loss, request: (loss + lab.random.gauss(0, 1)) * 1e200,
    "heavy": lambda lab, loss, request: loss + lab.random.gauss(0, 1) / math.sqrt(lab.random.gammavariate(1.5, 2) / 3),
    "skewed": lambda lab, loss, request: loss + lab.random.lognormvariate(0, 1) * 0.6,
    "proportional": lambda lab, loss, request: math.exp(loss / 100) * lab.random.gauss(1, 0.01),
    "coarse": lambda lab, loss, request: 3 * round((loss + lab.random.gauss(0, 1)) / 3),
    "by seed alone": lambda lab, loss, request: loss + Random(f"{lab.seed} {request.seed}").gauss(0, 30),
    "by seed and tree": lambda lab, loss, request: (
        loss + Random(f"{lab.seed} {request.tree} {request.seed}").gauss(0, 1)
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_noise_of_any_shape_is_not_kept_and_gains_are(shape):
    false, real = map(sum, zip(*(Lab(seed=seed, shape=SHAPES[shape]).stream(40) for seed in range(15)), strict=True))
    assert false <= 0.025 * 15 * 30
    assert real >= 0.85 * 15 * 10


def test_a_stricter_rate_keeps_fewer_edits_that_do_nothing():
    def false_keeps(rate):
        return sum(Lab(1, seed=seed, verdict=Rule(rate, 8), seconds=CHEAP).stream(20)[0] for seed in range(8))

    assert false_keeps(0.005) <= 1 < false_keeps(0.4)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("tiers", [FULL, TWO])
def test_a_faster_machine_makes_no_keep(noise, tiers):
    keeps = 0
    for seed in range(20):
        lab = Lab(noise, seed=seed, tiers=tiers)
        lab.stream(8)
        lab.machine["full"] = -15
        keeps += lab.run(lab.loss, fast=lab.loss - 10).keep
    assert keeps <= noise


@pytest.mark.parametrize("noise", [0, 1])
def test_a_slower_machine_does_not_block_gains_for_ever(noise):
    lab = Lab(noise)
    lab.machine["full"] = 30
    assert any(lab.run(90).keep for _ in range(10))
    assert lab.series.standing().total_gain.estimate == pytest.approx(10, abs=3 * noise)


def test_a_shift_is_not_mistaken_for_noise():
    lab = Lab()
    lab.machine["full"] = -15
    assert not lab.run(100).keep
    assert lab.run(99.999).keep


def test_noise_added_to_a_deterministic_evaluator_is_no_gain_and_leaves_with_it():
    labs = [Lab(seed=seed) for seed in range(60)]
    assert sum(lab.run(100, noise=5).keep for lab in labs) <= 2
    assert all(lab.run(99.999).keep for lab in labs if lab.series.checkpoint == "0")


def test_resubmitting_adds_up_the_evidence_and_buys_no_run_twice():
    keeps = 0
    for seed in range(30):
        lab = Lab(1, seed=seed)
        kept, seeds = lab.run(100).keep, []
        for _ in range(12):
            seeds += [at for tree, _, at in lab.calls if tree == lab.last]
            if not kept:
                kept = lab.again().keep
                continue
            break
        assert len(seeds) == len(set(seeds))
        keeps += kept
    assert keeps <= 3


def test_asking_again_settles_a_gain_too_small_for_one_trial():
    keeps = 0
    for seed in range(20):
        lab = Lab(1, seed=seed)
        verdict = lab.run(98.5)
        for _ in range(3):
            verdict = lab.again() if verdict.reason == "inconclusive" else verdict
        keeps += verdict.keep
    assert keeps >= 12


def test_the_total_gain_is_not_inflated_by_selection():
    errors = []
    for seed in range(40):
        lab = Lab(1, seed=seed)
        for _ in range(40):
            lab.run(lab.loss - 1.5)
        errors.append(lab.series.standing().total_gain.estimate - (100 - lab.loss))
    assert sum(errors) / len(errors) < 0.4


def test_a_result_on_few_seeds_is_smoke_and_a_leap_is_a_jump():
    lab = Lab(1)
    flags = [lab.run(lab.loss - gain).flags for gain in (10, 10, 10, 500)]
    assert "smoke" in flags[2] and ["jump" in one for one in flags] == [False, False, False, True]


@pytest.mark.parametrize(("noise", "worse"), [(0, 100.01), (1, 105)])
def test_a_simplification_is_kept_only_if_it_is_no_worse(noise, worse):
    simplify = {"simplify": True}
    reasons = [Lab(noise, seed=seed).run(100, simplify).reason for seed in range(20)]
    assert reasons.count("simpler") >= (12 if noise else 20)
    assert not any(Lab(noise, seed=seed).run(worse, simplify).keep for seed in range(20))
    assert Lab(noise).run(80, simplify).reason == "improved"


def test_items_are_compared_one_by_one():
    def errors(count):
        return {str(item): float(item < count) for item in range(500)}

    lab = Lab(start={"items": errors(100)})
    few = lab.run(98, items=errors(98))
    assert (few.reason, len(lab.calls)) == ("inconclusive", 1) and "2 of 500" in few.cause
    assert lab.run(50, items=dict(list(errors(100).items())[50:])).reason == "no_metric"
    assert lab.run(50, items=None).reason == "no_metric"
    assert lab.run(80, items=errors(80)).keep


def test_a_hold_tier_must_not_get_worse():
    lab = Lab(tiers=(*FULL, Tier("speed", "x", role="hold", metric="rate", direction="maximize")), start={"speed": 5})
    assert lab.run(90, speed=4).reason == "guard_failed"
    verdict = lab.run(90, speed=5)
    assert (verdict.keep, verdict.score, verdict.tier) == (True, 90, "full")


@pytest.mark.parametrize("noise", [0, 1])
def test_clear_losers_seldom_reach_the_dear_tier(noise):
    lab, dear = Lab(noise, tiers=TWO), 0
    assert {name for _, name, _ in lab.calls} == {"fast"}
    for loss in range(150, 170):
        assert not lab.run(loss).keep
        dear += sum(name == "full" for _, name, _ in lab.calls)
    assert 0 < dear <= 8
    (audit,) = lab.series.standing().surrogates
    assert audit.trusted and audit.agreement == 1 and audit.winners_lost == 0


def test_even_a_proven_surrogate_cannot_keep_alone():
    keeps = 0
    for seed in range(20):
        lab = Lab(1, seed=seed, tiers=TWO, seconds={"fast": 0.01})
        lab.stream(40)
        lab.machine["full"] = -5 * (seed % 2)
        keeps += lab.run(lab.loss, fast=lab.loss - 50).keep
    assert keeps <= 1


def test_slim_leads_on_a_surrogate_of_a_third_the_price_wait_after_one_run():
    lab = Lab(1, tiers=TWO, seconds={"fast": 100.0})
    lab.stream(12, gain=30)
    lab.noise = 0
    verdict = lab.run(lab.loss - 3.5)
    assert (verdict.tier, len(lab.calls)) == ("fast", 1) and "near_miss" in verdict.flags
    assert lab.run(lab.loss - 20).keep


def test_a_surrogate_that_is_blind_to_the_edits_loses_its_say():
    found = 0
    for seed in range(10):
        lab = Lab(1, seed=seed, tiers=TWO, start={"fast": 100.0}, seconds={"fast": 100.0})
        found += sum([lab.run(lab.loss - 20).keep for _ in range(80)][-20:])
    assert found >= 170


def test_a_surrogate_that_predicts_nothing_loses_its_say():
    lab = Lab(tiers=TWO)
    kept = [lab.run(lab.loss - 1, fast=150).keep for _ in range(30)]
    (audit,) = lab.series.standing().surrogates
    assert all(kept[-15:]) and not audit.trusted and audit.winners_lost > 0


def test_memory_stays_small():
    lab = Lab(1, tiers=TWO)
    lab.stream(600)
    assert len(codec.encode(lab.series.memory)) < 30_000


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    scores=st.lists(st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0, 2.0]), min_size=1, max_size=30),
    tiers=st.sampled_from([FULL, TWO, (Tier("hold", "x", role="hold"), *FULL)]),
    rule=st.builds(Rule, st.floats(1e-6, 0.49), st.integers(1, 10), st.sampled_from([None, True, False])),
    seed=st.integers(0, 100),
)
def test_any_scores_end_in_a_verdict_within_budget_and_a_memory_that_survives_json(scores, tiers, rule, seed):
    lab = Lab(seed=seed, tiers=tiers, verdict=rule, shape=lambda lab, *_: lab.random.choice(scores))
    for number in range(12):
        trial = {"simplify": number % 5 == 4, "disturbed": number % 4 == 2}
        verdict = lab.again(**trial) if number % 3 == 2 and lab.last != lab.series.checkpoint else lab.run(0, trial)
        assert len(lab.calls) <= max(rule.max_runs, 2) * len(tiers)
        assert all(0 <= at < 2**31 for _, _, at in lab.calls)
        assert verdict.gain.low <= verdict.gain.estimate <= verdict.gain.high
        assert verdict.reason != "improved" or verdict.gain.estimate > 0
        memory = lab.series.memory
        assert codec.decode(codec.encode(memory), Memory) == memory
        assert math.isfinite(lab.series.standing().score)


def test_a_campaign_without_slim_gains_learns_to_doubt_slim_leads():
    """Slight losses also drag down what the discards say of the checkpoint."""
    kept = []
    for seed in range(6):
        lab = Lab(1.0, seed=seed)
        effects = [
            effect for _ in range(40) for effect in lab.random.sample((10, 0, 0, 0, -1, -2, -3, -5, -8, -13), 10)
        ]
        kept += [effect for effect in effects if lab.run(lab.loss - effect).keep]
    assert kept.count(10) >= 235 and len(kept) - kept.count(10) <= 0.05 * len(kept)

"""What the rule spends where runs are cheap, and how it compares timings."""

from dataclasses import replace
from itertools import count

import pytest

from ratchet.config.schema import Metric, Rule
from ratchet.rules.budget import far_slower_after
from ratchet.rules.history import Track
from ratchet.rules.noise import Pool
from ratchet.rules.trial import RunRequest
from tests.support.simulated import CHEAP, FULL, Lab

TIME = Metric("wall_seconds", "minimize")


def test_cheap_runs_find_a_gain_as_small_as_the_noise():
    labs = [Lab(10, seed=seed, seconds={"full": 0.1}, verdict=Rule(max_runs=100)) for seed in range(20)]
    assert sum(lab.run(90).keep for lab in labs) >= 16
    assert max(len(lab.calls) for lab in labs) <= 100


def test_a_clear_answer_ends_the_spending():
    lab = Lab(1, seconds={"full": 0.01})
    assert (lab.run(130).reason, len(lab.calls)) == ("no_gain", 1)
    assert lab.run(70).keep and len(lab.calls) <= 12


def test_time_limits_the_runs_and_a_price_makes_them_dear():
    def most(**start):
        lab = Lab(10, start=start, seconds={"full": 2.0})
        return max(len(lab.calls) for _ in range(6) if lab.run(lab.loss - 8))

    assert 20 < most() <= 30
    assert most(metrics=lambda *_: {"cost_usd": 0.5}) <= 8


@pytest.mark.parametrize("resolution", [0.7, "0.7%"])
def test_no_gain_rules_out_the_resolution(resolution):
    lab = Lab(1, seconds={"full": 0.1}, verdict=Rule(resolution=resolution))
    verdicts = [lab.run(100) for _ in range(10)]
    ruled_out = [verdict.gain for verdict in verdicts if verdict.reason == "no_gain"]
    assert len(ruled_out) >= 6 and all(gain.high < 0.7 + 0.2 * (gain.high - gain.low) for gain in ruled_out)


@pytest.mark.parametrize(("seconds", "most"), [(CHEAP, 2), ({}, 18)])
def test_an_edit_that_sometimes_diverges_must_get_lucky_on_every_run(seconds, most):
    def diverging(lab, score, request):
        return score + 200 * (request.tree != "0" and lab.random.random() < 0.3)

    assert sum(Lab(1, seed=seed, shape=diverging, seconds=seconds).run(90).keep for seed in range(30)) <= most


@pytest.mark.parametrize("seconds", [CHEAP, {}])
def test_three_rough_baseline_runs_do_not_hide_later_gains(seconds):
    rough = iter([-42, -30, 0])
    lab = Lab(1, shape=lambda lab, score, _: score + next(rough, 0), seconds=seconds)
    assert sum(lab.run(lab.loss - 10).keep for _ in range(10)) >= 9


def test_timings_are_warmed_up_and_paired_in_either_order():
    def cold(lab, score, request):
        return score * (5 if sum(tree == request.tree for tree, _, _ in lab.calls) == 1 else 1)

    lab = Lab(1, metric=TIME, seconds=CHEAP, shape=cold)
    assert lab.series.standing().score == pytest.approx(100, abs=2)
    starts = set()
    for _ in range(5):
        assert lab.run(lab.loss - 6).gain.estimate == pytest.approx(6, abs=2)
        assert [seed for _, _, seed in lab.calls] == [1 + run // 2 for run in range(len(lab.calls))]
        starts |= {tree == lab.last for tree, _, _ in lab.calls[2::2]}
    assert starts == {True, False}


def test_a_drifting_machine_is_in_neither_a_timing_verdict_nor_the_total():
    clock = count()
    lab = Lab(1, metric=TIME, seconds=CHEAP, shape=lambda lab, score, _: score * 0.997 ** next(clock))
    assert not any(lab.run(100).keep for _ in range(12))
    verdict = lab.run(90)
    assert verdict.keep and verdict.checkpoint_score - verdict.score == pytest.approx(verdict.gain.estimate)
    assert lab.series.standing().total_gain.estimate == pytest.approx(10, abs=2)


def test_a_timing_without_a_known_noise_is_not_taken_for_exact():
    lab = Lab(1, metric=TIME, seconds=CHEAP)
    lab.series.memory = type(lab.series.memory)()
    assert lab.run(95).noise > 0


def test_only_a_run_whose_own_length_is_the_score_is_cut_short():
    def limit(metric):
        lab = Lab(1, metric=metric, seconds=CHEAP)
        lab.run(100)
        return far_slower_after(lab.series.config, lab.series.trial, RunRequest(lab.last, FULL[0], 9))

    assert (limit(TIME), limit(Metric("latency_ms", "minimize"))) == (13, None)


@pytest.mark.parametrize(("noise", "pairs", "slowdown"), [(8, 2, 1.42), (2, 6, 1.2)])
def test_a_burst_of_load_in_the_first_pairs_does_not_rule_a_gain_out(noise, pairs, slowdown):
    def burst(lab, score, request):
        return score * (slowdown if request.tree == "1" and request.seed <= 1 + pairs else 1)

    labs = [Lab(noise, seed=seed, metric=TIME, seconds={"full": 0.7}, shape=burst) for seed in range(20)]
    assert sum(lab.run(86).keep for lab in labs) >= 16


def test_a_clearly_slower_timing_ends_early():
    lab = Lab(1, metric=TIME, seconds=CHEAP)
    assert (lab.run(150).reason, len(lab.calls)) == ("no_gain", 6)


def test_a_rounded_timing_is_not_discarded_on_one_tie():
    def rounded(lab, score, request):
        return round(score, -1)

    verdicts = [Lab(3, seed=seed, metric=TIME, seconds=CHEAP, shape=rounded).run(94) for seed in range(40)]
    assert sum(verdict.reason == "no_gain" for verdict in verdicts) <= 3


def test_two_equal_ratios_do_not_make_a_timing_exact():
    lab = Lab(metric=TIME, seconds=CHEAP)
    lab.series.memory = replace(lab.series.memory, tracks={"full": Track(Pool(paired=(0.07, 0.0, 0.07, 0.0)))})
    assert lab.run(100).noise > 0 and len(lab.calls) > 6


def busy(seed, **start):
    """Other programs hold a run up for as long again, give or take a third."""
    start = {"waited": lambda lab: lab.random.uniform(60, 140)} | start
    return Lab(1, seed=seed, metric=TIME, seconds={"full": 2.0}, start=start)


def test_waiting_for_a_core_hides_no_gain_and_makes_none():
    labs = [busy(seed) for seed in range(10)]
    assert all(lab.series.standing().noise < 6 for lab in labs)
    assert not any(lab.run(100).keep for lab in labs)
    for verdict in (lab.run(96) for lab in labs):
        assert verdict.keep and verdict.gain.estimate / verdict.checkpoint_score == pytest.approx(0.04, abs=0.015)


def test_waits_count_unless_both_trees_know_theirs():
    unknown = {"waited": lambda _: None, "noise": 23}
    assert sum(busy(seed).run(200, **unknown).keep for seed in range(60)) <= 1
    assert busy(0).run(130, **unknown).keep
    known = {"waited": lambda lab: lab.random.uniform(60, 140), "noise": 1}
    assert not any(busy(seed, loss=200, **unknown).run(110, **known).keep for seed in range(10))


def test_a_command_that_runs_until_a_set_time_gains_nothing_by_waiting_more():
    assert not any(
        busy(seed, loss=200, delayed=0).run(200, waited=lambda lab: lab.random.uniform(130, 170)).keep
        for seed in range(10)
    )


def test_a_small_gain_that_leads_is_pursued_past_the_budget():
    labs = [Lab(2, seed=seed, metric=TIME, seconds={"full": 1.5}) for seed in range(20)]
    assert sum(lab.run(98.3).keep for lab in labs) >= 14
    assert 60 < max(len(lab.calls) for lab in labs) <= 4 * 37

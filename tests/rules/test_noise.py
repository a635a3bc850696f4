"""What the rule does when the machine or the user does not hold still, and what rows and `status` say of it."""

from ratchet.rules.reopening import is_contradicted
from tests.support.project import tier
from tests.support.simulated import Lab


def test_gains_that_a_slower_machine_cancels_are_kept_in_the_end():
    kept = 0
    for seed in range(20):
        lab = Lab(1.0, seed=seed)
        lab.machine["full"] = 10
        kept += any(lab.run(92).keep for _ in range(45))
    assert kept >= 16


def test_a_gain_that_a_shift_cancels_exactly_is_kept_in_the_end():
    lab = Lab()
    lab.machine["full"] = 10
    assert any(lab.run(90).keep for _ in range(35))


def test_few_idle_edits_are_kept_after_the_machine_gets_faster():
    kept = 0
    for seed in range(60):
        lab = Lab(1.0, seed=seed)
        lab.machine["full"] = -10
        kept += sum(lab.run(100).keep for _ in range(10))
    assert kept <= 3


def test_a_shift_is_named_in_the_row_and_in_status(bare):
    bare.write("score.sh", '. ./model/model.sh\necho "cost: $((COST - $(cat ../faster)))"\n')
    (bare.home / "faster").write_text("0")
    project = bare.start()
    (project.home / "faster").write_text("20")
    row = project.judge(45)
    assert row.decision == "keep" and "shift" in row.flags and "by chance or because the machine" in row.summary
    said = project.ratchet("status")
    assert "total gain +5\n" in said and "differ by +25, of which +20 is put down to shifts of the machine" in said


def test_a_row_names_the_tier_that_its_score_is_from(bare):
    project = bare.start(tier() + tier("small", 'role = "hold"\nmetric = "size"'))
    row = project.judge(40)
    assert (row.tier, row.metric, row.score) == ("full", "cost", 40)
    row = project.judge(30, "SIZE=11")
    assert (row.reason, row.tier, row.metric, row.score) == ("guard_failed", "small", "size", 11)


def test_a_gain_under_the_margin_says_so(bare):
    assert "below the required 2" in bare.start(metric="min_gain = 2").judge(49).summary


def test_a_steady_machine_is_seldom_said_to_have_shifted():
    assert sum("shift" in Lab(1.0, seed=seed).run(80).flags for seed in range(300)) <= 2


def test_a_checkpoint_that_diverges_twice_gives_an_idle_edit_no_lead():
    for seed in range(10):
        bad = []
        lab = Lab(1.0, seed=seed, shape=lambda lab, score, run: score + (bad.pop() if bad and run.tree == "1" else 0))  # noqa: B023
        assert lab.run(90).keep
        bad += [40, 40]
        assert not any(lab.run(90 + 5 * (n % 2)).keep for n in range(32) if bad)
        assert is_contradicted(lab.series.memory, "1")

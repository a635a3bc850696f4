import pytest

from ratchet.commands.undo import undo
from ratchet.config.loop import Loop
from ratchet.loop import batch, working_ahead
from ratchet.loop.batch import Pace
from ratchet.loop.brief import brief
from ratchet.loop.engine import Options, run_loop
from ratchet.loop.proposer import Proposal
from ratchet.loop.steering import Steering
from ratchet.rules.batches import Lead
from tests.support.project import tier, wait_until
from tests.support.worker_project import after, agent, assert_tidy, calls, most_at_once, outcomes, part, start


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def play(project, *steps, **loop):
    return run_loop(project.campaign(), Loop(agent(project, *steps), iterations=len(steps), backoff=0, **loop))


def test_the_proposer_works_during_a_run_and_knows_of_it(bare):
    project = start(bare)
    held = f'touch "{project.home}/running"; H="{project.home}"; {after("proposed")}'
    second = f'{after("running")}; {part("b", 2)}; touch "$H/proposed"'
    play(project, part("a", 1, held), second, part("c", 4), ahead=1)
    assert outcomes(project) == dict.fromkeys("abc", "improved") and project.rows("keep")[-1].score == 43
    assert "do something else\n- a\n" in (project.home / "steps/1/brief").read_text()
    assert most_at_once(calls(project)[-6:]) == 1
    assert_tidy(project)


@pytest.mark.parametrize(
    ("more", "loop", "expected"),
    [
        ("", Loop("claude"), True),
        ("", Loop(model="any"), True),
        ("", Loop("claude", ahead=0), False),
        ("", Loop("claude", iterations=2), False),
        ("", Loop("sh agent.sh"), False),
        ("exclusive = true", Loop("claude", ahead=2), False),
    ],
)
def test_only_known_proposers_work_ahead_unasked_and_none_beside_a_timing(bare, monkeypatch, more, loop, expected):
    campaign = bare.start(tier(more=more)).campaign()
    assert not working_ahead.works_ahead(campaign, Loop("claude"))  # the evaluator is quick
    monkeypatch.setattr(working_ahead, "SLOW_SECONDS", 0)
    assert working_ahead.works_ahead(campaign, loop) is expected


def test_a_batch_is_split_only_if_it_leads_or_crashes_and_each_edit_gets_a_row(bare, monkeypatch):
    project = start(bare)
    monkeypatch.setattr(Pace, "size", 4)
    gains = {"a": -9, "b": 2, "c": 0, "d": 0} | {"e": 0, "f": 0, "g": 0, "h": 7}
    steps = [part(name, gain) for name, gain in gains.items()]
    stop = play(project, *steps, part("i", 0, "exit 1"), part("j", 3), ahead=4)
    lost = dict.fromkeys("abcdef", "lost_in_batch")
    assert outcomes(project) == lost | {"g": "no_gain", "h": "improved", "i": "crash", "j": "improved"}
    assert [row.description for row in project.rows("batch")] == ["a; b; c; d", "e; f; g; h", "e; f", "i; j"]
    assert [(row.changed_paths, row.gain.estimate) for row in project.rows("keep")] == [
        (("model/h.part",), 7),
        (("model/j.part",), 3),
    ]
    assert stop.details["spent"]["iterations"] == 10 and "- b (" not in brief(project.campaign())
    assert_tidy(project)
    project.ratchet("restore", next(row.id for row in project.rows("discard") if row.description == "b"))
    assert project.judge().reason == "improved"


def test_batches_with_slim_leads_are_judged_together_as_near_misses(bare, monkeypatch):
    bare.edit(5000, "OFFSET=$((RATCHET_SEED % 2 * 20))")
    project = start(bare)
    monkeypatch.setattr(Pace, "size", 2)
    monkeypatch.setattr("ratchet.loop.batch.lead_of", lambda *_: Lead(6.0, 1.0))
    play(project, *(part(name, 500) for name in "abcdef"), ahead=2)
    (keep,) = project.rows("keep")
    assert set(keep.details["members"]) == {row.id for row in project.rows("discard")} and len(keep.changed_paths) == 6
    assert_tidy(project)


@pytest.mark.parametrize("steered", [False, True])
def test_a_lead_that_still_waits_is_judged_when_the_turns_run_out(bare, monkeypatch, steered):
    bare.edit(5000, "OFFSET=$((RATCHET_SEED % 2 * 20))")
    project = start(bare)
    monkeypatch.setattr(Pace, "size", 2)
    monkeypatch.setattr("ratchet.loop.batch.lead_of", lambda *_: Lead(6.0, 1.0))
    campaign = project.campaign()
    loop = Loop(agent(project, part("a", 500), part("b", 500)), iterations=2, ahead=2)
    run_loop(campaign, loop, lambda _: steered and Steering(campaign.folder).set("stop", True))
    assert [len(row.details["members"]) for row in project.rows("keep")] == [2] * (not steered)
    assert_tidy(project)


@pytest.fixture
def slim(bare, monkeypatch):
    """A noisy project, with a guard, in which each pair of edits shows a slim lead."""
    bare.edit(5000, f"OFFSET=$((RATCHET_SEED % 2 * 20)); [ ! -e '{bare.home}/down' ] || exit 1")
    monkeypatch.setattr(Pace, "size", 2)
    real = batch.lead_of
    monkeypatch.setattr(batch, "lead_of", lambda *args: real(*args) and Lead(6.0, 1.0))
    return start(bare, more='[[guard]]\nmetric = "size"\nmax = 11')


def test_no_last_trial_is_paid_for_when_the_turns_and_the_money_run_out_together(slim):
    paid = """; echo '{"description": "paid", "cost_usd": 1}'"""
    stop = play(slim, part("a", 500) + paid, part("b", 500) + paid, ahead=2, max_cost=2)
    assert stop.reason == "iterations" and not slim.rows("keep") and len(slim.campaign().state.memory.near_misses) == 2


def test_a_loop_has_not_stalled_if_what_waits_is_kept(slim):
    loop = Loop(agent(slim, part("a", 500), part("b", 500), part("c", -500), part("d", 500)), iterations=2, ahead=2)
    run_loop(campaign := slim.campaign(), loop, lambda _: Steering(campaign.folder).set("stop", True))
    stop = run_loop(campaign, Loop(loop.agent, iterations=2, max_without_keep=1), options=Options(fresh=True))
    assert stop.reason == "iterations" and sum(len(row.changed_paths) for row in slim.rows("keep")) == 3


def test_near_misses_outlast_an_outage_and_are_judged_when_generations_run_out(slim):
    loop = Loop(agent(slim, part("a", 500), part("b", 500), part("c", -500)), iterations=2, ahead=2)
    run_loop(slim.campaign(), loop, lambda row: row.decision == "discard" and (slim.home / "down").touch())
    assert set(outcomes(slim).values()) == {"lost_in_batch"}
    (slim.home / "down").unlink()
    run_loop(slim.campaign(), Loop(loop.agent), options=Options(evolve=True, generations=1, population=1))
    assert [len(row.details["members"]) for row in slim.rows("keep")] == [2]
    slim.ratchet("verify", f"{slim.base}..HEAD")


@pytest.mark.parametrize(
    ("more", "reason"), [("SIZE=99", "guard_failed"), ("KEY=ghp_" + "aB3dE6gH9" * 4, "surface_violation")]
)
def test_an_edit_that_no_trial_would_keep_does_not_wait_and_sink_the_others(slim, more, reason):
    play(slim, part("bad", 500, more), part("good", 500), ahead=2)
    assert outcomes(slim) == {"bad": reason, "good": "improved"}


def test_an_edit_that_was_restored_kept_and_undone_waits_no_more(slim):
    loop = Loop(agent(slim, part("a", 500), part("b", 500)), iterations=2, ahead=2)
    run_loop(campaign := slim.campaign(), loop, lambda _: Steering(campaign.folder).set("stop", True))
    slim.write("model/later.part", "COST=$((COST - 500))")
    assert slim.judge().decision == "keep"
    slim.ratchet("restore", slim.rows("discard")[0].id)
    assert slim.judge().decision == "keep"
    undo(slim.campaign())
    assert [tree for tree, _ in slim.campaign().state.memory.near_misses] == [slim.rows("discard")[1].tree]


def test_a_proposer_that_works_ahead_may_spend_all_that_is_left(bare, monkeypatch):
    project, budgets = start(bare), []

    def propose(request):
        budgets.append(request.budget_usd)
        (request.root / f"model/{len(budgets)}.part").write_text("COST=$((COST + 1))")
        return Proposal(description="dearer", cost_usd=1.0)

    monkeypatch.setattr("ratchet.loop.session.choose", lambda *_: propose)
    assert run_loop(project.campaign(), Loop("any", ahead=2, max_cost=3, backoff=0)).reason == "cost" and budgets == [
        3,
        2,
        1,
    ]


@pytest.mark.parametrize("settings", [{}, {"ahead": 1}])
def test_a_side_turn_that_changes_nothing_has_made_no_edit(bare, monkeypatch, settings):
    project = start(bare)
    monkeypatch.setattr("ratchet.rules.lineages.PLATEAU", 1)
    project.judge(60)
    play(project, "exit 1", **settings)
    project.judge(70)
    project.judge(80)
    run_loop(project.campaign(), Loop("echo idle", iterations=1, side_share=0.5, **settings))
    failed, idle = (row for row in project.rows("error", "discard") if "lineage" in row.details)
    assert (failed.changed_paths, idle.reason) == ((), "no_change")
    assert_tidy(project)


def test_edits_that_lost_in_a_few_runs_are_no_plateau(bare, monkeypatch):
    project = start(bare)
    monkeypatch.setattr(Pace, "size", 4)
    play(project, *(part(f"p{n}", -1) for n in range(16)), ahead=4, max_unchanged=20)
    assert len(project.rows("batch")) == 4 and not any("lineage" in row.details for row in project.rows("discard"))


@pytest.mark.parametrize(("settings", "score"), [({}, 20), ({"ahead": 1}, 20), ({"side_share": 0}, None)])
def test_a_gain_that_needs_two_steps_is_found_although_the_first_loses(bare, settings, score):
    project = start(bare)
    bold = "printf 'COST=60\\nBOLD=1\\n' > model/model.sh; echo bold"
    tune = "echo 'COST=$((COST + '$n' - ${BOLD:-0} * (40 + '$n')))' > model/tune.part; echo tune"
    play(project, bold, *[tune] * 10, **settings)
    keeps = project.rows("keep")
    assert [row.score for row in keeps] == ([score] if score else [])
    for keep in keeps:
        first = project.rows("discard")[0]
        assert (keep.details["parent_row"], keep.details["parent"]) == (first.id, first.candidate)
        assert project.git("rev-parse", "HEAD^") == project.base
    assert_tidy(project)


def test_the_size_comes_from_the_rows_and_the_proposers_seconds(bare):
    project = start(bare)
    for n in range(6):
        project.judge(50, f"UNUSED={n}")
    for seconds, batches in ((0.0, True), (100.0, False)):
        (pace := Pace(project.campaign())).note_proposal(seconds)
        assert (pace.size > 1) is batches


def test_a_kill_loses_no_waiting_edit_and_does_not_stall_the_next_loop(bare):
    project = start(bare)
    steps = [part("slow", 1, "NAP=60"), *(part(f"p{n}", 0) for n in range(6)), 'touch "$H/full"; sleep 60']
    command = ("loop", "--ahead", "7", "--iterations", "8", "--agent", agent(project, *steps, part("next", 2)))
    process = project.spawn(*command)
    wait_until((project.home / "full").exists, 120)
    process.kill()
    process.communicate()
    project.ratchet(*command, "--max-unchanged", "1", code=1)
    assert len([row for row in project.rows("error") if row.changed_paths]) == 7
    assert outcomes(project)["next"] == "improved"
    assert_tidy(project)


def test_a_loop_that_chose_to_work_ahead_takes_turns_if_worktrees_cannot_serve(bare, monkeypatch):
    bare.write("local.dat", "ignored\n")
    project = start(bare, tier().replace("sh score.sh", "cat local.dat && sh score.sh"))
    monkeypatch.setattr("ratchet.loop.engine.works_ahead", lambda *_: True)
    campaign, told = project.campaign(), []
    campaign.notify = told.append
    run_loop(campaign, Loop(agent(project, part("a", 1)), iterations=1))
    assert outcomes(project) == {"a": "improved"} and "cannot work ahead" in told[-1]
    assert_tidy(project)

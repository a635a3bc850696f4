"""Near misses are judged together, and a contradicted keep is tested again."""

import pytest

from ratchet.api import Ratchet
from ratchet.commands.follow_up import follow_up
from ratchet.rules.near_misses import due

# The cost is the model's less its parts, with a noise of about 1 that repeats from one test run to the next.
NOISY = """\
echo run >> ../runs
echo run >> ../clock
. ./model/model.sh
cat model/*.part ../machine 2> /dev/null | awk -v cost=$COST -v n=$(wc -l < ../clock) '{cost -= $1}
END {split("0 1 -1 0.5 -1.5 1.2 -0.2", noise); print "cost:", cost + noise[n % 7 + 1]}'
"""
DEAR = "[verdict]\nmax_seconds = 0"


def noisy(bare):
    bare.write("score.sh", NOISY)
    project = bare.start(more=DEAR)
    for cost in (40, 30, 20):
        assert project.judge(cost).decision == "keep"
    return project


def with_near_misses(bare):
    project = noisy(bare)
    for number in range(30):
        project.write(f"model/early-{number}.part", "2\n")
        project.judge()
        if due(project.campaign().state.memory.near_misses):
            break
    return project


def test_run_merges_slim_leads_into_one_keep_and_exits_for_its_own_edit(bare):
    project = with_near_misses(bare)
    for number in range(15):
        project.write(f"model/{number}.part", "2\n")
        process = project.spawn("run", "--json", "-m", f"part {number}")
        out, err = process.communicate()
        if "tested together" in err:
            break
    *_, own, merged = project.rows()
    assert (process.returncode, out.count("\n"), own.id in out) == (1, 1, True) and "near_miss" in own.flags
    assert merged.decision == "keep" and own.id in merged.details["members"]
    assert len(merged.changed_paths) == len(merged.details["members"]) > 1
    assert f"{own.id}: part {number}" in project.git("log", "-1", "--format=%B")
    assert not project.git("status", "--porcelain") and not project.campaign().state.memory.near_misses
    project.ratchet("verify", f"{project.base}..HEAD")


def test_slim_leads_on_one_line_are_not_merged(bare):
    project = noisy(bare)
    for number in range(10):
        project.edit(18 + number / 100)
        if Ratchet(project.root).run("the same line").decision == "keep":
            break
    assert not any("merged" in row.flags for row in project.rows())


def test_the_loop_merges_slim_leads_without_spending_a_turn(bare):
    project = with_near_misses(bare)
    project.ratchet("loop", "--agent", "sh -c 'echo -9 > model/loser.part'", "--iterations", "1", "--ahead", "0")
    merged, turn, stop = project.rows()[-3:]
    assert (merged.decision, "merged" in merged.flags, turn.reason) == ("keep", True, "no_gain")
    assert stop.details["spent"]["iterations"] == 1


def test_a_merge_that_is_refused_without_a_run_is_not_made_again(bare):
    project = bare.start()
    lost, campaign = project.judge(60), project.campaign()
    fields = {name: getattr(lost, name) for name in ("tree", "checkpoint_tree")}
    campaign.ledger.append([campaign.row("discard", reason="lost_in_batch", details={"lead_share": 3.0}, **fields)])
    assert [row.reason for _ in range(2) for row in follow_up(campaign, last=True)] == ["duplicate"]


def lose_until_reopened(project):
    for number in range(8):
        project.edit(100 + number)
        Ratchet(project.root).run("a loser")
        if (last := project.rows()[-1]).decision != "discard":
            return last
    return None


def test_a_keep_that_later_runs_contradict_is_taken_back(bare):
    project = noisy(bare)
    before, kept = project.head(), project.judge(10, "[ -e ../diverging ] && COST=60\n")
    (project.home / "diverging").touch()
    row = lose_until_reopened(project)
    assert (row.decision, row.details["undone"], project.head()) == ("undo", kept.id, before)
    assert project.campaign().state.checkpoint.commit == before and project.read("model/model.sh") == "COST=20\n"


def test_a_keep_outlives_a_slower_machine(bare):
    project = noisy(bare)
    head = project.head()
    (project.home / "machine").write_text("-30\n")
    row = lose_until_reopened(project)
    assert (row.decision, project.head()) == ("reopen", head) and "It stays" in row.summary
    assert lose_until_reopened(project) is None


def seeded(bare):
    bare.write("score.sh", NOISY.replace("model.sh\n", 'model.sh\n[ -e ../bad-$RATCHET_SEED ] && eval "$FAULT"\n'))
    return bare.start(more=DEAR)


def spoil_next_seeds(project, count):
    """The next seeds on which a checkpoint would run."""
    tree = project.campaign().state.checkpoint.tree
    last = max(run.seed for row in project.rows() for run in row.measurements if run.tree == tree)
    for seed in range(last + 1, last + 1 + count):
        (project.home / f"bad-{seed}").touch()


@pytest.mark.parametrize("fault", ["exit 1", "echo cost: nan; exit", "COST=70"])
def test_a_keep_that_fails_on_a_later_seed_is_taken_back(bare, fault):
    project = seeded(bare)
    before, kept = project.head(), project.judge(10, f"FAULT='{fault}'\n")
    spoil_next_seeds(project, 2)
    row = lose_until_reopened(project)
    assert (row.decision, row.details["undone"], project.head()) == ("undo", kept.id, before)


def test_a_keep_stays_if_its_parent_fails_on_that_seed_too(bare):
    project = seeded(bare)
    assert [project.judge(cost, "FAULT='exit 1'\n").decision for cost in (30, 10)] == ["keep", "keep"]
    head = project.head()
    spoil_next_seeds(project, 1)
    assert (lose_until_reopened(project).decision, project.head()) == ("reopen", head)

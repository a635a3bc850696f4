from itertools import count, islice
from unittest.mock import patch

import pytest

from ratchet.commands.finalize import finalize, plan
from ratchet.errors import RatchetError
from ratchet.git.repository import Git
from ratchet.report.data import ReportData
from ratchet.report.markdown import markdown
from ratchet.verify.cited_rows import miscited
from ratchet.verify.commits import Verifier
from tests.support.project import tier

# Each file in model/ is a part; they run in the order of their names.
PARTS = """\
echo "$RATCHET_SEED" >> ../runs
COST=50 SIZE=10
for part in model/*.part; do test -f "$part" && . "./$part"; done
echo "size: $SIZE"
echo "cost: $COST"
"""


def campaign_of(bare, parts, evaluator=PARTS, **config):
    bare.write("score.sh", evaluator)
    bare.start(**config)
    for name, code in parts:
        bare.write(f"model/{name}.part", code + "\n")
        assert bare.judge(description=name).decision == "keep"
    bare.runs()
    return bare


def finalized(project, **options):
    campaign = project.campaign()
    return finalize(campaign, plan(campaign, **options))


def subjects(project, branch):
    return project.git("log", "--reverse", "--format=%s", f"{project.base}..{branch}").split()


def test_a_keep_that_a_later_one_made_useless_is_dropped(bare):
    project = campaign_of(bare, [("z", "COST=$((COST - 5))"), ("a", "COST=45"), ("b", "COST=30")])
    before, seen = project.head(), {run.seed for row in project.rows() for run in row.measurements}
    planned = project.json("finalize", "--dry-run")
    assert project.runs() == []

    done = project.json("finalize")
    assert [(keep["description"], keep["dropped"]) for keep in done["keeps"]] == [
        ("z", False),
        ("a", True),
        ("b", False),
    ]
    assert subjects(project, "review/default") == ["z", "b"]
    assert done["branches"][0]["gain"]["estimate"] == 25
    assert len(project.runs()) == done["runs"] <= planned["most_runs"]
    assert seen.isdisjoint(run.seed for run in project.rows()[-1].measurements)
    assert project.head() == project.campaign().state.checkpoint.commit == before
    assert project.git("status", "--porcelain") == ""

    span = f"{project.base}..origin/review/default"
    project.git("clone", "-q", "--no-local", ".", str(project.home / "clone"))
    project.ratchet("verify", span, "--rerun", "--seeds", "2", cwd=project.home / "clone")
    project.git("switch", "-q", "review/default")
    body = markdown(ReportData(project.campaign()))
    checked = Verifier(Git(project.root)).check(f"{project.base}..HEAD")
    assert [(one.problems, one.row_seen) for one in checked] == [([], True)] * 2
    assert "2 more times" in body and "without them: `a`" in body and not list(miscited(body, checked, {}))
    rows = {row.id: row for row in project.rows()}
    assert not list(miscited(body, checked, rows))
    assert "but the row" in next(miscited(body.replace("50 → 25", "51 → 26"), checked, rows))


def test_under_noise_the_useless_keep_goes_and_the_real_one_stays(bare):
    noisy = PARTS.replace('"cost: $COST"', '"cost: $COST.$((RATCHET_SEED * 7 % 10))"')
    project = campaign_of(bare, [("a", "COST=40"), ("b", "COST=20")], noisy)
    done = finalized(project)
    assert [fate.dropped for fate in done.keeps] == [True, False]
    assert done.branches[0].gain.estimate == pytest.approx(30)


def test_a_keep_stays_if_a_guard_needs_it(bare):
    parts = [("a", "COST=45 SIZE=5"), ("b", "COST=30 SIZE=$((SIZE + 5))")]
    project = campaign_of(bare, parts, more='[[guard]]\nmetric = "size"\nmax = 12')
    done = finalized(project)
    assert not any(fate.dropped for fate in done.keeps) and "size 15 is above 12" in done.keeps[0].why
    assert project.git("rev-parse", "review/default") == project.head()


def test_a_keep_that_a_later_one_rewrites_stays(bare):
    done = finalized(campaign_of(bare, [("a", "COST=45"), ("a", "COST=30")]))
    assert [fate.dropped for fate in done.keeps] == [False, False] and "same lines" in done.keeps[0].why


def test_split_gives_a_branch_to_each_group_that_gains_alone(bare):
    parts = [("a", "COST=45 READY=1"), ("b", "COST=$((COST - 3))"), ("c", 'test "$READY" || exit 1; COST=$((COST-9))')]
    project = campaign_of(bare, parts)
    done = finalized(project, split=True)
    assert [(one.branch, one.gain.estimate) for one in done.branches] == [
        ("review/default", 17),
        ("review/default-1", 5),
        ("review/default-2", 3),
    ]
    assert subjects(project, "review/default-2") == ["b"]
    assert not Verifier(Git(project.root)).check(f"{project.base}..review/default-2")[0].problems


def test_what_would_stop_it_is_refused_before_any_run(bare):
    project = campaign_of(bare, [], tiers=tier("fast") + tier("full", "deferred = true"))
    with pytest.raises(RatchetError, match="no keep"):
        finalized(project)
    project.write("model/a.part", "COST=40\n")
    project.judge()
    with pytest.raises(RatchetError, match="promote"):
        finalized(project)
    project.ratchet("promote")
    project.runs()
    with pytest.raises(RatchetError, match="trunk exists"):
        finalized(project, branch="trunk")
    project.write("model/a.part", "unsaved work\n")
    with pytest.raises(RatchetError, match="ratchet reset"):
        finalized(project)
    assert project.runs() == [] and project.read("model/a.part") == "unsaved work\n"


def test_a_gain_that_the_noise_hides_is_not_dropped(bare):
    # After the second keep, the scores scatter by ten times the first one's gain.
    loud = "COST=$((COST - 300 + (RATCHET_SEED / 7 * (COST + 3) % 11 - 5) * 4))"
    project = campaign_of(bare, [("a", "COST=$((COST - 2))"), ("b", loud)], metric="min_gain = 1.5")
    seeds = count(7, 7)
    with patch("ratchet.commands.finalizer.fresh_seeds", lambda n: list(islice(seeds, n))):
        done = finalized(project)
    assert [fate.dropped for fate in done.keeps] == [False, False] and "too close to call" in done.keeps[0].why


def test_the_objects_that_it_writes_grow_with_the_keeps_and_no_faster(bare):
    project = campaign_of(
        bare, [("a", "COST=49"), *((f"b{n:02}", f"COST=$(({'COST' if n else 45} - 1))") for n in range(12))]
    )
    before = int(project.git("count-objects").split()[0])
    assert [fate.description for fate in finalized(project).keeps if fate.dropped] == ["a"]
    assert int(project.git("count-objects").split()[0]) - before < 6 * 13

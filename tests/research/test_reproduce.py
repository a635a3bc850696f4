import json
import random
import runpy
import signal
import sys

import pytest

from ratchet.commands.restore import restore
from ratchet.errors import InputError
from ratchet.research.reproductions.catalogue import BUNDLED, catalogue, operators
from ratchet.research.reproductions.manifest import read_paper_manifest
from ratchet.research.reproductions.run import reproduce
from tests.support.project import tier, wait_until

MANIFEST = """\
key: {key}
arxiv: 2104.09860
title: "A <b>made-up</b> paper | [x](y)"
organisation: Nowhere
date: 2021-04-20
topics: [Costs]
level: {level}
fidelity: {fidelity}
datasets: [none]
baseline: the cost as it is
metrics: [cost, size]
seeds: [1, 2, 3]
budget: a millisecond
devices: [cpu]
omitted: [all of the method]
online_ab: Clicks rose 7.77%.
edits:
  - path: {path}
    old: "COST=50\\n"
    new: {new}
"""


@pytest.fixture(autouse=True)
def _own_cache(bare, monkeypatch):
    bare.env["XDG_CACHE_HOME"] = str(bare.home / "cache")
    monkeypatch.setenv("XDG_CACHE_HOME", bare.env["XDG_CACHE_HOME"])


def paper(project, key="idea", new="COST=$((40 - RATCHET_SEED))", checks="", **fields):
    fields = {"level": "L2", "fidelity": "core_mechanism", "path": "model/model.sh", **fields}
    project.write(f"reproductions/{key}/paper.yaml", MANIFEST.format(key=key, new=json.dumps(f"{new}\n"), **fields))
    project.write(f"reproductions/{key}/checks.py", checks)
    return project


def run(project, key="idea", **options):
    return reproduce(project.campaign(), catalogue(project.root)[key], **options)


def test_a_reproduction_is_measured_against_a_control_and_changes_nothing(bare):
    project = paper(bare).start()
    result, folder = run(project)
    assert [(pair.seed, pair.control.score, pair.treatment.score) for pair in result.seeds] == [
        (1, 50, 39),
        (2, 50, 38),
        (3, 50, 37),
    ]
    gain, half = result.gain, 4.3027 / 3**0.5  # Student's t at 2 degrees of freedom
    assert (gain.mean, gain.sd, gain.low, gain.high) == pytest.approx((12, 1, 12 - half, 12 + half), abs=1e-3)
    assert (result.outcome, result.level, result.commit) == ("gain", "L2", project.base)
    assert project.head() == project.base and not project.git("status", "--porcelain")
    assert json.loads((folder / "result.json").read_text())["manifest"]["arxiv"] == "2104.09860"
    ours, theirs = (folder / "report.md").read_text().split("## The paper's own figures")
    assert "7.77" in theirs and "7.77" not in ours and r"\<b>made-up\</b> paper \| \[x\](y)" in ours
    assert not any(file.stat().st_mode & 0o222 for file in folder.iterdir())
    restore(project.campaign(), result.row)
    assert project.judge().decision == "keep"


@pytest.mark.parametrize(
    ("new", "seeds", "outcome"),
    [
        ("COST=$((60 + RATCHET_SEED))", (), "loss"),
        ("COST=$((47 + RATCHET_SEED))", (), "inconclusive"),
        ("COST=1", (7, 7, 8), "smoke"),
        ("COST=1", (7,), "smoke"),
    ],
)
def test_weak_and_negative_results_are_kept_under_their_own_names(bare, new, seeds, outcome):
    result, folder = run(paper(bare, new=new).start(), seeds=seeds)
    assert result.outcome == bare.rows("reproduce")[0].details["outcome"] == outcome
    assert ("smoke test" in (folder / "report.md").read_text()) == (outcome == "smoke")
    assert (result.gain.low is None) == (len(seeds) == 1)


def test_a_failure_gives_no_mean_and_no_claim_to_the_level(bare):
    paper(bare, new='COST=1; [ "$RATCHET_SEED" != 2 ] || exit 3')
    paper(bare, "wrong", checks="assert 1 == 2, 'bad formula'").start()
    result, _ = run(bare, "wrong")
    assert (result.outcome, result.level, bare.runs()) == ("failed", None, []) and "bad formula" in result.summary
    result = bare.json("reproduce", "--paper", "idea", code=1)["result"]
    assert (result["outcome"], result["level"], result["gain"]) == ("failed", "L0", None)
    assert "treatment failed on seed 2" in result["summary"]


def test_nothing_is_measured_twice_and_no_folder_changes(bare):
    paper(paper(bare), "other", "COST=2").start()
    first, folder = run(bare)
    before = (folder / "result.json").read_bytes()
    assert len(bare.runs()) == 6
    assert run(bare) == (first, folder) and not bare.runs() and len(bare.rows("reproduce")) == 1
    assert run(bare, seeds=[1, 2, 3, 4])[1] != folder and len(bare.runs()) == 2
    run(bare, "other")
    assert len(bare.runs()) == 3 and (folder / "result.json").read_bytes() == before


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_it_resumes_after_a_kill(bare, how, workers):
    go, stuck = bare.home / "go", bare.home / "stuck"
    paper(bare, new=f'COST=1; [ "$RATCHET_SEED" != 3 ] || [ -e {go} ] || {{ touch {stuck}; sleep 60; }}').start()
    process = bare.spawn("reproduce", "--paper", "idea", "--workers", workers)
    wait_until(stuck.exists)
    process.send_signal(how)
    process.communicate(timeout=20)
    go.touch()
    bare.runs()
    result, _ = run(bare)
    assert 1 <= len(bare.runs()) <= 2 * int(workers) - 1
    assert result.outcome == "gain" and not bare.git("status", "--porcelain")
    assert result.budget["runs"] == 6 and len(bare.git("worktree", "list").splitlines()) == 1


def test_workers_run_at_once_with_the_ignored_data(bare):
    meet = f"touch {bare.home}/at$RATCHET_SEED; until [ -e {bare.home}/at1 -a -e {bare.home}/at2 ]; do sleep 0.01; done"
    paper(bare, new=f"{meet}; COST=$(wc -c < data/large.dat)").start(tier(more="timeout = 20"))
    result, _ = run(bare, workers=2)
    assert [pair.treatment.score for pair in result.seeds] == [13, 13, 13]


def test_all_leaves_out_demos_and_other_tasks_and_a_demo_says_so_first(bare):
    paper(paper(bare), "sketch", fidelity="concept_demo")
    paper(bare, "formula", level="L0", checks="assert 2 + 2 == 4").start()
    results = [
        json.loads(line)["result"] for line in bare.ratchet("reproduce", "--paper", "all", "--json").splitlines()
    ]
    assert {one["manifest"]["key"]: one["outcome"] for one in results} == {"idea": "gain", "formula": "checked"}
    result, folder = run(bare, "sketch")
    opening = (folder / "report.md").read_text().split("#")[0]
    assert result.diagnostic_only and "Diagnostic only" in opening and "all of the method" in opening
    listed = bare.json("reproduce", "--list", "--topic", "costs", "--fidelity", "concept_demo")
    assert [one["key"] for one in listed] == ["sketch"]
    assert "Nowhere\n  formula" in bare.ratchet("reproduce", "--list", "--by", "organisation")


def test_the_control_may_be_the_baseline_and_the_evaluator_is_out_of_reach(bare):
    bare.write("data/small.txt", "COST=50\n")
    paper(paper(bare), "cheat", path="data/small.txt").start().judge(45)
    with pytest.raises(InputError, match="0 times"):
        run(bare)
    assert run(bare, from_baseline=True)[0].control.mean == 50
    with pytest.raises(InputError, match="outside the editable surface"):
        run(bare, "cheat")


def test_listing_and_operators_run_no_code_and_keep_line_ends(bare):
    paper(bare, new="COST=1", checks="raise SystemExit(1)").write("model/model.sh", "COST=50\r\nSIZE=1\r\n")
    (apply,) = operators(bare.root).values()
    apply(bare.root)
    assert bare.read("model/model.sh") == "COST=1\r\nSIZE=1\r\n" and not operators(bare.root)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("model/model.sh", "../model.sh", "plain relative path"),
        ("omitted: [all of the method]", "omitted: []", "omitted"),
        ("2021-04-20", "20/04/2021", "`date`: Write it as YYYY-MM-DD"),
        ("level: L2", "level: L9", "level"),
        ("topics", "topcs", "(?s)`topics`: Field required.*`topcs`: No such field"),
        ("[1, 2, 3]", "[1, 2", "paper.yaml cannot be used"),
        ("[1, 2, 3]", "[" * 5000, "paper.yaml cannot be used"),
    ],
    ids=range(7),
)
def test_a_bad_manifest_is_refused_with_the_cause(bare, old, new, says):
    name = "reproductions/idea/paper.yaml"
    bare.write(name, paper(bare).read(name).replace(old, new))
    with pytest.raises(InputError, match=says):
        catalogue(bare.root)


def test_a_manifest_reads_the_same_from_windows_and_never_crashes(bare):
    path = paper(bare).root / "reproductions/idea/paper.yaml"
    clean, text, rng = read_paper_manifest(path), path.read_text(), random.Random(0)
    path.write_bytes(("\ufeff" + text.replace("organisation", "Organization")).replace("\n", "\r\n").encode())
    assert read_paper_manifest(path) == clean
    for _ in range(150):
        at = rng.randrange(len(text))
        path.write_text(text[:at] + rng.choice('[]{}:-&*!?"\n\t') + text[at + rng.randrange(9) :])
        try:
            assert read_paper_manifest(path).key
        except InputError as error:
            assert "paper.yaml" in str(error)


def test_the_bundled_formulas_pass_their_checks(monkeypatch):

    for key, one in catalogue(BUNDLED).items():
        monkeypatch.syspath_prepend(one.folder)
        runpy.run_path(str(one.folder / "checks.py"))
        assert key in sys.modules.pop("mechanism").__file__

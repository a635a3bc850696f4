"""The benchmark on real edits: its streams, its accounts and its verdicts on keeps."""

import json
import subprocess
import sys
from itertools import islice

import pytest

from benchmarks.streams import arms, edits, figures, truth
from benchmarks.streams.runs import PRICES, Runs
from ratchet.commands.demo import TASKS


@pytest.mark.parametrize("task", PRICES)
def test_edits_apply_whatever_came_before(task):
    source = start = (TASKS / f"surfaces/{task}/model.py").read_text(encoding="utf-8")
    catalogue = edits.catalogue(task)
    assert all(f"\n{name} = " in start for name in catalogue["knobs"])
    assert start.count(catalogue["reseed"][0]) == 1
    for edit, again in islice(zip(edits.stream(task, "0"), edits.stream(task, "0"), strict=True), 200):
        assert edit.description == again.description
        source = edit.apply(source)
        for swaps in catalogue["structure"].values():
            assert edits.toggle(swaps, edits.toggle(swaps, source)) == source != edits.toggle(swaps, source)
    compile(source, task, "exec")


def test_each_late_edit_changes_the_tuned_start_or_sets_what_it_has():
    source = start = edits.start("lm", "late0", (TASKS / "surfaces/lm/model.py").read_text(encoding="utf-8"))
    for edit in islice(edits.stream("lm", "late0"), 110):
        assert edit.apply(start) != start or edit.description in start
        compile(source := edit.apply(source), "lm", "exec")


def test_a_stream_ends_when_it_has_nothing_new():
    source = edits.start("lm", "late0", (TASKS / "surfaces/lm/model.py").read_text(encoding="utf-8"))
    assert 45 < len(list(arms._candidates(edits.stream("lm", "late0"), lambda: source))) <= 55


def test_both_rules_pay_for_real_runs_and_replay_them(tmp_path, monkeypatch):
    runs = Runs("fusion", tmp_path / "runs", tmp_path)
    theirs, ours = arms.best_so_far(runs, "0", 2.9), arms.ratchet(runs, "0", 4.0)
    assert theirs.spent == {"full": 2.9}
    assert 3.8 < ours.spent.total() < 4.001
    assert ours.reasons.total() >= 2
    assert not ours.keeps  # none was promoted
    monkeypatch.setattr(arms, "evaluate", lambda *_, **__: pytest.fail("a run was made twice"))
    assert arms.ratchet(runs, "0", 4.0) == ours


def test_shared_branches_give_the_full_tiers_score(tmp_path):
    command = [sys.executable, "-B", TASKS / "evaluators/fusion/evaluate.py", "--retrain"]
    printed = subprocess.check_output(command, env={"RATCHET_SEED": "7", "PYTHONPATH": str(TASKS)})
    runs = Runs("fusion", tmp_path / "runs", tmp_path)
    assert runs.full(runs.start, 7).score == pytest.approx(json.loads(printed)["log_loss"], rel=1e-6)


def test_the_table_counts_false_keeps_and_only_a_lasting_match(tmp_path):
    def result(*keeps):
        keeps = [dict(zip(("seconds", "edit", "steps", "total"), keep, strict=True)) for keep in keeps]
        return {"budget": 90, "reasons": {"improved": len(keeps)}, "keeps": keeps, "gains": [0.2, 0.4]}

    theirs = result((10, "a", [0.3, 0.3], 0.3), (20, "nothing: b", [0.01, 0.01], 0.31))
    ours = result((5, "c", [0.4, 0.4], 0.4), (9, "d", [-0.2, -0.2], 0.2), (30, "e", [-0.1, 0.4], 0.35))
    results = {"lm": {0: {"best-so-far": theirs, "ratchet": ours}}}
    assert list(figures.table(results))[2:] == [
        "| lm | 0 | best-so-far | 2 | 0.300 ± 0.100 | 2 | 1 | 0 |  |",
        "| lm | 0 | ratchet | 3 | 0.300 ± 0.100 | 3 | 1 | 1 | 30 of 90 |",
    ]
    assert truth.seconds_to_match(theirs, ours) is None
    figures.plot(results, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")

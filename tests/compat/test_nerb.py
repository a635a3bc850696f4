import json

import pytest

BENCHMARK = {
    "schema_version": "v1",
    "manifest": {"dataset": {"id": "d"}, "sampling": {"seed": 1}, "artifact_hashes": {"train": "a", "test": "b"}},
    "gate": {
        "configured": True,
        "passed": True,
        "evaluator": {"passed": True},
        "quality": {"passed": True},
        "performance": {"configured": True, "passed": True},
    },
    "benchmark": {
        "options": {"iterations": 3},
        "tiers": {"small": {"document_count": 2, "bytes": 90, "iterations": 3}},
        "bank": {"size": {"canonical_json_bytes": 1000, "extractable_json_bytes": 800}},
    },
    "quality": {"test": {"f1": 0.5}},
}


@pytest.fixture
def scoring(bare):
    """Score a candidate whose benchmark differs from the baseline's by some replacements."""
    bare.commit()
    bare.write("out/baseline.json", json.dumps(BENCHMARK))

    def score(*changes, flags=(), code=0, command="cp model/benchmark.json out/candidate.json"):
        text = json.dumps(BENCHMARK)
        for old, new in changes:
            text = text.replace(old, new, 1)
        bare.write("model/benchmark.json", text)
        files = ("--baseline-benchmark-json", "out/baseline.json", "--candidate-benchmark-json", "out/candidate.json")
        surface = ("--editable-path", "model", "--frozen-path", "score.sh", "--results-jsonl", "out/rows.jsonl")
        return bare.json("score", *files, *surface, *flags, "--candidate-command", "sh", "-c", command, code=code)

    return score


def test_score_changes_neither_git_nor_the_baseline_by_default(bare, scoring):
    refs = bare.git("for-each-ref")
    assert scoring(("0.5", "0.504"), code=1)["reason"] == "no_gain"
    row = scoring(("0.5", "0.6"))
    assert (row["score"], row["checkpoint_score"], bare.git("for-each-ref")) == (0.6, 0.5, refs)
    assert json.loads(bare.read("out/baseline.json")) == BENCHMARK
    assert json.loads(bare.read("out/rows.jsonl").splitlines()[1]) == row


def test_score_applies_and_promotes_when_told_to(bare, scoring):
    flags = ("--apply-git-decision", "--promote-kept-benchmark")
    assert scoring(("0.5", "0.6"), flags=flags)["commit"] == bare.head()
    assert scoring(("0.5", "0.55"), flags=flags, code=1)["checkpoint_score"] == 0.6
    assert bare.read("model/benchmark.json") == bare.read("out/baseline.json")
    assert scoring(("0.5", "0.7"))["git_action"] == "none"


@pytest.mark.parametrize("change", [("true", "false"), ("true", "1"), ('"b"', '"c"'), ("90", "91"), ("1000", "1051")])
def test_score_checks_gates_fingerprints_and_sizes(scoring, change):
    assert scoring(("0.5", "0.6"), change, code=1)["reason"] == "guard_failed"


def test_score_needs_a_fresh_candidate_file_and_an_untouched_baseline(scoring):
    scoring(("0.5", "0.6"))
    assert scoring(("0.5", "0.6"), command="cat out/candidate.json", code=1)["reason"] == "no_metric"
    both = "cp model/benchmark.json out/candidate.json; echo >> out/baseline.json"
    assert "baseline.json" in scoring(("0.5", "0.6"), command=both, code=3)["summary"]


def test_score_leaves_the_folders_of_its_benchmark_files_alone(bare, scoring):
    bare.write("out/reports/baseline.html", "")
    assert scoring(("0.5", "0.6"), flags=("--apply-git-decision",))["changed_paths"] == ["model/benchmark.json"]
    bare.write("stray.txt", "")
    assert scoring(("0.5", "0.7"), code=3)["summary"] == "stray.txt changed outside the editable surface."


def test_score_takes_patterns_and_watches_frozen_data_outside_the_repository(bare, scoring):
    bare.write("../corpus", "text")
    bare.write("NOTES.md", "edited")
    flags = ("--editable-path", "*.md", "--frozen-path", "../corpus")
    assert "NOTES.md" in scoring(("0.5", "0.6"), flags=flags)["changed_paths"]
    command = "cp model/benchmark.json out/candidate.json; echo >> ../corpus"
    assert scoring(("0.5", "0.6"), flags=flags, command=command, code=None)["decision"] == "discard"
    assert "outside the repository" in scoring(flags=("--editable-path", "../corpus"), code=2)["error"]

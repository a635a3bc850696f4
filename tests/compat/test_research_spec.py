import json

import pytest

from ratchet.compat.research_spec import read_spec
from ratchet.config.loop import Goal
from ratchet.errors import InputError
from ratchet.validation import validate


def spec(tmp_path, **fields):
    path = tmp_path / "research_spec.json"
    path.write_text(json.dumps({"what": "Speed it up", **fields}), encoding="utf-8-sig")
    return read_spec(path)


def test_every_field_of_a_spec_reaches_the_goal(tmp_path):
    tables = spec(
        tmp_path,
        _hint_what="ignored",
        codebase_path="/on/another/machine",
        why="It is slow",
        how="maximize test_acc",
        baseline=0.81,
        terminate="test_acc >= 0.9",
        dos=["Use one GPU", ""],
        donts="Push",
        search_posture="Structural",
        method_priors=["mixup"],
        signal_horizon_hint="500 steps",
    )
    assert tables["metric"] == {"name": "test_acc", "direction": "maximize"}
    goal = validate(tables["goal"], Goal)
    assert (goal.target, goal.posture, goal.dos, goal.donts) == (0.9, "structural", ("Use one GPU",), ("Push",))
    assert all(words in goal.task for words in ("Speed it up", "It is slow", "0.81"))
    assert goal.hints[0] == "mixup" and "500 steps" in goal.hints[1]


@pytest.mark.parametrize(
    ("how", "metric"),
    [
        ("Minimise `val/loss`.", {"name": "val/loss", "direction": "minimize"}),
        ("p95_ms (lower is better)", {"name": "p95_ms", "direction": "minimize"}),
        ("max_error", {"name": "max_error"}),
        ("Maximize the accuracy in the metrics file", {"direction": "maximize"}),
        ("maximize accuracy and minimize latency", None),
        ("", None),
    ],
)
def test_only_plain_prose_settles_the_metric(tmp_path, how, metric):
    assert spec(tmp_path, how=how).get("metric") == metric


@pytest.mark.parametrize("terminate", ["90%", "acc >= 0.9 on 3 seeds", "loss < 0.1", "acc <= 0.9", "0,9", "top5"])
def test_an_unclear_bar_is_no_target(tmp_path, terminate):
    goal = spec(tmp_path, how="maximize acc", terminate=terminate)["goal"]
    assert "target" not in goal and terminate in goal["task"]


@pytest.mark.parametrize(
    ("how", "terminate", "target"), [("Make it good", "loss <= 5", 5), ("maximize acc", "9", None)]
)
def test_the_target_is_for_the_metric_that_the_user_chose(tmp_path, how, terminate, target):
    spec(tmp_path, how=how, terminate=terminate, codebase_path="~nobody-here/project")
    assert read_spec(tmp_path / "research_spec.json", "loss", "minimize")["goal"].get("target") == target


@pytest.mark.parametrize("bad", [{"what": ""}, {"search_posture": "bold"}, {"dont": []}, {"dos": [{"a": 1}]}])
def test_a_bad_field_is_named(tmp_path, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        spec(tmp_path, **bad)


def test_a_spec_for_another_project_is_refused(tmp_path, monkeypatch):
    for name in ("here", "there"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert spec(tmp_path, codebase_path="here")["goal"]["task"] == "Speed it up"
    with pytest.raises(InputError, match="codebase_path"):
        spec(tmp_path, codebase_path=str(tmp_path / "there"))

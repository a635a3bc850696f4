import json
import random

import pytest

from ratchet.config.loop import Loop
from ratchet.errors import ConfigError
from ratchet.loop.engine import Options, run_loop
from ratchet.proposers import mutation
from ratchet.rows.row import Measurement
from ratchet.rules.comparison import compare
from ratchet.rules.ranking import ahead_of_parent, operator_weight
from tests.support.project import Project
from tests.support.worker_project import agent, assert_tidy, part, start

KNOBS = "".join(f'[[knob]]\nfile = "model/k.json"\nname = "{name}"\nlow = 0\nhigh = 40\n' for name in "xy")
BOWL = """set -- $(tr -c '0-9' ' ' < model/k.json); COST=$((($1 - 30) * ($1 - 30) + ($2 - 10) * ($2 - 10)))\n"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def bowl(home):
    home.mkdir()
    project = Project(home)
    project.write("model/k.json", json.dumps({"x": 20, "y": 20}))
    project.write("model/model.sh", BOWL)
    project.write("score.sh", ". ./model/model.sh; echo $COST")
    return project.start(more=KNOBS)


def breed(project, generations, population, workers=2, tell=lambda row: None, **loop):
    options = Options(evolve=True, generations=generations, population=population, workers=workers)
    return run_loop(project.campaign(), Loop(backoff=0, **loop), tell, options)


def lineage(project):
    rows = project.rows("child", "keep", "discard", "generation")
    return [(row.decision, row.reason, row.tree, row.score, row.details.get("operators")) for row in rows]


def test_a_run_that_is_cut_short_and_resumed_equals_an_unbroken_one(tmp_path):
    unbroken, resumed = bowl(tmp_path / "one"), bowl(tmp_path / "two")
    unbroken.ratchet("loop", "--evolve", "--generations", "3", "--population", "4", "--workers", "3")
    assert unbroken.json("status")["score"] < 200 and len(unbroken.rows("child")) == 12
    for decision in ("child", "keep", "generation"):

        def interrupt(row, decision=decision, once=[True]):  # noqa: B006
            if row.decision == decision and once:
                once.pop()
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            breed(resumed, 3, 4, workers=1, tell=interrupt)
    assert breed(resumed, 3, 4).reason == "generations"
    assert lineage(resumed) == lineage(unbroken)


def test_children_share_seeds_that_no_verdict_uses(bare):
    bare.edit("$((500 + RATCHET_SEED % 5))")
    project = start(bare)
    breed(project, 1, 3, agent=agent(project, part("small", 40), part("large", 90), part("loss", -9)))
    seeds = {tuple(run.seed for run in row.measurements) for row in project.rows("child")}
    (kept,) = project.rows("keep", "discard")
    assert (kept.decision, kept.description, len(seeds), len(min(seeds))) == ("keep", "large", 1, 3)
    assert not set(min(seeds)) & {run.seed for run in kept.measurements}
    assert_tidy(project)


def test_the_parent_wins_a_tie_and_the_best_child_needs_the_verdict(bare):
    project = start(bare, more='[[guard]]\nmetric = "size"\nmax = 20', metric="min_gain = 2")
    steps = part("tie", 0), "exit 1", part("fat", 9, "SIZE=30"), part("lean", 5), part("slight", 1), part("loss", -1)
    breed(project, 3, 2, agent=agent(project, *steps))
    verdicts = [(row.description, row.reason) for row in project.rows("keep", "discard")]
    assert verdicts == [("fat", "guard_failed"), ("lean", "improved"), ("slight", "no_gain")]
    assert len(project.rows("generation")) == 3


def test_operators_are_remembered(bare, monkeypatch):
    def writing(text):
        return lambda root: (root / "model/op.part").write_text(text)

    named = {"helps": writing("COST=40"), "hurts": writing("COST=60"), "breaks": writing("exit 1")}
    monkeypatch.setattr(mutation, "operators", lambda root: named)
    breed(project := start(bare), 1, 5)
    record = project.rows("generation")[0].details["operators"]
    assert record == {"helps": {"helped": 1}, "hurts": {"lost": 1}, "breaks": {"failed": 1}}
    config = project.campaign().config
    drawn = [
        mutation.draw_children(config, project.root, random.Random(n), record, (), 1)[0].operator for n in range(300)
    ]
    assert drawn.count("helps") > drawn.count("hurts") > drawn.count("breaks") > 0


def test_nothing_to_make_children_from_and_a_dead_agent_end_the_loop(bare):
    with pytest.raises(ConfigError, match="Nothing can make children"):
        breed(project := start(bare), 1, 2)
    assert breed(project, 50, 2, agent="exit 1", max_errors=1).reason == "errors"
    assert breed(project, 50, 2, agent="true", max_errors=1).reason == "errors"


def test_a_generation_starts_no_child_once_the_money_is_spent(bare):
    steps = [f"{part(f'p{n}', n + 1)}; echo '{{\"cost_usd\": 1}}'" for n in range(9)]
    project = start(bare)
    stop = breed(project, 2, 9, workers=1, agent=agent(project, *steps), max_cost=2)
    assert (stop.reason, stop.details["spent"]["cost_usd"]) == ("cost", 2)
    assert [row.description for row in project.rows("keep")] == ["p1"]


def test_a_steady_child_outranks_a_lucky_one():
    def lower_bound(gains):
        runs = [
            Measurement(tree, "t", n, 1, score)
            for n, gain in enumerate(gains)
            for tree, score in (("a", 0), ("b", gain))
        ]
        return compare(runs, "a", "b", 1).lower_bound

    bounds = dict(enumerate(map(lower_bound, [[0, 0, 0], [9, -1, -1], [2, 2, 2], [2, 2, 2], [-1, -1, -1]])))
    assert ahead_of_parent({**bounds, 5: None}) == [2, 3]
    assert lower_bound([1, 3]) == pytest.approx(1) and operator_weight(0, 0, 1000) > 0

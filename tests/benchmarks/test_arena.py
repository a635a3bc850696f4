"""A small seeded run of the arena, which guards the error rate. The full figures are in docs/verdicts.md."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.arena.__main__ import play


@pytest.mark.parametrize(
    "world", ["pooled", "clear", *(f"pooled+{v}" for v in ("paired", "drift", "spikes", "discrete"))]
)
def test_at_most_one_keep_in_fifty_is_false(world):
    ours = play(world, "ratchet", seed=1, campaigns=25)
    assert ours["false_share"] <= 0.02
    assert ours["gain"] > 1.7 * play(world, "three-seeds", seed=1, campaigns=25)["gain"]


def test_little_is_kept_where_nothing_helps():
    assert play("null", "ratchet", seed=1, campaigns=40)["keeps"] <= 0.25
    assert play("null", "best-so-far", seed=1, campaigns=40)["keeps"] > 3


def test_a_cheap_surrogate_beats_best_so_far():
    ours = play("pooled+surrogate", "ratchet", seed=1, campaigns=15)
    assert ours["false_share"] <= 0.02
    assert ours["gain"] > 2.3 * play("pooled+surrogate", "best-so-far", seed=1, campaigns=15)["gain"]


def test_batches_beat_best_so_far_on_a_plateau():
    ours = play("plateau", "ratchet-batches", seed=1, campaigns=30)
    assert ours["false_share"] <= 0.02
    assert ours["gain"] > 1.15 * play("plateau", "best-so-far", seed=1, campaigns=30)["gain"]


def test_the_command_prints_json_by_world_and_rule():
    command = [sys.executable, "-m", "benchmarks.arena", "--json", "--campaigns", "1", "--world", "null+surrogate"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    rules = json.loads(done.stdout)["null+surrogate"]
    assert set(rules) == {"ratchet", "ratchet-batches", "best-so-far", "margin", "confirm", "three-seeds", "cascade"}
    assert set(rules["ratchet"]) == {"gain", "false_share", "keeps"}

"""Sandboxes that are started ahead of their command."""

import os

import psutil
import pytest

from ratchet.api import Ratchet
from ratchet.measure import holder, process, sandbox

pytestmark = pytest.mark.skipif(not sandbox.works(), reason="needs bubblewrap")
AWKWARD = os.fsdecode(b"a 'b' \"c\" $(d) `e` \\ ;\n}\x81\x88\xff*")


@pytest.fixture
def holders(monkeypatch):
    """Each holder that was started, and whether it got a command."""
    made, start, give = {}, holder.Holder.__init__, holder.Holder.give
    monkeypatch.setattr(holder.Holder, "__init__", lambda self, *args: made.update({self: False}) or start(self, *args))
    monkeypatch.setattr(holder.Holder, "give", lambda self, *args: made.update({self: True}) or give(self, *args))
    yield made
    assert all(one.process.returncode is not None for one in made)


def run(tmp_path, prefix, *command, **options):
    return process.run(command, cwd=tmp_path, records=tmp_path, timeout=20, sandbox=prefix, **options)


@pytest.mark.parametrize("ahead", [False, True])
def test_arguments_variables_and_input_arrive_as_they_are(tmp_path, holders, monkeypatch, ahead):
    monkeypatch.setattr(holder, "FRESH_SECONDS", 60)
    prefix, long = sandbox.prefix(tmp_path, [], [], [], []), "x" * 100_000
    (stdin := tmp_path / AWKWARD).write_text("input")
    if ahead:
        holder.start_ahead(prefix, tmp_path)
    script = 'printf "%s|%s|%s|" "$0" "${#1}" "$TEXT"; cat; exit 3'
    done = run(tmp_path, prefix, "sh", "-c", script, AWKWARD, long, env={"TEXT": AWKWARD}, stdin=stdin)
    assert (done.exit_code, os.fsdecode(done.stdout), done.stderr) == (3, f"{AWKWARD}|100000|{AWKWARD}|input", b"")
    assert list(holders.values()) == [True]


@pytest.mark.parametrize("why", ["mounts", "age", "variable gone", "odd variable", "another command"])
def test_one_that_does_not_suit_is_ended(tmp_path, holders, monkeypatch, why):
    (tmp_path / "frozen").touch()
    monkeypatch.setattr(holder, "FRESH_SECONDS", 0 if why == "age" else 60)
    monkeypatch.setenv("GONE", "1")
    prefix = sandbox.prefix(tmp_path, [], [tmp_path / "frozen"], [], [])
    holder.start_ahead(sandbox.prefix(tmp_path, [], [], [], []) if why == "mounts" else prefix, tmp_path)
    if why == "variable gone":
        monkeypatch.delenv("GONE")
    elif why == "another command":
        run(tmp_path, [], "true")
    assert run(tmp_path, prefix, "touch", "frozen", env={"a.b": "1"} if why == "odd variable" else {}).exit_code == 1
    assert list(holders.values()) == [False, True]


@pytest.mark.parametrize(("path", "starts"), [("score.sh", True), ("model/model.sh", False), ("__pycache__", False)])
def test_none_is_started_ahead_over_what_ratchet_may_move(project, holders, path, starts):
    workspace = project.campaign().workspace
    (project.root / "__pycache__").mkdir(exist_ok=True)
    holders.clear()
    workspace.start_ahead(sandbox.prefix(workspace.folder, [], [project.root / path], [], []))
    workspace.end_unused_sandbox()
    assert bool(holders) is starts


def test_the_runs_that_confirm_a_keep_use_theirs(project, holders, monkeypatch):
    monkeypatch.setattr(holder, "FRESH_SECONDS", 60)
    holders.clear()
    row = project.judge(40)
    assert row.decision == "keep" and list(holders.values()) == [True] * len(row.measurements)


@pytest.mark.parametrize("timed", [False, True])
def test_a_loop_starts_sandboxes_ahead_unless_time_is_compared(bare, holders, monkeypatch, timed):
    monkeypatch.setattr(holder, "FRESH_SECONDS", 60)
    ahead, start = [], holder.start_ahead
    monkeypatch.setattr(holder, "start_ahead", lambda words, cwd: ahead.append(words) or start(words, cwd))
    metric = "wall_seconds" if timed else "cost"
    bare.commit()
    bare.ratchet("init", "--metric", metric, "--minimize", "--edit", "model/", "--", "sh", "score.sh")
    agent = "echo COST=9$(date +%N) > model/model.sh" + "; echo exit 1 >> model/model.sh" * timed
    Ratchet(bare.root).loop(agent=agent, iterations=3)
    assert sum("/outbox/" in " ".join(words) for words in ahead) == (0 if timed else 3)
    # The first candidate brings a folder of refs to mount, and no fourth call comes.
    assert list(holders.values()).count(False) == (1 if timed else 2)
    assert not any(child.name() == "bwrap" for child in psutil.Process().children() if child.status() != "zombie")
    assert not any((bare.root / ".git/ratchet/default/outbox").iterdir())

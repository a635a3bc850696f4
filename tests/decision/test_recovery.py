import fcntl
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys

import psutil
import pytest

from ratchet.checkout import journal
from ratchet.commands.promote import promote
from ratchet.measure import process, sandbox
from tests.support.project import RATCHET, tier, wait_until

LEDGER = ".autoresearch/default/results.jsonl"
HOLDER = """\
"$RATCHET_PYTHON" -S ../hold.py {how} &
while [ ! -s ../held ]; do sleep 0.01; done
"""
HOLD = """\
import fcntl, os, sys, time
if sys.argv[1] != "again":
    os.setsid()
if sys.argv[1] == "bare":
    os.execve(sys.executable, [sys.executable, "-S", __file__, "again"], {})
file = open("../held", "w")
fcntl.flock(file, fcntl.LOCK_EX)
print("held", file=file, flush=True)
time.sleep(60)
"""
needs_sandbox = pytest.mark.skipif(not sandbox.works(), reason="needs bubblewrap")


def is_released(project):
    with open(project.home / "held") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize(
    ("cost", "decision", "file"), [(40, "keep", "new.txt"), (60, "discard", "new.txt"), (40, "keep", "old.txt")]
)
def test_a_kill_after_any_step_is_survived(bare, cost, decision, file):
    bare.write("model/old.txt", "old")
    project = bare.start()
    pristine = shutil.copytree(project.root, project.home / "pristine")
    for step in range(1, 100):
        shutil.rmtree(project.root)
        shutil.copytree(pristine, project.root)
        project.campaign()
        project.edit(cost)
        project.write(f"model/{file}", "new")
        if not project.killed_at(step, "run", "-m", "an idea"):
            break
        if not project.rows("keep", "discard"):
            assert (project.read("model/model.sh"), project.read(f"model/{file}")) == (f"COST={cost}\n", "new")
            project.judge()
        (row,) = project.rows("keep", "discard")
        assert (row.decision, row.score, project.head()) == (decision, cost, row.commit or project.base), step
        assert project.git("status", "--porcelain") == "", step
        assert project.git("show", f"{row.candidate}:model/{file}") == "new"
        assert len(project.read(LEDGER).splitlines()) == 2 + len(project.rows("interrupted")) <= 3
    assert 10 < step < 99


def test_promote_carries_on_after_kills(bare):
    project = bare.start(tier("fast") + tier("full", "deferred = true"))
    for more in ("COST_fast=40\nCOST_full=90\n", "COST_fast=10\nCOST_full=90\n"):
        assert project.judge(50, more).decision == "keep"
    for step in range(9, 200, 9):
        if not project.killed_at(step, "promote"):
            break
    assert promote(project.campaign()) == []
    assert (project.head(), project.git("status", "--porcelain")) == (project.base, "")


@pytest.mark.parametrize("damage", ["torn", "edited", "deleted", "index", "old index", "everything"])
def test_the_ledger_is_rebuilt_from_its_ref(project, damage):
    project.judge(40)
    whole = project.read(LEDGER)
    if damage in ("torn", "edited"):
        project.write(LEDGER, whole[:-30] if damage == "torn" else whole.replace("40.0", "10.0"))
    if damage in ("deleted", "everything"):
        shutil.rmtree(project.root / ".autoresearch/default")
    if damage == "index":
        next(project.root.glob(".git/ratchet/default/*.sqlite")).write_bytes(b"rubbish" * 100)
    if damage == "old index":
        with sqlite3.connect(next(project.root.glob(".git/ratchet/default/*.sqlite"))) as index:
            index.execute("UPDATE facts SET value = ? WHERE name = 'head'", (b"[1]",))
    if damage == "everything":
        shutil.rmtree(project.root / ".git/ratchet")
    assert project.judge(30).checkpoint_score == 40
    assert project.read(LEDGER).startswith(whole)


@pytest.mark.parametrize("obstacle", [os.mkdir, lambda path: os.symlink("/dev/full", path)])
def test_an_unwritable_ledger_changes_nothing(project, obstacle):
    refs = project.git("for-each-ref")
    (project.root / LEDGER).unlink()
    obstacle(project.root / LEDGER)
    project.edit(40)
    assert "results.jsonl" in project.ratchet("run", "-m", "x", code=2)
    assert (project.git("for-each-ref"), project.read("model/model.sh")) == (refs, "COST=40\n")


def test_a_disk_that_fills_during_the_run_decides_nothing(bare):
    project = bare.start(top="sandbox = false")
    project.edit(40, f"ln -sf /dev/full {LEDGER}\n")
    project.ratchet("run", "-m", "x", code=2)
    (project.root / LEDGER).unlink()
    assert (project.head(), project.rows("keep", "discard")) == (project.base, [])
    assert project.read("model/model.sh").startswith("COST=40")


@pytest.mark.parametrize("sandboxed", ["false", pytest.param("true", marks=needs_sandbox)])
@pytest.mark.parametrize("ending", ["exit", "timeout", signal.SIGTERM, signal.SIGKILL])
def test_a_detached_child_is_ended_on_every_way_out(bare, sandboxed, ending):
    project = bare.start(tier(more=f"timeout = {2.5 if ending == 'timeout' else 60}"), top=f"sandbox = {sandboxed}")
    (project.home / "hold.py").write_text(HOLD)
    project.edit(60, HOLDER.format(how="bare" if ending == "timeout" else "marked") + "sleep 60\n" * (ending != "exit"))
    running = project.spawn("run", "-m", "x")
    wait_until(lambda: (project.home / "held").exists() and (project.home / "held").stat().st_size)
    if isinstance(ending, int):
        running.send_signal(ending)
    running.communicate()
    assert running.returncode == (-ending if isinstance(ending, int) else 1)
    if ending == signal.SIGKILL:
        project.ratchet("status")
    wait_until(lambda: is_released(project), seconds=5)


def test_much_output_takes_little_memory(project):
    def peak(more):
        project.edit(60, more)
        # A child inherits its parent's peak, so a small parent goes in between.
        probe = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
        command = [sys.executable, "-Sc", probe, *RATCHET, "run", "-m", "x", "--json"]
        row, peak = subprocess.run(command, cwd=project.root, capture_output=True, check=True).stdout.splitlines()
        assert json.loads(row)["score"] == 60
        return int(peak) * (1 if sys.platform == "darwin" else 1024)

    assert peak("echo cost: 60; yes 'step 1 val_cost: 2' | head -c 200000000; exit") - peak("") < 20e6


@needs_sandbox
def test_the_sandbox_protects_and_hides_but_leaves_the_rest(bare):
    bare.write("data/test.txt", "held-out\n")
    bare.write("secret/test.txt", "more held-out\n")
    more = '[split.test]\npaths = ["data/test.txt", "secret"]\nheld_out = true'
    project = bare.start(more=more, surface='scratch = ["data/cache/"]')
    for path in ("score.sh", "data/large.dat", ".autoresearch/default.toml", LEDGER, ".git/ratchet/default/index"):
        assert project.judge(40, f"echo >> {path} || exit 1").reason == "crash", path
    for path in ("data/test.txt", "secret/test.txt"):
        assert project.judge(40, f"cat {path} || exit 1").reason == "crash", path
    row = project.judge(40, "mkdir -p data/cache && touch data/cache/x ../home && cat data/small.txt || exit 1")
    assert (row.reason, row.environment["sandbox"]) == ("improved", "bubblewrap")


def test_an_edit_that_one_move_spares_is_spared_by_the_next(project):
    trees = [project.git("rev-parse", "HEAD^{tree}"), project.judge(40).tree]
    workspace = project.campaign().workspace
    project.edit(1, "# typed just now\n")
    for target in trees:
        assert journal.finish(workspace, journal.Journal(workspace.checkout.index_tree, target)) == ["model/model.sh"]
    assert "typed just now" in project.read("model/model.sh")


def test_a_child_that_detaches_at_the_last_moment_is_ended(tmp_path):
    """It may be between two programs, or hand over to a child of its own, just as ratchet looks for it."""
    for command in ("setsid sleep 20 >&- 2>&- &", "setsid -f sh -c 'setsid -f sleep 20' >&- 2>&-") * 50:
        process.run(command, cwd=tmp_path, records=tmp_path / "records", timeout=10)
    wait_until(lambda: all(found.info["cwd"] != str(tmp_path) for found in psutil.process_iter(["cwd"])), seconds=5)


def test_a_signal_while_a_command_starts_ends_it(tmp_path, monkeypatch):
    start, started = subprocess.Popen, []

    def interrupted(*args, **options):
        started.append(start(*args, **options))
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "Popen", interrupted)
    with pytest.raises(KeyboardInterrupt):
        process.run(["sleep", "20"], cwd=tmp_path, records=tmp_path / "records", timeout=30)
    started[0].communicate(timeout=5)
    assert started[0].returncode == -signal.SIGTERM


def test_a_signal_that_lands_in_a_destructor_still_stops_the_command():
    script = """
import signal, time
from ratchet import cli
class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
cli.cli.main = lambda **options: (Doomed() is None, time.sleep(5))
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == -signal.SIGTERM and "Interrupted" in done.stderr


def test_a_signal_before_git_has_its_input_does_not_hang(project, monkeypatch):
    git = project.campaign().git

    def interrupted(*args):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess.Popen, "_communicate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        git.blob(b"never sent")

"""Trials take turns when their runs meet outside the worktrees, and only then."""

import socket
import subprocess
import sys

import pytest

from ratchet.executors import worktree_executor
from tests.support.project import tier
from tests.support.worker_project import agent, calls, loopback_cluster, meeting, most_at_once, outcomes, part, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tracer needs Linux")
PYTHON = f"{sys.executable} -IS -c"
GAINS = {"gain": 2, "loss": -9, "other": 1}
VERDICTS = {"gain": "improved", "loss": "no_gain", "other": "improved"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def traced(folder, script):
    subprocess.run(
        [sys.executable, "-IS", worktree_executor.TRACER, folder / "report", "sh", "-ec", script],
        cwd=folder,
        check=True,
    )
    return worktree_executor.Trace.load(folder / "report", ()).reused


@pytest.mark.parametrize(
    ("script", "shared"),
    [
        ("echo 1 > model; cat model", "model"),
        ("t=$(mktemp -p .); echo 1 > $t; mv $t model; cat model", "model"),
        ("cp /bin/true program; ./program", "program"),
        ("echo 1 >> results; tail -1 results", "results"),
        ("mkdir -p all; echo 1 > all/$$; cat all/$(ls -t all | head -1)", "all"),
        ("mkdir -p real; ln -sfn real link; echo 1 > link/model; cat real/model", "real/model"),
        (f"""{PYTHON} 'import sqlite3; sqlite3.connect("db").executescript("create table t$$(a)")'""", "db"),
        ("echo 1 >> log", None),
        ("echo 1 > log", None),
        ("[ -e download ] || echo 1 > download; cat download", None),
        ("t=$(mktemp -p .); echo 1 > $t; cat $t; rm $t", None),
        ("true 3<> lock", None),
    ],
)
def test_a_path_is_shared_if_every_run_writes_it_and_then_reads_it(tmp_path, script, shared):
    script = script.replace("t$$", "t'$$'")
    assert traced(tmp_path, script) & traced(tmp_path, script) == ({str(tmp_path / shared)} if shared else set())


def test_a_fixed_port_is_shared_and_a_free_one_is_not(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = f"""{PYTHON} 'import socket; socket.socket().bind(("127.0.0.1", %d))'"""
    assert traced(tmp_path, script % port) == {f"port {port}"}
    assert traced(tmp_path, script % 0) == set()


def loop(project, *options, more="NAP=0.1"):
    steps = [part(name, gain, more) for name, gain in GAINS.items()]
    command = f": > '{project.home}/calls'; {agent(project, *steps, together=3)}"  # the proof's failed runs log no end
    process = project.spawn("loop", "--workers", "3", "--iterations", "3", "--agent", command, *options)
    said = "".join(process.communicate(timeout=300))
    assert outcomes(project) == VERDICTS, said
    return said


@pytest.mark.parametrize("top", ["", "sandbox = false"])
def test_one_tier_may_write_the_path_that_the_next_reads(bare, top):
    model = bare.home / "model"
    write = f"""[[tier]]\nname = "fit"\nrole = "check"\ncommand = "sh score.sh > '{model}'"\n"""
    read = f"""[[tier]]\nname = "full"\ncommand = "cat model/* && grep cost: '{model}'"\n"""
    project = start(bare, write + read, "[verdict]\ndeterministic = true", top=top)
    assert f"take turns: every run uses {model}" in loop(project)
    assert most_at_once(calls(project)) == 1


def test_dask_workers_on_one_host_take_turns_at_a_linked_folder(bare, tmp_path):
    bare.write(".gitignore", "*.dat\nstore/\n")
    bare.write("store/keep", "")
    command = "sh score.sh > store/out; sleep 0.1; cat store/out"
    project = start(bare, f'[[tier]]\nname = "full"\ncommand = "{command}"\n', surface='link = ["store"]')
    with loopback_cluster(2, tmp_path / "dask") as cluster:
        assert "on 127.0.0.1 take turns" in loop(project, "--cluster", cluster.scheduler_address)
    assert most_at_once(calls(project)) == 1


def test_a_log_a_download_and_a_temporary_file_leave_runs_side_by_side(bare):
    download = bare.home / "download"
    bare.edit(50, f"[ -e '{download}' ] || echo 1 > '{download}'; t=$(mktemp); cp '{download}' $t; cat $t; rm $t")
    project = start(bare, tier())
    download.unlink()
    assert "take turns" not in loop(project, more=meeting(project, "'$(basename \"${PWD%/*}\")'", 2))
    assert most_at_once(calls(project)) > 1

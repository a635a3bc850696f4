"""One suite for both backends: local worktrees, and a loopback Dask cluster of separate processes."""

import contextlib
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from ratchet.decision.candidate import require_clean
from ratchet.errors import ConfigError
from ratchet.executors.dask_client import DaskBackend
from ratchet.executors.in_place import SurfaceViolationError
from ratchet.executors.isolation_check import check_isolation
from ratchet.executors.local import LocalBackend
from ratchet.executors.pool import loop_worktrees
from ratchet.executors.worktree import worktree_spec
from ratchet.executors.worktree_executor import CancelledError
from ratchet.git.values import Entry
from ratchet.loop.goal import measured_at_target
from ratchet.rules.trial import RunRequest
from tests.support.project import tier, wait_until
from tests.support.worker_project import (
    assert_tidy,
    calls,
    loopback_cluster,
    meeting,
    most_at_once,
    outcomes,
    part,
    play,
    start,
)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with loopback_cluster(2, tmp_path_factory.mktemp("dask")) as running:
        yield running


@contextlib.contextmanager
def variables(cluster, *each):
    """Give each worker its own further environment, as another machine would have."""

    def change(values):
        for name, value in values.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})

    with cluster.get_client() as client:
        client.wait_for_workers(2)
        workers = dict(zip(sorted(client.nthreads()), each, strict=True))
        try:
            for worker, values in workers.items():
                client.run(change, values, workers=[worker])
            yield
        finally:
            for worker, values in workers.items():
                client.run(change, dict.fromkeys(values), workers=[worker])


@pytest.fixture(params=["local", "dask"])
def address(request):
    return request.getfixturevalue("cluster").scheduler_address if request.param == "dask" else None


@pytest.fixture
def trials(bare, address):
    """Start a campaign, and return a function that holds a trial. The trial gets `measure(model)`."""
    with contextlib.ExitStack() as stack:

        def begin(*args, **config):
            campaign = start(bare, *args, **config).campaign()
            stack.enter_context(campaign.writing())
            require_clean(campaign)
            git, layout, numbers = campaign.git, worktree_spec(campaign.workspace, campaign.state), itertools.count()
            backend = (
                stack.enter_context(contextlib.closing(DaskBackend(campaign, layout, address)))
                if address
                else LocalBackend(campaign)
            )

            def worktree():
                made = loop_worktrees(campaign.workspace, campaign.state, layout)[next(numbers)]
                made.begin(campaign.state.checkpoint)
                stack.callback(made.remove)
                return made

            if not address:  # as a pool does; a cluster does it by itself
                tiers = campaign.config.inline
                backend.with_executor(
                    worktree(), tiers, lambda: None, lambda executor: check_isolation(campaign, tiers, executor)
                )

            def with_executor(trial, check=lambda: None):
                def trial_on(executor):
                    def measure(model, watch=None, seed=1, **settings):
                        files = {"model/model.sh": Entry("100644", git.blob(model.encode()))}
                        tree = git.overlay(campaign.state.checkpoint.tree, files)
                        request = RunRequest(tree, replace(campaign.config.final, **settings), seed)
                        run = executor.measure(request, watch)
                        assert (run.tree, run.seed, run.fingerprint) == (request.tree, seed, executor.fingerprint)
                        return run

                    return trial(measure)

                return backend.with_executor(worktree(), campaign.config.inline, check, trial_on)

            return with_executor

        yield begin


def test_each_tree_gets_its_own_score_or_failure(trials):
    def trial(measure):
        assert measure("COST=$((RATCHET_SEED + 3))", seed=4).score == 7
        assert measure("echo broken >&2; exit 9").cause == "the evaluator exited with 9: broken"
        assert measure("NAP=50", timeout=0.1).failure == "timeout"
        with pytest.raises(SurfaceViolationError, match="NOTES"):
            measure("COST=1; echo more >> NOTES.md")

    with_executor = trials()
    with_executor(trial)
    assert with_executor(lambda measure: measure("COST=2")).metrics["size"] == 10


def test_a_watcher_sees_the_curve_and_can_end_the_run(trials):
    model = """echo '{"step": 1, "value": 8}' > "$RATCHET_PROGRESS"; NAP=30"""
    run = trials()(lambda measure: measure(model, lambda seconds, now: "enough" if now.curve == ((1, 8),) else None))
    assert run.failure == "stopped_early" and run.cause.endswith("enough")


def test_a_cancelled_trial_ends_its_evaluator(bare, trials):
    note = bare.home / "pid"

    def check():
        if note.exists() and note.read_text():
            raise CancelledError

    with pytest.raises(CancelledError):
        trials(top="sandbox = false")(lambda measure: measure(f"echo $$ > '{note}'; NAP=50"), check)
    wait_until(lambda: not psutil.pid_exists(int(note.read_text())))


@pytest.mark.parametrize(("needs", "most"), [("", 2), ("exclusive = true", 1)])
def test_trials_run_side_by_side_unless_they_must_be_alone(bare, trials, needs, most):
    with_executor, both = trials(tier(more=needs)), threading.Barrier(2)

    def trial(measure):
        if (place := both.wait(120)) == 0:
            calls(bare)
        both.wait(120)
        return measure(f"COST=1; {meeting(bare, place, most)}; NAP=0.2").score

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(with_executor, [trial, trial])) == [1, 1]
    assert most_at_once(calls(bare)) == most


def test_a_loop_keeps_gains_and_promotes_them(bare, address):
    project = start(bare, tier("fast") + tier("full", "deferred = true"))
    play(project, part("a", 1), part("b", 2), part("loss", -1), cluster=address, together=2)
    assert outcomes(project) == {"a": "improved", "b": "improved", "loss": "no_gain"}
    (row,) = project.rows("promote")
    assert row.score == 47 and all(("@" in run.fingerprint) == bool(address) for run in row.measurements)
    assert_tidy(project)


def test_a_sha256_repository_is_measured(bare, address):
    shutil.rmtree(bare.root / ".git")
    bare.git("init", "-q", "-b", "trunk", "--object-format=sha256")
    bare.git("config", "user.name", "Test")
    bare.git("config", "user.email", "test@example.invalid")
    play(start(bare), part("a", 1), part("b", 2), cluster=address, together=2)
    assert outcomes(bare) == {"a": "improved", "b": "improved"} and len(bare.head()) == 64


def test_a_scheduler_file_names_the_cluster_or_is_refused(bare, cluster):
    project, file = start(bare), bare.home / "scheduler.json"
    for content in ("id,text", "[]", None):
        file.write_text(content) if content else file.unlink()
        with pytest.raises(ConfigError, match="no Dask scheduler file"):
            play(project, part("a", 1), cluster=str(file))
    file.write_text(f'{{"type": "Scheduler", "address": "{cluster.scheduler_address}"}}')
    play(project, part("a", 1), cluster=str(file))
    assert outcomes(project) == {"a": "improved"}


def test_unlike_machines_are_never_compared(bare, cluster):
    project = start(bare, more="[verdict]\ndeterministic = true")
    gains = {f"{kind}{n}": gain for n in range(3) for kind, gain in (("gain", 1), ("loss", -1))}
    steps = [part(name, gain, meeting(project, name, 2)) for name, gain in gains.items()]
    with variables(cluster, {"OFFSET": "-30"}, {"OFFSET": "100"}):
        play(project, *steps, cluster=cluster.scheduler_address, together=2)
    rows = project.rows("keep", "discard")
    assert [row.gain.estimate for row in rows] == [1 if "gain" in row.description else -1 for row in rows]
    assert [len({run.fingerprint for run in row.measurements}) for row in rows] == [1] * 6
    assert len({row.measurements[0].fingerprint for row in rows}) == 2
    assert project.json("status")["total_gain"] in (None, {"estimate": 3, "low": 3, "high": 3})


def test_a_target_is_judged_on_one_kind_of_machine(bare):
    campaign = start(bare, more="[goal]\ntarget = 45").campaign()
    (baseline,) = bare.rows("baseline")
    faraway = replace(baseline.measurements[0], fingerprint="data@unlike", seed=99, score=40)
    with campaign.writing():
        fields = {"tree": "0" * 40, "checkpoint_tree": faraway.tree, "measurements": (faraway,)}
        campaign.ledger.append([campaign.row("discard", reason="no_gain", **fields)])
    assert 40 in [run.score for run in campaign.ledger.earlier(campaign.state.series, faraway.tree)]
    assert measured_at_target(campaign.config, campaign.ledger, campaign.state) == 40


def test_each_worker_checks_its_own_copy_of_the_data(bare, cluster):
    project = start(bare, more='[split.dev]\npaths = ["data/large.dat"]')
    for name, text in (("good", "ignored data\n"), ("bad", "other data\n")):
        (project.home / name / "data").mkdir(parents=True)
        (project.home / name / "data/large.dat").write_text(text)
    good, bad = ({"RATCHET_DATA": str(project.home / name)} for name in ("good", "bad"))
    with variables(cluster, bad, bad), pytest.raises(ConfigError, match=r"differs from the baseline's.*RATCHET_DATA"):
        play(project, part("a", 1), cluster=cluster.scheduler_address)
    where = f"readlink data/large.dat >> '{project.home}/read'"
    with variables(cluster, bad, good):
        play(project, part("a", 1, where), part("b", 1, where), cluster=cluster.scheduler_address, together=2)
    assert outcomes(project) == {"a": "improved", "b": "improved"}
    assert set((project.home / "read").read_text().split()) == {f"{good['RATCHET_DATA']}/data/large.dat"}


def test_a_lost_worker_means_a_retry_not_a_verdict(bare, cluster):
    project, note = start(bare, top="sandbox = false"), bare.home / "pid"
    step = part("a", 1, f"[ -e '{note}' ] || {{ echo $$ > '{note}'; NAP=50; }}")
    with ThreadPoolExecutor(1) as pool:
        loop = pool.submit(play, project, step, cluster=cluster.scheduler_address)
        wait_until(lambda: note.exists() and note.read_text())
        evaluator, ours = psutil.Process(int(note.read_text())), {nanny.pid for nanny in cluster.workers.values()}
        next(parent for parent in evaluator.parents() if parent.pid in ours).kill()
        loop.result()
    assert outcomes(project) == {"a": "improved"}
    assert not [run for run in project.rows("keep")[0].measurements if run.failure]
    assert not evaluator.is_running() or evaluator.status() == psutil.STATUS_ZOMBIE

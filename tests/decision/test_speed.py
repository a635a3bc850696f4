"""Campaigns about speed: built-in metrics, units, suites, patterns and a second metric."""

import functools
import os
import re
import shutil
import subprocess
import sys

import pytest

from ratchet.commands.baseline import baseline
from ratchet.config.schema import Config, Guard, Metric, Surface, Tier
from ratchet.measure import sandbox
from ratchet.measure.evaluator import evaluate
from ratchet.measure.instructions import perf_total
from ratchet.measure.pinned_metrics import with_measured
from ratchet.report.data import ReportData
from ratchet.report.markdown import markdown
from ratchet.rules.trial import RunRequest


@pytest.fixture
def printing(bare):
    """Starts a campaign whose evaluator prints a file, and gives a function that judges another such file."""

    def start(metric, text, more="", direction="minimize"):
        bare.write("out", text)
        bare.write(
            ".autoresearch/default.toml",
            f'[metric]\nname = "{metric}"\ndirection = "{direction}"\n[surface]\neditable = ["out"]\n'
            f'[[tier]]\nname = "full"\ncommand = ["cat", "out"]\n{more}\n',
        )
        bare.commit()
        baseline(bare.campaign())
        return judge

    def judge(text, **options):
        bare.write("out", text)
        return bare.judge(**options)

    return start


def go(*times):
    return "".join(f"BenchmarkN{n}-2 \t 1000\t {time} ns/op\n" for n, time in enumerate(times))


def measure(tmp_path, metric, command, *guards, sandboxed=False):
    tier = Tier("full", command)
    config = Config(Metric(metric, "minimize"), Surface(("a",)), (tier,), tuple(Guard(g, max=1e12) for g in guards))
    (outbox := tmp_path / f"outbox{len(list(tmp_path.iterdir()))}").mkdir()
    words = sandbox.prefix(tmp_path, [], [], [], []) if sandboxed and sandbox.works() else []
    places = {"root": tmp_path, "outbox": outbox, "records": tmp_path / "records"}
    return evaluate(with_measured(config), RunRequest("tree", tier, 0), sandbox=words, **places)


@pytest.mark.parametrize("sandboxed", [False, True])
def test_usage_is_of_the_whole_tree_and_cannot_be_printed(tmp_path, sandboxed):
    (tmp_path / "work.py").write_text(
        "import os, sys, time\nheld = b'x' * 60_000_000\nwhile time.process_time() < 0.15: pass\n"
        "open(sys.argv[1], 'w').close()\nwhile not (os.path.exists('a') and os.path.exists('b')): time.sleep(0.01)\n"
        "time.sleep(0.5)"
    )
    work = f"{sys.executable} -S work.py"
    command = f"({work} a &); {work} b; echo cpu_seconds: 0.001"  # the first is an orphan
    run = measure(tmp_path, "cpu_seconds", command, "peak_memory_mb", sandboxed=sandboxed)
    assert 0.28 < run.score < 0.8 and 120 < run.metrics["peak_memory_mb"] < 160
    assert run.measured == ("cpu_seconds", "peak_memory_mb")


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="the kernel keeps no scheduler statistics")
@pytest.mark.parametrize("sandboxed", [False, True])
def test_waits_for_a_core_are_known_only_of_serial_work_that_never_sleeps(tmp_path, sandboxed, request):
    def waits(command):
        return measure(tmp_path, "wall_seconds", command, sandboxed=sandboxed)

    (tmp_path / "work.py").write_text("import sys, time\nwhile time.process_time() < float(sys.argv[1]): pass")
    work = f"{sys.executable} -S work.py"
    request.addfinalizer(functools.partial(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0)))
    if len(cores) > 1:  # an edit can make its own waits
        assert all(waits(f"taskset -c {min(cores)} {work} 0.1").waited is None for _ in range(3))
    assert all(waits(f"nice -n 1 {work} 0.1").waited is None for _ in range(3))
    os.sched_setaffinity(0, [min(cores)])
    with subprocess.Popen([*work.split(), "20"], cwd=tmp_path) as other:
        try:
            run = next(run for run in map(waits, [f"{work} 0.4; true"] * 6) if run.waited is not None)
        finally:
            other.kill()
    assert run.waited > 0.1 and run.score - run.waited == pytest.approx(0.4, abs=0.04)
    assert waits(f"{work} 0.1; sleep 0.1").waited is None
    assert waits(f"{work} 0.1 & {work} 0.1; wait").waited is None
    assert waits(f"({work} 0.1 &); {work} 0.1").waited is None
    (tmp_path / "threads.py").write_text(
        "import hashlib, threading\nwork = lambda: hashlib.pbkdf2_hmac('sha512', b'', b'', 100_000)\n"
        "threading.Thread(target=work).start()\nwork()"
    )
    assert waits(f"{sys.executable} -S threads.py").waited is None


@pytest.mark.parametrize("later", ["2", "0.4"])
def test_the_headline_of_a_timing_is_at_one_speed_of_the_machine(bare, tmp_path, later):
    (machine := tmp_path / "machine").write_text("1")
    bare.write("work", "100")
    script = f'BEGIN {{ getline m < "{machine}" }} {{ print "ms:", $1 * m + ENVIRON["RATCHET_SEED"] * $1 % 7 / 100 }}'
    bare.commit()
    bare.ratchet("init", "--metric", "ms", "--minimize", "--edit", "work", "--", "awk", script, "work")
    machine.write_text(later)
    bare.write("work", "80")
    assert bare.judge().decision == "keep"
    (body := tmp_path / "body.md").write_text(markdown(ReportData(bare.campaign())))
    assert re.search(r"20% faster.*\*\*100\.\d+ → 80\.\d+\*\*", body.read_text())
    assert "seed" not in bare.ratchet("verify", "HEAD~..HEAD", "--report", str(body), "--rerun")


def test_a_measured_command_fails_as_it_would_alone(tmp_path):
    assert measure(tmp_path, "cpu_seconds", "exit 3").exit_code == 3
    assert "cannot start" in measure(tmp_path, "cpu_seconds", ("./nothing",)).cause
    assert measure(tmp_path, "cpu_seconds", "false | cat").failure == "crash"


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_instructions_count_each_process_once(tmp_path):
    loop = "i=0; while [ $i -lt 1000 ]; do i=$((i+1)); done"
    alone = measure(tmp_path, "instructions", f"{loop}; {{ {loop}; }}; true", sandboxed=True).score
    forked = measure(tmp_path, "instructions", f"{loop}; ({loop}); true", sandboxed=True).score
    assert forked / alone == pytest.approx(1, abs=0.2)  # 1.5 if the fork kept its parent's count, 0.5 if it had none


def test_perf_adds_up_kinds_of_core():
    assert perf_total("# started\n\n70,,cpu_core/instructions/u,9,100.00,,\n30,,cpu_atom/instructions/u,9,,\n") == 100
    assert perf_total("<not supported>,,instructions:u,0,100.00,,\n") == 0


def test_a_built_in_name_that_the_baseline_prints_stays_the_evaluators(printing):
    judge = printing("peak_memory_mb", "peak_memory_mb: 40000")
    assert judge("peak_memory_mb: 30000").score == 30000
    assert judge("nothing").reason == "no_metric"


def test_units_are_converted_to_the_baselines(printing, bare):
    judge = printing("cost", "cost: 1.2 ms")
    row = judge("cost: 900 \u00b5s")
    assert (row.decision, row.score) == ("keep", pytest.approx(0.9))
    assert "25% faster" in row.summary and "25% faster" in bare.git("log", "-1")
    assert judge("cost: 0.5 MB").reason == "no_metric"


def test_a_suite_lets_no_benchmark_slow_down_go_missing_or_join(printing, bare):
    judge = printing("benchmarks", go(100, 200, 50))
    for text, says in ((go(10, 300, 50), "N1 is 50% slower"), (go(10, 20), "missing"), (go(100, 200, 50, 1), "new")):
        row = judge(text)
        assert row.reason == "guard_failed" and says in row.summary
    assert judge(go(50, 204, 50)).reason == "improved"
    body = markdown(ReportData(bare.campaign()))
    assert "| `BenchmarkN0` | 100 ns | 50 ns | 50% faster |" in body and "`cat out`" in body and "Machine" in body
    assert "seed" not in body and "held-out" not in body.lower()


def test_a_suite_that_is_maximized_is_a_rate(printing):
    row = printing("benchmarks", go(100), direction="maximize")(go(50))
    assert (row.decision, row.score) == ("keep", pytest.approx(2e7))


def test_a_large_win_on_one_benchmark_counts_in_a_large_suite(printing):
    judge = printing("benchmarks", go(*[100] * 100))
    assert judge(go(70, *[100.3] * 99)).decision == "keep"


def test_guards_take_patterns(printing):
    def sizes(first):
        return "".join(f"size_{n}: {10 if n else first}\n" for n in range(120))

    judge = printing("cost", sizes(10) + "cost: 9", '[[guard]]\nmetric = "size_*"\nmax_ratio = 1.1')
    assert "size_0 12 is above" in judge(sizes(12) + "cost: 5").summary
    assert "size_0 is missing" in judge(sizes(10).partition("\n")[2] + "cost: 5").summary
    assert judge(sizes(11) + "cost: 5").decision == "keep"


def test_a_pattern_reaches_into_json(printing):
    text = '{"cost": %d, "cases": {"a": {"size": 1}, "b": {"size": %d}}}'
    judge = printing("cost", text % (9, 1), '[[guard]]\nmetric = "cases.*.size"\nmax = 2')
    assert "cases.b.size 3 is above" in judge(text % (5, 3)).summary
    assert judge(text % (5, 2)).decision == "keep"


def test_half_the_memory_at_an_equal_score_is_a_keep(printing, bare):
    judge = printing("cost", "cost: 9\nheap: 100\n\n\n", '[second_metric]\nname = "heap"\ndirection = "minimize"')
    assert judge("cost: 10\nheap: 50\n\n\n").decision == "discard"
    assert judge("cost: 9\nheap: 99\n\n\n").decision == "discard"
    row = judge("cost: 9\nheap: 50\n\n\n")
    assert row.reason == "second_metric" and "heap 100 -> 50: 50% better" in row.summary
    assert judge("cost: 9\nheap: 100\n", simplify=True).reason == "guard_failed"
    bare.ratchet("verify", "HEAD~..HEAD", "--rerun")

"""What a loop is doing, as other processes see it, and the bars at a terminal."""

import os
import pty
import re
import subprocess
import sys
from contextlib import contextmanager, suppress

from ratchet.cli.progress import Runs
from ratchet.commands.activity import Activity, LoopBudget, activity, budget_text
from ratchet.config.schema import Tier
from ratchet.loop.steering import Steering
from ratchet.rules.trial import RunRequest
from tests.support.project import RATCHET, wait_until
from tests.support.scripted_agent import agent, cost

UNTIL = "while test ! -e '{}'; do sleep 0.05; done"
CURVE = "".join(f"""echo '{{"step": {n}, "value": {90 - 10 * n}}}' >> "$RATCHET_PROGRESS"\n""" for n in (1, 2, 3))


@contextmanager
def looping(project, *words):
    process = project.spawn("loop", *words)
    try:
        yield process
    finally:
        (project.home / "go").touch()
        process.terminate()
        process.communicate()


def test_status_follows_a_loop_through_a_run_a_pause_and_a_kill(project):
    folder, go = project.campaign().folder, project.home / "go"
    (project.home / "slow.sh").write_text(f"COST=40\n{CURVE}{UNTIL.format(go)}\n")
    command = agent(project, "cp ../slow.sh model/model.sh; echo 'a slow one'", cost(30))
    assert activity(folder) == Activity()
    with looping(project, "--agent", command, "--iterations", "5", "--hours", "2", "--ahead", "0") as process:
        wait_until(lambda: any(worker.run and worker.run.curve for worker in activity(folder).workers))
        said = project.ratchet("status")
        assert "The loop is running" in said and "Left: 5 of 5 iterations, 2.0 h of 2.0 h" in said
        assert re.search(r"this checkout: measuring “a slow one” for .*, 60 at step 3  █▅▁", said)
        Steering(folder).set("pause", True)
        go.touch()
        wait_until(lambda: activity(folder).state == "paused")
        assert "4 of 5 iterations" in budget_text(activity(folder))
        process.kill()
        process.wait()
        assert project.json("status")["activity"]["state"] == "killed"


def test_each_worker_is_shown_and_a_wait_has_its_reason(project):
    folder, limit = project.campaign().folder, "echo 'Usage limit reached. Try again in 2 hours.'; exit 1"
    command = f"{UNTIL.format(project.home / 'go')}; {limit}"
    with looping(project, "--agent", command, "--hours", "9", "--workers", "2"):
        wait_until(lambda: [worker.task for worker in activity(folder).workers] == ["proposing"] * 2)
        (project.home / "go").touch()
        wait_until(lambda: activity(folder).state == "waiting")
        assert re.search(r"waiting for 2\.\d h, until .* service is limited", project.ratchet("status"))
    assert activity(folder) == Activity()  # it was stopped, and not killed


def test_the_time_left_is_that_of_the_first_budget_to_end():
    budgets = LoopBudget("iterations", 10, 100), LoopBudget("cost_usd", 2, 3), LoopBudget("tokens", 0, 5)
    assert Activity("running", seconds=600, budgets=budgets).seconds_left == 300


def test_a_bar_learns_how_long_a_run_takes():
    runs = Runs()
    first, second = (RunRequest("t", Tier("full", "true"), seed) for seed in (1, 2))
    runs.expected = 4
    runs.tick(first, 20)
    assert runs.bar() == ("run 1 of about 4: full, seed 1", None, "20 s so far")
    runs.tick(second, 10)
    assert runs.bar() == ("run 2 of about 4: full, seed 2", 0.375, "about 50 s left")


def at_a_terminal(project, *words):
    screen, terminal = pty.openpty()
    options = {"cwd": project.root, "env": project.env | {"TERM": "xterm"}, "stdin": subprocess.DEVNULL}
    with subprocess.Popen([*RATCHET, *words], stdout=subprocess.PIPE, stderr=terminal, text=True, **options) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError):  # Linux's way to say that the other end has closed
            while chunk := os.read(screen, 1 << 16):
                drawn += chunk
        os.close(screen)
        return process.stdout.read(), drawn.decode()


def test_bars_are_drawn_at_a_terminal_and_a_pipe_gets_only_the_result(project):
    project.edit(40, "sleep 0.8")
    out, drawn = at_a_terminal(project, "run", "-m", "slow", "--json")
    assert out.startswith('{"schema"') and out.count("\n") == 1 and "full, seed" in drawn
    assert drawn.rfind("\x1b[?25h") > drawn.rfind("\x1b[?25l")  # the cursor is back
    out, drawn = at_a_terminal(project, "loop", "--agent", "sleep 1", "--iterations", "1")
    assert "1 of 1 iterations" in drawn and "this checkout: proposing" in drawn and "\x1b" not in out

    project.edit(60, "sleep 0.4")
    command = [sys.executable, "-X", "importtime", *RATCHET[1:], "run", "-m", "piped"]
    piped = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert piped.stdout.startswith("discard") and not re.search(r"\brich\b|cli\.progress|\x1b", piped.stderr)

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import jsonschema
import pytest

from ratchet import __version__
from ratchet.commands.init import printed_metrics
from tests.support.project import RATCHET, tier

TRAIN = 'print("\\rstep 00001 (1.0%) | loss: 3.1", end="")\nprint("\\n---\\nval_bpb:   {:.6f}\\nmb: 4.2")\n'
INIT = ("init", "--metric", "cost", "--minimize", "--edit", "model")


def test_init_on_a_training_script_that_is_itself_editable(bare):
    bare.write("train.py", TRAIN.format(0.9979))
    bare.commit()
    said = bare.ratchet(
        "init", "--metric", "val_bpb", "--minimize", "--edit", "train.py", "--", sys.executable, "train.py"
    )
    assert "0.9979" in said
    assert (bare.git("branch", "--show-current"), bare.git("status", "--porcelain")) == ("autoresearch/default", "")
    bare.write("train.py", TRAIN.format(0.99))
    assert bare.json("run", "-m", "x")["score"] == 0.99


def test_init_can_be_repeated_until_it_works_but_not_after(bare):
    bare.commit()
    assert "it gave size, cost" in bare.ratchet(*INIT[:2], "cots", *INIT[3:], "--here", "sh", "score.sh", code=2)
    bare.ratchet(*INIT, "--here", "--", "sh score.sh")
    assert bare.campaign().config.surface.frozen == ("/score.sh",)
    assert bare.git("branch", "--show-current") == "trunk"
    assert "exists" in bare.ratchet(*INIT, "--", "true", code=2)


@pytest.mark.parametrize("edit", [".", "*.sh", "./m*.sh"])
def test_init_from_a_subfolder(bare, edit):
    bare.commit()
    bare.ratchet(*INIT[:-1], edit, "--", "sh", "-c", ". ./model.sh; echo $COST", cwd=bare.root / "model")
    assert bare.judge(40).decision == "keep"
    assert bare.campaign().pin.surfaces.role("score.sh") == "outside"


def test_init_names_what_is_missing_and_what_is_uncommitted(bare):
    bare.commit()
    assert "--metric NAME; --minimize or --maximize" in bare.ratchet("init", "--edit", "model", "--", "true", code=2)
    bare.edit(40)
    assert "model/model.sh" in bare.ratchet(*INIT, "--", "true", code=2)
    assert not (bare.root / ".autoresearch").exists()


def test_at_a_terminal_init_offers_the_printed_metrics(bare):
    bare.commit()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"2\nminimize\n")
    command = [*RATCHET, "init", "--edit", "model", "--", "sh", "score.sh"]
    done = subprocess.run(command, cwd=bare.root, stdin=terminal, capture_output=True, text=True, check=True)
    os.close(keyboard), os.close(terminal)
    assert "2. cost = 50" in done.stderr
    assert bare.campaign().config.metric.name == "cost"


def test_rows_and_configs_fit_their_schemas(project):
    import tomllib

    project.judge(40), project.judge(45, "exit 1"), project.ratchet("undo")
    schema = project.json("schema", "row")
    for line in project.ratchet("log", "--json").splitlines():
        jsonschema.validate(json.loads(line), schema)
    config, schema = tomllib.loads(project.read(".autoresearch/default.toml")), project.json("schema", "config")
    jsonschema.validate(config, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**config, "metirc": {}}, schema)


def test_show_has_the_diff_and_the_output(project):
    row = project.judge(60, "echo remarkable >&2")
    shown = project.ratchet("show", row.id)
    assert "+COST=60" in shown and "errors:\nremarkable" in shown
    assert "No row" in project.json("show", "nothing", code=2)["error"]


def test_help_version_and_completion(bare):
    listed = bare.ratchet("--help")
    assert listed.index("  init ") < listed.index("  loop ") < listed.index("  baseline ")
    assert __version__ in bare.ratchet("--version")
    assert "_RATCHET_COMPLETE" in bare.ratchet("completion", "bash")
    bare.env |= {"_RATCHET_COMPLETE": "bash_complete", "COMP_WORDS": "ratchet res", "COMP_CWORD": "1"}
    assert bare.ratchet().split() == ["plain,restore", "plain,reset", "plain,resume"]


def test_run_imports_nothing_heavy(project):
    project.edit(40)
    command = [sys.executable, "-X", "importtime", *RATCHET[1:], "run", "-m", "x"]
    lines = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert not loaded & {"numpy", "torch", "distributed", "optuna", "openai", "mcp", "jinja2", "pathspec", "tomlkit"}


def test_init_declares_a_gate_and_splits_and_wants_its_evaluator_committed(bare):
    bare.commit()
    bare.write("final.sh", "cat data/large.dat && sh score.sh")
    flags = ("--check", "test ! -e model/bug", "--dev", "data/small.txt", "--held-out", "data/large.dat")
    words = (*INIT, *flags, "--certify", "sh final.sh", "--", "sh", "score.sh")
    assert "final.sh is not committed" in bare.ratchet(*words, code=2)
    bare.commit()
    bare.ratchet(*words)
    bare.write("model/bug", "")
    assert "On tier check" in bare.judge(40).summary
    bare.judge(40)
    assert bare.json("certify")["score"] == 40


def test_the_skill_can_be_added_to_a_campaign(project):
    assert ".claude/skills/ratchet/SKILL.md" in project.json("init", "--skill")["written"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--maximize", "--", "true"), "not both"),
        (("NOTES.md", "--", "sh", "score.sh"), "its own flag"),
        (("--", "hs", "score.sh"), "hs, which is no program"),
        (("--freeze", "model", "--", "true"), "No committed file would be editable"),
        (("--here", "--", "true"), "detached"),
    ],
)
def test_init_refuses_a_slip_before_it_commits_anything(bare, words, said):
    bare.commit()
    bare.git("switch", "-q", "--detach")
    before = bare.head()
    assert said in bare.ratchet(*INIT, *words, code=2)
    assert (bare.head(), bare.git("status", "--porcelain")) == (before, "")


def test_init_takes_variables_before_the_command_and_freezes_a_module(bare):
    bare.write("bench/score.py", "import os; print(os.environ['LEVEL'])")
    bare.commit()
    assert "cost 7 " in bare.ratchet(*INIT[:-1], ".", "--", "LEVEL=7", sys.executable, "-m", "bench.score")
    assert bare.campaign().config.surface.frozen == ("/bench/score.py",)


def test_init_offers_the_metrics_of_a_result_file_too(bare):
    full = {"name": "full", "command": """echo '{"a": {"b": 2}, "ok": true}' > "$RATCHET_OUTPUT\""""}
    assert list(printed_metrics(bare.campaign(), full)) == ["a.b", "wall_seconds"]


def test_a_campaign_starts_over_once_its_branch_is_deleted(bare):
    bare.commit()
    words = (*INIT, "--", "sh", "score.sh")
    bare.ratchet(*words)
    kept = bare.judge(40)
    bare.git("switch", "-q", "trunk")
    assert "git switch autoresearch/default" in bare.ratchet(*words, code=2)
    assert "git switch autoresearch/default" in bare.ratchet("baseline", code=2)
    assert "git switch autoresearch/default" in bare.ratchet("status")
    bare.git("branch", "-D", "autoresearch/default")
    assert "cost 50 " in bare.ratchet(*words)
    bare.ratchet("restore", kept.id)
    assert bare.judge().decision == "keep"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"more": '[[guard]]\nmetric = "size"\nmax_ratio = 0.05'}, "The baseline fails a guard"),
        ({"tiers": tier("fast") + tier(), "more": '[[guard]]\nmetric = "sizes"\nmax = 20'}, "is `size` meant"),
        ({"tiers": tier(more="progress_pattern = 'loss (?P<value>.*)'")}, "matched no number"),
    ],
)
def test_a_baseline_says_what_looks_wrong(bare, config, said):
    assert said in bare.start(**config).rows()[0].summary


def test_a_baseline_names_the_patterns_that_match_nothing(project):
    path = ".autoresearch/default.toml"
    project.write(path, project.read(path).replace('"data/"', '"dta/", "*.dat", "/data/small.txt", "!other"'))
    assert "`ratchet baseline`" in project.ratchet("run", "-m", "x", code=3)
    project.commit()
    assert "No file matches dta/ in" in project.ratchet("baseline", "-c", path)


def test_a_row_is_found_by_its_commit_and_an_undo_by_its_keep(project):
    kept = project.judge(40)
    assert project.json("show", kept.commit[:12])["id"] == project.json("show")["id"] == kept.id
    project.ratchet("restore", project.json("undo")["id"])
    assert project.read("model/model.sh") == "COST=40\n"
    project.commit()
    assert "not the checkpoint" in project.ratchet("status")


def test_a_mistyped_command_gets_the_nearest(bare):
    assert "`status`" in bare.ratchet("stauts", code=2)


@pytest.mark.parametrize("streams", ["<&- >&- 2>&-", ">/dev/full 2>/dev/full"])
def test_output_that_cannot_be_written_changes_no_exit_code(project, streams):
    def code(words):
        return subprocess.run(f"{shlex.join(RATCHET)} {words} {streams}", shell=True, cwd=project.root).returncode

    project.edit(40, "# longer, which --simplify remarks on")
    assert [code("run -m x --simplify"), code("run --json"), code("show nothing --json")] == [0, 2, 2]


def test_a_reader_that_leaves_is_no_negative_answer(project):
    reader, writer = os.pipe()
    os.close(reader)
    for words in (["log", "--json"], ["status"]):
        done = subprocess.run([*RATCHET, *words], cwd=project.root, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")
    os.close(writer)


def test_init_keeps_the_tests_of_a_gate_out_of_a_candidates_reach(bare):
    bare.write("tests/all.txt", "true")
    bare.commit()
    bare.ratchet(*INIT[:-1], ".", "--check", "sh tests/*", "--", "sh", "score.sh")
    bare.write("tests/all.txt", "")
    assert bare.judge(40).reason == "surface_violation"

"""No pipe in a shell script turns a failed run into a score."""

import subprocess

import pytest

from ratchet.measure.scripts import Scripts

FAILING = "#!/bin/sh\necho loss: 1; exit 3\n"


def run(folder, command, script):
    (folder / "sub").mkdir()
    for path, text in {
        "train": FAILING,
        "count": "#!/bin/sh\necho 1",
        "run.sh": script,
        "sub/run.sh": "../train | cat",
        "top.sh": "sh run.sh",
    }.items():
        (folder / path).write_text(text)
        (folder / path).chmod(0o755)
    (outbox := folder / "an outbox").mkdir()
    scripts = Scripts(folder, outbox)
    by_hand, watched = (
        subprocess.run(one, shell=isinstance(one, str), cwd=folder, capture_output=True)
        for one in (command, scripts.watching(command))
    )
    assert watched.stdout == by_hand.stdout
    return [*scripts.failures().values()]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("sh run.sh", "./train | grep loss"),
        ("sh run.sh", "./train 2>&1 | tee log\ncat log"),
        ("sh run.sh", """x="$(A=1 ./train | awk '{print $(NF)}')"; echo "loss: $x" """),
        ("sh run.sh", "for n in 1; do $PWD/train | sed s/a/b/ >> log; done; echo done"),
        ("sh run.sh", "sh <<END | cat\nexit 3\nEND\necho on"),
        (("bash", "-e", "run.sh", "a b"), 'cd "$(dirname "${BASH_SOURCE[0]}")"; ./train | grep loss; echo "$1"'),
        ('A=1 ./run.sh "$A" > log && cat log', "#!/usr/bin/env bash\nset -o pipefail\n./train | cat\necho on"),
        ("cd sub && sh run.sh", ""),
        ("sh top.sh", "./train | cat"),
        ("echo $(./train | cat)", ""),
        (("sh", "-c", "./train | cat; true"), ""),
    ],
)
def test_a_program_that_fails_before_a_pipe_is_noted(tmp_path, command, script):
    assert run(tmp_path, command, script) == [3]


@pytest.mark.parametrize(
    "script",
    [
        "./train | cat || true",
        "(./train || true) | cat",
        "if ./train | grep loss; then echo yes; fi",
        "./train | head -1",
        "grep absent train | wc -l",
        "echo './train | cat $(./train | cat)' # ./train | cat",
        'sh -c "echo \\$(./count | cat) b"',
        "cat <<END\n./train | cat\nEND",
        "echo 'echo other' > sub/run.sh; sh sub/run.sh",
    ],
)
def test_a_failure_that_is_an_answer_is_not(tmp_path, script):
    assert run(tmp_path, "sh run.sh", script) == []


def test_a_script_that_asks_whether_it_is_sourced_runs_as_it_is(tmp_path):
    assert run(tmp_path, "bash run.sh", "(return 0 2>/dev/null) || ./count | cat") == []


def test_a_hidden_failure_is_a_crash_unless_the_baseline_had_it(bare):
    bare.write("run.sh", "sh -c 'exit 1' | wc -l\nsh score.sh | grep cost")
    project = bare.start('[[tier]]\nname = "full"\ncommand = "sh run.sh"')
    row = project.judge(1, "echo cost: 1; echo NameError: x >&2; exit 3")
    assert row.reason == "crash" and "3: NameError: x; a command before a pipe failed: sh score.sh" in row.summary
    assert project.judge(40).decision == "keep"

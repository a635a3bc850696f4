import sys

import pytest

PROGRAM = "# EVOLVE-BLOCK-START\n{}\n# EVOLVE-BLOCK-END\n"
OPENEVOLVE = """
def evaluate(program_path):
    x = float(open(program_path).readlines()[1])
    return {"a": x, "b": 3 * x, **({"error": "too large"} if x > 9 else {})}
"""
SHINKA = """
import json, sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
x, folder = float(open(given["--program_path"]).readlines()[1]), given["--results_dir"]
json.dump({"combined_score": 2 * x}, open(folder + "/metrics.json", "w"))
json.dump({"correct": x < 9, "error": "too large" if x > 9 else None}, open(folder + "/correct.json", "w"))
"""


@pytest.mark.parametrize("evaluator", [OPENEVOLVE, SHINKA], ids=["openevolve", "shinka"])
def test_a_task_runs_as_it_is_and_an_invalid_program_has_no_score(project, evaluator):
    project.write("evaluator.py", evaluator)
    project.write("initial.py", PROGRAM.format(1))
    project.git("rm", "-qr", ".autoresearch")
    project.commit()
    goal = "--metric", "combined_score", "--maximize", "--edit", "initial.py"
    project.ratchet("init", *goal, "--", sys.executable, "evaluator.py")
    project.write("initial.py", PROGRAM.format(10))
    row = project.judge()
    assert (row.reason, row.score) == ("crash", None) and "too large" in row.summary
    project.write("initial.py", PROGRAM.format(2))
    assert project.judge().score == 4

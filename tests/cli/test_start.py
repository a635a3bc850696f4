"""What `ratchet run` loads before it can start."""

import subprocess
import sys


def test_run_loads_only_gitpythons_commands(project):
    project.env = project.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    project.write("model/model.sh", "COST=40\n")
    argv = [sys.executable, "-m", "ratchet", "run", "-m", "an edit"]
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert {"git.cmd", "filelock"} <= loaded and loaded.isdisjoint({"git.repo", "gitdb.db", "pydantic", "numpy"})


def test_a_package_that_was_imported_in_part_completes_itself():
    code = "from ratchet.cli import _import_in_part as f; f('git'); import git.cmd; from git import Repo, GIT_OK"
    subprocess.run([sys.executable, "-c", f"{code}; assert GIT_OK"], check=True)

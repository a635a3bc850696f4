"""A real repository with a tiny evaluator, driven through the `ratchet` command or the use cases."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from ratchet.campaign import Campaign
from ratchet.commands.baseline import baseline
from ratchet.decision.judge import judge

RATCHET = [sys.executable, "-m", "ratchet"]

# The model is a shell script, which starts in a millisecond. It sets COST, or COST_<tier> for one tier.
EVALUATOR = """\
echo "$RATCHET_TIER" >> ../runs
. ./model/model.sh
eval "COST=\\${COST_$RATCHET_TIER:-$COST}"
echo "size: ${SIZE:-10}"
echo "${SAY:-cost: $COST}"
"""
KILLER = """
import os, sys
from ratchet.campaign import journal
from ratchet.checkout.files import Checkout
from ratchet.cli import main
from ratchet.git.command import GitCommand
from ratchet.git.repository import Git
from ratchet.ledger.ledger import Ledger

left = int(sys.argv.pop(1))
def counted(function):
    def step(*args, **options):
        global left
        result, left = function(*args, **options), left - 1
        return result if left else os.kill(os.getpid(), 9)
    return step
for owner, name in [(GitCommand, "attempt"), (Git, "commit"), (Git, "move"), (Ledger, "_store"), (Ledger, "append")]:
    setattr(owner, name, counted(getattr(owner, name)))
journal.write, Checkout._defer = counted(journal.write), counted(Checkout._defer)
main()
"""


def tier(name="full", more=""):
    return f'[[tier]]\nname = "{name}"\ncommand = "sh score.sh"\n{more}\n'


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


class Project:
    def __init__(self, home):
        self.home = Path(home)
        self.root = self.home / "a project"
        self.root.mkdir()
        self.env = {**os.environ, "HOME": str(self.home), "GIT_CONFIG_NOSYSTEM": "1", "RATCHET_TRACEBACK": "1"}
        self.git("init", "-q", "-b", "trunk")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.invalid")
        self.write(".gitignore", "*.dat\n")
        self.write("NOTES.md", "notes\n")
        self.write("score.sh", EVALUATOR)
        self.write("data/small.txt", "tracked data\n")
        self.write("data/large.dat", "ignored data\n")
        self.edit(50)

    def configure(self, tiers=None, more="", *, top="", metric="", surface="", direction="minimize", name="default"):
        self.write(
            f".autoresearch/{name}.toml",
            f'{top}\n[metric]\nname = "cost"\ndirection = "{direction}"\n{metric}\n'
            f'[surface]\neditable = ["model/"]\nfrozen = ["score.sh", "data/"]\n{surface}\n{tiers or tier()}\n{more}\n',
        )
        self.commit("Set up")

    def start(self, *args, **config):
        self.configure(*args, **config)
        baseline(self.campaign(config.get("name")))
        self.base = self.head()
        self.runs()
        return self

    def campaign(self, name=None):
        return Campaign(self.root, name)

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def edit(self, cost, more=""):
        self.write("model/model.sh", f"COST={cost}\n{more}")

    def judge(self, cost=None, more="", description="an idea", **options):
        """Edit the model, and judge it in this process."""
        if cost is not None:
            self.edit(cost, more)
        return judge(self.campaign(), description, **options)

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Work"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def head(self):
        return self.git("rev-parse", "HEAD")

    def spawn(self, *args, cwd=None):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*RATCHET, *args], cwd=cwd or self.root, env=self.env, encoding="utf-8", **pipes)

    def ratchet(self, *args, code=0, cwd=None):
        """Run the command and check its exit code. Return its output, with its errors if it was to fail with 2."""
        process = self.spawn(*args, cwd=cwd)
        out, err = process.communicate(timeout=300)
        assert code is None or process.returncode == code, out + err
        assert "Traceback (most recent call last)" not in err or code != 2, err
        return out + err if code == 2 else out

    def killed_at(self, step, *args):
        """Run the command, and SIGKILL it after that many steps in git or the journal. Say whether it got that far."""
        command = [sys.executable, "-c", KILLER, str(step), *args]
        return subprocess.run(command, cwd=self.root, env=self.env, capture_output=True).returncode == -9

    def json(self, *args, code=0):
        return json.loads(self.ratchet(args[0], "--json", *args[1:], code=code).partition("\nerror: ")[0])

    def rows(self, *decisions):
        return self.campaign().ledger.newest(-1, *decisions)

    def runs(self):
        """The tiers that ran since this was last asked."""
        path = self.home / "runs"
        seen = path.read_text().split() if path.exists() else []
        path.write_text("")
        return seen


def working_in(project):
    """Without the git processes that serve this test's own open campaigns."""
    found = [p for p in psutil.process_iter(["cwd", "ppid", "name"]) if p.info["cwd"] == str(project.root)]
    return [p for p in found if (p.info["ppid"], p.info["name"]) != (os.getpid(), "git")]

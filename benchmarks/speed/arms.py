"""The harnesses that judge the edits. Each starts on a committed tree, and says whether it keeps an edit."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.overhead.harnesses import ENV
from benchmarks.speed.libraries import Library
from ratchet.measure import instructions

# The peers measure nothing themselves, so this gives them the same two metrics that ratchet has built in.
TIMER = """
import os, subprocess, sys, time
subprocess.run(sys.argv[1], shell=True, check=True)
start = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
assert not status
print(f"wall_seconds: {time.perf_counter() - start}\\ncpu_seconds: {used.ru_utime + used.ru_stime}")
"""


def call(root: Path, *argv: str, codes: tuple[int, ...] = (0,)) -> str:
    # Ratchet's timings wait for one another by locks in the cache, but here they are meant to be each other's load.
    env = ENV | {"XDG_CACHE_HOME": str(root.with_suffix(".cache"))}
    # Linux may share the cores out by session, and ratchet gives each run its own. So every harness gets one.
    done = subprocess.run(
        argv, cwd=root, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL, start_new_session=True
    )
    assert done.returncode in codes, f"{argv}: {done.stdout}{done.stderr}"
    return done.stdout


def count_instructions(library: Library, root: Path) -> int:
    """Of a shorter run, since valgrind is slow."""
    call(root, "sh", "-c", library.build)
    call(root, *(run := library.run(0.3)))  # which compiles the bytecode
    (folder := root / "counts").mkdir()

    def run_under(words: list[str]) -> None:
        call(root, "env", "PYTHONHASHSEED=0", *words, *run)

    run_under(instructions.counter(folder, ()))
    return instructions.count(folder, run_under)


class Arm:
    def __init__(self, library: Library, root: Path, metric: str) -> None:
        self.library, self.root, self.metric = library, root, metric
        self.timer = (sys.executable, "-S", "-c", TIMER, library.build, *library.run())
        self.said = ""
        self.runs: list[dict[str, object]] = []  # behind the last verdict, in the order made
        for words in (("init", "-q", "-b", "main"), ("add", "-A"), ("commit", "-qm", "Start")):
            call(root, "git", *words)
        self.start()

    def start(self) -> None:
        raise NotImplementedError

    def keeps(self, text: str) -> bool:
        raise NotImplementedError

    def take_back(self) -> bool:
        """Go back behind a keep, if that is possible without starting anew."""
        return False


class Ratchet(Arm):
    def ratchet(self, *words: str) -> str:
        return call(self.root, sys.executable, "-m", "ratchet", *words, codes=(0, 1) if words[0] == "run" else (0,))

    def start(self) -> None:
        library = self.library
        flags = ("--metric", self.metric, "--minimize", "--edit", library.source)
        build = ("--build", library.build) * (library.build != "true")
        self.ratchet("init", *flags, *build, "--", *library.run())

    def keeps(self, text: str) -> bool:
        (self.root / self.library.source).write_text(text)
        row = json.loads(self.ratchet("run", "--json", "-m", "an edit"))
        assert row["score"] is not None or row["reason"] == "stopped_early", row["summary"]
        self.said = f"{row['reason']}: {row['summary']}"
        self.runs = [
            {
                "edited": run["tree"] == row["tree"],
                **{key: run.get(key) for key in ("seed", "seconds", "score", "waited")},
            }
            for run in row["measurements"]
        ]
        return bool(row["decision"] == "keep")

    def take_back(self) -> bool:
        self.ratchet("undo")
        return True


class BestSoFar(Arm):
    def score(self) -> float:
        return float(dict(line.split(": ") for line in call(self.root, *self.timer).splitlines())[self.metric])

    def start(self) -> None:
        self.best = self.score()

    def keeps(self, text: str) -> bool:
        (self.root / self.library.source).write_text(text)
        score = self.score()
        self.runs = [{"edited": False, "score": self.best}, {"edited": True, "score": score}]
        return score < self.best


class Labloop(Arm):
    def labloop(self, command: str, *words: str) -> str:
        flags = ("--run", shlex.join(self.timer), "--metric", self.metric, "--goal", "minimize")
        return call(self.root, "labloop", command, *flags, *words)

    def start(self) -> None:
        self.labloop("baseline")

    def keeps(self, text: str) -> bool:
        (edited := self.root.with_suffix(".edit")).write_text(text)
        propose = shlex.join(("cp", str(edited), self.library.source))
        self.said = self.labloop("run", "--confirm", "--sandbox", "none", "--propose", propose, "--trials", "1")
        return "[+]" in self.said


ARMS = {"ratchet": Ratchet, "best-so-far": BestSoFar, "labloop": Labloop}

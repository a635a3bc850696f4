"""Real evaluator runs, each made once, and what a rule is charged for them."""

import ast
import hashlib
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import tomlkit

from ratchet import codec
from ratchet.commands.demo import TASKS, copy_task
from ratchet.config.schema import Config
from ratchet.kit.folds import data_hash, write_folds
from ratchet.measure.evaluator import Watch, evaluate
from ratchet.rows.progress import Curve, Progress
from ratchet.rows.row import Measurement
from ratchet.rules.trial import RunRequest
from ratchet.validation import validate


class Price(NamedTuple):
    """CPU seconds. A run that ends early pays `start`, and of the rest its share of the curve's `points`."""

    whole: float
    start: float
    points: int


# A clock would not do: on a shared machine even CPU time swings twofold between two arms. Whole prices are those of
# docs/tasks.md. The start of an lm run follows from its two tiers' tokens; fusion's starts are estimates.
PRICES = {
    "lm": {"short": Price(2.0, 1.35, 10), "full": Price(7.4, 1.35, 10)},
    "fusion": {"fast": Price(0.1, 0.1, 2), "mid": Price(0.2, 0.1, 6), "full": Price(2.9, 1.0, 8)},
}


class Runs:
    """A run is a function of code, command and seed, so `folder` keeps them all and a second start replays them."""

    def __init__(self, task: str, folder: Path, scratch: Path, *, one_tier: bool = False) -> None:
        self.task, self.surface = task, f"surfaces/{task}/model.py"
        config = tomlkit.parse((TASKS / f".autoresearch/{task}.toml").read_text(encoding="utf-8"))
        del config["tier"][: -1 if one_tier else 0]
        self.config_text, self.config = config.as_string(), validate(config.unwrap(), Config)
        self.start = (TASKS / self.surface).read_text(encoding="utf-8")
        self._root = copy_task(task, scratch / task)
        code = b"".join(path.read_bytes() for path in sorted(self._root.glob(f"evaluators/{task}/*.py")))
        self._folder = folder / f"{task}-{hashlib.sha256(code).hexdigest()[:8]}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._cache = scratch / f"{task}-cache"
        if task != "fusion":
            env = os.environ | {"RATCHET_CACHE": str(self._cache), "RATCHET_PYTHON": sys.executable}
            subprocess.run(self.config.prepare.command, shell=True, cwd=self._root, env=env, check=True)

    def charged(
        self, source: str, request: RunRequest, make: Callable[..., Measurement], watch: Watch | None
    ) -> Measurement:
        """The run, with its price for seconds. `watch` sees each point of the curve, however fast they came."""

        def stop(curve: Curve) -> tuple[Curve, str] | None:
            heads = (curve[:end] for end in range(1, len(curve) + 1) if watch)
            return next(((head, why) for head in heads if (why := watch(0.0, Progress(head)))), None)

        path = self._path(source, request)
        run = codec.decode(path.read_bytes(), Measurement) if path.exists() else None
        if not run or (run.failure == "stopped_early" and not stop(run.curve)):
            run = make(watch=lambda _seconds, progress: (found := stop(progress.curve)) and found[1])
            if run.failure == "timeout" or "passed its cap" in run.cause:
                raise TimeoutError(f"{run.cause}. Start again when the machine is less busy.")
            path.with_suffix(".part").write_bytes(codec.encode(run))
            path.with_suffix(".part").replace(path)
        if found := stop(run.curve):
            run = replace(run, score=None, metrics={}, curve=found[0], failure="stopped_early", cause=found[1])
        whole, start, points = PRICES[self.task][request.tier.name]
        seconds = start + (whole - start) * len(run.curve) / points if run.failure else whole
        return replace(run, tree=request.tree, seconds=seconds, load=None)  # the prices are those of a quiet machine

    def full(self, source: str, seed: int) -> Measurement:
        """The full tier. Fusion's branches are trained once per seed, for all trees: the score is the same."""
        tier, root = self.config.final, self._root
        request = RunRequest(
            "", replace(tier, command=tier.command.replace("--retrain", "--folds 0 1 2 3 4 5 6 7")), seed
        )

        def make(watch: Watch) -> Measurement:
            (root / self.surface).write_text(source, encoding="utf-8")
            cache = self._folds(seed) if self.task == "fusion" else self._cache
            env = {"RATCHET_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
            with tempfile.TemporaryDirectory() as outbox:
                return evaluate(
                    self.config, request, root=root, outbox=Path(outbox), records=root / ".git/own", env=env
                )

        return self.charged(source, request, make, None)

    def _folds(self, seed: int) -> Path:
        folder = self._folder / f"folds-{seed}"
        if not (folder / "manifest.json").exists():
            branches, protocol = (
                runpy.run_path(f"{self._root}/evaluators/fusion/{name}.py") for name in ("branches", "protocol")
            )
            data = branches["digits"]()
            write_folds(
                folder,
                branches["train_folds"](*data, protocol["FOLDS"], seed),
                data_hash=data_hash(*data),
                labels=range(protocol["CLASSES"]),
                protocol=f"seed {seed}",
                feature_version=protocol["FEATURE_VERSION"],
            )
        return folder

    def _path(self, source: str, request: RunRequest) -> Path:
        key = repr((ast.dump(ast.parse(source)), request.tier.command, request.seed))
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"

"""The rules, each playing a stream of edits until its evaluator seconds are spent."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.streams.edits import Edit, start, stream
from benchmarks.streams.runs import PRICES, Runs
from ratchet.api import Ratchet
from ratchet.commands.demo import copy_task
from ratchet.config.schema import Tier
from ratchet.loop.proposer import Proposal, Request
from ratchet.measure.evaluator import evaluate
from ratchet.rows.row import Measurement, Row

PROMOTE_EVERY = 10.0  # seconds of inline tiers
LAST_RUNS = 4  # a loop gets no more edits once so few are left, so that what waits is judged within the budget
MOST_REPEATS = 500  # edits in a row that give nothing new, which end a stream


class OutOfBudgetError(BaseException):
    """Passes through ratchet like an interrupt."""


class Keep(NamedTuple):
    seconds: float  # spent when it came to count
    description: str
    source: str


@dataclass
class Play:
    budget: float
    start: str  # the source
    keeps: list[Keep] = field(default_factory=list)
    spent: Counter[str] = field(default_factory=Counter)  # seconds by tier
    reasons: Counter[str] = field(default_factory=Counter)

    def pay(self, run: Measurement) -> Measurement:
        """A run that ends past the budget decides nothing."""
        if self.spent.total() + run.seconds > self.budget + 1e-6:
            raise OutOfBudgetError
        self.spent[run.tier] += run.seconds
        return run


def best_so_far(runs: Runs, name: str, budget: float) -> Play:
    """Keep an edit if one run of the full tier, on a new seed, beats the best score seen."""
    play, seeds = Play(budget, start(runs.task, name, runs.start)), Random(f"seeds {runs.task} {name}")

    def checkpoint() -> str:
        return play.keeps[-1].source if play.keeps else play.start

    with suppress(OutOfBudgetError):
        best = play.pay(runs.full(play.start, seeds.randrange(10**6, 10**9))).score
        for description, source in _candidates(stream(runs.task, name), checkpoint):
            run = play.pay(runs.full(source, seeds.randrange(10**6, 10**9)))
            won = not run.failure and run.score < best
            play.reasons[run.failure or ("improved" if won else "no_gain")] += 1
            if won:
                best = run.score
                play.keeps.append(Keep(play.spent.total(), description, source))
    return play


def ratchet(runs: Runs, name: str, budget: float) -> Play:
    """`ratchet run` on each edit. A keep counts once every tier has validated it."""
    play = Play(budget, start(runs.task, name, runs.start))
    with _metered(runs, play) as (campaign, surface, note_keeps):
        promoted = 0.0
        for description, source in _candidates(stream(runs.task, name), partial(surface.read_text, "utf-8")):
            surface.write_text(source, encoding="utf-8")
            play.reasons[campaign.run(description).reason] += 1
            if not runs.config.deferred:
                note_keeps()
            elif play.spent.total() - promoted >= PROMOTE_EVERY and campaign.promote():
                note_keeps()
                promoted = play.spent.total()
    return play


def ratchet_loop(runs: Runs, name: str, budget: float, ahead: int = 0) -> Play:
    """`ratchet loop`, with the stream as its proposer. The proof of its worktrees is paid for, not made."""
    play, roots = Play(budget, start(runs.task, name, runs.start)), []
    edits = _candidates(stream(runs.task, name), lambda: (roots[-1] / runs.surface).read_text(encoding="utf-8"))
    last_turn = budget - (LAST_RUNS + ahead / 3) * PRICES[runs.task]["full"].whole

    def propose(request: Request) -> Proposal:
        roots.append(request.root)
        if play.spent.total() > last_turn or not (edit := next(edits, None)):
            return Proposal(stop=True)
        (request.root / runs.surface).write_text(edit[1], encoding="utf-8")
        return Proposal(description=edit[0])

    def pay_for_proof(_campaign: object, tiers: Iterable[Tier], _executor: object) -> None:
        for tier in tiers:
            price = PRICES[runs.task][tier.name]
            play.pay(Measurement("", tier.name, 0, price.whole + price.start, None))

    with (
        _metered(runs, play) as (campaign, _, note_keeps),
        patch("ratchet.loop.session.choose", return_value=propose),
        patch("ratchet.executors.pool.check_isolation", pay_for_proof),
    ):

        def on_row(row: Row) -> None:
            play.reasons.update([row.reason] * (row.decision in ("keep", "discard")))
            if row.commit or row.decision == "promote":
                note_keeps()

        campaign.loop(on_row, ahead=ahead, iterations=10**6, backoff=0, max_unchanged=100)
    return play


@contextmanager
def _metered(runs: Runs, play: Play) -> Iterator[tuple[Ratchet, Path, Callable[[], None]]]:
    """The task's own config in a new repository, with a baseline, until the budget is spent."""
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, XDG_CACHE_HOME=f"{scratch}/cache"):
        root = copy_task(runs.task, Path(scratch, "task"))
        surface, campaign = root / runs.surface, Ratchet(root)
        git = partial(_git, root)
        surface.write_text(play.start, encoding="utf-8")
        (root / f".autoresearch/{runs.task}.toml").write_text(runs.config_text, encoding="utf-8")
        git("commit", "--all", "--allow-empty", "--message", "Start")
        first = git("rev-parse", "HEAD").strip()

        def note_keeps() -> None:
            validated = f"{first}..refs/ratchet/{runs.task}/validated"
            for line in git("log", "--reverse", "--format=%H %s", validated).splitlines()[len(play.keeps) :]:
                commit, description = line.split(" ", 1)
                play.keeps.append(Keep(play.spent.total(), description, git("show", f"{commit}:{runs.surface}")))

        def metered(config, request, *, watch, **rest) -> Measurement:
            if request.tier.deferred:
                note_keeps()  # a bisection validates as it goes
            source = (rest["root"] / runs.surface).read_text(encoding="utf-8")
            return play.pay(runs.charged(source, request, partial(evaluate, config, request, **rest), watch))

        with patch("ratchet.executors.in_place.evaluate", metered), suppress(OutOfBudgetError):
            campaign.baseline()
            yield campaign, surface, note_keeps
        note_keeps()


def _candidates(edits: Iterable[Edit], checkpoint: Callable[[], str]) -> Iterator[tuple[str, str]]:
    """Neither rule is shown the same source twice."""
    seen, repeats = set(), 0
    for edit in edits:
        seen.add(before := checkpoint())
        if (source := edit.apply(before)) not in seen:
            seen.add(source)
            repeats = 0
            yield edit.description, source
        elif (repeats := repeats + 1) > MOST_REPEATS:
            return


def _git(root: Path, *words: str) -> str:
    return subprocess.run(["git", *words], cwd=root, check=True, capture_output=True, encoding="utf-8").stdout


ARMS = {
    "best-so-far": best_so_far,
    "ratchet": ratchet,
    "ratchet-loop": ratchet_loop,
    "ratchet-batches": partial(ratchet_loop, ahead=6),
}

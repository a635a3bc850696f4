"""Search by generations: make children of the checkpoint, rank them, and give the best the ordinary verdict.

All of its state is in its rows, and each generation has its own random stream, so a resumed run equals an unbroken one.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from ratchet.config.schema import Config, Tier
from ratchet.decision.candidate import saved_candidate
from ratchet.errors import InputError
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import Revision, State
from ratchet.loop.limits import Stop
from ratchet.loop.strategies.base import Edit, Measure, Step
from ratchet.loop.strategies.children import Children
from ratchet.loop.trial import QueuedTrial
from ratchet.loop.writer import Writer
from ratchet.proposers.base import Proposer
from ratchet.proposers.mutation import OperatorCounts, draw_children
from ratchet.rows.details import Child, Generation, typed
from ratchet.rows.row import Row
from ratchet.rules import surrogate
from ratchet.rules.ranking import ahead_of_parent
from ratchet.text.summaries import number

SEEDS = 3
MAX_POPULATION = 1000
# After these the next child has its turn. Another verdict ends the generation, or luck would get many tries.
UNRELATED_TO_RANK = {"guard_failed", "crash", "timeout", "no_metric", "build_failed", "check_failed"}
UNRELATED_TO_RANK |= {"contested", "duplicate", "conflict"}


class Generations:
    def __init__(self, writer: Writer, generations: int, population: int) -> None:
        if population > MAX_POPULATION:
            raise InputError(f"A generation has up to {MAX_POPULATION:,} children. Give a smaller --population.")
        self.writer, self.session, self.campaign = writer, writer.session, writer.campaign
        self.generations, self.population = generations, population
        last = self.campaign.ledger.newest(1, "generation", series=self.campaign.state.series)
        before = typed(last[0], Generation) if last else Generation(generation=0, of_this_loop=0, operators={})
        self.done = before["of_this_loop"] if last and before["loop"]["id"] == self.session.tally.id else 0
        self.count, self.record = before["generation"] + 1, before["operators"]
        self.children: Children | None = None  # while they are made and ranked
        self.judging: tuple[QueuedTrial, Row] | None = None

    def ask(self, may_propose: Callable[[], bool]) -> Step | Stop | None:
        if self.children:
            return self.children.ask()
        if self.judging:
            return None
        if self.done < self.generations and (ranked := self._rows("child")):
            if step := self._judge_next(ranked):
                return step
            self._close(ranked)
            if any(child.reason == "proposer_done" for child in ranked):
                return Stop("proposer_done", "The proposer has nothing more to try.")
        if self.done >= self.generations:
            return Stop("generations", f"The budget of {self.generations:,} generations is spent.")
        return self._begin() if may_propose() else None

    def tell(self, step: Step, result: Any) -> None:
        if self.children:
            self.children.tell(step, result)
            if self.children.ended:
                self.writer.record_rows(self.children.rows())
                self.children = None
        elif self.judging:
            (trial, child), self.judging = self.judging, None
            trial.end(result)
            if self.writer.record_trial(trial, _inherited(typed(child, Child))).decision == "error":
                self._close(self._rows("child"))

    def _rows(self, *decisions: str) -> list[Row]:
        """Of this generation."""
        rows = self.campaign.ledger.newest(MAX_POPULATION, *decisions, series=self.campaign.state.series)
        return [row for row in rows if typed(row, Child).get("generation") == self.count]

    def _begin(self) -> Step | Stop | None:
        campaign, loop, state = self.campaign, self.session.loop, self.campaign.state
        random = Random(f"{state.baseline.tree} {self.count}")
        # Far from the small seeds of verdicts, so that the luck that ranked a child first cannot also keep it.
        seeds = random.sample(range(1 << 20, 1 << 31), SEEDS)[: 1 if campaign.ledger.summary().deterministic else SEEDS]
        if loop.agent or loop.parameters or loop.model:
            proposers: Sequence[Proposer] = [self.session.proposer] * self.population
        else:
            rows = campaign.ledger.newest(MAX_POPULATION, "child", series=state.series)
            tried = {row.description for row in rows if row.checkpoint_tree == state.checkpoint.tree}
            proposers = draw_children(campaign.config, campaign.root, random, self.record, tried, self.population)
        if not proposers:
            return Stop("proposer_done", "Every child of the champion that could be drawn has been tried.")
        seeded = [(proposer, random.getrandbits(32)) for proposer in proposers]
        self.children = Children(
            self.session, self.count, _ranking_tier(campaign.config, campaign.state), seeds, seeded
        )
        return self.children.ask()

    def _judge_next(self, ranked: list[Row]) -> Measure | None:
        """The trial of the best child that is ahead and has no verdict, unless a verdict has ended the generation."""
        campaign, verdicts = self.campaign, {typed(row, Child)["child"]: row for row in self._rows("keep", "discard")}
        for n in ahead_of_parent({n: typed(child, Child).get("bound") for n, child in enumerate(ranked)}):
            child = ranked[n]
            if not (verdict := verdicts.get(typed(child, Child)["child"])):
                parent = Revision(child.checkpoint or "", child.checkpoint_tree or "")
                edit = Edit(
                    saved_candidate(campaign.git, campaign.pin, child.description, parent, child.candidate or "")
                )
                trial = QueuedTrial(campaign, [edit])
                trial.rebase_onto(campaign.state.checkpoint)  # a person may have moved it since a kill
                self.judging = trial, child
                return Measure(campaign.config.inline, trial.run)
            if verdict.reason not in UNRELATED_TO_RANK:
                break
        return None

    def _close(self, ranked: list[Row]) -> None:
        verdicts = self._rows("keep", "discard")
        self.record, self.done = _remembered(self.record, ranked, verdicts), self.done + 1
        details = Generation(generation=self.count, of_this_loop=self.done, operators=self.record)
        summary = _summary(self.campaign.ledger, self.count, ranked, verdicts[-1] if verdicts else None)
        row = self.campaign.row("generation", summary=summary, details={**self.session.details(), **details})
        self.writer.record_rows([(row, None)])
        self.count += 1


def _inherited(child: Child) -> Child:
    """What a verdict's row takes from its child's."""
    details = Child()
    for key in ("generation", "child", "operator", "params", "params_before", "hypothesis"):
        if key in child:
            details[key] = child[key]
    for bill in ("cost_usd", "tokens"):
        if bill in child:
            details[bill] = 0  # it was paid in the child's row
    return details


def _ranking_tier(config: Config, state: State) -> Tier:
    """The cheapest that has not been caught misleading."""
    tiers = [tier for tier in config.inline if tier.role == "score"] or [config.final]
    return next((tier for tier in tiers if surrogate.trusted(state.memory.of(tier).record)), tiers[-1])


def _remembered(record: OperatorCounts, children: list[Row], verdicts: list[Row]) -> dict[str, dict[str, int]]:
    """The operators' record after one more generation. A verdict overrules a rank."""
    counts = {name: Counter(seen) for name, seen in record.items()}
    last = {typed(row, Child)["child"]: row for row in (*children, *verdicts)}
    for row in last.values():
        if operator := typed(row, Child).get("operator"):
            helped = row.decision == "keep" or row.reason == "ahead"
            lost = row.reason in ("behind", "no_gain", "inconclusive", "duplicate", "no_change")
            counts.setdefault(operator, Counter())["helped" if helped else "lost" if lost else "failed"] += 1
    return {name: dict(seen) for name, seen in counts.items()}


def _summary(ledger: Ledger, count: int, children: list[Row], verdict: Row | None) -> str:
    ahead = sum(child.reason == "ahead" for child in children)
    kept = verdict and verdict.decision == "keep"
    end = f"The champion is now the keep {verdict.id}" if verdict and kept else "The parent stays the champion"
    score = number(ledger.summary().score)
    return f"Generation {count}: {ahead} of {len(children)} children were ahead of the parent. {end}, at {score}."

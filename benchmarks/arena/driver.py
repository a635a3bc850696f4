"""Drive ratchet's own rule, with default settings, the way the `run` command does."""

from collections.abc import Callable
from dataclasses import replace

from benchmarks.arena.world import SURROGATE_COST, Campaign, Tree
from ratchet.config.schema import Config, Metric, Surface, Tier
from ratchet.rows.row import Measurement
from ratchet.rules.memory import Memory, learn, summarize
from ratchet.rules.near_misses import due
from ratchet.rules.trial import RunRequest, Trial, Verdict
from ratchet.rules.verdict import decide, next_baseline_run

EARLIER = 32  # runs of a tree on a tier that the ledger hands to the rule
SECONDS = 300.0  # of a full run, which makes it dear


class Series:
    """A series without git or processes. `measure` makes a run."""

    def __init__(self, config: Config, baseline: str, measure: Callable[[RunRequest], Measurement]) -> None:
        self.config, self.measure = config, measure
        self.baseline = self.checkpoint = baseline
        self.memory = Memory()
        self.ledger: dict[str, dict[str, list[Measurement]]] = {}
        self.trial = Trial(config.inline, baseline, baseline, baseline)
        while request := next_baseline_run(config, self.trial):
            self.request(request)
        self.record(None)

    def earlier(self, *trees: str) -> tuple[Measurement, ...]:
        tiers = [runs for tree in dict.fromkeys(trees) for runs in self.ledger.get(tree, {}).values()]
        return tuple(run for runs in tiers for run in runs[-EARLIER:])

    def request(self, request: RunRequest) -> None:
        self.trial = replace(self.trial, runs=(*self.trial.runs, self.measure(request)))

    def record(self, verdict: Verdict | None) -> None:
        self.memory = learn(self.config, self.memory, self.trial, verdict)
        for run in self.trial.runs:
            if not run.failure:
                self.ledger.setdefault(run.tree, {}).setdefault(run.tier, []).append(run)

    def judge(self, candidate: str, flags: tuple[str, ...] = (), **changes) -> Verdict:
        earlier = self.earlier(self.baseline, self.checkpoint, candidate)
        self.trial = replace(Trial(self.config.inline, candidate, self.checkpoint, self.baseline, earlier), **changes)
        while isinstance(step := decide(self.config, self.memory, self.trial), RunRequest):
            self.request(step)
        step = replace(step, flags=step.flags + flags)
        self.record(step)
        if step.keep:
            self.checkpoint = candidate
        return step

    def standing(self):
        earlier = self.earlier(self.baseline, self.checkpoint)
        return summarize(self.config, self.memory, self.checkpoint, self.baseline, earlier)


class Player:
    """Plays a campaign as `run` does: one edit, then the near misses if they add up."""

    def __init__(self, campaign: Campaign) -> None:
        names = ("fast", "full") if campaign.has_surrogate else ("full",)
        tiers = tuple(Tier(name, "simulated") for name in names)
        self.campaign, self.trees = campaign, {"0": campaign.checkpoint}
        self.series = Series(Config(Metric("score", "maximize"), Surface(("src",)), tiers), "0", self.measure)

    def measure(self, request: RunRequest) -> Measurement:
        fast = request.tier.name == "fast"
        score = self.campaign.run(self.trees[request.tree], request.seed, fast)
        return Measurement(
            request.tree, request.tier.name, request.seed, SECONDS * (SURROGATE_COST if fast else 1), score
        )

    def judge(self, tree: Tree, flags: tuple[str, ...] = ()) -> Verdict:
        self.trees[tree.name] = tree
        if (verdict := self.series.judge(tree.name, flags)).keep:
            self.campaign.keep(tree)
        return verdict

    def follow_up(self, *, last: bool = False) -> None:
        if members := due(self.series.memory.near_misses, last=last):
            self.judge(self.campaign.merged([self.trees[name] for name in members]), ("merged",))


def ratchet(campaign: Campaign) -> None:
    player = Player(campaign)
    for tree in campaign.proposals():
        player.judge(tree)
        player.follow_up()

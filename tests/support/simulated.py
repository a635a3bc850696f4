"""A campaign on a simulated evaluator, for tests of the rules."""

from random import Random

from benchmarks.arena.driver import SECONDS, Series
from ratchet.config.schema import Config, Metric, Surface, Tier
from ratchet.rows.row import Measurement
from ratchet.rules.near_misses import due

FULL = (Tier("full", "x"),)
CHEAP = {"full": 1.0}  # seconds by tier
TWO = (Tier("fast", "x"), *FULL)


class Lab:
    """A campaign that minimises a loss. A tree is a dict; it may override `loss` by tier, or any field of a run."""

    def __init__(self, noise=0.0, *, seed=0, tiers=FULL, start=None, metric=None, shape=None, seconds=None, **config):
        self.random, self.noise, self.shape, self.seconds = Random(seed), noise, shape, seconds or {}
        self.trees = {"0": {"loss": 100.0} | (start or {})}
        self.seed, self.machine, self.calls = seed, {}, []
        metric = metric or Metric("loss", "minimize")
        self.series = Series(Config(metric, Surface(("src",)), tiers, **config), "0", self.measure)

    def measure(self, request):
        tree, name = self.trees[request.tree], request.tier.name
        self.calls.append((request.tree, name, request.seed))
        score = tree.get(name, tree["loss"]) + self.machine.get(name, 0)
        score += self.random.gauss(0, tree.get("noise", self.noise))
        fields = {"score": self.shape(self, score, request) if self.shape else score}
        fields |= {key: tree[key] for key in ("items", "units", "failure", "cause") if key in tree}
        fields["metrics"] = tree["metrics"](self, request) if "metrics" in tree else {}
        if "waited" in tree:
            fields["waited"] = tree["waited"](self)
            fields["score"] += tree.get("delayed", 1) * (fields["waited"] or 0)
        return Measurement(request.tree, name, request.seed, self.seconds.get(name, SECONDS), **fields)

    @property
    def loss(self):
        return self.trees[self.series.checkpoint]["loss"]

    def run(self, loss, trial=None, **tree):
        self.last = str(len(self.trees))
        self.trees[self.last] = self.trees["0"] | {"loss": loss} | tree
        return self.again(**trial or {})

    def again(self, **trial):
        self.calls.clear()
        return self.series.judge(self.last, **trial)

    def stream(self, count, gain=8):
        """Three edits that do nothing, then a gain, and so on. Returns the false keeps and the gains kept."""
        gains, false, start = {}, 0, self.loss
        for n in range(count):
            effects = [gain * (n % 4 == 3)]
            for effect in effects:
                merged = len(effects) > 1
                false += self.run(self.loss - effect, {"flags": ("merged",) * merged}).keep and not effect
                gains[self.last] = effect
                if members := due(self.series.memory.near_misses):
                    effects.append(sum(gains.get(tree, 0) for tree in members))
        return false, round((start - self.loss) / gain)

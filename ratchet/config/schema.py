"""A campaign's config, as `.autoresearch/<campaign>.toml` spells it."""

from dataclasses import field
from typing import Annotated, Literal

from ratchet.config.base import Command, Name, NonNegative, Positive
from ratchet.config.loop import Goal, Knob, Loop, Papers
from ratchet.config.units import is_timing
from ratchet.validation import Bounds, Table
from ratchet.value_type import value_type

BUILD = "[build]"  # the name under which the build runs, as if it were a tier
SUITE = "benchmarks"  # the geometric mean of a suite; `benchmarks.NAME` is one of its benchmarks
Measured = Literal["cpu_seconds", "peak_memory_mb", "instructions"]
# These repeat almost exactly, but a comment or a longer path moves them a little, which is no gain.
_LEAST_GAIN_RATIOS = {"instructions": 0.005, "peak_memory_mb": 0.02}
Direction = Literal["minimize", "maximize"]
Source = Literal["auto", "stdout", "stderr", "tensorboard", "mlflow", "csv"]
Percent = Annotated[str, Bounds(pattern=r"^\s*(\d+\.?\d*|\.\d+)\s*%\s*$")]
Paths = Annotated[tuple[Name, ...], Bounds(min_length=1)]


@value_type()
class Metric(Table):
    name: Name
    direction: Direction
    min_gain: NonNegative = 0.0
    min_gain_ratio: NonNegative = 0.0
    timing: bool | None = None  # None: by its unit, or else by its name
    max_slowdown: NonNegative = 0.05  # of any one benchmark of a suite, as a share of its time

    def margin(self, score: float) -> float:
        """The least gain that counts, from this score."""
        return max(self.min_gain, self.min_gain_ratio * abs(score))


@value_type()
class Surface(Table):
    editable: Paths
    frozen: tuple[str, ...] = ()
    scratch: tuple[str, ...] = ()
    link: tuple[str, ...] = ()  # ignored paths that a second checkout needs, such as a virtual environment
    cache: tuple[str, ...] = ()  # outputs that all trees share
    new_tests: tuple[str, ...] = ()  # files that an edit may add, also in a frozen folder, but never change
    keep_outputs_mb: Annotated[int, Bounds(ge=0)] = 10_000  # for those of trees other than the checkpoint


@value_type()
class Guard(Table):
    metric: Name
    min: float | None = None
    max: float | None = None
    min_ratio: float | None = None
    max_ratio: float | None = None
    equals: bool | float | str | None = None
    unchanged: bool = False
    against: Literal["baseline", "checkpoint"] = "baseline"
    if_baseline_above: float | None = None  # the baseline drops the guard where its own value is no higher


@value_type()
class Tier(Table):
    name: Name
    command: Command
    timeout: Positive = 1800.0
    result_file: str | None = None
    result_file_only: bool = False  # a run that does not write it has no score, whatever it prints
    deferred: bool = False
    # score: must show a gain. hold: its score must not get worse. check: must exit 0 and pass its guards.
    role: Literal["score", "hold", "check"] = "score"
    metric: str | None = None
    direction: Direction | None = None
    guard: tuple[Guard, ...] = ()
    status: str | None = None
    progress_pattern: str | None = None  # a regular expression with the groups `value` and, optionally, `step`
    progress_direction: Direction | None = None
    silence: Positive | None = None
    gpus: Annotated[int, Bounds(ge=0)] = 0
    memory_mb: Annotated[int, Bounds(ge=0)] = 0
    exclusive: bool | None = None  # None: alone if the metric is a time
    pattern: str | None = None  # a regular expression whose one group, or group `value`, is the score
    # The baseline finds these two where they are not given, and pins them. An older pin has None.
    source: Source | None = None  # where the score is read
    curve: str | None = None  # the name whose values make the curve
    timing: bool | None = None  # None: as its metric is


@value_type()
class Split(Table):
    paths: Paths
    held_out: bool = False
    key: str | None = None
    group: str | None = None
    min_length: Annotated[int, Bounds(ge=0)] = 0  # records shorter than this may recur in other splits


@value_type()
class Certify(Table):
    command: Command
    max_looks: Annotated[int, Bounds(ge=1)] = 1
    timeout: Positive | None = None  # None: the last scoring tier's, and at least 1800
    result_file: str | None = None


@value_type()
class Build(Table):
    command: Command
    timeout: Positive = 1800.0


@value_type()
class Format(Table):
    command: Command  # the edit's files are added to it
    files: Paths = ("*",)
    timeout: Positive = 120.0


@value_type()
class Prepare(Table):
    command: Command
    inputs: Paths
    timeout: Positive = 1800.0


@value_type()
class Rule(Table):
    false_keep_rate: Annotated[float, Bounds(gt=0, lt=0.5)] = 0.05
    max_runs: Annotated[int, Bounds(ge=1, le=1000)] | None = None  # None: as many as fit in `max_seconds`
    deterministic: bool | None = None  # None: find out
    max_seconds: NonNegative = 60.0
    resolution: Positive | Percent | None = None  # the smallest gain worth finding
    vary_seeds: bool | None = None  # None: unless the project takes its seed from ratchet


@value_type()
class Config(Table):
    metric: Metric
    surface: Surface
    tier: Annotated[tuple[Tier, ...], Bounds(min_length=1, max_length=32)]
    guard: tuple[Guard, ...] = ()
    split: dict[str, Split] = field(default_factory=dict)
    certify: Certify | None = None
    prepare: Prepare | None = None
    build: Build | None = None
    format: Format | None = None
    verdict: Rule = Rule()
    second_metric: Metric | None = None  # a gain in this is a keep too, if the score is no worse
    units: dict[str, str] = field(default_factory=dict)  # what each metric is converted to; a baseline adds the rest
    measured: tuple[Measured, ...] | None = None  # None: a baseline picks those named that the evaluator does not give
    sandbox: bool | None = None  # None: on where bubblewrap works
    goal: Goal = Goal()
    loop: Loop = Loop()
    knob: tuple[Knob, ...] = ()
    papers: Papers | None = None

    @property
    def inline(self) -> tuple[Tier, ...]:
        """The tiers that `run` waits for."""
        return tuple(tier for tier in self.tier if not tier.deferred)

    @property
    def deferred(self) -> tuple[Tier, ...]:
        """The tiers that `promote` works off."""
        return tuple(tier for tier in self.tier if tier.deferred)

    @property
    def final(self) -> Tier:
        """The last scoring tier: the one that says what a real gain is."""
        return next(tier for tier in reversed(self.tier) if tier.role == "score")

    @property
    def held_out_paths(self) -> list[str]:
        return [path for split in self.split.values() if split.held_out for path in split.paths]

    def tier_named(self, name: str) -> Tier:
        return next(tier for tier in self.tier if tier.name == name)

    def metric_of(self, tier: Tier) -> str:
        return tier.metric or self.metric.name

    def direction_of(self, tier: Tier) -> Direction:
        return tier.direction or self.metric.direction

    def margin_of(self, tier: Tier, score: float) -> float:
        """Margins are in the units of the campaign's metric, so a tier that scores something else has none."""
        name = self.metric_of(tier)
        least = _LEAST_GAIN_RATIOS.get(name, 0.0) * abs(score) if name in (self.measured or ()) else 0.0
        return (self.metric.margin(score) if name == self.metric.name else 0.0) or least

    def wanted_on(self, tier: Tier) -> list[str]:
        """The names to read from a run of the tier, its score's first."""
        names = [self.metric_of(tier), *(guard.metric for guard in (*self.guard, *tier.guard))]
        return list(dict.fromkeys(names + ([self.second_metric.name] if self.second_metric else [])))

    def is_timing(self, name: str) -> bool:
        for metric in (self.metric, self.second_metric):
            if metric and metric.name == name and metric.timing is not None:
                return metric.timing
        return is_timing(name, self.units.get(name, ""))

    def sign_of(self, tier: Tier) -> int:
        """What to multiply a tier's score by so that more is better."""
        return 1 if self.direction_of(tier) == "maximize" else -1

"""The row: one JSON line that records one decision or event, and its parts."""

from dataclasses import field
from typing import Any, Literal

from ratchet.value_type import value_type

SCHEMA = "ratchet.result.v1"

Failure = Literal["crash", "build_failed", "check_failed", "timeout", "no_metric", "stopped_early", "contested"]
Reason = Literal[
    "improved",
    "simpler",
    "second_metric",
    "no_gain",
    "inconclusive",
    "no_change",
    "duplicate",
    "conflict",
    "lost_in_batch",
    "guard_failed",
    "crash",
    "build_failed",
    "check_failed",
    "timeout",
    "no_metric",
    "stopped_early",
    "contested",
    "surface_violation",
    "fingerprint_mismatch",
]
NO_WORSE = ("simpler", "second_metric")  # the keeps that claim no gain in the score


@value_type()
class Measurement:
    """One evaluator run."""

    tree: str
    tier: str
    seed: int
    seconds: float
    score: float | None  # in the metric's own direction; None after a failure and on a `check` tier
    metrics: dict[str, Any] = field(default_factory=dict)  # by dotted path; holds every guard's metric that was found
    items: dict[str, float] | None = None
    curve: tuple[tuple[float, float], ...] = ()  # (step, value), steps rising, in the evaluator's own units
    failure: Failure | None = None
    cause: str = ""
    units: dict[str, str] = field(default_factory=dict)
    measured: tuple[str, ...] = ()  # the metrics, besides wall_seconds, that ratchet measured itself
    fingerprint: str = ""  # of everything but the tree that the score depends on
    command: str = ""
    exit_code: int | None = None
    feedback: str = ""  # the evaluator's words for the next proposer
    stdout: str = ""
    stderr: str = ""
    borrowed: tuple[str, ...] = ()  # a few of the checkpoint's outputs that the run found in place
    rebuilt_differently: tuple[str, ...] = ()  # a few of the borrowed outputs that its own tree makes otherwise
    uncommitted_inputs: tuple[str, ...] = ()  # a few untracked files that it read, changed since the baseline
    source: str = ""  # where the score was read, if ratchet had to find it
    curve_of: str = ""  # the name of the curve, likewise
    varied: tuple[str, ...] = ()  # the script's own seeding calls, whose seeds are replaced on all but the first seed
    curve_seconds: float = 0.0  # from the curve's first point to its last
    streamed: bool = False  # whether it gave its items one by one
    partial: bool = False  # a run that was ended once it had given the few items wanted of it; it has no score
    waited: float | None = None  # how much of a score in wall_seconds was spent waiting for a core, where that is known
    load: float | None = None  # the mean number of the machine's threads that wanted a core, for a run with a curve

    omit_defaults = True


@value_type()
class Gain:
    """An improvement in the metric's units, positive when better, with its 95% interval."""

    estimate: float
    low: float
    high: float


@value_type()
class GuardCheck:
    tier: str
    metric: str
    passed: bool
    value: Any
    says: str  # such as "peak_mb 108 is above 105 (1.05 x the baseline's 100)"


@value_type(kw_only=True)
class Row:
    schema: str = SCHEMA
    id: str
    decision: str  # keep, discard, or the name of another event
    reason: str | None = None  # a Reason for keep and discard
    description: str = ""
    summary: str = ""
    advice: str = ""  # the next step, for whoever made the edit by hand
    time: str
    campaign: str
    series: str | None = None  # the id of the baseline row in force
    checkpoint: str | None = None
    candidate: str | None = None
    commit: str | None = None  # the checkpoint after this row, if the row moved it
    tree: str | None = None
    checkpoint_tree: str | None = None
    changed_paths: tuple[str, ...] = ()
    metric: str | None = None
    direction: str | None = None
    tier: str | None = None  # the last one reached
    status: str | None = None  # what the tiers that it passed grant
    score: float | None = None
    checkpoint_score: float | None = None
    gain: Gain | None = None
    noise: float | None = None
    detectable: float | None = None
    flags: tuple[str, ...] = ()  # smoke, audit, jump, ...
    guards: tuple[GuardCheck, ...] = ()
    surface: dict[str, Any] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    measurements: tuple[Measurement, ...] = ()
    git_action: str = "none"
    environment: dict[str, str] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # what is particular to an event or a proposer
    version: str

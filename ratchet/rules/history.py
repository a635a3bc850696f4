"""What the rule remembers of a series. Every list here has a fixed greatest length."""

from dataclasses import field
from zlib import crc32

from ratchet.config.schema import Tier
from ratchet.rows.row import Measurement
from ratchet.rules.noise import Pool
from ratchet.rules.stops import Stops
from ratchet.value_type import value_type

FIRST_SEED = 1  # every tree is run on it first, so that first runs are paired

Point = tuple[int, float]  # a run: its seed, and its score signed so that more is better


@value_type()
class Level:
    """What one checkpoint scores on the machine as it is now."""

    tree: str = ""
    points: tuple[Point, ...] = ()
    total: float = 0.0  # its gain over the baseline, less the machine's shifts; for a timing, a log ratio
    error: float = 0.0  # of the steps in that total that were measured side by side
    luck: float = 0.0  # how much of the sum of its first runs is owed to having been picked
    bar: float | None = None  # the score under which its keep is contradicted
    contradicted: bool = False
    failed_on: int | None = None  # the seed, if it was a failed or diverged run that contradicted it
    lead: float = 0.0  # the gain that it was kept for


@value_type()
class Record:
    """How a surrogate has done against the tier that decides."""

    credit: float = 0.0  # log odds that it predicts anything
    compared: int = 0
    agreed: int = 0
    turned_away: int = 0
    ties: int = 0  # candidates in a row on which it leant neither way
    audited: int = 0
    audit_wins: int = 0
    seconds: float = 0.0


@value_type()
class Track:
    """All that is remembered of one tier."""

    pool: Pool = Pool()
    levels: tuple[Level, ...] = ()  # the last few checkpoints', for when a keep is taken back
    origin: tuple[Point, ...] = ()  # the baseline's first runs
    firsts: tuple[float, ...] = ()  # first runs of the latest candidates that lost to the checkpoint
    losses: int = 0  # clear ones in a row
    age: int = 0  # trials since the checkpoint last ran
    winners: int = 0
    largest: float = 0.0  # of the gains kept
    seconds: float = 0.0  # of a typical run
    record: Record = Record()
    stops: Stops = Stops()


@value_type()
class Memory:
    """What earlier trials have taught."""

    trials: int = 0
    tracks: dict[str, Track] = field(default_factory=dict)  # by tier name
    near_misses: tuple[tuple[str, float], ...] = ()  # trees that wait, with their leads in standard errors
    flaky: bool = False  # whether a crash has passed when its run was made again

    def of(self, tier: Tier) -> Track:
        return self.tracks.get(tier.name, _BLANK)


_BLANK = Track()


def runs_of(runs: tuple[Measurement, ...], tree: str, tier: Tier) -> list[Measurement]:
    """The whole and successful runs of one tree on one tier."""
    name = tier.name
    return [run for run in runs if run.tree == tree and run.tier == name and not (run.failure or run.partial)]


def points_of(runs: list[Measurement], sign: int) -> list[Point]:
    return [(run.seed, sign * run.score) for run in runs if run.score is not None]


def next_seed(runs: list[Measurement]) -> int:
    return max([run.seed + 1 for run in runs], default=FIRST_SEED) % 2**31


def draw(memory: Memory, purpose: str) -> float:
    """A number from 0 to 1 for this trial. Steps of the golden ratio spread audits evenly, with no long gaps."""
    return (crc32(purpose.encode()) / 2**32 + memory.trials * 0.6180339887498949) % 1

"""The type of each event's `details`.

A row holds them as a plain dictionary, so keys from another release or from a proposer survive. Code writes one as
`details=Undo(undone=...)` and reads it through `typed`, which lets mypy check each key and value.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict, TypeVar, cast

from ratchet.rows.row import Row

_Details = TypeVar("_Details", bound=Mapping[str, object])


def typed(row: Row, kind: type[_Details]) -> _Details:
    """The row's details as this type. Where a type has required keys, the caller knows the row's event."""
    return cast(_Details, row.details)


class Baseline(TypedDict):
    branch: str


class Moved(TypedDict, total=False):
    """What any row may say of the checkpoint and the queue. Replaying the ledger reads only these."""

    commit_tree: str  # of `row.commit`, where that is not `row.tree`
    validated: Sequence[str]  # the commit and the tree that have now passed every tier
    redo: Sequence[str]  # the ids of the keeps that must be judged again


class Promote(Moved, total=False):
    keeps: Sequence[str]  # the ids of those tested together
    replaces: str  # the keep that was judged again


class Undo(Moved, total=False):
    undone: str


class Standing(TypedDict):
    """What the total is measured from."""

    branch: str
    baseline: Sequence[str]  # the commit under the keeps, and the tree that has its code and today's evaluator
    unjudged: Sequence[float] | None  # the gain, with its interval, that accepted edits made


class Before(TypedDict):
    """What the `undo` of a sync or an accept goes back to."""

    standing: Standing
    fingerprints: dict[str, str]
    validated: Sequence[str]
    redo: Sequence[str]
    pin: str  # the tree that holds it


class Carried(Undo, total=False):
    """A `sync`, `accept` or `resume`, and the `undo` of one: the series goes on from another standing."""

    standing: Standing
    before: Before
    start_score: float | None
    fresh_noise: bool  # the evaluator's scale changed, so what was learned of it is void
    unspanned: str  # why the total starts again here
    dropped: dict[str, str]  # by a sync: each keep's id, with `taken`, `conflict` or the reason of a discard
    head: str  # where the branch was, if the user had moved it
    clone: str  # of a resume: the name under which this clone shares its rows


class Look(TypedDict):
    held_out: dict[str, str]  # each split's fingerprint
    look: int
    max_looks: int


class HeldOutCheck(Look):
    look_id: str
    sealed: NotRequired[bool]
    seeds: NotRequired[int]
    dev_score: NotRequired[float]
    dev_gain: NotRequired[float]
    gap: NotRequired[float]


class Finalize(TypedDict, total=False):
    left_out: str  # the keep that this row tried to do without
    replaces: list[str]  # the keeps that a rebuilt commit holds
    branch: str  # a review branch, with the `rows` of its commits and the `seeds` that it was measured on
    rows: list[str]
    seeds: int


class Import(TypedDict, total=False):
    status: str
    source: str
    line: int
    segment: str  # the id of the first row whose score can be compared with this one
    as_written: str  # the status, where the log has another word for it
    commit: str
    hypothesis: str
    unread: str  # what stood in the place of a score, and is no number
    metrics: dict[str, Any]
    digest: str
    corrects: str  # the id of the row that this one replaces
    told: dict[str, Any]  # the options that the log was read with


class Reproduce(TypedDict):
    paper: str
    outcome: str
    level: str | None
    inputs: str  # a digest of all that the result depends on
    folder: str


class CachedRun(TypedDict):
    """A `measurement`: one run of a reproduction."""

    setting: str  # the fingerprint of the campaign's own checkout


class LoopStamp(TypedDict):
    id: str
    seconds: float


class InLoop(TypedDict, total=False):
    loop: LoopStamp  # the loop whose budget the row counts against


class EditOfTrial(TypedDict):
    turn: str | None
    parent: str
    candidate: str
    description: str


# The commit that a trial was first made on, its commit there, and the runs that later keeps made void.
Rebased = TypedDict("Rebased", {"from": str, "candidate": str, "superseded_runs": int})


class Proposed(InLoop, total=False):
    """A `keep`, `discard` or `error`: what the proposer said and cost, and what else was saved."""

    turn: str
    parent: str  # the commit that the edit was made on
    edits: list[EditOfTrial]  # of a trial with several
    cost_usd: float
    tokens: int
    agent_seconds: float
    model: str
    dearer: Sequence[float]  # a run's seconds before and after a keep that made it much longer
    params: dict[str, Any]
    params_before: dict[str, Any]
    members: list[str]  # the ids of the near misses that were tested together
    hypothesis: str
    lesson: str
    parent_row: str  # the row whose edit it builds on, if that is not the checkpoint's
    retried_tree: str  # of a near miss that was restored on a later checkpoint; after this verdict it waits no more
    lineage: str  # of a side turn: `near_miss`, `earlier_keep` or `bold_loss`
    batch: str  # the row of the last run that it shared with other edits
    lead_share: float  # of that run's slim lead, in standard errors; it waits with the near misses
    notes: list[str]
    rebased: Rebased
    also_saved: Sequence[str]


class Batch(InLoop):
    """A `batch`: several edits in one run, which says only which of them get a trial."""

    batched: list[EditOfTrial]
    whole: bool  # not a half of an earlier batch


class Note(Proposed, total=False):
    about: str  # a row's id


class Outage(InLoop, total=False):
    """A `note`: the evaluator is down."""

    caught: list[str]  # the ids of the discards whose failure was its doing


class Reset(Proposed, total=False):
    spares: str  # the group of backups that files came back from


class Child(Proposed, total=False):
    generation: int
    child: int
    operator: str | None
    bound: float
    parent_scores: list[float | None]


class Generation(InLoop):
    generation: int
    of_this_loop: int
    operators: dict[str, dict[str, int]]


class Stopped(InLoop, total=False):
    spent: dict[str, float]
    stalled: bool

"""What the dashboard shows when a row is opened: its facts, its curve or items, its diff and its output."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from ratchet import codec
from ratchet.config.units import is_timing
from ratchet.git.repository import Git
from ratchet.ledger import account_text
from ratchet.ledger.account import KeepStatus
from ratchet.report.diffs import diffs
from ratchet.rows.cost import dollars
from ratchet.rows.details import Carried, Import, Moved, Promote, Proposed, typed
from ratchet.rows.progress import Curve, thinned
from ratchet.rows.row import Measurement, Row
from ratchet.rules.items import item_means, paired
from ratchet.rules.surfaces import Surfaces
from ratchet.text.amounts import duration
from ratchet.text.clean import one_line, printable
from ratchet.text.percent import percent_of
from ratchet.text.secrets import Secrets
from ratchet.text.summaries import number, outcome_text, short_gain_text
from ratchet.value_type import value_type

PAGE_BYTES = 16 * 2**20  # for all rows of a saved page
MOST_ITEMS = 100
_BATCH = 100

Earlier = Callable[[str, str], Sequence[Measurement]]  # the runs of a tree in a series


@value_type()
class Items:
    """A row's items beside the checkpoint's."""

    won: int
    lost: int
    same: int
    changed: list[tuple[str, float, float, bool]]  # the largest changes: an id, before, after, and whether it won


@value_type()
class RowView:
    description: str
    summary: str
    command: str
    facts: list[tuple[str, str]]
    links: list[tuple[str, str]]  # how another row bears on this one, and its id
    curves: dict[str, Curve]
    items: Items | None
    diff_title: str
    diff: str
    output: list[tuple[str, str]]


def row_views(
    git: Git,
    rows: Sequence[Row],
    secrets: Secrets,
    surfaces: Surfaces,
    keeps: Mapping[str, KeepStatus],
    earlier: Earlier,
) -> dict[str, RowView]:
    """By id, as many as fit a page: keeps first, then the newest."""
    ordered = sorted(rows, key=lambda row: row.decision == "keep")[::-1]
    found, size, earlier = {}, 0, functools.lru_cache(8)(earlier)
    for start in range(0, len(ordered), _BATCH):
        batch = ordered[start : start + _BATCH]
        committed = {pair: False for row in batch if (pair := _trees(row))}
        committed |= {pair: True for row in batch if row.commit and (pair := _trees(row))}
        patches = diffs(git, committed, secrets, surfaces)
        for row in batch:
            pair, keep = _trees(row), keeps.get(row.id)
            ours, theirs = _compared_runs(row, earlier)
            found[row.id] = RowView(
                description=printable(row.description),
                summary=printable(row.summary),
                command=_command(row, keep),
                facts=[(name, printable(str(value))) for name, value in _facts(row, keep) if value],
                links=[(name, id_) for name, id_ in _links(row, keep) if id_ and isinstance(id_, str)],
                curves=_curves(ours, theirs),
                items=_items(ours, theirs, row.direction == "minimize"),
                diff_title="What it changed on the branch" if row.git_action == "rewound" else "Diff",
                diff=patches.get(pair, "This clone does not have the candidate's code.") if pair else "",
                output=_output(row, secrets),
            )
            size += len(codec.encode(found[row.id]))
            if size > PAGE_BYTES:
                return found
    return found


def _trees(row: Row) -> tuple[str, str] | None:
    """The two ends of its diff. A row that took something off the branch goes back from what it took."""
    old, new = row.checkpoint_tree, row.tree
    if row.git_action == "rewound":
        old, new = row.tree or row.checkpoint_tree, typed(row, Moved).get("commit_tree")
    return (old, new) if old and new and row.changed_paths else None


def _command(row: Row, keep: KeepStatus | None) -> str:
    saved = row.decision in ("discard", "reset", "error", "interrupted", "child") and row.changed_paths
    pick = "" if row.campaign == "default" else f" -c {row.campaign}"
    return f"ratchet restore {row.id}{pick}" if saved or (keep and keep.removed) else ""


def _facts(row: Row, keep: KeepStatus | None) -> Iterator[tuple[str, object]]:
    said, imported = typed(row, Proposed), typed(row, Import)
    yield "Outcome", outcome_text(row)
    yield "Status", keep.status if keep else row.status
    yield "Note", keep and "smoke" in row.flags and account_text.SMOKE
    if row.score is not None:
        before = f" (checkpoint: {number(row.checkpoint_score)})" * (row.checkpoint_score is not None)
        yield row.metric or "Score", number(row.score) + before
    yield "Gain", row.gain and ": ".join(filter(None, (short_gain_text(row.gain), percent_of(row))))
    yield "Commit", row.commit
    yield "Changed", ", ".join(row.changed_paths[:50])
    yield from (("Guard", guard.says) for guard in row.guards)
    yield from (("Hypothesis", said.get("hypothesis")), ("Lesson", said.get("lesson")), ("Model", said.get("model")))
    was = dict(_flat(said.get("params_before")))
    for name, value in _flat(said.get("params")):
        yield f"Knob {name}", f"{was[name]} → {value}" if was.get(name, value) != value else value
    cost, tokens = said.get("cost_usd"), said.get("tokens")
    yield "Proposer's cost", isinstance(cost, int | float) and cost and dollars(cost)
    yield "Tokens", isinstance(tokens, int) and tokens and f"{tokens:,}"
    yield "Source", imported.get("source")
    yield from _flat(imported.get("metrics"))
    for run in row.measurements[:100]:
        whose = "candidate" if run.tree == row.tree else "checkpoint" if run.tree == row.checkpoint_tree else "baseline"
        result = run.failure or (f"{len(run.items or ())} items" if run.partial else number(run.score))
        turn = "turn" if is_timing(row.metric or "") else "seed"
        yield f"Run on {run.tier}", f"{whose}, {turn} {run.seed}: {result} in {duration(run.seconds)}"


def _flat(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Each value under its dotted name, in words."""
    if isinstance(value, list) and not any(isinstance(part, dict | list) for part in value):
        yield path, ", ".join(map(_plain, value))
    elif isinstance(value, dict | list):
        for key, part in list(value.items() if isinstance(value, dict) else enumerate(value))[:100]:
            yield from _flat(part, f"{path}.{key}" if path else str(key))
    elif path:
        yield path, _plain(value)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else number(value) if type(value) is float else codec.encode(value).decode()


def _links(row: Row, keep: KeepStatus | None) -> Iterator[tuple[str, object]]:
    yield "Taken off the branch by", keep and keep.removed and keep.cause
    yield "Builds on", typed(row, Proposed).get("parent_row")
    yield "Shared a run in", typed(row, Proposed).get("batch")
    yield from (("Combines", id_) for id_ in typed(row, Proposed).get("members", ()))
    yield "Took back", typed(row, Carried).get("undone")
    yield "Judges again", typed(row, Promote).get("replaces")
    tested = "Took out" if row.git_action == "rewound" else "Validated" if row.status else "Tested"
    yield from ((tested, id_) for id_ in typed(row, Promote).get("keeps", ())[:20])
    yield from (("Dropped", id_) for id_ in typed(row, Carried).get("dropped", ()))


def _compared_runs(row: Row, earlier: Earlier) -> tuple[list[Measurement], list[Measurement]]:
    """The candidate's and the checkpoint's, on the last tier that gave a curve or items."""
    ours = [run for run in row.measurements if run.tree == row.tree and (run.curve or run.items)]
    if not ours or row.tree == row.checkpoint_tree:
        return ours, []
    runs = (*earlier(row.series or "", row.checkpoint_tree or ""), *row.measurements)
    theirs = [run for run in runs if (run.tree, run.tier) == (row.checkpoint_tree, ours[-1].tier) and not run.failure]
    return [run for run in ours if run.tier == ours[-1].tier], theirs


def _curves(ours: Sequence[Measurement], theirs: Sequence[Measurement]) -> dict[str, Curve]:
    if not (own := next((run for run in ours if run.curve), None)):
        return {}
    others = sorted((run for run in theirs if run.curve), key=lambda run: run.seed != own.seed)
    return {name: thinned(run.curve) for name, run in zip(("this row", "checkpoint"), (own, *others), strict=False)}


def _items(ours: Sequence[Measurement], theirs: Sequence[Measurement], minimize: bool) -> Items | None:
    before, after = item_means(theirs), item_means(ours)
    if not (gains := (found := paired(after, before, -1 if minimize else 1)).gains):
        return None
    changed = sorted((name for name in gains if gains[name]), key=lambda name: -abs(gains[name]))
    shown = [(one_line(name, 80), before[name], after[name], gains[name] > 0) for name in changed[:MOST_ITEMS]]
    return Items(len(found.won), len(found.lost), len(gains) - len(changed), shown)


def _output(row: Row, secrets: Secrets) -> list[tuple[str, str]]:
    last = {run.tier: run for run in row.measurements if run.tree == row.tree or run.failure}
    streams = {"feedback": "Feedback", "stdout": "End of stdout", "stderr": "End of stderr"}
    texts = [
        (f"{title} on {tier}", getattr(run, name)) for tier, run in last.items() for name, title in streams.items()
    ]
    return [(title, printable(secrets.remove(text))) for title, text in texts if text.strip()]

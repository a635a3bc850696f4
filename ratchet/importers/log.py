"""From a log's file to rows that are marked unverified and move nothing."""

import codecs
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import orjson

from ratchet.config.schema import Direction, Metric
from ratchet.errors import InputError, named
from ratchet.importers.columns import key_of
from ratchet.importers.experiment import Experiment, LogOptions, outcome_of
from ratchet.importers.table_logs import read_table
from ratchet.rows.details import Import
from ratchet.value_type import value_type

MAX_BYTES = 64 * 2**20
FEWEST_MOVES = 3  # from keep to keep, before they show a direction
AGREEMENT = 0.75
_COST = re.compile(r"(?!.*_per_)(.*_)?(ns|us|[µμ]s|ms|seconds|latency|loss)")


@value_type()
class Log:
    rows: tuple[dict[str, Any], ...]  # the fields of each
    notes: tuple[str, ...]  # what had to be assumed


def read_log(path: Path, ours: Metric, options: LogOptions) -> Log:
    text = _text_of(path)
    torn: list[int] = []
    if re.match(r"(?:\s*+(?:#|//|```).*\n)*+\s*(?:\[\s*)?\{", text):
        from ratchet.importers.json_logs import read_json  # pydantic is slow to import

        entries, torn = read_json(text, options, ours.name)
    else:
        entries = read_table(text, options, ours.name)
    if not entries:
        raise InputError(f"{path.name} holds no experiments. Give a log with at least one row.")
    # In some logs a failed run names neither metric nor direction.
    name = next((entry.metric for entry in entries if entry.metric), ours.name)
    entries = [replace(e, metric=e.metric or name, direction=options.direction or e.direction) for e in entries]
    directions = {}
    for metric in {entry.metric or name for entry in entries}:
        own = [entry for entry in entries if entry.metric == metric]
        stated = [entry.direction for entry in own if entry.direction]
        directions[metric] = stated[0] if stated else _direction(own, metric, ours)
    entries = [replace(e, direction=e.direction or directions[e.metric or name]) for e in entries]
    told = {option: value for option, value in asdict(options).items() if value}
    return Log(tuple(_rows(_without_placeholders(entries), path.name, told)), tuple(_notes(entries, ours, torn)))


def _direction(entries: Sequence[Experiment], metric: str, ours: Metric) -> Direction:
    """For a log that states none: the one that its keeps show, or the campaign's unless they speak against it."""
    kept = [e for e in entries if e.score and outcome_of(e.status) in ("keep", "baseline")]
    moves = Counter[Direction](
        "maximize" if (after.score or 0) > (before.score or 0) else "minimize"
        for before, after in pairwise(kept)
        if after.score != before.score and not after.starts_segment and outcome_of(after.status) == "keep"
    )
    for way, count in moves.items():
        odd = way == "maximize" and _COST.fullmatch(key_of(metric))
        if moves.total() >= FEWEST_MOVES and count >= AGREEMENT * moves.total() and not odd:
            return way
    if metric == ours.name and 2 * moves[ours.direction] >= moves.total():
        return ours.direction
    if key_of(metric) == "val_bpb":  # autoresearch's own
        return "minimize"
    raise InputError(
        f"The log does not show whether a lower or a higher {metric} is better. Add --minimize or --maximize."
    )


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        # Not told that this is the end, the decoder lets a file stop in the middle of a character.
        text = re.sub(r"\r\n?", "\n", codecs.getincrementaldecoder("utf-8-sig")().decode(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8 and import it again.") from error
    if not text.strip():
        raise InputError(f"{path.name} is empty. Give a log with at least one row.")
    if len(content) > MAX_BYTES:
        raise InputError(f"{path.name} is over {MAX_BYTES >> 20} MB. Split it and import the parts.")
    return text


def _without_placeholders(entries: Sequence[Experiment]) -> Iterator[Experiment]:
    """A failure is never a number, though logs write 0 or 999 for one, and not only beside the word `crash`."""
    kept = [entry.score for entry in entries if entry.score and outcome_of(entry.status) in ("keep", "baseline")]
    usual = median(map(abs, kept)) if kept else None
    positive = all(score > 0 for score in kept)
    for entry in entries:
        outcome = outcome_of(entry.status)
        failed = outcome == "crash"
        if usual and entry.score is not None and outcome not in ("keep", "baseline"):
            nines = re.fullmatch(r"9{3,}(\.9+)?|10{6,}", f"{abs(entry.score):f}".rstrip("0").rstrip("."))
            failed |= bool(nines) and abs(entry.score) > 10 * usual
            failed |= entry.score in (0, -1) and entry.direction == "minimize" and positive
        yield replace(entry, score=None) if failed else entry


def _rows(entries: Iterator[Experiment], source: str, told: dict[str, str]) -> Iterator[dict[str, Any]]:
    seen: Counter[bytes] = Counter()

    def digest(content: bytes) -> str:
        seen[content] += 1
        return hashlib.sha256(b"%d %b" % (seen[content], content)).hexdigest()[:12]

    segment, standing = "", None
    for entry in entries:
        outcome = outcome_of(entry.status) or "discard"
        # An id follows from what the entry says, so a log that was renamed or has grown adds only its new rows.
        said = orjson.dumps([outcome, entry.score, entry.description, entry.commit, entry.time])
        row_id = digest(said)
        if not segment or entry.starts_segment or outcome == "baseline":
            segment, standing = row_id, None
        details = Import(
            status=outcome,
            source=source,
            line=entry.line,
            segment=segment,
            as_written=entry.status if entry.status.lower() != outcome else "",
            commit=entry.commit,
            hypothesis=entry.hypothesis,
            metrics=entry.metrics,
            unread=entry.unread,
            digest=digest(entry.written.encode()),
            told=told,
        )
        yield {
            "id": row_id,
            "description": entry.description,
            "summary": f"Imported from {source}, unverified: {outcome}.",
            "metric": entry.metric,
            "direction": entry.direction,
            "score": entry.score,
            "checkpoint_score": standing,
            "flags": ("unverified",),
            "details": {key: value for key, value in details.items() if value},
        } | ({"time": entry.time} if entry.time else {})
        if outcome in ("keep", "baseline") and entry.score is not None:
            standing = entry.score


def _notes(entries: Sequence[Experiment], ours: Metric, torn: list[int]) -> Iterator[str]:
    if torn:
        yield f"What is cut off or is not JSON was left out: {named(f'line {line}' for line in torn)}."
    if uneven := [f"line {entry.line}" for entry in entries if entry.uneven]:
        yield f"Check the scores of these rows, which have more or fewer cells than the header: {named(uneven)}."
    if unknown := {repr(entry.status) for entry in entries if not outcome_of(entry.status)}:
        yield f"These statuses were read as discard: {named(unknown)}."
    if unread := [f"line {entry.line} ({entry.unread!r})" for entry in entries if entry.unread]:
        yield f"These scores are not numbers and were left empty: {named(unread)}."
    if (entries[0].metric, entries[0].direction) != (ours.name, ours.direction):
        yield f"The campaign's aim is to {ours.direction} {ours.name}, so this history gets a chart of its own."

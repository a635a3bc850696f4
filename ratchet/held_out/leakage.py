"""Refuse splits that share a record, an id or a source.

Each split is read once and kept as 64-bit hashes. Only a refusal reads it again, for examples.
"""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, islice, repeat
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ratchet.config.schema import Split
from ratchet.errors import InputError, named
from ratchet.held_out.readers import HEAD, TABLES, Document, Header, format_of, place, read_records

EXAMPLES = 3
DEEPEST = 100
DECIMAL = re.compile(r"-?\d+(\.\d+(e[-+]?\d+)?|e[-+]\d+)", re.IGNORECASE)
TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


class Criterion(NamedTuple):
    """One way of telling that two records are the same."""

    kind: Literal["record", "row", "key", "group"]
    field: str = ""
    min_length: int = 0
    without: frozenset[str] = frozenset()  # fields that the other split lacks


class FieldNames(NamedTuple):
    fields: frozenset[str]
    headers: set[frozenset[str]]
    names: frozenset[str]  # the fields, and the cells of all header rows


class SplitFiles(NamedTuple):
    name: str
    split: Split
    files: Sequence[Path]
    known: frozenset[str] = frozenset()  # the names that the other splits use

    def records(self) -> Iterator[tuple[Path, int, Any]]:
        listed = [Path(entry).expanduser().parts for entry in self.split.paths]
        for path in self.files:
            in_folder = not any(path.parts[-len(parts) :] == parts for parts in listed)
            if not (in_folder and path.name.startswith(".")):  # such as .gitignore and .DS_Store
                for line, record in read_records(path, in_folder, self.known):
                    yield path, line, record

    def field_names(self) -> FieldNames:
        firsts = (record for _, _, record in islice(self.records(), HEAD))
        fields = frozenset(_name(name) for record in firsts if type(record) is dict for name in record)
        tables = (read_records(path, known=self.known) for path in self.files if format_of(path) in TABLES)
        tops = [[row.cells for _, row in islice(table, 2) if type(row) is Header] for table in tables]
        headers = {frozenset(map(_name, rows[0])) - {""} for rows in tops if rows}
        return FieldNames(
            fields, headers, fields | {_name(cell) for rows in tops for row in rows for cell in row} - {""}
        )


def refuse_overlap(splits: Mapping[str, Split], files: Mapping[str, Sequence[Path]]) -> None:
    """Raise InputError if any two splits overlap. `files` holds all the files of each split."""
    sources = {name: SplitFiles(name, split, files[name]) for name, split in splits.items()}
    if len(sources) < 2:
        return
    names_in = {name: source.field_names() for name, source in sources.items()}
    for name, own in names_in.items():
        known = frozenset().union(*(other.names for other in names_in.values() if other is not own))
        if known & (own.names - own.fields):  # a second header row may hold the names that the others use
            sources[name] = sources[name]._replace(known=known)
            names_in[name] = sources[name].field_names()
    comparisons = [
        ((a, criterion_a), (b, criterion_b))
        for a, b in combinations(sources, 2)
        for criterion_a, criterion_b in _criteria(splits[a], splits[b], names_in[a], names_in[b])
    ]
    hashes: dict[tuple[str, Criterion], array[int]] = {side: array("q") for pair in comparisons for side in pair}
    for name, source in sources.items():
        wanted = [(criterion, found.append) for (owner, criterion), found in hashes.items() if owner == name]
        for path, line, record in source.records():
            for criterion, add in wanted:
                if mark := _mark(record, criterion, path, line):
                    add(hash(mark))
    for one, other in comparisons:
        fewer, more = sorted((hashes[one], hashes[other]), key=len)
        if shared := set(fewer).intersection(more):
            raise _refusal(sources[one[0]], one[1], sources[other[0]], other[1], shared)


def _criteria(a: Split, b: Split, of_a: FieldNames, of_b: FieldNames) -> Iterator[tuple[Criterion, Criterion]]:
    """What one split of a pair asks for holds for both."""
    whole = Criterion("record", min_length=max(a.min_length, b.min_length))
    fewer, more = sorted((of_a.fields, of_b.fields), key=len)
    common = whole._replace(without=more - fewer) if fewer and fewer < more else whole  # as when labels are withheld
    yield common, common
    tables = of_a.headers and of_b.headers
    unlike = of_a.headers.isdisjoint(of_b.headers) if tables else more and more.isdisjoint(fewer)
    if unlike:  # other names, or none: go by the values
        yield whole._replace(kind="row"), whole._replace(kind="row")
    if key := a.key or b.key:
        yield Criterion("key", key), Criterion("key", b.key or key)
    if group := a.group or b.group:
        yield Criterion("group", group), Criterion("group", b.group or group)


def _mark(record: Any, criterion: Criterion, path: Path, line: int) -> str:
    """The text that stands for a record under a criterion; empty if the record takes no part."""
    try:
        if criterion.kind == "row":
            text = "\x1f".join(map(_text, _cells(record))).rstrip("\x1f")
            return text if len(text) - text.count("\x1f") >= criterion.min_length else ""
        if type(record) is Header:
            return ""
        if criterion.field:
            text = _text(value := _field(record, criterion, path, line))
            spelt = "." in text and type(value) is str and DECIMAL.fullmatch(text)  # the ids 1.1 and 1.10 differ
            return str(value).strip() if spelt else text
        if criterion.without:
            record = _common(record, criterion)
        text = _text(record)
        return "" if criterion.min_length and _length(record) < criterion.min_length else text
    except RecursionError:
        raise InputError(f"{place(path, line)} is nested over {DEEPEST} levels deep. Flatten that record.") from None


def _cells(record: Any) -> Iterable[Any]:
    if isinstance(record, Header):
        return record.cells
    return record.values() if isinstance(record, dict) else record if isinstance(record, list) else [record]


def _common(record: Any, criterion: Criterion) -> Any:
    if type(record) is not dict:
        return record
    return {name: value for name, value in record.items() if _name(name) not in criterion.without} or record


@lru_cache(maxsize=4096)
def _name(field: str) -> str:
    return _text(field).casefold()


def _text(value: Any, depth: int = 0) -> str:
    """One spelling for a value, so that the format it was saved in hides nothing."""
    kind = type(value)
    if kind is str:
        text = " ".join(value.split()).strip('"')  # in a tab-separated file, outer quotes may be text or quoting
        if not text.isascii():
            return unicodedata.normalize("NFC", text.lstrip("\ufeff"))
        if text < ":" and not text.isdigit() and DECIMAL.fullmatch(text):
            return _text(float(text))
        return TRUTHS.get(text, text)
    if kind is int:
        return str(value)
    if kind is float:
        return repr(value).removesuffix(".0")
    if depth > DEEPEST:
        raise RecursionError
    if kind is dict:
        fields = []
        for name, member in value.items():  # a comprehension would slow every call, by making `depth` a cell
            if text := _text(member, depth + 1):
                fields.append(f"{_name(name)}\x1e{text}")
        fields.sort()
        return "\x1c" + "\x1f".join(fields) + "\x1d" if fields else ""
    if kind is list:
        return "\x1c" + "\x1f".join(map(_text, value, repeat(depth + 1))) + "\x1d" if value else ""
    if kind is Document:
        return f"\x1e{value.digest}"
    return "" if value is None else str(value).lower()


def _length(value: Any) -> int:
    if isinstance(value, Document):
        return value.size
    if isinstance(value, dict | list):
        return sum(map(_length, value.values() if isinstance(value, dict) else value))
    return len(_text(value))


def _field(record: Any, criterion: Criterion, path: Path, line: int) -> Any:
    if type(record) is dict and criterion.field in record:
        return record[criterion.field]
    value = record
    for part in _name(criterion.field).split("."):
        fields = {_name(name): member for name, member in value.items()} if isinstance(value, dict) else {}
        if _name(criterion.field) in fields:
            return fields[_name(criterion.field)]
        if part not in fields:
            has = f"it has {named(fields, 10)}" if fields else "it has no fields"
            raise InputError(
                f"{place(path, line)} has no field `{criterion.field}` ({has}). "
                f"Add the field, or set `{criterion.kind}` in this split's table to one that every record has."
            )
        value = fields[part]
    return value


def _find(source: SplitFiles, criterion: Criterion, wanted: set[int], most: int) -> dict[int, tuple[str, Any]]:
    found: dict[int, tuple[str, Any]] = {}
    for path, line, record in source.records():
        if (mark := _mark(record, criterion, path, line)) and hash(mark) in wanted:
            # Only what both sides have is shown: the rest of the record may be held out.
            found.setdefault(hash(mark), (place(path, line), mark if criterion.field else _common(record, criterion)))
            if len(found) == most:
                break
    return found


def _refusal(
    a: SplitFiles, criterion_a: Criterion, b: SplitFiles, criterion_b: Criterion, shared: set[int]
) -> InputError:
    here = _find(a, criterion_a, shared, min(EXAMPLES, len(shared)))
    there = _find(b, criterion_b, set(here), len(here))
    examples = "".join(f"\n  {here[mark][0]} and {there[mark][0]}: {_shown(here[mark][1])}" for mark in there)
    plural = "s" * (len(shared) > 1)
    if criterion_a.field:
        what, step = (
            f"value{plural} of the {criterion_a.kind} `{criterion_a.field}`",
            "Keep each value on one side only.",
        )
    else:
        what = f"record{plural}"
        step = (
            "Keep each record on one side only. If short records honestly recur, "
            f"set `min_length` under [split.{b.name}]: records with fewer characters are then let through."
        )
    return InputError(f"The splits `{a.name}` and `{b.name}` share {len(shared):,} {what}:{examples}\n{step}")


def _shown(record: Any) -> str:
    if isinstance(record, Document):
        return "the same content"
    text = repr(record.cells if isinstance(record, Header) else record.strip() if isinstance(record, str) else record)
    return text if len(text) <= 120 else text[:117] + "..."

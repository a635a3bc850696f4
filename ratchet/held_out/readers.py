"""Read a split's file as a stream of records, whatever its format."""

import bz2
import gzip
import hashlib
import json
import lzma
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

from ratchet.errors import InputError
from ratchet.tabular import LONGEST, UnreadableLineError, json_lines, rank_separators, table_rows, width_of

CHUNK = 1 << 20
HEAD = 50  # the lines from which a table's separator and header are told
OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TABLES = (".csv", ".tsv", ".tab")
LONGEST_NAME = 40
NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
MISSING = {"", "-", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "missing", "inf", "-inf"}
GAP = re.compile(r"[\s,]*")

Records = Iterator[tuple[int, Any]]  # each with the line that it stands on; 0 for a whole file


class Header(NamedTuple):
    """A row at a table's top, which is data after all if the table has no header. The names come first."""

    cells: list[str]


class Document(NamedTuple):
    """A whole file as one record."""

    digest: str
    size: int


def read_records(path: Path, in_folder: bool = False, known: frozenset[str] = frozenset()) -> Records:
    """The records of one file. In a folder, a file of no known format is one record.

    `known` holds field names from elsewhere, in lower case, which tell the names among two header rows.
    """
    suffix = format_of(path)
    try:
        if suffix in TABLES:
            yield from _rows(path, known)
        elif suffix in (".jsonl", ".ndjson", ".jsonlines", ".jl"):
            yield from _json_values(path, unwrap=False) if _is_one_array(path) else json_lines(_lines(path))
        elif suffix == ".json":
            yield from _json_values(path, unwrap=not in_folder)
        elif suffix == ".txt" or not (in_folder or _is_binary(path)):
            yield from _text_lines(path, whole_too=in_folder)
        elif (document := _document(path)).size:
            yield 0, document
    except UnreadableLineError as error:
        raise InputError(f"{place(path, error.line)} {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{place(path)} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{place(path)} is nested too deeply to read. Flatten its records.") from None
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{place(path)} cannot be read ({error}). Repair it or take it out of the split.") from None


def format_of(path: Path) -> str:
    """The suffix that says what a file holds, behind any compression."""
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def place(path: Path, line: int = 0) -> str:
    return os.path.relpath(path) + (f":{line}" if line else "")


def _open(path: Path, mode: str = "rt", **options: str) -> IO[Any]:
    opener: Callable[..., IO[Any]] = OPENERS.get(path.suffix.lower(), open)
    return opener(path, mode) if mode == "rb" else opener(path, mode, encoding="utf-8-sig", **options)


def _is_binary(path: Path) -> bool:
    with _open(path, "rb") as file:
        return b"\0" in file.read(8000)  # git's rule


def _too_long(line: int) -> UnreadableLineError:
    return UnreadableLineError(line, f"holds a record of over {LONGEST >> 20} MB. Save one record per line.")


def _lines(path: Path) -> Iterator[str]:
    with _open(path) as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST), ""), 1):
            if len(line) == LONGEST:
                raise _too_long(number)
            yield line


def _text_lines(path: Path, whole_too: bool) -> Records:
    filled = 0
    for number, line in enumerate(_lines(path), 1):
        if not line.isspace():
            filled += 1
            yield number, line
    if whole_too and filled > 1:  # so that `min_length` cannot excuse a copied document line by line
        yield 0, _document(path)


def _document(path: Path) -> Document:
    digest, size = hashlib.sha256(), 0
    binary = _is_binary(path)
    with _open(path, "rb") if binary else _open(path, errors="surrogateescape") as file:
        while piece := file.read(CHUNK) if binary else file.readline(CHUNK):
            data = piece if binary else piece.rstrip().encode(errors="surrogateescape")
            digest.update(data + b"\n" if data and not binary else data)
            size += len(data)
    return Document(digest.hexdigest(), size)


def _is_one_array(path: Path) -> bool:
    with _open(path) as file:
        first, _, rest = file.read(CHUNK).lstrip().partition("\n")
    return first.startswith("[") and not (first.rstrip().endswith("]") and rest.strip())


def _json_values(path: Path, unwrap: bool) -> Records:
    """The elements of a JSON array, a chunk at a time, or else the values that follow each other in the file."""
    decode = json.JSONDecoder().raw_decode
    with _open(path) as file:
        text, at, line, counted, ended = file.read(CHUNK), 0, 1, 0, False
        if inside := text.lstrip().startswith("["):
            at = text.index("[") + 1
        first = not inside
        while True:
            at = gap.end() if (gap := GAP.match(text, at)) else at
            line, counted = line + text.count("\n", counted, at), at
            if inside and text.startswith("]", at):
                inside, at = False, at + 1
                continue
            if ended and at == len(text) and not inside:
                return
            try:
                value, end = decode(text, at)
            except json.JSONDecodeError as error:
                if ended:
                    line += text.count("\n", at, error.pos)
                    raise UnreadableLineError(line, f"is not JSON ({error.msg}). Repair that line.") from None
                end = len(text)
            if end > len(text) - 4 and not ended:  # the chunk may end inside the value, even inside 1.5e+3
                if len(text) - at > LONGEST:
                    raise _too_long(line)
                more = file.read(max(CHUNK, len(text) - at))
                text, at, counted, ended = text[at:] + more, 0, 0, not more
                continue
            alone = first and unwrap and not text[end:].strip()
            for record in _unwrapped(value) if alone else (value,):
                yield line, record
            at, first = end, False


def _unwrapped(value: Any) -> Iterable[Any]:
    """The records of a data set that is one object: `{"data": [...]}`, or one record under each id."""
    if not isinstance(value, dict):
        return (value,)
    lists = [member for member in value.values() if isinstance(member, list)]
    if lists and len(lists) == len(value) > 1 and len(set(map(len, lists))) == 1:  # a list for each column
        return (dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True))
    if lists:
        longest: list[Any] = max(lists, key=lambda found: (bool(found) and type(found[0]) is dict, len(found)))
        return longest
    return (member if isinstance(member, dict) else [name, member] for name, member in value.items())


def _rows(path: Path, known: frozenset[str]) -> Records:
    separators = ",;\t|" if format_of(path) == ".csv" else "\t,;|"
    separator, width = rank_separators(list(islice(_lines(path), HEAD)), separators)[0]
    rows = table_rows(_lines(path), separator, stray_quotes=separator == "\t", both_ways=True)
    line, first = next((row for row in rows if width_of(row[1]) >= width), (0, []))  # what is narrower is a title
    if not first:
        return
    below = list(islice((row for row in rows if width_of(row[1])), HEAD))
    headers = _headers(first, [cells for _, cells in below], known)
    yield from ((line, Header(cells)) for cells in headers)
    heading = [first, *(cells for _, cells in below)][: len(headers)]
    names, seen = [], Counter[str]()
    for cell in map(str.strip, headers[0]):
        names.append(cell and cell + "'" * seen[cell])
        seen[cell] += 1
    for line, row in chain(below, rows):
        if row not in heading:  # files that were joined repeat it
            while len(names) < len(row):
                names.append(f"column {len(names) + 1}")
            record = dict(zip(names, row))  # noqa: B905 (rows may be short, and a keyword slows every row)
            record.pop("", None)  # a column without a name is a row index
            if "".join(record.values()).strip():
                yield line, record


def _headers(first: list[str], below: list[list[str]], known: frozenset[str]) -> list[list[str]]:
    """The names, and any other header row: the units under them, or the groups above them."""
    if not below or any(map(NUMBER.fullmatch, second := below[0])):
        return [first]
    top = [cell.strip() for cell in first[: width_of(second)]]
    merged = any(cell in ("", before) for before, cell in pairwise(top))  # such a cell is repeated, or left blank
    if merged and not any(map(NUMBER.fullmatch, top)) and max(map(len, second)) <= LONGEST_NAME:
        groups: Iterable[str] = accumulate(top, lambda before, cell: cell or before)
        pairs, uses = zip(groups, second, strict=False), Counter(second)
        return [[name if name and uses[name] == 1 else f"{group} {name}".strip() for group, name in pairs], first]
    for cell, *column in zip_longest(*below, fillvalue=""):
        values = [value for value in column if value.strip().casefold() not in MISSING]
        if cell.strip().casefold() not in MISSING and values and all(map(NUMBER.fullmatch, values)):
            return sorted([first, second], key=lambda row: -sum(cell.strip().casefold() in known for cell in row))
    return [first]

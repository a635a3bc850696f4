"""Tables and JSON lines as people save them. Imported logs and splits are both read through here."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import orjson

LONGEST = 64 << 20  # characters in one record
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)  # finds a run of digits several times faster than a pattern


class UnreadableLineError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def parse_json(text: str) -> Any:
    """orjson rounds integers beyond 64 bits, and refuses the NaN and the half emoji that other writers leave."""
    try:
        if b"0" * 19 not in text.encode().translate(_ZEROS):
            return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    return json.loads(text.removeprefix("\ufeff"), strict=False)  # files that were joined repeat the mark


def json_lines(lines: Iterable[str], broken: list[int] | None = None) -> Iterator[tuple[int, Any]]:
    """Each value with its line. A line that is no JSON is an error, unless `broken` is there to list it."""
    for number, line in enumerate(lines, 1):
        try:
            if line and not line.isspace():
                yield number, parse_json(line)
        except json.JSONDecodeError as error:
            if broken is None:
                raise UnreadableLineError(number, f"is not JSON ({error.msg}). Repair that line.") from None
            broken.append(number)


def rank_separators(head: Sequence[str], separators: str) -> list[tuple[str, int]]:
    """Each separator with the usual width of a filled row, led by the one that cuts most lines into as many cells."""
    csv.field_size_limit(LONGEST)
    shapes = {}
    for separator in separators:
        rows = [row for row in csv.reader(head, delimiter=separator, skipinitialspace=True) if width_of(row)]
        agreeing = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        widths = [(count, width) for width, count in Counter(map(width_of, rows)).items()]
        shapes[separator] = (agreeing, max(widths)[1]) if agreeing > 1 or agreeing * 2 > len(rows) else (0, 1)
    return [(one, shapes[one][1]) for one in sorted(shapes, key=lambda one: -shapes[one][0])]


def width_of(row: Sequence[str]) -> int:
    return max((n for n, cell in enumerate(row, 1) if cell.strip()), default=0)


def table_rows(
    lines: Iterable[str], separator: str, stray_quotes: bool, *, both_ways: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the line that it starts on.

    Spreadsheets quote cells, while `echo` and most tab-separated files use quotes as plain text. With `stray_quotes`,
    quotes that do not pair up, or that would swallow whole rows, are text. Without, the former are an error.
    The latter may be one cell after all, so `both_ways` gives that row too, before the rows of its lines.
    """
    csv.field_size_limit(LONGEST)
    source, number, width = iter(lines), 0, 0
    again: list[str] = []  # lines that an open quote ran into, the next one last

    def take() -> str:
        return again.pop() if again else next(source, "")

    for line in iter(take, ""):
        cells, used = line.rstrip("\n").split(separator), [line]
        if '"' in line:
            following = _noting(iter(take, ""), used)
            try:
                quoted = next(
                    csv.reader(chain([line], following), delimiter=separator, skipinitialspace=True, strict=True)
                )
            except csv.Error as error:
                if not stray_quotes:
                    raise UnreadableLineError(number + 1, f"is not valid CSV ({error}). Repair its quotes.") from None
                quoted = []
            if quoted and not (stray_quotes and _are_rows(used, separator, width)):
                cells = quoted
            else:
                if both_ways and len(quoted) == width > 0:
                    yield number + 1, quoted
                again += used[:0:-1]
                del used[1:]
        yield number + 1, cells
        number, width = number + len(used), len(cells) if len(cells) > 1 else width


def _noting(lines: Iterable[str], seen: list[str]) -> Iterator[str]:
    for line in lines:
        seen.append(line)
        yield line


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether lines that quotes hold together are each as wide as the row above. Indented code is not."""
    filled = [line for line in lines if line.strip()]
    return len(filled) > 1 and all(line.lstrip().count(separator) >= width - 1 > 0 for line in filled)

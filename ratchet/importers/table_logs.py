"""Reading `results.tsv` and its kin: any columns, in any order, under a header that names them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ratchet.errors import InputError, named
from ratchet.importers.columns import NAMES, Cells, key_of, read_experiments
from ratchet.importers.experiment import OUTCOMES, Experiment, LogOptions, direction_in, outcome_of
from ratchet.importers.numbers import looks_numeric
from ratchet.tabular import rank_separators, table_rows

HEADER_WITHIN = 200
FIVE_COLUMNS = ["commit", "metric", "memory_gb", "status", "description"]
_ESCAPED = re.compile(r"(?:[^\t\\]*+\\t){2}[^\t]*")
_METRIC = re.compile(r"#\s*metric(?:[ _]name)?\s*[:=]\s*([^\W\d][\w.]*)\s*(?:[(,;]|$)", re.IGNORECASE)


def read_table(text: str, options: LogOptions, our_metric: str) -> list[Experiment]:
    # Without -e, `echo` writes a backslash and a t.
    lines = [(line.replace("\\t", "\t") if _ESCAPED.fullmatch(line) else line) + "\n" for line in text.split("\n")]
    if not (found := _find_header(lines)):
        lines = [re.sub(" {2,}", "\t", line.strip()) + "\n" for line in lines]  # columns aligned with spaces
    if not (found := found or _find_header(lines)):
        raise InputError(
            f"No header with a status column (one of: {', '.join(NAMES['status'])}) is in the first "
            f"{HEADER_WITHIN} lines. Add a line that names the columns, such as: {' '.join(FIVE_COLUMNS)}"
        )
    start, separator, header = found
    remarks = [line for line in lines[:start] if re.search("direction|is.better", line, re.IGNORECASE)]
    direction = next(filter(None, map(direction_in, remarks)), None)
    stated = next((match[1] for match in map(_METRIC.match, lines[:start]) if match), None)
    tables: list[tuple[list[str], list[Cells]]] = [(header, [])]
    for line, cells in table_rows(lines, separator, stray_quotes=True):
        if line <= start or [*map(key_of, cells)] == [*map(key_of, tables[-1][0])]:
            continue
        if _is_header(cells):
            tables.append(([cell.strip() for cell in cells], []))
        else:
            tables[-1][1].append((line, cells))
    entries: list[Experiment] = []
    uneven: set[int] = set()
    for names, rows in tables:
        records = list(_records(rows, separator, names, uneven))
        if read := records and read_experiments(names, records, options, our_metric):
            entries += [replace(read[0], starts_segment=bool(entries)), *read[1:]]
    if entries and entries[-1].line == len(lines) and _is_cut(entries[-1]):
        entries.pop()
    return [
        replace(e, metric=e.metric or stated, direction=e.direction or direction, uneven=e.line in uneven)
        for e in entries
    ]


def _is_cut(last: Experiment) -> bool:
    """Whether the file ends in the middle of this row's status."""
    begun = any(word.startswith(last.status.lower()) for word in OUTCOMES)
    return begun and not (last.description or outcome_of(last.status))


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """How many lines come before the rows, the separator, and the names of the columns."""
    head = ["\n" if line[0] == "#" and ":" in line else line.lstrip("# ") for line in lines[:HEADER_WITHIN]]
    for separator, _ in rank_separators(head, "\t;,|"):
        for line, row in table_rows(head, separator, stray_quotes=True):
            cells = [cell.strip() for cell in row]
            if len(cells) == len(FIVE_COLUMNS) and looks_numeric(cells[1]) and _is_status(cells[3]):
                return line - 1, separator, FIVE_COLUMNS
            if cells[1:] and set(map(key_of, cells)) & set(NAMES["status"]) and not any(map(looks_numeric, cells)):
                return line, separator, cells
    return None


def _is_header(cells: list[str]) -> bool:
    """Stricter than for the first one, since a row of `-` and `keep` has no numbers either."""
    keys = set(map(key_of, cells))
    status = any(not outcome_of(key) for key in keys.intersection(NAMES["status"]))
    known = len({name for names in NAMES.values() for name in names} & keys)
    return status and known > 1 and not any(looks_numeric(cell) or outcome_of(cell) for cell in cells)


def _records(found: list[Cells], separator: str, header: list[str], uneven: set[int]) -> Iterator[Cells]:
    """Each row as wide as the header. The lines on which the status had to be looked for are added to `uneven`."""
    keys = [key_of(name) for name in header]
    last = max(at for at, key in enumerate(keys) if key)
    too_wide = []
    for line, cells in found:
        filled = [cell for cell in cells if cell.strip(" -:")]
        remark = cells[0].lstrip().startswith("#") and not re.fullmatch(r"#\w+", cells[0].strip())
        if not filled or remark:
            continue
        if len(filled) == 1 and _is_row(words := filled[0].split(maxsplit=len(header) - 1), keys):
            cells = words  # an editor turned its tabs into spaces
        elif len(filled) == 1 and (len(cells) == 1 or not outcome_of(filled[0])):  # a title or a footnote
            continue
        while len(cells) > last + 1 and not cells[-1].strip():
            cells.pop()
        if aligned := _aligned(cells, keys):
            cells = aligned
            uneven.add(line)
        if len(cells) > len(header) and keys[-1] not in NAMES["description"]:
            too_wide.append(f"line {line}")
        cells[len(header) - 1 :] = [separator.join(cells[len(header) - 1 :])]
        yield line, [cell.strip() for cell in cells] + [""] * (len(header) - len(cells))
    if too_wide:
        raise InputError(f"The header has {len(header)} cells, but there are more on {named(too_wide, 20)}. Mend them.")


def _aligned(cells: list[str], keys: list[str]) -> list[str] | None:
    """A row that has lost or gained cells just before its status, as when a crash has no memory to report."""
    at = next(at for at, key in enumerate(keys) if key in NAMES["status"])
    found = at + len(cells) - len(keys)
    if found == at or found < 0 or (at < len(cells) and _is_status(cells[at])) or not _is_status(cells[found]):
        return None
    return cells[: min(at, found)] + [""] * (at - found) + cells[found:]


def _is_status(cell: str) -> bool:
    return bool(outcome_of(cell)) and len(cell.split()) == 1 and not cell.strip().isdigit()


def _is_row(words: list[str], keys: list[str]) -> bool:
    statuses = [word for word, key in zip(words, keys, strict=False) if key in NAMES["status"]]
    return any(outcome_of(word) and not word.isdigit() for word in statuses)

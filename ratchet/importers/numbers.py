"""Reading a column of scores. The column as a whole settles what a comma means."""

import re
import unicodedata
from collections.abc import Mapping

from ratchet.errors import InputError

LARGEST = 1e150  # as for an evaluator's score, so that sums and ranges stay finite
_NUMBER = re.compile(
    r"[~$€£]?\s*(?P<digits>[-+]?[$€£]?(?:\d(?:[\d.,]|[ '\u2019_](?=\d{3}))*|[.,]\d+))(?P<power>[eE][-+]?\d+)?"
    r"(?:\s*(?:±|\+/?-)\s*[\d.,]+)?\s*(?P<unit>%|[$€£]|[^\W\d][\w/]*)?(?:\s*\([^()]*\))?"
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"


def looks_numeric(cell: str) -> bool:
    return _match(cell) is not None


def scores_in(cells: Mapping[int, str]) -> dict[int, float]:
    """The numbers among `cells`, by line. Cells such as `-` or `FAIL` are left out."""
    found = {line: match for line, cell in cells.items() if (match := _match(cell))}
    units = {match["unit"]: line for line, match in found.items() if match["unit"]}
    if len(units) > 1:
        first, second = list(units.values())[:2]
        raise InputError(
            f"Lines {first} and {second} give scores in different units ({cells[first]!r}, {cells[second]!r}). "
            "Write them all in one unit."
        )
    digits = {line: re.sub("[ '\u2019_$€£]", "", match["digits"]) for line, match in found.items()}
    mark = _decimal_mark(digits)
    scores = {}
    for line, text in digits.items():
        whole, _, fraction = text.partition(mark)
        grouping = "," if mark == "." else "."
        if grouping in whole and not re.fullmatch(_GROUPED.format(re.escape(grouping)), whole):
            continue
        if fraction.isdigit() or not fraction:
            score = float(f"{whole.replace(grouping, '')}.{fraction}{found[line]['power'] or ''}")
            if abs(score) <= LARGEST:
                scores[line] = score
    return scores


def _match(cell: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip().strip("*`").lstrip("'")
    return _NUMBER.fullmatch(plain)


def _decimal_mark(digits: Mapping[int, str]) -> str:
    shown: dict[str, int] = {}
    for line, text in digits.items():
        if marks := re.findall("[.,]", text):
            last = marks[-1]
            if not re.fullmatch(_GROUPED.format(re.escape(last)), text):
                shown.setdefault(last, line)
            elif len(marks) > 1:
                shown.setdefault("," if last == "." else ".", line)
    if len(shown) > 1:
        point, comma = shown["."], shown[","]
        raise InputError(
            f"Line {point} has a decimal point ({digits[point]}) and line {comma} a decimal comma ({digits[comma]}). "
            "Write all scores one way."
        )
    if not shown and (line := next((line for line, text in digits.items() if "," in text), 0)):
        raise InputError(
            f"Line {line}: the comma in {digits[line]} could mark decimals or thousands. "
            "Write scores with a decimal point and no grouping."
        )
    return next(iter(shown), ".")

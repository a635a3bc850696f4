"""A name and its number with no sign between them: `val loss 2.07`, a row of a boxed table, W&B's summary."""

import re
from collections.abc import Sequence

from ratchet.measure.formats import FinishedRun, Reading
from ratchet.measure.values import Value, from_text

SPLIT = r"(?i:train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev)"
RECORD = r"(?i:best|min|max|lowest|highest|prev(?:ious)?|initial|target)"  # such a value is not the latest

_BAR = "|\u2502\u2503\u2551"
_GAP = rf"(?:[ \t]{{0,200}}[{_BAR}][ \t]{{0,200}}|[ \t]{{1,200}})"
_NUMBER = r"(?:tensor\()?[-+\u2212]?(?:\.?\d|(?i:nan|inf)\b)"
_SECOND_COLUMN = re.compile(rf"[-+\w.]+{_GAP}[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan)(?:[\s{_BAR}]|$)")
_COUNT_IN_PROSE = re.compile(r"\d+ [^\W\d]+(?: [^\W\d]|\.?$)")  # "ran loss 3 times"
_ANY_NAME = re.compile(rf"(?<![\w./@-])((?:{SPLIT} )?[^\W\d][\w./@-]{{0,79}}){_GAP}(?=[-+]?\d+\.\d)")


def read_stdout(output: FinishedRun, wanted: Sequence[str]) -> Reading:
    return _read(output.stdout, wanted)


def read_stderr(output: FinishedRun, wanted: Sequence[str]) -> Reading:
    return _read(output.stderr, wanted)


def _read(text: str, wanted: Sequence[str]) -> Reading:
    names = wanted or list(dict.fromkeys(_ANY_NAME.findall(text[-4000:])))[-12:]
    return Reading({name: found for name in names if (found := last_value(text, name))})


def last_value(text: str, name: str) -> Value | None:
    """`loss` also finds `val loss`, unless the output has more than one kind of loss."""
    word = re.escape(name)
    by_split: dict[str, Value] = {}
    for match in reversed(list(re.finditer(rf"{word}(?<![\w./@-]{word}){_GAP}(?={_NUMBER})", text))):
        before = text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]
        after = text[match.end() : match.end() + 300].partition("\n")[0].rstrip()
        words = re.search(rf"\b({RECORD} )?({SPLIT} )?$", before[-30:])
        record, split = words.groups("") if words else ("", "")
        if record or split.lower() in by_split:
            continue
        found = from_text(re.sub(f"[{_BAR}]", " | ", after))
        if _SECOND_COLUMN.match(after):
            found = Value(None, flaw="is ambiguous: its row has several numbers. Pick one with a `pattern`")
        elif _COUNT_IN_PROSE.match(after) and not found.unit:
            continue
        by_split[split.lower()] = found._replace(line=before + match[0] + after)
    if len(by_split) > 1:
        names = ", ".join(f"`{split}{name}`" for split in sorted(by_split))
        return Value(None, flaw=f"is ambiguous: the output has {names}. Give a longer name, or a `pattern`")
    return next(iter(by_split.values()), None)

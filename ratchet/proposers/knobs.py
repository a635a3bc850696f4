"""Read and set knobs in JSON, TOML and Python files, leaving every other byte as it is."""

import ast
import codecs
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from ratchet.config.loop import Knob
from ratchet.errors import ConfigError, InputError, named

KnobValue = bool | int | float | str
Params = dict[str, KnobValue]
KnobPlace = tuple[Any, Callable[[KnobValue], str]]  # the value now, and what gives the file's text with another

MAX_BYTES = 8 << 20
BETWEEN_JSON_VALUES = re.compile(r"[\s:,]*")


def space(knobs: Sequence[Knob]) -> dict[str, Knob]:
    """The knobs by the names that params use: `name`, or `file:name` where two files share a name."""
    names = [knob.name for knob in knobs]
    for knob in knobs:
        ranged = knob.low is not None and knob.high is not None and knob.low <= knob.high
        if not (ranged and not knob.choices) and not (knob.choices and knob.low is None and knob.high is None):
            raise ConfigError(f"The knob {knob.name} needs either `choices`, or `low` and `high` with low <= high.")
        if knob.log and not (knob.low or 0) > 0:
            raise ConfigError(f"The knob {knob.name} is on a log scale. Give it a `low` above 0.")
    return {knob.name if names.count(knob.name) == 1 else f"{knob.file}:{knob.name}": knob for knob in knobs}


def is_whole(knob: Knob) -> bool:
    return isinstance(knob.low, int) and isinstance(knob.high, int)


def allows(knob: Knob, value: object) -> bool:
    if knob.low is None or knob.high is None:
        return any(value == choice and isinstance(value, bool) == isinstance(choice, bool) for choice in knob.choices)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return knob.low <= value <= knob.high and (not is_whole(knob) or value == int(value))


def describe(knob: Knob) -> str:
    if knob.choices:
        return f"one of {json.dumps(knob.choices)}"
    return f"{'a whole number' if is_whole(knob) else 'a number'} from {knob.low} to {knob.high}"


def describe_change(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    changes = [f"{label} {before[label]} -> {value}" for label, value in after.items() if value != before[label]]
    return "Set " + ", ".join(changes) if changes else "Leave the knobs as they are"


def read(root: Path, knobs: Mapping[str, Knob]) -> Params:
    values = {}
    for label, knob in knobs.items():
        with _explained(knob):
            values[label] = _find(_bytes(root, knob), knob)[0]
    return values


def write(root: Path, knobs: Mapping[str, Knob], params: Mapping[str, Any]) -> None:
    """Check all of `params` against the declared space, then set them. Knobs that it leaves out stay as they are."""
    if unknown := params.keys() - knobs.keys():
        raise InputError(f"No knob is called {named(unknown)}. The knobs are {named(knobs, 20)}.")
    files: dict[Path, bytes] = {}
    for label, value in params.items():
        knob = knobs[label]
        if not allows(knob, value):
            raise InputError(f"{label} cannot be {value!r:.80}. It must be {describe(knob)}.")
        typed = knob.choices[knob.choices.index(value)] if knob.choices else (int if is_whole(knob) else float)(value)
        with _explained(knob):
            data = files.get(root / knob.file) or _bytes(root, knob)
            now, replace = _find(data, knob)
            if now != typed:  # 1e-3 rewritten as 0.001 would be a new tree that scores the same
                mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
                files[root / knob.file] = mark + replace(typed).encode()
    for path, data in files.items():
        path.write_bytes(data)


@contextmanager
def _explained(knob: Knob) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError) as error:
        raise ConfigError(f"{knob.file} does not set {knob.name}. Correct the [[knob]] or the file.") from error
    except (OSError, ValueError, SyntaxError, RecursionError) as error:
        raise ConfigError(f"The knob {knob.name} cannot be read from {knob.file}: {error}.") from error


def _bytes(root: Path, knob: Knob) -> bytes:
    path = (root / knob.file).resolve()
    if not path.is_relative_to(root.resolve()):
        raise ValueError("it lies outside the repository")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is larger than 8 MB")
    return path.read_bytes()


def _find(data: bytes, knob: Knob) -> KnobPlace:
    finder = {".json": _in_json, ".toml": _in_toml, ".py": _in_python}.get(Path(knob.file).suffix.lower())
    if finder is None:
        raise ValueError("knobs live in .json, .toml and .py files")
    value, replace = finder(data.decode("utf-8-sig"), knob.name)
    if value is not None and not isinstance(value, KnobValue):
        raise ValueError("its value is not a number, a text or a boolean")
    return value, replace


def _steps(document: Any, name: str) -> list[str | int]:
    """The keys and list positions that a dotted name stands for. A key may hold dots itself."""
    if isinstance(document, dict) and name in document:
        return [name]
    head, _, rest = name.partition(".")
    step = int(head) if isinstance(document, list) and head.isdecimal() else head
    inner = document[step]
    return [step, *_steps(inner, rest)] if rest else [step]


def _in_json(text: str, name: str) -> KnobPlace:
    decode = json.JSONDecoder().raw_decode

    def skip(at: int) -> int:
        gap = BETWEEN_JSON_VALUES.match(text, at)
        return gap.end() if gap else at

    start = skip(0)
    for step in _steps(json.loads(text), name):
        members: dict[str | int, int] = {}
        keyed, at = text[start] == "{", skip(start + 1)
        while text[at] not in "}]":
            key, at = decode(text, at) if keyed else (len(members), at)
            members[key] = skip(at)
            at = skip(decode(text, members[key])[1])
        start = members[step]
    value, end = decode(text, start)
    return value, lambda new: text[:start] + json.dumps(new, ensure_ascii=False) + text[end:]


def _in_toml(text: str, name: str) -> KnobPlace:
    document = tomlkit.parse(text)
    plain: Any = document.unwrap()
    table: Any = document
    *parents, last = _steps(plain, name)
    for step in parents:
        plain, table = plain[step], table[step]

    def replace(new: KnobValue) -> str:
        table[last] = new
        return document.as_string()

    return plain[last], replace


def _in_python(text: str, name: str) -> KnobPlace:
    assigned = {
        target.id: node.value
        for node in ast.parse(text).body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }
    node = assigned[name]
    lines = text.encode().splitlines(keepends=True)  # ast counts columns in UTF-8 bytes
    last = (node.end_lineno or node.lineno) - 1
    head = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    tail = lines[last][node.end_col_offset :] + b"".join(lines[last + 1 :])
    try:
        value = ast.literal_eval(node)
    except ValueError:
        value = None  # an expression such as 2**19: it can be replaced, but is not run to learn its value
    return value, lambda new: head.decode() + repr(new) + tail.decode()

"""Find a score where a script leaves it: in its output, on standard error, or in the logs that it wrote.

The baseline looks everywhere, refuses to guess, and pins the source. A candidate's score is then read only there.
"""

import contextlib
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property

from ratchet.config.schema import Tier
from ratchet.errors import InputError
from ratchet.measure.formats import FinishedRun, Reader, Reading, labelled, training_logs
from ratchet.measure.formats.training_logs import KINDS
from ratchet.measure.printed_curves import BAR, is_training_loss
from ratchet.measure.progress import Points
from ratchet.measure.values import Value, from_text

LEAST_POINTS = 3  # of a curve
STREAMS = ("stdout", "stderr")
WORDS = {
    "stdout": "standard output",
    "stderr": "standard error",
    "csv": "a CSV log",
    "mlflow": "MLflow's store",
    "tensorboard": "TensorBoard's events",
}
_ROUNDS = re.compile(rf"{BAR.pattern}|^wandb: |^ {{30}}")  # the last is a line that Rich has wrapped from its bar


class Sources:
    """All that one finished run left. `printed` has what each stream gives as JSON or as `name: value`."""

    def __init__(
        self, output: FinishedRun, printed: Mapping[str, Reading], wanted: Sequence[str], curve: str | None
    ) -> None:
        self._output, self._printed, self._wanted = output, printed, wanted
        self._texts = {"stdout": output.stdout, "stderr": output.stderr}
        self._readers: dict[str, Reader] = {"stdout": labelled.read_stdout, "stderr": labelled.read_stderr}
        self._readers |= training_logs.readers([*wanted, *filter(None, [curve])])

    def find(self, tier: Tier, metric: str) -> tuple[Reading, str]:
        """The metrics, and the source of the score."""
        values, source = dict(self._printed["stdout"].values), ""
        if tier.source == "stderr":
            values = self._printed["stderr"].values | values
        for name in self._wanted:
            if name != metric and name not in values and (value := self._first(name)[1]):
                values[name] = value
        if metric in self._wanted:
            score: Value | None
            if tier.pattern:
                source, score = self._by_pattern(tier.pattern, tier.source)
            elif tier.source == "auto":
                source, score = self._choose(metric)
            else:
                source, score = str(tier.source), self._value(str(tier.source), metric)
            values.pop(metric, None)
            values |= {metric: score} if score else self._all() if tier.source == "auto" else {}
        return self._printed["stdout"]._replace(values=values), source if metric in values else ""

    def curve(
        self, name: str | None, metric: str, printed: Mapping[str, Points], source: str, *, finished: bool
    ) -> tuple[str, Points]:
        """The curve of that name; without one, the metric's, or else a training loss. A log beats a bar."""

        def sought(names: Iterable[str]) -> list[str]:
            return [name] if name else [metric, *filter(is_training_loss, names)]

        found = [(one, printed[one]) for one in sought(printed) if one in printed]
        if finished and (source in KINDS or not (name and found)):
            sound = self._sound_logs.items()
            logged = [(one, Points(self._read(kind, one).curve)) for kind, names in sound for one in sought(names)]
            found = logged + found if source in KINDS else found + logged
        enough = [(one, points) for one, points in found if points.seen >= (1 if name else LEAST_POINTS)]
        return min(enough, key=lambda pair: pair[0] != metric, default=("", Points()))

    def _read(self, source: str, *names: str) -> Reading:
        return self._readers[source](self._output, names) or Reading({})

    @cached_property
    def _sound_logs(self) -> dict[str, dict[str, Value]]:
        """All that each kind of log has. A broken one stands in nobody's way who has the score from elsewhere."""
        sound = {}
        for kind in KINDS:
            with contextlib.suppress(InputError):
                sound[kind] = self._read(kind).values
        return sound

    def _value(self, source: str, name: str) -> Value | None:
        found = self._printed[source].values.get(name) if source in STREAMS else None
        if source == "stderr" and found and isinstance(found.value, str) and "not a number" in found.flaw:
            found = None  # a warning quotes source code, such as `loss = f(x)`
        return found or self._read(source, name).values.get(name)

    def _first(self, name: str, sources: Sequence[str] = (*STREAMS, *KINDS)) -> tuple[str, Value | None]:
        return next(((source, value) for source in sources if (value := self._value(source, name))), ("", None))

    def _choose(self, name: str) -> tuple[str, Value | None]:
        stream, shown = self._first(name, STREAMS)
        if shown and not shown.flaw and (other := self._other_meaning(stream, name, shown)):
            return stream, Value(None, flaw=f"is ambiguous: {other}. Give a longer name, or a `pattern`")
        is_rounded = bool(shown and _ROUNDS.search(shown.line))
        logged = {kind: value for kind in self._sound_logs if (value := self._value(kind, name))}
        if not (logged or shown):
            return self._first(name, list(KINDS))  # which says what is wrong with a broken log
        if not logged or (shown and shown.flaw):
            return stream, shown
        kind, exact = next(iter(logged.items()))
        if shown and not is_rounded:
            if any(self._explains(one, name, shown, is_rounded=False) for one in logged) or exact.flaw:
                return stream, shown
            raise _disagreement(name, {stream: shown, kind: exact})
        if exact.flaw:
            return kind, exact
        if any(not value.flaw and not _agree(value.value, exact.value, 0) for value in logged.values()):
            raise _disagreement(name, logged)
        if shown and not self._explains(kind, name, shown, is_rounded=True):
            raise _disagreement(name, {stream: shown, kind: exact})
        return kind, exact

    def _other_meaning(self, stream: str, name: str, shown: Value) -> str:
        """Why the last `name: value` may not be what the user means by that name."""
        splits = re.findall(rf"\b({labelled.SPLIT} {re.escape(name)}) ?[:=]", shown.line)
        if len(set(splits)) > 1:
            return "one line has " + " and ".join(f"`{split}`" for split in dict.fromkeys(splits))
        rest = self._texts[stream].rpartition(shown.line)[2] if shown.line and shown.line in self._texts[stream] else ""
        later = labelled.last_value(rest, name)
        if later and isinstance(later.value, float) and not _agree(later.value, shown.value, _last_digit(later)):
            return f"it is printed as {shown.value} with a sign before it, and later as {later.value} without"
        return ""

    def _explains(self, kind: str, name: str, shown: Value, *, is_rounded: bool) -> bool:
        """A script may print its best value in place of its last, and a bar may lag. Bars keep three digits."""
        logged = [value for _, value in self._read(kind, name).curve]
        slack = max(_last_digit(shown) / 2, 0.005 * abs(shown.value) * is_rounded)
        return any(
            _agree(shown.value, one, slack)
            for one in (logged if is_rounded else (logged[-1], min(logged), max(logged)))
        )

    def _by_pattern(self, pattern: str, source: str | None) -> tuple[str, Value]:
        for stream in [source] if source in STREAMS else STREAMS:
            for match in deque(re.finditer(pattern, self._texts[stream], re.MULTILINE), maxlen=1):
                return stream, from_text(match.groupdict().get("value", match[1]) or "")
        raise InputError("the `pattern` matches nothing in the evaluator's output")

    def _all(self) -> dict[str, Value]:
        """Every number with a name, for someone who has to pick one."""
        values: dict[str, Value] = {}
        for logged in self._sound_logs.values():
            values |= logged
        for stream in reversed(STREAMS):
            values |= self._read(stream).values | self._printed[stream].values
        return {name: value for name, value in values.items() if not value.flaw and name not in self._wanted[:1]}


def _last_digit(shown: Value) -> float:
    digits = re.search(r"\d*\.?\d+(?:[eE][-+]?\d{1,2})?", str(shown.exact)) or re.search(r".+", str(shown.value))
    return 10.0 ** int(Decimal(digits[0]).as_tuple().exponent) if digits else 0.0


def _agree(one: float, other: float, slack: float) -> bool:
    return abs(one - other) <= slack + 1e-6 * abs(other)


def _disagreement(name: str, values: dict[str, Value]) -> InputError:
    each = " but ".join(f"{value.value} in {WORDS[source]}" for source, value in values.items())
    flags = " or ".join(f"`--source {source}`" for source in values)
    return InputError(
        f"`{name}` is {each}. Say which is the score, with {flags} for `init`, or `source` in its [[tier]]"
    )

"""Units of time and size, rates made of them, and which metrics are timings."""

import functools
import re

_TIMES = {
    1e-12: "ps",
    1e-9: "ns nsec nanosecond",
    1e-6: "us \u00b5s \u03bcs usec microsecond",
    1e-3: "ms msec millisecond",
    1.0: "s sec second",
    60.0: "min minute",
    3600.0: "h hour",
}
_SECONDS = {word: scale for scale, words in _TIMES.items() for word in words.split()}
_SECONDS |= {f"{word}s": scale for word, scale in _SECONDS.items() if len(word) > 2}
_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_PREFIXED = re.compile(r"([kKMGT]i?|[kmgt]i?(?=b$))?(B|b|[bB]ytes?|bits?|ops?|items?|req|elem|FLOPs?|)")
# A timing's name ends in its unit or in a word of the trade; `ms_ssim` and `time_steps` only begin with one.
_STATISTIC = r"mean|avg|average|median|min|max|best|total|sum|p\d+|\d+"
_NAME = re.compile(
    r"(?:^| )(?:(?:seconds?|secs?|[mnu\u00b5]?s|millis(?:econds)?|(?:wall|run|cpu)?time|duration|elapsed|speed(?:up)?"
    r"|[fqrt]ps|hz|[gt]?flops|mfu|ttft|p(?:50|75|9\d+))"
    rf"(?: (?:{_STATISTIC}|taken|per \w+))*$|(?:latency|throughput)\b)"
)


def _part(word: str) -> tuple[str, float]:
    """What a word counts, and how many of those it is."""
    if word in _SECONDS:
        return "s", _SECONDS[word]
    if not (match := _PREFIXED.fullmatch(word)):
        return word, 1.0
    thing = "B" if match[2].lower().startswith("byte") else match[2].removesuffix("s")
    return thing, _PREFIXES[match[1].lower()] if match[1] else 1.0


def _parsed(unit: str) -> tuple[str, str, float]:
    """What is counted, per what, and the scale."""
    above, _, below = re.sub(r"(?i)hz$", "ops/s", unit).partition("/")
    (thing, scale), (per, divisor) = _part(above), _part(below)
    return thing, per, scale / divisor


def convert(value: float, unit: str, into: str) -> float | None:
    """None unless both units measure the same thing. `it/s` and `s/it` do."""
    if unit == into:
        return value
    (thing, per, scale), (other, other_per, other_scale) = _parsed(unit), _parsed(into)
    if (thing, per) == (other, other_per) != ("", ""):
        return float(f"{value * scale / other_scale:.15g}")  # so that 0.9 ms equals 900 us
    if thing and per and value and (thing, per) == (other_per, other):
        return 1 / (value * scale) / other_scale
    return None


def is_rate(unit: str) -> bool:
    return _parsed(unit)[1] == "s"


@functools.lru_cache(256)
def is_timing(name: str, unit: str = "") -> bool:
    """Whether a metric is a time or a rate: by its unit, or by its name if it has none."""
    thing, per, _ = _parsed(unit)
    if thing or per:
        return "s" in (thing, per)
    if name == "benchmarks" or name.startswith("benchmarks."):
        return True
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(_NAME.search(" ".join(words)))

"""A suite of benchmarks, from the text or the JSON of whichever tool ran it."""

import contextlib
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

import orjson

from ratchet.config.schema import SUITE
from ratchet.config.units import convert
from ratchet.errors import InputError
from ratchet.measure.formats import FinishedRun, Reading, benchmark_json, benchmark_text
from ratchet.measure.formats.benchmark_text import Timing
from ratchet.measure.values import Value

MAX_BENCHMARKS = 10_000
TOOLS = "hyperfine, pytest-benchmark, pyperf, go test, cargo bench, criterion, Google Benchmark, vitest or tinybench"


def read(output: FinishedRun, wanted: Sequence[str]) -> Reading | None:
    """Seconds for each benchmark, and their geometric mean. Repeats of a benchmark count by their median."""
    repeats: dict[str, list[float]] = defaultdict(list)
    try:
        for name, number, unit in _timings(output):
            seconds = convert(float(number.replace(",", "") if isinstance(number, str) else number), unit, "s")
            if seconds is None or not 0 < seconds < math.inf:
                raise InputError(f"the benchmark {name[:80]!r} took {number} {unit}, which is no time: give it work")
            repeats[f"{SUITE}.{name}"].append(seconds)
    except (KeyError, TypeError, ValueError, ZeroDivisionError, AttributeError) as error:
        raise InputError(f"a benchmark has no result, or one in an unknown layout ({str(error)[:80]})") from None
    if len(repeats) > MAX_BENCHMARKS:
        raise InputError(f"the suite has more than {MAX_BENCHMARKS:,} benchmarks")
    times = {name: statistics.median(repeats[name]) for name in sorted(repeats)}
    if not times:
        return None
    times[SUITE] = float(f"{statistics.geometric_mean(times.values()):.12g}")
    return Reading({name: Value(seconds, "s", exact=seconds) for name, seconds in times.items()})


def _timings(output: FinishedRun) -> Iterator[Timing]:
    """JSON for choice, since it is not rounded. One command may run several tools."""
    sources: list[bytes | str] = [output.result_file.read_bytes()] if output.result_file else []
    start = output.stdout.find("\n{") + 1 if not output.stdout.startswith("{") else 0
    for source in (*sources, output.stdout[start : output.stdout.rfind("}") + 1]):
        with contextlib.suppress(orjson.JSONDecodeError):
            if isinstance(document := orjson.loads(source), dict) and (found := list(benchmark_json.read(document))):
                return iter(found)
    lines = output.stdout.split("\n")
    return (timing for tool in benchmark_text.TOOLS for timing in tool(lines))

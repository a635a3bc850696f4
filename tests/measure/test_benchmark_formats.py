"""`benchmark_output/` holds what the real tools gave, less the paths and the description of the machine."""

import math
import random
from pathlib import Path

import pytest

from ratchet.config.units import convert, is_timing
from ratchet.errors import InputError
from ratchet.measure.formats import FinishedRun, benchmarks
from ratchet.measure.values import from_text
from ratchet.text.clean import decoded

CAPTURED = Path(__file__).with_name("benchmark_output")
NS, US, MS = 1e-9, 1e-6, 1e-3
EXPECTED = {
    "hyperfine.txt": {"sleep 0.02": 21.5 * MS, "sleep 0.001": 3 * MS, "true": 2.1 * MS},
    "hyperfine_once.txt": {"sleep 0.02": 23.4 * MS},
    "pytest.txt": {"test_sum[10]": 541 * NS, "test_sum[200000]": 2763591 * NS, "test_split[a b]": 161 * NS},
    "pyperf.txt": {"sort list": 723 * NS, "sum": 1.34 * MS},
    "pyperf_timeit.txt": {"timeit": 637 * NS},
    "go.txt": {
        "example.com/m/a.BenchmarkSplit": 72.535 * NS,
        "example.com/m/a.BenchmarkRepeata/n=4096": 2854 * NS,
        "example.com/m/b.BenchmarkSplit": 125.15 * NS,
        "example.com/m/b.BenchmarkRepeatb/n=4096": 2337 * NS,
    },
    "libtest.txt": {"fib_20": 17037.48 * NS, "small::fib_2": 2.46 * NS},
    "criterion.txt": {"fib 20": 23.715 * US, "a group with a rather long name/fib 5": 40.857 * NS},
    "google.txt": {"BM_Copy/8": 2.1 * NS, "BM_Copy/4096": 89.8 * NS, "BM_Sum<int,long>": 0.03 * MS},
    "google_repeated.txt": {"BM_Copy/8": 3.24 * NS, "BM_Copy/4096": 70.5 * NS, "BM_Sum<int,long>": 0.034 * MS},
    "vitest.txt": {
        "a.bench.js > sort > normal order": 1 / 2227683.17,
        "a.bench.js > sort > large": 1 / 110.51,
        "a.bench.js > join > large": 1 / 11381.07,
    },
    "tinybench.txt": {"sort small": 91 * NS, "join": 436211 * NS},
    "tinybench2.txt": {"sort small": 224.679 * NS, "join": 590629.5 * NS},
}


def read(stdout=b"", file=None):
    reading = benchmarks.read(FinishedRun(decoded(stdout), "", CAPTURED, 0.0, file), ["benchmarks"])
    return reading and {name.removeprefix("benchmarks."): found.value for name, found in reading.values.items()}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_tools_text_is_read_in_seconds(name, newline):
    times = EXPECTED[name]
    mean = math.prod(times.values()) ** (1 / len(times))
    found = read((CAPTURED / name).read_bytes().replace(b"\n", newline))
    assert found == pytest.approx(times | {"benchmarks": mean}, rel=1e-5, abs=0)


@pytest.mark.parametrize("tool", ["hyperfine", "pytest", "pyperf", "google", "vitest"])
def test_json_gives_the_benchmarks_of_the_text_from_a_file_or_printed(tool):
    path, text = CAPTURED / f"{tool}.json", EXPECTED["google_repeated.txt" if tool == "google" else f"{tool}.txt"]
    found = read(file=path)
    assert found == read(b"building\n" + path.read_bytes())
    del found["benchmarks"]
    assert found == pytest.approx(text, rel=0.2, abs=0)  # the text has means


def test_one_command_may_run_several_tools():
    found = read(b"\n".join((CAPTURED / name).read_bytes() for name in ("go.txt", "libtest.txt", "pytest.txt")))
    assert len(found) == 4 + 2 + 3 + 1


def test_other_output_is_no_suite():
    assert read(b'loss: 0.5\ntime: 3 ms\n{"results": [1], "benchmarks": 3}\n') is None


def test_a_benchmark_that_took_no_time_or_failed_is_no_number():
    with pytest.raises(InputError, match="no time"):
        read(b"test gone ... bench:           0.00 ns/iter (+/- 0.00)\n")
    with pytest.raises(InputError, match="failed"):
        read(b'{"results": [{"command": "x", "median": 0.1, "exit_codes": [0, 1]}]}')


@pytest.mark.parametrize("path", sorted(CAPTURED.iterdir()), ids=lambda path: path.name)
def test_damaged_output_gives_times_or_a_clear_error(path):
    draw, whole = random.Random(path.name), path.read_bytes()
    for _ in range(20):
        at = draw.randrange(len(whole))
        try:
            found = read(whole[:at] + whole[at + draw.randrange(1, 40) :])
        except InputError:
            continue
        assert all(0 < seconds < math.inf for seconds in (found or {}).values())


@pytest.mark.parametrize(
    ("value", "unit", "into", "expected"),
    [
        (900, "\u00b5s", "ms", 0.9),
        (2, "min", "seconds", 120),
        (1, "GiB", "MiB", 1024),
        (1.5, "GB/s", "MB/s", 1500),
        (2, "Kops/s", "Hz", 2000),
        (2, "s/it", "it/s", 0.5),
        (1, "ms", "MB", None),
        (1, "ms", "ops/s", None),
        (1, "Mb", "MB", None),
        (1, "m", "s", None),
    ],
)
def test_units_of_one_kind_convert(value, unit, into, expected):
    assert convert(value, unit, into) == expected


def test_a_timing_is_known_by_its_unit_before_its_name():
    assert all(map(is_timing, ["p99", "step_time_mean", "cpu_seconds", "benchmarks.a"]))
    assert not any(map(is_timing, ["ms_ssim", "time_steps", "instructions", "peak_memory_mb"]))
    assert is_timing("cost", "ms") and is_timing("cost", "tok/s") and not is_timing("p99", "MB")


def test_thousands_are_read_only_where_they_cannot_be_decimals():
    assert [from_text(text).value for text in ("18,794.12 ns", "1,234,567")] == [18794.12, 1234567]
    assert from_text("1,234").flaw

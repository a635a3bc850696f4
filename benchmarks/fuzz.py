"""Fuzz a reader with atheris: `python -m benchmarks.fuzz scores|result|progress|import [libFuzzer's flags]`.

Whatever the bytes, a reader must give finite values that fit in a row, or refuse with one of ratchet's errors.
"""

import contextlib
import json
import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import atheris

from ratchet import codec

with atheris.instrument_imports(include=["ratchet"]):
    from ratchet.config.schema import Metric, Tier
    from ratchet.errors import RatchetError
    from ratchet.importers.experiment import LogOptions
    from ratchet.importers.log import read_log
    from ratchet.ledger.ledger import parse_row
    from ratchet.measure.evaluator import metrics_of
    from ratchet.measure.progress import MAX_POINTS, ProgressReader
    from ratchet.measure.scores import OutputReader, Reading, read_file, read_items
    from ratchet.rows.row import Row
    from ratchet.text.redact import Scrubber

WANTED = ["loss", "a.*.b"]
DOCUMENT = {"loss": 0.5, "a": [{"b": "12 ms"}, {"b": None}], "items": {"x": 1, "y": 0.5}, "contested": False}
SEEDS = {
    "scores": [
        "\x1b[1mloss\x1b[0m: 9e-05 ms\rMETRIC a=1,5\n0.5\n",
        json.dumps(DOCUMENT),
        json.dumps(DOCUMENT, indent=1),
    ],
    "result": [json.dumps(DOCUMENT), '{"loss": NaN, "items": [1, 2], "\\ud800": 1e999}'],
    "progress": ['{"step": 1, "value": 2.5}\n{"loss": NaN}\n', "step 1 loss 2\rstep 2 loss inf\n"],
    "import": [
        "# minimize\ncommit\tloss\tstatus\tdescription\nabc\t1.5\tkeep\tfirst\n-\t0.000000\tcrash\tsecond\n",
        'id;loss;result;note\n1;"1,5";baseline;a\n2;-;discard;b\n',
        '{"type":"config","metricName":"loss","bestDirection":"lower"}\n'
        '{"run":1,"metric":2,"status":"keep","description":"a","timestamp":1700000000000,"metrics":{"m":1}}\n',
    ],
}
SCRUB = Scrubber(Path("/project"))


def check(reading: Reading) -> None:
    found = reading.values.get("loss")
    assert found is None or found.flaw or (math.isfinite(found.value) and not isinstance(found.value, bool))
    codec.decode(codec.encode([metrics_of(reading.values, SCRUB), read_items(reading.items)]))


def scores(path: Path) -> None:
    transcript = OutputReader(WANTED)
    transcript.feed(path.read_bytes())
    check(transcript.reading("loss"))


def result(path: Path) -> None:
    check(read_file(path, WANTED))


def progress(path: Path) -> None:
    follower = ProgressReader(
        path, Tier("t", "c", progress_pattern=r"step (?P<step>\S+) loss (?P<value>\S+)"), "loss", print
    )
    follower.poll()
    follower.feed("stdout", path.read_bytes())
    steps = [step for step, value in follower.declared.curve if math.isfinite(step + value)]
    assert steps == sorted(set(steps)) and len(steps) == len(follower.declared.curve) <= MAX_POINTS


def imported(path: Path) -> None:
    blank = Row(id="", decision="import", time="", campaign="", version="")
    for fields in read_log(path, Metric("loss", "minimize"), LogOptions()).rows:
        row = replace(blank, **fields)
        assert parse_row(codec.encode(row)).score == row.score


def main() -> None:
    name = sys.argv[1]
    target = {"scores": scores, "result": result, "progress": progress, "import": imported}[name]
    folder = Path(tempfile.mkdtemp(prefix="ratchet-fuzz-"))
    (folder / "corpus").mkdir()
    for n, seed in enumerate(SEEDS[name]):
        (folder / "corpus" / str(n)).write_text(seed)

    def one(data: bytes) -> None:
        (folder / "input").write_bytes(data)
        with contextlib.suppress(RatchetError):
            target(folder / "input")

    flags = [f"-artifact_prefix={folder}/", "-max_total_time=180", "-timeout=5", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

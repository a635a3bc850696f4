"""One evaluator run, from its command to its measurement."""

import contextlib
import functools
import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ratchet.config.base import Command
from ratchet.config.patterns import matching
from ratchet.config.schema import BUILD, Config, Tier
from ratchet.errors import InputError
from ratchet.measure import pipes, process, seeds
from ratchet.measure.items import ItemStream, write_order
from ratchet.measure.load import Load
from ratchet.measure.pinned_metrics import with_source
from ratchet.measure.progress import ProgressReader
from ratchet.measure.run_output import RunOutput
from ratchet.measure.scores import FEEDBACK, read_items
from ratchet.measure.scripts import Scripts
from ratchet.measure.speed_metrics import units_of, with_suite
from ratchet.measure.usage import Usage
from ratchet.measure.values import Value
from ratchet.rows.cost import COST
from ratchet.rows.progress import Progress
from ratchet.rows.row import Failure, Measurement
from ratchet.rules.surfaces import Surfaces
from ratchet.rules.trial import RunRequest
from ratchet.text.clean import decoded, head
from ratchet.text.redact import Scrubber

Watch = Callable[[float, Progress], str | None]  # gets the seconds and the progress so far; a reason ends the run

LOG_BYTES = 4 << 20
FEEDBACK_BYTES = 2000


def evaluate(
    config: Config,
    request: RunRequest,
    *,
    root: Path,
    outbox: Path,
    records: Path,
    sandbox: Sequence[str] = (),
    tracer: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    watch: Watch | None = None,
    vary_seeds_in: Surfaces | None = None,
    is_baseline: bool = False,
    excuse: Callable[[set[str]], set[str]] = set,
) -> Measurement:
    """Run a tier on the files at `root`. `outbox` is an empty folder for this run; `log` gets its newest output.

    `sandbox` and `tracer` are the words to put before its command. `excuse` gets the programs that failed before a
    pipe, and returns those that may.
    """
    tier, scrub = with_source(config, request.tier), Scrubber(root)
    metric = config.metric_of(tier)
    wanted = config.wanted_on(tier)
    output = RunOutput(config, tier, root, outbox / "output.json")
    streamed = ItemStream(scrub.value)
    progress = ProgressReader(outbox / "progress.jsonl", tier, metric, streamed.add)
    heard, last_heard, load = False, 0.0, Load()

    def on_output(stream: str, chunk: bytes) -> None:
        nonlocal heard
        heard = True
        progress.feed(stream, chunk)
        output.feed(stream, chunk)
        if sink:
            with contextlib.suppress(OSError):  # the log is a convenience: a full disk must not read as a crash
                if sink.tell() > LOG_BYTES:
                    sink.truncate(sink.seek(0))
                sink.write(scrub.chunk(chunk))

    def on_tick(seconds: float) -> str | None:
        nonlocal heard, last_heard
        load.sample()
        if progress.poll() or heard:
            heard, last_heard = False, seconds
        if progress.diverged:
            return "its progress turned NaN or infinite"
        if streamed.flaw:
            return streamed.flaw
        if tier.silence and seconds - last_heard > tier.silence:
            return f"it was silent for more than {tier.silence:g} s"
        points = progress.comparable
        return watch(seconds, Progress(points.curve, points.seconds, streamed.values)) if watch else None

    variables = {
        "RATCHET_SEED": str(request.seed),
        "RATCHET_TIER": tier.name,
        "RATCHET_OUTPUT": str(outbox / "output.json"),
        "RATCHET_PROGRESS": str(outbox / "progress.jsonl"),
        "RATCHET_ORDER": write_order(request.order, outbox),
        "RATCHET_PYTHON": sys.executable,
    }
    scripts = Scripts(root, outbox)
    command = scripts.watching(tier.command)
    if vary_seeds_in and seeds.suits(config, tier):
        command = seeds.keeping_startup(command)
        variables |= seeds.variables(vary_seeds_in, request.seed, root, outbox, env or {})
    usage = Usage(config, tier, command, outbox, sandbox)
    environment = {**(env or {}), **variables}
    run = functools.partial(
        process.run, cwd=root, records=records, timeout=tier.timeout, env=environment, sandbox=sandbox
    )
    if log:
        log.unlink(missing_ok=True)  # ext4 flushes a file that is overwritten
    with log.open("wb", buffering=0) if log else contextlib.nullcontext() as sink:
        finished = run(
            (*tracer, *pipes.argv_of(usage.command)) if tracer else usage.command, on_output=on_output, watch=on_tick
        )
    while progress.poll():
        pass

    failure, cause = _how_it_ended(finished, tier)
    if not failure and (hidden := (failed := scripts.failures()).keys() - excuse(set(failed))):
        stderr = finished.stderr + os.fsencode(f"\n{pipes.HINT}: {min(hidden)[:80]}\n")
        failure, cause = _how_it_ended(finished._replace(exit_code=failed[min(hidden)], stderr=stderr), tier)
    values: dict[str, Value] = {}
    measured: dict[str, Value] = {}
    items = None
    if streamed.flaw and failure in (None, "stopped_early"):
        failure, cause = "no_metric", streamed.flaw
    if failure is None:
        try:
            reading = output.reading()
            values = with_suite(config, tier, reading.values, output.left)
            measured = usage.values(finished.seconds, run)
            # Only a baseline can claim one of ratchet's names for the evaluator: a candidate cannot print its time.
            measured = {n: v for n, v in measured.items() if not (is_baseline and n in usage.names and n in values)}
            values = as_compared(values, config, tier) | measured
            if tier.role != "check":
                items = read_items(reading.items)
                failure, cause = _what_is_wrong(values, metric, tier.result_file)
        except InputError as error:
            failure, cause = "no_metric", str(error)
        if failure == "no_metric" and metric not in values and metric.encode() in finished.stderr:
            pinned = tier.source in (None, "stdout")
            cause += "; it is named on standard error, but this campaign reads standard output" * pinned
    curve_of, points = output.curve(progress, finished=not failure)
    if streamed.cost_usd and COST not in values:
        values[COST] = Value(round(streamed.cost_usd, 9))
    if failure not in (None, "stopped_early") or tier.role == "check":
        streamed.values, items = {}, None

    feedback = _take_feedback(values, wanted)
    return Measurement(
        tree=request.tree,
        tier=tier.name,
        seed=request.seed,
        seconds=round(finished.seconds, 6),
        score=None if failure or tier.role == "check" else float(values[metric].value),
        metrics=metrics_of(values, scrub),
        items=scrub.value(items) or streamed.values or None,
        feedback=head(scrub.text(feedback[: 4 * FEEDBACK_BYTES]), FEEDBACK_BYTES),
        curve=points.curve,
        curve_of=curve_of,
        curve_seconds=round(points.seconds, 3),
        load=load.mean if points.curve else None,
        streamed=bool(streamed.values),
        varied=seeds.calls_seen(outbox),
        source=output.source,
        waited=None if failure else usage.waited,
        failure=failure,
        cause=scrub.text(cause),
        units=units_of(config, tier, values),
        measured=tuple(name for name in usage.names if name in measured),
        command=scrub.text(spelled(tier.command)),
        exit_code=finished.exit_code,
        stdout=scrub.text(decoded(finished.stdout[-8000:]))[-2000 if failure else -600 :],
        stderr=scrub.text(decoded(finished.stderr[-8000:]))[-2000 if failure else -600 :],
    )


def _take_feedback(values: dict[str, Value], wanted: Sequence[str]) -> str:
    """Text for the next proposer, which is no metric. A number of that name is one."""
    given = values[FEEDBACK].value if FEEDBACK in values and FEEDBACK not in wanted else None
    if not isinstance(given, str | list | dict):
        return ""
    del values[FEEDBACK]
    if isinstance(given, dict):
        given = [f"{name}: {text}" for name, text in given.items()]
    return given if isinstance(given, str) else "\n".join(map(str, given))


def as_compared(values: Mapping[str, Value], config: Config, tier: Tier) -> dict[str, Value]:
    """A metric that guards only compare, and never count with, stays as it was given."""
    guards, counted = (*config.guard, *tier.guard), {config.metric_of(tier)}
    for guard in guards:
        if any(type(n) is float for n in (guard.min, guard.max, guard.min_ratio, guard.max_ratio, guard.equals)):
            counted.update(matching(guard.metric, values))
    counted.update([config.second_metric.name] if config.second_metric else [])
    compared = {name for guard in guards for name in matching(guard.metric, values)} - counted
    return {**values, **{name: Value(values[name].exact) for name in compared}}


def metrics_of(values: Mapping[str, Value], scrub: Scrubber) -> Any:
    return scrub.value({name: found.value for name, found in values.items() if found.value is not None})


def spelled(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def _how_it_ended(finished: process.Finished, tier: Tier) -> tuple[Failure | None, str]:
    failure: Failure = "build_failed" if tier.name == BUILD else "check_failed" if tier.role == "check" else "crash"
    what = "evaluator" if failure == "crash" else failure.removesuffix("_failed")
    if finished.timed_out:
        return "timeout", f"the {what} ran past its timeout of {tier.timeout:g} s"
    if finished.stopped:
        return "stopped_early", f"the run was ended after {finished.seconds:.3g} s: {finished.stopped}"
    if code := finished.exit_code:
        errors, piped, hint = decoded(finished.stderr).partition(pipes.HINT)
        last = (errors.strip() or decoded(finished.stdout).strip()).rpartition("\n")[2]
        last = "; ".join(filter(None, (last * (len(last) < 300), piped + hint.partition("\n")[0]))) if piped else last
        how = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
        return failure, f"the {what} {how}" + (f": {last}" if 0 < len(last) < 400 else "")
    return None, ""


def _what_is_wrong(values: Mapping[str, Value], metric: str, result_file: str | None) -> tuple[Failure | None, str]:
    if "contested" in values and values["contested"].value is True:
        return "contested", "the judges disagreed on too many items"
    if metric not in values:
        others = ", ".join(list(values)[-13:-1]) or "no metric"
        unwritten = f", and {result_file} must be written by each run" if result_file else ""
        return "no_metric", f"the evaluator gave no `{metric}` (it gave {others}){unwritten}"
    flaw = values[metric].flaw
    return ("no_metric", f"`{metric}` {flaw}") if flaw else (None, "")

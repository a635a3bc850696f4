"""Reading JSON: pi-autoresearch's `log.jsonl`, NERB's `results.jsonl`, and any other objects as a table's rows."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from ratchet.errors import InputError
from ratchet.importers.columns import NAMES, key_of, read_experiments
from ratchet.importers.experiment import Experiment, LogOptions, direction_in, outcome_of, time_of
from ratchet.importers.numbers import scores_in
from ratchet.tabular import json_lines, parse_json

MOST_KEYS = 500
MOST_ERRORS = 50
Objects = list[tuple[int, dict[str, Any]]]  # each with its line, or its place in an array


class _PiConfig(BaseModel):
    name: str | None = Field(default=None, validation_alias="metricName")
    direction: str | None = Field(default=None, validation_alias="bestDirection")


class _PiRun(BaseModel):
    status: str
    metric: float | str | None = None
    description: str | None = None
    commit: str | int | None = None
    timestamp: float | str | None = None
    segment: int | None = None
    metrics: dict[str, Any] | None = None
    hypothesis: Any = Field(None, validation_alias=AliasPath("asi", "hypothesis"))


class _NerbRow(BaseModel):
    decision: str = Field(validation_alias=AliasPath("decision", "value"))
    reason: str = Field("", validation_alias=AliasPath("decision", "reason"))
    description: str = ""
    created_at: str | None = None
    metric: str | None = Field(None, validation_alias=AliasPath("score", "primary", "field"))
    value: float | None = Field(None, validation_alias=AliasPath("score", "primary", "candidate"))
    lower: bool | None = Field(None, validation_alias=AliasPath("score", "primary", "lower_is_better"))
    commit: Any = Field(None, validation_alias=AliasPath("repo", "commit"))


def read_json(text: str, options: LogOptions, our_metric: str) -> tuple[list[Experiment], list[int]]:
    """The entries, and the lines on which something could not be read."""
    try:
        objects, torn = _objects(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is no JSON that can be read ({error}). Mend it, or write one object a line.") from None
    if any(_is_known(record) for _, record in objects):
        return _known_entries(objects, options), torn
    flat = [(line, dict(_cells(record))) for line, record in objects]
    header = list(dict.fromkeys(name for _, cells in flat for name in cells))
    if len(header) > MOST_KEYS:
        raise InputError(f"These objects have {len(header)} different keys. Give one object for each experiment.")
    records = [(line, [cells.get(name, "") for name in header]) for line, cells in flat]
    return read_experiments(header, records, options, our_metric), torn


def _objects(text: str) -> tuple[Objects, list[int]]:
    lines = ["" if line.startswith(("#", "//", "```")) else line for line in map(str.strip, text.split("\n"))]
    torn: list[int] = []
    whole = "\n".join(lines)
    values = dict(enumerate(parse_json(whole), 1) if whole.lstrip().startswith("[") else json_lines(lines, torn))
    for line in torn:
        # After a kill in mid-write, the next run appends its row to the same line.
        with suppress(ValueError):
            written = lines[line - 1]
            values[line] = parse_json(written[written.rfind(written[:6]) :])
    objects = [(line, _storable(value)) for line, value in sorted(values.items()) if isinstance(value, dict)]
    torn = sorted({*torn, *(line for line, value in values.items() if not isinstance(value, dict))})
    if len({*torn, *values}) > 2 * len(objects):
        raise InputError(f"Line {torn[0]} is no whole JSON object, and nor are most others. Write one object a line.")
    return objects, torn


def _storable(record: dict[str, Any]) -> Any:
    """Without NaN and without half an emoji, which the ledger cannot hold."""
    return json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"), parse_constant=lambda _: None)


def _is_known(record: dict[str, Any]) -> bool:
    schema = str(record.get("schema_version") or record.get("schema"))
    if "metricName" in record or schema.startswith(("nerb.", "ratchet.")):
        return True
    # Other logs have these keys too, with a name for a metric or another key for the description.
    described = "description" in record or record.keys() <= {"run", "type", "asi", *_PiRun.model_fields}
    return described and isinstance(record.get("status"), str) and isinstance(record.get("metric"), int | float)


def _cells(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A nested value goes by its own key, as `loss` in `metrics`, unless that is taken or says too little."""
    for key, value in record.items():
        inner = value if isinstance(value, dict) else {key: value}
        for name, cell in inner.items():
            qualified = inner is value and (name in record or name == "value")
            yield f"{key}.{name}" if qualified else name, "" if cell is None else str(cell)


def _known_entries(objects: Objects, options: LogOptions) -> list[Experiment]:
    entries: list[Experiment] = []
    errors: list[str] = []
    config, fresh, segment = _PiConfig(), False, None
    for line, record in objects:
        try:
            if record.get("type") == "config":
                config, fresh = _PiConfig.model_validate(record), True
                continue
            if str(record.get("schema")).startswith("ratchet."):
                raise InputError("These are ratchet's own rows. Move them between clones with `ratchet share`.")
            if str(record.get("schema_version")).startswith("nerb."):
                entry = _from_nerb(line, _NerbRow.model_validate(record))
            elif record.get("type") in (None, "run", "result") or {"status", "metric"} <= record.keys():
                run = _PiRun.model_validate(record)
                if "metric" not in record and outcome_of(run.status) in ("keep", "baseline"):
                    errors.append(f"Line {line}, `metric`: A keep needs one")
                fresh |= None not in (segment, run.segment) and segment != run.segment
                entry = _from_pi(line, run, config, fresh, options.metric)
                fresh, segment = False, run.segment
            else:
                continue
        except ValidationError as error:
            keys = {str(one["loc"][0]): one["msg"] for one in reversed(error.errors())}
            errors += [f"Line {line}, `{key}`: {cause}" for key, cause in reversed(keys.items())]
            continue
        texts = {key_of(name): cell for name, cell in _cells(record) if cell and not cell.isdigit()}
        names = [key_of(options.description or "description"), *NAMES["description"]]
        description = next((texts[name] for name in names if name in texts), entry.description)
        entries.append(replace(entry, description=description, written=repr(record)))
    if errors:
        more = [f"and {len(errors) - MOST_ERRORS} more"] * (len(errors) > MOST_ERRORS)
        listed = "\n  ".join(errors[:MOST_ERRORS] + more)
        raise InputError(f"These are no pi-autoresearch or NERB rows:\n  {listed}\nMend or remove those lines.")
    if options.metric and entries and all(e.metric != options.metric or e.score is None for e in entries):
        raise InputError(f"No row has a metric called {options.metric!r}. Leave out --metric to take the log's own.")
    return entries


def _from_pi(line: int, run: _PiRun, config: _PiConfig, fresh: bool, metric: str | None) -> Experiment:
    secondary = metric is not None and config.name not in (metric, None)
    value = (run.metrics or {}).get(metric or "") if secondary else run.metric
    score = scores_in({line: str(value)}).get(line)
    return Experiment(
        line=line,
        status=run.status,
        score=score,
        description=run.description or "",
        metric=metric or config.name,
        direction=None if secondary else direction_in(config.direction or ""),
        commit=str(run.commit or ""),
        time=time_of(run.timestamp),
        starts_segment=fresh,
        unread=str(value) if score is None and any(map(str.isdigit, str(value))) else "",
        metrics=run.metrics or {},
        hypothesis=str(run.hypothesis or ""),
    )


def _from_nerb(line: int, row: _NerbRow) -> Experiment:
    return Experiment(
        line=line,
        status="crash" if row.reason in ("crash", "timeout") else row.decision,
        score=row.value,
        description=row.description,
        metric=row.metric,
        direction=None if row.lower is None else "minimize" if row.lower else "maximize",
        commit=str(row.commit or ""),
        time=time_of(row.created_at),
        metrics={"reason": row.reason},
    )

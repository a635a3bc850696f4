"""Metrics that a run logged to files: a CSV as Lightning and Keras write it, a local MLflow store, TensorBoard."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ratchet import tabular
from ratchet.errors import InputError, named
from ratchet.measure.formats import FinishedRun, Reader, Reading, tensorboard
from ratchet.measure.values import Value, from_json, from_text

MAX_FOLDER_ENTRIES = 20_000  # a larger folder holds data, not logs
SMALL_TABLE_BYTES = 200_000
MAX_LISTED = 48
CLOCK_SLACK = 0.02  # files get their times from a coarser clock

_NOT_LOGS = frozenset({".git", "node_modules", "__pycache__", "site-packages"})
_STEP_COLUMNS = ("step", "global_step", "iter", "iteration", "epoch")


class Logged(NamedTuple):
    run: str  # the folder, file or id that sets one logger's values apart from another's
    name: str
    step: float
    value: float


Series = dict[tuple[str, str], list[tuple[float, float]]]  # the points of each run and name


def readers(names: Sequence[str]) -> dict[str, Reader]:
    """One for each kind of log. They read a run's files once, and of large ones only these names and the losses."""
    files = functools.cache(_written_logs)

    @functools.cache
    def series(kind: str, output: FinishedRun) -> Series:
        found: Series = {}
        pattern, logged = KINDS[kind]
        for path in (path for path in files(output) if re.search(pattern, path)):
            for run, name, step, value in logged(output, path, names):
                found.setdefault((run, name), []).append((step, value))
        return found

    def read(kind: str, output: FinishedRun, wanted: Sequence[str]) -> Reading:
        logged = series(kind, output)
        runs = {name: _runs_with(logged, name) for name in wanted or [name for _, name in logged][:MAX_LISTED]}
        curve = next(iter(runs[wanted[0]].values()), ()) if wanted else ()
        return Reading({name: _last(name, each) for name, each in runs.items() if each}, curve=tuple(curve))

    return {kind: functools.partial(read, kind) for kind in KINDS}


def _runs_with(series: Series, name: str) -> dict[str, list[tuple[float, float]]]:
    """A name may start with its run's folder, as in `validation/epoch_loss`."""
    exact = {run: points for (run, own), points in series.items() if own == name}
    return exact or {
        run: points
        for (run, own), points in series.items()
        if name.endswith(f"/{own}") and f"/{run}/{own}".endswith(f"/{name}")
    }


def _last(name: str, runs: dict[str, list[tuple[float, float]]]) -> Value:
    ends = {run: from_json(points[-1][1]) for run, points in runs.items()}
    if len({end.value for end in ends.values()}) > 1:
        each = named([f"{run} ({end.value})" for run, end in ends.items()])
        return Value(None, flaw=f"is ambiguous: it is logged in {each}. Name it FOLDER/{name}, or print the score")
    return next(end._replace(exact=end.value) for end in ends.values())


def _written_logs(output: FinishedRun) -> list[str]:
    """The files that this run wrote and that are named like logs, from the root, the oldest first."""
    pattern, folders, found = re.compile("|".join(pattern for pattern, _ in KINDS.values())), [""], []
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(output.root / folder) as listing:
            entries = list(islice(listing, MAX_FOLDER_ENTRIES + 1))
            for entry in entries if len(entries) <= MAX_FOLDER_ENTRIES else ():
                path = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders += [f"{path}/"] * (entry.name not in _NOT_LOGS)
                elif pattern.search(path) and entry.is_file(follow_symlinks=False):
                    found.append((entry.stat().st_mtime, path))
    return [path for written, path in sorted(found) if written >= output.started - CLOCK_SLACK]


def _from_csv(output: FinishedRun, path: str, wanted: Sequence[str]) -> Iterator[Logged]:
    """Only a table with a column of steps or epochs is a log. Lightning leaves a cell empty where it has no value."""
    with (output.root / path).open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(iter(lambda: file.readline(1 << 20), ""), 20))
        if not re.search(r"(?i)step|iter|epoch", "".join(head)):
            return
        file.seek(0)
        separator = tabular.rank_separators(head, ",;\t|")[0][0]
        rows = ((line, [cell.strip() for cell in cells]) for line, cells in tabular.table_rows(file, separator, True))
        header = next((cells for _, cells in islice(rows, 20) if _step_column(cells) is not None), [])
        if (steps := _step_column(header)) is None:
            return
        is_small = os.fstat(file.fileno()).st_size < SMALL_TABLE_BYTES
        columns = [n for n, name in enumerate(header) if is_small or name in wanted or "loss" in name.lower()]
        for line, cells in rows if columns else ():
            step = from_text(cells[steps]) if steps < len(cells) else None
            if step is None or step.flaw:  # an empty row, a repeated header, a total
                continue
            for n in columns:
                if n == steps or n >= len(cells) or cells[n] in ("", "NA"):
                    continue
                value = from_text(cells[n])
                if header[n] in wanted and (header.count(header[n]) > 1 or tabular.width_of(cells) > len(header)):
                    raise InputError(f"line {line} of {path} does not show which cell is `{header[n]}`")
                if not value.flaw or value.value is None:
                    yield Logged(path, header[n], step.value, math.nan if value.flaw else value.value)
                elif header[n] in wanted:
                    raise InputError(f"`{header[n]}` on line {line} of {path} {value.flaw}")


def _step_column(cells: list[str]) -> int | None:
    names = [cell.lower() for cell in cells]
    return next((names.index(name) for name in _STEP_COLUMNS if name in names), None)


def _from_mlflow(output: FinishedRun, path: str, wanted: Sequence[str]) -> Iterator[Logged]:
    """A store outlives its runs, so each value's own time says whether it is this run's."""
    since = (output.started - CLOCK_SLACK) * 1000
    if not path.endswith(".db"):
        run, _, name = path.partition("/metrics/")
        for line in filter(str.strip, (output.root / path).read_text("utf-8-sig", errors="replace").splitlines()):
            try:
                written, value, step = map(float, [*line.split(), "0"][:3])
            except ValueError:
                raise InputError(f"{path} has a line that is not MLflow's time, value and step") from None
            if written >= since:
                yield Logged(run, name, step, value)
        return
    import sqlite3

    query = "SELECT run_uuid, key, step, value, is_nan FROM metrics WHERE timestamp >= ? ORDER BY timestamp, step"
    try:
        with contextlib.closing(sqlite3.connect(f"{(output.root / path).as_uri()}?mode=ro", uri=True)) as store:
            for run, name, step, value, is_nan in store.execute(query, [since]):
                yield Logged(run, name, step, math.nan if is_nan else value)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as MLflow's store ({error})") from None


def _from_tensorboard(output: FinishedRun, path: str, wanted: Sequence[str]) -> Iterator[Logged]:
    leaves = [word.rpartition("/")[2] for word in (*wanted, "loss", "Loss")]
    return (Logged(os.path.dirname(path), *scalar) for scalar in tensorboard.scalars(output.root / path, leaves))


# The most exact first: TensorBoard keeps 32 bits.
KINDS = {
    "csv": (r"\.[ct]sv$", _from_csv),
    "mlflow": (r"(?:^|/)ml(?:flow|runs)[^/]*\.db$|(?:^|/)\d+/[0-9a-f]{32}/metrics/", _from_mlflow),
    "tensorboard": (r"\.tfevents\.[^/]*$", _from_tensorboard),
}

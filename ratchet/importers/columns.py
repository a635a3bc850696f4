"""From named cells to entries. A column whose part is not plain is asked for, never guessed."""

import re
from collections.abc import Mapping, Sequence

from ratchet.errors import InputError
from ratchet.importers.experiment import Experiment, LogOptions, direction_in, outcome_of, time_of
from ratchet.importers.numbers import looks_numeric, scores_in

Cells = tuple[int, list[str]]  # the line that it starts on, and its cells
Columns = Mapping[int, Sequence[str]]  # the cells of each, by its place in the header

_NAMES = {
    "status": "status decision result outcome verdict kept keep keep_discard accepted action state "
    "keep_status run_status",
    "description": "description desc change changes summary idea notes note comment hypothesis what "
    "message title experiment name",
    "commit": "commit commit_hash commit_sha git_commit sha hash",
    "time": "timestamp created_at datetime date time",
    "score": "metric score metric_value primary_metric new_score",
}
NAMES = {part: words.split() for part, words in _NAMES.items()}
_NEVER_A_SCORE = re.compile(
    r"|no|n|num|id|idx|index|.*_id|iter(ation)?|run|exp(eriment)?|trial|round|cycle|step|gen(eration)?|seed|segment|ts"
    r"|memory_gb"
    r"|(iter|run|exp|experiment)_(no|num|number)|(old|prev|baseline|best)(_.*)?"
    r"|(.*_)?(delta|improvement|before|p|p_?val(ue)?|std|stddev|stdev|stderr|ci|confidence)(_.*)?"
)
_AROUND_SCORE = ["commit", "memory_gb"]
_BETTER = re.compile(r"\(?\s*(?:(?:lower|higher)[\W_]*(?:is[\W_]*)?better|[↓↑])\s*\)?", re.IGNORECASE)


def read_experiments(header: list[str], records: list[Cells], options: LogOptions, our_metric: str) -> list[Experiment]:
    keys = [key_of(name) for name in header]
    free = dict(enumerate(zip(*(cells for _, cells in records), strict=True)))  # the columns without a part yet

    def called(part: str) -> list[int]:
        return [at for name in NAMES[part] for at in free if keys[at] == name]

    def take(places: Sequence[int]) -> Sequence[str]:
        return free.pop(places[0]) if places else [""] * len(records)

    if not called("status"):
        raise InputError(f"No row says how it ended. Give each one of: {', '.join(NAMES['status'])}.")
    statuses = take(sorted(called("status"), key=lambda at: -sum(map(bool, map(outcome_of, free[at])))))
    commits = take(called("commit"))
    times = take([at for at in called("time") if keys[at] != "time" or not _is_numeric(free[at])])
    score = _score_column(header, free, options.metric, our_metric)
    written = take([score])
    texts = [free[at] for at in _description_columns(header, free, called("description"), options.description)]
    descriptions = [next((text[n] for text in texts if text[n]), "") for n in range(len(records))]
    others = {header[at]: cells for at, cells in free.items() if header[at] and not (texts and cells is texts[0])}
    # A line with neither a status nor a description is a sum under the table.
    rows = [(n, line) for n, (line, _) in enumerate(records) if statuses[n] or descriptions[n]]
    scores = scores_in({line: written[n] for n, line in rows})
    generic = keys[score] in (*NAMES["score"], "value", "result", key_of(our_metric))
    better = _BETTER.search(header[score])
    return [
        Experiment(
            line=line,
            status=statuses[n],
            score=scores.get(line),
            description=descriptions[n],
            metric=None if generic else _BETTER.sub("", header[score]).strip(),
            direction=direction_in(better[0].replace("↓", "lower").replace("↑", "higher")) if better else None,
            commit=commits[n].strip("-"),
            time=time_of(times[n]),
            unread=written[n] if line not in scores and re.search(r"\d", written[n]) else "",
            metrics={name: cells[n] for name, cells in others.items()},
            written=repr([cell for cell in records[n][1] if cell]),
        )
        for n, line in rows
    ]


def _score_column(header: list[str], free: Columns, asked: str | None, our_metric: str) -> int:
    keys = [key_of(name) for name in header]
    choices = [[at for at in free if keys[at] == key_of(asked or our_metric)]]
    if not asked:
        numeric = [at for at in free if _is_numeric(free[at]) or _is_unfilled(free[at])]
        possible = [at for at in numeric if not _NEVER_A_SCORE.fullmatch(keys[at])]
        # autoresearch's score is val_bpb, and its forks put theirs between commit and memory_gb.
        by_layout = [at for at in possible if keys[at] == "val_bpb" or keys[at - 1 : at + 2 : 2] == _AROUND_SCORE]
        choices += [[at for at in possible if keys[at] in NAMES["score"]], by_layout, possible]
    if len(found := next(filter(None, choices), [])) == 1:
        return found[0]
    cause = f"No single column is called {asked!r}" if asked else "It is not plain which column holds the score"
    raise InputError(f"{cause}; the header has {', '.join(header)}. Name the score's column with --metric.")


def _description_columns(header: list[str], free: Columns, by_name: list[int], asked: str | None) -> list[int]:
    """A row's description is the first of these that it fills."""
    if asked:
        found = [at for at in free if key_of(header[at]) == key_of(asked)]
    else:
        # A column called `experiment` or `name` may only count.
        named = [at for at in by_name if any(free[at]) and not all(cell.isdigit() for cell in free[at] if cell)]
        found = [at for at in free if _is_text(free[at])]
        if named or len(found) < 2:
            return named or found
    if len(found) != 1:
        cause = f"No single column is called {asked!r}" if asked else "It is not plain which column says what was tried"
        raise InputError(f"{cause}; the header has {', '.join(header)}. Name it with --description.")
    return found


def _is_numeric(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if re.search(r"\d", cell)]
    return 2 * sum(map(looks_numeric, filled)) > len(filled)


def _is_unfilled(cells: Sequence[str]) -> bool:
    """As the score's column is in a log of failures, where the column beside it must not take its place."""
    return any(cells) and all(cell.lower() in ("", "-", "n/a", "na", "nan", "inf") for cell in cells)


def _is_text(cells: Sequence[str]) -> bool:
    words = [cell for cell in cells if re.search(r"[^\W\d]{2}", cell) and (" " in cell or not outcome_of(cell))]
    return bool(words) and not _is_unfilled(cells) and 2 * sum(map(looks_numeric, cells)) < len(words)


def key_of(name: str) -> str:
    return re.sub(r"[\W_]+", "_", _BETTER.sub("", name).lower()).strip("_")

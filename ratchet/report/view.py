"""All that the dashboard shows before a row is opened."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ratchet.config.schema import Config
from ratchet.ledger import account_text as say
from ratchet.ledger.account import Account, KeepStatus
from ratchet.report import panels
from ratchet.report.lineages import lineages
from ratchet.report.progress import NAMES, outcome, progress
from ratchet.rows.details import Import, typed
from ratchet.rows.row import Row
from ratchet.text.clean import one_line
from ratchet.text.percent import percent_of
from ratchet.text.summaries import short_gain_text
from ratchet.verify.claims import differing

ALL, IMPORTED = "all", "imported"
SEARCHED = 600  # characters from the end of a failed run's errors


def view(
    rows: Sequence[Row],
    config: Config,
    now: Account | None = None,
    keeps: Mapping[str, KeepStatus] | None = None,
    clean: Callable[[str], str] = str,
) -> dict[str, Any]:
    """`keeps` has what became of each keep. `clean` takes the secrets out of a run's output."""
    keeps = keeps or {}
    removed = {id_ for id_, keep in keeps.items() if keep.removed}
    scopes = [
        _scope(members, config, now, removed) | {"id": id_, "name": name, "note": note}
        for id_, name, note, members in _scopes(rows)
    ]
    return {
        "summary": _summary(now, rows),
        "marks": NAMES,
        "scopes": scopes,
        "rows": [_listed(row, keeps.get(row.id), clean) for row in rows],
    }


def _summary(now: Account | None, rows: Sequence[Row]) -> dict[str, Any]:
    if now is None:
        told: dict[str, Any] = {
            "headline": "No baseline yet",
            "scores": "",
            "sure": "",
            "warnings": [],
            "counts": "",
            "largest": [],
        }
        notes = [_imported(rows)] * any(row.decision == "import" for row in rows)
        return told | {"notes": notes, "cost": "", "next": ("ratchet baseline", "measures where the campaign starts")}
    notes = list(say.notes(now))
    if not now.deterministic and now.noise is not None and now.detectable is not None:
        notes.append(f"The noise of one run is {now.noise:.2g}, so gains from {now.detectable:.2g} can be detected.")
    notes += [say.SMOKE] * any(
        "smoke" in row.flags for row in rows if row.decision == "keep" and row.series == now.series
    )
    gain = f". Total gain {short_gain_text(now.total_gain)}." if now.kept and say.percent(now) else "."
    return {
        "headline": say.headline(now),
        "scores": say.scores(now).replace("->", "→") + gain,
        "sure": say.sureness(now),
        "warnings": list(say.warnings(now)),
        "notes": notes,
        "counts": say.counts(now),
        "largest": [(keep.id, say.keep_gain(keep), keep.description) for keep in now.largest],
        "cost": say.cost(now),
        "next": say.next_command(now),
    }


def _scopes(rows: Sequence[Row]) -> Iterator[tuple[str, str, str, Sequence[Row]]]:
    """The parts that may be looked at alone, the series in force first: each one's id, name, note and rows."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[_scope_of(row)].append(row)
    baselines = [row for row in rows if row.decision == "baseline"]
    for at, row in reversed(list(enumerate(baselines))):
        name = f"Baseline {at + 1}" + " (in force)" * (row is baselines[-1]) if baselines[1:] else "This campaign"
        yield row.id, name, _since(baselines[at - 1], row) if at else "", groups[row.id]
    if IMPORTED in groups:
        yield IMPORTED, "Imported history", _imported(groups[IMPORTED]), groups[IMPORTED]
    if len(groups) > 1 or not (baselines or IMPORTED in groups):
        yield ALL, "Everything", "The line breaks wherever scores cannot be compared.", rows


def _scope_of(row: Row) -> str:
    return IMPORTED if row.decision == "import" else row.id if row.decision == "baseline" else row.series or ""


def _since(old: Row, new: Row) -> str:
    if changed := differing(old.fingerprints, new.fingerprints):
        return f"This baseline changed {', '.join(changed)}, so its scores cannot be compared with earlier ones."
    return "This baseline started the total again, with the same evaluator and data."


def _imported(rows: Sequence[Row]) -> str:
    return say.imported(Counter(typed(row, Import)["status"] for row in rows if row.decision == "import"))


def _scope(rows: Sequence[Row], config: Config, now: Account | None, removed: set[str]) -> dict[str, Any]:
    current = [row for row in rows if now is None or row.series == now.series]  # the config is of this series
    money = panels.money(rows)
    bars = (
        ("Tier funnel", "count", panels.funnel(current, config, removed)),
        ("Outcomes", "count", panels.reasons(rows, removed)),
        ("Where the time went", "seconds", panels.seconds(rows)),
        ("Where the money went", "dollars", money),
        ("Where the tokens went", "count", [] if money else panels.tokens(rows)),
    )
    return {
        "charts": progress(rows, config.metric.name, config.metric.direction, now, removed),
        "lineages": lineages(rows, removed),
        "bars": [{"title": title, "unit": unit, "bars": found} for title, unit, found in bars if found],
        "scatters": panels.surrogates(current, config) + panels.knobs(current, config),
    }


def _listed(row: Row, keep: KeepStatus | None, clean: Callable[[str], str]) -> dict[str, Any]:
    kind = "removed" if keep and keep.removed else outcome(row)
    tone = "discard" if kind in ("discard", "crash", "child", "error") else "event"
    flags = [flag for flag in row.flags if flag != "smoke" or kind != "discard"]  # nearly every loser has one run
    failed = [run for run in row.measurements if run.failure]
    words = [row.decision, row.reason or "", *row.changed_paths[:20]]
    words += [row.summary[:SEARCHED]] * (row.score is None or tone == "event")
    words += [clean(run.stderr or run.stdout)[-SEARCHED:] for run in failed[-1:]]
    return {
        "id": row.id,
        "scope": _scope_of(row),
        "outcome": row.reason if kind == "discard" and row.reason else kind,
        "tone": kind if kind in ("keep", "removed") else "failed" if tone == "discard" and row.score is None else tone,
        "description": one_line((row.summary if row.decision == "promote" else row.description) or row.summary, 500),
        "tier": row.tier or "",
        "score": row.score,
        "gain": short_gain_text(row.gain) if row.gain else "",
        "percent": percent_of(row).partition(" (")[0],
        "time": row.time,
        "flags": [keep.status, *flags] if keep and not keep.removed else flags,
        "words": one_line(" ".join(words)),
    }

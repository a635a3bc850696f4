"""Add a log's rows to a campaign's ledger, and correct those that were read another way before."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from ratchet.campaign import Campaign
from ratchet.config.load import read_config
from ratchet.errors import InputError
from ratchet.importers.experiment import LogOptions
from ratchet.importers.log import Log, read_log
from ratchet.rows.details import Import, typed
from ratchet.rows.row import Row
from ratchet.text.clean import printable
from ratchet.value_type import value_type


@value_type()
class Imported:
    rows: int
    added: int
    corrected: int  # the rest were there already, as they are
    statuses: dict[str, int]
    metric: str | None
    direction: str | None
    notes: tuple[str, ...]


def import_log(campaign: Campaign, path: Path, options: LogOptions, dry_run: bool = False) -> Imported:
    with campaign.writing():
        ledger = campaign.ledger
        config = ledger.pin.config if ledger.pin else read_config(campaign.root / campaign.config_path)
        known = {
            key: row
            for row in with_corrections(ledger.newest(-1, "import"))
            for key in _keys(row.id, typed(row, Import))
        }
        log = _read_as_before(partial(read_log, path, config.metric), options, known)
        pairs = [(fields, _earlier(fields, known)) for fields in log.rows]
        # Another log may happen to share a row with this one, and must not correct it.
        same_log = pairs[0][1] is not None
        new = [
            _correction(one, old) if old else one for one, old in pairs if not old or (same_log and _differs(one, old))
        ]
        if new and not dry_run:
            nothing_of_ours = {"series": None, "checkpoint": None, "checkpoint_tree": None}
            ledger.append(
                [campaign.row("import", fingerprints={}, environment={}, **nothing_of_ours, **one) for one in new]
            )
    added, first = sum(old is None for _, old in pairs), log.rows[0]
    statuses = dict(Counter(fields["details"]["status"] for fields in log.rows))
    return Imported(len(log.rows), added, len(new) - added, statuses, first["metric"], first["direction"], log.notes)


def _read_as_before(read: Callable[[LogOptions], Log], options: LogOptions, known: Mapping[str, Row]) -> Log:
    """A log that has grown is read with last time's options, or leaving one out would undo a correction."""
    given = {name: value for name, value in asdict(options).items() if value}
    for told in dict.fromkeys(map(_told, known.values())):
        # A direction that was given for one column says nothing of another.
        kept = told if options.metric in (None, told.metric) else replace(told, direction=None)
        with suppress(InputError):  # these were another log's options
            log = read(replace(kept, **given))
            if (old := _earlier(log.rows[0], known)) and _told(old) == told:
                return log
    return read(options)


def with_corrections(rows: Iterable[Row]) -> list[Row]:
    """The ledger only grows, so a correction is a later row. Here it takes the place of the one that it corrects."""
    return list({typed(row, Import).get("corrects", row.id): row for row in rows}.values())


def _told(row: Row) -> LogOptions:
    return LogOptions(**typed(row, Import).get("told", {}))


def _keys(row_id: str, details: Import) -> list[str]:
    """An id survives saving the file another way, and the digest of the text survives reading another column."""
    return [key for key in (details.get("digest"), details.get("corrects", row_id)) if key]


def _earlier(fields: Mapping[str, Any], known: Mapping[str, Row]) -> Row | None:
    return next((known[key] for key in _keys(fields["id"], fields["details"]) if key in known), None)


def _differs(fields: Mapping[str, Any], old: Row) -> bool:
    changed = any(fields[name] != getattr(old, name) for name in ("metric", "direction", "score"))
    changed |= printable(fields["description"]) != printable(old.description)
    return changed or fields["details"]["status"] != typed(old, Import).get("status")


def _correction(fields: dict[str, Any], old: Row) -> dict[str, Any]:
    details = fields["details"] | {"corrects": typed(old, Import).get("corrects", old.id)}
    return fields | {"id": hashlib.sha256(old.id.encode()).hexdigest()[:12], "details": details}

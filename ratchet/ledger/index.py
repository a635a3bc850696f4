"""A disposable SQLite index of the ledger, so that nothing costs more at row 100,000 than at row 10."""

import functools
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ratchet import codec
from ratchet.errors import RatchetError
from ratchet.ledger import totals
from ratchet.rows.details import Carried, Import, Proposed, Undo, typed
from ratchet.rows.row import Measurement, Row

LAYOUT = 3  # an index of another layout is rebuilt
RUNS_RECALLED = 32  # per tree and tier

_TABLES = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS rows (
    n INTEGER PRIMARY KEY, id TEXT, decision TEXT, reason TEXT, series TEXT, tree TEXT, start INTEGER
);
CREATE INDEX IF NOT EXISTS rows_id ON rows (id);
CREATE INDEX IF NOT EXISTS rows_decision ON rows (decision);
CREATE INDEX IF NOT EXISTS rows_reason ON rows (reason);
CREATE INDEX IF NOT EXISTS rows_tree ON rows (tree);
CREATE TABLE IF NOT EXISTS notable (kind TEXT, key TEXT, rank REAL, start INTEGER, PRIMARY KEY (key, kind));
CREATE INDEX IF NOT EXISTS notable_rank ON notable (kind, rank);
CREATE TABLE IF NOT EXISTS runs (n INTEGER PRIMARY KEY, series TEXT, tree TEXT, tier TEXT, run BLOB);
CREATE INDEX IF NOT EXISTS runs_tree ON runs (series, tree, tier);
"""


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise RatchetError(f"Cannot write the ledger's index ({error}). Check the disk, and try again.") from None


_parse_recent = functools.lru_cache(128)(functools.partial(codec.decode, kind=Measurement))


def _parse_run(run: bytes) -> Measurement:
    """A loop reads the checkpoint's runs many times a turn."""
    found: Measurement = _parse_recent(run) if len(run) < 20_000 else codec.decode(run, Measurement)
    return found


class Index:
    def __init__(self, path: Path | None) -> None:
        try:
            self._open(path)
        except sqlite3.DatabaseError:
            if path is None:
                raise
            path.unlink()
            self._open(path)

    def _open(self, path: Path | None) -> None:
        with _explained():
            self._db = sqlite3.connect(path or ":memory:", timeout=600, isolation_level=None, check_same_thread=False)
            self._db.executescript("PRAGMA synchronous = OFF;" + _TABLES + totals.TABLES)
        self.totals = totals.Totals(self._db)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Also what keeps other processes from seeing, or mending, a row that is half written."""
        with _explained():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def fact(self, name: str) -> bytes:
        found = self._db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchall()
        return found[0][0] if found else b""

    def note(self, **facts: bytes) -> None:
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    def clear(self) -> None:
        for table in ("facts", "rows", "notable", "runs", *totals.NAMES):
            self._db.execute(f"DELETE FROM {table}")

    def add(self, row: Row, start: int) -> None:
        values = (row.id, row.decision, row.reason, row.series, row.tree, start)
        self._db.execute("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
        self._add_notable(row, start)
        if "standing" in typed(row, Carried):  # older runs of these trees are from another machine or other data
            trees = {(row.series, run.tree) for run in row.measurements}
            self._db.executemany("DELETE FROM runs WHERE series = ? AND tree = ?", trees)
        elif row.decision not in ("baseline", "keep", "discard", "promote") or row.reason == "surface_violation":
            return
        for run in row.measurements:
            if run.failure is None:
                bare = codec.encode(replace(run, stdout="", stderr="", command=""))
                self._db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)", (row.series, run.tree, run.tier, bare))

    def _add_notable(self, row: Row, start: int) -> None:
        """Wins rank by their gain, and lessons by when they were last written."""
        imported, found = typed(row, Import), []
        key = str(imported.get("corrects") or typed(row, Undo).get("undone") or row.id)
        if key != row.id:
            self._db.execute("DELETE FROM notable WHERE key = ?", (key,))
        if row.decision == "keep" and row.gain:
            found.append((f"keep {row.metric}", key, row.gain.estimate))
        elif imported.get("status") == "keep" and row.score is not None and row.checkpoint_score:
            sign = -1 if row.direction == "minimize" else 1  # logs differ in their units, so this one is a share
            found.append(("import", key, sign * (row.score - row.checkpoint_score) / abs(row.checkpoint_score)))
        if lesson := typed(row, Proposed).get("lesson"):
            found.append(("lesson", str(lesson), start))
        self._db.executemany("REPLACE INTO notable VALUES (?, ?, ?, ?)", [(*one, start) for one in found])

    def notable(self, kind: str, count: int) -> list[int]:
        query = "SELECT start FROM notable WHERE kind = ? AND rank > 0 ORDER BY rank DESC LIMIT ?"
        return [start for (start,) in self._db.execute(query, (kind, count)).fetchall()]

    def runs(self, series: str, trees: Sequence[str], tiers: Sequence[str]) -> tuple[Measurement, ...]:
        query = "SELECT n, run FROM runs WHERE series = ? AND tree = ? AND tier = ? ORDER BY n DESC LIMIT ?"
        found = [
            pair
            for tree in set(trees)
            for tier in tiers
            for pair in self._db.execute(query, (series, tree, tier, RUNS_RECALLED)).fetchall()
        ]
        return tuple(_parse_run(run) for _, run in sorted(found))

    def newest(self, count: int, **columns: str) -> list[tuple[int, int]]:
        """The numbers and file offsets of the newest rows with these values, newest first. The first is the key."""
        where = " AND ".join(f"{'+' * bool(n)}{column} = ?" for n, column in enumerate(columns)) or "1"
        query = f"SELECT n, start FROM rows WHERE {where} ORDER BY n DESC LIMIT ?"
        return self._db.execute(query, (*columns.values(), min(count, 1 << 62))).fetchall()

    def starting(self, prefix: str) -> list[int]:
        """The file offsets of up to two rows whose id starts so."""
        query = "SELECT start FROM rows WHERE id >= ? AND id < ? ORDER BY id LIMIT 2"
        return [start for (start,) in self._db.execute(query, (prefix, prefix + "\uffff")).fetchall()]

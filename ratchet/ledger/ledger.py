"""The ledger. A ref is the authority; results.jsonl and the index are rebuilt from it whenever they disagree.

Each commit of `refs/ratchet/<campaign>/rows` has rows as its message, one a line, and the pin as its one file.
"""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ratchet import __version__, codec
from ratchet.errors import GitError, InputError, RatchetError
from ratchet.git.repository import Git
from ratchet.git.values import Move
from ratchet.ledger.index import LAYOUT, Index
from ratchet.ledger.replay import PinnedConfig, State, advance, series_summary
from ratchet.ledger.totals import Totals
from ratchet.rows.details import Carried, Moved, typed
from ratchet.rows.row import SCHEMA, Measurement, Row
from ratchet.rules.surfaces import CONFIG_FOLDER
from ratchet.rules.trial import SeriesSummary
from ratchet.validation import InvalidError, validate

Pinned = tuple[PinnedConfig | None, Sequence[Row]]  # rows, and the pin that comes into force with them
RECENT_ROWS, RECENT_ROW_BYTES = 200, 20_000  # a loop reads the same newest rows at every turn


def read_pin(git: Git, tree: str) -> PinnedConfig | None:
    pin: PinnedConfig | None = codec.decode(git.read(f"{tree}:pin.json"), PinnedConfig | None)
    return pin


def stored(git: Git, tip: str) -> Iterator[tuple[str, bytes]]:
    """Each line of a ledger ref, oldest first, with the tree that holds its pin."""
    try:
        yield from ((tree, line) for tree, line in git.history.message_lines(tip) if line.startswith(b"{"))
    except GitError:
        raise GitError(f"Git cannot read the ledger at {tip}. Run `git fsck`, or fetch the rows again.") from None


def parse_row(line: bytes, *, fetched: bool = False) -> Row:
    try:
        row = validate(codec.decode(line), Row) if fetched else codec.decode(line, Row)
    except (codec.DecodeError, InvalidError) as error:
        raise InputError(f"The ledger has a row that this ratchet cannot read ({error}). Upgrade ratchet.") from None
    if row.schema != SCHEMA:
        raise InputError(f"The ledger has rows of the format {row.schema}. Upgrade ratchet to read them.")
    return row


class Ledger:
    """Safe to share between threads. `state` and `pin` are as of the last `refresh` or `append`."""

    def __init__(self, git: Git, campaign: str, folder: Path) -> None:
        self.git, self.name = git, campaign
        self.ref = f"refs/ratchet/{campaign}/rows"
        self.path = git.root / CONFIG_FOLDER / campaign / "results.jsonl"
        self.state: State | None = None
        self.pin: PinnedConfig | None = None
        self.folder = folder
        self._tip = self._tree = ""
        self._index = Index(None)
        self._recent: dict[int, Row] = {}  # by their offsets
        self._on_disk = False
        self._mutex = threading.RLock()

    def refresh(self) -> None:
        with self._mutex:
            tip = self._stored_tip()
            if not tip and not self._on_disk:
                return  # looking at a campaign that has no rows leaves no trace
            self._open()
            if self._index.fact("stamp") != self._stamp(tip):
                with self._index.transaction():
                    tip = self._stored_tip()
                    if self._index.fact("stamp") != self._stamp(tip):
                        self._rebuild(tip)
            if self._tip != tip:
                try:
                    self._load()
                except codec.DecodeError:  # another build of ratchet wrote the index
                    with self._index.transaction():
                        self._rebuild(self._stored_tip())

    def reopen(self) -> None:
        """After the index's file was replaced."""
        self._on_disk = False
        self.refresh()

    def append(self, rows: Sequence[Row], *, moves: Sequence[Move] = (), pin: PinnedConfig | None = None) -> None:
        """Record the rows and move the refs: all of it, or nothing. A baseline brings its pin."""
        self.extend([(pin, rows)], moves)

    def extend(self, parts: Sequence[Pinned], moves: Sequence[Move] = ()) -> None:
        """Like `append`, for rows under several pins."""
        with self._mutex:
            self._open()
            try:
                with self._index.transaction():
                    if self._index.fact("stamp") != self._stamp(self._tip):
                        self._rebuild(self._stored_tip())
                    old, rows = self._tip, [row for _, part in parts for row in part]
                    for pin, part in parts:
                        self._write(pin, part)
                    self._store()
                    moves = [Move(self.ref, self._tip, old), *moves]
                    if self.state and any(row.commit or "validated" in typed(row, Moved) for row in rows):
                        moves.append(Move(self.ref.removesuffix("rows") + "checkpoint", self.state.checkpoint.commit))
                        moves.append(Move(self.ref.removesuffix("rows") + "validated", self.state.validated.commit))
                    self.git.move(moves)
            except BaseException:
                self._load()
                raise

    def _write(self, pin: PinnedConfig | None, rows: Sequence[Row]) -> None:
        lines = [codec.encode(row) + b"\n" for row in rows]
        if pin or not self._tree:
            self._tree, self.pin = self.git.make_tree({"pin.json": codec.encode(pin)}), pin
        self._tip = self.git.commit(self._tree, [self._tip] if self._tip else [], b"".join(lines))
        with self.path.open("ab") as file:
            for row, line in zip(rows, lines, strict=True):
                self._take(row, file.tell())
                file.write(line)

    @property
    def clone(self) -> str:
        """The name under which these rows are shared. A clone that resumed began with the rows of another."""
        for row in self.newest(1, "resume"):
            return typed(row, Carried)["clone"]
        return self.newest(-1, "baseline")[0].id

    def rehearse(self, baseline: Row, pin: PinnedConfig) -> None:
        """Start a series in memory alone, for a dry run that has no stored baseline."""
        self._index, self.pin, self._on_disk = Index(None), pin, False
        self._take(baseline, 0)

    def earlier(self, series: str, *trees: str) -> tuple[Measurement, ...]:
        """The newest successful runs of these trees, oldest first."""
        with self._mutex:
            return self._index.runs(series, trees, [tier.name for tier in self.pin.config.tier] if self.pin else [])

    def summary(self) -> SeriesSummary:
        """Of the current series, which there must be."""
        assert self.state and self.pin
        return series_summary(self.state, self.pin.config, self.earlier)

    def lines(self) -> Iterator[bytes]:
        """Every row as it is stored, oldest first."""
        if self._tip:
            with self.path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def rows(self) -> Iterator[Row]:
        return map(parse_row, self.lines())

    def newest(self, count: int = -1, *decisions: str, **columns: str) -> list[Row]:
        """The newest rows, oldest first: of any of these decisions, with a given `tree`, `reason` or `series`."""
        with self._mutex:
            filters = [{**columns, "decision": decision} for decision in decisions] or [columns]
            # The most telling column leads, so that SQLite never walks a whole series.
            ordered = [{k: f[k] for k in ("id", "tree", "reason", "decision", "series") if k in f} for f in filters]
            found = sorted((pair for only in ordered for pair in self._index.newest(count, **only)), reverse=True)
            return self.read([start for _, start in reversed(found if count < 0 else found[:count])])

    def notable(self, kind: str, count: int) -> list[Row]:
        """Of the whole campaign, the foremost first: the rows of the kind `keep METRIC`, `import` or `lesson`."""
        with self._mutex:
            return self.read(self._index.notable(kind, count))

    def __len__(self) -> int:
        with self._mutex:
            return sum(n for n, _ in self._index.newest(1))

    def find(self, prefix: str) -> Row:
        """The row with this id, or the only one whose id starts so."""
        prefix = prefix.encode(errors="replace").decode()
        with self._mutex:
            rows = self.newest(1, id=prefix) or self.read(self._index.starting(prefix))
        if len(rows) != 1:
            raise InputError(f"{'Several rows have' if rows else 'No row has'} the id {prefix!r}. See `ratchet log`.")
        return rows[0]

    @contextmanager
    def summed(self) -> Iterator[Totals]:
        """No other thread adds a row meanwhile."""
        with self._mutex:
            yield self._index.totals

    def read(self, starts: Sequence[int]) -> list[Row]:
        """The rows at these offsets of the file."""
        with self._mutex:
            rows = {start: self._recent[start] for start in starts if start in self._recent}
            if missing := [start for start in starts if start not in rows]:
                with self.path.open("rb") as file:
                    for start in missing:
                        file.seek(start)
                        rows[start] = parse_row(line := file.readline())
                        if len(line) < RECENT_ROW_BYTES:
                            self._recent[start] = rows[start]
                        if len(self._recent) > RECENT_ROWS:
                            del self._recent[next(iter(self._recent))]
            return [rows[start] for start in starts]

    def _open(self) -> None:
        if not self._on_disk:
            configs = self.git.root / CONFIG_FOLDER
            if not self.path.exists() and configs.exists() and os.statvfs(configs).f_flag & os.ST_RDONLY:
                import tempfile

                self._scratch = tempfile.TemporaryDirectory()  # for a reader in a worker's sandbox
                self.folder, self.path = Path(self._scratch.name), Path(self._scratch.name, self.path.name)
            self.folder.mkdir(parents=True, exist_ok=True)
            self._index, self._on_disk = Index(self.folder / f"ledger-{__version__}.sqlite"), True

    def _stored_tip(self) -> str:
        return self.git.lookup(self.ref)

    def _stamp(self, tip: str) -> bytes:
        if not (self.path.exists() and self.path.with_name(".gitignore").exists()):
            return b"missing"
        seen = self.path.stat()
        return f"{LAYOUT} {tip} {seen.st_size} {seen.st_mtime_ns} {seen.st_ctime_ns} {seen.st_ino}".encode()

    def _take(self, row: Row, start: int) -> None:
        before = self.state
        if self.pin:
            self.state = advance(self.state, row, self.pin.config, self.earlier)
        self._index.add(row, start)
        self._index.totals.add(row, start, before, self.state)

    def _store(self) -> None:
        head = codec.encode((self._tip, self._tree, self.pin, self.state))
        self._index.note(stamp=self._stamp(self._tip), head=head)

    def _load(self) -> None:
        self._recent.clear()
        head = self._index.fact("head") or b'["","",null,null]'
        self._tip, self._tree, self.pin, self.state = codec.decode(
            head, tuple[str, str, PinnedConfig | None, State | None]
        )

    def _rebuild(self, tip: str) -> None:
        import filecmp
        import shutil

        self._index.clear()
        self._recent.clear()
        self._tip, self._tree, self.pin, self.state = tip, "", None, None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            (self.path.parent / ".gitignore").write_text("*\n")
            before = self.path.with_name(f"replaced-{time.time_ns()}.jsonl")
            if self.path.is_file() and self.path.stat().st_size:
                shutil.copyfile(self.path, before)
            with self.path.open("wb") as file:
                for tree, line in stored(self.git, tip) if tip else ():
                    if tree != self._tree:
                        self._tree, self.pin = tree, read_pin(self.git, tree)
                    self._take(parse_row(line, fetched="/shared/" in self.ref), file.tell())
                    file.write(line)
        except OSError as error:
            where = os.path.relpath(self.path, self.git.root)
            raise RatchetError(f"Cannot write {where}: {error.strerror}. Mend that and try again.") from None
        if before.exists() and filecmp.cmp(before, self.path, shallow=False):
            before.unlink()
        self._store()

"""The commands, for Python. Each method calls the use case that the command of its name calls.

A discard is a row like any other. What makes a command exit 2 raises `RatchetError`, or the system's `OSError`.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ratchet import codec
from ratchet.campaign import Campaign
from ratchet.commands.accept import accept
from ratchet.commands.baseline import baseline
from ratchet.commands.certify import certify
from ratchet.commands.finalize import Finalized, finalize, plan
from ratchet.commands.follow_up import follow_up_after
from ratchet.commands.init import init
from ratchet.commands.promote import promote
from ratchet.commands.reset import reset
from ratchet.commands.restore import restore
from ratchet.commands.resume import resume
from ratchet.commands.show import show
from ratchet.commands.status import Status, status
from ratchet.commands.sync import sync
from ratchet.commands.undo import undo
from ratchet.config.loop import Loop
from ratchet.decision.judge import judge
from ratchet.errors import ConfigError, InputError, RatchetError
from ratchet.loop.brief import brief
from ratchet.loop.engine import Options, run_loop
from ratchet.report.data import ReportData
from ratchet.report.markdown import markdown
from ratchet.rows.row import Row
from ratchet.validation import InvalidError, validate
from ratchet.verify import Verified, verify

__all__ = ["Finalized", "Ratchet", "RatchetError", "Row", "Status", "Verified"]


class Ratchet:
    """A campaign of the repository that holds `path`. With a single campaign, it needs no name."""

    def __init__(self, path: str | os.PathLike[str] = ".", campaign: str | None = None) -> None:
        if not os.path.isdir(path):
            raise InputError(f"{path} is not a folder. Give one inside the repository.")
        self._opened = Campaign(Path(path).resolve(), campaign)

    @property
    def _campaign(self) -> Campaign:
        self._opened.refresh()
        return self._opened

    def init(self, config: dict[str, Any], *, here: bool = False) -> Row:
        """Commit a config, given as the tables of its TOML file, and take the baseline."""
        return init(self._opened, config, here=here)

    def baseline(self) -> Row:
        return baseline(self._opened)

    def run(self, description: str, *, lesson: str = "", simplify: bool = False, dry_run: bool = False) -> Row:
        row = judge(self._opened, description, lesson=lesson, simplify=simplify, dry_run=dry_run)
        for later in follow_up_after(self._opened, row):
            self._opened.notify(f"{later.decision} {later.id}: {later.summary}")
        return row

    def status(self) -> Status:
        return status(self._campaign)

    def log(self, newest: int | None = None) -> Iterator[Row]:
        ledger = self._campaign.ledger
        return ledger.rows() if newest is None else iter(ledger.newest(newest))

    def show(self, row_id: str | None = None) -> tuple[Row, str]:
        """The row, by default the newest, and its diff."""
        return show(self._campaign, row_id)

    def restore(self, row_id: str, *, exact: bool = False) -> list[str]:
        """The paths that it changed."""
        return restore(self._opened, row_id, exact=exact)

    def undo(self) -> Row:
        return undo(self._opened)

    def reset(self) -> Row | None:
        return reset(self._opened)

    def sync(self, base: str) -> Row | None:
        """None if the campaign is on that base already."""
        return sync(self._opened, base)

    def accept(self, description: str) -> Row:
        return accept(self._opened, description)

    def resume(self, remote: str = "origin") -> list[Row]:
        """Empty if no other clone has shared anything new."""
        return resume(self._opened, remote)

    def promote(self) -> list[Row]:
        return promote(self._opened)

    def certify(self, seeds: int | None = None) -> Row:
        """The gain holds if the row's status is `certified`."""
        return certify(self._opened, seeds)

    def brief(self) -> str:
        return brief(self._campaign)

    def loop(
        self,
        on_row: Callable[[Row], None] = lambda row: None,
        *,
        fresh: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        generations: int | None = None,
        population: int | None = None,
        **settings: Any,
    ) -> Row:
        """Run the loop to its stop row. `settings` are keys of the config's [loop] table, and override it.

        With `generations` or `population` it searches by generations, as `--evolve` does.
        """
        given = {"generations": generations, "population": population}
        sizes: dict[str, Any] = {name: size for name, size in given.items() if size is not None}
        options = Options(fresh=fresh, workers=workers, cluster=cluster, evolve=bool(sizes), **sizes)
        try:
            loop = validate(codec.to_plain(self._campaign.config.loop) | settings, Loop)
        except InvalidError as error:
            raise ConfigError(f"{error}. The settings are the keys of the [loop] table.") from None
        return run_loop(self._opened, loop, on_row, options)

    def report(self, ids: Sequence[str] = (), *, base: str | None = None) -> str:
        """A pull request body."""
        ids = (ids,) if isinstance(ids, str) else ids
        return markdown(ReportData(self._campaign, ids[0] if ids else None), tuple(ids), base)

    def verify(self, span: str, *, report: str | None = None, rerun: bool = False) -> Verified:
        """Check `BASE..HEAD`, and the text of its pull request if given."""
        return verify(self._opened.git, span, report=report, again=rerun)

    def finalize(self, branch: str | None = None, *, seeds: int | None = None, split: bool = False) -> Finalized:
        return finalize(self._opened, plan(self._campaign, branch, seeds=seeds, split=split))

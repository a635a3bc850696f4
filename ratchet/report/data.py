"""The ledger that a report is about, with its config and its account."""

import functools
from typing import Any

from ratchet.campaign import Campaign
from ratchet.commands.share import ledgers
from ratchet.config.load import read_config
from ratchet.config.schema import Config
from ratchet.errors import InputError
from ratchet.held_out.scores import unsealed
from ratchet.importers.record import with_corrections
from ratchet.ledger.account import Account, account, outcomes
from ratchet.ledger.public_rows import secrets_of, without_secrets
from ratchet.report.page import page
from ratchet.report.progress import progress
from ratchet.report.row_view import RowView, row_views
from ratchet.report.svg import svg
from ratchet.report.view import view
from ratchet.rows.row import Row
from ratchet.rules.surfaces import surfaces_of
from ratchet.text.secrets import Secrets


class ReportData:
    """This clone's own rows; or fetched ones, if it has none or if the row `about` is among those."""

    stays_here = False  # then the rows are not searched for secrets, which a live page would do at every update

    def __init__(self, campaign: Campaign, about: str | None = None) -> None:
        self.name, self.git, self._config_path = campaign.name, campaign.git, campaign.root / campaign.config_path
        self.folder = campaign.folder
        for ledger in ledgers(campaign.ledger):
            if about is None or any(row.id.startswith(about) for row in ledger.rows()):
                self.ledger = ledger
                return
        raise InputError(
            f"No row has the id {about!r}. See `ratchet log`, or get others' rows with `ratchet share fetch`."
            if about
            else f"The campaign `{campaign.name}` has no rows here. Run `ratchet baseline` or `ratchet share fetch`."
        )

    @property
    def config(self) -> Config:
        return self.ledger.pin.config if self.ledger.pin else read_config(self._config_path)

    def account(self, keeps: int = 0) -> Account | None:
        return account(self.ledger, keeps, shown=self._public) if self.ledger.state else None

    def rows(self, ids: tuple[str, ...] = ()) -> list[Row]:
        found = map(self.ledger.find, dict.fromkeys(ids)) if ids else with_corrections(self.ledger.rows())
        return [self._public(unsealed(self.git, row)) for row in found]

    def _public(self, row: Row) -> Row:
        return row if self.stays_here else without_secrets(row, self.secrets)

    @functools.cached_property
    def secrets(self) -> Secrets:
        return secrets_of(self.git)

    def row_views(self, rows: list[Row]) -> dict[str, RowView]:
        surfaces = self.ledger.pin.surfaces if self.ledger.pin else surfaces_of(self.config)
        return row_views(self.git, rows, self.secrets, surfaces, outcomes(self.ledger), self.ledger.earlier)

    def view(self, rows: list[Row]) -> dict[str, Any]:
        return view(
            rows, self.config, self.account(), outcomes(self.ledger), str if self.stays_here else self.secrets.remove
        )

    def html(self, rows: list[Row]) -> str:
        return page(self.name, self.view(rows), self.row_views(rows))

    def svg(self, rows: list[Row]) -> str:
        metric, removed = self.config.metric, {id_ for id_, keep in outcomes(self.ledger).items() if keep.removed}
        return svg(progress(rows, metric.name, metric.direction, self.account(), removed)[0])

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_json, print_out
from ratchet.commands import share


@click.command()
@click.argument("way", type=click.Choice(["push", "fetch"]))
@click.argument("remote", default="origin")
@campaign_option
@json_option
def command(way: str, remote: str, name: str | None, as_json: bool) -> None:
    """Push rows to a git remote, or fetch others' rows.

    Discarded code and its output are never pushed. Fetched rows serve `report`, `ui` and `verify`, and never move
    the checkpoint. REMOTE is origin unless given.
    """
    campaign = open_campaign(name)
    refs = dict([share.push(campaign, remote)]) if way == "push" else share.fetch(campaign.ledger, remote)
    if as_json:
        print_json({"refs": refs})
        return
    for ref, count in refs.items():
        print_out(f"{count} rows in {ref}")
    if not refs:
        print_out(
            f"That remote has no rows of the campaign `{campaign.name}`. Its author can run `ratchet share push`."
        )

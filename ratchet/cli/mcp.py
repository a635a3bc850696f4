import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_json, print_out


@click.command()
@click.option("--register", type=click.Choice(["codex"]), help="Add the server to this agent's config, and exit.")
@campaign_option
@json_option
def command(register: str | None, name: str | None, as_json: bool) -> None:
    """Serve the campaign to an agent over MCP (stdio)."""
    campaign = open_campaign(name)
    if register:
        from ratchet.mcp import codex

        file, server = codex.register(campaign.root, campaign.name)
        if as_json:
            print_json({"path": str(file), "server": server})
        else:
            print_out(f"Added {server} to {file}. It gets the variables that are set now.")
        return
    from ratchet.mcp.server import serve

    serve(campaign.git, campaign.name)

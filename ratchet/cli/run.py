import sys
from contextlib import nullcontext, redirect_stdout

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import exit_code, print_row
from ratchet.decision.judge import judge


@click.command()
@click.option("-m", "--message", required=True, help="What the edit tries.")
@click.option("--lesson", metavar="TEXT", default="", help="What the rows have taught you. Later briefs show it.")
@click.option("--simplify", is_flag=True, help="Also keep an edit that removes code and is shown to be no worse.")
@click.option("--dry-run", is_flag=True, help="Give the verdict, but record nothing and change nothing.")
@campaign_option
@json_option
def command(message: str, lesson: str, simplify: bool, dry_run: bool, name: str | None, as_json: bool) -> int:
    """Judge your edit: commit it, or put it back.

    Exits 0 for a keep, 1 for a discard, 2 if nothing was decided, and 3 if frozen data or a file outside
    the editable surface changed.
    """
    campaign = open_campaign(name)
    campaign.git.prepare_to_write()
    row = judge(campaign, message, lesson=lesson, simplify=simplify, dry_run=dry_run)
    print_row(row, as_json)
    if row.noise and row.decision == "discard" and not dry_run:
        from ratchet.commands.follow_up import follow_up_after

        for later in follow_up_after(campaign, row):
            # With --json, standard output holds the one row that was asked for.
            with redirect_stdout(sys.stderr) if as_json else nullcontext():
                print_row(later, as_json=False)
    return exit_code(row)

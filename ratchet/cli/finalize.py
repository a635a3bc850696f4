import sys

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import display, print_err, print_json, print_out, shows_progress
from ratchet.commands.finalize import finalize, plan
from ratchet.text.clean import one_line


@click.command()
@click.option("--branch", metavar="NAME", help="The branch to write; by default review/<campaign>.")
@click.option("--split", is_flag=True, help="Also write one branch for each independent group of files.")
@click.option("--seeds", type=click.IntRange(2, 1000), help="Fresh seeds for the total; 5, or more for a timing.")
@click.option("--dry-run", is_flag=True, help="Show the cost and stop.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask at a terminal.")
@campaign_option
@json_option
def command(
    branch: str | None, split: bool, seeds: int | None, dry_run: bool, yes: bool, name: str | None, as_json: bool
) -> None:
    """Write a review branch of the keeps that earn their place.

    Each keep is left out in turn, and dropped if the rest is no worse. The campaign's branch stays as it is.
    """
    campaign = open_campaign(name)
    planned = plan(campaign, branch, seeds=seeds, split=split)
    each = f", about {planned.seconds_per_run:.3g} s each" if planned.seconds_per_run else ""
    (print_out if dry_run and not as_json else print_err)(
        f"Leaving out each of {planned.keeps} keeps, then measuring both ends {planned.seeds} times, "
        f"takes about {planned.likely_runs} runs{each}; at most {planned.most_runs}."
    )
    if dry_run:
        if as_json:
            print_json(planned)
        return
    if sys.stdin.isatty() and not (yes or as_json or click.confirm("Go on?", default=True, err=True)):
        return
    if shows_progress():
        display().runs.expected = planned.likely_runs
    done = finalize(campaign, planned)
    if as_json:
        print_json(done)
        return
    for keep in done.keeps:
        print_out(f"{'dropped' if keep.dropped else 'kept':7} {keep.id}  {one_line(keep.description, 80)}")
    for review in done.branches:
        print_out(f"{review.branch}: {review.summary} `ratchet report {review.row}` writes its pull request.")
    if not done.branches:
        print_out("No keep earned its place, so no branch was written.")

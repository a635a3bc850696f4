from pathlib import Path

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_err, print_json, print_out
from ratchet.config.schema import Direction
from ratchet.importers.experiment import LogOptions
from ratchet.importers.record import import_log


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--metric", metavar="NAME", help="The column that holds the score.")
@click.option("--description", metavar="NAME", help="The column that says what was tried.")
@click.option("--minimize", "direction", flag_value="minimize", default=None, help="Lower scores are better.")
@click.option("--maximize", "direction", flag_value="maximize", default=None, help="Higher scores are better.")
@click.option("--dry-run", is_flag=True, help="Say what would be read, and record nothing.")
@campaign_option
@json_option
def command(
    file: Path,
    metric: str | None,
    description: str | None,
    direction: Direction | None,
    dry_run: bool,
    name: str | None,
    as_json: bool,
) -> None:
    """Bring in another harness's log as unverified history.

    FILE is a results.tsv, a pi-autoresearch log, NERB's rows or other JSON lines. The checkpoint does not move.
    To correct a column or the direction, import the file again with the option.
    """
    done = import_log(open_campaign(name), file, LogOptions(metric, direction, description), dry_run)
    if as_json:
        print_json(done)
        return
    counts = ", ".join(f"{count} {status}" for status, count in done.statuses.items())
    same = done.rows - done.added - done.corrected
    old = f" {'Would correct' if dry_run else 'Corrected'} {done.corrected} imported before." * bool(done.corrected)
    old += f" {same} were there already." * bool(same)
    print_out(f"{file.name}: {counts}; {done.direction} {done.metric}.")
    print_out(f"{'Would import' if dry_run else 'Imported'} {done.added} rows as unverified history.{old}")
    for text in done.notes:
        print_err(text)

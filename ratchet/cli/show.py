import click

from ratchet.checkout.outputs import location_of
from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_json, print_out
from ratchet.commands.show import item_changes, show
from ratchet.rules.timing import is_about_speed
from ratchet.text.summaries import number, outcome_text


@click.command()
@click.argument("row_id", metavar="[ID]", required=False)
@campaign_option
@json_option
def command(row_id: str | None, name: str | None, as_json: bool) -> None:
    """Show a row with its diff and its output.

    ID is the start of a row's id, or a keep's commit. Without it, the newest row is shown.
    """
    campaign = open_campaign(name)
    row, diff = show(campaign, row_id)
    outputs = location_of(campaign.root, campaign.folder / "outputs", row.tree or "")
    if as_json:
        print_json({**vars(row), "diff": diff, "outputs": outputs})
        return
    print_out(f"{outcome_text(row)} {row.id}, {row.time}")
    print_out("\n".join(filter(None, (row.description, row.summary, row.advice))))
    if outputs:
        print_out(f"What its runs wrote is in {'the checkout' if outputs == '.' else outputs}.")
    if pin := campaign.ledger.pin:  # imported rows need no baseline
        earlier = campaign.ledger.earlier(row.series or "", row.checkpoint_tree or "")
        for line in item_changes(pin.config, row, earlier, 20):
            print_out(line)
    for check in row.guards:
        print_out(f"guard {'passed' if check.passed else 'failed'}: {check.says}")
    for run in row.measurements:
        side = "candidate" if run.tree == row.tree else "checkpoint"
        result = f"{len(run.items or ())} items" if run.partial else run.failure or number(run.score)
        turn = "turn" if pin and is_about_speed(pin.config) else "seed"
        waited = f", {run.waited:.2f} s of it waiting for a core" if run.waited else ""
        print_out(f"  {run.tier:10} {side:10} {turn} {run.seed:<10} {result:>13} {run.seconds:8.2f} s{waited}")
    for run in [run for run in row.measurements if run.tree == row.tree and not run.partial][-1:]:
        for stream, text in (("output", run.stdout), ("errors", run.stderr)):
            if text.strip():
                print_out(f"\nEnd of its {stream}:\n{text.rstrip()}")
    if diff:
        print_out("\n" + diff.replace("\r\n", "\n").rstrip("\n"))

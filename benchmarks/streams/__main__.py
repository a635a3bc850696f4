"""python -m benchmarks.streams FOLDER [--task NAME]... [--rule NAME]... [--stream NAME]..."""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.streams.arms import ARMS
from benchmarks.streams.figures import plot, table
from benchmarks.streams.runs import PRICES, Runs
from benchmarks.streams.truth import assess


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--task", "tasks", type=click.Choice(PRICES), multiple=True, help="Only this task; may be repeated.")
@click.option("--rule", "rules", type=click.Choice(ARMS), multiple=True, help="Only this rule.")
@click.option("--stream", "streams", multiple=True, default=("3", "4"), help="A seed; for lm also late0, late1, ...")
@click.option("--each-keep/--finals-only", default=True, help="Which trees are measured on fresh seeds.")
@click.option("--one-tier", is_flag=True, help="Leave out the cheaper tiers, as in a plain training script.")
@click.option("--full-runs", type=click.IntRange(min=1), default=40, show_default=True, help="The budget.")
def main(
    folder: Path,
    tasks: tuple[str, ...],
    rules: tuple[str, ...],
    streams: tuple[str, ...],
    each_keep: bool,
    one_tier: bool,
    full_runs: int,
) -> None:
    """Compare best-so-far and ratchet on real edits.

    FOLDER gets results.json and plot.png. It also keeps every run, so the same command carries on after a kill.
    """
    results = {}
    for task in tasks or PRICES:
        budget = round(full_runs * PRICES[task]["full"].whole, 2)
        with tempfile.TemporaryDirectory() as scratch:
            runs = Runs(task, folder, Path(scratch), one_tier=one_tier)
            for number in streams:
                for rule in rules or ARMS:
                    click.echo(f"{task}, stream {number}, {rule}", err=True)
                    result = assess(runs, ARMS[rule](runs, number, budget), each_keep)
                    results.setdefault(task, {}).setdefault(number, {})[rule] = result
                    (folder / "results.json").write_text(json.dumps(results), encoding="utf-8")
    click.echo("\n".join(table(results)))
    if each_keep:
        plot(results, folder / "plot.png")


if __name__ == "__main__":
    main()

import sys
from pathlib import Path
from typing import Any, get_args

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_err, print_json, print_out, print_row
from ratchet.config.schema import Source
from ratchet.errors import ConfigError
from ratchet.rules.parameters import BASELINE_RUNS


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--metric",
    metavar="NAME",
    help="A name that the command prints; benchmarks, for a benchmark tool; or wall_seconds, "
    "cpu_seconds, peak_memory_mb or instructions.",
)
@click.option("--minimize", is_flag=True, help="Lower is better.")
@click.option("--maximize", is_flag=True, help="Higher is better.")
@click.option("--edit", multiple=True, metavar="PATH", help="What a candidate may change. Repeatable.")
@click.option("--freeze", multiple=True, metavar="PATH", help="Evaluator code or data, ignored files too. Repeatable.")
@click.option("--scratch", multiple=True, metavar="PATH", help="Where the evaluator writes. Repeatable.")
@click.option("--build", metavar="COMMAND", help="Runs once for each tree before it is measured, and is not timed.")
@click.option("--check", metavar="COMMAND", help="A command that must pass first, such as the tests.")
@click.option("--dev", multiple=True, metavar="PATH", help="Data that the evaluator uses. Repeatable.")
@click.option("--held-out", multiple=True, metavar="PATH", help="Data that only --certify may read. Repeatable.")
@click.option("--certify", metavar="COMMAND", help="The command that scores on the held-out data.")
@click.option("--result-file", metavar="PATH", help="A JSON file in which the command leaves its metrics.")
@click.option("--source", type=click.Choice(get_args(Source)), help="Where the score is, if sources disagree.")
@click.option("--pattern", metavar="REGEX", help="As a last resort, what finds the score: its one group.")
@click.option("--timeout", default=1800.0, metavar="SECONDS", help="For one run, build or check: 1800.")
@click.option("--here", is_flag=True, help="Stay on this branch instead of making autoresearch/NAME.")
@click.option("--skill", is_flag=True, help="Add a skill that teaches coding agents to drive ratchet.")
@click.option(
    "--spec", type=click.Path(dir_okay=False, path_type=Path), help="Take the goal from a research_spec.json."
)
@campaign_option
@json_option
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
def command(
    *,
    metric: str | None,
    minimize: bool,
    maximize: bool,
    edit: tuple[str, ...],
    freeze: tuple[str, ...],
    scratch: tuple[str, ...],
    build: str | None,
    check: str | None,
    dev: tuple[str, ...],
    held_out: tuple[str, ...],
    certify: str | None,
    result_file: str | None,
    source: str | None,
    pattern: str | None,
    timeout: float,
    here: bool,
    skill: bool,
    spec: Path | None,
    name: str | None,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Set up a campaign and take its baseline.

    \b
    ratchet init --metric val_bpb --minimize --edit train.py -- python train.py
    """
    from ratchet.commands import init as setup
    from ratchet.commands.findings import findings
    from ratchet.compat.evolve_task import command_for
    from ratchet.compat.research_spec import read_spec
    from ratchet.mcp.skill import install
    from ratchet.rules.run_length import guards_for

    campaign = open_campaign(
        name or click.get_current_context().meta.get("campaign") or "default", likely_runs=BASELINE_RUNS
    )
    root = campaign.root
    if skill and not (edit or words or spec):
        written = [str(path.relative_to(root)) for path in install(root)]
        if as_json:
            print_json({"written": written})
        else:
            print_out(
                f"Wrote {', '.join(written)}. Commit it, then run `ratchet baseline`."
                if written
                else "It is installed."
            )
        return
    if minimize and maximize:
        raise ConfigError("Give --minimize or --maximize, not both.")
    direction = "minimize" if minimize else "maximize" if maximize else None
    stated = read_spec(spec, metric, direction) if spec else {}
    metric = metric or stated.get("metric", {}).get("name")
    direction = direction or stated.get("metric", {}).get("direction")
    run = words and setup.command_from(root, command_for(words, edit))
    full: dict[str, Any] = {"name": "full", "command": run, "timeout": timeout, "source": source, "pattern": pattern}
    full |= {"result_file": setup.path_from(root, result_file)} if result_file else {}
    if sys.stdin.isatty() and edit and words:
        if not metric:
            print_err("Running the command once, to see what it prints.")
            metric = _pick(setup.printed_metrics(campaign, full, build and setup.command_from(root, [build])))
        choices = click.Choice(["minimize", "maximize"])
        direction = direction or click.prompt(f"Minimize or maximize {metric}", type=choices, err=True)
    needed = {"--metric NAME": metric, "--minimize or --maximize": direction, "--edit PATH": edit, "-- COMMAND": words}
    if missing := [flag for flag, value in needed.items() if not value]:
        raise ConfigError(f"`ratchet init` still needs {'; '.join(missing)}. See `ratchet init --help`.")

    editable = setup.patterns_from(root, edit)
    commands = [*words, *filter(None, (build, check, certify))]
    frozen = setup.patterns_from(root, freeze) + setup.scripts_in(root, commands, editable)
    frozen += setup.tests_in(root, editable) if check else []
    surface = {"editable": editable, "frozen": list(dict.fromkeys(frozen))}
    surface |= {"scratch": setup.patterns_from(root, scratch)} if scratch else {}

    def step(text: str) -> dict[str, Any]:
        return {"command": setup.command_from(root, [text]), "timeout": timeout}

    gate = [{"name": "check", **step(check), "role": "check"}] if check else []
    tables: dict[str, Any] = {
        "metric": {"name": metric, "direction": direction},
        "surface": surface,
        **({"build": step(build)} if build else {}),
        "tier": [*gate, full],
    }
    for split, paths in {"dev": dev, "test": held_out}.items():
        if paths:
            table = {"paths": [setup.path_from(root, path) for path in paths], "held_out": split == "test"}
            tables.setdefault("split", {})[split] = table
    tables |= {"certify": {"command": setup.command_from(root, [certify]), "max_looks": 1}} if certify else {}
    tables |= {key: table for key, table in stated.items() if key not in tables}
    if guards := guards_for(str(metric)):
        tables["guard"] = [*tables.get("guard", ()), *guards]
    row = setup.init(campaign, tables, here=here, install=install if skill else lambda root: [])
    print_row(row, as_json)
    if not as_json:
        for line in findings(campaign.workspace, row):
            print_out(line)
        print_out(f"Wrote {campaign.config_path} on the branch {campaign.state.branch.removeprefix('refs/heads/')}.")
        pick = "" if len(list((root / campaign.config_path).parent.glob("*.toml"))) == 1 else f" -c {campaign.name}"
        print_out(f'Next: edit {", ".join(edit)}, then run: ratchet run{pick} -m "what you tried"')


def _pick(metrics: dict[str, float]) -> str:
    for n, (metric, value) in enumerate(metrics.items(), 1):
        print_err(f"  {n}. {metric} = {value:.7g}")
    numbers = {str(n): metric for n, metric in enumerate(metrics, 1)}
    choice: str = click.prompt("The score", type=click.Choice([*numbers, *metrics]), show_choices=False, err=True)
    return numbers.get(choice, choice)

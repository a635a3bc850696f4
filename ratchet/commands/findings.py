"""What `init` found out about an evaluator, for a person to check."""

from collections.abc import Iterator

from ratchet.checkout.workspace import Workspace
from ratchet.measure.sources import WORDS
from ratchet.rows.row import Row
from ratchet.text.summaries import number


def findings(workspace: Workspace, baseline: Row) -> Iterator[str]:
    """Nothing for a quick evaluator that just prints its score. The baseline's summary has the outputs and seeding."""
    config, run = workspace.pin.config, baseline.measurements[-1]
    tier = config.tier_named(run.tier)
    metric = config.metric_of(tier)
    limits = [guard.max_ratio for guard in config.guard if guard.metric == "wall_seconds" and guard.max_ratio]
    if not (run.curve or limits or run.source not in ("", "stdout")):
        return
    if run.source:
        yield f"Score: the last `{metric}` in {WORDS[run.source]}, {number(run.score)} in the latest run."
    if run.curve:
        (_, first), (_, last) = run.curve[0], run.curve[-1]
        name = f"`{run.curve_of}`" if run.curve_of else "as the evaluator reports it"
        yield f"Curve: {name}, {len(run.curve)} points from {first:.4g} to {last:.4g}."
    else:
        yield "Curve: none found, so no run is stopped early."
    if not workspace.outputs.current.files:
        yield "Outputs: a run writes nothing in the checkout."
    for ratio in limits:
        yield f"Length: a run takes {run.seconds:.3g} s. A guard refuses edits that take over {ratio:g} times as long."

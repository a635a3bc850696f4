"""The table and the plot. `results` is {task: {stream: {rule: what truth.assess gave}}}."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.streams.truth import course, error, is_false, is_unproven, seconds_to_match

COLOURS = {"best-so-far": "#d55e00", "ratchet": "#0072b2", "ratchet-loop": "#56b4e9", "ratchet-batches": "#009e73"}
UNITS = {"lm": "bits per byte", "fusion": "log loss"}


def table(results: dict[str, Any]) -> Iterator[str]:
    yield "| Task | Stream | Rule | Edits judged | Gain | Keeps | False | Unproven | Seconds to match best-so-far |"
    yield "|---|---|---|---|---|---|---|---|---|"
    for task, streams in results.items():
        for number, rules in streams.items():
            for rule, result in rules.items():
                keeps, gains, matched = result["keeps"], result["gains"], ""
                assessed = all("steps" in keep for one in rules.values() for keep in one["keeps"])
                if assessed and rule != "best-so-far" and "best-so-far" in rules:
                    seconds, budget = seconds_to_match(result, rules["best-so-far"]), result["budget"]
                    matched = f"not within {budget:g}" if seconds is None else f"{seconds:.0f} of {budget:g}"
                cells = (task, number, rule, sum(result["reasons"].values()))
                cells += (f"{fmean(gains):.3f} ± {error(gains):.3f}", len(keeps))
                cells += (*(sum(map(test, keeps)) if assessed else "" for test in (is_false, is_unproven)), matched)
                yield f"| {' | '.join(map(str, cells))} |"


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    rows, columns = len(results), max(map(len, results.values()))
    figure = Figure(figsize=(max(3.4 * columns, 7), 2.8 * rows + 0.4), layout="constrained")
    grid = figure.subplots(rows, columns, sharey="row", squeeze=False)
    for panels, (task, streams) in zip(grid, results.items(), strict=True):
        panels[0].set_ylabel(f"gain on fresh seeds ({UNITS[task]})")
        for panel, (number, rules) in zip(panels, streams.items(), strict=False):
            for rule, result in rules.items():
                seconds, gains = zip(*course(result).items(), strict=True)
                panel.step([*seconds, result["budget"]], [*gains, gains[-1]], COLOURS[rule], where="post", label=rule)
                false = [(keep["seconds"], keep["total"]) for keep in result["keeps"] if is_false(keep)]
                panel.scatter([x for x, _ in false], [y for _, y in false], marker="x", color=COLOURS[rule])
                panel.set(title=f"{task}, stream {number}", xlabel="evaluator seconds", xlim=(0, result["budget"]))
                if rule == "best-so-far":
                    panel.axhline(gains[-1], color=COLOURS[rule], ls=":", lw=0.8, label="best-so-far's final gain")
            panel.spines[["top", "right"]].set_visible(False)
    grid[0][0].scatter([], [], marker="x", color="black", label="false keep")
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)

"""What a reproduction found, and the folder that keeps it."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import orjson

from ratchet.research.reproductions.manifest import PaperManifest
from ratchet.rules.statistics import mean_interval
from ratchet.text.summaries import number
from ratchet.value_type import value_type

LEVELS = {
    None: "none, since its unit checks failed",
    "L0": "L0, unit checks of shapes and formulas",
    "L1": "L1, a small suite for the mechanism",
    "L2": "L2, real training with a control on public data",
    "L3": "L3, near the paper's pipeline",
}
Conclusion = Literal["gain", "loss", "inconclusive", "smoke", "checked", "failed"]


@value_type()
class Spread:
    """Over seeds. `low` and `high` bound the mean's 95% Student's t interval; one seed has neither them nor an sd."""

    mean: float
    sd: float | None = None
    low: float | None = None
    high: float | None = None


@value_type()
class SeedRun:
    score: float | None
    seconds: float
    metrics: dict[str, Any]
    failure: str = ""


@value_type()
class Pair:
    seed: int
    control: SeedRun
    treatment: SeedRun


@value_type(kw_only=True)
class ReproductionResult:
    schema: str = "ratchet.reproduction.v1"
    row: str
    time: str
    outcome: Conclusion
    summary: str
    level: str | None  # what this run supports, which after a failure is less than the manifest's
    diagnostic_only: bool
    manifest: PaperManifest  # the paper's own figures are in `reported`, and nowhere else
    commit: str  # of the control
    treatment_commit: str | None
    platform: dict[str, str]
    budget: dict[str, Any]
    metric: str
    direction: str
    seeds: tuple[Pair, ...]
    control: Spread | None
    treatment: Spread | None
    gain: Spread | None  # paired by seed, positive when the treatment is better


def spread_of(values: Sequence[float]) -> Spread:
    return Spread(*mean_interval(values)) if len(values) > 1 else Spread(values[0])


def interval_text(spread: Spread, form: str = "+.4g") -> str:
    return "none" if spread.low is None else f"{spread.low:{form}} to {spread.high:{form}}"


def write(result: ReproductionResult, folder: Path) -> None:
    """The folder appears whole, with read-only files, and is never written to again."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        (draft / "result.json").write_bytes(orjson.dumps(result, option=orjson.OPT_INDENT_2) + b"\n")
        (draft / "report.md").write_text(report_text(result), encoding="utf-8")
        for file in draft.iterdir():
            file.chmod(0o444)
        draft.rename(folder)


def report_text(result: ReproductionResult) -> str:
    paper = result.manifest
    omitted = "\n".join(f"- {_text(part)}" for part in paper.omitted) or "Nothing."
    parts = [
        f"# {_text(paper.title)}",
        f"arXiv:{_text(paper.arxiv)}, {_text(paper.organisation)}, {paper.date}. "
        f"Evidence: {LEVELS[result.level]}. Fidelity: `{paper.fidelity}`.",
        "## Our result",
        _text(result.summary),
    ]
    if result.seeds:
        parts += [f"The control is {_text(paper.baseline)}. A positive gain favours the paper.", _table(result)]
        platform = ", ".join(f"{name} {value}" for name, value in result.platform.items())
        parts.append(
            f"- Budget: {_text(paper.budget)}; {result.budget['seconds']:.0f} s in all\n"
            f"- Command: {_text(result.budget['command'])}\n"
            f"- Control `{result.commit[:12]}`, row `{result.row}`\n"
            f"- Platform: {_text(platform)}"
        )
    if result.diagnostic_only:
        parts.insert(0, f"**Diagnostic only: a concept demo, not a reproduction. It is missing:**\n\n{omitted}")
    else:
        parts += ["## Left out", omitted]
    if claims := [*paper.reported, *filter(None, [paper.online_ab and f"Online A/B: {paper.online_ab}"])]:
        parts += [
            "## The paper's own figures",
            "From its own setting: not measured here, and not comparable with ours.",
        ]
        parts.append("\n".join(f"- {_text(claim)}" for claim in claims))
    return "\n\n".join(parts) + "\n"


def _table(result: ReproductionResult) -> str:
    names = [name for name in result.manifest.metrics if name != result.metric]
    rows = [["Seed", "Control", "Treatment", "Gain", *(f"{_text(name)} (control, treatment)" for name in names)]]
    rows.append(["---"] * len(rows[0]))
    sign = 1 if result.direction == "maximize" else -1
    for pair in result.seeds:
        before, after = pair.control.score, pair.treatment.score
        gain = "-" if before is None or after is None else f"{sign * (after - before):+.4g}"
        others = [
            _text(", ".join(str(run.metrics.get(n, "-")) for run in (pair.control, pair.treatment))) for n in names
        ]
        rows.append([str(pair.seed), number(before), number(after), gain, *others])
    if result.control and result.treatment and result.gain:
        spreads, blank = (result.control, result.treatment, result.gain), [""] * len(names)
        rows.append(["mean", number(spreads[0].mean), number(spreads[1].mean), f"{spreads[2].mean:+.4g}", *blank])
        rows.append(["sd", *("-" if one.sd is None else f"{one.sd:.3g}" for one in spreads), *blank])
        rows.append(["95% interval", *(interval_text(one, ".4g") for one in spreads), *blank])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _text(text: str) -> str:
    """One line in which nothing is Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<|#&$~!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))

"""Measure a paper's change against a control, seed by seed, and record what comes out."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import Config, Tier
from ratchet.decision.candidate import require_clean
from ratchet.errors import InputError, named
from ratchet.executors.in_place import in_place_executor
from ratchet.git.repository import Git
from ratchet.git.values import Entry
from ratchet.ledger.replay import PinnedConfig, Revision
from ratchet.measure import process
from ratchet.measure.fingerprints import digest
from ratchet.research.reproductions.catalogue import Reproduction
from ratchet.research.reproductions.result import (
    Conclusion,
    Pair,
    ReproductionResult,
    SeedRun,
    interval_text,
    spread_of,
    write,
)
from ratchet.research.runs import measure_all
from ratchet.rows.details import Reproduce, typed
from ratchet.rows.row import Gain, Measurement
from ratchet.rules.comparison import compare, paired_runs
from ratchet.text.clean import decoded
from ratchet.text.redact import Scrubber
from ratchet.text.summaries import number

CHECK_SECONDS = 600
ENOUGH_SEEDS = 3


class ReproductionMismatchError(InputError):
    """The reproduction was written for another task, or for another state of this one."""


def reproduce(
    campaign: Campaign,
    paper: Reproduction,
    *,
    seeds: Sequence[int] = (),
    workers: int = 1,
    from_baseline: bool = False,
) -> tuple[ReproductionResult, Path]:
    """Return the result and its folder. What has been measured before is not measured again."""
    manifest = paper.manifest
    with campaign.writing():
        require_clean(campaign)
        control = campaign.state.baseline if from_baseline else campaign.state.checkpoint
        tier, tree = _tier(campaign.config, paper), _treated(campaign.git, campaign.pin, paper, control)
        seeds = sorted(set(seeds or manifest.seeds)) if manifest.trains else []
        checks = (paper.folder / "checks.py").read_bytes()
        inputs = digest(manifest, checks, control.tree, tree, seeds, in_place_executor(campaign).fingerprint)
        for row in campaign.ledger.newest(-1, "reproduce", series=campaign.state.series):
            known = typed(row, Reproduce)
            earlier = campaign.root / known["folder"] / "result.json"
            if known["inputs"] == inputs and known["outcome"] != "failed" and earlier.exists():
                campaign.notify(f"{manifest.key} has run on these seeds before; give other seeds for new evidence.")
                return TypeAdapter(ReproductionResult).validate_json(earlier.read_bytes()), earlier.parent

        description = f"{manifest.key}: {manifest.title} (arXiv:{manifest.arxiv})"
        commit = campaign.git.commit(tree, [control.commit], description) if tree != control.tree else None
        if commit:
            campaign.save(commit)
        flaw = _failed_checks(campaign.workspace, paper)
        requests = [] if flaw else paired_runs((control.tree, tree), tier, seeds)
        runs = sorted(measure_all(campaign, requests, workers), key=lambda run: (run.seed, run.tree == tree))
        return _record(campaign, paper, control, commit, tier, runs, flaw, description, inputs)


def _tier(config: Config, paper: Reproduction) -> Tier:
    scoring = {tier.name: tier for tier in config.tier if tier.role != "check"}
    if (name := paper.manifest.tier or config.final.name) not in scoring:
        raise ReproductionMismatchError(
            f"{paper.manifest.key} needs the tier `{name}`. This campaign has {named(scoring)}."
        )
    return scoring[name]


def _treated(git: Git, pin: PinnedConfig, paper: Reproduction, control: Revision) -> str:
    """The control's tree with the paper's change. No file is touched."""
    key = paper.manifest.key
    entries = git.entries(control.tree)
    try:
        files = paper.changes(lambda path: git.read(entries[path].oid) if path in entries else None)
    except InputError as error:
        raise ReproductionMismatchError(str(error)) from None
    if outside := [path for path in files if pin.surfaces.role(path) != "editable"]:
        raise ReproductionMismatchError(
            f"{key} changes {named(outside)}, outside the editable surface. Keep its change inside."
        )
    modes = {path: entries[path].mode if path in entries else "100644" for path in files}
    tree = git.overlay(control.tree, {path: Entry(modes[path], git.blob(files[path])) for path in files})
    if paper.manifest.trains and tree == control.tree:
        raise ReproductionMismatchError(f"The edits of {key} change nothing. Correct its paper.yaml.")
    return tree


def _failed_checks(workspace: Workspace, paper: Reproduction) -> str:
    finished = process.run(
        (sys.executable, "-B", "checks.py"),
        cwd=paper.folder,
        records=workspace.records,
        timeout=CHECK_SECONDS,
        env={"PYTHONOPTIMIZE": ""},  # which would switch `assert` off
        sandbox=workspace.sandbox(),
    )
    if finished.exit_code == 0:
        return ""
    last = "it ran out of time" if finished.timed_out else decoded(finished.stderr).strip().rpartition("\n")[2][:300]
    return Scrubber(workspace.root).text(f"checks.py failed: {last or f'exit code {finished.exit_code}'}")


def _record(
    campaign: Campaign,
    paper: Reproduction,
    control: Revision,
    commit: str | None,
    tier: Tier,
    runs: Sequence[Measurement],
    flaw: str,
    description: str,
    inputs: str,
) -> tuple[ReproductionResult, Path]:
    """`runs` alternate: the control, then the treatment."""
    config, manifest = campaign.config, paper.manifest
    metric, sign = config.metric_of(tier), config.sign_of(tier)
    failed = next((run for run in runs if run.failure), None)
    before = after = gain = None
    outcome: Conclusion
    if flaw:
        outcome, summary = "failed", flaw
    elif failed:  # a mean of the seeds that survived would flatter it
        arm = "control" if failed.tree == control.tree else "treatment"
        outcome, summary = "failed", f"The {arm} failed on seed {failed.seed}: {failed.cause}"
    elif runs:
        scores = [run.score or 0.0 for run in runs]
        before, after = spread_of(scores[::2]), spread_of(scores[1::2])
        gain = spread_of([sign * (new - old) for old, new in zip(scores[::2], scores[1::2], strict=True)])
        found = compare(runs, control.tree, runs[1].tree, sign)
        outcome = found.shows() if found.seeds >= ENOUGH_SEEDS else "smoke"
        summary = (
            f"{metric} {number(before.mean)} -> {number(after.mean)} (gain {gain.mean:+.4g}, 95% interval "
            f"{interval_text(gain, '+.3g')}) on {len(runs) // 2} seed{'s' * (len(runs) > 2)} of tier {tier.name}"
        )
        summary += ". This is a smoke test: fewer than three distinct seeds" * (outcome == "smoke")
    else:
        outcome, summary = "checked", "Its checks pass; nothing was trained"
    diagnostic = manifest.fidelity == "concept_demo"
    summary = summary.rstrip(".") + "." + " Diagnostic only." * diagnostic

    tree = campaign.git.tree(commit) if commit else control.tree
    row = campaign.row(
        "reproduce",
        description=description,
        summary=summary,
        checkpoint=control.commit,
        checkpoint_tree=control.tree,
        candidate=commit,
        tree=tree,
        changed_paths=[change.path for change in campaign.git.diff(control.tree, tree)],
        metric=metric,
        direction=config.direction_of(tier),
        tier=tier.name,
        score=after and after.mean,
        checkpoint_score=before and before.mean,
        gain=Gain(gain.mean, gain.low, gain.high) if gain and gain.low is not None and gain.high is not None else None,
        flags=("smoke",) * (outcome == "smoke") + ("diagnostic",) * diagnostic,
        measurements=tuple(runs),
    )
    shown = [
        SeedRun(run.score, run.seconds, {n: run.metrics[n] for n in manifest.metrics if n in run.metrics}, run.cause)
        for run in runs
    ]
    result = ReproductionResult(
        row=row.id,
        time=row.time,
        outcome=outcome,
        summary=summary,
        level=None if flaw else "L0" if failed else manifest.level,
        diagnostic_only=diagnostic,
        manifest=manifest,
        commit=control.commit,
        treatment_commit=commit,
        platform=row.environment | {"ratchet": row.version},
        budget={
            "tier": tier.name,
            "command": runs[0].command if runs else None,
            "runs": len(runs),
            "seconds": round(sum(run.seconds for run in runs), 3),
        },
        metric=metric,
        direction=row.direction or "",
        seeds=tuple(Pair(runs[n].seed, shown[n], shown[n + 1]) for n in range(0, len(runs), 2)),
        control=before,
        treatment=after,
        gain=gain,
    )
    folder = campaign.ledger.path.parent / "reproductions" / manifest.key / f"{row.time.replace(':', '')}-{row.id}"
    write(result, folder)
    where = str(folder.relative_to(campaign.root))
    details = Reproduce(paper=manifest.key, outcome=outcome, level=result.level, inputs=inputs, folder=where)
    campaign.ledger.append([replace(row, details={**details})])
    return result, folder

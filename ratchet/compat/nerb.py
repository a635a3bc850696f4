"""One decision without a config file, against a stored benchmark: the NERB harness's way of working."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ratchet import codec
from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.commands.baseline import baseline_row, pin_of
from ratchet.config.base import Command
from ratchet.config.load import config_from
from ratchet.config.schema import Config
from ratchet.decision.judge import judge
from ratchet.errors import ConfigError, InputError, named
from ratchet.executors.in_place import InPlaceExecutor
from ratchet.files import write_atomically
from ratchet.git.repository import Git
from ratchet.ledger.replay import Revision
from ratchet.measure.evaluator import as_compared, metrics_of
from ratchet.measure.fingerprints import digest
from ratchet.measure.scores import read_file
from ratchet.rows.row import Measurement, Row
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.surfaces import anchored, is_inside, literal
from ratchet.text.redact import Scrubber

_MUST_BE_TRUE = (
    "configured",
    "passed",
    "evaluator.passed",
    "quality.passed",
    "performance.configured",
    "performance.passed",
)
_MUST_NOT_CHANGE = (
    "schema_version",
    "manifest.dataset",
    "manifest.sampling",
    "manifest.artifact_hashes.train",
    "manifest.artifact_hashes.test",
    "benchmark.options",
    *(f"benchmark.tiers.*.{name}" for name in ("document_count", "bytes", "iterations")),
)


class Flags(NamedTuple):
    baseline_benchmark_json: Path
    candidate_benchmark_json: Path
    results_jsonl: Path | None
    description: str
    checkpoint_ref: str
    editable_path: Sequence[str]
    frozen_path: Sequence[str]
    timeout_seconds: float
    metric: str
    minimize: bool
    min_improvement_ratio: float
    max_canonical_json_bytes_ratio: float
    max_extractable_json_bytes_ratio: float
    promote_kept_benchmark: bool
    apply_git_decision: bool
    candidate_command: Command


def score(campaign: Campaign, flags: Flags) -> Row:
    """Each call is a series of one decision, whose baseline is read from a file instead of measured."""
    git = campaign.git
    if (campaign.root / campaign.config_path).exists():
        raise ConfigError(f"`ratchet score` needs the campaign name `score` for itself. Rename {campaign.config_path}.")
    with campaign.writing():
        commit = git.resolve(flags.checkpoint_ref)
        config = _config(git, commit, flags)
        start, pin = Revision(commit, git.tree(commit)), pin_of(git, config)
        first = not campaign.folder.exists()  # later, a new ignored file is a part of an edit
        workspace = Workspace(git, campaign.folder, pin)
        workspace.checkout.set_index_tree(start.tree)
        changed = workspace.find_changes()
        workspace.unrelated.admit(changed.ignored if first else ())
        workspace.ownership.note_baseline(room=0)
        fingerprints = {"config": digest(config), **changed.fingerprints}
        run = _stored_run(config, flags.baseline_benchmark_json, start, Scrubber(git.root))
        run = replace(run, fingerprint=InPlaceExecutor(workspace, fingerprints).fingerprint)
        if flags.results_jsonl:
            flags.results_jsonl.parent.mkdir(parents=True, exist_ok=True)
            flags.results_jsonl.open("ab").close()  # fail now rather than after the decision

        first_row = baseline_row(campaign.row, pin, git.head().ref, start, fingerprints, [run])
        if flags.apply_git_decision:
            campaign.ledger.append([first_row], pin=pin)
        else:
            campaign.ledger.rehearse(first_row, pin)
        row = judge(campaign, flags.description, dry_run=not flags.apply_git_decision)
        if not flags.apply_git_decision:  # the advice names commands that need a ledger
            row = replace(row, advice="", flags=tuple(f for f in row.flags if f != "dry_run"))
        if flags.results_jsonl:
            _append(flags.results_jsonl, row)
        if row.decision == "keep" and flags.promote_kept_benchmark:
            write_atomically(flags.baseline_benchmark_json, flags.candidate_benchmark_json.read_bytes())
        return row


def _config(git: Git, checkpoint: str, flags: Flags) -> Config:
    root = git.root

    def from_root(path: str | Path) -> str:
        full = (root / path).parent.resolve() / Path(path).name
        return os.path.relpath(full, root) if full.is_relative_to(root) else str(full)

    def patterns(paths: Sequence[str | Path]) -> list[str]:
        inside = filter(is_inside, map(from_root, paths))
        return [anchored(path) if "*" in path and not (root / path).exists() else literal(path) for path in inside]

    def output_folder(file: str) -> list[str]:
        """A benchmark leaves more than its JSON file. An untracked folder that no flag names is its own."""
        for folder in reversed(Path(file).parents[:-1]) if is_inside(file) else ():
            flagged = any(path.is_relative_to(folder) for path in editable + frozen)
            if not (flagged or any(map(folder.is_relative_to, frozen)) or git.lookup(f"{checkpoint}:{folder}")):
                return [str(folder)]
        return []

    editable, frozen = ([Path(from_root(path)) for path in paths] for paths in (flags.editable_path, flags.frozen_path))
    for path in editable:
        if path.is_absolute():
            raise ConfigError(f"--editable-path {path} is outside the repository {root}. Check it, and --repo-root.")

    before, after = from_root(flags.baseline_benchmark_json), from_root(flags.candidate_benchmark_json)
    if before == after:
        raise ConfigError("The baseline and the candidate benchmark are the same file. Give each its own path.")
    outputs = [before, after, *map(from_root, filter(None, [flags.results_jsonl]))]
    # Splits are hashed before and after the run, wherever they lie.
    watched = [before, *(str(path) for path in frozen if path.is_absolute())]
    sizes = {"canonical": flags.max_canonical_json_bytes_ratio, "extractable": flags.max_extractable_json_bytes_ratio}
    tier = {"name": "benchmark", "command": flags.candidate_command, "timeout": flags.timeout_seconds}
    tables = {
        "metric": {
            "name": flags.metric,
            "direction": "minimize" if flags.minimize else "maximize",
            "min_gain_ratio": flags.min_improvement_ratio,
        },
        "surface": {
            "editable": patterns(flags.editable_path),
            "frozen": patterns(flags.frozen_path),
            "cache": patterns(list(dict.fromkeys(path for file in outputs for path in (file, *output_folder(file))))),
        },
        "tier": [tier | {"result_file": after, "result_file_only": True}],
        "guard": [
            *({"metric": f"gate.{name}", "equals": True} for name in _MUST_BE_TRUE),
            *({"metric": name, "unchanged": True} for name in _MUST_NOT_CHANGE),
            *({"metric": f"benchmark.bank.size.{name}_json_bytes", "max_ratio": most} for name, most in sizes.items()),
        ],
        "split": {"baseline_benchmark": {"paths": watched}},
        "verdict": {"deterministic": True},
    }
    return config_from(tables, "The flags")


def _stored_run(config: Config, path: Path, start: Revision, scrub: Scrubber) -> Measurement:
    try:
        values = read_file(path, [config.metric.name, *(guard.metric for guard in config.guard)]).values
    except InputError as error:
        raise InputError(f"The baseline benchmark {error}. Run the benchmark on the checkpoint to write it.") from None
    found = values.get(config.metric.name)
    if found is None or found.flaw:
        raise InputError(f"`{config.metric.name}` {found.flaw if found else 'is missing'} in {path}. Check --metric.")
    run = Measurement(
        start.tree,
        config.final.name,
        FIRST_SEED,
        0.0,
        float(found.value),
        metrics_of(as_compared(values, config, config.final), scrub),
    )
    if missing := [guard.metric for guard in config.guard if guard.equals is None and guard.metric not in run.metrics]:
        raise InputError(f"{path} lacks {named(missing)}. Run the benchmark on the checkpoint to write it again.")
    return run


def _append(path: Path, row: Row) -> None:
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        file.write(b"\n" * (file.read(1) not in (b"", b"\n")) + codec.encode(row) + b"\n")

"""Start a series: pin the config and the fingerprints, and measure HEAD."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import WorkingChanges, Workspace
from ratchet.commands.sandbox_check import check_sandbox
from ratchet.commands.setup_warnings import setup_warnings
from ratchet.config.load import read_config
from ratchet.config.patterns import matching
from ratchet.config.schema import Config, Tier
from ratchet.decision.regions import marked_files
from ratchet.decision.retries import CheckpointError, measure_sound_tree, retry_new_tree
from ratchet.errors import ConfigError, GitError, named
from ratchet.executors.in_place import InPlaceExecutor
from ratchet.git.repository import Git
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import PinnedConfig, Revision
from ratchet.measure.fingerprints import digest, expand, folders_to_watch, walk
from ratchet.measure.pinned_metrics import with_measured
from ratchet.measure.seeds import needs_own_seeds, varies_seeds
from ratchet.rows.details import Baseline
from ratchet.rows.row import Measurement, Row
from ratchet.rules.budget import resolution_of
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.memory import Memory, learn, summarize
from ratchet.rules.regions import WORD
from ratchet.rules.surfaces import surfaces_of, with_new_tests
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import RunRequest, SeriesSummary, Trial
from ratchet.rules.verdict import next_baseline_run
from ratchet.text.summaries import number, uncommitted

_OWN_SEEDS = "The script fails, or misses a guard, on other seeds than its own, so those are left as they are."
_TREATMENTS = {
    "per_run": "Every run writes {}; no run sees an earlier one's.",
    "per_tree": "Each tree builds its own {}.",
    "written_once": "{} is written once: candidates borrow it, and a keep must make it again, unless `cache` names it.",
}


def baseline(campaign: Campaign) -> Row:
    git = campaign.git
    with campaign.writing():
        refuse_wrong_branch(campaign.ledger, campaign.config_path)
        config = read_config(campaign.root / campaign.config_path)
        git.refuse_unfinished()
        head = git.head()
        if head.ref == "HEAD":
            raise GitError("HEAD is detached, and a campaign needs a branch. Run `git switch -c NAME` first.")
        start = Revision(head.commit, git.tree(head.commit))
        workspace = Workspace(git, campaign.folder, with_marks(git, pin_of(git, config), start.tree), draft=True)
        files = git.files(start.tree)
        changed = admit(workspace, start)
        _refuse_uncommitted(campaign.config_path, workspace, start, changed)
        refuse_bad_data(workspace)
        if workspace.prepare():
            changed = workspace.find_changes()
        editable = [path for path in files if workspace.pin.surfaces.role(path) == "editable"]
        workspace.checkout.drop_bytecode(editable)
        fingerprints = {"config": _config_id(git, campaign.config_path, files), **changed.fingerprints}

        trial = Trial(config.inline, start.tree, start.tree, start.tree)
        workspace.ownership.note_baseline()
        # So that a build shows which of these files it makes, and whether it builds in a shared folder.
        if workspace.ownership.user_stamps() or workspace.ownership.scan.shared:
            workspace.touch(editable)
        campaign.forget_workspace()
        own_seeds: list[str] = []
        with InPlaceExecutor(
            workspace, fingerprints, show_progress=campaign.show_progress, is_baseline=True, probing=True
        ) as executor:
            while request := next_baseline_run(config, trial):
                run = (measure_sound_tree if trial.runs else _first_run)(executor.measure, request)
                if needs_own_seeds(config, run) and ((trial.runs[-1:] and trial.runs[-1].varied) or run.failure):
                    workspace.pin, own_seeds = replace(workspace.pin, vary_seeds=False), [_OWN_SEEDS]
                    trial = replace(trial, runs=tuple(one for one in trial.runs if one.seed == FIRST_SEED))
                    continue
                if run.failure:
                    raise CheckpointError("The baseline", run, *check_sandbox(executor, [run]))
                trial, config = replace(trial, runs=(*trial.runs, run)), workspace.pin.config  # with the run's units
            on_sandbox = check_sandbox(executor, trial.runs)
        workspace.ownership.user_files.baseline = workspace.ownership.user_stamps()
        if len(workspace.outputs.kinds.writes) >= len(config.tier) + bool(config.build):
            workspace.ownership.user_files.drop_large_copies()
        refuse_missing_guards(config, trial.runs)
        row = baseline_row(campaign.row, workspace.pin, head.ref, start, fingerprints, trial.runs)
        notes = [
            *setup_warnings(workspace, editable, trial),
            *own_seeds,
            *_on_outputs(workspace),
            *workspace.ownership.notices,
            *on_sandbox,
        ]
        if marked := workspace.pin.surfaces.marked:
            notes.append(f"In {named(marked)}, only what lies between the EVOLVE-BLOCK marks is editable.")
        if (old := campaign.ledger.state) and old.validated != old.checkpoint:
            notes.append("Keeps that waited for the deferred tiers are now a part of the baseline, untested.")
        row = replace(row, summary=" ".join([row.summary, *notes]))
        if campaign.ledger.state:
            campaign.save(campaign.state.checkpoint.commit)  # the old series may live on another branch, or on none
        workspace.adopt_draft()
        campaign.ledger.append([row], pin=workspace.pin)
        return row


def _first_run(measure: Callable[[RunRequest], Measurement], request: RunRequest) -> Measurement:
    return retry_new_tree(measure(request), lambda _failed: measure(request), retries=1)


def refuse_wrong_branch(ledger: Ledger, config_path: str) -> None:
    """A campaign whose config is not here lives on another branch, unless that was deleted."""
    state, git = ledger.state, ledger.git
    elsewhere = state and state.branch not in ("HEAD", git.head().ref) and git.lookup(state.branch)
    if state and elsewhere and not (git.root / config_path).exists():
        branch = state.branch.removeprefix("refs/heads/")
        raise GitError(
            f"The campaign `{ledger.name}` and its config are on the branch {branch}. Run `git switch {branch}`, "
            "or start another campaign with `ratchet init -c NAME`."
        )


def pin_of(git: Git, config: Config, files: Iterable[str] | None = None) -> PinnedConfig:
    """`files` are those that are there before any keep; by default, HEAD's."""
    surfaces = surfaces_of(config)
    if config.surface.new_tests:
        surfaces = with_new_tests(surfaces, config, git.files("HEAD") if files is None else files)
    return PinnedConfig(
        with_measured(config), surfaces, folders_to_watch(git.root, surfaces), varies_seeds(config, git)
    )


def with_marks(git: Git, pin: PinnedConfig, tree: str) -> PinnedConfig:
    paths = [path for path in git.index.matching(WORD) if pin.surfaces.role(path) == "editable"]
    return replace(pin, surfaces=replace(pin.surfaces, marked=marked_files(git, tree, paths)))


def admit(workspace: Workspace, start: Revision) -> WorkingChanges:
    """Index a commit, and note the untracked files that are there now as unrelated."""
    workspace.checkout.set_index_tree(start.tree)
    workspace.unrelated.forget()
    changed = workspace.find_changes()
    workspace.unrelated.admit(changed.new + changed.ignored)
    return changed


def baseline_row(
    new_row: Callable[..., Row],
    pin: PinnedConfig,
    branch: str,
    start: Revision,
    fingerprints: dict[str, str],
    runs: Sequence[Measurement],
) -> Row:
    config = pin.config
    trial = Trial(config.inline, start.tree, start.tree, start.tree, runs=tuple(runs))
    known = summarize(config, learn(config, Memory(), trial, None), start.tree, start.tree, trial.runs)
    tier = next(tier for tier in config.tier if tier.role == "score")
    scores, score = [run.score for run in runs if run.tier == tier.name and run.score is not None], known.score
    noise = f", noise {known.noise:.3g}" if known.noise else ""
    warning = _on_resolution(config, tier, known)
    count = f"{len(scores)} runs" if len(scores) > 1 else "1 run"
    row = new_row(
        "baseline",
        pin=pin,
        summary=f"{config.metric_of(tier)} {number(score)} on tier {tier.name} ({count}{noise}).{warning}",
        checkpoint=start.commit,
        checkpoint_tree=start.tree,
        commit=start.commit,
        tree=start.tree,
        metric=config.metric_of(tier),
        direction=config.direction_of(tier),
        tier=tier.name,
        score=score,
        noise=known.noise,
        detectable=known.detectable,
        flags=("smoke",) if known.smoke else (),
        surface={"editable": config.surface.editable, "frozen": config.surface.frozen},
        fingerprints=fingerprints,
        measurements=tuple(runs),
        details=Baseline(branch=branch),
    )
    return replace(row, series=row.id)


def _on_resolution(config: Config, tier: Tier, known: SeriesSummary) -> str:
    """A warning, if the runs that one decision may have cannot show the smallest gain that is wanted."""
    timing = scores_a_timing(config, tier)
    if not (known.score and known.noise and known.detectable) or (config.verdict.resolution is None and not timing):
        return ""
    wanted = resolution_of(config, tier, known.score, math.inf)
    if known.detectable <= wanted:
        return ""
    more = "max_runs" if config.verdict.max_runs else "max_seconds"
    quieter = "`instructions`" if config.metric_of(tier) == "cpu_seconds" else "`cpu_seconds` or `instructions`"
    remedy = f"Score {quieter}, stop other work on the machine, or" if timing else "Make the evaluator steadier, or"
    return (
        f" The noise hides gains under about {known.detectable / abs(known.score):.1%}, though the resolution is "
        f"{wanted / abs(known.score):.1%}. {remedy} raise `{more}` under [verdict]."
    )


def _config_id(git: Git, config_path: str, files: list[str]) -> str:
    """Git's id of the config, which any clone can check."""
    if config_path in files:
        return git.lookup(f"HEAD:{config_path}")
    return digest((git.root / config_path).read_bytes())


def _refuse_uncommitted(config_path: str, workspace: Workspace, start: Revision, changed: WorkingChanges) -> None:
    role = workspace.pin.surfaces.role
    paths = changed.modified + changed.submodules
    paths += [path for path in changed.new if role(path) == "editable" or path == config_path]
    paths += [change.path for change in workspace.git.index.staged(start.tree) if role(change.path) != "scratch"]
    if paths and workspace.git.index.is_sparse():
        raise GitError("Ratchet needs all tracked files on disk. Run `git sparse-checkout disable` first.")
    if paths:
        workspace.git.refuse_always_dirty(start.tree, changed.modified)
        raise GitError(f"A baseline measures a commit, but {uncommitted(set(paths))}")


def refuse_bad_data(workspace: Workspace) -> None:
    config, root = workspace.pin.config, workspace.root
    for pattern in (*config.surface.editable, *config.surface.frozen):
        top = "/".join(pattern.split("/")[:3])
        absolute = top.count("/") == 2 and pattern.startswith("/") and Path(top).exists()
        if pattern.startswith("~/") or (absolute and not (root / pattern.split("/")[1]).exists()):
            raise ConfigError(
                f"[surface] has the absolute path {pattern}, but its patterns start from the repository root. "
                "Write it from there; data outside the repository can be a [split]."
            )
    groups = {f"[split.{name}]": split.paths for name, split in config.split.items()}
    for table, paths in (groups | ({"[prepare]": config.prepare.inputs} if config.prepare else {})).items():
        for path in paths:
            if not walk(root, expand(root, [path])):
                raise ConfigError(f"{table} names {path}, where there is no file. Correct the path, or fetch the data.")
    if len(config.split) > 1:
        from ratchet.held_out.leakage import refuse_overlap

        files = {name: walk(root, expand(root, split.paths)) for name, split in config.split.items()}
        refuse_overlap(config.split, {name: [root / path for path in found] for name, found in files.items()})


def refuse_missing_guards(config: Config, runs: Sequence[Measurement]) -> None:
    for run in runs:
        tier = config.tier_named(run.tier)
        if (second := config.second_metric) and tier is config.final and second.name not in run.metrics:
            raise ConfigError(
                f"[second_metric] names `{second.name}`, but the tier `{tier.name}` gave only "
                f"{named(run.metrics, 12)}. Have the evaluator report it, or correct the name."
            )
        for guard in (*tier.guard, *(config.guard if tier is config.final else ())):
            if not matching(guard.metric, run.metrics):
                raise ConfigError(
                    f"A guard needs `{guard.metric}`, but the tier `{tier.name}` gave only {named(run.metrics, 12)}. "
                    "Have the evaluator report it, or remove the guard."
                )


def _on_outputs(workspace: Workspace) -> Iterator[str]:
    outputs = workspace.outputs
    for kind, treatment in _TREATMENTS.items():
        paths = [path for path in outputs.current.files if outputs.kinds.kind_of(path) == kind]
        folders = Counter(path.partition("/")[0] for path in paths)
        if paths:
            shown = {path if folders[top := path.partition("/")[0]] < 3 else f"{top}/..." for path in paths}
            yield treatment.format(named(shown))

"""Check a set-up in one go. No row is recorded and no look is spent."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.commands.baseline import admit, pin_of, refuse_bad_data
from ratchet.commands.certify import looks_taken
from ratchet.config.load import read_config
from ratchet.config.schema import Config, Tier
from ratchet.decision.candidate import capture
from ratchet.decision.remeasure import fresh_seeds
from ratchet.decision.retries import CheckpointError
from ratchet.errors import ConfigError, GitError, RatchetError, named
from ratchet.executors.in_place import InPlaceExecutor, in_place_executor
from ratchet.git.values import Entry
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import Revision
from ratchet.measure.fingerprints import expand
from ratchet.measure.sandbox import why_not
from ratchet.rows.row import Measurement
from ratchet.rules.budget import Budget, budget_of
from ratchet.rules.statistics import mean, spread
from ratchet.rules.surfaces import is_inside
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import RunRequest
from ratchet.text.summaries import number
from ratchet.value_type import value_type

GARBLED = b")] ratchet doctor replaced this file for one run; a ratchet command or `git restore` puts it back\n"


@value_type()
class Check:
    name: str
    state: Literal["ok", "warn", "fail", "skip"]
    says: str


def doctor(campaign: Campaign, tier_name: str | None = None) -> Iterator[Check]:
    """The evaluator runs five times, on the cheapest scoring tier unless another is named."""
    with campaign.writing():
        if campaign.ledger.state:
            workspace = campaign.workspace
        else:
            pin = pin_of(campaign.git, read_config(campaign.root / campaign.config_path))
            workspace = Workspace(campaign.git, campaign.folder, pin)
        tier = _tier(workspace.pin.config, tier_name)
        yield (git := _caught("git", lambda: _git(campaign) if campaign.ledger.state else _git_at_first(workspace)))
        yield _caught("splits", lambda: _splits(workspace))
        yield _held_out(campaign.ledger, workspace.pin.config)
        yield (sandbox := _caught("sandbox", lambda: _sandbox(campaign.config_path, workspace)))
        if git.state != "ok" or sandbox.state == "fail":
            yield Check("evaluator", "skip", "It is run once git and the sandbox pass.")
            return
        state = campaign.ledger.state
        try:
            with (
                in_place_executor(campaign) if state else _first_executor(campaign.show_progress, workspace) as executor
            ):
                checks = _evaluator(executor, state.checkpoint.tree if state else workspace.checkout.index_tree, tier)
        except RatchetError as error:
            checks = [Check("evaluator", "fail", str(error))]
        yield from checks


def _caught(name: str, check: Callable[[], Check]) -> Check:
    try:
        return check()
    except RatchetError as error:
        return Check(name, "fail", str(error))


def _tier(config: Config, name: str | None) -> Tier:
    tiers = {tier.name: tier for tier in config.tier if tier.role == "score"}
    if name and name not in tiers:
        raise ConfigError(f"There is no scoring tier `{name}`. Pick one of: {named(tiers, 32)}.")
    return tiers[name or next(iter(tiers))]


def _git_at_first(workspace: Workspace) -> Check:
    """Without a ledger nothing is saved, so only committed files may be garbled."""
    git, role = workspace.git, workspace.pin.surfaces.role
    git.refuse_unfinished()
    head = git.head()
    if head.ref == "HEAD":
        raise GitError("HEAD is detached, and a campaign needs a branch. Run `git switch -c NAME`.")
    changed = admit(workspace, Revision(head.commit, git.tree(head.commit)))
    if paths := changed.modified + [path for path in changed.new if role(path) == "editable"]:
        return Check("git", "warn", f"{named(paths)} is not committed. Commit it, then run `ratchet baseline`.")
    return Check("git", "ok", f"On {head.ref.removeprefix('refs/heads/')}. Run `ratchet baseline` next.")


def _first_executor(show_progress: Callable[[RunRequest, float], None] | None, workspace: Workspace) -> InPlaceExecutor:
    workspace.prepare()
    return InPlaceExecutor(
        workspace, workspace.find_changes().fingerprints, show_progress=show_progress, is_baseline=True
    )


def _git(campaign: Campaign) -> Check:
    found = capture(campaign, "Saved by ratchet doctor")
    if stray := found.outside or found.mismatch:
        raise GitError(
            f"{named(stray)} changed outside the editable surface. Put it back, or accept it with `ratchet baseline`."
        )
    where = f"with {named(found.paths)} edited since the checkpoint" if found.paths else "at the checkpoint"
    return Check("git", "ok", f"On {found.head.ref.removeprefix('refs/heads/')}, {where}.")


def _splits(workspace: Workspace) -> Check:
    refuse_bad_data(workspace)
    splits = workspace.pin.config.split
    if len(splits) < 2:
        return Check("splits", "skip", "There are no two splits to compare.")
    return Check("splits", "ok", f"No overlap among {named(splits, 20)}.")


def _held_out(ledger: Ledger, config: Config) -> Check:
    paths = config.held_out_paths
    if not config.certify:
        if paths:
            return Check("held-out", "warn", "No command may read the held-out split. Add [certify].")
        return Check("held-out", "skip", "Nothing is held out, so tuning to the evaluator's data would go unseen.")
    taken = looks_taken(ledger.git, config, ledger.state.fingerprints) if ledger.state else 0
    says = f"{taken} of {config.certify.max_looks} looks taken." if ledger.state else "[certify] is set."
    if ledger.git.history.ever_had(filter(is_inside, expand(ledger.git.root, paths))):
        exposed = "The data is in git's history, where code that sets out to can read it. Hold out ignored files."
        return Check("held-out", "warn", f"{says} {exposed}")
    return Check("held-out", "ok" if taken < config.certify.max_looks else "warn", says)


def _sandbox(config_path: str, workspace: Workspace) -> Check:
    config, prefix = workspace.pin.config, workspace.sandbox()
    if not prefix:
        why = "The config turns it off." if config.sandbox is False else why_not()
        return Check(
            "sandbox", "warn", f"{why} Without it, hashes still catch writes, but held-out splits can be read."
        )
    hidden = expand(workspace.root, config.held_out_paths)
    for flag, path, what in [("-w", config_path, "written"), *(("-r", path, "read") for path in hidden[:20])]:
        tried = subprocess.run([*prefix, "test", "!", flag, path], cwd=workspace.root, capture_output=True, text=True)
        if tried.returncode:
            cause = tried.stderr.strip() or f"{path} can be {what} inside it"
            return Check("sandbox", "fail", f"It does not hold: {cause}. Mend that, or set `sandbox = false`.")
    return Check(
        "sandbox", "ok", "The config is read-only in it" + ", and held-out splits are hidden" * bool(hidden) + "."
    )


def _evaluator(executor: InPlaceExecutor, tree: str, tier: Tier) -> list[Check]:
    """Three seeds, and the first of them again."""
    config, seeds, runs = executor.workspace.pin.config, fresh_seeds(3), []
    for seed in (*seeds, seeds[0]):
        runs.append(run := executor.measure(RunRequest(tree, tier, seed)))
        if run.failure:
            raise CheckpointError("The checkpoint", run)
    scores = [run.score for run in runs if run.score is not None]
    says = f"{config.metric_of(tier)} {number(mean(scores))} on tier {tier.name}, in {runs[-1].seconds:.3g} s."
    return [
        Check("evaluator", "ok", says),
        _seeds(config, scores),
        _noise(config, scores, budget_of(config, tier, runs[-1].seconds, runs)),
        _reads_edits(executor, tier, runs[0], scores),
    ]


def _seeds(config: Config, scores: Sequence[float]) -> Check:
    if scores_a_timing(config, config.final):
        return Check("seeds", "ok", "The score is a time, which no seed repeats.")
    if len(set(scores)) == 1:
        return Check("seeds", "ok", "Every seed gave one score. If the evaluator has a seed, take RATCHET_SEED for it.")
    if scores[0] == scores[-1]:
        return Check("seeds", "ok", "The same seed gave the same score, and another seed another.")
    return Check("seeds", "warn", "The same seed gave two scores. Seed what you can from RATCHET_SEED: it saves runs.")


def _noise(config: Config, scores: Sequence[float], budget: Budget) -> Check:
    if len(set(scores)) == 1:
        return Check("noise", "ok", "None in four runs.")
    noise = spread(scores[:3] if scores[0] == scores[-1] else scores)
    if config.verdict.deterministic:
        return Check("noise", "fail", f"About {noise:.2g}, but the config says `deterministic = true`. Remove that.")
    least = noise * budget.detectable
    return Check("noise", "ok", f"About {noise:.2g} from four runs, so gains under about {least:.2g} may go unseen.")


def _reads_edits(executor: InPlaceExecutor, tier: Tier, sound: Measurement, scores: Sequence[float]) -> Check:
    """With every editable file garbled, an evaluator that reads them must fail or score otherwise."""
    git, role = executor.workspace.git, executor.workspace.pin.surfaces.role
    listed = git.entries(sound.tree).items()
    files = {path: entry.mode for path, entry in listed if role(path) == "editable" and "/.git" not in f"/{path}"}
    if not files:
        return Check("edits", "warn", "The editable surface matches no committed file. Check its patterns.")
    blob = git.blob(GARBLED)
    tree = git.overlay(sound.tree, {path: Entry(mode, blob) for path, mode in files.items() if mode.startswith("100")})
    run = executor.measure(RunRequest(tree, tier, sound.seed))
    repeats = scores[0] == scores[-1]
    if run.score is None or abs(run.score - scores[0]) > (0 if repeats else 10 * spread(scores)):
        return Check("edits", "ok", "The evaluator reads the editable files: it noticed when they were garbled.")
    return Check(
        "edits",
        "fail",
        f"With {named(files)} garbled, the score was still {number(run.score)}. "
        "The evaluator may use an installed copy, a stale build or a cache: have it build from the checkout.",
    )

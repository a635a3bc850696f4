"""Measure both ends of a range again, in a clean checkout and on fresh seeds."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ratchet.campaign import Campaign
from ratchet.commands.baseline import pin_of
from ratchet.config.schema import Config
from ratchet.decision.remeasure import SEEDS, fresh_seeds, measure_in_turn, require_control
from ratchet.decision.stack import with_code_of
from ratchet.errors import named
from ratchet.executors.in_place import Executor, InPlaceExecutor
from ratchet.executors.worktree import Worktree, worktree_spec
from ratchet.git.repository import Git
from ratchet.ledger.replay import Revision
from ratchet.measure.evaluator import Watch
from ratchet.measure.fingerprints import expand
from ratchet.measure.seeds import needs_own_seeds
from ratchet.rows.details import Baseline
from ratchet.rows.row import NO_WORSE, GuardCheck, Measurement
from ratchet.rules.budget import timed_pairs
from ratchet.rules.comparison import Comparison, compare
from ratchet.rules.timing import is_about_speed
from ratchet.rules.trial import RunRequest, Trial
from ratchet.text.summaries import number
from ratchet.value_type import value_type
from ratchet.verify.claims import Claim
from ratchet.verify.commits import Checked, Verifier
from ratchet.verify.guards import guard_findings, losses, scores_text, second_metric_doubts

MOST_SEEDS = 20


@value_type()
class Rerun:
    """An unbroken line of keeps, end to end."""

    base: str
    commit: str
    metric: str
    about_speed: bool  # then seeds mean nothing
    measured: Comparison | None
    problems: list[str]
    other_data: list[str]  # the fingerprints that differ from the campaign's
    guards: list[GuardCheck]  # one that has not passed, and is no problem, is too close to its limit to tell


class _FailedRunError(Exception):
    def __init__(self, run: Measurement) -> None:
        self.run = run


class _Strict:
    """An executor for which any failed run ends the rerun."""

    def __init__(self, executor: InPlaceExecutor, base: str) -> None:
        self._executor, self.fingerprint, self._base = executor, executor.fingerprint, base

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement:
        run, workspace = self._executor.measure(request, watch), self._executor.workspace
        if request.tree == self._base and needs_own_seeds(workspace.pin.config, run):  # as a baseline would find
            workspace.pin, self._base = replace(workspace.pin, vary_seeds=False), ""
            run = self._executor.measure(request, watch)
        elif request.tree == self._base and run.varied:
            self._base = ""  # pairs made from here on must not change their kind
        if run.failure:
            raise _FailedRunError(run)
        return run


def rerun(
    verifier: Verifier,
    checked: Sequence[Checked],
    seeds: int | None = None,
    show_progress: Callable[[RunRequest, float], None] | None = None,
) -> Iterator[Rerun]:
    """Each unbroken line of keeps apart, so that no set-up or accepted commit can count as a gain."""
    git = verifier.git
    for line in _unbroken(verifier, checked):
        ids, claims = zip(*line, strict=True)
        (config, surfaces), base = verifier.config(claims[0]), claims[0].checkpoint
        old = Revision(base, git.tree(base))
        if any(claim.checkpoint != commit for commit, claim in zip(ids, claims[1:], strict=False)):
            tree = with_code_of(git, surfaces, claims[-1].tree, base)
            old = Revision(git.commit(tree, [base], "The base, with what was accepted since"), tree)
        trial = Trial(config.tier, claims[-1].tree, old.tree, with_code_of(git, surfaces, old.tree, claims[0].baseline))
        with _clean_checkout(git, claims[0].campaign, config, old) as workspace:
            found = workspace.find_changes().fingerprints
            other = [name for name, value in found.items() if claims[-1].fingerprints.get(name) != value]
            lacking = f" (this clone's files differ from the campaign's in: {named(other)})" * bool(other)
            with InPlaceExecutor(
                workspace, found, env=workspace.env, show_progress=show_progress, is_baseline=True
            ) as executor:
                try:
                    measured, guards, problems = _measure(
                        config, _Strict(executor, trial.checkpoint), trial, claims, seeds
                    )
                except _FailedRunError as error:
                    run, name = error.run, f"In a clean checkout{lacking}, {base[:12]}"
                    reference = trial.checkpoint if run.tree == trial.candidate else run.tree
                    require_control(executor, config.tier, run, reference, name)
                    measured, guards = None, []
                    problems = [f"it fails when run again, on the tier `{run.tier}`: {run.cause}"]
        problems = [problem + lacking for problem in problems]
        yield Rerun(
            base, ids[-1], config.metric_of(config.final), is_about_speed(config), measured, problems, other, guards
        )


def _unbroken(verifier: Verifier, checked: Sequence[Checked]) -> list[list[tuple[str, Claim]]]:
    """An accepted change that leaves the editable surface and the config alone is no break: both ends can have it."""
    lines: list[list[tuple[str, Claim]]] = []
    accepted = {one.commit: one for one in checked if one.kind == "accepted"}
    for commit, claim in ((one.commit, one.claim) for one in checked if one.claim):
        below, role = claim.checkpoint, verifier.config(claim)[1].role
        while below in accepted and all(role(path) != "editable" for path in accepted[below].unmeasured):
            below = verifier.git.resolve(f"{below}^")
        last = lines[-1][-1] if lines else None
        if not last or (last[0], *_setting(last[1])) != (below, *_setting(claim)):
            lines.append([])
        lines[-1].append((commit, claim))
    return lines


def _setting(claim: Claim) -> tuple[str, str, str]:
    return claim.series, claim.baseline, claim.fingerprints["config"]


def _measure(
    config: Config, executor: Executor, trial: Trial, claims: Sequence[Claim], seeds: int | None
) -> tuple[Comparison, list[GuardCheck], list[str]]:
    old, new, sign = trial.checkpoint, trial.candidate, config.sign_of(config.final)
    checks = [
        executor.measure(RunRequest(new, tier, fresh_seeds(1)[0])) for tier in config.tier if tier.role == "check"
    ]
    runs = _both_ends(config, executor, old, new, seeds)
    measured = compare(runs, old, new, sign)
    if problems := _doubts(config, claims, measured) or list(losses(config, executor, old, new, len(claims))):
        return measured, [], problems
    reasons = {claim.reason for claim in claims}
    if reasons == {"second_metric"} and (problems := second_metric_doubts(config, runs, old, new)):
        return measured, [], problems
    findings = list(guard_findings(config, executor, replace(trial, runs=(*checks, *runs)), len(claims)))
    failed = [one.check for one in findings if not one.check.passed and not one.wanted]
    problems = [f"a guard fails when run again, on the tier `{check.tier}`: {check.says}" for check in failed]
    return measured, [one.check for one in findings], problems


def _both_ends(config: Config, executor: Executor, old: str, new: str, seeds: int | None) -> list[Measurement]:
    """A few seeds miss many a real gain. Two looks at a 95% interval still pass a false one at most once in 20."""
    tier, sign = config.final, config.sign_of(config.final)
    runs = measure_in_turn(executor, tier, [old, new], fresh_seeds(seeds or SEEDS))
    if not seeds and (found := compare(runs, old, new, sign)).shows() != "gain" and found.gain.high > 0:
        most = max(MOST_SEEDS, 2 * timed_pairs(config, tier, runs[-1].seconds, runs))
        runs += measure_in_turn(executor, tier, [old, new], fresh_seeds(most - SEEDS))
    return runs


def _doubts(config: Config, claims: Sequence[Claim], found: Comparison) -> list[str]:
    gain, first, last = found.gain, claims[0], claims[-1]
    seen = scores_text(found)
    if all(claim.reason in NO_WORSE for claim in claims):
        margin = len(claims) * config.margin_of(config.final, found.before)
        return [f"it is worse when run again: {seen}"] * (found.shows(margin) == "loss")
    if found.shows() != "gain":
        return [f"the gain does not show when run again: {seen}" + "; more --seeds may settle it" * (gain.high > 0)]
    if {first.tier, last.tier} != {config.final.name} or first.before is None or last.after is None:
        return []  # the trailers' scores are from a cheaper tier
    if gain.low == gain.high and first.before == found.before and all(claim.exact for claim in claims):
        wrong = not math.isclose(last.after, found.after, rel_tol=1e-6, abs_tol=1e-9 * abs(found.before))
    else:
        # Another machine has another speed, so the claim is scaled to the score that the base has here.
        scale = min(1.0, abs(found.before / first.before)) if first.before else 1.0
        wrong = gain.high < scale * sum(claim.gain.low for claim in claims if claim.gain) / 2
    return [f"it claims {number(first.before)} -> {number(last.after)}, but running it again gives {seen}"] * wrong


class _Checkout(Worktree):
    """A reviewer may lack some of the campaign's data, and can still measure on what they have."""

    def mismatch(self, pinned: dict[str, str], now: dict[str, str]) -> list[str]:
        return super().mismatch(pinned, now) if pinned else []


@contextmanager
def _clean_checkout(git: Git, name: str, config: Config, start: Revision) -> Iterator[Worktree]:
    """With the data and the environments that git does not carry, but no other file of the user's checkout."""
    present = tuple(path for path in expand(git.root, config.surface.link) if (git.root / path).exists())
    pin = pin_of(git, replace(config, surface=replace(config.surface, link=present)), git.files(start.tree))
    with tempfile.TemporaryDirectory(prefix="ratchet-rerun-") as temporary:
        # A fresh clone has no baseline, so one is made up in memory, for a campaign that lives in that folder.
        campaign, folder = Campaign(git, name), Path(temporary).resolve()
        campaign.folder = folder / "main"
        fields = {"checkpoint": start.commit, "tree": start.tree, "details": Baseline(branch="")}
        campaign.ledger.rehearse(campaign.row("baseline", pin=pin, fingerprints={}, **fields), pin)
        campaign.workspace.checkout.set_index_tree(git.tree("HEAD"))
        place, records = folder / "places" / "rerun", folder / "rerun" / "processes"
        checkout = _Checkout(git, place, folder / "rerun", worktree_spec(campaign.workspace, campaign.state), records)
        try:
            checkout.begin(start)
            yield checkout
        finally:
            checkout.remove()

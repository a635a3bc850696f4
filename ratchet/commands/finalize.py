"""Write a review branch with only the keeps that still earn their place. The campaign's branch is left as it is."""

from collections.abc import Sequence

from ratchet.campaign import Campaign
from ratchet.commands.finalizer import Finalizer, KeepReview, ReviewBranch, most_runs
from ratchet.commands.status import status
from ratchet.decision.candidate import require_clean
from ratchet.decision.remeasure import SEEDS
from ratchet.decision.stack import StackStep, current_steps
from ratchet.errors import GitError, InputError
from ratchet.executors.in_place import in_place_executor
from ratchet.rules.budget import timed_pairs
from ratchet.rules.parameters import DEAR_RUNS
from ratchet.value_type import value_type


@value_type()
class Plan:
    branch: str
    split: bool
    keeps: int
    seeds: int
    likely_runs: int
    most_runs: int
    seconds_per_run: float | None  # on the final tier


@value_type()
class Finalized:
    keeps: list[KeepReview]
    branches: list[ReviewBranch]
    runs: int


def plan(campaign: Campaign, branch: str | None = None, *, seeds: int | None = None, split: bool = False) -> Plan:
    """What finalizing would cost. It refuses here, before any run, whatever would stop it later."""
    state, config, git = campaign.state, campaign.config, campaign.git
    branch, steps, now = branch or f"review/{campaign.name}", current_steps(campaign.ledger), status(campaign, 0)
    keeps = [step for step in steps if not step.accepted]
    if seeds is not None and seeds < 2:
        raise InputError("One seed cannot tell a gain from noise. Ask for two or more.")
    if not keeps:
        raise InputError("There is no keep since the baseline, so there is nothing to finalize.")
    if now.queued:
        raise InputError(f"{now.queued} keeps wait for the deferred tiers. Run `ratchet promote` first.")
    groups = len(_groups(steps)) if split else 0
    taken = git.refs("refs/heads")
    for name in [branch, *(f"{branch}-{n + 1}" for n in range(len(keeps) * split))]:
        ref = f"refs/heads/{name}"
        if not git.is_branch_name(name):
            raise InputError(f"{name!r} cannot name a branch. Give another with --branch.")
        for other in taken:
            if f"{ref}/".startswith(f"{other}/") or other.startswith(f"{ref}/"):
                raise GitError(f"The branch {other[11:]} exists. Delete it, or name another with --branch.")
    seconds = state.memory.of(config.final).seconds
    pairs = timed_pairs(config, config.final, seconds, [*campaign.ledger.earlier(state.series, state.checkpoint.tree)])
    seeds = seeds or (2 if now.deterministic else max(SEEDS, pairs if seconds else 0))
    # A verdict may take the rule's most runs on each tier, and a few more for guards.
    verdict = len(config.tier) * (most_runs(config) + 4)
    most = (
        len(keeps) * (verdict + 4 * max(2, config.verdict.max_runs or DEAR_RUNS) + 2)
        + 3 * seeds
        + groups * (verdict + 2 * seeds)
        + len(keeps) * split
    )
    likely = (len(keeps) + groups) * (2 if now.deterministic else 8) + (3 + 2 * groups) * seeds
    return Plan(branch, split, len(keeps), seeds, likely, most, seconds or None)


def finalize(campaign: Campaign, planned: Plan) -> Finalized:
    with campaign.writing():
        require_clean(campaign)
        with in_place_executor(campaign) as executor:
            finalizer = Finalizer(campaign, executor, planned.seeds)
            steps, reviewed = finalizer.prune(current_steps(campaign.ledger))
            if not all(step.accepted for step in steps):
                finalizer.write(planned.branch, steps, whole=True)
            groups = _groups(steps) if planned.split else []
            for n, group in enumerate(groups if len(groups) > 1 else [], 1):
                finalizer.write_if_it_gains(f"{planned.branch}-{n}", group)
        campaign.ledger.append(finalizer.rows, moves=finalizer.moves)
        return Finalized(reviewed, finalizer.branches, sum(len(row.measurements) for row in finalizer.rows))


def _groups(steps: Sequence[StackStep]) -> list[list[StackStep]]:
    """Steps that share a file, directly or through others, in their first order."""
    group_of: dict[str, set[str]] = {}
    for step in steps:
        paths = set(step.row.changed_paths).union(*(group_of.get(path, ()) for path in step.row.changed_paths))
        group_of |= dict.fromkeys(paths, paths)
    members: dict[int, list[StackStep]] = {}
    for step in steps:
        members.setdefault(id(group_of[step.row.changed_paths[0]]), []).append(step)
    return [group for group in members.values() if not all(step.accepted for step in group)]

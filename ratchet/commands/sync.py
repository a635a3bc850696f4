"""Carry the campaign to a new base: make its keeps again there, and drop those that no longer hold."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from ratchet.campaign import Campaign
from ratchet.commands.baseline import baseline
from ratchet.commands.new_base import NewBase
from ratchet.commands.series_ends import SeriesEnds, measuring, refuse_agent, snapshot
from ratchet.config.schema import Tier
from ratchet.decision.candidate import Candidate
from ratchet.decision.contribution import contribution
from ratchet.decision.foreign_commits import brought, foreign_commits
from ratchet.decision.record import VIOLATIONS
from ratchet.decision.stack import StackStep, rebuilt
from ratchet.decision.trial import run_to_verdict
from ratchet.errors import GitError, InputError, RatchetError, named
from ratchet.git.merge import ConflictError, rebase
from ratchet.git.repository import Git
from ratchet.git.values import Head
from ratchet.ledger.replay import Revision, State, with_fresh_scores
from ratchet.rows.details import Carried
from ratchet.rows.row import NO_WORSE, Row
from ratchet.rules.memory import Memory
from ratchet.rules.trial import Trial, Verdict
from ratchet.text.amounts import counted
from ratchet.text.clean import one_line
from ratchet.text.summaries import status_after

_SAID = {"taken": "Upstream has taken", "conflict": "In conflict with the base:", "no_gain": "No longer of help:"}


def sync(campaign: Campaign, base_name: str) -> Row | None:
    """None if the campaign is on that base already."""
    refuse_agent("sync")
    with campaign.writing():
        git = campaign.git
        git.refuse_unfinished()
        base = git.resolve(base_name)
        if campaign.ledger.state is None:
            return _begin_on(campaign, base)
        state = campaign.state
        if git.head().ref != state.branch:  # as after the pull request was merged, and its branch deleted
            git.switch(state.branch, state.checkpoint.commit)
        _refuse_other_sources(git, campaign.state, campaign.head(), base, base_name)
        if git.history.is_ancestor(base, state.baseline.commit):
            return None
        found = snapshot(campaign, "Saved by a sync")
        moved = NewBase(campaign.ledger, campaign.state, base, found.head.commit)
        with measuring(campaign, campaign.ledger, moved.start.tree, found.tree, git.files(moved.start.tree)) as ends:
            ends.require(f"The new base, {base_name},", [moved.start.tree], ends.config.tier)
            stack = _Stack(ends, moved.start.tree)
            stack.dropped += [(step, "taken") for step in moved.taken]
            for accepted, steps in groupby(moved.steps, key=lambda step: step.accepted):
                for group in [[step] for step in steps] if accepted else [list(steps)]:
                    stack.carry(group)
            ends.require("The carried keeps", [moved.start.tree, stack.tree])
            rows = _commit(git, campaign.state, ends, moved.start, stack.steps)
            tip = Revision(rows[-1].candidate or "", stack.tree) if rows else moved.start
            files, saved, note = _own_changes(campaign, found, base, tip)
            details = Carried(
                dropped={step.row.id: why for step, why in stack.dropped}, head=found.head.commit, redo=[]
            )
            row = ends.row(
                "sync",
                moved.start,
                tip,
                stack.steps,
                description=f"Sync with {base_name} ({base[:12]})",
                summary=stack.summary(base_name) + note,
                git_action="rebased",
                details=details,
            )
        ends.record([*saved, *rows, row], found.head, Revision(tip.commit, files))
        return row


def _begin_on(campaign: Campaign, base: str) -> Row:
    """A clone without rows starts the next campaign from the config that the last one left on the base."""
    git, branch = campaign.git, f"refs/heads/autoresearch/{campaign.name}"
    if not git.lookup(f"{base}:{campaign.config_path}") or git.lookup(branch):
        raise InputError(
            f"The campaign `{campaign.name}` has no rows here. `ratchet resume` carries a colleague's on, "
            "and `ratchet init` starts a new one."
        )
    git.switch(branch, base)
    return baseline(campaign)


def _refuse_other_sources(git: Git, state: State, head: Head, base: str, name: str) -> None:
    """What the base does not account for would pass for the user's own edit."""
    history, checkpoint = git.history, state.checkpoint.commit
    if foreign := foreign_commits(git, head, checkpoint):
        copies = {commit.message.strip() for commit in history.commits(checkpoint, base)}
        beyond = {commit.id for commit in history.commits(head.commit, base) if len(commit.parents) == 1}
        if others := [commit for commit in foreign if commit.id in beyond and commit.message.strip() not in copies]:
            raise GitError(
                f"{brought(others)} {name} does not have it either. Sync with a branch that does, "
                "or take it in with `ratchet resume` or `ratchet accept`."
            )


class _Stack:
    """The steps that hold on the new base so far. Each group is tested whole, and halved only if it does not hold."""

    def __init__(self, ends: SeriesEnds, start: str) -> None:
        self.ends, self.start, self.tree = ends, start, start
        self.steps: list[StackStep] = []
        self.dropped: list[tuple[StackStep, str]] = []
        self.unclear: list[StackStep] = []
        self._memory = Memory() if ends.fresh_noise(start) else ends.state.memory

    def carry(self, group: Sequence[StackStep]) -> None:
        made: list[StackStep] = []
        idle: list[tuple[StackStep, str]] = []
        for step in group:
            old = made[-1].new if made else self.tree
            try:
                new = rebase(self.ends.campaign.git, step.old, step.new, old)
            except ConflictError:
                idle.append((step, "conflict"))
                continue
            if new == old:
                idle.append((step, "taken"))
            else:
                made.append(StackStep(step.row, old, new))
        fault = self._fault(made) if made else ""
        if fault and len(made) > 1:
            self.carry(group[: len(group) // 2])
            self.carry(group[len(group) // 2 :])
        elif fault:
            self.dropped += [*idle, (made[0], fault)]
        else:
            self.steps, self.dropped = self.steps + made, self.dropped + idle
            self.tree = made[-1].new if made else self.tree

    def _fault(self, steps: list[StackStep]) -> str:
        ends, config, trees = self.ends, self.ends.config, (self.tree, steps[-1].new)
        if steps[0].accepted:
            failed = ends.failure(trees[1:], config.tier)
            return failed.failure or "" if failed else ""
        simplify = all(step.row.reason in NO_WORSE for step in steps)
        verdict = self._verdict(config.tier, trees[1], simplify=simplify)
        if verdict.reason not in ("no_gain", "inconclusive") or (simplify and verdict.reason == "no_gain"):
            return "" if verdict.keep else verdict.reason
        # The rule asks a new edit to prove itself. These have, so noise alone must not remove them.
        exact = verdict.noise == 0 and verdict.tier == config.final.name
        worth, _ = contribution(config, steps, trees, lambda n: ends.paired(trees, config.final, n), exact=exact)
        if worth == "idle" and not simplify:
            return "no_gain"
        gates = [_as_check(ends, tier) if tier.role == "score" else tier for tier in config.tier]
        if not (verdict := self._verdict(gates, trees[1])).keep:
            return verdict.reason
        self.unclear += steps if worth == "unclear" else []
        return ""

    def _verdict(self, tiers: Sequence[Tier], tree: str, *, simplify: bool = False) -> Verdict:
        ends, trees = self.ends, (tree, self.tree, self.start)
        earlier = tuple(run for run in ends.runs if run.tree in trees and not run.failure and not run.borrowed)
        memory = with_fresh_scores(ends.config, self._memory, self.start, self.tree, earlier)
        trial = Trial(tuple(tiers), *trees, earlier, simplify=simplify)
        verdict, runs = run_to_verdict(ends.config, memory, trial, ends.executor)
        if verdict.reason in VIOLATIONS:
            raise RatchetError(f"{verdict.cause}.")
        unscored = {tier.name for tier in tiers if tier not in ends.config.tier}
        ends.runs += [run for run in runs if run.tier not in unscored]
        return verdict

    def summary(self, base: str) -> str:
        def listed(steps: list[StackStep]) -> str:
            return named([f"{step.row.id} ({one_line(step.row.description, 40)})" for step in steps], 20)

        count = sum(not step.accepted for step in self.steps)
        parts = [f"Carried {counted(count, 'keep')} to {base}."]
        for why in dict.fromkeys(why for _, why in self.dropped):
            steps = [step for step, other in self.dropped if other == why]
            parts.append(f"{_SAID.get(why, f'Dropped for {why}:')} {listed(steps)}.")
        if any(why != "taken" for _, why in self.dropped):
            parts.append("`ratchet restore ID` brings one back.")
        if self.unclear:
            parts.append(f"Too close to call, and carried: {listed(self.unclear)}.")
        return " ".join(parts)


def _as_check(ends: SeriesEnds, tier: Tier) -> Tier:
    """The tier with its guards, and without its demand for a gain."""
    return replace(tier, role="check", guard=(*tier.guard, *(ends.config.guard if tier is ends.config.final else ())))


def _commit(git: Git, state: State, ends: SeriesEnds, start: Revision, steps: list[StackStep]) -> list[Row]:
    """A commit and a row for each step. They claim a score only for the trees that were measured."""
    scored = {run.tree for run in ends.runs if run.tier == ends.tier.name and not (run.failure or run.borrowed)}
    rows: list[Row] = []
    for step in steps:
        fields: dict[str, Any] = {
            name: ends.score(tree) if tree in scored else None
            for name, tree in (("checkpoint_score", step.old), ("score", step.new))
        }
        row = ends.new_row(
            "sync",
            summary=f"Made {step.row.id} again on the new base.",
            checkpoint=rows[-1].candidate if rows else start.commit,
            checkpoint_tree=step.old,
            tree=step.new,
            status=status_after(ends.config, ends.config.tier[-1]),
            **fields,
        )
        rows.append(rebuilt(git, state, row, [step], start))
    return rows


def _own_changes(campaign: Campaign, found: Candidate, base: str, tip: Revision) -> tuple[str, list[Row], str]:
    """What the user has beyond the keeps and their merge, such as an edit or a resolved conflict, stays an edit.

    Return the tree for the checkout, the row that saves what does not fit in it, and a sentence.
    """
    git, state = campaign.git, campaign.state
    merged, plain = git.history.fork_point(found.head.commit, base), state.checkpoint.tree
    if merged and not git.history.is_ancestor(merged, state.checkpoint.commit):
        plain = NewBase(campaign.ledger, campaign.state, merged, found.head.commit).whole()
    try:
        files = rebase(git, plain, found.tree, tip.tree)
    except ConflictError as conflict:
        parent = git.commit(plain, [], "Before the user's own changes")
        campaign.save(commit := git.commit(found.tree, [parent], found.description))
        known = {"checkpoint": parent, "checkpoint_tree": plain, "candidate": commit, "tree": found.tree}
        paths = [change.path for change in git.diff(plain, found.tree)]
        row = campaign.row("reset", description=found.description, changed_paths=paths, git_action="put_back", **known)
        note = f" Your own change of {named(conflict.paths)} conflicts too; `ratchet restore {row.id}` brings it back."
        return tip.tree, [replace(row, summary=note.strip())], note
    paths = [change.path for change in git.diff(tip.tree, files)]
    return files, [], f" Your own change of {named(paths)} is in the checkout, not judged yet." * bool(paths)

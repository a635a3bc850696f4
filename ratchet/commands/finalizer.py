"""The runs, rows and commits of `finalize`: take out the keeps that add nothing, and rebuild the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ratchet.campaign import Campaign
from ratchet.config.schema import Config
from ratchet.decision.commit_message import trailers_of
from ratchet.decision.contribution import contribution
from ratchet.decision.record import fields_of
from ratchet.decision.remeasure import Reseeded, fresh_seeds, measure_in_turn
from ratchet.decision.retries import CheckpointError
from ratchet.decision.stack import StackStep, commit_of_start, current_steps, rebuilt
from ratchet.decision.trial import TrialResult, open_trial, run_to_verdict
from ratchet.executors.in_place import InPlaceExecutor
from ratchet.git.merge import ConflictError, rebase
from ratchet.git.values import Move
from ratchet.ledger.replay import Revision, less_unjudged
from ratchet.rows.details import Finalize
from ratchet.rows.row import NO_WORSE, Gain, Measurement, Row
from ratchet.rules.comparison import compare
from ratchet.rules.parameters import DEAR_RUNS
from ratchet.rules.timing import is_about_speed
from ratchet.rules.trial import RunRequest
from ratchet.text.seeds import ONE_SEED
from ratchet.text.summaries import comparison, gain_text, status_after
from ratchet.value_type import value_type


@value_type()
class KeepReview:
    id: str
    description: str
    dropped: bool
    why: str


@value_type()
class ReviewBranch:
    branch: str
    row: str
    keeps: list[str]
    gain: Gain | None
    summary: str


class Finalizer:
    """The rows and the branches of one finalizing, which are recorded together at its end."""

    def __init__(self, campaign: Campaign, executor: InPlaceExecutor, seeds: int) -> None:
        self.campaign, self.executor, self.seeds = campaign, executor, fresh_seeds(seeds)
        self.config, self.start = campaign.config, commit_of_start(campaign.ledger, campaign.state)
        self.exact = campaign.ledger.summary().deterministic and not campaign.config.deferred
        self.rows: list[Row] = []
        self.moves: list[Move] = []
        self.branches: list[ReviewBranch] = []

    def prune(self, steps: list[StackStep]) -> tuple[list[StackStep], list[KeepReview]]:
        """Revert one at a time, the newest first, so that of two keeps that do the same job one stays."""
        whole, staying, reviewed = steps[-1].new, [], []
        for step in reversed(steps):
            without, why = (None, "") if step.accepted else self._leave_out(step, whole)
            whole = without or whole
            staying += [] if without else [step]
            if why:
                reviewed.append(KeepReview(step.row.id, step.row.description, bool(without), why))
                self.campaign.notify(f"{step.row.id} {'goes' if without else 'stays'}: {why}")
        if not any(review.dropped for review in reviewed):
            return steps, reviewed[::-1]
        return self._replay(staying[::-1], whole), reviewed[::-1]

    def _leave_out(self, step: StackStep, whole: str) -> tuple[str | None, str]:
        keep, details = step.row, Finalize(left_out=step.row.id)
        if keep.reason in NO_WORSE:
            return None, "it was kept for something other than the score"
        try:
            tree = rebase(self.campaign.git, step.new, step.old, whole)
        except ConflictError:
            return None, "a later keep changes the same lines"
        if tree == whole:
            summary = f"Dropped {keep.id}, of which nothing is left."
            self._record(description=keep.description, reason="simpler", summary=summary, details=details)
            return tree, "nothing is left of its change"
        runs: list[Measurement] = []

        def measure(seeds: int) -> list[Measurement]:
            more = fresh_seeds(seeds - len(runs) // 2)
            runs.extend(measure_in_turn(self.executor, self.config.final, [tree, whole], more))
            if runs[-1].failure and runs[-1].tree == whole:
                raise CheckpointError("A run on a fresh seed", runs[-1])
            return runs

        worth, found = contribution(self.config, [step], (tree, whole), measure, exact=self.exact)
        fields = self._scored(Revision(self.campaign.state.checkpoint.commit, whole), tree, None, None)
        cause, goes = runs[-1].cause, False
        if found:
            loss = Gain(-found.gain.estimate, -found.gain.high, -found.gain.low)
            fields |= {"checkpoint_score": found.after, "score": found.before, "gain": loss}
        fields |= {"reason": runs[-1].failure or ("inconclusive" if worth == "unclear" else "no_gain"), "status": None}
        if worth == "idle":  # taking it out is a simplification, which must pass all the tiers and guards
            verdict, more = self._compare(tree, whole, simplify=True)
            fields, cause, goes = fields | fields_of(self.campaign.config, verdict), verdict.cause, verdict.keep
            runs += more
        why = f"without it, {cause or comparison(self.campaign.row('finalize', **fields))}"
        why += ", which is too close to call" * (fields["reason"] == "inconclusive")
        summary = f"{'Dropped' if goes else 'Held on to'} {keep.id}: {why}."
        self._record(description=keep.description, summary=summary, measurements=tuple(runs), details=details, **fields)
        return tree if goes else None, why

    def write_if_it_gains(self, branch: str, group: list[StackStep]) -> None:
        """Files that do not overlap may still need each other, so a group must pass the rule alone."""
        git, paths = self.campaign.git, {path for step in group for path in step.row.changed_paths}
        changes = git.diff(self.start.tree, group[-1].new)
        steps = self._replay(group, git.overlay(self.start.tree, {c.path: c.new for c in changes if c.path in paths}))
        simplify = all(step.row.reason in NO_WORSE for step in group)
        verdict, runs = self._compare(steps[-1].new, self.start.tree, simplify=simplify)
        said = "passes alone" if verdict.keep else f"gets no branch: alone it is a discard ({verdict.reason})"
        summary = f"The group {', '.join(step.row.id for step in group)} {said}."
        fields = fields_of(self.campaign.config, verdict) | {"tree": steps[-1].new, "checkpoint_tree": self.start.tree}
        self._record(summary=summary, measurements=runs, **fields)
        self.campaign.notify(summary)
        if verdict.keep:
            self.write(branch, steps, whole=False)

    def write(self, branch: str, steps: list[StackStep], *, whole: bool) -> None:
        config, end, checkpoint = self.config, steps[-1].new, self.campaign.state.checkpoint.tree
        trees = [self.start.tree, end, *[checkpoint] * whole]
        runs = measure_in_turn(self.executor, config.final, trees, self.seeds)
        if runs[-1].failure:
            raise CheckpointError("A run on a fresh seed", runs[-1])
        tip, cited = self._commit(steps, runs)
        sign = config.sign_of(config.final)
        total = compare(runs, self.start.tree, end, sign)
        details = Finalize(branch=branch, rows=cited, seeds=total.seeds)
        gain = less_unjudged(total.gain, self.campaign.state.unjudged if any(step.accepted for step in steps) else None)
        fields = self._scored(self.start, end, total.before, total.after) | {"gain": gain}
        how = f"on {total.seeds} fresh seeds." if total.seeds_mattered else f"in {total.seeds} new runs. {ONE_SEED}"
        how = f"in {total.seeds} new pairs of runs." if is_about_speed(config) else how
        summary = f"{comparison(self.campaign.row('finalize', **fields))}, {how}"
        if whole and end != checkpoint:
            summary += f" Against the campaign's branch: {gain_text(compare(runs, checkpoint, end, sign).gain)}."
        summary += " These runs do not show a gain." * (gain.low <= 0)
        row = self._record(
            description=branch, summary=summary, candidate=tip, measurements=tuple(runs), details=details, **fields
        )
        self.moves.append(Move(f"refs/heads/{branch}", tip, ""))
        self.branches.append(
            ReviewBranch(branch, row.id, [step.row.id for step in steps if not step.accepted], gain, summary)
        )

    def _commit(self, steps: list[StackStep], known: list[Measurement]) -> tuple[str, list[str]]:
        """The tip, and the row of each commit. A keep on a new parent has a new tree, which gets a run and a row."""
        git, state, seed = self.campaign.git, self.campaign.state, self.seeds[0]
        commits = git.history.commits(state.checkpoint.commit, state.baseline.commit, first_parent=True)
        if steps == current_steps(self.campaign.ledger):
            return state.checkpoint.commit, [trailers_of(commit.message)["Row"] for commit in commits]
        standing = {(commit.parents[0], commit.tree): commit for commit in commits}
        parent, cited = self.start, []
        scores = {run.tree: run.score for run in known if run.seed == seed}
        folded: list[StackStep] = []
        runs: list[Measurement] = []
        for step in steps:
            if same := standing.get((parent.commit, step.new)):
                parent = Revision(same.id, same.tree)
                cited.append(trailers_of(same.message)["Row"])
                continue
            folded.append(step)
            for tree in (parent.tree, step.new):
                if tree not in scores:
                    runs.append(self.executor.measure(RunRequest(tree, self.config.final, seed)))
                    scores[tree] = runs[-1].score
            if step is not steps[-1] and (
                scores[step.new] is None or step.new == parent.tree
            ):  # it shares the next commit
                continue
            fields = self._scored(parent, step.new, scores[parent.tree], scores[step.new])
            row = rebuilt(
                git,
                self.campaign.state,
                self.campaign.row("finalize", measurements=tuple(runs), **fields),
                folded,
                self.start,
            )
            self.rows.append(replace(row, summary=f"Rebuilt for review: {comparison(row)}."))
            parent, folded, runs = Revision(row.candidate or "", step.new), [], []
            cited.append(row.id)
        return parent.commit, cited

    def _replay(self, steps: Sequence[StackStep], end: str) -> list[StackStep]:
        """The steps on the start, ending at `end`. One that does not merge there leaves its change to the last."""
        made, tree = [], self.start.tree
        for step in steps:
            old = tree
            with suppress(ConflictError):
                tree = end if step is steps[-1] else rebase(self.campaign.git, step.old, step.new, old)
            made.append(StackStep(step.row, old, tree))
        return made

    def _compare(self, tree: str, against: str, *, simplify: bool) -> TrialResult:
        """The usual rule, but on new runs and new seeds: a false keep owes its place to the luck of the old ones."""
        executor = Reseeded(self.executor)
        memory, trial = open_trial(self.campaign.ledger, executor, self.config.tier, tree, against)
        trial = replace(trial, earlier=(), disturbed=False, simplify=simplify)
        verdict, _ = run_to_verdict(_with_more_runs(self.config), memory, trial, executor)
        return verdict, tuple(executor.runs)

    def _scored(self, parent: Revision, tree: str, before: float | None, after: float | None) -> dict[str, Any]:
        config, final = self.config, self.config.final
        return {
            "checkpoint": parent.commit,
            "checkpoint_tree": parent.tree,
            "tree": tree,
            "checkpoint_score": before,
            "score": after,
            "tier": final.name,
            "metric": config.metric_of(final),
            "direction": config.direction_of(final),
            "status": status_after(config, config.tier[-1]),
        }

    def _record(self, **fields: Any) -> Row:
        self.rows.append(self.campaign.row("finalize", **fields))
        return self.rows[-1]


def _with_more_runs(config: Config) -> Config:
    return replace(config, verdict=replace(config.verdict, max_runs=most_runs(config)))


def most_runs(config: Config) -> int:
    """Showing that nothing is lost takes more runs than showing a gain, and is done only once."""
    return 2 * (config.verdict.max_runs or DEAR_RUNS)

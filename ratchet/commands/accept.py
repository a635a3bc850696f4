"""Take a change in on a person's word. It is measured, and never counts as a gain."""

from dataclasses import replace

from ratchet.campaign import Campaign
from ratchet.commands.series_ends import SeriesEnds, measuring, refuse_agent, snapshot
from ratchet.decision.commit_message import message_of, trailers_of
from ratchet.decision.foreign_commits import ForeignCommitsError, foreign_commits
from ratchet.decision.judge import MAX_DESCRIPTION
from ratchet.decision.pasted_secrets import ALLOWED, pasted_secret
from ratchet.decision.stack import ACCEPTED, StackStep, steps_of, under_one_evaluator, with_code_of
from ratchet.errors import InputError, named
from ratchet.git.repository import Git
from ratchet.git.values import Head
from ratchet.ledger.replay import Revision, State
from ratchet.rows.details import Carried
from ratchet.rows.row import Row


def accept(campaign: Campaign, description: str) -> Row:
    """Commit all that differs from the checkpoint, whichever surface it is in."""
    refuse_agent("accept")
    if not description.strip() or len(description) > MAX_DESCRIPTION:
        raise InputError(f"Tell the reviewer what the change is, in at most {MAX_DESCRIPTION:,} characters.")
    with campaign.writing():
        git, state = campaign.git, campaign.state
        if state.validated != state.checkpoint or state.redo:
            raise InputError("Keeps wait for the deferred tiers. Stash the change, and run `ratchet promote` first.")
        parents = _parents(git, campaign.state, campaign.head())
        found = snapshot(campaign, description)
        changes = git.diff(state.checkpoint.tree, found.tree)
        if pasted := pasted_secret(git, state.checkpoint.tree, changes):
            raise InputError(f"{pasted[1]}, or have git ignore the file. If it is none, mark its line `{ALLOWED}`.")
        paths = [change.path for change in changes]
        if not (paths or found.mismatch or parents[1:]):
            raise InputError("Nothing differs from the checkpoint. Make the change first; `git add` an older file.")
        steps = steps_of(campaign.ledger, state)
        files = set(git.files(found.tree)).difference(*(step.row.changed_paths for step in steps if not step.accepted))
        with measuring(campaign, campaign.ledger, found.tree, found.tree, files) as ends:
            ends.require("The change", [found.tree], ends.config.inline)
            known = {"description": description, "reason": ACCEPTED, "changed_paths": paths, "tree": found.tree}
            draft = ends.new_row("accept", **known)
            surfaces = ends.pin.surfaces
            steps = [*steps, StackStep(draft, state.checkpoint.tree, found.tree)]
            steps = under_one_evaluator(git, surfaces, steps)
            start = with_code_of(git, surfaces, found.tree, state.baseline.tree)
            unspanned = _why_unspanned(ends, start, steps)

            message = message_of(draft, state)
            tip = Revision(git.commit(found.tree, parents, message, as_user=True), found.tree)
            summary = f"Accepted {named(paths or found.mismatch) or 'the commits'} without judging it."
            summary += f" The total starts again here: {unspanned}." * bool(unspanned)
            row = ends.row(
                "accept",
                tip if unspanned else Revision(state.baseline.commit, start),
                tip,
                [] if unspanned else steps,
                id=draft.id,
                summary=summary,
                candidate=tip.commit,
                git_action="committed",
                details=Carried(unspanned=unspanned) if unspanned else {},
                **known,
            )
            if ends.same_evaluator:
                row = replace(row, checkpoint_score=ends.known.score)
        ends.record([row], found.head, tip)
        return row


def _parents(git: Git, state: State, head: Head) -> list[str]:
    """A colleague's commits on top of the checkpoint stay in the history, so that the next push goes through."""
    checkpoint = state.checkpoint.commit
    foreign = foreign_commits(git, head, checkpoint)
    if any(len(commit.parents) > 1 or trailers_of(commit.message) for commit in foreign) or (
        foreign and not git.history.is_ancestor(checkpoint, head.commit)
    ):
        raise ForeignCommitsError(foreign, checkpoint)
    return [checkpoint, *[head.commit] * bool(foreign)]


def _why_unspanned(ends: SeriesEnds, start: str, steps: list[StackStep]) -> str:
    edits = [tree for step in steps if step.accepted for tree in (step.old, step.new)]
    # A new test may well fail on the old code. Only a guard needs the start's run of it.
    failed = ends.failure([start], [tier for tier in ends.config.inline if tier.guard]) or ends.failure(edits)
    return f"the earlier code fails on the tier `{failed.tier}` now ({failed.failure})" if failed else ""

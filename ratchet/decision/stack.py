"""The commits between the baseline and the checkpoint, as changes that can be made again on another tree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ratchet.decision.commit_message import message_of, trailers_of
from ratchet.git.repository import Git
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import Revision, State
from ratchet.rows.details import Finalize, typed
from ratchet.rows.row import NO_WORSE, Row
from ratchet.rules.surfaces import Surfaces
from ratchet.text.clean import encodable

ACCEPTED = "accepted"  # the reason of a commit that a person vouched for


class StackStep(NamedTuple):
    row: Row  # in which it was kept or accepted, however often its commit was rebuilt since
    old: str
    new: str

    @property
    def accepted(self) -> bool:
        return self.row.reason == ACCEPTED


def steps_of(ledger: Ledger, state: State) -> list[StackStep]:
    """One for each commit, oldest first."""
    git, steps = ledger.git, []
    old = git.tree(state.baseline.commit)
    for commit in git.history.commits(state.checkpoint.commit, state.baseline.commit, first_parent=True):
        steps.append(StackStep(first_row(ledger, trailers_of(commit.message)["Row"]), old, commit.tree))
        old = commit.tree
    return steps


def first_row(ledger: Ledger, row_id: str) -> Row:
    row = ledger.find(row_id)
    return ledger.find(typed(row, Finalize)["replaces"][0]) if row.decision == "sync" else row


def with_code_of(git: Git, surfaces: Surfaces, tree: str, code: str) -> str:
    """`tree`, with the editable surface of `code`."""
    return git.overlay(tree, {path: new for path, _, new in git.diff(tree, code) if surfaces.role(path) == "editable"})


def under_one_evaluator(git: Git, surfaces: Surfaces, steps: Sequence[StackStep]) -> list[StackStep]:
    """The steps as if all that was accepted outside the editable surface had been there from the start."""
    if not any(step.accepted for step in steps):
        return list(steps)
    trees = {tree: with_code_of(git, surfaces, steps[-1].new, tree) for step in steps for tree in (step.old, step.new)}
    return [StackStep(row, trees[old], trees[new]) for row, old, new in steps if trees[old] != trees[new]]


def current_steps(ledger: Ledger) -> list[StackStep]:
    """Of the ledger's series, under its present evaluator."""
    assert ledger.state and ledger.pin
    return under_one_evaluator(ledger.git, ledger.pin.surfaces, steps_of(ledger, ledger.state))


def commit_of_start(ledger: Ledger, state: State) -> Revision:
    """A commit of the tree that the total starts from."""
    git = ledger.git
    if git.tree(state.baseline.commit) == state.baseline.tree:
        return state.baseline
    accepted = [step.row.description.strip() for step in steps_of(ledger, state) if step.accepted]
    message = "\n\n".join(
        ["Take in the changes that were accepted without being judged", *accepted, "No gain is claimed."]
    )
    return Revision(
        git.commit(state.baseline.tree, [state.baseline.commit], message, as_user=True), state.baseline.tree
    )


def rebuilt(git: Git, state: State, row: Row, steps: Sequence[StackStep], start: Revision) -> Row:
    """Commit a row's tree in the place of these steps. The row comes back with that commit as its candidate."""
    reasons = {step.row.reason for step in steps}
    row = replace(
        row,
        reason=ACCEPTED if ACCEPTED in reasons else "rebuilt",
        description="\n\n".join(step.row.description for step in steps),
        changed_paths=tuple(encodable(c.path) for c in git.diff(row.checkpoint_tree or "", row.tree or "")),
        details={**Finalize(replaces=[step.row.id for step in steps])},
    )
    claimed = (
        replace(row, reason=steps[0].row.reason) if reasons <= set(NO_WORSE) else row
    )  # so that no gain is asked of it
    message = message_of(claimed, replace(state, baseline=start))
    return replace(row, candidate=git.commit(row.tree or "", [row.checkpoint or ""], message, as_user=True))

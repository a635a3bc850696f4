"""Carry on from the rows that other clones have shared. If this clone went on too, join the two."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.commands import share
from ratchet.commands.promote import judge_again
from ratchet.commands.series_ends import measuring, refuse_agent
from ratchet.decision.commit_message import trailers_of
from ratchet.decision.stack import StackStep, current_steps, steps_of
from ratchet.errors import GitError, InputError, named
from ratchet.git.repository import Git
from ratchet.git.values import Head
from ratchet.held_out.scores import sealed
from ratchet.ledger.ledger import Ledger, Pinned, parse_row, read_pin, stored
from ratchet.ledger.replay import Revision, State
from ratchet.rows.details import Carried
from ratchet.rows.row import Row
from ratchet.text.amounts import counted
from ratchet.text.summaries import uncommitted


def resume(campaign: Campaign, remote: str = "origin") -> list[Row]:
    """The new rows of this clone's own: a `resume` for each clone that had news, and the keeps judged again."""
    refuse_agent("resume")
    with campaign.writing():
        campaign.git.refuse_unfinished()
        if not share.fetch(campaign.ledger, remote):
            raise InputError(
                f"{remote} has no rows of the campaign `{campaign.name}`. Run `ratchet share push` in the other "
                "clone, or name the campaign with `-c NAME`."
            )
        rows = []
        while theirs := _next_to_join(campaign.ledger):
            rows.append(_join(campaign, theirs, remote))
            campaign.notify(f"resume {rows[-1].id}: {rows[-1].summary}")
            if campaign.git.head().commit == campaign.state.checkpoint.commit:
                rows += judge_again(campaign)
        return rows


def _next_to_join(ledger: Ledger) -> Ledger | None:
    """The shared ledger with the most news, of those that are this campaign's and no namesake's."""
    git, ours = ledger.git, {row.id for row in ledger.rows()}
    head, found = git.head().commit, []
    for theirs in share.ledgers(ledger):
        ids = {row.id for row in theirs.rows()}
        if theirs.state and ids - ours:
            here = theirs.state.checkpoint.commit == head
            if here or not ledger.state or ids & ours:
                found.append(((here, len(ids - ours)), theirs))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _join(campaign: Campaign, theirs: Ledger, remote: str) -> Row:
    git, ours = campaign.git, campaign.ledger
    assert theirs.state
    _fetch_commits(git, campaign.name, theirs.state, remote)
    ours_ids, their_ids = ({row.id for row in ledger.rows()} for ledger in (ours, theirs))
    leads = ours.state and _weight(ours, their_ids) > _weight(theirs, ours_ids)
    first, second = (ours, theirs) if leads else (theirs, ours)
    state = first.state
    assert state and first.pin
    seen = ours_ids if leads else their_ids
    left = [step for step in (steps_of(second, second.state) if second.state else ()) if step.row.id not in seen]
    waiting = [keep for keep in (second.state.redo if second.state else ()) if keep not in seen]

    _refuse_edits(first, campaign.workspace if ours.state else None)
    if git.head().ref != state.branch:
        git.switch(state.branch, state.checkpoint.commit)
    head = git.head()
    target = _target(git, head, state, [theirs.state, *filter(None, [ours.state])], ours_ids | their_ids)
    campaign.save(head.commit, *(one.state.checkpoint.commit for one in (ours, theirs) if one.state))
    with measuring(campaign, first, state.checkpoint.tree, git.tree(head.commit), first.pin.surfaces.old_tests) as ends:
        if other := [name for name, value in state.fingerprints.items() if ends.fingerprints.get(name) != value]:
            raise InputError(
                f"This clone's files differ from the campaign's in: {named(other)}. Fetch the data that git does not "
                "carry, and run `ratchet resume` again; or start a new series on this data with `ratchet baseline`."
            )
        ends.require("On this machine, the checkpoint", [state.checkpoint.tree], ends.config.inline)
        redo = [*state.redo, *(step.row.id for step in left if not step.accepted), *waiting]
        validated = [state.validated.commit, state.validated.tree]
        row = ends.row(
            "resume",
            state.baseline,
            state.checkpoint,
            current_steps(first),
            summary=_summary(len(their_ids - ours_ids), left),
            details=Carried(redo=redo, validated=validated),
        )
    row = replace(row, details={**row.details, **Carried(clone=ours.clone if ours.state else row.id)})
    ends.record([row], head, target, list(_news(git, theirs, ours_ids)))
    return row


def _weight(ledger: Ledger, known: set[str]) -> tuple[bool, bool]:
    """The keeps of one side go on top of the other's. A side with a newer base stays; else the one that has shared."""
    moves = [row for row in ledger.rows() if row.commit and row.id not in known and row.decision != "resume"]
    return any(row.decision in ("sync", "baseline") for row in moves), bool(moves)


def _fetch_commits(git: Git, name: str, state: State, remote: str) -> None:
    if not git.lookup(state.checkpoint.commit):
        try:
            git.remotes.fetch(remote, state.branch, into=f"refs/ratchet-local/{name}/fetched")
        finally:
            if not git.lookup(state.checkpoint.commit):
                raise GitError(
                    f"The shared rows lead to the commit {state.checkpoint.commit[:12]}, which {remote} does not have. "
                    f"In the other clone, run `git push {remote} {state.branch.removeprefix('refs/heads/')}`."
                )


def _refuse_edits(ledger: Ledger, workspace: Workspace | None) -> None:
    assert ledger.pin
    role, paths = ledger.pin.surfaces.role, []
    for path, tracked in ledger.git.index.uncommitted().items():
        if tracked and role(path) != "scratch":
            paths.append(path)
        elif not tracked and role(path, tracked=False) == "editable":
            paths += [] if workspace and workspace.is_unrelated(path) else [path]
    if paths:
        raise GitError(f"`resume` moves the branch, but {uncommitted(paths)}")


def _target(git: Git, head: Head, state: State, sides: list[State], known: set[str]) -> Revision:
    """Where the branch goes: to the checkpoint, unless it has further commits on top of that."""
    beyond = [set(git.history.commits(head.commit, side.checkpoint.commit)) for side in sides]
    extra = [commit for commit in set.intersection(*beyond) if len(commit.parents) == 1]
    rows = [trailers_of(commit.message).get("Row") for commit in extra]
    if unknown := [row for row in rows if row and row not in known]:
        raise GitError(
            f"The branch has keeps whose rows are not shared ({named(unknown)}). Ask for `ratchet share push`."
        )
    if extra and not any(rows) and git.history.is_ancestor(state.checkpoint.commit, head.commit):
        return Revision(head.commit, git.tree(head.commit))
    if any(
        not row and git.history.is_ancestor(side.checkpoint.commit, commit.id)
        for side in sides
        for commit, row in zip(extra, rows, strict=True)
    ):
        raise GitError("The branch has commits that were never judged. Run `ratchet run` or `ratchet accept` first.")
    return state.checkpoint


def _news(git: Git, theirs: Ledger, known: set[str]) -> Iterator[Pinned]:
    for pin, lines in groupby(stored(git, theirs.ref), key=lambda pair: pair[0]):
        rows = (parse_row(line, fetched=True) for _, line in lines)
        if new := [_sealed(git, row) for row in rows if row.id not in known]:
            yield read_pin(git, pin), new


def _sealed(git: Git, row: Row) -> Row:
    """Held-out scores are shared for reviewers. Here they must stay out of an agent's sight, as they were there."""
    if row.decision != "certify" or not row.measurements or "look_id" not in row.details:
        return row
    bare, move = sealed(git, row)
    git.move([move])
    return bare


def _summary(news: int, left: list[StackStep]) -> str:
    text = f"Took in {counted(news, 'row')}."
    if keeps := [step.row.id for step in left if not step.accepted]:
        text += f" Both clones went on, so these keeps are judged again on top of the others: {named(keeps, 20)}."
    if accepted := [step.row.id for step in left if step.accepted]:
        text += f" Accept {named(accepted, 20)} again, after `ratchet restore ID`."
    return text

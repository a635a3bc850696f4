"""Turn all that differs from the checkpoint into one saved commit."""

from functools import partial
from typing import NamedTuple

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import WorkingChanges, Workspace
from ratchet.decision.copied_commits import copied_from_trunk
from ratchet.decision.foreign_commits import ForeignCommitsError, brought, foreign_commits
from ratchet.decision.formatter import format_edit
from ratchet.decision.regions import outside_marks
from ratchet.errors import GitError, named
from ratchet.git.repository import Git
from ratchet.git.values import Change, Entry, Head
from ratchet.ledger.replay import PinnedConfig, Revision, State
from ratchet.rules.surfaces import Surfaces


class UnsavableError(GitError):
    def __init__(self, paths: dict[str, str]) -> None:
        super().__init__(
            "".join(f"{path} {why}. " for path, why in list(paths.items())[:5])
            + "Remove it, or list it under `scratch` and take a new baseline; `ratchet reset` moves it aside."
        )


class Candidate(NamedTuple):
    description: str
    checkpoint: Revision
    commit: str
    tree: str
    changes: list[Change]
    head: Head  # when it was taken
    outside: tuple[str, ...] = ()  # changed paths that are not editable, or not where they changed
    mismatch: tuple[str, ...] = ()  # frozen files whose content differs from the baseline's
    staged: bool = False  # whether the user's index differs from the checkpoint
    unsaved: tuple[str, ...] = ()  # only with `allow_unsavable`
    also_saved: tuple[str, ...] = ()  # commits with what else a verdict would overwrite
    exact: tuple[tuple[str, Entry], ...] = ()  # files as they were before git's filters
    foreign: str = ""  # in a worktree: why what it took from elsewhere makes it no candidate

    @property
    def paths(self) -> list[str]:
        return sorted({*(change.path for change in self.changes), *self.outside})


def capture(
    campaign: Campaign,
    description: str,
    *,
    workspace: Workspace | None = None,
    checkpoint: Revision | None = None,
    save: bool = True,
    allow_unsavable: bool = False,
) -> Candidate:
    """Snapshot a checkout: the campaign's own, or a worker's, which started from `checkpoint`.

    What cannot go into a commit is refused, or with `allow_unsavable` listed as `unsaved`.
    An edit that is saved to be judged goes through the formatter first.
    """
    take = partial(_snapshot, campaign, description, workspace, checkpoint, save, allow_unsavable)
    found = take()
    to_judge = save and (workspace or not allow_unsavable) and not (found.outside or found.unsaved or found.foreign)
    if not (campaign.config.format and to_judge):
        return found
    if fault := format_edit(workspace or campaign.workspace, found.changes):
        campaign.notify(f"The formatter {fault}. The edit is measured as it is now.")
    return take()


def _snapshot(
    campaign: Campaign,
    description: str,
    workspace: Workspace | None,
    checkpoint: Revision | None,
    save: bool,
    allow_unsavable: bool,
) -> Candidate:
    head = workspace.git.head() if workspace else campaign.head()
    checkpoint = checkpoint or campaign.state.checkpoint
    foreign = foreign_commits((workspace or campaign).git, head, checkpoint.commit)
    if workspace is None and head.commit != checkpoint.commit:
        _refuse_others_keeps(campaign.git, campaign.name, campaign.state, head)
        if foreign:  # even putting the checkout back would undo the merge
            raise ForeignCommitsError(foreign, checkpoint.commit)
    in_place, workspace = workspace is None, workspace or campaign.workspace
    git, checkout, role = campaign.git, workspace.checkout, workspace.pin.surfaces.role
    in_index = checkout.staged(checkpoint.tree)
    changed = find_checkout_changes(campaign.state, workspace, checkpoint)
    staged = {
        path: new
        for path, old, new in in_index
        if not (workspace.is_unrelated(path) if old.absent else role(path) == "scratch")
    }
    forced = [path for path in staged if path.startswith(tuple(changed.ignored))]  # `git add --force`
    changed = changed._replace(
        new=changed.new + forced, ignored=[path for path in changed.ignored if path not in staged]
    )
    unsavable = workspace.unsavable(changed)
    if unsavable and not allow_unsavable:
        raise UnsavableError(unsavable)
    edited = [path for path in changed.modified + changed.new if path not in unsavable]
    workspace.touch(path for path in edited if role(path) == "editable")
    tree = checkout.stage(edited)
    changes = git.diff(checkpoint.tree, tree)
    copied = copied_from_trunk(workspace.git, campaign.state, head, tree, changes, role) if not foreign else ""
    if copied and in_place and not allow_unsavable:
        raise GitError(copied)
    taken = {change.path: change.new for change in changes}
    outside = {path for path in (*taken, *staged) if role(path) != "editable"} | set(changed.submodules)
    if outside and not allow_unsavable and not any(path.endswith(".gitattributes") for path in taken):
        workspace.git.refuse_always_dirty(checkpoint.tree, outside)  # nobody edited it, and nobody can put it back
    outside.update(_out_of_bounds(git, changes, workspace.pin.surfaces))
    commit = git.commit(tree, [checkpoint.commit], description) if changes else checkpoint.commit

    added = [change.path for change in in_index if change.path in workspace.unrelated]
    if added and head.commit != checkpoint.commit and not (changes or outside or allow_unsavable):
        raise GitError(f"You committed {named(added)}, which is no candidate. Run `ratchet baseline` to keep that.")
    others = [head.commit] if head.commit != checkpoint.commit else []
    if any(taken.get(path) != entry for path, entry in staged.items()):
        others.append(git.commit(git.overlay(checkpoint.tree, staged), [checkpoint.commit], "Staged with a candidate"))
    if exact := checkout.unfiltered(changes):
        others.append(git.commit(git.overlay(tree, exact), [checkpoint.commit], "A candidate before git's filters"))
    workspace.edited = list(taken)
    if save and (changes or others):
        campaign.save(commit, *others)
        if exact and not outside:
            checkout.rewrite(exact)  # measure what a clone will get, not what a filter took out
    checkout.drop_bytecode(path for path in taken if role(path) == "editable")
    mismatch = workspace.mismatch(campaign.state.fingerprints, changed.fingerprints)
    return Candidate(
        description,
        checkpoint,
        commit,
        tree,
        changes,
        head,
        outside=tuple(sorted(outside)),
        mismatch=tuple(mismatch),
        staged=bool(in_index),
        unsaved=tuple(unsavable),
        also_saved=tuple(others),
        exact=tuple(exact.items()),
        foreign=f"{brought(foreign)} A person can bring the base in with `ratchet sync`." if foreign else copied,
    )


def _out_of_bounds(git: Git, changes: list[Change], surfaces: Surfaces) -> tuple[str, ...]:
    """Editable files that changed where they may not. A test that an earlier keep added is there like any other."""
    tests = (path for path, old, _ in changes if not old.absent and surfaces.is_new_test(path))
    return (*outside_marks(git, changes, surfaces.marked), *tests)


def _refuse_others_keeps(git: Git, name: str, state: State, head: Head) -> None:
    """A verdict would take them off the branch."""
    above = git.refs_between(state.checkpoint.commit, head.commit, "refs/ratchet/*/checkpoint")
    for other in {ref.split("/")[2] for ref in above} - {name}:
        if (theirs := Campaign(git, other).ledger.state) and theirs.branch == head.ref:
            raise GitError(
                f"The campaign `{other}` has moved this branch on. Run `ratchet baseline -c {name}` to "
                "start from there, or give each campaign a branch of its own."
            )


def candidate_from_tree(campaign: Campaign, description: str, tree: str) -> Candidate:
    """Save a tree that is not on disk as a candidate. The campaign's checkout must be clean."""
    checkpoint = campaign.state.checkpoint
    campaign.save(commit := campaign.git.commit(tree, [checkpoint.commit], description))
    return saved_candidate(campaign.git, campaign.pin, description, checkpoint, commit)._replace(head=campaign.head())


def saved_candidate(git: Git, pin: PinnedConfig, description: str, checkpoint: Revision, commit: str) -> Candidate:
    """A candidate from the commit that it was saved as."""
    role = pin.surfaces.role
    changes = git.diff(checkpoint.tree, tree := git.tree(commit))
    outside = tuple(change.path for change in changes if role(change.path) != "editable")
    outside += _out_of_bounds(git, changes, pin.surfaces)
    return Candidate(description, checkpoint, commit, tree, changes, git.head(), outside)


def find_checkout_changes(state: State, workspace: Workspace, checkpoint: Revision) -> WorkingChanges:
    """Compare a checkout with a checkpoint, with its cache prepared."""
    workspace.checkout.set_index_tree(checkpoint.tree)
    workspace.edited = ()
    workspace.unrelated.forget_missing()
    changed = workspace.find_changes()
    if not workspace.mismatch(state.fingerprints, changed.fingerprints) and workspace.prepare():
        changed = workspace.find_changes()
    return changed


def require_clean(campaign: Campaign, *, measuring: bool = True) -> Head:
    """Refuse unless the checkout is exactly at the checkpoint, and for `measuring` has the baseline's frozen files."""
    found = capture(campaign, "", save=False)
    if found.paths or found.also_saved:
        raise GitError(
            f"The checkout has left the checkpoint ({named(found.paths) or 'other commits, or staged changes'}). "
            "Judge the change with `ratchet run`, or save it and put it back with `ratchet reset`."
        )
    if measuring and found.mismatch:
        raise GitError(
            f"{named(found.mismatch)} changed since the baseline. Put it back, or accept it with `ratchet baseline`."
        )
    return found.head

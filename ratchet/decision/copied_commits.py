"""Find the trunk's own changes in an edit. A cherry-pick, a squash or a checkout of a file leaves no commit of it."""

from collections.abc import Callable, Sequence
from itertools import product

from ratchet.git.merge import ConflictError, rebase
from ratchet.git.repository import Git
from ratchet.git.values import Change, Commit, Head
from ratchet.ledger.replay import State

# What is picked from any other branch may well be the user's own idea.
_TRUNKS = [
    f"refs/{place}/{name}"
    for place, name in product(
        ("heads", "remotes/origin", "remotes/upstream"), ("main", "master", "trunk", "develop", "HEAD")
    )
]
MOST_PATHS = MOST_COMMITS = 100


def copied_from_trunk(
    git: Git, state: State, head: Head, tree: str, changes: Sequence[Change], role: Callable[[str], str]
) -> str:
    """Say which commit of the trunk the edit holds, if any. No process starts unless the trunk has edited its files."""
    paths = [change.path for change in changes if role(change.path) == "editable"][:MOST_PATHS]
    refs = [ref for ref in reversed(_TRUNKS) if paths and ref != state.branch]
    tips = dict(zip(git.lookup_refs(refs), refs, strict=True))
    for tip in filter(None, tips):
        moved = [path for path in paths if git.lookup(f"{tip}:{path}") != git.lookup(f"{state.baseline.commit}:{path}")]
        if not moved:
            continue
        checkpoint, name = state.checkpoint.commit, tips[tip].split("/", 2)[2]
        own = git.history.commits(head.commit, checkpoint) if head.commit != checkpoint else []
        for commit in git.history.commits(tip, checkpoint, most=MOST_COMMITS, touching=moved):
            if len(commit.parents) == 1 and (
                any(_is_picked(git, head, one, commit) for one in own)
                or _is_added(git, commit, state.checkpoint.tree, tree, role)
            ):
                return (
                    f"The edit holds the change of {name}'s commit {commit.id[:12]} ({commit.subject[:60]}), which is "
                    f"not the campaign's gain. `ratchet sync {name}` takes that in, and leaves the rest of the edit."
                )
    return ""


def _is_picked(git: Git, head: Head, own: Commit, theirs: Commit) -> bool:
    """A resolved conflict may have left little of the change itself."""
    return own.subject == theirs.subject and any(
        commit == own.id and "cherry-pick" in how.partition(":")[0] for commit, how in git.history.reflog(head.ref)
    )


def _is_added(git: Git, commit: Commit, before: str, after: str, role: Callable[[str], str]) -> bool:
    """All of the commit, or a whole file of it. A part, such as a new import, can be the same by chance."""
    parent = commit.parents[0]
    changes = {path: new for path, _, new in git.diff(parent, commit.id) if role(path) == "editable"}
    for path, _, new in git.diff(before, after):
        if changes.get(path) == new and git.size(new.oid):
            return True
    editable = git.overlay(git.tree(parent), changes)

    def holds(tree: str) -> bool:
        try:
            return rebase(git, parent, editable, tree) == tree
        except ConflictError:
            return False

    return holds(after) and not holds(before)

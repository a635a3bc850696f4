"""Return the campaign's own checkout to the checkpoint, whatever a proposer or a hook did to it."""

import time
from collections.abc import Callable

from ratchet.campaign import Campaign
from ratchet.commands.reset import reset
from ratchet.decision.candidate import require_clean
from ratchet.errors import GitError
from ratchet.git.repository import Git
from ratchet.git.values import Move
from ratchet.ledger.replay import State
from ratchet.loop import backups
from ratchet.loop.open_files import holds

LOCK_WAIT = 2.0  # an editor's `git status` holds a lock for a moment


def put_back(campaign: Campaign, why: str) -> None:
    """Save all that differs from the checkpoint, log it, and put it back."""
    return_to_branch(campaign)
    backups.bring_back_frozen(campaign)
    for _ in range(5):  # putting a .gitignore back can uncover more
        if not reset(campaign, why):
            break
    require_clean(campaign)


def return_to_branch(campaign: Campaign) -> None:
    """Undo what an agent did to git's own state. No file is touched, and its commits are kept."""
    git = campaign.git
    drop_stale_locks(campaign.git, campaign.state, campaign.notify)
    try:
        campaign.head()
    except GitError:
        git.quit_unfinished()
        if commit := git.lookup("HEAD"):
            campaign.save(commit)
        git.attach_head(campaign.state.branch)
        if not git.lookup(campaign.state.branch):
            git.move([Move(campaign.state.branch, campaign.state.checkpoint.commit)])
    if git.index.has_conflicts():
        git.index.reset("HEAD")


def drop_stale_locks(git: Git, state: State, notify: Callable[[str], None], *refs: str) -> None:
    """An agent that is ended in the middle of `git commit` leaves locks that would block every later keep.

    The lock of a live process is waited for.
    """
    until = time.monotonic() + LOCK_WAIT
    locks = [git.git_dir / "index.lock", git.git_dir / "HEAD.lock"]
    for lock in (*locks, *(git.common_dir / f"{ref}.lock" for ref in (state.branch, *refs))):
        while lock.exists() and time.monotonic() < until:
            time.sleep(0.01)
        if lock.exists() and holds(lock, git.root):
            notify(f"Another process holds git's {lock.name}. Waiting for it.")
            while lock.exists() and holds(lock, git.root):
                time.sleep(LOCK_WAIT / 4)
        if lock.exists():
            lock.unlink(missing_ok=True)
            notify(f"Removed git's {lock.name}, which the turn left behind.")

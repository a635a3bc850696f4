"""Undo what a proposer does to the user's other branches, tags and stashes. Its commits are kept."""

from pathlib import Path

from ratchet.campaign import Campaign
from ratchet.checkout.copies import CopyStamp, files_under
from ratchet.errors import named
from ratchet.git.values import Move
from ratchet.loop.put_back import drop_stale_locks
from ratchet.rows.details import Reset

_STORES = ("refs/heads", "refs/tags", "refs/stash", "logs/refs/stash", "packed-refs", "reftable/tables.list")


class RefGuard:
    """Git is asked only when a file that stores refs has changed."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._git = campaign, campaign.git
        self._seen: dict[str, CopyStamp] | None = None
        self._refs: dict[str, str] = {}
        self._stashes: dict[str, str] = {}

    def take(self) -> None:
        """Before a call."""
        if self._has_changed():
            self._refs, self._stashes = self._read()

    def repair(self, workers: Path | None = None) -> None:
        """`workers` is the folder of the loop's worktrees. What a person does in another worktree stands."""
        if self._seen is None or not self._has_changed():
            return
        campaign, git = self._campaign, self._git
        before, stashed = self._refs, self._stashes
        self._refs, self._stashes = now, stashes = self._read()
        moved = [ref for ref, commit in before.items() if now.get(ref) != commit and git.lookup(commit)]
        theirs: set[str] = set()
        for root, branch in git.worktrees.branches().items() if moved else ():
            if root != git.root and not (workers and root.is_relative_to(workers.resolve())):
                theirs |= {branch, *git.worktrees.commits_made_in(root)}
        moved = [ref for ref in moved if ref not in theirs and now.get(ref) not in theirs]
        dropped = [commit for commit in reversed(stashed) if commit not in stashes and git.lookup(commit)]
        if not (moved or dropped):
            return
        saved = [commit for ref in moved if (commit := git.lookup(f"{ref}^{{commit}}"))]
        if saved:
            campaign.save(*saved)
        drop_stale_locks(campaign.git, campaign.state, campaign.notify, *moved)
        git.move(Move(ref, before[ref], now.get(ref, "")) for ref in moved)
        for commit in dropped:
            git.worktrees.store_stash(commit, stashed[commit])
        self.take()
        names = [ref.split("/", 2)[2] for ref in moved] + ["the stash"] * bool(dropped)
        summary = f"Put back {named(names)}, which the turn had changed."
        summary += f" It had left {named([commit[:12] for commit in saved])} there." * bool(saved)
        details = Reset(spares="refs", also_saved=saved)
        campaign.ledger.append([campaign.row("reset", summary=summary, git_action="put_back", details=details)])

    def _has_changed(self) -> bool:
        own = self._campaign.state.branch
        before, self._seen = self._seen, dict(files_under(self._git.common_dir, _STORES, own.__eq__))
        return before != self._seen

    def _read(self) -> tuple[dict[str, str], dict[str, str]]:
        refs = self._git.refs("refs/heads", "refs/tags", "refs/stash")
        refs.pop(self._campaign.state.branch, None)
        return refs, self._git.worktrees.stashes() if refs.pop("refs/stash", None) else {}

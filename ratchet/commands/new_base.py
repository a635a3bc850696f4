"""Make a campaign's commits again on another base. This is git's work alone: nothing is measured, no file touched."""

from ratchet.decision.commit_message import trailers_of
from ratchet.decision.stack import StackStep, commit_of_start, current_steps, first_row
from ratchet.errors import GitError, named
from ratchet.git.merge import ConflictError, rebase
from ratchet.git.taken import taken_up_to
from ratchet.git.values import Commit
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import Revision, State


class NewBase:
    """`start` is the base with the campaign's set-up commits, and `steps` are the keeps that upstream has not taken."""

    def __init__(self, ledger: Ledger, state: State, base: str, head: str) -> None:
        self._git, self._base, self._head = ledger.git, base, head
        git = ledger.git
        start = commit_of_start(ledger, state)
        if not (fork := git.history.fork_point(start.commit, base)):
            raise GitError(
                f"{base[:12]} shares no history with the campaign. In a shallow clone, run `git fetch --unshallow`."
            )
        set_up = git.history.commits(start.commit, fork)
        if any(len(commit.parents) > 1 for commit in set_up):
            set_up = [Commit(start.commit, start.tree, (fork,), f"Set up the campaign {ledger.name}")]
        steps = current_steps(ledger)
        trees = [git.tree(fork), *(commit.tree for commit in set_up), *(step.new for step in steps)]
        self._taken = taken_up_to(git, trees, fork, base)

        self.start = Revision(base, git.tree(base))
        for at, commit in enumerate(set_up, 1):
            self._set_up(commit, trees[at - 1], self._less_taken(trees[at - 1], commit.tree, at))
        left = [
            step._replace(new=self._less_taken(step.old, step.new, at))
            for at, step in enumerate(steps, len(set_up) + 1)
        ]
        self.taken = [step for step in left if step.old == step.new]
        self.steps = [step for step in left if step.old != step.new]
        waiting = (first_row(ledger, keep) for keep in state.redo)
        self.steps += [
            StackStep(row, row.checkpoint_tree or "", row.tree or "") for row in waiting if git.lookup(row.tree or "")
        ]

    def whole(self) -> str:
        """The tree with every step that merges."""
        tree = self.start.tree
        for step in self.steps:
            try:
                tree = rebase(self._git, step.old, step.new, tree)
            except ConflictError:
                continue
        return tree

    def _less_taken(self, old: str, new: str, at: int) -> str:
        changes = self._git.diff(old, new)
        return self._git.overlay(new, {path: entry for path, entry, _ in changes if self._taken.get(path, 0) >= at})

    def _set_up(self, commit: Commit, old: str, new: str) -> None:
        git = self._git
        try:
            tree = rebase(git, old, new, self.start.tree)
        except ConflictError as conflict:
            if not git.history.is_ancestor(self._base, self._head):
                raise GitError(
                    f"The commit `{commit.subject[:60]}`, on which the keeps stand, conflicts with the base in "
                    f"{named(conflict.paths)}. Merge the base, resolve that, and run `ratchet sync` again."
                ) from None
            rest = git.overlay(new, {c.path: c.old for c in git.diff(old, new) if c.path in conflict.paths})
            tree = rebase(git, old, rest, self.start.tree)
            tree = git.overlay(tree, {c.path: c.new for c in git.diff(tree, self._head) if c.path in conflict.paths})
        if tree != self.start.tree:
            # The trailers of an earlier series' keep would not hold on another parent.
            message = commit.message.strip().rpartition("\n\n")[0] if trailers_of(commit.message) else commit.message
            self.start = Revision(git.commit(tree, [self.start.commit], message, as_user=True), tree)

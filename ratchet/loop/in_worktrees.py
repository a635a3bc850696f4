"""Many workers, each with a worktree and a thread."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ratchet.campaign import Campaign
from ratchet.checkout.untracked import move
from ratchet.decision.candidate import Candidate, capture, saved_candidate
from ratchet.decision.judge import refusal
from ratchet.decision.record import VIOLATIONS, record_decision
from ratchet.decision.trial import TrialResult
from ratchet.errors import ConfigError, EditedDuringRunError, GitError, InputError, RatchetError
from ratchet.executors.pool import loop_worktrees, open_pool
from ratchet.executors.worktree import Worktree, worktree_spec
from ratchet.loop import backups
from ratchet.loop import main_checkout_guard as guard
from ratchet.loop.attempts import HISTORY
from ratchet.loop.pending import PendingTurn, call_proposer, is_agent
from ratchet.loop.put_back import put_back
from ratchet.loop.session import Session
from ratchet.loop.strategies.base import Edit, Measure, Propose, Step
from ratchet.measure.resources import CancelCheck
from ratchet.proposers.base import Proposer, Request
from ratchet.proposers.launcher import Launcher
from ratchet.rows.row import Row


class WorktreeWorkers:
    """`most` is how many workers the loop could use at all."""

    def __init__(self, session: Session, workers: int | None, cluster: str | None, most: int | None) -> None:
        self._session, self._campaign = session, session.campaign
        self._wanted, self._cluster, self._most, self.size = workers, cluster, most, 1
        self._holding: dict[Worktree, Edit] = {}  # the edits that are still on disk as their proposers left them
        self._claimed: deque[dict[str, Any]] = deque(maxlen=HISTORY)
        self._claiming = threading.Lock()
        self._calls, self._guarding = 0, False  # the proposers at work, and whether any of them needs watching
        self._backups: dict[Worktree, backups.Backups] = {}

    @contextmanager
    def open(self) -> Iterator[None]:
        """The worktrees outlast this, since they may hold edits. `recover_pending_turns` removes them."""
        session, campaign, loop = self._session, self._campaign, self._session.loop
        self._ignored, layout = guard.ignored_in(campaign.workspace), worktree_spec(campaign.workspace, campaign.state)
        scripts = guard.scripts(campaign.root, loop.agent or loop.parameters, self._ignored)
        worktrees = loop_worktrees(
            campaign.workspace, campaign.state, layout._replace(unrelated=(*layout.unrelated, *scripts))
        )
        try:
            with open_pool(
                campaign, worktrees, campaign.config.inline, self._wanted, self._cluster, self._most
            ) as pool:
                self._pool, self.size = pool, pool.size
                self._launchers = pool.for_each(
                    lambda worktree: Launcher(worktree, lambda: "the loop is stopping" if pool.closing else None)
                )
                more = pool.size - 1  # turns that started together fail together, which is no streak
                session.loop = replace(loop, max_errors=loop.max_errors + more, max_unchanged=loop.max_unchanged + more)
                session.elsewhere = pool.measure_now if self._cluster else None
                yield
        finally:
            session.elsewhere = None
            self._calls = 0
            self._repair()

    def next_launcher(self) -> Launcher:
        return self._launchers[self._pool.idle[-1]]

    def propose(self, step: Propose, turn: PendingTurn, request: Request) -> None:
        session, main = self._session, self._campaign.workspace
        if is_agent(step.proposer) and not self._guarding:
            main.find_changes(hashing=False)
            session.backups.take(main)
            session.refs.take()
            self._guarding = True
        self._calls += 1
        self.next_launcher().read_only = session.backups.read_only
        self._pool.start(step, partial(self._propose, step, turn, request))

    def measure(self, step: Measure) -> None:
        self._pool.start(step, partial(self._measure, step), step.unwanted)

    def collect(self) -> tuple[Step, Any] | None:
        step, future = self._pool.collect()
        if isinstance(step, Propose):
            self._calls -= 1
            self._repair()
        edit = future.result() if isinstance(step, Propose) else None
        # Looking is much of the writer's work, and an edit that will be measured comes by here again.
        returns = edit and not (edit.turn.unscored or refusal(edit.candidate))
        if not returns and guard.main_is_edited(self._campaign.workspace, self._campaign.state):
            self._pool.wait_for_all()  # whoever it is may still be at it
            put_back(self._campaign, guard.EDITED_IN_MAIN)
        return None if isinstance(step, Measure) and step.unwanted.is_set() else (step, future.result())

    def record_verdict(self, candidate: Candidate, outcome: TrialResult, details: Mapping[str, Any]) -> Row:
        campaign = self._campaign
        if (head := campaign.head()).commit != campaign.state.checkpoint.commit:  # a verdict would drop that commit
            raise EditedDuringRunError(
                "The branch got a commit while the workers ran, so the loop stops. It and their edits are kept. "
                "Judge it with `ratchet run` or take a new baseline, then start the loop again."
            )
        return record_decision(campaign, candidate._replace(head=head, staged=False), outcome, details)

    def tidy(self, row: Row | None) -> None:
        if row and (row.decision == "error" or row.reason in VIOLATIONS):
            backups.bring_back_frozen(self._campaign)  # without a sandbox, a run can write through a link

    def _repair(self) -> None:
        """Through a link or by its path, a proposer can reach the main checkout. Refs are shared in any case."""
        session = self._session
        if self._guarding:
            backups.record_repair(self._campaign, session.backups.repair())
            session.refs.repair(loop_worktrees(self._campaign.workspace, self._campaign.state).home)
            if not self._calls:
                session.backups.end_call()
                self._guarding = False

    def _propose(
        self, step: Propose, turn: PendingTurn, request: Request, worktree: Worktree, _check: CancelCheck
    ) -> Edit:
        campaign, launch = self._campaign, request.launch
        request = replace(
            request,
            brief=request.brief + guard.WORKTREE_NOTICE,
            launch=lambda command, stdin, variables: launch(command, stdin, {**worktree.env, **variables}),
            claim=self._claim,
        )
        worktree.begin(turn.parent)
        turn.worker = int(worktree.place.name)
        turn.write(campaign.folder)
        with worktree.locked():
            self._call(turn, step.proposer, request, worktree)
        error = turn.proposal.error
        turn.proposal = replace(turn.proposal, error=error + guard.hint(error, worktree, self._ignored))
        turn.write(campaign.folder)
        self._holding[worktree] = edit = Edit(_save(campaign, turn, worktree), turn)
        return edit

    def _call(self, turn: PendingTurn, proposer: Proposer, request: Request, worktree: Worktree) -> None:
        """The evaluator needs the worktree's links and copies, which `git clean` would take."""
        if not is_agent(proposer):
            return call_proposer(turn, proposer, request)
        if worktree not in self._backups:
            self._backups[worktree] = backups.Backups(worktree)
        self._backups[worktree].take(worktree)
        call_proposer(turn, proposer, request)
        with suppress(GitError):  # then the worktree is made anew
            worktree.require_git()
            self._backups[worktree].repair()
        return None

    def _measure(self, step: Measure, worktree: Worktree, check: CancelCheck) -> Any:
        if tuple(step.edits) != (self._holding.pop(worktree, None),):
            worktree.begin(self._campaign.state.checkpoint)
        try:
            return self._pool.backend.with_executor(worktree, step.tiers, check, step.run)
        except ConfigError:  # no later step can work
            raise
        except RatchetError as error:
            return error

    def _claim(self, params: dict[str, Any]) -> bool:
        with self._claiming:
            if free := params not in self._claimed:
                self._claimed.append(params)
            return free


def save_after_kill(campaign: Campaign, turn: PendingTurn, worker: int) -> Candidate:
    worktree = loop_worktrees(campaign.workspace, campaign.state)[worker]
    if not turn.commit and (worktree.root / ".git").is_file():
        worktree.reopen()
        return _save(campaign, turn, worktree)
    return saved_candidate(campaign.git, campaign.pin, turn.description, turn.parent, turn.commit or turn.parent.commit)


def _save(campaign: Campaign, turn: PendingTurn, worktree: Worktree) -> Candidate:
    """Commit what the proposer left, and move aside what git cannot take. After this the worktree may go."""
    take = partial(
        capture, campaign, turn.description, workspace=worktree, checkpoint=turn.parent, allow_unsavable=True
    )
    try:
        try:
            worktree.require_git()
            found = take()
        except GitError:  # Ctrl-C also ends a git that is just starting, before it has left our process group
            worktree.reopen()
            found = take()
        unsaved, why = found.unsaved, "git ignores it, or it is too large or a repository of its own"
    except (GitError, InputError) as error:
        found = saved_candidate(campaign.git, campaign.pin, turn.description, turn.parent, turn.parent.commit)
        unsaved, why = ("",), str(error).rstrip(".")
    for path in unsaved:
        if worktree.root.exists():
            move(worktree.root / path, campaign.folder / "aside" / turn.id / path)
        turn.problem = (
            f"{path or 'The worktree'} cannot be committed: {why}. "
            f"It is now in ratchet/{campaign.name}/aside/{turn.id} of the git folder."
        )
    turn.commit, turn.problem = found.commit, found.foreign or turn.problem
    turn.write(campaign.folder)
    return found

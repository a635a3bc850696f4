"""One loop's accounts: what it has spent, what it owes a proposer, and whether it may go on."""

import functools
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ratchet.campaign import Campaign
from ratchet.commands.promote import RunTrial
from ratchet.config.loop import Loop
from ratchet.ledger.replay import Revision
from ratchet.loop import goal, limits
from ratchet.loop.announcer import Announcer
from ratchet.loop.attempts import HISTORY, Attempts
from ratchet.loop.backups import Backups, record_repair
from ratchet.loop.brief import brief
from ratchet.loop.git_guard import GitGuard
from ratchet.loop.hooks import run_hook
from ratchet.loop.limits import Stop, Tally
from ratchet.loop.pending import PendingTurn, call_proposer, details_of, is_agent
from ratchet.loop.put_back import put_back
from ratchet.loop.ref_guard import RefGuard
from ratchet.loop.saved_state import FILE, LoopState, Wait, append_line, last_line
from ratchet.loop.steering import Steering
from ratchet.measure.fingerprints import digest
from ratchet.proposers import choose
from ratchet.proposers.base import Proposal, Proposer, Request
from ratchet.proposers.launcher import Launcher
from ratchet.proposers.roles import AgentRoles
from ratchet.rows.details import Note
from ratchet.rows.row import Row

POLL = 0.1
FAULTS = {"rate_limit": "The agent's service is limited or down.", "agent_timeout": "The agent timed out."}


class Session:
    """Call it only from the thread that writes rows; the requests that it makes may go to any thread."""

    def __init__(self, campaign: Campaign, loop: Loop, on_row: Callable[[Row], None]) -> None:
        self.campaign, self.loop, self._on_row = campaign, loop, on_row
        self.config = replace(campaign.config, loop=loop)
        self.steering = Steering(campaign.folder)
        self.announcer = Announcer(campaign.folder)
        self.refs = RefGuard(campaign)
        self.git_guard = GitGuard(campaign.root, campaign.state.series)
        self._file = campaign.folder / FILE
        self._attempts = Attempts()
        self._failed: Proposal | None = None  # a call to back off from
        self._waits = 0  # since the last call that worked
        self.pending: dict[str, PendingTurn] = {}  # the turns of this process that have no row yet
        self.elsewhere: RunTrial | None = None  # where `promote` measures, if not in the campaign's own checkout
        self.saved = last_line(self._file, LoopState) or LoopState(rows=len(campaign.ledger))
        self._count()
        self._attempts.note(campaign.ledger.newest(HISTORY, "keep", "discard", "note"), campaign.state.series)
        self._zero = time.monotonic() - self.saved.tally.seconds

    @functools.cached_property
    def proposer(self) -> Proposer:
        return choose(self.config, self.campaign.pin.surfaces.marked)

    @functools.cached_property
    def launcher(self) -> Launcher:
        """For the campaign's own checkout."""
        return Launcher(self.campaign.workspace)

    @functools.cached_property
    def backups(self) -> Backups:
        return Backups(self.campaign.workspace)

    @property
    def tally(self) -> Tally:
        return replace(self.saved.tally, seconds=time.monotonic() - self._zero)

    def begin(self, *, fresh: bool, variant: object = None) -> None:
        """The counts go on if the proposer and the budgets are those of the last loop in this series."""
        loop = self.loop
        budgets = loop.iterations, loop.hours, loop.max_cost, loop.max_tokens
        key = digest(self.campaign.state.series, loop.agent or loop.model, loop.parameters, budgets, variant)[:12]
        if fresh or key != self.saved.tally.key:
            self.saved.tally, self._zero = Tally(key, os.urandom(6).hex()), time.monotonic()
        elif limits.reached(loop, self.tally):
            self.campaign.notify("This command has reached its limit already. Add --fresh to count from zero.")
        else:
            self.campaign.notify(f"Resuming after {self.tally.iterations} iterations; --fresh counts from zero.")
        self.saved.wait = None
        self.save()

    @property
    def must_wait(self) -> bool:
        return bool(self._failed) or self.steering.is_set("pause")

    def pause(self) -> bool:
        """Wait for as long as a person has paused the loop, and say whether they had. That time is not spent."""
        if paused := self.steering.is_set("pause") and not self.stop():
            self.campaign.notify("Paused. `ratchet steer --resume` goes on.")
            spent = self.tally.seconds
            self.announce(paused=True)
            while self.steering.is_set("pause") and not self.steering.is_set("stop"):
                time.sleep(POLL)
                self._zero = time.monotonic() - spent
            self.announce()
        return paused

    def back_off(self) -> bool:
        """Wait if a call has failed, and say whether one had."""
        failed, self._failed = self._failed, None
        if failed:
            self.wait(failed.fault, FAULTS.get(failed.fault, "The proposer failed."), self._waits, failed.retry_at)
            self._waits += 1
        return bool(failed)

    def wait(self, reason: str, says: str, waits: int, at_least_until: float | None = None) -> None:
        """Wait for as long as the budget lasts, or less. `waits` in a row have not helped."""
        seconds = max(limits.backoff(self.loop, waits), (at_least_until or 0) - time.time())
        if not seconds or self.stop():
            return
        until = time.time() + seconds
        when = time.strftime("until %a %H:%M", time.localtime(until)) if seconds > 600 else f"{seconds:.3g} s"
        self.saved.wait = Wait(reason, says, until)
        try:
            self.save()
            self.announce()
            self.campaign.notify(f"{says} Waiting {when}.")
            while (left := until - time.time()) > 0 and not self.stop():
                time.sleep(min(left, POLL if seconds < 10 else 1))
        finally:
            self.saved.wait = None
            self.save()
            self.announce()

    def stop(self) -> Stop | None:
        campaign = self.campaign
        if (score := goal.measured_at_target(campaign.config, campaign.ledger, campaign.state)) is not None:
            return Stop("goal_met", f"The target is met: {self.config.metric.name} was measured at {score:.7g}.")
        if self.steering.is_set("stop"):
            return Stop("steered", "Stopped by `ratchet steer --stop`.")
        return limits.reached(self.loop, self.tally)

    def owed(self) -> Tally:
        """The tally, with the bills of the turns that have no row yet."""
        return limits.owing(self.tally, [turn.proposal for turn in self.pending.values()])

    def open_turn(self, launcher: Launcher, parent: Revision, *, notes: bool) -> tuple[PendingTurn, Request]:
        """Run the before hook and write the brief."""
        self._hook("before", {"iteration": self.tally.iterations + 1})
        turn = self._new_turn(parent, self.steering.pending() if notes else {})
        self.pending[turn.id] = turn
        in_flight = [other.description for other in self.pending.values() if other.commit and not other.unscored]
        text = brief(self.campaign, list(turn.notes.values()), self.saved.hooks, in_flight)
        return turn, self._request(launcher, text)

    def call_in_checkout(self, turn: PendingTurn, proposer: Proposer, request: Request) -> None:
        """Call a proposer in the campaign's own checkout, and undo what it did to the user's files and refs."""
        if not is_agent(proposer):
            return call_proposer(turn, proposer, request)
        self.backups.take(self.campaign.workspace, outputs=True)
        self.refs.take()
        self.git_guard.take()
        self.launcher.read_only = self.backups.read_only
        try:
            return call_proposer(turn, proposer, request)
        finally:
            if self.git_guard.repair(self.campaign.workspace.checkout.aside(turn.id)):
                self.campaign.ledger.reopen()
                summary, details = "Put back .git, which the turn had removed.", {"spares": "git"}
                row = self.campaign.row("reset", summary=summary, git_action="put_back", details=details)
                self.campaign.ledger.append([row])
            record_repair(self.campaign, self.backups.repair())
            self.backups.end_call()
            self.refs.repair()

    def details(self, *turns: PendingTurn) -> dict[str, Any]:
        """What a row must hold in its `details` to be counted."""
        return {**details_of(turns), "loop": self.saved.tally.stamp(self.tally.seconds)}

    def close_turn(self, turn: PendingTurn, row: Row) -> None:
        """Account for a turn whose row is written, then run the after hook and the secretary."""
        self.catch_up()
        if not turn.proposal.error:
            self.steering.delivered(turn.notes)
            self.saved.hooks, self._waits = [], 0
        if turn.proposal.error or not (self._failed and self._failed.fault == "rate_limit"):
            self._failed = turn.proposal if turn.proposal.error else None
        self._hook("after", {"iteration": self.tally.iterations, "row": row})
        if self.loop.secretary and row.decision != "error" and isinstance(self.proposer, AgentRoles):
            self._write_note(self.proposer, row)
        self.forget(turn)

    def forget(self, turn: PendingTurn) -> None:
        """Nothing is left of this turn that a restart would have to clean up."""
        self.save()
        self.pending.pop(turn.id, None)
        turn.file(self.campaign.folder).unlink(missing_ok=True)

    def _new_turn(self, parent: Revision, notes: dict[str, str]) -> PendingTurn:
        return PendingTurn(os.urandom(6).hex(), parent, len(self.campaign.ledger), notes)

    def catch_up(self) -> None:
        """Count and show the rows that were written since the last time."""
        rows = self._count()
        self._attempts.note(rows, self.campaign.state.series)
        for row in rows:
            self._on_row(row)

    def save(self) -> None:
        append_line(self._file, replace(self.saved, tally=self.tally))

    def announce(self, *, paused: bool = False) -> None:
        self.announcer.say(self.loop, self.tally, self.saved.wait, paused=paused)

    def _count(self) -> list[Row]:
        old, ledger = self.saved, self.campaign.ledger
        rows = ledger.newest(max(len(ledger) - old.rows, 0))
        self.saved = replace(  # in one step, which a signal cannot split
            old,
            rows=len(ledger),
            tally=functools.reduce(limits.count, rows, old.tally),
            unpromoted=old.unpromoted + sum(row.decision in limits.TURNS for row in rows),
        )
        return rows

    def _request(self, launcher: Launcher, text: str) -> Request:
        history = tuple(self._attempts.newest)
        return Request(
            root=launcher.workspace.root,
            brief=text,
            config=self.config,
            folder=launcher.folder,
            launch=functools.partial(launcher.launch, timeout=self.loop.timeout),
            history=lambda: history,
            seed=int.from_bytes(os.urandom(4)),
            budget_usd=self.loop.max_cost and self.loop.max_cost - self.tally.cost_usd,
        )

    def _hook(self, event: str, facts: dict[str, Any]) -> None:
        if command := getattr(self.loop, event):
            campaign = self.campaign
            known: dict[str, Any] = {"event": event, "campaign": campaign.name}
            known |= {"checkpoint": campaign.state.checkpoint.commit}
            known |= {"score": campaign.ledger.summary().score, "cost_usd": self.tally.cost_usd, **facts}
            if text := run_hook(campaign, self.launcher, command, known, self.loop.hook_timeout):
                self.saved.hooks = [*self.saved.hooks[-1:], text]

    def _write_note(self, roles: AgentRoles, row: Row) -> None:
        if (stop := limits.reached(replace(self.loop, iterations=None), self.tally)) and not stop.stalled:
            return
        turn = self._new_turn(self.campaign.state.checkpoint, {})
        self.call_in_checkout(turn, roles.note, self._request(self.launcher, brief(self.campaign)))
        said = turn.proposal
        summary = f"The secretary failed. {said.error}" if said.error else said.description
        details = {**self.details(turn), **Note(about=row.id)}
        self.campaign.ledger.append([self.campaign.row("note", summary=summary, details=details)])
        put_back(self.campaign, "Put back what the secretary changed")
        self.catch_up()

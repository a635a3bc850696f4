"""Whether a turn may start, and the work that needs every worker idle: the deferred tiers and the follow-ups."""

from dataclasses import replace

from ratchet.commands.follow_up import follow_up
from ratchet.commands.promote import promote
from ratchet.decision.candidate import require_clean
from ratchet.decision.retries import CheckpointError
from ratchet.loop import goal, limits
from ratchet.loop.limits import Stop
from ratchet.loop.session import Session
from ratchet.rules import near_misses
from ratchet.rules.history import Memory
from ratchet.rules.reopening import is_contradicted

# After the other stops, a person wants the loop gone, or something is wrong.
LAST_FOLLOW_UP = ("iterations", "hours", "tokens", "generations", "proposer_done", "unchanged")


class Schedule:
    def __init__(self, session: Session) -> None:
        self._session, self._campaign = session, session.campaign
        self._followed_up = Memory()  # as it was when near misses and contradicted keeps were last seen to

    def has_room(self, workers: int) -> bool:
        """Whether a turn may start beside those under way. A wait, and the deferred tiers, need them all ended."""
        session, state = self._session, self._campaign.state
        tally = session.owed()
        if limits.reached(session.loop, replace(tally, iterations=tally.iterations + len(session.pending))):
            return False
        if session.must_wait or session.stop() or self._is_follow_up_due():
            return False
        return state.validated == state.checkpoint or not self._is_promote_due(workers)

    def between_turns(self) -> Stop | None:
        """With nothing under way: promote if it is due, wait if told to, and say whether to stop."""
        session, campaign = self._session, self._campaign
        if self._is_follow_up_due() and not session.stop():
            self._follow_up()
        if (stop := session.stop()) and stop.reason == "without_keep":  # a keep of what waits ends that streak
            self._follow_up(last=True)
        if self._is_promote_due(1):
            try:
                self.promote()
            except CheckpointError as error:  # the queue waits for the next time, and a failure at the end is reported
                summary = f"The deferred tiers could not be run. {error}"
                campaign.ledger.append([campaign.row("note", summary=summary)])
                session.catch_up()
        backed_off, paused = session.back_off(), session.pause()
        stop = session.stop()
        if (backed_off or paused) and not stop:
            require_clean(campaign)  # an edit made meanwhile is a person's
        return stop

    def finish(self, stop: Stop) -> None:
        """No lead that still waits will be joined by another, so test those now, and then the deferred tiers."""
        session = self._session
        unpaid = session.loop.max_cost and session.tally.cost_usd >= session.loop.max_cost  # a stop names one limit
        if stop.reason in LAST_FOLLOW_UP and not (unpaid or session.steering.is_set("stop")):
            self._follow_up(last=True)
        self.promote()

    def promote(self) -> None:
        self._session.saved.unpromoted = 0
        if self._campaign.config.deferred:
            promote(self._campaign, self._session.elsewhere)
            self._session.catch_up()

    def _is_promote_due(self, workers: int) -> bool:
        """It idles every worker, so more of them wait for more turns."""
        session, config = self._session, self._campaign.config
        waited = session.saved.unpromoted >= session.loop.promote_every * workers
        return waited or (bool(config.deferred) and goal.in_sight(config, self._campaign.ledger))

    def _follow_up(self, *, last: bool = False) -> None:
        session = self._session
        for _ in follow_up(self._campaign, session.elsewhere, session.details(), last=last):
            session.catch_up()
        self._followed_up = self._campaign.state.memory

    def _is_follow_up_due(self) -> bool:
        """What could not be done, as near misses that conflict, is not tried again until there is another."""
        state = self._campaign.state
        memory, tree, tried = state.memory, state.checkpoint.tree, self._followed_up
        adds_up = memory.near_misses != tried.near_misses and near_misses.due(memory.near_misses)
        return bool(adds_up) or (is_contradicted(memory, tree) and not is_contradicted(tried, tree))

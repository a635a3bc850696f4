"""The unattended loop: a strategy asks for steps, workers carry them out, and this thread writes every row."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ratchet.campaign import Campaign
from ratchet.checkout.workspace import Workspace
from ratchet.commands.activity import announcing
from ratchet.config.loop import Loop
from ratchet.decision.candidate import require_clean
from ratchet.errors import GitError, InputError, RatchetError
from ratchet.executors.isolation_check import FailsEverywhereError
from ratchet.loop import backups
from ratchet.loop.caught import next_caught, note_outage
from ratchet.loop.in_place import InPlaceWorker
from ratchet.loop.limits import Stop
from ratchet.loop.outage import EvaluatorDownError, OutageCheck, Replay, put_in_place, turns_of
from ratchet.loop.pending import is_agent
from ratchet.loop.recovery import recover_pending_turns
from ratchet.loop.schedule import Schedule
from ratchet.loop.session import Session
from ratchet.loop.strategies.base import Measure, Propose, Step, Strategy
from ratchet.loop.strategies.greedy import Greedy
from ratchet.loop.working_ahead import works_ahead
from ratchet.loop.writer import Workers, Writer
from ratchet.proposers.base import Proposal, Proposer, Request
from ratchet.rows.details import Stopped
from ratchet.rows.row import Row
from ratchet.text.amounts import counted
from ratchet.text.redact import Scrubber
from ratchet.value_type import value_type

S = TypeVar("S", Propose, Measure)

STOPPED = "The loop was stopped during this turn."


@value_type(kw_only=True)
class Options:
    """How one command runs the loop, beside the config's [loop] table."""

    fresh: bool = False
    workers: int | None = None
    cluster: str | None = None
    worktrees: bool = False  # even for one worker
    evolve: bool = False
    generations: int = 10
    population: int = 8
    strategy: Callable[[Writer], Strategy] = Greedy  # without `evolve`

    def __post_init__(self) -> None:
        for name in ("workers", "generations", "population"):
            if (count := getattr(self, name)) is not None and (type(count) is not int or count < 1):
                raise InputError(f"`{name}` is {count!r}. Give a whole number, 1 or more.")


def run_loop(
    campaign: Campaign, loop: Loop, on_row: Callable[[Row], None] = lambda row: None, options: Options | None = None
) -> Row:
    """Go from a clean checkout to a stop row.

    The lock is held throughout, which is what keeps an agent from taking a baseline or certifying.
    """
    options, begun = options or Options(), None
    variant = {"generations": options.generations, "population": options.population} if options.evolve else None
    try:
        with campaign.writing():
            session = Session(campaign, loop, on_row)
            recover_pending_turns(session, "killed", "The loop was killed during this turn.")
            require_clean(campaign)
            campaign.restored.unlink(missing_ok=True)  # that edit is no longer in the checkout
            session.backups.take(campaign.workspace, only_frozen=True)
            if loop.agent or loop.parameters or not options.evolve:
                session.proposer  # noqa: B018 (a proposer that cannot work is refused before anything is counted)
            with session.steering.running(), announcing(campaign.folder), _awake():
                session.begin(fresh=options.fresh, variant=variant)
                begun = session
                stop = _search(session, options)
                recover_pending_turns(session, "interrupted", STOPPED)
                backups.remove(campaign.folder)
                last = session.stop()
                return _record_stop(session, last if last and last.reason == "goal_met" else stop)
    except (KeyboardInterrupt, Exception) as error:
        if begun:
            stop = Stop("interrupted", "Interrupted. The same command resumes.")
            if isinstance(error, Exception):
                stop = Stop("error", Scrubber(campaign.root).text(str(error) or type(error).__name__))
            # Taking the lock anew finishes what the error cut short. The first error tells more than a second.
            with suppress(RatchetError), campaign.writing():
                with suppress(RatchetError):
                    recover_pending_turns(begun, "interrupted", STOPPED)
                    backups.remove(campaign.folder)
                _record_stop(begun, stop)
        raise
    finally:
        if begun:
            begun.git_guard.remove()


@contextmanager
def _awake() -> Iterator[None]:
    """Keep a Mac from sleeping when it is idle. Even after a kill, caffeinate ends with this process."""
    if sys.platform != "darwin" or not shutil.which("caffeinate"):
        yield
        return
    with subprocess.Popen(["caffeinate", "-i", "-s", "-w", str(os.getpid())], stdin=subprocess.DEVNULL) as caffeinate:
        try:
            yield
        finally:
            caffeinate.terminate()


def _search(session: Session, options: Options) -> Stop:
    campaign = session.campaign
    # A child has no turn of its own in which to be judged again, so its first failure is looked into.
    outages = OutageCheck(campaign, patience=1 if options.evolve else 2)
    workers = _workers(session, options)
    if isinstance(workers, InPlaceWorker) and works_ahead(campaign, session.loop):
        from ratchet.executors.worktree import WorktreeUnusableError
        from ratchet.loop.in_worktrees import WorktreeWorkers
        from ratchet.loop.strategies.ahead import Ahead

        pair = WorktreeWorkers(session, 2, None, None)
        try:
            return _Engine(session, pair, Ahead(Writer(session, pair)), outages).run()
        except WorktreeUnusableError as error:
            if session.loop.ahead or session.pending:
                raise
            campaign.notify(f"The loop takes strict turns in this checkout, since it cannot work ahead. {error}")
    return _Engine(session, workers, _strategy(Writer(session, workers), options), outages).run()


def _workers(session: Session, options: Options) -> Workers:
    if not (options.worktrees or options.evolve or options.cluster or (options.workers or 1) > 1):
        return InPlaceWorker(session)
    from ratchet.loop.in_worktrees import WorktreeWorkers

    most = options.population + 1 if options.evolve else session.loop.iterations
    return WorktreeWorkers(session, options.workers, options.cluster, most)


def _strategy(writer: Writer, options: Options) -> Strategy:
    if not options.evolve:
        return options.strategy(writer)
    from ratchet.loop.strategies.generations import Generations

    return Generations(writer, options.generations, options.population)


class _Engine:
    """A limit stops new turns; those under way are finished. A strategy never hears of an outage: its steps wait."""

    def __init__(self, session: Session, workers: Workers, strategy: Strategy, outages: OutageCheck) -> None:
        self.session, self.workers, self.strategy = session, workers, strategy
        self.schedule, self.busy = Schedule(session), 0
        self._outages, self._outage_waits = outages, 0
        self._outage: EvaluatorDownError | None = None
        self._asked: WeakKeyDictionary[Step, Step] = WeakKeyDictionary()  # by what the workers were given for them
        self._held: list[Measure] = []  # until the evaluator is back

    def run(self) -> Stop:
        step = self._next()
        if isinstance(step, Stop):  # no worker is set up for nothing
            self.schedule.promote()
            return step
        with ExitStack() as stack:
            if stop := self._open_workers(stack):
                return stop
            while not isinstance(step, Stop):
                if step:
                    self._start(step)
                    self.busy += 1
                else:
                    ended = self.workers.collect()
                    self.busy -= 1
                    if ended:
                        self._tell(*ended)
                    self.session.announce()
                step = self._next()
            if not self._held:
                self.schedule.finish(step)
        return step

    def _open_workers(self, stack: ExitStack) -> Stop | None:
        """They are proven on the checkpoint, which an outage holds up."""
        while True:
            try:
                return stack.enter_context(self.workers.open())
            except FailsEverywhereError as error:
                if stop := self._wait_out(error, []):
                    return stop

    def _wait_out(self, error: Exception, turns: list[str]) -> Stop | None:
        session = self.session
        session.wait("evaluator_down", note_outage(session, error, turns), self._outage_waits)
        self._outage_waits += 1
        if stop := session.stop():
            return replace(stop, says=f"{stop.says} The evaluator is down; the next loop judges the edits it caught.")
        return None

    def _tell(self, given: Step, result: Any) -> None:
        step = self._asked.pop(given)
        self.session.announcer.ended(given)
        if isinstance(step, Measure) and isinstance(result, EvaluatorDownError):
            self._held.append(step)
            self._outage = result
            return
        if isinstance(step, Measure) and not self._outage:
            self._outage_waits, done = 0, turns_of([step])
            self.session.saved.caught = [turn for turn in self.session.saved.caught if turn not in done]
        self.strategy.tell(step, result)

    def _after_outage(self) -> Step | Stop | None:
        """Wait once every worker is idle, then try the held steps again."""
        if self._outage:
            if self.busy:
                return None
            if stop := self._wait_out(self._outage, turns_of([*self._outages.take_suspects(), *self._held])):
                return stop
            self._outage = None
        return self._held.pop(0)

    def _next(self) -> Step | Stop | None:
        """None: wait for a step to end."""
        session, size = self.session, self.workers.size
        if self.busy == size:
            return None
        if self._held:
            return self._after_outage()
        if self.busy or session.pending:
            step = self.strategy.ask(lambda: self.schedule.has_room(size))
            assert step or self.busy, "a strategy must not wait while its edits do and every worker is idle"
            return step
        return self.strategy.ask(lambda: False) or self.schedule.between_turns() or self.strategy.ask(lambda: True)

    def _start(self, step: Step) -> None:
        session, workers = self.session, self.workers
        if isinstance(step, Measure):
            return workers.measure(self._instead(step, self._outages.around(step)))
        launcher, caught = workers.next_launcher(), next_caught(session)
        proposer = Replay(caught, launcher.workspace, step.parent) if caught else step.proposer
        if lineage := None if caught else step.lineage:
            proposer = partial(_from_tree, launcher.workspace, step.parent.tree, lineage.tree, proposer)
        step = self._instead(step, replace(step, proposer=proposer))
        carried = not step.siblings and any(turn.notes for turn in session.pending.values())
        notes = is_agent(step.proposer) and not carried
        turn, request = session.open_turn(launcher, step.parent, notes=notes)
        if caught:  # until it is measured, in case this loop is cut short too
            session.saved.caught.append(turn.id)
            session.save()
        if lineage:
            turn.lineage = {"parent": lineage.commit, "parent_row": lineage.row, "lineage": lineage.kind}
        budget = request.budget_usd and request.budget_usd / (step.siblings or workers.size)
        if step.sole and session.loop.max_cost:
            budget = session.loop.max_cost - session.owed().cost_usd
        request = replace(
            request,
            brief=request.brief + step.preface,
            seed=request.seed if step.seed is None else step.seed,
            budget_usd=budget,
        )
        return workers.propose(step, turn, request)

    def _instead(self, asked: Step, given: S) -> S:
        self._asked[given] = asked
        self.session.announcer.started(given, self.workers.next_launcher().workspace.folder)
        self.session.announce()
        return given


def _from_tree(workspace: Workspace, now: str, tree: str, proposer: Proposer, request: Request) -> Proposal:
    """A proposer that changes nothing has made no edit, so the files go back."""
    put_in_place(workspace, now, tree)
    said = proposer(request)
    with suppress(GitError):  # it removed .git, which is seen to later
        found = workspace.find_changes(hashing=False)
        if not (found.modified or found.new or found.ignored):
            put_in_place(workspace, tree, now)
    return said


def _record_stop(session: Session, stop: Stop) -> Row:
    session.catch_up()
    tally = session.tally
    spent = {name: getattr(tally, name) for name in ("iterations", "cost_usd", "tokens")}
    used = [counted(tally.iterations, "iteration"), f"{tally.seconds:,.0f} s"]
    used += [f"${tally.cost_usd:.2f}"] * bool(tally.cost_usd) + [f"{tally.tokens:,} tokens"] * bool(tally.tokens)
    row = session.campaign.row(
        "stop",
        reason=stop.reason,
        summary=f"{stop.says} Used: {', '.join(used)}.",
        details={**session.details(), **Stopped(spent=spent, stalled=stop.stalled)},
    )
    session.campaign.ledger.append([row])
    session.catch_up()
    session.save()
    return row

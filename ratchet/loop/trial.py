"""One or more edits on their way to a row, over a checkpoint that may move under them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ratchet.campaign import Campaign
from ratchet.config.schema import Config
from ratchet.decision.candidate import Candidate
from ratchet.decision.judge import evaluate_candidate
from ratchet.decision.trial import TrialResult, open_trial
from ratchet.errors import RatchetError
from ratchet.executors.in_place import Executor
from ratchet.git.merge import ConflictError, rebase
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import Revision
from ratchet.loop.strategies.base import Edit
from ratchet.measure.evaluator import Watch
from ratchet.rows.details import EditOfTrial, Proposed
from ratchet.rows.row import Measurement
from ratchet.rules.ranking import leads_clearly
from ratchet.rules.trial import RunRequest, Verdict

TrialEnd = TrialResult | RatchetError | None  # None: not known yet


class _OvertakenError(Exception):
    pass


class QueuedTrial:
    """`made` is the edits together on their `parent`, and `candidate` the same change on the tree it is now tried on.

    Each edit after the first is applied on top of those before it. If one does not fit, `ConflictError` is raised.
    """

    def __init__(self, campaign: Campaign, edits: Sequence[Edit]) -> None:
        self.campaign, self.edits = campaign, tuple(edits)
        self.turns = [edit.turn for edit in edits if edit.turn]
        self.made = self.candidate = self._combined()
        self.parent = self.made.checkpoint
        self.base, self.tree = self.parent.tree, self.made.tree
        self.result: TrialEnd = None
        self.won: bool | None = None
        self._requests: list[RunRequest] = []  # on any base

    def end(self, result: TrialEnd) -> None:
        self.result = result
        self.won = None if result is None else isinstance(result, tuple) and result[0].keep

    def rebase_onto(self, onto: Revision) -> None:
        """Make the change again on another tree. That voids the result; a conflict is the new one."""
        made, git = self.made, self.campaign.git
        if onto.tree == self.base:
            return
        self.base, self.candidate = onto.tree, made
        self.end(None)
        try:
            self.tree = rebase(git, self.parent.tree, made.tree, onto.tree)
        except ConflictError as conflict:
            if not all(edit.turn and edit.turn.proposal.params for edit in self.edits):
                self.end((Verdict(False, "conflict", "", str(conflict)), ()))
                return
            # Knob settings stand for themselves: the later one replaces the earlier.
            self.tree = git.overlay(onto.tree, {change.path: change.new for change in made.changes})
        self.candidate = self._commit(made, onto, self.tree)

    def evaluate(
        self, candidate: Candidate, executor: Executor, is_stale: Callable[[], bool] = lambda: False
    ) -> TrialEnd:
        """On a worker. A clear leader gives up once `is_stale`: it would have to be measured again in any case."""
        try:
            tracker = _Tracker(
                self.campaign.config, self.campaign.ledger, candidate, executor, self._requests, is_stale
            )
            return evaluate_candidate(self.campaign, candidate, tracker)
        except _OvertakenError:
            return None

    def run(self, executor: Executor) -> TrialEnd:
        """On a worker: its result on its present base, which a conflict has settled already."""
        return self.result or self.evaluate(self.candidate, executor)

    def final_candidate(self) -> Candidate:
        """In the merge queue a trial is put on a tree whose commit is not known until that is kept."""
        guessed, checkpoint = self.candidate.checkpoint, self.campaign.state.checkpoint
        if guessed.tree == checkpoint.tree and guessed != checkpoint:
            return self._commit(self.made, checkpoint, self.tree)
        return self.candidate

    def details(self) -> Proposed:
        """What its row says of where it came from."""
        details = Proposed(parent=self.parent.commit)
        if len(self.edits) > 1:
            details["edits"] = [_details_of(edit) for edit in self.edits]
        if self.base != self.parent.tree:
            superseded = len(self._requests) - (len(self.result[1]) if isinstance(self.result, tuple) else 0)
            details["rebased"] = {
                "from": self.parent.commit,
                "candidate": self.made.commit,
                "superseded_runs": superseded,
            }
        return details

    def _combined(self) -> Candidate:
        first, *rest = each = [edit.candidate for edit in self.edits]
        if not rest:
            return first
        tree = first.tree
        for one in rest:
            tree = rebase(self.campaign.git, one.checkpoint.tree, one.tree, tree)
        together = first._replace(
            description="; ".join(one.description for one in each),
            outside=tuple(sorted({path for one in each for path in one.outside})),
            mismatch=tuple(sorted({path for one in each for path in one.mismatch})),
        )
        return self._commit(together, first.checkpoint, tree)

    def _commit(self, like: Candidate, onto: Revision, tree: str) -> Candidate:
        git = self.campaign.git
        self.campaign.save(commit := git.commit(tree, [onto.commit], like.description))
        return like._replace(checkpoint=onto, commit=commit, tree=tree, changes=git.diff(onto.tree, tree))


def _details_of(edit: Edit) -> EditOfTrial:
    made, turn = edit.candidate, edit.turn.id if edit.turn else None
    return EditOfTrial(turn=turn, parent=made.checkpoint.commit, candidate=made.commit, description=made.description)


class _Tracker:
    """An executor that counts a trial's runs, and ends the trial when more of them would be wasted."""

    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        candidate: Candidate,
        inner: Executor,
        asked: list[RunRequest],
        is_stale: Callable[[], bool],
    ) -> None:
        self._config, self._ledger = config, ledger
        self._inner, self._asked, self._is_stale = inner, asked, is_stale
        self._trees = candidate.tree, candidate.checkpoint.tree
        self._runs: list[Measurement] = []
        self.fingerprint = inner.fingerprint

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement:
        if self._runs and self._is_stale():
            config = self._config
            memory, trial = open_trial(self._ledger, self, config.inline, *self._trees)
            if leads_clearly(config, memory, replace(trial, runs=tuple(self._runs))):
                raise _OvertakenError
        self._asked.append(request)
        self._runs.append(run := self._inner.measure(request, watch))
        return run

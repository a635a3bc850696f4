"""Make the runs that the rule asks for, until it has a verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ratchet.config.schema import Config, Tier
from ratchet.decision.retries import measure_checkpoint, retry_new_tree
from ratchet.decision.stopping import measure_until_known
from ratchet.errors import named
from ratchet.executors.in_place import Executor, SurfaceViolationError
from ratchet.ledger.ledger import Ledger
from ratchet.rows.row import Measurement
from ratchet.rules.crowding import was_crowded
from ratchet.rules.history import Memory, next_seed, runs_of
from ratchet.rules.items import paired_runs
from ratchet.rules.machines import elsewhere, machine_of, made_on
from ratchet.rules.second_metric import decide
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import RunRequest, Trial, Verdict

TrialResult = tuple[Verdict, tuple[Measurement, ...]]

DEAR_SECONDS = 10.0


def run_trial(
    ledger: Ledger,
    executor: Executor,
    tiers: Sequence[Tier],
    candidate: str,
    checkpoint: str,
    *,
    simplify: bool = False,
    retry_tier: Tier | None = None,
    retry_seed: int | None = None,
    afresh: bool = False,
) -> TrialResult:
    """Compare two trees.

    With `retry_tier`, first add a pair of runs on that tier, on `retry_seed` or a fresh one.
    With `afresh`, the candidate's old runs are ignored.
    """
    assert ledger.state and ledger.pin
    memory, trial = open_trial(ledger, executor, tiers, candidate, checkpoint)
    if afresh:
        trial = replace(trial, earlier=tuple(run for run in trial.earlier if run.tree != candidate))
    if any(candidate in track.stops.stopped for track in memory.tracks.values()):
        rows = ledger.newest(1, tree=candidate, reason="stopped_early", series=ledger.state.series)
        ended = [run for row in rows for run in row.measurements[-1:] if run.failure == "stopped_early"]
        usable = [run for run in ended if run.fingerprint == executor.fingerprint and not run.borrowed]
        trial = replace(trial, stopped=usable[0] if usable else None)
    first = []
    if retry_tier:
        seed = next_seed(runs_of(trial.earlier, candidate, retry_tier)) if retry_seed is None else retry_seed
        first = [RunRequest(checkpoint, retry_tier, seed), RunRequest(candidate, retry_tier, seed)]
    return run_to_verdict(ledger.pin.config, memory, replace(trial, simplify=simplify), executor, first)


def run_to_verdict(
    config: Config, memory: Memory, trial: Trial, executor: Executor, first: Sequence[RunRequest] = ()
) -> TrialResult:
    """Take an open trial to its verdict."""
    runs = _TrialRuns(config, memory, trial, executor)
    try:
        for request in first:
            runs.add(request)
        while True:
            step = decide(config, memory, runs.trial)
            if isinstance(step, RunRequest):
                runs.add(step)
            elif not (runs.drop_doubtful() if step.keep else runs.drop_crowded(step)):
                verdict = runs.unless_uncommitted(step) if step.keep else step
                return replace(
                    verdict, flags=(*verdict.flags, *sorted(runs.flags - set(verdict.flags)))
                ), runs.trial.runs
    except SurfaceViolationError as error:
        return error.verdict(runs.tier), runs.trial.runs


class _TrialRuns:
    """Makes a trial's runs, and sees to it that a keep rests only on what the commit alone would score."""

    def __init__(self, config: Config, memory: Memory, trial: Trial, executor: Executor) -> None:
        self.config, self.memory, self.trial, self.executor = config, memory, trial, executor
        self.tier = ""  # of the latest run
        self.flags: set[str] = set()
        self._surroundings, self._borrowing = executor.fingerprint, True
        self._seen_to_load = False

    def add(self, request: RunRequest) -> None:
        trial = self.trial
        if request.needed:
            self._append(self._some_items(request))
            return
        if request.tree != trial.candidate:
            self._add_of_checkpoint(request)
            return
        before = runs_of(trial.runs, trial.candidate, request.tier)
        # A dear run that would confirm a lead may as well be the one that borrows nothing.
        if before and before[-1].borrowed and before[-1].seconds > DEAR_SECONDS and request.tier is self._last_scoring:
            self._stop_borrowing(request)
            return

        def again(failed: Measurement) -> Measurement:
            self._borrowing &= not failed.borrowed
            return self._of_candidate(request)

        first, usual = self._of_candidate(request), self.memory.of(request.tier).seconds
        run = retry_new_tree(first, again, usual_seconds=usual, has_passed=bool(before), flaky=self.memory.flaky)
        if first.failure and not run.failure:
            self.flags.add("retried")
        self._append(run)
        theirs = runs_of(trial.earlier + trial.runs, trial.checkpoint, request.tier)
        tied = run.score is not None and any((other.seed, other.score) == (run.seed, run.score) for other in theirs)
        if run.failure == "stopped_early" and run.items and theirs:
            tied = not any(paired_runs([run], theirs, 1).gains.values())
        if run.borrowed and tied:  # what it borrowed may have hidden the edit
            self._stop_borrowing(request)

    def drop_doubtful(self) -> bool:
        """Before a keep: set aside runs that had other surroundings or borrowed outputs. Say whether any changed."""
        trial = self.trial
        if borrowing := [run for run in trial.runs if run.borrowed]:
            tier = self._last_scoring or next(tier for tier in trial.tiers if tier.name == borrowing[-1].tier)
            self._stop_borrowing(
                RunRequest(trial.candidate, tier, next_seed(runs_of(trial.runs, trial.candidate, tier)))
            )
            return True
        now = {run.fingerprint for run in trial.runs[-1:]} or {self._surroundings}
        current = tuple(run for run in trial.earlier if run.tree != trial.checkpoint or run.fingerprint in now)
        self.trial = replace(trial, earlier=current)
        return len(current) < len(trial.earlier)

    def drop_crowded(self, discard: Verdict) -> bool:
        """Before a discard, once: compare the trees under one load, if the candidate's was higher. Say whether so."""
        trial = self.trial
        if self._seen_to_load or discard.reason not in ("no_gain", "inconclusive", "stopped_early"):
            return False
        tier = next(tier for tier in trial.tiers if tier.name == discard.tier)
        ours = [run for run in trial.runs if (run.tree, run.tier) == (trial.candidate, tier.name)]
        theirs = runs_of(trial.earlier + trial.runs, trial.checkpoint, tier)
        if scores_a_timing(self.config, tier) or not any(was_crowded(run, old) for run in ours for old in theirs[-1:]):
            return False
        self._seen_to_load = True
        self._add_of_checkpoint(RunRequest(trial.checkpoint, tier, next_seed(theirs)))
        now = self.trial.runs[-1]
        unfair = [run for run in ours if run.failure or was_crowded(run, now)]
        if quieter := [run for run in theirs if was_crowded(now, run)]:
            unfair += quieter
            self.flags.add("shift")
        earlier, runs = (tuple(run for run in some if run not in unfair) for some in (trial.earlier, self.trial.runs))
        self.trial = replace(self.trial, earlier=earlier, runs=runs)
        return True

    def unless_uncommitted(self, keep: Verdict) -> Verdict:
        """Refuse a keep that is gone when the untracked files are as they were at the baseline."""
        trial = self.trial
        for tier in reversed(trial.tiers):
            for run in [run for run in runs_of(trial.runs, trial.candidate, tier) if run.uncommitted_inputs][:1]:
                ours = self._measure(RunRequest(trial.candidate, tier, run.seed, baseline_inputs=True))
                half = keep.gain.estimate / 2 if keep.gain and tier.name == keep.tier else math.inf
                sign = self.config.sign_of(tier)
                if not ours.failure and sign * ((run.score or 0.0) - (ours.score or 0.0)) <= half:
                    continue
                theirs = self._measure(RunRequest(trial.checkpoint, tier, run.seed, baseline_inputs=True))
                # If the checkpoint needs the change too, as with a new password, it is no part of the edit.
                if not theirs.failure and (ours.failure or sign * ((ours.score or 0.0) - (theirs.score or 0.0)) < half):
                    cause = (
                        f"The gain needs {named(run.uncommitted_inputs)}, which git does not hold, so a clone would "
                        "not have it as it is now. Make it a part of the edit, or freeze it and take a new baseline"
                    )
                    return Verdict(False, "surface_violation", tier.name, cause, violations=run.uncommitted_inputs)
        return keep

    @property
    def _last_scoring(self) -> Tier | None:
        return next((tier for tier in reversed(self.trial.tiers) if tier.role == "score"), None)

    def _stop_borrowing(self, request: RunRequest) -> None:
        """Run without the checkpoint's outputs. The runs with them stand only if the tree makes the same ones."""
        self._borrowing = False
        run = self._measure(replace(request, may_stop=False))
        if run.failure:  # a download may be out of reach today
            control = RunRequest(self.trial.checkpoint, request.tier, request.seed, baseline_inputs=True)
            measure_checkpoint(self.executor.measure, control)
        standing = [one for one in self.trial.runs if not (one.borrowed and (run.rebuilt_differently or one.failure))]
        self.trial = replace(self.trial, runs=tuple(replace(one, borrowed=()) for one in standing))
        self._append(run)

    def _some_items(self, request: RunRequest) -> Measurement:
        """On a copy of its tree's outputs, so whether those were borrowed is for the whole runs to say."""
        ours = request.tree == self.trial.candidate
        if (run := (self._of_candidate if ours else self._measure)(request)).failure:
            run = self._of_candidate(request) if ours else measure_checkpoint(self._measure, request)
        return replace(run, borrowed=())

    def _add_of_checkpoint(self, request: RunRequest) -> None:
        """One that diverges on a seed goes on to another, or every later trial would stop at the same run."""
        self.tier, known = request.tier.name, self.trial.earlier + self.trial.runs
        if any(
            run.failure and (run.tree, run.tier, run.seed) == (request.tree, self.tier, request.seed) for run in known
        ):
            request = replace(request, seed=next_seed([run for run in known if run.tier == self.tier]))
        inline = request.tier.role == "score" and not request.tier.deferred
        self._append(measure_checkpoint(self.executor.measure, request, known if inline else ()))

    def _of_candidate(self, request: RunRequest) -> Measurement:
        return self._measure(replace(request, borrow_from=self.trial.checkpoint * self._borrowing))

    def _measure(self, request: RunRequest) -> Measurement:
        self.tier = request.tier.name
        return measure_until_known(self.executor.measure, self.config, self.memory, self.trial, request)

    def _append(self, run: Measurement) -> None:
        disturbed = self.trial.disturbed or run.fingerprint != self._surroundings
        self.trial = replace(self.trial, runs=(*self.trial.runs, run), disturbed=disturbed)


def open_trial(
    ledger: Ledger, executor: Executor, tiers: Sequence[Tier], candidate: str, checkpoint: str
) -> tuple[Memory, Trial]:
    """What is known before the first run. No score from another kind of machine is."""
    assert ledger.state
    state, machine = ledger.state, machine_of(executor.fingerprint)
    known = made_on(machine, ledger.earlier(state.series, candidate, checkpoint, state.baseline.tree))
    known = tuple(run for run in known if not run.borrowed)
    # Runs made in other surroundings serve only until there are fresh ones, and never for the candidate.
    fresh = {(run.tree, run.tier) for run in known if run.fingerprint == executor.fingerprint}
    earlier = tuple(
        run
        for run in known
        if run.fingerprint == executor.fingerprint or (run.tree != candidate and (run.tree, run.tier) not in fresh)
    )
    disturbed = any(run.tree == checkpoint and run.fingerprint != executor.fingerprint for run in earlier)
    trial = Trial(tuple(tiers), candidate, checkpoint, state.baseline.tree, earlier, disturbed=disturbed)
    return state.memory if machine == state.machine else elsewhere(state.memory), trial

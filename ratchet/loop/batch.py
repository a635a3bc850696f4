"""A batch's run and its rows, and what the campaign's rows say of the best size."""

from collections import deque
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from ratchet.campaign import Campaign
from ratchet.config.schema import Config, Tier
from ratchet.decision.candidate import Candidate
from ratchet.decision.record import row_of
from ratchet.decision.trial import open_trial
from ratchet.executors.in_place import Executor, SurfaceViolationError
from ratchet.ledger.ledger import Ledger
from ratchet.loop.session import Session
from ratchet.loop.trial import QueuedTrial
from ratchet.rows.details import Batch, Proposed, typed
from ratchet.rows.row import Gain, Measurement, Row
from ratchet.rules.batches import HISTORY, FirstRun, Lead, batch_size, lead_of
from ratchet.rules.guards import check_guards
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.trial import RunRequest, Verdict


class BatchRun(NamedTuple):
    runs: tuple[Measurement, ...]
    lead: Lead | None
    cause: str = ""  # why there is none


def run_batch(config: Config, ledger: Ledger, candidate: Candidate, tier: Tier, executor: Executor) -> BatchRun:
    """On a worker: one run on `tier`, after the checks before it."""
    inline, checkpoint = config.inline, candidate.checkpoint.tree
    memory, trial = open_trial(ledger, executor, inline, candidate.tree, checkpoint)
    steps = [*(check for check in inline[: inline.index(tier)] if check.role == "check"), tier]
    requests = [RunRequest(candidate.tree, step, FIRST_SEED, borrow_from=checkpoint) for step in steps]
    for request in (*requests, RunRequest(checkpoint, tier, FIRST_SEED)):
        try:
            trial = replace(trial, runs=(*trial.runs, run := executor.measure(request)))
        except SurfaceViolationError as error:
            return BatchRun(trial.runs, None, str(error))
        if run.failure:
            return BatchRun(trial.runs, None, run.cause)
        if lead := lead_of(config, memory, trial, tier):
            # A lead that is bought with a guard must not wait: it would sink the near misses that it is merged with.
            findings = (found for step in steps for found in check_guards(config, trial, step, before_keep=False))
            broken = [found.check.says for found in findings if not (found.check.passed or found.wanted)]
            return BatchRun(trial.runs, None, broken[0]) if broken and lead.gain > 0 else BatchRun(trial.runs, lead)
    return BatchRun(trial.runs, None, "it cannot be compared with the checkpoint")


def batch_row(session: Session, together: QueuedTrial, result: BatchRun, *, whole: bool) -> Row:
    candidate, (runs, lead, cause) = together.candidate, result
    gain = lead and Gain(lead.gain, lead.gain - 2.77 * lead.sd, lead.gain + 2.77 * lead.sd)  # of one run against one
    outcome = f"gained {lead.gain:+.4g}" if lead else f"failed: {cause.rstrip('.')}"
    return session.campaign.row(
        "batch",
        description=candidate.description,
        summary=f"{len(together.edits)} edits in one run {outcome}.",
        candidate=candidate.commit,
        tree=candidate.tree,
        changed_paths=candidate.paths,
        tier=runs[-1].tier if runs else None,
        gain=gain,
        noise=lead and lead.sd,
        measurements=runs,
        details=Batch(loop=session.details()["loop"], batched=together.details()["edits"], whole=whole),
    )


def lost_row(session: Session, trial: QueuedTrial, batch: Row, share: float) -> Row:
    showed = "a slim lead, so it waits with the near misses" if share else "no lead. It is not ruled out"
    cause = f"It was run only with other edits, last in the row {batch.id}, and its part of them showed {showed}"
    details = {
        **session.details(*trial.turns),
        **Proposed(batch=batch.id),
        **(Proposed(lead_share=share) if share else {}),
    }
    verdict = Verdict(False, "lost_in_batch", "", cause, flags=("near_miss",) if share else ())
    row = row_of(session.campaign, trial.made, (verdict, ()), details)
    return replace(row, advice=f"`ratchet restore {row.id}` and `ratchet run` judge it alone.")


def lead_of_row(row: Row) -> Lead | None:
    return Lead(row.gain.estimate, row.noise or 0.0) if row.gain else None


class Pace:
    """Follows the series' rows, and says how many edits a run should hold, and on which tier."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._first_runs: deque[FirstRun] = deque(maxlen=HISTORY)
        self._losers: deque[float] = deque(maxlen=HISTORY)  # the seconds of their trials
        self._proposals: deque[float] = deque(maxlen=10)  # seconds
        for row in campaign.ledger.newest(4 * HISTORY, "keep", "discard", "batch", series=campaign.state.series):
            self.note(row)

    def note_proposal(self, seconds: float) -> None:
        self._proposals.append(seconds)

    def note(self, row: Row) -> None:
        said, failed = typed(row, Proposed), any(run.failure not in (None, "stopped_early") for run in row.measurements)
        if row.decision == "discard" and row.measurements and not failed:
            self._losers.append(sum(run.seconds for run in row.measurements))
        fresh = typed(row, Batch).get("whole", not said.keys() & {"batch", "lineage", "members"})
        if fresh and (failed or row.gain):
            self._first_runs.append(FirstRun(len(typed(row, Batch).get("batched", [row])), lead_of_row(row)))

    @property
    def tier(self) -> Tier:
        """The one that decides. Batches on a surrogate would go round its audits."""
        return max(reversed(self._campaign.config.inline), key=lambda tier: tier.role == "score")

    @property
    def size(self) -> int:
        seconds = self._campaign.state.memory.of(self.tier).seconds
        if not (seconds and self._losers and self._proposals and self.tier.role == "score"):
            return 1
        alone = min(fmean(self._losers) / seconds, 1.0)
        return batch_size(list(self._first_runs), fmean(self._proposals) / seconds, alone)

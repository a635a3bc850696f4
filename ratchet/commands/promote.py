"""Work off the keeps that wait for the deferred tiers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ratchet.campaign import Campaign
from ratchet.commands.status import Kept, kept_commits
from ratchet.commands.undo import step_back
from ratchet.config.schema import Tier
from ratchet.decision.candidate import candidate_from_tree, require_clean
from ratchet.decision.judge import evaluate_candidate
from ratchet.decision.record import VIOLATIONS, fields_of, record_decision
from ratchet.decision.remeasure import require_control
from ratchet.decision.trial import TrialResult, run_trial
from ratchet.errors import RatchetError, named
from ratchet.executors.in_place import Executor, in_place_executor
from ratchet.git.merge import ConflictError, rebase
from ratchet.rows.details import Promote, typed
from ratchet.rows.row import NO_WORSE, Row
from ratchet.text.summaries import comparison, status_after

# Finds an executor for these tiers, and runs the trial on it.
RunTrial = Callable[[Sequence[Tier], Callable[[Executor], TrialResult]], TrialResult]


def promote(campaign: Campaign, elsewhere: RunTrial | None = None) -> list[Row]:
    """Test the queue as one stack. If it fails, bisect, take the culprit out, and judge the keeps above it again.

    Every step is a row and its runs are cached, so after a kill this starts over at no cost.
    """
    with campaign.writing():
        if campaign.state.validated == campaign.state.checkpoint and not campaign.state.redo:
            return []
        require_clean(campaign)
        rows = []
        for row in _steps(campaign, elsewhere or partial(run_in_place, campaign)):
            campaign.notify(f"{row.decision} {row.id}: {row.summary}")
            rows.append(row)
        return rows


def judge_again(campaign: Campaign) -> Iterator[Row]:
    """Only the keeps that wait to be made again on the checkpoint."""
    while campaign.state.redo:
        require_clean(campaign)
        yield (row := _judge_again(campaign, partial(run_in_place, campaign)))
        campaign.notify(f"{row.decision} {row.id}: {row.summary}")


def run_in_place(campaign: Campaign, _tiers: Sequence[Tier], trial: Callable[[Executor], TrialResult]) -> TrialResult:
    with in_place_executor(campaign) as executor:
        return trial(executor)


def _steps(campaign: Campaign, run_on: RunTrial) -> Iterator[Row]:
    suspects = 0  # this many of the oldest queued keeps are known to fail together
    while True:
        while campaign.state.redo:
            yield _judge_again(campaign, run_on)
        queue = kept_commits(campaign.git, campaign.state.validated, campaign.state.checkpoint)
        if not queue:
            return
        count = max(1, suspects // 2) if suspects else len(queue)
        row = _test(campaign, run_on, queue, count)
        yield row
        if "validated" in typed(row, Promote):
            suspects = max(0, suspects - count)
        elif count > 1:
            suspects = count
        else:
            suspects = 0


def _test(campaign: Campaign, run_on: RunTrial, queue: list[Kept], count: int) -> Row:
    """Compare the oldest `count` keeps with the last validated commit."""
    config, validated, top = campaign.config, campaign.state.validated, queue[count - 1]
    ids = [kept.trailers["Row"] for kept in queue]
    simplify = all(kept.trailers.get("Reason") in NO_WORSE for kept in queue[:count])
    head = campaign.head()

    def trial(executor: Executor) -> TrialResult:
        outcome = run_trial(campaign.ledger, executor, config.deferred, top.tree, validated.tree, simplify=simplify)
        for failed in (run for run in outcome[1] if run.failure):
            # A keep is not taken out for a failure that the validated commit would meet too.
            require_control(executor, config.deferred, failed, validated.tree, "The last validated commit")
        return outcome

    verdict, runs = run_on(config.deferred, trial)
    if verdict.reason in VIOLATIONS:
        raise RatchetError(f"{verdict.cause}.")
    fields = fields_of(config, verdict) | {"candidate": top.commit, "tree": top.tree, "measurements": runs}
    fields |= {"checkpoint": validated.commit, "checkpoint_tree": validated.tree, "description": top.subject}
    why = verdict.cause or comparison(campaign.row("promote", **fields)) or verdict.reason
    tested = f"the keep {ids[0]}" if count == 1 else f"the {count} keeps up to {ids[count - 1]}"
    details = Promote(keeps=ids[:count])
    if verdict.keep:
        details["validated"] = [top.commit, top.tree]
        fields |= {"status": status_after(config, config.tier[-1]), "summary": f"Validated {tested}: {why}."}
    elif count > 1:
        fields["summary"] = f"Looking for the culprit among {tested}: {why}."
    else:
        summary = f"Took out {tested} ({verdict.reason}): {why}. `ratchet restore {ids[0]}` brings its change back."
        details["redo"] = ids[1:]
        return step_back(campaign, "promote", top.commit, head, details=details, summary=summary, **fields)
    row = campaign.row("promote", details=details, **fields)
    campaign.ledger.append([row])
    return row


def _judge_again(campaign: Campaign, run_on: RunTrial) -> Row:
    first, *rest = campaign.state.redo
    kept = campaign.ledger.find(first)
    details = Promote(redo=rest, replaces=kept.id)
    tree, why = "", "only the clone that judged it has"
    if campaign.git.lookup(kept.tree or ""):
        try:
            tree = rebase(campaign.git, kept.checkpoint_tree or "", kept.tree or "", campaign.state.checkpoint.commit)
        except ConflictError as conflict:
            why = f"conflicts with the checkpoint in {named(conflict.paths)}"
    if not tree:
        summary = f"Left out the keep {kept.id}, which {why}. `ratchet restore {kept.id}` brings its files back."
        row = campaign.row("promote", description=kept.description, summary=summary, details=details)
        campaign.ledger.append([row])
        return row
    candidate = candidate_from_tree(campaign, kept.description, tree)
    outcome = run_on(
        campaign.config.inline, partial(evaluate_candidate, campaign, candidate, simplify=kept.reason == "simpler")
    )
    return record_decision(campaign, candidate, outcome, details)

"""Make a list of runs, several at a time. Each gets a row as it ends, so that a kill costs only those under way."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

from ratchet.campaign import Campaign
from ratchet.executors.in_place import in_place_executor
from ratchet.executors.pool import WorktreeSet, open_pool
from ratchet.executors.worktree import Worktree, worktree_spec
from ratchet.measure.fingerprints import digest
from ratchet.measure.resources import CancelCheck
from ratchet.rows.details import CachedRun, typed
from ratchet.rows.row import Measurement
from ratchet.rules.trial import RunRequest
from ratchet.text.summaries import number


def measure_all(campaign: Campaign, requests: Sequence[RunRequest], workers: int) -> list[Measurement]:
    """In the order of `requests`, all of one tier. The campaign's lock must be held, and its checkout clean."""
    setting = in_place_executor(campaign).fingerprint
    runs = {
        (run.tree, run.seed): run
        for tree in {request.tree for request in requests}
        for row in campaign.ledger.newest(-1, "measurement", tree=tree, series=campaign.state.series)
        for run in row.measurements
        if (run.tier, typed(row, CachedRun)["setting"]) == (requests[0].tier.name, setting)
    }
    waiting = [request for request in requests if (request.tree, request.seed) not in runs]
    with closing(_measured(campaign, waiting, min(workers, len(waiting)))) as measured:
        for count, run in enumerate(measured, len(requests) - len(waiting) + 1):
            runs[run.tree, run.seed] = run
            summary = f"run {count} of {len(requests)}, seed {run.seed}: {run.cause or number(run.score)}"
            if not run.failure:
                fields = {
                    "tree": run.tree,
                    "tier": run.tier,
                    "measurements": (run,),
                    "details": CachedRun(setting=setting),
                }
                campaign.ledger.append([campaign.row("measurement", summary=f"A reproduction's {summary}.", **fields)])
            campaign.notify(f"  {summary} ({run.seconds:.1f} s)")
    return [runs[request.tree, request.seed] for request in requests]


def _measured(campaign: Campaign, requests: Sequence[RunRequest], workers: int) -> Generator[Measurement, None, None]:
    """Each run as it ends."""
    key, folder = digest("reproduce", str(campaign.folder)), campaign.folder / "reproductions"
    worktrees = WorktreeSet(
        campaign.git, worktree_spec(campaign.workspace, campaign.state), key, folder, campaign.workspace.records
    )
    try:
        if workers <= 1:
            with in_place_executor(campaign) as in_place:
                yield from map(in_place.measure, requests)
            return
        with open_pool(campaign, worktrees, [requests[0].tier], workers) as pool:

            def measure(request: RunRequest, worktree: Worktree, check: CancelCheck) -> Measurement:
                return pool.backend.with_executor(
                    worktree, [request.tier], check, lambda executor: executor.measure(request)
                )

            waiting = deque(requests)
            while waiting or pool.busy:
                if waiting and pool.idle:
                    pool.start(None, partial(measure, waiting.popleft()))
                else:
                    yield pool.collect()[1].result()
    finally:
        worktrees.remove()

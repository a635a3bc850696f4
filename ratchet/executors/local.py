"""Run trials on this machine, each in its worker's own worktree."""

from collections.abc import Callable, Sequence

from ratchet.campaign import Campaign
from ratchet.config.schema import Tier
from ratchet.executors.collisions import Collisions
from ratchet.executors.handover import Handover
from ratchet.executors.in_place import in_place_executor
from ratchet.executors.worktree import Worktree
from ratchet.executors.worktree_executor import Fingerprint, T, TrialExecutor, acquire_executor
from ratchet.measure import resources
from ratchet.measure.fingerprints import digest
from ratchet.measure.resources import CancelCheck, Gpu


class LocalBackend:
    def __init__(self, campaign: Campaign) -> None:
        self._fingerprint = Fingerprint(
            in_place_executor(campaign).fingerprint, campaign.root, campaign.workspace.ownership.scan.environments
        )
        self._handover = Handover(campaign)
        self._collisions = Collisions(campaign)

    def with_executor(
        self, worktree: Worktree, tiers: Sequence[Tier], check: CancelCheck, trial: Callable[[TrialExecutor], T]
    ) -> T:
        with acquire_executor(worktree, tiers, check, self._fingerprint, _kind, self._handover.lend) as executor:
            result = self._collisions.with_executor(executor, "", tiers, check, trial)
            self._handover.collect(result, executor.pack, worktree.place.parent)
            return result


def _kind(gpus: list[Gpu]) -> str:
    """A worker is like the main checkout unless it sees fewer GPUs."""
    return "" if gpus == resources.gpus() else digest([gpu.model for gpu in gpus])[:12]

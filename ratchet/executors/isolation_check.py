"""Show that an evaluator in a worktree scores the worktree's files, and not the main checkout's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ratchet.campaign import Campaign
from ratchet.checkout import journal
from ratchet.config.schema import Config, Tier
from ratchet.errors import EditedDuringRunError, RatchetError
from ratchet.executors.in_place import SurfaceViolationError, in_place_executor
from ratchet.executors.worktree import WorktreeUnusableError
from ratchet.executors.worktree_executor import GARBLED, MAX_GARBLED, TrialExecutor
from ratchet.git.repository import Git
from ratchet.git.values import Entry
from ratchet.ledger.replay import State
from ratchet.measure import sandbox
from ratchet.rows.row import Measurement
from ratchet.rules.history import FIRST_SEED, runs_of
from ratchet.rules.machines import machine_of
from ratchet.rules.noise import robust_noise
from ratchet.rules.timing import scores_a_timing
from ratchet.rules.trial import RunRequest

PATIENCE = 60.0  # seconds; by then an evaluator has loaded its code and found its data
GITS_OWN = (".gitignore", ".gitattributes", ".gitmodules")
APART = 7.0  # standard deviations of one run


class FailsEverywhereError(RatchetError):
    """The checkpoint fails in the main checkout too, so the worktree is not at fault."""

    def __init__(self, run: Measurement) -> None:
        super().__init__(f"The checkpoint fails the tier `{run.tier}`: {run.cause}. Mend the evaluator.")


def check_isolation(
    campaign: Campaign, tiers: Sequence[Tier], executor: TrialExecutor, *, remote: bool = False
) -> None:
    """Each tier must work with the main checkout's editable files garbled, and a scoring one not with the worktree's.

    Unless the executor is `remote`, the caller holds the campaign's lock and the main checkout is clean and idle.
    """
    git, state, role = campaign.git, campaign.state, campaign.pin.surfaces.role
    tree = (state.validated if tiers[0].deferred else state.checkpoint).tree
    # Code first, in case the sandbox cannot garble them all.
    paths = sorted((p for p in git.files(tree) if role(p) == "editable"), key=lambda path: not path.endswith(".py"))
    paths = [path for path in paths if (campaign.root / path).is_file() and not path.endswith(GITS_OWN)]
    garbled = {path: Entry("100755", blob) for path, blob in git.blobs_as_staged(paths, GARBLED).items()}
    gone = dict.fromkeys(paths, Entry("000000", "0" * len(tree)))
    spoilt = [git.overlay(tree, entries) for entries in (garbled, gone)] if paths else []
    mounts_suffice = sandbox.is_on(campaign.config.sandbox) and len(paths) <= MAX_GARBLED

    def run_with_main_garbled(request: RunRequest) -> Measurement:
        with nullcontext() if remote or mounts_suffice or not paths else _in_main(campaign, spoilt[0]):
            return executor.measure(request, _enough, garbled_paths=paths)

    for tier in tiers:
        known = runs_of(campaign.ledger.earlier(state.series, tree), tree, tier)
        if tier.role == "check" and not known:  # the baseline need not pass it
            continue
        sound = _run_sound(campaign, executor, RunRequest(tree, tier, FIRST_SEED), run_with_main_garbled, known)
        noticed = (
            _is_noticed(campaign.config, campaign.state, executor, RunRequest(other, tier, FIRST_SEED), sound)
            for other in spoilt
        )
        if tier.role != "score" or any(noticed):
            continue
        # It reads no editable file of the worktree. That is sound if it waits for files that a candidate will add.
        if spoilt and remote:
            raise _reads_main(
                tier,
                "scored the same with the worktree's editable files garbled or gone",
                " If it reads none of them yet, keep one change without --cluster first.",
            )
        if _names_main(git, tier, tree):
            raise _reads_main(tier, "reads no editable file of the worktree, and the project names its own path")


@contextmanager
def _in_main(campaign: Campaign, tree: str) -> Iterator[None]:
    """Swap a tree into the main checkout, as a measurement there does: after a kill the next command undoes it."""
    workspace = campaign.workspace
    with in_place_executor(campaign):
        journal.write(workspace, journal.Journal(tree, workspace.checkout.index_tree))
        workspace.checkout.move(tree)
        yield


def _names_main(git: Git, tier: Tier, tree: str) -> bool:
    root = str(git.root)
    return root in str(tier.command) or git.mentions(root, tree=tree)


def _enough(seconds: float, _curve: object) -> str | None:
    return "it had got going" if seconds > PATIENCE else None


def _run_sound(
    campaign: Campaign,
    executor: TrialExecutor,
    request: RunRequest,
    run_with_main_garbled: Callable[[RunRequest], Measurement],
    known: list[Measurement],
) -> Measurement:
    def failed(run: Measurement) -> bool:
        return bool(run.failure) and not (run.failure == "stopped_early" and run.seconds > PATIENCE)

    known = [run for run in known if (run.seed, run.fingerprint) == (request.seed, executor.fingerprint)]
    sound = run_with_main_garbled(request)
    if not failed(sound) and not (known and _differ(campaign.config, campaign.state, request.tier, known[-1], sound)):
        return sound
    plain = executor.measure(request, _enough)
    if failed(plain) and not machine_of(executor.fingerprint):
        with in_place_executor(campaign) as in_place:
            home = in_place.measure(request, _enough)
        if failed(home):
            raise FailsEverywhereError(home)
        plain = executor.measure(request, _enough)  # an outage may just have ended
    if failed(plain):
        raise WorktreeUnusableError(
            f"The checkpoint fails the tier `{request.tier.name}` in a worktree: {plain.cause}. If it needs files that "
            "git ignores, list them under `link` in [surface] and take a new baseline."
        )
    if failed(sound) or _differ(campaign.config, campaign.state, request.tier, plain, sound):
        if failed(again := run_with_main_garbled(request)) or _differ(
            campaign.config, campaign.state, request.tier, plain, again
        ):
            raise _reads_main(request.tier, "depends on the main checkout's editable files")
    elif not machine_of(executor.fingerprint):
        with in_place_executor(campaign) as in_place:  # the machine itself may have changed since
            home = in_place.measure(request)
        if _differ(campaign.config, campaign.state, request.tier, home, plain):
            raise WorktreeUnusableError(
                f"The checkpoint scores {plain.score:g} in a worktree and {home.score:g} here, on the tier "
                f"`{request.tier.name}`. List the ignored files it reads under `link` in [surface]; "
                "take a new baseline."
            )
    return plain


def _is_noticed(config: Config, state: State, executor: TrialExecutor, request: RunRequest, sound: Measurement) -> bool:
    try:
        run = executor.measure(request)
    except (SurfaceViolationError, EditedDuringRunError):
        return False
    if run.failure:
        return True
    if sound.failure:  # it was cut short
        sound = executor.measure(RunRequest(sound.tree, request.tier, request.seed))
    return _differ(config, state, request.tier, sound, run)


def _differ(config: Config, state: State, tier: Tier, one: Measurement, other: Measurement) -> bool:
    noise = robust_noise(state.memory.of(tier).pool.single)
    if one.score is None or other.score is None:
        return False
    # An estimate from the baseline's three runs is easily several times too small.
    sd = noise.sd * (abs(one.score) if scores_a_timing(config, tier) else 1)  # a timing's is a ratio
    reach = APART * sd * (1 + 8 / max(noise.df, 1) ** 2)
    return abs(one.score - other.score) > max(reach, 1e-9 * abs(one.score))


def _reads_main(tier: Tier, sign: str, otherwise: str = "") -> WorktreeUnusableError:
    return WorktreeUnusableError(
        f"The tier `{tier.name}` {sign}, so workers would score the wrong code. Make the evaluator find the code from "
        f"its working directory (no absolute path, no `python -I`), or run the loop without workers.{otherwise}"
    )

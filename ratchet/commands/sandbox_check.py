"""Find out at a baseline whether the sandbox breaks or blinds the evaluator, by comparing with runs outside it."""

import contextlib
import filecmp
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import Config, Tier
from ratchet.errors import ConfigError
from ratchet.executors.in_place import InPlaceExecutor, SurfaceViolationError
from ratchet.measure import sandbox
from ratchet.measure.fingerprints import expand, frozen_tops, walk
from ratchet.rows.row import Measurement
from ratchet.rules.trial import RunRequest
from ratchet.text.summaries import number

DEAR_SECONDS = 60
MAX_COPIED_BYTES, MAX_COPIED_FILES = 50 << 20, 1000
PAIRS = 3

_REFUSAL = re.compile(
    r"not permitted|permission denied|no such process|no process found|ProcessLookup|new privileges|bad owner"
    r"|effective uid|must be owned by|cuInit|CUDA (initialization|unknown error)|no CUDA",
    re.IGNORECASE,
)
_SIGNALS = re.compile(r"\b(pkill|killall|pgrep|pidof|process_iter)\b|\bkill\b.*(cat |\.pid)")
_REACHES_OUT = re.compile(
    rf"{_SIGNALS.pattern}|(?<![\w.])(kill|sudo|mount|podman|apptainer|singularity|perf|ps) |os\.kill\(|/proc/[$\d{{]"
)
_NEXT_STEP = "Set `sandbox = false` at the top of the config, commit it, and run `ratchet baseline`."


def check_sandbox(executor: InPlaceExecutor, runs: Sequence[Measurement]) -> list[str]:
    """`runs` are the baseline's, up to the first that failed. Raises if the sandbox is at fault, or returns notes."""
    workspace, notes = executor.workspace, []
    config = workspace.pin.config
    if config.sandbox is not None or not sandbox.works():
        return []
    for run in [runs[-1]] if runs[-1].failure else {run.tier: run for run in runs}.values():
        tier = config.tier_named(run.tier)
        code, output = _code(workspace, run.command), run.stdout + run.stderr
        if run.failure and "Read-only file system" in output:
            return ["Frozen paths are read-only in the sandbox. If the evaluator must write there, use `scratch`."]
        suspect = bool(run.failure or _REACHES_OUT.search(code))
        if _REFUSAL.search(output) or (suspect and run.seconds <= DEAR_SECONDS):
            notes += _compare(executor, tier, run)
        elif suspect:
            notes.append(f"If the tier `{run.tier}` does better by hand, the sandbox may be why. {_NEXT_STEP}")
        if _SIGNALS.search(code):
            notes.append(f"The sandbox hides your other processes. Does the evaluator signal one? {_NEXT_STEP}")
    return list(dict.fromkeys(notes))


def _code(workspace: Workspace, command: str) -> str:
    """The command, and the start of each file that it names."""
    texts = [command]
    for word in re.findall(r"[\w./-]+", command)[:50]:
        with contextlib.suppress(OSError):
            if not word.startswith("/") and (path := workspace.root / word).is_file():
                with path.open(errors="replace") as file:
                    texts.append(file.read(1 << 18))
    return "\n".join(text for text in texts if "\0" not in text)


def _compare(executor: InPlaceExecutor, tier: Tier, first: Measurement) -> list[str]:
    # After a failure each run starts without outputs: what was built outside must not help the run inside.
    request = RunRequest(first.tree, tier, first.seed, baseline_inputs=bool(first.failure))
    inside, outside = [first], list[Measurement]()
    frozen = _frozen_files(executor.workspace)
    small = len(frozen) <= MAX_COPIED_FILES and sum(frozen.values()) <= MAX_COPIED_BYTES
    wholly = small and not executor.workspace.pin.config.held_out_paths
    for _ in range(PAIRS):
        try:
            with _restoring(executor.workspace, frozen) if wholly else contextlib.nullcontext():
                outside.append(_measure(executor, request, (lambda _: []) if wholly else sandbox.with_shared_pids))
        except SurfaceViolationError as error:
            raise ConfigError(f"Without the sandbox, {error}. Frozen files are as they were.") from None
        if outside[-1].failure:
            if first.failure and not wholly and _REFUSAL.search(first.stdout + first.stderr):
                return [f"The sandbox hides held-out splits, and `sudo` fails in it. To do without: {_NEXT_STEP}"]
            return []
        if first.failure:
            if not executor.measure(request).failure:  # it failed by chance
                return []
            raise ConfigError(
                f"The tier `{tier.name}` works outside the sandbox, but in it {first.cause}. {_NEXT_STEP}"
            )
        if len(inside) < len(outside):
            inside.append(executor.measure(request))
        if not _apart(inside, outside, timed=_of_whole_command(executor.workspace.pin.config, tier)):
            return []
    raise ConfigError(
        f"The tier `{tier.name}` scores {number(first.score or 0)} in the sandbox and {number(outside[0].score or 0)} "
        f"outside it. {_NEXT_STEP} If the first is right, set `sandbox = true`."
    )


def _of_whole_command(config: Config, tier: Tier) -> bool:
    return config.metric_of(tier) in ("wall_seconds", *(config.measured or ()))


def _apart(inside: Sequence[Measurement], outside: Sequence[Measurement], *, timed: bool) -> bool:
    """Whether the two groups lie much further from each other than the runs within either."""
    low, high = sorted(sorted(run.score for run in runs if run.score is not None) for runs in (inside, outside))
    if not low:
        return False
    noise = max(low[-1] - low[0], high[-1] - high[0])
    floor = 0.1 + 0.25 * low[-1] if timed else abs(low[-1]) * (0.05 if noise else 1e-6)  # a sandbox takes time to start
    return high[0] - low[-1] > max(5 * noise, floor)


def _measure(executor: InPlaceExecutor, request: RunRequest, loosen: Callable[[list[str]], list[str]]) -> Measurement:
    executor.workspace.loosen = loosen
    try:
        return executor.measure(request)
    finally:
        executor.workspace.loosen = list


def _frozen_files(workspace: Workspace) -> dict[str, int]:
    """With their sizes."""
    root, pin = workspace.root, workspace.pin
    splits = expand(root, [path for split in pin.config.split.values() for path in split.paths])
    tops = [*frozen_tops(root, pin.surfaces, pin.watched), *splits]
    return {path: status[0] for path, status in walk(root, tops).items() if (root / path).is_file()}


@contextlib.contextmanager
def _restoring(workspace: Workspace, frozen: dict[str, int]) -> Iterator[None]:
    """The copies are on disk, so that a kill leaves them."""
    folder = workspace.folder / "frozen-copies"
    folder.mkdir(exist_ok=True)
    copies: dict[str, Path] = {path: folder / f"{n}-{Path(path).name[-100:]}" for n, path in enumerate(frozen)}
    for path, copy in copies.items():
        shutil.copy2(workspace.root / path, copy)
    try:
        yield
    finally:
        for path in _frozen_files(workspace).keys() - frozen.keys():
            (workspace.root / path).unlink()
        for path, copy in copies.items():
            if not (file := workspace.root / path).is_file() or not filecmp.cmp(copy, file, shallow=False):
                file.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, file)
        shutil.rmtree(folder)

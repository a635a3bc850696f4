"""Share one machine between measurements. The claims are file locks: they bind every process, and die with it."""

import functools
import math
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from ratchet import locks
from ratchet.config.schema import Config, Tier
from ratchet.errors import ConfigError
from ratchet.rules.timing import is_timed

CancelCheck = Callable[[], None]  # called while waiting and working; it ends both by raising

MEMORY_SHARES = 64


class Gpu(NamedTuple):
    id: str  # as CUDA_VISIBLE_DEVICES spells it
    uuid: str
    model: str


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "ratchet"


def runs_alone(config: Config, tier: Tier) -> bool:
    return is_timed(config, tier) if tier.exclusive is None else tier.exclusive


def gpus() -> list[Gpu]:
    """The GPUs that this process may use."""
    installed = _installed_gpus()
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return installed
    known = {name: gpu for gpu in installed for name in (gpu.id, gpu.uuid)}
    names = [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]
    return [known.get(name, Gpu(name, name, ""))._replace(id=name) for name in dict.fromkeys(names)]


@functools.cache
def _installed_gpus() -> list[Gpu]:
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [Gpu(*map(str.strip, line.split(",", 2))) for line in listed.splitlines() if line.count(",") >= 2]


@contextmanager
def reserve(tiers: Sequence[Tier], worker: int, check: CancelCheck) -> Iterator[list[Gpu]]:
    """Wait for the most that any of the tiers needs. Where they declare no GPU, workers are dealt one each in turn."""
    present, total_mb = gpus(), psutil.virtual_memory().total >> 20
    for tier in tiers:
        if tier.gpus > len(present) or tier.memory_mb > total_mb:
            raise ConfigError(
                f"The tier `{tier.name}` needs {tier.gpus} GPUs and {tier.memory_mb:,} MB, but this machine has "
                f"{len(present)} and {total_mb:,} MB. Lower `gpus` or `memory_mb`, or measure elsewhere with --cluster."
            )
    count = max(tier.gpus for tier in tiers)
    shares = math.ceil(max(tier.memory_mb for tier in tiers) * MEMORY_SHARES / total_mb)
    with (
        _claim([f"gpu-{gpu.uuid.encode().hex()}" for gpu in present], count, check) as taken,
        _claim([f"memory-{share}" for share in range(MEMORY_SHARES)], shares, check),
    ):
        yield [present[n] for n in taken] or (present and [present[worker % len(present)]])


@contextmanager
def run_slot(alone: bool, check: CancelCheck) -> Iterator[None]:
    """The right to make one run. One that waits to be alone keeps its turn, so that it is not passed for ever."""
    with ExitStack() as held:
        with _claim(["turn"], 1, check):
            held.enter_context(_claim(["run"], 1, check, _exclusive if alone else locks.shared))
        yield


def _exclusive(path: Path) -> AbstractContextManager[bool]:
    return locks.exclusive(path, wait=False)


@contextmanager
def _claim(
    names: Sequence[str],
    count: int,
    check: CancelCheck,
    lock: Callable[[Path], AbstractContextManager[bool]] = _exclusive,
) -> Iterator[list[int]]:
    """Lock any `count` of the names. It is all or none, so two claims never hold half each."""
    folder = cache_folder() / "locks" / os.uname().nodename
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        with ExitStack() as held:
            taken: list[int] = []
            for n, name in enumerate(names):
                if len(taken) == count:
                    break
                if held.enter_context(lock(folder / name)):
                    taken.append(n)
            if len(taken) == count:
                yield taken
                return
        check()
        time.sleep(0.02)

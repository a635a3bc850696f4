"""python -m benchmarks.speed FOLDER [ARM:METRIC ...]: count each edit's effect, have the arms judge it, print a table.

Results gather in the folder, so a run that was stopped carries on. Each has its raw runs.
One busy process is kept on every core.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.speed.arms import ARMS, Arm, count_instructions
from benchmarks.speed.libraries import LIBRARIES, Edit, Library

KINDS: dict[str, Callable[[float], bool]] = {
    "large": lambda gain: gain >= 0.05,
    "small": lambda gain: 0.02 <= gain < 0.05,
    "none": lambda gain: gain < 0.002,  # or a harm
}
BUSY = """
import os, sys
core, nice, parent = map(int, sys.argv[1:])
os.sched_setaffinity(0, {core})
os.setsid()
os.nice(nice)
if nice and os.path.exists("/proc/self/autogroup"):  # then the kernel shares the cores out by session
    with open("/proc/self/autogroup", "w") as group:
        group.write(str(nice))
while os.getppid() == parent:
    sum(range(100_000))
"""


def effects(library: Library, folder: Path) -> list[float]:
    """The share of the instructions that each edit saves."""
    path = folder / f"{library.name}.json"
    counts = json.loads(path.read_text()) if path.exists() else {}

    def count(edit: Edit | None) -> int:
        if (key := f"{edit.function}: {edit.code}" if edit else "") not in counts:
            counts[key] = count_instructions(library, checkout(library, folder, "count", edit))
            path.write_text(json.dumps(counts, indent=1))
        return int(counts[key])

    return [1 - (count(None) / count(edit) if edit.removes else count(edit) / count(None)) for edit in library.edits]


def checkout(library: Library, folder: Path, name: str, edit: Edit | None) -> Path:
    root = folder / f"{library.name}-{name}"
    library.lay_out(folder / "sources", root)
    (root / library.source).write_text(library.text(folder / "sources", edit))
    return root


def results(folder: Path) -> list[dict[str, Any]]:
    path = folder / "results.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def judge(library: Library, folder: Path, names: Sequence[str], kinds: Sequence[str]) -> None:
    """The arms take each edit in turn, so that they see the same load.

    Edits that add code share a campaign. One that removes code needs a checkpoint of its own.
    """
    done = {(one["arm"], one["edit"]) for one in results(folder) if one["library"] == library.name}
    arms: dict[str, Arm] = {}
    for n, (edit, gain) in enumerate(zip(library.edits, effects(library, folder), strict=True)):
        for name in names:
            if (name, n) in done or not any(KINDS[kind](gain) for kind in kinds):
                continue
            harness, metric = name.split(":")
            if (arm := arms.pop(name, None)) is None or edit.removes:
                root = checkout(library, folder, f"{harness}-{metric}", edit if edit.removes else None)
                arm = ARMS[harness](library, root, metric)
            started = time.perf_counter()
            kept = arm.keeps(library.text(folder / "sources", None if edit.removes else edit))
            result = {"arm": name, "library": library.name, "edit": n, "gain": gain, "kept": kept, "runs": arm.runs}
            result |= {"seconds": time.perf_counter() - started, "load": os.getloadavg()[0], "said": arm.said}
            with (folder / "results.jsonl").open("a") as file:
                file.write(json.dumps(result) + "\n")
            if not edit.removes and (not kept or arm.take_back()):
                arms[name] = arm


@contextmanager
def load_on_every_core(nice: int) -> Iterator[None]:
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            busy = subprocess.Popen([sys.executable, "-S", "-c", BUSY, *map(str, (core, nice, os.getpid()))])
            stack.enter_context(busy)
            stack.callback(busy.kill)
        yield


def table(rows: Sequence[dict[str, Any]]) -> str:
    lines = ["| Arm | Gains of 5% or more kept | 2 to 5% kept | No gain, kept | Wrong | Median time | Median load |"]
    lines.append("|---|--:|--:|--:|--:|--:|--:|")
    for name in sorted({row["arm"] for row in rows}):
        ours = [row for row in rows if row["arm"] == name]
        kept = [[row["kept"] for row in ours if kind(row["gain"])] for kind in KINDS.values()]
        wrong = sum(row["kept"] == KINDS["none"](row["gain"]) for row in ours)
        seconds, load = (statistics.median(row[key] for row in ours) for key in ("seconds", "load"))
        cells = [name, *(f"{sum(one)} of {len(one)}" for one in kept), f"{wrong} of {len(ours)}"]
        lines.append(f"| {' | '.join(cells)} | {seconds:.0f} s | {load:.1f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("arms", nargs="*", metavar="ARM:METRIC", help=f"ARM is one of {', '.join(ARMS)}")
    parser.add_argument("--library", choices=[library.name for library in LIBRARIES])
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--nice", type=int, default=0, help="of the busy processes: 19 only fills gaps in other load")
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    for library in LIBRARIES:
        if options.library in (None, library.name):
            print(library.name, *(f"{gain:+.1%}" for gain in effects(library, folder)), flush=True)
            with load_on_every_core(options.nice):
                judge(library, folder, options.arms, options.kinds)
    print(table(results(folder)))


if __name__ == "__main__":
    main()

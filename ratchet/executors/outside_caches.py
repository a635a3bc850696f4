"""Find the caches that an evaluator keeps outside the checkout, and have the sandbox put them inside.

There they are outputs like any other, so each tree has its own, and the user's files are never moved. A cache is a file
that runs read, and can make again without the network. So a download stays where it is, shared by all trees.
"""

import contextlib
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ratchet.checkout.untracked import stamp_of, watch_reads
from ratchet.checkout.workspace import Workspace
from ratchet.config.schema import Tier
from ratchet.errors import named
from ratchet.executors.cache_places import folders_for, is_own, looks_like_a_cache, named_places, redirecting
from ratchet.rows.cost import COST
from ratchet.rows.row import Measurement
from ratchet.rules.surfaces import REDIRECTED
from ratchet.rules.timing import is_timed
from ratchet.text.redact import Scrubber

Run = Callable[[list[str], list[str]], Measurement]  # takes the words for the sandbox, and those for the tracer

TRACER = Path(__file__).with_name("tracer.py")
MAX_WATCHED = 200
PROBES, PROBE_SECONDS = 6, 60.0  # failed ones end at either, or at the length of a run if that is more
SAME_SCORE = 0.05  # a script that outlasts its failed calls has made nothing again, unless it scores as usual
_NO_TRACE = b'{"read": [], "written": [], "replaced": [], "online": true, "seconds": 0}'


class OutsideCaches:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._kinds = workspace, workspace.outputs.kinds
        self.slowed = False  # whether tracing has spoiled the latest run
        self.suspects: list[str] = []
        self._on_trial: list[str] = []
        self._patience, self._online, self._since = 0.0, False, time.time()

    def start_over(self) -> None:
        """At a baseline: the evaluator may be another, and the config may now vouch for a cache."""
        places = named_places(self._workspace)
        self._kinds.traced.clear()
        self._kinds.redirected = {path for path in self._kinds.redirected if not f"{path}/".startswith(places)}

    def limited(self, step: Tier) -> Tier:
        """A script that finds no network may wait for it."""
        return replace(step, timeout=min(step.timeout or self._patience, self._patience)) if self._on_trial else step

    def run(self, step: Tier, sandbox: list[str], report: Path | None, run: Run) -> Measurement:
        """Run a step behind the `sandbox` prefix. With a `report` to write, its first run and probes are traced."""
        kinds, self.slowed = self._kinds, False
        if not sandbox:
            return run([], [])
        learning = not self._on_trial
        tracing = report is not None and not (learning and step.name in kinds.traced)
        tracer = [sys.executable, "-I", "-S", str(TRACER), str(report)] * tracing
        stamps = {path: stamp_of(Path(path)) for path in kinds.written_outside if learning}
        reads = watch_reads(Path("/"), stamps, self._workspace.folder)
        paths, inside = [*kinds.redirected, *self._on_trial], self._workspace.root / REDIRECTED
        with redirecting(paths, inside, kinds.replaced_outside, 0.0 if learning else self._since) as mounts:
            # They go right after the mount of /, since all later ones must lie on top.
            measured = run([*sandbox[:4], *mounts, *["--unshare-net"] * (not learning), *sandbox[4:]], tracer)
        unchanged = [path for path, stamp in stamps.items() if stamp and stamp_of(Path(path)) == stamp]
        self._note_reads(step, reads().intersection(unchanged))
        for path in stamps.keys() - unchanged:  # a log or a counter, unless a build makes it for a later step
            if step.role != "check":
                del kinds.written_outside[path]
        trace = json.loads(report.read_bytes() if report and tracing and report.exists() else _NO_TRACE)
        self._online |= trace["online"]
        if learning and tracing and measured.failure in (None, "timeout"):
            self._note_trace(step, trace, measured)
        return measured

    def _note_trace(self, step: Tier, trace: dict[str, Any], measured: Measurement) -> None:
        kinds, workspace = self._kinds, self._workspace
        kinds.traced.add(step.name)
        late = bool(measured.failure) or trace["seconds"] > max(1.0, measured.seconds / 50)
        late &= COST not in measured.metrics  # no row would hold the bill of a run that is thrown away
        self.slowed = late or (step.role != "check" and is_timed(workspace.pin.config, step))
        is_ours, written = is_own(workspace), set(trace["written"])
        newest = sorted(filter(is_ours, written), key=_age)[:MAX_WATCHED]
        kinds.written_outside |= dict.fromkeys(newest, step.name)
        kinds.replaced_outside.update(set(newest).intersection(trace["replaced"]))
        if step.role != "check":  # a run by hand may have filled the cache
            found = (path for path in trace["read"] if looks_like_a_cache(path, workspace.root, path in written))
            self.suspects += filter(is_ours, found)

    def _note_reads(self, step: Tier, read: set[str]) -> None:
        kinds = self._kinds
        scoring = {tier.name for tier in self._workspace.pin.config.tier if tier.role != "check"}
        for path in read:
            if (writer := kinds.written_outside[path]) in scoring:
                self.suspects += [path] * (writer == step.name)
            elif writer != step.name:  # a build elsewhere, which the next tree's overwrites
                kinds.writes_shared.add(writer)
                kinds.writes[writer] = True

    def finds_caches(self, usual: Measurement, probe: Callable[[], Measurement]) -> bool:
        """Run offline without the suspects. What that makes again is redirected from now on."""
        suspects, self.suspects = sorted(set(self.suspects), key=_age), []
        seconds, self._patience = max(PROBE_SECONDS, usual.seconds), 2 * usual.seconds + 5 * PROBE_SECONDS
        for path in suspects:
            self._kinds.written_outside.pop(path, None)
        for hidden, _ in zip(_attempts(suspects), range(PROBES), strict=False):
            self._on_trial, self._online = hidden, False
            try:
                measured = probe()
            finally:
                self._on_trial = []
            same = math.isclose(measured.score or 0.0, usual.score or 0.0, rel_tol=SAME_SCORE)
            if not measured.failure and (same or not self._online):
                return self._redirect_made(hidden)
            if (seconds := seconds - measured.seconds) < 0:
                break
        return False

    def _redirect_made(self, hidden: list[str]) -> bool:
        """By their very names: a like one is the next of a series, such as a run's results."""
        workspace = self._workspace
        files = [Path(path.removeprefix(REDIRECTED)) for path in workspace.outputs.current.files]
        if caches := sorted({str(one) for file in files for one in (file, *file.parents)}.intersection(hidden)):
            self._kinds.redirected.update(caches)
            workspace.outputs.save()
            shown = Scrubber(workspace.root).text(named(caches))
            workspace.ownership.notices.append(
                f"Each tree now has its own {shown} in {REDIRECTED}/. To share it, list it under `cache`."
            )
        return bool(caches)


def _attempts(suspects: list[str]) -> Iterator[list[str]]:
    """Fewer and fewer, since what is made from a download is newer than it. Some scripts ask only for the folder."""
    while suspects:
        yield suspects
        if (folders := folders_for(suspects)) != sorted(suspects):
            yield folders
        suspects = suspects[: len(suspects) // 2]


def _age(path: str) -> int:
    with contextlib.suppress(OSError):
        return -os.stat(path).st_mtime_ns
    return 0

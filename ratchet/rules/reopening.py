"""A keep is tested once more if the checkpoint's later runs leave little of its gain, fail or diverge."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ratchet.rows.row import Measurement
from ratchet.rules import parameters as p
from ratchet.rules.history import Memory, Track
from ratchet.rules.noise import robust_noise
from ratchet.rules.trial import Verdict


def is_contradicted(memory: Memory, tree: str) -> bool:
    return any(level.tree == tree and level.contradicted for track in memory.tracks.values() for level in track.levels)


def after_failures(before: Track, track: Track, checkpoint: str, runs: list[Measurement], sign: int) -> Track:
    """One run contradicts a keep if it fails, or diverges: scores clearly worse than the keep's parent would."""
    sd = robust_noise(before.pool.single).sd
    for level in [level for level in before.levels if level.tree == checkpoint]:
        usual = sorted([score for _, score in level.points])[len(level.points) // 2] if level.points else 0.0
        floor = usual - level.lead - p.SPIKE * sd if level.lead and sd else -math.inf
        for run in [run for run in runs if run.tree == checkpoint]:
            if (run.failure and level.bar is not None) or (run.score is not None and sign * run.score < floor):
                levels = [
                    replace(one, contradicted=True, failed_on=run.seed) if one.tree == checkpoint else one
                    for one in track.levels
                ]
                return replace(track, levels=tuple(levels))
    return track


def stays(memory: Memory, tree: str, parent: str, verdict: Verdict, runs: Sequence[Measurement], sign: int) -> bool:
    """After the second test, whose first two runs are the parent's and the tree's on the seed of `failed_on`."""
    if {run.tree for run in runs if run.failure and run.seed == runs[-1].seed} == {tree, parent}:
        return True
    name, seed = failed_on(memory, tree) or ("", None)
    again = {run.tree: run.score for run in runs[:2] if run.seed == seed and run.score is not None}
    sd = robust_noise(memory.tracks[name].pool.single).sd if again else 0.0
    if len(again) == 2 and sign * (again[parent] - again[tree]) > 2 * p.SPIKE * sd:
        return False  # it has diverged again, so that was no spike
    return verdict.keep or bool(verdict.gain and verdict.gain.estimate > 0 and verdict.reason == "inconclusive")


def failed_on(memory: Memory, tree: str) -> tuple[str, int] | None:
    """The tier and the seed of the failed or diverged run that contradicted a keep."""
    for name, track in memory.tracks.items():
        for level in track.levels:
            if level.tree == tree and level.failed_on is not None:
                return name, level.failed_on
    return None


def upheld(memory: Memory, tree: str) -> Memory:
    """After a second test that the keep has passed. Only a diverged run brings a third."""
    tracks = {}
    for name, track in memory.tracks.items():
        levels = [
            replace(one, bar=None, contradicted=False, failed_on=None) if one.tree == tree else one
            for one in track.levels
        ]
        tracks[name] = replace(track, levels=tuple(levels))
    return replace(memory, tracks=tracks)

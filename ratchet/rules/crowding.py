"""A script that trains for a fixed time takes fewer steps on a busy machine, which is no fault of its edit."""

from ratchet.rows.row import Measurement

SLOWER = 0.9  # of the steps, and of the steps a second
BUSIER = 1.15, 0.5  # times the load, and this much more


def was_crowded(run: Measurement, other: Measurement) -> bool:
    """Whether a run got less far than the other, at a slower pace, while the machine had more to do."""
    if run.load is None or other.load is None or min(len(run.curve), len(other.curve)) < 2:
        return False
    ours, theirs = (one.curve[-1][0] - one.curve[0][0] for one in (run, other))
    slower = ours < SLOWER * theirs and ours * other.curve_seconds < SLOWER * theirs * run.curve_seconds
    return slower and run.load > max(BUSIER[0] * other.load, other.load + BUSIER[1])

"""The sentences that rows have for people."""

from collections.abc import Collection

from ratchet.config.schema import Config, Tier
from ratchet.config.units import is_timing
from ratchet.errors import named
from ratchet.rows.details import Proposed, typed
from ratchet.rows.row import Gain, Row
from ratchet.text.percent import percent_of
from ratchet.text.seeds import ONE_SEED

_STATUSES = ("candidate", "provisional", "promotable", "validated", "certified")
_NEXT = {
    "surface_violation": "No file was touched. Undo that change, or have `ratchet reset` save it and put it back.",
    "fingerprint_mismatch": "No file was touched. Put the data back, or accept it with `ratchet baseline`.",
    "no_change": "Edit a file of the editable surface first.",
}
_FLAGS = {
    "smoke": "This is a smoke result: fewer than three seeds on a noisy evaluator.",
    "one_seed": ONE_SEED,
    "jump": "This jump is far beyond what edits usually gain: read the diff before you believe it.",
}
_WAITS = "It waits to be tested together with other slim leads."
_SHIFT = "The checkpoint's score has moved, by chance or because the machine has shifted. Only its fresh runs count."


def status_after(config: Config, tier: Tier) -> str:
    """What passing a tier grants. The last of up to four tiers validates, and a fifth certifies."""
    above = len(config.tier) - 1 - config.tier.index(tier)
    return tier.status or _STATUSES[max(0, (4 if len(config.tier) >= 5 else 3) - above)]


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.7g}"


def uncommitted(paths: Collection[str]) -> str:
    verb, them = ("is", "it") if len(paths) == 1 else ("are", "them")
    return f"{named(paths)} {verb} not committed. Commit or stash {them}."


def gain_text(gain: Gain) -> str:
    interval = "" if gain.low == gain.high else f", 95% interval {gain.low:+.3g} to {gain.high:+.3g}"
    return f"{gain.estimate + 0.0:+.4g}{interval}"


def short_gain_text(gain: Gain | None) -> str:
    """Short enough for a table's cell."""
    if gain is None:
        return "not measured"
    return f"{gain.estimate + 0.0:+.4g}" + f" ({gain.low:+.3g} to {gain.high:+.3g})" * (gain.low != gain.high)


def outcome_text(row: Row) -> str:
    return row.decision + f" ({row.reason})" * bool(row.reason)


def comparison(row: Row) -> str:
    if row.score is None:
        return ""
    gain = f" (gain {gain_text(row.gain)})" if row.gain else ""
    scores = f"{row.metric} {number(row.checkpoint_score)} -> {number(row.score)}{gain} on tier {row.tier}"
    return ": ".join(filter(None, (scores, percent_of(row))))


def dearer_text(before: float, after: float) -> str:
    return f"a run takes {after:.3g} s instead of {before:.3g} s"


def has_clear_lead(row: Row) -> bool:
    """A near miss whose whole interval is a gain, as on a surrogate."""
    return "near_miss" in row.flags and bool(row.gain and row.gain.low > 0)


def summary_of(row: Row, cause: str, ties: int) -> str:
    """What happened, with the numbers. `ties` counts the exact ties just before this row."""
    parts = [f"{text.rstrip('.')}." for text in (cause, comparison(row)) if text]
    if "shift" in row.flags:
        parts.append(_SHIFT)
    if row.reason == "simpler":
        parts.append("Kept because it removes code and is no worse beyond the margin.")
    if row.reason == "inconclusive":
        parts.append("It leads, but is not proved." if has_clear_lead(row) else "Too close to call.")
        parts += [_WAITS] * ("near_miss" in row.flags)
    if seconds := typed(row, Proposed).get("dearer"):
        parts.append(f"It is much dearer: {dearer_text(*seconds)}, so the gain may be bought with time.")
    parts += [_FLAGS[flag] for flag in row.flags if flag in _FLAGS and row.decision == "keep"]
    if ties >= 2 and row.score is not None and row.score == row.checkpoint_score:
        parts.append(
            f"{ties + 1} different trees in a row scored exactly the same: "
            "the evaluator may not be reading the edit. `ratchet doctor` checks that."
        )
    return " ".join(parts)


def advice_for(row: Row, cause: str) -> str:
    again = f"`ratchet restore {row.id}` and `ratchet run`"
    if row.reason == "stopped_early" and "far slower" in cause:
        return f"If only its first run is slow, {again} let it finish."
    if row.reason == "stopped_early" and "curve" in cause:
        return f"If it is a slow starter, {again} let it finish."
    if row.reason == "stopped_early" and "out of reach" in cause:
        return f"To score the other items, {again}."
    if row.reason == "inconclusive":
        return f"{again} " + ("time it again." if is_timing(row.metric or "") else "carry on from these runs.")
    advice = _NEXT.get(row.reason or "", "")
    if f".autoresearch/{row.campaign}.toml" in row.surface.get("violations", ()):
        advice += " A change of the config counts once it is committed and `ratchet baseline` has pinned it."
    return advice

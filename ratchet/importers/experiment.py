"""What every log is read into, and the words that logs use for outcomes and directions."""

import re
import unicodedata
from dataclasses import field
from datetime import UTC, datetime
from typing import Any, Literal

from ratchet.config.schema import Direction
from ratchet.value_type import value_type

LogOutcome = Literal["keep", "discard", "crash", "baseline"]

# The first word that is listed here decides, so that "keep (reworked)" is a keep and "checks_failed" is no crash.
OUTCOMES: dict[LogOutcome, str] = {
    "baseline": "baseline base rebaseline initial init",
    "keep": "keep kept accept accepted adopt adopted improved win best merged promote promoted success pass yes true",
    "discard": "discard discarded revert reverted reject rejected rollback regression regressed worse skip skipped "
    "no not false noop neutral inconclusive checks guard blocked drop dropped",
    "crash": "crash crashed error fail failed failure timeout oom killed nan diverged",
}
_OUTCOME_OF = {word: outcome for outcome, words in OUTCOMES.items() for word in words.split()}
_MARKS: dict[str, LogOutcome] = {**dict.fromkeys("1y✅✓✔", "keep"), **dict.fromkeys("0n❌✗✘", "discard"), "💥": "crash"}


@value_type()
class LogOptions:
    """What the user says about a log. It overrules the file."""

    metric: str | None = None
    direction: Direction | None = None
    description: str | None = None


@value_type(kw_only=True)
class Experiment:
    """One experiment, as its log tells it."""

    line: int
    status: str
    score: float | None
    description: str
    metric: str | None = None
    direction: Direction | None = None
    commit: str = ""
    time: str | None = None
    starts_segment: bool = False  # its score cannot be compared with earlier ones
    unread: str = ""  # what stood in the place of a score, if it has digits but is no number
    metrics: dict[str, Any] = field(default_factory=dict)
    hypothesis: str = ""
    written: str = ""  # all that the log has of it, whichever part is taken for the score
    uneven: bool = False  # its line has more or fewer cells than the header


def outcome_of(status: str) -> LogOutcome | None:
    words = re.findall("[a-z]+", unicodedata.normalize("NFKC", status).lower())
    mark = _MARKS.get(status.lower().strip(" \ufe0f"))
    return next((_OUTCOME_OF[word] for word in words if word in _OUTCOME_OF), mark)


def direction_in(text: str) -> Direction | None:
    """The direction that words such as `lower_is_better` or `maximize` stand for."""
    if found := re.search(r"(?<![a-z])(?:(lower|min(?:imi[sz]e)?)|higher|max(?:imi[sz]e)?)(?![a-z])", text.lower()):
        return "minimize" if found[1] else "maximize"
    return None


def time_of(stamp: object) -> str | None:
    """An ISO time from an ISO time or from seconds or milliseconds since 1970. Other spellings are not guessed."""
    try:
        if isinstance(stamp, int | float) or re.fullmatch(r"\d{10,13}(\.\d+)?", str(stamp)):
            seconds = float(str(stamp))
            moment = datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
        else:
            moment = datetime.fromisoformat(str(stamp))
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError, OSError):
        return None

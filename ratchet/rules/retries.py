"""Whether a failed run may pass if it is made again."""

import re
from collections.abc import Sequence

from ratchet.rows.row import Measurement

EARLY = 0.25  # of a usual run
CHEAP_SECONDS = 0.5
OTHER_SEEDS = 3  # that a checkpoint may try in one trial, before the evaluator is taken to be broken

_PASSING = re.compile(
    r"connection ?(?:was )?(?:reset|refused|aborted|closed|error)|remote ?(?:end|host)? ?(?:closed|disconnected)"
    r"|(?:read|connect|api|request) ?time(?:d ?)?out|connection timed out|temporar(?:y failure|ily unavailable)"
    r"|rate.?limit|too many requests|service unavailable|bad gateway|gateway time-?out|internal ?server ?error"
    r"|overloaded|address already in use|(?:resource|file|device) busy|stale file handle|network is unreachable"
    r"|busy or unavailable|uncorrectable ECC|NCCL (?:error|timeout)"
    r"|(?:http(?: ?error)?|status(?:.code)?|error code)\W{1,3}(?:429|50[0234]|529)\b|ECONNRE(?:SET|FUSED)|ETIMEDOUT",
    re.IGNORECASE,
)
_BUG = re.compile(
    r"\b(?:Syntax|Indentation|Name|UnboundLocal|Type|Attribute|Key|Index|Value|ZeroDivision|Assertion|Import"
    r"|ModuleNotFound|NotImplemented|Recursion|Reference)Error\b|panicked at|^panic:|Segmentation fault|out of memory",
    re.MULTILINE,
)
_IN_THE_CODE = re.compile(r"\b(?:Syntax|Indentation|Name|UnboundLocal|Reference)Error\b")  # no stale file causes these


def looks_passing(run: Measurement) -> bool:
    """Whether the last lines blame the network, a server or a busy device."""
    failed = run.failure in ("crash", "check_failed", "build_failed")
    return failed and bool(
        _PASSING.search("\n".join([run.cause, *(run.stderr.strip() or run.stdout).splitlines()[-4:]]))
    )


def was_killed(run: Measurement) -> bool:
    """By SIGHUP, SIGKILL or SIGTERM, which come from outside: from a scheduler, or for another job's use of memory."""
    return run.exit_code in (-1, -9, -15, 129, 137, 143)


def may_be_the_seed(failed: Measurement, others: Sequence[Measurement]) -> bool:
    """Whether a tree that has scored before may have diverged, and would score on another seed."""
    own = [run for run in others if (run.tree, run.tier) == (failed.tree, failed.tier)]
    new = all(run.seed != failed.seed for run in own)
    scored, failures = any(run.score is not None for run in own), sum(bool(run.failure) for run in own)
    diverged = failed.failure in ("crash", "no_metric", "stopped_early") and not looks_passing(failed)
    return diverged and new and scored and failures < OTHER_SEEDS


def is_worth_a_retry(run: Measurement, usual_seconds: float, *, has_passed: bool) -> bool:
    """For any other crash. A plain bug would only crash again, unless it comes from what the run borrowed."""
    if run.failure != "crash" or looks_passing(run) or _IN_THE_CODE.search(run.cause):
        return False
    cheap = run.seconds < max(EARLY * usual_seconds, CHEAP_SECONDS)
    return (cheap and bool(run.borrowed)) or ((cheap or has_passed) and not _BUG.search(run.cause + run.stderr[-600:]))

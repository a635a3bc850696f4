"""All that `verify` checks, in one answer: the commits, the pull request's body, and the gain."""

from collections.abc import Callable
from typing import Literal

from ratchet.decision.remeasure import SEEDS
from ratchet.git.repository import Git
from ratchet.rules.trial import RunRequest
from ratchet.value_type import value_type
from ratchet.verify.cited_rows import last_series, miscited
from ratchet.verify.commits import Checked, Verifier
from ratchet.verify.rerun import MOST_SEEDS, Rerun, rerun
from ratchet.verify.total import checkable, stated_total


@value_type()
class Verified:
    ok: bool
    proves: Literal["nothing", "consistency", "gain"]
    problems: list[str]
    unmeasured: list[str]  # files that set-up and accepted commits change
    commits: list[Checked]
    reruns: list[Rerun]


def verify(
    git: Git,
    span: str,
    *,
    campaign: str | None = None,
    report: str | None = None,
    again: bool = False,
    seeds: int | None = None,
    notify: Callable[[str], None] = lambda text: None,
    show_progress: Callable[[RunRequest, float], None] | None = None,
) -> Verified:
    verifier = Verifier(git)
    checked = verifier.check(span)
    problems = [f"{one.commit[:12]} ({one.subject[:60]}): {problem}" for one in checked for problem in one.problems]
    if campaign:
        others = [one for one in checked if one.claim and one.claim.campaign != campaign]
        problems += [f"{one.commit[:12]}: it is no keep of the campaign {campaign}" for one in others]
    if report is not None:
        rows = verifier.rows()
        problems += [f"the report: {problem}" for problem in miscited(report, checked, rows)]
        accepted = any(one.kind == "accepted" for one in checked)
        if not problems and not checkable(stated_total(report), last_series(checked), rows.values(), accepted=accepted):
            notify("The report's rows agree, but it gives no total that these commits record. --rerun measures one.")
    reruns: list[Rerun] = []
    if again and not problems:
        count = f"{seeds} times" if seeds else f"{SEEDS} times, or {MOST_SEEDS} or more if those cannot tell"
        notify(f"Measuring both ends of the keeps {count}.")
        reruns = list(rerun(verifier, checked, seeds, show_progress))
        problems += [f"{one.commit[:12]}: {problem}" for one in reruns for problem in one.problems]
    unmeasured = sorted({path for one in checked for path in one.unmeasured})
    return Verified(
        not problems,
        "nothing" if problems else "gain" if reruns else "consistency",
        problems,
        unmeasured,
        checked,
        reruns,
    )

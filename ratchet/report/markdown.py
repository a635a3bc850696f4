"""A pull request's body: the claim, the rows behind it, and what speaks for and against believing them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from ratchet.commands.certify import looks_taken
from ratchet.config.schema import Config
from ratchet.decision.record import VIOLATIONS
from ratchet.errors import InputError
from ratchet.git.repository import Git
from ratchet.ledger import account_text
from ratchet.ledger.account import Account, account, outcomes, tried_in
from ratchet.measure.evaluator import spelled
from ratchet.report.data import ReportData
from ratchet.report.panels import validated
from ratchet.report.render import render
from ratchet.report.speed import speed_section
from ratchet.rows.details import Finalize, Proposed, typed
from ratchet.rows.row import NO_WORSE, Gain, Row
from ratchet.rules.timing import is_about_speed
from ratchet.text.percent import percent_text
from ratchet.text.summaries import dearer_text, status_after
from ratchet.verify.cited_rows import figures_of
from ratchet.verify.claims import differing

MOST_ROWS = 120  # GitHub takes 65,536 characters


class Total(NamedTuple):
    metric: str | None
    tier: str | None
    before: float | None
    after: float | None
    gain: Gain | None
    fresh_seeds: int = 0

    @property
    def drifted(self) -> bool:
        """Whether the two scores lie further apart, or closer, than the gain's interval allows."""
        if self.gain is None or self.before is None or self.after is None or self.gain.low == self.gain.high:
            return False
        return not self.gain.low <= math.copysign(self.after - self.before, self.gain.estimate) <= self.gain.high


def markdown(data: ReportData, ids: tuple[str, ...] = (), base: str | None = None) -> str:
    """Without ids: the keeps of the review branch that HEAD is on, or else the checkpoint's, back to `base`."""
    rows, config, state = data.rows(), data.config, data.ledger.state
    if state is None:
        raise InputError("A pull request needs a baseline. Run `ratchet baseline`; `--html` shows imported history.")
    cited = data.rows(ids) if ids else rows
    if ids and (unverified := [row.id for row in cited if row.decision == "import"]):
        raise InputError(f"The row {unverified[0]} is imported and unverified, so it is no evidence. Leave it out.")
    head = data.git.head().commit
    reviews = [row for row in cited if row.decision == "finalize" and "branch" in typed(row, Finalize)]
    if not ids and head == state.checkpoint.commit:  # a new baseline may stand on a reviewed commit
        reviews = [row for row in reviews if row.series == state.series]
    review = next((row for row in reversed(reviews) if ids or row.candidate == head), None)
    tip, tree = (review.candidate, review.tree) if review else (state.checkpoint.commit, state.checkpoint.tree)
    line = _keeps_up_to(data.git, rows, tip or "", base)
    if not ids or review:
        cited = line + [r for r in cited if ids and r is not review]
    series = review.series if review else state.series
    ours = [row for row in rows if row.series == series]
    keeps = [row for row in cited if figures_of(row)[0] == "keep"]
    now = account(data.ledger, keeps=0, largest=0)
    on_branch = [row for row in _keeps_up_to(data.git, rows, tip or "", None) if row.series == series]
    total = _total(now, review)
    spanned = {series, *(row.series for row in cited)}
    with data.ledger.summed() as summed:
        tried = sum((Counter(tried_in(summed.sums(one or ""))) for one in spanned), Counter[str]())
    baselines = [row for row in rows if row.decision == "baseline"]
    first = next(at for at, row in enumerate(baselines) if row.id in spanned)
    ids_here = {row.id for row in on_branch if row.series == state.series}
    passed, top = validated(rows), status_after(config, config.tier[-1])
    statuses = dict.fromkeys(passed, top) | {
        id_: keep.status for id_, keep in outcomes(data.ledger).items() if keep.removed or id_ in ids_here
    }
    return render(
        "pull_request.md",
        name=data.name,
        config=config,
        total=total,
        percent=_percent(now, total, config),
        about_speed=is_about_speed(config),
        speed=data.secrets.remove(speed_section(config, ours, on_branch)),
        standing=now,
        say=account_text,
        current=series == state.series,
        tip=tip,
        tree=tree,
        baseline=ours[0],
        first=data.git.resolve(base) if base else line[0].checkpoint if line else ours[0].commit,
        whole_range=bool(base),
        cited=[
            (row, figures_of(row), statuses.get(row.id, row.status or row.reason or "-")) for row in cited[-MOST_ROWS:]
        ],
        left_off=max(0, len(cited) - MOST_ROWS),
        on_branch=len(on_branch),
        in_base=len(on_branch) - sum(row.series == series for row in line),
        earlier=[list(keeps) for id_, keeps in groupby(line, key=lambda row: row.series) if id_ != series],
        promotions=_promotions(rows, line),
        dropped=[
            r for r in ours if review and "left_out" in typed(r, Finalize) and r.reason in ("improved", *NO_WORSE)
        ],
        guards=_guards(ours, tree),
        queued=not review and state.validated != state.checkpoint,
        certified=next((row for row in reversed(ours) if row.decision == "certify"), None),
        looks=looks_taken(data.git, config, state.fingerprints) if config.certify else 0,
        commands=[(name, role, data.secrets.remove(command)) for name, role, command in _commands(config, rows)],
        tried=tried.total(),
        errors=sum(row.decision == "error" for row in rows if row.series in spanned),
        reasons=tried.most_common(),
        new_baselines=[
            (new, differing(old.fingerprints, new.fingerprints)) for old, new in pairwise(baselines[first:])
        ],
        earlier_baselines=first,
        changed_since=differing(baselines[0].fingerprints, baselines[first].fingerprints),
        checks=keeps and _checks(data, rows, keeps),
    )


def _keeps_up_to(git: Git, rows: Sequence[Row], tip: str, base: str | None) -> list[Row]:
    """Oldest first. Git is asked, because the ledger does not know the commits between two series."""
    made = {row.commit or row.candidate: row for row in rows if figures_of(row)[0] == "keep"}
    commits = git.history.commits(git.resolve(tip), base and git.resolve(base), first_parent=True)
    return [made[commit.id] for commit in commits if commit.id in made]


def _percent(now: Account, total: Total, config: Config) -> str:
    if (total.metric, now.unit) == (now.metric, "%"):
        return ""
    return percent_text(total.gain, total.before, timing=config.is_timing(total.metric or ""))


def _total(now: Account, review: Row | None) -> Total:
    if review:
        return Total(
            review.metric,
            review.tier,
            review.checkpoint_score,
            review.score,
            review.gain,
            typed(review, Finalize)["seeds"],
        )
    score = account_text.comparable_score(now)
    return Total(now.metric, now.tier, now.baseline_score, score, now.total_gain, now.fresh_seeds)


def _promotions(rows: Sequence[Row], line: Sequence[Row]) -> list[Row]:
    """What the deferred tiers measured of these keeps, which their own rows cannot say."""
    commits = {row.commit for row in line if row.commit}
    return [r for r in rows if r.decision == "promote" and r.status and r.candidate in commits and r.score is not None]


def _guards(rows: Sequence[Row], tree: str | None) -> list[object]:
    """As they stood when the final tree was judged."""
    return list(
        {(c.tier, c.metric, c.says): c for row in rows if row.tree == tree for c in row.guards if c.passed}.values()
    )


def _commands(config: Config, rows: Sequence[Row]) -> Iterator[tuple[str, str, str]]:
    ran = {run.tier: run.command for row in rows for run in row.measurements}  # these name no private path
    for tier in config.tier:
        yield tier.name, tier.role + ", deferred" * tier.deferred, ran.get(tier.name) or spelled(tier.command)
    for name, step in (("prepare", config.prepare), ("certify", config.certify)):
        if step:
            yield name, "-", ran.get(name) or spelled(step.command)


def _checks(data: ReportData, rows: Sequence[Row], keeps: Sequence[Row]) -> dict[str, object]:
    """What speaks for or against an artefact. The template has a sentence for each way that these come out."""
    series, pin, state = {keep.series for keep in keeps}, data.ledger.pin, data.ledger.state
    assert pin and state
    paths = [path for keep in keeps if keep.series == state.series for path in keep.changed_paths]
    untracked = data.git.index.untracked()
    return {
        "uncommitted": [path for path in untracked if pin.surfaces.role(path, tracked=False) == "frozen"],
        "inside": all(pin.surfaces.role(path) == "editable" for path in paths),
        "same_hashes": all(keep.fingerprints == keeps[0].fingerprints for keep in keeps),
        "sandboxed": all(keep.environment.get("sandbox") == "bubblewrap" for keep in keeps if keep.measurements),
        "smoke": sum("smoke" in keep.flags for keep in keeps),
        "dearer": [(keep.id, dearer_text(*both)) for keep in keeps if (both := typed(keep, Proposed).get("dearer"))],
        "jumps": [keep.id for keep in keeps if "jump" in keep.flags],
        "violations": sum(row.reason in VIOLATIONS for row in rows if row.series in series),
    }

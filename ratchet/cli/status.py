from collections.abc import Iterator

import click

from ratchet.cli.options import campaign_option, json_option, open_campaign
from ratchet.cli.output import print_json, print_out
from ratchet.commands.activity import Activity, budget_text, phase_text, worker_text
from ratchet.commands.status import Status, status
from ratchet.ledger import account_text as say
from ratchet.rows.progress import Curve, thinned
from ratchet.text.clean import one_line
from ratchet.text.summaries import gain_text, number


@click.command()
@click.option("--keeps", type=click.IntRange(min=0), default=20, metavar="N", help="List the newest N keeps: 20.")
@campaign_option
@json_option
def command(keeps: int, name: str | None, as_json: bool) -> None:
    """Show what was gained, by which keeps and at what cost, and what the loop is doing."""
    now = status(open_campaign(name), keeps)
    if as_json:
        print_json(now)
    else:
        print_out("\n".join(filter(None, (*_gain(now), *_keeps(now), *_rest(now), *_live(now.activity), *_next(now)))))


def _gain(now: Status) -> Iterator[str]:
    yield f"{now.campaign} on {now.branch}: {now.direction} {now.metric} on tier {now.tier}"
    score = say.comparable_score(now)
    yield f"checkpoint {now.checkpoint[:12]}: {number(score)} (baseline {number(now.baseline_score)})"
    if now.total_gain and now.checkpoint != now.baseline:
        yield ": ".join(filter(None, (say.percent(now), f"total gain {gain_text(now.total_gain)}")))
    yield from (f"WARNING: {warning}" for warning in say.warnings(now))
    yield say.sureness(now)
    yield from say.notes(now)


def _keeps(now: Status) -> Iterator[str]:
    yield say.counts(now)
    for keep in now.keeps:
        smoke = " (smoke)" * ("smoke" in keep.flags)
        yield f"  {keep.id}  {keep.status:11} {say.keep_gain(keep):>11}  {one_line(keep.description, 80)}{smoke}"
    if any("smoke" in keep.flags for keep in now.keeps):
        yield say.SMOKE


def _rest(now: Status) -> Iterator[str]:
    if now.reasons:
        yield "decisions: " + ", ".join(f"{count} {reason}" for reason, count in now.reasons.items())
    if not now.deterministic and now.noise is not None and now.detectable is not None:
        noise, detectable = (say.size(now, value) for value in (now.noise, now.detectable))
        yield f"noise {noise}; smallest detectable gain {detectable}"
    for audit in now.surrogates:
        agreement = "not known yet" if audit.agreement is None else f"{audit.agreement:.0%} of {audit.compared}"
        seconds = f"{abs(audit.seconds_saved):.1f} s {'lost' if audit.seconds_saved < 0 else 'saved'}"
        yield (
            f"surrogate {audit.tier} ({'trusted' if audit.trusted else 'not trusted'}): agreement {agreement}, "
            f"about {audit.winners_lost:.1f} winners lost, {seconds}"
        )
    yield say.cost(now)


def _live(now: Activity) -> Iterator[str]:
    yield from (phase_text(now), budget_text(now))
    for worker in now.workers:
        yield f"  {worker_text(worker)}  {_sketch(worker.run.curve) if worker.run else ''}".rstrip()


def _sketch(curve: Curve) -> str:
    values = [value for _, value in thinned(curve, 24)]
    low, high = min(values, default=0), max(values, default=0)
    return "".join("▁▂▃▄▅▆▇█"[round(7 * (value - low) / (high - low))] for value in values if high > low)


def _next(now: Status) -> Iterator[str]:
    if now.activity.state not in ("idle", "killed"):
        yield "`ratchet ui` follows it, and `ratchet steer` gives it a note, pauses it or stops it."
    elif now.head_branch != now.branch:
        yield f"You are not on the campaign's branch: run `git switch {now.branch}`."
    elif now.head != now.checkpoint:
        yield (
            f"HEAD is {now.head[:12]}, not the checkpoint. `ratchet run` judges the difference as one edit; "
            "after a merge or a rebase, run `ratchet sync BASE`."
        )
    else:
        yield "Next: `{}` {}.".format(*say.next_command(now))

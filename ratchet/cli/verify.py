from pathlib import Path
from typing import BinaryIO

import click

from ratchet.cli.options import campaign_option, json_option
from ratchet.cli.output import display, print_err, print_json, print_out, shows_progress
from ratchet.config.units import is_timing
from ratchet.decision.remeasure import SEEDS
from ratchet.errors import InputError, named
from ratchet.git.repository import Git
from ratchet.text.percent import percent_text
from ratchet.text.seeds import ONE_SEED
from ratchet.text.summaries import gain_text, number
from ratchet.verify import verify
from ratchet.verify.commits import Checked
from ratchet.verify.rerun import Rerun

MAX_REPORT_BYTES = 1 << 20
_REWRITTEN = (
    "A keep is bound to its files and its parent, so an amend, rebase, squash or cherry-pick breaks it. Verify the "
    "branch as ratchet wrote it, or have `ratchet sync BASE` write it again on a new base. Other commits pass if "
    "`ratchet accept` made them, or once a `ratchet baseline` "
    "follows them; a fresh clone learns of that from a later keep, or from `ratchet share fetch`."
)


@click.command()
@click.argument("span", metavar="BASE..HEAD")
@click.option("--report", type=click.File("rb"), help="Also check the rows that this pull request body cites.")
@click.option("--rerun", "again", is_flag=True, help="Also measure both ends again. This runs the branch's code.")
@click.option("--seeds", type=click.IntRange(2, 1000), help="For --rerun; by default 5, or more if 5 cannot tell.")
@campaign_option
@json_option
def command(span: str, report: BinaryIO | None, again: bool, seeds: int | None, name: str | None, as_json: bool) -> int:
    """Check that a range of commits is what it claims to be.

    Alone, this shows that the commits are consistent with their records, which their author could have forged.
    --rerun shows the gain. A clone of the branch is enough. Exit 1 names the commit and the cause.
    """
    body = report.read(MAX_REPORT_BYTES + 1) if report else b""
    if len(body) > MAX_REPORT_BYTES:
        raise InputError("The report is larger than 1 MB, which no pull request's body is. Check the file's name.")
    name = name or click.get_current_context().meta.get("campaign")
    text = body.decode("utf-8-sig", "replace") if report else None
    ticks = None
    if again and shows_progress():
        ticks, display().runs.expected = display().tick, 2 * (seeds or SEEDS)
    found = verify(
        Git(Path.cwd()),
        span,
        campaign=name,
        report=text,
        again=again,
        seeds=seeds,
        notify=print_err,
        show_progress=ticks,
    )
    if as_json:
        print_json(found)
    elif found.ok:
        _tell(found.commits, found.reruns)
        if found.unmeasured:
            print_out(
                f"REVIEW BY HAND: commits that were not judged change {named(found.unmeasured, 20)}. "
                "Nothing here vouches for that."
            )
    else:
        for problem in found.problems:
            print_out(f"FAILED {problem}.")
        if any(one.problems for one in found.commits):
            print_out(_REWRITTEN)
        elif report and not found.reruns:
            print_out("`ratchet report --base BASE` writes a body for the keeps that BASE does not have.")
    return int(not found.ok)


def _tell(checked: list[Checked], reruns: list[Rerun]) -> None:
    for one in checked:
        print_out(f"{one.kind:6} {one.commit[:12]} {one.subject[:80]}" + f"\n       {one.note}." * bool(one.note))
    for again in reruns:
        if found := again.measured:
            scores = f"{again.metric} {number(found.before)} -> {number(found.after)} (gain {gain_text(found.gain)})"
            runs = f"on {found.seeds} fresh seeds" if found.seeds_mattered else f"in {found.seeds} runs. {ONE_SEED}"
            if again.about_speed:
                percent = percent_text(found.gain, found.before, timing=is_timing(again.metric))
                runs = f"in {found.seeds} pairs of runs" + f": {percent}" * bool(percent)
            print_out(f"rerun  {again.base[:12]}..{again.commit[:12]}: {scores} {runs}")
        for guard in again.guards:
            print_out(f"       guard {'passed' if guard.passed else 'UNSETTLED'} on {guard.tier}: {guard.says}")
        if again.other_data:
            print_out(
                f"       Files that git does not carry are missing here, or differ, in: {named(again.other_data)}."
            )
    keeps = [one for one in checked if one.claim]
    seen = sum(one.row_seen for one in keeps)
    if not keeps:
        print_out("The range holds no keep, so it claims no gain.")
        return
    print_out(f"Consistent: each keep has the measured tree, inside the surface. Rows here: {seen} of {len(keeps)}.")
    print_out("The result holds when run again." if reruns else "That does not prove the gain; --rerun measures it.")

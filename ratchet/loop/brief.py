"""All that a proposer needs to know, in under 8 KB. It reads a fixed number of rows, whatever the ledger's size."""

import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ratchet.campaign import Campaign
from ratchet.commands.show import item_changes
from ratchet.config.schema import Config
from ratchet.git.comments import changes_only_comments
from ratchet.git.repository import Git
from ratchet.ledger import account_text
from ratchet.ledger.account import account
from ratchet.ledger.ledger import Ledger
from ratchet.ledger.replay import State
from ratchet.loop.limits import telling_turns
from ratchet.loop.row_facts import feedback_of, last_position, moved_metrics, own_runs
from ratchet.proposers import knobs
from ratchet.rows.cost import dollars
from ratchet.rows.details import Import, Proposed, Undo, typed
from ratchet.rows.row import Row
from ratchet.text.clean import head, head_line, tail, trimmed
from ratchet.text.summaries import gain_text, has_clear_lead, number

MAX_BYTES = 7500  # leaves room for a role's prompt
WINDOW, RECENT, PLATEAU, WINS, LESSONS = 80, 8, 5, 5, 30
SAYS_NOTHING = ("no_change", "duplicate")

POSTURES = {
    "hparam": "Tune the existing settings; leave the method as it is.",
    "structural": "Change the method or the structure; do not just tune settings.",
    "mixed": "Both tuning and structural changes are welcome.",
}
PUSHES = {
    "hparam": "take a much larger step, move a setting that no row has touched, or move two together",
    "structural": "question an assumption that all the rows share, and try another method",
    "mixed": "stop tuning what the recent rows tuned, and try a structural change or combine near misses",
}


class Section(NamedTuple):
    title: str
    lines: Sequence[str]  # the ones that matter most come first
    share: int  # the bytes that it is sure to get
    if_cut: str = ""


def brief(
    campaign: Campaign, notes: Sequence[str] = (), hooks: Sequence[str] = (), in_flight: Sequence[str] = ()
) -> str:
    """Rows are asked for by decision, so the results of held-out data cannot get in."""
    rows = telling_turns(campaign.ledger, WINDOW)[::-1]
    undone = {typed(row, Undo).get("undone") for row in campaign.ledger.newest(RECENT, "undo")}
    series = [row for row in rows if row.series == campaign.state.series]
    near = _near_misses(campaign.git, series)
    dead = [row for row in rows[RECENT:] if _is_ruled_out(row) and row.id not in near]
    taken_out = [row for row in campaign.ledger.newest(RECENT, "promote") if row.git_action == "rewound"]
    plateau = list(_plateau(campaign.config, series))
    rest = f"(The rest is in {campaign.config_path}. Read it.)"
    sections = [
        Section("Notes from people: act on these first, in order", [f"- {note}" for note in notes], 2100),
        Section("Where things stand", list(_standing(campaign.config, campaign.ledger)), 800, rest),
        Section("Goal", list(_goal(campaign.config)), 1200, rest),
        Section("Plateau", plateau, 300),
        Section(
            "Recent rows, newest first",
            [_recent(campaign.config, campaign.ledger, row, row.id in undone) for row in rows[:RECENT]],
            1200,
        ),
        Section("Being tried now: do something else", [f"- {head_line(text, 120)}" for text in in_flight], 600),
        Section("The last crash", list(_crash(series)), 950),
        Section("Output of hooks", [_quoted(text, 450) for text in hooks], 1000),
        Section(
            "The evaluator's feedback", list(_feedback(campaign.config, campaign.ledger, campaign.state, series)), 900
        ),
        Section("Lessons from earlier turns, newest first", _lessons(campaign.ledger), 700),
        Section("Largest wins", _wins(campaign.ledger, taken_out), 600),
        Section("Near misses, worth combining", list(near.values()), 450),
        Section("Dead ends: do not repeat", _once(taken_out[::-1] + dead), 450),
        Section("Imported history", _once(campaign.ledger.newest(WINDOW // 2, "import")[::-1]), 350),
        Section("Papers", _papers(campaign.config, campaign.ledger, campaign.notify, bool(plateau)), 700),
        Section(
            "Knobs", [head_line(f"- {k.name} in {k.file}: {knobs.describe(k)}", 160) for k in campaign.config.knob], 0
        ),
    ]
    return _fit(sections, MAX_BYTES)


def _fit(sections: Sequence[Section], most: int) -> str:
    """Give each section its share, then what is left to each in turn. Lines are kept whole or left out."""
    filled = [section for section in sections if section.lines]
    left = most - sum(_size(f"\n## {section.title}") + _size(section.if_cut) for section in filled)
    taken = [0] * len(filled)
    for within_share in (True, False):
        for n, section in enumerate(filled):
            room = min(section.share, left) if within_share else left
            for entry in section.lines[taken[n] :]:
                if (size := _size(entry)) > room:
                    break
                taken[n], room, left = taken[n] + 1, room - size, left - size
    text = []
    for section, count in zip(filled, taken, strict=True):
        shown = [*section.lines[:count], *([section.if_cut] if section.if_cut and count < len(section.lines) else [])]
        text += [f"\n## {section.title}", *shown] if shown else []
    return "\n".join(text).lstrip("\n") + "\n"


def _size(text: str) -> int:
    return len(text.encode()) + 1


def _standing(config: Config, ledger: Ledger) -> Iterator[str]:
    known = account(ledger, keeps=0, largest=0)
    metric = config.metric
    target = "" if config.goal.target is None else f" The target is {number(config.goal.target)}."
    if known.metric != metric.name and target:
        target = f" The target for `{head_line(metric.name, 100)}` is {number(config.goal.target)}."
    yield f"{known.direction.capitalize()} `{head_line(known.metric, 100)}`.{target} Only a measured gain is kept."
    checkpoint, score = known.checkpoint[:12], number(account_text.comparable_score(known))
    yield f"The checkpoint {checkpoint} scores {score}; the baseline, {number(known.baseline_score)}."
    if known.tried:
        yield account_text.counts(known) + f" In all: {account_text.headline(known)}." * bool(known.kept)
    if known.deterministic:
        yield account_text.sureness(known)
    elif known.noise is None:
        yield "The noise and the smallest detectable gain are not known yet."
    else:
        yield f"The noise is {known.noise:.3g}; the smallest detectable gain is about {known.detectable or 0:.3g}."
    if known.evaluator_cost_usd:
        yield f"The evaluator has cost {dollars(known.evaluator_cost_usd)} so far."
    if metric.min_gain or metric.min_gain_ratio:
        yield f"A gain below {metric.margin(known.score or 0):.3g} does not count."
    yield from _wrapped(f"Editable: {', '.join(config.surface.editable)}. A change to any other file loses.")
    if config.surface.frozen:
        yield from _wrapped(f"Frozen: {', '.join(config.surface.frozen)}")
    for guard in (*config.guard, *(guard for tier in config.tier for guard in tier.guard)):
        names = ("min", "max", "min_ratio", "max_ratio", "equals")
        limits = [f"{name} {value}" for name in names if (value := getattr(guard, name)) is not None]
        yield head_line(f"Guard on {guard.metric}: {', '.join(limits + ['unchanged'] * guard.unchanged)}", 160)


def _goal(config: Config) -> Iterator[str]:
    """The start of the task, then the don'ts: a long task must not push them out."""
    goal = config.goal
    task = _wrapped(goal.task)
    yield from task[:2]
    yield POSTURES[goal.posture]
    for label, texts in (("Don't", goal.donts), ("Do", goal.dos), ("Hint", goal.hints)):
        for text in texts[:100]:
            yield from _wrapped(f"- {label}: {text}")
    if task[2:]:
        yield from ("The task goes on:", *task[2:])


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(trimmed(text[:MAX_BYTES]), 300, break_on_hyphens=False)


def _plateau(config: Config, rows: Sequence[Row]) -> Iterator[str]:
    stuck = itertools.takewhile(lambda row: row.decision != "keep" and not has_clear_lead(row), rows)
    losses = sum(row.decision == "discard" for row in stuck)
    if losses >= PLATEAU:
        yield f"The last {losses} ideas all lost. Change direction: {PUSHES[config.goal.posture]}."


def _recent(config: Config, ledger: Ledger, row: Row, undone: bool) -> str:
    outcome = "kept, then undone by a person" if undone else f"{row.decision}, {row.reason}"
    if row.score is not None and row.reason != "guard_failed":
        why = f"{number(row.score)} on {row.tier}" + (f", gain {gain_text(row.gain)}" if row.gain else "")
    else:
        why = head_line(row.summary, 200)
    said = typed(row, Proposed)
    lines = [why, *_beside_the_score(config, ledger, row)]
    lines += [f"Built on the row {said['parent_row']}."] if "parent_row" in said else []
    lines += [f"Hypothesis: {said['hypothesis']}"] if said.get("hypothesis") else []
    more = "".join(f"\n  {head_line(line, 200)}" for line in lines if line)
    return f"- {row.id} {outcome}: {head_line(row.description, 160)}{more}"


def _beside_the_score(config: Config, ledger: Ledger, row: Row) -> Iterator[str]:
    if ours := own_runs(row):
        theirs = ledger.earlier(row.series or "", row.checkpoint_tree or "")
        theirs = tuple(run for run in theirs if run.tier == ours[-1].tier)
        yield from item_changes(config, row, theirs, 5)
        yield last_position(ours[-1], theirs)
        if moved := moved_metrics(ours, theirs, row.metric):
            yield f"Also moved: {moved}"


def _feedback(config: Config, ledger: Ledger, state: State, rows: Sequence[Row]) -> Iterator[str]:
    """On the newest edit, on the checkpoint, then on earlier edits. A text is shown once."""
    inline = {tier.name for tier in config.inline}
    runs = [run for run in ledger.earlier(state.series, state.checkpoint.tree) if run.tier in inline]
    said = [(row.id, feedback_of(own_runs(row))) for row in rows[:RECENT]]
    said.insert(1, ("the checkpoint", feedback_of(runs)))
    seen = {""}
    for about, text in said:
        if text not in seen:
            seen.add(text)
            yield f"On {about}:\n    {head(textwrap.indent(trimmed(text), '    '), 850)}"


def _lessons(ledger: Ledger) -> list[str]:
    rows = ledger.notable("lesson", LESSONS)
    return [f"- {head_line(str(typed(row, Proposed)['lesson']), 300)}" for row in rows]


def _wins(ledger: Ledger, taken_out: Sequence[Row]) -> list[str]:
    """Kept and imported ones by turns, so that a cut leaves the largest of each."""
    gone = {row.description for row in taken_out}
    kept = [
        f"- {head_line(row.description, 100)} (gain {row.gain.estimate:+.3g})"
        for last in ledger.newest(1, "keep")
        for row in ledger.notable(f"keep {last.metric}", WINS)
        if row.gain and row.description not in gone
    ]
    imported = [
        f"- {head_line(row.description, 100)} (imported: {number(row.checkpoint_score)} -> {number(row.score)})"
        for row in ledger.notable("import", WINS)
    ]
    return [line for pair in itertools.zip_longest(kept, imported) for line in pair if line]


def _is_ruled_out(row: Row) -> bool:
    """A crash, a conflict, a stop or a close call says little about the idea."""
    may_gain = row.gain and row.gain.high > (row.detectable or 0)
    return row.reason == "guard_failed" or (row.reason == "no_gain" and not may_gain)


def _crash(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        for run in row.measurements:
            failed = run.failure in ("crash", "no_metric", "timeout", "build_failed", "check_failed")
            if failed and run.tree != row.checkpoint_tree:
                output = _quoted(run.stderr.strip() or run.stdout.strip() or run.cause, 780)
                yield f"{row.id} ({run.failure}): {head_line(row.description, 100)}\n{output}"
                return


def _quoted(text: str, most: int) -> str:
    """Indented, so that a program's output cannot pass for a part of the brief."""
    return "    " + tail(textwrap.indent(trimmed(text), "    "), most)


def _near_misses(git: Git, rows: Sequence[Row]) -> dict[str, str]:
    """Losers that looked better than the checkpoint, best first, each with the command that shows its change."""
    kept = {row.tree for row in rows if row.decision == "keep"}
    within: set[str | None] = set()  # the rows that a keep merged or built on
    for row in rows:
        if row.decision == "keep" or row.id in within:
            within |= {*(said := typed(row, Proposed)).get("members", ()), said.get("parent_row")}
    close = {
        row.tree: (row.gain.estimate, row)
        for row in reversed(rows)
        if row.reason in ("inconclusive", "no_gain") and row.gain and row.tree not in kept and row.id not in within
    }
    best = sorted((pair for pair in close.values() if pair[0] > 0), key=lambda pair: -pair[0])[:8]
    best = [pair for pair in best if not is_comment(git, pair[1])][:4]
    return {
        row.id: f"- {head_line(row.description, 120)} (gain {gain:+.3g}; git show {(row.candidate or '')[:12]})"
        for gain, row in best
    }


def is_comment(git: Git, row: Row) -> bool:
    saved = row.candidate and row.checkpoint and git.lookup(f"{row.candidate}^{{tree}}")
    return bool(saved) and changes_only_comments(git, row.checkpoint or "", row.candidate or "")


def _once(rows: Sequence[Row]) -> list[str]:
    """A line for each description, with how it ended."""
    ends: dict[str, str] = {}
    for row in rows:
        if row.reason not in SAYS_NOTHING:
            end = str(typed(row, Import).get("status") or row.reason or "taken out")
            if row.decision == "import" and row.score is not None:
                end += f", {number(row.score)}"
            ends.setdefault(head_line(row.description, 100), head_line(end, 40))
    return [f"- {description} ({end})" for description, end in ends.items() if description]


def _papers(config: Config, ledger: Ledger, notify: Callable[[str], None], on_plateau: bool) -> list[str]:
    papers = config.papers
    if papers is None or not (on_plateau or papers.when == "always"):
        return []
    from ratchet.research.papers import for_brief

    return [f"- {head_line(text, 450)}" for text in for_brief(config, ledger, notify)]

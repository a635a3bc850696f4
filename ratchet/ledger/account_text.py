"""The account in words, the same wherever it is shown."""

from collections.abc import Iterator

from ratchet.ledger.account import Account, Keep
from ratchet.rows.cost import dollars
from ratchet.text.amounts import counted, duration
from ratchet.text.percent import percent_text
from ratchet.text.seeds import ONE_SEED
from ratchet.text.summaries import gain_text, number, short_gain_text

SMOKE = (
    "`smoke` means kept on fewer than three seeds, so that keep's own gain is rough. "
    "`validated` says only that it passed every tier."
)


def percent(now: Account) -> str:
    """Empty where a percentage would mislead."""
    if now.unit == "%" or not now.kept:
        return ""
    return percent_text(now.total_gain, now.baseline_score, timing=now.timing)


def headline(now: Account) -> str:
    if not now.kept:
        return "Nothing is kept yet" if not now.removed else "No keep is left on the branch"
    return percent(now) or f"Gain {short_gain_text(now.total_gain)}"


def comparable_score(now: Account) -> float | None:
    """The checkpoint's. A timing is scaled to the machine's speed at the baseline, or a gain might read as a loss."""
    if not is_scaled(now) or now.baseline_score is None or now.total_gain is None:
        return now.score
    return now.baseline_score + now.total_gain.estimate * (1 if now.direction == "maximize" else -1)


def is_scaled(now: Account) -> bool:
    return bool(now.timing and now.noise and now.kept and not (now.fresh_seeds or now.accepted))


def scores(now: Account) -> str:
    moved = f" -> {number(comparable_score(now))}" * (now.checkpoint != now.baseline)
    better = "lower" if now.direction == "minimize" else "higher"
    return f"{now.metric} {number(now.baseline_score)}{moved} on tier {now.tier}; {better} is better"


def size(now: Account, value: float) -> str:
    """Of a noise or a gain: for a timing, in percent."""
    return f"{value / now.score:.1%}" if now.timing and now.score and now.score > 0 else f"{value:.3g}"


def counts(now: Account) -> str:
    text = f"Kept {now.kept:,} of {counted(sum(now.tried.values()), 'candidate')}"
    others = {
        "removed again": now.removed,
        "taken in upstream": now.taken,
        "kept before the total started again": now.earlier,
    }
    return "; ".join([text, *(f"{count:,} more {what}" for what, count in others.items() if count)]) + "."


def sureness(now: Account) -> str:
    gain = now.total_gain
    if now.deterministic:
        return "Every repeat gave the same score." if now.about_speed else ONE_SEED
    if not (now.kept and gain):
        return ""
    runs = "runs" if now.about_speed else "seeds"
    sure = "The 95% interval lies above zero." if gain.low > 0 else "The 95% interval reaches zero: this may be luck."
    if now.fresh_seeds:
        was = f" The campaign's own runs had said {short_gain_text(now.estimated_gain)}." * bool(now.estimated_gain)
        return f"{sure} `finalize` measured it on {now.fresh_seeds} fresh {runs}.{was}"
    smoke = " It is a smoke result: fewer than three seeds." * (now.smoke and not now.about_speed)
    return f"{sure} It rests on the {runs} that picked the keeps.{smoke}"


def warnings(now: Account) -> Iterator[str]:
    """What must stand beside the gain. None of it may reach a proposer, since held-out data picks nothing."""
    if (look := now.held_out) and look.outcome != "certified":
        verdict = "is not shown to hold" if look.outcome == "inconclusive" else "does not hold"
        whose = "The gain" if look.current else "An earlier checkpoint's gain"
        yield f"{whose} {verdict} on held-out data (`ratchet show {look.row}`)."
    if now.queued:
        yield f"{now.queued} waiting for the deferred tiers (`ratchet promote`), which may take a keep out again."


def notes(now: Account) -> Iterator[str]:
    """What else it takes to read the figures."""
    if (look := now.held_out) and look.outcome == "certified":
        yield "The gain holds on held-out data." if look.current else "An earlier checkpoint held on held-out data."
    if (review := now.review) and review.gain and not (review.same_files and now.fresh_seeds):
        yield (
            f"`finalize` wrote {counted(review.commits, 'commit')} to {review.branch}: {review.metric} "
            f"{number(review.before)} -> {number(review.after)} (gain {gain_text(review.gain)}) on tier {review.tier}."
        )
    if now.accepted:
        yield accepted(now)
    if rest := remainder(now):
        yield rest
    if now.follows_baseline:
        yield "All this counts from the newest baseline. Scores from before it are on a scale of their own."
    if now.imported:
        yield imported(now.imported)


def accepted(now: Account) -> str:
    moved = now.unjudged.estimate if now.unjudged else 0.0
    effect = f" That moved the score by {moved:+.4g}, which is {'not ' * (moved > 0)}in the total." * bool(moved)
    return f"{counted(now.accepted, 'change')} came in by `accept`, without being judged.{effect}"


def imported(by_status: dict[str, int]) -> str:
    each = ", ".join(f"{count:,} {status}" for status, count in by_status.items())
    return f"Imported, unverified and counted apart: {counted(sum(by_status.values()), 'row')} ({each})."


def cost(now: Account) -> str:
    spent = now.spent
    evaluator = [counted(spent.runs, "run"), duration(spent.evaluator_seconds)]
    evaluator += [dollars(now.evaluator_cost_usd)] * bool(now.evaluator_cost_usd)
    proposer = [duration(spent.proposer_seconds)] * (spent.proposer_seconds >= 1)
    proposer += [dollars(spent.proposer_usd)] * bool(spent.proposer_usd)
    proposer += [counted(spent.tokens, "token")] * bool(spent.tokens)
    parts = {"evaluator": evaluator, "proposer": proposer}
    return " ".join(f"The {who} has cost {', '.join(what)}." for who, what in parts.items() if what)


def keep_gain(keep: Keep) -> str:
    return keep.percent.partition(" (")[0] or (f"{keep.gain.estimate + 0.0:+.4g}" if keep.gain else "")


def next_command(now: Account) -> tuple[str, str]:
    """The command, and what it is for."""
    pick = "" if now.campaign == "default" else f" -c {now.campaign}"
    look = now.held_out
    if now.queued:
        return f"ratchet promote{pick}", "runs the deferred tiers"
    if not now.kept:
        return f'ratchet run{pick} -m "what you changed"', "judges an edit; `ratchet loop` has an agent make them"
    if look and look.current and look.outcome != "certified":
        return f"ratchet show {look.row}{pick}", "has the held-out scores"
    if not now.review:
        return f"ratchet finalize{pick}", "drops idle keeps and measures the total again"
    if now.can_certify and not look:
        return f"ratchet certify{pick}", "checks the gain on held-out data"
    return f"ratchet report {now.review.row}{pick}", f"writes the pull request for {now.review.branch}"


def remainder(now: Account) -> str:
    """Why the two scores and the total gain do not add up, where they do not."""
    if now.score is None or now.baseline_score is None or now.total_gain is None or now.checkpoint == now.baseline:
        return ""
    if is_scaled(now):
        return f"The score is scaled to the machine's speed at the baseline. Its own runs read {number(now.score)}."
    seen = (now.score - now.baseline_score) * (1 if now.direction == "maximize" else -1)
    rest = seen - now.total_gain.estimate - (max(now.unjudged.estimate, 0) if now.unjudged else 0)
    if abs(rest) <= max(0.01 * abs(seen), now.total_gain.high - now.total_gain.estimate):
        return ""
    causes = "shifts of the machine" + " or to noise" * bool(now.noise)
    return f"The scores differ by {seen:+.4g}, of which {rest:+.4g} is put down to {causes}."

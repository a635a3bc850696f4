"""How far a cheap tier is believed: it earns that by agreeing with the tier that decides."""

import math
from dataclasses import replace

from ratchet.config.schema import Tier
from ratchet.rules import parameters as p
from ratchet.rules.history import Memory, Record, draw
from ratchet.rules.trial import Audit


def trusted(record: Record) -> bool:
    return record.credit > p.DISTRUST


def audited(memory: Memory, tier: Tier, leaning: int) -> bool:
    """Whether this trial's candidate goes on even if the tier turns it away. Doubt makes that likelier.

    A clear loss puts the tier to the test. A tie does only if there are so many that it may be blind to the edits.
    """
    record = memory.of(tier).record
    doubt = 1 / (1 + math.exp(record.credit)) if leaning < 0 or record.ties >= p.TIES else 0.0
    return draw(memory, "audit") < max(p.AUDITS[0], p.AUDITS[1] * doubt)


def skipped(memory: Memory, tier: Tier) -> bool:
    return not trusted(memory.of(tier).record) and not tier.guard and draw(memory, "sample") >= p.SAMPLE


def compared(record: Record, said: int, found: int, won: bool, audit: bool) -> Record:
    """Note a candidate that the surrogate leant one way on, and that the deciding tier then measured."""
    return replace(
        record,
        credit=min(max(record.credit + p.CREDIT[said, found], -p.MOST_CREDIT), p.MOST_CREDIT),
        compared=record.compared + 1,
        agreed=record.agreed + ((said > 0) == won),
        audited=record.audited + audit,
        audit_wins=record.audit_wins + (audit and won),
    )


def audit_of(tier: Tier, record: Record, dear_seconds: float) -> Audit:
    return Audit(
        tier=tier.name,
        compared=record.compared,
        agreement=record.agreed / record.compared if record.compared else None,
        winners_lost=record.turned_away * record.audit_wins / max(record.audited, 1),
        seconds_saved=record.turned_away * dear_seconds - record.seconds,
        trusted=trusted(record),
    )

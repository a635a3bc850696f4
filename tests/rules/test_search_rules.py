from random import Random

from ratchet.rules.batches import FirstRun, Lead, Part, batch_size, split
from ratchet.rules.lineages import PLATEAU, Start, is_side_turn, pick
from ratchet.rules.near_misses import due


def test_halving_accounts_for_each_edit_once_and_finds_a_lone_gain():
    random = Random(0)
    for _ in range(300):
        effects = [random.choice((0, 0, 0, 30, -30, None)) for _ in range(random.randint(2, 8))]
        parts, alone, others = [Part(tuple(range(len(effects))))], [], []
        while parts:
            part = parts.pop()
            own = [effects[edit] for edit in part.edits]
            alone += part.edits * (len(own) == 1)
            for follows in split(part, None if None in own else Lead(sum(own), 1.0)):
                parts += follows.parts
                others += follows.lost + follows.unknown
        assert sorted(alone + others) == list(range(len(effects)))
        if set(effects) == {0, 30}:
            assert {edit for edit, effect in enumerate(effects) if effect} <= set(alone)


def test_a_slim_lead_is_shared_out_and_not_halved():
    (slim, _), (none, _) = (split(Part((1, 2, 3, 4)), Lead(gain, 1.0)) for gain in (6.0, 1.0))
    assert slim.lost == none.lost == (1, 2, 3, 4) and not slim.parts and slim.share > 0 and not none.share


def test_an_edit_whose_lead_was_inferred_waits_unless_it_is_large():
    (_, modest), (_, large) = (split(Part(("a",), ("b",), Lead(gain, 1.0)), Lead(0.0, 1.0)) for gain in (11.0, 20.0))
    assert (modest.lost, modest.parts, large.lost, large.parts[0].edits) == (("b",), (), (), ("b",))
    assert due([("b", modest.share)]) == [] and due([("b", modest.share)], last=True) == ["b"]
    assert due([("c", 1.0)], last=True) == []


def test_the_size_follows_the_effects_and_the_price_of_a_proposal():
    def history(*leads):
        return [FirstRun(1, Lead(lead, 1.0)) for lead in leads] * 3

    rare = history(20, -8, *[0] * 18)
    assert batch_size(rare, 0.02) >= 4
    assert batch_size(rare, 1.0) == batch_size(rare, 0.02, alone=0.1) == batch_size([], 0.0) == 1
    assert batch_size(history(20, -20, -20) * 6, 0.1) == 1


def test_side_turns_keep_to_their_share_and_follow_a_lineage_that_climbs():
    side = 0
    for turns in range(PLATEAU + 100):
        side += is_side_turn(turns, side, 0.25)
        assert side == 0 or turns >= PLATEAU
    assert side == 25
    starts = [Start("k", "earlier_keep", 0), Start("n", "near_miss", 1), Start("b", "bold_loss", 9)]
    assert [pick(starts, ["x"] * n).row for n in range(3)] == ["b", "n", "k"]
    starts.append(Start("c", "bold_loss", -5, climbed=True))
    assert pick(starts, ["b"]).row == "c" and pick(starts, ["c"] * 3).row == "b"

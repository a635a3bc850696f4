"""A loop with proposals to spare: ratchet's own batching, as `loop --ahead` drives it."""

from collections import deque

from benchmarks.arena.driver import Player
from benchmarks.arena.world import CRASH_COST, PROPOSAL, SURROGATE_COST, Campaign, Tree
from ratchet.rules.batches import FirstRun, Lead, Part, batch_size, lead_of, split
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.near_misses import with_near_miss
from ratchet.rules.trial import RunRequest, Trial

LAST_RUNS = 5  # A loop tests the near misses that are left when it ends. Here that must fit in the budget.


def ratchet_batches(campaign: Campaign) -> None:
    player, proposals = Player(campaign), campaign.proposals(crashing=True)
    history: list[FirstRun] = []
    waiting: deque[Tree] = deque()
    parts: deque[Part[Tree]] = deque()
    alone = SURROGATE_COST if campaign.has_surrogate else 1.0
    while True:
        if fresh := not parts:
            size = batch_size(history, PROPOSAL, alone)
            parts.append(Part(tuple(waiting.popleft() if waiting else next(proposals) for _ in range(size))))
        lead = _run(player, part := parts.popleft())
        history += [FirstRun(len(part.edits), lead)] * fresh
        for follows in split(part, lead):
            parts += follows.parts
            waiting += follows.unknown
            for tree in follows.lost if follows.share else ():
                player.trees[tree.name] = tree
                player.series.memory = with_near_miss(player.series.memory, tree.name, follows.share)
        player.follow_up(last=campaign.budget - campaign.spent < LAST_RUNS)


def _run(player: Player, part: Part[Tree]) -> Lead | None:
    series, tree = player.series, player.campaign.merged(part.edits)
    if tree.crashes:
        player.campaign.spend(CRASH_COST)
        return None
    if len(part.edits) == 1:
        verdict = player.judge(tree)
        return verdict.gain and Lead(verdict.gain.estimate, verdict.noise)
    tier, player.trees[tree.name] = series.config.final, tree
    run = player.measure(RunRequest(tree.name, tier, FIRST_SEED))
    earlier = series.earlier(series.checkpoint)
    trial = Trial((tier,), tree.name, series.checkpoint, series.baseline, earlier, (run,))
    return lead_of(series.config, series.memory, trial, tier)

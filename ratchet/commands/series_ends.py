"""What `sync`, `accept` and `resume` share: pin another tree's evaluator, and measure the total's ends under it."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ratchet.campaign import Campaign
from ratchet.checkout import journal
from ratchet.checkout.files import Checkout
from ratchet.checkout.journal import Journal
from ratchet.checkout.workspace import Workspace
from ratchet.commands.baseline import admit, pin_of, refuse_bad_data, refuse_missing_guards, with_marks
from ratchet.config.load import parse_config, read_config
from ratchet.config.schema import Config, Tier
from ratchet.decision.candidate import Candidate, capture
from ratchet.decision.record import write_rows_and_move
from ratchet.decision.remeasure import measure_in_turn
from ratchet.decision.retries import CheckpointError, measure_sound_tree
from ratchet.decision.stack import StackStep
from ratchet.errors import ConfigError, GitError, RatchetError, named
from ratchet.executors.in_place import InPlaceExecutor
from ratchet.git.repository import Git
from ratchet.git.values import Head
from ratchet.ledger.ledger import Ledger, Pinned
from ratchet.ledger.replay import PinnedConfig, Revision, State
from ratchet.measure.evaluator import Watch
from ratchet.measure.fingerprints import digest
from ratchet.rows.details import Before, Carried, Standing
from ratchet.rows.row import Gain, Measurement, Row
from ratchet.rules.comparison import compare
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.trial import RunRequest
from ratchet.text.summaries import number

SEEDS = 3


def refuse_agent(command: str) -> None:
    if "RATCHET_BRIEF" in os.environ:
        raise RatchetError(f"`ratchet {command}` changes the campaign on a person's word, so no agent may run it.")


def snapshot(campaign: Campaign, description: str) -> Candidate:
    """Save the checkout, as a change of HEAD wherever that is."""
    head = campaign.head()
    here = Revision(head.commit, campaign.git.tree(head.commit))
    found = capture(campaign, description, workspace=campaign.workspace, checkpoint=here, save=False)
    campaign.save(found.commit, campaign.state.checkpoint.commit, *found.also_saved)
    return found


class SeriesEnds:
    """Runs under one evaluator, of which none is made twice. `before` is the ledger whose series goes on."""

    def __init__(
        self, campaign: Campaign, before: Ledger, executor: InPlaceExecutor, fingerprints: dict[str, str]
    ) -> None:
        assert before.state and before.pin
        self.campaign, self.executor, self.fingerprints = campaign, executor, fingerprints
        self.runs: list[Measurement] = []
        self.state, self._old_config = before.state, before.pin.config
        self.known = before.summary()
        self.same_evaluator = fingerprints == self.state.fingerprints
        exact = self.known.deterministic and self.same_evaluator
        self.seeds = 1 if self.config.verdict.deterministic else 2 if exact else SEEDS

    @property
    def pin(self) -> PinnedConfig:
        return self.executor.workspace.pin  # the first runs complete it

    @property
    def config(self) -> Config:
        return self.pin.config

    @property
    def tier(self) -> Tier:
        return next(tier for tier in reversed(self.config.inline) if tier.role == "score")

    @property
    def fingerprint(self) -> str:
        return self.executor.fingerprint

    def measure(self, request: RunRequest, watch: Watch | None = None) -> Measurement:
        wanted = request.tree, request.tier.name, request.seed
        for run in self.runs:
            if (run.tree, run.tier, run.seed) == wanted and not run.borrowed:
                return run
        self.runs.append(measure_sound_tree(self.executor.measure, request))
        return self.runs[-1]

    def paired(self, trees: Sequence[str], tier: Tier, seeds: int) -> list[Measurement]:
        """Up to the first failure."""
        return measure_in_turn(self, tier, trees, range(FIRST_SEED, FIRST_SEED + seeds))

    def failure(self, trees: Sequence[str], checks: Sequence[Tier] = ()) -> Measurement | None:
        """Score the trees, once they have passed those of these tiers that are checks."""
        gates = (self.measure(RunRequest(tree, t, FIRST_SEED)) for tree in trees for t in checks if t.role == "check")
        failed = next((run for run in gates if run.failure), None)
        return failed or next((run for run in self.paired(trees, self.tier, self.seeds) if run.failure), None)

    def require(self, name: str, trees: Sequence[str], checks: Sequence[Tier] = ()) -> None:
        if failed := self.failure(trees, checks):
            raise CheckpointError(name, failed)
        refuse_missing_guards(self.config, [run for run in self.runs if run.tree in trees and not run.failure])

    def scores(self, old: str, new: str) -> tuple[float, float, Gain]:
        runs = [run for run in self.runs if run.tier == self.tier.name and not run.borrowed]
        found = compare(runs, old, new, self.config.sign_of(self.tier))
        return found.before, found.after, found.gain

    def score(self, tree: str) -> float:
        return self.scores(tree, tree)[0]

    def fresh_noise(self, start: str) -> bool:
        """A new test leaves the noise as it was. Another metric, command or scale does not."""
        old, new, before, after = self._old_config, self.config, self.known.baseline_score, self.score(start)
        rescaled = before is not None and not abs(before) / 2 <= abs(after) <= abs(before) * 2
        commands = [[(t.name, t.metric, t.command) for t in c.tier if t.role != "check"] for c in (old, new)]
        return not self.same_evaluator and (
            rescaled or old.metric.name != new.metric.name or commands[0] != commands[1]
        )

    def row(self, event: str, baseline: Revision, tip: Revision, steps: Sequence[StackStep], **fields: Any) -> Row:
        """The row from which the series goes on. Its summary ends with the total."""
        accepted = [(step.old, step.new) for step in steps if step.accepted]
        self.require("The checkpoint", [baseline.tree, *(tree for pair in accepted for tree in pair), tip.tree])
        gains = [self.scores(*pair)[2] for pair in accepted]
        moved, half = sum(gain.estimate for gain in gains), math.hypot(*(gain.high - gain.estimate for gain in gains))
        unjudged = Gain(moved, moved - half, moved + half) if moved or half else None
        start, score = self.score(baseline.tree), self.score(tip.tree)
        details = Carried(
            standing=standing_of(replace(self.state, baseline=baseline, unjudged=unjudged)),
            commit_tree=tip.tree,
            validated=[tip.commit, tip.tree],
            start_score=start,
            fresh_noise=self.fresh_noise(baseline.tree),
        )
        if event != "resume":
            old, git = self.state, self.campaign.git
            details["before"] = Before(
                standing=standing_of(old),
                fingerprints=old.fingerprints,
                validated=[old.validated.commit, old.validated.tree],
                redo=old.redo,
                pin=git.tree(self.campaign.ledger.ref),
            )
        metric = self.config.metric_of(self.tier)
        total = f"{metric} {number(start)}" + f" -> {number(score)}" * (baseline.tree != tip.tree)
        total += f", of which accepted edits made {moved:+.4g}" * bool(moved)
        fields["summary"] += f" The campaign stands at {total}."
        fields["details"] = {**details, **fields.get("details", {})}
        known = {"commit": tip.commit, "tree": tip.tree, "score": score, "measurements": tuple(self.runs)}
        return self.new_row(event, **known | fields)

    def new_row(self, event: str, **fields: Any) -> Row:
        config, tier = self.config, self.tier
        known = {"series": self.state.series, "fingerprints": self.fingerprints, "tier": tier.name}
        known |= {"metric": config.metric_of(tier), "direction": config.direction_of(tier)}
        return self.campaign.row(event, pin=self.pin, **known | fields)

    def record(self, rows: Sequence[Row], head: Head, target: Revision, earlier: Sequence[Pinned] = ()) -> None:
        """The branch goes to the target's commit and the files to its tree, all of it or nothing."""
        workspace = self.executor.workspace
        workspace.ownership.user_files.baseline = workspace.ownership.user_stamps()
        workspace.adopt_draft()
        write_rows_and_move(self.campaign, workspace, [*earlier, (self.pin, rows)], head, target)


def standing_of(state: State) -> Standing:
    gain = state.unjudged
    return Standing(
        branch=state.branch,
        baseline=[state.baseline.commit, state.baseline.tree],
        unjudged=[gain.estimate, gain.low, gain.high] if gain else None,
    )


@contextmanager
def measuring(campaign: Campaign, before: Ledger, tree: str, home: str, files: Iterable[str]) -> Iterator[SeriesEnds]:
    """Take the config and the frozen files of `tree`. Afterwards, even after a kill, the files are `home` again.

    `files` is as for `pin_of`.
    """
    config, config_id = _config_in(campaign.git, campaign.config_path, tree)
    if before.state and before.pin and before.state.fingerprints["config"] == config_id:
        config = before.pin.config  # with the units and sources that its baseline found
    git, is_new_here = campaign.git, campaign.ledger.state is None
    added = (path for path, old, _ in git.diff(home, tree) if old.absent)
    if in_the_way := [path for path in added if (git.root / path).is_file()]:  # git would overwrite an ignored one
        raise GitError(f"Your untracked {named(in_the_way)} would be overwritten. Move it away, and try again.")
    campaign.folder.mkdir(parents=True, exist_ok=True)
    checkout = Checkout(git, campaign.folder)
    checkout.set_index_tree(home)
    journal.write_to(campaign.folder, Journal(tree, home))
    checkout.move(tree)
    workspace = Workspace(git, campaign.folder, with_marks(git, pin_of(git, config, files), tree), draft=True)
    changed = admit(workspace, Revision("", tree))
    if workspace.prepare():
        changed = workspace.find_changes()
    fingerprints = {"config": config_id, **changed.fingerprints}
    if before.state and fingerprints != before.state.fingerprints:
        refuse_bad_data(workspace)
    workspace.ownership.note_baseline()
    campaign.forget_workspace()
    with InPlaceExecutor(
        workspace, fingerprints, show_progress=campaign.show_progress, is_baseline=True, probing=is_new_here, then=home
    ) as executor:
        yield SeriesEnds(campaign, before, executor, fingerprints)


def _config_in(git: Git, path: str, tree: str) -> tuple[Config, str]:
    if blob := git.lookup(f"{tree}:{path}"):
        return parse_config(git.read(blob), path), blob
    if not git.index.ignores(path):
        raise ConfigError(f"That would leave the campaign without its config, {path}. Put the file back.")
    return read_config(git.root / path), digest((git.root / path).read_bytes())

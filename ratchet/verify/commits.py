"""Check a range of commits against what they claim. A clone of the branch is enough; rows add to it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from ratchet.campaign import Campaign
from ratchet.commands.share import ledgers
from ratchet.config.load import parse_config
from ratchet.config.schema import Config
from ratchet.decision.regions import marked_files, outside_marks
from ratchet.decision.stack import ACCEPTED
from ratchet.errors import ConfigError, GitError, InputError, named
from ratchet.git.repository import Git
from ratchet.git.values import Commit
from ratchet.measure.fingerprints import digest
from ratchet.rows.details import Carried, Promote, Undo, typed
from ratchet.rows.row import Row
from ratchet.rules.surfaces import CONFIG_FOLDER, Surfaces, surfaces_of, with_new_tests
from ratchet.text.summaries import gain_text, number
from ratchet.value_type import value_type
from ratchet.verify.claims import Claim, claim_of, differing

_SKILL = re.compile(r"\.\w+/skills/ratchet/SKILL\.md")


@value_type()
class Checked:
    commit: str
    subject: str
    kind: Literal["keep", "accepted", "set-up", "unrecorded"]
    problems: list[str]
    note: str = ""
    claim: Claim | None = None
    row_seen: bool = False  # whether this clone has its row to compare with
    unmeasured: tuple[str, ...] = ()  # what a set-up or accepted commit changes, besides the files that `init` writes


class KnownRows(NamedTuple):
    rows: dict[str, Row]
    own_series: set[str]  # this clone has every row of these
    taken_back: dict[str, str]  # the id of a keep, and of the row that took it back


def commits_in(git: Git, span: str) -> list[Commit]:
    """`BASE..HEAD`; either end may be left out for HEAD, and a lone revision is the base."""
    base, _, head = span.replace("...", "..").partition("..")
    base, head = git.resolve(base or "HEAD"), git.resolve(head or "HEAD")
    found = git.history.commits(head, base)
    if not found and base != head:
        raise InputError(f"{span} holds no commits, because its head comes before its base. Write it as BASE..HEAD.")
    if any(not commit.parents for commit in found):
        raise GitError(
            f"The history of {span} does not lead back to its base. In a shallow clone, run `git fetch --unshallow`."
        )
    return found


class Verifier:
    def __init__(self, git: Git) -> None:
        self.git = git
        self._known = cache(self._records)
        self._configs = cache(self._config)

    def check(self, span: str) -> list[Checked]:
        found = commits_in(self.git, span)
        by_id = {commit.id: commit for commit in found}
        keeps = {commit.id: checked for commit in found if (checked := self._keep(commit, by_id))}
        keeps |= {checked.commit: checked for checked in self._against_each_other(list(keeps.values()))}
        sound = [checked.claim for checked in keeps.values() if checked.claim]
        starts = {claim.baseline for claim in sound}
        if len(keeps) < len(found):
            starts |= {row.commit or "" for row in self.rows().values() if row.decision == "baseline"}
            synced = (typed(row, Carried).get("standing") for row in self.rows().values() if row.decision == "sync")
            starts |= {standing["baseline"][0] for standing in synced if standing}
        for commit in reversed(found):  # a baseline measures all that came before it
            if commit.id in starts:
                starts.update(commit.parents)
        for commit in found:  # a colleague's commits, which were accepted as they are
            if commit.parents[1:] and commit.id in keeps and keeps[commit.id].kind == "accepted":
                for one in self.git.history.commits(commit.parents[1], commit.parents[0]):
                    keeps.setdefault(one.id, Checked(one.id, one.subject, "accepted", [], f"see {commit.id[:12]}"))
        return [keeps.get(commit.id) or self._other(commit, commit.id in starts, sound) for commit in found]

    def config(self, claim: Claim) -> tuple[Config, Surfaces]:
        """As it is in the keep's parent: an accepted change may have replaced the baseline's."""
        path = f"{CONFIG_FOLDER}/{claim.campaign}.toml"
        blob = self.git.lookup(f"{claim.checkpoint}:{path}") or self.git.lookup(f"{claim.baseline}:{path}")
        return self._configs(blob, path, claim.fingerprints.get("config"))

    def rows(self) -> dict[str, Row]:
        """Of every campaign, this clone's own and the fetched ones."""
        names = {ref.split("/")[2] for ref in self.git.refs("refs/ratchet")}
        return {row_id: row for name in names for row_id, row in self._known(name).rows.items()}

    def _keep(self, commit: Commit, known: dict[str, Commit]) -> Checked | None:
        try:
            if (claim := claim_of(commit)) is None:
                return None
            if claim.reason == ACCEPTED:
                return self._accepted(commit)
            parent = known.get(commit.parents[0]) or self.git.history.commit(commit.parents[0])
            problems = [*_against_history(commit, claim, parent), *_against_message(commit, claim)]
            problems += [*self._against_surface(commit, claim), *self._against_row(commit, claim)]
        except (ValueError, ConfigError) as error:
            return Checked(commit.id, commit.subject, "keep", [str(error)])
        seen = claim.row in self._known(claim.campaign).rows
        return Checked(commit.id, commit.subject, "keep", problems, claim=claim, row_seen=seen)

    def _accepted(self, commit: Commit) -> Checked:
        """It claims nothing, so there is nothing to check, and no gain is measured across it."""
        paths = [change.path for change in self.git.diff(commit.parents[0], commit.id)]
        note = f"not judged, but accepted on a person's word, so review it yourself: {named(paths, 20) or 'no change'}"
        return Checked(commit.id, commit.subject, "accepted", [], note, unmeasured=tuple(paths))

    def _other(self, commit: Commit, before_a_baseline: bool, claims: list[Claim]) -> Checked:
        changes = self.git.diff(commit.parents[0], commit.id)
        paths = [change.path for change in changes]
        own = [path for path, old, _ in changes if not (old.absent and (_is_config(path) or _SKILL.fullmatch(path)))]
        if not (before_a_baseline or (any(map(_is_config, paths)) and not own)):
            return Checked(commit.id, commit.subject, "unrecorded", [_why_unrecorded(commit, paths)])
        note = f"not measured against its parent, so review it yourself: {named(paths) or 'no change'}"
        surfaces = {self.config(claim)[1] for claim in claims}
        roles = {path: {one.role(path) for one in surfaces} for path in own}
        if judging := [path for path in own if _is_config(path) or "frozen" in roles[path]]:
            note += f". It changes how candidates are judged ({named(judging)}), so a new baseline follows"
        if edited := [path for path in own if "editable" in roles[path]]:
            note += f". It changes the editable surface by hand ({named(edited)}), and no gain here covers that"
        return Checked(commit.id, commit.subject, "set-up", [], note, unmeasured=tuple(own))

    def _against_each_other(self, keeps: list[Checked]) -> Iterator[Checked]:
        """What only shows across keeps: a row that is claimed twice, and the seam between two series."""
        claims = [(one, one.claim) for one in keeps if one.claim]
        accepted = {one.commit for one in keeps if one.kind == "accepted"}
        owners = {claim.row: one.commit for one, claim in reversed(claims)}
        for (earlier, old), (one, new) in pairwise(claims):
            problems, note = list(one.problems), ""
            if owners[new.row] != one.commit:
                problems.append(f"its row {new.row} belongs to the commit {owners[new.row][:12]}")
            if old.series == new.series and new.baseline in (*accepted, earlier.commit):
                note = "the total starts again below it"
            elif (old.series, old.baseline) != (new.series, new.baseline):
                changed = differing(old.fingerprints, new.fingerprints)
                note = "it follows a new baseline" + f", with other hashes ({named(changed)})" * bool(changed)
                note += f", in the campaign {new.campaign}" * (old.campaign != new.campaign)
                role = self.config(new)[1].role
                frozen = [c.path for c in self.git.diff(earlier.commit, one.commit) if role(c.path) == "frozen"]
                if old.series == new.series:
                    problems.append(f"its series began at {old.baseline[:12]}, not at {new.baseline[:12]}")
                elif frozen and not changed:
                    problems.append(f"it claims the evaluator of the keep before it, but {named(frozen)} changed")
            yield replace(one, problems=problems, note=note)

    def _against_surface(self, commit: Commit, claim: Claim) -> Iterator[str]:
        config, surfaces = self.config(claim)
        changes = self.git.diff(commit.parents[0], commit.id)
        paths = [change.path for change in changes]
        if beyond := outside_marks(self.git, changes, marked_files(self.git, commit.parents[0], paths)):
            yield f"it changes {named(beyond)} outside the EVOLVE-BLOCK marks"
        surfaces = with_new_tests(surfaces, config, (path for path, old, _ in changes if not old.absent))
        if outside := [path for path in paths if surfaces.role(path) != "editable"]:
            yield f"it changes {named(outside)}, outside the editable surface"

    def _against_row(self, commit: Commit, claim: Claim) -> Iterator[str]:
        records = self._known(claim.campaign)
        if (row := records.rows.get(claim.row)) is None:
            if claim.series in records.own_series:
                yield f"the ledger has no row {claim.row}"
        elif row.decision != "keep" and row.reason != "rebuilt":
            yield f"the row {row.id} is a {row.decision}, not a keep"
        elif row.id in records.taken_back:
            yield f"the keep {row.id} was taken back in the row {records.taken_back[row.id]}"
        else:
            agreement = {
                "tree": row.tree == commit.tree,
                "checkpoint": (row.checkpoint, row.series) == (claim.checkpoint, claim.series),
                "fingerprints": row.fingerprints == claim.fingerprints,
                "scores": (row.checkpoint_score, row.score, row.gain) == (claim.before, claim.after, claim.gain),
            }
            if others := [name for name, agrees in agreement.items() if not agrees]:
                yield f"it differs from the row {row.id} in its {' and '.join(others)}"

    def _config(self, blob: str, path: str, fingerprint: str | None) -> tuple[Config, Surfaces]:
        if found := blob:
            content = self.git.read(found)
        elif (self.git.root / path).is_file():  # a config that git ignores
            found = digest(content := (self.git.root / path).read_bytes())
        else:
            raise ValueError(f"{path} is not in its history, so its surface cannot be checked")
        if found != fingerprint:
            raise ValueError(f"{path} is not the config that it was measured under")
        return (config := parse_config(content, path)), surfaces_of(config)

    def _records(self, name: str) -> KnownRows:
        campaign, records = Campaign(self.git, name), KnownRows({}, set(), {})
        for ledger in ledgers(campaign.ledger):
            for row in ledger.rows():
                records.rows.setdefault(row.id, row)
                if row.decision == "baseline" and ledger is campaign.ledger:
                    records.own_series.add(row.id)
                if row.git_action == "rewound":
                    for keep in typed(row, Promote).get("keeps") or [typed(row, Undo).get("undone", "")]:
                        records.taken_back[keep] = row.id
        return records


def _why_unrecorded(commit: Commit, paths: list[str]) -> str:
    changes = f"it changes {named(paths) or 'nothing'}"
    if len(commit.parents) > 1:
        sides = " or ".join(parent[:12] for parent in commit.parents)
        return f"it is a merge, which nothing has measured ({changes}); end the range at the keeps' side, {sides}"
    if re.search(r"^\s*Ratchet-Tree: ", commit.message, re.MULTILINE):
        return f"it is no recorded keep: it is a squash of keeps, or has text below their trailers ({changes})"
    return f"it is no recorded keep, and no baseline follows it ({changes})"


def _against_history(commit: Commit, claim: Claim, parent: Commit) -> Iterator[str]:
    if commit.tree != claim.tree:
        yield f"its files are not the ones that were measured (tree {commit.tree[:12]}, measured {claim.tree[:12]})"
    if commit.parents != (claim.checkpoint,):
        yield f"it was measured on top of {claim.checkpoint[:12]}, which is not its one parent"
    elif parent.id != claim.baseline:
        before = None
        with contextlib.suppress(ValueError):
            before = claim_of(parent)
        if before is None or (before.series, before.baseline) != (claim.series, claim.baseline):
            yield "its parent is neither its baseline nor a keep of the same series"
        elif changed := differing(before.fingerprints, claim.fingerprints):
            yield f"it was measured with another evaluator or other data than its parent ({named(changed)})"


def _against_message(commit: Commit, claim: Claim) -> Iterator[str]:
    gain = f" (gain {gain_text(claim.gain)})" if claim.gain else ""
    # The paragraph before the trailers, since a description may say anything.
    said = commit.message.strip().rpartition("\n\n")[0].rpartition("\n\n")[2]
    if claim.after is not None and f" {number(claim.before)} -> {number(claim.after)}{gain} on tier " not in said:
        yield "the scores in its message are not the ones in its trailers"
    if claim.reason == "improved" and (claim.gain is None or claim.gain.estimate <= 0):
        yield "it claims to be an improvement, but its trailers show no gain"


def _is_config(path: str) -> bool:
    return path.rpartition("/")[0] == CONFIG_FOLDER and path.endswith(".toml")

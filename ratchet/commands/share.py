"""Push and fetch rows with git. What travels is a copy of the ledger with no code, no output and no secret in it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from ratchet import codec
from ratchet.campaign import Campaign
from ratchet.errors import GitError, named
from ratchet.git.repository import Git
from ratchet.git.values import Move
from ratchet.held_out.scores import unsealed
from ratchet.ledger.ledger import Ledger, parse_row, stored
from ratchet.ledger.public_rows import secrets_of, without_secrets
from ratchet.rows.details import Carried, Promote
from ratchet.rows.row import Row
from ratchet.text.secrets import Secrets

# An agent's own words and a failed call's output may quote its edit, so only these details of a discard travel.
_HARMLESS = {"cost_usd", "tokens", "agent_seconds", *Promote.__annotations__, *Carried.__annotations__}


class SharedLedger(Ledger):
    """One clone's shared rows, for reading and citing. They are no part of this clone's own state."""

    def __init__(self, ours: Ledger, ref: str) -> None:
        folder = ours.folder / "shared" / ref.rpartition("/")[2]
        super().__init__(ours.git, ours.name, folder)
        self.ref, self.path = ref, folder / "results.jsonl"
        self.refresh()


def ledgers(ledger: Ledger) -> Iterator[Ledger]:
    """This clone's own ledger if it has rows, then the fetched ones, the newest first."""
    if len(ledger):
        yield ledger
    refs = ledger.git.refs(_prefix(ledger.name), newest_first=True)
    yield from (SharedLedger(ledger, ref) for ref in refs)


def push(campaign: Campaign, remote: str) -> tuple[str, int]:
    """Return the ref and how many rows it holds. Each clone has a ref of its own, so pushes never collide."""
    git, _ = campaign.git, campaign.state
    ref = _prefix(campaign.name) + campaign.ledger.clone
    old, secrets = git.refs(ref).get(ref, ""), secrets_of(git)
    there = _tips_at(git, campaign.name, remote, campaign.ledger.clone + "*").get(ref, "")
    base = old if old and (not there or git.history.is_ancestor(there, old)) else there
    earlier, own = list(stored(git, base)) if base else [], list(stored(git, campaign.ledger.ref))
    shared = {_id_of(line) for _, line in earlier}
    if others := shared - {_id_of(line) for _, line in own}:
        raise GitError(
            f"A copy of this clone has shared rows that are not here ({named(sorted(others))}). "
            "Join them with `ratchet resume`, then push again."
        )
    # What an earlier push let through must not reach another remote, nor stay on this one.
    if leaked := _hold_secrets(git, earlier, secrets):
        campaign.notify("Rows that were shared before hold a secret, so they are replaced. Change that secret.")
    tip, new = ("", own) if leaked else (base, [(pin, line) for pin, line in own if _id_of(line) not in shared])
    for pin, group in groupby(new, key=lambda pair: pair[0]):
        rows = [without_secrets(_fit_to_share(unsealed(git, parse_row(line))), secrets) for _, line in group]
        message = b"".join(codec.encode(row) + b"\n" for row in rows)
        tip = git.commit(_public_pin(git, pin, secrets), [tip] if tip else [], message)
    git.remotes.push(remote, ref, tip, replacing=there if leaked else "")
    git.move([Move(ref, tip, old)])
    return ref, len(own)


def fetch(ledger: Ledger, remote: str) -> dict[str, int]:
    """Return how many rows each shared ref holds now. A rewrite may take secrets out, but no row or result."""
    git, here = ledger.git, ledger.git.refs(_prefix(ledger.name))
    for ref, tip in _tips_at(git, ledger.name, remote, "*").items():
        old = here.get(ref, "")
        if old and git.history.is_ancestor(tip, old):
            continue
        if old and not git.history.is_ancestor(old, tip) and not _results(git, old) <= _results(git, tip):
            raise GitError(
                f"The rows of {ref} were rewritten on {remote}, and some of those fetched before are gone or changed. "
                f"If you trust that, run `git update-ref -d {ref}` and fetch again."
            )
        git.move([Move(ref, tip, old)])
    return {one.ref: len(one) for one in ledgers(ledger) if one is not ledger}


def _tips_at(git: Git, name: str, remote: str, pattern: str) -> dict[str, str]:
    """Fetch the commits of the remote's shared refs, and move none of ours."""
    prefix, passing = _prefix(name), f"refs/ratchet-local/{name}/at-remote/"

    def take() -> dict[str, str]:
        for ref in (found := git.refs(passing)):
            git.delete_ref(ref)
        return {prefix + ref.removeprefix(passing): tip for ref, tip in found.items()}

    take()  # what a kill left
    git.remotes.fetch(remote, prefix + pattern, into=passing + pattern)
    return take()


def _id_of(line: bytes) -> str:
    return str(codec.decode(line)["id"])


def _results(git: Git, tip: str) -> set[tuple[object, ...]]:
    rows = (parse_row(line, fetched=True) for _, line in stored(git, tip))
    return {(row.id, row.decision, row.reason, row.tree, row.commit, row.score, row.gain) for row in rows}


def _prefix(name: str) -> str:
    return f"refs/ratchet/{name}/shared/"


def _public_pin(git: Git, tree: str, secrets: Secrets) -> str:
    """A command in the config may have a key in it."""
    pin = codec.decode(git.read(f"{tree}:pin.json"))
    return tree if (public := secrets.remove_in(pin)) == pin else git.make_tree({"pin.json": codec.encode(public)})


def _hold_secrets(git: Git, lines: list[tuple[str, bytes]], secrets: Secrets) -> bool:
    for row in (parse_row(line) for _, line in lines):
        output = [text for run in row.measurements for text in (run.stdout, run.stderr, run.feedback)]
        if without_secrets(row, secrets) != row or secrets.remove_in(output) != output:
            return True
    return any(_public_pin(git, pin, secrets) != pin for pin in {pin for pin, _ in lines})


def _fit_to_share(row: Row) -> Row:
    """No run's output is shared: it may hold anything, and a traceback quotes the code that raised it."""
    runs = [replace(run, stdout="", stderr="", feedback="", cause="") for run in row.measurements]
    row = replace(row, measurements=tuple(runs))
    if row.decision in ("baseline", "import", "keep", "certify", "look", "finalize", "sync"):
        return replace(row, details={key: value for key, value in row.details.items() if key != "notes"})
    failed = row.score is None or any(run.failure for run in runs)
    details = {key: value for key, value in row.details.items() if key in _HARMLESS}
    return replace(row, summary="" if failed else row.summary, details=details)

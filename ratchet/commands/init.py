"""Set a campaign up: write its config, commit it on a branch of its own, and take the baseline."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from ratchet.campaign import Campaign
from ratchet.commands.baseline import baseline, refuse_wrong_branch
from ratchet.config.base import Command
from ratchet.config.load import config_from
from ratchet.decision.retries import CheckpointError
from ratchet.errors import ConfigError, GitError, RatchetError, named
from ratchet.git.repository import Git
from ratchet.git.values import Entry, Head, Move
from ratchet.measure.evaluator import evaluate
from ratchet.rows.row import Row
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.surfaces import Surfaces, literal, surfaces_of
from ratchet.rules.trial import RunRequest
from ratchet.text.summaries import uncommitted

_SCRIPTS = (".py", ".sh", ".js", ".rb", ".R", ".jl", ".pl")
_LEAST: dict[str, Any] = {
    "metric": {"name": "score", "direction": "minimize"},
    "surface": {"editable": ["*"]},
    "tier": [{"name": "full", "command": "true"}],
}
_COMMENTS = {
    "metric": "What to improve. min_gain and min_gain_ratio set the least gain worth a commit.",
    "surface": "Patterns as in .gitignore. Only `editable` may change; `frozen` is hashed, ignored files too.",
    "build": "Runs once for each tree before its tiers, and is not timed.",
    "tier": "Evaluator commands, cheapest first. Seed from $RATCHET_SEED, so that runs can be paired.",
    "guard": "Where a run takes over 3 s, a gain may not be bought with time. Raise the ratio if it may.",
    "split": "Fingerprinted, and checked for overlap. Only [certify] may read a held-out split.",
    "goal": "What `ratchet loop` tells its agent.",
}


def init(
    campaign: Campaign,
    tables: dict[str, Any],
    *,
    here: bool = False,
    install: Callable[[Path], list[Path]] = lambda root: [],
) -> Row:
    """`tables` is the config; `install` writes more files to commit with it. It may be repeated until it succeeds."""
    git, path = campaign.git, campaign.root / campaign.config_path
    config = config_from(tables, "The campaign")
    surfaces = surfaces_of(config)
    with campaign.writing():
        _refuse_existing(campaign)
        git.refuse_unfinished()
        head = git.head()
        tracked = git.index.uncommitted()
        if dirty := [file for file in sorted(tracked) if _must_be_committed(file, tracked[file], surfaces)]:
            git.refuse_always_dirty(head.commit, dirty)
            output = " If the evaluator wrote a file, name it with --scratch." * any(not tracked[p] for p in dirty)
            raise GitError(f"A campaign starts from a commit, but {uncommitted(dirty)}{output}")
        if not any(surfaces.role(file) == "editable" for file in git.files(git.tree(head.commit))):
            raise ConfigError(
                f"No committed file would be editable: {named(config.surface.editable)} matches none that is not "
                "frozen or scratch. Check the spelling, or commit a first version of the file."
            )
        branch = _branch_for(git, campaign.name, head, here)

        files = {path: _commented(tables).encode(), **{file: file.read_bytes() for file in install(campaign.root)}}
        entries = {str(file.relative_to(campaign.root)): Entry("100644", git.blob(files[file])) for file in files}
        commit = git.commit(
            git.overlay(git.tree(head.commit), entries), [head.commit], _subject(campaign.name), as_user=True
        )
        git.move([Move(branch, commit, head.commit if branch == head.ref else "")])
        if branch != head.ref:
            git.attach_head(branch, "ratchet: init")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(files[path])
        git.index.add(entries)
        try:
            return baseline(campaign)
        except RatchetError as error:
            raise RatchetError(
                f"{error}\nThe config is committed. `ratchet init` with other flags replaces it."
            ) from None


def patterns_from(root: Path, given: Sequence[str]) -> list[str]:
    """From the working directory, a path that exists stands for just that path, and all else is a pattern."""
    patterns, folder = [], os.path.relpath(Path.cwd(), root)
    for text in given:
        relative = os.path.relpath(Path(text).parent.resolve() / Path(text).name, root)
        if os.path.lexists(text) and not relative.startswith(".."):
            patterns.append(
                literal(relative) + "/" * (os.path.isdir(text) and not os.path.islink(text) and relative != ".")
            )
        elif os.path.isabs(text) and os.path.exists(text):
            raise ConfigError(f"{text} is outside the repository. Data there can be a [split] in the config.")
        elif folder == "." or text.startswith(("/", "!", "..")) or os.path.lexists(root / text):
            patterns.append(text)
        else:  # as in a .gitignore there
            patterns.append(f"{literal(folder)}/{'' if '/' in text.rstrip('/') else '**/'}{text.removeprefix('./')}")
    return patterns


def command_from(root: Path, words: Sequence[str]) -> Command:
    """Evaluators run from the root, so a command that was typed in a subfolder goes there first."""
    text = words[0] if len(words) == 1 and not os.path.exists(words[0]) else None
    if re.match(r"\w+=", words[0]):  # `NAME=value python eval.py`, which only a shell would understand
        words = ("env", *words)
    if text is None and not shutil.which(words[0]) and (os.path.exists(words[0]) or "/" not in words[0]):
        # `--edit src/*.py -- python eval.py` takes the second file for the start of the command.
        step = "Give each path its own flag, or quote the pattern" if "--" in words else "Correct the command"
        example = f", as in ./{words[0]} or python {words[0]}" * (os.path.isfile(words[0]) and "--" not in words)
        raise ConfigError(f"The command starts with {words[0]}, which is no program. {step}{example}.")
    if (folder := os.path.relpath(Path.cwd(), root)) != ".":
        return f"cd {shlex.quote(folder)} && {text or shlex.join(words)}"
    return text or tuple(words)


def scripts_in(root: Path, words: Sequence[str], editable: Sequence[str]) -> list[str]:
    """The scripts that a command names and that are not meant to be edited: `--edit .` does not mean eval.py."""
    modules = [f"{name.replace('.', '/')}.py" for name in re.findall(r" -m ([\w.]+)", " ".join(words))]
    names = [name for word in (*words, *modules) for name in (word, *word.split()) if os.path.isfile(name)]
    scripts = [name for name in names if name.endswith(_SCRIPTS)]
    inside = [name for name in dict.fromkeys(scripts) if Path(name).resolve().is_relative_to(root)]
    role, frozen = _roles(editable), []
    for name in inside:
        path = os.path.relpath(name, root)
        judges = re.search(r"eval|bench|score|measure|test", Path(name).name) and literal(path) not in editable
        frozen += [name] if judges or role(path) != "editable" else []
    return patterns_from(root, frozen)


def tests_in(root: Path, editable: Sequence[str]) -> list[str]:
    """A gate is none if `--edit .` lets a candidate rewrite the tests."""
    role = _roles(editable)
    folders = patterns_from(root, [name for name in ("tests", "test") if os.path.isdir(name)])
    return [folder for folder in folders if folder not in editable and role(folder[1:]) == "editable"]


def _roles(editable: Sequence[str]) -> Callable[[str], str]:
    return surfaces_of(config_from({**_LEAST, "surface": {"editable": list(editable)}}, "--edit")).role


def printed_metrics(campaign: Campaign, tier: dict[str, Any], build: Command | None = None) -> dict[str, float]:
    """Run a tier once, and list the numbers that it reports."""
    config = config_from({**_LEAST, "tier": [tier]}, "The campaign")
    steps = [replace(config.final, name="build", command=build)] if build else []
    for step in (*steps, config.final):
        once = RunRequest("", replace(step, role="check", source=step.source or "auto"), FIRST_SEED)
        with campaign.writing(), tempfile.TemporaryDirectory() as outbox:
            run = evaluate(config, once, root=campaign.root, outbox=Path(outbox), records=campaign.folder / "processes")
        if run.failure:
            raise CheckpointError("The command", run)
    return {name: value for name, value in run.metrics.items() if type(value) in (int, float)}


def _refuse_existing(campaign: Campaign) -> None:
    """Rows alone are no obstacle: after its branch or its config was deleted, a campaign starts a new series."""
    refuse_wrong_branch(campaign.ledger, campaign.config_path)
    if (campaign.root / campaign.config_path).exists() and (
        campaign.ledger.state or not _written_by_init(campaign.git, campaign.name, campaign.config_path)
    ):
        raise ConfigError(
            f"The campaign `{campaign.name}` exists. Edit {campaign.config_path}, commit it and run "
            "`ratchet baseline`, or name another campaign with `-c NAME`. "
            "Once its pull request is merged, `ratchet sync BASE` starts the next one."
        )


def _branch_for(git: Git, name: str, head: Head, here: bool) -> str:
    if here and head.ref == "HEAD":
        raise GitError("HEAD is detached, and a campaign needs a branch. Leave `--here` out, and init makes one.")
    branch = head.ref if here else f"refs/heads/autoresearch/{name}"
    for taken in (branch, "refs/heads/autoresearch"):
        if branch != head.ref and git.lookup(taken):
            other = taken.removeprefix("refs/heads/")
            raise GitError(f"The branch {other} is in the way. Switch to it, rename it, or use `--here`.")
    return branch


def _must_be_committed(path: str, tracked: bool, surfaces: Surfaces) -> bool:
    """Data may stay out of git, but nobody could rerun a campaign without its evaluator."""
    role = surfaces.role(path, tracked=tracked)
    return role != "scratch" and (tracked or role == "editable" or (role == "frozen" and path.endswith(_SCRIPTS)))


def path_from(root: Path, given: str) -> str:
    path = Path(given).resolve()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _subject(name: str) -> str:
    return f"Set up the campaign {name}"


def _written_by_init(git: Git, name: str, config_path: str) -> bool:
    return git.history.last_subject(config_path) == _subject(name)


def _commented(tables: dict[str, Any]) -> str:
    tables = _without_none(tables)
    parts = ["# After a change here: commit it, and run `ratchet baseline`.\n"]
    # The guard comes before the tiers, so that a key added at the end of the file is still a tier's.
    first = [name for name in ("metric", "surface", "guard") if name in tables]
    for name in sorted(dict.fromkeys([*first, *tables]), key=lambda name: isinstance(tables[name], dict | list)):
        parts.append((f"# {_COMMENTS[name]}\n" if name in _COMMENTS else "") + tomlkit.dumps({name: tables[name]}))
    return "\n".join(parts)


def _without_none(value: Any) -> Any:
    """TOML has no null: a key is left out instead."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value

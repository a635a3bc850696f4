"""Copy a bundled task into a new repository, and really judge its prepared edits."""

import importlib.util
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ratchet.campaign import Campaign
from ratchet.commands.baseline import baseline
from ratchet.commands.promote import promote
from ratchet.commands.reset import reset
from ratchet.config.schema import Config
from ratchet.decision.judge import judge
from ratchet.decision.record import VIOLATIONS
from ratchet.errors import InputError, MissingExtraError, RatchetError, named
from ratchet.git.repository import Git
from ratchet.git.values import Move
from ratchet.measure import process
from ratchet.rows.row import Row
from ratchet.rules.history import FIRST_SEED
from ratchet.rules.surfaces import CACHES, CONFIG_FOLDER
from ratchet.text.clean import decoded
from ratchet.validation import validate
from ratchet.value_type import value_type

_PACKAGE = Path(__file__).parents[1]
TASKS = _PACKAGE / "tasks" if (_PACKAGE / "tasks").exists() else _PACKAGE.parent  # a wheel, or a source checkout


@value_type()
class PreparedEdit:
    description: str
    path: str
    old: str
    new: str


@value_type()
class Script:
    about: str
    edit: tuple[PreparedEdit, ...]
    needs: tuple[str, ...] = ()
    extra: str = "all"
    setup: tuple[str, ...] = ()


def script_of(task: str) -> Script:
    scripts = {path.parent.name: path for path in TASKS.glob("evaluators/*/demo.toml")}
    if task not in scripts:
        raise InputError(f"There is no task {task!r}. The tasks are {named(scripts, 20)}.")
    script = validate(tomllib.loads(scripts[task].read_text(encoding="utf-8")), Script)
    if not all(map(importlib.util.find_spec, script.needs)):
        raise MissingExtraError(script.extra, f"The task `{task}`")
    return script


def copy_task(task: str, folder: Path | None = None) -> Path:
    """Make a repository that holds a task, in a new or empty folder, or in a temporary one."""
    script = script_of(task)
    root = (folder or Path(tempfile.mkdtemp(prefix=f"ratchet-{task}-"))).resolve()
    if root.exists() and any(root.iterdir()):
        raise InputError(f"{root} is not empty. Give a new folder.")
    for part in ("evaluators", "surfaces"):
        shutil.copytree(TASKS / part / task, root / part / task, ignore=shutil.ignore_patterns(*CACHES))
    (root / CONFIG_FOLDER).mkdir()
    shutil.copyfile(TASKS / CONFIG_FOLDER / f"{task}.toml", root / CONFIG_FOLDER / f"{task}.toml")
    (root / ".gitignore").write_text("__pycache__/\n")
    git = Git(root, create=f"autoresearch/{task}")
    if script.setup:
        records = git.git_dir / "ratchet" / task / "processes"
        finished = process.run((sys.executable, *script.setup), cwd=root, records=records, timeout=600)
        if finished.exit_code != 0:
            raise RatchetError(f"The task `{task}` could not make its data:\n{decoded(finished.stderr[-1500:])}")
    git.move([Move("HEAD", git.commit(git.index.add_all(), [], f"Add the task {task}", as_user=True))])
    return root


def play(campaign: Campaign) -> Iterator[Row]:
    """Take the baseline of a copied task, then judge each of its edits."""
    yield baseline(campaign)
    for edit in script_of(campaign.name).edit:
        path = campaign.root / edit.path
        path.write_text(path.read_text(encoding="utf-8").replace(edit.old, edit.new, 1), encoding="utf-8")
        yield (row := judge(campaign, edit.description))
        if row.reason in VIOLATIONS:
            reset(campaign)
    promote(campaign)


def lead_of_one_run(config: Config, rows: Sequence[Row]) -> tuple[float, float] | None:
    """The first score of the last row's checkpoint and of its edit, if keeping the best so far would keep the edit."""
    tier, row = config.final, rows[-1]
    runs = [run for one in rows for run in one.measurements if (run.tier, run.seed) == (tier.name, FIRST_SEED)]
    first: dict[str | None, float | None] = {run.tree: run.score for run in reversed(runs)}
    before, after = first.get(row.checkpoint_tree), first.get(row.tree)
    if before is None or after is None or config.sign_of(tier) * (after - before) <= 0:
        return None
    return before, after

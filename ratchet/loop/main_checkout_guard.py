"""For proposers that were written for the main checkout: they miss its ignored files, or go back to it."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ratchet.checkout.workspace import Workspace
from ratchet.config.base import Command
from ratchet.errors import named
from ratchet.executors.worktree import Worktree
from ratchet.ledger.replay import State

WORKTREE_NOTICE = (
    "\nYour working directory is a git worktree. Edit there: changes to another checkout are not scored.\n"
)
EDITED_IN_MAIN = "Edited in the main checkout, and not scored: a proposer must edit its working directory"
MISSING = re.compile(r"no such|not found|no module named|can(no|')t (find|open)|does not exist", re.IGNORECASE)


def ignored_in(workspace: Workspace) -> list[str]:
    role = workspace.pin.surfaces.role
    return [path for path in workspace.checkout.listing().ignored if role(path, tracked=False) == "outside"]


def scripts(root: Path, command: Command | None, ignored: Sequence[str]) -> list[str]:
    """The ignored files that a command names. Copy them: through a link, a script finds the main checkout."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command or ()
    except ValueError:  # the shell will say what is wrong with it
        return []
    folders = tuple(entry for entry in ignored if entry.endswith("/"))
    paths = (path for path in map(os.path.normpath, words) if path in ignored or path.startswith(folders))
    return [path for path in paths if os.path.isfile(root / path)]


def hint(error: str, worktree: Worktree, ignored: Sequence[str]) -> str:
    """What to add to a proposer's error, if a file that the worktree lacks may be the cause."""
    if not MISSING.search(error):
        return ""
    lacking = [path for path in ignored if not (worktree.root / path).is_symlink()]
    lacking = [path for path in lacking if path.endswith("/") or not (worktree.root / path).exists()]
    if not lacking:
        return ""
    suspects = [path for path in lacking if os.path.basename(path.rstrip("/")) in error] or lacking
    return (
        f" A worktree lacks what git ignores, such as {named(suspects)}. "
        "List what the proposer needs under `link` in [surface], and take a new baseline."
    )


def main_is_edited(workspace: Workspace, state: State) -> bool:
    """Such an edit is not measured, and stands in the way of the keeps. A commit there stops the loop instead."""
    role = workspace.pin.surfaces.role
    listing = workspace.checkout.listing()
    paths = [path for path in listing.modified if role(path) != "scratch"]
    paths += [path for path in listing.untracked if role(path) == "editable" and not workspace.is_unrelated(path)]
    return bool(paths) and workspace.git.head() == (state.branch, state.checkpoint.commit)

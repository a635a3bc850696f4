"""The MCP server, for agents that drive ratchet themselves. It offers no baseline, no certify and no held-out score."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from ratchet import __version__, codec
from ratchet.campaign import Campaign
from ratchet.commands.reset import reset
from ratchet.commands.restore import restore
from ratchet.commands.show import diff_of
from ratchet.errors import BusyError, InputError, MissingExtraError, RatchetError
from ratchet.git.repository import Git
from ratchet.ledger.ledger import Ledger
from ratchet.loop.brief import brief
from ratchet.loop.steering import Steering
from ratchet.mcp.background_run import BackgroundRun
from ratchet.rows.row import Row
from ratchet.text.clean import encodable, head

SHOWN = ("baseline", "keep", "discard", "error", "promote", "reopen", "undo", "reset", "import", "note", "stop")
MAX_ROWS, MAX_DIFF_BYTES, MAX_WAIT = 200, 40_000, 50.0
INSTRUCTIONS = (
    "Call brief, make one edit to the editable files, then call run: ratchet commits the edit if it is a measured "
    "gain, and otherwise puts it back. Do not edit files while a run is under way, and do not commit yourself."
)


class Tools:
    """Each public method is a tool, and its docstring is what the agent reads."""

    def __init__(self, git: Git, name: str) -> None:
        self._git, self._name = git, name
        self._run: BackgroundRun | None = None
        self._starting = threading.Lock()

    def brief(self) -> str:
        """The goal, the editable files, the score to beat and what has been tried. Read it before each edit."""
        campaign = self._open()
        steering = Steering(campaign.folder)
        notes = steering.pending()
        text = brief(campaign, list(notes.values()))
        if not steering.is_running():
            steering.delivered(notes)
        return text

    def run(
        self, description: str, simplify: bool = False, wait_seconds: float = 20, lesson: str = ""
    ) -> dict[str, Any]:
        """Judge the edit in the checkout: commit it or put it back. If the state is `running`, call run_status.

        `simplify` also keeps an edit that removes code and is no worse. `lesson` is what the rows so far have taught
        you; later briefs show it.
        """
        with self._starting:
            if self._run and not self._run.ended():
                raise BusyError("A run is under way. Call run_status, or run_cancel.")
            self._run = BackgroundRun(self._git.root, self._name, description, lesson, simplify=simplify)
        return self.run_status(wait_seconds)

    def run_status(self, wait_seconds: float = 20) -> dict[str, Any]:
        """Wait up to `wait_seconds` (50 at most) for the last run. The state is `running`, `done` or `cancelled`."""
        if not (run := self._run):
            raise InputError("No run has been started. Call run first.")
        if not run.ended(max(0.0, min(MAX_WAIT, wait_seconds))):
            return {"state": "running", "seconds": round(run.seconds, 1)}
        row = run.row()
        return {"state": "done", **_outline(row)} if row else {"state": "cancelled"}

    def run_cancel(self) -> dict[str, Any]:
        """End the run that is under way. Nothing is decided, and the edit stays in the checkout."""
        if self._run:
            self._run.cancel()
        return self.run_status(0)

    def log(self, count: int = 20) -> dict[str, Any]:
        """The newest rows (200 at most), oldest first."""
        return {"rows": [_outline(row) for row in self._open().ledger.newest(max(0, min(MAX_ROWS, count)), *SHOWN)]}

    def show(self, id: str) -> dict[str, Any]:
        """One row in full, with the evaluator's output and the diff."""
        campaign = self._open()
        row = _find(campaign.ledger, id)
        runs = tuple(replace(run, items=None, curve=()) for run in row.measurements)
        shown = replace(row, measurements=runs)
        return {"row": codec.to_plain(shown), "diff": head(diff_of(campaign.git, row), MAX_DIFF_BYTES)}

    def restore(self, id: str) -> dict[str, Any]:
        """Bring a row's change back into the checkout, to build on it or to judge it again."""
        campaign = self._open()
        return {"changed_paths": [encodable(path) for path in restore(campaign, _find(campaign.ledger, id).id)]}

    def reset(self) -> dict[str, Any]:
        """Save every change, then put the whole checkout back at the checkpoint. Use it after a surface violation."""
        row = reset(self._open())
        return _outline(row) if row else {"summary": "Already at the checkpoint."}

    def _open(self) -> Campaign:
        """Anew for each call: calls come on several threads, and other processes write rows."""
        return Campaign(self._git, self._name)


def _find(ledger: Ledger, prefix: str) -> Row:
    row = ledger.find(prefix)
    if row.decision not in SHOWN:
        raise InputError(f"The row {row.id} is not shown to agents. Call log for the rows that are.")
    return row


def _outline(row: Row) -> dict[str, Any]:
    names = ("id", "decision", "reason", "score", "gain", "summary", "advice", "commit")
    known = {name: getattr(row, name) for name in names}
    return dict(codec.to_plain({**known, "description": head(row.description, 500)}))


def serve(git: Git, name: str) -> None:
    try:
        from mcp.server import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
    except ImportError as error:
        raise MissingExtraError("mcp", "The MCP server") from error

    def explained(tool: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(tool)
        def call(**arguments: Any) -> Any:
            try:
                return tool(**arguments)
            except RatchetError as error:
                raise ToolError(str(error)) from error  # a client sees the text of no other error

        return call

    tools = Tools(git, name)
    server = MCPServer("ratchet", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING")
    for method in vars(Tools):
        if not method.startswith("_"):
            server.add_tool(explained(getattr(tools, method)))
    try:
        # In this thread, a signal would have to wait for the SDK's read of standard input.
        ThreadPoolExecutor(1).submit(server.run, "stdio").result()
    finally:
        if tools._run:
            tools._run.cancel()

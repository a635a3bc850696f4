"""Where proposers and hooks run: one checkout, its sandbox, and a folder for their own files."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ratchet.checkout.workspace import Workspace
from ratchet.config.base import Command
from ratchet.errors import GitError
from ratchet.measure import process
from ratchet.measure.fingerprints import expand
from ratchet.proposers.base import Output
from ratchet.proposers.nesting import fit
from ratchet.rules.surfaces import is_inside

MAX_OUTPUT_BYTES = 16 << 20


class Launcher:
    """For one thread at a time. `cancelled` is asked 20 times a second, and ends the command with a reason."""

    def __init__(self, workspace: Workspace, cancelled: Callable[[], str | None] = lambda: None) -> None:
        self.workspace, self._cancelled = workspace, cancelled
        self.folder = workspace.folder / "proposer"
        self.folder.mkdir(exist_ok=True)
        self._has_launched = False
        self.read_only: Sequence[Path] = ()  # for a proposer: what git could not bring back
        paths = [path for path in expand(workspace.root, workspace.pin.config.held_out_paths) if is_inside(path)]
        self._held_out = workspace.git.index.tracked(paths) if paths else []

    def launch(
        self,
        command: Command,
        stdin: str,
        variables: Mapping[str, str],
        /,
        *,
        timeout: float,
        steering: Path | None = None,
    ) -> Output:
        """A hook is given the `steering` folder. It may write there, and to untracked files as an evaluator may."""
        self._has_launched |= steering is None
        source = self.folder / "stdin"
        source.unlink(missing_ok=True)  # ext4 flushes a file that is overwritten
        source.write_text(stdin, encoding="utf-8")
        stdout = bytearray()

        def on_output(stream: str, chunk: bytes) -> None:
            if stream == "stdout":
                stdout.extend(chunk)
                del stdout[:-MAX_OUTPUT_BYTES]

        command, sandbox = fit(command, self._sandbox(steering), self.workspace.root, self.workspace.git.common_dir)
        with self._overlooking_held_out():
            finished = process.run(
                command,
                cwd=self.workspace.root,
                records=self.workspace.records,
                timeout=timeout,
                env={"RATCHET_PYTHON": sys.executable, **variables},
                stdin=source,
                sandbox=sandbox,
                on_output=on_output,
                watch=lambda _seconds: self._cancelled(),
            )
        return Output(finished.exit_code, stdout.decode(errors="replace"), finished.stderr.decode(errors="replace"))

    def start_sandbox_ahead(self) -> None:
        """For the next call, if the proposer is one that starts a process."""
        if self._has_launched:
            self.workspace.start_ahead(self._sandbox(None))

    @contextmanager
    def _overlooking_held_out(self) -> Iterator[None]:
        """To git in the sandbox, a committed held-out file looks changed: `git diff` would fail, or print it."""
        index = self.workspace.git.index
        if self._held_out:
            index.overlook(self._held_out, True)
        try:
            yield
        finally:
            if self._held_out:
                with suppress(GitError):  # the agent may have left the index in any state
                    index.overlook(self._held_out, False)

    def _sandbox(self, steering: Path | None) -> list[str]:
        prefix = self.workspace.sandbox(self.folder, *filter(None, [steering]))
        if not prefix:
            return []
        # A link may lead to a folder that the agent needs, or back into the checkout.
        root, needed = self.workspace.root, (self.workspace.root, Path.home())
        places = {path.resolve(): path for path in (() if steering else self.read_only) if path.exists()}
        mounts = [
            word
            for place, path in places.items()
            if not (any(one.is_relative_to(place) for one in needed) or (place != path and place.is_relative_to(root)))
            for word in ("--ro-bind", str(place), str(place))
        ]
        # Codex starts a sandbox of its own, which root cannot do without this capability. Our mounts stay locked in it.
        nesting = ["--cap-add", "CAP_SETFCAP"] if os.getuid() == 0 else []
        at = prefix.index("--die-with-parent")  # before the mounts that hide held-out data, or ours would uncover it
        return [*prefix[:at], *mounts, *prefix[at:-1], *nesting, prefix[-1]]

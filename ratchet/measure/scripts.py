"""Run copies of a command's shell scripts, in which a program that fails before a pipe leaves a note.

A script's own course does not change, except at `| tee` and `| tail`. The notes are read when it has ended.
"""

import contextlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ratchet.config.base import Command
from ratchet.measure.pipes import SHELL, strict
from ratchet.measure.shell_syntax import Stages, with_substitutions

MAX_SCRIPT_BYTES, MAX_DEPTH = 32 << 10, 3
_CUT_OFF = "141"  # SIGPIPE
_SETTINGS = r"""(?:\w+=(?:"[^"]*"|[^\s"'(]*) +)*"""
_CALL = rf"{_SETTINGS}(?:exec +)?(((?:\S*/)?(?:sh|bash|dash)(?: -[a-bd-z]+)* +)?([\w./-]+))(?![^\s;&|)])"
_SHEBANG = r"#! ?(?:\S*/env )?((?:\S*/)?(?:sh|bash|dash)(?: -[a-z]+)?)\n"
# What may run the candidate's code. Other commands fail as an answer, or are too quick and many to watch.
_PROGRAM = (
    rf"""{_SETTINGS}(?:(?:time|timeout|nice|env|taskset|stdbuf|srun)\s|"?\$|(?!/usr/|/bin/)[^\s=]*/|(?:\S*/)?(?:python[\d.]*"""
    r"|uv|poetry|conda|pixi|torchrun|accelerate|deepspeed|mpirun|node|npm|npx|deno|bun|java|mvn|go|cargo|make|dotnet"
    r"|julia|Rscript|ruby|sh|bash|docker|ssh|hyperfine|pytest)\s)"
)
_STOPS_READING = r"(?s)(?:head|read|cmp)\b|[efz]?grep\b.* -\w*[qm]|sed\b.*q|\w?awk\b.*\bexit\b"


class Scripts:
    """For one run. `outbox` gets the copies and the notes."""

    def __init__(self, root: Path, outbox: Path) -> None:
        self._root, self._outbox, self._notes = root, outbox, outbox / "pipes"
        self._programs: list[str] = []
        self._copies = 0

    def watching(self, command: Command) -> Command:
        if isinstance(command, str):
            return self._rewritten("/bin/sh", command, 0)
        if len(command) > 2 and re.fullmatch(SHELL, " ".join(command[:-1])):
            return (*command[:-1], self._rewritten(command[0], command[-1], 0))
        plain = shlex.join(command)
        return command if (rewritten := self._rewritten("/bin/sh", plain, 0)) == plain else rewritten

    def failures(self) -> dict[str, int]:
        """Each program's command, with its exit code."""
        with contextlib.suppress(OSError, ValueError, IndexError):
            notes = [line.split() for line in self._notes.read_text().splitlines()] if self._programs else []
            return {self._programs[int(number)]: int(code) for code, number in notes if code != _CUT_OFF}
        return {}

    def _rewritten(self, shell: str, script: str, depth: int) -> str:
        if "PIPESTATUS" in script or not re.search(r"\||sh\b|\./", script):
            return script
        try:
            found = list(with_substitutions(script, "bash" in os.path.realpath(shell)))
        except (IndexError, RecursionError):  # not well formed, which the shell will say
            return script
        changes = [change for stages in found for change in self._changes(script, stages, depth)]
        parts, done = list[str](), 0
        for start, end, text in sorted(changes):
            parts += script[done:start], text
            done = end
        rewritten = "".join([*parts, script[done:]])
        broken = changes and subprocess.run([shell, "-n", "-c", rewritten], capture_output=True).returncode
        return script if broken else rewritten

    def _changes(self, script: str, stages: Stages, depth: int) -> Iterator[tuple[int, int, str]]:
        handled = re.match(r"\s*\|\|", script[stages[-1][1] :])
        for number, (start, end) in enumerate(stages):
            call = re.compile(_CALL).match(script, start, end) if depth < MAX_DEPTH else None
            if call and (copy := self._copy(call[2], call[3], script[:start], depth)):
                yield *call.span(1), copy
            later = [script[slice(*stage)] for stage in stages[number + 1 :]]
            read_out = later and not any(re.match(_STOPS_READING, text) for text in later)
            if read_out and not handled and re.match(_PROGRAM, script[start:end] + " "):
                note = f'echo "$_code {len(self._programs)}" >>{shlex.quote(str(self._notes))}'
                self._programs.append(script[start:end])
                yield start, start, "{ "
                yield end, end, f" || {{ _code=$?; {note}; exit $_code; }}; }}"

    def _copy(self, called_with: str | None, path: str, before: str, depth: int) -> str:
        """The words that run a copy of this script in its place. Nothing, if it is none or needs no change."""
        folders = [*re.findall(r"\bcd +([\w./-]+)", before)[-1:], "."]
        with contextlib.suppress(OSError, StopIteration):
            file = next(file for folder in folders if (file := self._root / folder / path).is_file())
            if (
                not (called_with or ("/" in path and os.access(file, os.X_OK)))
                or file.stat().st_size > MAX_SCRIPT_BYTES
            ):
                return ""
            script = os.fsdecode(original := file.read_bytes())
            shell = (called_with or "").strip() or (first[1] if (first := re.match(_SHEBANG, script)) else "")
            # In a script that is run and not sourced, that is its own name. Other uses would find the copy.
            text = re.sub(r"\$\{BASH_SOURCE(?:\[0\])?\}|\$BASH_SOURCE\b", "${0}", script)
            if not shell or "\0" in text or re.search(r"BASH_SOURCE|\( *return\b", text):  # it asks if it is sourced
                return ""
            program = shell.split()[0]
            rewritten = self._rewritten(program, text, depth + 1)
            if (rewritten := strict(program, rewritten, in_file=True) if "|" in text else rewritten) == text:
                return ""
            self._copies += 1
            copy = self._outbox / f"script-{self._copies}.sh"
            if before:  # by then the folder may be another, or an earlier command may have written the script
                copy.with_suffix(".was").write_bytes(original)
                was = shlex.quote(str(copy.with_suffix(".was")))
                rewritten = f'cmp -s "$0" {was} || exec {called_with or ""} "$0" "$@"; {rewritten}'
            copy.write_bytes(os.fsencode(rewritten))
            return shlex.join([*shell.split(), "-c", f". {shlex.quote(str(copy))}", path])
        return ""

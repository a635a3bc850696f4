"""Make a failure before a pipe fail the command, in the shell that the user chose.

`pipefail` would not do: dash lacks it, and it fails `seq 1000000 | head -1` and `grep TODO *.c | wc -l`. So each
pipeline is rewritten to note how its stages ended.
"""

import functools
import os
import re
import shlex
import subprocess
from collections.abc import Iterator

from ratchet.config.base import Command
from ratchet.measure.shell_syntax import Stages, pipelines

# A stage holds its pipes until it has written its note. So a writer that finds its reader's note was cut off, and may
# say so with any code: 141 for SIGPIPE, 1 or 120 in Python. A reader waits a moment for a writer that is about to end.
_FUNCTIONS = """\
_pipe_open() { _pipe_was=$? _pipe_flags=$-; set +e; _pipe=$(command -p mktemp -d) || exit; };\
_pipe_enter() { case $_pipe_flags in *e*) set -e;; esac; return $_pipe_was; };\
_pipe_note() { \
for _pipe_try in 1 2 3 4 5 6 7 8; do [ $2 = 0 ] || [ -e "$_pipe/$(($2 - 1))" ] || command -p sleep 0.005; done;\
if [ -e "$_pipe/$(($2 + 1))" ] && { [ $1 -le 128 ] || [ $1 = 141 ]; }; then :;\
elif [ $1 -gt $3 ]; then echo $1 >>"$_pipe/failed"; fi; : >>"$_pipe/$2"; return $1; };\
_pipe_close() { _pipe_was=$?; if [ $_pipe_was = 0 ] && [ -e "$_pipe/failed" ]; then read _pipe_was <"$_pipe/failed";\
echo "a command before a pipe failed (if it may, write '(COMMAND || true) | ...')" >&2; fi;\
command -p rm -rf "$_pipe"; return $_pipe_was; };\
"""
HINT = "a command before a pipe failed"
SHELL = r"(?:\S*/)?(?:sh|bash|dash)(?: -\w+)* -[a-z]*c"
_ANSWERS = re.compile(r"(?:\S*/)?(?:[efz]?grep|rg|pgrep|diff|cmp|git grep)\s")  # 1 is "no match" or "they differ"
_SHOWS = re.compile(r"(?:\S*/)?(?:tee|tail)\b")


def argv_of(command: Command) -> list[str]:
    """A string runs in /bin/sh. The script of `sh -c SCRIPT` is treated like one."""
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    for place, word in enumerate(words):
        if "|" in word and re.fullmatch(SHELL, " ".join(words[:place])):
            words[place] = strict(words[0], word)
    return words


@functools.lru_cache(maxsize=32)
def strict(shell: str, script: str, *, in_file: bool = False) -> str:
    if re.search(r"pipefail|PIPESTATUS", script):  # its author has seen to it
        return script
    if nested := re.fullmatch(rf"({SHELL}) '([^']*)'\s*", script):
        return f"{nested[1]} {shlex.quote(strict(nested[1].split()[0], nested[2]))}"
    parts, done = [_FUNCTIONS], 0
    try:
        piped = (stages for stages in pipelines(script, "bash" in os.path.realpath(shell)) if len(stages) > 1)
        chosen = (stages for stages in piped if not in_file or _SHOWS.match(script, stages[-1][0]))
        for place, text in sorted((pair for one in chosen for pair in _insertions(script, one)), key=lambda p: p[0]):
            parts += script[done:place], text
            done = place
    except (IndexError, RecursionError):  # not well formed, which the shell will say
        return script
    rewritten = "".join([*parts, script[done:]])
    if not done or subprocess.run([shell, "-n", "-c", rewritten], capture_output=True).returncode:
        return script
    return rewritten


def _insertions(script: str, stages: Stages) -> Iterator[tuple[int, str]]:
    yield stages[0][0], " ( _pipe_open; "
    for number, (start, end) in enumerate(stages):
        yield start, " { ( _pipe_enter && :; "
        yield end, f" ); _pipe_note $? {number} {int(bool(_ANSWERS.match(script, start)))}; }}"
    yield stages[-1][1], "; _pipe_close )"

"""Find the pipelines of a shell script."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

Stages = list[list[int]]  # where each command of a pipeline starts and ends

_OPERATOR = re.compile(r"&&|\|\||;;|\|&|[|;\n)]|&(?!>)|\((?!\()")
_BLANK = re.compile(r"(?:[ \t]|\\\n|#.*)*")
_PLAIN = re.compile(r"\\.|'[^']*'|[<>]&|>\||&>|[^\s|&;()]", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"\d*<<-?(?!<)[ \t]*([^\s|&;()<>]+)")
_CLOSERS = {'"': '"', "`": "`", "$(": ")", "${": "}", "<(": ")", ">(": ")", "=(": ")", "(": ")"}


@dataclass
class _Level:
    """The inside of one compound command."""

    condition: bool = False  # of `if` or `while`, where a failure is an answer
    in_pattern: bool = False  # of `case`
    stages: Stages = field(default_factory=list)
    piped: bool = False
    negated: bool = False

    def extend(self, start: int, end: int) -> None:
        if self.piped or not self.stages:
            self.stages.append([start, end])
        self.stages[-1][1], self.piped = end, False

    def finish(self, *, background: bool = False) -> Iterator[Stages]:
        if self.stages and not (self.condition or self.negated or background):
            yield self.stages
        self.stages, self.negated = [], False


def pipelines(script: str, bash: bool) -> Iterator[Stages]:
    """Single commands too, but not conditions or background jobs. Raises IndexError if it is not well formed."""
    levels, first = [_Level()], True  # `first`: a command may start here, so a keyword is one
    for start, end in _tokens(script):
        token, level = script[start:end], levels[-1]
        if level.in_pattern and token != "esac":
            level.in_pattern, first = token != ")", True
        elif token in ("|", "|&") or (token == "\n" and level.piped):
            level.piped = first = True
        elif token in ("&&", "||", ";", ";;", "&", "\n"):
            yield from level.finish(background=token == "&")
            level.in_pattern, first = token == ";;", True
        elif token == "(" or (first and token in ("{", "if", "while", "until", "for", "case")):
            level.extend(start, end)
            levels.append(_Level(level.condition or token in ("if", "while", "until"), token == "case"))
            first = token != "for"
        elif token == ")" or (first and token in ("}", "fi", "done", "esac")):
            yield from levels.pop().finish()
            levels[-1].extend(start, end)
            first = True
        elif first and token in ("then", "else", "elif", "do"):
            yield from level.finish()
            level.condition = levels[-2].condition or token == "elif"
        elif first and token == "!":
            level.negated = True
        elif not (bash and not level.stages and token in ("time", "-p")):  # bash times the whole pipeline
            level.extend(start, end)
            first = False
    yield from levels[-1].finish()


def _tokens(script: str) -> Iterator[tuple[int, int]]:
    """Where each word and operator starts and ends. Comments and here-documents are passed over."""
    at, delimiters = 0, []
    while (blank := _BLANK.match(script, at)) and (start := blank.end()) < len(script):
        if here := _HERE_DOCUMENT.match(script, start):
            delimiters.append(re.sub(r"""['"\\]""", "", here[1]))
        whole = here or _OPERATOR.match(script, start) or re.compile(r"\[\[ .*? \]\]").match(script, start)
        at = whole.end() if whole else max(_word_end(script, start), start + 1)
        yield start, at
        while script[start] == "\n" and delimiters:
            last = re.compile(rf"^\t*{re.escape(delimiters.pop(0))}$\n?", re.MULTILINE).search(script, at)
            at = last.end() if last else len(script)


def _word_end(script: str, at: int) -> int:
    if script.startswith("((", at):
        return _after(script, at + 1, ")")
    while True:
        if opener := next((o for o in _CLOSERS if o != "(" and script.startswith(o, at)), None):
            at = _after(script, at + len(opener), _CLOSERS[opener])
        elif plain := _PLAIN.match(script, at):
            at = plain.end()
        else:
            return at


def _after(script: str, at: int, closer: str) -> int:
    """Where a quotation or a substitution ends."""
    openers = {'"': ("`", "$(", "${"), "`": ()}.get(closer, tuple(_CLOSERS))
    while script[at] != closer:
        if opener := next((o for o in openers if script.startswith(o, at)), None):
            at = _after(script, at + len(opener), _CLOSERS[opener])
        elif script[at] == "'" and closer in ")}":
            at = script.find("'", at + 1) + 1 or len(script)
        else:
            at += 1 + (script[at] == "\\")
    return at + 1


def with_substitutions(script: str, bash: bool) -> Iterator[Stages]:
    """The pipelines, and those inside each `$(...)`."""
    yield from pipelines(script, bash)
    for start, end in _tokens(script):
        for found in re.compile(r"\\.|'[^'$]*'|\$\((?!\()").finditer(script, start, end):
            if found[0] == "$(" and script[start] != "'":
                inner = script[found.end() : _after(script, found.end(), ")") - 1]
                for stages in pipelines(inner, bash):
                    yield [[place + found.end() for place in stage] for stage in stages]

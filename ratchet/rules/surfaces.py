"""Which surface a path belongs to."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from ratchet.config.schema import Config
from ratchet.errors import ConfigError
from ratchet.value_type import value_type

Role = Literal["editable", "frozen", "scratch", "outside"]
Patterns = tuple[tuple[str, bool], ...]  # (regular expression, whether a match includes); the last match counts

CONFIG_FOLDER = ".autoresearch"
REDIRECTED = ".ratchet-outside"  # holds what runs write to their caches outside the checkout
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints", ".DS_Store"}
)
_LITTER = (".log", ".swp", ".swo", "~", "nohup.out")


@value_type()
class Surfaces:
    """The config's patterns, translated once at the baseline so that their meaning is pinned with it."""

    editable: Patterns
    frozen: Patterns
    scratch: Patterns
    carved: Patterns  # scratch that names a place inside the frozen surface, and so wins over it
    shared: Patterns = ()  # what runs may write and every tree may see
    marked: tuple[str, ...] = ()  # files that are editable only between their EVOLVE-BLOCK marks
    tests: Patterns = ()  # what an edit may add
    old_tests: tuple[str, ...] = ()  # sorted: those of them that were there before the keeps

    def role(self, path: str, *, tracked: bool = True) -> Role:
        """A folder is given with a trailing slash. Built-in scratch never hides a tracked file."""
        if _matches(self.carved, path) or (not tracked and not CACHES.isdisjoint(path.split("/"))):
            return "scratch"
        if path.startswith(f"{REDIRECTED}/"):
            return "scratch"
        if self.is_new_test(path):
            return "editable"
        if _matches(self.frozen, path):
            return "frozen"
        if _matches(self.scratch, path) or (not tracked and path.endswith(_LITTER)):
            return "scratch"
        if _matches(self.editable, path) and not path.startswith(CONFIG_FOLDER + "/"):
            return "editable"
        return "outside"

    def is_new_test(self, path: str) -> bool:
        if not _matches(self.tests, path) or path.endswith("/") or path.startswith(CONFIG_FOLDER + "/"):
            return False
        at = bisect_left(self.old_tests, path)
        return self.old_tests[at : at + 1] != (path,)

    def is_declared_scratch(self, path: str) -> bool:
        return _matches(self.scratch, path) or path.startswith(f"{REDIRECTED}/")

    def is_shared(self, path: str) -> bool:
        return _matches(self.shared, path)


def surfaces_of(config: Config) -> Surfaces:
    """Splits and the inputs of [prepare] are frozen too, and caches and result files are scratch."""
    data = [path for split in config.split.values() for path in split.paths]
    data += config.prepare.inputs if config.prepare else ()
    frozen = _translate(*config.surface.frozen, *(anchored(path) for path in data if is_inside(path)))
    results = (literal(path) for path in result_files(config) if is_inside(path))
    scratch = [*config.surface.scratch, *config.surface.cache, *results]
    carved = [
        pattern
        for pattern in scratch
        if pattern not in config.surface.frozen and _matches(frozen, re.sub(r"^[!.]*/|^!|[^/]*[*?\[].*", "", pattern))
    ]
    shared = _translate(*config.surface.cache)
    return Surfaces(_translate(*config.surface.editable), frozen, _translate(*scratch), _translate(*carved), shared)


def with_new_tests(surfaces: Surfaces, config: Config, present: Iterable[str]) -> Surfaces:
    """Let edits add the tests that the config allows and that are not `present`."""
    tests = _translate(*config.surface.new_tests)
    return replace(surfaces, tests=tests, old_tests=tuple(sorted(path for path in present if _matches(tests, path))))


def result_files(config: Config) -> list[str]:
    return [step.result_file for step in (*config.tier, config.certify) if step and step.result_file]


def is_inside(path: str) -> bool:
    """Whether a path of the config, which starts from the repository root, stays in the repository."""
    return not path.startswith(("/", "~", "../"))


def anchored(path: str) -> str:
    return "/" + path.removeprefix("./").rstrip("/")


def literal(path: str) -> str:
    """The pattern that matches one path from the root, and nothing else."""
    return "*" if path == "." else re.sub(r"([*?\[\]\\])", r"\\\1", anchored(path))


def _matches(patterns: Patterns, path: str) -> bool:
    for expression, includes in reversed(patterns):
        if re.search(expression, path, re.DOTALL):
            return includes
    return False


def _translate(*patterns: str) -> Patterns:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # 10 ms that `run` does not pay

    translated = []
    for pattern in patterns:
        if ".." in pattern.split("/") or re.search(r"\\\w", pattern):
            raise ConfigError(f"The pattern {pattern!r} cannot match. Write it from the repository root, with /.")
        try:
            expression, includes = GitIgnoreSpecPattern.pattern_to_regex(
                "*" if pattern in (".", "./", "/") else re.sub(r"^(!?)\./", r"\1/", pattern)
            )
        except ValueError as error:
            raise ConfigError(f"{pattern!r} is no gitignore-style pattern. Correct it in [surface].") from error
        if expression is not None:
            translated.append((expression, bool(includes)))
    return tuple(translated)

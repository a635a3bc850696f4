"""Run git through GitPython, with settings and an environment that cannot hide an edit.

GitPython's commands and its standing `cat-file` serve every repository. Its `Repo` is not used: that reads refs from
files and takes ids for SHA-1, so it fails on reftable and SHA-256 repositories, and it obeys a hook's GIT_DIR.
"""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ratchet.errors import GitError

# Without git, the import would fail with GitPython's own advice, even for `--help`. Children must not inherit this.
_own_choice = "GIT_PYTHON_REFRESH" in os.environ
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
from git.cmd import Git  # noqa: E402
from git.exc import GitCommandNotFound  # noqa: E402

if not _own_choice:
    del os.environ["GIT_PYTHON_REFRESH"]

OLDEST_GIT = (2, 33, 1)  # before it, `update-ref --stdin` does not flush its answers, and we would wait for ever
# Hooks must not alter or block a measured tree, and no setting may let an edit go unseen.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.safecrlf=false",
    "core.quotePath=false",
    "submodule.recurse=false",
    "log.showSignature=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
)
_OPTIONS = ("--no-replace-objects", *(word for setting in _SETTINGS for word in ("-c", setting)))
# Other GIT_* variables, such as a hook's GIT_DIR and GIT_INDEX_FILE, would point git at the wrong place.
_HARMLESS = re.compile(
    r"GIT_(CONFIG_(?!PARAMETERS)|AUTHOR_|COMMITTER_|SSH|SSL_|ASKPASS|EXEC_PATH|LFS_|CEILING_|EDITOR|PAGER)"
)
_NEED_TERMINAL = ("commit-tree", "push", "fetch")
_Answer = TypeVar("_Answer")


class _Errors:
    """The end of a process's standard error. It is read as it comes: git would stop at a full pipe."""

    def __init__(self, process: Any) -> None:
        self._text = b""
        self._reader = threading.Thread(target=self._read, args=(os.dup(process.stderr.fileno()),), daemon=True)
        self._reader.start()

    def _read(self, pipe: int) -> None:
        while chunk := os.read(pipe, 65536):
            self._text = (self._text + chunk)[-4096:]
        os.close(pipe)

    def failure(self) -> GitError:
        self._reader.join(5)  # a child of git's may hold the pipe open
        return _failure(self._text)


def _failure(errors: bytes) -> GitError:
    return GitError(f"Git failed: {' '.join(errors.decode(errors='replace').split())[-600:]}")


@functools.cache
def _located(program: str, path: str | None) -> str:
    """Or each start would try one folder of the PATH after another."""
    return shutil.which(program, path=path) or program


class _GitPython(Git):
    GIT_PYTHON_GIT_EXECUTABLE = os.environ.get("GIT_PYTHON_GIT_EXECUTABLE", "git")

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = str(root.absolute())
        self.cat_file_errors: dict[str, _Errors] = {}

    def execute(self, command: Sequence[str], env: Mapping[str, str] | None = None, **options: Any) -> Any:  # type: ignore[override]
        program, *args = command
        # GitPython can add variables, but not take any away.
        unwanted = [n for n in os.environ if n.startswith("GIT_") and not _HARMLESS.match(n) and n not in (env or ())]
        clean = ["env", *(word for name in unwanted for word in ("-u", name))] if unwanted else []
        try:
            return super().execute(
                # With -C, a folder that is gone is an error. GitPython would run git in the current one.
                [*clean, _located(program, os.environ.get("PATH")), "-C", self._root, *_OPTIONS, *args],
                env={"LC_ALL": os.environ.get("LC_ALL", ""), **(env or {})},  # filters run in the user's locale
                # A kill of our process group must not leave git's lock files behind.
                start_new_session=args[0] not in _NEED_TERMINAL,
                **options,
            )
        except GitCommandNotFound:
            raise GitError("Git is not on the PATH. Install it.") from None

    def _get_persistent_cmd(self, attr_name: str, *args: Any, **options: Any) -> Any:
        new = getattr(self, attr_name) is None
        process = super()._get_persistent_cmd(attr_name, *args, **options)
        if new:
            self.cat_file_errors[attr_name] = _Errors(process)
        return process

    def get_object_headers(self, names: Sequence[str]) -> list[tuple[str, str, int] | None]:
        """Several at once: to wait for git takes longer than its answer does."""
        process = self._get_persistent_cmd("cat_file_header", "cat_file", batch_check=True)
        process.stdin.write(b"".join(map(self._prepare_ref, names)))
        process.stdin.flush()
        return [_header(process.stdout.readline()) for _ in names]

    def _prepare_ref(self, ref: object) -> bytes:
        """GitPython's own takes only UTF-8."""
        return os.fsencode(f"{ref}\n")

    def _parse_object_header(self, header_line: str | bytes) -> tuple[str, str, int]:
        """GitPython's own takes only SHA-1, and does not tell a missing object from a git that died."""
        if not (found := _header(header_line)):
            raise LookupError
        return found


def _header(line: str | bytes) -> tuple[str, str, int] | None:
    if not line:
        raise EOFError
    found = re.fullmatch(r"([0-9a-f]+) ([a-z]+) (\d+)\n", os.fsdecode(line))
    return (found[1], found[2], int(found[3])) if found else None


@functools.cache
def require_version(_path: str | None) -> None:
    """Git is asked once in a process, for each value of PATH."""
    if (found := _GitPython(Path("/")).version_info) < OLDEST_GIT:
        has, needs = (".".join(map(str, version)) for version in (found, OLDEST_GIT))
        raise GitError(f"Ratchet needs git {needs} or later, and this is git {has}. Upgrade git.")


class GitCommand:
    """Git in one folder. Safe to share between threads."""

    def __init__(self, root: Path) -> None:
        self._git = _GitPython(root)
        self._cat_file_turn = threading.Lock()

    def text(self, *args: str, stdin: str | bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin, env=env)).removesuffix("\n")

    def fields(self, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
        """For output in which a NUL ends each field."""
        return self.text(*args, env=env).split("\0")[:-1]

    def raw(self, *args: str, stdin: str | bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        status, out, err = self.attempt(*args, stdin=stdin, env=env)
        if status:
            raise _failure(err)
        return out

    def succeeds(self, *args: str) -> bool:
        return not self.attempt(*args)[0]

    def attempt(
        self, *args: str, stdin: str | bytes = b"", env: Mapping[str, str] | None = None
    ) -> tuple[int, bytes, bytes]:
        """The exit status, the output and the errors."""
        with self.start(*args, env=env) as process:
            try:
                out, err = process.communicate(os.fsencode(stdin))
            except KeyboardInterrupt:
                _end(process)
                raise
        return process.returncode, out, err

    def lines(self, *args: str, stdin: bytes = b"") -> Iterator[bytes]:
        """The output as it comes. `stdin` must fit in a pipe."""
        with self.start(*args) as process:
            errors = _Errors(process)
            with contextlib.suppress(BrokenPipeError), process.stdin:
                process.stdin.write(stdin)
            yield from process.stdout
        if process.returncode:
            raise errors.failure()

    def start(self, *args: str, env: Mapping[str, str] | None = None) -> Any:
        """Return the `Popen`, with three pipes."""
        command = [self._git.GIT_PYTHON_GIT_EXECUTABLE, *args]
        started = self._git.execute(command, env=env, istream=subprocess.PIPE, as_process=True)
        process, started.proc = started.proc, None  # or GitPython would end git in the middle of a write
        return process

    def header(self, name: str) -> tuple[str, str, int] | None:
        """The id, kind and size of the object with this name."""
        return self._cat_file(self._git.get_object_header, "cat_file_header", name)

    def ids(self, names: Sequence[str]) -> list[str]:
        """For a few names of one line each, which must fit in a pipe. "" is for an object that is not there."""
        headers = self._cat_file(lambda _: self._git.get_object_headers(names), "cat_file_header", "") or []
        return [header[0] if header else "" for header in headers]

    def content(self, name: str) -> bytes | None:
        def read(name: str) -> bytes:
            _, _, size, data = self._git.get_object_data(name)
            if len(data) < size:
                raise EOFError
            return data

        return self._cat_file(read, "cat_file_all", name)

    def _cat_file(self, ask: Callable[[str], _Answer], process: str, name: str) -> _Answer | None:
        if "\n" in name:
            return None
        with self._cat_file_turn:
            try:
                return ask(name)
            except LookupError:
                return None
            except BaseException as error:  # also Ctrl-C: the next question must not get this one's answer
                self._git.clear_cache()
                if isinstance(error, EOFError | BrokenPipeError):
                    raise self._git.cat_file_errors[process].failure() from None
                raise


class BatchProcess:
    """A plumbing command that answers many requests. Starting git costs more than most of what a decision asks of it.

    It starts with the first request and ends with this object, or when this process dies.
    """

    def __init__(self, command: GitCommand, *args: str) -> None:
        self._turn = threading.Lock()
        self._start = functools.partial(command.start, *args)
        self._process: Any = None
        self._asked = False

    def start(self) -> None:
        """Start git now, without waiting for it, so that it is ready for the first request."""
        with self._turn:
            self._begin()

    def _begin(self) -> None:
        if self._process is None:
            process = self._start()
            self._errors, self._end = _Errors(process), weakref.finalize(self, _end, process)
            self._process, self._asked = process, False

    def ask(self, request: str, until: str = "") -> str:
        """Read up to a line that ends in `until`, and return what came before that."""
        with self._turn:
            self._begin()
            self._asked = True
            answer, end, answered = bytearray(), until.encode() + b"\n", False
            try:
                with contextlib.suppress(BrokenPipeError):
                    self._process.stdin.write(os.fsencode(request))
                    self._process.stdin.flush()
                while not answered and (line := self._process.stdout.readline()):
                    answer += line
                    answered = line.endswith(end)
            finally:
                if not answered:
                    self._process = None
                    self._end()
            if not answered:
                raise self._errors.failure()
            return os.fsdecode(bytes(answer[: -len(end)]))

    def renew(self) -> None:
        """The next request goes to a git that has answered no other."""
        with self._turn:
            if self._process is not None and self._asked:
                self._process = None
                self._end()


def _end(process: Any) -> None:
    """Let git end by itself, and wait: whoever cleans up after Ctrl-C must not race with it."""
    for pipe in (process.stdin, process.stdout, process.stderr):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()
    process.wait()

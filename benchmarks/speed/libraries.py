"""The two libraries, from their source distributions, and the edits to them."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    """Code at the top of a function. The edit adds it, or takes it out of a checkpoint that has it."""

    function: str
    code: str
    removes: bool = False


class Library(NamedTuple):
    name: str
    version: str
    folder: str  # what is needed of the distribution
    source: str
    opening: str  # a pattern for a function's first lines
    workload: str
    build: str
    program: str
    times: int  # that it parses its text in about a second
    edits: tuple[Edit, ...]

    def run(self, share: float = 1.0) -> list[str]:
        return [*self.program.split(), str(round(self.times * share))]

    def fetch(self, into: Path) -> Path:
        unpacked = into / f"{self.name}-{self.version}"
        if not unpacked.exists():
            download = ("pip", "download", "-q", "--no-deps", "--no-binary", self.name, "-d", str(into))
            subprocess.run([sys.executable, "-m", *download, f"{self.name}=={self.version}"], check=True)
            with tarfile.open(f"{unpacked}.tar.gz") as archive:
                archive.extractall(into, filter="data")
        return unpacked

    def lay_out(self, sources: Path, root: Path) -> None:
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(self.fetch(sources) / self.folder, root / self.folder)
        shutil.copy(Path(__file__).with_name(self.workload), root)
        (root / ".gitignore").write_text("__pycache__/\n/workload\nlabloop.jsonl*\n")

    def text(self, sources: Path, edit: Edit | None) -> str:
        text = (self.fetch(sources) / self.source).read_text()
        if edit is None:
            return text
        at = re.search(self.opening.replace("NAME", edit.function), text)
        assert at, edit
        return text[: at.end()] + "".join(f"    {line}\n" for line in edit.code.split("\n")) + text[at.end() :]


def _both_ways(harms: int, *waste: tuple[str, str]) -> list[Edit]:
    """Taking needless work out is a gain, and putting it in is a harm of the same size."""
    return [Edit(*one, removes=True) for one in waste] + [Edit(*one) for one in waste[:harms]]


_TOMLI = (
    Edit(
        "parse_one_line_basic_str",
        'end = src.find(\'"\', pos + 1)\nif end > 0 and (s := src[pos + 1 : end]).isprintable() and "\\\\" not in s:\n'
        "    return end + 1, s",
    ),
    Edit("parse_key", "end = src.find(' = ', pos)\nif (s := src[pos:end]).isalpha():\n    return end + 1, (s,)"),
    Edit("skip_comments_and_array_ws", "if src[pos : pos + 1] in '\",]':\n    return pos"),
    *_both_ways(
        5,
        ("parse_value", "assert 0 <= pos <= len(src) and callable(parse_float)"),
        ("skip_chars", "assert pos >= 0"),
        ("parse_key", "line = src.rfind('\\n', 0, pos) + 1"),
        ("skip_comment", "assert isinstance(src, str) and 0 <= pos <= len(src)"),
        ("parse_key_part", "context = repr(src[pos : pos + 20])"),
        ("skip_chars", "assert isinstance(src, str) and 0 <= pos <= len(src)"),
        ("parse_basic_str", "stops = set('\"\\\\\\n')"),
        ("parse_array", "closers = frozenset(BARE_KEY_CHARS | {']'})"),
        ("key_value_rule", "trace = f'{header!r} at {pos}'"),
        ("parse_key_value_pair", "words = src[pos : pos + 80].split()"),
        ("parse_value", "context = ascii(src[pos : pos + 30]).strip().lower()"),
        ("skip_chars", "ahead = src[pos : pos + 10]"),
    ),
    Edit("loads", "# The whole document is in memory."),
    Edit("parse_array", "# Arrays may span lines."),
    Edit("skip_chars", '"""Move past any of the characters."""'),
    Edit("suffixed_err", "msg = msg.strip()"),
    Edit("parse_hex_char", "assert hex_len in (4, 8)"),
    Edit("loads", "assert isinstance(__s, str)"),
)


def _scan(count: int) -> str:
    return f"volatile char look; for (int n = 0; n < {count} && ds->start[n]; n++) look = ds->start[n];"


_UJSON = (
    *_both_ways(
        5,
        ("decode_object", _scan(8)),
        ("decode_array", _scan(6)),
        ("decode_numeric", 'volatile size_t digits = strspn(ds->start, "0123456789");'),
        ("decode_true", 'volatile int same = strncasecmp(ds->start, "true", 4); ' + _scan(6)),
        ("decode_string", "char *volatile end = strchr(ds->start + 1, '\"');"),
        ("decode_object", "void *volatile scratch = malloc(64); free(scratch);"),
        ("decode_numeric", "volatile long value = strtol(ds->start, NULL, 10);"),
        ("decode_string", _scan(4)),
        ("decode_object", _scan(13)),
        ("decode_array", _scan(16)),
        ("decode_numeric", _scan(3)),
    ),
    Edit("decode_any", "/* The first character says what follows. */"),
    Edit("decode_array", "/* Items are separated by commas. */"),
    Edit("decode_string", "(void) ds->objDepth;"),
    Edit("decode_object", "enum { UNUSED = 1 };"),
    Edit("decode_false", "if (!ds->start) return NULL;"),
    Edit("decode_null", "if (!ds->start) return NULL;"),
)

LIBRARIES = (
    Library(
        "tomli",
        "2.0.1",
        "src",
        "src/tomli/_parser.py",
        r"(?s)\ndef NAME\(.*?\) -> [^\n]*\n",
        "tomli_workload.py",
        "true",
        f"{sys.executable} -S tomli_workload.py",
        240,
        _TOMLI,
    ),
    Library(
        "ujson",
        "5.10.0",
        "lib",
        "lib/ultrajsondec.c",
        r"NAME ?\( ?struct DecoderState \*ds\)\s*\{\n",
        "ujson_workload.c",
        # With plain -O2, where an edit moves the code changes the time by up to 17%, whatever its instructions.
        "cc -O2 -fno-inline -falign-functions=64 -falign-loops=64 -w -o workload ujson_workload.c lib/ultrajsondec.c",
        "./workload",
        32_000,
        _UJSON,
    ),
)

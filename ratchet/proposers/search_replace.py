"""Edits as a model writes them: a file's path, the lines to search for, and the lines to put in their place."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

FORMAT = """\
Write each edit like this. SEARCH must repeat whole lines of the file, enough of them to match in one place only.
An empty SEARCH makes a new file.

path/of/the/file
<<<<<<< SEARCH
the old lines
=======
the new lines
>>>>>>> REPLACE"""

_OPENS, _DIVIDES, _CLOSES = (rf"(?i)[ \t]*{mark}\s*" for mark in ("<{5,9} ?SEARCH", "={7}", ">{5,9} ?REPLACE"))


class BadReplyError(ValueError):
    """Says what is wrong, in words for the model."""


class Block(NamedTuple):
    path: str  # empty if the reply names none
    old: list[str]
    new: list[str]


def parse(reply: str) -> tuple[list[Block], str]:
    """The edits of a reply, and the prose around them."""
    edits: list[Block] = []
    prose: list[str] = []
    lines, path = iter(re.split(r"\r?\n", reply)), ""
    for line in lines:
        if re.fullmatch(_OPENS, line):
            named = re.fullmatch(r"[#*`\s]*(?:(?i:file|path):[*`\s]*)?(.+?)[*`:\s]*", prose[-1]) if prose else None
            if named and (re.fullmatch(r"[^\s]+", named[1]) or re.search(r"\.[A-Za-z]\w*$", named[1])):
                path = named[1].removeprefix("./")
                prose.pop()
            edits.append(Block(path, _until(_DIVIDES, lines), _until(_CLOSES, lines)))
            prose.append("")
        elif line.strip() and not line.lstrip().startswith("```"):
            prose.append(line.strip())
    if not edits:
        raise BadReplyError("the reply holds no SEARCH and REPLACE block")
    return edits, "\n".join(filter(None, prose))


def apply(edits: list[Block], files: Mapping[str, str]) -> dict[str, str]:
    """The new text of each file that changes. Edits apply in order, and all or none."""
    texts = dict(files)
    for edit in edits:
        if "".join(edit.old).strip():
            path, start = _place(edit, texts)
            lines = texts[path].split("\n")
            return_too = "\r" * lines[0].endswith("\r")
            lines[start : start + len(edit.old)] = [line + return_too for line in edit.new]
            texts[path] = "\n".join(lines)
        elif not edit.path or texts.get(edit.path, "").strip():
            raise BadReplyError("an empty SEARCH needs the path of a file that does not exist yet")
        else:
            texts[edit.path] = "".join(line + "\n" for line in edit.new)
    if changed := {path: text for path, text in texts.items() if text != files.get(path)}:
        return changed
    raise BadReplyError("the edits change nothing")


def _until(mark: str, lines: Iterator[str]) -> list[str]:
    taken: list[str] = []
    for line in lines:
        if re.fullmatch(mark, line):
            return taken
        if re.fullmatch(_OPENS, line):
            break
        taken.append(line)
    raise BadReplyError("a block lacks its ======= or its >>>>>>> REPLACE; if the reply was cut off, write less")


def _place(edit: Block, texts: Mapping[str, str]) -> tuple[str, int]:
    """Spaces at the ends of lines do not count. Without a path, the lines must match in one file only."""
    if edit.path not in texts and re.search(r"\.\w+$", edit.path) and len(texts) > 1:
        raise BadReplyError(f"{edit.path} is none of the editable files")
    wanted, places = [line.rstrip() for line in edit.old], []
    for path in [edit.path] if edit.path in texts else texts:
        lines = [line.rstrip() for line in texts[path].split("\n")]
        places += [
            (path, n) for n, line in enumerate(lines) if line == wanted[0] and lines[n : n + len(wanted)] == wanted
        ]
    if len(places) != 1:
        first = next(filter(None, wanted)).strip()
        raise BadReplyError(f"the SEARCH that starts with `{first[:100]}` matches in {len(places)} places, not in one")
    return places[0]

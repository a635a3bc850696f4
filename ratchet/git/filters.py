"""Find files that git calls changed whatever the user does."""

from collections.abc import Iterable

from ratchet.errors import GitError
from ratchet.git.command import GitCommand

MAX_FILES = 20  # each costs two runs of its filter


def refuse_always_dirty(command: GitCommand, tree: str, paths: Iterable[str]) -> None:
    """Check each file out of the tree and in again, in memory. It must come back the same."""
    asked = "".join(f"{path}\0" for path in sorted(set(paths)))
    fields = command.text("check-attr", "-z", "--stdin", "filter", "text", stdin=asked).split("\0")
    converted: dict[str, str] = {}
    for path, attribute, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if attribute == "filter" and value not in ("unspecified", "unset", "set"):
            converted[path] = f"the clean filter `{value}`"
        elif attribute == "text" and value == "set":
            converted.setdefault(path, "the conversion of line ends")
    for path, cause in list(converted.items())[:MAX_FILES]:
        if (header := command.header(f"{tree}:{path}")) and header[1] == "blob":
            checked_out = command.raw("cat-file", "--filters", f"--path={path}", header[0])
            if command.text("hash-object", f"--path={path}", "--stdin", stdin=checked_out) != header[0]:
                raise GitError(
                    f"Git calls {path} changed even in a fresh checkout, because {cause} alters what was committed. "
                    "Run `git add --renormalize .` and commit. If it stays changed, the filter's output varies: "
                    "mend the filter, or take the file out of it in .gitattributes."
                )


def blobs_as_staged(command: GitCommand, paths: Iterable[str], content: bytes) -> dict[str, str]:
    """For each path, the blob that its clean filter, such as that of LFS, makes of this content."""
    fields = command.text("check-attr", "-z", "--stdin", "filter", stdin="".join(f"{path}\0" for path in paths))
    filters = dict(zip(fields.split("\0")[::3], fields.split("\0")[2::3], strict=False))
    blobs = {
        name: command.text("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
        for name, path in {name: path for path, name in filters.items()}.items()
    }
    return {path: blobs[name] for path, name in filters.items()}

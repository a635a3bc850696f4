"""The catalogue: folders that each hold a `paper.yaml` and the change that it describes. No code is loaded here."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ratchet.errors import InputError, MissingExtraError
from ratchet.value_type import value_type

if TYPE_CHECKING:
    from ratchet.research.reproductions.manifest import PaperManifest

BUNDLED = Path(__file__).parent / "bundled"


@value_type()
class Reproduction:
    folder: Path
    manifest: "PaperManifest"

    def changes(self, read: Callable[[str], bytes | None]) -> dict[str, bytes]:
        """The new content of each file that changes. `read` gives a file as it is, or None."""
        key, files = self.manifest.key, {}
        for path, source in self.manifest.add.items():
            if read(path) is not None:
                raise InputError(f"{key} does not apply: {path} is there already. Use a commit from before it.")
            files[path] = (self.folder / source).read_bytes()
        for edit in self.manifest.edits:
            if (content := files.get(edit.path) or read(edit.path)) is None:
                raise InputError(f"{key} does not apply: there is no {edit.path}. Run it in its own task's campaign.")
            ending = b"\r\n" if b"\r\n" in content else b"\n"
            old, new = (text.encode().replace(b"\n", ending) for text in (edit.old, edit.new))
            if (count := content.count(old)) != 1:
                raise InputError(
                    f"{key} does not apply: {edit.path} has {edit.old!r:.80} {count} times, not once. "
                    "Use another control, or adapt the edit."
                )
            files[edit.path] = content.replace(old, new)
        return files

    def changes_in(self, root: Path) -> dict[str, bytes]:
        def read(path: str) -> bytes | None:
            if not (root / path).resolve().is_relative_to(root.resolve()):
                raise InputError(f"{self.manifest.key} does not apply: {path} leads out of the repository.")
            return (root / path).read_bytes() if (root / path).is_file() else None

        return self.changes(read)

    def apply(self, root: Path) -> None:
        """Edit the checkout at `root`: wholly, or with an error and not at all."""
        for path, content in self.changes_in(root).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)


def catalogue(root: Path) -> dict[str, Reproduction]:
    """The bundled reproductions and those in `root/reproductions/`, which win where a key is in both."""
    from ratchet.research.reproductions.manifest import read_paper_manifest  # pydantic is slow to import

    found: dict[str, Reproduction] = {}
    for parent in (BUNDLED, root / "reproductions"):
        keys = set()
        for path in sorted(parent.glob("*/paper.y*ml")):
            manifest = read_paper_manifest(path)
            if manifest.key in keys:
                raise InputError(f"Two folders in {parent} have the key {manifest.key}. Give each its own.")
            keys.add(manifest.key)
            found[manifest.key] = Reproduction(path.parent, manifest)
    return found


def operators(root: Path) -> dict[str, Callable[[Path], None]]:
    """The reproductions that apply to the checkout at `root`, each as a function that edits a checkout."""
    try:
        reproductions = catalogue(root)
    except MissingExtraError:
        return {}
    applying: dict[str, Callable[[Path], None]] = {}
    for key, reproduction in reproductions.items():
        try:
            if reproduction.changes_in(root):
                applying[key] = reproduction.apply
        except InputError:
            continue
    return applying

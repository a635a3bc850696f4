"""What a campaign has learned about the paths that its runs write. A step is the build or a tier."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal

from ratchet.checkout.untracked import parents_of
from ratchet.config.schema import BUILD

Kind = Literal["per_run", "per_tree", "written_once"]

# An id mixes letters and digits. A word with a number at its end keeps the word.
_VARYING = re.compile(
    r"(?<![A-Za-z0-9])(?:(?=[a-f]*\d)[0-9a-f]{6,}|(?=[A-Za-z]*\d+[A-Za-z])[A-Za-z0-9]{6,})(?![A-Za-z0-9])|\d+"
)
MAX_SCORED = 40
SPREADS = 5  # three scores may lie close together by chance, and a false alarm costs only one run
_DOCUMENTS = (".md", ".rst", ".org", ".tex", ".ipynb", ".docx", ".odt")


def shape_of(path: str) -> str:
    """The same for paths that differ only in a step count, a date or a run's id."""
    return _VARYING.sub("#", path)


@dataclass
class OutputKinds:
    """An output counts as written once until a run writes it again."""

    first_writer: dict[str, str] = field(default_factory=dict)  # by shape
    only_name: dict[str, str] = field(default_factory=dict)  # of a shape whose numbers have not been seen to vary
    guessed: set[str] = field(default_factory=set)  # shapes that only one run has written, if it was not the user
    per_tree: set[str] = field(default_factory=set)
    per_run: dict[str, set[str]] = field(default_factory=dict)  # with the steps that write it in every run
    writes: dict[str, bool] = field(default_factory=dict)  # for each step that has run, whether it has outputs
    output_folders: set[str] = field(default_factory=set)  # whatever a run writes there is an output
    user_folders: set[str] = field(default_factory=set)  # no run made them, so they stay when they are empty
    unproven: dict[str, str] = field(default_factory=dict)  # files that may be the user's, with the step they came in
    committed: set[str] = field(default_factory=set)  # a tree that has not written one has the version in git
    writes_shared: set[str] = field(default_factory=set)  # steps that build in a cache that all trees share
    never_read: set[str] = field(default_factory=set)  # editable files that a run from nothing did not open
    harmless: set[str] = field(default_factory=set)  # editable files whose edit has left the borrowed outputs the same
    scores: dict[tuple[str, str], list[float]] = field(default_factory=dict)  # the latest, by tree and tier
    empty_folders: set[str] = field(default_factory=set)  # that runs made beside their outputs
    links: dict[str, str] = field(default_factory=dict)  # to folders elsewhere, each with the store on its disk
    traced: set[str] = field(default_factory=set)  # steps whose use of files outside the checkout has been seen
    written_outside: dict[str, str] = field(default_factory=dict)  # those that a later run may read, with their steps
    replaced_outside: set[str] = field(default_factory=set)  # those that runs remove, or rename another file over
    redirected: set[str] = field(default_factory=set)  # caches outside the checkout, which the sandbox puts inside
    failing_pipes: dict[str, set[str]] = field(default_factory=dict)  # by step: programs that may fail before a pipe

    def knows(self, path: str) -> bool:
        return bool(self.first_writer) and shape_of(path) in self.first_writer

    def is_named_by_runs(self, path: str) -> bool:
        """Stricter than `knows`: where runs always write model1.pt, a model2.pt is the user's."""
        return self.knows(path) and self.only_name.get(shape_of(path), path) == path

    def link_to(self, path: str) -> str | None:
        return next((link for link in self.links if path.startswith(f"{link}/")), None)

    def kind_of(self, path: str) -> Kind:
        shape = shape_of(path)
        return "per_run" if shape in self.per_run else "per_tree" if shape in self.per_tree else "written_once"

    def is_renewed_by(self, step: str, path: str) -> bool:
        return step in self.per_run.get(shape_of(path), ())

    def is_in_new_folder(self, path: str) -> bool:
        return "/" in path and path.rpartition("/")[0] not in self.user_folders

    def is_document(self, path: str) -> bool:
        """An editor saves these again and again, which looks just like a run that writes them."""
        return path.endswith(_DOCUMENTS) and not self.is_in_new_folder(path)

    def is_likely_output(self, path: str, step: str, ignored: bool) -> bool:
        """Whether a file that changed during a run is the run's. Any other may have been saved by the user."""
        if not self.output_folders.isdisjoint(parents_of(path)):
            return True
        if step not in self.writes:
            return ignored or self.is_in_new_folder(path)
        suffix = os.path.splitext(path)[1] if step == BUILD else ""
        # The object file of a new source.
        return bool(suffix) and any(shape.endswith(suffix) and by == BUILD for shape, by in self.first_writer.items())

    def add(self, path: str, step: str, *, ignored: bool, per_tree: bool, guessed: bool = False) -> None:
        if (shape := shape_of(path)) not in self.first_writer:
            self.first_writer[shape], self.only_name[shape] = step, path
        elif self.only_name.get(shape) != path:
            self.only_name.pop(shape, None)
        (self.guessed.add if guessed else self.guessed.discard)(shape)
        if per_tree:
            self.per_tree.add(shape)
        self.output_folders.update(folder for folder in parents_of(path) if folder not in self.user_folders)
        if ignored and "/" in path:
            self.output_folders.add(path.rpartition("/")[0])

    def note_score(self, tree: str, tier: str, score: float, *, anew: bool) -> None:
        before = self.scores.pop((tree, tier), [])
        self.scores[tree, tier] = [*([] if anew else before[-7:]), score]
        self.scores = dict(list(self.scores.items())[-MAX_SCORED:])

    def is_within_noise(self, tree: str, tier: str, score: float) -> bool:
        """Whether the tree, whose own scores vary, could well have scored this."""
        theirs = self.scores[tree, tier] = self.scores.pop((tree, tier), [])  # what is in use is forgotten last
        spread = max(theirs, default=0.0) - min(theirs, default=0.0)
        return spread > 0 and min(theirs) - SPREADS * spread <= score <= max(theirs) + SPREADS * spread

    def learn_from(self, other: "OutputKinds") -> None:
        """Take over what another checkout of the campaign knows."""
        self.first_writer = other.first_writer | self.first_writer
        self.per_tree |= other.per_tree
        self.writes_shared |= other.writes_shared
        self.failing_pipes = other.failing_pipes | self.failing_pipes
        self.traced |= other.traced
        self.redirected |= other.redirected
        self.replaced_outside |= other.replaced_outside
        self.written_outside = other.written_outside | self.written_outside
        self.harmless |= other.harmless
        self.scores = dict(other.scores) | self.scores
        self.committed |= other.committed
        self.output_folders |= other.output_folders
        for shape, steps in list(other.per_run.items()):
            self.per_run.setdefault(shape, set()).update(steps)
        for step, writes in list(other.writes.items()):
            self.writes[step] = writes or self.writes.get(step, False)

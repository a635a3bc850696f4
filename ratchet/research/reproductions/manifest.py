"""A reproduction's `paper.yaml`."""

import datetime
from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from ratchet.errors import InputError, MissingExtraError
from ratchet.value_type import value_type

MAX_BYTES = 64 << 10
_PLAINER = {"unexpected_keyword_argument": "No such field", "date_from_datetime_parsing": "Write it as YYYY-MM-DD"}


def _relative(path: str) -> str:
    if {"", ".", "..", ".git"} & set(path.lower().split("/")):
        raise ValueError(f"{path} is not a plain relative path")
    return path


Filled = Annotated[str, Field(min_length=1)]
FilledList = Annotated[tuple[Filled, ...], Field(min_length=1)]
RelativePath = Annotated[str, AfterValidator(_relative)]


@with_config(ConfigDict(extra="forbid"))
@value_type()
class Replacement:
    path: RelativePath
    old: Filled
    new: str


@with_config(ConfigDict(extra="forbid"))
@value_type()
class PaperManifest:
    key: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$")]
    arxiv: Filled
    title: Filled
    organisation: Filled
    date: datetime.date
    topics: FilledList
    level: Literal["L0", "L1", "L2", "L3"]
    fidelity: Literal["full_pipeline", "core_mechanism", "concept_demo"]
    datasets: tuple[str, ...]
    baseline: Filled
    metrics: tuple[Filled, ...]
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...]
    budget: Filled
    devices: FilledList
    omitted: tuple[str, ...]
    online_ab: str = ""
    reported: tuple[str, ...] = ()  # the paper's own figures
    tier: str = ""  # by default the campaign's last scoring tier
    add: dict[RelativePath, RelativePath] = field(default_factory=dict)  # in the repository -> in this folder
    edits: tuple[Replacement, ...] = ()

    @property
    def trains(self) -> bool:
        return self.level in ("L2", "L3")


_MANIFEST = TypeAdapter(PaperManifest)


def read_paper_manifest(path: Path) -> PaperManifest:
    try:
        import yaml
    except ImportError:
        raise MissingExtraError("papers", "Reading reproductions") from None
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("it is larger than 64 KB")
        # Every scalar as a string: YAML's own guess would read the id 2104.09860 as 2104.0986.
        fields: Any = yaml.load(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
        if isinstance(fields, dict):
            fields = {name.lower().replace("organization", "organisation"): value for name, value in fields.items()}
            fields = {name: value for name, value in fields.items() if value not in ("", "null", "~")}
        manifest = _MANIFEST.validate_python(fields)
        if not (causes := list(_flaws(manifest, path.parent))):
            return manifest
    except ValidationError as error:
        causes = [
            f"`{'.'.join(map(str, one['loc'])) or path.name}`: {_PLAINER.get(one['type'], one['msg'])}"
            for one in error.errors()
        ]
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        causes = [" ".join(str(error).split())]
    raise InputError("\n  ".join([f"{path} cannot be used:", *causes]) + "\nCorrect it and try again.")


def _flaws(manifest: PaperManifest, folder: Path) -> Iterator[str]:
    for name in (*manifest.add.values(), "checks.py"):
        if not (folder / name).is_file():
            yield f"Its folder has no {name}"
    if manifest.trains and not ((manifest.add or manifest.edits) and manifest.seeds and manifest.datasets):
        yield f"{manifest.level} needs `seeds`, `datasets`, and a change in `add` or `edits`"
    if manifest.fidelity != "full_pipeline" and not manifest.omitted:
        yield f"A {manifest.fidelity} must list what is `omitted`"
    if manifest.key == "all":
        yield "`key` cannot be `all`"

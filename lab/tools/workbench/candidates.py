"""What is raced against the original: an edit of some files, other choices for its plan, or both."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lab.errors import InputError, one_of, shown
from lab.gpu.sources import includes_of, shader_files
from lab.spec import ACCUMULATORS, Precision, Tile, TileConfig, Variant
from lab.spec.variant import ORIGINAL, Edit
from lab.tools.requests import parse_activations, parse_splits, parse_tiles

_Value = TypeVar("_Value")
_NEW_FILE = re.compile(r"(?!type\.glsl$)\w[\w-]{0,60}\.glsl")  # type.glsl is the planner's
MOST_CANDIDATES, _LONGEST_LABEL = 8, 60
_ALIKE = 0.5  # share of a file's lines


@dataclass(frozen=True)
class Choices:
    """What is None is left to the workbench, and then to the planner."""

    tile: Tile | None = None
    accumulate: str | None = None
    splits: int | None = None
    activations: str | None = None

    def applied_to(self, variant: Variant) -> Variant:
        if self.tile or self.splits:
            wishes = variant.wishes
            variant = replace(
                variant, config=TileConfig(wishes.path, self.tile or wishes.tile, self.splits or wishes.split_k)
            )
        sums, activations = self.accumulate or variant.precision.sums, self.activations or variant.precision.activations
        return replace(variant, precision=Precision(sums, activations=activations))


@dataclass(frozen=True)
class Candidate:
    label: str
    edit: Edit = ()
    choices: Choices = Choices()

    def variant_of(self, original: Variant) -> Variant:
        return replace(self.choices.applied_to(original), label=self.label, edit=self.edit)


def make_choices(tile: Any = None, accumulate: Any = None, splits: Any = None, activations: Any = None) -> Choices:
    sums = None if accumulate is None else one_of("accumulator type", accumulate, ACCUMULATORS)
    kind = None if activations is None else parse_activations(activations)
    return Choices(_only("tile", parse_tiles(tile)), sums, _only("splits", parse_splits(splits)), kind)


def make_edit(texts: Mapping[str, str]) -> Edit:
    """A file that is none of the lab's must be included by one of the others. Unchanged files are left out."""
    included = {name for text in texts.values() for name in includes_of(text)} - set(shader_files())
    edit: dict[str, str] = {}
    for name, text in texts.items():
        file = name if name in included and _NEW_FILE.fullmatch(name) else shader_file(name)
        if edit.setdefault(file, text) != text:
            raise InputError(f"this edit has two texts for {file}; make them two candidates")
    return tuple((file, text) for file, text in edit.items() if text != original_source(file))


def require_fair_race(candidates: Sequence[Candidate]) -> None:
    labels = [candidate.label for candidate in candidates]
    if not 0 < len(labels) <= MOST_CANDIDATES:
        raise InputError(f"a race takes 1 to {MOST_CANDIDATES} candidates, not {len(labels):,}")
    for label in labels:
        if not isinstance(label, str) or not label.strip() or len(label) > _LONGEST_LABEL or not label.isprintable():
            raise InputError(f"a candidate's label is one line of 1 to {_LONGEST_LABEL} letters, not {shown(label)}")
        if label == ORIGINAL or labels.count(label) > 1:
            raise InputError(f"the label {label!r} is taken; give each candidate one of its own")


def shader_file(name: object) -> str:
    """Takes a name with or without its folder and ending, so that "q4_K" is types/q4_K.glsl."""
    files = shader_files()
    spellings = {
        s.lower(): own for own, file in files.items() for s in (file.stem, f"{file.parent.name}/{file.name}", file.name)
    }
    return spellings.get(str(name).strip().lower()) or one_of("shader", name, files)


def shader_like(name: str, text: str) -> str | None:
    """Gives the lab's file that a user's is a copy of: by its name, as in my-q4_K.glsl, or else by its lines."""
    files = shader_files()
    if named := [own for own, file in files.items() if name.lower().removeprefix("my-") == file.name.lower()]:
        return named[0]
    lines = text.splitlines()
    shares = {own: difflib.SequenceMatcher(None, original_source(own).splitlines(), lines).ratio() for own in files}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > _ALIKE else None


def original_source(file: str) -> str:
    """That of a file which an edit adds is empty."""
    files = shader_files()
    return files[file].read_text(encoding="utf-8") if file in files else ""


def _only(what: str, values: Sequence[_Value]) -> _Value:
    if values[1:]:
        raise InputError(f"{what} takes one value here; to try several, race a candidate for each")
    return values[0]

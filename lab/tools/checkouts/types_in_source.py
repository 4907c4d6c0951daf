"""Which types a tree has, and which of them a changed line belongs to. It goes by names, and so is a guess."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from lab.gpu.sources import without_comments
from lab.quants.types import known_type
from lab.run.checkouts.snapshot import Snapshot
from lab.tools.workbench.changes import changes_of

_QUOTED = re.compile(r'"([a-z]\w*\d\w*)"')
_DIRECTIVE = re.compile(r"\s*#\s*(if|elif|else|endif)")
_NEGATED = re.compile(r"!|ifndef")


def types_of(snapshot: Snapshot) -> list[str]:
    """Gives those that ggml.c names, and that the lab or else a shader knows."""
    shaders = "".join(snapshot.text(path) for path in snapshot.files if snapshot.is_a_shader(path))
    names = dict.fromkeys(_QUOTED.findall(snapshot.text(f"{snapshot.ggml}src/ggml.c")))
    own = {name.lower() for name in re.findall(r"DATA_A_(\w+)", shaders)} - {"i32", "q8_1"}
    return [row.name if (row := known_type(name)) else name for name in names if known_type(name) or name in own]


def changed_lines(original: Snapshot, edited: Snapshot) -> dict[str, dict[int, set[str]]]:
    """Gives for each shader the lines whose code changed, each with the types that it is for, if it says."""
    types, found = types_of(edited), {}
    for path in filter(edited.is_a_shader, edited.changes_from(original)):
        owners = _owners(path, text := edited.text(path), types)
        changes = changes_of(((path, text),), original.text)
        if lines := {line: owners[line - 1] for change in changes for line in change.lines}:
            found[path] = lines
    return found


def changed_types(original: Snapshot, edited: Snapshot) -> list[str]:
    files = changed_lines(original, edited).values()
    named = {type for lines in files for owners in lines.values() for type in owners}
    return [type for type in types_of(edited) if type in named]


def _owners(path: str, text: str, types: Sequence[str]) -> list[set[str]]:
    """A line is for the types in the nearest heading around it that names any: of a block, or else of an #if."""
    spellings = {_spelling(type): type for type in types}
    pattern = re.compile("|".join(sorted(spellings, key=len, reverse=True)) or "$^")

    def named(words: str) -> set[str]:
        found = pattern.findall(words.lower().replace("ggml_type_", "data_a_"))
        return set() if _NEGATED.search(words) else {spellings[one] for one in found}

    owners, blocks, conditions, previous = [], list[set[str]](), list[set[str]](), ""
    for line in without_comments(text).split("\n"):
        if directive := _DIRECTIVE.match(line):
            conditions = conditions if directive[1] == "if" else conditions[:-1]
            conditions = conditions if directive[1] == "endif" else [*conditions, named(line)]
        for brace in re.findall("[{}]", line):
            blocks = [*blocks, named(previous if line.strip() == "{" else line)] if brace == "{" else blocks[:-1]
        owners.append(next(filter(None, (*blocks[::-1], *conditions[::-1])), named(PurePosixPath(path).stem)))
        previous = line
    return owners


def _spelling(type: str) -> str:
    """f16 and its like are also the names of what a shader computes in."""
    return f"data_a_{type}" if (row := known_type(type)) and not row.quantised else type.lower()

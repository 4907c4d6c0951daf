"""What an edit changes in its files, leaving comments and spacing aside."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass

from lab.gpu.sources import without_comments
from lab.spec.variant import Edit
from lab.tools.workbench.candidates import original_source

_DEFINED = re.compile(r"#\s*define\s+(\w+)|(?:struct|buffer)\s+(\w+)|(\w+) ?[(=]")


@dataclass(frozen=True)
class Change:
    """This is one run of changed lines."""

    file: str
    lines: tuple[int, ...]  # in the edit; for a removal, the one that now stands there
    removal: bool
    undone: Edit  # the whole edit, without this change
    names: frozenset[str]  # of the functions and macros that it lies in
    opens: int  # how many more braces it leaves open than the original did there


def changes_of(edit: Edit, original_of: Callable[[str], str] = original_source) -> list[Change]:
    return [change for file, _ in edit for change in _changes_in(file, original_of(file), edit)]


def _changes_in(file: str, original: str, whole: Edit) -> list[Change]:
    edit = dict(whole)[file]
    old, new = ([" ".join(line.split()) for line in without_comments(text).split("\n")] for text in (original, edit))
    texts, owners, changes = without_comments(edit).split("\n"), _owners(new), []
    for kind, old_start, old_stop, start, stop in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        added = [index for index in range(start, stop) if new[index]]
        if kind != "equal" and (added or any(old[old_start:old_stop])):
            places = added or [min(start, len(new) - 1)]
            text = "\n".join([*texts[:start], *old[old_start:old_stop], *texts[stop:]])
            undone, opens = (
                tuple((dict(whole) | {file: text}).items()),
                _opens(new[start:stop]) - _opens(old[old_start:old_stop]),
            )
            names = frozenset(name for index in places for name in owners[index])
            changes.append(Change(file, tuple(index + 1 for index in places), not added, undone, names, opens))
    return changes


def _opens(lines: list[str]) -> int:
    return sum(line.count("{") - line.count("}") for line in lines)


def _owners(lines: list[str]) -> list[set[str]]:
    """Gives for each line the names in the first line of its outermost definition."""
    owners, names, depth = [], set[str](), 0
    for line in lines:
        if not depth and (found := _DEFINED.search(line)):
            names = set(filter(None, found.groups()))
        depth = max(depth + _opens([line]), 0)
        owners.append(names)
    return owners

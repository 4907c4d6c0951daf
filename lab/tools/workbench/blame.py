"""Finds the line of an edit that is behind a compiler's error. glslc often trips much later, and in another file."""

import itertools
from collections.abc import Callable, Sequence

from lab.gpu.compiler import Diagnostic
from lab.gpu.sources import without_comments
from lab.spec.variant import Edit
from lab.tools.workbench.changes import Change

_MOST_UNDONE = 8  # changes, each of which costs a compilation


def with_its_cause(
    diagnostics: list[Diagnostic], edit: Edit, changes: Sequence[Change], compiles: Callable[[Edit], bool]
) -> list[Diagnostic]:
    """Puts the cause first, where glslc's own first error does not show it."""
    first, texts = diagnostics[0], dict(edit)
    if not (first.line and changes):
        return diagnostics
    for file, text in edit:
        if brace := _lone_brace([change for change in changes if change.file == file], text):
            return [brace, *diagnostics]
    if first.file in texts:
        return diagnostics
    suspects = changes[:_MOST_UNDONE] if changes[1:] and not compiles(edit) else []
    culprit = next((change for change in suspects if compiles(change.undone)), None if changes[1:] else changes[0])
    change, what = culprit or changes[0], "this change" if culprit else "one of the changes from here on"
    return [Diagnostic(change.file, _line_of(change, texts[change.file]), f"{what} breaks {first}"), *diagnostics]


def _lone_brace(changes: Sequence[Change], text: str) -> Diagnostic | None:
    """It is in the change after which the braces never match again."""
    depths = [0, *itertools.accumulate(change.opens for change in changes)]
    if not depths[-1]:
        return None
    change = changes[max(index for index, depth in enumerate(depths) if not depth)]
    if depths[-1] < 0:
        return Diagnostic(change.file, _line_of(change, text), "there is a } too many here, or a { is missing")
    lines, unclosed = without_comments(text).split("\n"), list[int]()
    for number in () if change.removal else change.lines:
        for mark in lines[number - 1]:
            unclosed = [*unclosed, number] if mark == "{" else unclosed[:-1] if mark == "}" else unclosed
    line = unclosed[-1] if unclosed else _line_of(change, text)
    return Diagnostic(change.file, line, "a } is missing from here on")


def _line_of(change: Change, text: str) -> int:
    """That of a removal is the last one with any text before the gap."""
    if not change.removal:
        return change.lines[0]
    before = text.split("\n")[: change.lines[0] - 1]
    return max((number for number, line in enumerate(before, 1) if line.strip()), default=1)

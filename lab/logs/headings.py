"""The outline that people type around their logs: sides, and headings above and below those."""

import re
from typing import NamedTuple

from lab.logs import side_names

_SIDE = re.compile(rf"(?:{side_names.NAME})(?: #?\d+)?", re.IGNORECASE)
_BEFORE_OR_AFTER = re.compile(r"\b(before|after)\b(?!-)", re.IGNORECASE)
_ENDS_WITH_A_SIDE = re.compile(r"((?:\S+ ){0,3}\S*\d\S*(?: \S+)??),? (master|pr)", re.IGNORECASE)  # "RX 6800 master"
_BRACKETS = re.compile(r"\([^()]*\)?")
_LEADING = re.compile(r"\s*(before|after|master|pr)\s*:\s*(?=\S)", re.IGNORECASE)
_TRAILING = re.compile(r" (?:<-+ *|# *|// *|\()(before|after|master|pr)\)?$", re.IGNORECASE)
_DECORATED = re.compile(r"(?:#+ |\*\*|__|={2,}|-{2,} |<(?:details|summary|b|h\d)>)")
_TAGS = re.compile(r"</?(?:details|summary|b|h\d)>")
_REPEAT = re.compile(r"\W*(?:run|try|round|pass|repeat) *#?\d+\W*", re.IGNORECASE)
# What the tools say besides their rows.
_MESSAGE = re.compile(
    r"(?:[a-z][\w.-]*|WARNING|ERROR|MESA[\w-]*) *: +\S|Device |Backend |Testing \d|Skipping|\d+/\d+ \w+ passed|OK$|FAIL"
    r"|\||Total time|Vulkan Timings|.*: +\d+ x |.*[A-Z]\(.*\):|.*s/run|BEGIN|COMMIT|PRAGMA|sep=.$|\W*$"
)
_LONGEST, _MOST_WORDS = 100, 8
LEVELS = 4


class Headings(NamedTuple):
    above: tuple[str, ...] = ()  # the side; outermost first
    side: str = ""
    remark: str = ""  # the rest of the side's line, as in "RTX 4070 before"
    below: tuple[str, ...] = ()


def _is_a_remark_on(side: re.Match[str], text: str) -> bool:
    """In "PR (before the last commit)" the side is the PR, and the rest tells it from another state of the PR."""
    word, whole_word = _BEFORE_OR_AFTER.search(text), re.search(rf"\b{re.escape(side[0])}\b", text)
    if not (word and whole_word) or _BEFORE_OR_AFTER.match(side[0]):
        return False
    return whole_word.start() < word.start() and text[word.end() :].strip("() ") != ""


def inline_side(line: str) -> tuple[str, str]:
    """Gives a side that is written on its row's own line, and the row."""
    if found := _LEADING.match(line):
        return found[1], line[found.end() :]
    line = line.rstrip(" ")
    if line[-1] in ")eErR" and (found := _TRAILING.search(line, max(len(line) - 20, 1))):
        return found[1], line[: found.start()].rstrip() or line
    return "", line


class Outline:
    """Headings show no depth, so those between two runs of rows replace as many of the innermost."""

    def __init__(self) -> None:
        self._now = Headings()
        self._new: list[str] = []

    def headings(self) -> Headings:
        """They are those of the row that comes next."""
        if self._new:
            self._now = self._now._replace(below=self._replacing(self._now.below))
        return self._now

    def read(self, line: str) -> bool:
        """Says whether it names a side."""
        line = line.rstrip(",;\t").strip('"')
        line = line if len(line) <= _LONGEST else f"{line[:_LONGEST]}…"
        decorated = bool(_DECORATED.match(line))
        plain = _TAGS.sub("", line).strip("#*_=-` ") if decorated else line
        text = plain.rstrip(": ")
        if not text or _MESSAGE.match(text if decorated else line) or _REPEAT.fullmatch(text):
            return False
        words = _BEFORE_OR_AFTER.findall(text)
        if (first := _SIDE.search(_BRACKETS.sub("", text))) and _is_a_remark_on(first, text):
            side, remark = text, ""
        elif len(words) == 1 and (len(text.split()) <= _MOST_WORDS or plain != text):
            side, remark = words[0], " ".join(_BEFORE_OR_AFTER.sub("", text).strip("()[]-,: ").split())
        elif _SIDE.fullmatch(text):
            side, remark = text, ""
        elif (last := _ENDS_WITH_A_SIDE.fullmatch(text)) and plain != text and not side_names.rank(last[1]):
            side, remark = last[2], last[1]
        else:
            self._new.append(text)
            return False
        self._now = Headings(self._replacing(self._now.above), side_names.spelled(side), remark)
        return True

    def _replacing(self, old: tuple[str, ...]) -> tuple[str, ...]:
        new, self._new = tuple(self._new[-LEVELS:]), []
        return old[: max(len(old) - len(new), 0)] + new

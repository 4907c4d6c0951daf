"""What the lines around the rows tell: which side they are, under what heading, and from which device and build."""

import re
from typing import NamedTuple

from lab.results.logs.bench import BUILD
from lab.results.logs.timing import Findings

_SIDES = r"master|main|baseline|upstream|old|new|(?:this |my )?(?:pr|patch|branch)|patched"
_SIDE = re.compile(rf"(?:{_SIDES})(?: #?\d+)?", re.IGNORECASE)
_BEFORE_OR_AFTER = re.compile(r"\b(before|after)\b(?!-)", re.IGNORECASE)
_INLINE = re.compile(r"\s*(before|after|master|pr)\s*:\s*(?=\S)", re.IGNORECASE)
_DECORATED = re.compile(r"(?:#+ |\*\*|__|={2,}|-{2,} |<(?:details|summary|b|h\d)>)")
_TAGS = re.compile(r"</?(?:details|summary|b|h\d)>")
_REPEAT = re.compile(r"\W*(?:run|try|round|pass|repeat) *#?\d+\W*", re.IGNORECASE)
_LONGEST_LINE, _LONGEST_HEADING, _MOST_WORDS = 1000, 100, 8
# What the tools say besides their rows.
_MESSAGE = re.compile(
    r"[\w.-]+ *: +\S|Device |Backend |Testing \d|Skipping|\d+/\d+ \w+ passed|OK$|FAIL|\||Total time|Vulkan Timings"
    r"|.*: +\d+ x |.*[A-Z]\(.*\):|.*s/run|BEGIN|COMMIT|PRAGMA|sep=.$|\W*$"
)
_DEVICE = re.compile(r"ggml_vulkan: (\d+) = ([^|]+)\||Vulkan(\d+): ([^|]+)\| uma|Device (\d+): ([^,]+),")
_DRIVER = re.compile(r" *\([^()]*\) *$")
_BACKEND = re.compile(r"Backend \d+/\d+(?:: *| \()([^\s)]+)")
_FIRST_OF_A_LOG = re.compile(
    r"Testing \d+ |ggml_vulkan: Found|ggml_cuda_init: found|Backend \d|Vulkan Timings|\| *:?--"
)
_BUILD = re.compile(r"build: +(\w+) +\(\d+\)")


class Place(NamedTuple):
    side: str = ""
    section: str = ""
    remark: str = ""  # the rest of the side's heading, as in "RTX 4070 before"
    device: str = ""
    backend: str = ""
    part: int = 0  # counts the starts of logs and tables


def inline_side(line: str) -> tuple[str, str]:
    """A side that heads its row on the same line, and the row."""
    found = _INLINE.match(line)
    return (found[1], line[found.end() :]) if found else ("", line)


def places_of(found: Findings) -> list[Place]:
    """One for each timing. Those that a later `build:` line covers gain that setting."""
    found.timings.sort(key=lambda timing: timing.line)
    others = sorted(found.others, key=lambda other: other[0], reverse=True)
    surroundings, unbuilt = _Surroundings(), 0
    places: list[Place] = []
    for index in range(len(found.timings) + 1):
        timing = found.timings[index] if index < len(found.timings) else None
        while others and (timing is None or others[-1][0] <= timing.line):
            number, line = others.pop()
            line, side = line.strip()[:_LONGEST_LINE], surroundings.place.side
            if build := _BUILD.match(line):
                for earlier, place in zip(found.timings[unbuilt:index], places[unbuilt:], strict=True):
                    if earlier.work.tokens and place[:4] == places[-1][:4]:
                        earlier.settings = {BUILD: build[1]} | earlier.settings
                unbuilt = index
            elif line:
                surroundings.read(line)
                if surroundings.place.side != side:
                    found.understood.add(number)
        if timing:
            places.append(surroundings.place)
            surroundings.headed = False
    return places


class _Surroundings:
    def __init__(self) -> None:
        self.place = Place()
        self.headed = False  # since the last row, by a line that is plainly a heading
        self._devices: dict[str, str] = {}

    def read(self, line: str) -> None:
        if _FIRST_OF_A_LOG.match(line):
            self.place = self.place._replace(part=self.place.part + 1)
        if device := _DEVICE.match(line):
            index, name = (part.strip() for part in device.groups() if part is not None)
            named = {index: _DRIVER.sub("", name) if device[1] else name}
            self._devices = named if index == "0" else self._devices | named
            self.place = self.place._replace(device=", ".join(self._devices.values()), backend="")
        elif backend := _BACKEND.match(line):
            number = backend[1][len(backend[1].rstrip("0123456789")) :]
            self.place = self.place._replace(backend=backend[1], device=self._devices.get(number, ""))
        elif line.startswith("Device description:"):
            self.place = self.place._replace(device=line.partition(":")[2].strip())
        elif len(line) <= _LONGEST_HEADING:
            self._heading(line.rstrip(",;\t").strip('"'))

    def _heading(self, line: str) -> None:
        decorated = bool(_DECORATED.match(line))
        plain = _TAGS.sub("", line).strip("#*_=-` ") if decorated else line
        text = plain.rstrip(": ")
        if _MESSAGE.match(line if not decorated else text) or not text or _REPEAT.fullmatch(text):
            return
        sides, few_words = _BEFORE_OR_AFTER.findall(text), len(text.split()) <= _MOST_WORDS
        if len(sides) == 1 and (few_words or plain != text):
            remark = " ".join(_BEFORE_OR_AFTER.sub("", text).strip("()[]-,: ").split())
            self.place = self.place._replace(side=sides[0].lower(), remark=remark)
        elif _SIDE.fullmatch(text):
            self.place = self.place._replace(side=text, remark="")
        elif decorated or plain != text:
            self.place, self.headed = self.place._replace(section=text), True
        elif not self.headed:
            self.place = self.place._replace(section=text)

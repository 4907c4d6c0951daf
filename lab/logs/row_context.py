"""What the lines around the rows tell: under which headings they stand, and from which device and build they are."""

import re
from typing import NamedTuple

from lab.errors import FileError
from lab.logs.bench import BUILD
from lab.logs.cells import as_a_heading
from lab.logs.headings import Headings, Outline
from lab.logs.side_names import is_a_side
from lab.logs.timing import Findings

_LONGEST_LINE, _MOST_DEVICES = 1000, 64
_DEVICE = re.compile(r"ggml_vulkan: (\d+) = ([^|]+)\||Vulkan(\d+): ([^|]+)\| uma|Device (\d+): ([^,]+),")
_DRIVER = re.compile(r" *\([^()]*\) *$")
_BACKEND = re.compile(r"Backend \d+/\d+(?:: *| \()([^\s)]+)")
_FIRST_OF_A_LOG = re.compile(
    r"Testing \d+ |ggml_vulkan: Found|ggml_cuda_init: found|Backend \d|Vulkan Timings|\| *:?--"
)
_BUILD = re.compile(r"build: +(\w+) +\(\d+\)")


class Place(NamedTuple):
    headings: Headings = Headings()
    device: str = ""
    backend: str = ""
    part: int = 0  # counts the starts of logs and tables


def places_of(found: Findings) -> list[Place]:
    """Gives one for each timing. Those that a later `build:` line covers gain that setting."""
    found.timings.sort(key=lambda timing: timing.line)
    others = sorted(found.others, key=lambda other: other[0], reverse=True)
    place, outline, unbuilt = Place(), Outline(), 0
    devices: dict[str, str] = {}
    places: list[Place] = []
    for index, timing in enumerate([*found.timings, None]):
        while others and (timing is None or others[-1][0] <= timing.line):
            number, line = others.pop()
            line = line.strip()[:_LONGEST_LINE]
            line = as_a_heading(line) or line
            if build := _BUILD.match(line):
                for earlier, its_place in zip(found.timings[unbuilt:index], places[unbuilt:], strict=True):
                    if earlier.work.tokens and its_place.headings == places[-1].headings:
                        earlier.settings = {BUILD: build[1]} | earlier.settings
                unbuilt = index
            elif (told := _told_by_a_tool(line, place, devices)) is not place:
                place = told
            elif outline.read(line):
                found.understood.add(number)
                if timing is None and is_a_side(line.strip("#*_:() ")):
                    _require_headings_above(number, places, found)
        if (headings := outline.headings()) is not place.headings:
            place = place._replace(headings=headings)
        places.append(place)
    return places[:-1]


def _require_headings_above(number: int, places: list[Place], found: Findings) -> None:
    """The last line names a side that has no rows. If the first rows have no side either, the names are captions."""
    if places[-1].headings.side and not (places[0].headings.side or found.timings[0].label):
        raise FileError(f"line {number} is ambiguous: it names a side below the last rows; put each name above its own")


def _told_by_a_tool(line: str, place: Place, devices: dict[str, str]) -> Place:
    """`devices` is the latest list of them, by number, and is kept up here."""
    if _FIRST_OF_A_LOG.match(line):
        place = place._replace(part=place.part + 1)
    if device := _DEVICE.match(line):
        index, name = (part.strip() for part in device.groups() if part is not None)
        if index == "0" or len(devices) > _MOST_DEVICES:
            devices.clear()
        devices[index] = _DRIVER.sub("", name) if device[1] else name
        return place._replace(device=", ".join(devices.values()), backend="")
    if backend := _BACKEND.match(line):
        number = backend[1][len(backend[1].rstrip("0123456789")) :]
        return place._replace(backend=backend[1], device=devices.get(number, ""))
    if line.startswith("Device description:"):
        return place._replace(device=line.partition(":")[2].strip())
    return place

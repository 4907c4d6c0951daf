"""Sorts a log's rows into labelled series, and says where that is a guess."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from lab.results.imported import PERF_LOGGER, Imported, imported
from lab.results.logs.bench import BUILD, FILE
from lab.results.logs.surroundings import Place, places_of
from lab.results.logs.timing import Findings, Timing


def sort_into_series(found: Findings, name: str, run: str) -> list[Imported]:
    """`name` labels the rows that the log itself does not."""
    places, timings = places_of(found), found.timings
    _complete_settings(timings, places)
    cases = _case_numbers(timings)
    labels = [timing.label or place.side for timing, place in zip(timings, places, strict=True)]
    sections, remarks = [place.section for place in places], [place.remark for place in places]
    if set(labels) == {"", "after"}:
        found.caution("the rows above “after” are read as before, which is a guess")
        labels = [label or "before" for label in labels]
    if len(set(labels)) == 1:
        labels = _labels_from_the_rows(found, cases, places, labels)
    # A heading is a setting only where it tells repeated cases apart.
    told: Sequence[Hashable] = list(zip(cases, labels, strict=True))
    for setting, headings in (("section", sections), ("heading", remarks)):
        if _tells_apart(headings, told):
            told = list(zip(told, headings, strict=True))
            for timing, heading in zip(timings, headings, strict=True):
                timing.settings = timing.settings | {setting: heading or "none"}
    return [
        imported(
            label=label or name,
            label_stated=bool(label),
            tool=timing.tool,
            problem=timing.work.problem,
            flops=timing.work.flops,
            bytes_moved=timing.work.bytes_moved,
            tokens=timing.work.tokens,
            device=timing.device,
            stated=timing.settings,
            date=timing.date,
            run=run,
            mean_us=timing.mean_us,
            deviation=timing.deviation,
            samples_us=timing.samples_us,
        )
        for timing, label in zip(timings, labels, strict=True)
    ]


def _complete_settings(timings: list[Timing], places: list[Place]) -> None:
    """A model's folder is dropped, since it often names its owner. Files that then look alike are numbered."""
    files: dict[str, str] = {}
    names: Counter[str] = Counter()
    made: dict[tuple[int, str], tuple[dict[str, str], dict[str, str]]] = {}
    for timing, place in zip(timings, places, strict=True):
        timing.device = timing.device or place.device
        key = id(timing.settings), "" if timing.work.tokens else place.backend
        if key not in made:
            settings = ({"backend": key[1]} if key[1] else {}) | timing.settings
            if path := settings.get(FILE):
                if path not in files:
                    name = re.split(r"[/\\]", path)[-1]
                    names[name] += 1
                    files[path] = name + f" ({names[name]})" * (names[name] > 1)
                settings[FILE] = files[path]
            made[key] = settings, timing.settings  # kept alive, so that its id stays its own
        timing.settings = made[key][0]


def _case_numbers(timings: list[Timing]) -> list[int]:
    """Equal where two rows differ in nothing but their build."""
    numbers: dict[Hashable, int] = {}
    settings: dict[int, Hashable] = {}
    for timing in timings:
        if id(timing.settings) not in settings:
            settings[id(timing.settings)] = frozenset(item for item in timing.settings.items() if item[0] != BUILD)
    return [
        numbers.setdefault((t.tool, t.device, settings[id(t.settings)], *t.work.problem.values()), len(numbers))
        for t in timings
    ]


def _labels_from_the_rows(found: Findings, cases: list[int], places: list[Place], labels: list[str]) -> list[str]:
    sections = [place.section for place in places]
    builds = [timing.settings.get(BUILD, "") for timing in found.timings]
    if _tells_apart(sections, cases):
        labels = [section or label for section, label in zip(sections, labels, strict=True)]
        shown = ", ".join(f"“{label}”" for label in list(dict.fromkeys(filter(None, labels)))[:4])
        found.caution(f"cases come again under other headings, so as a guess those are read as series: {shown}")
        return labels
    if _tells_apart(builds, cases):
        return builds
    if not labels[0] and _in_pairs(found.timings, cases, places):
        found.caution(
            "each case comes twice in a row, so as a guess it is read as before, then after; "
            "if they are repeats, put a line “before:” or “after:” above them"
        )
        return ["before", "after"] * (len(cases) // 2)
    return labels


def _tells_apart(marks: Sequence[Hashable], cases: Sequence[Hashable]) -> bool:
    return len(set(marks)) > 1 and len(set(zip(marks, cases, strict=True))) > len(set(cases))


def _in_pairs(timings: list[Timing], cases: list[int], places: list[Place]) -> bool:
    return (
        cases[::2] == cases[1::2]
        and 2 * len(set(cases)) == len(cases)
        and all(first.part == second.part for first, second in zip(places[::2], places[1::2], strict=True))
        and not (timings[0].tool == PERF_LOGGER and places[0].part != places[-1].part)
    )

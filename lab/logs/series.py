"""Sorts a log's rows into labelled series, and says where that is a guess."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from lab.logs import side_names
from lab.logs.bench import BUILD, FILE
from lab.logs.headings import LEVELS
from lab.logs.row_context import Place, places_of
from lab.logs.timing import PERF_LOGGER, Findings, Timing
from lab.plurals import listed
from lab.spec import DeviceFacts, Record
from lab.spec.record import Logged

_MOST_IN_PAIRS = 200  # labels


def sort_into_series(found: Findings, name: str, run: str) -> list[Record]:
    """`name` labels the rows that the log itself does not."""
    places, timings = places_of(found), found.timings
    _complete_settings(timings, places)
    cases = _case_numbers(timings)
    sides, columns = [place.headings.side for place in places], [timing.label for timing in timings]
    # A name that every column has, such as "mean", tells less than the sides do.
    pairs = zip(sides, columns, strict=True) if len(set(columns)) == 1 else zip(columns, sides, strict=True)
    labels = [first or second for first, second in pairs]
    above, below = (_levels([getattr(place.headings, name) for place in places]) for name in ("above", "below"))
    remarks = [place.headings.remark for place in places]
    if set(labels) == {"", "after"}:
        found.caution("the rows above “after” are read as before, which is a guess")
        labels = [label or "before" for label in labels]
    if len(set(labels)) == 1 or "" in labels:
        labels = _labels_from_the_rows(found, cases, places, labels, below)
    spellings = {label.lower(): label for label in reversed(dict.fromkeys(labels))}
    labels = [spellings[label.lower()] for label in labels] if len(spellings) < len(set(labels)) else labels
    if len(distinct := set(labels)) <= _MOST_IN_PAIRS and (split := side_names.in_pairs(distinct)):
        for timing, label in zip(timings, labels, strict=True):
            parts = filter(None, (timing.settings.get("section"), split[label][1] if label in split else ""))
            timing.settings = timing.settings | {"section": ", ".join(parts) or "none"}
        cases, labels = _case_numbers(timings), [split[label][0] if label in split else label for label in labels]
        below = [level for level in below if distinct.isdisjoint(level)]
    labels, pairings = _each_with_its_own_sides(found, places, labels)
    levels = [*above, *below, remarks, pairings] if any(pairings) else [*above, *below, sides, remarks]
    _add_sections(timings, list(zip(cases, labels, strict=True)), levels)
    facts = {device: DeviceFacts(name=device, kind="other", driver="") for device in {t.device for t in timings}}
    return [
        Record(
            label=label or name,
            problem=t.work.problem,
            device=facts[t.device],
            flops=t.work.flops,
            bytes_moved=t.work.bytes_moved,
            date=t.date,
            run=run,
            samples_us=tuple(t.samples_us) or (t.mean_us,),
            log=Logged(t.tool, bool(label), t.order_stated, t.work.tokens, t.settings, t.mean_us, t.deviation, t.calls),
        )
        for t, label in zip(timings, labels, strict=True)
    ]


def _each_with_its_own_sides(found: Findings, places: list[Place], labels: list[str]) -> tuple[list[str], list[str]]:
    """Where each table or card has two sides, under names that the others lack, no side is set against another's.

    Also gives for each row the names that it then loses.
    """
    if len(set(labels)) < 3:
        return labels, []
    parts = [
        t.table if t.label else (p.headings.above, p.headings.remark)
        for t, p in zip(found.timings, places, strict=True)
    ]
    names: dict[Hashable, dict[str, bool]] = {}
    for part, label, timing in zip(parts, labels, found.timings, strict=True):
        names.setdefault(part, {})[label] = timing.order_stated
    if len(names) < 2 or {len(own) for own in names.values()} != {2} or set.intersection(*map(set, names.values())):
        return labels, []
    pairs = {part: list(own) if all(own.values()) else sorted(own, key=side_names.rank) for part, own in names.items()}
    listing = listed(list(dict.fromkeys(f"“{after}” over “{before}”" for before, after in pairs.values())))
    found.caution(f"the parts name their sides differently, so each is read as after over before: {listing}")
    sides = ["before" if label == pairs[part][0] else "after" for part, label in zip(parts, labels, strict=True)]
    return sides, [" to ".join(pairs[part]) for part in parts]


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
                    files[path] = name + (f" ({names[name]})" if names[name] > 1 else "")
                settings[FILE] = files[path]
            made[key] = settings, timing.settings  # kept alive, so that its id stays its own
        timing.settings = made[key][0]


def _case_numbers(timings: list[Timing]) -> list[int]:
    """They are equal where two rows differ in nothing but their build."""
    numbers: dict[Hashable, int] = {}
    settings: dict[int, Hashable] = {}
    for timing in timings:
        if id(timing.settings) not in settings:
            settings[id(timing.settings)] = frozenset(item for item in timing.settings.items() if item[0] != BUILD)
    return [
        numbers.setdefault((t.tool, t.device, settings[id(t.settings)], t.work.problem), len(numbers)) for t in timings
    ]


def _levels(outlines: list[tuple[str, ...]]) -> list[list[str]]:
    """Gives each row's innermost heading, then each row's next, and so on."""
    depth = min(max(map(len, outlines)), LEVELS)
    return [[outline[-level] if len(outline) >= level else "" for outline in outlines] for level in range(1, depth + 1)]


def _add_sections(timings: list[Timing], cases: Sequence[Hashable], levels: list[list[str]]) -> None:
    """A heading is a setting only where it tells repeated cases apart."""
    telling = []
    for headings in levels:
        if _tells_apart(headings, cases):
            cases = list(zip(cases, headings, strict=True))
            telling.append(headings)
    for timing, *headings in zip(timings, *telling, strict=True) if telling else ():
        parts = filter(None, [*headings, timing.settings.get("section")])  # a table's columns may give one too
        timing.settings = timing.settings | {"section": ", ".join(parts) or "none"}


def _labels_from_the_rows(
    found: Findings, cases: list[int], places: list[Place], labels: list[str], below: list[list[str]]
) -> list[str]:
    """This serves where the log names one side or none, or leaves some rows out of its sides."""
    several = len(set(labels) - {""}) > 1
    for headings in below:
        guessed = [
            label if several and label else heading or label for heading, label in zip(headings, labels, strict=True)
        ]
        if guessed != labels and _tells_apart(guessed, cases):
            shown = ", ".join(f"“{label}”" for label in list(dict.fromkeys(filter(None, guessed)))[:4])
            found.caution(f"cases come again under other headings, so as a guess those are read as series: {shown}")
            return guessed
    if len(set(labels)) > 1:
        return labels
    builds = [timing.settings.get(BUILD, "") for timing in found.timings]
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

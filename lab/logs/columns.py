"""Tells a table's columns apart, as settings, series and ratios."""

import itertools
import math
import re
from dataclasses import dataclass, field

from lab.errors import FileError
from lab.logs import side_names
from lab.logs.bench import SETTINGS
from lab.logs.numbers import NUMBER, Numbers
from lab.logs.timing import Findings

# Whatever stands between a mean and its deviation is "±", as some code page spelled it.
PLUS_MINUS = r"[^\x00-\x7f]{1,2}|\?\??|\+-"
VALUE = re.compile(rf"({NUMBER})\**(?: *(?:{PLUS_MINUS}) *({NUMBER}))?\** *([%x×])?(?: *\([^()]*\))?")
LENGTH_NAMES = re.compile(r"pp(?:[ _-]?(?:length|size))?|n_prompt|prompt(?:[ _](?:length|size|tokens))?", re.IGNORECASE)
KEY_NAMES = re.compile(rf"test(?: name)?|op parameters|n|length|tokens|{LENGTH_NAMES.pattern}", re.IGNORECASE)
RATIO = re.compile(
    r"speed[ -]?up|\bratio\b|\bvs\b|%$|^%|\(%\)|Δ|^(?:change|delta|diff|difference|gain|improvement)$", re.IGNORECASE
)
_DEVIATION = re.compile(r"^(?:±|std ?dev|stdev|sd|\u03c3)", re.IGNORECASE)
UNIT = re.compile(r"\(?(?<![\w/])(t(?:ok|okens?)?/s(?:ec)?|[MGT]FLOPS|GB/s|[uµm]s(?:/run)?)(?![\w/])\)?", re.IGNORECASE)
_TIME = re.compile(r"\btime\b|\bseconds\b|\(s\)", re.IGNORECASE)
_TIME_UNIT = re.compile(r"(?:\bin |\()(?:[uµm]s|(?:milli|micro)?seconds)\b", re.IGNORECASE)
_SIDE = re.compile(rf"\b(?:{side_names.NAME})\b", re.IGNORECASE)
_RATIO_FORMS = ((0, 1), (1, 1), (1, 100))  # less what, and times what: 1.05, 0.05 or 5


@dataclass
class Table:
    delimiter: str
    key: int  # the column that names the test, or has the operation's parameters
    names: list[str]  # empty without a header
    closed: bool  # its rows end with a bar
    title: str  # the line above its header
    rows: list[tuple[int, list[str]]] = field(default_factory=list)


@dataclass
class Series:
    place: int
    label: str
    unit: str
    values: list[float]
    deviations: list[float]
    section: str = ""


def series_of(table: Table, names: list[str], figures: dict[int, list[re.Match[str] | None]]) -> list[Series]:
    numbers = Numbers(
        {part for column in figures.values() for cell in column if cell for part in (cell[1], cell[2]) if part},
        table.delimiter,
    )
    lines = [line for line, _ in table.rows]
    with_units = any(UNIT.search(names[place]) for place in figures)
    titled_as_times = not table.closed and _TIME_UNIT.search(table.title) and "/s" not in table.title
    series: list[Series] = []
    for place, column in figures.items():
        name = names[place]
        unit = UNIT.search(name)
        # A branch may be called anything, so a name that starts with its unit is a series.
        is_ratio = RATIO.search(name) and not (unit and unit.start() == 0 and name[unit.end() :].strip() != "speedup")
        if is_ratio or any(cell and cell[3] for cell in column) or name.lower() in SETTINGS:
            continue
        values, deviations = (
            [
                numbers.read(cell[part], line) if cell and cell[part] else math.nan
                for cell, line in zip(column, lines, strict=True)
            ]
            for part in (1, 2)
        )
        if _DEVIATION.match(name) and series:
            series[-1].deviations = values
        elif unit or not (with_units or _follows_from(values, series)):
            label = " ".join(UNIT.sub("", name, count=1).removeprefix("Bandwidth").split())
            series.append(
                Series(
                    place,
                    label,
                    unit[1].lower() if unit else ("s" if _TIME.search(name) or titled_as_times else ""),
                    values,
                    deviations,
                )
            )
    named = [bool(names[one.place]) for one in series]
    if (table.delimiter == "," and not all(named) and _may_be_split(table)) or (any(named) and not all(named)):
        raise FileError(
            f"line {lines[0]} is ambiguous: it has figures with no name above them, as when decimal commas "
            "meet commas between the cells; name each column, or save the table with tabs"
        )
    return series


def _may_be_split(table: Table) -> bool:
    figures = [cell for _, cells in table.rows for cell in cells[table.key + 1 :] if cell]
    return len(figures) > len(table.rows) and not any("." in cell or "," in cell for cell in figures)


def _follows_from(values: list[float], series: list[Series]) -> bool:
    """Says whether a column is the ratio or the difference of two earlier ones, whatever it is called."""
    for first, second in itertools.permutations(series[-4:], 2):
        rows = [row for row in zip(first.values, second.values, values, strict=True) if row[0] > 0 and row[1] > 0]
        rows = [row for row in rows if not math.isnan(row[2])]
        if rows and (
            any(all(_near((b / a - less) * times, c) for a, b, c in rows) for less, times in _RATIO_FORMS)
            or all(abs(b - a - c) < 0.02 for a, b, c in rows)
        ):
            return True
    return False


def _near(exact: float, printed: float) -> bool:
    return abs(exact - printed) <= (0.051 if round(printed, 1) == printed else 0.011)


def settings_among(series: list[Series], table: Table) -> list[int]:
    """Takes from the series the leading columns of whole numbers that tell repeated tests apart."""
    places: list[int] = []
    cases: list[tuple[str, ...]] = [tuple(cells[: table.key + 1]) for _, cells in table.rows] if series[1:] else []
    while series[1:] and len(set(cases)) < len(cases) and not (series[0].unit or side_names.rank(series[0].label)):
        column = [cells[series[0].place] for _, cells in table.rows]
        if not (series[0].label and all(map(str.isdecimal, column))):
            break
        cases = [(*case, cell) for case, cell in zip(cases, column, strict=True)]
        places.append(series.pop(0).place)
    return places


def label_series(found: Findings, series: list[Series]) -> None:
    """A lone series takes its label from the headings around the table, unless its column has one."""
    labels = [one.label for one in series]
    if len(series) > 1 and len(set(labels) - {""}) < len(labels):
        labels = ["before", "after"] if len(series) == 2 else [f"column {one.place + 1}" for one in series]
        found.caution(f"columns lack names of their own, so as a guess they are read as {', '.join(labels)}")
    words = [word for label in labels if (word := _SIDE.search(label))]
    in_pairs = len(words) == len(labels) == 2 * len({_beside(word) for word in words}) > 2  # "master fa=0", "PR fa=0"
    for place, one in enumerate(series):
        label, one.section = (words[place][0], _beside(words[place])) if in_pairs else (labels[place], "")
        one.label = side_names.spelled(label)


def _beside(word: re.Match[str]) -> str:
    return " ".join((word.string[: word.start()] + word.string[word.end() :]).strip("()-,: ").split()) or "none"

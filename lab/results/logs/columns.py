"""Tells a table's columns apart, as settings, series and ratios, and makes a row of each figure."""

import functools
import itertools
import math
import re
from dataclasses import dataclass, field

from lab.errors import FileError
from lab.results.imported import BACKEND_OPS, LLAMA_BENCH
from lab.results.logs import timing
from lab.results.logs.bench import DEVICE, MODEL, SETTINGS, TEST, named_work, settings_of
from lab.results.logs.numbers import NUMBER, Numbers
from lab.results.logs.operations import MATMULS, tested_operation
from lab.results.logs.timing import Findings, Timing, Work, per, relative

# Whatever stands between a mean and its deviation is "±", as some code page spelled it.
VALUE = re.compile(rf"({NUMBER})(?: *(?:[^\x00-\x7f]{{1,2}}|\?\??|\+-) *({NUMBER}))? *([%x×])?")
LENGTH_NAMES = re.compile(r"pp(?:[ _-]?(?:length|size))?|n_prompt|prompt(?:[ _](?:length|size|tokens))?", re.IGNORECASE)
KEY_NAMES = re.compile(rf"test(?: name)?|op parameters|n|length|tokens|{LENGTH_NAMES.pattern}", re.IGNORECASE)
_RATIO = re.compile(
    r"speed[ -]?up|\bratio\b|\bvs\b|%$|^%|\(%\)|Δ|^(?:change|delta|diff|difference|gain|improvement)$", re.IGNORECASE
)
_DEVIATION = re.compile(r"^(?:±|std ?dev|stdev|sd|\u03c3)", re.IGNORECASE)
_UNIT = re.compile(
    r"\(?(?<![\w/])(t(?:ok|okens?)?/s(?:ec)?|[MGT]FLOPS|GB/s|[uµm]s(?:/run)?)(?![\w/])\)?", re.IGNORECASE
)
_TIME = re.compile(r"\btime\b|\bseconds\b|\(s\)", re.IGNORECASE)
_FLOP_PER_US = {"mflops": 1.0, "gflops": 1e3, "tflops": 1e6}
_SIZE = re.compile(r"[\d.,]+ +[MG]iB")
_RATIO_FORMS = ((0, 1), (1, 1), (1, 100))  # less what, and times what: 1.05, 0.05 or 5


@dataclass
class Table:
    delimiter: str
    key: int  # the column that names the test, or has the operation's parameters
    names: list[str]  # empty without a header
    closed: bool  # its rows end with a bar
    rows: list[tuple[int, list[str]]] = field(default_factory=list)


@dataclass
class _Series:
    place: int
    label: str
    unit: str
    values: list[float]
    deviations: list[float]


def add_table(found: Findings, table: Table) -> None:
    width = max(len(table.names), *(len(cells) for _, cells in table.rows))
    for _, cells in table.rows:
        cells += [""] * (width - len(cells))
    names, columns = _names(table, width), list(zip(*(cells for _, cells in table.rows), strict=True))
    right = {place: columns[place] for place in range(table.key + 1, width) if columns[place] != columns[table.key]}
    figures = {place: list(map(VALUE.fullmatch, cells)) for place, cells in right.items()}
    figures = {place: column for place, column in figures.items() if any(column)}
    if any(TEST.fullmatch(cell) for place in right if place not in figures for cell in set(right[place])):
        raise FileError(
            f"line {table.rows[0][0]} is ambiguous: its table has two lists of tests; put one under the other"
        )
    series = _series(table, names, figures)
    _label(found, table, series)
    # What stands to the right of the tests can tell rows apart as well, but a ratio cannot.
    described = [*range(table.key)] + [
        place
        for place in right
        if names[place].lower() in SETTINGS or not (place in figures or _RATIO.search(names[place]))
    ]
    headings = tuple(names[place] or f"column {place + 1}" for place in described)
    for index, (line, cells) in enumerate(table.rows):
        work, device, settings = _case(cells[table.key], headings, tuple([cells[place] for place in described]))
        if isinstance(work, str):
            found.untimed[work] += 1
            found.others.append((line, ""))
            continue
        for one in series:
            value = one.values[index]
            if work and not math.isnan(value):
                tool, deviation = LLAMA_BENCH if work.tokens else BACKEND_OPS, relative(one.deviations[index], value)
                time_us = _time_us(work, value, one.unit, line)
                found.add(Timing(line, tool, work, time_us, settings, deviation, (), device, "", one.label))
            elif cells[one.place].strip("-–— "):
                found.damaged.append(line)


def _names(table: Table, width: int) -> list[str]:
    names, first = table.names, table.rows[0][1]
    if not names and table.key > 0:
        names = [MODEL, "size", "params", "backend"][: table.key] if _SIZE.fullmatch(first[1]) else []
    return names + [""] * (width - len(names))


def _series(table: Table, names: list[str], figures: dict[int, list[re.Match[str] | None]]) -> list[_Series]:
    numbers = Numbers(
        {part for column in figures.values() for cell in column if cell for part in (cell[1], cell[2]) if part},
        table.delimiter,
    )
    lines = [line for line, _ in table.rows]
    with_units = any(_UNIT.search(names[place]) for place in figures)
    series: list[_Series] = []
    for place, column in figures.items():
        name = names[place]
        unit = _UNIT.search(name)
        # A branch may be called anything, so a name that starts with its unit is a series.
        is_ratio = _RATIO.search(name) and not (unit and unit.start() == 0 and name[unit.end() :].strip() != "speedup")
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
            label = " ".join(_UNIT.sub("", name, count=1).removeprefix("Bandwidth").split())
            series.append(
                _Series(place, label, unit[1].lower() if unit else "s" * bool(_TIME.search(name)), values, deviations)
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


def _follows_from(values: list[float], series: list[_Series]) -> bool:
    """Whether a column is the ratio or the difference of two earlier ones, whatever it is called."""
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


def _label(found: Findings, table: Table, series: list[_Series]) -> None:
    """A lone series takes its label from the headings around the table, unless its column has one."""
    labels = [one.label for one in series]
    if len(series) > 1 and len(set(labels) - {""}) < len(labels):
        labels = ["before", "after"] if len(series) == 2 else [f"column {one.place + 1}" for one in series]
        found.caution(f"columns lack names of their own, so as a guess they are read as {', '.join(labels)}")
    for one, label in zip(series, labels, strict=True):
        one.label = label.lower() if label.lower() in ("before", "after") else label


def _case(key: str, names: tuple[str, ...], cells: tuple[str, ...]) -> tuple[Work | str | None, str, dict[str, str]]:
    """In place of the work stands the reason for passing it over, or None if it is damaged."""
    model, op, device, settings = _described(names, cells)
    if test := TEST.fullmatch(key):
        return named_work(model, test), device, settings
    if not op:
        return timing.OTHER_OPERATION, device, settings
    work, own = tested_operation(op, key) or (None, {})
    return work, device, settings | own if own else settings


@functools.lru_cache(maxsize=1 << 12)
def _described(names: tuple[str, ...], cells: tuple[str, ...]) -> tuple[str, str, str, dict[str, str]]:
    """The model, the matmul's name, the device, and the other settings."""
    settings = settings_of(zip(names, cells, strict=True))
    op = next((settings.pop(name) for name, value in list(settings.items()) if value in MATMULS), "")
    return settings.pop(MODEL, ""), op, settings.pop(DEVICE, ""), settings


def _time_us(work: Work, value: float, unit: str, line: int) -> float:
    if work.tokens and (not unit or (unit.startswith("t") and "/" in unit)):
        return per(work.tokens * 1e6, value)
    if work.flops and unit in _FLOP_PER_US:
        return per(work.flops, value * _FLOP_PER_US[unit])
    if work.flops and unit[:2] in ("us", "µs", "ms"):
        return value * (1e3 if unit[0] == "m" else 1)
    wanted = "t/s" if work.tokens else "TFLOPS, GFLOPS or us"
    raise FileError(f"line {line} is ambiguous: its figures must be in {wanted}, with that unit in the header")

"""Tells what each of a table's columns of figures is: a series, a setting, or something to pass over."""

import itertools
import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.errors import FileError
from lab.logs import side_names
from lab.logs.bench import SETTINGS
from lab.logs.cells import DEVIATION, RATIO, UNIT, VALUE, Table, names_figures
from lab.logs.numbers import Numbers
from lab.logs.quantities import says_other, says_time
from lab.logs.timing import Findings

_GAIN = re.compile(r"speed[ -]?up|gain|improvement", re.IGNORECASE)
_HARDLY_A_SPEEDUP = 200
_RATIO_FORMS = ((0, 1), (1, 1), (1, 100), (0, 100))  # less what, and times what: 1.05, 0.05, 5 or 105


@dataclass
class Series:
    place: int
    name: str
    label: str
    unit: str
    values: list[float] = field(default_factory=list)  # NaN where a cell has none
    deviations: list[float] = field(default_factory=list)
    own_units: dict[int, str] = field(default_factory=dict)  # by row, where its cell has one
    marked_as_ratios: bool = False
    has_remarks: bool = False
    section: str = ""

    @property
    def is_a_time(self) -> bool:
        return self.unit[:2] in ("s", "us", "µs", "μs", "ms")


class Columns(NamedTuple):
    series: list[Series]
    figures: set[int]  # the places of all that hold figures and are no setting
    order_stated: bool  # the table's own ratios say that the first series is the baseline


def read_columns(found: Findings, table: Table, places: list[int]) -> Columns:
    columns = _with_figures(table, places)
    settings = _settings_among(columns, table)
    columns = [one for one in columns if one.place not in settings]
    series, ratios = _series_among(found, columns)
    _require_names(series, table)
    titled_as_times = any(map(says_time, table.captions))
    for one in series:
        one.unit = one.unit or ("s" if says_time(one.name) or titled_as_times else "")
        if one.has_remarks:
            found.pass_over(one.name or str(one.place + 1), "only its remarks in brackets")
    _label(found, series)
    if any(itertools.starmap(_are_far_apart, itertools.pairwise(series))):
        found.caution(f"some rows have figures over {_HARDLY_A_SPEEDUP} times apart, so one may be misread")
    return Columns(series, {one.place for one in columns}, _order_by_ratios(found, series, ratios, table))


def _with_figures(table: Table, places: list[int]) -> list[Series]:
    """A column that is named as a series is one, even if no cell of it can be read."""
    found = [_column(table, place) for place in places if table.names[place].lower() not in SETTINGS]
    found = [(one, means, deviations) for one, means, deviations in found if any(means) or names_figures(one.name)]
    numbers = Numbers((text for _, *both in found for texts in both for text in texts if text), table.delimiter)
    for one, *both in found:
        read = _as_a_ratio if _is_a_ratio(one) else numbers.read
        one.values, one.deviations = (
            [read(text, line) if text else math.nan for text, (line, _) in zip(texts, table.rows, strict=True)]
            for texts in both
        )
    return [one for one, _, _ in found]


def _column(table: Table, place: int) -> tuple[Series, list[str], list[str]]:
    """Its means and deviations stay text, since only all the table's numbers together tell their decimal mark."""
    name, means, deviations = table.names[place], list[str](), list[str]()
    label = " ".join(UNIT.sub("", name, count=1).removeprefix("Bandwidth").split()).strip(",: ")
    label = inner[1] if (inner := re.fullmatch(r"[(\[]([^()\[\]]*)[)\]]", label)) else label
    column = Series(place, name, label, found[1].lower() if (found := UNIT.search(name)) else "")
    for row, cell in enumerate(map(VALUE.fullmatch, table.column(place))):
        mean, deviation, mark, unit, remark = cell.groups("") if cell else ("",) * 5
        means.append(mean)
        deviations.append(deviation)
        column.marked_as_ratios |= bool(mark) or mean[:1] == "+"
        column.has_remarks |= bool(remark)
        if unit:
            column.own_units[row], column.unit = unit.lower(), column.unit or unit.lower()
    return column, means, deviations


def _as_a_ratio(text: str, line: int) -> float:
    """A ratio is never in the thousands, so its one mark is the decimal one."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _settings_among(columns: list[Series], table: Table) -> list[int]:
    """Finds the columns of whole numbers that tell repeated tests apart. Unless others have units, they must lead."""
    places: list[int] = []
    cases = [tuple(cells[: table.key + 1]) for _, cells in table.rows] if columns[1:] else []
    with_units = any(one.unit for one in columns)
    for one in columns if with_units else columns[:-1]:
        cells = table.column(one.place)
        plain = one.label and not (one.unit or side_names.rank(one.label) or _is_other(one))
        if plain and len(set(cases)) < len(cases) and all(map(str.isdecimal, cells)):
            cases = [(*case, cell) for case, cell in zip(cases, cells, strict=True)]
            places.append(one.place)
        elif not with_units:
            break
    return places


def _is_other(column: Series) -> bool:
    return says_other(column.name) and not (column.unit and "/W" not in column.name)


def _series_among(found: Findings, columns: list[Series]) -> tuple[list[Series], list[Series]]:
    """Gives the series and the ratios, and accounts for every other column."""
    series: list[Series] = []
    ratios: list[Series] = []
    with_units = [one for one in columns if one.unit and not (_is_a_ratio(one) or _is_a_deviation(one))]
    # Where a lone series has a name, there is likely another to set it against.
    wants_a_partner = len(with_units) == 1 and bool(with_units[0].label)
    for one in columns:
        name = one.name or str(one.place + 1)
        like_a_side = side_names.rank(one.label) or not all(map(math.isnan, one.deviations))
        if _is_a_deviation(one) and series:
            own = " ".join(DEVIATION.sub("", one.label).strip("()_ ").split())
            next((other for other in series if own and other.label == own), series[-1]).deviations = one.values
        elif _is_a_ratio(one) or _is_derived(one, series):
            ratios.append(one)
            found.pass_over(name, "ratios or differences")
        elif _is_other(one):
            found.pass_over(name, "no speed or time")
        elif one.unit or not with_units or like_a_side or (wants_a_partner and one.label and not says_time(one.name)):
            series.append(one)
        else:
            found.caution(f"the column “{name}” is passed over, since it has no unit and names no side")
    if len(units := {one.unit for one in with_units}) == 1:
        for one in series:
            one.unit = one.unit or ("" if says_time(one.name) else min(units))
    return _one_unit_a_side(found, series), ratios


def _one_unit_a_side(found: Findings, series: list[Series]) -> list[Series]:
    """A table may give each side's time as well as its rate. Tokens a second and FLOPS rank first, then a time."""

    def merit(one: Series) -> tuple[bool, bool]:
        return "/s" in one.unit and one.unit[0] == "t", one.unit != "gb/s"

    kept = []
    for one in series:
        best = max((other for other in series if other.label == one.label), key=merit)
        if one.unit == best.unit or not (one.unit and best.unit):
            kept.append(one)
        else:
            found.pass_over(one.name, "the same in another unit")
    return kept


def _is_a_deviation(column: Series) -> bool:
    mark = DEVIATION.search(column.name)
    return bool(
        mark
        and (mark.start() == 0 or all(map(math.isnan, column.deviations)))
        and not all(map(math.isnan, column.values))
    )


def _is_a_ratio(column: Series) -> bool:
    """A branch may be called anything, so a name that starts with its unit is a series."""
    unit = UNIT.match(column.name)
    by_name = RATIO.search(column.name) and not (unit and not RATIO.fullmatch(column.label))
    return bool(by_name) or column.marked_as_ratios


def _require_names(series: list[Series], table: Table) -> None:
    named = [bool(one.name) for one in series]
    figures = [cell for _, cells in table.rows for cell in cells[table.key + 1 :] if cell] if not all(named) else []
    may_be_split = table.delimiter == "," and len(figures) > len(table.rows) and not re.search("[.,]", "".join(figures))
    if may_be_split or (any(named) and not all(named)):
        raise FileError(
            f"line {table.rows[0][0]} is ambiguous: it has figures with no name above them, as when decimal commas "
            "meet commas between the cells; name each column, or save the table with tabs"
        )


def _are_far_apart(first: Series, second: Series) -> bool:
    if first.unit != second.unit or first.own_units or second.own_units:
        return False
    rows = zip(first.values, second.values, strict=True)
    return any(a > _HARDLY_A_SPEEDUP * b > 0 or b > _HARDLY_A_SPEEDUP * a > 0 for a, b in rows)


def _is_derived(column: Series, series: list[Series]) -> bool:
    """It is named as "PR/master" is, or else its figures tell."""
    parts = {part.strip().lower() for part in re.split(r"[/÷:−-]", column.label)}
    if len(parts) == 2 and parts <= {one.label.lower() for one in series}:
        return True
    names_one_side = side_names.rank(column.label) and sum(one.label in column.label for one in series) < 2
    is_measured = column.unit or names_one_side or not all(map(math.isnan, column.deviations))
    return not is_measured and _follows_from(column, series)


def _follows_from(column: Series, series: list[Series]) -> bool:
    """Says whether it is the ratio or the difference of two earlier ones, whatever it is called."""
    return any(
        _is_the_ratio(column, first, second)
        or ((rows := _rows(first, second, column)) and all(abs(b - a - c) < 0.02 for a, b, c in rows))
        for first, second in itertools.permutations(series[-4:], 2)
    )


def _is_the_ratio(column: Series, below: Series, above: Series) -> bool:
    rows = _rows(below, above, column)
    return bool(rows) and any(all(_near((b / a - less) * times, c) for a, b, c in rows) for less, times in _RATIO_FORMS)


def _rows(first: Series, second: Series, third: Series) -> list[tuple[float, float, float]]:
    rows = zip(first.values, second.values, third.values, strict=True)
    return [(a, b, c) for a, b, c in rows if a > 0 and b > 0 and not math.isnan(c)]


def _near(exact: float, printed: float) -> bool:
    return abs(exact - printed) <= (0.051 if round(printed, 1) == printed else 0.011)


def _order_by_ratios(found: Findings, series: list[Series], ratios: list[Series], table: Table) -> bool:
    """A table's own speed-ups tell its baseline, which is then put first. They also check that it is read rightly."""
    if len(series) != 2 or not (gains := [one for one in ratios if _GAIN.search(one.name)]):
        return False
    first, second = series
    in_order, reversed_order = (_is_the_ratio(gains[0], *pair) for pair in ((first, second), (second, first)))
    if first.is_a_time:
        in_order, reversed_order = reversed_order, in_order
    # That is how compare-llama-bench.py heads its two, and its baseline may have any name.
    by_the_script = all(UNIT.match(one.name) and one.name.endswith(f" {one.label}") for one in series)
    if in_order == reversed_order or (by_the_script and in_order):
        return by_the_script and in_order
    by_names = side_names.rank(second.label) - side_names.rank(first.label)
    if not by_names:
        series[:] = (first, second) if in_order else (second, first)
    elif (by_names > 0) != in_order and not first.unit:
        raise FileError(
            f"line {table.rows[0][0]} is ambiguous: by its column “{gains[0].name}”, less is better, "
            "but its figures have no unit; put that in the header"
        )
    elif (by_names > 0) != in_order:
        found.caution(f"the column “{gains[0].name}” has the sides the other way round, and the names are followed")
    return not by_names


def _label(found: Findings, series: list[Series]) -> None:
    """A lone series takes its label from the headings around the table, unless its column has one."""
    labels = [side_names.spelled(one.label) for one in series]
    if len(series) > 1 and len(set(labels) - {""}) < len(labels):
        if labels[0] != labels[1] and all(labels) and labels == labels[:2] * (len(labels) // 2):
            for first, second in zip(series[::2], series[1::2], strict=True):
                first.section = second.section = f"columns {first.place + 1} and {second.place + 1}"
        else:
            labels = ["before", "after"] if len(series) == 2 else [f"column {one.place + 1}" for one in series]
            found.caution(f"columns lack names of their own, so as a guess they are read as {', '.join(labels)}")
    for one, label in zip(series, labels, strict=True):
        one.label = label

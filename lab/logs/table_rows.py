"""Makes a row of each figure in a table."""

import functools
import math
import re

from lab.errors import FileError
from lab.logs import side_names, timing
from lab.logs.bench import BUILD, DEVICE, MODEL, SETTINGS, TEST, named_work, settings_of
from lab.logs.cells import RATIO, Table
from lab.logs.columns import Series, read_columns
from lab.logs.kernels import logged_work
from lab.logs.operations import MATMULS, tested_operation
from lab.logs.tidying import tidy
from lab.logs.timing import BACKEND_OPS, LLAMA_BENCH, Findings, Timing, Work, per, relative

_FLOP_PER_US = {"mflop": 1.0, "gflop": 1e3, "tflop": 1e6}
_US = {"us": 1.0, "µs": 1.0, "μs": 1.0, "ms": 1e3}
_CALL = re.compile(r"([A-Z][A-Z_\d]+)\((.*)\)")


def add_table(found: Findings, table: Table) -> None:
    tidy(found, table)
    if not table.rows:
        return
    tests = table.column(table.key)
    right = [place for place in range(table.key + 1, len(table.names)) if table.column(place) != tests]
    series, figures, order_stated = read_columns(found, table, right)
    # What stands to the right of the tests can tell rows apart as well, but a ratio cannot.
    described = [*range(table.key), *(p for p in right if p not in figures and not RATIO.search(table.names[p]))]
    _require_one_case_a_row(table, described)
    side_place = _column_of_sides(table, described, series)
    described = [place for place in described if place != side_place]
    headings = tuple(table.names[place] or f"column {place + 1}" for place in described)
    start = table.rows[0][0]
    for index, (line, cells) in enumerate(table.rows):
        work, device, settings = _case(cells[table.key], headings, tuple([cells[place] for place in described]))
        if isinstance(work, str):
            found.untimed[work] += 1
            found.others.append((line, ""))
            continue
        if work and line in table.sequences:
            work = work._replace(tokens=work.tokens * table.sequences[line])
        for one in series:
            if work and not math.isnan(value := one.values[index]):
                tool = table.tool or (LLAMA_BENCH if work.tokens else BACKEND_OPS)
                time_us = _time_us(work, value, one.own_units.get(index, one.unit), line)
                label, section = (
                    (side_names.spelled(cells[side_place]), one.label)
                    if side_place is not None
                    else (one.label, one.section)
                )
                own = settings | {"section": section} if section and len(series) > 1 else settings
                deviation = relative(one.deviations[index], value)
                found.add(
                    Timing(line, tool, work, time_us, own, deviation, (), device, "", label, order_stated, 0, start)
                )
            elif cells[one.place].strip("-–— "):
                found.damaged.append(line)


def _require_one_case_a_row(table: Table, described: list[int]) -> None:
    """Two tables side by side would pair their rows by position."""
    line, by_name = table.rows[0][0], dict[str, list[str]]()
    for place in described:
        name, cells = table.names[place], table.column(place)
        kinds = set(cells)
        if place > table.key and any(map(TEST.fullmatch, kinds)):
            raise FileError(f"line {line} is ambiguous: its table has two lists of tests; put one under the other")
        other = by_name.setdefault(name.lower(), cells) if name else cells
        # A setting that is one thing on the left and another on the right is what is being compared.
        if other != cells and (len(kinds) > 1 or len(set(other)) > 1 or SETTINGS.get(name.lower()) == MODEL):
            raise FileError(f"line {line} is ambiguous: its table has two lists of “{name}”; put one under the other")


def _column_of_sides(table: Table, described: list[int], series: list[Series]) -> int | None:
    """The rows may name the sides, unless the columns do."""
    for place in described if not any(side_names.rank(one.label) for one in series) else ():
        names = set(table.column(place)) if SETTINGS.get(table.names[place].lower(), BUILD) == BUILD else {""}
        if all(names) and (any(map(side_names.is_a_side, names)) or {-1, 1} <= set(map(side_names.rank, names))):
            return place
    return None


def _case(key: str, names: tuple[str, ...], cells: tuple[str, ...]) -> tuple[Work | str | None, str, dict[str, str]]:
    """In place of the work stands the reason for passing it over, or None if it is damaged."""
    model, op, device, settings = _described(names, cells)
    if test := TEST.fullmatch(key):
        return named_work(model, test), device, settings
    if call := _CALL.fullmatch(key):
        op, key = call.groups()
    elif work := logged_work(key):
        return work, device, settings
    if op not in MATMULS:
        return timing.OTHER_OPERATION, device, settings
    work, own = tested_operation(op, key) or (None, {})
    return work, device, settings | own if own else settings


@functools.lru_cache(maxsize=1 << 12)
def _described(names: tuple[str, ...], cells: tuple[str, ...]) -> tuple[str, str, str, dict[str, str]]:
    """Gives the model, the matmul's name, the device, and the other settings."""
    settings = settings_of(zip(names, cells, strict=True))
    op = next((settings.pop(name) for name, value in list(settings.items()) if value in MATMULS), "")
    return settings.pop(MODEL, ""), op, settings.pop(DEVICE, ""), settings


def _time_us(work: Work, value: float, unit: str, line: int) -> float:
    if work.tokens and (not unit or (unit.startswith("t") and "flop" not in unit)):
        return per(work.tokens * 1e6, value)
    if work.flops and unit[:5] in _FLOP_PER_US:
        return per(work.flops, value * _FLOP_PER_US[unit[:5]])
    if work.flops and unit[:2] in _US:
        return value * _US[unit[:2]]
    wanted = "t/s" if work.tokens else "TFLOPS, GFLOPS or us"
    raise FileError(f"line {line} is ambiguous: its figures must be in {wanted}, with that unit in the header")

"""Makes a row of each figure in a table."""

import functools
import math
import re

from lab.errors import FileError
from lab.logs import timing
from lab.logs.bench import DEVICE, MODEL, SETTINGS, TEST, named_work, settings_of
from lab.logs.columns import RATIO, UNIT, VALUE, Table, label_series, series_of, settings_among
from lab.logs.operations import MATMULS, tested_operation
from lab.logs.timing import BACKEND_OPS, LLAMA_BENCH, Findings, Timing, Work, per, relative

_FLOP_PER_US = {"mflops": 1.0, "gflops": 1e3, "tflops": 1e6}
_SIZE = re.compile(r"[\d.,]+ +[MG]iB")


def add_table(found: Findings, table: Table) -> None:
    width = max(len(table.names), *(len(cells) for _, cells in table.rows))
    for line, cells in table.rows:
        if table.delimiter == " " and len(cells) < width:
            raise FileError(
                f"line {line} is ambiguous: spaces do not tell which cell is empty; use tabs, or put - there"
            )
        cells += [""] * (width - len(cells))
    names, columns = _names(table, width), list(zip(*(cells for _, cells in table.rows), strict=True))
    right = {place: columns[place] for place in range(table.key + 1, width) if columns[place] != columns[table.key]}
    figures = {place: list(map(VALUE.fullmatch, cells)) for place, cells in right.items()}
    figures = {place: column for place, column in figures.items() if any(column)}
    if any(TEST.fullmatch(cell) for place in right if place not in figures for cell in set(right[place])):
        raise FileError(
            f"line {table.rows[0][0]} is ambiguous: its table has two lists of tests; put one under the other"
        )
    series = series_of(table, names, figures)
    numeric_settings = settings_among(series, table)
    label_series(found, series)
    # That is how compare-llama-bench.py heads its two.
    order_stated = len(series) > 1 and all(UNIT.match(names[one.place]) for one in series)
    # What stands to the right of the tests can tell rows apart as well, but a ratio cannot.
    described = [*range(table.key)] + [
        place
        for place in right
        if names[place].lower() in SETTINGS
        or place in numeric_settings
        or not (place in figures or RATIO.search(names[place]))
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
                own = settings | {"section": one.section} if one.section else settings
                found.add(Timing(line, tool, work, time_us, own, deviation, (), device, "", one.label, order_stated))
            elif cells[one.place].strip("-–— "):
                found.damaged.append(line)


def _names(table: Table, width: int) -> list[str]:
    names, first = table.names, table.rows[0][1]
    if not names and table.key > 0:
        names = [MODEL, "size", "params", "backend"][: table.key] if _SIZE.fullmatch(first[1]) else []
    return names + [""] * (width - len(names))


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
    """Gives the model, the matmul's name, the device, and the other settings."""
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

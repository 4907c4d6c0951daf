"""Finds tables whose header says what was run: tests as columns, batched and sweep benchmarks, and columns m, n and k.

Each becomes one or more tables with a test in every row.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from lab.logs import side_names
from lab.logs.bench import TEST
from lab.logs.cells import (
    DEVIATION,
    LONGEST_ROW,
    RATIO,
    RULE,
    Table,
    as_a_heading,
    fill_dittos,
    has_figures,
    split_cells,
    under_their_groups,
)
from lab.logs.table_rows import add_table
from lab.logs.timing import BATCHED_BENCH, SWEEP_BENCH, Findings

_SIGN = re.compile(r"(?:pp|tg)[ -]?\d|\bTG\b|(?:^|[|\t;, \"])k(?:$|[|\t;, \"])", re.IGNORECASE)
_RATE = re.compile(r"(?:\bS[_ ](PP|TG)\b|\b(PP|TG)(?= \(?t/s))", re.IGNORECASE)
_SPACED_UNIT = re.compile(r" (?=\(?t/s|s\b)")
_TYPE_NAMES = ("type", "type_a", "quant")


@dataclass(frozen=True)
class _Grid:
    table: Table  # with no key yet
    found: Findings

    def place_of(self, *spellings: str) -> int | None:
        return next((place for place, name in enumerate(self.table.names) if name.lower() in spellings), None)

    def reshaped(self, described: list[int], key: Callable[[list[str]], str], figures: dict[int, str]) -> Table:
        names = [*(self.table.names[place] for place in described), "test", *figures.values()]
        rows = [
            (line, [*(cells[place] for place in described), key(cells), *(cells[place] for place in figures)])
            for line, cells in self.table.rows
        ]
        return replace(self.table, key=len(described), names=names, rows=rows)

    def holds_figures(self, place: int) -> bool:
        return any(map(has_figures, self.table.column(place)))


def add_headed_tables(found: Findings) -> None:
    """Looks among the lines that no reader took."""
    others, index = sorted(found.others, key=lambda other: other[0]), 0
    damaged, found.damaged = set(found.damaged), []  # other readers may have taken these tables' lines for their own
    while index < len(others):
        table, end = _table_at(others, index)
        grid = table and _Grid(table, found)
        if table and grid and (tables := list(_of_lengths(grid) or _of_shapes(grid) or _of_tests(grid))):
            for one in tables:
                add_table(found, one)
            rows = {line for line, _ in table.rows}
            damaged.difference_update(line for line, _ in others[index:end])
            found.understood.update(line for line, _ in others[index:end] if line not in rows)
            corner = table.names[0] if side_names.is_a_side(table.names[0]) else ""  # which may head the table
            inner = [(line, as_a_heading(text) or "") for line, text in others[index + 1 : end]]
            others[index:end] = [(others[index][0], corner), *inner]
        index = end
    found.damaged += damaged - found.understood
    found.others[:] = others


def _table_at(others: list[tuple[int, str]], start: int) -> tuple[Table | None, int]:
    """Also gives where it ends."""
    header = others[start][1]
    if len(header) > LONGEST_ROW or not _SIGN.search(header):
        return None, start + 1
    delimiter = next((one for one in "|\t;," if one in header), " ")
    names = split_cells(_SPACED_UNIT.sub("\0", header) if delimiter == " " else header, delimiter)
    names = [name.replace("\0", " ") for name in names]
    if len(names) < 2 or any(map(has_figures, names)):
        return None, start + 1
    above = [line for _, line in others[max(start - 2, 0) : start] if line.strip(RULE)][-1:]
    if above and delimiter != " ":
        names = under_their_groups(names, split_cells(above[0], delimiter))
    table, end = Table(delimiter, 0, names, title=f"{''.join(above)[:LONGEST_ROW]} {names[0]}"), start + 1
    for number, line in (others[index] for index in range(start + 1, len(others))):
        cells = split_cells(line, delimiter) if len(line) <= LONGEST_ROW else []
        cut_short = delimiter == "|" and line.rstrip().endswith("|") != header.rstrip().endswith("|")
        if line.strip(RULE) and (cut_short or not _fits(cells, names, delimiter)):
            break
        cells += [""] * (len(names) - len(cells))
        if any(map(has_figures, cells)):
            table.rows.append((number, cells[: len(names)]))
        elif line.strip(RULE) and not as_a_heading(line):
            if table.rows or table.names != names or len(set(cells) - {""}) == len(cells) - cells.count(""):
                break
            table.names = under_their_groups(cells, names)
        end += 1
    return (table, end) if table.rows else (None, start + 1)


def _fits(cells: list[str], names: list[str], delimiter: str) -> bool:
    """A spreadsheet may drop a row's last cells if they are empty, or add some."""
    return len(cells) == len(names) if delimiter in "| " else len(cells) > 1 and not any(cells[len(names) :])


def _of_tests(grid: _Grid) -> Iterator[Table]:
    names, by_test, described = grid.table.names, dict[str, dict[int, str]](), list[int]()
    if not any(map(TEST.search, names)):
        return
    latest: dict[int, str] | None = None
    for place, name in enumerate(names):
        if test := TEST.search(name):
            latest = by_test.setdefault(test[0], {})
            latest[place] = f"{name[: test.start()]} {name[test.end() :]}".strip(" ,:-")
        elif latest is None or not grid.holds_figures(place):
            described.append(place)
        elif RATIO.search(name) or DEVIATION.search(name):
            latest[place] = name
        else:
            grid.found.caution(f"the column “{name}” is passed over, since it names no test")
    _fill_dittos(grid, min(min(figures) for figures in by_test.values()))
    for test_name, figures in by_test.items():
        named = figures if len(figures) == 1 else {place: name or "mean" for place, name in figures.items()}
        yield grid.reshaped(described, lambda _, name=test_name: name, named)  # type: ignore[misc]


def _of_lengths(grid: _Grid) -> list[Table]:
    """A row of llama-batched-bench or llama-sweep-bench has a rate for its prompt, and one for what it generates."""
    prompt, generated, batch, held = (grid.place_of(name) for name in ("pp", "tg", "b", "n_kv"))
    rates = {place: rate for place, name in enumerate(grid.table.names) if (rate := _RATE.search(name))}
    if prompt is None or generated is None or not rates:
        return []
    _fill_dittos(grid, min(rates))
    rest = [p for p in range(len(grid.table.names)) if p not in (prompt, generated, batch, held, *rates)]
    derived = [p for p in rest if grid.holds_figures(p) and (p > min(prompt, generated))]
    for place in derived + ([] if batch is None or held is None else [held]):
        grid.found.pass_over(grid.table.names[place], "derived from the others")
    depth = prompt if batch is not None else held
    tests: dict[str, Callable[[list[str]], str]] = {
        "PP": lambda cells: f"pp{cells[prompt]}" + (f"@d{cells[held]}" if batch is None and held is not None else ""),
        "TG": lambda cells: f"tg{cells[generated]}" + ("" if depth is None else f"@d{cells[depth]}"),
    }
    tables = []
    for kind, test in tests.items():
        own = {
            p: _RATE.sub("", rate.string).strip() for p, rate in rates.items() if (rate[1] or rate[2]).upper() == kind
        }
        described = [p for p in rest if p not in derived] + [
            p for p in (batch, generated if kind == "PP" else None) if p is not None
        ]
        table = replace(grid.reshaped(described, test, own), tool=SWEEP_BENCH if batch is None else BATCHED_BENCH)
        table.sequences = {
            line: int(cells[batch])
            for line, cells in grid.table.rows
            if batch is not None and re.fullmatch(r"[1-9][0-9]{0,5}", cells[batch])
            if kind == "TG" or not _shares_its_prompt(cells, prompt, generated, batch, held)
        }
        tables += [table] if own else []
    return tables


def _shares_its_prompt(cells: list[str], prompt: int, generated: int, batch: int, held: int | None) -> bool:
    sizes = [cells[place] for place in (prompt, generated, batch, held) if place is not None]
    if len(sizes) < 4 or not all(re.fullmatch(r"[0-9]{1,9}", size) for size in sizes):
        return False
    pp, tg, sequences, in_cache = map(int, sizes)
    return in_cache == pp + sequences * tg


def _of_shapes(grid: _Grid) -> list[Table]:
    places = {name: place for name in "mnk" if (place := grid.place_of(name)) is not None}
    if len(places) < 3:
        return []
    if (type_place := grid.place_of(*_TYPE_NAMES)) is not None:
        places["type_a"] = type_place
    _fill_dittos(grid, max(places.values()) + 1)
    rest = [place for place in range(len(grid.table.names)) if place not in places.values()]
    described = [place for place in rest if place < max(places.values())]

    def operation(cells: list[str]) -> str:
        given = {"type_a": ""} | {name: cells[place] for name, place in places.items()}
        return f"MUL_MAT({','.join(f'{name}={value}' for name, value in given.items())})"

    return [grid.reshaped(described, operation, {p: grid.table.names[p] for p in rest if p not in described})]


def _fill_dittos(grid: _Grid, width: int) -> None:
    fill_dittos([cells for _, cells in grid.table.rows], range(width))

"""Brings a table as people write it to one plain form: whole rows, one test in a cell, one figure in a cell."""

import re

from lab.errors import FileError
from lab.logs import side_names
from lab.logs.bench import MODEL, SETTINGS, TEST
from lab.logs.cells import ARROW, RATIO, SUMMARY, UNIT, VALUE, Table, fill_dittos, has_figures, names_figures
from lab.logs.quantities import says_only_other, says_time
from lab.logs.timing import Findings

_BARE_FIGURE = re.compile(r"[\d.,± ]+")
_TICKS = dict.fromkeys(("yes", "y", "on", "true", "✅", "✓", "✔"), "after")
_TICKS |= dict.fromkeys(("no", "n", "off", "false", "❌", "✗", "✘"), "before")
_ARROW_HEAD = re.compile(r"[>\u2190-\u27ff]")  # far quicker to look for than a whole arrow
_SIZE = re.compile(r"[\d.,]+ +[MG]iB")


def tidy(found: Findings, table: Table) -> None:
    """It may leave no rows."""
    _make_whole(table)
    _put_figures_last(table)
    models = [range(p, p + 1) for p, name in enumerate(table.names) if SETTINGS.get(name.lower()) == MODEL]
    for places in (range(table.key + 1), *models):
        fill_dittos([cells for _, cells in table.rows], places)
    _split_the_key(table)
    _move_units_to_figures(table)
    _spell_out_ticks(table)
    for place in reversed(range(table.key + 1, len(table.names))):
        _split_arrows(table, place)
    _drop_what_is_no_speed(found, table)


def _words_in(table: Table, place: int) -> set[str]:
    return {cell for _, cells in table.rows if (cell := cells[place]) and not cell[0].isdigit()}


def _make_whole(table: Table) -> None:
    width = max(len(table.names), *(len(cells) for _, cells in table.rows))
    for line, cells in table.rows:
        if table.delimiter == " " and len(cells) < width:
            raise FileError(
                f"line {line} is ambiguous: spaces do not tell which cell is empty; use tabs, or put - there"
            )
        cells += [""] * (width - len(cells))
    if not table.names and table.key > 0 and _SIZE.fullmatch(table.rows[0][1][1]):
        table.names = [MODEL, "size", "params", "backend"][: table.key]
    table.names = table.names + [""] * (width - len(table.names))


def _put_figures_last(table: Table) -> None:
    early = [p for p in range(table.key) if names_figures(table.names[p]) and any(map(has_figures, table.column(p)))]
    order = [*(p for p in range(table.key + 1) if p not in early), *early, *range(table.key + 1, len(table.names))]
    for cells in (table.names, *(cells for _, cells in table.rows)) if early else ():
        cells[:] = [cells[place] for place in order]
    table.key -= len(early)


def _split_the_key(table: Table) -> None:
    """What stands beside a test in its cell becomes a column of its own."""
    tests = {key: TEST.search(key) for key in set(table.column(table.key)) if "=" not in key or TEST.match(key)}
    if all(not test or test[0] == key for key, test in tests.items()):
        return
    for _, cells in table.rows:
        test = tests.get(key := cells[table.key])
        rest = f"{key[: test.start()]} {key[test.end() :]}" if test else ""
        words, unit = " ".join(UNIT.sub("", rest).split()).strip("()[],:-– "), UNIT.search(rest)
        cells[table.key : table.key + 1] = words, unit[1] if unit else "", test[0] if test else key
    table.names[table.key : table.key] = "case", "unit"
    table.key += 2


def _move_units_to_figures(table: Table) -> None:
    """A column of units says what each row's figures are in."""
    figures = [p for p in range(table.key + 1, len(table.names)) if table.names[p].lower() not in SETTINGS]
    for place in range(len(table.names)):
        if place != table.key and (units := set(filter(UNIT.fullmatch, _words_in(table, place)))):
            for cells in (cells for _, cells in table.rows if cells[place] in units):
                unit, cells[place] = cells[place].strip("()[]"), ""
                for own in figures:
                    cells[own] += f" {unit}" if _BARE_FIGURE.fullmatch(cells[own]) else ""


def _spell_out_ticks(table: Table) -> None:
    """A column "PR" of yes and no names the sides."""
    for place, name in enumerate(table.names):
        if (
            side_names.is_a_side(name)
            and side_names.rank(name) > 0
            and {c.lower() for c in table.column(place)} <= _TICKS.keys()
        ):
            table.names[place] = "side"
            for _, cells in table.rows:
                cells[place] = _TICKS[cells[place].lower()]


def _split_arrows(table: Table, place: int) -> None:
    """ "400 → 500" is two figures, and itself says which is before."""
    if not _ARROW_HEAD.search("".join(column := table.column(place))):
        return
    split = [ARROW.split(cell) for cell in column]
    if not any(len(parts) > 1 and any(map(VALUE.fullmatch, parts)) for parts in split):
        return
    count, name = max(map(len, split)), table.names[place]
    unit = found[1] if (found := UNIT.search(name)) else ""
    sides = [side.strip("() ") for side in ARROW.split(UNIT.sub("", name))]
    if len(sides) != count:
        steps = ["before", "after"] if count == 2 else ["before", *(f"after step {n}" for n in range(1, count))]
        sides = [f"{step} {' '.join(sides)}".strip() for step in steps]
    table.names[place : place + 1] = [f"{side_names.spelled(side)} {unit}".strip() for side in sides]
    for (line, cells), parts in zip(table.rows, split, strict=True):
        if len(parts) != count and any(map(VALUE.fullmatch, parts)):
            raise FileError(
                f"line {line} is ambiguous: it has fewer figures than other rows; put - for each that is missing"
            )
        cells[place : place + 1] = _with_the_last_unit(parts) if len(parts) == count else [""] * count


def _with_the_last_unit(parts: list[str]) -> list[str]:
    last = VALUE.fullmatch(parts[-1])
    unit = last["unit"] if last else None
    return [f"{part} {unit}" if unit and (one := VALUE.fullmatch(part)) and not one["unit"] else part for part in parts]


def _drop_what_is_no_speed(found: Findings, table: Table) -> None:
    """These are rows such as "speedup" under a row for each side, and rows or whole tables of memory or power."""
    in_rates = any(map(UNIT.search, table.names))
    if not in_rates and (caption := next(filter(says_only_other, table.captions), None)):
        found.caution(
            f"the table under “{caption.strip('#*: ')[:60]}” is passed over, since it seems to hold no speeds"
        )
        table.rows = []
    places = [p for p, name in enumerate(table.names) if p != table.key and name.lower() not in SETTINGS]
    texts = {text for place in places for text in _words_in(table, place)}
    names = {text for text in texts if SUMMARY.fullmatch(text) or RATIO.fullmatch(text.strip(" %()")) or text == "%"}
    others, times = (set() if in_rates else set(filter(says, texts)) for says in (says_only_other, says_time))
    kept = []
    for line, cells in table.rows:
        endings = {cell[-1] for cell in cells[table.key + 1 :] if cell.lstrip("+-")[:1].isdigit()}
        if not names.isdisjoint(cells) or (endings and endings <= set("%x×")):
            found.pass_over_line(line, "ratios or means of other rows")
        elif not others.isdisjoint(cells):
            found.pass_over_line(line, "no speed or time")
        elif not times.isdisjoint(cells) and TEST.fullmatch(cells[table.key]):
            found.understood.add(line)
            found.caution("rows that speak of a time are passed over, since a test's figures must be in t/s")
        else:
            kept.append((line, cells))
    table.rows = kept

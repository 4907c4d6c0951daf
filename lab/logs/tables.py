"""Finds tables whose rows name a test or an operation: llama-bench's Markdown, comparisons and spreadsheets."""

import itertools
import re
from dataclasses import dataclass, field

from lab.logs import side_names
from lab.logs.bench import TEST
from lab.logs.cells import (
    DITTO,
    LONGEST_ROW,
    RATIO,
    RULE,
    SUMMARY,
    UNIT,
    VALUE,
    Table,
    as_a_heading,
    has_figures,
    names_figures,
    split_cells,
    under_their_groups,
)
from lab.logs.kernels import OPERATION
from lab.logs.table_rows import add_table
from lab.logs.timing import Findings, Reader

_LENGTH_NAMES = re.compile(
    r"pp(?:[ _-]?(?:length|size))?|n_prompt|prompt(?:[ _](?:length|size|tokens))?", re.IGNORECASE
)
_KEY_NAMES = re.compile(
    rf"test(?: name)?|task|bench(?:mark)?|case|op parameters|n|length|tokens|{_LENGTH_NAMES.pattern}", re.IGNORECASE
)
_PARAMETERS = re.compile(r"\b(?:type_a|name)=[^|\t;\"]{0,600}?\b(?:k=\d|sources=)[^|\t;\" ]*")
_GAP = re.compile(r" {2,}")
_FIRST_CELL = re.compile(r'[ |"]*(\d{1,9})"? *([|\t;, ])')
_HEADER_WITHIN = 40  # lines; messages come between a header and its first row


@dataclass
class TableReader(Reader):
    found: Findings
    _tables: list[Table] = field(default_factory=list)
    _seen: int = 0  # of the other lines, when the last row came

    def take(self, number: int, line: str) -> bool:
        if len(line) > LONGEST_ROW or not (row := self._row(line) or self._row_that_goes_on(line)):
            return False
        delimiter, cells, key = row
        table = self._tables[-1] if self._tables else None
        if table and (table.delimiter, table.key) != (delimiter, key):
            table = None
        interrupted = len(self.found.others) > self._seen
        going_on = table if not any("|" in text for _, text in self._candidates()) else None
        closed = delimiter == "|" and line.lstrip().startswith("|") and self._rows_are_closed(going_on, line)
        short = table and closed and not interrupted and len(cells) < len(table.rows[0][1])
        if short or (closed and not line.rstrip().endswith("|")):
            self.found.damaged.append(number)
            return False
        on_the_right = any(map(has_figures, cells[key + 1 :]))
        may_be_a_row = on_the_right or any(map(has_figures, cells[:key]))
        names = self._header(delimiter, cells, key) if interrupted and may_be_a_row else []
        known = names or (table.names if table else [])
        if not (on_the_right or (may_be_a_row and any(map(names_figures, known[:key])))):
            if table and closed and not as_a_heading(line):
                self.found.damaged.append(number)
            return False
        # A spreadsheet drops a row's last cells if they are empty. In Markdown, other cells make another table.
        if names or not table or (closed and len(cells) != len(table.rows[0][1])):
            title = next((text for _, text in reversed(self._candidates()) if text.strip(RULE)), "")
            table = Table(delimiter, key, names, closed, title[:LONGEST_ROW])
            self._tables.append(table)
        table.rows.append((number, cells))
        if self.found.damaged[-1:] == [number]:  # another reader took it for a broken line of its own
            self.found.damaged.pop()
        self._seen = len(self.found.others)
        return True

    def finish(self) -> None:
        below = {number: line[:LONGEST_ROW] for number, line in self.found.others} if self._tables else {}
        for table in self._tables:
            last = table.rows[-1][0]
            table.footnote = below.get(last + 1) or below.get(last + 2, "")
            add_table(self.found, table)

    def _rows_are_closed(self, table: Table | None, line: str) -> bool:
        """Markdown allows a table whose lines all lack their last bar. Elsewhere such a line was cut short."""
        if table or line.rstrip().endswith("|"):
            return table.closed if table else True
        return not any(text.startswith("|") and not text.rstrip().endswith("|") for _, text in self._candidates())

    def _row(self, line: str) -> tuple[str, list[str], int] | None:
        """Gives its delimiter, its cells, and which of them names the case."""
        keys = tests = list(TEST.finditer(line))
        if not tests and "=" in line and (operation := OPERATION.search(line) or _PARAMETERS.search(line)):
            keys = [operation]
        for key in keys:  # a model's name may hold what looks like a test
            after = line[key.end() :].lstrip('"*`')
            delimiter = after.lstrip(' "')[:1]
            if delimiter and delimiter in "|\t;,":
                if key[0] in (cells := split_cells(line, delimiter)):
                    return delimiter, cells, cells.index(key[0])
            elif after.startswith(" ") and line[key.start() - 1 : key.start()] in ("", " "):
                left = [cell for cell in _GAP.split(line[: key.start()].strip()) if cell]
                right = split_cells(after, " ")
                if all(VALUE.fullmatch(cell) or cell == key[0] for cell in right):  # or else it is a sentence
                    return " ", [*left, key[0], *right], len(left)
        for delimiter in (one for one in "|\t;," if keys and one in line):  # a case that is last, or is not alone
            cells = split_cells(line, delimiter)
            places = [place for place, cell in enumerate(cells) if TEST.search(cell) or OPERATION.fullmatch(cell)]
            if len(places) == 1 and (delimiter != "," or all(map(has_figures, cells[places[0] + 1 :]))):
                return delimiter, cells, places[0]
        if not keys and (first := _FIRST_CELL.match(line)) and self._lists_lengths(first[2]):
            return first[2], [f"pp{first[1]}", *split_cells(line, first[2])[1:]], 0
        return None

    def _row_that_goes_on(self, line: str) -> tuple[str, list[str], int] | None:
        """Its test is the one above. Some other cell must say what it is, or it may be a mean of the rows above."""
        if not self._tables or len(self.found.others) > self._seen or (table := self._tables[-1]).delimiter == " ":
            return None
        cells = split_cells(line, table.delimiter)
        if len(cells) <= table.key or cells[table.key] not in DITTO or any(map(SUMMARY.search, cells)):
            return None
        words = [cell for cell in cells if cell and not has_figures(cell)] or cells[: table.key]
        if not any(words) or not any(map(has_figures, cells[table.key + 1 :])):
            return None
        cells[table.key] = table.rows[-1][1][table.key]
        return table.delimiter, cells, table.key

    def _lists_lengths(self, delimiter: str) -> bool:
        """A bare number is a prompt's length only under a header that says so, and lists no other length."""
        headers = [split_cells(line, delimiter) for _, line in self._candidates()[-2:]]
        if self._tables and self._tables[-1].delimiter == delimiter and not any(map(any, headers)):
            headers = [self._tables[-1].names]
        return any(names[1:] and _LENGTH_NAMES.fullmatch(names[0]) and names[1].upper() != "TG" for names in headers)

    def _candidates(self) -> list[tuple[int, str]]:
        return self.found.others[max(self._seen, len(self.found.others) - _HEADER_WITHIN) :]

    def _header(self, delimiter: str, cells: list[str], key: int) -> list[str]:
        """Gives a name for each cell, from the nearest line above that fits. That line is then no heading."""
        others, candidates = self.found.others, self._candidates()
        # A comma or a space proves little, so such a header must stand right above its table.
        near = candidates
        if delimiter in ", ":
            between = (
                not line.strip(RULE) or _is_a_row(split_cells(line, delimiter), cells, key) for _, line in near[::-1]
            )
            near = near[-1 - sum(itertools.takewhile(bool, between)) :]
        for back, (number, line) in enumerate(reversed(near), 1):
            if (
                len(line) > LONGEST_ROW
                or not line.strip(RULE)
                or line.lstrip().startswith("ggml_")
                or line.endswith(":")
            ):
                continue
            spellings = [split_cells(line, delimiter)] + ([_GAP.split(line.strip())] if delimiter == " " else [])
            for names in reversed(spellings):
                is_a_row = any(map(TEST.fullmatch, names)) or _is_a_row(names, cells, key)
                if not is_a_row and (aligned := _aligned(names, cells, key, delimiter)):
                    corner = next(filter(side_names.is_a_side, aligned[: key + 1]), "")  # which may head the table
                    others[-back] = (number, corner)
                    self.found.understood.update(below for below, text in others[-back:] if not text.strip(RULE))
                    return self._with_upper_row(aligned, delimiter, back)
        return []

    def _with_upper_row(self, names: list[str], delimiter: str, back: int) -> list[str]:
        given, others = [name for name in names if name], self.found.others
        above = range(back + 1, min(back + 2, len(others) - self._seen) + 1)
        upper = next((one for one in above if others[-one][1].strip(RULE)), None)
        if len(set(given)) == len(given) or delimiter == " " or upper is None:
            return names
        if (joined := under_their_groups(names, split_cells(others[-upper][1], delimiter))) != names:
            self.found.understood.add(others[-upper][0])
            others[-upper] = others[-upper][0], ""
        return joined


def _is_a_row(line: list[str], cells: list[str], key: int) -> bool:
    """One whose test is unknown is no header. A header's numbers are whole, as those of builds are."""
    figures = [cell for cell in line[key + 1 :] if VALUE.fullmatch(cell)] if len(line) == len(cells) else []
    return bool(figures) and not (
        all(map(str.isdecimal, figures)) and (not line[key] or _KEY_NAMES.fullmatch(line[key]))
    )


def _aligned(names: list[str], cells: list[str], key: int, delimiter: str) -> list[str]:
    """Pasted cells often have their header a place to one side, and no name over the tests."""
    given = [name for name in names if name]
    if len(given) < 2 and not (given and names[1:] and not names[0]):
        return []
    if delimiter == "|" and len(names) == len(cells):
        return names
    filled = [place for place, cell in enumerate(cells) if cell and place != key and cell != cells[key]]
    as_it_is, left, right = (one + [""] * (len(cells) - len(one)) for one in (names, names[1:], ["", *names]))

    def fits(shifted: list[str]) -> bool:
        return not shifted[key] and all(shifted[place] for place in filled) and len(given) <= len(cells) + 2

    for one in (as_it_is, left, right):
        if _KEY_NAMES.fullmatch(one[key]) or (one is not right and fits(one)):
            return one
    # A column of ratios often has no name, and a row may end before it.
    width = len(names) + (_ends_with_a_ratio(cells) and not RATIO.search(names[-1]))
    whole = width == len(cells) or (width > len(cells) and delimiter in "\t;")
    names_a_series = UNIT.search(as_it_is[key]) or side_names.rank(as_it_is[key])
    if fits(right) and (names_a_series or not whole):
        return right
    if whole and all(as_it_is[place] for place in filled if place <= key + 1):
        return as_it_is
    if len(given) - len(filled) in (0, 1):
        by_place = dict(zip(reversed(filled), reversed(given), strict=False))
        return [by_place.get(place, "") for place in range(len(cells))]
    return []


def _ends_with_a_ratio(cells: list[str]) -> bool:
    values = [value for cell in cells if (value := VALUE.fullmatch(cell))]
    try:
        first, second, last = (float(value["mean"].replace(",", ".")) for value in values[-3:])
        return bool(values[-1]["ratio"]) or min(abs(last - second / first), abs(last - first / second)) < 0.051
    except (ValueError, ZeroDivisionError):
        return bool(values and values[-1]["ratio"])

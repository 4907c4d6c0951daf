"""Finds tables whose rows name a test or an operation: llama-bench's Markdown, comparisons and spreadsheets."""

import re
from dataclasses import dataclass, field

from lab.logs.bench import TEST
from lab.logs.columns import KEY_NAMES, LENGTH_NAMES, PLUS_MINUS, VALUE, Table
from lab.logs.structured import split_csv
from lab.logs.table_rows import add_table
from lab.logs.timing import Findings, Reader

_PARAMETERS = re.compile(r"\b(?:type_a|name)=[^|\t;\"]{0,600}?\b(?:k=\d|sources=)[^|\t;\" ]*")
_PIPE = re.compile(r"(?<!\\)\|")
_ESCAPED = re.compile(r"\\(?=[^\w\s])")
_GAP = re.compile(r" {2,}")
_PLUS_MINUS = re.compile(rf" *± *|(?<=\d) (?:{PLUS_MINUS})(?<![×–—]) (?=\d)")
_FIRST_CELL = re.compile(r'[ |"]*(\d{1,9})"? *([|\t;, ])')
_RULE = "|-:\t;, "
_HEADER_WITHIN = 40  # lines; messages come between a header and its first row
_LONGEST_ROW = 4000


@dataclass
class TableReader(Reader):
    found: Findings
    _tables: list[Table] = field(default_factory=list)
    _seen: int = 0  # of the other lines, when the last row came

    def take(self, number: int, line: str) -> bool:
        if len(line) > _LONGEST_ROW or not (row := self._row(line)):
            return False
        delimiter, cells, key = row
        table = self._tables[-1] if self._tables else None
        if table and (table.delimiter, table.key) != (delimiter, key):
            table = None
        interrupted = len(self.found.others) > self._seen
        closed = delimiter == "|" and line.lstrip().startswith("|") and self._rows_are_closed(table, line)
        short = table and closed and not interrupted and len(cells) < len(table.rows[0][1])
        if short or (closed and not line.rstrip().endswith("|")):
            self.found.damaged.append(number)
            return False
        if not any(map(VALUE.fullmatch, cells[key + 1 :])):
            if table and closed:
                self.found.damaged.append(number)
            return False
        names = self._header(delimiter, cells, key) if interrupted else []
        # A spreadsheet drops a row's last cells if they are empty. In Markdown, other cells make another table.
        if names or not table or (closed and len(cells) != len(table.rows[0][1])):
            title = next((text for _, text in reversed(self._candidates()) if text.strip(_RULE)), "")
            table = Table(delimiter, key, names, closed, title[:_LONGEST_ROW])
            self._tables.append(table)
        table.rows.append((number, cells))
        self._seen = len(self.found.others)
        return True

    def finish(self) -> None:
        for table in self._tables:
            add_table(self.found, table)

    def _rows_are_closed(self, table: Table | None, line: str) -> bool:
        """Markdown allows a table whose lines all lack their last bar. Elsewhere such a line was cut short."""
        if table or line.rstrip().endswith("|"):
            return table.closed if table else True
        return not any(text.startswith("|") and not text.rstrip().endswith("|") for _, text in self._candidates())

    def _row(self, line: str) -> tuple[str, list[str], int] | None:
        """Gives its delimiter, its cells, and which of them names the case."""
        keys = list(TEST.finditer(line)) or ([found] if "=" in line and (found := _PARAMETERS.search(line)) else [])
        for key in keys:  # a model's name may hold what looks like a test
            after = line[key.end() :].lstrip('"*`')
            delimiter = after.lstrip(" ")[:1]
            if delimiter and delimiter in "|\t;,":
                cells = _split(line, delimiter)
                if key[0] in cells:
                    return delimiter, cells, cells.index(key[0])
            elif after.startswith(" ") and line[key.start() - 1 : key.start()] in ("", " "):
                left = [cell for cell in _GAP.split(line[: key.start()].strip()) if cell]
                right = _PLUS_MINUS.sub("±", after).split()
                if all(VALUE.fullmatch(cell) or cell == key[0] for cell in right):  # or else it is a sentence
                    return " ", [*left, key[0], *right], len(left)
        if not keys and (first := _FIRST_CELL.match(line)) and self._lists_lengths(first[2]):
            return first[2], [f"pp{first[1]}", *_split(line, first[2])[1:]], 0
        return None

    def _lists_lengths(self, delimiter: str) -> bool:
        """A bare number is a prompt's length only under a header that says so."""
        headers = [_split(line, delimiter) for _, line in self._candidates()[-2:]]
        if self._tables and self._tables[-1].delimiter == delimiter and not any(map(any, headers)):
            headers = [self._tables[-1].names]
        return any(names[1:] and LENGTH_NAMES.fullmatch(names[0]) for names in headers)

    def _candidates(self) -> list[tuple[int, str]]:
        return self.found.others[max(self._seen, len(self.found.others) - _HEADER_WITHIN) :]

    def _header(self, delimiter: str, cells: list[str], key: int) -> list[str]:
        """Gives a name for each cell, from the nearest line above that fits. That line is then no heading."""
        others, candidates = self.found.others, self._candidates()
        # A comma or a space proves little, so such a header must stand right above its table.
        for back, (number, line) in enumerate(reversed(candidates[-1:] if delimiter in ", " else candidates), 1):
            if len(line) > _LONGEST_ROW or not line.strip(_RULE) or line.lstrip().startswith("ggml_"):
                continue
            spellings = [_split(line, delimiter)] + ([_GAP.split(line.strip())] if delimiter == " " else [])
            for names in reversed(spellings):
                if not any(map(TEST.fullmatch, names)) and (aligned := _aligned(names, cells, key)):
                    others[-back] = (number, "")
                    rules = [below for below, text in others[-back:] if not text.strip(_RULE)]
                    self.found.understood.update(rules)
                    return aligned
        return []


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return _PLUS_MINUS.sub("±", line).split()
    if delimiter != "|":
        return [cell.strip() for cell in split_csv(line, delimiter)]
    inner = line.strip().removeprefix("|").removesuffix("|")
    if "\\" not in line and "*" not in line and "`" not in line:
        return [cell.strip() for cell in inner.split("|")]
    return [_ESCAPED.sub("", cell.strip().strip("*`")) for cell in _PIPE.split(inner)]


def _aligned(names: list[str], cells: list[str], key: int) -> list[str]:
    """Pasted cells often have their header a place to one side, and no name over the tests."""
    given = [name for name in names if name]
    if len(given) < 2 and not (given and names[1:] and not names[0]):
        return []
    filled = [place for place, cell in enumerate(cells) if cell and place != key and cell != cells[key]]
    shifted = [one + [""] * (len(cells) - len(one)) for one in (names, names[1:], ["", *names])]
    fitting = [one for one in shifted if all(one[place] for place in filled) and len(given) <= len(cells) + 2]
    for one in shifted:
        if KEY_NAMES.fullmatch(one[key]) or (one in fitting and not one[key]):
            return one
    if len(names) == len(cells) and all(names[place] for place in filled if place <= key + 1):
        return names  # a column of ratios often has no name
    if len(given) - len(filled) in (0, 1):
        by_place = dict(zip(reversed(filled), reversed(given), strict=False))
        return [by_place.get(place, "") for place in range(len(cells))]
    return []

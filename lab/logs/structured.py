"""Finds the records of JSON, SQL and CSV among other lines. None of a log's SQL statements is run."""

import csv
import functools
import json
import re
import sqlite3
from collections.abc import Iterator
from typing import Any

from lab.logs.named_fields import FIGURES, add_record, is_record, named_values
from lab.logs.numbers import Numbers
from lab.logs.timing import Findings, Reader

_DECODER = json.JSONDecoder()
_OPENS = re.compile(r'\[?\s*\{\s*(?:"|$)')
_OF_A_RECORD = re.compile(r'"(?:build_commit|model_type|n_prompt|avg_ts|op_params)"|\{"b')
_NAME = r'["`]?([\w.]++)["`]?'
_STATEMENT = re.compile(r"(?:INSERT\s+INTO|CREATE\s+TABLE)\s", re.IGNORECASE)
_INSERT = re.compile(rf"INSERT\s+INTO\s+{_NAME}\s*+(?:\(([^()]*)\))?\s*+VALUES\s*(?=\()", re.IGNORECASE)
_CREATE = re.compile(rf"CREATE\s+TABLE\s+(?:IF NOT EXISTS\s+)?{_NAME}\s*\((.*)\)", re.IGNORECASE)
_GOES_ON = re.compile(r"[(')]|(?i:VALUES)\b|\w+(?:,|\)| (?:TEXT|INTEGER|REAL)\b)")
_CSV_HEADER = re.compile(r'([,;\t|])[ "]*(?:avg_ts|avg_ns|op_params)[ "]*(?:\1|$)')


class JsonReader(Reader):
    """An object is on one line or, as in llama-bench's array, opens and closes on lines of its own."""

    def take(self, number: int, line: str) -> bool:
        line = line.lstrip()
        if self._open and line[0] in '"]-0123456789' and (line[0] == '"' or not line.strip("[]-+.,0123456789e ")):
            self._open.append(line)
            return True
        if self._open and line[0] == "}":
            self._objects(self._start, "".join([*self._open, "}"]))
            self._open = []
            line = line[1:].lstrip(", ")
            if not line.startswith("{"):
                return True
        if line[0] not in "{[],":
            return False
        line = line.lstrip(", ")
        if not _OPENS.match(line):
            return line.strip() in ("[", "]", "")
        self.finish()
        if line.rstrip().endswith(("{", ",")) and "}" not in line:
            self._open, self._start = [line.lstrip("[ ")], number
            return True
        return self._objects(number, line)

    def finish(self) -> None:
        if _OF_A_RECORD.search("".join(self._open)):
            self._found.damaged.append(self._start)
        self._open = []

    def _objects(self, number: int, text: str) -> bool:
        at, taken = text.find("{"), False
        while at >= 0:
            try:
                value, end = _DECODER.raw_decode(text, at)
                records = list(_records_in(value))
            except (ValueError, RecursionError):
                if _OF_A_RECORD.search(text, at):
                    self._found.damaged.append(number)
                break
            for record in records:
                add_record(self._found, number, record)
            at, taken = text.find("{", end), taken or bool(records)
        return taken


def _records_in(value: Any) -> Iterator[dict[str, Any]]:
    """People's scripts wrap them in lists and objects of their own."""
    if isinstance(value, dict) and is_record(value):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _records_in(inner)


class SqlReader(Reader):
    def __init__(self, found: Findings) -> None:
        super().__init__(found)
        self._tables: dict[str, list[str]] = {}  # a dump names the columns only where it creates the table
        self._lists: dict[str, list[str]] = {}

    def take(self, number: int, line: str) -> bool:
        line = line.strip()
        if _STATEMENT.match(line):
            self.finish()
            self._start = number
        elif not (self._open and _GOES_ON.match(line)):
            return False
        self._open.append(line)
        if line.endswith(";"):
            self.finish()
        return True

    def finish(self) -> None:
        statement, self._open = " ".join(self._open), []
        if insert := _INSERT.match(statement):
            columns = self._columns(insert[2]) if insert[2] else self._tables.get(insert[1], [])
            if columns and not is_record(columns):
                return
            for values in _rows(statement[insert.end() :], len(columns)):
                if record := named_values(self._found, columns, values):
                    add_record(self._found, self._start, record)
                else:
                    self._found.damaged.append(self._start)
        elif create := _CREATE.match(statement):
            self._tables[create[1]] = self._columns(create[2])
        elif statement:
            self._found.damaged.append(self._start)

    def _columns(self, listed: str) -> list[str]:
        if listed not in self._lists:
            self._lists[listed] = [part.strip().partition(" ")[0].strip('"`') for part in listed.split(",")]
        return self._lists[listed]


def _rows(text: str, columns: int) -> list[list[str]]:
    """Reads what follows VALUES. If that is cut short, it gives one empty row."""
    # The tools quote every value, but leave a quote inside one as it is, which is not SQL.
    if text.startswith("('") and text.endswith("');") and len(values := text[2:-3].split("', '")) == columns:
        return [[value.replace("''", "'") for value in values] if "''" in text else values]
    try:
        query = f"VALUES {text}"
        return [
            ["" if value is None else str(value) for value in row]
            for row in _parser().execute(query).fetchmany(len(text))
        ]
    except (sqlite3.Error, ValueError):
        return [[]]


@functools.cache
def _parser() -> sqlite3.Connection:
    """This empty database may select constants, and do nothing else: no function, table or recursion."""
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_OK if action == sqlite3.SQLITE_SELECT else sqlite3.SQLITE_DENY
    )
    return database


class CsvReader(Reader):
    def __init__(self, found: Findings) -> None:
        super().__init__(found)
        self._columns: list[str] = []
        self._delimiter = ""
        self._rows: list[tuple[int, dict[str, Any]]] = []

    def take(self, number: int, line: str) -> bool:
        if ("avg_" in line or "op_params" in line) and (header := _CSV_HEADER.search(line)):
            self.finish()
            self._delimiter, self._columns = header[1], [cell.strip() for cell in split_csv(line, header[1])]
            return True
        if not self._columns or line.count(self._delimiter) < len(self._columns) // 3 or not line.strip(",;\t|-: "):
            return False
        cells = split_csv(line, self._delimiter)
        if len(cells) - cells.count("") == 1:  # a title
            return False
        if record := named_values(self._found, self._columns, cells):
            self._rows.append((number, record))
        else:
            self._found.damaged.append(number)
        return bool(record)

    def finish(self) -> None:
        rows, self._rows = self._rows, []
        names = [name for name in self._columns if name in FIGURES]
        figures = [record[name].strip() for _, record in rows for name in names]
        by_the_tool = self._delimiter == "," and "," not in "".join(figures)
        numbers = None if by_the_tool else Numbers(figures, self._delimiter)
        for number, record in rows:
            if numbers:
                record |= {name: numbers.read(record[name].strip(), number) for name in names}
            add_record(self._found, number, record)


def split_csv(line: str, delimiter: str) -> list[str]:
    """It is empty if a quote is left open."""
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return []

"""Reads lines such as "pp512: 400 -> 500 t/s", where a case is followed by its figures and no table is drawn."""

import re

from lab.logs.bench import TEST
from lab.logs.cells import ARROW, LONGEST_ROW, VALUE, Table
from lab.logs.kernels import OPERATION
from lab.logs.table_rows import add_table
from lab.logs.timing import Findings, Reader

_CASE = rf"{OPERATION.pattern}|(?i:{TEST.pattern})"
_LINE = re.compile(rf"[-*• ]*+(?P<before>[^|\t;]{{0,100}}?)(?P<case>{_CASE})[*`]* ?[:= ] *(?P<figures>\d[^|\t;]*)")
# A tool's whole line may stand on either side of the arrow.
_TIME = re.compile(r"(?:runs\s+[-–]|\d x)\s+([\d.,]+ ?[uµμ]s)")
_LAST_FIGURE = re.compile(r".* [-–] +")
_NAMING_REMARK = re.compile(r"\(((?![^()]*(?:%|\d ?[x×]\b))[A-Za-z][^()]*)\)$")  # such as a card, and no gain
_ROUGHLY_A_HEADER = 80  # characters


class ArrowReader(Reader):
    def __init__(self, found: Findings) -> None:
        super().__init__(found)
        self._tables: list[Table] = []
        self._header = ""

    def take(self, number: int, line: str) -> bool:
        if "|" in line or "\t" in line or len(line) > LONGEST_ROW:
            return False
        has_an_arrow = (">" in line or not line.isascii()) and ARROW.search(line)
        if not has_an_arrow and ("/run" in line or " x " in line or not line.endswith(("t/s", "FLOPS"))):
            return False
        if not (found := _LINE.fullmatch(line.strip())):
            if has_an_arrow and len(line) < _ROUGHLY_A_HEADER and not any(map(VALUE.fullmatch, ARROW.split(line))):
                self._header = line.strip("#*:` ") if all(len(side.split()) < 4 for side in ARROW.split(line)) else ""
                self._start = number
            return False
        if not (figures := _figures(found["figures"])):
            return False
        names = ["model", "remark", "test", self._header if len(ARROW.split(self._header)) == len(figures) > 1 else ""]
        last = self._tables[-1] if self._tables else None
        if not last or last.names != names or len(ARROW.split(last.rows[-1][1][-1])) != len(figures):
            self._tables.append(Table("\t", 2, names))
        if names[-1] and self._found.others and self._found.others[-1][0] == self._start:
            self._found.understood.add(self._found.others.pop()[0])
        remark = named[1] if (named := _NAMING_REMARK.search(figures[-1])) else ""
        cells = [found["before"].strip(" ,:*`"), remark or "none", found["case"], " -> ".join(figures)]
        self._tables[-1].rows.append((number, cells))
        return True

    def finish(self) -> None:
        for table in self._tables:
            add_table(self._found, table)


def _figures(text: str) -> list[str]:
    """It is empty unless every part is a figure."""
    parts = [" ".join(part.split()).rstrip(".,") for part in ARROW.split(text)]
    times = [time[1] for part in parts if (time := _TIME.search(part))]
    parts = times if len(times) == len(parts) else [_LAST_FIGURE.sub("", part) for part in parts]
    return parts if all(map(VALUE.fullmatch, parts)) else []

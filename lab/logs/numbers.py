"""Numbers as a spreadsheet writes them, in any locale."""

import math
import re
from collections.abc import Iterable

from lab.errors import FileError

NUMBER = r"[-+]?\d(?:[\d.,'\u2019]|(?<=\d) (?=\d{3}(?!\d))){0,30}(?:[eE][-+]?\d{1,3})?"
_GROUPING = str.maketrans("", "", " '\u2019")
_SHAPE = _GROUPING | str.maketrans("23456789", "1" * 8)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN = {
    mark: re.compile(rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


class Numbers:
    """Reads the numbers of one table. "1,234" could be either of two, so the table's other numbers decide."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        shapes = {cell.translate(_SHAPE) for cell in cells}  # far fewer than the cells
        marks = {mark for shape in shapes if (mark := _decimal_mark(shape))}
        if not marks and delimiter != ";":
            self._marks = {"."}
            self._doubtful = ","
        else:
            self._marks = marks
            self._doubtful = "" if len(marks) == 1 else ".,"

    def read(self, cell: str, line: int) -> float:
        """NaN for what is not a number."""
        if cell[-3:-2] == "." and cell.replace(".", "", 1).isdecimal():  # as the tools print it
            return float(cell)
        cell = cell.translate(_GROUPING)
        if not _EITHER_WAY.fullmatch(cell):
            mark = _decimal_mark(cell) or "."
        elif cell[-4] in self._doubtful:
            raise FileError(
                f"line {line} is ambiguous: {cell!r} may have a decimal mark or a thousands separator; "
                "save the table without thousands separators, and with two decimals"
            )
        else:
            (mark,) = self._marks
        if not _WRITTEN[mark].fullmatch(cell):
            return math.nan
        return float(cell.replace("," if mark == "." else ".", "").replace(",", "."))


def _decimal_mark(cell: str) -> str | None:
    """There is one where only one of the two fits."""
    point, comma = _WRITTEN["."].fullmatch(cell), _WRITTEN[","].fullmatch(cell)
    return None if bool(point) == bool(comma) else "." if point else ","

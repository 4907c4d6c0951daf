"""A table as it was found, and what a single cell of it can be."""

import itertools
import re
from dataclasses import dataclass, field

from lab.logs import side_names
from lab.logs.numbers import NUMBER
from lab.logs.structured import split_csv

# Whatever stands between a mean and its deviation is "±", as some code page spelled it. Arrows and dashes are not.
PLUS_MINUS = r"[^\x00-\x7f×\u2010-\u2015\u2190-\u21ff\u2794-\u27ff]{1,2}|\?\??|\+-"
ARROW = re.compile(r" *(?:-{1,2}>|={1,2}>|[→⇒➜➔➡⟶]\ufe0f?) *")
_UNITS = r"(?i:t(?:ok|okens?)?/s(?:ec)?|tps|[MGT]FLOPS?(?:/s)?|GB/s|[uµμm]s(?:/run)?)"
UNIT = re.compile(rf"[(\[]?(?<![\w/])({_UNITS})(?![\w/])[)\]]?")
VALUE = re.compile(
    rf"[~≈]? ?(?P<mean>{NUMBER})\**(?: *(?:{PLUS_MINUS}) *(?P<deviation>{NUMBER}))?\** *"
    rf"(?:(?P<ratio>[%x×])|(?P<unit>{_UNITS}))?\**(?P<remark> *\([^()]*\))?"
)
RATIO = re.compile(
    r"speed[ -]?up|\bratio\b|\bvs\b|%$|^%|\(%\)|Δ|^(?:change|delta|diff|difference|gain|improvement)$", re.IGNORECASE
)
DEVIATION = re.compile(r"±|\bstd ?dev|\bstdev|\b(?:sd|std|err|error)\b|\u03c3", re.IGNORECASE)
SUMMARY = re.compile(r"(?:geo(?:metric)? ?)?mean|average|avg\.?|total|overall", re.IGNORECASE)
RULE = "|-:\t;, "  # all that a line between a header and its rows is made of
LONGEST_ROW = 4000
DITTO = ("", '"', "''", "〃", "″", "^", "↑", "ditto")

_ON_THE_FIGURES = re.compile(r"\b(?:numbers|values|figures|times|units?|is better)\b", re.IGNORECASE)
_PIPE = re.compile(r"(?<!\\)\|")
_ESCAPED = re.compile(r"\\(?=[^\w\s])")
_PLUS_MINUS = re.compile(rf" *± *|(?<=\d) (?:{PLUS_MINUS}) (?=\d)")


@dataclass
class Table:
    delimiter: str
    key: int  # the column that names the test or the operation
    names: list[str]  # empty without a header
    closed: bool = False  # its rows end with a bar
    title: str = ""  # the line above its header
    footnote: str = ""  # the line below its last row
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # each with its line's number
    tool: str = ""  # where the tests do not tell
    sequences: dict[int, int] = field(default_factory=dict)  # by line, where several ran the test at once

    @property
    def captions(self) -> list[str]:
        """Around llama-bench's rows with no header stand its messages, which may speak of any time or memory."""
        if self.closed and not any(self.names[self.key :]):
            return []
        return [self.title, self.names[self.key], *([self.footnote] if _ON_THE_FIGURES.search(self.footnote) else [])]

    def column(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.rows]


def split_cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return _PLUS_MINUS.sub("±", line).split()
    if delimiter != "|":
        return [cell.strip() for cell in split_csv(line, delimiter)]
    inner = line.strip().removeprefix("|").removesuffix("|")
    if "\\" not in line and "*" not in line and "`" not in line:
        return [cell.strip() for cell in inner.split("|")]
    return [_ESCAPED.sub("", cell.strip().strip("*`")) for cell in _PIPE.split(inner)]


def has_figures(cell: str) -> bool:
    return bool(VALUE.fullmatch(cell)) or (len(parts := ARROW.split(cell)) > 1 and any(map(VALUE.fullmatch, parts)))


def as_a_heading(line: str) -> str | None:
    """A Markdown row with one cell of words heads the rows below it."""
    cells = split_cells(line, "|") if line.lstrip().startswith("|") and line.strip(RULE) else []
    given = [cell for cell in cells if cell]
    return given[0] if len(given) == 1 and line.rstrip().endswith("|") and not has_figures(given[0]) else None


def names_figures(name: str) -> bool:
    return bool(UNIT.search(name) or RATIO.search(name) or side_names.is_a_side(name))


def fill_dittos(rows: list[list[str]], places: range) -> None:
    """The empty cells that those places start with are as above."""
    for above, cells in itertools.pairwise(rows):
        leading = True
        for place in places:
            if cells[place] not in DITTO:
                leading = False
            elif leading or cells[place]:
                cells[place] = above[place]


def under_their_groups(names: list[str], upper: list[str]) -> list[str]:
    """Joins a header of two rows. An empty cell of the upper one belongs to the group on its left."""
    if len(upper) > len(names) or not len(upper) > 1 or any(map(VALUE.fullmatch, upper)):
        return names
    joined, group = [], ""
    for name, above in zip(names, upper + [""] * (len(names) - len(upper)), strict=True):
        group = above or group
        joined.append(f"{group} {name}".strip() if names.count(name) > 1 and name else name or above)
    return joined

"""An exhibit, and the blocks of HTML that it is made of. Whatever goes into a block is escaped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from lab.analysis.notices import drift_notice, splits_notice, wrong_notice
from lab.logs.sources import READ
from lab.spec import Record
from lab.spec.record import cautions_of
from lab.text import printable
from lab.views.plots.style import Figure
from lab.views.tables import is_numeric, readable_columns

Block = Markup | Figure

_WRAPS_BEYOND = 40  # characters in a table's cell


@dataclass(frozen=True)
class Exhibit:
    blocks: Sequence[Block] = ()
    records: Sequence[Record] = ()  # behind the blocks; a report offers them for download

    @property
    def figures(self) -> list[Figure]:
        return [block for block in self.blocks if isinstance(block, dict)]

    def __add__(self, other: "Exhibit") -> "Exhibit":
        return Exhibit([*self.blocks, *other.blocks], [*self.records, *other.records])

    def as_data(self) -> list[dict[str, Any]]:
        """exhibit.js reads this."""
        return [
            {"figure": block} if isinstance(block, dict) else {"html": str(block)} for block in self.blocks if block
        ]


def heading(text: str, level: int = 3, aside: str = "") -> Markup:
    beside = Markup(' <small class="lab-quiet">{}</small>').format(aside) if aside else ""
    return Markup("<h{0}>{1}{2}</h{0}>").format(level, text, beside)


def prose(text: str | None, kind: str = "plain") -> Markup:
    """`kind` is plain, quiet, caution, error or good. No text gives no block."""
    return Markup('<p class="lab-{}">{}</p>').format(kind, text) if text else Markup()


def table(frame: pd.DataFrame) -> Markup:
    columns = readable_columns(frame)
    kinds = [
        "number" if is_numeric(frame, name) else "long" if max(map(len, cells)) > _WRAPS_BEYOND else "short"
        for name, cells in columns.items()
    ]

    def row(tag: str, cells: Iterable[str]) -> Markup:
        made = (Markup('<{0} class="lab-{1}">{2}</{0}>').format(tag, *cell) for cell in zip(kinds, cells, strict=True))
        return Markup("<tr>{}</tr>").format(Markup().join(made))

    rows = Markup().join(
        [row("th", map(printable, columns)), *(row("td", cells) for cells in zip(*columns.values(), strict=True))]
    )
    return Markup('<div class="lab-scroll"><table>{}</table></div>').format(rows)


def folded(title: str, content: Markup, unfolded: bool = False) -> Markup:
    return Markup("<details{}><summary>{}</summary>{}</details>").format(" open" if unfolded else "", title, content)


def code(caption: str, lines: Iterable[tuple[int | None, str, str]]) -> Markup:
    """Each line has its number, its text, and a mark: none, or one that exhibit.css knows."""
    template = Markup('<span class="lab-line lab-line-{2}"><span class="lab-gutter">{0}</span>{1}\n</span>')
    body = Markup().join(template.format(number or "", text, mark or "plain") for number, text, mark in lines)
    return Markup('<div class="lab-code"><div class="lab-quiet">{}</div><pre>{}</pre></div>').format(caption, body)


def remarks(notes: Iterable[str]) -> list[Markup]:
    """Shows what a reader of logs had to say, but for its cautions, which the records have."""
    return [prose(f"{note}.", "quiet") for note in notes if note.startswith(READ)]


def notices(records: Sequence[Record]) -> list[Markup]:
    drift, wrong = drift_notice(records), wrong_notice(records)
    texts = (*cautions_of(records), drift, splits_notice(records))
    cautions = (prose(f"Caution: {text}.", "caution") for text in texts if text)
    return [prose(wrong and f"{wrong}.", "error"), *cautions]

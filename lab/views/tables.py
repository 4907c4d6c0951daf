"""A frame as a terminal table, CSV or Markdown. Users' text stays text in each."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
import tabulate

from lab.spec.record import IMPORTED
from lab.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word is harmless
_NUMBER_FORMATS = {"nmse": "{:.1e}", "change": "{:+.0%}", "of_limit": "{:.0%}", "share": "{:.0%}"}
_NUMBER_FORMATS |= dict.fromkeys(("speedup", "low", "high", "matmuls", "predicted"), "{:.3f}")
_HUNDREDTHS = "{:.2f}"
_AS_IN_A_LOG = ("tokens_per_s", "_us", " t/s", " µs")


def format_frame(frame: pd.DataFrame, format: str) -> str:
    """CSV keeps every column and digit. The other two are for reading, and drop what is empty."""
    if format == "csv":
        text = {name: frame[name].map(_not_a_formula) for name in frame if frame[name].dtype.kind == "O"}
        safe = pd.DataFrame({_not_a_formula(name): text.get(name, frame[name]) for name in frame})
        return safe.to_csv(index=False, lineterminator="\n").rstrip("\n")
    frame, cautions = with_cautions_apart(frame)
    return "\n\n".join(filter(None, (caution_lines(cautions, format), _for_reading(frame, format))))


def with_cautions_apart(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A caution that every row has is better said once."""
    cautions = set(frame["caution"]) if "caution" in frame else set()
    if len(cautions) == 1 and isinstance(caution := cautions.pop(), str):
        return frame.drop(columns="caution"), [caution]
    return frame, []


def caution_lines(cautions: Iterable[str], format: str) -> str:
    lines = [f"{printable(caution)}." for caution in cautions]
    if format == "markdown":
        return "\n\n".join(f"**Caution:** {as_markdown(line)}" for line in lines)
    return "\n".join(f"Caution: {line}" for line in lines)


def _for_reading(frame: pd.DataFrame, format: str) -> str:
    columns, heading = readable_columns(frame), list[str]()
    if format == "table" and len(set(columns.get("device", ()))) == len(set(columns.get("source", ()))) == 1:
        heading = [f"{columns.pop('source')[0]} on {columns.pop('device')[0]}"]  # too wide to repeat in every row
    elif format == "table" and set(columns.get("source", ())) == {IMPORTED}:
        del columns["source"]
    if not columns:
        return ""
    cells = [[printable(name), *texts] for name, texts in columns.items()]
    aligns = ["right" if is_numeric(frame, name) else "left" for name in columns]
    if format == "table":
        return "\n".join([*heading, _laid_out(cells, aligns, "plain")])
    # The header goes in as a row, since tabulate would widen each column for it. So its rule comes first.
    layout = tabulate.TableFormat(_rule, None, None, None, None, tabulate.DataRow("| ", " | ", " |"), 0, None)
    rule, header, *rows = _laid_out([list(map(as_markdown, texts)) for texts in cells], aligns, layout).split("\n")
    return "\n".join([header, rule, *rows])


def _laid_out(columns: list[list[str]], aligns: list[str], layout: "str | tabulate.TableFormat") -> str:
    for texts, align in zip(columns, aligns, strict=True):
        texts[0] = texts[0].rjust(3) if align == "right" else texts[0].ljust(3)  # the least that a rule needs
    rows = zip(*columns, strict=True)
    return tabulate.tabulate(rows, tablefmt=layout, colalign=aligns, disable_numparse=True, preserve_whitespace=True)


def _rule(widths: list[int], aligns: list[str]) -> str:
    dashes = (
        "-" * (width - 1) + (":" if align == "right" else "-") for width, align in zip(widths, aligns, strict=True)
    )
    return f"| {' | '.join(dashes)} |"


def readable_columns(frame: pd.DataFrame) -> dict[str, list[str]]:
    formats = _NUMBER_FORMATS
    if "test" in frame:  # of logs, whose figures are shown as the tools print them
        formats = formats | {name: _HUNDREDTHS for name in map(str, frame) if name.endswith(_AS_IN_A_LOG)}
        first = [name for name in ("label", "device", "source", "model", "test") if name in frame]
        frame = frame[first + [name for name in frame if name not in first]].drop(columns=_implied(frame))
    columns = {str(name): [_cell(formats.get(str(name)), value) for value in frame[name].tolist()] for name in frame}
    return {name: cells for name, cells in columns.items() if any(cells)}


def as_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def with_yes_or_no(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """This is for a column whose "no" matters. Otherwise that is left blank, and a blank column is dropped."""
    return frame.assign(**{column: frame[column].map({True: "yes", False: "no"})})


def is_numeric(frame: pd.DataFrame, name: str) -> bool:
    return frame[name].dtype.kind in "if"


def _implied(frame: pd.DataFrame) -> list[str]:
    """Lists the columns of a log's frame that tell a reader nothing more."""
    names = ["n", "time_us", "low_us", "high_us"] if frame["test"].notna().all() else []
    names += ["tool"] if "tool" in frame and frame["tool"].nunique(dropna=False) == 1 else []
    names += ["op"] if "op" in frame and set(frame["op"].dropna()) == {"MUL_MAT"} else []
    return [name for name in names if name in frame]


def _cell(number_format: str | None, value: Any) -> str:
    if pd.isna(value) or value is False:
        return ""
    if value is True:
        return "yes"
    if isinstance(value, float):
        if number_format == _HUNDREDTHS and 0 < value < 0.1:
            number_format = "{:.2g}"
        return (number_format or ("{:.0f}" if value >= 1000 else "{:.4g}")).format(value)
    return printable(str(value))


def _not_a_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value

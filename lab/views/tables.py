"""A frame as a terminal table, CSV or Markdown. Users' text stays text in each."""

import re
from typing import Any

import pandas as pd

FORMATS = ("table", "csv", "markdown")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word is harmless
_NUMBER_FORMATS = {"nmse": "{:.1e}", "change": "{:+.0%}", "of_limit": "{:.0%}", "share": "{:.0%}"}
_NUMBER_FORMATS |= dict.fromkeys(("speedup", "low", "high"), "{:.3f}")


def format_frame(frame: pd.DataFrame, format: str) -> str:
    """CSV keeps every column and digit. The other two are for reading, and drop what is empty."""
    if format == "csv":
        return frame.map(_not_a_formula).to_csv(index=False, lineterminator="\n").rstrip("\n")
    columns, heading = readable_columns(frame), list[str]()
    if format == "table" and len(set(columns.get("device", ()))) == len(set(columns.get("source", ()))) == 1:
        heading = [f"{columns.pop('source')[0]} on {columns.pop('device')[0]}"]  # too wide to repeat in every row
    if format == "markdown":
        columns = {name: [_MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell) for cell in cells] for name, cells in columns.items()}
    padded, rules = [], []
    for name, cells in columns.items():
        width, numeric = max(3, *map(len, [name, *cells])), is_numeric(frame, name)
        padded.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in (name, *cells)])
        rules.append("-" * (width - 1) + "-:"[numeric])
    header, *rows = zip(*padded, strict=True)
    if format == "markdown":
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))
    return "\n".join([*heading, *("  ".join(row).rstrip() for row in (header, *rows))])


def readable_columns(frame: pd.DataFrame) -> dict[str, list[str]]:
    columns = {str(name): [_cell(str(name), value) for value in frame[name].tolist()] for name in frame}
    return {name: cells for name, cells in columns.items() if any(cells)}


def with_yes_or_no(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """For a column whose "no" matters. Otherwise that is left blank, and a blank column is dropped."""
    return frame.assign(**{column: frame[column].map({True: "yes", False: "no"})})


def is_numeric(frame: pd.DataFrame, name: str) -> bool:
    return frame[name].dtype.kind in "if"


def _cell(column: str, value: Any) -> str:
    if pd.isna(value) or value is False:
        return ""
    if value is True:
        return "yes"
    if isinstance(value, float):
        return _NUMBER_FORMATS.get(column, "{:.0f}" if value >= 1000 else "{:.4g}").format(value)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def _not_a_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value

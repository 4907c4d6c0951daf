"""Opens a file, standard input or pasted text, and tells a results file from a log by what it holds."""

import contextlib
import gc
import io
import itertools
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from lab.errors import InputError, LabWarning
from lab.files import SizeLimit, decode_text, file_errors, with_holes_marked
from lab.logs.reading import read_log
from lab.logs.text import refuse_other_kinds
from lab.spec import Record
from lab.spec.record import cautioned, cautions_of, filed
from lab.store.results import RESULTS_LIMIT, records_in

LOG_LIMIT = SizeLimit(2**30, "a log", "cut out the part to read")
_STANDARD_INPUT = Path("-")
READ = "Read"  # starts each note that is no caution
_HEAD = 2**16
_OWN_RECORD = re.compile(
    r'(?:^|\0)[\s\ufeff]{0,8}\{(?:\s*"format"\s*:|.*"lab_version"\s*:|"?f?o?r?m?a?t?"?\Z)', re.MULTILINE
)


@dataclass(frozen=True)
class Text:
    """It was pasted or uploaded."""

    content: str | bytes
    name: str = "the text"
    label: str = "pasted"
    file: str = ""  # that was uploaded


@dataclass(frozen=True)
class Reading:
    records: list[Record]
    notes: list[str]  # what each log gave, and what was passed over

    @property
    def cautions(self) -> list[str]:
        """They are of guesses and damage, and the records carry them."""
        return cautions_of(self.records)

    def warn(self) -> None:
        for caution in self.cautions:
            warnings.warn(caution, LabWarning, stacklevel=3)


def read_sources(sources: Sequence[Path | Text]) -> Reading:
    """Several are read as one. A log that is there twice counts once, or it would pass for proof of low noise."""
    if sources.count(_STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once; name a file for the others")
    whole, labels = Reading([], []), Counter[str]()
    seen: dict[tuple[str, int], list[Record]] = {}
    files = _file_names([source for source in sources if isinstance(source, Path) and source != _STANDARD_INPUT])
    for source in sources:
        name, label = _names(source)
        labels[label] += 1
        with _without_collection():
            one = _read(source, name, label + (f" ({labels[label]})" if labels[label] > 1 else ""))
            if file := source.file if isinstance(source, Text) else files.get(source):
                one = Reading(filed(one.records, file), one.notes)
        first = one.records[0]
        earlier = seen.setdefault((first.run, len(one.records)), one.records)
        if one.notes and earlier is not one.records and _same_rows(earlier, one.records):
            whole.records[:] = cautioned(
                whole.records, f"The log {label} has the same figures as an earlier one, and counts once"
            )
            continue
        whole.records.extend(one.records)
        whole.notes.extend(one.notes)
    return whole


def _file_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A table may be shared, so each has only as many of its folders as tell the files apart."""
    parts = {path: path.absolute().parts for path in paths}
    depth = next(d for d in itertools.count(1) if len({one[-d:] for one in parts.values()}) == len(set(parts.values())))
    return {path: Path(*one[-depth:]).as_posix() for path, one in parts.items()}


def _same_rows(earlier: list[Record], later: list[Record]) -> bool:
    return all((a.problem, a.settings) == (b.problem, b.settings) for a, b in zip(earlier, later, strict=True))


def _names(source: Path | Text) -> tuple[str, str]:
    if isinstance(source, Text):
        return source.name, source.label
    return ("standard input", "input") if source == _STANDARD_INPUT else (str(source), source.stem)


def _read(source: Path | Text, name: str, label: str) -> Reading:
    text = with_holes_marked(_text_of(source, name))
    if _OWN_RECORD.search(text[:_HEAD]):
        return Reading(records_in(text, source if isinstance(source, Path) and source != _STANDARD_INPUT else name), [])
    LOG_LIMIT.require(len(text), name)
    rows, summary, cautions = read_log(text, name, label)
    # A note may be shared in a report, which is no place for the user's folders.
    short = source.name if isinstance(source, Path) and source != _STANDARD_INPUT else name
    return Reading(cautioned(rows, *(f"In {short}, {caution}" for caution in cautions)), [f"{READ} {short}: {summary}"])


def _text_of(source: Path | Text, name: str) -> str:
    if isinstance(source, Text):
        return source.content if isinstance(source.content, str) else _read_stream(io.BytesIO(source.content), name, 0)
    with file_errors("read", source):
        if source != _STANDARD_INPUT:
            with source.open("rb") as file:
                return _read_stream(file, name, source.stat().st_size)
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("there is nothing on standard input; name a file, or pipe a log in")
        return _read_stream(sys.stdin.buffer, name, 0) if hasattr(sys.stdin, "buffer") else sys.stdin.read()


def _read_stream(file: BinaryIO, name: str, size: int) -> str:
    refuse_other_kinds(head := file.read(_HEAD), name)
    limit = RESULTS_LIMIT if _OWN_RECORD.search(decode_text(head)) else LOG_LIMIT
    return decode_text(limit.read_on(file, name, size, head))


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some as they pile up takes a third of a long log's time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()

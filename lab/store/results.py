"""The results file: JSON Lines, one measurement a line, each with the format's version."""

import json
import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from lab.errors import FileError, InputError, LabWarning
from lab.files import DATA, SizeLimit, decode_text, file_errors, require_writable, write_atomically
from lab.spec import GGML, Record
from lab.store.formats import as_line, from_line

REFERENCE = DATA / "recorded" / "nvidia-h100-80gb-hbm3"
UNTUNED = "untuned"  # in the race that has `auto` both with and without tuning
RESULTS_LIMIT = SizeLimit(16 * 2**30, "a results file", "cut it into several, at the ends of lines")
_RECORD_START = '{"format":'


def recorded_files() -> list[Path]:
    """Lists the recordings that come with the lab, in a folder for each device."""
    return sorted((DATA / "recorded").glob("[!.]*/*.jsonl"))


def reference_recording(name: str, every_side: bool = False) -> list[Record]:
    """Opens one of those that the manual quotes. A race is `ggml` against `auto`, unless every side is asked for."""
    records = read_records(REFERENCE / f"{name}.jsonl")
    return [r for r in records if every_side or (r.label == GGML if r.peer else r.label != UNTUNED)]


def read_records(path: Path) -> list[Record]:
    return records_in(_read_text(path), path)


def records_in(text: str, name: Path | str) -> list[Record]:
    records = parse_lines(name, text)
    if not records:
        raise FileError(f"{name} holds no measurements; make a results file with `matmul-lab run --out`")
    return records if any(record.log for record in records) else in_order_of_n(records)


def save_records(path: Path, records: Sequence[Record], overwrite: bool) -> None:
    """Replaces an existing file only when told to, or when all that it holds is saved again."""
    lines = as_lines(records)
    with file_errors("write", path):
        if path.exists() and not overwrite and not set(path.read_bytes().splitlines()) <= set(lines.splitlines()):
            raise FileError(f"{path} already holds other data; choose another name, or pass overwrite=True")
        write_atomically(path, lines)


class ResultsLog:
    """This is a file that grows as a sweep runs. It is not touched until there is a point to write."""

    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise InputError("resume and overwrite contradict each other; choose one")
        self._path, self._resume, self._overwrite = path, resume, overwrite
        self.earlier: list[Record] = []
        self._replace = overwrite
        require_writable(path)
        self._open()

    def catch_up(self) -> None:
        """Reads what another run wrote while this one waited for the device."""
        with file_errors("read", self._path):
            if self._size() != self._known_size:
                self._open()

    def append(self, records: Sequence[Record]) -> None:
        with file_errors("write", self._path):
            if self._replace:
                write_atomically(self._path, as_lines([*self.earlier, *records]))
            else:
                with self._path.open("ab") as file:
                    file.write(as_lines(records))
                    file.flush()
                    os.fsync(file.fileno())
            # From here on the file holds this run's points, whatever else comes into it.
            self._replace, self._resume, self._overwrite, self._known_size = False, True, False, self._size()

    def _open(self) -> None:
        path = self._path
        with file_errors("write", path):
            self._known_size = self._size()
            if path.exists() and not (self._resume or self._overwrite):
                raise FileError(f"{path} exists; go on with it (--resume), replace it (--overwrite) or name another")
            if path.exists() and self._resume:
                self.earlier = parse_lines(path, _read_text(path))
                # Appending needs plain UTF-8 that ends with a whole line.
                self._replace = path.read_bytes() != as_lines(self.earlier)

    def _size(self) -> int | None:
        return self._path.stat().st_size if self._path.exists() else None


def in_order_of_n(records: list[Record]) -> list[Record]:
    """A sweep visits n out of order. Its shapes, and the variants at one n, keep the order of the file."""

    def shape(record: Record) -> Hashable:
        return record.device_name, record.method.cache, record.problem.without("n")

    places = {key: place for place, key in enumerate(dict.fromkeys(map(shape, records)))}
    return sorted(records, key=lambda record: (places[shape(record)], record.problem.n))


def as_lines(records: Iterable[Record]) -> bytes:
    return "".join(as_line(record) + "\n" for record in records).encode(errors="backslashreplace")


def _read_text(path: Path) -> str:
    return decode_text(RESULTS_LIMIT.read(path))


def parse_lines(path: Path | str, text: str) -> list[Record]:
    records = []
    for number, piece in _pieces(text):
        try:
            fields = json.loads(piece)
        except (ValueError, RecursionError):
            if not (piece.startswith(_RECORD_START) or _RECORD_START.startswith(piece)):
                raise FileError(f"{path} is not a results file: line {number} is not a JSON record") from None
            warnings.warn(f"{path}: line {number} is cut short or damaged, and was left out", LabWarning, stacklevel=2)
            continue
        records.append(from_line(piece, fields, f"{path}, line {number}"))
    return records


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Lines, cut again where a file was appended to one whose last line had no end."""
    for number, line in enumerate(text.split("\n"), 1):
        first, *others = line.split(_RECORD_START)
        for piece in (first, *(_RECORD_START + other for other in others)):
            if stripped := piece.strip(" \t\r\ufeff"):
                yield number, stripped

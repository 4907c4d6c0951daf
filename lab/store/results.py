"""The results file: JSON Lines, one measurement a line, each with the format's version."""

import contextlib
import json
import os
import re
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import filelock

from lab.errors import FileError, InputError, LabError, LabWarning
from lab.files import (
    DATA,
    HOLE,
    SizeLimit,
    decode_text,
    file_errors,
    misleading_ending,
    require_writable,
    with_holes_marked,
    writable_cache_folder,
    write_atomically,
)
from lab.plurals import numbered
from lab.spec import GGML, Problem, Record
from lab.spec.problem import shuffled_axis
from lab.spec.record import filed
from lab.store.formats import NewerFormat, as_line, from_line, with_passing_caution

REFERENCE = DATA / "recorded" / "nvidia-h100-80gb-hbm3"
UNTUNED = "untuned"  # in the race that has `auto` both with and without tuning
RESULTS_LIMIT = SizeLimit(16 * 2**30, "a results file", "cut it into several, at the ends of lines")
_RECORD_START = '{"format":'
_BETWEEN_PIECES = re.compile(rf"{HOLE}|(?={re.escape(_RECORD_START)})")


class _Contents(NamedTuple):
    records: list[Record]
    damaged: list[int]  # lines
    remains: list[str]  # of those, but for a last line that was never finished

    def damage(self, name: Path | str) -> str:
        verbs = ("are", "were") if len(set(self.damaged)) > 1 else ("is", "was")
        lines = f"{numbered('line', self.damaged)} {verbs[0]} cut short or damaged, and {verbs[1]} left out"
        return f"In {name.name if isinstance(name, Path) else name}, {lines}"


def recorded_files() -> list[Path]:
    """Lists the recordings that come with the lab, in a folder for each device."""
    return sorted((DATA / "recorded").glob("[!.]*/*.jsonl"))


def reference_recording(name: str, every_side: bool = False) -> list[Record]:
    """Opens one of those that the manual quotes. A race is `ggml` against `auto`, unless every side is asked for."""
    # They stand for a model of card. A peer that another such card ran still belongs in the same plot.
    records = [replace(r, device=replace(r.device, id="")) for r in read_records(REFERENCE / f"{name}.jsonl")]
    return [r for r in records if every_side or (r.label == GGML if r.peer else r.label != UNTUNED)]


def read_records(path: Path) -> list[Record]:
    return filed(records_in(_read_text(path), path), path.name)


def records_in(text: str, name: Path | str) -> list[Record]:
    records = records_as_written(text, name)
    return records if any(record.log for record in records) else in_order(records)


def records_as_written(text: str, name: Path | str) -> list[Record]:
    """Where some lines are damaged, the others carry a caution that names them."""
    contents = _parse(name, text)
    records, damage = contents.records, contents.damage(name)
    records = [with_passing_caution(record, damage) for record in records] if contents.damaged else records
    if not records:
        raise FileError(f"{name} holds no measurements; make a results file with `matmul-lab run --out`")
    return records


def save_records(path: Path, records: Sequence[Record], overwrite: bool) -> None:
    """Replaces an existing file only when told to, or when all that it holds is saved again."""
    lines = as_lines(records)
    _warn_of_its_ending(path)
    with file_errors("write", path):
        if path.exists() and not overwrite and not set(path.read_bytes().splitlines()) <= set(lines.splitlines()):
            raise FileError(f"{path} already holds other data; choose another name, or pass overwrite=True")
        write_atomically(path, lines)


class ResultsLog:
    """This is a file that grows as a sweep runs. It is not touched until there is a point to write."""

    of_equal_cards = False

    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise InputError("resume and overwrite contradict each other; choose one")
        self._path, self._resume, self._overwrite = path, resume, overwrite
        self.earlier: list[Record] = []
        self._replace = overwrite
        require_writable(path)
        self._open()
        _warn_of_its_ending(path)

    def catch_up(self) -> None:
        """Reads what another run wrote while this one waited for the device."""
        with file_errors("read", self._path):
            if self._size() != self._known_size:
                self._open()

    def append(self, records: Sequence[Record]) -> None:
        with file_errors("write", self._path), _one_writer():
            if self._replace and self._resume:
                self._mend()
            if self._replace and not self._resume:
                write_atomically(self._path, as_lines(records))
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
                contents = _parse(path, _read_text(path))
                if contents.damaged:
                    kept = f"; what remains goes to {self._for_remains.name}" if contents.remains else ""
                    warnings.warn(contents.damage(path) + kept, LabWarning, stacklevel=2)
                # Appending needs plain UTF-8 that ends with a whole line.
                self.earlier, self._replace = contents.records, path.read_bytes() != as_lines(contents.records)

    def _mend(self) -> None:
        """It reads the file afresh, since another run may have mended it and added to it meanwhile."""
        contents = _parse(self._path, _read_text(self._path) if self._path.exists() else "")
        if contents.remains:
            with self._for_remains.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(f"{piece}\n" for piece in contents.remains)
        write_atomically(self._path, as_lines(contents.records))

    @property
    def _for_remains(self) -> Path:
        return self._path.with_name(f"{self._path.name[:60]}.damaged")

    def _size(self) -> int | None:
        return self._path.stat().st_size if self._path.exists() else None


def in_order(records: list[Record]) -> list[Record]:
    """A sweep visits n out of order, and also m or k where only one of them varies. The rest keep the file's order."""

    def family(record: Record) -> Hashable:
        return record.device_name, record.method.cache, record.problem.type

    problems: dict[Hashable, set[Problem]] = {}
    for record in records:
        problems.setdefault(family(record), set()).add(record.problem)
    lines = {key: shuffled_axis(alike) for key, alike in problems.items()}

    def curve(record: Record) -> Hashable:
        return family(record), record.problem.without("n", lines[family(record)] or "n")

    places = {key: place for place, key in enumerate(dict.fromkeys(map(curve, records)))}
    return sorted(records, key=lambda record: (places[curve(record)], record.problem.order))


def as_lines(records: Iterable[Record]) -> bytes:
    return "".join(as_line(record) + "\n" for record in records).encode(errors="backslashreplace")


def _read_text(path: Path) -> str:
    return with_holes_marked(decode_text(RESULTS_LIMIT.read(path)))


def _warn_of_its_ending(path: Path) -> None:
    if misleading_ending(path, ".jsonl", ".json", ".txt"):
        remedy = "`matmul-lab show`, `plot` and `report` make tables, pictures and pages of it"
        warnings.warn(f"{path.name} will hold JSON Lines, whatever it is called; {remedy}", LabWarning, stacklevel=3)


@contextlib.contextmanager
def _one_writer() -> Iterator[None]:
    """Runs that share a device can share a file too. The lock is held for one write, so one serves for all files."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError, LabError):  # no place for a lock must not cost the point
            held.enter_context(filelock.FileLock(writable_cache_folder() / "turns" / "results"))
        yield


def _parse(name: Path | str, text: str) -> _Contents:
    """A text with no record that is whole or begun is no results file, and is refused."""
    contents, refusal, lines = _Contents([], [], []), None, text.split("\n")
    for number, line in enumerate(lines, 1):
        contents.damaged.extend([number] if HOLE in line else [])
        # A file may have been appended to one whose last line had no end.
        for piece in filter(None, (piece.strip(" \t\r\ufeff") for piece in _BETWEEN_PIECES.split(line))):
            try:
                contents.records.append(from_line(piece, json.loads(piece), f"{name}, line {number}"))
            except NewerFormat:
                raise
            except (FileError, ValueError, RecursionError) as error:
                torn = not isinstance(error, FileError) and _RECORD_START.startswith(piece[: len(_RECORD_START)])
                if not torn:
                    unknown = FileError(f"{name} is not a results file: line {number} is not a JSON record")
                    refusal = refusal or (error if isinstance(error, FileError) else unknown)
                contents.damaged.append(number)
                contents.remains.extend([] if torn and number == len(lines) else [piece])
    if refusal and not contents.records:
        raise refusal
    return contents

"""The results file: JSON Lines, one measurement a line, each with the format's version."""

import contextlib
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lab.errors import FileError, InputError, LabWarning
from lab.files import DATA, SizeLimit, decode_text, file_errors, require_writable, write_atomically
from lab.results.causes import differences
from lab.results.explanation import paragraph, tile_regions
from lab.results.imported import LARGEST_COUNT, LARGEST_SIZE, Imported, imported, is_a_time
from lab.results.measurement import IMPORTED, Measurement, any_imported

FORMAT, FORMAT_OF_IMPORTS = 1, 2
REFERENCE = DATA / "recorded" / "nvidia-h100-80gb-hbm3"
RESULTS_LIMIT = SizeLimit(16 * 2**30, "a results file", "cut it into several, at the ends of lines")
_RECORD_START = '{"format":'


def recorded_files() -> list[Path]:
    """The recordings that come with the lab, in a folder for each device."""
    return sorted((DATA / "recorded").glob("[!.]*/*.jsonl"))


def reference_recording(name: str) -> list[Measurement]:
    """One of those that the notebooks and the manual quote."""
    return read_measurements(REFERENCE / f"{name}.jsonl")


def read_measurements(path: Path) -> list[Measurement]:
    return measurements_in(_read_text(path), path)


def measurements_in(text: str, name: Path | str) -> list[Measurement]:
    measurements = parse_lines(name, text)
    if not measurements:
        raise FileError(f"{name} holds no measurements; make a results file with `matmul-lab run --out`")
    return measurements if any_imported(measurements) else in_order_of_n(measurements)


def save_measurements(path: Path, measurements: Sequence[Measurement], overwrite: bool) -> None:
    """Replaces an existing file only when told to, or when all that it holds is saved again."""
    lines = as_lines(measurements)
    with file_errors("write", path):
        if path.exists() and not overwrite and not set(path.read_bytes().splitlines()) <= set(lines.splitlines()):
            raise FileError(f"{path} already holds other data; choose another name, or pass overwrite=True")
        write_atomically(path, lines)


class ResultsLog:
    """A file that grows as a sweep runs. It is not touched until there is a point to write."""

    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise InputError("resume and overwrite contradict each other; choose one")
        self._path, self._resume, self._overwrite = path, resume, overwrite
        self.earlier: list[Measurement] = []
        self._replace = overwrite
        require_writable(path)
        self._open()

    def catch_up(self) -> None:
        """With what another run wrote while this one waited for the device."""
        with file_errors("read", self._path):
            if self._size() != self._known_size:
                self._open()

    def append(self, measurements: Sequence[Measurement]) -> None:
        with file_errors("write", self._path):
            if self._replace:
                write_atomically(self._path, as_lines([*self.earlier, *measurements]))
            else:
                with self._path.open("ab") as file:
                    file.write(as_lines(measurements))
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


def in_order_of_n(measurements: list[Measurement]) -> list[Measurement]:
    """A sweep visits n out of order. Its shapes, and the variants at one n, keep the order of the file."""

    def shape(measurement: Measurement) -> tuple[Any, ...]:
        problem = measurement.problem
        return measurement.device_name, measurement.method["cache"], problem["type"], problem["m"], problem["k"]

    places = {key: place for place, key in enumerate(dict.fromkeys(map(shape, measurements)))}
    return sorted(measurements, key=lambda measurement: (places[shape(measurement)], measurement.problem["n"]))


def as_lines(measurements: Iterable[Measurement]) -> bytes:
    records = (
        {"format": FORMAT_OF_IMPORTS if isinstance(m, Imported) else FORMAT, **m.as_data()} for m in measurements
    )
    return "".join(json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n" for record in records).encode()


def _read_text(path: Path) -> str:
    content = RESULTS_LIMIT.read(path)
    try:
        return decode_text(content)
    except UnicodeDecodeError:
        raise FileError(f"{path} is not a results file: it is not text") from None


def parse_lines(path: Path | str, text: str) -> list[Measurement]:
    measurements = []
    for number, piece in _pieces(text):
        try:
            record = json.loads(piece)
        except (ValueError, RecursionError):
            if not (piece.startswith(_RECORD_START) or _RECORD_START.startswith(piece)):
                raise FileError(f"{path} is not a results file: line {number} is not a JSON record") from None
            warnings.warn(f"{path}: line {number} is cut short or damaged, and was left out", LabWarning, stacklevel=2)
            continue
        measurements.append(_measurement(record, f"{path}, line {number}"))
    return measurements


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Lines, cut again where a file was appended to one whose last line had no end."""
    for number, line in enumerate(text.split("\n"), 1):
        first, *others = line.split(_RECORD_START)
        for piece in (first, *(_RECORD_START + other for other in others)):
            if stripped := piece.strip(" \t\r\ufeff"):
                yield number, stripped


def _measurement(record: Any, place: str) -> Measurement:
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise FileError(f"{place} is not a result of this lab: it has no format version")
    if (version := record.pop("format")) not in (FORMAT, FORMAT_OF_IMPORTS):
        raise FileError(f"{place} has format {version}, and this lab reads up to {FORMAT_OF_IMPORTS}; upgrade the lab")
    with contextlib.suppress(TypeError, KeyError, AttributeError, ValueError, IndexError, ArithmeticError):
        if version == FORMAT_OF_IMPORTS:
            if _is_sound_import(row := imported(**record)):
                return row
        elif _is_sound(measurement := Measurement(**record)):
            return measurement
    raise FileError(f"{place} is damaged: a field is missing or of the wrong kind; remove that line")


def _is_sound(measurement: Measurement) -> bool:
    """Touches all that tables, plots and comparisons will, so that they cannot fail later."""
    if not all(type(sample) in (int, float) and 0 < sample < math.inf for sample in measurement.samples_us):
        return False
    row = measurement.row()
    tile_regions(measurement), differences(measurement, measurement)
    hash((*measurement.settings.values(), *measurement.problem.values(), *measurement.method.values()))
    texts = [row[name] for name in ("label", "source", "type", "path", "accumulate", "cache")]
    texts += [measurement.date, measurement.run, measurement.device["driver"], measurement.error or ""]
    texts += [pipeline["hash"] for pipeline in measurement.pipelines]
    return (
        all(isinstance(text, str) for text in [*texts, *measurement.explanation(), paragraph(measurement)])
        and all(type(row[name]) is int and 0 < row[name] < 2**63 for name in "mnk")
        and measurement.source != IMPORTED
        and -1 < measurement.drift < math.inf
        and (measurement.nmse is None or measurement.nmse >= 0)
        and isinstance(measurement.samples_us, list)
    )


def _is_sound_import(row: Imported) -> bool:
    problem = row.problem
    texts = [row.label, row.date, row.run, row.method["tool"], row.device["name"], *row.stated.values()]
    texts += [problem[name] for name in ("op", "model", "test") if name in problem]
    sizes = [problem[name] for name in ("n" if row.tokens else "mnk")]
    hash(tuple(problem.values()))
    return (
        all(isinstance(text, str) for text in texts)
        and (problem["type"] is None or isinstance(problem["type"], str))
        and all(type(size) is int and 0 < size < LARGEST_SIZE for size in sizes)
        and all(type(count) is int and 0 <= count < LARGEST_COUNT for count in (row.flops, row.bytes_moved, row.tokens))
        and bool(row.tokens) == ("test" in problem) == (problem["m"] is None is problem["k"]) != bool(row.flops)
        and all(map(is_a_time, [row.mean_us, *row.samples_us]))
        and (row.deviation is None or 0 < row.deviation < 100)
    )

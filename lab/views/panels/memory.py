"""What a panel keeps beside its notebook, for when its cell is run again. docs/notebooks.md has the format."""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from lab.errors import FileError
from lab.files import file_errors, write_atomically
from lab.store.results import as_lines, records_as_written
from lab.tools.workbench.outcome import Trial, with_records
from lab.views.panels.runs import Run, State

FOLDER = ".matmul-lab"
_FORMAT = 1

_Content = TypeVar("_Content")
_Loaded = TypeVar("_Loaded")
_in_use: set[Path] = set()


@dataclass(frozen=True)
class _Part(Generic[_Content]):
    format: int
    content: _Content


@dataclass(frozen=True)
class _StoredRun:
    number: int
    started: str
    subject: str
    settings: dict[str, Any]
    fingerprint: str
    extent: str
    state: State
    results: str  # as in a results file
    trials: list[Trial]  # without their records


class Memory:
    """It has a file for each part. One that cannot be read or written costs a notice, and never the work."""

    def __init__(self, kind: str, cell_id: str | None) -> None:
        self.on_trouble: Callable[[str], None] = lambda notice: None
        self._stem: Path | None = None
        if cell_id:
            cell = hashlib.sha256(cell_id.encode(errors="replace")).hexdigest()[:10]
            stems = (Path(FOLDER, f"{kind}-{cell}-{number}").absolute() for number in itertools.count(1))
            self._stem = next(stem for stem in stems if stem not in _in_use)
            _in_use.add(self._stem)

    def close(self) -> None:
        """Leaves its files to the next panel of that cell."""
        _in_use.discard(self._stem or Path())
        self._stem = None

    def save(self, part: str, content: Callable[[], object]) -> None:
        if not self._stem:
            return
        try:
            with file_errors("write", file := self._stem.with_suffix(f".{part}.json")):
                if not file.parent.is_dir():
                    file.parent.mkdir(exist_ok=True)
                    (file.parent / ".gitignore").write_text("*\n")
                write_atomically(file, msgspec.json.encode(_Part(_FORMAT, content())))
        except (FileError, UnicodeEncodeError) as error:
            self.on_trouble(f"This panel will not outlast its kernel: {error}.")

    def load(self, part: str, kind: type[_Content], use: Callable[[_Content], _Loaded]) -> _Loaded | None:
        if not self._stem or not (file := self._stem.with_suffix(f".{part}.json")).is_file():
            return None
        try:
            with file_errors("read", file):
                stored = msgspec.json.decode(file.read_bytes(), type=_Part[msgspec.Raw])
            if stored.format != _FORMAT:
                raise FileError("it is from a newer lab")
            return use(msgspec.json.decode(stored.content, type=kind))
        except (FileError, msgspec.DecodeError, UnicodeDecodeError) as error:
            self._set_aside(file, error)
            return None

    def save_run(self, run: Run | None) -> None:
        self.save("run", lambda: run and _stored(run))

    def load_run(self) -> Run | None:
        kind: Any = _StoredRun | None
        return self.load("run", kind, lambda stored: stored and _restored(stored))

    def _set_aside(self, file: Path, error: Exception) -> None:
        aside = next(one for n in itertools.count(1) if not (one := file.with_suffix(f".unread-{n}")).exists())
        try:
            file.rename(aside)
        except OSError:
            aside = file
        self.on_trouble(f"What this panel kept cannot be read ({error}). It is left in {FOLDER}/{aside.name}.")


def _stored(run: Run) -> _StoredRun:
    about = run.number, run.started, run.subject, run.settings, run.fingerprint, run.extent, run.state
    trials = [dataclasses.replace(trial, records=[]) for trial in run.trials]
    return _StoredRun(*about, as_lines(run.records).decode(), trials)


def _restored(stored: _StoredRun) -> Run:
    records = records_as_written(stored.results, "its last run") if stored.results else []
    about = stored.number, stored.started, stored.subject, stored.settings, stored.fingerprint
    trials = [with_records(trial, records) for trial in stored.trials]
    run = Run(*about, records, trials, stored.extent, stored.state, restored=True)
    return run.ended(State.STOPPED) if run.state is State.RUNNING else run  # its kernel ended under it

"""What has been learned about a device by measuring it, as a Session reads it: its winners and its fit."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from lab.errors import LabWarning
from lab.spec import DeviceFacts
from lab.store import tuning
from lab.store.fits import fit_file, read_fit
from lab.store.tuning import TuningFile
from lab.store.winners import Winners

_Content = TypeVar("_Content")


class Learned:
    """Reads each file once, and again only when it has changed, as when another process has tuned."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[Hashable, Any]] = {}

    def winners(self, facts: DeviceFacts) -> Winners:
        files = (own := tuning.own_file(facts)), tuning.SHIPPED / own.name
        return Winners(facts, *(self._content(file, TuningFile) or TuningFile() for file in files))

    def with_rates(self, facts: DeviceFacts) -> DeviceFacts:
        fit = self._content(fit_file(facts), read_fit)
        rates = tuple(fit.rates.items()) if fit and fit.device == facts.name else ()
        return facts if rates == facts.rates else replace(facts, rates=rates)

    def _content(self, file: Path, read: Callable[[Path], _Content]) -> _Content | None:
        """A file that cannot be used costs speed, never a result."""
        try:
            status = file.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns
            if file not in self._read or self._read[file][0] != version:
                self._read[file] = version, read(file)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            warnings.warn(f"cannot read {file} ({error.strerror}), so its tuning is ignored", LabWarning, stacklevel=2)
            return None
        content: _Content = self._read[file][1]
        return content

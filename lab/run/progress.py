"""How long work reports on itself, and how it is stopped."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lab.text import printable

if TYPE_CHECKING:  # the worker that holds ggml imports this file, and must not load numpy
    from lab.spec.record import Record

WAITING = "Waiting for another run to finish"
_SILENT = True if os.environ.get("TQDM_DISABLE") else None  # None: only where there is no terminal or notebook


class Progress:
    """Hears nothing and stops nothing. Any method of a subclass may raise to stop the work."""

    def stage(self, name: str, done: int, total: int) -> None:
        """`done` of `total` steps of this stage have finished."""

    def detail(self, text: str) -> None:
        """Says what this stage is busy with."""

    def measured(self, records: Sequence["Record"]) -> None:
        """A point has finished."""

    def found(self, text: str) -> None:
        """Tells a step's outcome, where the whole takes long."""

    def waiting(self, first_time: bool) -> None:
        """Another run has the device."""
        if first_time:  # a bar may be hidden, and a silent wait looks like a hang
            print(f"{WAITING} on this device", file=sys.stderr)

    def checkpoint(self) -> None:
        """It is called often, wherever stopping is safe."""


class ProgressBar(Progress):
    """This is a bar on standard error, shown in a terminal or a notebook and erased at the end."""

    def __init__(self) -> None:
        self._shown = ("", 0)
        self._bar: Any = None

    def stage(self, name: str, done: int, total: int) -> None:
        from tqdm.auto import tqdm

        if (name, total) != self._shown:
            self.close()
            self._shown, self._bar = (name, total), tqdm(desc=name, total=total, leave=False, disable=_SILENT)
        self._bar.update(done - self._bar.n)

    def detail(self, text: str) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(printable(text))

    def found(self, text: str) -> None:
        from tqdm.auto import tqdm

        tqdm.write(printable(text), file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.n = self._bar.total  # a notebook keeps a bar that is not full
            self._bar.close()

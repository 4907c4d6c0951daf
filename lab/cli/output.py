"""How a command speaks. A stream that fails does not stop it, since its exit status may still be wanted."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

import lab
from lab.errors import FileError
from lab.files import as_path, require_writable
from lab.kernels.planner import SLOW_MATRICES, available_paths, obstacles
from lab.run.progress import ProgressBar
from lab.spec import Q8_1, DeviceFacts
from lab.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from lab.analysis.gate import Finding

WRONG_RESULT = TOO_SLOW = 1  # exit statuses
REFUSED, UNSETTLED = 2, 3
_FIRST_LINE_S, _LINE_EVERY_S = 2, 10

_failures: list[OSError] = []  # of standard output


def emit(data: str = "") -> None:
    if error := _write(data, sys.stdout):
        _failures.append(error)


def say(message: str) -> None:
    _write(printable(" ".join(message.splitlines())), sys.stderr)


@contextlib.contextmanager
def whole_output() -> Iterator[None]:
    """Raises at the end if data was lost. A closed pipe is no loss: its reader, such as `head`, has all it wants."""
    _failures.clear()
    yield
    if lost := [error for error in _failures if not isinstance(error, BrokenPipeError)]:
        raise FileError(f"cannot write to standard output: {(lost[0].strerror or str(lost[0])).lower()}")


def _write(text: str, stream: TextIO | None) -> OSError | None:
    try:
        if stream:
            print(text, file=stream, flush=True)
    except OSError as error:
        assert stream
        with contextlib.suppress(OSError):  # or Python would fail on the same bytes as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def gate_status(findings: Iterable["Finding"]) -> int:
    """Says each, and gives the exit status of the worst."""
    from lab.analysis.gate import Outcome

    worst = Outcome.PASSES
    for finding in findings:
        say(finding.text)
        worst = max(worst, finding.outcome)
    return {Outcome.PASSES: 0, Outcome.UNSETTLED: UNSETTLED, Outcome.FAILS: TOO_SLOW}[worst]


def print_frame(frame: "pd.DataFrame", format: str) -> None:
    from lab.views.tables import format_frame

    emit(format_frame(frame, format))


def print_results(results: "lab.Results", format: str) -> None:
    """CSV has every column. Markdown is followed by where its figures are from."""
    from lab.analysis.frames import to_short_frame
    from lab.views.provenance import provenance

    print_frame(results.to_frame() if format == "csv" else to_short_frame(results._records), format)
    if format == "markdown":
        emit(f"\n{provenance(results._records)}")


def print_measured(results: "lab.Results", format: str, *pages: str | None) -> int:
    """Returns the exit status. Live results have notes only on what a cluster left undone."""
    print_results(results, format)
    for page in pages:
        write_report(page, results)
    return WRONG_RESULT if any(record.error for record in results._records) else UNSETTLED if results.notes else 0


def print_verdicts(
    subject: "lab.Comparison | lab.DeviceComparison | lab.Bisection | lab.BenchResults", format: str, page: str | None
) -> None:
    if format == "csv":
        print_frame(subject.to_frame(), format)
    else:
        emit(subject.to_markdown() if format == "markdown" else str(subject))
    write_report(page, subject)


class _ProgressLines(ProgressBar):
    """A log or a pipe has no place for a bar, and gets a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at = time.monotonic() - _LINE_EVERY_S + _FIRST_LINE_S

    def stage(self, name: str, done: int, total: int) -> None:
        if time.monotonic() - self._said_at > _LINE_EVERY_S:
            self._said_at = time.monotonic()
            say(f"{name}: {done:,} of {total:,}")


def visible_progress() -> ProgressBar:
    has_a_bar = os.environ.get("TQDM_DISABLE") or (sys.stderr and sys.stderr.isatty())
    return ProgressBar() if has_a_bar else _ProgressLines()


def write_report(page: str | None, subject: Any) -> None:
    if page is not None:
        say(f"Wrote {lab.report(subject, out=page)}")


def require_report(page: str | None) -> None:
    """Refuses a page that cannot be written, before the work that would go into it."""
    if page is not None:
        from lab.views.reports.page import require_report_path

        require_report_path(as_path(page))


def require_out(out: str | None, overwrite: bool) -> None:
    """Refuses a results file that is written at the end, before the work that would go into it."""
    if out is not None:
        require_writable(as_path(out))
        if as_path(out).exists() and not overwrite:
            raise FileError(f"{out} exists; replace it (--overwrite) or name another")


def device_lines(facts: DeviceFacts, default: bool = False) -> list[str]:
    cores = f"{facts.cores} cores, " if facts.cores else ""
    shapes = dict.fromkeys(f"{shape.m}×{shape.n}×{shape.k}" for shape in facts.subgroup_matrices)
    details = [
        f"driver {facts.driver}, Vulkan {facts.api_version}",
        f"{cores}{facts.memory_bytes / 2**30:.1f} GiB, subgroups of {facts.subgroup_size}",
        f"{facts.shared_bytes // 1024} KiB of shared memory, matrices: {', '.join(shapes) or 'none'}",
        f"paths: {', '.join(available_paths(facts)) or 'none'}",
        f"paths with {Q8_1}: {', '.join(available_paths(facts, Q8_1)) or 'none'}",
        *(f"no {path}: {reason}" for path, reason in obstacles(facts).items()),
        *([f"auto takes no matrices: {SLOW_MATRICES}"] if facts.slow_matrices else []),
    ]
    kind = f"{facts.kind}, default" if default else facts.kind
    return [f"{facts.index}: {facts.name} ({kind})", *(f"   {line}" for line in details)]

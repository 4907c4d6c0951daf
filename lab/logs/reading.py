"""Offers each line of a log to the readers, and says what became of the rest."""

import hashlib
import re
from array import array
from collections import Counter
from typing import NamedTuple

from lab.errors import FileError
from lab.files import HOLE
from lab.logs import timing
from lab.logs.arrows import ArrowReader
from lab.logs.bench import TEST
from lab.logs.cells import ARROW, LONGEST_ROW, RATIO, SUMMARY, has_figures, split_cells
from lab.logs.headed_tables import add_headed_tables
from lab.logs.headings import inline_side
from lab.logs.kernels import OPERATION, ConsoleReader, LoggerReader
from lab.logs.series import sort_into_series
from lab.logs.structured import CsvReader, JsonReader, SqlReader
from lab.logs.tables import TableReader
from lab.logs.text import clean_lines
from lab.logs.timing import Findings
from lab.plurals import counted, listed, numbered
from lab.spec import Record

_PASSED_OVER = {
    timing.OTHER_OPERATION: "timing other operations",
    timing.TIMED_TOGETHER: "timing several operations at once",
    timing.UNSUPPORTED: "not supported",
    timing.NOT_PERF: "from a test that is not perf",
}
_NO_ROWS = {
    timing.NO_TIME_COLUMN: "test-backend-ops leaves the times out of its CSV; run perf without --output, or with sql",
    timing.NOT_PERF: "it checks correctness or support; run `test-backend-ops perf` for times",
    timing.TIMED_TOGETHER: "its matmuls were timed with other operations; unset GGML_VK_PERF_LOGGER_CONCURRENT",
    timing.OTHER_OPERATION: "it times other operations, but no MUL_MAT or MUL_MAT_ID",
    timing.UNSUPPORTED: "every case in it is “not supported”",
}
_CRASH = re.compile(r"what\(\):|DeviceLost|OutOf\w+Memory|Segmentation fault|GGML_ASSERT|\berror:|failed to ")
_SIGNS = {
    re.compile(
        r"^\s*(?:Testing \d+ |Backend \d+/)"
    ): "test-backend-ops ran no case; check its filter, as in -o MUL_MAT",
    re.compile(r"\| +t/s +\|"): "llama-bench printed its header, but finished no test",
    re.compile(r"^\s*<(?:!doctype|html)", re.IGNORECASE): "it is a web page; save the raw text, or paste the log",
    re.compile(r"^version https://git-lfs"): "it is a Git LFS pointer; fetch the file itself",
    re.compile(r"[\x01-\x06\x0e-\x1a]"): "it is not text",
}
_UNKNOWN = (
    "it is not a results file, nor the output of test-backend-ops perf, llama-bench or GGML_VK_PERF_LOGGER, "
    "nor a table with a test such as pp512 in each row or column"
)
_MEASURED = re.compile(r"\d[.,]\d|\d ?(?:t/s|[MGT]FLOPS|[uµ]s\b)")
_FIGURE_NEXT, _FIGURE_LATER = re.compile(r'[*`" :=|\t;,]+[~≈<>]?\d'), re.compile(r"\| *[~≈<>]?\d")
_QUOTED = 120  # characters of a line


class Log(NamedTuple):
    rows: list[Record]
    summary: str  # what was read, and what was passed over
    cautions: list[str]


def read_log(text: str, name: str, label: str) -> Log:
    """`name` is for errors, and `label` for the rows that the log does not label."""
    try:
        found = _scan(clean_lines(text))
        if found.timings:
            _account_for_the_rest(found)
            figures = array("d", [figure for one in found.timings for figure in (one.mean_us, one.deviation or 0)])
            rows = sort_into_series(found, label, run=hashlib.sha256(figures).hexdigest()[:12])
    except FileError as error:
        raise FileError(f"{name}: {error}") from None
    if not found.timings:
        raise FileError(f"{name} has no timings: {_why_empty(found)}")
    cautions = [*found.cautions, *([f"{_damage(found)}, and left out"] if found.damaged else [])]
    return Log(rows, _summary(found), cautions)


def _scan(lines: list[str]) -> Findings:
    found = Findings()
    kinds = (JsonReader, SqlReader, ArrowReader, ConsoleReader, LoggerReader, CsvReader, TableReader)
    readers = [kind(found) for kind in kinds]
    takers = [reader.take for reader in readers]
    for number, whole in enumerate(lines, 1):
        if not whole or whole.isspace():
            continue
        if HOLE in whole:  # what is left of two lines could pass for one
            found.damaged.append(number)
            continue
        side, line = inline_side(whole)
        for take in takers:
            if take(number, line):
                if side:
                    found.others.append((number, side))
                break
        else:
            found.others.append((number, f"{side} {line}" if side and whole.rstrip().endswith(line) else whole))
    for reader in readers:
        reader.finish()
    add_headed_tables(found)
    return found


def _account_for_the_rest(found: Findings) -> None:
    """A line that no reader took may still be a table's row, or hold a case's figures."""
    known, rows, unread = found.understood.union(found.damaged), {one.line for one in found.timings}, list[int]()
    for index, (number, line) in enumerate(found.others):
        if number in known or number in rows or len(line) > LONGEST_ROW:
            continue
        among_rows = number - 1 in rows or number + 1 in rows or number - 1 in unread[-1:]
        delimiter = next((one for one in "|\t;," if one in line), " ")
        cells = split_cells(line, delimiter) if among_rows or delimiter in "|\t;" else []
        is_a_row = any(map(has_figures, cells[1:])) and (
            delimiter in "|\t;" or (has_figures(cells[-1]) and bool(_MEASURED.search(cells[-1])))
        )
        if is_a_row and any(SUMMARY.search(cell) or RATIO.fullmatch(cell) for cell in cells):
            found.pass_over_line(number, "ratios or means of other rows")
        elif is_a_row or _has_a_cases_figures(line):
            unread.append(number)
        else:
            continue
        found.others[index] = number, ""  # or it would be taken for a heading
    if unread:
        found.caution(
            f"the figures of {numbered('line', unread)} are passed over: no test, or no layout, that the lab knows"
        )


def _has_a_cases_figures(line: str) -> bool:
    if not (case := TEST.search(line) or (ARROW.search(line) and OPERATION.search(line))):
        return False
    return bool(
        _MEASURED.search(line)
        or _FIGURE_NEXT.match(line, case.end())
        or (line[0] == "|" and _FIGURE_LATER.search(line, case.end()))
    )


def _summary(found: Findings) -> str:
    tools = Counter(one.tool for one in found.timings)
    read = " and ".join(f"{counted(count, 'row')} of {tool}" for tool, count in tools.items())
    others = len({number for number, _ in found.others} - found.understood - {one.line for one in found.timings})
    kinds = ", ".join(f"{found.untimed[kind]:,} {words}" for kind, words in _PASSED_OVER.items() if found.untimed[kind])
    read += f"; passed over {counted(others, 'other line')}" if others else ""
    read += f" ({kinds})" if kinds else ""
    left = [
        f"the column{'s' if len(names) > 1 else ''} {listed([f'“{name}”' for name in names])} ({why})"
        for why, names in found.passed_columns.items()
    ]
    left += [f"{numbered('line', lines)} ({why})" for why, lines in found.passed_lines.items()]
    return f"{read}; {'also' if others else 'passed over'} {' and '.join(left)}" if left else read


def _damage(found: Findings) -> str:
    verb = "are" if len(set(found.damaged)) > 1 else "is"
    return f"{numbered('line', found.damaged)} {verb} cut short, damaged or without a time above zero"


def _why_empty(found: Findings) -> str:
    if found.cautions:
        return next(iter(found.cautions))
    lines = [line[:2000] for _, line in found.others]
    if reason := next((reason for kind, reason in _NO_ROWS.items() if found.untimed[kind]), None):
        return reason + f"; {_damage(found)}" if found.damaged else reason
    if crash := next((line for line in reversed(lines) if _CRASH.search(line)), None):
        return f"the run failed before its first result, with {' '.join(crash.split())[:_QUOTED]!r}"
    if found.damaged:
        return _damage(found)
    if not lines:
        return "it is empty, and holds no measurements"
    return next((reason for sign, reason in _SIGNS.items() if any(map(sign.search, lines))), _UNKNOWN)

"""What a reader finds in a log, before its rows are sorted into series."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.spec import Problem
from lab.spec.problem import LARGEST_SIZE
from lab.spec.record import LONGEST_US, SHORTEST_US

BACKEND_OPS, LLAMA_BENCH, PERF_LOGGER = "test-backend-ops", "llama-bench", "GGML_VK_PERF_LOGGER"
BATCHED_BENCH, SWEEP_BENCH = "llama-batched-bench", "llama-sweep-bench"


class Work(NamedTuple):
    """A case, and what one run of it does."""

    problem: Problem
    flops: int = 0
    bytes_moved: int = 0  # 0 where the log does not tell
    tokens: int = 0


@dataclass(slots=True)
class Timing:
    line: int
    tool: str
    work: Work
    mean_us: float
    settings: dict[str, str]  # shared between rows, so never changed in place
    deviation: float | None = None  # of one repetition, as a share of the mean
    samples_us: Sequence[float] = ()
    device: str = ""
    date: str = ""
    label: str = ""  # where the row's own column is named
    order_stated: bool = False  # the table's first series is its baseline, whatever it is called
    calls: int = 0
    table: int = 0  # the first line of the one that it is from


@dataclass
class Findings:
    timings: list[Timing] = field(default_factory=list)
    others: list[tuple[int, str]] = field(default_factory=list)  # the lines that no reader took, with their numbers
    understood: set[int] = field(default_factory=set)  # those of them that proved to be headers or sides
    untimed: Counter[str] = field(default_factory=Counter)  # cases that give no row, by the reason
    damaged: list[int] = field(default_factory=list)
    cautions: dict[str, None] = field(default_factory=dict)  # an ordered set
    passed_columns: dict[str, dict[str, None]] = field(default_factory=dict)  # their names, by the reason
    passed_lines: dict[str, list[int]] = field(default_factory=dict)  # likewise

    def add(self, timing: Timing) -> None:
        if is_a_time(timing.mean_us):
            self.timings.append(timing)
        else:
            self.damaged.append(timing.line)

    def caution(self, text: str) -> None:
        self.cautions[text] = None

    def pass_over(self, column: str, why: str) -> None:
        """This is for figures that plainly add nothing. Where that is in doubt, give a caution."""
        self.passed_columns.setdefault(why, {})[column] = None

    def pass_over_line(self, line: int, why: str) -> None:
        self.passed_lines.setdefault(why, []).append(line)
        self.understood.add(line)


class Reader:
    """It is offered each line that no earlier reader took, and adds to the findings."""

    def __init__(self, found: Findings) -> None:
        self._found = found
        self._open: list[str] = []  # the lines so far, of a record that takes several
        self._start = 0  # the number of the first of them

    def take(self, number: int, line: str) -> bool:
        raise NotImplementedError

    def finish(self) -> None:
        """Whatever is still open has ended."""


OTHER_OPERATION, UNSUPPORTED, NOT_PERF, NO_TIME_COLUMN = "other operation", "unsupported", "not perf", "no time column"
TIMED_TOGETHER = "timed together"


def is_a_size(size: int) -> bool:
    return 0 < size < LARGEST_SIZE


def is_a_time(time_us: float) -> bool:
    return SHORTEST_US <= time_us <= LONGEST_US


def per(amount: float, rate: float) -> float:
    """NaN, which no row may have, in place of a division by zero."""
    return amount / rate if rate > 0 else math.nan


def relative(deviation: float, mean: float) -> float | None:
    """A single repetition prints a deviation of zero, which is no estimate."""
    return share if 0 < (share := per(deviation, mean)) < 100 else None

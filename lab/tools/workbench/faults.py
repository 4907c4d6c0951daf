"""Where an edited kernel's output is wrong. A sweep's check samples a large D; this one sees every output."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lab.spec import Plan, divide_up

RIGHT, WRONG, NOT_FINITE = range(3)
_MAX_CELLS = 160  # along each side of the map
_FAR_OFF = 10  # times the root mean square error that the check allows


@dataclass(frozen=True)
class Faults:
    plan: Plan
    wrong: int
    not_finite: int  # D starts as NaN, so this includes what was never written
    rows: range  # of A, from the first fault to the last
    tokens: range
    cells: NDArray[np.uint8]  # rows × tokens; each has the worst of its outputs
    cell_size: tuple[int, int]

    def __str__(self) -> str:
        problem = self.plan.problem
        kinds = {"wrong": self.wrong, "never written or not finite": self.not_finite}
        counts = " and ".join(
            f"{count:,} {'is' if count == 1 else 'are'} {kind}" for kind, count in kinds.items() if count
        )
        where = f"{_span('row', self.rows)} and {_span('token', self.tokens)}"
        return f"Of the {problem.m * problem.n:,} outputs of {problem} on {self.plan.path}, {counts}, in {where}."


def find_faults(plan: Plan, d: NDArray[np.float32], expected: NDArray[np.float32]) -> Faults | None:
    finite, limit = np.isfinite(d), plan.precision.nmse_limit
    errors = np.abs(np.where(finite, d, expected).astype(np.float64) - expected)
    allowed = math.sqrt(limit * np.mean(np.square(expected, dtype=np.float64)))
    # A lone output must be far off to count. Where the whole is over the limit, every one that adds to that counts.
    wrong = errors > allowed * (1 if np.mean(errors**2) > allowed**2 else _FAR_OFF)
    kinds = np.where(finite, wrong * np.uint8(WRONG), np.uint8(NOT_FINITE)).T
    if not kinds.any():
        return None
    rows, tokens = (np.flatnonzero(kinds.any(axis=other)) for other in (1, 0))
    height, width = (divide_up(side, _MAX_CELLS) for side in kinds.shape)
    cells = np.maximum.reduceat(kinds, range(0, kinds.shape[0], height), axis=0)
    cells = np.maximum.reduceat(cells, range(0, kinds.shape[1], width), axis=1)
    spans = range(rows[0], rows[-1] + 1), range(tokens[0], tokens[-1] + 1)
    return Faults(plan, int(wrong.sum()), int((~finite).sum()), *spans, cells, (height, width))


def _span(noun: str, span: range) -> str:
    return f"{noun}s {span[0]} to {span[-1]}" if span[1:] else f"{noun} {span[0]}"

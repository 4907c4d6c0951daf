"""Where an edited kernel's output is wrong. A sweep's check samples a large D; this one sees every output."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lab.spec import Plan, Problem, Tile, divide_up

RIGHT, WRONG, NOT_FINITE = range(3)
_MAX_CELLS = 160  # along each side of the map
_FAR_OFF = 10  # times the root mean square error that the check allows


@dataclass(frozen=True)
class Faults:
    problem: Problem
    path: str
    tile: Tile | None
    wrong: int
    not_finite: int  # D starts as NaN, so this includes what was never written
    nmse: float | None  # against the original, over the outputs that are finite
    nmse_limit: float
    rows: tuple[int, int]  # of A: those of the first fault and the last
    tokens: tuple[int, int]
    cells: tuple[bytes, ...]  # rows × tokens; each has the worst of its outputs
    cell_size: tuple[int, int]

    def __str__(self) -> str:
        problem = self.problem
        kinds = {"wrong": self.wrong, "never written or not finite": self.not_finite}
        counts = " and ".join(
            f"{count:,} {'is' if count == 1 else 'are'} {kind}" for kind, count in kinds.items() if count
        )
        where = f"{_span('row', self.rows)} and {_span('token', self.tokens)}"
        outputs = f"Of the {problem.m * problem.n:,} outputs of {problem} on {self.path}, {counts}, in {where}."
        if self.nmse is None or not self.wrong:
            return f"{outputs} Its NMSE is not finite."
        whose = "Its NMSE is not finite, and that of the other outputs" if self.not_finite else "Its NMSE"
        return f"{outputs} {whose} is {self.nmse:.2g}, against a limit of {self.nmse_limit:g}."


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
    power = np.sum(np.square(expected[finite], dtype=np.float64))
    return Faults(
        *(plan.problem, plan.path, plan.tiling.tile if plan.tiling else None, int(wrong.sum()), int((~finite).sum())),
        nmse=float(np.sum(errors**2) / power) if power else None,
        nmse_limit=limit,
        rows=(int(rows[0]), int(rows[-1])),
        tokens=(int(tokens[0]), int(tokens[-1])),
        cells=tuple(row.tobytes() for row in cells.astype(np.uint8)),
        cell_size=(height, width),
    )


def _span(noun: str, span: tuple[int, int]) -> str:
    return f"{noun}s {span[0]} to {span[1]}" if span[0] < span[1] else f"{noun} {span[0]}"

"""Which lane holds which element of a cooperative A matrix. The specification leaves that to the driver.

`fragment` can use any layout in which the lanes form a grid over the matrix. NVIDIA's is 8 down and 4 across:

    column    0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15
    row 0     0  0  1  1  2  2  3  3  0  0  1  1  2  2  3  3     lane
    row 1     4  4  5  5  6  6  7  7  4  4  5  5  6  6  7  7
    ...
    row 8     as row 0, and so on

Which columns a lane has does not matter, because B is reordered to suit.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from lab.errors import UnsupportedError
from lab.spec import MatrixShape
from lab.spec.device import ByteLanes, LaneLayout

STEP = 16  # values along k that shaders/include/spans.glsl decodes at a time
_NO_GRID = "its lanes do not form a grid over a matrix"

Indices = Sequence[Sequence[int]]  # for each lane, row × the length of a row + column of each element that it holds


class _Grid(NamedTuple):
    lanes: tuple[int, int, int, int]  # down, across, and the stride of each
    run: int
    column_of: dict[tuple[int, int], int]  # by a lane's place across, and the number of its own column


def lane_layout(shape: MatrixShape, indices: Indices) -> LaneLayout:
    grid = _grid(shape.m, shape.k, indices)
    return LaneLayout(shape, *grid.lanes, grid.run, _sources(grid.column_of, grid.lanes[1], shape.k))


def byte_lanes(shape: MatrixShape, of_a: Indices, of_sums: Indices) -> ByteLanes:
    """Each quarter of the lanes across must hold the sums of a quarter of the columns: see fragment_int8.comp."""
    a, sums = _grid(shape.m, shape.k, of_a), _grid(shape.m, shape.n, of_sums)
    down, across = a.lanes[:2]
    in_order = all(column == lane * shape.n // across + own for (lane, own), column in sums.column_of.items())
    if a.lanes == sums.lanes and across % 4 == 0 and down * across == len(of_a) and in_order:
        for dealt in (4, 2):
            if all(column == _dealt_column(*place, across, shape.k, dealt) for place, column in a.column_of.items()):
                return ByteLanes(shape, *a.lanes, a.run, sums.run, dealt)
    raise UnsupportedError("its lanes do not share an int8 matrix in quarters")


def _dealt_column(lane: int, own: int, across: int, k: int, dealt: int) -> int:
    quarter, sharer = divmod(lane, across // 4)
    turn, place = divmod(sharer * k // across + own, dealt)
    return (4 * turn + quarter) * dealt + place


def _grid(height: int, width: int, indices: Indices) -> _Grid:
    held = [[divmod(index, width) for index in lane] for lane in indices]
    rows, columns = ({place[axis] for place in held[0]} for axis in (0, 1))
    if not rows or len(rows) > height:
        raise UnsupportedError(_NO_GRID)
    down, across = height // len(rows), width // len(columns)
    for (down_stride, across_stride), run in itertools.product(((across, 1), (1, down)), (16, 8, 4, 2, 1)):
        if run > len(columns) or down * across > len(held):
            continue
        # The elements come in runs from one row, and the lane's rows take turns.
        elements = [divmod(element // run, len(rows)) for element in range(len(rows) * len(columns))]
        places = [(turn, lap * run + element % run) for element, (lap, turn) in enumerate(elements)]
        if any(len(lane) != len(places) for lane in held):
            break
        column_of = {
            (lane // across_stride % across, own): held[lane][element][1]
            for lane in range(down * across)
            for element, (_, own) in enumerate(places)
        }
        predicted = [
            [
                (lane // down_stride % down + down * turn, column_of[lane // across_stride % across, own])
                for turn, own in places
            ]
            for lane in range(len(held))
        ]
        if predicted == held and sorted(column_of.values()) == list(range(width)):
            return _Grid((down, across, down_stride, across_stride), run, column_of)
    raise UnsupportedError(_NO_GRID)


def _sources(column_of: dict[tuple[int, int], int], across: int, k: int) -> tuple[int, ...]:
    """Gives the decoded value that lands in each column of a step. A lane decodes consecutive values."""
    sources = [0] * STEP
    for depth, ((lane, own), column) in itertools.product(range(STEP // k), column_of.items()):
        sources[depth * k + column] = (lane * STEP + depth * k) // across + own
    return tuple(sources)

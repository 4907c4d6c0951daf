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

from lab.errors import UnsupportedError
from lab.spec import MatrixShape
from lab.spec.device import LaneLayout

STEP = 16  # values along k that shaders/include/spans.glsl decodes at a time
_NO_GRID = "its lanes do not form a grid over a matrix"


def lane_layout(shape: MatrixShape, indices: Sequence[Sequence[int]]) -> LaneLayout:
    """`indices[lane][element]` is row × k + column of what that lane holds."""
    held = [[divmod(index, shape.k) for index in lane] for lane in indices]
    rows, columns = ({place[axis] for place in held[0]} for axis in (0, 1))
    if not rows:
        raise UnsupportedError(_NO_GRID)
    down, across = shape.m // len(rows), shape.k // len(columns)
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
        if predicted == held and sorted(column_of.values()) == list(range(shape.k)):
            return LaneLayout(
                shape, down, across, down_stride, across_stride, run, _sources(column_of, across, shape.k)
            )
    raise UnsupportedError(_NO_GRID)


def _sources(column_of: dict[tuple[int, int], int], across: int, k: int) -> tuple[int, ...]:
    """Gives the decoded value that lands in each column of a step. A lane decodes consecutive values."""
    sources = [0] * STEP
    for depth, ((lane, own), column) in itertools.product(range(STEP // k), column_of.items()):
        sources[depth * k + column] = (lane * STEP + depth * k) // across + own
    return tuple(sources)

"""Cuts a long dispatch into pieces of about 100 ms, because a desktop resets a GPU that is busy for a second or two."""

import dataclasses
import math
import os
import struct

from lab import gpu
from lab.gpu.work import Dispatch, Timestamp
from lab.kernels.passes import fold
from lab.spec import DeviceFacts, Problem, round_up

_WHOLE_UP_TO_US = 250_000  # each cut idles some cores for a while, so a dispatch that is safe stays whole
_SHORTEST_PIECE_US = 70_000
_SURELY_SHORT = 2**27  # multiply-adds, padding included
_CARD_IS_FULL = 1.5  # twice the workgroups then take this much longer, at least


def may_be_long(problem: Problem) -> bool:
    rows = round_up(problem.d_rows, 32) + 32 * (min(problem.matrices, problem.d_rows) - 1)
    return round_up(problem.m, 64) * rows * round_up(problem.k, 256) > _SURELY_SHORT


def piece_size(device: "gpu.Device", dispatch: Dispatch) -> int | None:
    """Gives the workgroups in a piece, or None if it can stay whole, by running more and more of them."""
    facts, total = device.facts, math.prod(dispatch.groups)
    # A multiple of the cores, so that a piece is whole waves.
    size = facts.cores or (os.cpu_count() if facts.software else None) or 1
    half_us = math.inf
    while size < total:
        first_ones = dataclasses.replace(dispatch, groups=fold(size, facts))
        took_us = _time_us(device, first_ones)
        if took_us > _SHORTEST_PIECE_US:  # which may have been another program's doing, or a late compilation
            took_us = min(took_us, _time_us(device, first_ones))
        if took_us * total / size < _WHOLE_UP_TO_US:
            return None
        if took_us > max(_SHORTEST_PIECE_US, _CARD_IS_FULL * half_us):
            return size
        size, half_us = 2 * size, took_us
    return None


def pieces(dispatch: Dispatch, size: int | None, facts: DeviceFacts) -> list[Dispatch]:
    """launch.glsl has the shaders' side of this."""
    if size is None:
        return [dispatch]
    kernel, total = dispatch.kernel.with_define("IN_PIECES"), math.prod(dispatch.groups)
    size = math.prod(fold(size, facts))  # with its overshoot, or the next piece would do that again
    return [
        Dispatch(kernel, dispatch.push_constants + struct.pack("<I", first), fold(min(size, total - first), facts))
        for first in range(0, total, size)
    ]


def _time_us(device: "gpu.Device", dispatch: Dispatch) -> float:
    return device.run([Timestamp(), dispatch, Timestamp()])[0]

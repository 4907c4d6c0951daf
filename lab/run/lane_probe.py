"""Completes a device's facts with what only running it can tell: the lane layout that `fragment` needs."""

import hashlib
import json
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from lab import gpu
from lab.errors import DeviceError, OutOfMemoryError, UnsupportedError
from lab.gpu import cache
from lab.gpu.sources import shader_files
from lab.gpu.work import Dispatch
from lab.kernels.features import why_no_matrices
from lab.kernels.lanes import STEP, lane_layout
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.spec import DeviceFacts, Kernel, MatrixShape, Problem, Shader

_SELF_CHECK = Problem("q4_K", 75, 19, 512)  # ragged on both sides
_UNWRITTEN = 0xFFFFFFFF


_Turn = Callable[[], AbstractContextManager["gpu.Device"]]


def with_lane_layout(facts: DeviceFacts, turn: _Turn) -> DeviceFacts:
    """A layout that passed its check is remembered on disk, for this device, driver and shaders."""
    if why_no_matrices(facts):
        return facts
    try:
        shape = _shape_to_probe(facts)
        sources = [file.read_bytes() for file in shader_files().values()]
        name = f"lanes/{hashlib.sha256(repr((facts, sources)).encode()).hexdigest()}"
        if remembered := cache.load(name):
            return replace(facts, lanes=lane_layout(shape, json.loads(remembered)), lanes_fault="")
        try:
            indices, found = _probe_and_check(facts, shape, turn)
        except DeviceError:  # once may be another program's doing, and should not cost the fastest path
            indices, found = _probe_and_check(facts, shape, turn)
    except OutOfMemoryError:
        raise
    except (UnsupportedError, DeviceError) as fault:
        return replace(facts, lanes_fault=str(fault))
    cache.store(name, json.dumps(indices).encode())
    return found


def _probe_and_check(facts: DeviceFacts, shape: MatrixShape, turn: _Turn) -> tuple[list[list[int]], DeviceFacts]:
    with turn() as device:
        indices = probe_lanes(device, shape)
        found = replace(facts, lanes=lane_layout(shape, indices), lanes_fault="")
        for path in (path for path in PATHS.values() if path.uses_lanes and not path.obstacle(found)):
            if error := judge_plan(device, make_plan(_SELF_CHECK, path.variant("after"), found)).error:
                raise UnsupportedError(f"its self-check failed ({error})")
    return indices, found


def probe_lanes(device: "gpu.Device", shape: MatrixShape) -> list[list[int]]:
    """Gives, for each lane, row × k + column of each element that it holds of a left operand."""
    lanes = device.facts.subgroup_size
    kernel = Kernel(Shader("lanes.comp", vulkan="1.3"), (("THREADS", lanes), ("TM", shape.m), ("TK", shape.k)), lanes)
    with device.allocate(4 * lanes * shape.m * shape.k) as buffer:
        device.fill([buffer], _UNWRITTEN)
        device.run([Dispatch(kernel, struct.pack("<Q", buffer.address), (1, 1))])
        found = device.download(buffer, buffer.size).view(np.uint32).reshape(lanes, -1)
    return [lane[lane != _UNWRITTEN].tolist() for lane in found]


def _shape_to_probe(facts: DeviceFacts) -> MatrixShape:
    shapes = [shape for shape in facts.subgroup_matrices if shape.accumulate == "f32" and shape.k in (STEP, STEP // 2)]
    if not shapes:
        raise UnsupportedError(f"it has no matrices with a k of {STEP // 2} or {STEP}")
    return max(shapes, key=lambda shape: shape.m * shape.n * shape.k)

"""Completes a device's facts with what only running it can tell: the lane layouts that `fragment` needs."""

import contextlib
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
from lab.kernels.lanes import STEP, Indices, byte_lanes, lane_layout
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
        if remembered := cache.load(name := _cache_name("lanes", facts)):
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


def _probe_and_check(facts: DeviceFacts, shape: MatrixShape, turn: _Turn) -> tuple[Indices, DeviceFacts]:
    with turn() as device:
        indices = probe_lanes(device, shape)
        found = replace(facts, lanes=lane_layout(shape, indices), lanes_fault="")
        for path in (path for path in PATHS.values() if path.uses_lanes and not path.obstacle(found)):
            if error := judge_plan(device, make_plan(_SELF_CHECK, path.variant("after"), found)).error:
                raise UnsupportedError(f"its self-check failed ({error})")
    return indices, found


def with_byte_lanes(facts: DeviceFacts, turn: _Turn) -> DeviceFacts:
    """It has no self-check, which would cost every user a pipeline: `auto` takes int8 matrices only once measured."""
    shapes = [shape for shape in facts.byte_matrices if shape.k in (8, 16, 32) and shape.n % 4 == 0]
    if why_no_matrices(facts) or not shapes:
        return facts
    shape = max(shapes, key=lambda shape: (shape.k, -shape.n))
    with contextlib.suppress(UnsupportedError, DeviceError):
        if not (remembered := cache.load(name := _cache_name("byte-lanes", facts))):
            with turn() as device:
                found = _probe(device, "byte_lanes.comp", shape, {"TN": shape.n}, matrices=2)
            cache.store(name, remembered := json.dumps(found).encode())
        return replace(facts, byte_lanes=byte_lanes(shape, *json.loads(remembered)))
    return facts


def _cache_name(folder: str, facts: DeviceFacts) -> str:
    sources = [file.read_bytes() for file in shader_files().values()]
    return f"{folder}/{hashlib.sha256(repr((facts, sources)).encode()).hexdigest()}"


def probe_lanes(device: "gpu.Device", shape: MatrixShape) -> Indices:
    """Gives what each lane holds of a left operand."""
    return _probe(device, "lanes.comp", shape, {}, matrices=1)[0]


def _probe(device: "gpu.Device", file: str, shape: MatrixShape, more: dict[str, int], matrices: int) -> list[Indices]:
    lanes = device.facts.subgroup_size
    constants = {"THREADS": lanes, "TM": shape.m, "TK": shape.k} | more
    kernel = Kernel(Shader(file, vulkan="1.3"), tuple(constants.items()), lanes)
    with device.allocate(4 * matrices * lanes * shape.m * shape.k) as buffer:
        device.fill([buffer], _UNWRITTEN)
        device.run([Dispatch(kernel, struct.pack("<Q", buffer.address), (1, 1))])
        found = device.download(buffer, buffer.size).view(np.uint32).reshape(matrices, lanes, -1)
    return [[lane[lane != _UNWRITTEN].tolist() for lane in matrix] for matrix in found]


def _shape_to_probe(facts: DeviceFacts) -> MatrixShape:
    shapes = [shape for shape in facts.subgroup_matrices if shape.accumulate == "f32" and shape.k in (STEP, STEP // 2)]
    if not shapes:
        raise UnsupportedError(f"it has no matrices with a k of {STEP // 2} or {STEP}")
    return max(shapes, key=lambda shape: shape.m * shape.n * shape.k)

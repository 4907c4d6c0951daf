"""Measures what no kernel can beat on a device: its rate of multiplies, and its rate of reading memory."""

import contextlib
import hashlib
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import msgspec

from lab import gpu
from lab.errors import DeviceError
from lab.gpu import cache
from lab.gpu.work import Dispatch, Timestamp, multiplies, scalar_multiplies
from lab.kernels.cost import cores_of
from lab.kernels.features import why_no_matrices
from lab.kernels.passes import fold
from lab.run.timer import Timed, Timer
from lab.spec import Ceilings, DeviceFacts, Kernel, Shader
from lab.spec.record import now

# Vulkan does not tell the size of the last-level cache. This is four times the largest on a current GPU.
BEYOND_ANY_CACHE_BYTES = 512 * 2**20
_THREADS, _CHAINS = 128, 8  # as in multiply_rate.comp
_LOADS = (2, 4, 16, 64)  # for each thread; the best depends on the device
_WORKGROUPS_A_CORE = 16
_ROUNDS, _SOFTWARE_ROUNDS = 2048, 64
# Times the scalar rate. The weakest matrix hardware, RDNA3's, has twice that on paper, and an emulation has less.
_OF_MATRIX_HARDWARE = 1.25


@dataclass(frozen=True)
class _OneDispatch(Timed):
    device: "gpu.Device"
    dispatch: Dispatch

    def sample_us(self, repeats: int) -> float:
        return self.device.run([self.dispatch, Timestamp(), *[self.dispatch] * repeats, Timestamp()])[0] / repeats


def bytes_beyond_cache(facts: DeviceFacts) -> int:
    """It is enough that reading it all comes from memory, as far as the device has room."""
    return min(BEYOND_ANY_CACHE_BYTES, facts.memory_bytes // 8, facts.max_buffer_bytes // 2)


def known_ceilings(device: "gpu.Device", checkpoint: Callable[[], None]) -> Ceilings:
    """Gives those last measured with this device and driver, or else new ones."""
    return _remembered(device.facts) or measure_ceilings(device, checkpoint)


def with_matrices_judged(facts: DeviceFacts, turn: Callable[[], AbstractContextManager["gpu.Device"]]) -> DeviceFacts:
    """Some drivers offer cooperative matrices on cards that have no hardware for them.

    A CPU has none either, but there the two rates are too close and too noisy to choose by.
    """
    if facts.software or why_no_matrices(facts):
        return facts
    if not (ceilings := _remembered(facts)):
        with contextlib.suppress(DeviceError), turn() as device:  # a full card should still say what it is
            ceilings = measure_ceilings(device, lambda: None)
    slow = ceilings and (ceilings.matrix_tflops or 0) < _OF_MATRIX_HARDWARE * ceilings.scalar_tflops
    return replace(facts, slow_matrices=bool(slow))


def measure_ceilings(device: "gpu.Device", checkpoint: Callable[[], None]) -> Ceilings:
    facts = device.facts
    groups = _WORKGROUPS_A_CORE * cores_of(facts)
    rounds = _SOFTWARE_ROUNDS if facts.software else _ROUNDS

    def per_us(amount: int, dispatch: Dispatch) -> float:
        samples_us = Timer(device, checkpoint).time([_OneDispatch(device, dispatch)])[0].samples_us
        return float(f"{amount / min(samples_us):.4g}")  # a ceiling is the best case, whatever else is running

    scalar = per_us(2 * 4 * _CHAINS * rounds * _THREADS * groups, scalar_multiplies(groups, rounds))
    matrix = None
    if not why_no_matrices(facts):
        shape = max((s for s in facts.subgroup_matrices if s.accumulate == "f32"), key=lambda s: s.m * s.n * s.k)
        constants = (("THREADS", _THREADS), ("TM", shape.m), ("TN", shape.n), ("TK", shape.k))
        shader = Shader("multiply_rate.comp", (("MATRICES", 1),), vulkan="1.3")
        dispatch = multiplies(Kernel(shader, constants, facts.subgroup_size), groups, rounds // 4)
        count = _CHAINS * rounds // 4 * groups * _THREADS // facts.subgroup_size
        matrix = per_us(2 * shape.m * shape.n * shape.k * count, dispatch) / 1e6

    with device.allocate(bytes_beyond_cache(facts)) as source:
        device.fill([source], 0x9E3779B8)
        memory = max(per_us(*_reading(source, loads, facts)) for loads in _LOADS)

    ceilings = Ceilings(facts.name, matrix, scalar / 1e6, memory / 1e3, now())
    cache.store(_cache_name(facts), msgspec.json.encode(ceilings))
    return ceilings


def _reading(source: "gpu.Region", loads: int, facts: DeviceFacts) -> tuple[int, Dispatch]:
    """Gives the bytes, and the dispatch that reads them."""
    workgroups = source.size // (16 * loads * _THREADS)
    kernel = Kernel(Shader("read_rate.comp"), (("THREADS", _THREADS), ("LOADS", loads)))
    arguments = struct.pack("<QQI", source.address, source.address, workgroups)
    return 16 * loads * _THREADS * workgroups, Dispatch(kernel, arguments, fold(workgroups, facts))


def _remembered(facts: DeviceFacts) -> Ceilings | None:
    return msgspec.json.decode(found, type=Ceilings) if (found := cache.load(_cache_name(facts))) else None


def _cache_name(facts: DeviceFacts) -> str:
    card = facts.name, facts.driver, facts.id, facts.features, facts.subgroup_size
    return f"ceilings/{hashlib.sha256(repr(card).encode()).hexdigest()}"

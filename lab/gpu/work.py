"""Work for a device, as plain data."""

import struct
from dataclasses import dataclass

from lab.spec import Kernel, Shader

PUSH_CONSTANT_BYTES = 128  # the most that every device allows
_NAN = 0xFFFFFFFF


@dataclass(frozen=True)
class Dispatch:
    """Starts when all earlier work has finished. Buffers are passed by address, in the push constants."""

    kernel: Kernel
    push_constants: bytes
    groups: tuple[int, int]
    waits: bool = True  # or else it may start along with the one before


@dataclass(frozen=True)
class Timestamp:
    """Reads the device's clock when all earlier work has finished."""


Step = Dispatch | Timestamp


def scalar_multiplies(workgroups: int, rounds: int) -> Dispatch:
    kernel = Kernel(Shader("multiply_rate.comp", (("MATRICES", 0),)), (("THREADS", 128),))
    return multiplies(kernel, workgroups, rounds)


def multiplies(kernel: Kernel, workgroups: int, rounds: int) -> Dispatch:
    """This is arithmetic alone. It writes only a total that is NaN, and so needs no buffer."""
    return Dispatch(kernel, struct.pack("<QII", 0, rounds, _NAN), (workgroups, 1))

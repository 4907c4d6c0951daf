"""Work for a device, as plain data."""

from dataclasses import dataclass

from lab.spec import Kernel

PUSH_CONSTANT_BYTES = 128  # the most that every device allows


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

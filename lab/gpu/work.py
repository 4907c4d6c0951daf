"""Work for a device, as plain data."""

import hashlib
from dataclasses import dataclass

from lab.gpu.compiler import Shader

PUSH_CONSTANT_BYTES = 128  # the most that every device allows


@dataclass(frozen=True)
class Kernel:
    """All that makes one pipeline differ from another."""

    shader: Shader
    constants: tuple[tuple[str, int], ...] = ()  # specialization constants, in the order of their ids
    subgroup_size: int | None = None  # asks for full subgroups of exactly this size
    in_pieces: bool = False  # its dispatches may have a `first_row`

    def digest(self, spirv: bytes) -> str:
        """Of the compiled shader and its specialization."""
        specialization = repr((self.constants, self.subgroup_size)).encode()
        return hashlib.sha256(spirv + specialization).hexdigest()[:16]


@dataclass(frozen=True)
class Dispatch:
    """Starts when all earlier work has finished. Buffers are passed by address, in the push constants."""

    kernel: Kernel
    push_constants: bytes
    groups: tuple[int, int]
    first_row: int = 0  # of workgroups


@dataclass(frozen=True)
class Timestamp:
    """Reads the device's clock when all earlier work has finished."""


Step = Dispatch | Timestamp

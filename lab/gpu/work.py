"""Work for a device, as plain data."""

import dataclasses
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

    def with_define(self, name: str) -> "Kernel":
        shader = dataclasses.replace(self.shader, defines=(*self.shader.defines, (name, 1)))
        return dataclasses.replace(self, shader=shader)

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


@dataclass(frozen=True)
class Timestamp:
    """Reads the device's clock when all earlier work has finished."""


Step = Dispatch | Timestamp

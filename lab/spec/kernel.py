"""What a pipeline is built from."""

import hashlib
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Trace:
    """It asks a shader to set a word for each of these lines that runs."""

    file: str
    lines: tuple[int, ...] = ()
    address: int = 0  # of the first line's word


@dataclass(frozen=True)
class Shader:
    file: str  # its name, which has no folder unless that is types/
    defines: tuple[tuple[str, int | str], ...] = ()
    overlay: tuple[tuple[str, str], ...] = ()  # the name and text of files that stand in for, or add to, the lab's
    vulkan: str = "1.2"
    optimize: bool = True
    trace: Trace | None = None


@dataclass(frozen=True)
class Kernel:
    """This is all that makes one pipeline differ from another."""

    shader: Shader
    constants: tuple[tuple[str, int], ...] = ()  # specialization constants, under the shader's names for them
    subgroup_size: int | None = None  # asks for full subgroups of exactly this size

    def with_define(self, name: str) -> "Kernel":
        return replace(self, shader=replace(self.shader, defines=(*self.shader.defines, (name, 1))))

    def digest(self, spirv: bytes) -> str:
        """Tuning files and results hold this hash, so what goes into it must never change."""
        return hashlib.sha256(spirv + repr((self.constants, self.subgroup_size)).encode()).hexdigest()[:16]

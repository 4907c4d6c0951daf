"""Which of a device's memory a buffer may lie in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

DEVICE_LOCAL, MAPPABLE, CACHED = 0x1, 0x2 | 0x4, 0x8  # of VkMemoryPropertyFlagBits
_NEEDS_A_FEATURE = 0x20 | 0x40  # protected, and AMD's coherent memory


class MemoryType(NamedTuple):
    heap: int
    flags: int


@dataclass(frozen=True)
class Heaps:
    sizes: Sequence[int]
    types: Sequence[MemoryType]  # the driver lists its fastest first
    # An integrated GPU's heaps are all the host's memory, and the one that it calls its own may be very small.
    shared_with_the_host: bool

    @property
    def usable_bytes(self) -> int:
        sizes = [self.sizes[heap] for heap in {self.types[index].heap for index in self.types_for(0, on_host=False)}]
        return sum(sizes) if self.shared_with_the_host else max(sizes, default=0)

    def types_for(self, size: int, on_host: bool, allowed_bits: int = -1) -> list[int]:
        """Lists the best of each heap that is large enough, best first."""
        for_shaders = (DEVICE_LOCAL, MAPPABLE) if self.shared_with_the_host else (DEVICE_LOCAL,)
        best: dict[int, int] = {}
        for wanted in (MAPPABLE | CACHED, MAPPABLE) if on_host else for_shaders:  # the host reads a cache far faster
            for index, (heap, flags) in enumerate(self.types):
                suits = flags & (wanted | _NEEDS_A_FEATURE) == wanted and allowed_bits >> index & 1
                if suits and size <= self.sizes[heap]:
                    best.setdefault(heap, index)
        return list(best.values())

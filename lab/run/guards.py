"""Buffers between guard bytes, which show a write out of bounds on any driver."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lab.spec.plan import round_up

if TYPE_CHECKING:
    from lab.gpu.device import Device
    from lab.gpu.memory import Region

_GUARD_BYTES = 2**14
_PATTERN = 0xFFA5FFA5  # NaN as f32, f16 and bf16, so that a stray read spoils the result too


class Guards:
    def __init__(self, device: "Device") -> None:
        self._device = device
        self._guards: dict[str, Region] = {}

    @contextlib.contextmanager
    def allocate(self, name: str, size: int) -> Iterator["Region"]:
        size = round_up(size, 4)
        with self._device.allocate(size + 2 * _GUARD_BYTES) as whole:
            starts = {"before": 0, "after": _GUARD_BYTES + size}
            guards = {f"{side} {name}": whole.part(start, _GUARD_BYTES) for side, start in starts.items()}
            self._device.fill(list(guards.values()), _PATTERN)
            self._guards |= guards
            yield whole.part(_GUARD_BYTES, size)

    def breach(self) -> str | None:
        """Ask while the buffers are still there."""
        for place, guard in self._guards.items():
            if words := np.count_nonzero(self._device.download(guard, guard.size).view(np.uint32) != _PATTERN):
                return f"it wrote {4 * words} bytes {place}"
        return None

"""What an operation's shaders cost before they run, and how that differs between two sides."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lab.spec import Record

_LEAST_SAMPLES = 3
_MATTERS = 1.1  # a compiler's times scatter far more than a kernel's


class CompileCost(NamedTuple):
    """Each figure is the sum over an operation's passes."""

    spirv_bytes: int | None
    compile_ms: tuple[float, ...]  # by glslc
    build_ms: tuple[float, ...]  # by the driver

    @property
    def columns(self) -> dict[str, float | None]:
        times = {name: statistics.median(getattr(self, name) or [math.nan]) for name in self._fields[1:]}
        return {"spirv_bytes": self.spirv_bytes, **times}


def compile_cost(record: Record) -> CompileCost:
    sizes = [one.spirv_bytes or 0 for one in record.pipelines]
    return CompileCost(
        sum(sizes) if sizes and all(sizes) else None,
        _added(one.compile_ms for one in record.pipelines),
        _added(one.build_ms for one in record.pipelines),
    )


def compile_changes(pairs: Iterable[tuple[Record, Record]]) -> list[str]:
    """Gives a sentence on the pair whose code changed most, or none if there is nothing to tell."""
    costs = [
        (old, new, before.problem)
        for before, after in pairs
        if (old := compile_cost(before)).spirv_bytes and (new := compile_cost(after)).spirv_bytes
    ]
    if not costs:
        return []
    old, new, problem = max(costs, key=lambda one: abs(math.log(_size(one[1]) / _size(one[0]))))
    times = list(_time_changes(old, new))
    if old.spirv_bytes == new.spirv_bytes and not times:
        return []
    size = f"goes from {_size(old):,} to {_size(new):,} bytes ({_size(new) / _size(old) - 1:+.1%})"
    size = f"stays at {_size(old):,} bytes" if old.spirv_bytes == new.spirv_bytes else size
    alike = len({(one[0].spirv_bytes, one[1].spirv_bytes) for one in costs}) == 1
    return [f"The SPIR-V {size}{'' if alike else f' for {problem}, where it changes most'}.", *times]


def _size(cost: CompileCost) -> int:
    return cost.spirv_bytes or 0


def _time_changes(old: CompileCost, new: CompileCost) -> Iterator[str]:
    """A lone sample was taken beside other work, and so is never put in words."""
    for what, before, after in (
        ("glslc's", old.compile_ms, new.compile_ms),
        ("The driver's", old.build_ms, new.build_ms),
    ):
        if min(len(before), len(after)) >= _LEAST_SAMPLES and before != after:  # equal samples are of one shader
            first, second = statistics.median(before), statistics.median(after)
            apart = max(before) < min(after) or max(after) < min(before)
            clear = apart and max(first, second) > _MATTERS * min(first, second)
            change = f"{second / first - 1:+.0%}" if clear else "no clear change"
            yield f"{what} compile time goes from {first:,.0f} to {second:,.0f} ms ({change})."


def _added(samples: Iterable[Sequence[float]]) -> tuple[float, ...]:
    return tuple(map(math.fsum, zip(*samples, strict=False)))

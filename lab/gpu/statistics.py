"""What a driver says of a pipeline, under its own names."""

from collections.abc import Mapping

_SPILLED = "Local Memory Size"


def without_junk(statistics: Mapping[str, float]) -> dict[str, float]:
    """NVIDIA's driver leaves some in the upper half of one figure."""
    return {name: int(value) & 0xFFFFFFFF if name == _SPILLED else value for name, value in statistics.items()}

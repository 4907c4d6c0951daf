"""What a device is and can do, as plain data, so that planning needs no GPU."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from lab.errors import InputError

_KINDS_BEST_FIRST = ("discrete", "integrated", "virtual", "other", "software")

# The bounds keep every ratio of stored figures finite.
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
Rate = Annotated[float, msgspec.Meta(ge=1e-9, le=1e15)]


@dataclass(frozen=True)
class Ceilings:
    device: str
    matrix_tflops: Rate | None  # KHR cooperative matrices of f16 with f32 sums, where the device has them
    scalar_tflops: Rate  # f32
    memory_gbps: Rate
    date: str


@dataclass(frozen=True)
class MatrixShape:
    """This is a cooperative multiply of f16 matrices, m × k by k × n, or of int8 ones if it accumulates in i32.

    With `threads` it has workgroup scope, and any multiple of the shape is allowed.
    """

    m: int
    n: int
    k: int
    accumulate: str
    threads: int | None = None


@dataclass(frozen=True)
class LaneLayout:
    """This is how a subgroup's lanes hold a multiply's left operand. lab/kernels/lanes.py has the picture."""

    shape: MatrixShape
    down: int  # lanes that share a column
    across: int  # lanes that share a row
    down_stride: int  # from a lane to the one below it
    across_stride: int
    run: int  # consecutive elements of a lane that lie in one row
    sources: tuple[int, ...]  # for each of 16 columns, its number when they are counted lane by lane


@dataclass(frozen=True)
class ByteLanes:
    """This is how they hold the left operand of an int8 multiply, and its sums. The fields are as in a LaneLayout."""

    shape: MatrixShape
    down: int
    across: int
    down_stride: int
    across_stride: int
    run: int
    sum_run: int
    dealt: int  # consecutive columns that belong to one quarter of the lanes


@dataclass(frozen=True, kw_only=True)
class DeviceFacts:
    """A log tells only a name. What is not known is zero."""

    index: int = 0
    name: str
    kind: str
    driver: str
    id: str = ""  # a hash of its UUID, which tells two equal cards apart
    api_version: str = ""
    features: tuple[str, ...] = ()  # the Vulkan features that the lab enables, by their names in the specification
    subgroup_size: int = 0
    min_subgroup_size: int = 0
    max_threads: int = 0
    max_groups: int = 0  # on one axis
    shared_bytes: int = 0
    memory_bytes: int = 0
    max_buffer_bytes: int = 0
    timestamp_bits: int = 0
    timestamp_period_ns: Amount = 0.0
    cores: Annotated[int, msgspec.Meta(gt=0)] | None = None
    subgroup_matrices: tuple[MatrixShape, ...] = ()
    workgroup_matrices: tuple[MatrixShape, ...] = ()
    byte_matrices: tuple[MatrixShape, ...] = ()  # of a subgroup
    max_matrix_dimension: int = 0
    reserved_shared_bytes: int = 0  # taken by workgroup matrices
    max_subgroups: int | None = None  # in a workgroup that fixes their size
    # No query gives these: lab/run/lane_probe.py finds them by running shaders.
    lanes: LaneLayout | None = None
    lanes_fault: str = "its lane layout has not been probed"
    byte_lanes: ByteLanes | None = None
    slow_matrices: bool = False  # by its ceilings, they are no faster than its scalar multiplies
    rates: tuple[tuple[str, Rate], ...] = ()  # of the cost model, where it has been fitted to this device

    @property
    def software(self) -> bool:
        return self.kind == "software"

    @property
    def lavapipe(self) -> bool:
        return self.name.startswith("llvmpipe")

    @property
    def nvidia(self) -> bool:
        """It has NVIDIA's own driver."""
        return self.driver.startswith("NVIDIA")

    @property
    def max_threads_in_subgroups(self) -> int:
        """This holds for a kernel that asks for full subgroups of `subgroup_size`."""
        return min(self.max_threads, (self.max_subgroups or self.max_threads) * self.subgroup_size)

    @property
    def builds_pipelines_in_turn(self) -> bool:
        """It builds one at a time in a process, however many threads ask."""
        return self.nvidia


def choose_device(devices: list[DeviceFacts], wanted: str) -> DeviceFacts:
    """Gives the device with that index or that text in its name, or the best one if `wanted` is empty."""
    wanted = wanted.strip()
    by_index = [device for device in devices if str(device.index) == wanted]
    # A single digit is an index. As part of a name it would match some driver's version number.
    by_name = [device for device in devices if wanted.lower() in device.name.lower() and len(wanted) != 1]
    if not by_index + by_name:
        listed = "; ".join(f"{device.index}: {device.name}" for device in devices)
        raise InputError(f"LAB_DEVICE={wanted!r} matches no device; use an index or part of a name from {listed}")
    return min(by_index or by_name, key=lambda device: (_KINDS_BEST_FIRST.index(device.kind), -device.memory_bytes))

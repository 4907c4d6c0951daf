"""The Vulkan features that kernels need, and the cooperative matrices that they can use."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lab.quants.types import WeightType
from lab.spec import DeviceFacts, MatrixShape

ADDRESSES = ("bufferDeviceAddress",)
NARROW = ("storageBuffer16BitAccess", "storageBuffer8BitAccess", "shaderInt8", "shaderInt16")
BASIC = (*ADDRESSES, *NARROW)
FULL_SUBGROUPS = ("computeFullSubgroups", "subgroupSizeControl")
MATRICES = (*BASIC, "cooperativeMatrix", "shaderFloat16", "vulkanMemoryModel", "maintenance4", *FULL_SUBGROUPS)


def why_lacking(features: Iterable[str], facts: DeviceFacts) -> str | None:
    missing = [feature for feature in features if feature not in facts.features]
    return f"it lacks {', '.join(missing)}" if missing else None


def why_not_by_element(kind: WeightType, facts: DeviceFacts) -> str | None:
    """Most of the decoders of decoding.glsl read single bytes. Those of spans.glsl can do with words."""
    reason = None if kind.in_words else why_lacking(NARROW, facts)
    return reason and f"{reason}, which {kind.name} needs"


def why_too_much_shared(needed: int, facts: DeviceFacts) -> str | None:
    fits = needed <= facts.shared_bytes
    return None if fits else f"it needs {needed} bytes of shared memory, of {facts.shared_bytes}; make it smaller"


def has_full_subgroups(facts: DeviceFacts) -> bool:
    return not why_lacking(FULL_SUBGROUPS, facts) and 4 <= facts.subgroup_size <= 64


def why_no_matrices(facts: DeviceFacts) -> str | None:
    if reason := why_lacking(MATRICES, facts):
        return reason
    if not subgroup_shapes(facts, "f32"):
        return "it reports no f16 matrix shape with f32 sums"
    if facts.lavapipe and facts.subgroup_size != 8:
        return "lavapipe's matrices crash unless subgroups have 8 lanes (unset LP_NATIVE_VECTOR_WIDTH)"
    return None


def storable(shapes: Sequence[MatrixShape], sums: str) -> list[MatrixShape]:
    """D is f32, so f16 sums need the same shape in f32 too."""
    return [shape for shape in shapes if shape.accumulate == sums and replace(shape, accumulate="f32") in shapes]


def subgroup_shapes(facts: DeviceFacts, sums: str) -> list[MatrixShape]:
    """Staged rows are addressed in runs of 8."""
    return [shape for shape in storable(facts.subgroup_matrices, sums) if shape.k % 8 == shape.m % 4 == 0]

"""Devices that we lack, described by the limits and matrix shapes that their drivers commonly report."""

import dataclasses

from support import HOPPER, MINIMAL, PLAIN_FEATURES, SQUARE

from lab.kernels.lanes import lane_layout
from lab.kernels.paths import PATHS
from lab.spec.device import MatrixShape

_WITH_MATRICES = (*PATHS["coopmat"].features, *PLAIN_FEATURES, "shaderInt64", "shaderIntegerDotProduct")
_WITHOUT_MATRICES = tuple(set(_WITH_MATRICES) - {"cooperativeMatrix"})


def _card(name, size, smallest, shared_kib, shape=None, lane_indices=None, **more):
    facts = {
        "features": _WITH_MATRICES if shape else _WITHOUT_MATRICES,
        "subgroup_size": size,
        "min_subgroup_size": smallest,
        "shared_bytes": 1024 * shared_kib,
        "max_threads": 1024,
        "memory_bytes": 8 * 2**30,
        "subgroup_matrices": (shape, dataclasses.replace(shape, accumulate="f16")) if shape else (),
        "lanes": lane_indices and lane_layout(shape, lane_indices),
    }
    return dataclasses.replace(MINIMAL, name=name, **facts | more)


def _a_row_a_lane(lanes):
    return [[lane % 16 * 16 + e for e in range(16)] for lane in range(lanes)]


def _a_column_a_lane(shape, lanes):
    down = lanes // shape.k
    return [
        [(lane // shape.k + down * e) * shape.k + lane % shape.k for e in range(shape.m // down)]
        for lane in range(lanes)
    ]


_XE, _XE2 = MatrixShape(8, 8, 16, "f32"), MatrixShape(8, 16, 16, "f32")
CARDS = [
    HOPPER,
    _card("AMD GCN", 64, 64, 32, cores=36, features=PLAIN_FEATURES),
    _card("AMD RDNA 3, wave64", 64, 32, 64, SQUARE, _a_row_a_lane(64), cores=96),
    _card("AMD RDNA 3, wave32", 32, 32, 32, SQUARE, _a_row_a_lane(32), cores=12),
    _card("Intel, subgroups of 8", 8, 8, 32, _XE, max_subgroups=16),
    _card("Intel Xe", 32, 8, 64, _XE, _a_column_a_lane(_XE, 32), max_subgroups=64),
    _card("Intel Xe2", 16, 16, 48, _XE2, _a_column_a_lane(_XE2, 16), max_subgroups=32, max_threads=448),
    _card(
        "Apple through MoltenVK",
        32,
        4,
        32,
        features=(*PLAIN_FEATURES, "shaderFloat16", "computeFullSubgroups", "shaderIntegerDotProduct"),
    ),
    dataclasses.replace(MINIMAL, name="Vulkan's minimum", subgroup_size=1, min_subgroup_size=1, max_buffer_bytes=2**30),
]

"""Packed dot products of bytes, with B in q8_1: shaders/paths/intdot.comp."""

from lab.kernels.cost import RateGroup, TileRates
from lab.kernels.features import ADDRESSES, has_full_subgroups
from lab.kernels.integer import Geometry, IntegerPath
from lab.kernels.passes import SPAN
from lab.spec import DeviceFacts

_THREADS_WITHOUT_SUBGROUPS = 32


class Intdot(IntegerPath):
    name = "intdot"
    shader = "intdot.comp"
    features = (*ADDRESSES, "shaderIntegerDotProduct")
    rates = RateGroup("intdot", TileRates(30, 20, 8, 6, 4, 1400, 0.1))  # estimates, by counting instructions

    def geometry(self, facts: DeviceFacts) -> Geometry:
        threads = facts.subgroup_size if has_full_subgroups(facts) else _THREADS_WITHOUT_SUBGROUPS
        return Geometry(threads, row_lanes=threads // 4, row_step=1, width_step=1, round=4, column_bytes=SPAN)


PATH = Intdot()

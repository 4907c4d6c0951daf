"""`fragment` with B in q8_1, on int8 matrices: shaders/paths/fragment_int8.comp."""

from dataclasses import replace

from lab.kernels.cost import RateGroup, TileRates
from lab.kernels.features import MATRICES, why_no_matrices
from lab.kernels.integer import Geometry, IntegerPath
from lab.kernels.passes import SPAN
from lab.spec import DeviceFacts, Kernel


class FragmentInt8(IntegerPath):
    name = "fragment"
    shader = "fragment_int8.comp"
    features = MATRICES
    rates = RateGroup("fragment_int8", TileRates(30, 8, 8, 8, 4, 1800, 0.1))  # estimates, by counting instructions

    def obstacle(self, facts: DeviceFacts) -> str | None:
        if reason := why_no_matrices(facts):
            return reason
        if not facts.byte_matrices:
            return "it has no int8 matrices"
        return None if facts.byte_lanes else "its lanes do not share an int8 matrix in quarters"

    def misfit(self, facts: DeviceFacts) -> str | None:
        return None if self.rates.fitted_on(facts) else "its int8 matrices have not been measured on this device"

    def geometry(self, facts: DeviceFacts) -> Geometry:
        lanes = facts.byte_lanes
        assert lanes
        tokens = lanes.shape.n // 4
        return Geometry(facts.subgroup_size, lanes.down, lanes.shape.m // lanes.down, tokens, tokens, 4 * (SPAN + 16))

    def specialised(self, kernel: Kernel, facts: DeviceFacts) -> Kernel:
        lanes = facts.byte_lanes
        assert lanes
        constants = {"TM": lanes.shape.m, "TN": lanes.shape.n, "TK": lanes.shape.k}
        constants |= {"LANES_DOWN": lanes.down, "LANES_ACROSS": lanes.across, "RUN": lanes.run}
        constants |= {"DOWN_STRIDE": lanes.down_stride, "ACROSS_STRIDE": lanes.across_stride, "SUM_RUN": lanes.sum_run}
        shader = replace(kernel.shader, defines=(*kernel.shader.defines, ("DEALT", lanes.dealt)), vulkan="1.3")
        return replace(kernel, shader=shader, constants=(*kernel.constants, *constants.items()))


PATH = FragmentInt8()

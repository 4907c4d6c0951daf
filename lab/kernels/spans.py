"""What the shaders that decode in spans share: `fragment`, its conversion pass and `matvec`. See spans.glsl."""

import dataclasses

from lab.gpu.compiler import Shader
from lab.gpu.facts import DeviceFacts
from lab.kernels.plan import leading_constants, matmul_shader
from lab.kernels.problem import Problem

SPAN = 256


def span_shader(file: str, problem: Problem, facts: DeviceFacts, *, half_weights: bool) -> Shader:
    shader = matmul_shader(file, problem, pair_decode=False, half_weights=half_weights, accumulate="f32")
    defines = {
        "SOFTWARE": int(facts.software),
        "CODEBOOK_ENTRY_WORDS": problem.weight_type.codebook_entry_bytes // 4,
        "QUANT_BITS": 16 if "shaderFloat16" in facts.features else 32,
    } | ({"HAS_INT64": 1} if "shaderInt64" in facts.features else {})
    return dataclasses.replace(
        shader, defines=shader.defines + tuple(defines.items()), vulkan="1.3" if half_weights else "1.2"
    )


def span_constants(threads: int, problem: Problem) -> dict[str, int]:
    """Specialization constants 0 to 2."""
    constants = leading_constants(threads, problem)
    if not problem.weight_type.quantised and problem.weight_type.bytes_of(problem.k) % 16:
        constants["A_ALIGNED"] = 0  # the last wide load would run past the row
    return constants | {"WHOLE_SPANS": int(problem.k % SPAN == 0)}

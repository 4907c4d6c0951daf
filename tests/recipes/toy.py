"""A path in one file, shader and all: each thread makes one output. test_recipes.py adds it to a copy of the lab."""

from dataclasses import dataclass, field, replace

from lab.kernels.passes import fold, matmul_arguments, matmul_constants, matmul_shader
from lab.kernels.path import Path
from lab.spec.kernel import Kernel
from lab.spec.plan import MATMUL, Pass, Plan, divide_up
from lab.spec.precision import Precision
from lab.spec.variant import Config

_EXACT = Precision("f32", weights="f32", activations="f32")
_SHADER = """#version 460
#include "operands.glsl"
#include "weight_runs.glsl"
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Singles { float values[]; };

void main() {
    load_codebook();
    const uint index = workgroup_index() * THREADS + gl_LocalInvocationIndex, row = index % m, token = index / m;
    if (token >= n) return;
    float sum = 0;
    for (uint first = 0; first < k; first += 8) {
        const Run run = load_run_clamped(row, first);
        for (uint i = 0; i < min(8, k - first); i++)
            sum += run.weights[i] * Singles(b_address).values[token * k + first + i];
    }
    Output(d_address).values[index] = sum;
}
"""


@dataclass(frozen=True)
class ToyConfig(Config):
    path: str = field(default="toy", kw_only=True)
    threads: int


class Toy(Path):
    name = "toy"
    Config = ToyConfig

    def configs(self, problem, facts):
        return [ToyConfig(32), ToyConfig(64)]

    def precision(self, asked):
        return _EXACT

    def plan(self, problem, variant, facts):
        config = variant.config if isinstance(variant.config, ToyConfig) else self.configs(problem, facts)[0]
        shader = matmul_shader("toy.comp", problem, _EXACT)
        shader = replace(shader, overlay=(*shader.overlay, ("toy.comp", _SHADER)))
        kernel = Kernel(shader, tuple(matmul_constants(config.threads, problem).items()))
        arguments = matmul_arguments(problem, b_stride=problem.k, b_rows=problem.n, k_per_split=problem.k)
        groups = fold(divide_up(problem.m * problem.n, config.threads), facts)
        return Plan(problem, config, _EXACT, (Pass(MATMUL, kernel, ("a", "b", "d", "codebook"), arguments, groups),))


PATH = Toy()

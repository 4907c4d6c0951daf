"""Real shaders against the float64 product."""

import dataclasses

import gguf
import numpy as np
import pytest
from support import NEWER_TYPES, NEWER_VECTORS, NVIDIAS_HOPPER, TILED_PATHS, VECTORS, require_path, variant

import lab
from lab.api.session import default_session
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.quants.types import TYPES
from lab.quants.vectors import read_vectors
from lab.run.judging import judge_plan
from lab.run.progress import Progress
from lab.spec.problem import Problem
from lab.spec.variant import Tile
from lab.tools.check.running import Case, edge_cases, run_cases


def error_of(problem, way, facts=None):
    require_path(way.path)
    return judge_plan(default_session().device, make_plan(problem, way, facts or default_session().facts)).error


def wrong(outcomes):
    return [(str(o.plan.problem), o.variant.label, o.judgement.error) for o in outcomes if o.judgement.error]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("type", ["f16", "q4_K"])
def test_random_weights_at_the_edges_of_tiles(type, path):
    """The hazards of shapes add f32 and blocks of 32, and `matmul-lab check` runs this for every type."""
    require_path(path)
    outcomes = run_cases(default_session(), edge_cases([type], [path], default_session().facts), Progress())
    edges = {1, 8} if path == "matvec" else {1, 8, 9, 127, 128, 129, 255, 256, 257}
    for label in ("planned",) if path == "fragment" else ("before", "after"):
        assert edges <= {o.plan.problem.n for o in outcomes if o.variant.label == label}
    assert wrong(outcomes) == []


@pytest.mark.parametrize("type", TYPES)
def test_the_edge_cases_can_be_planned_with_the_decoders_that_only_nvidia_gets(type):
    cases = edge_cases([type], ["fragment"], NVIDIAS_HOPPER)
    assert "widest" in {case.variant.label for case in cases}


def one_case_for_each_decoder(type, path):
    """Each has a ragged m and a tail of K, and few tokens, since a small tile builds in half the time."""
    require_path(path)
    facts = default_session().facts
    cases = [case for case in edge_cases([type], [path], facts) if case.plan.problem.k > 768]
    # These have the same decoder, in the same precision.
    cases = [case for case in cases if not case.variant.has("stream_k")]
    cases = [case for case in cases if case.variant.label not in ("double-buffered", "phased", "decoded first")]
    cases = [case for case in cases if not case.variant.label.startswith("swept")]
    # The widest tile is steered, as the sliced kernel is. It is also the one tile that reads an f32 A as it is.
    cases = [case for case in cases if case.variant.label != "widest" or type == "f32"]
    few = [(way, dataclasses.replace(plan.problem, n=min(plan.problem.n, 2))) for way, plan in cases]
    cases = [Case(way, make_plan(problem, way, facts)) for way, problem in few]
    first = {
        tuple(k.shader for k in c.plan.kernels if "BLOCK_SIZE" in dict(k.shader.defines))[-1]: c for c in cases[::-1]
    }
    assert len(first) == 1 + (path == "fragment") + (
        (path == "matvec" and (TYPES[type].quantised or type in ("f16", "bf16")))  # in spans, or in short turns
        or (path in TILED_PATHS and TYPES[type].has_pair_decode)
        or (path, type) == ("fragment", "f32")  # read as it is, or rounded to f16 first
    )
    return list(first.values())


# The blocks vary fastest, so that one test process takes both kinds and builds their pipelines once.
@pytest.mark.parametrize("blocks", ["random", "ggml"])
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("type", TYPES)
@pytest.mark.slow
def test_every_decoder(type, path, blocks):
    file = NEWER_VECTORS if type in NEWER_TYPES else VECTORS
    if blocks == "ggml" and not file.exists():
        pytest.skip("the weights quantised by ggml itself are not beside this checkout")
    vectors = read_vectors(file, [type]) if blocks == "ggml" else None
    assert wrong(run_cases(default_session(), one_case_for_each_decoder(type, path), Progress(), vectors)) == []


@pytest.mark.parametrize("path", ["coopmat", "scalar"])
@pytest.mark.parametrize("n", [70, 90])
def test_the_loops_that_a_gpu_gets_are_right_too(path, n):
    as_a_gpu = dataclasses.replace(default_session().facts, kind="discrete")
    assert error_of(Problem("q8_0", 70, n, 96), variant("after", path, tile=Tile(64, 64, 16)), as_a_gpu) is None


@pytest.mark.parametrize("type", ["f16", "q6_K", "iq3_s"])
def test_matmul_against_a_product_made_without_the_labs_reference(type):
    weights = lab.Weights.random(type, m=50, k=512, seed=3)
    b = np.random.default_rng(4).normal(size=(21, 512))
    expected = b @ gguf.dequantize(weights.blocks, gguf.GGMLQuantizationType[type.upper()]).astype(np.float64).T
    d = lab.matmul(weights, b)
    assert (d.shape, d.dtype) == ((21, 50), np.float32)
    assert np.linalg.norm(d - expected) / np.linalg.norm(expected) < 3e-3


@pytest.mark.parametrize("type", NEWER_TYPES)
def test_the_reference_decodes_the_newer_types_as_llama_cpp_does(type):
    (vector,) = read_vectors(NEWER_VECTORS, [type]).values()
    assert (TYPES[type].decode(vector.blocks) == vector.expected).all() and len(set(vector.expected.flat)) > 8

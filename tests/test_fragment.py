"""The lane layout, its self-check, and what `fragment` and `matvec` do that test_conformance.py does not reach."""

import contextlib
import dataclasses

import numpy as np
import pytest
from support import FASTEST, HOPPER, NVIDIA_LANES, NVIDIAS_HOPPER, SQUARE, probed_afresh, require_path, variant

import lab
from lab.api.session import default_session
from lab.gpu.compiler import compile_shader
from lab.kernels.lanes import lane_layout
from lab.kernels.paths import PATHS
from lab.kernels.paths.matvec import MatvecConfig
from lab.kernels.planner import available_paths, make_plan, obstacles
from lab.run import lane_probe
from lab.run.judging import judge_plan
from lab.spec.device import MatrixShape
from lab.spec.precision import Precision
from lab.spec.problem import Problem
from lab.spec.variant import Variant
from lab.tools.check import validated
from lab.tools.check.running import edge_cases

LAYOUTS = {
    "NVIDIA": (SQUARE, NVIDIA_LANES),
    "rows taking turns by pairs": (SQUARE, [[lane[e] for e in (0, 1, 4, 5, 2, 3, 6, 7)] for lane in NVIDIA_LANES]),
    "a row a lane, twice": (SQUARE, [[lane % 16 * 16 + e for e in range(16)] for lane in range(32)]),
    "half a row a lane": (SQUARE, [[lane % 16 * 16 + lane // 16 * 8 + e for e in range(8)] for lane in range(32)]),
    "a column a lane": (MatrixShape(8, 8, 8, "f32"), [[8 * e + lane for e in range(8)] for lane in range(8)]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_weight_meets_its_own_activation(name):
    """By the shader's own index arithmetic, for layouts that no device here has."""
    shape, indices = LAYOUTS[name]
    layout = lane_layout(shape, indices)
    lane_rows, lane_columns = shape.m // layout.down, shape.k // layout.across
    for lane, held in enumerate(indices):
        first_value = lane // layout.across_stride % layout.across * 16 // layout.across
        for e, index in enumerate(held):
            row = e // layout.run % lane_rows * layout.down + lane // layout.down_stride % layout.down
            assert row == index // shape.k
            for depth in range(16 // shape.k):
                value = depth * lane_columns + e // layout.run // lane_rows * layout.run + e % layout.run
                assert layout.sources[depth * shape.k + index % shape.k] == first_value + value


@pytest.mark.parametrize(
    "indices",
    [
        np.random.default_rng(0).permutation(256).reshape(32, 8).tolist(),
        [*NVIDIA_LANES[:-2], NVIDIA_LANES[-1], NVIDIA_LANES[-2]],
        [NVIDIA_LANES[0]] * 32,
        [NVIDIA_LANES[0], *[[]] * 31],
        [[]] * 32,
    ],
    ids=["scattered", "two lanes swapped", "all alike", "one lane", "nothing"],
)
def test_a_layout_that_is_no_grid_is_refused(indices):
    with pytest.raises(lab.UnsupportedError, match="grid"):
        lane_layout(SQUARE, indices)


def test_a_layout_that_is_not_the_devices_fails_the_self_check_and_is_not_offered(monkeypatch):
    require_path("fragment")
    honest = lane_probe.probe_lanes
    monkeypatch.setattr(lane_probe, "probe_lanes", lambda *given: [[i ^ 1 for i in lane] for lane in honest(*given)])
    with contextlib.closing(probed_afresh(monkeypatch)) as session:
        facts = session.facts
    assert "fragment" not in available_paths(facts)
    assert "self-check failed" in obstacles(facts)["fragment"]
    assert make_plan(Problem("q4_K", 64, 64, 256), FASTEST, facts).path != "fragment"


@pytest.mark.parametrize("type", ["q4_K", "f32", "q6_K", "iq2_s"])  # one for each way of loading
def test_the_shaders_that_a_gpu_gets_compile(type):
    """A software device gets loops where a GPU gets each step written out."""
    cases = edge_cases([type], ["fragment", "matvec"], HOPPER)
    shaders = {kernel.shader for case in cases for kernel in case.plan.kernels}
    # glslc finds a shader's faults before it optimizes, which takes nearly all of its time.
    assert all(compile_shader(dataclasses.replace(shader, optimize=type == "q4_K")) for shader in shaders)


def test_the_steps_that_a_gpu_gets_are_right_too():
    require_path("fragment")
    as_a_gpu = dataclasses.replace(default_session().facts, kind="discrete")
    problem = Problem("q4_K", 40, 3, 768)
    small = make_plan(problem, variant("after", "fragment"), default_session().facts).config
    narrowest = dataclasses.replace(small, width=small.matrix_n, b_ahead=0)
    for way in (Variant("", narrowest), variant("after", "matvec")):
        assert judge_plan(default_session().device, make_plan(problem, way, as_a_gpu)).error is None


@pytest.mark.parametrize("type", ["q5_K", "iq2_xs"])
def test_matvec_without_f16_arithmetic_wide_integers_or_subgroup_control(type):
    plain = dataclasses.replace(default_session().facts, features=PATHS["matvec"].features)
    way = Variant("", MatvecConfig(spans=True, threads=64, rows=2, ahead=1))
    judgement = judge_plan(default_session().device, make_plan(Problem(type, 37, 2, 1280), way, plain))
    assert judgement.nmse < 1e-12


@pytest.mark.parametrize("offset", range(8))
def test_blocks_at_every_even_address(offset):
    require_path("fragment")
    problem = Problem("q8_0", 9, 2, 288, a_offset=32 * offset, a_stride=352)
    plan = make_plan(problem, variant("after", "fragment"), default_session().facts)
    assert judge_plan(default_session().device, plan).error is None


def test_matmul_on_fragment_with_a_tile_of_the_users():
    require_path("fragment")
    weights, b = lab.Weights.random("q4_K", m=70, k=512), np.random.default_rng(0).normal(size=(21, 512))
    expected = b @ weights.decode().T
    d = lab.matmul(weights, b, "fragment", tile=(64, 16, 64))
    assert np.linalg.norm(d - expected) / np.linalg.norm(expected) < 3e-3


@pytest.mark.parametrize(
    ("tile", "cause"),
    [
        ((50, 16, 64), "its m must"),
        ((64, 20, 64), "its n must"),
        ((64, 16, 32), "its k must"),
        ((64, 512, 64), "smaller"),
    ],
)
def test_a_tile_that_cannot_run_is_refused_with_the_rule(tile, cause):
    require_path("fragment")
    with pytest.raises(lab.UnsupportedError, match=cause):
        lab.sweep(type="q4_K", m=64, k=256, n=9, path="fragment", tile=tile)


def test_wide_tiles_are_validated_twice_and_narrow_ones_once():
    shares = validated.share_out(edge_cases(["q4_K"], ["fragment"], HOPPER), HOPPER)
    widths = {checked: {case.plan.config.width for case in cases} for (*_, checked), cases in shares.items()}
    assert 136 in widths[False] and max(widths[True]) == 40


def test_f16_sums_run_and_cost_precision():
    require_path("fragment")
    frame = lab.sweep(type="q4_K", m=64, k=1024, n=9, path="fragment", accumulate="f32,f16").to_frame()
    assert list(frame.accumulate) == ["f32", "f16"] and 4 * frame.nmse[0] < frame.nmse[1] < 5e-4


def test_auto_takes_fragment_for_f16_sums_unless_a_variant_keeps_it_to_tiles():
    problem, halves = Problem("q4_K", 4096, 512, 4096), Precision("f16")
    plan = make_plan(problem, dataclasses.replace(FASTEST, precision=halves), HOPPER)
    assert (plan.path, plan.precision.sums) == ("fragment", "f16")
    assert make_plan(problem, variant("after", "auto", precision=halves), HOPPER).path == "coopmat2"


def test_without_such_matrices_f16_sums_are_refused():
    card = dataclasses.replace(HOPPER, subgroup_matrices=HOPPER.subgroup_matrices[1::2])
    with pytest.raises(lab.UnsupportedError, match="no such matrices with f16 sums"):
        make_plan(Problem("q4_K", 64, 9, 256), variant("after", "fragment", precision=Precision("f16")), card)


def test_asking_matvec_for_f16_sums_says_that_they_did_not_run():
    with pytest.warns(lab.LabWarning, match="always sums in f32"):
        results = lab.sweep(type="q4_K", m=64, k=256, n=2, path="matvec", accumulate="f32,f16")
    assert "always sums in f32" in lab.compare(results).to_frame().note[0]


def test_matvec_with_half_a_subgroup_to_a_span(session):
    half = MatvecConfig(
        spans=True,
        threads=session.facts.subgroup_size * 2,
        rows=2,
        ahead=0,
        slice=max(session.facts.subgroup_size // 2, 4),
    )
    plan = make_plan(Problem("q4_K", 37, 2, 1280), Variant("", half), session.facts)
    assert judge_plan(session.device, plan).nmse < 1e-12


def test_the_planner_halves_a_slice_only_for_a_matrix_that_would_leave_cores_idle():
    on_matvec = variant("after", "matvec")
    slices = [make_plan(Problem("q4_K", m, 1, 3584), on_matvec, NVIDIAS_HOPPER).config.slice for m in (512, 1024)]
    assert slices == [16, 0]

"""The other span decoders: those that take whole quarters, those that realign, and q4_K's in units."""

import dataclasses

import numpy as np
import pytest
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, require_path

import lab
from lab.kernels.paths.fragment_config import FragmentConfig, double_buffered, matrix_widths
from lab.kernels.paths.fragment_sliced import sliced_config
from lab.kernels.planner import make_plan
from lab.quants.types import TYPES
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.spec import Experts, Precision, Problem, Variant

IN_UNITS = {"whole_quarters": True, "in_units": True}
FEW = Problem("q4_K", 37, 2, 1024)
REALIGNED = [name for name, kind in TYPES.items() if kind.has_realigned]
WITHOUT_INT64 = dataclasses.replace(HOPPER, features=tuple(one for one in HOPPER.features if one != "shaderInt64"))


def sliced(session, problem, **changes):
    require_path("fragment")
    config = dataclasses.replace(sliced_config(problem, session.facts, 3, 2), **changes)
    return make_plan(problem, Variant("", config), session.facts)


@pytest.fixture
def keeps_subnormals(session):
    if not (session.facts.nvidia or session.facts.lavapipe):
        pytest.skip("this driver is not known to keep subnormal halves")


def product_with_scales(session, scales):
    """Gives D in units, and the true one. `scales` has d and dmin for each block of a row."""
    operands = Operands.random(FEW)
    blocks = operands.weights.blocks.copy().reshape(FEW.m, -1, 144)
    blocks[:, :, :4] = np.array(scales, np.float16).view(np.uint8)
    operands = dataclasses.replace(operands, weights=lab.Weights("q4_K", blocks.reshape(FEW.m, -1)))
    plan = sliced(session, FEW, **IN_UNITS)
    with operands.launcher(session.device, [plan]) as launcher, np.errstate(invalid="ignore"):
        return launcher.product(plan), operands.b.astype(np.float64) @ operands.weights.decode().T


@pytest.mark.parametrize("type", [name for name, kind in TYPES.items() if kind.has_whole_quarters])
def test_whole_quarters_at_an_offset_and_a_stride(session, type):
    plan = sliced(session, Problem(type, 37, 2, 1024, a_offset=256, a_stride=1280), whole_quarters=True)
    assert judge_plan(session.device, plan).error is None


@pytest.mark.parametrize(
    "scales",
    [
        [(65504, 65504)] * 4,
        [(2**-14, 2**-12)] * 4,
        [(2**-18, 2**-16)] * 4,
        [(0, 0.01)] * 4,
        [(0.001, 0)] * 4,
        [(-0.002, 0.0019), (0.0019, -0.002)] * 2,
        [(1e-4, 0.5), (0.5, 1e-4)] * 2,
        [(0, 0), (300, 1000), (1e-4, 1e-3), (1, 7)],
    ],
    ids=["largest", "least normal", "subnormal", "no scale", "no minimum", "negative", "far apart", "unlike blocks"],
)
def test_units_serve_any_scales(session, keeps_subnormals, scales):
    d, expected = product_with_scales(session, scales)
    assert ((d - expected) ** 2).sum() / (expected**2).sum() < 1e-6


@pytest.mark.parametrize("bad", [(np.inf, 1), (1, np.nan)])
def test_a_scale_that_is_not_finite_reaches_the_outputs(session, keeps_subnormals, bad):
    d, _ = product_with_scales(session, [(1, 1), bad, (1, 1), (1, 1)])
    assert not np.isfinite(d).any()


def test_units_in_a_tile_of_several_matrices(session, keeps_subnormals):
    require_path("fragment")
    matrix_n = matrix_widths(session.facts)[0]
    config = double_buffered(FragmentConfig(4, 2, 2 * matrix_n, matrix_n, 128, 2, converts_b=True, **IN_UNITS))
    plan = make_plan(Problem("q4_K", 70, 40, 1280), Variant("", config), session.facts)
    assert judge_plan(session.device, plan).error is None


def test_f16_sums_go_without_units_which_would_leave_them_subnormal():
    config = dataclasses.replace(sliced_config(FEW, NVIDIAS_HOPPER, 4, 1), **IN_UNITS)
    ways = (Variant("", config, precision=Precision(sums)) for sums in ("f32", "f16"))
    defines = [dict(make_plan(FEW, way, NVIDIAS_HOPPER).matmul.kernel.shader.defines) for way in ways]
    assert ["IN_UNITS" in one for one in defines] == [True, False]


@pytest.mark.parametrize(
    ("problem", "changes", "card", "cause"),
    [
        (Problem("q4_0", 64, 8, 1056), {}, NVIDIAS_HOPPER, "multiples of 256"),
        (Problem("q4_0", 64, 8, 1024, a_offset=32), {}, NVIDIAS_HOPPER, "multiples of 256"),
        (Problem("q8_0", 64, 8, 1024, a_stride=1056), {}, NVIDIAS_HOPPER, "multiples of 256"),
        (Problem("q6_K", 64, 8, 1024), {}, NVIDIAS_HOPPER, "some types"),
        (Problem("q4_K", 64, 8, 1024), {"converts_b": False}, NVIDIAS_HOPPER, "converts B itself"),
        (Problem("q4_K", 64, 8, 1024, experts=Experts(8, 2)), {}, NVIDIAS_HOPPER, "a plain matmul"),
        (Problem("q4_0", 64, 8, 1024), {"in_units": True}, NVIDIAS_HOPPER, "in units"),
        (Problem("q4_K", 64, 8, 1024), {"in_units": True, "width": 24, "tail": 8}, NVIDIAS_HOPPER, "no tail"),
        (Problem("q4_K", 64, 8, 1024), {"in_units": True}, HOPPER, "subnormal"),
    ],
)
def test_a_decoder_that_would_be_wrong_is_refused(problem, changes, card, cause):
    config = FragmentConfig(4, 1, 16, 16, 128, 1, converts_b=True, whole_quarters=True)
    with pytest.raises(lab.UnsupportedError, match=cause):
        make_plan(problem, Variant("", dataclasses.replace(config, **changes)), card)


@pytest.mark.parametrize("n", [2, 64])
def test_the_planner_takes_whole_quarters_only_where_spans_are_aligned(n):
    plans = (make_plan(Problem("q4_0", 4096, n, k), FASTEST, NVIDIAS_HOPPER) for k in (14336, 14368))
    assert [plan.config.whole_quarters for plan in plans] == [True, False]


@pytest.mark.parametrize("type", REALIGNED)
def test_realigning_changes_no_bit_wherever_a_block_lies(session, type):
    """With five blocks to a stride, q6_K's rows start at every even byte of a line."""
    problem = Problem(type, 37, 2, 1024, a_offset=256, a_stride=1280)
    plans = [sliced(session, problem, realigned=realigned, load_ahead=0) for realigned in (False, True)]
    assert judge_plan(session.device, plans[1]).error is None
    with Operands.random(problem).launcher(session.device, plans) as launcher:
        assert launcher.product(plans[0]).tobytes() == launcher.product(plans[1]).tobytes()


@pytest.mark.parametrize(
    ("problem", "changes", "card", "cause"),
    [
        (Problem("q8_0", 64, 8, 1056), {}, HOPPER, "multiples of 256"),
        (Problem("q8_0", 64, 8, 1024, a_offset=32), {}, HOPPER, "multiples of 256"),
        (Problem("q4_K", 64, 8, 1024), {}, HOPPER, "some types"),
        (Problem("q6_K", 64, 8, 1024, experts=Experts(8, 2)), {}, HOPPER, "a plain matmul"),
        (Problem("q8_0", 64, 8, 1024), {"whole_quarters": True}, HOPPER, "no other decoder"),
        (Problem("q6_K", 64, 8, 1024), {"halves_a": True, "converts_b": False}, HOPPER, "no other decoder"),
        (Problem("q6_K", 64, 8, 1024), {}, WITHOUT_INT64, "shaderInt64"),
    ],
)
def test_realigning_that_would_be_wrong_is_refused(problem, changes, card, cause):
    config = FragmentConfig(4, 1, 16, 16, 128, 1, converts_b=True, realigned=True)
    with pytest.raises(lab.UnsupportedError, match=cause):
        make_plan(problem, Variant("", dataclasses.replace(config, **changes)), card)


@pytest.mark.parametrize("n", [2, 64, 512])
def test_the_planner_realigns_only_whole_spans_on_nvidia(n):
    cases = (14336, NVIDIAS_HOPPER), (14368, NVIDIAS_HOPPER), (14336, HOPPER)
    configs = (make_plan(Problem("q8_0", 4096, n, k), FASTEST, card).config for k, card in cases)
    assert [getattr(config, "realigned", False) for config in configs] == [True, False, False]

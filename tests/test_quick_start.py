"""The forms that let a small dispatch start sooner, and `matvec`'s short turns."""

import dataclasses

import numpy as np
import pytest
from plan_checks import require_sound
from support import FASTEST, HOPPER, require_path, variant

import lab
from lab.kernels.paths import PATHS
from lab.kernels.paths.fragment_config import FragmentConfig
from lab.kernels.paths.matvec import MatvecConfig
from lab.kernels.planner import make_plan
from lab.kernels.quick_start import LARGEST_DIVIDED
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.spec import Experts, Problem, Variant

NARROW = FragmentConfig(4, 1, 8, 8, 256, 1)


def quick_passes(plan):
    return [step.name for step in plan.passes if "QUICK_START" in dict(step.kernel.shader.defines)]


@pytest.mark.parametrize("splits", [3, 8, 11])
def test_it_changes_no_bit_however_many_parts_are_loaded_at_once(session, splits):
    require_path("fragment")
    problem, way = Problem("q4_K", 150, 70, 256 * splits), variant("after", "fragment", split_k=splits)
    plans = [make_plan(problem, way, session.facts, quick_starts=quick) for quick in (False, True)]
    assert not quick_passes(plans[0]) and quick_passes(plans[1])[-2:] == ["matmul", "reduce"]
    assert judge_plan(session.device, plans[1]).error is None
    with Operands.random(problem).launcher(session.device, plans) as launcher:
        assert launcher.product(plans[0]).tobytes() == launcher.product(plans[1]).tobytes()


@pytest.mark.parametrize("ulps", [-3, 3])
def test_floats_divide_exactly_up_to_the_limit_even_with_the_worst_reciprocal(ulps):
    """Only the values on either side of a multiple can go wrong, and the largest are the likeliest."""
    divisors = np.arange(1, LARGEST_DIVIDED + 1, dtype=np.int32)
    reciprocals = ((1 / divisors.astype(np.float32)).view(np.int32) + np.int32(ulps)).view(np.float32)
    multiples = LARGEST_DIVIDED // divisors * divisors
    for values in (multiples, multiples - 1, np.full_like(divisors, LARGEST_DIVIDED)):
        quotients = (values.astype(np.float32) + np.float32(0.5)) * reciprocals
        assert (quotients.astype(np.int32) == values // divisors).all()


def test_a_folded_dispatch_goes_without():
    plan = make_plan(Problem("q4_K", 65536, 1024, 256), Variant("", NARROW), HOPPER)
    assert plan.matmul.groups[1] > 1 and quick_passes(plan) == ["convert"]


def test_so_does_a_norm_that_is_folded_where_its_conversion_was_not():
    plan = make_plan(Problem("q4_K", 64, 70000, 256), Variant("", NARROW), HOPPER)
    assert quick_passes(plan) == ["convert", "matmul"]
    assert quick_passes(PATHS["fragment"].with_a_norm(plan, HOPPER)) == ["matmul"]


def test_so_do_streams_with_too_many_spans_to_count_in_floats():
    way = Variant("", dataclasses.replace(NARROW, streams=132))
    fewer, more = (make_plan(Problem("q4_K", 65536, n, 16384), way, HOPPER) for n in (120, 128))
    assert "matmul" in quick_passes(fewer) and not quick_passes(more)
    require_sound(fewer, HOPPER)


def test_stacks_and_the_paths_that_mirror_llama_cpp_keep_their_form():
    assert not quick_passes(make_plan(Problem("q4_K", 768, 8, 2048, experts=Experts(128, 8)), FASTEST, HOPPER))
    assert not quick_passes(make_plan(Problem("q4_K", 4096, 128, 4096), variant("after", "coopmat2"), HOPPER))


@pytest.mark.parametrize(
    "problem", [Problem("f32", 64, 1, 1024), Problem("f16", 64, 1, 1001), Problem("f16", 64, 1, 1024, a_offset=3)]
)
def test_short_turns_are_for_aligned_halves_alone(problem):
    with pytest.raises(lab.UnsupportedError, match="matvec cannot run"):
        make_plan(problem, Variant("", MatvecConfig(False, 128, 2, 1, short_turns=True)), HOPPER)

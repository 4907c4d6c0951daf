"""`fragment` in one pass, with its subgroups along K, and its tiled loop with the loads steered."""

import dataclasses

import numpy as np
import pytest
from support import FASTEST, HOPPER, require_path, variant

import lab
from lab.kernels.paths.fragment_sliced import sliced_config
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Experts, Precision, Problem, Variant
from lab.tools.check.running import Case
from lab.tools.check.validated import run_validated


def sliced(session, problem, sums="f32", facts=None):
    require_path("fragment")
    facts = facts or session.facts
    way = Variant("", sliced_config(problem, facts, 3, 2), precision=Precision(sums))
    return Case(way, make_plan(problem, way, facts))


@pytest.mark.parametrize("n", [1, 2, 3, 5, 8, 9, 23])
@pytest.mark.parametrize("spans", [1, 3, 4, 8])
def test_every_way_that_slices_and_spans_can_meet(session, n, spans):
    """The judge also repeats it, bit for bit, and looks at the guards."""
    plan = sliced(session, Problem("q4_K", 37, n, 256 * spans)).plan
    assert [step.name for step in plan.passes] == ["matmul"] and not plan.scratch
    assert judge_plan(session.device, plan).error is None


@pytest.mark.parametrize(
    ("problem", "sums"),
    [(Problem("f16", 37, 2, 777, 3, 780), "f32"), (Problem("iq2_xs", 37, 8, 1024), "f16")],
    ids=["unaligned, with a tail of K", "a codebook, and f16 sums"],
)
def test_other_ways_of_loading_and_summing(session, problem, sums):
    assert judge_plan(session.device, sliced(session, problem, sums).plan).error is None


def test_the_steps_that_a_gpu_gets_are_right_too(session):
    as_a_gpu = dataclasses.replace(session.facts, kind="discrete")
    assert judge_plan(session.device, sliced(session, Problem("q4_K", 20, 3, 1024), facts=as_a_gpu).plan).error is None


def test_a_token_that_is_not_finite_spoils_no_other(session):
    """The columns that a fold does not use hold other tokens' values."""
    operands = Operands.random(problem := Problem("q4_K", 37, 2, 1024))
    operands.b[0] = np.nan
    plan = sliced(session, problem).plan
    with operands.launcher(session.device, [plan]) as launcher:
        first, second = launcher.product(plan)
    assert np.isnan(first).all() and np.isfinite(second).all()


@pytest.mark.slow
def test_it_is_clean_under_validation(session):
    done = run_validated(session, [sliced(session, Problem("q4_K", 37, 1, 1024))], Progress())
    assert done.caught and not done.messages and not any(one.judgement.error for one in done.outcomes)


def test_the_planner_takes_it_for_a_few_tokens_unless_a_tile_or_splits_are_asked_for():
    small = Problem("q4_K", 1024, 4, 4096)
    assert make_plan(small, FASTEST, HOPPER).config.sliced
    for wish in ({"split_k": 1}, {"tile": lab.spec.Tile(64, 8, 256)}):
        assert not make_plan(small, variant("after", "fragment", **wish), HOPPER).config.sliced
    assert not make_plan(dataclasses.replace(small, n=512), FASTEST, HOPPER).config.sliced


@pytest.mark.parametrize("change", [{"width": 0}, {"width": 9}, {"splits": 2}, {"matrices_m": 16}, {"subgroups": 16}])
def test_a_stored_config_that_cannot_run_is_refused(change):
    problem = Problem("q4_K", 1024, 8, 4096)
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem, Variant("", dataclasses.replace(sliced_config(problem, HOPPER, 8, 2), **change)), HOPPER)


def test_it_takes_no_stack():
    problem = Problem("q4_K", 1024, 8, 4096)
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem.with_stack(Experts(8, 2)), Variant("", sliced_config(problem, HOPPER, 8, 2)), HOPPER)


@pytest.mark.parametrize("converts_b", [False, True])
def test_steering_the_loads_changes_no_bit(session, converts_b):
    require_path("fragment")
    problem = Problem("q4_K", 70, 40, 1280)
    usual = make_plan(problem, variant("after", "fragment"), session.facts).config
    steered = dataclasses.replace(usual, steered=True, converts_b=converts_b, b_ahead=1)
    plans = [make_plan(problem, Variant("", config), session.facts) for config in (usual, steered)]
    with Operands.random(problem).launcher(session.device, plans) as launcher:
        assert launcher.product(plans[0]).tobytes() == launcher.product(plans[1]).tobytes()


@pytest.mark.parametrize("spans", [1, 4, 7, 10])
@pytest.mark.parametrize("form", [{"load_ahead": 0}, {"load_ahead": 16, "double_buffered": True}], ids=str)
def test_how_far_it_loads_ahead_changes_no_bit(session, form, spans):
    usual = sliced(session, problem := Problem("q4_K", 37, 3, 256 * spans)).plan
    other = make_plan(problem, Variant("", dataclasses.replace(usual.config, **form)), session.facts)
    with Operands.random(problem).launcher(session.device, [usual, other]) as launcher:
        assert launcher.product(usual).tobytes() == launcher.product(other).tobytes()

"""`fragment` with a workgroup's whole share of B in shared memory."""

import dataclasses

import numpy as np
import pytest
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, require_path

import lab
from lab.kernels.paths.fragment_resident import resident_config
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.spec import Experts, Precision, Problem, Variant
from lab.tools.tuner.search import candidates


def resident(session, problem, **changes):
    require_path("fragment")
    config = dataclasses.replace(resident_config(problem, session.facts, 4, 1), depth=768, **changes)
    return make_plan(problem, Variant("", config), session.facts)


@pytest.mark.parametrize("streams", [1, 8, 11, 1000])
@pytest.mark.parametrize("n", [5, 19])
def test_no_share_is_more_than_it_holds(session, n, streams):
    """The judge also repeats it, bit for bit, and looks at the guards."""
    plan = resident(session, Problem("q4_K", 70, n, 1792), streams=streams)
    assert [step.name for step in plan.passes] == ["matmul"] and dict(plan.matmul.arguments)["k_per_split"] <= 768
    assert judge_plan(session.device, plan).error is None


def test_a_tail_of_k_in_rows_that_are_not_aligned(session):
    assert judge_plan(session.device, resident(session, Problem("f16", 37, 3, 1001, 3, 1004))).error is None


def test_columns_that_are_not_held_spoil_no_token(session):
    """They read other spans' rows, and rows that nothing has written."""
    operands = Operands.random(problem := Problem("q4_K", 70, 3, 1792))
    plan = resident(session, problem, resident=3)
    assert judge_plan(session.device, plan).error is None
    operands.b[0] = np.nan
    with operands.launcher(session.device, [plan]) as launcher:
        first, *others = launcher.product(plan)
    assert np.isnan(first).all() and np.isfinite(others).all()


@pytest.mark.parametrize(
    "change", [{"resident": 9}, {"resident": 17}, {"streams": 0}, {"splits": 2}, {"depth": 384}, {"depth": 2048}]
)
def test_a_stored_config_that_cannot_run_is_refused(change):
    problem = Problem("q4_K", 4096, 12, 4096)
    config = resident_config(problem, HOPPER, 16, 1)
    assert make_plan(problem, Variant("", config), HOPPER).config.resident == 12
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem, Variant("", dataclasses.replace(config, **change)), HOPPER)


def test_it_takes_no_stack():
    problem = Problem("q6_K", 1024, 8, 4096)
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem.with_stack(Experts(8, 2)), Variant("", resident_config(problem, HOPPER, 16, 1)), HOPPER)


def test_the_planner_takes_it_where_it_was_seen_to_gain_and_the_tuner_tries_it_elsewhere():
    def planned(type, card):
        return make_plan(Problem(type, 4096, 9, 14336), FASTEST, card)

    assert planned("q4_K", NVIDIAS_HOPPER).config.resident
    for plan in (planned("q8_0", NVIDIAS_HOPPER), planned("q4_K", HOPPER)):
        assert not plan.config.resident
        assert any(getattr(one.config, "resident", 0) for one in candidates(plan, Precision(), HOPPER))

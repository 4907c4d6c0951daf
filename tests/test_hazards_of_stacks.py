"""Experts and heads at the shapes that have broken other kernels. The numbers are llama.cpp's threads."""

import dataclasses
import math

import numpy as np
import pytest
from support import HOPPER, MINIMAL, require_path, variant

import lab
from lab.api.session import default_session
from lab.kernels import long_dispatch
from lab.kernels.launcher import launcher_for
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.kernels.stacks import columns_launched, likely_columns
from lab.run.judging import Guards, judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.spec import Experts, Heads, Problem, Tile, Variant
from lab.spec.routing import name_of, routings
from lab.tools.check.random_cases import random_cases
from lab.tools.check.running import run_cases
from lab.tools.check.stacks import stack_cases
from lab.tools.check.validated import run_validated


@pytest.fixture(params=PATHS)
def path(request):
    require_path(request.param)
    return request.param


def plan_on(path, problem, name="after", facts=None, **options):
    """`matvec` gets as many tokens as it takes."""
    fitting = dataclasses.replace(problem, n=min(problem.n, PATHS[path].max_n or problem.n))
    return make_plan(fitting, variant(name, path, **options), facts or default_session().facts)


def require_right(plan, ids=None):
    with default_session().turn() as device:
        judgement = judge_plan(device, plan, ids=ids)
    assert judgement.error is None and judgement.nmse < 1e-5, plan.problem


def routed(ids, count, **options):
    ids = np.array(ids, np.int32)
    return Problem("f16", 48, len(ids), 256, experts=Experts(count, ids.shape[1], name_of(ids), **options)), ids


@pytest.mark.parametrize("name", ["before", "after"])
def test_an_expert_with_no_token_with_all_and_with_one_more_than_a_tile(path, name):
    require_right(plan_on(path, (case := routed([[0, 4], [4, 2]] * 3, 6))[0], name), case[1])
    require_right(plan_on(path, (case := routed([[3]] * 300, 6))[0], name), case[1])
    for width in (8, 32, 64, 128):
        problem, ids = routed([[1]] * (width + 1) + [[2]] * width + [[0]] * (width - 1), 4, separate_b=True)
        require_right(plan_on(path, problem, name), ids)


def test_more_rows_than_any_table_in_shared_memory(path):
    require_right(plan_on(path, Problem("f16", 16, 2100, 256, experts=Experts(9, 8, "skewed"))))
    require_right(plan_on(path, Problem("f16", 16, 8, 256, experts=Experts(700, 600))))


def test_ids_that_are_a_view_with_rows_as_long_as_the_experts(path):
    require_right(plan_on(path, Problem("f16", 48, 33, 256, experts=Experts(16, 3, ids_stride=16))))


def test_more_batches_than_an_axis_allows(path):  # 19509, 19732
    narrow_axis = dataclasses.replace(default_session().facts, max_groups=7)
    for stack in (Heads(11, 1), Experts(11, 2)):
        plan = plan_on(path, Problem("f16", 3, 1, 256).with_stack(stack), facts=narrow_axis)
        assert max(plan.matmul.groups) <= 7
        require_right(plan)
    if path == "matvec" or not narrow_axis.software:
        intel = dataclasses.replace(narrow_axis, max_groups=65_535)
        require_right(plan_on(path, Problem("f16", 1, 1, 8, heads=Heads(66_000, 1)), facts=intel))


@pytest.mark.parametrize("without_int64", [False, True])
def test_a_of_over_4_gib(path, without_int64):
    """Only the last expert exists. A's address is that which the first would have, over 4 GiB before it."""
    facts = default_session().facts
    if without_int64 and path not in ("matvec", "fragment"):
        pytest.skip("this path never uses 64-bit integers")
    features = tuple(name for name in facts.features if not (without_int64 and name == "shaderInt64"))
    roomy = dataclasses.replace(facts, max_buffer_bytes=2**34, memory_bytes=2**35, features=features)
    small = Problem("q4_0", 2, 3, 256, a_stride=2**22, experts=Experts(1, 1))
    plan = plan_on(path, dataclasses.replace(small, experts=Experts(1000, 1)), facts=roomy)
    skipped = 999 * small.weight_type.bytes_of(small.matrix_stride)
    assert skipped > 2**32
    operands = Operands.random(small)
    to_the_last = dataclasses.replace(operands, ids=operands.ids + 999)
    with default_session().turn() as device, to_the_last.uploaded(device) as inputs:
        moved = dataclasses.replace(inputs, a_copies=[(inputs.a_copies[0] - skipped) % 2**64])
        with launcher_for(moved, [plan]) as launcher:
            assert Reference(small, operands, []).judge(plan.precision, launcher.product(plan)).error is None


def test_a_stack_may_pass_4_gib_only_where_the_device_allows_it():
    problem, fastest = Problem("q8_0", 2048, 512, 7168, experts=Experts(384, 8)), Variant("auto")
    assert problem.a_bytes > 2**32 and make_plan(problem, fastest, dataclasses.replace(HOPPER, max_buffer_bytes=2**36))
    with pytest.raises(lab.UnsupportedError, match=r"A needs 5\.6 GiB"):
        make_plan(problem, fastest, HOPPER)
    with pytest.raises(lab.UnsupportedError, match="one matrix of A needs"):
        make_plan(
            problem.resized("m", 2**20).resized("n", 1),
            fastest,
            dataclasses.replace(HOPPER, max_buffer_bytes=2**50, memory_bytes=2**50),
        )
    with pytest.raises(lab.UnsupportedError, match="can group tokens for 1,280 experts"):
        make_plan(Problem("f16", 8, 9, 8, experts=Experts(2000, 2)), fastest, MINIMAL)


@pytest.mark.parametrize("k", [67, 129, 193])
def test_a_tail_of_k_in_permuted_heads(path, k):  # 12505, 12529
    require_right(plan_on(path, Problem("f16", 1056, 1, k, heads=Heads(1, 4, permuted=True))))
    if path != "coopmat2":  # which refuses heads that start off its alignment
        require_right(plan_on(path, Problem("f16", 1056, 1, k, heads=Heads(8, 4, permuted=True))))


def test_writing_past_d(path):  # 10923
    for m in (64, 83):
        require_right(plan_on(path, Problem("f16", m, 2, 64, heads=Heads(8, 4))))


def test_heads_with_more_tokens_than_a_small_tile(path):  # 25734
    require_right(plan_on(path, Problem("f16", 64, 45, 128, heads=Heads(8, 4))))


def test_that_case_with_subgroups_of_128():
    """No driver at hand has them, so this holds the plans to such a device's limits."""
    card = dataclasses.replace(MINIMAL, subgroup_size=128, min_subgroup_size=128, max_threads=1024)
    for n in (45, 1):
        plan = make_plan(Problem("f16", 64, n, 128, heads=Heads(8, 4)), Variant("auto"), card)
        assert plan.matmul.kernel.subgroup_size is None and plan.shared_bytes <= card.shared_bytes
        if n > 1:  # a tiled kernel that asks nothing of subgroups is the same on any device
            require_right(plan)


@pytest.mark.parametrize("name", ["before", "after"])
def test_an_id_out_of_range_reaches_nothing_outside_the_buffers(path, name):
    plan = plan_on(path, Problem("f16", 48, 40, 256, experts=Experts(4, 2)), name)
    operands = Operands.random(plan.problem)
    ids = operands.ids.copy()
    ids[-1, :4, 0] = [4, -1, 2**31 - 1, -(2**31)]
    with default_session().turn() as device:
        with operands.launcher(device, [plan]) as launcher:
            expected = launcher.product(plan)
        guards = Guards(device)
        with dataclasses.replace(operands, ids=ids).launcher(device, [plan], guards.allocate) as launcher:
            d = launcher.product(plan)
            assert guards.breach() is None
    expected[0:8:2] = np.nan  # those rows are left as they were
    np.testing.assert_array_equal(d, expected)


def test_a_long_dispatch_is_cut_after_the_tokens_are_grouped(monkeypatch):
    for name in ("_SURELY_SHORT", "_WHOLE_UP_TO_US", "_SHORTEST_PIECE_US", "_CARD_IS_FULL"):
        monkeypatch.setattr(long_dispatch, name, 1e-9)
    plan = plan_on("scalar", Problem("f16", 200, 60, 256, experts=Experts(40, 2)))
    monkeypatch.setattr(
        long_dispatch, "piece_size", lambda device, one: device.run([one]) or (7 if math.prod(one.groups) > 7 else None)
    )
    require_right(plan)


def test_a_narrow_loop_for_experts_with_few_rows():
    require_path("fragment")
    problem = Problem("q4_K", 70, 40, 512, experts=Experts(8, 2, "skewed"))
    facts = default_session().facts
    config = dataclasses.replace(plan_on("fragment", problem, tile=Tile(64, 32, 64)).config, b_ahead=1)
    require_right(make_plan(problem, Variant("narrow", dataclasses.replace(config, narrow=config.matrix_n)), facts))


@pytest.mark.slow
def test_the_checks_own_cases_are_right_and_clean_under_validation(path):
    session = default_session()
    cases = random_cases(["q4_K"], [path], session.facts, 6, shapes=("experts", "heads"))
    edges = [case for case in stack_cases(["q4_K"], [path], session.facts) if case.variant.label != "before"]
    outcomes = run_cases(session, cases + edges, Progress())
    if path in ("scalar", "matvec"):
        validated = run_validated(session, [case for case in edges if case.variant.label == "after"][:2], Progress())
        assert validated.messages == []
        outcomes += validated.outcomes
    assert (
        len(outcomes) > 12 and [(str(o.plan.problem), o.judgement.error) for o in outcomes if o.judgement.error] == []
    )


def test_no_routing_needs_more_columns_than_are_launched_and_the_usual_ones_are_foreseen():
    rng = np.random.default_rng(0)
    for _ in range(60):
        count, n, width = int(rng.integers(1, 200)), int(rng.integers(1, 600)), int(rng.choice([8, 24, 128]))
        problem = Problem("f16", 8, n, 8, experts=Experts(count, int(rng.integers(1, min(count, 8) + 1))))

        def columns(law, problem=problem, width=width):
            ids = routings(dataclasses.replace(problem.experts, routing=law), problem.n)
            return [np.ceil(np.bincount(one.ravel()) / width).sum() for one in ids]

        even, skewed = columns("uniform"), columns("skewed")
        assert max(even + skewed) <= columns_launched(problem, width)
        assert likely_columns(problem, width).occupied == pytest.approx(
            0.75 * np.mean(even) + 0.25 * np.mean(skewed), rel=0.12
        )

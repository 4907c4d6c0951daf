"""`fragment` with teams, whose members split a tile's K and add up their own parts."""

import random
from dataclasses import replace

import numpy as np
import pytest
from plan_checks import require_sound
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, require_path, variant

import lab
from lab.gpu.compiler import compile_shader
from lab.gpu.spirv import instructions
from lab.kernels import long_dispatch
from lab.kernels.paths.fragment_config import FragmentConfig, matrix_widths
from lab.kernels.paths.fragment_resident import resident_config
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Experts, Precision, Problem, Tile, Variant
from lab.tools.check.running import Case
from lab.tools.check.validated import run_validated
from lab.tools.tuner.search import candidates

RAGGED = Problem("q4_K", 70, 29, 1280)
LARGE = Problem("q4_K", 4096, 64, 14336)
NAN = 0xFFFFFFFF


def plan_of(session, problem=RAGGED, **changes):
    require_path("fragment")
    narrowest = matrix_widths(session.facts)[-1]
    config = FragmentConfig(4, 1, 3 * narrowest, narrowest, 128, 3, teamed=True)
    return make_plan(problem, Variant("", replace(config, **changes)), session.facts)


def with_polls(plan, count):
    kernel = replace(plan.matmul.kernel, constants=(*plan.matmul.kernel.constants, ("MOST_POLLS", count)))
    return replace(plan, passes=(*plan.passes[:-1], replace(plan.matmul, kernel=kernel)))


def d_of(session, launcher):
    return session.device.download(launcher.buffers["d"], RAGGED.d_bytes).tobytes()


@pytest.mark.parametrize(
    ("spans", "splits", "members"),
    [(1, 4, 1), (5, 2, 2), (5, 4, 3), (16, 16, 16)],
    ids=["alone", "several rounds", "a short last part", "more members than parcels"],
)
def test_teams_of_every_kind_are_right_with_no_further_pass(session, spans, splits, members):
    plan = plan_of(session, replace(RAGGED, k=256 * spans), splits=splits)
    assert plan.passes[-1] is plan.matmul and plan.tiling.splits == members
    assert judge_plan(session.device, plan).error is None


def test_a_tail_of_the_tile_and_of_k(session):
    widest, narrowest = matrix_widths(session.facts)[0], matrix_widths(session.facts)[-1]
    shape = {"matrices_m": 2, "width": widest + narrowest, "matrix_n": widest, "tail": narrowest, "converts_b": True}
    assert judge_plan(session.device, plan_of(session, Problem("q4_0", 139, 53, 1312), **shape)).error is None


def test_a_resident_team(session):
    require_path("fragment")
    few = replace(RAGGED, n=5)
    config = replace(resident_config(few, session.facts, 4, 1), streams=0, splits=2, teamed=True)
    assert judge_plan(session.device, make_plan(few, Variant("", config), session.facts)).error is None


def test_parts_keep_16_bits_and_the_range_of_f32(session):
    """The tokens are 2^28 apart in size, and the first one's outputs are past the range of f16."""
    problem = replace(RAGGED, type="f16")
    operands, plans = Operands.random(problem), [plan_of(session, problem), plan_of(session, problem, teamed=False)]
    b = np.sign(operands.b) * np.float32(2) ** (15 - np.arange(problem.n, dtype=np.float32))[:, None]
    b[0] = 2**15 * np.sign(operands.weights.decode()[0])
    with replace(operands, b=b).launcher(session.device, plans) as launcher:
        in_teams, in_a_pass = map(launcher.product, plans)
    assert in_teams[0, 0] > 65504
    assert (np.abs(in_teams - in_a_pass).max(1) < 2**-14 * np.abs(in_a_pass).max(1)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_token_that_is_not_finite_spoils_no_other(session, value):
    operands, plan = Operands.random(RAGGED), plan_of(session)
    spoiled = operands.b.copy()
    spoiled[1, 300] = value
    products = []
    for b in (operands.b, spoiled):
        with replace(operands, b=b).launcher(session.device, [plan]) as launcher:
            products.append(launcher.product(plan))
    assert not np.isfinite(products[1][1]).any()
    assert np.delete(products[0], 1, 0).tobytes() == np.delete(products[1], 1, 0).tobytes()


@pytest.mark.parametrize("polls", [0, 1, 4096])
def test_the_bits_do_not_depend_on_who_waits(session, polls):
    plan = plan_of(session)
    with Operands.random(RAGGED).launcher(session.device, [plan]) as launcher:
        usual = launcher.product(plan).tobytes()
        for _ in range(10):
            session.device.fill([launcher.buffers["d"], launcher.buffers["parts"]], NAN)
            session.device.run(launcher.dispatches(with_polls(plan, polls)) * 2)
            assert d_of(session, launcher) == usual
        counters = launcher.buffers["counters"]
        assert not session.device.download(counters, counters.size).any()


def test_an_operation_never_adds_up_the_parts_of_the_one_before(session):
    """Two B's take turns in one submission, and each operation has a D of its own."""
    plan, device, size, pairs = plan_of(session), session.device, RAGGED.d_bytes, 10
    operands = Operands.random(replace(RAGGED, n=2 * RAGGED.n))
    with operands.launcher(device, [plan]) as first, device.allocate(2 * pairs * size) as outputs:
        launchers = first, replace(first, inputs=replace(first.inputs, b=first.inputs.b + RAGGED.b_bytes))
        alone = [launcher.product(plan).tobytes() for launcher in launchers]
        turns = [
            replace(launcher, buffers=first.buffers | {"d": outputs.part(turn * size, size)})
            for turn, launcher in enumerate(launchers * pairs)
        ]
        device.run([step for launcher in turns for step in launcher.dispatches(plan)])
        assert alone[0] != alone[1] and device.download(outputs, outputs.size).tobytes() == b"".join(alone) * pairs


@pytest.mark.parametrize("seed", range(3))
def test_no_member_needs_another_to_have_started(session, seed):
    """They run one at a time, in any order."""
    plan = plan_of(session)
    with Operands.random(RAGGED).launcher(session.device, [plan]) as launcher:
        together = launcher.product(plan).tobytes()
        session.device.fill([launcher.buffers["d"], launcher.buffers["parts"]], NAN)
        pieces = long_dispatch.pieces(launcher.dispatches(plan)[-1], 1, session.facts)
        for piece in random.Random(seed).sample(pieces, len(pieces)):
            session.device.run([piece])
        assert d_of(session, launcher) == together


@pytest.mark.slow
def test_they_are_clean_under_validation(session):
    plan = plan_of(session)
    done = run_validated(session, [Case(Variant("", plan.config), plan)], Progress())
    assert done.caught and not done.messages and not any(one.judgement.error for one in done.outcomes)


def test_parts_are_coherent_in_the_compiled_shader_and_only_nvidia_goes_without_the_fence():
    load, store, memory_barrier = 61, 62, 225
    visible, available = 0x32, 0x2A  # as in test_stream_k.py
    config = FragmentConfig(4, 1, 8, 8, 128, 2, teamed=True)
    for card, fences in ((HOPPER, 1), (NVIDIAS_HOPPER, 0)):
        code = list(instructions(compile_shader(make_plan(LARGE, Variant("", config), card).matmul.kernel.shader)))
        assert sum(one.op == load and one.operands[3:4] == (visible,) for one in code) == 2  # a head and a rest
        assert sum(one.op == store and one.operands[2:3] == (available,) for one in code) == 2
        assert sum(one.op == memory_barrier for one in code) == fences


@pytest.mark.parametrize(
    ("problem", "change", "precision", "why"),
    [
        (LARGE, {"splits": 28}, Precision(), "up to 16 splits"),
        (LARGE, {"splits": 1, "streams": 128}, Precision(), "only a plain matmul"),
        (LARGE.with_stack(Experts(8, 2)), {}, Precision(), "only a plain matmul"),
        (LARGE, {}, Precision("f16"), "a team needs f32 sums"),
        (
            replace(LARGE, n=8),
            {"resident": 8, "converts_b": True, "steered": True, "depth": 1024},
            Precision(),
            "range",
        ),
    ],
    ids=["too many members", "stream-K too", "experts", "f16 sums", "a share that is too long to be resident"],
)
def test_a_stored_team_that_cannot_run_is_refused(problem, change, precision, why):
    config = replace(FragmentConfig(8, 2, 8, 8, 128, 8, teamed=True), **change)
    with pytest.raises(lab.UnsupportedError, match=why):
        make_plan(problem, Variant("", config, precision=precision), NVIDIAS_HOPPER)


def test_the_planner_takes_them_on_nvidia_unless_the_user_splits_k_or_sums_in_f16():
    assert make_plan(LARGE, FASTEST, NVIDIAS_HOPPER).config.teamed
    in_halves = replace(FASTEST, precision=Precision("f16"))
    for way, card in (
        (FASTEST, HOPPER),
        (in_halves, NVIDIAS_HOPPER),
        (variant("after", "fragment", split_k=8), NVIDIAS_HOPPER),
    ):
        assert make_plan(LARGE, way, card).passes[-1].name == "reduce"


@pytest.mark.parametrize(("type", "in_a_team"), [("q4_K", True), ("q6_K", False), ("f16", False)])
def test_the_planner_leaves_a_tile_its_pass_where_a_team_would_spill(type, in_a_team):
    way = variant("after", "fragment", tile=Tile(256, 88, 128))
    config = make_plan(Problem(type, 4096, 176, 14336), way, NVIDIAS_HOPPER).config
    assert config.splits > 1 and config.teamed == in_a_team


@pytest.mark.parametrize("type", ["q4_K", "q8_0", "f32"])
def test_the_planners_teams_are_sound(type):
    shapes = (4096, 9, 14336), (1000, 65, 4352), (4096, 257, 4096), (139, 33, 8448)
    plans = [make_plan(Problem(type, *shape), FASTEST, NVIDIAS_HOPPER) for shape in shapes]
    assert sum(plan.config.teamed for plan in plans) >= 3
    for plan in plans:
        require_sound(plan, NVIDIAS_HOPPER)


def test_a_recorded_team_is_explained():
    said = str(lab.explain(lab.recorded("race"), type="q4_K", n=64, label="auto"))
    assert "K split 8 ways" in said and "add up their own parts" in said


@pytest.mark.parametrize("card", [HOPPER, NVIDIAS_HOPPER], ids=["another card", "NVIDIA"])
def test_the_tuner_tries_both_ways_of_adding_up(card):
    plans = [plan for plan in candidates(make_plan(LARGE, FASTEST, card), Precision(), card) if plan.path == "fragment"]
    assert {plan.config.teamed for plan in plans if plan.config.splits > 1} == {False, True}

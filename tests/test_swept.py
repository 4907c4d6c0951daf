"""`fragment` with B in registers, while A streams past in order."""

import random
from dataclasses import replace

import numpy as np
import pytest
from plan_checks import require_sound
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, edited, require_path, variant

import lab
from lab.analysis.causes import causes_of_step
from lab.kernels import long_dispatch
from lab.kernels.paths.fragment_swept import swept_config, swept_configs
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Experts, Precision, Problem, Tile, Variant
from lab.spec.record import PlanSummary
from lab.tools.check.running import Case
from lab.tools.check.validated import run_validated
from lab.tools.tuner.search import candidates

RAGGED = Problem("q4_K", 70, 3, 256 * 9)


def plan_of(session, problem=RAGGED, width=4, splits=3, rounds=3, sums="f32"):
    require_path("fragment")
    config = replace(swept_config(problem, session.facts, width, splits), swept=rounds)
    return make_plan(problem, Variant("", config, precision=Precision(sums)), session.facts)


@pytest.mark.parametrize(
    ("n", "width", "splits", "rounds"),
    [(1, 1, 1, 5), (5, 2, 1, 2), (8, 8, 5, 4), (11, 12, 1, 3), (19, 16, 2, 3)],
    ids=["eight folds", "columns of tiles", "a member with no partner", "two matrices", "B in two halves"],
)
def test_every_way_of_holding_b_is_right_in_one_pass(session, n, width, splits, rounds):
    """The judge also repeats it, bit for bit, and looks at the guards."""
    plan = plan_of(session, replace(RAGGED, n=n), width, splits, rounds)
    assert [step.name for step in plan.passes] == ["matmul"]
    assert judge_plan(session.device, plan).error is None


@pytest.mark.parametrize(("type", "sums"), [("f32", "f32"), ("f16", "f16")])
def test_several_bursts_to_a_span_with_a_tail_of_k_in_rows_that_are_not_aligned(session, type, sums):
    plan = plan_of(session, Problem(type, 37, 3, 1001, 3, 1004), splits=1, sums=sums)
    assert plan.config.load_ahead < 16 and judge_plan(session.device, plan).error is None


def test_members_may_come_in_any_order_and_leave_their_meetings_empty(session):
    """Each workgroup runs alone, so that the order is known."""
    plan, device = plan_of(session), session.device
    with Operands.random(RAGGED).launcher(device, [plan]) as launcher:
        together = launcher.product(plan).tobytes()
        alone = long_dispatch.pieces(launcher.dispatches(plan)[0], 1, session.facts)
        for seed in range(3):
            device.fill([launcher.buffers["d"]], 0xFFFFFFFF)
            for workgroup in random.Random(seed).sample(alone, len(alone)):
                device.run([workgroup])
            assert device.download(launcher.buffers["d"], RAGGED.d_bytes).tobytes() == together
            assert not device.download(launcher.buffers["counters"], dict(plan.scratch)["counters"]).any()


def test_a_part_that_is_zero_or_any_nan_is_not_taken_for_an_empty_meeting(session):
    operands, plan = Operands.random(RAGGED), plan_of(session)
    operands.b[0], operands.b[1] = 0, np.uint32(0xFFFFFFFF).view(np.float32)
    with operands.launcher(session.device, [plan]) as launcher:
        session.device.fill([launcher.buffers["d"]], int(np.float32(7).view(np.uint32)))
        session.device.run(launcher.dispatches(plan))
        zeros, nans, usual = session.device.download(launcher.buffers["d"], RAGGED.d_bytes).view("f4").reshape(3, -1)
    assert not zeros.any() and np.isnan(nans).all() and np.isfinite(usual).all() and (usual != 7).all()


@pytest.mark.slow
def test_the_validation_layer_has_nothing_to_say(session):
    plan = plan_of(session)
    done = run_validated(session, [Case(Variant("", plan.config), plan)], Progress())
    assert not done.messages and [outcome.judgement.error for outcome in done.outcomes] == [None]


@pytest.mark.parametrize(
    "change",
    [{"width": 0}, {"width": 24}, {"splits": 3}, {"splits": 17}, {"swept": 17}, {"depth": 256}, {"teamed": True}],
    ids=str,
)
def test_a_stored_config_that_cannot_run_is_refused(change):
    problem = Problem("q8_0", 4096, 8, 14336)
    config = swept_config(problem, HOPPER, 8, 4)
    assert make_plan(problem, Variant("", config), HOPPER).tiling.workgroups == 128
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem, Variant("", replace(config, **change)), HOPPER)
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem.with_stack(Experts(8, 2)), Variant("", config), HOPPER)


@pytest.mark.parametrize(
    "card", [NVIDIAS_HOPPER, replace(NVIDIAS_HOPPER, max_groups=100, cores=46)], ids=["whole", "folded"]
)
def test_the_plans_of_random_shapes_cover_d_once(card):
    rng, plans = random.Random(0), []
    for _ in range(60):
        type, k = rng.choice(("q4_K", "q8_0", "iq2_s", "f16")), 256 * rng.randint(1, 130)
        problem = Problem(type, round(40_000 ** rng.random()), rng.randint(1, 16), k)
        plans += [make_plan(problem, Variant("", config), card) for config in swept_configs(problem, card)]
    assert len(plans) > 60
    for plan in plans:
        require_sound(plan, card)


def test_the_planner_takes_it_where_it_was_seen_to_gain_and_the_tuner_tries_it_elsewhere():
    for type, n in (("q4_K", 1), ("q8_0", 9)):
        assert make_plan(Problem(type, 14336, n, 4096), FASTEST, NVIDIAS_HOPPER).config.swept
    for type, card in (("f16", NVIDIAS_HOPPER), ("q8_0", HOPPER)):
        plan = make_plan(Problem(type, 14336, 1, 4096), FASTEST, card)
        swept = [bool(getattr(one.config, "swept", 0)) for one in (plan, *candidates(plan, Precision(), card))]
        assert not swept[0] and any(swept)


@pytest.mark.parametrize("wish", [{"tile": Tile(256, 104, 64)}, {"split_k": 2}], ids=str)
def test_a_tile_or_splits_that_are_asked_for_stand(wish):
    for problem in (Problem("q8_0", 14336, 4, 4096), Problem("f16", 4096, 400, 14336)):
        tiling = make_plan(problem, variant("after", "fragment", **wish), NVIDIAS_HOPPER).tiling
        assert not tiling.rounds and (tiling.tile == wish.get("tile") or tiling.splits == wish.get("split_k"))


def test_a_recorded_point_is_explained_by_its_rounds_and_the_places_that_it_uses():
    said = str(lab.explain(lab.recorded("race-by-device-clock"), label="auto", type="q8_0", n=9))
    for fact in ("256 rows and 1 column of 16×12×3072", "up to 10 tiles", "9 of the 16 places", "130 workgroups"):
        assert fact in said
    assert "of all the arithmetic" not in said  # which would count only the tile's own 12 places


def test_subgroups_beyond_k_count_as_padding():
    problem = Problem("q8_0", 4096, 9, 14336)
    tiling = make_plan(problem, Variant("", swept_config(problem, HOPPER, 12, 5)), HOPPER).tiling
    assert tiling.padded_k(problem) == 5 * 12 * 256 - problem.k


def test_a_row_that_takes_another_round_is_a_cause(results):
    def measured(m):
        problem = Problem("q4_K", m, 8, 4096)
        plan = make_plan(problem, Variant("", swept_config(problem, HOPPER, 8, 1)), HOPPER)
        return edited(results, problem=problem, plan=PlanSummary.of(plan))

    full = 2 * 16 * HOPPER.cores
    causes = causes_of_step(measured(full), measured(full + 1), slower=True)
    assert [cause.detail for cause in causes] == ["a workgroup's rounds go from 2 to 3"]

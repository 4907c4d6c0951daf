"""`fragment` with stream-K, where the last workgroup on a tile adds up its parts."""

import dataclasses

import numpy as np
import pytest
from support import FASTEST, HOPPER, require_path, variant

import lab
from lab.gpu.compiler import compile_shader
from lab.gpu.sources import shader_path
from lab.gpu.spirv import instructions
from lab.kernels import long_dispatch
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Experts, Precision, Problem, Variant
from lab.tools.check.running import Case
from lab.tools.check.validated import run_validated
from lab.tools.tuner.search import candidates

STREAMED = variant("after+stream_k", "fragment")
RAGGED = Problem("q4_K", 70, 40, 1280)


def streamed(session, streams, problem=RAGGED, **more):
    require_path("fragment")
    config = dataclasses.replace(make_plan(problem, STREAMED, session.facts).config, streams=streams)
    return Case(way := Variant("", config, **more), make_plan(problem, way, session.facts))


@pytest.mark.parametrize("streams", [1, 2, 4, 5, 6, 7, 11, 15, 30, 1000])
def test_every_way_that_shares_and_tiles_can_meet(session, streams):
    """The judge also repeats it, bit for bit, and looks at the guards."""
    plan = streamed(session, streams).plan
    assert "reduce" not in [step.name for step in plan.passes] and plan.tiling.workgroups <= streams
    assert judge_plan(session.device, plan).error is None


def test_many_operations_in_one_submission_leave_the_same_bits(session):
    plan = streamed(session, 11).plan
    with Operands.random(RAGGED).launcher(session.device, [plan]) as launcher:
        first = launcher.product(plan)
        session.device.fill([launcher.buffers["d"]], 0)
        session.device.run(launcher.dispatches(plan) * 20)
        assert session.device.download(launcher.buffers["d"], RAGGED.d_bytes).tobytes() == first.tobytes()


def test_no_workgroup_needs_another_to_have_started(session):
    """They run one at a time, backwards, so that another arrives last and still adds in the same order."""
    plan = streamed(session, 11).plan
    with Operands.random(RAGGED).launcher(session.device, [plan]) as launcher:
        whole = launcher.product(plan)
        session.device.fill([launcher.buffers["d"], launcher.buffers["parts"]], 0xFFFFFFFF)
        for piece in reversed(long_dispatch.pieces(launcher.dispatches(plan)[-1], 1, session.facts)):
            session.device.run([piece])
        assert session.device.download(launcher.buffers["d"], RAGGED.d_bytes).tobytes() == whole.tobytes()


def test_a_kernel_that_leaves_its_counters_behind_is_wrong_and_spoils_no_other(session):
    source = shader_path("fragment_streams.glsl").read_text()
    careless = source.replace("counters.arrived[tile] = 0;", ";")
    assert careless != source
    bad, good = streamed(session, 11, edit=(("fragment_streams.glsl", careless),)).plan, streamed(session, 11).plan
    with Operands.random(RAGGED).launcher(session.device, [bad, good]) as launcher:
        assert np.isnan(launcher.product(bad)).any() and np.isfinite(launcher.product(good)).all()


@pytest.mark.slow
def test_it_is_clean_under_validation(session):
    done = run_validated(session, [streamed(session, 7)], Progress())
    assert done.caught and not done.messages and not any(one.judgement.error for one in done.outcomes)


def test_the_switch_is_recorded_saved_and_explained(tmp_path):
    require_path("fragment")
    results = lab.sweep(type="q4_K", m=70, k=1280, n=40, path="fragment", variant="after,after+stream_k")
    results.save(tmp_path / "run.jsonl")
    plain, shared = lab.read(tmp_path / "run.jsonl")._records
    assert [plain, shared] == results._records and "streams" not in (tmp_path / "run.jsonl").read_text().splitlines()[0]
    assert list(lab.compare(results).to_frame().iloc[0][["before", "after"]]) == ["after", "after+stream_k"]
    assert not shared.cautions
    assert (plain.variant.acting, shared.variant.acting) == ((), ("stream_k",))
    assert f"K streamed over {shared.plan.tiling.streams} workgroups" in str(
        lab.explain(results, label="after+stream_k")
    )


def test_where_it_does_nothing_the_result_says_so():
    with pytest.warns(lab.LabWarning, match="stream_k did nothing here: it acts when the path is fragment"):
        assert lab.sweep(type="q4_K", m=32, k=256, n=1, variant="after+stream_k").to_frame().caution[0]
    with pytest.raises(lab.InputError, match=r"write after\+stream_k"):
        lab.sweep(type="q4_K", m=32, k=256, n=1, variant="stream_k")


def test_splits_and_experts_leave_the_switch_idle():
    assert not make_plan(RAGGED, variant("after+stream_k", "fragment", split_k=2), HOPPER).tiling.streams
    assert not make_plan(RAGGED.with_stack(Experts(8, 2)), STREAMED, HOPPER).tiling.streams


def test_every_access_to_a_part_is_coherent_in_the_compiled_shader():
    """glslang drops that qualifier from a block, and no device has yet given a wrong result without it."""
    load, store = 61, 62
    visible, available = 0x32, 0x2A  # each with Aligned, which only a buffer's accesses have, and NonPrivatePointer
    code = list(instructions(compile_shader(make_plan(RAGGED, STREAMED, HOPPER).matmul.kernel.shader)))
    loads = [one for one in code if one.op == load and one.operands[3:4] == (visible,)]
    stores = [one for one in code if one.op == store and one.operands[2:3] == (available,)]
    assert (len(loads), len(stores)) == (1, 2)  # a part is read and written, and a counter put back


def test_the_planner_takes_it_for_a_wide_tile_only_where_whole_tiles_would_leave_cores_idle():
    """74 rows of tiles fill little over half of the 132 cores, and 128 nearly all."""
    uneven, even = (make_plan(Problem("q4_K", m, 128, 3584), FASTEST, HOPPER).tiling for m in (18944, 32768))
    assert uneven.tile.n >= 64 and 0.95 < uneven.waves <= 1 and uneven.streams and not even.streams


def test_the_planner_offers_it_for_equal_splits_of_a_narrow_tile_and_the_tuner_for_any():
    problem = Problem("q4_K", 4096, 512, 14336)
    few = dataclasses.replace(problem, n=9)
    tilings = [make_plan(few, Variant("", one), HOPPER).tiling for one in PATHS["fragment"].configs(few, HOPPER)]
    assert {one.streams == one.rows * one.columns * one.splits for one in tilings if one.streams} == {True}
    first = list(candidates(make_plan(problem, FASTEST, HOPPER), Precision(), HOPPER))[:4]
    assert any(plan.tiling.streams for plan in first)


def test_with_f16_sums_it_runs_only_when_asked_for():
    few, halves = Problem("q4_K", 4096, 9, 14336), Precision("f16")
    ways = FASTEST, dataclasses.replace(FASTEST, precision=halves), dataclasses.replace(STREAMED, precision=halves)
    assert [bool(make_plan(few, way, HOPPER).tiling.streams) for way in ways] == [True, False, True]


def test_f16_sums_land_in_their_places(session):
    """A lone word of shared memory, such as stream-K's, can push an array of halves off its alignment."""
    plan = streamed(session, 7, precision=Precision("f16")).plan
    assert judge_plan(session.device, plan).error is None

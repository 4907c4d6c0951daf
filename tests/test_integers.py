"""B in q8_1: `intdot`, and `fragment` on int8 matrices."""

import dataclasses
import json
import shlex

import gguf
import numpy as np
import pytest
from support import (
    BYTES,
    FASTEST,
    HOPPER,
    MINIMAL,
    NVIDIA_BYTE_LANES,
    NVIDIA_SUM_LANES,
    QUANTISING,
    require_path,
    run_command,
    variant,
)

import lab
from lab.gpu.compiler import compile_shader
from lab.kernels.cost import with_every_rate
from lab.kernels.lanes import byte_lanes
from lab.kernels.paths import PATHS_FOR
from lab.kernels.planner import make_plan, obstacles
from lab.quants.types import TYPES
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Plan, Problem
from lab.store.codec import from_json, to_json
from lab.tools.check.random_cases import random_cases
from lab.tools.check.running import edge_cases, run_cases
from lab.tools.check.stacks import stack_cases
from lab.tools.check.validated import run_validated

INTEGER_PATHS = PATHS_FOR["q8_1"]
SMALL = {"type": "q4_K", "m": 40, "k": 512, "n": 5}
each_path = pytest.mark.parametrize("path", INTEGER_PATHS)


def in_q8_1(b):
    """q8_0 has the same quants. The lab keeps their scale in f32."""
    quants = gguf.quantize(b, gguf.GGMLQuantizationType.Q8_0).reshape(-1, 34)[:, 2:].view(np.int8)
    return (quants * (np.abs(b.reshape(-1, 32)).max(axis=1, keepdims=True) / 127.0)).reshape(b.shape)


def nmse(d, expected):
    return ((d - expected) ** 2).sum() / (expected**2).sum()


def nmse_beside_an_exact_product(session, type, path, facts=None, n=2):
    """Far tighter than the check's limit, which must leave room for B's 8 bits."""
    require_path(path, "q8_1")
    problem = Problem(type, 21, n, 768 + TYPES[type].block_size % 256)
    plan = make_plan(problem, variant("after", path, precision=QUANTISING), facts or session.facts)
    operands = Operands.random(problem)
    operands.b[:] *= np.random.default_rng(0).lognormal(size=(n, problem.k // 32)).repeat(32, axis=1)
    with operands.launcher(session.device, [plan]) as launcher:
        return nmse(launcher.product(plan), in_q8_1(operands.b) @ operands.weights.decode().astype(float).T)


@pytest.mark.parametrize("type", [name for name, kind in TYPES.items() if kind.quantised])
@pytest.mark.slow
def test_every_type_gives_the_exact_product_with_the_quantised_b(session, type):
    assert nmse_beside_an_exact_product(session, type, "intdot") < 1e-11


@pytest.mark.parametrize("type", ["q4_K", "q2_K", "tq1_0"])  # one for each length of run
@pytest.mark.slow
def test_so_do_int8_matrices(session, type):
    assert nmse_beside_an_exact_product(session, type, "fragment") < 1e-11


@each_path
def test_the_loops_that_a_gpu_gets_are_right_too(session, path):
    as_a_gpu = dataclasses.replace(session.facts, kind="discrete")
    require_path(path, "q8_1")
    way = variant("after", path, tile=lab.spec.Tile(8 if session.facts.software else 16, 2, 256), precision=QUANTISING)
    assert judge_plan(session.device, make_plan(Problem("q4_0", 19, 3, 544), way, as_a_gpu)).error is None


def test_intdot_without_f16_arithmetic_wide_integers_or_subgroup_control(session):
    plain = dataclasses.replace(session.facts, features=INTEGER_PATHS["intdot"].features)
    assert nmse_beside_an_exact_product(session, "q5_K", "intdot", plain) < 1e-11


@pytest.mark.parametrize("type", ["q4_K", "q6_K"])
def test_the_shaders_that_nvidia_gets_compile(type):
    cases = edge_cases([type], list(INTEGER_PATHS.values()), HOPPER)
    assert all(map(compile_shader, {kernel.shader for case in cases for kernel in case.plan.kernels}))


@each_path
@pytest.mark.slow
def test_edges_stacks_and_random_cases(session, path):
    require_path(path, "q8_1")
    chosen = ["q4_K"], [INTEGER_PATHS[path]], session.facts
    cases = edge_cases(*chosen) + stack_cases(*chosen) + random_cases(*chosen, 10)
    assert {(bool(c.plan.problem.experts), bool(c.plan.problem.heads)) for c in cases} == {(0, 0), (1, 0), (0, 1)}
    assert all(case.plan.precision.quantises_b for case in cases)
    assert [one.judgement.error for one in run_cases(session, cases, Progress())] == [None] * len(cases)


@pytest.mark.slow
def test_intdot_is_clean_under_validation(session):
    chosen = ["q4_0"], [INTEGER_PATHS["intdot"]], session.facts
    done = run_validated(session, [edge_cases(*chosen)[-1], stack_cases(*chosen)[0]], Progress())
    assert done.caught and not done.messages and not any(one.judgement.error for one in done.outcomes)


def test_on_nvidias_layout_every_quant_meets_its_own_activation():
    """It follows fragment_int8.comp's index arithmetic through one multiply, for a layout that lavapipe lacks."""
    lanes, rng = HOPPER.byte_lanes, np.random.default_rng(0)
    weights, tokens = rng.integers(-128, 128, (16, 4, 8)), rng.integers(-128, 128, (2, 4, 8))  # by quarter
    a, b = np.zeros(16 * 32, int), np.zeros((32, 8), int)
    for token, quarter, byte in np.ndindex(tokens.shape):
        b[(byte // lanes.dealt * 4 + quarter) * lanes.dealt + byte % lanes.dealt, 2 * quarter + token] = tokens[
            token, quarter, byte
        ]

    def places(lane, run, count):
        down, across = lane // lanes.down_stride % lanes.down, lane // lanes.across_stride % lanes.across
        return [(down + 8 * (e // run % 2), across, e // run // 2 * run + e % run) for e in range(count)]

    for lane, held in enumerate(NVIDIA_BYTE_LANES):
        a[held] = [weights[place] for place in places(lane, lanes.run, 16)]
    sums = (a.reshape(16, 32) @ b).ravel()
    for lane, held in enumerate(NVIDIA_SUM_LANES):
        own = places(lane, lanes.sum_run, 4)
        assert sums[held].tolist() == [weights[row, quarter] @ tokens[token, quarter] for row, quarter, token in own]


@pytest.mark.parametrize(
    "of_sums",
    [[[lane % 16 * 8 + lane // 16 * 4 + e for e in range(4)] for lane in range(32)], [[]] * 32],
    ids=["other rows", "nothing"],
)
def test_sums_that_lie_otherwise_are_refused(of_sums):
    with pytest.raises(lab.UnsupportedError):
        byte_lanes(BYTES, NVIDIA_BYTE_LANES, of_sums)


def test_auto_takes_int8_matrices_only_where_they_have_been_measured():
    problem, way = Problem("q4_K", 4096, 16, 14336), dataclasses.replace(FASTEST, precision=QUANTISING)
    assert [make_plan(problem, way, card).path for card in (HOPPER, with_every_rate(HOPPER))] == ["intdot", "fragment"]


def test_a_device_without_dot_products_says_so():
    assert obstacles(MINIMAL)["intdot"] == "it lacks shaderIntegerDotProduct"
    with pytest.raises(lab.UnsupportedError, match="cannot run auto with q8_1: it lacks shaderIntegerDotProduct"):
        make_plan(Problem(**SMALL), dataclasses.replace(FASTEST, precision=QUANTISING), MINIMAL)


@each_path
def test_a_plan_comes_back_from_json(path):
    plan = make_plan(Problem(**SMALL), variant("after", path, precision=QUANTISING), HOPPER)
    assert from_json(to_json(plan), Plan) == plan


def test_matmul_quantises_only_when_asked():
    weights, b = lab.Weights.random("q4_K", m=40, k=512), np.random.default_rng(0).normal(size=(5, 512)).astype("f4")
    exact, quantised = (one @ weights.decode().astype(float).T for one in (b, in_q8_1(b)))
    assert nmse(lab.matmul(weights, b), exact) < 1e-11 and "intdot" not in lab.paths()
    assert nmse(lab.matmul(weights, b, activations="Q8_1"), quantised) < 1e-11
    assert nmse(lab.matmul(weights, b, "intdot"), quantised) < 1e-11


def test_tokens_of_any_size_are_right_and_what_is_not_finite_passes_through():
    weights, b = lab.Weights.random("q4_K", m=40, k=512), np.random.default_rng(0).normal(size=(7, 512))
    b *= np.array([1, 1e30, 1e-38, 0, 1, 1, 1])[:, None]
    b[4, 3], b[5, 300], b[6, 32:64] = np.nan, np.inf, 0
    d, exact = lab.matmul(weights, b, activations="q8_1"), np.nan_to_num(b, posinf=0) @ weights.decode().T
    assert all(nmse(d[token], exact[token]) < 5e-4 for token in (0, 1, 2, 6))
    assert not d[3].any() and not np.isfinite(d[4:6]).any()


def test_a_token_that_8_bits_would_lose_is_refused():
    blocks = lab.Weights.random("q8_0", m=40, k=32).blocks.copy()
    blocks[:, 2] = 0
    b = np.random.default_rng(0).normal(size=(2, 32))
    b[1, 0] = 1e4
    with pytest.raises(lab.UnsupportedError, match="token 1 has values that 8 bits lose"):
        lab.matmul(lab.Weights("q8_0", blocks), b, activations="q8_1")


@pytest.fixture(scope="module")
def both():
    return lab.sweep(**SMALL, activations=["f16", "q8_1"])


def test_the_choice_is_in_the_label_the_frame_and_the_passes(both):
    frame = both.to_frame()
    assert list(frame.label) == ["auto", "auto q8_1"] and list(frame.activations) == ["f16", "q8_1"]
    assert frame.nmse[0] < 1e-11 and 1e-6 < frame.nmse[1] < 5e-4
    passes = both.select(activations="q8_1").passes()
    assert list(passes["pass"]) == ["quantise", "matmul"] and passes.time_us.sum() == pytest.approx(frame.time_us[1])
    assert "activations f16 → q8_1" in lab.compare(both).to_frame().note[0]
    assert "quantising B takes" in str(lab.explain(both, label="auto q8_1"))


def test_integers_are_not_held_against_the_ceiling_of_floats(both):
    slow_arithmetic, slow_memory = (lab.Ceilings("", None, *rates, "") for rates in ((1e-6, 1e6), (1e6, 1e-6)))
    floors = [
        [dataclasses.replace(r, ceilings=one).floor for r in both._records] for one in (slow_arithmetic, slow_memory)
    ]
    assert [[floor and floor[0] for floor in pair] for pair in floors] == [["arithmetic", None], ["memory"] * 2]


def test_a_file_keeps_it_and_is_otherwise_as_it_was(both, tmp_path):
    both.save(file := tmp_path / "run.jsonl")
    assert lab.read(file)._records == both._records
    usual, quantised = map(json.loads, file.read_bytes().splitlines())
    assert "activations" not in usual["variant"] and quantised["variant"]["activations"] == "q8_1"


def test_the_markdown_says_it_and_its_command_repeats_it(both):
    text = both.to_markdown()
    assert "f32 sums and B in q8_1 for auto q8_1" in text.replace("\\", "")
    (command,) = [line for line in text.splitlines() if line.startswith("matmul-lab run")]
    done = run_command(*shlex.split(command)[1:-2], "--format=csv")
    assert [line.partition(",")[0] for line in done.stdout.splitlines()[1:]] == ["auto", "auto q8_1"], done.stderr


def test_the_error_view_draws_each_result_at_its_own_error(both):
    drawn = {trace.name: (trace.x[0], trace.y[0]) for trace in both.plot("error").data}
    assert drawn == {r.label: (r.time_us.value, max(r.nmse, 1e-16)) for r in both._records}


def test_each_path_runs_with_those_that_it_takes():
    request = lab.tools.requests.make_request(**SMALL, path="matvec,intdot,fragment", activations="f16,q8_1")
    with_sums = lab.tools.requests.make_request(**SMALL, activations="f16,q8_1", accumulate="f32,f16")
    assert [side.label for side in with_sums.sides] == ["auto", "auto", "auto q8_1"]
    assert [side.label for side in request.sides] == ["matvec", "intdot q8_1", "fragment", "fragment q8_1"]


def test_an_unquantised_type_keeps_its_b_and_says_so():
    with pytest.warns(lab.LabWarning, match="B is not quantised for f16"):
        frame = lab.sweep(**SMALL | {"type": "f16"}, activations="q8_1").to_frame()
    assert frame.activations[0] == "f16" and "not quantised" in frame.caution[0]
    with pytest.warns(lab.LabWarning, match="B is not quantised for f16"):
        lab.matmul(lab.Weights.random("f16", m=40, k=512), np.ones((5, 512)), activations="q8_1")


def test_the_default_is_the_baseline_whichever_is_named_first():
    ways = {"activations": "q8_1,f16", "variant": ["after", None], "n": 5, "cache": "warm"}
    compared = lab.compare(lab.sweep(**SMALL | ways | {"variant": "after"})).to_frame()
    assert (compared.before[0], compared.after[0]) == ("after", "after q8_1")
    times = lab.model("llama-3-8b", shrink=64, **ways).to_frame()
    assert list(times.label) == ["after", "auto", "after q8_1", "auto q8_1"] and times.speedup[0] == 1


def test_an_edit_that_the_activations_leave_out_is_refused():
    require_path("fragment", "q8_1")
    with pytest.raises(lab.InputError, match=r"not built from fragment\.comp; its shader is fragment_int8\.comp"):
        lab.Workbench("fragment.comp", **SMALL, activations="q8_1")
    bench = lab.Workbench("fragment.comp", **SMALL)
    with pytest.raises(lab.InputError, match=r"B in q8_1 is not built from fragment\.comp"):
        bench.run(lab.Candidate(bench.original + "nonsense", activations="q8_1"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"activations": "int8"}, "f16, q8_1"),
        ({"activations": 8}, "f16, q8_1"),
        ({"path": "scalar", "activations": "q8_1"}, "scalar takes activations in f16, not q8_1"),
        ({"path": "intdot", "activations": "f16"}, "intdot takes activations in q8_1, not f16"),
        ({"path": "intdot", "type": "f16"}, "f16 has none"),
        ({"path": "intdot", "splits": 2}, "leave the splits out"),
        ({"path": "intdot", "tile": "32x8x64"}, "its k of 256"),
        ({"path": "intdot", "tile": "32x32x256"}, "its n must be at most 16"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(given, cause):
    with pytest.raises(lab.LabError, match=cause):
        lab.sweep(**SMALL | given)


def test_a_winner_is_kept_for_each_precision(tuning_folder):
    small = SMALL | {"n": 2}
    assert list(lab.tune(**small, activations="q8_1", accumulate="f32,f16", budget=1e-3).activations) == ["q8_1"]
    (line,) = map(json.loads, next(tuning_folder.glob("*.jsonl")).read_bytes().splitlines())
    assert (line["format"], line["precision"]["activations"]) == (3, "q8_1")
    assert list(lab.sweep(**small, activations="f16,q8_1").to_frame().tuned) == [False, True]


@pytest.mark.slow
def test_the_workbench_finds_a_wrong_edit_of_the_integer_code():
    bench = lab.Workbench("integers.glsl", type="q4_0", m=32, k=256, n=2, path="intdot")
    trial = bench.run(bench.original.replace("(0x80u - zero)", "(0x81u - zero)"))
    assert trial.status == "wrong" and not len(trial.results)

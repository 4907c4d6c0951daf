"""Shapes and values that have broken other Vulkan matmuls. Numbers are llama.cpp's threads.

Each case must give the float64 product, leave its guard bytes alone, and give the same bits twice.
"""

import dataclasses

import numpy as np
import pytest
from cards import CARDS
from plan_checks import require_sound
from support import TILED_PATHS, f32_weights, require_path, variant

import lab
from lab.api.session import default_session
from lab.kernels.launcher import launcher_for
from lab.kernels.paths import PATHS
from lab.kernels.planner import available_paths, make_plan
from lab.quants.types import TYPES
from lab.run.operands import Operands, random_activations
from lab.run.progress import Progress
from lab.run.reference import Reference
from lab.spec.problem import Problem
from lab.tools.check.running import Case, run_cases
from lab.tools.check.validated import run_validated

pytestmark = pytest.mark.slow
each_path = pytest.mark.parametrize("path", PATHS)


def cases_of(path, problems, name="after", facts=None, **options):
    """`matvec` gets as much of each as it takes."""
    require_path(path)
    way = variant(name, path, **options)
    fitting = (dataclasses.replace(one, n=min(one.n, 8)) if path == "matvec" else one for one in problems)
    return [Case(way, make_plan(problem, way, facts or default_session().facts)) for problem in fitting]


@pytest.fixture
def require_right(thorough):
    def check(cases, validate=True):
        outcomes = run_cases(default_session(), cases, Progress())
        if thorough and validate:
            validated = run_validated(default_session(), cases, Progress())
            assert validated.messages == []
            outcomes += validated.outcomes
        assert outcomes and [(str(one.plan.problem), one.judgement) for one in outcomes if one.judgement.error] == []

    return check


@each_path
def test_tail_of_k_inside_an_unrolled_loop(path, require_right):  # 12505
    require_right(cases_of(path, [Problem("f16", 1056, 1, k) for k in (67, 129, 193)]))


@each_path
def test_reading_past_the_last_tile(path, require_right):  # 17108
    require_right(
        [case for name in ("before", "after") for case in cases_of(path, [Problem("q4_0", 576, 512, 576)], name)]
    )


@each_path
def test_matrix_smaller_than_a_tile(path, require_right, thorough):  # 18515
    require_right(cases_of(path, [Problem("q4_0", 1, 64, 256), Problem("f32", 1, 1, 1)]))
    if thorough:
        require_right(cases_of(path, [Problem(type, 1, 64, 256) for type in TYPES]), validate=False)


@each_path
def test_writing_past_d(path, require_right):  # 10923
    require_right(cases_of(path, [Problem("f16", 83, 2, 64)]))


@each_path
def test_more_workgroups_than_an_axis_allows_in_any_pass(path, require_right, thorough):  # 18515, 28592
    narrow_axis = dataclasses.replace(default_session().facts, max_groups=7)
    require_right(
        cases_of(path, [Problem("q4_0", 165, 8, 512)], facts=narrow_axis, split_k=None if path == "matvec" else 2)
    )
    require_right(cases_of(path, [Problem("q4_0", 1, 2048, 8192)]), validate=False)
    if path == "matvec":
        require_right(cases_of(path, [Problem("f32", 2_703_360 if thorough else 70_000, 1, 4)]), validate=False)
    elif path == "scalar" or thorough:
        require_right(cases_of(path, [Problem("f32", 1, 2_703_360, 4)], "bare"), validate=False)


@each_path
def test_a_buffer_over_maxstoragebufferrange(path, require_right, thorough):  # 18709
    """Shaders reach buffers by address, and that limit is on descriptors."""
    if path != "matvec" and not thorough:
        pytest.skip("only with --thorough")
    require_right(cases_of(path, [Problem("f32", 4096, 1, 14336)]), validate=False)


def test_32_bit_index_overflow(monkeypatch):  # 16176, 25245
    monkeypatch.setattr(lab.Weights, "random", lambda *arguments: pytest.fail("it made the weights first"))
    with pytest.raises(lab.UnsupportedError, match=r"A needs 4\.4 GiB, and one buffer .* holds \d\.\d GiB"):
        lab.sweep(type="f16", m=900_000, n=3, k=2592)


@pytest.mark.parametrize("largest", ["f16", "q4_0", "B", "D"])
def test_32_bit_index_overflow_just_under_the_limit(largest, thorough):
    if not thorough:
        pytest.skip("only with --thorough")
    facts, period = default_session().facts, 1009
    room = min(facts.max_buffer_bytes, 2**32, facts.memory_bytes // 3) - 2**20
    rows = lab.Weights.random(largest if largest in TYPES else "q4_0", period, 32 if largest == "D" else 2592)
    tokens = random_activations(period if largest in "BD" else 3, rows.k)
    m, n = {"B": (33, room // tokens[0].nbytes), "D": (32771, room // 4 // 32771)}.get(
        largest, (room // rows.blocks[0].nbytes, 3)
    )
    weights = lab.Weights(rows.type, np.resize(rows.blocks, (m, rows.blocks.shape[1])))
    b, expected = np.resize(tokens, (n, rows.k)), (tokens @ rows.decode().T)[:, np.arange(m) % period]
    for path in lab.paths():
        if path != "matvec" or n <= 8:
            d = lab.matmul(weights, b, path)
            for first in range(0, n, period):
                part = d[first : first + period]
                assert np.abs(part - expected[: len(part)]).max() < 0.02 * expected.std(), (path, first)


@each_path
def test_odd_offset_or_stride_with_paired_loads(path, require_right):  # 29254
    problems = [Problem("f32", 40, 3, 64, 1), Problem("f32", 40, 3, 65), Problem("f32", 40, 3, 64, 2, 65)]
    if path == "coopmat2":
        require_path(path)
        with pytest.raises(lab.UnsupportedError, match="multiple of 16 bytes"):
            cases_of(path, problems[:1])
        problems = [problems[1], Problem("f32", 40, 3, 64, 4, 65)]
    cases = cases_of(path, problems)
    assert not any(dict(case.plan.matmul.kernel.constants).get("PAIRED_LOADS") for case in cases)
    require_right(cases)


@each_path
def test_descriptor_offset_not_aligned(path, require_right):  # 10984
    """There are no descriptors, so a part of A is an address. These start at each even byte of 16."""
    blocks = [8] if path == "coopmat2" else range(1, 9)
    require_right(cases_of(path, [Problem("iq2_xxs", 37, 8, 256, 256 * offset, 768) for offset in blocks]))


@pytest.mark.parametrize("path", [*TILED_PATHS, "fragment"])
def test_uneven_or_empty_splits_of_k(path, require_right):  # 10206
    problems = [Problem("q4_0", 67, 33, 768)]
    require_right([case for splits in (2, 3, 4, 8) for case in cases_of(path, problems, split_k=splits)])


@each_path
def test_garbage_in_padding(path):
    """With no fill of the scratch between the two, as between the repeats of a sample."""
    larger, smaller = (
        case.plan for case in cases_of(path, [Problem("f16", 83, 128, 256), Problem("f16", 83, 70, 200)])
    )
    weights, b = lab.Weights.random("f16", 83, 200), random_activations(smaller.problem.n, 200)
    poison = np.full((128, 256), np.nan, np.float32)
    device = default_session().device
    with (
        Operands(larger.problem, lab.Weights.random("f16", 83, 256), poison).uploaded(device) as dirty,
        Operands(smaller.problem, weights, b).uploaded(device) as clean,
        launcher_for(dirty, [larger, smaller]) as launcher,
    ):
        assert np.isnan(launcher.product(larger)).all()
        device.run(dataclasses.replace(launcher, inputs=clean).dispatches(smaller))
        d = device.download(launcher.buffers["d"], smaller.problem.d_bytes).view(np.float32).reshape(-1, 83)
    assert (
        Reference(smaller.problem, Operands(smaller.problem, weights, b), [smaller]).judge(smaller.precision, d).error
        is None
    )


@each_path
def test_f16_sum_overflows(path):  # 13607
    require_path(path)
    weights, b = f32_weights(np.full((32, 66), -1)), np.full((8, 66), 1041)
    assert (lab.matmul(weights, b, path) == -68706).all()
    if path in TILED_PATHS:
        with pytest.raises(lab.WrongResultError, match="accumulate in f32"):
            lab.matmul(weights, b, path, accumulate="f16")


@each_path
def test_values_outside_f16(path):
    require_path(path)
    weights, b = lab.Weights.random("q4_0", 40, 256), random_activations(8, 256)
    b *= np.array([1, 1e5, 1e-7, 1e30, 1e-30, 0, 1, 1], np.float32)[:, None]
    b[7, 3] = 1e5
    expected = b.astype(float) @ weights.decode().T
    errors = np.linalg.norm(lab.matmul(weights, b, path) - expected, axis=1)
    assert (errors <= 3e-3 * np.linalg.norm(expected, axis=1)).all()


@each_path
@pytest.mark.parametrize(
    ("type", "block"),
    [
        ("f32", np.full(32, 1e6, np.float32).tobytes()),
        ("bf16", b"\x74\x49" * 32),  # 1e6
        ("mxfp4", bytes([148, *[0x11] * 16])),
        ("mxfp4", bytes([99, *[0x11] * 16])),
        ("q8_0", b"\xff\x7b" + b"\x7f" * 32),  # the largest scale and quants
        ("iq2_xxs", b"\x01" + bytes(64) + b"\x10"),  # the smallest scale, times a fraction
    ],
    ids=["f32", "bf16", "large mxfp4", "small mxfp4", "large q8_0", "small iq2_xxs"],
)
def test_values_outside_f16_in_the_weights(type, block, path):
    require_path(path)
    weights = lab.Weights(type, np.tile(np.frombuffer(block, np.uint8), (4, 1)))
    try:
        d = lab.matmul(weights, np.ones((8, weights.k)), path)
    except (lab.UnsupportedError, lab.WrongResultError) as refusal:
        assert path not in ("scalar", "matvec") and "f16" in str(refusal)
    else:
        np.testing.assert_allclose(d, weights.decode()[0].sum(), rtol=0.1 if type == "iq2_xxs" else 1e-3)


def test_values_outside_f16_in_its_sums():
    """One token is lost, among sound ones and a NaN."""
    b = np.ones((30, 66))
    b[0, 3], b[17] = np.nan, 7e-5
    with pytest.raises(lab.UnsupportedError, match=r"token 17 meets values outside the range .* accumulate in f32"):
        lab.matmul(f32_weights(np.full((32, 66), 7e-5)), b, "scalar", accumulate="f16")


def test_values_outside_f16_beside_one_that_meets_no_weight():
    weights, b = f32_weights(np.tile(np.arange(66) > 0, (32, 1))), np.full((8, 66), 1e-9)
    b[:, 0] = 1
    with pytest.raises(lab.UnsupportedError, match="use path matvec"):
        lab.matmul(weights, b, "scalar")
    np.testing.assert_allclose(lab.matmul(weights, b, "matvec"), 65e-9, rtol=1e-5)


def hard_products():
    a, b = np.random.default_rng(0).normal(0, 0.05, (70, 256)), random_activations(5, 256).astype(float)
    no_column, faint_token, few_rows = a.copy(), b.copy(), np.zeros_like(a)
    no_column[:, 0] = 0
    faint_token[3] *= 1e-9
    faint_token[3, 0] = 1
    few_rows[2] = no_column[2]
    faint_column = a * np.where(np.arange(256) == 7, 1e-7, 1)
    yield from [(no_column, faint_token), (few_rows, faint_token), (faint_column, np.eye(256)[5:10])]
    yield from [(a * 1e-39, b * 1e30), (a * 1e-30, b * 1e-30), (a, b * 1e-44), (a * 1e-3, b * 1e-36)]


@each_path
def test_each_token_is_right_or_refused(path):
    require_path(path)
    refused = 0
    for a, b in hard_products():
        expected = b @ (weights := f32_weights(a)).decode().astype(float).T
        try:
            errors = np.linalg.norm(lab.matmul(weights, b, path) - expected, axis=1)
        except (lab.UnsupportedError, lab.WrongResultError):
            refused += 1
        else:
            assert (errors <= 0.01 * np.linalg.norm(expected, axis=1)).all()
    assert path != "matvec" or refused <= 4  # it rounds nothing, and so gets the first three right


@pytest.mark.parametrize("size", [8, 16, 32, 64, 128])
def test_tile_and_subgroup_disagree(size):  # 25734, 28637
    for card in (CARDS[3], CARDS[6]):
        card = dataclasses.replace(card, subgroup_size=size, min_subgroup_size=8, shared_bytes=16384, lanes=None)
        assert available_paths(card) == ["coopmat", "scalar", "matvec"]
        for type in TYPES:
            for n in (1, 8, 33, 129):
                for path in ["coopmat", "scalar", *["matvec"] * (n <= 8)]:
                    require_sound(make_plan(Problem(type, 4100, n, 1024), variant("after", path), card), card)


def test_missing_device_feature(monkeypatch):  # 16796
    whole, weights = default_session().facts, lab.Weights.random("q4_0", 40, 256)
    b = random_activations(20, 256)

    def without(feature=None, **limits):
        facts = dataclasses.replace(whole, features=tuple(set(whole.features) - {feature}), **limits)
        monkeypatch.setattr(default_session(), "_facts", facts)

    without("shaderFloat16")
    assert lab.paths() == ["scalar", "matvec"]
    np.testing.assert_allclose(lab.matmul(weights, b), b @ weights.decode().T, atol=2e-3)
    with pytest.raises(lab.UnsupportedError, match="no f16 arithmetic"):
        lab.matmul(weights, b, accumulate="f16")

    without("storageBuffer8BitAccess")
    with pytest.raises(lab.UnsupportedError, match="lacks storageBuffer8BitAccess"):
        lab.matmul(weights, b)

"""`fragment` double-buffered, phased, with a tail, and with A decoded by a pass of its own. None may change a bit."""

import dataclasses
import functools

import pytest
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, require_path, variant

import lab
from lab.kernels.paths.fragment_config import double_buffered, matrix_widths, phased
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.run.operands import Operands
from lab.run.progress import Progress
from lab.spec import Experts, Precision, Problem, Tile, Variant
from lab.tools.check.running import edge_cases
from lab.tools.check.validated import run_validated
from lab.tools.tuner.search import candidates


def usual_config(session, problem, **changes):
    require_path("fragment")
    planned = make_plan(problem, variant("after", "fragment", split_k=1), session.facts).config
    return dataclasses.replace(planned, **changes)


def planner_takes(form, type, n, card):
    return getattr(make_plan(Problem(type, 4096, n, 14336), FASTEST, card).config, form)


def require_the_same_bits(session, problem, usual, other):
    plans = [make_plan(problem, Variant("", config), session.facts) for config in (usual, other)]
    assert plans[0].matmul.kernel != plans[1].matmul.kernel
    assert judge_plan(session.device, plans[1]).error is None
    with Operands.random(problem).launcher(session.device, plans) as launcher:
        assert launcher.product(plans[0]).tobytes() == launcher.product(plans[1]).tobytes()


@pytest.mark.parametrize("spans", [1, 2, 3, 6])
@pytest.mark.parametrize(("depth", "converts_b"), [(256, True), (128, True), (128, False), (64, False)])
def test_either_set_of_registers_can_hold_the_last_span(session, spans, depth, converts_b):
    problem = Problem("q4_K", 70, 40, 256 * spans)
    usual = usual_config(session, problem, width=16, depth=depth, converts_b=converts_b)
    require_the_same_bits(session, problem, usual, double_buffered(usual))


@pytest.mark.parametrize("sharing", [{"splits": 2}, {"streams": 7}], ids=["splits", "stream-K"])
def test_double_buffering_a_part_of_k_that_ends_in_a_tail(session, sharing):
    problem = Problem("q4_0", 70, 40, 1312)
    usual = usual_config(session, problem, **sharing)
    require_the_same_bits(session, problem, usual, double_buffered(usual))


@pytest.mark.parametrize(
    ("problem", "changes", "realigned"),
    [
        (Problem("q5_K", 70, 40, 256), {"depth": 128, "converts_b": True}, False),
        (Problem("q4_0", 70, 40, 1312), {"depth": 64, "streams": 7}, False),
        (Problem("q8_0", 70, 40, 768), {"depth": 128, "converts_b": True}, True),
        (Problem("q6_K", 70, 40, 1280), {"depth": 128, "converts_b": False, "streams": 7}, True),
        (Problem("q6_K", 70, 60, 768), {"depth": 64, "converts_b": True, "width": 56, "matrix_n": 8}, True),
    ],
    ids=["one span", "four stages and a tail of K", "realigned", "an early header", "too wide for an early header"],
)
def test_phasing(session, problem, changes, realigned):
    usual = usual_config(session, problem, **{"width": 16, "matrices_m": 1, "b_ahead": 0, "tail": 0} | changes)
    usual = dataclasses.replace(usual, realigned=False)
    require_the_same_bits(session, problem, usual, dataclasses.replace(phased(usual), realigned=realigned))


@pytest.mark.parametrize(
    "problem",
    [Problem("q6_K", 70, 40, 768), Problem("q4_1", 37, 9, 800, 96, 864), Problem("iq3_s", 5, 33, 256)],
    ids=["whole spans", "a minimum, a tail, an offset and a stride", "a codebook"],
)
def test_decoding_a_first(session, problem):
    usual = usual_config(session, problem, converts_b=False, splits=2)
    require_the_same_bits(session, problem, usual, dataclasses.replace(usual, halves_a=True))


@pytest.mark.parametrize(
    ("problem", "change"),
    [
        (Problem("q6_K", 4096, 64, 4096), {"halves_a": True, "converts_b": True}),
        (Problem("f16", 4096, 64, 4096), {"halves_a": True}),
        (Problem("q6_K", 4096, 64, 4096, experts=Experts(8, 2)), {"halves_a": True, "converts_b": False}),
        (Problem("q4_K", 4096, 64, 4096), {"double_buffered": True, "steered": False}),
        (Problem("q4_K", 4096, 64, 4096), {"phased": True, "steered": True, "load_ahead": 8}),
        (Problem("q4_K", 4096, 32, 4096), {"phased": True, "steered": True, "load_ahead": 16, "depth": 256}),
        (Problem("q4_K", 4096, 1, 4096), {"double_buffered": True, "load_ahead": 8}),
    ],
)
def test_a_stored_config_that_mixes_forms_wrongly_is_refused(problem, change):
    config = dataclasses.replace(make_plan(problem, FASTEST, HOPPER).config, **change)
    with pytest.raises(lab.UnsupportedError, match="fragment cannot run"):
        make_plan(problem, Variant("", config), HOPPER)


def test_a_decoded_a_that_32_bits_cannot_count_is_refused():
    config = make_plan(Problem("q6_K", 4096, 2048, 14336), FASTEST, HOPPER).config
    with pytest.raises(lab.UnsupportedError, match="scratch needs"):
        make_plan(Problem("q6_K", 2**17, 2048, 2**14), Variant("", config), HOPPER)


@pytest.mark.slow
def test_they_are_clean_under_validation(session):
    require_path("fragment")
    labels = {"q4_0": ("double-buffered", "decoded first"), "q6_K": ("realigned",), "q8_0": ("realigned",)}
    edges = edge_cases(list(labels), ["fragment"], session.facts)
    cases = [case for case in edges if case.variant.label in labels[case.plan.problem.type]]
    done = run_validated(session, cases, Progress())
    assert len(done.outcomes) == 4 and done.caught and not done.messages
    assert not any(one.judgement.error for one in done.outcomes)


def test_the_planner_double_buffers_only_where_that_was_seen_to_gain():
    is_taken = functools.partial(planner_takes, "double_buffered")
    assert is_taken("q4_K", 32, NVIDIAS_HOPPER) and is_taken("q4_K", 128, NVIDIAS_HOPPER)
    assert not (is_taken("q6_K", 32, NVIDIAS_HOPPER) or is_taken("q4_K", 2048, NVIDIAS_HOPPER))
    assert not is_taken("q4_K", 32, HOPPER)


@pytest.mark.parametrize("depth", [64, 128, 256])
def test_phasing_leaves_the_users_tile_as_it_is(depth):
    way = variant("after", "fragment", tile=(tile := Tile(256, 32, depth)))
    assert make_plan(Problem("q8_0", 4096, 32, 14336), way, NVIDIAS_HOPPER).tiling.tile == tile


def test_the_planner_phases_only_where_that_was_seen_to_gain():
    is_taken = functools.partial(planner_takes, "phased")
    assert is_taken("q8_0", 128, NVIDIAS_HOPPER) and is_taken("q6_K", 64, NVIDIAS_HOPPER)
    assert not (is_taken("q4_K", 64, NVIDIAS_HOPPER) or is_taken("q6_K", 2048, NVIDIAS_HOPPER))
    assert not is_taken("q8_0", 128, HOPPER)


@pytest.mark.parametrize(
    ("type", "m", "n", "wanted"),
    [("q6_K", 4096, 2048, True), ("q6_K", 4096, 512, False), ("q4_K", 4096, 2048, False), ("q6_K", 16384, 2048, False)],
    ids=["a dear type", "too few tokens", "a cheap type", "too large a scratch"],
)
def test_when_the_planner_decodes_first(type, m, n, wanted):
    assert make_plan(Problem(type, m, n, 14336), FASTEST, HOPPER).config.halves_a == wanted


@pytest.mark.parametrize(("n", "form"), [(32, "double_buffered"), (32, "phased"), (2048, "halves_a")])
def test_the_tuner_tries_each_on_a_type_that_the_planner_does_not(n, form):
    planned = make_plan(Problem("iq2_xxs", 4096, n, 14336), FASTEST, HOPPER)
    assert not getattr(planned.config, form)
    assert any(getattr(plan.config, form, False) for plan in candidates(planned, Precision(), HOPPER))


@pytest.mark.parametrize("sharing", [{"splits": 2}, {"streams": 7}], ids=["splits", "stream-K"])
def test_a_tail_of_the_tile(session, sharing):
    problem, widths = Problem("q4_K", 70, 53, 1280), matrix_widths(session.facts)
    usual = usual_config(session, problem, width=widths[0] + widths[-1], matrix_n=widths[-1], b_ahead=1, **sharing)
    require_the_same_bits(session, problem, usual, dataclasses.replace(usual, matrix_n=widths[0], tail=widths[-1]))


def test_a_last_turn_of_quads(session):
    problem, subgroups = Problem("q4_K", 70, 53, 1280), 128 // session.facts.subgroup_size
    shape = {"subgroups": subgroups, "matrices_m": 1, "width": 40, "matrix_n": 8, "depth": 64, "converts_b": True}
    usual = usual_config(session, problem, **shape)
    plan = make_plan(problem, Variant("", double_buffered(usual)), session.facts)
    if (session.facts.nvidia or session.facts.lavapipe) and session.facts.subgroup_size in (8, 32):
        assert "QUAD_TURN" in dict(plan.matmul.kernel.shader.defines)
    require_the_same_bits(session, problem, usual, plan.config)

"""The cost model's choices, on described devices."""

import dataclasses
import itertools

import pytest
from support import FASTEST, HOPPER, MINIMAL, variant

from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.spec.precision import Precision
from lab.spec.problem import Problem
from lab.spec.variant import Tile, TileConfig


def plan(type, m, n, k, facts=HOPPER, way=FASTEST):
    return make_plan(Problem(type, m, n, k), way, facts)


def test_auto_takes_more_passes_as_the_tokens_grow():
    passes = [[step.name for step in plan("q4_K", 4096, n, 14336).passes] for n in (2, 8, 32, 512)]
    assert passes == [["matmul"], ["matmul"], ["matmul", "reduce"], ["convert", "matmul", "reduce"]]


def test_auto_is_matvec_for_one_token_on_a_small_or_unquantised_matrix():
    plans = plan("q4_K", 512, 1, 3584), plan("f16", 4096, 1, 14336)
    assert [one.matmul.kernel.shader.file for one in plans] == ["matvec_spans.comp", "matvec.comp"]


@pytest.mark.parametrize(
    "way",
    [
        variant("after", "auto"),
        variant("after", "auto", precision=Precision("f16")),
        dataclasses.replace(FASTEST, config=TileConfig(tile=Tile(128, 128, 64))),
    ],
    ids=["a variant", "a variant with f16 sums", "a tile"],
)
def test_auto_stays_on_the_tiled_paths_when_asked_for_what_only_they_have(way):
    assert [plan("q4_K", 4096, n, 4096, way=way).path for n in (8, 129)] == ["matvec", "coopmat2"]


def test_without_a_layout_auto_falls_back():
    assert plan("q4_K", 4096, 129, 4096, dataclasses.replace(HOPPER, lanes=None)).path == "coopmat2"
    assert plan("q4_K", 4096, 129, 4096, MINIMAL).path == "scalar"


@pytest.mark.parametrize(("type", "n"), list(itertools.product(["q4_K", "iq2_xxs"], [64, 128, 256, 512])))
def test_one_more_token_opens_no_new_wave(type, n):
    at, beyond = (plan(type, 4096, size, 14336) for size in (n, n + 1))
    assert beyond.tiling.wasted_columns < 0.13 * n
    assert at.path == beyond.path == "fragment"
    assert PATHS["fragment"].cost(beyond.problem, HOPPER) < 1.12 * PATHS["fragment"].cost(at.problem, HOPPER)


@pytest.mark.parametrize("cores", [20, 46, 84, 132])
def test_k_is_split_until_the_card_is_full_and_no_further(cores):
    card = dataclasses.replace(HOPPER, cores=cores)
    assert plan("q4_K", 1024, 32, 14336, card).tiling.waves > 0.7
    assert plan("q4_K", 32768, 2048, 4096, card).tiling.splits == 1


def test_f32_is_rounded_first_only_when_many_tiles_read_it():
    assert [plan("f32", 4096, n, 14336).config.halves_a for n in (129, 4096)] == [False, True]

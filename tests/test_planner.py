"""Plans for devices that are described, not present."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import HOPPER, MINIMAL, TILED_PATHS, variant

from lab import InputError, UnsupportedError
from lab.gpu.compiler import compile_shader
from lab.kernels.planner import acting_switches, available_paths, make_plan
from lab.quants.types import TYPES
from lab.spec.problem import Problem
from lab.spec.switches import PRESETS, name_switches, parse_switches
from lab.spec.variant import Tile

IQ_TYPES = [name for name in TYPES if name.startswith(("iq2", "iq3"))]


def tiling(n, name, path="coopmat2", m=16384):
    return make_plan(Problem("q4_K", m, n, 3072), variant(name, path), HOPPER).tiling


@pytest.mark.parametrize("path", TILED_PATHS)
def test_what_each_switch_does_to_the_129th_token(path):
    before, padded, after = (tiling(129, name, path) for name in ("before", "before+pad_n", "after"))
    rows = 16384 // before.tile.m
    assert before.tile == padded.tile == after.tile
    assert (before.full, before.narrow, before.clamped, before.padded_n, before.wasted_columns) == (
        rows,
        0,
        rows,
        129,
        127,
    )
    assert (padded.full, padded.narrow, padded.clamped, padded.padded_n) == (2 * rows, 0, 0, 256)
    assert (after.full, after.narrow, after.clamped, after.last_width, after.wasted_columns) == (rows, rows, 0, 32, 31)


@pytest.mark.parametrize(("n", "width"), [(160, 32), (161, 64), (192, 64), (193, 128), (256, 128), (257, 32)])
def test_the_last_column_is_the_narrowest_that_holds_it(n, width):
    assert tiling(n, "after").last_width == width


@pytest.mark.parametrize(
    ("n", "by_n", "by_divisibility"), [(32, 32, 32), (64, 64, 64), (65, 128, 32), (192, 128, 64), (512, 256, 256)]
)
def test_the_two_rules_for_the_tile(n, by_n, by_divisibility):
    assert (tiling(n, "before").tile.n, tiling(n, "before-tile_by_n").tile.n) == (by_n, by_divisibility)


def test_k_is_split_only_when_the_card_is_not_full():
    assert [tiling(128, "after", m=m).splits for m in (1024, 4096, 16384)] == [6, 2, 1]


@pytest.mark.parametrize(
    ("type", "n", "path", "acting"),
    [
        ("q4_K", 129, "coopmat2", ["tile_by_n", "pad_n", "narrow_tiles"]),
        ("iq2_s", 128, "coopmat", ["pair_decode"]),
        ("f32", 1, "auto", ["paired_loads"]),
        ("q4_K", 1, "auto", []),
    ],
)
def test_only_switches_that_change_the_plan_count_as_acting(type, n, path, acting):
    after = variant("after", path)
    assert acting_switches(make_plan(Problem(type, 4096, n, 1024), after, HOPPER), after, HOPPER) == acting


def test_auto_takes_the_best_path_that_the_device_has():
    def path(n, facts):
        return make_plan(Problem("q4_0", 256, n, 256), variant("after", "auto"), facts).path

    assert [path(8, HOPPER), path(9, HOPPER), path(9, MINIMAL)] == ["matvec", "coopmat2", "scalar"]


@given(
    facts=st.sampled_from([HOPPER, MINIMAL]),
    type=st.sampled_from(list(TYPES)),
    m=st.integers(1, 40_000),
    n=st.integers(1, 3000),
    blocks=st.integers(1, 64),
    data=st.data(),
)
def test_both_sides_cover_d_with_the_same_tiles_within_the_limits(facts, type, m, n, blocks, data):
    problem = Problem(type, m, n, blocks * TYPES[type].block_size)
    path = data.draw(st.sampled_from([path for path in available_paths(facts) if path in TILED_PATHS]))
    before, after = (make_plan(problem, variant(name, path), facts) for name in PRESETS)
    assert (before.tiling.tile, before.tiling.splits) == (after.tiling.tile, after.tiling.splits)
    for plan in (before, after):
        tiles, (across, down) = plan.tiling, plan.passes[1].groups
        assert (tiles.rows - 1) * tiles.tile.m < m <= tiles.rows * tiles.tile.m
        assert (tiles.columns - 1) * tiles.tile.n < n <= (tiles.columns - 1) * tiles.tile.n + tiles.last_width
        assert min(tiles.full, tiles.narrow, tiles.clamped) >= 0
        assert across * down >= tiles.rows * tiles.columns * tiles.splits
        for step in plan.passes:
            assert max(step.groups) <= facts.max_groups
            assert dict(step.kernel.constants)["THREADS"] <= facts.max_threads


@given(st.sets(st.sampled_from(sorted(PRESETS["after"]))), st.sampled_from(list(PRESETS)))
def test_any_set_of_switches_has_a_name(chosen, preset):
    assert parse_switches(name_switches(chosen, preset)) == chosen


def test_narrow_tiles_need_padding():
    with pytest.raises(InputError, match="narrow_tiles needs pad_n"):
        variant("before+narrow_tiles", "auto")


@pytest.mark.parametrize(
    ("tile", "reason"), [((100, 128, 64), "multiple of"), ((128, 128, 48), "power of two"), ((512, 512, 64), "sums")]
)
def test_an_impossible_tile_is_refused_with_the_rule(tile, reason):
    with pytest.raises(UnsupportedError, match=reason):
        make_plan(Problem("f16", 512, 512, 512), variant("after", "coopmat2", tile=Tile(*tile)), HOPPER)


def spirv(type, n, name, path, facts=HOPPER):
    plan = make_plan(Problem(type, 4096, n, 1024), variant(name, path), facts)
    return compile_shader(next(step for step in plan.passes if step.name == "matmul").kernel.shader)


@pytest.mark.parametrize("type", TYPES)
def test_coopmat2_compiles_and_pair_decode_changes_only_the_iq_types(type):
    assert (spirv(type, 512, "before", "coopmat2") != spirv(type, 512, "after", "coopmat2")) == (type in IQ_TYPES)


@pytest.mark.parametrize("path", ["scalar", "matvec"])
@pytest.mark.parametrize("type", TYPES)
def test_the_plain_paths_need_no_f16_arithmetic(type, path):
    capability_float16 = struct.pack("<II", 2 << 16 | 17, 9)
    assert capability_float16 in spirv(type, 512, "after", "coopmat2")
    assert capability_float16 not in spirv(type, 8, "before", path, MINIMAL)

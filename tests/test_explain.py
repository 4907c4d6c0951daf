from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import edited, planned

import lab
from lab.analysis.explanation import tile_regions, waves_of
from lab.analysis.published import PUBLISHED
from lab.views.exhibits import change


def test_the_foot_of_the_recorded_cliff():
    explanation = lab.explain(lab.recorded("cliffs"), label="before", n=129)
    for fact in (
        "2 columns of 64×128×128 tiles",
        "holds 1 token in 128 places, so 50% of all the arithmetic is padding",
        "256 tiles over the edge of B must check bounds",
        "512 workgroups on 132 cores make 4 waves, with 116 of the cores busy in the last",
        "The limit here is arithmetic",
        "Cause: new column of tiles",
    ):
        assert fact in str(explanation)
    matmul = explanation.to_frame().set_index("pass").loc["matmul"]
    assert matmul.registers > 100 and matmul.shared_bytes > 1000 and matmul.workgroups == 512
    figures = [block for block in explanation._exhibit().blocks if isinstance(block, dict)]
    assert [trace["name"] for trace in figures[0]["data"]] == ["full", "clamped", "padding"]
    assert [trace["y"] for trace in figures[1]["data"]] == [[132, 132, 132, 116], [0, 0, 0, 16]]
    assert len(figures) == 4


def test_a_point_can_be_measured_to_be_explained():
    explanation = lab.explain(type="q4_K", m=64, k=256, n=129, variant=["before", "after"])
    before, after = str(explanation).split("\n\n")
    assert "check bounds" in before and "runs narrow" in after
    assert explanation.to_frame().time_us.gt(0).all()


@settings(max_examples=150)
@given(
    st.integers(1, 700), st.integers(9, 700), st.sampled_from(["bare", "before", "before+pad_n", "after"]), st.data()
)
def test_the_tile_map_has_the_plans_counts_and_covers_d(results, m, n, name, data):
    path = data.draw(st.sampled_from(["coopmat2", "coopmat", "scalar", "fragment"]))
    point = planned(results, n, name, m=m, k=512, path=path, split_k=1)
    tiling, regions = point.plan.tiling, tile_regions(point)
    tile_m, tile_n, _ = tiling.tile
    for kind in ("full", "narrow", "clamped"):
        tiles = sum(len(r.rows) // tile_m * -(-len(r.tokens) // tile_n) for r in regions if r.kind == kind)
        assert tiles == getattr(tiling, kind)
    inside = [
        len(range(m)[r.rows.start : r.rows.stop]) * len(range(n)[r.tokens.start : r.tokens.stop]) for r in regions
    ]
    assert sum(inside) == m * n


def test_where_the_cores_are_unknown_so_are_the_waves(results):
    point = edited(results, device=replace(results._records[0].device, cores=None))
    assert waves_of(point) is None
    assert "the waves are not known" in "".join(map(str, lab.explain(lab.Results([point]))._exhibit().blocks))


@pytest.mark.parametrize(
    ("recording", "point", "fact"),
    [
        ("race", {"label": "ggml", "type": "q4_K", "n": 129}, "plans for itself"),
        ("race", {"label": "auto", "type": "q4_K", "n": 1}, "The limit here is memory"),
        (
            "race",
            {"label": "auto", "type": "q4_K", "n": 2},
            "one pass does everything. The tile uses 2 of the 8 places",
        ),
        ("race", {"label": "auto", "type": "q4_K", "n": 129}, "on fragment"),
        ("cliffs-scalar", {"label": "after", "n": 129}, "runs narrow, 32 wide"),
    ],
)
def test_every_kind_of_record_is_explained(recording, point, fact):
    assert fact in str(lab.explain(lab.recorded(recording), **point))


def test_a_wrong_result_is_explained_as_wrong(results):
    assert "has no time: NaN" in str(lab.explain(lab.Results([edited(results, samples_us=(), error="NaN")])))


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("pair_decode", {"on": "signed_pair(", "off": "unpack8(word)"}),
        ("pad_n", {"switch": "<= b_rows", "off": "multiply_edge", "on": "multiply_full"}),
        ("narrow_tiles", {"switch": "narrow_width < BN", "on": "multiply_quarter", "off": "multiply_full"}),
        ("paired_loads", {"on": "Pairs(", "off": "four_singles("}),
    ],
)
def test_a_change_marks_the_lines_that_differ(name, marked):
    assert name in PUBLISHED and all(len(one.lines()) == len(one.marks) for one in change._EXCERPTS[name])
    lines = str(lab.explain(name)).splitlines()
    assert all(any(line.startswith(mark) and text in line for line in lines) for mark, text in marked.items())


@pytest.mark.parametrize(
    ("arguments", "point", "cause"),
    [
        (["pad"], {}, "did you mean pad_n"),
        ([], {}, "explain takes results"),
        ([], {"n": 9}, "lacks type, m, k"),
        ([], {"type": "q4_K", "m": 32, "k": 256, "n": "1-99"}, "that is 99 points"),
        ([], {"type": "q4_K", "m": 32, "k": 256, "n": 1, "varient": "after"}, "did you mean variant"),
    ],
)
def test_bad_input_is_named(arguments, point, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.explain(*arguments, **point)

import itertools

import numpy as np
import pytest
from support import planned

import lab
from lab.tools.requests import make_request
from lab.views.plots import style, work
from lab.views.plots.facets import measured_facets

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
DEFICIENCIES = {
    "none": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TOGETHER = [
    ["ggml", "ggml cuda", "before", "after", "auto"],
    ["ggml", "ggml cuda", "auto", "untuned"],
    ["bare", "before", "before+pair_decode", "before+pair_decode+pad_n", "before+pair_decode+pad_n+narrow_tiles"],
    ["before", "before+pad_n+narrow_tiles", "auto"],
    ["before", "before+paired_loads"],
    ["original", "edited"],
]


def lab_colour(colour, deficiency):
    rgb = np.array([int(colour[at : at + 2], 16) for at in (1, 3, 5)]) / 255
    seen = np.clip(np.asarray(deficiency) @ np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92), 0, 1)
    x, y, z = np.cbrt([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]] @ seen + 1e-3)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("deficiency", DEFICIENCIES)
@pytest.mark.parametrize("page", ["#FFFFFF", "#111111"])
def test_variants_that_share_a_figure_differ_from_each_other_and_from_the_page(page, deficiency):
    for colours in (*(style.colours_of(labels).values() for labels in TOGETHER), work._TILE_COLOURS.values()):
        colours = [style.ON_DARK.get(colour, colour) for colour in colours] if page != "#FFFFFF" else colours
        for pair in itertools.combinations([page, *colours], 2):
            first, second = (lab_colour(colour, DEFICIENCIES[deficiency]) for colour in pair)
            assert np.linalg.norm(first - second) > 15, pair


def test_a_variant_has_one_colour_whatever_it_is_drawn_with():
    assert [*style.colours_of(["original", "edited"]).values()] == [*style.colours_of(["before", "after"]).values()]
    for label in {*itertools.chain(*TOGETHER), "my patch"} - {"original", "edited"}:
        assert len({style.colours_of([*others, label])[label] for others in ([], ["before"], ["auto", "after"])}) == 1
    crowd = ["before+pad_n", "bare+pad_n", "one", "two", "three"]
    assert len(set(style.colours_of(crowd).values())) == len(crowd)


@pytest.mark.parametrize(("y", "column", "title"), [("time", "time_us", "time (µs)"), ("gbps", "gbps", "GB/s")])
def test_the_axis_can_show_time_or_bandwidth(results, y, column, title):
    figure = results.select(label="after").plot(y=y)
    assert list(figure.data[-1].y) == list(results.select(label="after").to_frame()[column])
    assert figure.layout.yaxis.title.text == title


def test_a_heat_map_has_m_against_n_and_leaves_a_gap_empty(results):
    points = [planned(results, n, time_us=m + n, m=m) for m in (512, 64) for n in (9, 200, 30) if (m, n) != (64, 30)]
    (trace,) = lab.Results(points).plot("heatmap", y="time").data
    assert (trace.x, trace.y) == (("9", "30", "200"), ("64", "512"))
    assert [list(row) for row in trace.z] == [[73, None, 264], [521, 542, 712]]


def test_types_stand_side_by_side_at_each_n(results):
    points = [planned(results, n, time_us=n + len(type), type=type) for type in ("f16", "iq2_xxs") for n in (1, 64)]
    figure = lab.Results(points).plot("types", y="time")
    assert [(trace.x, trace.y) for trace in figure.data] == [(("f16", "iq2_xxs"), (n + 3, n + 7)) for n in (1, 64)]


def test_an_ablation_shows_each_steps_own_gain(results):
    steps = {"bare": 120, "before": 100, "before+pad_n": 50, "before+pad_n+narrow_tiles": 40}
    figure = lab.Results(planned(results, 129, name, us) for name, us in steps.items()).plot("ablation")
    gains = {trace.x[0]: trace.y[0] for trace in figure.data if trace.type == "scatter"}
    assert gains == {"before": 1.2, "+pad_n": 2, "+narrow_tiles": 1.25}


@pytest.mark.parametrize(
    ("type", "n", "last"),
    [
        ("q4_K", 129, "before+pad_n+narrow_tiles"),
        ("iq3_s", 129, "before+pair_decode+pad_n+narrow_tiles"),
        ("f32", 4, "before+paired_loads"),
    ],
)
def test_an_ablation_adds_only_switches_that_can_act(type, n, last):
    variants = make_request(type=type, m=64, k=256, n=n, variant="ablation").variants
    assert variants[-1].label == last
    assert all(len(b.switches - a.switches) == 1 for a, b in itertools.pairwise(variants))


def test_a_point_lies_under_its_roofline():
    roof, points = lab.recorded("cliffs").select(label="before").plot("roofline").data
    assert all(y < np.interp(x, roof.x, roof.y) for x, y in zip(points.x, points.y, strict=True))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"view": "heat map"}, "did you mean heatmap"),
        ({"y": "ms"}, "tflops, time, gbps"),
        ({"view": "types"}, "keep to"),
    ],
)
def test_a_view_that_cannot_be_drawn_says_why(arguments, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.recorded("cliffs").plot(**arguments)


def test_the_recorded_race_has_cuda_on_the_same_axes_as_the_rest():
    (facet,) = measured_facets(lab.recorded("race", every_side=True).select(type="q4_K")._records, live=False)
    assert set(facet.curves) == {"ggml", "ggml cuda", "auto", "untuned"}

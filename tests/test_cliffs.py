import dataclasses

import numpy as np
import pytest
from support import planned

import lab
from lab.analysis.causes import causes_of_step
from lab.api.session import default_session
from lab.run.progress import Progress
from lab.tools import refine
from lab.tools.requests import make_request
from lab.views.exhibits.cliffs import cliffs_block
from lab.views.plots.facets import measured_facets


def causes(frame, label):
    return {(row.n, row.next_n): row.cause.split(", ") for row in frame[frame.label == label].itertuples()}


def test_the_recorded_cliffs_are_found_and_explained():
    frame = lab.recorded("cliffs").cliffs()
    before, after = causes(frame, "before"), causes(frame, "after")
    assert before[128, 129] == before[256, 257] == ["new column of tiles", "new wave", "bounds checks"]
    assert after[128, 129] == after[256, 257] == ["new column of tiles", "new wave"]
    assert before[8, 9] == ["change of path"]
    assert before[127, 128] == ["bounds checks"] and (127, 128) not in after
    assert after[192, 200] == ["change of tile"]
    assert not [step for step in before if 129 <= step[0] < 255]
    foot = frame[(frame.label == "before") & (frame.n == 128)].iloc[0]
    assert foot.change == pytest.approx(foot.next_us / foot.time_us - 1) and foot.change > 0.5
    assert "columns of tiles go from 1 to 2, and 127 of the last one's 128 tokens are padding" in foot.detail


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("ns", [range(1, 17), range(9, 400, 8), [2**power for power in range(12)]], ids=str)
@pytest.mark.parametrize("curve", [lambda n: 20 + n, lambda n: 3 * n, lambda n: (100**2 + n * n) ** 0.5])
def test_a_smooth_curve_with_noise_has_no_cliff(results, curve, ns, noise):
    """The plans do change along n, so only the times can tell. Each point has noise that all its samples share."""
    points = [planned(results, n) for n in ns]
    for rng in map(np.random.default_rng, range(5)):
        noisy = [
            dataclasses.replace(
                point, samples_us=tuple((curve(n) * np.exp(noise * (shared + rng.normal(size=8)))).tolist())
            )
            for n, point, shared in zip(ns, points, rng.normal(size=len(ns)), strict=True)
        ]
        assert lab.Results(noisy).cliffs().empty


def test_a_step_between_equal_plans_is_unexplained(results):
    frame = lab.Results(planned(results, n, time_us=100 + 40 * (n > 150)) for n in range(140, 160)).cliffs()
    assert frame[["n", "next_n", "cause", "detail"]].values.tolist() == [
        [150, 151, "unexplained", "the plans do not differ"]
    ]


def on_card(results, id, times):
    records = [planned(results, n, time_us=us) for n, us in times.items()]
    return [dataclasses.replace(r, device=dataclasses.replace(r.device, id=id)) for r in records]


def test_equal_cards_that_shared_a_curve_draw_one_and_no_step_is_judged_between_them(results):
    """The second card is slower, and has the middle. The first has a step of its own, and another under that middle."""
    outer = {n: 100 + 40 * (n > 135) + 60 * (n > 150) for n in (*range(130, 142), *range(151, 160))}
    records = on_card(results, "a", outer) + on_card(results, "b", dict.fromkeys(range(142, 151), 300))
    [facet] = measured_facets(records, live=False)
    [curve] = facet.curves.values()
    assert [point.x for point in curve] == list(range(130, 160)) and facet.origin.endswith("; 2 cards")
    assert [point.x for point in curve if "on card b" in point.details] == list(range(142, 151))
    assert lab.Results(records).cliffs()[["n", "next_n"]].values.tolist() == [[135, 136]]


@pytest.mark.parametrize(("id", "ns"), [("b", [2, 3]), ("", [3, 4])], ids=["a point in common", "an unknown card"])
def test_other_cards_are_drawn_apart(results, id, ns):
    records = on_card(results, "a", {1: 100, 2: 100}) + on_card(results, id, dict.fromkeys(ns, 100))
    assert ["cards" in facet.origin for facet in measured_facets(records, live=False)] == [False, False]


@pytest.mark.parametrize("name", ["race", "race-every-eighth", "integers"])
def test_a_recording_has_one_facet_for_a_type(name):
    records = lab.recorded(name)._records
    assert len(measured_facets(records, live=False)) == len({record.problem.type for record in records})


def test_a_rough_curve_shows_a_large_step_with_a_cause_and_admits_to_hiding_a_small_one(results):
    def rough(step):
        return lab.Results(
            planned(results, n, time_us=(100 + 5 * (n % 2)) * step ** (n > 128)) for n in range(112, 145)
        )

    assert list(causes(rough(1.45).cliffs(), "before")) == [(128, 129)]
    assert rough(1.1).cliffs().empty
    assert "cannot tell from its trend and noise. The plan does change" in str(lab.explain(rough(1.1), n=129))
    assert "would hide a step of under 21%" in cliffs_block(rough(1.1)._records)


def test_growth_over_a_wide_gap_is_not_put_down_to_noise(results):
    text = str(lab.explain(lab.Results(planned(results, n, time_us=n) for n in (64, 256, 1024)), n=256))
    assert "+300% in time, over too wide a gap to tell a cliff from growth. The plan does change" in text


def test_one_slow_point_is_no_cliff(results):
    assert lab.Results(planned(results, n, time_us=100 + 80 * (n == 150)) for n in range(140, 160)).cliffs().empty


@pytest.mark.parametrize(
    ("n", "settings", "expected"),
    [
        (8, {}, ["change of path"]),
        (64, {"name": "after"}, ["change of tile"]),
        (160, {"name": "after"}, ["change of tile"]),
        (128, {"name": "after", "m": 1024, "k": 1024}, ["new column of tiles"]),
        (128, {"name": "after", "m": 1024}, ["new column of tiles", "change of split"]),
        (128, {"name": "after", "m": 8192}, ["new column of tiles", "new wave"]),
        (128, {"m": 1024, "k": 1024}, ["new column of tiles", "bounds checks"]),
        (140, {}, ["unexplained"]),
        (127, {}, ["unexplained"]),  # losing its bounds checks cannot make it slower
    ],
)
def test_the_cause_comes_from_the_two_plans(results, n, settings, expected):
    sides = (planned(results, one, **settings) for one in (n, n + 1))
    assert [cause.name for cause in causes_of_step(*sides, slower=True)] == expected


def test_refining_closes_in_on_each_cliff(results, monkeypatch):
    def staircase(session, request, progress, log, pool):
        return [planned(results, p.n, "before+pad_n", 100 * -(-p.n // 128)) for p in request.problems]

    monkeypatch.setattr(refine, "run_sweep", staircase)
    request = make_request(type="q4_K", m=16384, k=3072, n="70-370:25", refine=True)
    refined = lab.Results(refine.sweep_and_refine(default_session(), request, Progress(), None))
    assert list(causes(refined.cliffs(), "before+pad_n")) == [(128, 129), (256, 257)]
    assert len(refined) <= 13 + 2 * 5


def test_a_cliff_is_marked_once_the_sweep_is_whole():

    recorded = lab.recorded("cliffs").select(label="before")._records
    marked = [(left.x, right.x) for _, left, right in measured_facets(recorded, live=False)[0].cliffs]
    assert {(8, 9), (128, 129), (256, 257)} <= set(marked) and (127, 128) not in marked
    assert measured_facets(recorded, live=True, planned=[r.problem for r in recorded])[0].cliffs == ()

from dataclasses import replace

import numpy as np
import pytest
from support import edited

import lab
from lab.spec.estimates import have_moved_apart, median_estimate, paired_speedup, verdict


def noisy(rng, count, scale=100.0):
    """Skewed, with outliers, as timings are."""
    return (scale * rng.lognormal(0, 0.1, count) * np.where(rng.random(count) < 0.05, 3, 1)).tolist()


@pytest.mark.parametrize(("count", "bounds"), [(8, (1, 8)), (20, (4, 17)), (100, (37, 64))])
def test_the_interval_is_the_tabulated_99_percent_one(count, bounds):
    assert median_estimate(range(1, count + 1))[1:] == bounds


@pytest.mark.parametrize("count", [8, 40])
def test_one_variant_against_itself_is_no_change_and_no_drift(count):
    rng = np.random.default_rng(0)
    pairs = [(noisy(rng, count), noisy(rng, count)) for _ in range(400)]
    assert sum(verdict(paired_speedup(*pair)) in ("faster", "slower") for pair in pairs) <= 20
    assert sum(have_moved_apart(*pair) for pair in pairs) <= 20


def test_a_real_gain_shows_through_noise():
    rng = np.random.default_rng(0)
    assert sum(verdict(paired_speedup(noisy(rng, 40), noisy(rng, 40, 80))) == "faster" for _ in range(100)) >= 95


def side(results, us, **fields):
    return lab.Results([edited(results, samples_us=(us,) * 8, drift=0.0, **fields)])


@pytest.mark.parametrize(("after_us", "expected"), [(80, "faster"), (99, "same"), (101.5, "same"), (104, "slower")])
def test_verdicts(results, after_us, expected):
    row = lab.compare(side(results, 100), side(results, after_us)).to_frame().iloc[0]
    assert (row.speedup, row.verdict) == (pytest.approx(100 / after_us), expected)


def test_different_methods_get_a_ratio_and_a_caution(results):
    cold = side(results, 200, method=replace(results._records[0].method, cache="cold"))
    row = lab.compare(side(results, 100), cold).to_frame().iloc[0]
    assert (row.speedup, row.verdict) == (0.5, None)
    assert "cache warm against cold" in row.caution


def test_a_wrong_side_gets_no_speedup(results):
    row = lab.compare(side(results, 100), lab.Results([edited(results, samples_us=(), error="NaN")])).to_frame().iloc[0]
    assert np.isnan(row.speedup)
    assert "is wrong" in row.caution


def test_before_is_the_baseline_whatever_the_order(results):
    frame = lab.compare(lab.Results(results._records[::-1])).to_frame()
    assert (set(frame.before), set(frame.after), set(frame.n)) == ({"before"}, {"after"}, {128, 129})


def test_nothing_to_compare(results):
    with pytest.raises(lab.InputError, match="needs two labels"):
        lab.compare(results.select(label="after"))
    with pytest.raises(lab.InputError, match="no case in common"):
        lab.compare(results.select(n=128), results.select(n=129))


def test_the_note_tells_what_the_labels_do_not(results):
    on_scalar = side(results, 100, variant=replace(results._records[0].variant, path="scalar"), pipelines=())
    later = side(results, 100, run="another", drifted=True)
    notes = [lab.compare(side(results, 100), other).to_frame().note[0] for other in (on_scalar, later)]
    assert notes == ["path auto → scalar", "one kernel on both sides; separate runs, with drift"]

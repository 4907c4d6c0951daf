"""Verdicts hold up under the noise between runs, and so does the gate."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from support import edited, read_text

import lab
from benchmarks import made_up_logs as made
from lab.cli import main

pytestmark = pytest.mark.filterwarnings("error::lab.LabWarning", "ignore:the reference point")
WITHIN, BETWEEN = 0.003, 0.02


def own_run(results, rng, name, times, within, label="auto"):
    first = results._records[0]
    return [
        edited(
            results,
            label=label,
            run=name,
            problem=dataclasses.replace(first.problem, n=n),
            samples_us=tuple(us * rng.lognormal(0, within, 8)),
            drift=0.0,
        )
        for n, us in enumerate(times, 1)
    ]


def simulate(results, rng, kind, runs, speedup, cases, within=WITHIN, between=BETWEEN, whole_run=False):
    """With `whole_run`, a run's noise is the same in all its cases."""

    def times(side):
        return np.full(cases, 100 / speedup**side) * rng.lognormal(0, between, 1 if whole_run else cases)

    def one(side, number):
        if kind == "separate runs":
            return lab.Results(own_run(results, rng, f"{side} {number}", times(side), within))
        if kind == "llama-bench":
            rates = 1e7 / times(side)[:, None] * rng.lognormal(0, within, (cases, 5))
            return read_text("".join(f"pp{n}\t{r.mean():.2f} ± {r.std(ddof=1):.2f}\n" for n, r in enumerate(rates, 1)))
        blocks = [enumerate(100 * us * rng.lognormal(0, within, cases), 1) for us in [times(side)] * 5]
        return read_text("".join(map(made.logger, blocks)) if kind == "logger" else made.console(blocks[0]))

    if kind == "one run":
        state = times(0)
        sides = [own_run(results, rng, "one", state / speedup**side, within, "ab"[side]) for side in (0, 1)]
        return lab.compare(lab.Results(sides[0] + sides[1]))
    return lab.compare(*([one(side, number) for number in range(count)] for side, count in enumerate(runs)))


WAYS = [("one run", None), ("logger", (1, 1)), ("test-backend-ops", (2, 2)), ("test-backend-ops", (3, 1))]
WAYS += [(kind, runs) for kind in ("separate runs", "llama-bench") for runs in ((1, 1), (2, 1), (2, 2), (3, 3))]


@pytest.mark.parametrize(("kind", "runs"), WAYS, ids=str)
def test_noise_is_seldom_called_a_change_and_a_real_one_is_found(results, kind, runs):
    rng = np.random.default_rng(0)

    def share(speedup, *verdicts, **options):
        return simulate(results, rng, kind, runs, speedup, 400, **options).to_frame().verdict.isin(verdicts).mean()

    assert share(1, "faster", "slower") <= 0.05
    assert share(1.2, "faster") >= 0.95 and share(1 / 1.2, "slower") >= 0.95
    for within, between in ((WITHIN, BETWEEN), (0.3, BETWEEN), (1, 0.1)):
        assert share(0.5, "same", within=within, between=between) == 0


@pytest.mark.parametrize("runs", [(1, 1), (2, 2), (3, 3)], ids=str)
def test_that_holds_where_a_whole_run_is_slow_at_once_and_so_does_the_means_interval(results, runs):
    rng = np.random.default_rng(0)
    comparisons = [simulate(results, rng, "separate runs", runs, 1, 3, whole_run=True) for _ in range(200)]
    verdicts = [case.verdict for one in comparisons for case in one._review.matchings[0].cases]
    assert np.isin(verdicts, ["faster", "slower"]).mean() <= 0.05
    assert np.mean([low < 1 < high for low, high in (one.interval for one in comparisons)]) >= 0.92


def test_repeats_show_noise_that_is_far_above_the_default(results):
    frame = simulate(results, np.random.default_rng(0), "llama-bench", (3, 3), 1, 400, between=0.1).to_frame()
    assert frame.verdict.isin(["faster", "slower"]).mean() <= 0.05


def log(*rates, deviation=0.001):
    return read_text(made.markdown(list(enumerate(rates, 1)), deviation))


@pytest.mark.parametrize(
    ("after", "deviation", "noise", "verdict"),
    [
        (103, 0.002, None, "inconclusive"),
        (103, 0.002, 0.002, "faster"),
        (101, 0.001, 0.001, "same"),
        (100, 0.02, 0, "inconclusive"),
        (90, 0.01, None, "slower"),
        (90, 0.01, 0.05, "inconclusive"),
        (50, 0.5, None, "inconclusive"),
        (200, 0, None, "no noise estimate"),
        (200, 0, 0.02, "faster"),
    ],
)
def test_a_verdict_weighs_the_change_against_both_kinds_of_noise(after, deviation, noise, verdict):
    row = lab.compare(log(100, deviation=deviation), log(after, deviation=deviation), noise=noise).to_frame().iloc[0]
    assert (row.speedup, row.verdict) == (pytest.approx(after / 100), verdict)


@pytest.mark.parametrize("speedup", [1, 1.04])
def test_as_many_more_runs_as_it_asks_for_settle_a_case(speedup):
    more = lab.compare(log(1000), log(1000 * speedup)).to_frame().more_runs[0]

    def verdict(runs):
        spread = np.linspace(-1, 1, runs)
        rates = 1000 * np.exp(spread / spread.std(ddof=1) * BETWEEN)
        return lab.compare(*([log(rate * times) for rate in rates] for times in (1, speedup))).to_frame().verdict[0]

    assert (verdict(more), verdict(more + 1)) == ("inconclusive", "same" if speedup == 1 else "faster")


@pytest.mark.parametrize(("moved", "verdict"), [(0.001, "faster"), (0.08, "inconclusive")])
def test_controls_show_the_noise(moved, verdict):
    def side(times):
        return read_text(
            made.console(list(enumerate(times[:6], 1))) + made.console([(1, times[6])]).replace("q4_K", "q8_0")
        )

    before, after = side([1000] * 7), side([1000 * (1 + moved * (-1) ** n) for n in range(6)] + [960])
    comparison = lab.compare(before, after, control="Q4_K")
    assert comparison.to_frame().verdict[6] == verdict and "With 6 controls" in repr(comparison)
    with pytest.raises(lab.InputError, match="no case is named by the control 'q4'"):
        lab.compare(before, after, control=["q4"])


def test_one_control_that_agrees_to_its_last_digit_proves_no_quiet_machine():
    comparison = lab.compare(log(1000, 50, deviation=0), log(1000, 49, deviation=0), control="pp1")
    assert set(comparison.to_frame().verdict) == {"inconclusive"}


def test_cases_that_ran_one_kernel_are_controls(results):
    rng = np.random.default_rng(0)
    before, after = own_run(results, rng, "a", [100] * 6, 0.001), own_run(results, rng, "b", [90] * 6, 0.001)
    assert set(lab.compare(lab.Results(before), lab.Results(after)).to_frame().verdict) == {"faster"}
    after[0] = dataclasses.replace(after[0], pipelines=())
    assert set(lab.compare(lab.Results(before), lab.Results(after)).to_frame().verdict) == {"inconclusive"}


@pytest.mark.parametrize("noise", [2, -0.1, "2%", True, float("nan"), 10**400])
def test_a_noise_that_is_no_share_is_refused(noise):
    with pytest.raises(lab.InputError, match=r"such as 0\.02 for 2%"):
        lab.compare(log(1), log(2), noise=noise)


def files(folder, before, after, deviation):
    for name, rates in {"a": before, "b": after}.items():
        (folder / name).write_text(made.markdown(list(enumerate(rates, 1)), deviation), encoding="utf-8")
    return [str(folder / name) for name in "ab"]


@pytest.mark.parametrize(
    ("after", "deviation", "flags", "status", "if_strict"),
    [
        ([90], 0.01, "--fail-below=0.97", 1, 1),
        ([50], 0.5, "--fail-below=0.97", 1, 3),
        ([99], 0.01, "--fail-below=0.97", 0, 3),
        ([104], 0.001, "--fail-below=0.97", 0, 0),
        ([98.7], 0.001, "--fail-below=0.99 --noise=0", 0, 0),
        ([95], 0, "--fail-below=0.97", 1, 1),
        ([98], 0, "--fail-below=0.97", 0, 3),
        ([110], 0, "--fail-below=0.97", 0, 0),
        ([101], 0.001, "--fail-below=1.1", 1, 1),
        ([120, 100], 0.001, "--fail-below=0.97", 0, 3),
        ([80, 100], 0.001, "--fail-below=0.97", 1, 1),
        ([90], 0, "--fail-below=-1", 2, 2),
    ],
)
def test_the_gate(tmp_path, after, deviation, flags, status, if_strict):
    arguments = ["compare", *files(tmp_path, [100], after, deviation), *flags.split()]
    assert (main(arguments), main([*arguments, "--strict"])) == (status, if_strict)


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("compare a b --fail-below 5 | head -1", 1, "and fails"),
        ("compare a b --fail-below 5 2>&1 | true", 1, ""),
        ("show a > /dev/full", 2, "cannot write to standard output: no space left"),
        ("--help > /dev/full", 2, "no space left"),
    ],
)
def test_the_status_survives_the_output(tmp_path, command, status, said):
    files(tmp_path, range(100, 1500), range(101, 1501), 0.01)
    script = f"{sys.executable} -m lab {command}; exit ${{PIPESTATUS[0]}}"
    ran = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == status and said in ran.stderr and "Error" not in ran.stderr

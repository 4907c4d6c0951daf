"""Fitting the cost model: on made-up times whose rates are known, and for real on this device."""

import dataclasses
import json
import random

import pytest
from support import FASTEST, HOPPER, QUANTISING, run_command

import lab
from lab.kernels.cost import usual_rates
from lab.kernels.paths import path_of
from lab.kernels.planner import make_plan
from lab.run.contenders import OwnKernel
from lab.spec import Problem
from lab.store.fits import Fit, fit_file, save_fit
from lab.tools.fit import sampling
from lab.tools.fit.sampling import Contest, Sample
from lab.tools.fit.solving import losses, mean_of, solve

SHAPES = [(512, 2048), (4096, 4096), (12288, 4096), (1024, 5120), (2560, 6912), (768, 3072)]
OTHER_CARD = {"pass.launch": 15000, "fragment.decode": 220, "matvec_spans.multiply": 12, "sliced.decode": 600}


@pytest.fixture(scope="module")
def rivals():
    rng, found = random.Random(0), {}
    for n in (2, 8, 48, 200):
        found |= sampling._rivals([Problem("q4_K", m, n, k) for m, k in SHAPES], HOPPER, rng)
    return found


def timed(rivals, rates, wrong=lambda plan: False):
    """Gives the contests to fit and those to hold out, timed by the model itself with 2% of noise."""
    card, rng = dataclasses.replace(HOPPER, rates=tuple((usual_rates() | rates).items())), random.Random(1)

    def sample(plan):
        cycles = path_of(plan).cycles(plan.problem, plan.config, card)
        return Sample(plan, None if wrong(plan) else cycles / 1400 * rng.lognormvariate(0, 0.02))

    contests = [
        Contest(tuple(map(sample, plans)), kind, (problem.m, problem.k) in SHAPES[-2:])
        for problem, by_kind in rivals.items()
        for kind, plans in by_kind.items()
    ]
    return [[contest for contest in contests if contest.held_out == out] for out in (False, True)]


def groups(facts):
    return {name.partition(".")[0] for name, _ in facts.rates}


def test_it_learns_another_cards_choices_for_shapes_that_it_has_not_seen(rivals):
    seen, held_out = timed(rivals, OTHER_CARD)
    fitted = solve(seen, HOPPER)
    assert mean_of(losses(held_out, HOPPER)) > 1.15 and mean_of(losses(held_out, fitted)) < 1.03
    assert "sliced" in groups(fitted) and "decode.q6_K" not in dict(fitted.rates)
    files = [
        make_plan(Problem("q4_K", 4096, 2, 5120), FASTEST, card).matmul.kernel.shader.file for card in (HOPPER, fitted)
    ]
    assert files == ["fragment_sliced.comp", "matvec_spans.comp"]


@pytest.mark.parametrize(("multiply", "wrong_at", "path"), [(1, 0, "fragment"), (1, 512, "intdot"), (900, 0, "intdot")])
def test_what_was_wrong_or_no_gain_stays_out_of_the_planners_reach(rivals, multiply, wrong_at, path):
    def is_wrong(plan):
        return plan.matmul.kernel.shader.file == "fragment_int8.comp" and plan.problem.m == wrong_at

    integers = {problem: {"q8_1": by_kind["q8_1"]} for problem, by_kind in rivals.items() if "q8_1" in by_kind}
    fitted = solve(timed(integers, {"fragment_int8.multiply": multiply}, is_wrong)[0], HOPPER)
    assert "intdot" in groups(fitted) and ("fragment_int8" in groups(fitted)) == (path == "fragment")
    way = dataclasses.replace(FASTEST, precision=QUANTISING)
    assert make_plan(Problem("q4_K", 4096, 16, 4096), way, fitted).path == path


@pytest.fixture
def fit_path(session, tuning_folder, monkeypatch):
    """The session must not keep a fit for the tests that follow."""
    if not session.facts.lavapipe or "fragment" not in lab.paths():
        pytest.skip("these tests rest on lavapipe's lane layout, which suits fragment poorly")
    monkeypatch.setattr(sampling, "_TOKENS", ((9,), (24,), (40,), (64,)))
    monkeypatch.setattr("lab.tools.fit.solving._LEAST_TIMINGS", 2)
    yield (file := fit_file(session.facts))
    file.unlink(missing_ok=True)
    assert session.winners() and not session.facts.rates


def path_of_auto():
    return lab.sweep(type="f16", m=64, k=256, n=40).to_frame().path[0]


@pytest.mark.parametrize(("fastest", "stored"), [("fragment", True), ("coopmat", False)])
def test_real_kernels_are_checked_and_auto_follows_only_a_fit_that_gains(fit_path, monkeypatch, fastest, stored):
    monkeypatch.setattr(OwnKernel, "sample_us", lambda self, _: 5e3 if self.plan.path == fastest else 9e3)
    (row,) = lab.fit(type="f16", budget=1e-3).to_dict("records")
    assert (row["stored"], fit_path.exists(), row["wrong"], row["held_out"]) == (stored, stored, 0, 4)
    assert (row["loss_before"], row["loss_after"]) == pytest.approx((1.8 if stored else 1, 1))
    assert path_of_auto() == fastest


def test_a_result_carries_the_rates_that_planned_it(fit_path, session, tmp_path):
    fit_path.parent.mkdir()
    save_fit(
        fit_path,
        Fit(format=1, device=session.facts.name, driver="", rates={"fragment.decode": 50.0}, timings=9, date=""),
    )
    lab.sweep(type="f16", m=64, k=256, n=40, out=tmp_path / "run.jsonl")
    assert lab.read(tmp_path / "run.jsonl")._records[0].device.rates == (("fragment.decode", 50),)


@pytest.mark.parametrize("change", [{"format": 2}, {"rates": {"fragment.decode": 0}}, {"rates": []}, None])
def test_a_file_that_cannot_be_used_is_named_and_kept(fit_path, session, change):
    fit_path.parent.mkdir()
    sound = {"format": 1, "device": session.facts.name, "driver": "", "rates": {}, "timings": 1, "date": ""}
    fit_path.write_text(text := json.dumps(sound | change) if change else "{")
    with pytest.warns(lab.LabWarning, match="damaged or from a newer lab"):
        assert path_of_auto() == "coopmat"
    assert fit_path.read_text() == text


@pytest.mark.parametrize("given", [{"budget": 0}, {"budget": "soon"}, {"type": "q4_K_M"}, {"type": []}])
def test_bad_arguments_are_refused(given):
    with pytest.raises(lab.InputError):
        lab.fit(**given)


@pytest.mark.slow
def test_the_command_with_real_times(tuning_folder):
    done = run_command("fit", "--type=f16", "--budget=0.01", "--format=csv")
    assert done.returncode == 0 and done.stdout.startswith("activations,timings,wrong,held_out,loss_before"), (
        done.stderr
    )
    assert (
        bool(list(tuning_folder.glob("*.fit.json")))
        == (f"into {tuning_folder}" in done.stderr)
        != ("stay as they were" in done.stderr)
    )

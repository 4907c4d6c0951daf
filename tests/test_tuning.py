"""The tuner on real kernels. No test depends on which one wins."""

import dataclasses
import json
import os

import pytest
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, run_command, variant

import lab
from lab.analysis.frames import row_of
from lab.api.session import default_session
from lab.kernels.planner import make_plan
from lab.kernels.tiled import TiledPath
from lab.run import building
from lab.run.contenders import OwnKernel
from lab.run.progress import Progress
from lab.spec.problem import Problem
from lab.spec.variant import Chooser, Variant
from lab.store import tuning as store
from lab.store.learned import Learned
from lab.tools.requests import make_request
from lab.tools.tuner import search
from lab.tools.tuner.tuner import run_tuning

SMALL = {"type": "f16", "m": 48, "k": 256, "n": 1}
BRIEFLY = 1e-3  # seconds: one contest


def lines():
    return [json.loads(line) for line in store.own_file(default_session().facts).read_bytes().splitlines()]


def rewrite(*records):
    text = "".join((one if isinstance(one, str) else json.dumps(one)) + "\n" for one in records)
    store.own_file(default_session().facts).write_text(text)


def swept(**options):
    return lab.sweep(**SMALL | options)._records[0]


@pytest.fixture
def tuned(tuning_folder):
    return lab.tune(**SMALL, budget=BRIEFLY)


def test_auto_takes_the_stored_winner_unless_told_not_to(tuned):
    record = swept()
    assert row_of(record)["tuned"]
    assert [pipeline.hash for pipeline in record.pipelines] == lines()[0]["pipelines"]
    for otherwise in ({"tuning": False}, {"variant": "after"}, {"path": "matvec"}, {"n": 2}):
        assert not swept(**otherwise).plan.tuned


def test_the_fastest_candidate_wins(tuning_folder, monkeypatch):
    monkeypatch.setattr(
        OwnKernel, "sample_us", lambda self, _: 5e3 if getattr(self.plan.config, "rows", 0) == 4 else 9e3
    )
    monkeypatch.setattr(TiledPath, "candidates", lambda *given: ())
    # Two rows are no faster than one, so the way to four must not depend on the planner's start.
    monkeypatch.setattr("lab.kernels.paths.matvec.half_and_twice", lambda value: [4] * (value < 4))
    frame = lab.tune(**SMALL, budget=600)
    assert (lines()[0]["winner"]["rows"], frame.tuned_us[0], frame.finished[0]) == (4, 5e3, True)


def test_a_winner_that_the_planners_choice_beats_loses_its_place(tuned, monkeypatch):
    planned = make_plan(Problem(**SMALL), FASTEST, default_session().facts)
    other = dataclasses.replace(planned.config, rows=3)
    winners = default_session().winners()
    entry, _ = winners.find(Problem(**SMALL))
    hashes = winners.hashes(make_plan(entry.problem, Variant("auto", other), default_session().facts))
    store.save_entry(
        store.own_file(default_session().facts), dataclasses.replace(entry, winner=other, pipelines=hashes)
    )
    monkeypatch.setattr(OwnKernel, "sample_us", lambda self, _: 5000 if self.plan.config == planned.config else 5001)
    assert lab.tune(**SMALL, budget=BRIEFLY).speedup[0] == 1


def test_a_wrong_candidate_never_wins_however_fast(tuning_folder, broken_scalar_path, monkeypatch):
    monkeypatch.setattr(OwnKernel, "sample_us", lambda self, _: 3e3 if self.plan.path == "scalar" else 9e3)

    def only_scalar(best, precision, facts):
        yield make_plan(best.problem, variant("after", "scalar"), facts)

    monkeypatch.setattr(search, "candidates", only_scalar)
    frame = lab.tune(**SMALL, budget=600)
    assert (frame.path[0], frame.tried[0], frame.wrong[0]) == ("matvec", 2, 1)


def test_another_run_goes_on_and_afresh_starts_again(tuned):
    first = set(lines()[0]["tried"])
    assert not tuned.finished[0]
    lab.tune(**SMALL, budget=BRIEFLY)
    assert first < set(lines()[0]["tried"])
    assert lab.tune(**SMALL, budget=BRIEFLY, afresh=True).tried[0] <= 3
    assert len(lines()) == 1


def test_a_short_budget_stops_early_and_the_next_run_takes_the_next_problem(tuning_folder):
    several = SMALL | {"n": [1, 2, 3]}
    assert [lab.tune(**several, budget=BRIEFLY).tuned_us.count() for _ in range(2)] == [1, 2]


def test_an_interrupt_keeps_what_was_found_and_progress_is_heard(tuning_folder):
    class Impatient(Progress):
        def detail(self, text):
            if "n=1" in text:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tuning(default_session(), make_request(**SMALL | {"n": "1,2"}), 10, Impatient())
    assert [line["problem"]["n"] for line in lines()] == [1]


@pytest.mark.parametrize(
    ("change", "cause"), [({"driver": "another"}, "another driver"), ({"pipelines": ["0" * 16]}, "its shaders")]
)
def test_a_winner_that_no_longer_holds_is_reported(tuned, change, cause):
    rewrite(lines()[0] | change)
    with pytest.warns(lab.LabWarning, match=f"can no longer run, since .*{cause}"):
        record, neighbour = swept(), swept(n=2)
    assert not record.plan.tuned and cause in record.cautions[0] and neighbour.cautions == record.cautions
    lab.tune(**SMALL, budget=BRIEFLY)
    assert swept().plan.tuned and not swept().cautions


def test_another_devices_winner_is_passed_over_in_silence(tuned):
    rewrite(lines()[0] | {"device": "another"})
    assert not swept().plan.tuned and not swept().cautions


def winners_with_one(gain, n=128, quick_starts=True):
    """The winner is the planner's kernel, but for how far it loads ahead, which the cost model does not see."""
    problem = Problem("q4_K", 4096, n, 4096)
    config = dataclasses.replace(make_plan(problem, FASTEST, HOPPER).config, load_ahead=6)
    plan = make_plan(problem, Variant("auto", config), HOPPER, quick_starts=quick_starts)
    hashes = Learned().winners(HOPPER).hashes(plan)
    about = {"format": 1, "device": HOPPER.name, "driver": HOPPER.driver, "tried": {}, "date": ""}
    store.prepare_file(file := store.own_file(HOPPER))
    store.save_entry(
        file, store.Entry(problem=problem, winner=config, pipelines=hashes, time_us=50, planned_us=50 * gain, **about)
    )
    return Learned().winners(HOPPER)


@pytest.mark.parametrize(
    ("gain", "served", "not_served"),
    [(1.05, [121, 127], [64, 129, 257]), (9, [64, 129, 256], [63, 257]), (1, [], [121, 127, 129])],
)
def test_a_winner_serves_the_neighbours_at_which_it_should_still_win(tuning_folder, gain, served, not_served):
    winners, way = winners_with_one(gain), Variant("auto", chooser=Chooser.TUNING)
    plans = {n: winners.plan(Problem("q4_K", 4096, n, 4096), way) for n in served + not_served}
    assert [n for n, plan in plans.items() if plan.tuned] == served
    assert all(plan.problem.n == n and (plan.config.load_ahead == 6) == plan.tuned for n, plan in plans.items())
    assert not winners.plan(Problem("q4_K", 4096, 127, 4352), way).tuned


def test_a_winner_that_was_tuned_without_a_quick_start_serves_with_one(tuning_folder):
    winners = winners_with_one(1.05, quick_starts=False)
    plan, caution = winners.choose(Problem("q4_K", 4096, 128, 4096), Variant("auto", chooser=Chooser.TUNING))
    assert plan.tuned and not caution and "QUICK_START" in dict(plan.matmul.kernel.shader.defines)


@pytest.mark.parametrize("setting", [{"threads": 0}, {"threads": 10**9}, {"rows": 0}, {"spans": True}])
def test_a_winner_that_cannot_run_is_passed_over(tuned, setting):
    line = lines()[0]
    rewrite(line | {"winner": {"path": "matvec", "spans": False, "threads": 16, "rows": 1, "ahead": 0} | setting})
    with pytest.warns(lab.LabWarning, match="can no longer run"):
        assert swept().time_us


def test_unreadable_lines_are_named_ignored_and_never_lost(tuned):
    line = lines()[0]
    foreign = ['{"format":1,"dev', "[]", json.dumps(line | {"format": 4}), json.dumps(line | {"winner": {"path": "x"}})]
    foreign.append(json.dumps(line | {"time_us": 0}))
    rewrite(*foreign, json.dumps(line, separators=(",", ":")))
    with pytest.warns(lab.LabWarning, match="on line 1, 2, 3, 4, 5;"):
        assert swept().plan.tuned
        lab.tune(**SMALL | {"n": 2}, budget=BRIEFLY)
    assert store.own_file(default_session().facts).read_text().splitlines()[:5] == foreign


def test_a_session_reads_a_tuning_file_once_and_again_when_it_changes(tuned, monkeypatch):
    read, honest = [], store.read_entries
    monkeypatch.setattr(store, "read_entries", lambda file: read.append(file) or honest(file))
    rewrite(*[lines()[0] | {"problem": lines()[0]["problem"] | {"m": m}} for m in range(48, 58)])
    assert all(lab.sweep(**SMALL | {"m": range(48, 58)}).to_frame().tuned) and swept().plan.tuned
    assert read.count(store.own_file(default_session().facts)) == 1
    rewrite()
    assert not swept().plan.tuned


def test_the_shipped_winners_open_and_still_plan():
    (file,) = store.SHIPPED.glob("*.jsonl")
    entries = store.read_entries(file)
    assert len(entries) == len(file.read_bytes().splitlines()) > 0
    for entry in entries.values():
        assert store.device_slug(entry.device) == file.stem
        plan = make_plan(entry.problem, Variant("auto", entry.winner), NVIDIAS_HOPPER)
        assert len(plan.passes) == len(entry.pipelines)


def test_auto_finds_shipped_winners(tuned, tuning_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHIPPED", tuning_folder)
    monkeypatch.setenv("LAB_TUNING_DIR", str(tmp_path / "empty"))
    assert swept().plan.tuned


@pytest.mark.parametrize("budget", [0, -1, float("nan"), float("inf"), "60", True, None])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(lab.InputError, match="budget"):
        lab.tune(**SMALL, budget=budget)


def test_a_folder_that_cannot_be_made_is_refused_before_any_work(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LAB_TUNING_DIR", str(tmp_path / "file" / "tuning"))
    with pytest.raises(lab.FileError, match="cannot write"):
        lab.tune(**SMALL)
    assert swept().time_us


def test_the_command(tuning_folder):
    done = run_command("tune", *(f"--{name}={value}" for name, value in SMALL.items()), "--budget=0.01", "--format=csv")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("type,m,n,k,path,")
    assert f"into {tuning_folder}" in done.stderr


def test_children_build_every_pipeline_and_hand_their_caches_back(monkeypatch):
    device, facts = default_session().device, default_session().facts
    kernels = [make_plan(Problem("f16", 5, n, 24), variant("after", "matvec"), facts).kernels[0] for n in range(3, 9)]
    merged, merge = [], device.pipelines.merge_cache
    monkeypatch.setattr(device.pipelines, "merge_cache", lambda data: merged.append(data) or merge(data))
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(building, "_SLOW_BUILD_S", 0)
    monkeypatch.setattr(device.pipelines, "_built", {})
    monkeypatch.setattr(device, "facts", dataclasses.replace(device.facts, driver="NVIDIA"))
    building.build_pipelines(default_session(), kernels, lambda done, total: None)
    assert len(merged) == 2 and all(merged)
    assert device.pipelines.missing(kernels) == []

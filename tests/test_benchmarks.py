"""The race from end to end, and the recordings that the manual quotes."""

import dataclasses
import shlex
import sys

import pytest

import lab
from benchmarks import experts, experts_tables, freshness, integers, race, race_tables, refresh, targets, untuned
from benchmarks.cross_check import time_by_command
from lab.gpu.compiler import pipeline_hash
from lab.gpu.sources import shader_path
from lab.kernels.planner import make_plan, with_edit
from lab.run.ggml import pool
from lab.run.progress import Progress
from lab.store.results import REFERENCE, as_lines, read_records, recorded_files


def test_the_whole_race_in_small_and_its_tables(ggml_folder, tmp_path, monkeypatch, capsys):
    """The CPU stands in for CUDA. This build of ggml has tq2_0 there, and not on Vulkan."""
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    monkeypatch.setattr(pool, "worth_a_process_each", lambda builds, by_type, facts: builds > 0)
    monkeypatch.setattr("lab.run.sweep.bytes_beyond_cache", lambda facts: 2**16)
    shrunk = {"M": 64, "K": 256, "DECODE_N": 1, "MORE_TYPES": ("q5_1", "tq2_0"), "SMALL_N": (1, 2)}
    shrunk |= dict.fromkeys(("GRID", "EVERY_EIGHTH", "CLIFFS", "SHAPE_N", "MORE_TYPES_N"), (1,))
    shrunk |= dict.fromkeys(
        ("TYPES", "COMMON_TYPES", "EVERY_EIGHTH_TYPES", "CLIFF_TYPES", "COLD_TYPES", "DECODE_TYPES"), ("q4_K",)
    )
    shrunk |= {name: [("q4_K", 48, 256)] for name in ("MODEL_SHAPES", "OTHER_SHAPES", "SMALL_SHAPES")}
    for name, value in shrunk.items():
        monkeypatch.setattr(race, name, value)
    rehearsed, rehearse = [], pool.PeerContender.rehearse
    monkeypatch.setattr(
        pool.PeerContender,
        "rehearse",
        lambda self, problems, progress: rehearsed.append(problems[0].type) or rehearse(self, problems, progress),
    )
    other = shlex.join([sys.executable, "-c", "print('q4_K 1:6/7')"])
    monkeypatch.setattr(
        "sys.argv", ["race", f"--into={tmp_path}", "--backend", "vulkan", "cpu", "--cross-check", other]
    )
    race.main()

    (folder,) = tmp_path.iterdir()
    assert {file.stem for file in folder.iterdir()} == set(race.requests([])) and set(rehearsed[:2]) == {"q4_K", "q5_1"}
    tables = race_tables.race_tables(folder)
    us = lab.read(folder / "race.jsonl").select(n=1).to_frame().set_index("label").time_us
    row = tables["race-speedups"].iloc[0]
    assert (row["over Vulkan"], row["over CPU"]) == tuple(
        f"{us[peer] / us['auto']:.2f}×" for peer in ("ggml", "ggml cpu")
    )
    assert row["untuned, Vulkan"] == f"{us['ggml'] / us['untuned']:.2f}×"
    assert tables["race-q4_K"]["1"].tolist() == [round(us[label]) for label in ("ggml", "ggml cpu", "auto", "untuned")]
    in_the_race, alone = map(float, capsys.readouterr().out.splitlines()[1].split()[2:])
    assert (in_the_race, alone) == (pytest.approx(us["ggml"], rel=1e-3), 7)
    assert tables["race-shapes"].points.tolist() == [1] * 4
    more = tables["race-more-types"].set_index("type")
    ggml_us, our_us = (
        lab.read(folder / "race-more-types.jsonl").select(type="q5_1", label=["ggml", "auto"]).to_frame().time_us
    )
    assert more.loc["q5_1", "over Vulkan"] == f"{ggml_us / our_us:.2f}×"
    assert more.loc["tq2_0", "over Vulkan"] == "" != more.loc["tq2_0", "the lab"]
    assert next(targets.of_the_race(folder)).measured == pytest.approx(us["ggml"] / us["auto"])


def test_a_peer_that_is_left_out_keeps_its_records_of_the_problems_that_remain(tmp_path):
    earlier = read_records(REFERENCE / "race-small.jsonl")
    request = race.requests([race.PEERS["vulkan"]])["race-small"]
    (tmp_path / "race-small.jsonl").write_text("")
    race.keep_absent_peers(
        REFERENCE, tmp_path, {"race-small": dataclasses.replace(request, problems=request.problems[1:])}
    )
    wanted = [one for one in earlier if one.label == "ggml cuda" and one.problem != request.problems[0]]
    assert read_records(tmp_path / "race-small.jsonl") == wanted and len(wanted) == 8


def test_the_race_of_experts_in_small_and_its_tables(ggml_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    monkeypatch.setattr(pool, "worth_a_process_each", lambda builds, by_type, facts: builds > 0)
    shrunk = dict.fromkeys(("SHAPES", "OTHER_SHAPES"), (("q4_K", 48, 256, 6, 2),)) | {"HEAD_SHAPES": ((48, 64),)}
    for name, value in (shrunk | dict.fromkeys(("GRID", "OTHER_N", "HEADS_N"), (1,))).items():
        monkeypatch.setattr(experts, name, value)
    monkeypatch.setattr(lab, "ceilings", lambda: None)  # the whole race measures them
    files = [name for name in experts.requests([]) if name != experts.MODEL]
    monkeypatch.setattr("sys.argv", ["experts", f"--into={tmp_path}", "--only", *files])
    experts.main()
    (folder,) = tmp_path.iterdir()
    us = lab.read(folder / "experts.jsonl").to_frame().set_index("label").time_us
    speedups = experts_tables.experts_tables(folder)["experts-speedups"]["over Vulkan"]
    assert list(speedups[:2]) == [f"{us['ggml'] / us[ours]:.2f}×" for ours in ("auto", "untuned")]
    assert next(targets.of_experts(folder)).measured == pytest.approx(us["ggml"] / us["auto"])


def test_the_race_of_integers_in_small_counts_against_cuda_where_it_is_quicker(tmp_path, monkeypatch):
    shrunk = {"M": 48, "K": 256, "GRID": (2,)}
    for name, value in shrunk.items():
        monkeypatch.setattr(race, name, value)
    monkeypatch.setattr(integers, "QUANTISED", ("q4_K",))
    monkeypatch.setattr(lab, "ceilings", lambda: None)  # the whole race measures them
    race.race(tmp_path, {"integers": integers.requests([])["integers"]})
    us = race_tables.times(tmp_path, "integers")
    for default_us, best_us in ((1e9, us["auto q8_1"][0]), (1e-3, 1e-3)):
        earlier = us[["type", "m", "n", "k"]].assign(**{"auto": default_us, "CUDA": 10.0})
        assert list(targets._over_cuda(earlier, tmp_path, "integers")) == [10 / best_us]


def test_the_planner_is_held_against_a_tuning_that_is_then_thrown_away(tuning_folder, monkeypatch, capsys):
    shrunk = {"MODELS": [(256, 256)], "TYPES": ["f16"], "LARGEST_N": 2, "STEPS": range(1, 3)}
    for name, value in shrunk.items():
        monkeypatch.setattr(untuned, name, value)
    monkeypatch.setattr(race, "M", 32)
    monkeypatch.setattr(race, "K", 256)
    monkeypatch.setattr("sys.argv", ["untuned", "--shapes=1", "--budget=0.001"])
    untuned.main()
    heading, row, summary, *steps = capsys.readouterr().out.splitlines()
    figures = dict(zip(heading.split(), row.split(), strict=True))
    assert float(summary.split()[3]) == pytest.approx(float(figures["untuned_us"]) / float(figures["tuned_us"]), 0.02)
    assert steps[1].split()[0] == "2" and not tuning_folder.exists()


def test_another_programs_times_are_read_by_type_and_n():
    prints = "print('found 1 device'); print('q4_K 1:20/23 129:171.5/168.5'); print('f16 1:53/49')"
    times = time_by_command(shlex.join([sys.executable, "-c", prints]), ["q4_K", "f16"], [1, 129])
    assert times == {"q4_K": {"1": 23, "129": 168.5}, "f16": {"1": 49}}


@pytest.mark.slow
@pytest.mark.parametrize("file", [f for f in recorded_files() if "program-" not in f.name], ids=lambda file: file.stem)
def test_the_recordings_are_of_todays_kernels(file, recordings_compiler):
    own = [record for record in read_records(file) if not record.peer]
    stale = [f"{record.label} at {record.problem}" for record in own if not freshness.is_of_todays_kernels(record)]
    assert own and stale == [], "record them again on the card, with `make record` or `make race`"


def test_a_remembered_hash_is_the_compilers_and_an_edit_is_compiled_afresh(recordings_compiler):
    record = next(one for one in read_records(REFERENCE / "race-small.jsonl") if not one.peer)
    plan = make_plan(record.problem, freshness.variant_of(record, tuned=False), record.device)
    launch = shader_path("launch.glsl").read_text().replace("gl_WorkGroupID.x", "gl_WorkGroupID.z")
    kernels = plan.matmul.kernel, with_edit(plan, (("launch.glsl", launch),)).matmul.kernel
    usual, edited = hashes = [freshness.remembered_hash(kernel) for kernel in kernels]
    assert hashes == [pipeline_hash(kernel) for kernel in kernels] and usual in record.hashes and edited != usual


def test_no_recording_falls_into_two_plots_by_naming_its_card_in_part():
    files = (file for file in recorded_files() if "program-" not in file.name)
    assert [file.name for file in files if len({bool(one.device.id) for one in read_records(file)}) > 1] == []


def test_a_recording_of_another_kernel_is_stale(recordings_compiler):
    record = read_records(REFERENCE / "cliffs.jsonl")[0]
    other = tuple(dataclasses.replace(pipeline, hash="0" * 16) for pipeline in record.pipelines)
    assert freshness.is_of_todays_kernels(record)
    assert not freshness.is_of_todays_kernels(dataclasses.replace(record, pipelines=other))


def test_refreshing_measures_a_changed_point_and_its_neighbour_and_keeps_the_rest(ggml_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    raced = lab.sweep(type="q4_K", m=32, k=256, n="1,2,4", path="ggml,auto")._records
    changed = next(record for record in raced if not record.peer and record.problem.n == 2)
    older = dataclasses.replace(changed, pipelines=(dataclasses.replace(changed.pipelines[0], hash="0" * 16),))
    peer = next(record for record in raced if record.peer and record.problem.n == 2)
    cuda = dataclasses.replace(peer, label="ggml cuda", peer=dataclasses.replace(peer.peer, backend="cuda"))
    (file := tmp_path / "race.jsonl").write_bytes(as_lines([cuda, *(older if r is changed else r for r in raced)]))

    refresh.refresh([file], Progress())
    after = read_records(file)
    again = {(record.label, record.problem.n) for record in after if record.run != changed.run}
    assert again == {(label, n) for label in ("ggml", "auto") for n in (1, 2)} and len(after) == len(raced) + 1
    assert refresh.stale_requests(after) == []


def test_the_targets_are_judged_by_the_recording(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["targets"])
    status = targets.main()
    verdicts = [line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:]]
    assert set(verdicts) <= {"met", "missed"} and len(verdicts) > 50 and status == ("missed" in verdicts)
    assert [targets.Target("", value, 1, 2).met for value in (0.9, 1.5, 2.1)] == [False, True, False]

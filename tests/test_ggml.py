"""A real build of ggml, in its child process, on the same device."""

import contextlib
import dataclasses
import shlex
import shutil
import sys

import numpy as np
import pytest
from support import HOPPER, run_command

import lab
from benchmarks import more_types, race, race_tables
from benchmarks.recording import time_by_command
from lab import gpu
from lab.bench import survey
from lab.bench.ggml import builds, pool
from lab.bench.ggml.peer import Peer, start_peer
from lab.bench.progress import Progress
from lab.bench.request import make_request
from lab.gpu.work import Timestamp
from lab.kernels.problem import Problem

SMALL = {"type": "q4_K", "m": 64, "k": 256, "n": 1}


@pytest.fixture
def peer(ggml_folder):
    with start_peer(builds.find_build(str(ggml_folder)), gpu.default_facts()) as started:
        started.load_weights(lab.Weights.random("q4_K", 64, 256))
        started.load_activations(np.ones((1, 256), np.float32))
        yield started


@pytest.fixture
def patched_folder(ggml_folder, tmp_path):
    """A build with another hash: a loader ignores bytes after the end of a library."""
    build, folder = builds.find_build(str(ggml_folder)), tmp_path / "a=b,c"
    folder.mkdir()
    for file in ggml_folder.glob("lib*"):
        (folder / file.name).symlink_to(file)
    (folder / build.base.name).unlink()
    (folder / build.base.name).write_bytes(build.base.read_bytes() + b"patched")
    return folder


def test_a_race_checks_both_sides_and_times_them_in_turn_by_one_clock(ggml_folder, tmp_path):
    results = lab.sweep(**SMALL | {"n": [1, 2]}, path=["auto", "ggml"], ggml=ggml_folder, out=tmp_path / "race.jsonl")
    ours, theirs = results._measurements[:2]
    assert ours.method == theirs.method and ours.method["clock"] == "host"
    assert len(ours.samples_us) == len(theirs.samples_us) >= 8
    assert 0 < theirs.nmse < 5e-4
    comparison = lab.compare(lab.read(tmp_path / "race.jsonl")).to_frame()
    assert set(zip(comparison.before, comparison.after, strict=True)) == {("ggml", "auto")}
    assert comparison.verdict.notna().all()
    assert str(ggml_folder) not in (tmp_path / "race.jsonl").read_text()


def test_ggml_multiplies_the_users_own_data(ggml_folder, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    weights, b = lab.Weights.random("q4_K", 70, 512), np.random.default_rng(0).normal(size=(2, 512))
    expected = b @ weights.decode().T
    assert np.linalg.norm(lab.matmul(weights, b, "ggml") - expected) / np.linalg.norm(expected) < 0.03


def test_a_wrong_result_of_ggmls_gets_no_time(ggml_folder, monkeypatch):
    honest = Peer.product
    monkeypatch.setattr(Peer, "product", lambda self: honest(self) * 1.1)
    with pytest.warns(lab.LabWarning, match="the first is ggml at n=1"):
        frame = lab.sweep(**SMALL, path=["ggml", "auto"], ggml=ggml_folder).to_frame()
    assert frame.time_us.isna().tolist() == [True, False]


def test_two_builds_are_labelled_with_their_hashes_and_resuming_with_another_is_refused(
    ggml_folder, patched_folder, tmp_path
):
    out, shape = tmp_path / "builds.jsonl", [f"--{name}={value}" for name, value in SMALL.items()]
    sides = ["--ggml", f"master={ggml_folder}", "--ggml", f"patch={patched_folder}"]
    done = run_command("run", *shape, "--path=ggml", *sides, "--out", out)
    assert done.returncode == 0, done.stderr
    frame = lab.read(out).to_frame()
    assert (frame.label.tolist(), frame.library.nunique()) == (["master", "patch"], 2)
    assert f"library {frame.library[0]} → {frame.library[1]}" in lab.compare(lab.read(out)).to_frame().note[0]
    with pytest.raises(lab.FileError, match="library"):
        lab.sweep(**SMALL, path="ggml", ggml={"master": ggml_folder, "patch": ggml_folder}, out=out, resume=True)


@pytest.mark.full_samples
def test_a_build_against_itself_is_the_same(ggml_folder):
    """By a method that is right 95% of the time, so one verdict in several may differ."""
    results = lab.sweep(**SMALL | {"m": range(60, 68)}, path="ggml", ggml=[ggml_folder] * 2)
    assert (lab.compare(results).to_frame().verdict == "same").sum() >= 6


def test_a_cold_cache_gives_ggml_copies_too(ggml_folder, monkeypatch):
    monkeypatch.setattr("lab.bench.sweep.bytes_beyond_cache", lambda facts: 3 * 64 * 144)
    assert lab.sweep(**SMALL, path="ggml", ggml=ggml_folder, cache="cold").to_frame().time_us[0] > 0


def test_too_small_a_shape_for_a_cold_cache_is_refused_before_anything_is_measured(ggml_folder, tmp_path):
    with pytest.raises(lab.UnsupportedError, match="times as large"):
        lab.sweep(**SMALL, path="ggml", ggml=ggml_folder, cache="warm,cold", out=tmp_path / "run.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_ggml_is_led_in_by_a_graph_as_long_as_the_timed_one(peer, monkeypatch):
    asked, ask = [], peer._ask
    monkeypatch.setattr(peer, "_ask", lambda request, **given: asked.append(given) or ask(request, **given))
    assert peer.sample_us(40) > 0
    assert asked == [{"lead_in": 40, "repeats": 40}]


def test_polling_waits_for_the_work():
    device = gpu.default_device()
    assert all(len(device.run([Timestamp(), Timestamp()], poll=True)) == 1 for _ in range(3))


def test_a_crash_is_an_error_with_ggmls_last_words(peer):
    with pytest.raises(lab.DeviceError, match=r"crashed.*GGML_ASSERT"):
        peer._load_weights("q4_K", 64, 100, copies=1)  # not a whole block
    with pytest.raises(lab.DeviceError, match="crashed"):
        peer.product()


def test_another_device_is_refused(ggml_folder):
    elsewhere = dataclasses.replace(gpu.default_facts(), name="another card")
    with pytest.raises(lab.UnsupportedError, match="the lab on another card"), contextlib.ExitStack() as stack:
        stack.enter_context(start_peer(builds.find_build(str(ggml_folder)), elsewhere))


def test_a_library_that_does_not_load_is_named(ggml_folder, tmp_path):
    build = builds.find_build(str(ggml_folder))
    shutil.copy(build.base, tmp_path)
    (tmp_path / build.vulkan.name).write_text("not a library")
    with pytest.raises(lab.SetupError, match="does not load"):
        lab.sweep(**SMALL, path="ggml", ggml=tmp_path)


@pytest.mark.parametrize(
    ("platform", "base", "vulkan"),
    [
        ("win32", "bin/Release/ggml-base.dll", "bin/Release/ggml-vulkan.dll"),
        ("win32", "libggml-base.dll", "libggml-vulkan.dll"),
        ("darwin", "lib/libggml-base.dylib", "lib/libggml-vulkan.dylib"),
        ("darwin", "build/bin/libggml-base.0.dylib", "build/bin/libggml-vulkan.so"),
        ("linux", "bin/libggml-base.so.0", "bin/libggml-vulkan.so"),
    ],
)
def test_each_systems_library_names(platform, base, vulkan, tmp_path, monkeypatch):
    (tmp_path / base).parent.mkdir(parents=True, exist_ok=True)
    for name in (base, vulkan):
        (tmp_path / name).touch()
    monkeypatch.setattr(sys, "platform", platform)
    assert builds.find_build(str(tmp_path)) == builds.Build(tmp_path / base, tmp_path / vulkan)


def test_nothing_is_fetched_unasked(tmp_path, monkeypatch):
    monkeypatch.delenv("GGML_LIB_DIR", raising=False)
    monkeypatch.setenv("LAB_CACHE_DIR", str(tmp_path))
    with pytest.raises(lab.SetupError, match=r"GGML_LIB_DIR.*conda-forge"):
        builds.find_build(None)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"path": "auto", "ggml": "."}, "the path is not ggml"),
        ({"path": "ggml", "ggml": {}}, "a label and a folder"),
        ({"path": "ggml", "ggml": {" ": "."}}, "a label and a folder"),
        ({"path": "ggml", "ggml": 7}, "text or a path"),
        ({"path": "ggml", "ggml": "/no/such/folder"}, "there is no folder"),
        ({"path": "ggml,auto", "ggml": {"auto": "."}}, "also one of the lab's own"),
        ({"tuning": "no"}, "True or False"),
    ],
)
def test_bad_builds_are_named(given, cause):
    with pytest.raises(lab.LabError, match=cause):
        lab.sweep(**SMALL, **given)


def test_ggml_runs_once_beside_any_number_of_variants():
    request = make_request(**SMALL, path="ggml,auto", variant="before,after,none", accumulate="f32")
    assert [way.label for way in request.variants] == ["ggml", "before", "after", "auto"]


def test_types_get_a_process_each_only_where_that_helps_and_fits():
    problems = {type: [Problem(type, 4096, 512, 14336)] for type in ("q4_K", "f16")}
    nvidia = dataclasses.replace(HOPPER, driver="NVIDIA 580")
    cards = (nvidia, dataclasses.replace(nvidia, memory_bytes=2**31), HOPPER)
    assert [pool.PeerPool(card)._worth_a_process_each(1, problems) for card in cards] == [True, False, False]


@pytest.mark.slow
def test_the_whole_race_in_small_and_its_tables(ggml_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    monkeypatch.setattr(pool.PeerPool, "_worth_a_process_each", lambda self, builds, by_type: builds > 0)
    monkeypatch.setattr("lab.bench.sweep.bytes_beyond_cache", lambda facts: 2**16)
    shrunk = {"M": 64, "K": 256, "GRID": (1,), "CLIFFS": (1,), "SHAPE_N": (1,), "TYPES": ("q4_K",)}
    shrunk |= {"CLIFF_TYPES": ("q4_K",), "COLD_TYPES": ("q4_K",), "OTHER_SHAPES": [("q4_K", 32, 256)]}
    for name, value in (shrunk | {"MODEL_SHAPES": [("q4_K", 48, 256)]}).items():
        monkeypatch.setattr(race, name, value)
    with pool.PeerPool(survey.default_facts()) as peers:
        race.prepare(peers, Progress())
        assert [type for _, type in peers._peers] == ["q4_K"]
        race.race(tmp_path, peers)
    frame = lab.read(tmp_path / "race.jsonl").to_frame()
    ggml_us, our_us = frame[frame.n == 1].time_us
    monkeypatch.setattr(race_tables, "GRID", (1,))
    assert race_tables._speedups(frame).speedup.tolist() == pytest.approx([ggml_us / our_us])
    assert race_tables._cross_check(frame, {"q4_K": {"1": 7.0}})["in the race"][0] == ggml_us
    assert race_tables._shapes({"models": "race-models"}, tmp_path).points.tolist() == [1]


def test_more_types_are_raced_where_ggml_runs_them_and_else_timed_alone(ggml_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    monkeypatch.setattr(race, "M", 64)
    monkeypatch.setattr(race, "K", 256)
    monkeypatch.setattr(more_types, "N", (1,))
    monkeypatch.setattr(more_types, "MORE_TYPES", ("q5_1", "tq2_0"))
    with pool.PeerPool(survey.default_facts()) as peers:
        more_types.record(tmp_path, peers)
    ggml_us, our_us = lab.read(tmp_path / more_types.FILE).select(type="q5_1").to_frame().time_us
    table = more_types.speedups(tmp_path)
    assert (table.type.tolist(), table.speedup[0]) == (["q5_1", "tq2_0"], pytest.approx(ggml_us / our_us))


def test_another_programs_times_are_read_by_type_and_n():
    prints = "print('found 1 device'); print('q4_K 1:20/23 129:171.5/168.5'); print('f16 1:53/49')"
    times = time_by_command(shlex.join([sys.executable, "-c", prints]), ["q4_K", "f16"], [1, 129])
    assert times == {"q4_K": {"1": 23, "129": 168.5}, "f16": {"1": 49}}

"""A real build of ggml, in its child process, on the same device."""

import contextlib
import dataclasses
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import HOPPER, run_command

import lab
from lab.api.session import default_session
from lab.gpu.work import scalar_multiplies
from lab.run.ggml import builds, pool
from lab.run.ggml.library import Library
from lab.run.ggml.peer import Process
from lab.spec.problem import Problem
from lab.tools.requests import make_request

SMALL = {"type": "q4_K", "m": 64, "k": 256, "n": 1}


@pytest.fixture
def peer(ggml_folder, session):
    with contextlib.closing(
        Process(builds.find_build(str(ggml_folder)), builds.BACKENDS["vulkan"], session)
    ) as started:
        started.load_weights(Problem(**SMALL), lab.Weights.random("q4_K", 64, 256))
        started.load_activations(Problem(**SMALL), np.ones((1, 256), np.float32), None)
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
    ours, theirs = results._records[:2]
    assert ours.method == theirs.method and ours.method.clock == "host"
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
    honest = Process.product
    monkeypatch.setattr(Process, "product", lambda self: honest(self) * 1.1)
    with pytest.warns(lab.LabWarning, match="the first is ggml at q4_K m=64 n=1 k=256"):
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
    """By a method that is right 95% of the time. Eight cases can be unlucky, so a poor share is tried on more."""
    uncalled = []
    for sizes in (range(60, 68), range(68, 92)):
        results = lab.sweep(**SMALL | {"m": sizes}, path="ggml", ggml=[ggml_folder] * 2)
        uncalled += list(lab.compare(results).to_frame().verdict.isin(["same", "inconclusive"]))
        if np.mean(uncalled) >= 0.75:
            break
    assert np.mean(uncalled) >= 0.75


def test_a_cold_cache_gives_ggml_copies_too(ggml_folder, monkeypatch):
    monkeypatch.setattr("lab.run.sweep.bytes_beyond_cache", lambda facts: 3 * 64 * 144)
    assert lab.sweep(**SMALL, path="ggml", ggml=ggml_folder, cache="cold").to_frame().time_us[0] > 0


def test_too_small_a_shape_for_a_cold_cache_is_refused_before_anything_is_measured(ggml_folder, tmp_path):
    with pytest.raises(lab.UnsupportedError, match="times as large"):
        lab.sweep(**SMALL, path="ggml", ggml=ggml_folder, cache="warm,cold", out=tmp_path / "run.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_ggml_is_led_in_by_a_graph_as_long_as_the_timed_one(peer, monkeypatch):
    asked, call = [], peer.worker.call
    monkeypatch.setattr(peer.worker, "call", lambda *given: asked.append(given) or call(*given))
    assert peer.sample_us(40) > 0
    assert asked == [(Library.sample, 1, 40)]
    graphs = []
    Library.sample(SimpleNamespace(_compute=lambda repeats: graphs.append(repeats) or 1), *asked[0][1:])
    assert graphs == [40, 40]


def test_polling_waits_for_the_work(monkeypatch):
    device = default_session().device
    monkeypatch.setattr(device, "facts", dataclasses.replace(device.facts, kind="discrete"))
    few, many = (min(device.run_by_host_clock([scalar_multiplies(n, 512)]) for _ in range(3)) for n in (1, 2000))
    assert many > 2 * few > 0


def test_a_crash_is_an_error_with_ggmls_last_words(peer):
    with pytest.raises(lab.DeviceError, match=r"crashed.*GGML_ASSERT"):
        peer.load_weights(Problem("q4_K", 64, 1, 100), lab.Weights.random("q4_K", 64, 256))  # not a whole block
    with pytest.raises(lab.DeviceError, match="crashed"):
        peer.product()


def test_another_device_is_refused(ggml_folder, session, monkeypatch):
    monkeypatch.setattr(session, "_facts", dataclasses.replace(session.facts, name="another card"))
    with pytest.raises(lab.UnsupportedError, match="the lab on another card"):
        Process(builds.find_build(str(ggml_folder)), builds.BACKENDS["vulkan"], session)


def test_each_backend_is_a_side_and_its_record_names_the_build(ggml_folder, tmp_path):
    out, shape = tmp_path / "race.jsonl", [f"--{name}={value}" for name, value in SMALL.items()]
    done = run_command("run", *shape, "--path=ggml,auto", f"--ggml={ggml_folder}", "--backend=vulkan,cpu", "--out", out)
    assert done.returncode == 0, done.stderr
    on_vulkan, on_cpu, ours = lab.read(out).select(label=["ggml", "ggml cpu", "auto"])._records
    on_cpu, ours = sorted((on_cpu, ours), key=lambda record: record.label, reverse=True)
    assert (on_vulkan.peer.backend, on_cpu.peer.backend, ours.peer) == ("vulkan", "cpu", None)
    assert on_cpu.peer.version == on_vulkan.peer.version and on_cpu.peer.version[0].isdigit() and on_cpu.peer.commit
    assert on_cpu.peer.hash != on_vulkan.peer.hash and 0 < on_cpu.nmse < 5e-4
    assert on_cpu.device.kind == "cpu" and on_cpu.ceilings is None and on_vulkan.device == ours.device
    assert f"ggml {on_cpu.peer.version}" in done.stdout


def test_a_sweep_is_not_resumed_with_another_backends_times(ggml_folder, tmp_path):
    arguments = SMALL | {"path": "ggml", "ggml": ggml_folder, "out": tmp_path / "run.jsonl", "resume": True}
    assert [lab.sweep(**arguments, backend="cpu")._records[0].peer.backend for _ in range(2)] == ["cpu", "cpu"]
    for backend in ("vulkan", "vulkan,cpu"):
        with pytest.raises(lab.FileError, match="'ggml' is ggml's cpu backend"):
            lab.sweep(**arguments, backend=backend)
    assert len(lab.read(arguments["out"])) == 1


def test_a_backend_that_the_build_lacks_is_named(ggml_folder, tmp_path):
    shutil.copy(builds.find_build(str(ggml_folder)).base, tmp_path)
    with pytest.raises(lab.SetupError, match=r"no .*ggml-cuda.*-DGGML_CUDA=ON"):
        lab.sweep(**SMALL, path="ggml", ggml=tmp_path, backend="cuda")


def test_a_library_that_does_not_load_is_named(ggml_folder, tmp_path):
    build = builds.find_build(str(ggml_folder))
    shutil.copy(build.base, tmp_path)
    (tmp_path / build.backends[0].name).write_text("not a library")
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
    assert builds.find_build(str(tmp_path)) == builds.Build(tmp_path / base, (tmp_path / vulkan,))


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
        ({"path": "auto", "backend": "cuda"}, "the path is not ggml"),
        ({"path": "ggml", "backend": "cdua"}, "did you mean cuda"),
        ({"tuning": "no"}, "True or False"),
    ],
)
def test_bad_builds_are_named(given, cause):
    with pytest.raises(lab.LabError, match=cause):
        lab.sweep(**SMALL, **given)


def test_ggml_runs_once_beside_any_number_of_variants():
    request = make_request(**SMALL, path="ggml,auto", variant="before,after,none", accumulate="f32")
    assert [way.label for way in request.sides] == ["ggml", "before", "after", "auto"]


def test_types_get_a_process_each_only_where_that_helps_and_fits():
    problems = [[Problem(type, 4096, 512, 14336)] for type in ("q4_K", "f16")]
    nvidia = dataclasses.replace(HOPPER, driver="NVIDIA 580")
    cards = (nvidia, dataclasses.replace(nvidia, memory_bytes=2**31), HOPPER)
    assert [pool.worth_a_process_each(1, problems, card) for card in cards] == [True, False, False]

"""What goes wrong while a sweep runs: watchdogs, a failing driver, kills, company, leaks and damaged caches."""

import contextlib
import dataclasses
import gc
import itertools
import math
import random
import threading
import time
import tracemalloc

import children
import numpy as np
import pytest
from support import probed_afresh, require_path, variant

import lab
from lab.analysis.explanation import hover_lines
from lab.api.session import default_session
from lab.cli import main
from lab.files import cache_folder
from lab.gpu import fetch
from lab.gpu.work import Dispatch
from lab.kernels import long_dispatch
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.run import lane_probe
from lab.run.judging import judge_plan
from lab.run.progress import Progress
from lab.run.session import release_vulkan
from lab.run.sweep import run_sweep
from lab.spec.problem import Problem
from lab.spec.variant import Tile
from lab.store.results import REFERENCE, ResultsLog
from lab.tools.requests import make_request

SMALL = {"type": "q4_K", "m": 32, "k": 256}


@pytest.fixture
def vk():
    from lab.gpu.binding import vk

    return vk


@pytest.mark.parametrize("path", PATHS)
def test_long_submission(path, monkeypatch):  # llama.cpp's thread 26371
    """The real kernel runs and is checked, while the clock says that each of its workgroups takes 25 ms."""
    require_path(path)
    device, submitted = default_session().device, []
    run = device.run

    def slowly(steps):
        ours = [s for s in steps if isinstance(s, Dispatch) and s.kernel.shader.file.startswith(path)]
        submitted.append(25_000 * sum(math.prod(step.groups) for step in ours))
        return [submitted[-1] or took for took in run(steps)]

    monkeypatch.setattr(device, "facts", dataclasses.replace(device.facts, cores=1))
    monkeypatch.setattr("lab.run.bench.known_ceilings", lambda *given: lab.Ceilings("", None, 1, 1, ""))
    monkeypatch.setattr("lab.run.timer._WAKE_S", 0)
    monkeypatch.setattr(device, "run", slowly)
    monkeypatch.setattr(long_dispatch, "_SURELY_SHORT", 0)
    m = 60 if path == "matvec" and device.facts.software else 1700
    (record,) = lab.sweep(type="q4_K", m=m, k=256, n=8, path=path)._records
    workgroups = math.prod(record.plan.matmul.groups)
    assert record.error is None and max(submitted) == 100_000 < 25_000 * workgroups
    assert record.time_us.value == pytest.approx(25_000 * workgroups, rel=0.3)
    assert f"cut into {record.plan.submissions} submissions" in "".join(hover_lines(record))


@pytest.mark.parametrize(("path", "tile"), [("scalar", None), ("fragment", Tile(64, 48, 64))])
def test_long_submission_in_every_pass_and_on_a_folded_line(path, tile, monkeypatch):
    require_path(path)
    monkeypatch.setattr(long_dispatch, "_SURELY_SHORT", 0)
    monkeypatch.setattr(long_dispatch, "piece_size", lambda device, dispatch: 5)
    device, narrow_axis = default_session().device, dataclasses.replace(default_session().facts, max_groups=4)
    monkeypatch.setattr(device, "facts", narrow_axis)
    plan = make_plan(Problem("q4_K", 500, 64, 512), variant("after", path, split_k=2, tile=tile), narrow_axis)
    assert len(plan.passes) == 3 and judge_plan(device, plan).error is None


def test_long_submission_is_not_cut_finer_than_fills_the_card(monkeypatch):
    monkeypatch.setattr(long_dispatch, "_time_us", lambda device, one: 200_000 * math.ceil(math.prod(one.groups) / 64))
    device = default_session().device
    monkeypatch.setattr(device, "facts", dataclasses.replace(device.facts, cores=4))
    assert long_dispatch.piece_size(device, Dispatch(None, b"", (10_000, 1))) == 128


@pytest.mark.parametrize(
    ("function", "fault", "cause"),
    [
        ("vkQueueSubmit", "VkErrorDeviceLost", "the device was lost"),
        ("vkQueueWaitIdle", "VkErrorDeviceLost", "the device was lost"),
        ("vkGetQueryPoolResults", "VkErrorDeviceLost", "the device was lost"),
        ("vkAllocateMemory", "VkErrorOutOfDeviceMemory", "out of memory"),
        ("vkEndCommandBuffer", "VkErrorOutOfHostMemory", "out of memory"),
        ("vkQueueSubmit", MemoryError, "out of memory"),
    ],
)
def test_device_lost_out_of_memory(function, fault, cause, vk, monkeypatch):
    """After a panel's first point, the call fails for as long as that VkDevice lives."""
    panel = lab.Panel()
    widget, doomed, honest = panel._widget, default_session().device, getattr(vk, function)
    for name, value in {"m": 32, "k": 256, "n": "9-12"}.items():
        widget.controls.fields[name].value = value

    def failing(*arguments):
        answer = honest(*arguments) if function == "vkQueueWaitIdle" else None
        if widget.records and default_session()._device is doomed:
            raise getattr(vk, fault)() if isinstance(fault, str) else fault()
        return answer if function == "vkQueueWaitIdle" else honest(*arguments)

    monkeypatch.setattr(vk, function, failing)
    assert len(panel.run()) == 2
    assert cause in widget.outcome.value and not widget.run_button.disabled
    assert len(panel.run()) == 8 and widget.outcome.value == ""


def test_device_lost_out_of_memory_while_probing_costs_no_path(vk, monkeypatch):
    require_path("fragment")
    honest = lane_probe.probe_lanes
    faults = [lab.errors.OutOfMemoryError("out of memory")] * 2 + [lab.DeviceError("lost")]

    def probe(*arguments):
        if faults:
            raise faults.pop(0)
        return honest(*arguments)

    monkeypatch.setattr(lane_probe, "probe_lanes", probe)
    with contextlib.closing(probed_afresh(monkeypatch)) as session:
        with pytest.raises(lab.DeviceError, match="out of memory"):
            assert session.facts
        assert session.facts.lanes


@pytest.mark.filterwarnings("ignore:.*cut short")
@pytest.mark.slow
def test_interrupt_or_kill_during_a_sweep(tmp_path):
    file, moments, finished = tmp_path / "run.jsonl", random.Random(0), set()
    arguments = SMALL | {"n": range(65, 165), "path": "scalar", "variant": ["before", "after"], "out": file}

    def kept():
        return {(one.problem.n, one.label): one for one in lab.read(file)._records}

    earlier = {}
    for attempt in range(20):
        with children.running(children.sweep, arguments) as (child, heard):
            started = time.monotonic()
            if attempt % 4 != 3:  # the others die while they start, or read the file
                finished.add(heard.recv())
                start_s = time.monotonic() - started
            time.sleep(moments.uniform(0, start_s if attempt % 4 == 3 else 0.04))
            child.kill()
            with contextlib.suppress(EOFError):
                while True:
                    finished.add(heard.recv())
        assert child.exitcode == -9
        now = kept()
        assert set(itertools.product(finished, ["before", "after"])) <= set(now) and earlier.items() <= now.items()
        earlier = now
    assert len(lab.sweep(**arguments, resume=True)) == len(lab.read(file)) == len(kept()) == 200 > len(earlier)
    assert earlier.items() <= kept().items()


def test_two_panels_or_threads_at_once(monkeypatch):
    device, users = default_session().device, []
    run = device.run
    monkeypatch.setattr(device, "run", lambda *given: users.append(threading.get_ident()) or run(*given))
    panels = [lab.Panel(), lab.Panel()]
    for panel in panels:
        for name, value in {"m": 32, "k": 256, "n": "9-11"}.items():
            panel._widget.controls.fields[name].value = value
    users.clear()
    threads = [threading.Thread(target=panel.run) for panel in panels]
    threads.append(threading.Thread(target=lambda: lab.sweep(**SMALL, n="9-11")))
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert len(list(itertools.groupby(users))) == 3 and [len(panel.results) for panel in panels] == [6, 6]


def test_two_panels_or_threads_at_once_in_two_notebooks(monkeypatch, capsys):
    """The other one is killed while it has the device, which must not keep this one waiting."""
    monkeypatch.setenv("LAB_SHARE_DEVICE", "0")
    with children.running(children.hold_the_device) as (child, heard):
        assert heard.recv() == "held"

        class Impatient(Progress):
            def waiting(self, first_time):
                super().waiting(first_time)
                child.kill()

        with default_session().turn(Impatient()):
            child.join(10)
            assert child.exitcode == -9
    assert capsys.readouterr().err == "Waiting for another run to finish on this device\n"


def test_two_panels_or_threads_at_once_on_one_file(tmp_path):
    """Each opened the file before the first had its turn."""
    file, request = tmp_path / "run.jsonl", make_request(**SMALL, n=[9, 10])
    first, resuming, fresh = (ResultsLog(file, resume, False) for resume in (False, True, False))
    assert run_sweep(default_session(), request, Progress(), first) == run_sweep(
        default_session(), request, Progress(), resuming
    )
    with pytest.raises(lab.FileError, match="exists"):
        run_sweep(default_session(), request, Progress(), fresh)
    assert len(lab.read(file)) == 2


def test_hours_of_clicking(vk, monkeypatch):
    """benchmarks/soak.py watches the real memory, over thousands of measurements."""
    release_vulkan()
    monkeypatch.setattr("lab.gpu.pipelines._KEPT", 2)
    live = dict.fromkeys(("memory", "buffers", "pipelines"), 0)
    makers = {"vkAllocateMemory": "memory", "vkCreateBuffer": "buffers", "vkCreateComputePipelines": "pipelines"}
    breakers = {"vkFreeMemory": "memory", "vkDestroyBuffer": "buffers", "vkDestroyPipeline": "pipelines"}
    for name, kind in (makers | breakers).items():

        def counted(*arguments, honest=getattr(vk, name), kind=kind, change=1 if name in makers else -1):  # noqa: B008
            live[kind] += change
            return honest(*arguments)

        monkeypatch.setattr(vk, name, counted)
    panel = lab.Panel()
    tracemalloc.start()
    held = []
    for m, n in zip(range(33, 39), itertools.cycle(["1,9", "8,65"])):
        for name, value in {"m": m, "k": 256, "n": n}.items():
            panel._widget.controls.fields[name].value = value
        assert len(panel.run()) == 4 and live == {"memory": 1, "buffers": 1, "pipelines": 2}  # the staging buffer
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < 200_000


def test_damaged_cache_two_processes_filling_it_read_only_home(tmp_path):
    expected = lab.matmul(lab.Weights.random("q4_0", 4, 32), np.ones((1, 32))).tolist()
    (tmp_path / "tools").symlink_to(cache_folder() / "tools")

    def products(count):
        with contextlib.ExitStack() as stack:
            started = [
                stack.enter_context(children.running(children.multiply, LAB_CACHE_DIR=str(tmp_path)))
                for _ in range(count)
            ]
            return [heard.recv() for _, heard in started]

    assert products(2) == [expected] * 2
    entries = {file: file.read_bytes() for file in tmp_path.glob("*/*") if file.parent.name != "tools"}
    for file, content in entries.items():
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert products(1) == [expected]
    assert all(file.read_bytes() == entries[file] for file in tmp_path.glob("spirv/*")) and len(entries) > 1

    for folder in {file.parent for file in entries}:  # root can write anywhere, but not below a file
        folder.rename(tmp_path / f"old {folder.name}")
        folder.touch()
    assert products(1) == [expected]


def test_damaged_cache_or_read_only_home_has_a_tool_fetched_again(tmp_path, monkeypatch):
    async def install(tool):
        (tool.prefix / "bin").mkdir(parents=True)
        (tool.prefix / "bin" / "glslc").write_text("a program")

    (tmp_path / "home").touch()
    monkeypatch.setenv("LAB_CACHE_DIR", str(tmp_path / "home" / "cache"))
    monkeypatch.delenv("LAB_NO_DOWNLOAD", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(fetch, "_install", install)
    program = fetch.fetch(fetch.COMPILER) / "bin" / "glslc"
    for damaged in ([program], [program, program.parents[1] / ".sizes"]):
        for file in damaged:
            file.write_text("")
        assert fetch.fetch(fetch.COMPILER) == program.parents[1] and program.read_text() == "a program"
    program.parents[3].chmod(0o777)  # where anyone could have planted it
    with pytest.raises(lab.SetupError, match="set LAB_CACHE_DIR"):
        fetch.fetch(fetch.COMPILER)


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [
        (["check", "--type", "q4_KK"], "did you mean q4_K"),
        (["check", "--type", ""], "choose from f32"),
        (["check", "--path", "scaler"], "did you mean scalar"),
        (["check", "--path", ""], "choose from auto"),
        (["check", "--no-edges", "--random", "0"], "nothing to check"),
        (["replay", REFERENCE / "cliffs.jsonl", "--type", "q5_K"], "there is q4_K"),
        (["explain", REFERENCE / "cliffs.jsonl", "--label", "aftr"], "before, after"),
        (["model", "phi-3"], "phi-3-mini"),
    ],
)
def test_a_filter_that_matches_nothing(arguments, nearest, capsys):  # llama.cpp's thread 11559
    assert main(list(map(str, arguments))) == 2
    out, err = capsys.readouterr()
    assert out == "" and nearest in err

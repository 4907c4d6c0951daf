"""What other vendors' drivers do and ours do not, with made-up facts and faults."""

import dataclasses
import subprocess
import sys

import pytest
from cards import CARDS
from support import FASTEST, HOPPER, QUANTISING, variant

import lab
from lab.gpu import clock, fetch
from lab.gpu.binding import vk
from lab.gpu.compiler import compile_shader
from lab.gpu.device import Device
from lab.gpu.hardware import unusable_gpu_notice
from lab.gpu.heaps import CACHED, DEVICE_LOCAL, MAPPABLE, Heaps, MemoryType
from lab.gpu.spirv import Op, instructions
from lab.gpu.work import Timestamp, scalar_multiplies
from lab.kernels.paths.matvec import MatvecConfig
from lab.kernels.planner import make_plan, require_memory, why_auto_keeps_to_tiles
from lab.run import ceilings
from lab.run.judging import judge_plan
from lab.run.progress import ProgressBar
from lab.spec import Precision, Problem, Variant

RDNA3 = CARDS[2]
GIB = 2**30
WORK = scalar_multiplies(100, 512)  # 100 µs on a made-up card
TIMED = [WORK, Timestamp(), WORK, WORK, Timestamp(), WORK, Timestamp()]


def made_up_clock(spoil=lambda reading: reading, waking_us=20, **facts):
    def submit(steps, host_times_it):
        now_us, ticks = 0, []
        for step in steps:
            if isinstance(step, Timestamp):
                ticks.append(10**9 + 1000 * now_us)
            else:
                now_us += step.groups[0]
        return spoil(clock.Reading(ticks, 1.0, now_us + waking_us))

    return clock.Clock(dataclasses.replace(HOPPER, **facts), submit)


def with_ticks(change):
    return lambda reading: reading._replace(ticks=change(list(reading.ticks))) if reading.ticks else reading


FAULTS = {
    "stood still": with_ticks(lambda ticks: ticks[-1:] * len(ticks)),
    "come late": with_ticks(lambda ticks: ticks[:1] + ticks[-1:] * (len(ticks) - 1)),
    "timestamp of 0": with_ticks(lambda ticks: [0, *ticks[1:]]),
    "more time": with_ticks(lambda ticks: [tick * 11 // 10 for tick in ticks]),
    "less time": with_ticks(lambda ticks: [tick * 9 // 10 for tick in ticks]),
    "period": lambda reading: reading._replace(period_ns=1.01),
}


@pytest.mark.parametrize("waking_us", [20, 3000])
def test_a_sound_clock_is_used_however_late_the_host_wakes(waking_us):
    sound = made_up_clock(waking_us=waking_us)
    assert (sound.fault, sound.intervals_us(TIMED)) == (None, [200, 100])


@pytest.mark.parametrize("fault", FAULTS)
def test_the_hosts_clock_takes_over_from_a_faulty_one(fault):
    faulty = made_up_clock(FAULTS[fault])
    assert fault in faulty.fault and faulty.intervals_us(TIMED) == [220, 120]


def test_and_from_none_at_all():
    assert made_up_clock(timestamp_bits=0).intervals_us(TIMED) == [220, 120]


def test_a_sweep_whose_clock_fails_midway_goes_on_by_the_hosts_and_says_so(session, monkeypatch, tmp_path):
    monkeypatch.setattr(session.device.clock, "fault", None)
    ticks = Device._ticks

    def fail_from_now(self, records):
        monkeypatch.setattr(Device, "_ticks", lambda self, stamps: [0, *ticks(self, stamps)[1:]])

    monkeypatch.setattr(ProgressBar, "measured", fail_from_now)
    sweep = {"type": "q4_K", "m": 32, "k": 256, "n": [128, 129], "variant": "after", "out": tmp_path / "run.jsonl"}
    with pytest.warns(lab.LabWarning, match="timed by the host's clock, since it gave a timestamp of 0"):
        lab.sweep(**sweep)
        lab.sweep(**sweep, resume=True)
    sound, by_the_host = sorted(lab.read(sweep["out"])._records, key=lambda record: record.method.clock)
    assert (sound.method.clock, sound.cautions) == ("gpu", ()) and sound.pass_us
    assert by_the_host.method.clock == "host" and by_the_host.cautions and not by_the_host.pass_us
    assert 0 < min(by_the_host.samples_us) <= max(by_the_host.samples_us) < 1e7


def test_this_devices_clock_agrees_with_the_hosts(session):
    with session.turn() as device:
        assert device.clock.fault is None


@pytest.mark.parametrize(("matrix_tflops", "path", "with_bytes"), [(9, "scalar", "intdot"), (40, "coopmat", None)])
def test_auto_takes_matrices_only_where_their_ceiling_shows_hardware(monkeypatch, matrix_tflops, path, with_bytes):
    monkeypatch.setattr(ceilings, "_remembered", lambda facts: lab.Ceilings("", matrix_tflops, 20, 500, ""))
    card, problem = ceilings.with_matrices_judged(RDNA3, None), Problem("q4_K", 4096, 512, 4096)
    assert {make_plan(problem, way, card).path for way in (FASTEST, variant("after", "auto"))} == {path}
    assert make_plan(problem, variant("after", "coopmat"), card).path == "coopmat"
    assert ("ceilings" in why_auto_keeps_to_tiles(card)) == (path == "scalar")
    if with_bytes:
        hopper = ceilings.with_matrices_judged(HOPPER, None)
        assert make_plan(problem, dataclasses.replace(FASTEST, precision=QUANTISING), hopper).path == with_bytes


def test_no_ceiling_hangs_on_a_test_that_finite_arithmetic_folds_away():
    is_nan, is_infinite, integers_equal = 156, 157, 170
    used = {one.op for one in instructions(compile_shader(WORK.kernel.shader))}
    assert integers_equal in used and used.isdisjoint({is_nan, is_infinite})


@pytest.mark.parametrize("in_spans", [False, True])
def test_other_drivers_may_not_reassociate_the_decoding_of_halves(session, in_spans):
    if "shaderFloat16" not in session.facts.features:
        pytest.skip("this device has no f16 arithmetic")
    unknown = dataclasses.replace(session.facts, name="an unknown card", driver="unknown")
    by_element = variant("after", "scalar", precision=Precision("f16"))
    way = Variant("", MatvecConfig(True, 2 * unknown.subgroup_size, 2, 0)) if in_spans else by_element
    plan, no_contraction = make_plan(Problem("q4_0", 37, 2, 512), way, unknown), 42
    code = instructions(compile_shader(plan.matmul.kernel.shader))
    assert any(one.op == Op.DECORATE and one.operands[1] == no_contraction for one in code)
    with session.turn() as device:
        assert judge_plan(device, plan).error is None


# As an APU lists them: the host's memory, and a small part set aside for the GPU.
APU_TYPES = [MemoryType(1, DEVICE_LOCAL), MemoryType(0, MAPPABLE), MemoryType(1, DEVICE_LOCAL | MAPPABLE)]
APU_TYPES += [MemoryType(0, MAPPABLE | CACHED)]


def test_an_integrated_gpu_has_all_its_heaps():
    integrated, discrete = (Heaps([15 * GIB, GIB // 2], APU_TYPES, shared) for shared in (True, False))
    assert (integrated.usable_bytes, discrete.usable_bytes) == (15.5 * GIB, GIB // 2)
    assert [integrated.types_for(size, on_host=False) for size in (GIB // 4, GIB, 16 * GIB)] == [[0, 1], [1], []]
    assert [discrete.types_for(size, on_host=False) for size in (GIB // 4, GIB)] == [[0], []]
    assert integrated.types_for(GIB, on_host=True) == [3]
    require_memory(Problem("f16", 32000, 1, 8192), dataclasses.replace(HOPPER, memory_bytes=integrated.usable_bytes))


def test_a_buffer_goes_to_the_next_heap_when_one_is_full(session, monkeypatch):
    allocate, tries, types_for = vk.vkAllocateMemory, [], Heaps.types_for

    def full_at_first(*arguments):
        tries.append(arguments)
        if not tries[1:]:
            raise vk.VkErrorOutOfDeviceMemory
        return allocate(*arguments)

    with session.turn() as device:
        monkeypatch.setattr(Heaps, "types_for", lambda *arguments: types_for(*arguments)[:1] * 2)
        monkeypatch.setattr(vk, "vkAllocateMemory", full_at_first)
        with device.allocate(64) as buffer:
            assert buffer.address and len(tries) == 2


def test_a_loader_that_its_bare_name_does_not_find_is_used(tmp_path):
    """With another name inside, a loaded library is not found by the usual one, as on macOS."""
    if sys.platform != "linux":
        pytest.skip("it reads /proc")
    (tmp_path / "lib").mkdir()
    whole = (fetch.fetch(fetch.LOADER) / "lib" / "libvulkan.so.1").read_bytes()
    (tmp_path / "lib" / "libvulkan.so.1").write_bytes(whole.replace(b"libvulkan.so.1\0", b"libvulkan.so.9\0"))
    code = """if True:
        import importlib, os, sys
        os.environ["VULKAN_SDK"], usual = sys.argv[1], importlib.import_module

        def without_the_systems(name):
            importlib.import_module = usual
            try:
                usual(name)
            finally:
                [sys.modules.pop(one, None) for one in ("vulkan", "vulkan._vulkan")]
            raise OSError

        from lab import gpu
        import lab.gpu.fetch
        importlib.import_module = without_the_systems
        from lab.gpu.binding import vk
        print(vk.lib, len(gpu.all_facts()) > 0)
    """
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert str(tmp_path) in done.stdout and "True" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("system", "slot", "said"),
    [
        ("linux", ("0x1414", "0x030200"), "WSL2"),
        ("linux", ("0x1414", "0x030000"), None),
        ("darwin", None, "MoltenVK"),
        ("win32", None, "maker"),
    ],
)
def test_every_system_says_that_software_stands_in(tmp_path, system, slot, said):
    (tmp_path / "slot").mkdir()
    for name, text in zip(("vendor", "class"), slot or (), strict=False):
        (tmp_path / "slot" / name).write_text(f"{text}\n")
    notice = unusable_gpu_notice([dataclasses.replace(HOPPER, kind="software")], tmp_path, system)
    assert (said in notice and "in software" in notice) if said else notice is None
    assert unusable_gpu_notice([HOPPER], tmp_path, system) is None

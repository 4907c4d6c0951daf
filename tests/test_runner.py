"""The runner in C++: its example on a real driver, and what it records for a card that we lack."""

import itertools
import os
import shutil
import struct
import subprocess
import zlib
from dataclasses import replace

import numpy as np
import pytest
from runners import SCRATCH, WAIT, Recorder, build_runner, bundle_of
from support import FASTEST, HOPPER, ROOT, require_path

import lab
from lab.gpu import validation
from lab.gpu.sources import constants_by_id
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.run.operands import Operands, random_activations
from lab.run.progress import Progress
from lab.spec import Experts, Problem, TileConfig
from lab.store.bundles import MANIFEST, bundle_files, write_bundle
from lab.store.learned import Learned
from lab.tools.export.exporting import header_for
from lab.tools.export.planning import plan_every
from lab.tools.export.shapes import shapes_of

pytestmark = pytest.mark.slow
A, B, D, IDS = (2**33 * place for place in range(1, 5))
SHAPE = ("iq4_nl", 37, 288)  # it has a codebook, and is ragged both ways


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return lab.export(SHAPE, tmp_path_factory.mktemp("a bundle, é"), max_n=1).folder


@pytest.fixture(scope="module")
def built(small, tmp_path_factory):
    """It is built from the bundle's own copy."""
    return build_runner(small / "runner", tmp_path_factory.mktemp("runner"))


@pytest.fixture
def recorder(built, small):
    return Recorder(built, small / "runner", HOPPER)


def example(built, bundle, weights, b, folder, ids=None, validated=True, **environment):
    files = {name: folder / name for name in ("a", "b", "d", "ids")}
    weights.blocks.tofile(files["a"]), b.tofile(files["b"])
    words = [bundle, weights.type, weights.m, len(b), weights.k, files["a"], files["b"], files["d"]]
    if ids is not None:
        ids.astype(np.int32).tofile(files["ids"])
        words += [weights.matrices, ids.shape[1], files["ids"]]
    if validated:
        environment |= validation.child_settings(False) | {"VK_INSTANCE_LAYERS": validation.LAYER}
    done = subprocess.run(
        [built / "lab-example", *map(str, words)], env=os.environ | environment, capture_output=True, text=True
    )
    return done, done.returncode or np.fromfile(files["d"], np.float32)


def product(*arguments, **options):
    done, d = example(*arguments, **options)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    return d


def test_the_layer_would_speak(built, small, tmp_path):
    """With a feature struck from the manifest, the example makes its device without it."""
    rewrite(shutil.copytree(small, tmp_path / "bundle"), " storageBuffer16BitAccess", "")
    done, _ = example(built, tmp_path / "bundle", lab.Weights.random(*SHAPE), random_activations(1, 288), tmp_path)
    assert "VUID" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("path", "activations"),
    [*((name, "f16") for name in PATHS), ("intdot", "q8_1"), ("fragment", "q8_1"), ("auto", "f16")],
)
def test_the_example_gives_what_matmul_does(path, activations, built, tmp_path):
    if path != "auto":
        require_path(path, activations)
    n, way = 2 if path == "matvec" else 9, {"path": path, "activations": activations}
    shapes = [SHAPE, {"type": "q4_K", "m": 37, "k": 256, "experts": (4, 2), "b_rows": "separate"}][
        : 1 + (path != "auto")
    ]
    bundle = lab.export(shapes, tmp_path / "bundle", max_n=n, **way).folder
    weights, b = lab.Weights.random(*SHAPE), random_activations(n, 288)
    assert np.array_equal(product(built, bundle, weights, b, tmp_path), lab.matmul(weights, b, **way).ravel())
    if shapes[1:]:
        weights, b = lab.Weights.random("q4_K", 37, 256, matrices=4), random_activations(2 * n, 256).reshape(n, 2, 256)
        ids = np.array([(token % 4, (token + 1) % 4) for token in range(n)])
        expected = lab.matmul(weights, b, ids=ids, **way)
        ids[1, 0], expected[1, 0] = -1, 0
        assert np.array_equal(product(built, bundle, weights, b, tmp_path, ids), expected.ravel())


def test_the_example_runs_what_only_a_gpu_would_choose(built, session, tmp_path):
    require_path("fragment")
    cases = {
        variant.label: (variant, problem) for variant, problem in PATHS["fragment"].edge_cases("f32", session.facts)
    }
    plans = [
        make_plan(replace(cases[label][1], n=n), cases[label][0], session.facts)
        for n, label in enumerate(("converts B", "after+stream_k", "sliced"), 3)
    ]
    assert {step.name for plan in plans for step in plan.passes} == {"convert A", "convert", "matmul", "reduce"}
    for way, problem in PATHS["fragment"].edge_cases("iq2_xxs", session.facts):
        plans += [make_plan(problem, way, session.facts)] if way.label == "decoded first" else []
    assert plans[-1].passes[0].kernel.shader.file == "decode.comp"
    bundle_of(plans, session.facts, tmp_path / "bundle")
    for plan in plans:
        operands = Operands.random(plan.problem)
        with session.turn() as device, operands.launcher(device, [plan]) as launcher:
            expected = launcher.product(plan).ravel()
        assert np.array_equal(product(built, tmp_path / "bundle", operands.weights, operands.b, tmp_path), expected)


def test_the_example_refuses_by_name(built, small, tmp_path):
    weights, b = lab.Weights.random(*SHAPE), random_activations(2, 288)
    rewrite(other := shutil.copytree(small, tmp_path / "other"), "\ndevice ", "\ndevice a new ")
    for bundle, a, rows, why in (
        (small, weights, b, "does not have its n"),
        (small, lab.Weights.random("q4_0", 37, 288), b[:1], "does not have that shape"),
        (small, weights, b[:1, :32], "B's file has another size"),
        (other, weights, b[:1], "the bundle is for a new "),
        (tmp_path, weights, b[:1], "is no bundle"),
    ):
        done, _ = example(built, bundle, a, rows, tmp_path, validated=False)
        assert done.returncode == 1 and why in done.stderr and not (tmp_path / "d").exists()


def rewrite(folder, old, new):
    """It mends the checksum too."""
    text = (folder / MANIFEST).read_text().rpartition("checksum ")[0]
    assert old in text
    body = text.replace(old, new, 1).encode()
    (folder / MANIFEST).write_bytes(body + b"checksum %d\n" % zlib.crc32(body))


def on_hopper(folder, *problems, variant=FASTEST):
    return bundle_of([make_plan(problem, variant, HOPPER) for problem in problems], HOPPER, folder)


def matmul_of(problem, place=0, **more):
    sizes = {name: getattr(problem, name) for name in ("type", "m", "n", "k")}
    if experts := problem.experts:
        sizes |= {"experts": experts.count, "used": experts.used, "separate_b": experts.separate_b, "ids": IDS}
    return sizes | {"a": A + 2**30 * place, "b": B, "d": D + 2**30 * place} | more


def addresses(command, count):
    return struct.unpack_from(f"<{count}Q", command.push_constants)


def stages(commands):
    return [list(stage) for waits, stage in itertools.groupby(commands, lambda one: one is WAIT) if not waits]


def test_it_records_each_plan_of_a_card_as_the_lab_would(recorder, tmp_path):
    dense = [Problem("q6_K", 4096, n, 14336) for n in (1, 9, 65, 129, 512)]
    with_experts = [Problem("q4_K", 768, n, 2048, experts=Experts(128, 8)) for n in (1, 33, 512)]
    plans = on_hopper(tmp_path, *dense, *with_experts)
    assert {"group", "convert", "skip", "reduce"} <= {step.name for plan in plans for step in plan.passes}
    assert recorder.open(tmp_path, at_once=1) == "LAB_OK"
    for plan in plans:
        recorder.scratch.busy = False
        assert recorder.record(matmul_of(plan.problem, ids_stride=128)) == "LAB_OK"
        assert [one is WAIT for one in recorder.commands] == [
            waits for step in plan.passes for waits in [True] * step.waits + [False]
        ][1:]
        places = {"a": A, "b": B, "d": D, "ids": IDS, "codebook": 0, "nothing": 0}
        for step, command in zip(plan.passes, (one for one in recorder.commands if one is not WAIT), strict=True):
            found = addresses(command, len(step.buffers))
            assert [places.setdefault(*pair) for pair in zip(step.buffers, found, strict=True)] == list(found)
            values = [128 if name == "ids_stride" else value for name, value in step.arguments]
            assert command.push_constants[8 * len(found) :] == struct.pack(f"<{len(values)}I", *values)
            assert (command.groups, command.constants) == (step.groups, constants_by_id(step.kernel))
        ends = [
            end
            for name, size in sorted(plan.scratch, key=lambda one: places[one[0]])
            for end in (places[name], places[name] + size)
        ]
        assert (ends := [SCRATCH, *ends, SCRATCH + recorder.scratch.size]) == sorted(ends)


def test_q_k_and_v_overlap_and_share_their_b(recorder, tmp_path):
    problems = [Problem("q4_K", 4096, 200, 4096), Problem("q4_K", 1024, 200, 4096), Problem("q6_K", 1024, 200, 4096)]
    plans = [
        make_plan(problem, replace(FASTEST, config=TileConfig("fragment", lab.spec.Tile(128, width, 64), 2)), HOPPER)
        for problem, width in zip(problems, (112, 128, 128), strict=True)
    ]
    plans = [make_plan(p.problem, replace(FASTEST, config=replace(p.config, converts_b=False)), HOPPER) for p in plans]
    assert plans[0].tiling.padded_n != plans[1].tiling.padded_n
    bundle_of(plans, HOPPER, tmp_path)
    assert recorder.open(tmp_path) == "LAB_OK"
    q, k, v = (matmul_of(problem, place) for place, problem in enumerate(problems))
    assert recorder.record(q, k, v) == "LAB_OK"
    converts, matmuls, reductions = stages(recorder.commands)
    assert [len(converts), len(matmuls), len(reductions)] == [2, 3, 3]  # each type has an order of its own
    first, second = (addresses(one, 3)[2] for one in converts)
    assert [addresses(one, 2)[1] for one in matmuls] == [first, first, second]
    assert len({addresses(one, 3)[2] for one in matmuls}) == 3

    assert recorder.record(q, k | {"b": B + 2**30}) == "LAB_OK"
    assert recorder.commands[0] is WAIT and len(stages(recorder.commands)[0]) == 2
    recorder.scratch.size, recorder.scratch.busy = recorder.lib.lab_scratch_bytes(recorder.bundle, 1), False
    assert recorder.record(q, k) == "LAB_OK"
    assert list(map(len, stages(recorder.commands))) == [1] * 6
    recorder.scratch.size -= 1
    assert recorder.record(q).startswith("LAB_BAD_CALL the scratch needs") and recorder.commands == []


def test_matmuls_at_once_have_counters_of_their_own(recorder, tmp_path):
    (plan,) = on_hopper(tmp_path, Problem("q4_K", 4096, 16, 4096), variant=PATHS["fragment"].variant("after+stream_k"))
    assert recorder.open(tmp_path) == "LAB_OK" and plan.matmul.buffers[5] == "counters"
    assert recorder.record(*(matmul_of(plan.problem, place) for place in range(4))) == "LAB_OK"
    counters = [addresses(one, 6)[5] for one in stages(recorder.commands)[-1]]
    assert len(counters) == 4 and min(np.diff(counters)) >= dict(plan.scratch)["counters"]


def test_what_is_not_its_own_is_left_with_nothing_recorded(recorder, tmp_path):
    class Planner:
        def plan(self, problem, variant):
            return make_plan(problem, variant, HOPPER)

    problems = [Problem("q4_K", 4096, n, 4096) for n in (1, 32)]
    bundle_of(plan_every(problems, {}, FASTEST, Planner(), HOPPER, Progress()), HOPPER, tmp_path)
    assert recorder.open(tmp_path) == "LAB_OK"
    one, many = map(matmul_of, problems)
    assert recorder.record(one | {"addends": [0, IDS]}) == "LAB_OK"
    assert addresses(recorder.commands[-1], 6)[4:] == (0, IDS)
    for change, why in (
        ({"m": 4097}, "shape"),
        ({"type": "q4_0"}, "shape"),
        ({"experts": 2, "used": 1}, "shape"),
        ({"n": 33}, "its n"),
        ({"n": 0}, "its n"),
        ({"addends": [IDS, 0]}, "does not fuse"),
        ({"n": 1, "scales": IDS}, "does not fuse"),
        ({"gate": IDS}, "does not fuse"),
        ({"n": 1, "d": B + 16}, "written over its B"),
        ({"least_b_bits": 32}, "round B"),
        ({"b": B + 4}, "misaligned"),
        ({"d": 0}, "no address"),
    ):
        status = recorder.record(one, many | change)
        assert status.startswith("LAB_NOT_MINE") and why in status and recorder.commands == []


def test_a_models_matmuls_get_the_plan_for_their_place_in_the_graph(recorder, tmp_path):
    model = shapes_of("llama-3-8b")
    q, up, down = problems = [Problem("q4_K", m, 512, k) for m, k in ((4096, 4096), (14336, 4096), (4096, 14336))]
    plans = plan_every(problems, model.settings, FASTEST, Learned().winners(HOPPER), HOPPER, Progress())
    write_bundle(tmp_path, bundle_files(header_for("a test", 512, plans, HOPPER), plans))
    assert recorder.open(tmp_path) == "LAB_OK"

    def passes(*matmuls):
        assert recorder.record(*matmuls) == "LAB_OK"
        return stages(recorder.commands)

    (alone,), in_company = passes(matmul_of(q))[-1], passes(matmul_of(q), matmul_of(q, 1))[-1]
    assert (
        alone.groups[0] > 0.9 * HOPPER.cores
        and [one.groups[0] < 0.7 * HOPPER.cores for one in in_company] == [True] * 2
    )
    _, (pair,) = passes(matmul_of(up, gate_a=IDS, d=B))
    assert addresses(pair, 7)[0::6] == (A, IDS) and 0.9 * HOPPER.cores < pair.groups[0] <= HOPPER.cores
    for addend in (0, IDS):
        (convert,), *_, (last,) = passes(matmul_of(down, gate=B + 2**30, d=B, addends=[addend, 0]))
        assert addresses(convert, 5)[1::3] == (B, B + 2**30) and addresses(last, 4)[1:] == (B, addend, 0)


def test_a_stored_bundle_of_format_1_opens_whole(recorder):
    folder, problem = ROOT / "tests/stored/bundle-format-1", Problem("iq4_nl", 64, 33, 4096, experts=Experts(8, 2))
    (row,) = lab.Bundle(folder).to_frame().itertuples()
    assert (row.type, row.experts, row.n, row.paths, row.pipelines) == ("iq4_nl", "8/2", "33", "scalar", 5)
    assert recorder.open(folder) == "LAB_OK" and recorder.record(matmul_of(problem)) == "LAB_OK"
    assert [[one.groups[0] for one in stage] for stage in stages(recorder.commands)] == [[1], [264], [144, 1], [9]]
    reduce = recorder.commands[-1]
    assert reduce.push_constants[8:] == struct.pack("<QII", D, 4224, 8) and reduce.constants == {0: 128}


def test_another_device_or_version_is_refused(recorder, tmp_path):
    on_hopper(tmp_path, Problem("q4_K", 256, 64, 256))
    assert "needs cooperativeMatrix, which" in recorder.open(tmp_path, left_off="shaderInt cooperativeMatrix")
    assert recorder.open(tmp_path, left_off="cooperativeMatrixWorkgroupScope") == "LAB_OK"
    for change, why in (
        ({"name": "a Blackwell card"}, "a Hopper card, not a Blackwell card"),
        ({"driver": "newer"}, "the driver described, not newer"),
        ({"subgroup_size": 64}, "subgroups of 32, not 64"),
    ):
        recorder.facts = replace(HOPPER, **change)
        assert recorder.open(tmp_path) == f"LAB_OTHER_DEVICE the bundle is for {why}; export it again here"
    rewrite(tmp_path, "bundle 1", "bundle 2")
    assert recorder.open(tmp_path).startswith("LAB_OTHER_VERSION the bundle has format 2")
    with pytest.raises(lab.FileError, match="has format 2"):
        lab.Bundle(tmp_path)


def test_the_runner_and_the_lab_refuse_the_same_damage(recorder, tmp_path):
    on_hopper(tmp_path, Problem("iq2_xxs", 256, 64, 256))
    random = np.random.default_rng(0)
    for file in [one for one in sorted(tmp_path.iterdir()) if one.is_file()]:
        whole = file.read_bytes()
        places = random.integers(20, len(whole) - 2, 10)
        flipped = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in places]
        for content in [*flipped, *(whole[:at] for at in places), b"", whole + b"more", None]:
            file.unlink() if content is None else file.write_bytes(content)
            assert recorder.open(tmp_path).startswith("LAB_DAMAGED")
            with pytest.raises(lab.FileError, match=r"damaged|no bundle"):
                lab.Bundle(tmp_path)
        file.write_bytes(whole)
    text = (tmp_path / MANIFEST).read_text()
    for saved in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.rstrip().encode(), f"{text}\n".encode()):
        (tmp_path / MANIFEST).write_bytes(saved)
        assert recorder.open(tmp_path) == "LAB_OK" and lab.Bundle(tmp_path).max_n == 64
    for old, new in (("\npass ", "\npass 99"), (" codebook ", " @9 "), ("\nfile ", "\nfile ../"), ("\nshape ", "\n")):
        (tmp_path / MANIFEST).write_text(text)
        rewrite(tmp_path, old, new)
        assert recorder.open(tmp_path).startswith("LAB_DAMAGED")

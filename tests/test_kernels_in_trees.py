"""A bundle inside a tree's Vulkan backend. benchmarks/program_checks.py does the like with llama.cpp itself."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import gguf
import graphs
import numpy as np
import pandas as pd
import pytest
from gguf_files import write
from support import ROOT, require_path
from test_runner import rewrite
from trees import SLOW

import lab
from benchmarks import programs
from lab.cli import main
from lab.gpu.binding import LOADER_PATH
from lab.run.checkouts.hooking import source_to_build
from lab.run.checkouts.snapshot import snapshot_of
from lab.run.ggml.builds import BACKENDS
from lab.run.operands import random_activations
from lab.spec.estimates import SLOWER
from lab.tools.export import racing

DOORS = "ggml/src/ggml-vulkan/ggml-vulkan.cpp"
SHAPES = [("q8_0", (64, 96), 64), ("q8_0", 128, 256), ("q4_0", 64, 64, (4, 2), "shared")]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    require_path("fragment")
    return lab.export(SHAPES, tmp_path_factory.mktemp("bundle"), max_n=3, path="fragment")


@pytest.fixture(scope="module")
def fusing(tmp_path_factory):
    return lab.export(SHAPES[:2], tmp_path_factory.mktemp("fusing"), max_n=2)


def run(command, session, **environment):
    environment |= BACKENDS["vulkan"].showing(session.index, session.uuid)
    loader = {"LD_PRELOAD": LOADER_PATH} if LOADER_PATH else {}
    return subprocess.run(command, env=os.environ | loader | environment, capture_output=True, text=True)


def report_on_a_graph(built, graph, expected, session, folder, **switches):
    command = [sys.executable, ROOT / "tests" / "graphs.py", built, graph, folder / "in.npz", folder / "out.npz"]
    done = run(command, session, GGML_VK_LAB_REPORT="1", **switches)
    assert done.returncode == 0, done.stderr
    found = np.load(folder / "out.npz")
    for name, d in expected.items():
        assert np.linalg.norm(found[name] - d) < 3e-3 * np.linalg.norm(d), name
    return done.stderr


def test_a_graph_is_right_with_matmuls_grouped_fused_and_left(tree, bundle, fusing, session, tmp_path):
    square, wide = (lab.Weights.random("q8_0", m, 64, seed=m) for m in (64, 96))
    b = random_activations(3, 64)
    np.savez(tmp_path / "in.npz", square=square.blocks, wide=wide.blocks, b=b, token=b[:1])
    expected = {"q": b @ square.decode().T, "k": b @ wide.decode().T}
    expected |= {"after": expected["q"] @ wide.decode().T, "added": expected["q"][:1] + b[:1]}
    for kernels, switches, told in (
        (bundle, {}, "took 4 of 4 matmuls, 1 of them fused, 0 gated, 0 normed and 1 beside another"),
        (
            bundle,
            {"GGML_VK_LAB_DISABLE_GROUPS": "1"},
            "took 4 of 4 matmuls, 1 of them fused, 0 gated, 0 normed and 0 beside another",
        ),
        (fusing, {}, "took 1 of 4 matmuls, 1 of them fused, 0 gated, 0 normed and 0 beside another"),
        (fusing, {}, "left 2 of q8_0 m=96 k=64: the bundle does not have its n"),
    ):
        with tree.left_alone():
            built = tree.checkout.with_kernels(kernels).build(programs=[])
        assert told in report_on_a_graph(built, "attention", expected, session, tmp_path, **switches)


def test_a_models_norms_gates_and_residuals_are_taken_unless_their_nodes_are_needed(tree, session, tmp_path):
    require_path("fragment")
    shapes = {"square": (64, 64), "wide": (32, 64), "gate": (96, 64), "up": (96, 64), "down": (64, 96)}
    matrices = {name: lab.Weights.random("q8_0", *shape, seed=len(name)) for name, shape in shapes.items()}
    blocks = {name: one.blocks for name, one in matrices.items()}
    roles = {"attn_q": "square", "attn_output": "square", "attn_k": "wide"}
    roles |= {f"ffn_{name}": name for name in ("gate", "up", "down")}
    tensors = {f"blk.0.{role}.weight": (blocks[name], gguf.GGMLQuantizationType.Q8_0) for role, name in roles.items()}
    kernels = lab.export(write(tmp_path / "model.gguf", tensors), tmp_path / "bundle", max_n=3, path="fragment")
    b, weights = np.split(random_activations(4, 64), [3])
    np.savez(tmp_path / "in.npz", b=b, weights=weights, **blocks)

    def normed(x):
        return x * weights / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + graphs.EPSILON)

    square, wide, gate, up, down = (one.decode().T for one in matrices.values())
    expected, ups = {"first": (x := b @ square + b)}, []
    for block in range(3):
        gates, ups = (inner := normed(x)) @ gate, [*ups, inner @ up]
        expected[f"block {block}"] = x = (product := (gates / (1 + np.exp(-gates)) * ups[-1]) @ down) + x
    expected |= {"ups": ups[1] + ups[2], "needed": product + inner, "again": (x := product + x)}
    expected |= {"q": (q := normed(x) @ square), "k": normed(x) @ wide, "last": q @ square + x}
    built = tree.checkout.with_kernels(kernels).build(programs=[])
    for switches, told in (
        ({}, "took 14 of 14 matmuls, 4 of them fused, 2 gated, 4 normed and 3 beside another"),
        ({"GGML_VK_LAB_DISABLE_GROUPS": "1"}, "took 14 of 14 matmuls, 4 of them fused, 2 gated, 2 normed and 0 beside"),
        ({"GGML_VK_LAB_DISABLE_FUSION": "1"}, "took 14 of 14 matmuls, 0 of them fused, 0 gated, 0 normed and 4 beside"),
    ):
        assert told in report_on_a_graph(built, "layers", expected, session, tmp_path, **switches)


def test_a_sweep_races_it_beside_the_stock_build_and_says_what_ran(tree, bundle, tmp_path, capsys):
    case = ["--type", "q4_0", "--m", "64", "--k", "64", "--experts", "4/2", "--n", "3,4", "--path", "ggml"]
    out = ["--out", str(tmp_path / "run.jsonl"), "--format", "markdown"]
    assert main(["run", *case, "--ggml", f"{tree.folder}@", "--kernels", str(bundle.folder), *out]) == 0
    said = capsys.readouterr()
    assert "the bundle lacks q4_0 m=64 n=4 k=64 experts=4/2, so kernels runs ggml's own" in said.err
    assert "--kernels BUNDLE" in said.out and str(tmp_path) not in said.out
    frame = lab.read(tmp_path / "run.jsonl").to_frame()
    ours = frame[frame.pipelines.str.contains("lab_")]
    assert (list(ours.label), list(ours.n)) == (["kernels"], [3]) and ours.peer.str.contains(r"\+kernels").all()
    assert frame.error.isna().all() and set(frame.label) == {"stock", "kernels"}


def test_bench_says_how_many_it_took_and_refuses_none(tree, fusing, tmp_path):
    sides = {"stock": tree.checkout, "ours": tree.checkout.with_kernels(fusing)}
    bench = lab.bench(tree.folder / "model.gguf", ggml=sides, n=[1, 2, 3], generate=0, budget=1, matmuls=False)
    assert "The bundle in ours took 4 of the 6 matmuls" in str(bench) and "--kernels BUNDLE" in bench.to_markdown()
    assert bench._exhibit().figures[0]["layout"]["yaxis"]["title"]["text"] == "tokens/s"
    with pytest.raises(lab.UnsupportedError, match="ours's bundle took no matmul"):
        lab.bench(tree.folder / "model.gguf", ggml=sides, n=3, generate=0, matmuls=False)


def test_a_build_leaves_the_cache_and_falls_back_on_another_device(tree, fusing, session, tmp_path, capsys):
    rewrite(other := shutil.copytree(fusing.folder, tmp_path / "other"), "\ndriver ", "\ndriver an older ")
    assert main(["build", str(tree.folder), "--kernels", str(other), "--out", str(tmp_path / "mine")]) == 0
    assert capsys.readouterr().out.strip() == str(tmp_path / "mine")
    with pytest.raises(lab.UnsupportedError, match=r"is for .* with the driver an older"):
        lab.sweep(type="q8_0", m=64, k=64, n=1, path="ggml", ggml=tree.checkout.with_kernels(other))
    shutil.rmtree(other)
    done = run([tmp_path / "mine" / "llama-bench", "-p", "1", "-n", "0"], session)
    assert (
        done.returncode == 0 and "ggml's own kernels run instead: the bundle is for the driver an older" in done.stderr
    )
    with pytest.raises(lab.DeviceError, match="the bundle is for the driver an older"):
        lab.sweep(type="q8_0", m=64, k=64, n=1, path="ggml", ggml=tmp_path / "mine")
    with pytest.raises(lab.FileError, match="new or empty"):
        tree.checkout.build(out=tmp_path / "mine")
    with pytest.raises(lab.InputError, match="has no program llama-server"):
        tree.checkout.build(programs="llama-server")


@pytest.mark.parametrize("ends", ["\n", "\r\n"])
def test_it_only_adds_lines(ends, tree, fusing):
    (tree.folder / DOORS).write_bytes(tree.text(DOORS).replace("\n", ends).encode())
    checkout = tree.checkout.with_kernels(fusing)
    before, after = (read(checkout._tree).text(DOORS).split(ends) for read in (snapshot_of, source_to_build))
    assert [line for line in after if "lab_ggml" not in line] == before and len(after) == len(before) + 4
    assert checkout.at("master").kernels == fusing.folder and tree.checkout.kernels is None


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("ggml_vk_mul_mat_id", "ggml_vk_experts", "has no ggml_vk_mul_mat_id"),
        ("int index) {\n    record(", "int index, bool dry) {\n    record(", "does not define ggml_vk_mul_mat once"),
        ("bda_addr", "address", "has no bda_addr"),
        ("#include <new>", '#include "lab_ggml.h"', "has the lab's kernels already"),
    ],
)
def test_a_tree_that_it_does_not_fit_is_refused_by_name(old, new, why, tree, fusing):
    (tree.folder / DOORS).write_text(tree.text(DOORS, old, old).replace(old, new))
    with pytest.raises(lab.UnsupportedError, match=f"my tree@home=1 .* cannot take a bundle: .*{why}"):
        tree.checkout.with_kernels(fusing)


def test_what_cannot_use_a_bundle_says_so(tree, fusing, tmp_path, capsys):
    ours = tree.checkout.with_kernels(fusing)
    tree.edit(*SLOW)
    for work, why in (
        (lambda: lab.review(ours), "without with_kernels"),
        (lambda: lab.Workbench("decoders.glsl", ggml=ours), "without with_kernels"),
        (lambda: ours.build("cpu"), "not into cpu"),
        (lambda: ours.build(programs="--help"), "no program's name"),
        (lambda: tree.checkout.with_kernels(tmp_path), "is no bundle"),
    ):
        with pytest.raises(lab.LabError, match=why):
            work()
    assert main(["bench", "llama-3-8b", "--kernels", str(fusing.folder)]) == 2
    assert "--kernels goes into a tree" in capsys.readouterr().err


def test_a_bundle_leaves_out_what_ggml_does_more_quickly(tree, tmp_path, monkeypatch):
    """The race is real, but not its verdicts, since neither side is surely the slower on every device."""
    real = racing.matchings_of

    def slower_at_two(request, records):
        cases = real(request, records)[0].cases
        assert [(case.before[0].label, case.after[0].label) for case in cases] == [("ggml", "auto")] * 3
        return [SimpleNamespace(cases=[replace(one, verdict=SLOWER) for one in cases if one.before[0].problem.n == 2])]

    monkeypatch.setattr(racing, "matchings_of", slower_at_two)
    bundle = lab.export(("q8_0", 64, 64), tmp_path / "bundle", max_n=5, against=tree.checkout)
    assert bundle.to_frame().n.tolist() == ["1,4,5"]


def test_the_targets_of_the_program_come_from_its_table():
    names = [*(f"pp{n}" for n in programs.PROMPTS), "tg128"]
    rates = [*(2 * rate for rate in programs.CUDA.values()), 200]
    tests = pd.DataFrame({"test": names, "speedup": [1.0] * 11 + [2.0**7, 1.1], "after_tokens_per_s": rates})
    assert [one.measured for one in programs.targets_of(programs.DENSE, tests)] == pytest.approx([128, 2, 1.1, 2, 2])

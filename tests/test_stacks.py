"""Experts and heads, as a user meets them."""

import csv
import dataclasses
import io
import json
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from gguf_files import DENSE, Q4_K, write
from support import f32_weights

import lab
from lab.analysis.stacks import occupied_columns, wasted_columns
from lab.cli import main
from lab.quants.models import load_model
from lab.run.contenders import OwnKernel
from lab.spec import Experts, Heads, Problem, Request
from lab.spec.routing import ROTATED, routings
from lab.store.codec import from_json, to_json
from lab.tools.requests import make_request
from lab.views.plots.stacks import draw_loads

SMALL = {"type": "f16", "m": 48, "k": 256}
STACK = lab.Weights.random("q4_K", 40, 256, matrices=6)
RNG = np.random.default_rng(0)
IDS = RNG.permuted(np.tile(np.arange(6), (21, 1)), axis=1)[:, :2]


def nmse(d, expected):
    assert d.shape == expected.shape
    return ((d - expected) ** 2).sum() / (expected**2).sum()


@pytest.fixture(scope="module")
def swept():
    return lab.sweep(**SMALL, n=[2, 40], experts=(8, 2), routing=["uniform", "skewed"], heads="2x3", path="scalar")


@pytest.mark.parametrize("n", [3, 21])
@pytest.mark.parametrize("rows", [(), (1,), (2,)])
def test_experts_with_either_form_of_b(n, rows):
    b = RNG.standard_normal((n, *rows, 256))
    expected = np.einsum("tumk,tuk->tum", STACK.decode()[IDS[:n]], np.broadcast_to(b.reshape(n, -1, 256), (n, 2, 256)))
    assert nmse(lab.matmul(STACK, b, ids=IDS[:n]), expected) < 1e-6


@pytest.mark.parametrize("n", [1, 11])
def test_heads(n):
    b = RNG.standard_normal((12, n, 256))
    assert nmse(lab.matmul(STACK, b), b @ STACK.decode().repeat(2, axis=0).transpose(0, 2, 1)) < 1e-6


def test_tokens_beyond_f16_keep_their_own_scale_and_a_lost_one_is_named():
    b = RNG.standard_normal((21, 256)) * 10.0 ** RNG.integers(-12, 12, (21, 1))
    d, expected = lab.matmul(STACK, b, ids=IDS), np.einsum("tumk,tk->tum", STACK.decode()[IDS], b)
    assert max(map(nmse, d, expected)) < 1e-5
    a, b = np.zeros((2, 4, 8)), np.ones((12, 8))
    a[:, :, 1], b[10] = 1, [6e4, 1e-9, 0, 0, 0, 0, 0, 0]
    with pytest.raises(lab.UnsupportedError, match="token 10 "):
        lab.matmul(f32_weights(a), b, "scalar", ids=np.arange(12)[:, None] % 2)


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (
            lambda: lab.matmul(STACK, np.ones((2, 256)), ids=[[0, 1], [6, 2]]),
            "token 1 names expert 6, and the experts are 0 to 5",
        ),
        (lambda: lab.matmul(STACK, np.ones((1, 256)), ids=[[0, -1]]), "names expert -1"),
        (lambda: lab.matmul(STACK, np.ones((1, 256)), ids=[[2**32, 1]]), "names expert 4294967296"),
        (lambda: lab.matmul(STACK, np.ones((1, 256)), ids=[[0.5, 1]]), "whole numbers"),
        (lambda: lab.matmul(STACK, np.ones((1, 256)), ids=[0, 1]), "n × U"),
        (lambda: lab.matmul(STACK, np.ones((1, 256)), ids=[[0] * 7]), "cannot use 7 of 6"),
        (lambda: lab.matmul(STACK, np.ones((3, 256)), ids=IDS), r"21 × 256 or 21 × 2 × 256.*\(3, 256\)"),
        (lambda: lab.matmul(STACK, np.ones((3, 256))), "for heads, or come with ids="),
        (lambda: lab.matmul(STACK, np.ones((7, 3, 256))), "R·6 × n × 256"),
        (lambda: lab.matmul(f32_weights(np.ones((2, 4))), np.ones((1, 4)), ids=[[0]]), "the weights are one matrix"),
        (lambda: lab.sweep(**SMALL, n=1, experts=(8, 128)), "cannot use 128 of 8"),
        (lambda: lab.sweep(**SMALL, n=1, experts=128), "two numbers"),
        (lambda: lab.sweep(**SMALL, n=1, experts="128,8"), "128/8"),
        (lambda: lab.sweep(**SMALL, n=1, heads=(0, 4)), "heads"),
        (lambda: lab.sweep(**SMALL, n=1, routing="skewed"), "routing belongs to experts"),
        (lambda: lab.sweep(**SMALL, n=1, experts="6/2", routing="even"), "uniform"),
        (lambda: lab.sweep(**SMALL, n=22, experts="6/2", routing=IDS), "the routing has 21"),
        (lambda: lab.sweep(**SMALL, n=2, experts="6/3", routing=IDS), "must be n × 3"),
        (lambda: lab.sweep(weights=STACK, n=1), r"6 matrices; say how"),
        (lambda: lab.sweep(weights=STACK, n=1, experts=(8, 2)), "needs 8 matrices of A, and the weights have 6"),
        (lambda: lab.tune(**SMALL, n=2, experts="6/2", routing=IDS), "tune with uniform or skewed"),
    ],
)
def test_bad_input_names_its_cause(attempt, said):
    with pytest.raises(lab.InputError, match=said):
        attempt()


def test_routings_are_distinct_within_a_token_follow_their_law_and_grow_with_n():
    even, skewed = (routings(Experts(32, 1, law), 4000) for law in ("uniform", "skewed"))
    shares = [
        np.sort([np.bincount(one.ravel(), minlength=32) for one in ids]).mean(axis=0)[::-1] / 4000
        for ids in (even, skewed)
    ]
    zipf = 1 / np.arange(1, 33)
    assert shares[0] == pytest.approx(1 / 32, rel=0.25) and shares[1] == pytest.approx(zipf / zipf.sum(), rel=0.25)
    ids = routings(Experts(12, 8, "skewed"), 50)
    assert (np.diff(np.sort(ids)) > 0).all() and len({one.tobytes() for one in ids}) == ROTATED
    assert (routings(Experts(12, 8, "skewed"), 7) == ids[:, :7]).all()


def test_timing_goes_round_the_routings(monkeypatch):
    seen, operation = set(), OwnKernel._operation
    monkeypatch.setattr(
        OwnKernel, "_operation", lambda self: (steps := operation(self), seen.add(steps[0].push_constants))[0]
    )
    monkeypatch.setattr("lab.run.timer.MIN_SAMPLES", ROTATED)
    lab.sweep(**SMALL, n=1, experts=(8, 2))
    assert len(seen) == ROTATED


def test_the_frame_counts_every_product_and_only_the_experts_that_were_touched(swept):
    frame = swept.to_frame()
    assert frame.error.isna().all() and list(frame.columns[6:11]) == ["k", "experts", "routing", "b_rows", "heads"]
    assert len(swept.select(experts=(8, 2), routing="skewed")) == len(swept.select(heads="2x3")) == 2
    (few,), (heads,) = swept.select(n=2, routing="uniform")._records, swept.select(n=40, heads=(2, 3))._records
    touched = np.mean([len(set(one.flat)) for one in routings(Experts(8, 2), 2)])
    assert (few.flops, few.bytes_moved) == (2 * 48 * 256 * 4, round(touched * 48 * 512) + 4 * (2 * 256 + 4 * 48))
    assert (heads.flops, heads.bytes_moved) == (2 * 48 * 256 * 240, 2 * 48 * 512 + 4 * 240 * (256 + 48))
    assert len({r.key for r in swept._records}) == 6 and "routing" in swept.passes() and "heads" in swept.samples()
    assert len(swept.plot().layout.annotations) >= 3 and "experts" in swept.cliffs()


def test_they_are_stored_in_a_format_that_an_older_lab_refuses(swept, results_file, tmp_path):
    swept.save(file := tmp_path / "stacks.jsonl")
    assert {json.loads(line)["format"] for line in file.read_text().splitlines()} == {3}
    assert lab.read(file)._records == swept._records
    assert not re.search("experts|heads|routed|ragged", results_file.read_text())
    assert len(lab.compare(swept, lab.read(file)).to_frame()) == 6
    file.write_text(file.read_text().replace('"format":3', '"format":1'))
    with pytest.raises(lab.FileError, match="damaged"):
        lab.read(file)


def test_an_explanation_counts_rows_padding_and_touched_bytes():
    ids = [[0]] * 33 + [[2]] * 7
    results = lab.sweep(**SMALL, n=40, experts=(4, 1), routing=ids, path="scalar", tile=(32, 32, 16), variant="before")
    (record,), text = results._records, str(lab.explain(results))
    assert (occupied_columns(record), wasted_columns(record)) == (3, 56)
    assert (
        "10 rows in the mean, and from 0 to 33" in text
        and "touches 2 of the 4 experts, which is 49.2 kB of A's 98.3 kB" in text
    )
    assert "Of their 96 places, 56 are padding" in text and "grouping the tokens takes" in text
    assert "group" in set(results.passes()["pass"])


@pytest.mark.parametrize(("n", "lines"), [(40, 2), (420, 0)])
def test_the_plot_of_loads_speaks_of_lines_only_where_it_draws_them(n, lines):
    results = lab.sweep(**SMALL, n=n, experts=(2, 2), path="scalar", tile=(32, 32, 16), variant="before")
    layout = draw_loads(results._records[0])["layout"]
    assert len(layout.get("shapes", ())) == lines
    assert ("a line ends each column" in str(layout)) == bool(lines)


def test_the_markdowns_command_repeats_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("IDS.npy", IDS)
    first = lab.sweep(**SMALL, n=[1, 2], experts="6/2", routing=IDS, b_rows="separate", heads="2x2p")
    commands = re.search(r"```sh\n(.*?)\n```", first.to_markdown(), re.DOTALL)[1].splitlines()
    assert [main([*shlex.split(one)[1:], f"--out={i}.jsonl"]) for i, one in enumerate(commands)] == [0, 0]
    again = [r.problem for i in range(2) for r in lab.read(f"{i}.jsonl")._records]
    assert again == [r.problem for r in first._records]
    request = make_request(weights=STACK, n=2, experts="6/2", routing="IDS.npy")
    assert (back := from_json(to_json(request), Request)) == request and back.weights.matrices == 6


def test_a_winner_serves_its_own_stack_and_no_plain_matmul(tuning_folder):
    lab.tune(**SMALL, n=1, experts=(4, 2), budget=0.1)
    assert [json.loads(file.read_text())["format"] for file in tuning_folder.glob("*.jsonl")] == [2]
    assert lab.sweep(**SMALL, n=1, experts=["4/2", "4/1", None]).to_frame().tuned.tolist() == [True, False, False]


def test_a_gguf_file_with_experts_and_heads(tmp_path):
    more = {f"blk.{block}.ffn_{role}_exps.weight": (STACK.blocks, Q4_K) for block in (0, 1) for role in ("up", "down")}
    more["blk.0.attn_k_b.weight"] = np.ones((3, 16, 256), np.float16)
    file = write(tmp_path / "moe.gguf", DENSE | more, counts={"expert_used_count": 2})
    assert (lab.Weights.from_gguf(file, "blk.1.ffn_up_exps.weight").blocks == STACK.blocks).all()
    times = lab.model(file, n=3, variant=None, cache="warm", routing="skewed")
    stacks = {r.problem.stack for r in times.results._records}
    assert stacks == {None, Experts(6, 2, "skewed"), Experts(6, 2, "skewed", separate_b=True), Heads(3, 1)}
    us = times.results.select(b_rows="separate").to_frame().set_index("n").time_us
    assert times.by_tensor().set_index("tensor").time_ms["ffn_down_exps"] == pytest.approx((us[3] + us[1]) / 1000)
    assert times.not_counted == () and "--routing skewed" in times.to_markdown()
    with pytest.warns(lab.LabWarning, match="these results have no experts or heads"):
        older = lab.model(file, n=3, results=times.results.select(experts=[None], heads=[None]))
    assert older.to_frame().counts[0] == "some matmuls only"


@pytest.mark.parametrize(("preset", "whole", "active"), [("qwen3-30b-a3b", 30.5, 3.35), ("gpt-oss-20b", 20.9, 4.19)])
def test_a_preset_has_its_models_weights(preset, whole, active):
    """The embedding is as large as the output, and is no matmul."""
    matmuls = load_model(preset).matmuls
    sizes = [(one.m * one.k * one.count * (1 + (one.tensor == "output")), one.experts or (1, 1)) for one in matmuls]
    assert [sum(size * experts[i] for size, experts in sizes) / 1e9 for i in (0, 1)] == pytest.approx(
        [whole, active], rel=0.005
    )


_TIMED = ": 1000 runs - 10.00 us/run - 1.00 MFLOP/run - 100.00 GFLOPS\n"
LOG = "".join(
    f"  {case}{_TIMED}"
    for case in (
        "MUL_MAT_ID(type_a=f16,type_b=f32,n_mats=8,n_used=2,b=0,m=48,n=3,k=256)",
        "MUL_MAT_ID(type_a=f16,type_b=f32,n_mats=8,n_used=2,b=1,m=48,n=9,k=256)",
        "MUL_MAT(type_a=f16,type_b=f32,m=48,n=1,k=64,bs=[2,1],nr=[4,1],per=[0,2,1,3],k_v=0,o=1)",
        "MUL_MAT(type_a=f16,type_b=f32,m=48,n=1,k=64,bs=[2,3],nr=[2,1],per=[0,1,2,3],k_v=96,o=1)",
        "MUL_MAT(type_a=f16,type_b=f16,m=48,n=1,k=64,bs=[2,1],nr=[1,1],per=[0,1,2,3],k_v=0,o=1)",
    )
)


def test_a_logs_stacks_are_replayed_past_a_case_that_one_side_lacks():
    with pytest.warns(lab.LabWarning) as said:
        replayed = lab.replay(log := lab.read(text=LOG), path=["matvec", "scalar"])
    assert list(dict.fromkeys(r.problem for r in replayed._records)) == [
        Problem("f16", 48, 3, 256, experts=Experts(8, 2, separate_b=True)),
        Problem("f16", 48, 9, 256, experts=Experts(8, 2)),
        Problem("f16", 48, 1, 64, heads=Heads(2, 4, permuted=True)),
        Problem("f16", 48, 1, 64, a_stride=96, heads=Heads(6, 2)),
    ]
    notes = " ".join(str(one.message) for one in said)
    assert len(replayed) == 7 and "matvec lacks 1 case" in notes and "1 that cannot run here" in notes
    cases = lab.compare(log, replayed.select(label="scalar")).to_frame()
    assert cases.experts.notna().sum() == cases.heads.notna().sum() == 2
    assert [r.flops for r in replayed.select(label="scalar")._records] == [r.flops for r in log._records[:4]]


def test_the_loggers_n_is_the_experts_used():
    text = "Vulkan Timings:\nMUL_MAT_ID f16 m=48 n=2 k=256 n_expert=8 batch=5: 3 x 10.0 us = 30.0 us\n"
    with pytest.warns(lab.LabWarning, match="does not say whether a token's experts share"):
        (record,) = lab.replay(lab.read(text=text))._records
    assert record.problem == Problem("f16", 48, 5, 256, experts=Experts(8, 2))


@pytest.mark.parametrize("backend", ["cpu", "vulkan"])
def test_ggml_gives_the_same_product_for_the_same_ids(ggml_folder, backend, monkeypatch):
    products, judge = [], lab.run.reference.Reference.judge
    monkeypatch.setattr(
        "lab.run.reference.Reference.judge", lambda self, sums, d: products.append(d) or judge(self, sums, d)
    )
    stacks = {"experts": "6/2", "routing": IDS, "b_rows": "shared,separate", "heads": "2x3,2x3p"}
    sizes = [1, 21] if backend == "cpu" else [1]
    results = lab.sweep(**SMALL, n=sizes, **stacks, path="ggml,auto", ggml=ggml_folder, backend=backend)
    assert results.to_frame().error.isna().all() and len(products) == 8 * len(sizes)
    assert max(map(nmse, products[::2], products[1::2])) < 1e-5


@pytest.mark.parametrize("id", [0, 100_000_000], ids=["another type's id", "an id past its table"])
def test_ggml_is_left_out_of_a_case_that_it_lacks_and_refuses_an_expert_named_twice(id, ggml_folder, monkeypatch):
    racing = {"path": "ggml,auto", "ggml": ggml_folder, "backend": "cpu"}
    with pytest.raises(lab.UnsupportedError, match="token 0 names an expert twice"):
        lab.sweep(**SMALL, n=1, experts="6/2", routing=[[1, 1]], **racing)
    log = lab.read(text=LOG + "  MUL_MAT(type_a=q2_0,type_b=f32,m=48,n=1,k=64)" + _TIMED).select(n=[1, 3])
    kind = lab.quants.types.TYPES["q2_0"]
    monkeypatch.setitem(vars(kind), "format", kind.format._replace(id=id))
    with pytest.warns(lab.LabWarning) as said:
        frame = lab.replay(log, **racing).to_frame()
    assert any("ggml lacks 1 case" in str(one.message) and "no type q2_0" in str(one.message) for one in said)
    assert frame.error.isna().all() and frame.label.value_counts().to_dict() == {"auto": 4, "ggml": 4}
    assert list(frame[frame.b_type == "f16"].label) == ["ggml"]


def test_ggmls_recorded_cliff_is_put_down_to_its_vector_kernel():
    cliffs = lab.recorded("experts").select(label="ggml", type="q4_K").cliffs()
    assert cliffs[["n", "next_n", "cause"]].values.tolist() == [[8, 32, "likely the switch from the vector kernel"]]


def test_the_command_gives_a_prompt_with_experts_beside_ggmls(ggml_folder, capsys):
    small = ["--n=2", "--shrink=64", "--variant=none", "--cache=warm", "--format=csv"]
    assert main(["model", "qwen3-30b-a3b", *small, f"--ggml={ggml_folder}", "--backend=cpu"]) == 0
    ggml, ours = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (ggml["label"], ours["label"], ours["counts"]) == ("ggml", "auto", "matmuls only")
    assert ggml["device"] != ours["device"]
    assert float(ours["speedup"]) == pytest.approx(float(ggml["time_ms"]) / float(ours["time_ms"]), rel=1e-2)


@pytest.mark.parametrize(
    ("words", "kind", "path"),
    [
        (["qwen3-30b-a3b"], "discrete", "ggml,auto"),
        (["qwen3-30b-a3b"], "software", "auto"),
        (["qwen3-30b-a3b", "--shrink=2"], "discrete", "auto"),
        (["phi-3-mini"], "discrete", "auto"),
    ],
)
def test_a_build_at_hand_joins_a_whole_model_with_experts_on_a_gpu(words, kind, path, session, monkeypatch, capsys):
    def refuse(source, **ways):
        raise lab.InputError(f"asked for {ways['path']}.")

    on_a_card = SimpleNamespace(facts=dataclasses.replace(session.facts, kind=kind))
    monkeypatch.setattr("lab.cli.measuring.default_session", lambda: on_a_card)
    monkeypatch.setattr(lab, "model", refuse)
    monkeypatch.setenv("GGML_LIB_DIR", "a build")
    assert main(["model", *words]) == 2 and f"asked for {path}." in capsys.readouterr().err


def test_the_command_explains_the_stack_that_is_named(tmp_path, capsys):
    lab.sweep(**SMALL, n=1, experts="6/2", routing="uniform,skewed", heads="2x3", out=tmp_path / "run.jsonl")
    for flag, said, unsaid in (("--routing=skewed", "routings", "heads"), ("--heads=2x3", "2 heads", "routings")):
        assert main(["explain", str(tmp_path / "run.jsonl"), flag]) == 0
        text = capsys.readouterr().out
        assert text.count(said) == 1 and unsaid not in text

"""Models and real weights, from GGUF files that the `gguf` package writes here."""

import tracemalloc

import numpy as np
import pytest
from gguf_files import DENSE, Q8_K, UP, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import planned

import lab
from lab.analysis.prompts import Prompts
from lab.analysis.published import PHI_3_STEPS, PHI_3_VARIANTS, phi_3_lengths
from lab.quants.models import Matmul, load_model


@pytest.fixture
def dense(tmp_path):
    return write(tmp_path / "tiny.gguf", DENSE)


@pytest.mark.parametrize(
    ("name", "vocabulary_weights", "billions"),
    [("phi-3-mini", 32064 * 3072, 3.82), ("llama-3-8b", 128256 * 4096, 8.03), ("qwen2.5-7b", 152064 * 3584, 7.62)],
)
def test_a_preset_has_its_models_parameter_count(name, vocabulary_weights, billions):
    weights = sum(one.m * one.k * one.count for one in load_model(name).matmuls) + vocabulary_weights
    assert round(weights / 1e9, 2) == billions


@pytest.mark.parametrize(
    ("length", "batches"), [(5, {5: 1}), (512, {512: 1}), (513, {512: 1, 1: 1}), (2047, {512: 3, 511: 1})]
)
def test_a_prompt_is_micro_batched_and_the_output_runs_once(length, batches):
    runs = [
        (one.tensor, problem.n, times) for one, problem, times in Prompts(load_model("phi-3-mini"), ()).runs(length)
    ]
    assert [run[1:] for run in runs if run[0] == "ffn_up"] == [*((n, 31 * t) for n, t in batches.items()), (1, 1)]
    assert [run[1:] for run in runs if run[0] == "attn_qkv"] == [(n, 32 * t) for n, t in batches.items()]
    assert [run for run in runs if run[0] == "output"] == [("output", 1, 1)]


def test_a_prompts_time_is_the_sum_of_its_matmuls(dense, results):
    points = [planned(results, n, time_us=us, m=32, k=256) for n, us in ((1, 10), (512, 1000))]
    points.append(planned(results, 1, time_us=7, type="f16", m=48, k=256))
    times = lab.model(dense, n=1025, results=lab.Results(points))
    row = times.to_frame().iloc[0]
    assert (row.time_ms, row.counts) == (pytest.approx((2 * 1000 + 10 + 10 + 7) / 1000), "matmuls only")
    assert row.tokens_per_s == pytest.approx(1025 / 2.027e-3)
    assert dict(times.by_tensor()[["tensor", "time_ms"]].values) == {"ffn_up": 2.02, "output": 0.007}
    assert list(lab.model(dense, results=lab.Results(points)).to_frame().n) == [1, 512]
    with pytest.raises(lab.InputError, match="lack q4_K m=32 n=2 k=256"):
        lab.model(dense, n=2, results=lab.Results(points))


def test_results_that_lack_the_last_layers_own_matmuls_are_added_up_with_a_caution(dense, results):
    points = [planned(results, 9, time_us=1000, m=32, k=256), planned(results, 1, time_us=7, type="f16", m=48, k=256)]
    with pytest.warns(lab.LabWarning, match="counted for every token"):
        frame = lab.model(dense, results=lab.Results(points)).to_frame()
    assert list(frame.time_ms) == [2.007] and "lack n=1" in frame.caution[0]


def counted(folder, names, architecture="llama", **counts):
    """Gives how often each role runs for every token, and for the last alone."""
    tensors = {f"{name}.weight": np.ones((8, 32), np.float16) for name in names.split()}
    model = load_model(write(folder / "model.gguf", tensors, architecture, counts))
    return {(one.tensor, "last" if one.outputs_only else "all"): one.count for one in model.matmuls}, model


def test_a_short_convolutions_projections_are_matmuls(tmp_path):
    names = "token_embd blk.0.shortconv.conv blk.0.shortconv.in_proj blk.0.shortconv.out_proj blk.0.brand_new"
    runs, model = counted(tmp_path, names, "lfm2")
    assert runs == {("shortconv.in_proj", "all"): 1, ("shortconv.out_proj", "all"): 1, ("output", "last"): 1}
    assert model.notes == ("Looked up or applied, and no matmul: token_embd, shortconv.conv.",)
    assert model.not_counted == ("Not counted: brand_new (25% of the weights), since the lab does not know their use.",)


@pytest.mark.parametrize("counts", [{}, {"block_count": 3, "nextn_predict_layers": 1}])
def test_blocks_that_draft_tokens_never_run(tmp_path, counts):
    names = "output blk.2.nextn.eh_proj " + " ".join(f"blk.{n}.attn_q blk.{n}.ffn_up" for n in range(3))
    runs, model = counted(tmp_path, names, "glm4moe", **counts)
    assert runs == {("attn_q", "all"): 2, ("ffn_up", "all"): 1, ("ffn_up", "last"): 1, ("output", "last"): 1}
    assert model.notes == ("Never run for a prompt: blk.2.nextn.eh_proj, blk.2.attn_q, blk.2.ffn_up.",)


@pytest.mark.parametrize("architecture", ["bert", "nomic-bert", "gemma-embedding"])
def test_an_encoder_has_no_output_matmul_and_keeps_every_token(tmp_path, architecture):
    runs, _ = counted(tmp_path, "token_embd position_embd blk.0.ffn_up blk.1.ffn_up", architecture)
    assert runs == {("ffn_up", "all"): 2}


def test_layers_that_share_keys_compute_none(tmp_path):
    runs, _ = counted(
        tmp_path, "blk.0.attn_k blk.1.attn_k blk.1.ffn_up", "gemma3n", **{"attention.shared_kv_layers": 1}
    )
    assert runs == {("attn_k", "all"): 1, ("ffn_up", "all"): 1}


def test_a_users_file_is_measured_before_after_and_auto(dense, tmp_path):
    up = [Matmul("ffn_up", "q4_K", 32, 256, 1, outputs_only) for outputs_only in (False, True)]
    assert load_model(dense).matmuls == (*up, Matmul("output", "f16", 48, 256, 1, True))
    times = lab.model(dense, n=[9, 17], micro_batch=16, cache="warm", out=tmp_path / "run.jsonl")
    frame = times.to_frame()
    assert list(frame.label) == ["before", "after", "auto"] * 2 and frame.time_ms.gt(0).all()
    assert frame.equals(
        lab.model(dense, n=[9, 17], micro_batch=16, results=lab.read(tmp_path / "run.jsonl")).to_frame()
    )
    assert "&lt;tiny&gt;, matmuls only" in times.plot().layout.annotations[0].text


def test_stacks_of_unknown_use_and_types_that_the_lab_lacks_are_named_as_not_counted(tmp_path, results):
    more = {"blk.0.ffn_up_exps.weight": np.ones((4, 96, 256), np.float16)}
    more["blk.0.attn_q.weight"] = (np.zeros((16, 292), np.uint8), Q8_K)
    points = [planned(results, 1, m=32, k=256), planned(results, 1, type="f16", m=48, k=256)]
    with pytest.warns(lab.LabWarning, match="Not counted"):
        times = lab.model(write(tmp_path / "moe.gguf", DENSE | more), n=1, results=lab.Results(points))
    experts, lacking = times.not_counted
    assert "Not counted: ffn_up_exps (75% of the weights)" in experts and "how many of them a token uses" in experts
    assert "attn_q" in lacking and "q8_K" in lacking
    assert times.to_frame().counts[0] == "some matmuls only" and experts in repr(times)


def test_the_recording_has_every_published_length_and_each_step_beside_its_table():
    times = lab.model("phi-3-mini", n="published", results=lab.recorded("phi-3"))
    frame = times.to_frame()
    assert len(phi_3_lengths()) == 50 and set(frame.device) == {"NVIDIA H100 80GB HBM3"}
    ms = frame.pivot_table("time_ms", "n", "label")
    assert ms[list(PHI_3_VARIANTS)].notna().all(axis=None) and tuple(ms.index) == phi_3_lengths()
    curves = [trace for trace in times.plot("published").data if not trace.meta]
    for source, ours, theirs in zip(PHI_3_STEPS.values(), curves[::2], curves[1::2], strict=True):
        table, (without, with_it) = source.frame(), source.variants
        assert ours.x == theirs.x == phi_3_lengths()
        assert list(ours.y) == pytest.approx(list(ms[without] / ms[with_it]))
        before, after = (table[f"{side}_tokens_per_s"] for side in source.columns)
        assert list(theirs.y) == pytest.approx(list(after / before))
    assert [curve.y[0] for curve in curves[1::2]] == pytest.approx([462.92 / 447.15, 466.92 / 462.92, 461.03 / 463.51])


def test_a_tensor_can_be_a_and_its_record_names_no_file(dense, tmp_path):
    weights = lab.Weights.from_gguf(dense, "blk.1.ffn_up.weight")
    assert np.array_equal(weights.decode(), UP.decode())
    frame = lab.sweep(weights=weights, n=9, out=tmp_path / "run.jsonl").to_frame()
    assert frame[["type", "m", "k"]].values.tolist() == [["q4_K", 32, 256]] and frame.nmse[0] < 1e-5
    record = (tmp_path / "run.jsonl").read_text()
    assert "blk.1.ffn_up.weight" in record and "tiny" not in record
    with pytest.raises(lab.InputError, match="leave out m"):
        lab.sweep(weights=weights, m=32, n=9)


def test_a_sweep_runs_the_weights_that_it_is_given():
    with pytest.warns(lab.LabWarning, match="wrong"):
        weights = lab.Weights("f32", np.full((32, 256), np.nan, np.float32).view(np.uint8))
        assert lab.sweep(weights=weights, n=1).to_frame().time_us.isna().all()


def test_the_rest_of_the_file_is_never_read(tmp_path):
    file = write(tmp_path / "large.gguf", {"large.weight": np.zeros((4096, 2048), np.float32)} | DENSE)
    tracemalloc.start()
    weights, model = lab.Weights.from_gguf(file, "blk.0.ffn_up.weight"), load_model(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (weights.m, len(model.matmuls)) == (32, 3) and model.not_counted and peak < file.stat().st_size / 100


@pytest.mark.parametrize(("tensor", "cause"), [("ffn_up", r"try blk\.\d\.ffn_up"), ("blk.0.attn_norm.weight", "2-D")])
def test_a_tensor_that_cannot_be_a_is_named(dense, tensor, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.Weights.from_gguf(dense, tensor)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.integers(0, 420), st.integers(0, 255), max_size=4))
def test_no_damage_to_a_header_raises_anything_else(dense, changes):
    content = bytearray(dense.read_bytes())
    for place, byte in changes.items():
        content[place] = byte
    damaged = dense.with_name("damaged.gguf")
    damaged.write_bytes(content)
    try:
        assert load_model(damaged).matmuls and lab.Weights.from_gguf(damaged, "blk.0.ffn_up.weight").m
    except lab.LabError as error:
        assert "damaged" in str(error) or "ffn_up" in str(error)

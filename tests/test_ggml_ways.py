"""What a pull request measures of a real ggml: its forms, its sums, its switches, and what it ran."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import lab
from lab.run.ggml import peer
from lab.run.ggml.builds import BACKENDS, find_build
from lab.run.ggml.observer import Seen
from lab.run.ggml.own_types import weights_to_quantise
from lab.spec.record import Pipeline

SMALL = {"type": "q4_K", "m": 64, "k": 256}
FUSED_LOG = """Vulkan Timings:
MUL_MAT_ADD MUL_MAT_VEC q4_K m=64 n=1 k=256: 3 x 10.0 us = 30.0 us
MUL_MAT_VEC q4_K m=64 n=1 k=256: 3 x 9.0 us = 27.0 us
MUL_MAT_ID_MUL MUL_MAT_ID_VEC q4_K m=64 n=2 k=256 n_expert=8: 3 x 10.0 us = 30.0 us
"""


@pytest.fixture
def sweep(ggml_folder):
    return lambda **arguments: lab.sweep(**SMALL | arguments, path="ggml", ggml=ggml_folder)


def test_an_add_is_fused_unless_a_switch_forbids_it(sweep, tmp_path):
    results = sweep(n=1, fused="none,add", env=[None, "GGML_VK_DISABLE_FUSION"], out=tmp_path / "run.jsonl")
    frame = results.to_frame()
    assert list(frame.label) == ["ggml", "ggml GGML_VK_DISABLE_FUSION"] * 2 and frame.error.isna().all()
    assert [names.count(" + add") for names in frame.pipelines] == [0, 0, 0, 1]
    assert all("mul_mat_vec_q4_k" in names for names in frame.pipelines)
    assert lab.read(tmp_path / "run.jsonl")._records == results._records
    assert "--fused add --path ggml --ggml FOLDER --env none,GGML_VK_DISABLE_FUSION" in results.to_markdown()
    assert "one kernel" not in str(lab.compare(results))


def test_an_add_that_is_left_out_is_wrong(sweep, monkeypatch):
    honest = peer.tensor_of_addends
    monkeypatch.setattr(peer, "tensor_of_addends", lambda addends: honest(addends[:1]))
    with pytest.warns(lab.LabWarning, match="fused=add\\+add"):
        assert list(sweep(n=1, fused="add,add+add").to_frame().error.isna()) == [True, False]


def test_an_f16_b_and_f32_sums_change_what_runs(sweep):
    # lavapipe takes many minutes to build some of this build's other kernels for matrices.
    results = sweep(type="f16", n=32, prec="default,f32", env="GGML_VK_DISABLE_COOPMAT")
    frame = results.to_frame()
    assert list(frame.label) == ["ggml", "ggml f32 sums"] and frame.nmse[1] < frame.nmse[0] < 5e-4
    assert ["f16acc" in names for names in frame.pipelines] == [True, False]
    assert "GGML_PREC_F32 for ggml f32 sums" in results.to_markdown()

    usual, halves = sweep(n=1, b_type="f32,f16")._records
    assert "q4_k_f16_f32" in halves.pipelines[-1].step and not halves.error
    assert usual.bytes_moved - halves.bytes_moved == 2 * 256


def test_replay_runs_a_fused_add_on_ggml_and_matches_it_with_the_log(ggml_folder):
    log = lab.read(text=FUSED_LOG)
    with pytest.warns(lab.LabWarning) as said:
        replayed = lab.replay(log, path="ggml,auto", ggml=ggml_folder)
    notes = " ".join(str(one.message) for one in said)
    assert "auto lacks 1 case" in notes and "1 fused with more than adds" in notes
    assert list(replayed.to_frame().fused.fillna("")) == ["add", "", ""]
    assert len(lab.compare(log, replayed.select(label="ggml")).to_frame()) == 2


def test_what_cannot_be_is_refused(sweep):
    for arguments, why in (
        ({"env": "GGML_VK_DISABLE_COOPMTA"}, "has no switch GGML_VK_DISABLE_COOPMTA"),
        ({"env": "LD_PRELOAD=x"}, "is no switch of ggml's"),
        ({"fused": "add", "experts": "4/2"}, "plain matmul only"),
        ({"b_type": "q8_1"}, "unknown type of B"),
    ):
        with pytest.raises(lab.InputError, match=why):
            sweep(n=1, **arguments)
    with pytest.raises(lab.UnsupportedError, match=r"own kernels do not take .* b_type=f16"):
        lab.sweep(**SMALL, n=1, b_type="f16")
    with pytest.raises(lab.InputError, match="the path is not ggml"):
        lab.sweep(**SMALL, n=1, prec="f32")


def test_a_switch_of_the_users_shell_is_recorded(sweep, monkeypatch):
    monkeypatch.setenv("GGML_VK_DISABLE_MMVQ", "1")
    assert "--env GGML_VK_DISABLE_MMVQ" in sweep(n=1).to_markdown()


def test_without_a_c_compiler_there_are_times_and_no_names(sweep, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("LAB_BUILDS_DIR", str(tmp_path))
    frame = sweep(m=48, n=3).to_frame()
    assert frame.time_us.notna().all() and "pipelines" not in frame


def test_the_registers_are_those_of_the_largest_pipeline(sweep):
    ran = Pipeline("convert", "a", {"Register Count": 16}, 900), Pipeline("matmul", "b", {"Register Count": 168}, 9000)
    results = lab.Results([dataclasses.replace(sweep(n=1)._records[0], pipelines=ran)])
    assert list(results.to_frame().registers) == [168] and list(results.passes().registers) == [16, 168]
    assert "It ran convert + matmul, and the matmul takes 168 registers" in " ".join(str(lab.explain(results)).split())


def test_what_nvidia_says_of_spills_is_cleaned_as_for_the_labs_own():
    said = Seen("matmul", "a", 1, 0, {"Register Count": 255, "Local Memory Size": 68719476864})
    process = SimpleNamespace(load_nothing=lambda problem: None, _call=lambda method: [said])
    assert peer.Process.pipelines(process, None)[0].statistics == {"Register Count": 255, "Local Memory Size": 128}


def test_a_real_builds_quantiser_and_decoder_are_reached(ggml_folder, session):
    process = peer.Process(find_build(str(ggml_folder)), BACKENDS["vulkan"], session)
    try:
        specimen, absent = (process.specimen(name, weights_to_quantise()) for name in ("mxfp4", "q9_none"))
    finally:
        process.close()
    blocks, values = np.frombuffer(specimen.blocks, np.uint8), np.frombuffer(specimen.values, np.float32)
    assert absent is None and specimen[:2] == (32, 17)
    assert np.array_equal(lab.Weights("mxfp4", blocks[None]).decode()[0], values)
    assert np.corrcoef(values, weights_to_quantise())[0, 1] > 0.98

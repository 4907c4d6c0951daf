"""review, bisect and bench, on the practice tree."""

import dataclasses
import json
import signal
import subprocess
import sys

import gguf
import pytest
from gguf_files import write
from trees import BACKEND, BROKEN_C, CASE, COMMENT, SLOW, WRONG

import lab
from lab.analysis.gate import Gate
from lab.cli import main
from lab.quants.models import load_model, presets
from lab.quants.random_model import RandomModel
from lab.run.checkouts import git
from lab.run.progress import Progress
from lab.spec import Peer, Request
from lab.spec.record import PeerBuild, Pipeline
from lab.tools.checkouts import llama_bench, settling

FLAGS = [f"--{name}={value}" for name, value in CASE.items()]


def test_a_slow_decoder_is_slower_for_its_type_alone_and_fails_the_gate(tree, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lab.tools.checkouts.cases._SMALL", {"m": 64, "k": 256})
    tree.edit(*SLOW)
    tree.commit("Slow it")
    tree.edit(*COMMENT)
    out, page = tmp_path / "review.jsonl", tmp_path / "review.html"
    with tree.left_alone():
        assert main(["review", str(tree.folder), "--fail-below", "0.97", "--out", str(out), "--report", str(page)]) == 1
    said = capsys.readouterr().out
    assert "Slower: q8_0 in 5 of 5 cases. The same in 6 cases." in said and "Slower: q8_0" in page.read_text()
    assert f"review FOLDER --base {tree.git('rev-parse', 'master')[:9]}" in said and str(tmp_path) not in said
    frame = lab.compare(lab.read(out)).to_frame()
    assert set(zip(frame.type, frame.verdict, strict=True)) == {("q8_0", "slower"), ("q4_0", "same"), ("f16", "same")}
    assert frame.experts.notna().any() and frame.experts.isna().any()


def test_a_comment_passes_the_gate_and_a_wrong_edit_gets_no_time(tree, capsys):
    command = ["review", str(tree.folder), *FLAGS, "--type", "q8_0,q4_0,q4_K"]
    assert main(command) == 0 and "no file of ggml differs" in capsys.readouterr().out
    tree.edit(*COMMENT)
    assert main([*command, "--fail-below", "0.999"]) == 0
    assert "The same in all 2 cases." in (said := capsys.readouterr().out) and "Neither runs q4_K" in said
    tree.edit(*WRONG)
    assert main(command) == 1 and "Wrong: q8_0 in 1 of 1 case." in capsys.readouterr().out
    assert lab.review(tree.checkout, type="q8_0", **CASE).to_frame().after_us.isna().all()


def test_the_merge_base_leaves_out_what_the_trunk_gained_since(tree):
    fork = tree.commit("Shared")
    tree.git("branch", "-f", "master")
    tree.commit("Mine")
    tree.git("checkout", "master")
    theirs = tree.commit("Theirs")
    assert git.merge_base(tree.folder, "HEAD", None) == theirs
    tree.git("update-ref", "refs/remotes/origin/master", fork)
    assert git.merge_base(tree.folder, "HEAD", None) == fork, "commits on master itself are the change"
    tree.git("checkout", "work")
    assert git.merge_base(tree.folder, "HEAD", None) == git.merge_base(tree.folder, "work", "master") == fork


def of_two_builds(results, label, samples, pipeline, run="one", n=128):
    record = results._records[0]
    return dataclasses.replace(
        record,
        label=label,
        problem=dataclasses.replace(record.problem, n=n),
        run=run,
        samples_us=tuple(samples),
        peer=PeerBuild(label, host="shared"),
        pipelines=(Pipeline("matmul", pipeline, {}),),
    )


def test_a_control_that_is_surely_off_widens_the_other_cases(results):
    def verdicts(control_us):
        records = [of_two_builds(results, "a", [100] * 8, "old", n=n) for n in (1, 2)]
        records += [
            of_two_builds(results, "b", [control_us] * 8, "old", n=1),
            of_two_builds(results, "b", [103] * 8, "new", n=2),
        ]
        return list(lab.compare(lab.Results(records)).to_frame().verdict)

    assert (verdicts(100), verdicts(104)) == (["same", "slower"], ["same", "inconclusive"])


@pytest.mark.parametrize(
    ("rounds_us", "least", "expected"),
    [
        ([110] * 9, None, (2, "slower")),
        ([103, 100, 100, 100, 100, 100], None, (6, "same")),
        ([103, 130, 95, 100, 101, 99], None, (6, "inconclusive")),
        ([99, 105] * 5, 0.97, (6, "inconclusive")),
    ],
    ids=["sure", "one unlucky process", "two unlucky processes", "never settled"],
)
def test_a_case_is_raced_again_until_it_is_settled(rounds_us, least, expected, results, monkeypatch):
    times = iter(enumerate(rounds_us))

    def sweep(*_):
        run, us = next(times)
        return [
            of_two_builds(results, "a", [100] * 8, "old", str(run)),
            of_two_builds(results, "b", [us] * 8, "new", str(run)),
        ]

    monkeypatch.setattr(settling, "run_sweep", sweep)
    request = Request((results._records[0].problem,), (Peer("a"), Peer("b")))
    rule = Gate(least, strict=True).settles if least else settling.has_a_verdict
    records = settling.race_until_settled(None, request, Progress(), 6, rule)
    assert (len(records) // 2, settling.matchings_of(request, records)[0].cases[0].verdict) == expected


def made_history(tree, changes, length):
    """Each other commit changes a file that is no part of ggml."""
    commits = {}
    for number in range(1, length + 1):
        action, edit = changes.get(number, (tree.edit, ("tools/llama-bench.c", "// Times", f"// {number}\n// Times")))
        action(*edit)
        commits[number] = tree.commit(f"<b>{number}</b> | change")
    return commits


def test_bisect_skips_what_does_not_build_and_goes_on_after_a_kill(tree):
    mend, add = (tree.undo, BROKEN_C), (tree.edit, (BACKEND, "cards[64]", "cards[65]"))
    commits = made_history(
        tree, {3: add, 8: (tree.edit, BROKEN_C), 9: mend, 11: (tree.edit, SLOW), 14: (tree.edit, COMMENT)}, 16
    )
    command = [
        sys.executable,
        "-m",
        "lab",
        "bisect",
        "master",
        "work",
        "--type",
        "q8_0",
        *FLAGS,
        "--format",
        "markdown",
    ]
    with tree.left_alone():
        with subprocess.Popen(command, cwd=tree.folder, stderr=subprocess.PIPE, text=True) as killed:
            skipped = next(line for line in killed.stderr if "is skipped" in line)
            killed.send_signal(signal.SIGKILL)
        done = subprocess.run(command, cwd=tree.folder, capture_output=True, text=True)
    assert skipped.startswith(commits[8][:9]) and f"does not build: {BACKEND}, line" in skipped
    assert done.returncode == 0 and done.stdout.startswith(rf"{commits[11][:9]} (\<b\>11\</b\> \| change) made q8_0")
    assert "| skipped |" in done.stdout
    assert not any(line.startswith((commits[8][:9], commits[16][:9])) for line in done.stderr.splitlines())


def test_a_build_that_fails_outside_ggml_costs_bisect_only_that_commit(tree):
    tree.edit("CMakeLists.txt", "add_executable", "include(tools/more.cmake)\nadd_executable")
    (tree.folder / "tools" / "more.cmake").write_text("# sound\n")
    good, broken = tree.commit("Good"), ("tools/more.cmake", "# sound", "broken(")
    unique = BACKEND, "cards[64]", "cards[66]"
    changes = {1: (tree.edit, unique), 2: (tree.edit, broken), 3: (tree.undo, broken), 4: (tree.edit, WRONG)}
    commits = made_history(tree, changes, 4)
    found = lab.bisect(tree.checkout, good, "work", type="q8_0", **CASE)
    assert found.commit == commits[4] and list(found.to_frame().mark) == ["good", "good", "skipped", "good", "bad"]


def test_bisect_finds_a_wrong_commit_and_says_when_it_cannot_tell(tree):
    changes = {2: (tree.edit, BROKEN_C), 3: (tree.edit, WRONG), 4: (tree.undo, BROKEN_C)}
    commits = made_history(tree, changes, 5)
    unsure = lab.bisect(tree.checkout, "master", "work", type="q8_0", **CASE)
    assert (unsure.commit, unsure.suspects) == (None, [commits[2], commits[3], commits[4]])
    tree.git("checkout", "-B", "work", "master")
    commits = made_history(tree, {2: (tree.edit, WRONG)}, 5)
    found = lab.bisect(tree.checkout, "master", "work", type="q8_0", **CASE)
    assert found.commit == commits[2] and "made q8_0 m=64 n=8 k=512 wrong" in str(found)

    for ends, case, why in (
        (("master", "work"), {"type": "q4_0"}, "nothing to bisect: .* runs the code of"),
        (("work~1", "work"), {"type": "q8_0"}, "the good commit, .* is wrong too"),
        (("work", "master"), {}, "name the older commit first"),
        (("master", "work"), {"type": "q8_0,q4_0"}, "takes one case"),
    ):
        with pytest.raises(lab.InputError, match=why):
            lab.bisect(tree.checkout, *ends, **case, **CASE)


@pytest.fixture
def tiny_model(tmp_path):
    blocks = lab.Weights.random("q8_0", 64, 512).blocks
    tensors = {f"blk.{layer}.attn_q.weight": (blocks, gguf.GGMLQuantizationType.Q8_0) for layer in range(40)}
    return write(tmp_path / "tiny.gguf", tensors)


def test_bench_sets_llama_bench_beside_what_the_kernels_predict(tree, tiny_model, tmp_path):
    tree.edit(*SLOW)
    sides = {"master": tree.checkout.at("master"), "mine": tree.checkout}
    with tree.left_alone():
        bench = lab.bench(tiny_model, ggml=sides, n=2, generate=1, budget=30)
    frame = bench.to_frame()
    assert list(frame.test) == ["pp2", "tg1"] and set(frame.verdict) == {"slower"} and min(frame.runs) >= 4
    assert (
        (frame.matmuls < 0.5).all() and (frame.matmuls <= frame.predicted + 1e-9).all() and (frame.predicted < 1).all()
    )
    assert "| predicted |" in bench.to_markdown() and "matmul_q8_0" in bench.to_markdown()
    assert "predicted" in lab.report(bench, out=tmp_path / "bench.html").read_text()
    bench.results.save(tmp_path / "bench.jsonl")
    assert len(lab.read(tmp_path / "bench.jsonl")) == len(bench.results)
    assert str(tmp_path) not in (tmp_path / "bench.jsonl").read_text() + bench.to_markdown()

    tree.edit(*WRONG)
    with pytest.raises(lab.WrongResultError, match=r"mine is wrong for q8_0 .* gets no time"):
        lab.bench(tiny_model, ggml=sides, n=2, generate=0)


def test_a_stalled_repetition_or_a_sleeping_card_does_not_hide_that_two_builds_are_the_same(
    tree, tiny_model, session, monkeypatch
):
    """The stall is one that an H100 had. Whatever runs in a process's first half second is slow."""

    def output(side, flags):
        rows, elapsed_ms = [], 0
        for n in flags[flags.index("-p") + 1].split(","):
            times_ms = [26.9, 27.0, 41.8, 27.1, 27.0][: int(flags[flags.index("-r") + 1])]
            times_ms = [
                ms * (3 if side.peer.label == "b" and elapsed_ms < 500 and times_ms[1:] else 1) for ms in times_ms
            ]
            elapsed_ms += sum(times_ms)
            row = {"build_commit": "0", "gpu_info": session.facts.name, "n_prompt": int(n), "n_gen": 0}
            ns = [round(1e6 * ms) for ms in times_ms]
            rows.append(
                row | {"avg_ts": 1e9 * int(n) * len(ns) / sum(ns), "avg_ns": sum(ns) // len(ns), "samples_ns": ns}
            )
        return list(map(json.dumps, rows))

    monkeypatch.setattr(llama_bench._Side, "_output", output)
    monkeypatch.setattr(llama_bench, "_can_sleep", lambda session: True)
    frame = lab.bench(
        tiny_model, ggml=dict.fromkeys("ab", tree.checkout), generate=0, matmuls=False, budget=1
    ).to_frame()
    assert (list(frame.verdict), list(frame.runs)) == (["same"], [4])
    assert frame.after_tokens_per_s[0] == pytest.approx(512 / 0.027)


def test_bench_refuses_before_it_builds(tree, tiny_model):
    tree.edit(*BROKEN_C)
    two = [tree.checkout] * 2
    for model, arguments, why in (
        (tiny_model, {"ggml": tree.checkout}, "takes two builds"),
        ("lama-3-8b", {"ggml": two}, "did you mean llama-3-8b"),
        ("llama-3-8b", {"ggml": two, "layers": 33}, "has 32 layers"),
        (tiny_model, {"ggml": two, "layers": 1}, "shortens a preset"),
        (tiny_model, {"ggml": two, "arguments": "-p 8"}, "the lab sets -p"),
        (tiny_model, {"ggml": two, "n": 0, "generate": 0}, "needs one"),
    ):
        with pytest.raises(lab.InputError, match=why):
            lab.bench(model, **arguments)


@pytest.mark.parametrize("preset", presets())
def test_a_random_model_has_its_presets_matmuls(preset):
    def counts(triples):
        totals = {}
        for key, count in triples:
            totals[key] = totals.get(key, 0) + count
        return totals

    tensors = [one for one in RandomModel(preset, None)._tensors if one.shape[1:] and one.name.endswith("weight")]
    found = counts(((one.name.split(".")[-2], one.type, *one.shape[-2:]), 1) for one in tensors[1:])
    assert found == counts(((one.tensor, one.type, one.m, one.k), one.count) for one in load_model(preset).matmuls)


def test_a_random_model_is_a_whole_gguf_file(tmp_path):
    RandomModel("phi-3-mini", 1).write(tmp_path / "phi.gguf", lambda *_: None)
    reader = gguf.GGUFReader(tmp_path / "phi.gguf")
    assert reader.fields["phi3.block_count"].contents() == 1 and len(reader.tensors) == 9
    weights = lab.Weights.from_gguf(tmp_path / "phi.gguf", "blk.0.ffn_down.weight")
    assert 0.04 < lab.Weights(weights.type, weights.blocks[-8:]).decode().std() < 0.06
    assert not load_model(tmp_path / "phi.gguf").not_counted

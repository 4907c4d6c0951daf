"""Damaged files keep their good parts, and bad input gets one clear line, quickly."""

import itertools
import json
import signal
import struct
import subprocess
import sys
import time

import pytest
from support import ROOT, edited, read_text

import lab
from benchmarks import made_up_logs as made
from lab.cli import main
from lab.store.results import ResultsLog
from lab.store.tuning import read_entries

SWEEP = {"type": "q4_K", "m": 32, "k": 256, "path": "matvec"}
LONG = "x" * 300


def with_line(number, change):
    return lambda lines: b"".join(change(line) if place == number else line for place, line in enumerate(lines, 1))


DAMAGE = {
    "NULs at its end": (lambda lines: b"".join(lines) + bytes(4096), 3, "line 4 is"),
    "NULs in its last line": (with_line(3, lambda line: line[:900] + bytes(4096)), 2, "line 3 is"),
    "NULs over two lines": (lambda lines: lines[0][:-60] + bytes(4096) + lines[1][-60:] + lines[2], 1, "line 1 is"),
    "one NUL in a time": (
        with_line(2, lambda line: line.replace(b'"samples_us":[', b'"samples_us":[1\0')),
        2,
        "line 2",
    ),
    "bytes of another file": (with_line(1, lambda line: b"\x8f\xfe\xc3junk" + line[9:]), 2, "line 1 is"),
    "a field that is lost": (with_line(2, lambda line: line.replace(b'"flops"', b'"flips"')), 2, "line 2 is"),
}


@pytest.mark.parametrize(("damage", "kept", "named"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_results_file_gives_its_good_points_and_is_resumed(tmp_path, damage, kept, named):
    lab.sweep(**SWEEP, n="1-3", out=(file := tmp_path / "run.jsonl"))
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(damage(lines))
    with pytest.warns(lab.LabWarning, match=named):
        good = lab.read(file)
    assert len(good) == kept and named in lab.compare(good, good).to_markdown()
    with pytest.warns(lab.LabWarning, match=named):
        assert len(lab.sweep(**SWEEP, n="1-4", out=file, resume=True)) == 4
    mended = file.read_bytes().splitlines(keepends=True)
    assert (len(mended), len(set(mended) & set(lines)), lab.read(file).notes) == (4, kept, ())


def test_what_remains_of_a_damaged_line_is_set_aside(results, results_file):
    results_file.write_text(text := results_file.read_text().replace('"flops"', '"flips"', 1))
    with pytest.warns(lab.LabWarning, match=r"goes to run\.jsonl\.damaged"):
        ResultsLog(results_file, resume=True, overwrite=False).append(results._records[:1])
    assert results_file.with_name("run.jsonl.damaged").read_text() == text.splitlines(keepends=True)[0]


def test_nuls_in_a_log_join_no_two_rows():
    text = made.markdown([(1, 111), (2, 222), (3, 333)])
    with pytest.warns(lab.LabWarning, match="line 3 is cut short"):
        rows = read_text(text[: text.index("111")] + "\0" * 99 + text[text.index("222") :]).to_frame()
    assert rows[["n", "tokens_per_s"]].values.tolist() == [[3, 333]]
    assert len(read_text(text.encode() + made.console([(1, 5), (2, 6)]).encode("utf-16-le"))) == 5


@pytest.mark.filterwarnings("ignore::lab.LabWarning")
def test_two_runs_that_resume_one_torn_file_lose_no_point(results, results_file):
    results_file.write_bytes(results_file.read_bytes()[:-50])
    logs = {label: ResultsLog(results_file, resume=True, overwrite=False) for label in ("one", "two")}
    for label in ("one", "two", "one"):
        logs[label].append([edited(results, label=label)])
    assert [json.loads(line)["label"] for line in results_file.read_text().splitlines()][3:] == ["one", "two", "one"]


def gguf_file(folder, tensors, values, rest):
    with (folder / "damaged.gguf").open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, tensors, values) + rest)
        file.truncate(2**31)
    return folder / "damaged.gguf"


def nested_notebook(folder, depth):
    nested = '{"a":' * depth + "1" + "}" * depth
    (folder / "deep.ipynb").write_text(f'{{"nbformat":4,"nbformat_minor":5,"cells":[],"metadata":{nested}}}')
    return folder / "deep.ipynb"


KEY = struct.pack("<Q", 1) + b"a"
REFUSALS = {
    "a long model": (lambda at: lab.model(LONG), "too long"),
    "a long build": (lambda at: lab.sweep(**SWEEP | {"path": "ggml"}, n=1, ggml=LONG), "too long"),
    "a long file": (lambda at: lab.read(at / LONG), "too long"),
    "a long type": (lambda at: lab.Weights.random(LONG * 9999, 1, 1), "unknown type"),
    "a nested notebook": (lambda at: lab.report(nested_notebook(at, 99999), out=at / "r.html"), "nested too deeply"),
    "a less nested one": (lambda at: lab.report(nested_notebook(at, 700), out=at / "r.html"), "nested too deeply"),
    "a key's length": (lambda at: lab.model(gguf_file(at, 0, 1, struct.pack("<Q", 2**31 - 99))), "damaged"),
    "a text's length": (lambda at: lab.model(gguf_file(at, 1, 1, KEY + struct.pack("<IQ", 8, 2**31 - 99))), "damaged"),
    "zeros for values": (lambda at: lab.model(gguf_file(at, 0, 2**40, b"")), "damaged"),
    "zeros for tensors": (lambda at: lab.model(gguf_file(at, 2**40, 0, b"")), "damaged"),
    "zeros for tokens": (lambda at: lab.model(gguf_file(at, 0, 1, KEY + struct.pack("<IIQ", 9, 8, 2**27))), "damaged"),
    "zeros for a shape": (lambda at: lab.model(gguf_file(at, 1, 0, KEY + struct.pack("<I", 2**27))), "damaged"),
    "a budget": (lambda at: lab.tune(type="q4_K", m=32, k=256, n=1, budget=10**400), "number of seconds"),
    "a time limit": (lambda at: lab.Workbench("q4_K", time_limit=10**400), "number of seconds"),
    "a size": (lambda at: lab.sweep(**SWEEP, n=10**5000), "5,000 digits"),
    "a shrinking": (lambda at: lab.model("phi-3-mini", shrink=10**400), "far too large"),
    "endless values": (lambda at: lab.recorded("idle").select(n=itertools.count()), "up to 1,000,000 values"),
    "a long range": (lambda at: lab.recorded("idle").select(n=range(10**6, 10**12)), "no row has n=range"),
    "overwrite": (lambda at: lab.recorded("idle").save(at / "a.jsonl", overwrite="no"), "True or False"),
    "overwrite a sweep": (lambda at: lab.sweep(**SWEEP, n=1, out=at / "a.jsonl", overwrite="no"), "True or False"),
    "resume": (lambda at: lab.sweep(**SWEEP, n=1, out=at / "a.jsonl", resume="no"), "True or False"),
    "refine": (lambda at: lab.sweep(**SWEEP, n=1, refine="no"), "True or False"),
    "afresh": (lambda at: lab.tune(type="q4_K", m=32, k=256, n=1, afresh="no"), "True or False"),
    "a report as a PDF": (lambda at: lab.report(lab.recorded("idle"), out=at / "r.pdf"), r"with \.html"),
}


@pytest.mark.parametrize(("call", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_bad_input_gets_one_short_line_quickly(tmp_path, call, cause):
    started = time.thread_time()
    with pytest.raises(lab.LabError, match=cause) as refusal:
        call(tmp_path)
    assert time.thread_time() - started < 5 and len(str(refusal.value)) < 400 and "\n" not in str(refusal.value)


@pytest.mark.parametrize("flags", [f"--ggml={LONG}", f"--ggml=a={LONG}", f"--out={LONG}"], ids=lambda flags: flags[:9])
def test_a_long_name_on_the_command_line(flags, capsys):
    assert main(["run", "--type=q4_K", "--m=32", "--k=256", "--n=1", "--path=ggml", flags]) == 2
    assert "too long" in capsys.readouterr().err


def test_the_longest_name_and_range_that_are_valid_work(results, tmp_path):
    results.select(n=range(129, 10**12)).save(file := tmp_path / ("x" * 255))
    assert list(lab.read(file).to_frame().n) == [129, 129]


@pytest.mark.parametrize("field", ["time_us", "planned_us", "tried"])
def test_a_tuning_time_beyond_any_float_is_a_damaged_line(tmp_path, field):
    entry = json.loads((ROOT / "tests" / "stored" / "tuning-format-1.jsonl").read_text().splitlines()[0])
    (tmp_path / "tuning").write_text(json.dumps(entry | {field: {"a": 10**400} if field == "tried" else 10**400}))
    with pytest.warns(lab.LabWarning, match="on line 1"):
        assert read_entries(tmp_path / "tuning") == {}


@pytest.mark.parametrize("module", ["typer", "numpy", "pandas"])
def test_ctrl_c_during_start_up_gives_one_line(module):
    script = f"""
import os, runpy, sys
sys.addaudithook(lambda event, what: event == "import" and what[0].startswith("{module}.") and os.kill(os.getpid(), 2))
sys.argv = ["lab", "show", "absent"]
runpy.run_module("lab", run_name="__main__")
"""
    ran = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (ran.returncode, len(ran.stderr.splitlines())) == (130, 1), ran.stderr


def test_control_codes_in_a_label_are_spelled_out_wherever_it_is_printed(results, tmp_path, capsys):
    label = "a\x1b[2Jb"
    lab.Results([edited(results, label=label)]).save(file := tmp_path / "odd.jsonl")
    lab.Results([edited(results, label=label, samples_us=(), error=label)]).save(wrong := tmp_path / "wrong.jsonl")
    for arguments in (["explain", file], ["explain", wrong], ["explain", file, "--label=x"], ["compare", file, wrong]):
        main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert "\x1b" not in printed and r"a\x1b[2Jb" in printed, arguments
    assert "\x1b" not in repr(lab.read(file))

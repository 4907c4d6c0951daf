"""Each format of log gives the rows that it holds."""

import csv
import json
import math
import re
import warnings

import pytest
from support import LOGS, SAMPLES, read_text

import lab
from benchmarks import made_up_logs as made

pytestmark = pytest.mark.filterwarnings("error::lab.LabWarning")
ROWS = [(1, 23.78), (129, 1460.96)]
TIMED = ":   100 runs -    50.00 us/run -  32 kB/run - 0.82 GB/s\n"


@pytest.mark.parametrize("write", made.OF_KERNELS)
def test_a_kernel_log_gives_its_shapes_and_times(write):
    frame = read_text(write(ROWS)).to_frame()
    assert frame[["type", "m", "n", "k", "time_us"]].values.tolist() == [["q4_K", 4096, n, 14336, us] for n, us in ROWS]
    assert list(frame.tflops) == pytest.approx([2 * 4096 * n * 14336 / us / 1e6 for n, us in ROWS])
    assert set(frame.source) == {"imported"} and frame.tokens_per_s.isna().all() and frame.low_us.isna().all()


@pytest.mark.parametrize("write", made.OF_MODELS)
def test_a_model_log_gives_its_rates_and_deviations(write):
    frame = read_text(write(ROWS)).to_frame()
    assert frame[["model", "test", "tokens_per_s"]].values.tolist() == [["llama 8B Q4_0", f"pp{n}", r] for n, r in ROWS]
    assert list(frame.stddev_tokens_per_s) == pytest.approx([0.24, 14.61], abs=0.005)
    assert frame.tflops.isna().all() and frame.m.isna().all()


@pytest.mark.parametrize("files", [("first.json", "first.md"), ("second.csv", "second.sql")])
def test_one_real_run_reads_the_same_in_two_formats(files):
    first, second = (lab.read(LOGS / name) for name in files)
    frame = lab.compare(first, second).to_frame()
    assert len(first) == len(second) == len(frame) == 12
    assert list(frame.speedup) == pytest.approx([1] * 12, abs=1e-4) and set(frame.verdict) == {"inconclusive"}
    assert list(frame.test[:6]) == ["pp16", "tg4", "pp8+tg2", "pp16 @ d32", "tg4 @ d32", "pp8+tg2 @ d32"]
    assert list(frame.fa) == [0] * 6 + [1] * 6 and frame.note.isna().all()


def test_samples_are_kept_and_survive_saving(tmp_path):
    results, printed = lab.read(LOGS / "third.jsonl"), json.loads((LOGS / "third.jsonl").read_text().splitlines()[0])
    assert results._records[0].samples_us == tuple(ns / 1e3 for ns in printed["samples_ns"])
    assert results.to_frame().tokens_per_s[0] == printed["avg_ts"]
    results.save(tmp_path / "kept.jsonl")
    assert lab.read(tmp_path / "kept.jsonl")._records == results._records


def test_a_real_logger_agrees_on_every_flop_count():
    results, text = lab.read(LOGS / "experts.txt"), (LOGS / "experts.txt").read_text()
    frame = results.to_frame().dropna(subset="tflops")
    # It counts k - 1 additions.
    printed = [float(rate) for rate in re.findall(r"MUL_MAT.*\((\S+) GFLOPS/s\)", text)]
    assert list(frame.tflops * 1e3 * (1 - 0.5 / frame.k)) == pytest.approx(printed, rel=1e-4)
    assert {"MUL_MAT batch=4", "MUL_MAT_ID n_expert=4"} <= set(frame.op)
    others = len(re.findall(r"^(?!MUL_MAT).*: \d+ x ", text, re.MULTILINE))
    assert f"({others} timing other operations)" in results.notes[0] and "2 rows of llama-bench" in results.notes[0]


@pytest.mark.parametrize(
    ("case", "products", "op"),
    [
        ("MUL_MAT(type_a=Q8_0,type_b=f32,m=64,n=3,k=256,bs=[1,1],nr=[1,1])", 1, "MUL_MAT"),
        ("MUL_MAT(k=256,n=3,m=64,type_b=f32,type_a=q8_0,v=0,src_overlap=0)", 1, "MUL_MAT"),
        ("MUL_MAT(type_a=q8_0,type_b=f16,m=64,n=3,k=256)", 1, "MUL_MAT type_b=f16"),
        ("MUL_MAT(type_a=q8_0,m=64,n=3,k=256,bs=[2,3],nr=[4,1],o=1)", 24, "MUL_MAT bs=[2,3] nr=[4,1]"),
        ("MUL_MAT_ID(type_a=q8_0,n_mats=32,n_used=4,b=0,m=64,n=3,k=256)", 4, "MUL_MAT_ID n_mats=32 n_used=4"),
        ("MUL_MAT(name=K (view),ne=[64,3,1,1],op_params=[],sources=q8_0[256,64,1,1],f32[256,3,1,1])", 1, "MUL_MAT"),
        (
            "MUL_MAT_ID(name=up,ne=[64,4,3,1],op_params=[],sources=q8_0[256,64,32,1],f32[256,1,3,1],i32[4,3,1,1])",
            4,
            "MUL_MAT_ID n_mats=32 n_used=4",
        ),
    ],
)
def test_every_generation_of_parameters_is_read_by_key(case, products, op):
    row = read_text(case + TIMED).to_frame().iloc[0]
    assert (row.type, row.m, row.n, row.k, row.op) == ("q8_0", 64, 3, 256, op)
    assert row.tflops == pytest.approx(2 * 64 * 3 * 256 * products / 50e6)


def test_the_logs_own_flop_count_serves_where_a_parameter_is_unknown():
    line = "MUL_MAT(type_a=f16,m=1000,n=1,k=1000,copies=3): 9 runs - 2.00 us/run - 6.00 MFLOP/run - 3.00 TFLOPS"
    assert read_text(line).to_frame().tflops[0] == 3


def test_a_time_finds_its_case_past_a_message_and_no_further():
    first, second = (f"MUL_MAT({made.parameters(n)}):" for n in (1, 2))
    frame = read_text(f"{first} not supported\n{second} ggml_vulkan: Compiling shaders..Done!\n{TIMED[1:]}").to_frame()
    assert list(frame.n) == [2]
    with pytest.raises(lab.FileError, match="not supported"):
        read_text(f"{first} not supported\n{TIMED[1:]}")


def test_two_cards_of_one_name_are_not_merged():
    log = "".join(f"Backend {n + 1}/2: Vulkan{n}\n  Device description: a GPU\n{made.console(ROWS)}" for n in (0, 1))
    frame = read_text(log).to_frame()
    assert list(frame.backend) == ["Vulkan0"] * 2 + ["Vulkan1"] * 2 and set(frame.device) == {"a GPU"}


def test_the_old_loggers_ms_are_microseconds():
    with pytest.warns(lab.LabWarning) as heard:
        frame = read_text("Vulkan Timings:\nMUL_MAT_VEC m=4096 k=4096: 2 x 200.5 ms\n").to_frame()
    assert (frame.n[0], frame.time_us[0], frame.type[0]) == (1, 200.5, None) and "read as µs" in str(heard[0].message)


def test_sql_is_parsed_and_never_run(tmp_path):
    attack = f"ATTACH DATABASE '{tmp_path}/made.db' AS other;\nDROP TABLE llama_bench;\n"
    frame = read_text(attack + made.sql(ROWS).replace("a GPU", "Bob's GPU); --")).to_frame()
    assert set(frame.device) == {"Bob's GPU); --"} and not list(tmp_path.iterdir())


def test_a_database_dump_names_its_columns_once():
    dump = "CREATE TABLE t (\n  model_type TEXT,\n  n_prompt INTEGER,\n  n_gen INTEGER,\n  avg_ts REAL\n);\n"
    dump += "INSERT INTO t VALUES('it''s',512,0,100.5);\nINSERT INTO t VALUES(NULL,0,8,2.0e1),\n('b',4,0,3);\n"
    frame = read_text(dump).to_frame()
    assert frame[["test", "tokens_per_s"]].values.tolist() == [["pp512", 100.5], ["tg8", 20], ["pp4", 3]]
    assert frame.model[0] == "it's"


def test_a_value_too_many_is_read_from_the_end_and_said():
    with pytest.warns(lab.LabWarning, match="one value more"):
        frame = read_text(made.csv(ROWS).replace('"a CPU"', '"0","a CPU"')).to_frame()
    assert list(frame.tokens_per_s) == [23.78, 1460.96]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("| Test | t/s master | t/s a/b | Speedup |\n|-|-|-|-|\n| pp5 | 400.5 | 801 | 2.00 |", ["master", "a/b"]),
        ("| Test | t/s b1 | t/s speedup-x | Speedup |\n| pp5 | 400.5 | 801 | 2.00 |", ["b1", "speedup-x"]),
        ("test | old | new\n--- | --- | ---\npp 5 | **400.5** | **801** ± 1 (+100%)", ["old", "new"]),
        ("\t\told\t\tnew\t\tspeedup\n\t\t\n  pp5\t400.5\t\t801\t\t100%", ["old", "new"]),
        ("old\tnew\npp5\t400.5\t801", ["old", "new"]),
        ("test\told\tnew\t\npp5\t400.5\t801\t2", ["old", "new"]),
        ("test,old,new,better by\npp5,400.5,801,400.5", ["old", "new"]),
        ('My title,,\ntest,old,new\npp5,"400,5",801', ["old", "new"]),
        ("pp;old;new\n5;400,5;801", ["old", "new"]),
        ("test   the old   the new\npp5   400.5   801", ["the old", "the new"]),
        ("test\tBefore t/s\tstddev\tAfter t/s\tstddev\npp5\t400.5\t1\t801\t2", ["before", "after"]),
    ],
)
def test_a_comparison_table_is_two_series(table, labels):
    frame = read_text(table).to_frame()
    assert frame[["label", "test", "tokens_per_s"]].values.tolist() == [
        [labels[0], "pp5", 400.5],
        [labels[1], "pp5", 801],
    ]


def test_a_table_of_operations_passes_over_the_others():
    results = read_text(
        "| Backend | GGML op | Op parameters | GFLOPS master | GFLOPS pr | Speedup |\n"
        f"| Vulkan0 | MUL_MAT | {made.parameters(1)} | 500.00 | 1000.00 | 2.00 |\n"
        f"| Vulkan0 | OUT_PROD | {made.parameters(1)} | 1.00 | 2.00 | 2.00 |\n"
    )
    assert list(results.to_frame().tflops) == pytest.approx([0.5, 1]) and "1 timing other" in results.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "it is empty"),
        ("Testing 2 devices\nBackend 1/2: Vulkan0\nOK\n", "ran no case"),
        (f"  MUL_MAT({made.parameters(1)}): OK\n", "correctness"),
        ('"backend_name","op_name","op_params","test_mode"\n"V","MUL_MAT","m=1","perf"\n', "out of its CSV"),
        ("  ADD(type=f32,ne=[1,1,1,1])" + TIMED, "no MUL_MAT"),
        ("MUL_MAT q4_K m=1 n=9 k=256, ADD: 1 x 5 us = 5 us", "CONCURRENT"),
        (made.markdown([]), "finished no test"),
        (made.markdown([]) + "  what():  vk::Queue::submit: ErrorDeviceLost", "ErrorDeviceLost"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("The pp512 test gains 5 percent", "nor a table"),
        ("test\ttime (ms)\npp5\t12.5", "must be in t/s"),
        ("pp5\t10.5\tpp6\t11.5", "two lists of tests"),
    ],
)
def test_a_text_without_timings_is_refused_with_the_reason(text, cause):
    with pytest.raises(lab.FileError, match=cause):
        read_text(text)


def samples():
    if not SAMPLES.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="the collected logs are not beside the project"))]
    with (SAMPLES / "INDEX.tsv").open(encoding="utf-8") as index:
        return [pytest.param(line, id=line["file"]) for line in csv.DictReader(index, delimiter="\t")]


@pytest.mark.parametrize("line", samples())
def test_a_collected_log_gives_what_its_index_says(line):
    file, first, odd = SAMPLES / line["file"], line["first value"], line["what is odd"]
    if "no timings" in odd or first == "none":
        with pytest.raises(lab.FileError, match=r"has no timings: (?!it is not a results file)"):
            lab.read(file)
        return
    with warnings.catch_warnings(action="ignore"):
        frame = lab.read(file).to_frame()
    if matmuls := re.search(r"(\d+) matmul rows", odd):
        assert len(frame) == int(matmuls[1])
        return
    sides = 1 + ("->" in first)
    column = "tflops" if sides == 2 and "TFLOPS" in first else "time_us" if "us" in first else "tokens_per_s"
    assert len(frame) == int(line["data rows"]) * sides
    assert all(map(math.isclose, frame[column], map(float, re.findall(r"\d+\.\d+", first)[:sides])))

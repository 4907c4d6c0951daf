import collections
import csv
import io

import pytest
from support import edited, run_command

import lab
from lab.cli import main
from lab.store.results import REFERENCE, recorded_files

RUN = ["run", "--type", "q4_K", "--m", "32", "--k", "256", "--n", "1"]


@pytest.fixture
def command(capsys):
    def call(*arguments):
        return main(list(map(str, arguments))), *capsys.readouterr()

    return call


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_run_show_and_compare(command, tmp_path):
    file = tmp_path / "run.jsonl"
    status, out, _ = command(*RUN, "--n", "1-2", "--variant", "before,after", "--out", file, "--format", "csv")
    assert status == 0
    assert [(row["n"], row["label"]) for row in rows(out)] == [
        (n, label) for n in "12" for label in ("before", "after")
    ]
    assert rows(command("show", file, "--format", "csv")[1]) == rows(out)
    assert [row["n"] for row in rows(command("compare", file, "--format", "csv")[1])] == ["1", "2"]
    assert {row["verdict"] for row in rows(command("compare", file, file, "--format", "csv")[1])} == {"same"}


def test_cliffs_explain_and_model_read_recordings_without_a_device(command, monkeypatch, tmp_path):
    monkeypatch.setenv("LAB_DEVICE", "Voodoo")
    found = rows(command("cliffs", REFERENCE / "cliffs.jsonl", "--format", "csv")[1])
    assert ("before", "128", "129") in {(row["label"], row["n"], row["next_n"]) for row in found}
    page = tmp_path / "point.html"
    out = command("explain", REFERENCE / "cliffs.jsonl", "--n", 129, "--label", "before", "--report", page)[1]
    assert "Cause: new column of tiles" in out and "registers" in out and "Tile map" in page.read_text(encoding="utf-8")
    out = command("model", "phi-3-mini", "--n", "published", "--results", REFERENCE / "phi-3.jsonl")[1]
    assert out.splitlines()[0].endswith("on NVIDIA H100 80GB HBM3, matmuls only")
    assert len(out.splitlines()) == 2 + 50 * 5


def test_devices_names_the_default_and_its_paths(command):
    status, out, _ = command("devices")
    assert status == 0
    assert next(device for device in lab.devices() if device.default).name in out
    assert f"paths: {', '.join(lab.paths())}" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*RUN, "--type", "q4_X"], "unknown type 'q4_X'"),
        ([*RUN, "--path", "coopmat3"], "unknown path 'coopmat3'"),
        ([*RUN, "--k", "300"], "not a multiple of q4_K's block of 256; try k=512"),
        ([*RUN, "--n", "0"], "n must be at least 1"),
        ([*RUN, "--n", "-5"], "n must be at least 1"),
        ([*RUN, "--n", "many"], "cannot read 'many'"),
        ([*RUN, "--n", "9", "--path", "matvec"], "n up to 8"),
        ([*RUN, "--m", "100000000", "--k", "1048576"], "too large for memory"),
        ([*RUN, "--out", "no/such/folder.jsonl"], "a folder that exists"),
        (["run", "--type", "q4_K"], "needs --n"),
        (["check", "--type", "q9"], "unknown type"),
        (["check", "--random", "1000000"], "over 100,000"),
        (["check", "--type=q4_K", "--path=scalar", "--shapes=plain,experts,heads", "--random=40000"], "over 100,000"),
        (["check", "--seed", "-1"], "the seed must be at least 0"),
        (["check", "--vectors", __file__], "not a GGUF file"),
        (["run", "--gguf", "mine.gguf", "--n", "1"], "--gguf and --tensor go together"),
        (["model", "phi-4"], "or name a GGUF file"),
        (["model", "phi-3-mini", "--micro-batch", "0"], "micro_batch must be at least 1"),
        (["explain", REFERENCE / "cliffs.jsonl"], "name an n"),
        (["explain", REFERENCE / "cliffs.jsonl", "--n", "130"], "no row has n=130"),
        (["show", "absent.jsonl"], "no such file"),
        (["open", "--port", "70000"], "65535"),
        ([], "COMMAND"),
    ],
)
def test_bad_input_is_one_line(command, arguments, cause):
    status, out, err = command(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_path_that_the_device_lacks(command):
    if "coopmat2" in lab.paths():
        pytest.skip("this device has every path")
    status, _, err = command(*RUN, "--path", "coopmat2")
    assert status == 2
    assert "cannot run coopmat2: it lacks cooperativeMatrix" in err


def test_an_unknown_device_lists_the_known(command, monkeypatch):
    name = lab.devices()[0].name
    monkeypatch.setenv("LAB_DEVICE", "Voodoo")
    status, _, err = command("devices")
    assert status == 2
    assert f"0: {name}" in err


def test_a_report_never_replaces_results(command, results_file):
    before = results_file.read_bytes()
    assert command("report", results_file, "--out", results_file)[0] == 2
    assert results_file.read_bytes() == before


def test_no_driver_is_one_line(tmp_path):
    done = run_command("devices", VK_DRIVER_FILES=str(tmp_path / "absent.json"))
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines()[-1].startswith("error: no Vulkan driver loads from VK_DRIVER_FILES")


def test_reading_results_needs_no_driver_and_fetches_nothing(results_file, tmp_path):
    nothing = {"VK_DRIVER_FILES": "absent.json", "LAB_CACHE_DIR": str(tmp_path / "cache"), "LAB_NO_DOWNLOAD": "1"}
    assert run_command("report", results_file, cwd=tmp_path, **nothing).returncode == 0
    assert (tmp_path / "report.html").exists()
    assert not (tmp_path / "cache").exists()


def test_a_wrong_result_has_its_own_exit_status(command, broken_scalar_path):
    status, _, err = command(*RUN, "--path", "scalar")
    assert status == 1
    assert "NMSE" in err


def test_three_labels_are_each_compared_with_the_first(command):
    steps = next(file for file in recorded_files() if file.stem == "steps")
    compared = rows(command("compare", steps, "--format", "csv")[1])
    pairs = collections.Counter((row["before"], row["after"]) for row in compared)
    assert pairs == {("before", "before+pad_n"): 23, ("before", "before+pad_n+narrow_tiles"): 23}


def test_comparing_with_a_wrong_result_fails(command, results, tmp_path):
    lab.Results([edited(results), edited(results, label="after", samples_us=(), error="NaN")]).save(tmp_path / "run")
    assert command("compare", tmp_path / "run")[0] == 1

"""Programs and files from release 51d748b keep working. Never write the files in stored/ again."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
import released
from gguf_files import DENSE, write

import lab
from benchmarks.made_up_logs import markdown
from lab.cli import main

STORED = Path(__file__).parent / "stored"
PINS = json.loads((STORED / "51d748b.json").read_bytes())
RESULTS = [file for file in sorted(STORED.glob("*.jsonl")) if not file.name.startswith("tuning")]
SMALL = {"type": "q4_K", "m": 32, "k": 256}


def test_every_call_that_worked_still_does():
    """A new parameter needs a default, and goes after the positional ones or is given by keyword."""
    today = released.signatures()
    assert set(PINS["signatures"]) <= set(today)
    for name, pinned in PINS["signatures"].items():
        if pinned is not None:
            positional = [one for one in pinned if one[1].startswith("POSITIONAL")]
            assert today[name][: len(positional)] == positional, name
            assert [one for one in pinned if one not in today[name]] == [], name
            assert [one for one in today[name] if one not in pinned and "_empty" in one[2]] == [], name


def test_every_error_is_caught_as_it_was():
    today = released.bases()
    assert all(set(bases) <= set(today[name]) for name, bases in PINS["bases"].items())


def test_objects_keep_their_attributes():
    weights = lab.Weights.random("q4_0", 4, 32)
    assert (weights.type, weights.m, weights.k, weights.name, weights.blocks.shape) == ("q4_0", 4, 32, None, (4, 18))
    model = lab.model("phi-3-mini", n=129, results=lab.recorded("phi-3"))
    assert isinstance(model.results, lab.Results) and model.not_counted == ()
    trial = lab.Workbench("scalar.comp", **SMALL).run("#version 460\nnonsense")
    assert (trial.status, trial.errors[0][:2], len(trial.results)) == ("does not compile", ("scalar.comp", 2), 0)


def test_every_frame_starts_with_its_columns(tuning_folder):
    for name, frame in released.frames(STORED).items():
        pinned = PINS["columns"][name]
        assert list(frame)[: len(pinned)] == list(pinned), name
        assert frame.empty or {column: frame[column].dtype.kind for column in pinned} == pinned, name
    assert list(lab.tune(**SMALL, n=1, budget=1e-3)) == PINS["tuning columns"]


def test_every_name_of_a_type_a_recording_and_a_panel_is_still_known(monkeypatch):
    assert [lab.Weights.random(type, 1, 256).type for type in PINS["types"]] == PINS["types"]
    assert all(len(lab.recorded(name)) for name in PINS["recordings"])
    with pytest.raises(lab.InputError, match="choose from") as refusal:
        lab.Panel("")
    assert set(PINS["panels"]) <= set(str(refusal.value).partition("choose from ")[2].split(", "))


@pytest.mark.parametrize("name", ["race", "race-cold", "race-models", "race-other-shapes", "race-more-types"])
def test_a_recorded_race_is_still_ggml_against_auto(name):
    results = lab.recorded(name)
    assert set(results.to_frame().label) == {"ggml", "auto"} and lab.compare(results).geometric_mean > 1
    assert "ggml cuda" in set(lab.recorded(name, every_side=True).to_frame().label)


def test_a_comparison_names_the_backend_only_where_a_side_has_several():
    one, two = (lab.recorded("race-cold", every_side=every) for every in (False, True))
    assert ["backend" in lab.compare(side, side).to_frame() for side in (one, two)] == [False, True]


def test_a_flag_does_not_take_the_next_one_for_its_value(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert status_of(["run", "--type=q4_K", "--m=32", "--k=256", "--n=1", "--out", "--resume"]) == 2
    assert "--out needs a value" in capsys.readouterr().err and list(tmp_path.iterdir()) == []


def test_whole_numbers_may_have_been_saved_again_with_a_point():
    text = (STORED / "format-1.jsonl").read_text()
    again = re.sub(r'("(?:flops|repeats|a_stride|rows|cores)":\d+)', r"\1.0", text)
    assert again != text and lab.read(text=again).to_frame().equals(lab.read(text=text).to_frame())


def test_every_shader_answers_to_its_name():
    for name in PINS["shaders"]:
        try:
            assert repr(lab.Workbench(name, m=256, k=512)).startswith(f"Workbench({name!r}")
        except lab.LabError as refusal:  # it is known, but no matmul on this device is built from it
            assert re.search(f"(cannot run|built from) {name}", str(refusal))


def test_the_variants_mean_what_they_did(tmp_path):
    lab.sweep(**SMALL, n=1, variant=[*PINS["variants"], None], out=tmp_path / "run.jsonl")
    lines = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
    meant = {line["label"]: sorted(line["variant"]["optimizations"]) for line in lines}
    assert meant == PINS["variants"] | {"auto": PINS["variants"]["after"]}


def status_of(arguments):
    try:
        return main(arguments)
    except SystemExit as ending:
        return ending.code


@pytest.mark.parametrize("command", PINS["flags"])
def test_every_flag_is_offered(command, capsys):
    assert status_of([command, "--help"]) == 0
    assert set(PINS["flags"][command]) <= set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", capsys.readouterr().out))


SHAPE = "--type q4_K --m 32 --k 256"
# Between them these use every flag. `open` is also run for real, by the tests in a browser.
CALLS = {
    "--version": 0,
    "-h": 0,
    "": 2,
    "nonsense": 2,
    "devices --nonsense": 2,
    "open --dir notebooks --no-browser --port 70000": 2,
    "check --type f16 --path matvec --random 1 --seed 3 --no-edges --out check.md --format csv": 0,
    "check --validate --vectors mine.gguf": 2,
    f"tune {SHAPE} --n 1 --budget 0.001 --afresh --format markdown": 0,
    f"run {SHAPE} --n 1,2 --path scalar --variant before,after --accumulate f32 --tile 32x32x16 --cache warm": 0,
    f"run {SHAPE} --n=1 --no-tuning --refine --out new.jsonl --overwrite --format table": 0,
    f"run {SHAPE} --n 1 --path ggml --ggml a=absent --ggml b=absent": 2,
    "run --gguf mine.gguf --tensor blk.0.ffn_up.weight --n 1 --out new.jsonl --resume": 0,
    "model mine.gguf --n 1 --variant none --path auto --cache warm --micro-batch 8 --shrink 2 --by-tensor "
    "--out new.jsonl --overwrite --report page.html --format csv": 0,
    "model mine.gguf --results ours.jsonl --resume": 2,
    "show ours.jsonl slow.md --format markdown": 0,
    "show absent.jsonl": 2,
    "compare slow.md fast.md --fail-below 0.97 --report page.html --format csv": 0,
    "compare fast.md slow.md --fail-below 0.97": 1,
    "compare --before fast.md quick.md --after slow.md --fail-below 0.97": 1,
    "compare --after fast.md --after quick.md --before=slow.md --fail-below 1.5": 0,
    "compare slow.md --before fast.md": 2,
    "compare wrong.jsonl wrong.jsonl": 1,
    f"replay ours.jsonl {SHAPE} --n 1 --path auto --cache warm --out new.jsonl --resume --format csv": 0,
    "replay ours.jsonl --ggml absent --overwrite": 2,
    "cliffs ours.jsonl --format csv": 0,
    f"explain ours.jsonl {SHAPE} --n 9 --label scalar --report page.html": 0,
    "report ours.jsonl slow.md --out page.html": 0,
}


def test_the_calls_use_every_flag():
    for command, flags in PINS["flags"].items():
        used = re.findall(r"--[\w-]+", " ".join(call for call in CALLS if call.startswith(command)))
        assert set(flags) - {"-h", "--help"} <= set(used), command


@pytest.mark.parametrize(("call", "status"), CALLS.items())
def test_every_exit_status(call, status, tmp_path, monkeypatch, tuning_folder):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "mine.gguf", DENSE)
    for name, rate in {"slow": 100, "quick": 199, "fast": 200}.items():
        Path(f"{name}.md").write_text(markdown([(8, rate)]), encoding="utf-8")
    stored = lab.read(STORED / "format-1-lavapipe.jsonl")
    stored.select(type="q4_K").save("ours.jsonl")
    stored.select(type="f32").save("wrong.jsonl")
    assert status_of(call.split()) == status


def test_an_interrupt_has_its_status(monkeypatch):
    class Interrupted(io.StringIO):
        def isatty(self):
            raise KeyboardInterrupt

    monkeypatch.setattr("sys.stdin", Interrupted())
    assert main(["show"]) == 130


@pytest.mark.parametrize("file", RESULTS, ids=lambda file: file.stem)
def test_stored_results_give_the_same_table_and_are_saved_again_whole(file, tmp_path):
    pinned = pd.read_csv(file.with_suffix(".csv"))
    today = pd.read_csv(io.StringIO(lab.read(file).to_frame().to_csv(index=False)))
    pd.testing.assert_frame_equal(today[list(pinned)], pinned, rtol=1e-4)
    lab.read(file).save(tmp_path / file.name)
    assert sorted((tmp_path / file.name).read_text().splitlines()) == sorted(file.read_text().splitlines())


def as_if_from_this_device(name):
    """The files are from one version of lavapipe, and their hashes from one version of glslc."""
    text = (STORED / name).read_text()
    device = next(device for device in lab.devices() if device.default)
    if not device.name.startswith("llvmpipe"):
        pytest.skip("this file is from lavapipe")
    text = text.replace("llvmpipe (LLVM 23.1.1, 256 bits)", device.name)
    return device, text.replace("llvmpipe Mesa 26.2.3 (LLVM 23.1.1)", device.driver)


def test_stored_results_can_be_resumed(tmp_path, recordings_compiler):
    _, text = as_if_from_this_device("format-1-lavapipe.jsonl")
    file = tmp_path / "run.jsonl"
    file.write_text(text)
    resumed = lab.sweep(**SMALL, n=[9, 10], path="scalar", out=file, resume=True)
    assert file.read_text().startswith(text) and len(lab.read(file)) == len(text.splitlines()) + 1
    assert [len(trace.x) for trace in resumed.plot().data] == [2]


def test_stored_winners_are_still_taken(tuning_folder, recordings_compiler):
    device, text = as_if_from_this_device("tuning-format-1-lavapipe.jsonl")
    tuning_folder.mkdir()
    (tuning_folder / f"{re.sub(r'[^a-z0-9]+', '-', device.name.lower()).strip('-')}.jsonl").write_text(text)
    frame = lab.sweep(**SMALL, n=[1, 9, 10]).to_frame()
    assert frame.tuned.tolist() == [True, True, False] and frame.tile[1] == "32×32×8"

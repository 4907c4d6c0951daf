"""The workbench with tiles, splits, several files and several candidates, from code and from its command."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import lab
from lab.cli import main
from lab.files import SHADERS

VECTOR = {"type": "f32", "m": 32, "k": 256, "n": 1, "path": "matvec"}  # the quickest to check
FLAGS = [f"--{name}={value}" for name, value in VECTOR.items()]
TILED = {"m": 64, "k": 512, "n": 40}


def line_of(source, text):
    return source[: source.index(text)].count("\n") + 1


@pytest.fixture(scope="module")
def bench():
    return lab.Workbench("scalar.comp", **TILED)


@pytest.mark.slow
@pytest.mark.full_samples
def test_a_race_and_its_repeat_from_the_markdown(tmp_path, monkeypatch, capsys):
    bench = lab.Workbench("reduce.comp", type="f16", path="scalar", **TILED, tile="32x32x16", splits=2)
    assert bench.original.count("split < splits") == 1
    in_two_files = {
        "reduce.comp": bench.original.replace("split < splits", "split < PARTS").replace(
            "#include", '#include "parts.glsl"\n#include', 1
        )
    }
    in_two_files["parts.glsl"] = "#define PARTS (splits + 0)\n"
    race = bench.race(
        {
            "two `files`": in_two_files,
            "after": lab.Candidate(tile=(32, 64, 16), accumulate="f16", splits=1),
            "wrong": bench.original.replace("split < splits", "split < splits - 1"),
            "broken": bench.original + "}",
        }
    )
    assert [one.status for one in race.trials.values()] == ["right", "right", "wrong", "does not compile"]
    frame = race.results.to_frame()
    assert frame[["label", "tile", "splits", "accumulate"]].values.tolist() == [
        ["original", "32×32×16", 2, "f32"],
        ["two `files`", "32×32×16", 2, "f32"],
        ["after", "32×64×16", 1, "f16"],
    ]
    assert frame.run.nunique() == 1 and set(lab.compare(race.results).to_frame().before) == {"original"}
    speedup = race.to_frame().speedup[1]
    assert f"with f16 sums to its f32, its speed is {speedup:.3f}× at n=40" in str(race.trials["after"])
    assert re.search(r"The SPIR-V goes from [\d,]+ to .* glslc's compile time goes", str(race.trials["after"]))

    monkeypatch.chdir(tmp_path)
    race.results.save("race.jsonl")
    text = lab.read("race.jsonl").to_markdown()
    name, diff = re.search(r"`(\S+\.patch)`:\n\n```diff\n(.*?\n)```", text, re.DOTALL).groups()
    assert diff == race.trials["two `files`"].diff and diff in race.to_markdown()
    Path(name).write_text(diff)
    shutil.copytree(SHADERS, "shaders")
    subprocess.run(["git", "apply", name], check=True)
    assert Path("shaders/passes/reduce.comp").read_text() == in_two_files["reduce.comp"]
    command = shlex.split(re.search(r"```sh\n(.*)\n```", text)[1])
    assert main([*command[1:], "--out=again.png"]) == 0 and "To repeat it" in capsys.readouterr().out
    first, again = (
        [(r.label, r.variant, r.hashes, r.diff) for r in one._records]
        for one in (race.results, lab.read("again.jsonl"))
    )
    assert first == again and Path("again.png").exists()


@pytest.mark.parametrize(
    ("old", "new", "at", "message"),
    [
        ("    }\n}\n\nvoid store", "    }\n\nvoid store", "    }\n\nvoid store", "a } is missing"),
        ("uint first_row() {", "uint first_row() { if (m > 0) {", "uint first_row", "a } is missing"),
        ("uint first_row() {", "}\nuint first_row() {", "}\nuint first_row", "a } too many"),
        ("void put_a(", "void put_all(", "void put_all(", None),
    ],
)
def test_a_lone_brace_is_marked_where_it_is(bench, old, new, at, message):
    source = bench.original.replace(old, new)
    trial = bench.run(source)
    assert trial.status == "does not compile"
    assert not message or (
        trial.errors[0][:2] == ("scalar.comp", line_of(source, at)) and message in trial.errors[0][2]
    )


def test_an_error_in_another_file_is_marked_at_the_change_behind_it():
    bench = lab.Workbench("tiles", **TILED)
    source = bench.original.replace("bool fits_in(", "bool fits(").replace("& ~255u", "& ~255")
    file, line, message = bench.run(source).errors[0]
    assert (file, line) == ("tiles.glsl", line_of(source, "bool fits(")) and message.startswith("this change breaks ")
    last = bench.run(bench.original.rstrip().removesuffix("}")).errors[0]
    assert last[:2] == ("tiles.glsl", line_of(bench.original, "Output part_of_d"))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({}, "1 to 8 candidates"),
        ({"original": "x;"}, "is taken"),
        ({"a\nb": "x;"}, "one line"),
        ("x;", "by their labels"),
        ({"a": {"tile.glsl": "x;"}}, "did you mean tiles.glsl"),
        ({"a": {"tiles": "x;", "tiles.glsl": "y;"}}, "two texts"),
        ({"a": "--- a/scalar.comp\n+++ b/scalar.comp\n@@ -1,1 +1,1 @@\n-not this\n+that\n"}, "does not fit"),
        ({"a": lab.Candidate(tile="33x32x16")}, "cannot run a 33×32×16 tile"),
    ],
)
def test_a_bad_race_is_refused_before_it_starts(bench, entries, cause):
    with pytest.raises(lab.LabError, match=cause):
        bench.race(entries)


def test_the_command_tells_shaders_by_name_or_by_lines(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    originals = lab.Workbench("matvec").originals
    Path("idea.txt").write_text(originals["matvec.comp"] + "nonsense\n", encoding="utf-16", newline="\r\n")
    Path("my-matvec.comp").write_text(originals["matvec.comp"] + "// a remark\n")
    Path("f32.glsl").write_text(originals["types/f32.glsl"] + "nonsense\n")
    Path("notes.txt").write_text("Try a wider load.")
    assert main(["try", "idea.txt", "my-matvec.comp", *FLAGS, "--out=run.jsonl"]) == 1
    said = capsys.readouterr().out
    assert (
        "idea (an edit of matvec.comp): It does not compile" in said
        and "my-matvec (an edit of matvec.comp): It is right" in said
    )
    assert lab.read("run.jsonl")._records[1].diff.endswith("+// a remark\n")
    assert main(["try", "my-matvec.comp", "f32.glsl", *FLAGS]) == 1
    assert (
        "edited (an edit of matvec.comp, types/f32.glsl): It does not compile: types/f32.glsl"
        in capsys.readouterr().out
    )
    for arguments, cause in {
        "notes.txt": "like none of the lab's shaders",
        "absent.comp": "no such file",
        "idea.txt my-matvec.comp f32.glsl": "two versions of matvec.comp",
        "my-matvec.comp --out=run.jsonl": "exists",
        "--candidate tile:32x32x16": "LABEL=PART",
        "--candidate small=tile:32x32x16": "--shader",
        "": "needs a FILE",
    }.items():
        assert main(["try", *arguments.split()]) == 2 and cause in capsys.readouterr().err, arguments

"""The manual's examples run, and its figures are the recorded ones."""

import dataclasses
import io
import re
import shlex
from pathlib import Path

import nbformat
import pytest
from gguf_files import DENSE, write
from support import ROOT

import lab
from benchmarks.made_up_logs import console
from benchmarks.tables import with_tables
from lab.cli import main
from lab.spec.record import Record

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def commands(page, program):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text(page), re.DOTALL)).replace("\\\n", "")
    lines = [shlex.split(line, comments=True) for line in blocks.splitlines()]
    return [words[words.index(program) + 1 :] for words in lines if program in words]


# What the manual asks of a GPU is made small enough for a CPU. The last of two equal flags counts.
SMALLER = {
    "run": "--m 32 --k 256 --n 1",
    "tune": "--type q4_K --m 32 --k 256 --n 1 --budget 0.1",
    "fit": "--type f16 --budget 0.01",
    "model": "--n 1 --shrink 64 --variant none --cache warm",
    "check": "--path matvec --no-edges",
}


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, results, ggml_folder, tuning_folder):
    """The files that the manual takes its reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GGML_LIB_DIR", str(ggml_folder))
    for faster, name in enumerate(("master", "patch", "a1", "a2", "a3", "b1", "b2", "b3")):
        Path(f"{name}.txt").write_text(console([(1, 100 - faster)]).replace("4096", "32").replace("14336", "256"))
    monkeypatch.setattr("sys.stdin", io.StringIO(f"before:\n{console([(1, 100)])}after:\n{console([(1, 90)])}"))
    for name in ("laptop", "desktop"):
        results.save(f"{name}.jsonl")
    for name in ("llama.cpp", "llama.cpp-patched"):
        Path(name, "build").mkdir(parents=True)
        Path(name, "build", "bin").symlink_to(ggml_folder)
    write(tmp_path / "mine.gguf", DENSE)
    nbformat.write(nbformat.v4.new_notebook(), "02-cliffs.ipynb")  # test_tour.py reports the real one
    Path("data").symlink_to(ROOT / "data")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page, "matmul-lab")], ids=lambda page: page.name)
def test_the_commands_run(page, readers_folder):
    for words in commands(page, "matmul-lab"):
        words = words[: words.index("<")] if "<" in words else words
        words = [match for word in words for match in (map(str, Path().glob(word)) if "*" in word else [word])]
        assert main(words + SMALLER.get(words[0], "").split() * (page.name != "README.md")) == 0, words


def test_the_make_targets_exist():
    targets = {words[0] for page in PAGES for words in commands(page, "make")}
    assert {"lab", "test"} <= targets <= set(re.findall(r"^([\w-]+):", text("Makefile"), re.MULTILINE))


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/api.md"), re.DOTALL)[1], names)
    assert (names["d"].shape, len(names["results"])) == ((20, 256), 6)


def test_the_example_of_experts():
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/experts.md"), re.DOTALL)[1], names)
    assert (names["d"].shape, len(names["results"])) == ((3, 2, 64), 2)


def test_the_example_of_logs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/logs.md"), re.DOTALL)[1], names)
    assert list(names["comparison"].to_frame().verdict) == ["faster"]


def test_the_example_of_a_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/llama-cpp.md"), re.DOTALL)[1], names)
    assert len(names["results"]) == 2 and names["trial"].status == "right" and Path("idea.patch").exists()


def test_the_example_of_a_bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/bundles.md"), re.DOTALL)[1], names)
    assert names["tree"].kernels == names["bundle"].folder and len(names["bundle"].to_frame()) == 3


def test_the_workbench_example():
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/workbench.md"), re.DOTALL)[1], names)
    assert names["trial"].status == "right" and names["edited"] != names["bench"].original


@pytest.mark.parametrize("file", [page for page in PAGES if "<!-- table:" in text(page)], ids=lambda page: page.name)
def test_the_tables_are_those_of_the_recording(file):
    page = text(file)
    assert with_tables(re.sub(r"(?<=-->\n)(\|.*\n)+", "", page)) == page, "run `make figures`"


def test_every_public_name_and_every_field_is_described():
    assert [name for name in lab.__all__ if f"`{name}" not in text("docs/api.md")] == ["__version__"]
    assert [f.name for f in dataclasses.fields(Record) if f"`{f.name}`" not in text("docs/results.md")] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", text(page))]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
    for page in PAGES:
        for file, section in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", text(page)):
            headings = re.findall(r"^#+ (.*)", text(page.parent / (file or page.name)), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], page

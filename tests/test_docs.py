"""The manual's examples run, and its figures are the recorded ones."""

import dataclasses
import re
import shlex

import pytest
from support import ROOT

import lab
from benchmarks.tables import with_tables
from lab.cli import main
from lab.results.measurement import Measurement

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_readmes_commands(tmp_path, monkeypatch, ggml_folder, tuning_folder):
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^matmul-lab (.*)", text("README.md"), re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0] * 6
    assert (tmp_path / "report.html").exists()


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/api.md"), re.DOTALL)[1], names)
    assert (names["d"].shape, len(names["results"])) == ((20, 256), 6)


def test_the_example_of_logs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/logs.md"), re.DOTALL)[1], names)
    assert list(names["comparison"].to_frame().verdict) == ["faster"]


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
    assert [f.name for f in dataclasses.fields(Measurement) if f"`{f.name}`" not in text("docs/results.md")] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", text(page))]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []

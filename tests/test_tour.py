"""Every notebook runs top to bottom as its report is made, which presses Run on each panel."""

import json
import re
import shutil

import pytest
from notebook_server import quick_kernels

import lab
from lab.files import NOTEBOOKS

TOUR = sorted(NOTEBOOKS.glob("*.ipynb"))
MARKS = ".point, .hm image, .js-fill, .js-line"


def cells(notebook, kind):
    return [cell for cell in json.loads(notebook.read_bytes())["cells"] if cell["cell_type"] == kind]


@pytest.mark.parametrize("notebook", TOUR, ids=lambda file: file.stem)
def test_it_runs_and_its_report_draws_every_figure(notebook, tab, session, tmp_path, monkeypatch):
    for name, value in quick_kernels(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GGML_LIB_DIR", raising=False)
    page = tab.page
    page.goto(lab.report(shutil.copy(notebook, tmp_path), out=tmp_path / "report.html").as_uri())
    page.get_by_role("heading", name="Method").wait_for()
    assert page.title() == page.locator("h1").text_content()
    figures = page.locator(".lab-figure").all()
    for figure in figures:
        figure.locator(MARKS).first.wait_for(state="attached")
    panels = sum("lab.Panel(" in "".join(cell["source"]) for cell in cells(notebook, "code"))
    origin = f"from llama-bench, on {session.facts.name}" if "export" in notebook.name else "live on"
    assert max(panels, 1) <= sum(origin in figure.text_content() for figure in figures)
    errors = [text.partition(".")[0] for text in page.locator(".lab-error").all_text_contents()]
    assert errors == ["It is wrong, and gets no time"] * (notebook.name[:2] in ("08", "15"))  # on purpose
    if "small-m" in notebook.name:
        assert page.locator(".lab-good").count() == 3 and (tmp_path / "small-m.png").exists()
        assert page.locator("pre", has_text="matmul-lab try").count() == page.locator("img").count() == 1
    assert page.get_by_role("link", name="a results file").count() >= 1
    assert (tab.outside_requests, tab.errors) == ([], [])


def test_committed_notebooks_hold_no_outputs():
    assert len(TOUR) == 16
    assert not any(cell["outputs"] or cell["execution_count"] for file in TOUR for cell in cells(file, "code"))


def test_each_notebook_leads_to_the_next_and_the_first_to_all():
    links = [set(re.findall(r"\]\(([\w-]+\.ipynb)\)", file.read_text(encoding="utf-8"))) for file in TOUR]
    names = [file.name for file in TOUR]
    assert links[0] == set(names[1:])
    assert all(name in found <= set(names) for name, found in zip(names[1:], links, strict=False))

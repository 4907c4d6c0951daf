import dataclasses

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

import lab
from lab.analysis.published import PUBLISHED
from lab.cli import main
from lab.store.results import recorded_files
from lab.views.plots.facets import measured_facets, published_facet


def open_report(tab, folder, *files):
    assert main(["report", *map(str, files), "--out", str(folder / "report.html")]) == 0
    tab.page.goto((folder / "report.html").as_uri())
    tab.page.locator(".js-plotly-plot .point").last.wait_for()
    return tab.page


def test_the_recordings_draw_with_no_outside_request(tab, tmp_path):
    # The races are dozens of plots, and the tour draws a program's.
    files = [file for file in recorded_files() if not file.stem.startswith(("race-", "program-"))]
    plots = open_report(tab, tmp_path, *files).locator(".js-plotly-plot").all()
    # Curves are on the odd axes, and speed-ups on the even ones.
    curves = ", ".join(f".subplot.x{facet}y{2 * facet - 1} .point" for facet in range(2, 30))
    drawn = [plot.locator(f".subplot.xy .point, {curves}").count() for plot in plots]
    assert sorted(drawn) == sorted(len(lab.read(file)) for file in files)
    assert all("recorded on NVIDIA H100" in plot.text_content() for plot in plots)
    assert tab.page.locator("[data-title*='Share']").count() == 0
    assert (tab.outside_requests, tab.errors) == ([], [])


def test_with_no_file_it_measures_a_short_sweep(tab, tmp_path):
    page = open_report(tab, tmp_path)
    assert page.locator(".legendtext").all_text_contents() == ["before", "after"]
    assert {"128", "256"} <= set(page.locator(".annotation").all_text_contents())


def test_a_curve_holds_the_frames_figures_within_its_band(results):
    (facet,) = measured_facets(results._records, live=True)
    assert [point.y for point in facet.curves["after"]] == list(results.select(label="after").to_frame().tflops)
    assert [point.y for point in facet.speedups["after"]] == list(lab.compare(results).to_frame().speedup)
    assert all(point.low <= point.y <= point.high for points in facet.curves.values() for point in points)


@pytest.mark.parametrize(("planned_n", "span"), [(range(120, 137), (120, 136)), ([1, 128, 129], None)])
def test_no_line_crosses_a_wide_gap_in_n(results, planned_n, span):
    planned = [results._records[0].problem.resized("n", n) for n in planned_n]
    assert measured_facets(results._records, True, planned)[0].x_span == span


def test_published_figures_are_labelled_as_such():
    assert all(published_facet(name).origin.startswith("published in llama.cpp PR") for name in PUBLISHED)
    iq2_xxs = published_facet("pair_decode").speedups["before+pair_decode"][1]
    assert (iq2_xxs.x, iq2_xxs.y) == ("iq2_xxs", pytest.approx(3629.79 / 1585.54))


def test_two_files_of_one_curve_each_are_the_sides_of_one_comparison(tab, tmp_path, results):
    for name in ("old", "new"):
        results.select(label="after").save(tmp_path / name)
    page = open_report(tab, tmp_path, tmp_path / "old", tmp_path / "new")
    assert page.locator(".legendtext").all_text_contents() == ["old", "new"]


def test_files_from_two_machines_stand_side_by_side_with_their_data(tab, tmp_path, results):
    point = results._records[0]
    elsewhere = dataclasses.replace(point.device, name="Another <card>", kind="discrete")
    results.save(tmp_path / "here.jsonl")
    lab.Results(dataclasses.replace(r, device=elsewhere, run="other") for r in results._records).save(
        tmp_path / "there.jsonl"
    )
    page = open_report(tab, tmp_path, tmp_path / "here.jsonl", tmp_path / "there.jsonl")
    across, plot = page.locator(".js-plotly-plot").all()
    assert "Another <card>" in across.text_content()
    assert "recorded on Another <card>" in plot.text_content() and point.device.name[:8] in plot.text_content()
    for link, name in zip(page.get_by_role("link", name="a results file").all(), ("here", "there"), strict=True):
        with page.expect_download() as download:
            link.click()
        assert download.value.path().read_bytes() == (tmp_path / f"{name}.jsonl").read_bytes()


def notebook(folder, *cells):
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), folder / "mine.ipynb")
    return folder / "mine.ipynb"


def test_a_users_notebook_keeps_its_prose_and_figures_and_reaches_no_server(tab, tmp_path):
    (tmp_path / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    html = "<img src='https://pictures.invalid/b.png' onerror='window.hit=1'><b>bold</b>"
    file = notebook(
        tmp_path,
        new_markdown_cell("# My <i>notes\n\n$a*b*c<b>$ ![near](dot.svg) ![far](https://pictures.invalid/a.png)"),
        new_code_cell("import lab\nlab.recorded('cliffs').select(n=[128, 129]).plot()"),
        new_code_cell(f"import IPython, warnings\nwarnings.warn('<careful>')\nIPython.display.HTML({html!r})"),
    )
    written = file.read_bytes()
    page = open_report(tab, tmp_path, file)
    assert page.locator("h1").text_content() == "My <i>notes"
    assert page.locator(".subplot.xy .point").count() == 4
    assert page.locator("img[alt=near]").evaluate("image => image.naturalWidth") == 9
    assert page.locator("code").text_content() == "$a*b*c<b>$"
    assert page.locator("b").text_content() == "bold"
    assert page.locator(".lab-caution").text_content().strip() == "UserWarning: <careful>"
    assert page.get_by_text("4 measurements").count() == 1
    assert (page.evaluate("window.hit"), tab.outside_requests, file.read_bytes()) == (None, [], written)


def test_a_notebook_that_fails_names_its_cell_and_leaves_the_last_report(tmp_path):
    (tmp_path / "report.html").write_text("<!doctype html>last")
    with pytest.raises(lab.InputError, match=r"cell 2 of .*mine.ipynb failed with ZeroDivisionError"):
        lab.report(notebook(tmp_path, new_markdown_cell("text"), new_code_cell("1 / 0")), out=tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == "<!doctype html>last"


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"nbformat": 4, "nbformat_minor": 5, "cells": [3]}'])
def test_a_file_that_is_no_notebook_is_named(tmp_path, content):
    (tmp_path / "odd.ipynb").write_text(content)
    with pytest.raises(lab.FileError, match="not a notebook"):
        lab.report(tmp_path / "odd.ipynb", out=tmp_path / "report.html")

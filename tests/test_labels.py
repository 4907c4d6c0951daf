"""A label, a title or a sentence says what ran."""

import warnings

import pytest
from support import read_text

import lab
from benchmarks import made_up_logs as made
from lab.cli import main
from lab.tools.requests import make_request

SMALL = {"type": "q4_K", "m": 32, "k": 256}


def heading(results):
    return results.plot().layout.annotations[0].text.replace("<br>", " ")


@pytest.mark.parametrize(("path", "n"), [("matvec", 1), ("auto", 1)])
def test_sums_are_named_as_they_ran(path, n):
    with pytest.warns(lab.LabWarning, match="always sums in f32"):
        both = lab.sweep(**SMALL, n=n, path=path, accumulate="f32,f16")
    assert "f32 sums (f16 was asked for)" in heading(lab.Results(both._records[1:]))
    assert list(lab.compare(both).to_frame().iloc[0][["before", "after"]]) == [
        "f32 sums",
        "f32 sums (f16 was asked for)",
    ]


def test_integers_sum_in_f32_and_say_so():
    with pytest.warns(lab.LabWarning, match="intdot always sums in f32"):
        assert "f32 sums (f16 was asked for)" in heading(lab.sweep(**SMALL, n=9, path="intdot", accumulate="f16"))


def test_auto_keeps_its_tile_for_more_tokens_than_matvec_takes():
    assert list(lab.sweep(**SMALL, n=[1, 9], tile="32x32x16").to_frame().tile.fillna("")) == ["", "32×32×16"]


@pytest.mark.filterwarnings("ignore::lab.LabWarning")
def test_a_curve_names_the_path_that_did_otherwise():
    results = lab.sweep(**SMALL, n=[1, 9], variant="after", accumulate="f16")
    assert "f16 sums (f32 sums on matvec)" in heading(results)


@pytest.mark.parametrize(
    ("ways", "ignored"),
    [
        ({"path": "ggml", "accumulate": "f32,f16"}, "accumulate"),
        ({"path": "ggml,auto", "accumulate": "f16"}, "accumulate"),
        ({"path": "ggml", "variant": "before,after", "tile": "32x32x32"}, "variant and tile"),
        ({"path": "ggml,auto", "variant": "before,after"}, None),
        ({"path": "ggml"}, None),
    ],
)
def test_what_ggml_ignores_is_said(ways, ignored):
    with warnings.catch_warnings(record=True, action="always") as heard:
        make_request(**SMALL, n=1, **ways)
    assert [str(one.message).partition(" ignores ")[2] for one in heard] == [ignored] * bool(ignored)


@pytest.mark.parametrize(
    ("lengths", "said"),
    [
        ([8], "No step along n was judged, since no curve has a time at two"),
        ([1024, 4096], "No step along n was judged, since each is too wide"),
        ([8, 9, 1024, 4096], "is beyond the noise, but 1 of the 3 are too wide to judge"),
        ([8, 9], "No step along n is beyond the noise\n"),
    ],
)
def test_no_cliff_is_denied_that_was_not_looked_for(lengths, said, tmp_path, capsys):
    read_text(made.markdown([(n, 100) for n in lengths])).save(tmp_path / "rows.jsonl")
    assert main(["cliffs", str(tmp_path / "rows.jsonl")]) == 0 and said in capsys.readouterr().err


@pytest.mark.parametrize("n", [1, 2, 64, 2048])
def test_a_points_passes_add_up_to_its_time(n):
    point = lab.recorded("race").select(type="q4_K", label="auto", n=n)
    passes = lab.explain(point).to_frame().time_us
    assert passes.sum() == pytest.approx(point.to_frame().time_us[0]) and (passes > 0).all()


def test_a_cancelled_run_says_so_in_its_page_its_figure_and_its_data(monkeypatch, tmp_path):
    panel = lab.Panel("cliffs")
    widget = panel._widget
    for name, value in {"m": 32, "k": 256, "n": "1-4"}.items():
        widget.controls.fields[name].value = type(widget.controls.fields[name].value)(value)
    monkeypatch.setattr(widget, "on_show", lambda is_new: widget.cancel())
    part, said = panel.run(), "This sweep was cancelled after 1 of 4 points"
    part.save(tmp_path / "part.jsonl")
    with pytest.warns(lab.LabWarning, match=said):
        assert said in heading(lab.read(tmp_path / "part.jsonl"))
    assert f"Caution: {said}" in lab.report(panel, out=tmp_path / "page.html").read_text()
    monkeypatch.undo()
    assert "caution" not in panel.run().to_frame()


def test_a_files_name_promises_no_other_kind(results, tmp_path):
    assert main(["check", "--type=f16", f"--out={tmp_path / 'check.pdf'}"]) == 2
    with pytest.warns(lab.LabWarning, match="will hold JSON Lines"):
        results.save(tmp_path / "run.csv")
    assert lab.report(results, out=tmp_path / "report.v1.2").read_text().startswith("<!doctype html")

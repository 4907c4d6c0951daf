"""What goes into a pull request: Markdown with its origin and its command, and pictures. And the frame's details."""

import dataclasses
import re
import shlex
from xml.etree import ElementTree

import hypothesis
import hypothesis.strategies as st
import matplotlib.figure
import matplotlib.image
import numpy as np
import pytest
from support import LOGS, read_text

import lab
from benchmarks.made_up_logs import markdown
from lab.cli import main
from lab.tools.values import parse_sizes, sizes_text
from lab.views.pictures.layout import Area, draw_figure
from lab.views.plots import style
from lab.views.plots.stacks import draw_loads

SMALL = {"type": "q4_K", "m": 32, "k": 256}


def commands_in(text):
    return [shlex.split(line) for line in re.search(r"```sh\n(.*?)\n```", text, re.DOTALL)[1].split("\n")]


def texts_in(file):
    return [one.text for one in ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize(
    "asked",
    [
        {"n": "1-3,5", "variant": "before,after", "type": "q4_K,f16"},
        {"n": 9, "m": "32-36:2", "k": 512, "path": "scalar", "tile": "32x32x16,auto", "splits": "auto,2"},
        {"n": 1, "variant": "none,after-pad_n-narrow_tiles", "tuning": False},
    ],
)
def test_the_command_in_the_markdown_measures_the_same_again(asked, tmp_path):
    results = lab.sweep(**SMALL | asked)
    text, device = results.to_markdown(), default_device()
    assert all(
        part in text for part in (device.name, device.driver, f"vulkan-matmul-lab {lab.__version__}", "f32 sums")
    )
    (command,) = commands_in(text)
    assert main([*command[1:], f"--out={tmp_path / 'again.jsonl'}"]) == 0
    first, again = (
        {(r.label, r.problem, r.variant, r.hashes) for r in one._records}
        for one in (results, lab.read(tmp_path / "again.jsonl"))
    )
    assert first == again


def default_device():
    return next(device for device in lab.devices() if device.default)


def test_a_comparison_a_model_and_a_log_name_their_origin(capsys):
    text = lab.compare(lab.recorded("race-cold", every_side=True)).to_markdown()
    assert all(part in text for part in ("H100", "driver NVIDIA 580.178.04", "ggml cuda is ggml 1.0.0 f5e6915c2 cuda"))
    assert ["cuda" in command for command in commands_in(text)] == [False, True]  # they were measured apart
    as_one_run = (dataclasses.replace(one, run="0") for one in lab.recorded("race-cold", every_side=True)._records)
    assert " ".join(commands_in(lab.compare(lab.Results(as_one_run)).to_markdown())[0]).endswith(
        "--path ggml,auto --cache cold --backend vulkan,cuda --ggml FOLDER --format markdown"
    )
    text = lab.model("phi-3-mini", n=129, results=lab.recorded("phi-3")).to_markdown()
    assert "time_ms" in text and commands_in(text)[0][:5] == ["matmul-lab", "model", "phi-3-mini", "--n", "129"]
    assert main(["compare", str(LOGS / "first.json"), str(LOGS / "second.csv"), "--format=markdown"]) == 0
    text = capsys.readouterr().out
    assert "first is 3c585b3" in text and commands_in(text) == [
        ["matmul-lab", "compare", "first.json", "second.csv", "--format", "markdown"]
    ]


@hypothesis.given(st.sets(st.integers(1, 40), min_size=1))
def test_sizes_are_written_as_they_are_read(sizes):
    assert parse_sizes("n", sizes_text(sizes)) == sorted(sizes)


FIGURES = {
    "curves": lambda: lab.recorded("cliffs").plot(),
    "heatmap": lambda: lab.recorded("cliffs").select(n=[1, 128]).plot("heatmap"),
    "types": lambda: lab.recorded("pair-decode").plot("types", y="time"),
    "ablation": lambda: lab.recorded("steps").select(n=129).plot("ablation"),
    "roofline": lambda: lab.recorded("cliffs").select(n=[1, 128]).plot("roofline"),
    "speed-ups": lambda: lab.compare(lab.recorded("pair-decode")),
    "explanation": lambda: lab.explain(lab.recorded("cliffs"), label="before", n=129),
    "model": lambda: lab.model("phi-3-mini", n=[128, 129], results=lab.recorded("phi-3")),
    "published": lambda: lab.model("phi-3-mini", results=lab.recorded("phi-3")).plot("published"),
    "log": lambda: lab.read(LOGS / "experts.txt").plot(),
}


@pytest.mark.parametrize("name", FIGURES)
def test_every_figure_becomes_a_picture_with_its_words_and_its_colours(name, tmp_path):
    subject = FIGURES[name]()
    figures = (subject if hasattr(subject, "_exhibit") else lab.api.showing.shown_figure(subject))._exhibit().figures
    words = " ".join(filter(None, texts_in(lab.report(subject, out=tmp_path / "plot.svg"))))
    pixels = matplotlib.image.imread(lab.report(subject, out=tmp_path / "plot.PNG"))[..., :3]
    for figure in figures:
        assert all(axis["title"]["text"] in words for key, axis in figure["layout"].items() if key[1:5] == "axis")
        for trace in (trace for trace in figure["data"] if trace.get("showlegend") and "marker" in trace):
            colour = matplotlib.colors.to_rgb(trace["marker"]["color"])
            assert trace["name"] in words and (np.abs(pixels - colour).max(axis=2) < 0.02).sum() > 20


def test_a_picture_fills_the_experts_rows_and_hatches_their_padding_above():
    loads = draw_loads(lab.recorded("experts-skewed").select(type="q4_K", n=512, label="auto")._records[0])
    canvas = matplotlib.figure.Figure()
    draw_figure(canvas, loads, Area(0, 0, 450, 190))
    rows, padding = (patch for axes in canvas.axes for patch in axes.patches)
    filled, padded = (trace["y"][-1] for trace in loads["data"])
    assert 0 < filled < padded and padding.get_hatch() and not rows.get_hatch()
    last = sum(loads["data"][0]["x"][-2:]) / 2
    for height, holders in [(filled / 2, [rows]), ((filled + padded) / 2, [padding]), (padded + 1, [])]:
        assert [one for one in (rows, padding) if one.get_path().contains_point((last, height))] == holders


def test_a_picture_has_the_users_changes_and_text_stays_text(tmp_path):
    label = "_<b>$x^2$</b>&"
    figure = read_text(f"test\t{label} t/s\npp8\t100\npp9\t90\npp10\t95\n").plot()
    figure.update_layout(title="Mine").add_scatter(x=np.arange(8, 11), y=np.ones(3), name="added", showlegend=True)
    words = [text.strip() for text in texts_in(lab.report(figure, out=tmp_path / "plot.svg"))]
    assert {"Mine", "added", label} <= set(words)
    with pytest.raises(lab.InputError, match="trace of type pie"):
        lab.report(figure.add_pie(values=[1]), out=tmp_path / "plot.svg")
    with pytest.raises(lab.InputError, match="no figure"):
        lab.report(lab.explain("pad_n"), out=tmp_path / "plot.svg")


@pytest.mark.parametrize("command", ["plot", "report", "compare", "cliffs", "explain"])
def test_out_writes_a_picture(command, results_file, tmp_path):
    assert main([command, str(results_file), "--out", str(tmp_path / "plot.png")]) == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_into_a_picture_keeps_its_points_beside_it(tmp_path):
    command = ["run", "--type=q4_K", "--m=32", "--k=256", "--n=1", f"--out={tmp_path / 'plot.svg'}"]
    assert (
        main(command) == 0
        and "TFLOPS" in texts_in(tmp_path / "plot.svg")
        and len(lab.read(tmp_path / "plot.jsonl")) == 1
    )
    assert main(command) == 2


def test_no_amber_stands_beside_orange():
    colours = style.colours_of(["before", "after", "ggml cuda", *"abcdef"]).values()
    hues = [matplotlib.colors.rgb_to_hsv(matplotlib.colors.to_rgb(colour))[0] * 360 for colour in colours]
    assert len(set(colours)) == 9 and sum(10 < hue < 55 for hue in hues) == 1


def test_the_frame_has_each_rows_origin_and_a_way_to_its_samples_and_passes(tmp_path):
    recorded = lab.recorded("cliffs").select(n=129)
    for folder in ("master", "patch"):
        (tmp_path / folder).mkdir()
        recorded.save(tmp_path / folder / "run.jsonl")
    both = lab.read(tmp_path / "master" / "run.jsonl", tmp_path / "patch" / "run.jsonl")
    frame, record = both.to_frame(), both._records[0]
    assert frame.file.tolist() == ["master/run.jsonl"] * 2 + ["patch/run.jsonl"] * 2
    assert "run.jsonl" not in (tmp_path / "patch" / "run.jsonl").read_text()
    registers = record.pipelines[1].statistics["Register Count"]
    assert frame.loc[0, ["run", "date", "driver", "splits", "registers"]].tolist() == [
        record.run,
        record.date,
        "NVIDIA 580.178.04",
        1,
        registers,
    ]
    assert both.samples().groupby("row").time_us.median().tolist() == pytest.approx(frame.time_us.tolist())
    passes = both.passes()
    assert passes.groupby("row").time_us.sum().tolist() == pytest.approx(frame.time_us.tolist())
    assert dict(zip(passes["pass"][:2], passes.measured_us, strict=False)) == record.pass_us
    assert read_text(markdown([(8, 100)])).passes().empty


@pytest.mark.slow
def test_compile_times_and_sizes_are_recorded_and_compared(tmp_path):
    lab.sweep(**SMALL | {"type": "f32"}, n=1, variant="before,after", build_times=True, out=tmp_path / "run.jsonl")
    results = lab.read(tmp_path / "run.jsonl")
    (pipeline,) = results._records[0].pipelines
    assert (len(pipeline.compile_ms), len(pipeline.build_ms)) == (5, 3) and pipeline.spirv_bytes % 4 == 0
    assert min(pipeline.build_ms) > max(pipeline.build_ms) / 10, "a cache answered"
    comparison = lab.compare(results)
    assert comparison.to_frame().before_spirv_bytes[0] == results.to_frame().spirv_bytes[0] == pipeline.spirv_bytes
    assert "The driver's compile time goes from" in str(comparison)

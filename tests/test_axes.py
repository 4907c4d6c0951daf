"""Plots, cliffs, refining and explanations along m and k."""

import dataclasses

import numpy as np
import pytest
from support import planned, read_text, run_command

import lab
from benchmarks import made_up_logs as made
from lab.api.session import default_session
from lab.cli import main
from lab.run.progress import Progress
from lab.spec import Tile
from lab.tools import refine
from lab.tools.requests import make_request

TILED = {"name": "after", "tile": Tile(128, 64, 16), "path": "scalar"}


def along_m(results, times, ms=range(124, 135)):
    return lab.Results(planned(results, 64, time_us=us, m=m, k=1024, **TILED) for m, us in zip(ms, times, strict=True))


def test_the_step_after_a_tile_of_rows_from_the_command_line(tmp_path, session):
    """With one thread, lavapipe has no idle core to hide the second tile."""
    shape = ["--m", "124-134", "--n", "64", "--tile", "128x64x16"]
    assert run_command("run", *shape, "--out", "m.jsonl", cwd=tmp_path, LP_NUM_THREADS="1").returncode == 0
    assert lab.read(tmp_path / "m.jsonl").to_frame().m.tolist() == list(range(124, 135))
    for command in ("cliffs", "explain"):  # a noisy machine may make that a step of the plan alone
        done = run_command(command, "m.jsonl", *(["--m=129"] if command == "explain" else []), cwd=tmp_path)
        assert done.returncode == 0 and "127 of the second tile's 128 rows are padding" in done.stdout + done.stderr


def test_the_axis_that_varies_is_taken(results):
    swept = along_m(results, [100] * 5 + [190] * 6)
    (cliff,) = swept.cliffs().itertuples()
    assert (cliff.m, cliff.next_m, cliff.n, cliff.next_n, cliff.cause) == (
        128,
        129,
        64,
        64,
        "new row of tiles, bounds checks",
    )
    assert swept.cliffs(along="n").empty and swept.cliffs(along="K").empty
    assert swept.plot().layout.xaxis.title.text == "m (rows of A)" and swept.plot().data[1].x == tuple(range(124, 135))
    assert swept.plot(x="n").layout.xaxis.title.text == "n (tokens)"
    words = str(lab.explain(swept))
    assert words.startswith("At m=129,") and "The step from m=128 is +90% in time. Cause: new row of tiles" in words
    assert "127 of the second tile's 128 rows are padding, so 50% of all the arithmetic is padding" in words
    for bad in (lambda: swept.cliffs(along="type"), lambda: swept.plot(x=3), lambda: swept.plot("heatmap", x="m")):
        with pytest.raises(lab.InputError, match=r"axis|axes"):
            bad()


def test_where_n_varies_too_it_stays_the_default(results, tmp_path, capsys):
    grid = [planned(results, n, time_us=100 * (1 + (m > 128)), m=m, **TILED) for m in range(124, 135) for n in (63, 64)]
    lab.Results(grid).save(tmp_path / "grid.jsonl")
    assert main(["cliffs", str(tmp_path / "grid.jsonl")]) == 0 and "also try --along m" in capsys.readouterr().err
    assert main(["cliffs", str(tmp_path / "grid.jsonl"), "--along=m"]) == 0
    assert capsys.readouterr().out.count("new row of tiles") == 2


def test_a_step_that_the_times_do_not_show_is_not_a_cliff_but_is_told(results, tmp_path, capsys):
    along_m(results, [100] * 11).save(tmp_path / "flat.jsonl")
    assert main(["cliffs", str(tmp_path / "flat.jsonl")]) == 0
    said = capsys.readouterr()
    assert said.out == "" and "After m=128, after has a step in its plan" in said.err and "goes +0% there" in said.err


def test_neighbours_together_show_a_step_that_two_rough_points_hide(results):
    def rough(step, rng):
        levels = [100 * step ** (m > 128) * rng.lognormal(0, 0.04) for m in range(124, 135)]
        return along_m(results, [(us * np.geomspace(0.75, 1.33, 8)).tolist() for us in levels]).cliffs()

    assert all(rough(1.4, np.random.default_rng(seed)).next_m.tolist() == [129] for seed in range(20))
    assert all(rough(1, np.random.default_rng(seed)).empty for seed in range(100))


@pytest.mark.parametrize(("path", "tile", "step"), [("scalar", Tile(64, 64, 16), 16), ("fragment", None, 256)])
def test_the_tail_of_k_is_counted(results, path, tile, step):
    ks = range(508, 518)
    swept = lab.Results(
        planned(results, 64, "after", 100 + 30 * (k > 512), type="f16", m=128, k=k, path=path, tile=tile) for k in ks
    )
    (cliff,) = swept.cliffs().itertuples()
    assert (cliff.k, cliff.next_k) == (512, 513) and cliff.cause.startswith("tail of K")
    share = f"{(step - 1) / (512 + step):.0%}"
    assert f"{step - 1} of the {step} places in the last step of K are padding, so {share}" in str(lab.explain(swept))


@pytest.mark.parametrize(
    ("along", "sizes", "edge"), [("m", "70-370:25", (128, 129)), ("k", "160-2080:128", (512, 544))]
)
def test_refining_along_m_and_k(results, monkeypatch, along, sizes, edge):
    def stair(session, request, progress, log, pool):
        times = (100 * (1 + 9 * (p.size(along) > edge[0])) for p in request.problems)
        return [
            planned(results, 64, time_us=us, type="q4_0", m=p.m, k=p.k, **TILED)
            for p, us in zip(request.problems, times, strict=True)
        ]

    monkeypatch.setattr(refine, "run_sweep", stair)
    request = make_request(**{"type": "q4_0", "m": 128, "k": 256, "n": 64, along: sizes}, refine=True)
    frame = lab.Results(refine.sweep_and_refine(default_session(), request, Progress(), None)).cliffs()
    assert list(zip(frame[along], frame[f"next_{along}"], strict=True)) == [edge]


def test_m_is_visited_out_of_order_with_a_watch_on_drift(tmp_path, monkeypatch):
    looks = []
    monkeypatch.setattr(
        "lab.run.drift.DriftWatch.look", lambda self, *_: looks.append(self.problem) or setattr(self, "drift", 0.5)
    )
    swept = lab.sweep(type="q4_K", m="31-36", k=256, n=1, out=tmp_path / "m.jsonl")
    visited = [read_text(line).to_frame().m[0] for line in (tmp_path / "m.jsonl").read_text().splitlines()]
    assert (
        visited
        != sorted(visited)
        == swept.to_frame().m.tolist()
        == lab.read(tmp_path / "m.jsonl").to_frame().m.tolist()
    )
    assert looks[-1].m == visited[0] and max(r.drift for r in swept._records) == 0.5


@pytest.mark.parametrize(
    ("version", "backend", "coopmat2", "n", "cause"),
    [
        ("1.0.0", "vulkan", False, 8, "switch from the vector kernel"),
        ("0.12.0", "vulkan", True, 8, "likely the switch from the vector kernel"),
        ("1.0.0", "vulkan", True, 4, "switch from the vector kernel"),
        ("1.0.0", "vulkan", True, 8, "unexplained"),
        ("1.0.0", "cuda", True, 8, "unexplained"),
    ],
)
def test_ggmls_switch_from_its_vector_kernel_is_named_where_it_is(version, backend, coopmat2, n, cause):
    (point,) = lab.recorded("race-cold").select(label="ggml", type="q4_K")._records
    point = dataclasses.replace(
        point,
        peer=dataclasses.replace(point.peer, version=version, backend=backend),
        device=point.device if coopmat2 else dataclasses.replace(point.device, features=()),
    )
    curve = (
        dataclasses.replace(point, problem=point.problem.resized("n", x), samples_us=(50.0 + 50 * (x > n),) * 8)
        for x in range(1, 13)
    )
    assert lab.Results(curve).cliffs()[["n", "cause"]].values.tolist() == [[n, cause]]


def test_a_log_is_drawn_along_m_and_names_the_vector_kernel():
    lines = (made.console([(64, 100 + 90 * (m > 128))]).replace("m=4096", f"m={m}") for m in range(124, 135))
    log = read_text("".join(lines))
    assert log.cliffs().next_m.tolist() == [129] and log.plot().layout.xaxis.title.text == "m (rows of A)"
    stepping = read_text(made.console([(n, 100 + 90 * (n > 8)) for n in range(1, 13)]))
    assert stepping.cliffs().cause.str.contains("switch from the vector kernel").tolist() == [True]
    with pytest.raises(lab.InputError, match="tell no m"):
        read_text(made.markdown([(8, 100)])).plot(x="m")


def test_splits_are_swept_and_named_as_they_ran():
    with pytest.warns(lab.LabWarning, match="K ran in 2 parts and not 3"):
        swept = lab.sweep(type="q4_K", m=32, k=512, n=9, path="scalar", splits=[1, 2, 3])
    assert swept.to_frame().splits.tolist() == [1, 2, 2]
    assert lab.compare(swept).to_frame().after.tolist() == ["K split 2 ways", "K split 2 ways (3 were asked for)"]
    for settings, cause in [
        ({"splits": 0}, "at least 1"),
        ({"splits": 10**6}, "at most"),
        ({"splits": 2, "path": "matvec"}, "does not split"),
    ]:
        with pytest.raises(lab.LabError, match=cause):
            lab.sweep(type="q4_K", m=32, k=512, n=1, **settings)


def test_the_panel_plots_and_explains_along_m():
    widget = (panel := lab.Panel())._widget
    for name, value in {"m": "31-34", "k": 256, "n": 9, "tile": "32x32x16", "path": "scalar"}.items():
        widget.controls.fields[name].value = value
    panel.run()
    widget.picker.label = "m=33 n=9"
    assert all(
        text in widget.display.link.blocks_json
        for text in ("m (rows of A)", "At m=33, before takes", "31 of the second tile")
    )

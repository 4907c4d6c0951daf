import getpass
import json
import socket
from pathlib import Path

import numpy as np
import pytest

import lab
from lab.api.session import default_session
from lab.gpu.work import Dispatch
from lab.run import sweep
from lab.run.progress import Progress
from lab.store.results import ResultsLog
from lab.store.winners import Winners
from lab.tools.requests import make_request
from lab.tools.values import parse_sizes

SMALL = {"type": "q4_K", "m": 32, "k": 256}


def test_a_row_for_each_combination_with_consistent_rates(results):
    frame = results.to_frame()
    assert list(zip(frame.n, frame.label, strict=True)) == [
        (128, "before"),
        (128, "after"),
        (129, "before"),
        (129, "after"),
    ]
    assert set(frame.source) == {"measured"}
    assert frame.tokens_per_s.isna().all()
    assert (frame.nmse < 1e-5).all()
    assert ((frame.low_us <= frame.time_us) & (frame.time_us <= frame.high_us)).all()
    np.testing.assert_allclose(frame.tflops, 2 * 64 * frame.n * 256 / frame.time_us / 1e6)
    np.testing.assert_allclose(frame.gbps, (64 * 144 + 4 * frame.n * (256 + 64)) / frame.time_us / 1e3)
    assert default_session().facts.name in frame.device[0]


def test_a_record_stands_alone_and_names_nobody(results, results_file):
    record = results._records[-1]
    assert list(record.pass_us) == [pipeline.step for pipeline in record.pipelines] == ["convert", "matmul"]
    assert record.pipelines[1].hash != results._records[-2].pipelines[1].hash
    assert record.plan.tiling.narrow > 0
    for private in (str(Path.home()), f'"{getpass.getuser()}"', f'"{socket.gethostname()}"'):
        assert private not in results_file.read_text()


def test_select(results):
    assert list(results.select(label="after", n=[129, 500]).to_frame().n) == [129]
    with pytest.raises(lab.InputError, match="there is before, after"):
        results.select(label="later")


def test_a_wrong_kernel_gets_no_time(broken_scalar_path):
    with pytest.warns(lab.LabWarning, match="wrong and not timed"):
        frame = lab.sweep(**SMALL, n=4, path=["scalar", "matvec"]).to_frame().set_index("label")
    assert "NMSE" in frame.error["scalar"]
    assert np.isnan(frame.time_us["scalar"])
    assert frame.time_us["matvec"] > 0


@pytest.fixture
def dispatches(monkeypatch):
    """Every matmul's dispatches, as a list for each submission. A GPU's clock is also probed, which is left out."""
    device, seen = default_session().device, []
    run = device.run

    def noting(steps):
        dispatched = [step for step in steps if isinstance(step, Dispatch)]
        if not any(step.kernel.shader.file == "multiply_rate.comp" for step in dispatched):
            seen.append(dispatched)
        return run(steps)

    monkeypatch.setattr(device, "run", noting)
    return seen


def test_variants_take_turns(dispatches):
    taken = lab.sweep(**SMALL, n=4, path=["scalar", "matvec"])._records
    rounds = len(taken[0].samples_us)
    files = [submission[-1].kernel.shader.file for submission in dispatches[-2 * rounds :]]
    assert files == (["scalar.comp", "matvec.comp", "matvec.comp", "scalar.comp"] * rounds)[: 2 * rounds]


@pytest.mark.parametrize(("cache", "rotates"), [("warm", False), ("cold", True)])
def test_only_a_cold_cache_rotates_a(dispatches, cache, rotates):
    assert lab.sweep(**SMALL, n=1, cache=cache).to_frame().time_us[0] > 0
    addresses = [dispatch.push_constants[:8] for submission in dispatches for dispatch in submission]
    assert (len(set(addresses)) > len(addresses) / 2) if rotates else (len(set(addresses)) == 1)


class StopAfterTwoPoints(Progress):
    def stage(self, name, done, total):
        if (name, done) == ("Measuring", 2):
            raise KeyboardInterrupt


def test_a_stopped_sweep_keeps_its_points_and_resumes(tmp_path):
    file, arguments = tmp_path / "run.jsonl", SMALL | {"n": [1, 2, 3, 4]}
    with pytest.raises(KeyboardInterrupt):
        sweep.run_sweep(
            default_session(), make_request(**arguments), StopAfterTwoPoints(), ResultsLog(file, False, False)
        )
    kept = file.read_bytes()
    assert len(lab.read(file)) == 2
    file.write_bytes(kept + kept[:100])  # killed in the middle of a line

    with pytest.raises(lab.FileError, match="--resume"):
        lab.sweep(**arguments, out=file)
    with pytest.warns(lab.LabWarning, match="cut short"):
        assert list(lab.sweep(**arguments, out=file, resume=True).to_frame().n) == [1, 2, 3, 4]
    assert file.read_bytes().startswith(kept)
    visited = [json.loads(line)["problem"]["n"] for line in file.read_text().splitlines()]
    assert list(lab.read(file).to_frame().n) == [1, 2, 3, 4] != visited


def test_a_refused_sweep_does_not_touch_the_file_it_would_replace(results_file):
    before = results_file.read_bytes()
    with pytest.raises(lab.UnsupportedError):
        lab.sweep(**SMALL, n=[1, 9], path="matvec", out=results_file, overwrite=True)
    assert results_file.read_bytes() == before
    lab.sweep(**SMALL, n=1, out=results_file, overwrite=True)
    assert len(lab.read(results_file)) == 1


def test_a_sweep_with_one_shape_too_large_is_refused_before_any_is_planned(monkeypatch):
    monkeypatch.setattr(Winners, "plan", lambda *arguments: pytest.fail("it planned first"))
    with pytest.raises(lab.UnsupportedError, match="too large for memory: B needs"):
        lab.sweep(**SMALL, n=[*range(1, 1000), 10**7])


def test_sizes_as_text():
    assert parse_sizes("n", "1-3, 16-48:16,512") == [1, 2, 3, 16, 32, 48, 512]


@pytest.mark.parametrize("tile", [(32, 64, 16), [32, 64, 16], "32x64x16", [(32, 64, 16)]])
def test_ways_to_write_one_tile(tile):
    assert [way.wishes.tile for way in make_request(**SMALL, n=9, tile=tile).variants] == [(32, 64, 16)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n": 1.5}, "whole number"),
        ({"n": True}, "whole number"),
        ({"n": []}, "empty"),
        ({"n": "9-1"}, "backwards"),
        ({"n": range(1, 10**12)}, "over 100,000"),
        ({"tile": (1, 2)}, "three numbers"),
        ({"cache": "hot"}, "warm, cold"),
        ({"variant": "after-padn"}, "did you mean pad_n"),
        ({"resume": True}, "nothing to resume"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.sweep(**SMALL | {"n": 9} | arguments)


def test_a_sweep_is_not_resumed_with_an_edited_shader(tmp_path, request):
    arguments = SMALL | {"n": 4, "path": "scalar", "out": tmp_path / "run.jsonl"}
    lab.sweep(**arguments)
    request.getfixturevalue("broken_scalar_path")
    with pytest.raises(lab.FileError, match="has changed since it was measured"):
        lab.sweep(**arguments, resume=True)
    assert len(lab.read(arguments["out"])) == 1


def test_two_tiles_under_one_label_can_be_selected_compared_and_plotted():
    results = lab.sweep(**SMALL, n=9, path="scalar", tile=["32x32x16", "32x128x16"])
    assert len(results.select(tile="32x32x16")) == len(results.select(tile=(32, 32, 16))) == 1
    row = lab.compare(results).to_frame().iloc[0]
    assert (row.before, row.after) == ("tile 32×32×16", "tile 32×128×16")
    assert {trace.name for trace in results.plot().data} == {row.before, row.after}

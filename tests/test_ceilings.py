import dataclasses
from pathlib import Path

import pytest
from support import edited

import lab
from lab.analysis.frames import row_of
from lab.run import ceilings


@pytest.mark.parametrize(
    ("rates", "limit", "share"),
    [
        ({"matrix_tflops": 4.0, "scalar_tflops": 1.0, "memory_gbps": 1000.0}, "arithmetic", 0.5),
        ({"matrix_tflops": None, "scalar_tflops": 8.0, "memory_gbps": 1000.0}, "arithmetic", 0.25),
        ({"matrix_tflops": 4.0, "scalar_tflops": 1.0, "memory_gbps": 100.0}, "memory", 0.8),
    ],
)
def test_a_results_share_is_of_the_tighter_limit(results, rates, limit, share):
    work = {"flops": 200_000_000, "bytes_moved": 8_000_000, "samples_us": (100.0,) * 8}
    row = row_of(edited(results, ceilings=lab.Ceilings("", **rates, date=""), **work))
    assert (row["limit"], row["of_limit"]) == (limit, pytest.approx(share))


def test_each_rate_is_the_work_over_its_time(monkeypatch):
    """With every dispatch taking 1 ms, the rates give back the work that the shaders were asked for."""
    dispatches = []
    monkeypatch.setattr(ceilings._OneDispatch, "sample_us", lambda self, _: dispatches.append(self.dispatch) or 1000.0)
    monkeypatch.setattr(ceilings, "BEYOND_ANY_CACHE_BYTES", 2**20)
    monkeypatch.setattr(ceilings.cache, "store", lambda name, content: None)
    measured = lab.ceilings()
    rounds = int.from_bytes(dispatches[0].push_constants[8:12], "little")
    assert measured.scalar_tflops == pytest.approx(dispatches[0].groups[0] * 128 * rounds * 64 / 1e9, rel=1e-3)
    assert measured.memory_gbps == pytest.approx(2**20 / 1e6, rel=1e-3)


def test_a_sweep_carries_the_devices_ceilings_through_its_file(results, results_file):
    read = lab.read(results_file)
    assert read._records[0].ceilings == results._records[0].ceilings and all(
        dataclasses.astuple(read._records[0].ceilings)[2:]
    )
    assert read.to_frame().of_limit.gt(0).all()


def test_results_from_before_there_were_ceilings_open_without_a_share():
    stored = lab.read(Path(__file__).parent / "stored" / "without-ceilings.jsonl")
    frame = stored.to_frame()
    assert "Cause: new column of tiles" in str(lab.explain(stored, label="before", n=129))
    assert frame.time_us.notna().all() and frame.of_limit.isna().all()

"""The device panel: what this device is, what it can run, and how near its kernels come to its ceilings."""

from typing import Any

import pandas as pd

from lab.bench.ceilings import measure_ceilings
from lab.bench.defaults import default_experiment
from lab.bench.progress import sole_use_of_device
from lab.bench.timing import require_timestamps
from lab.gpu.facts import DeviceFacts
from lab.kernels.planner import PATHS, why_unavailable
from lab.results.frames import to_frame
from lab.results.measurement import Measurement
from lab.results.store import reference_recording
from lab.views.exhibits.exhibit import Exhibit, prose, table
from lab.views.panels.controls import Controls
from lab.views.panels.live import PanelProgress
from lab.views.panels.parts import problem_fields, problem_rows
from lab.views.panels.sweep import SweepPanel

_RECORDED_N = (1, 8, 64, 512)


class DevicePanel(SweepPanel):
    def __init__(self, name: str) -> None:
        super().__init__(name, _controls, view="roofline")
        recorded = reference_recording("race-by-device-clock")
        self.recorded_points = [m for m in recorded if m.problem["type"] == "q4_K" and m.problem["n"] in _RECORDED_N]
        self.lay_out()

    def work(self, settings: dict[str, Any]) -> str:
        progress = PanelProgress(self)
        with sole_use_of_device(progress) as device:
            require_timestamps(device.facts)
            progress.stage("Measuring the ceilings", 0, 1)
            measure_ceilings(device, progress.checkpoint)
        return super().work(settings)

    def exhibit(self) -> Exhibit:
        about = _about(self.controls.facts) if self.controls else Exhibit()
        return about + super().exhibit() + _limits(self.measurements)


def _controls(facts: DeviceFacts) -> Controls:
    fields = problem_fields(default_experiment("device"))
    return Controls(facts, fields, problem_rows(fields))


def _about(facts: DeviceFacts) -> Exhibit:
    cores = f"{facts.cores} cores" if facts.cores else "an unknown number of cores"
    summary = (
        f"{facts.name} has {cores}, {facts.memory_bytes / 2**30:.1f} GiB of memory, subgroups of {facts.subgroup_size}"
        f", and {facts.shared_bytes // 1024} KiB of shared memory for a workgroup. Its driver is {facts.driver}."
    )
    reasons = [why_unavailable(path, facts) for path in PATHS]
    paths = pd.DataFrame({"path": list(PATHS), "runs here": [f"no: {why}" if why else "yes" for why in reasons]})
    return Exhibit([prose(summary), table(paths)])


def _limits(measurements: list[Measurement]) -> Exhibit:
    frame = to_frame(measurements).sort_values("n")[["n", "path", "time_us", "tflops", "gbps", "limit", "of_limit"]]
    return Exhibit([table(frame)] if measurements else [])

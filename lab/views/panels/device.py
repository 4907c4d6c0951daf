"""The device panel: what this device is, what it can run, and how near its kernels come to its ceilings."""

from typing import Any

import pandas as pd

from lab.analysis.frames import to_frame
from lab.kernels.paths import PATHS
from lab.run.ceilings import measure_ceilings
from lab.spec import DeviceFacts, Record
from lab.store.results import reference_recording
from lab.tools.defaults import default_experiment
from lab.views.exhibits.exhibit import Exhibit, prose, table
from lab.views.panels.controls import Controls
from lab.views.panels.live import PanelProgress
from lab.views.panels.parts import problem_fields, problem_rows
from lab.views.panels.sweep import SweepPanel

_RECORDED_N = (1, 8, 64, 512)


class DevicePanel(SweepPanel):
    view = "roofline"

    def make_controls(self) -> Controls:
        fields = problem_fields(default_experiment(self.session, "device"))
        return Controls(self.session.facts, fields, problem_rows(fields))

    def set_up(self, *choosers: Any) -> list[Any]:
        recorded = reference_recording("race-by-device-clock")
        self.recorded_points = [r for r in recorded if r.problem.type == "q4_K" and r.problem.n in _RECORDED_N]
        return super().set_up()

    def work(self, settings: dict[str, Any]) -> str:
        progress = PanelProgress(self)
        with self.session.turn(progress) as device:
            progress.stage("Measuring the ceilings", 0, 1)
            measure_ceilings(device, progress.checkpoint)
        return super().work(settings)

    def exhibit(self) -> Exhibit:
        about = _about(self.controls.facts) if self.controls else Exhibit()
        return about + super().exhibit() + _limits(self.records)


def _about(facts: DeviceFacts) -> Exhibit:
    cores = f"{facts.cores} cores" if facts.cores else "an unknown number of cores"
    summary = (
        f"{facts.name} has {cores}, {facts.memory_bytes / 2**30:.1f} GiB of memory, subgroups of {facts.subgroup_size}"
        f", and {facts.shared_bytes // 1024} KiB of shared memory for a workgroup. Its driver is {facts.driver}."
    )
    reasons = [path.obstacle(facts) for path in PATHS.values()]
    paths = pd.DataFrame({"path": list(PATHS), "runs here": [f"no: {why}" if why else "yes" for why in reasons]})
    return Exhibit([prose(summary), table(paths)])


def _limits(records: list[Record]) -> Exhibit:
    frame = to_frame(records).sort_values("n")[["n", "path", "time_us", "tflops", "gbps", "limit", "of_limit"]]
    return Exhibit([table(frame)] if records else [])

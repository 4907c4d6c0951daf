"""The device panel: what this device is, what it can run, and how near its kernels come to its ceilings."""

import functools
from collections.abc import Sequence

import pandas as pd

from lab.analysis.frames import to_frame
from lab.kernels.paths import EVERY_PATH
from lab.kernels.planner import path_title
from lab.run.ceilings import measure_ceilings
from lab.spec import DeviceFacts, Record, Request
from lab.store.results import reference_recording
from lab.tools.defaults import default_experiment
from lab.views.exhibits.exhibit import Exhibit, prose, table
from lab.views.panels.controls import SweepControls
from lab.views.panels.parts import problem_fields, problem_rows
from lab.views.panels.runs import Job
from lab.views.panels.sweep import SweepPanel

_RECORDED_N = (1, 8, 64, 512)


class DevicePanel(SweepPanel):
    view = "roofline"

    def make_controls(self) -> SweepControls:
        fields = problem_fields(default_experiment(self.session, "device"))
        return SweepControls(self.session.facts, fields, problem_rows(fields))

    def recorded_points(self) -> Sequence[Record]:
        return _recorded()

    def sweep(self, request: Request, job: Job) -> str:
        with self.session.turn(job) as device:
            job.stage("Measuring the ceilings", 0, 1)
            measure_ceilings(device, job.checkpoint)
        return super().sweep(request, job)

    def exhibit(self) -> Exhibit:
        about = _about(self.controls.facts) if self.controls else Exhibit()
        return super().exhibit() + _limits(self.records) + about


@functools.cache
def _recorded() -> list[Record]:
    recorded = reference_recording("race-by-device-clock")
    return [r for r in recorded if r.problem.type == "q4_K" and r.problem.n in _RECORDED_N]


def _about(facts: DeviceFacts) -> Exhibit:
    cores = f"{facts.cores} cores" if facts.cores else "an unknown number of cores"
    summary = (
        f"{facts.name} has {cores}, {facts.memory_bytes / 2**30:.1f} GiB of memory, subgroups of {facts.subgroup_size}"
        f", and {facts.shared_bytes // 1024} KiB of shared memory for a workgroup. Its driver is {facts.driver}."
    )
    reasons = [path.obstacle(facts) for path in EVERY_PATH]
    paths = pd.DataFrame(
        {"path": list(map(path_title, EVERY_PATH)), "runs here": [f"no: {why}" if why else "yes" for why in reasons]}
    )
    return Exhibit([prose(summary), table(paths)])


def _limits(records: list[Record]) -> Exhibit:
    frame = to_frame(records)
    frame = frame.sort_values(["m", "k", "n"])[
        [
            *(name for name in "mk" if frame[name].nunique() > 1),
            "n",
            "path",
            "time_us",
            "tflops",
            "gbps",
            "limit",
            "of_limit",
        ]
    ]
    return Exhibit([table(frame)] if records else [])

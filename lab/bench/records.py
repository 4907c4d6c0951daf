"""What a sweep writes down about a measurement, and how a resumed sweep knows one again."""

import dataclasses
import datetime
import json
from dataclasses import dataclass
from typing import Any

from lab.bench.ceilings import Ceilings
from lab.bench.drift import DriftWatch
from lab.bench.reference import Judgement
from lab.bench.timing import Timing
from lab.gpu.facts import DeviceFacts
from lab.kernels.plan import Plan
from lab.kernels.planner import GGML, GGML_SUMS, acting_optimizations
from lab.kernels.problem import Problem
from lab.kernels.variant import OPTIMIZATIONS, TILED_PATHS, Variant
from lab.results.measurement import Measurement
from lab.version import __version__


@dataclass(frozen=True)
class Conditions:
    """What all measurements of one sweep share."""

    facts: DeviceFacts
    clock: str
    run: str
    weights: str | None = None  # the name and hash of a user's own

    def describe(self, problem: Problem, variant: Variant, cache: str) -> dict[str, Any]:
        """The parts of a record that are known before measuring."""
        own = variant.path != GGML
        return {
            "problem": {**vars(problem), "a_stride": problem.row_stride},
            "variant": {
                "path": variant.path,
                "optimizations": [name for name in OPTIMIZATIONS if own and variant.has(name)],
                "accumulate": variant.accumulate if own else GGML_SUMS,
                "tile": variant.tile and list(variant.tile),
                "split_k": variant.split_k,
            },
            "method": {
                "clock": self.clock,
                "cache": cache,
                "counts_b_conversion": True,
                # In a race this is each side's own affair: ggml turns it on for some of its pipelines.
                "robust_buffer_access": False if self.clock == "gpu" else None,
            }
            | ({"weights": self.weights} if self.weights else {}),
            "device": {"name": self.facts.name, "driver": self.facts.driver},
        }

    def record(
        self,
        variant: Variant,
        plan: Plan,
        cache: str,
        pipelines: list[dict[str, Any]],
        judgement: Judgement,
        timing: Timing | None,
        watch: DriftWatch | None,
        ceilings: Ceilings,
    ) -> Measurement:
        problem = plan.problem
        described = self.describe(problem, variant, cache)
        as_run = dataclasses.replace(variant, path=plan.path, tile=variant.tile if plan.tiling else None)
        acting = acting_optimizations(problem, as_run, self.facts) if plan.path in (*TILED_PATHS, "matvec") else []
        device = dataclasses.asdict(self.facts) | {"ceilings": dataclasses.asdict(ceilings)}
        timed = dataclasses.asdict(timing) if timing else {}
        cut = {"submissions": count} if (count := timed.pop("submissions", 1)) > 1 else {}
        return Measurement(
            label=variant.label,
            source="measured",
            problem=described["problem"],
            variant=described["variant"] | {"acting": acting},
            device=json.loads(json.dumps(device)),  # tuples become lists, as when read back
            method=described["method"],
            plan=plan.as_data() | cut,
            pipelines=pipelines,
            flops=problem.flops,
            bytes_moved=problem.bytes_moved,
            date=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            lab_version=__version__,
            run=self.run,
            nmse=judgement.nmse and float(f"{judgement.nmse:.3g}"),
            error=judgement.error,
            **timed,
            drift=watch.drift if watch else 0.0,
            drifted=bool(watch and watch.drifted),
        )


def resume_key(label: str, record: dict[str, Any]) -> str:
    """Equal for two records when a resumed sweep need not measure the second."""
    asked = {name: value for name, value in record["variant"].items() if name != "acting"}
    device = record["device"]
    return json.dumps(
        [label, record["problem"], asked, record["method"], device["name"], device["driver"]], sort_keys=True
    )

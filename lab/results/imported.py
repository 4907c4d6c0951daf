"""A row of another tool's log. It has no plan and no check, and often only a mean."""

import functools
import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lab.results.means import Mean, mean_of_blocks, mean_of_runs
from lab.results.measurement import IMPORTED, Measurement, grouped, settings_text
from lab.results.statistics import Estimate

BACKEND_OPS, LLAMA_BENCH, PERF_LOGGER = "test-backend-ops", "llama-bench", "GGML_VK_PERF_LOGGER"
LENGTH = "#"  # stands for n in a test's name, so that the tests of a sweep are one curve
_UNNAMED_DEVICE = "an unnamed device"
LARGEST_SIZE, LARGEST_COUNT = 2**40, 2**100
_USUAL_REPETITIONS = 5  # llama-bench's default; its table does not say
_NO_PLAN: dict[str, Any] = {"path": None, "accumulate": None, "tiling": None, "passes": []}
_NO_VARIANT: dict[str, Any] = {"path": None, "accumulate": None, "tile": None, "split_k": None, "acting": []}
_EMPTY_ROW = dict.fromkeys(("path", "nmse", "accumulate", "cache", "tile", "error", "limit", "of_limit", "library"))
_EMPTY_ROW |= {"source": IMPORTED, "drifted": False, "tuned": False}


@dataclass(frozen=True, kw_only=True)
class Imported(Measurement):
    """Made by `imported`, whose arguments docs/results.md describes."""

    label_stated: bool
    order_stated: bool
    tokens: int
    stated: dict[str, str]
    mean_us: float
    deviation: float | None

    @property
    def tool(self) -> str:
        return str(self.method["tool"])

    @property
    def key(self) -> str:
        return hashlib.sha256(ascii(self.as_data() | {"label": ""}).encode()).hexdigest()[:12]

    @property
    def device_name(self) -> str:
        return str(self.device["name"] or _UNNAMED_DEVICE)

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.stated, "device": self.device["name"] or None, "tool": self.tool}

    @property
    def test(self) -> str | None:
        return self.problem["test"].replace(LENGTH, str(self.problem["n"])) if self.tokens else None

    def tokens_per_s(self, time_us: float) -> float:
        """Rounded, so that the log's own figure comes back from the time that was made of it."""
        return float(f"{self.tokens * 1e6 / time_us:.12g}") if self.tokens else math.nan

    @staticmethod
    def pool(measurements: Sequence[Measurement]) -> Estimate:
        """Without a noise estimate, the interval is the mean alone."""
        return mean_of(measurements).estimate()

    def row(self) -> dict[str, Any]:
        problem, time_us = self.problem, self.mean_us
        _, low_us, high_us = self.pool([self]) if self.deviation else (math.nan,) * 3
        rate = self.tokens_per_s(time_us)
        return _EMPTY_ROW | {
            "label": self.label,
            "device": self.device["name"] or None,
            **{name: problem[name] for name in ("type", "m", "n", "k")},
            "time_us": time_us,
            "low_us": low_us,
            "high_us": high_us,
            "tflops": self.flops / time_us / 1e6 or math.nan,
            "gbps": self.bytes_moved / time_us / 1e3 or math.nan,
            "tokens_per_s": rate,
            "tool": self.tool,
            "op": None if self.tokens else problem.get("op", "MUL_MAT"),
            "model": problem.get("model"),
            "test": self.test,
            "stddev_tokens_per_s": float(f"{rate * self.deviation:.10g}") if self.deviation else math.nan,
        }

    def explanation(self) -> list[str]:
        return []

    def as_data(self) -> dict[str, Any]:
        names = ("label", "label_stated", "tool", "problem", "flops", "bytes_moved", "tokens", "stated", "date", "run")
        data = {name: getattr(self, name) for name in (*names, "order_stated", "mean_us", "deviation", "samples_us")}
        return data | {"device": self.device["name"]}


def imported(*, tool: str, device: str, mean_us: float, samples_us: Sequence[float], **fields: Any) -> Imported:
    return Imported(
        source=IMPORTED,
        variant=_NO_VARIANT,
        plan=_NO_PLAN,
        pipelines=[],
        lab_version="",
        device=_device(device),
        method=_method(tool),
        mean_us=mean_us,
        samples_us=list(samples_us) or [mean_us],
        **fields,
    )


def is_a_time(time_us: float) -> bool:
    """From a picosecond to thirty years, which keeps every ratio and rate finite."""
    return 1e-6 <= time_us <= 1e15


def mean_of(measurements: Sequence[Measurement]) -> Mean:
    """Of one case. Each row is a run of its own, except that the performance logger prints a run in many blocks."""
    rows = [m for m in measurements if isinstance(m, Imported)]
    if rows[0].tool == PERF_LOGGER:
        logs = grouped(rows, lambda m: m.run).values()
        return mean_of_runs([mean_of_blocks([m.samples_us[0] for m in blocks]) for blocks in logs])
    return mean_of_runs([Mean(m.mean_us, m.deviation, (len(m.samples_us) - 1) or _USUAL_REPETITIONS - 1) for m in rows])


def case_text(measurement: Measurement, settings: Iterable[str] = (), without_n: bool = False) -> str:
    """With the values of the settings that are named."""
    problem, values = measurement.problem, {"label": measurement.label} | measurement.settings
    if "test" in problem:
        parts = [problem.get("model"), problem["test"].replace(LENGTH, "N" if without_n else str(problem["n"]))]
    else:
        sizes = [f"{name}={problem[name]}" for name in ("mk" if without_n else "mnk")]
        parts = [" ".join(filter(None, (problem["type"], *sizes, problem.get("op"))))]
    return ", ".join(filter(None, (*parts, settings_text(values, settings))))


@functools.lru_cache(maxsize=256)
def _device(name: str) -> dict[str, Any]:
    return {"name": name, "kind": "other", "driver": ""}


@functools.lru_cache(maxsize=16)
def _method(tool: str) -> dict[str, Any]:
    return {"tool": tool, "cache": None}

"""One Problem and Variant on one device. It stands alone: nothing else is needed to read or explain it."""

import dataclasses
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from lab.results.statistics import Estimate, median_estimate

_Key = TypeVar("_Key", bound=Hashable)
# The columns of a frame, with their pandas types.
_COLUMNS = {
    **dict.fromkeys(("label", "device", "source", "type"), "str"),
    **dict.fromkeys(("m", "n", "k"), "int64"),
    "path": "str",
    **dict.fromkeys(("time_us", "low_us", "high_us", "tflops", "gbps", "tokens_per_s", "nmse"), "float64"),
    **dict.fromkeys(("accumulate", "cache", "tile"), "str"),
    "drifted": "bool",
    "error": "str",
    "limit": "str",
    "of_limit": "float64",
    "library": "str",
    "tuned": "bool",
}
COLUMNS = tuple(_COLUMNS)
SETTING_TEXT = {
    "path": "{}",
    "accumulate": "{} sums",
    "cache": "{} cache",
    "tile": "tile {}",
    "split_k": "K split {} ways",
}


@dataclass(frozen=True)
class Measurement:
    """docs/results.md describes each field."""

    label: str
    source: str
    problem: dict[str, Any]
    variant: dict[str, Any]
    device: dict[str, Any]
    method: dict[str, Any]
    plan: dict[str, Any]
    pipelines: list[dict[str, Any]]
    flops: int
    bytes_moved: int
    date: str
    lab_version: str
    run: str  # measurements of one run, problem and method were interleaved
    nmse: float | None = None
    error: str | None = None  # why the result is wrong; there are then no samples
    samples_us: list[float] = field(default_factory=list)
    repeats: int = 0
    pass_us: dict[str, float] = field(default_factory=dict)
    drift: float = 0.0
    drifted: bool = False

    @property
    def time_us(self) -> Estimate | None:
        return pooled_time_us([self])

    @property
    def key(self) -> str:
        """Tells it from every other measurement, whatever it is labelled."""
        own = (self.run, self.problem, self.variant, self.method, self.samples_us)
        return hashlib.sha256(ascii(own).encode()).hexdigest()[:12]

    @property
    def device_name(self) -> str:
        return f"{self.device['name']}{' (software)' * (self.device['kind'] == 'software')}"

    @property
    def settings(self) -> dict[str, Any]:
        """What was asked for, besides the problem and the switches."""
        tile = self.variant["tile"]
        return {
            "device": self.device_name,
            "path": self.variant["path"],
            "accumulate": self.variant["accumulate"],
            "cache": self.method["cache"],
            "tile": tile and tile_text(tile),
            "split_k": self.variant["split_k"],
        }

    @property
    def floor(self) -> tuple[str, float] | None:
        """Which of the device's ceilings limits this problem, and the time that it allows. Older records have none."""
        if not (ceilings := self.device.get("ceilings")):
            return None
        tflops = max(ceilings["matrix_tflops"] or 0, ceilings["scalar_tflops"])
        floors_us = {
            "arithmetic": self.flops / tflops / 1e6,
            "memory": self.bytes_moved / ceilings["memory_gbps"] / 1e3,
        }
        return max(floors_us.items(), key=lambda floor: floor[1])

    @property
    def library(self) -> str | None:
        """The hash of the build of ggml that ran."""
        return self.pipelines[0]["hash"] if self.plan["path"] == "ggml" else None

    def row(self) -> dict[str, Any]:
        time_us, low_us, high_us = self.time_us or (math.nan,) * 3
        tiling, (limit, floor_us) = self.plan["tiling"], self.floor or (None, math.nan)
        return {
            "label": self.label,
            "device": self.device_name,
            "source": self.source,
            **{name: self.problem[name] for name in ("type", "m", "n", "k")},
            "path": self.plan["path"],
            "time_us": time_us,
            "low_us": low_us,
            "high_us": high_us,
            "tflops": self.flops / time_us / 1e6,
            "gbps": self.bytes_moved / time_us / 1e3,
            "tokens_per_s": None,
            "nmse": self.nmse,
            "accumulate": self.plan["accumulate"],
            "cache": self.method["cache"],
            "tile": tiling and tile_text(tiling["tile"]),
            "drifted": self.drifted,
            "error": self.error,
            "limit": limit,
            "of_limit": floor_us / time_us,
            "library": self.library,
            "tuned": bool(self.plan.get("tuned")),
        }

    def explanation(self) -> list[str]:
        """How the work was shared out, and which switches took part."""
        lines = [f"switches that acted: {', '.join(self.variant['acting']) or 'none'}"]
        if self.library:
            lines = [f"library {self.library}"]
        elif self.plan["path"] == "fragment" or self.plan.get("tuned"):
            lines = ["chosen by tuning"] * self.plan.get("tuned", False)
        if tiling := self.plan["tiling"]:
            counts = ", ".join(f"{tiling[kind]} {kind}" for kind in ("full", "narrow", "clamped") if tiling[kind])
            lines.insert(0, f"{tile_text(tiling['tile'])} tiles: {counts}; {tiling['wasted_columns']} columns wasted")
            lines[1:1] = [f"K split {tiling['splits']} ways"] * (tiling["splits"] > 1)
        if self.floor and self.time_us:
            lines.append(f"{self.floor[1] / self.time_us.value:.0%} of the {self.floor[0]} limit")
        return lines

    def as_data(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}


def grouped(measurements: Iterable[Measurement], key: Callable[[Measurement], _Key]) -> dict[_Key, list[Measurement]]:
    groups = defaultdict(list)
    for measurement in measurements:
        groups[key(measurement)].append(measurement)
    return dict(groups)


def pooled_samples(measurements: Iterable[Measurement]) -> list[float]:
    return [sample for measurement in measurements for sample in measurement.samples_us]


def pooled_time_us(measurements: Iterable[Measurement]) -> Estimate | None:
    samples = pooled_samples(measurements)
    return median_estimate(samples) if samples else None


def told_apart(measurements: Sequence[Measurement]) -> Sequence[Measurement]:
    """Where one label covers several tiles, paths, sums or cache modes, those become the labels."""
    settings = [measurement.settings for measurement in measurements]
    varying = [name for name in SETTING_TEXT if len({one[name] for one in settings}) > 1]
    if not varying or len({measurement.label for measurement in measurements}) > 1:
        return measurements
    return [
        dataclasses.replace(
            m, label=", ".join(SETTING_TEXT[name].format(m.settings[name] or "auto") for name in varying)
        )
        for m in measurements
    ]


def to_frame(measurements: Iterable[Measurement]) -> pd.DataFrame:
    frame = pd.DataFrame([measurement.row() for measurement in measurements], columns=list(COLUMNS))
    # Text is left alone: before pandas 3, converting it would turn a missing value into "None".
    return frame.astype({name: kind for name, kind in _COLUMNS.items() if kind != "str"})


def drift_notice(measurements: Iterable[Measurement]) -> str | None:
    moved = [measurement.drift for measurement in measurements if measurement.drifted]
    if not moved:
        return None
    return (
        f"the reference point's time moved by {max(moved, key=abs):+.0%} during the sweep, so steps of that size "
        "along n may be drift; variants within one run took turns, and their speed-ups still hold"
    )


def wrong_notice(measurements: Iterable[Measurement]) -> str | None:
    wrong = [measurement for measurement in measurements if measurement.error]
    if not wrong:
        return None
    first = f"{wrong[0].label} at n={wrong[0].problem['n']}: {wrong[0].error}"
    return f"{len(wrong)} wrong and not timed; the first is {first}"


def tile_text(tile: Iterable[int]) -> str:
    return "×".join(map(str, tile))

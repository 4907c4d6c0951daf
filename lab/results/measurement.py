"""One Problem and Variant on one device. It stands alone: nothing else is needed to read or explain it."""

import dataclasses
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lab.results.statistics import Estimate, median_estimate

_Row = TypeVar("_Row", bound="Measurement")
_Key = TypeVar("_Key", bound=Hashable)
IMPORTED = "imported"  # the source of a log's rows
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

    @staticmethod
    def pool(measurements: Sequence["Measurement"]) -> Estimate | None:
        samples = pooled_samples(measurements)
        return median_estimate(samples) if samples else None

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
        if submissions := self.plan.get("submissions"):
            lines.append(f"cut into {submissions} submissions")
        if self.floor and self.time_us:
            lines.append(f"{self.floor[1] / self.time_us.value:.0%} of the {self.floor[0]} limit")
        return lines

    def as_data(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}


def grouped(measurements: Iterable[_Row], key: Callable[[_Row], _Key]) -> dict[_Key, list[_Row]]:
    groups = defaultdict(list)
    for measurement in measurements:
        groups[key(measurement)].append(measurement)
    return dict(groups)


def pooled_samples(measurements: Iterable[Measurement]) -> list[float]:
    return [sample for measurement in measurements for sample in measurement.samples_us]


def pooled_time_us(measurements: Sequence[Measurement]) -> Estimate | None:
    return measurements[0].pool(measurements) if measurements else None


def any_imported(measurements: Iterable[Measurement]) -> bool:
    return any(measurement.source == IMPORTED for measurement in measurements)


def varying(settings: Iterable[dict[str, Any]]) -> list[str]:
    """The names whose values differ, or that only some have."""
    distinct = [dict(items) for items in dict.fromkeys(tuple(one.items()) for one in settings)]
    names = dict.fromkeys(name for one in distinct for name in one)
    return [name for name in names if len({one.get(name) for one in distinct}) > 1]


def varying_within_a_problem(
    measurements: Iterable[Measurement], settings_of: Callable[[Measurement], dict[str, Any]] = lambda m: m.settings
) -> list[str]:
    """In a log, a model's size or a tensor's name changes with the problem, and tells no two cases apart."""
    problems = grouped(measurements, lambda m: frozenset(m.problem.items())).values()
    return list(dict.fromkeys(name for runs in problems if runs[1:] for name in varying(map(settings_of, runs))))


def settings_text(settings: dict[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name}={settings[name]}" for name in names if settings.get(name) is not None)


def told_apart(measurements: Sequence[Measurement]) -> Sequence[Measurement]:
    """Where one label covers several tiles, paths, sums, cache modes or a log's settings, those become the labels."""
    if len({measurement.label for measurement in measurements}) > 1:
        return measurements
    if any_imported(measurements):
        names = varying_within_a_problem(measurements)
        labels = [settings_text(m.settings, names) or m.label for m in measurements]
    else:
        differing = varying(m.settings for m in measurements)
        names = [name for name in SETTING_TEXT if name in differing]
        labels = [", ".join(SETTING_TEXT[n].format(m.settings[n] or "auto") for n in names) for m in measurements]
    if not names:
        return measurements
    return [dataclasses.replace(m, label=label) for m, label in zip(measurements, labels, strict=True)]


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

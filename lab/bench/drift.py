"""Measures one point of a sweep again now and then. A card that heats up would otherwise draw a cliff."""

import time

from lab.bench.contender import Timed
from lab.bench.timing import Timer
from lab.kernels.plan import Plan
from lab.kernels.variant import Variant
from lab.results.statistics import unpaired_speedup, verdict

_EVERY_S = 3.0


class DriftWatch:
    def __init__(self, variant: Variant, plan: Plan, first_samples_us: list[float]) -> None:
        self.variant, self.plan = variant, plan
        self.drift = 0.0  # the reference's latest time over its first, less one
        self.drifted = False  # whether that is beyond the noise
        self._first = first_samples_us
        self._looked_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._looked_at > _EVERY_S

    def look(self, timer: Timer, reference: Timed) -> None:
        slowdown = unpaired_speedup(timer.time([reference])[0].samples_us, self._first)
        self.drift, self.drifted = round(slowdown.value - 1, 4), verdict(slowdown) != "same"
        self._looked_at = time.monotonic()

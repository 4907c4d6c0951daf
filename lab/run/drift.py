"""Measures one point of a sweep again now and then. A card that heats up would otherwise draw a cliff."""

import statistics
import time

from lab.run.contenders import Contender
from lab.run.timer import Timed, Timer
from lab.spec import Problem
from lab.spec.estimates import have_moved_apart

_EVERY_S = 3.0


class DriftWatch:
    def __init__(self, contender: Contender, problem: Problem, first_samples_us: list[float]) -> None:
        self.contender, self.problem = contender, problem
        self.drift = 0.0  # the reference's latest time over its first, less one
        self.drifted = False  # whether that is beyond the noise
        self._first = first_samples_us
        self._looked_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._looked_at > _EVERY_S

    def look(self, timer: Timer, reference: Timed) -> None:
        latest = timer.time([reference])[0].samples_us
        self.drift = round(statistics.median(latest) / statistics.median(self._first) - 1, 4)
        self.drifted = have_moved_apart(self._first, latest)
        self._looked_at = time.monotonic()

"""A device's timestamps, held against the host's clock, which takes their place where the two disagree.

MoltenVK defers a timestamp to the end of its encoder, sometimes gives 0, and changes the period as it runs.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lab.gpu.work import Dispatch, Step, Timestamp, scalar_multiplies
from lab.spec import DeviceFacts

# The host also counts the submission and the waking, so a check that fails is tried again with twice the work.
_CHECKS_US = (10_000, 20_000, 40_000, 80_000, 160_000, 160_000)
_AGREEMENT = 0.03
_LEAST_SHARE = 0.1  # of the whole, for each of two equal dispatches
_COARSEST_TICK_US = 50
_ROUNDS, _MOST_GROWTH = 512, 16


class Reading(NamedTuple):
    """This is what came of one submission."""

    ticks: Sequence[int]
    period_ns: float  # as the driver now states it
    host_us: float


class Clock:
    """`submit` runs steps, and is told whether the host's time matters."""

    def __init__(self, facts: DeviceFacts, submit: Callable[[Sequence[Step], bool], Reading]) -> None:
        self._facts, self._submit = facts, submit

    @functools.cached_property
    def fault(self) -> str | None:
        """Says why the timestamps are not used. It is checked when first asked, and any later reading can set it."""
        if not self._facts.timestamp_bits:
            return "it has no timestamps"
        groups, rounds, found = 1, _ROUNDS, None
        self._submit([scalar_multiplies(groups, rounds)], False)  # a driver may compile at the first dispatch
        for least_us in _CHECKS_US:
            while True:
                work = scalar_multiplies(groups, rounds)
                steps: list[Step] = [Timestamp(), work, Timestamp(), work, Timestamp()]
                if (reading := self._submit(steps, True)).host_us >= least_us or rounds >= _ROUNDS**2:
                    break
                growth = min(_MOST_GROWTH, max(2, int(least_us / max(reading.host_us, 1))))
                fits = groups * growth <= self._facts.max_groups
                groups, rounds = (groups * growth, rounds) if fits else (groups, rounds * growth)
            if impossible := self._why_impossible(reading, steps):
                return impossible
            if not (found := self._why_too_short(reading)):
                break
        return found

    def intervals_us(self, steps: Sequence[Step]) -> list[float]:
        """Runs the steps, and gives the time from each timestamp to the next. They may be run twice."""
        if not self.fault:
            reading = self._submit(steps, False)
            if not (impossible := self._why_impossible(reading, steps)):
                return self._between(reading)
            self.fault = impossible
        return [self._submit(part, True).host_us if part else 0.0 for part in _parted(steps)][1:-1]

    def _between(self, reading: Reading) -> list[float]:
        wrap, tick_us = 2**self._facts.timestamp_bits, reading.period_ns / 1000
        return [(later - earlier) % wrap * tick_us for earlier, later in itertools.pairwise(reading.ticks)]

    def _why_impossible(self, reading: Reading, steps: Sequence[Step]) -> str | None:
        total_us = sum(self._between(reading))
        if reading.period_ns != self._facts.timestamp_period_ns:
            return "the period of its timestamps changes as it runs"
        if not all(reading.ticks):
            return "it gave a timestamp of 0"
        if total_us > (1 + _AGREEMENT) * reading.host_us + _COARSEST_TICK_US:
            return "its timestamps counted more time than had passed"
        if not total_us and any(_parted(steps)[1:-1]):
            return "its timestamps stood still during some work"
        return None

    def _why_too_short(self, reading: Reading) -> str | None:
        halves_us = self._between(reading)
        if sum(halves_us) < (1 - _AGREEMENT) * reading.host_us:
            return "its timestamps counted less time than had passed"
        return "its timestamps come late" if min(halves_us) < _LEAST_SHARE * sum(halves_us) else None


def _parted(steps: Sequence[Step]) -> list[list[Dispatch]]:
    """Cuts them at each timestamp."""
    parts: list[list[Dispatch]] = [[]]
    for step in steps:
        if isinstance(step, Dispatch):
            parts[-1].append(step)
        else:
            parts.append([])
    return parts

"""Times whole operations on a card that has been woken, with the contenders taking turns."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from lab import gpu
from lab.gpu.work import Timestamp, scalar_multiplies
from lab.spec.estimates import MIN_SAMPLES, median_estimate

# An idle H100 drops to a fifth of its clock and stays there, steadily, for up to 0.4 s of load.
# So steady samples prove nothing, and waking goes by the wall clock. After 1 s idle it is still awake.
_WAKE_S = 0.7
_STAYS_AWAKE_S = 0.75
_MAX_WAKE_S = 3.0
_WAKE_WINDOW_S = 0.1
_STILL_SPEEDING_UP = 0.97
# Under light load it also slows down bit by bit, without ever being idle. A fixed piece of arithmetic shows that.
_PROBE_GROUPS, _PROBE_ROUNDS = 512, 512
_CLOCK_MOVED = 1.05
# A kernel of a few µs is too light to wake it fully, so waking has bursts of the same arithmetic between its samples.
_BURST_US, _MAX_PROBES_IN_A_BURST = 5000, 127

# By clock. Long enough to hide a submission's start, which the host's clock sees all of, and far too short
# for any watchdog.
_SAMPLE_US = {"gpu": 2000, "host": 8000}
_MAX_REPEATS = {"gpu": 256, "host": 1024}
# Contenders this close get the same number of repeats, the slower one's. By the host's clock a sample must stay
# long: ggml takes up to 0.4 ms to start a graph.
_CLOSE_RATIO = {"gpu": 4, "host": 1.25}
_ROUGH_TRIES, _LONG_OPERATION_US = 3, 100_000
_TIGHT_ENOUGH = 0.005  # the interval's width over the median
_BUDGET_S = 0.1  # for each contender, once it has the least number of samples
_SOFTWARE_BUDGET_S = 0.25  # a CPU is shared with all else, and far noisier


class Timed(Protocol):
    @property
    def submissions(self) -> int:
        """The lab cuts one operation into this many."""
        return 1

    def sample_us(self, repeats: int) -> float:
        """Gives the time of one whole operation, among `repeats` in a row."""

    def pass_us(self) -> dict[str, float]:
        """Gives the time of each pass, where that can be seen."""
        return {}


@dataclass(frozen=True)
class Timing:
    samples_us: list[float]
    repeats: int  # operations in one sample
    pass_us: dict[str, float]
    submissions: int = 1  # of one operation


class Timer:
    """`checkpoint` is called between submissions, and may raise to stop."""

    def __init__(self, device: "gpu.Device", checkpoint: Callable[[], None], clock: str = "gpu") -> None:
        self._device, self.checkpoint, self._best_clock = device, checkpoint, clock

    @property
    def clock(self) -> str:
        return "host" if self._device.clock.fault else self._best_clock

    def time(self, contenders: Sequence[Timed]) -> list[Timing]:
        """If the device's clock fails meanwhile, all the samples are taken again by the host's."""
        fault, timings = self._device.clock.fault, self._time(contenders)
        return timings if self._device.clock.fault == fault else self._time(contenders)

    def _time(self, contenders: Sequence[Timed]) -> list[Timing]:
        self._keep_awake(contenders[-1])
        timings = self._take_turns(contenders, [self._roughly_us(one) for one in contenders])
        medians_us = [statistics.median(timing.samples_us) for timing in timings]
        unfair = _alike(self._repeats_of(medians_us)) > _alike([timing.repeats for timing in timings])
        # Once more is enough: a card that is hot stays slow, and shows as drift.
        if self._clock_has_moved() or unfair:
            self._keep_awake(contenders[-1])
            timings = self._take_turns(contenders, medians_us)
        return timings

    def _take_turns(self, contenders: Sequence[Timed], expected_us: Sequence[float]) -> list[Timing]:
        profiles = [{name: _rounded(us) for name, us in one.pass_us().items()} for one in contenders]
        repeats = self._repeats_of(expected_us)
        timings = [
            Timing([], count, pass_us, one.submissions)
            for one, count, pass_us in zip(contenders, repeats, profiles, strict=True)
        ]
        turns = list(zip(contenders, timings, strict=True))
        budget_s = _SOFTWARE_BUDGET_S if self._device.facts.software else _BUDGET_S
        deadline = time.monotonic() + budget_s * len(contenders)
        for rounds in itertools.count(1):
            for contender, timing in turns:
                timing.samples_us.append(_rounded(self._sample(contender, timing.repeats)))
            turns.append(turns.pop(0))  # nobody always goes first
            tight = all(median_estimate(timing.samples_us).relative_width <= _TIGHT_ENOUGH for timing in timings)
            if rounds >= MIN_SAMPLES and (tight or time.monotonic() > deadline):
                break
        self._device.awake_at = time.monotonic()
        return timings

    def screen(self, contenders: Sequence[Timed]) -> list[float]:
        """Gives a rough time for each, good for throwing out the slow ones and never reported."""
        self._keep_awake(contenders[0])
        rough_us = [self._roughly_us(one) for one in contenders]
        self._device.awake_at = time.monotonic()
        return rough_us

    def _keep_awake(self, contender: Timed) -> None:
        device = self._device
        idle = not device.facts.software and time.monotonic() - device.awake_at >= _STAYS_AWAKE_S
        if idle or self._has_slowed_down():
            self._wake(contender)
            device.awake_probe_us = self._probe_us()

    def _has_slowed_down(self) -> bool:
        return not self._device.facts.software and self._probe_us() > _CLOCK_MOVED * self._device.awake_probe_us

    def _clock_has_moved(self) -> bool:
        """A card that has sped up was not yet awake, and its new speed is the one to keep."""
        device = self._device
        if device.facts.software:
            return False
        awake_us, now_us = device.awake_probe_us, self._probe_us()
        sped_up = now_us * _CLOCK_MOVED < awake_us
        if sped_up:
            device.awake_probe_us = now_us
        return sped_up or now_us > _CLOCK_MOVED * awake_us

    def _probe_us(self) -> float:
        probe = scalar_multiplies(_PROBE_GROUPS, _PROBE_ROUNDS)
        return min(self._device.run([probe, Timestamp(), probe, Timestamp(), probe, Timestamp()]))

    def _wake(self, contender: Timed) -> None:
        self._probe_us()  # builds its pipeline, while the card may still sleep
        start = time.monotonic()
        previous_us, latest_us = math.inf, self._sample(contender, 1)
        while (elapsed := time.monotonic() - start) < _MAX_WAKE_S:
            if elapsed > _WAKE_S and latest_us > _STILL_SPEEDING_UP * previous_us:
                return
            window_end, window = time.monotonic() + _WAKE_WINDOW_S, list[float]()
            probes = min(math.ceil(_BURST_US / max(self._probe_us(), 1)), _MAX_PROBES_IN_A_BURST)
            while not window or time.monotonic() < window_end:
                self._device.run([scalar_multiplies(_PROBE_GROUPS * probes, _PROBE_ROUNDS)])
                window.append(self._sample(contender, self._repeats_for(latest_us / 5)))
            previous_us, latest_us = latest_us, statistics.median(window)

    def _roughly_us(self, contender: Timed) -> float:
        """Takes the least of a few tries: the first can be cold, and a lone operation is mostly its submission."""
        least_us = self._sample(contender, 1)
        for _ in range(_ROUGH_TRIES if least_us < _LONG_OPERATION_US else 0):
            least_us = min(least_us, self._sample(contender, self._repeats_for(4 * least_us)))
        return least_us

    def _repeats_of(self, operations_us: Sequence[float]) -> list[int]:
        return _evened([self._repeats_for(us) for us in operations_us], _CLOSE_RATIO[self.clock])

    def _sample(self, contender: Timed, repeats: int) -> float:
        self.checkpoint()
        return contender.sample_us(repeats)

    def _repeats_for(self, operation_us: float) -> int:
        return min(math.ceil(_SAMPLE_US[self.clock] / max(operation_us, 1)), _MAX_REPEATS[self.clock])


def _evened(repeats: list[int], close_ratio: float) -> list[int]:
    """A sample's fixed cost is spread over its repeats, so unequal counts would bias a close comparison."""
    return [min(other for other in repeats if other * close_ratio >= count) for count in repeats]


def _alike(repeats: list[int]) -> int:
    return sum(first == second for first, second in itertools.combinations(repeats, 2))


def _rounded(us: float) -> float:
    return float(f"{us:.6g}")

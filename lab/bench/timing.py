"""Times whole operations by the device's clock, on a card that has been woken, with the plans taking turns."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab.gpu.work import Step, Timestamp
from lab.kernels.launcher import Launcher
from lab.kernels.plan import Plan
from lab.results.statistics import MIN_SAMPLES, median_estimate

# An idle H100 drops to a fifth of its clock and stays there, steadily, for up to 0.4 s of load.
# So steady samples prove nothing, and waking goes by the wall clock. After 1 s idle it is still awake.
_WAKE_S = 0.7
_STAYS_AWAKE_S = 0.75
_MAX_WAKE_S = 3.0
_WAKE_WINDOW_S = 0.1
_STILL_SPEEDING_UP = 0.97

_SAMPLE_US = 2000  # long enough to hide a submission's start, far too short for any watchdog
_MAX_REPEATS = 256
_CLOSE_RATIO = 4
_PROFILED_REPEATS = 8
_TIGHT_ENOUGH = 0.005  # the interval's width over the median
_BUDGET_S = 0.1  # for each plan, once it has the least number of samples
_SOFTWARE_BUDGET_S = 0.25  # a CPU is shared with all else, and far noisier


@dataclass(frozen=True)
class Timing:
    samples_us: list[float]
    repeats: int  # operations in one sample
    pass_us: dict[str, float]


class Timer:
    """`checkpoint` is called between submissions, and may raise to stop."""

    def __init__(self, launcher: Launcher, checkpoint: Callable[[], None]) -> None:
        self._launcher, self._device, self._checkpoint = launcher, launcher.inputs.device, checkpoint
        self._copies = itertools.count()  # goes on across plans and samples, so that a cold A stays cold

    def time(self, plans: Sequence[Plan]) -> list[Timing]:
        self._wake(plans[0])
        profiles = [self._profile(plan) for plan in plans]
        repeats = _evened([_repeats_for(sum(pass_us.values())) for pass_us in profiles])
        timings = [Timing([], count, pass_us) for count, pass_us in zip(repeats, profiles, strict=True)]
        turns = list(zip(plans, timings, strict=True))
        budget_s = _SOFTWARE_BUDGET_S if self._device.facts.software else _BUDGET_S
        deadline = time.monotonic() + budget_s * len(plans)
        for rounds in itertools.count(1):
            for plan, timing in turns:
                timing.samples_us.append(_rounded(self._sample(plan, timing.repeats)))
            turns.append(turns.pop(0))  # nobody always goes first
            tight = all(median_estimate(timing.samples_us).relative_width <= _TIGHT_ENOUGH for timing in timings)
            if rounds >= MIN_SAMPLES and (tight or time.monotonic() > deadline):
                break
        self._device.awake_at = time.monotonic()
        return timings

    def _wake(self, plan: Plan) -> None:
        start = time.monotonic()
        if self._device.facts.software or start - self._device.awake_at < _STAYS_AWAKE_S:
            return
        previous_us, latest_us = math.inf, self._sample(plan, 1)
        while (elapsed := time.monotonic() - start) < _MAX_WAKE_S:
            if elapsed > _WAKE_S and latest_us > _STILL_SPEEDING_UP * previous_us:
                return
            window_end, window = time.monotonic() + _WAKE_WINDOW_S, list[float]()
            while not window or time.monotonic() < window_end:
                window.append(self._sample(plan, _repeats_for(latest_us / 5)))
            previous_us, latest_us = latest_us, statistics.median(window)

    def _profile(self, plan: Plan) -> dict[str, float]:
        """Each pass's time. The timestamps between passes cost a little, so samples are taken without them."""
        runs = [self._time_passes(plan)]
        runs += [self._time_passes(plan) for _ in range(min(_repeats_for(sum(runs[0])), _PROFILED_REPEATS) - 1)]
        return {step.name: _rounded(statistics.median(us)) for step, *us in zip(plan.passes, *runs, strict=True)}

    def _time_passes(self, plan: Plan) -> list[float]:
        return self._run([Timestamp(), *(step for one in self._operation(plan) for step in (one, Timestamp()))])

    def _sample(self, plan: Plan, repeats: int) -> float:
        # An untimed lead-in brings back what the plan before this one pushed out of the caches.
        lead_in = self._operation(plan) if repeats > 1 else []
        if len(self._launcher.inputs.a_copies) == 1:
            timed = self._operation(plan) * repeats
        else:
            timed = [step for _ in range(repeats) for step in self._operation(plan)]
        return self._run([*lead_in, Timestamp(), *timed, Timestamp()])[0] / repeats

    def _operation(self, plan: Plan) -> list[Step]:
        return list(self._launcher.dispatches(plan, next(self._copies)))

    def _run(self, steps: Sequence[Step]) -> list[float]:
        self._checkpoint()
        return self._device.run(steps)


def _repeats_for(operation_us: float) -> int:
    return min(math.ceil(_SAMPLE_US / max(operation_us, 1)), _MAX_REPEATS)


def _evened(repeats: list[int]) -> list[int]:
    """A sample's fixed cost is spread over its repeats, so unequal counts would bias a close comparison."""
    return [min(other for other in repeats if other * _CLOSE_RATIO >= count) for count in repeats]


def _rounded(us: float) -> float:
    return float(f"{us:.6g}")

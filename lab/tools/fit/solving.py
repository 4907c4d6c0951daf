"""From timings to rates, and what the choices that those lead to would have cost. It needs no GPU."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lab.kernels.cost import usual_rates, with_every_rate
from lab.kernels.paths import path_of
from lab.spec import DeviceFacts
from lab.tools.fit.sampling import Contest, Sample

_LEAST_TIMINGS = 8  # that a rate must bear on, or it stays as it is
_NOISE = 0.05  # of a log time; far larger errors count for less than their square
_PULL = 0.1  # towards the usual rates: doubling one must explain as much as a timing that is 7% out
_FARTHEST = math.log(1000)
_MOST_STEPS = 15

_Array = NDArray[np.float64]


def solve(contests: Sequence[Contest], facts: DeviceFacts) -> DeviceFacts:
    """Gives the facts with rates that are fitted to the log times, by least squares, along with a clock rate."""
    from scipy.optimize import least_squares

    samples = [one for contest in contests for one in contest.samples if one.time_us and path_of(one.plan).modelled]
    usual, log_us = usual_rates(), np.log([one.time_us or 0 for one in samples])
    at_first = _log_cycles(samples, with_every_rate(facts))
    decoders = {f"decode.{one.plan.problem.type}" for one in samples}
    bearing = {
        name: _log_cycles(samples, _with(facts, usual | {name: 2 * value})) != at_first
        for name, value in usual.items()
        if not name.startswith("decode.") or name in decoders
    }
    if not (names := [name for name, moved in bearing.items() if moved.sum() >= _LEAST_TIMINGS]):
        return _with(facts, {})

    def rates_at(x: _Array) -> dict[str, float]:
        return {name: usual[name] * math.exp(change) for name, change in zip(names, x[1:], strict=True)}

    def residuals(x: _Array) -> _Array:
        errors = _log_cycles(samples, _with(facts, rates_at(x))) + x[0] - log_us
        softened = np.sign(errors) * _NOISE * np.sqrt(2 * (np.hypot(1, errors / _NOISE) - 1))
        return np.concatenate([softened, _PULL * x[1:]])

    start = np.zeros(1 + len(names))
    start[0] = np.median(log_us - at_first)
    depends = np.block(
        [[np.ones((len(samples), 1)), np.stack([bearing[name] for name in names], 1)], [np.eye(len(start))[1:]]]
    )
    bounds = start - _FARTHEST, start + _FARTHEST
    solved = least_squares(residuals, start, jac_sparsity=depends, bounds=bounds, max_nfev=_MOST_STEPS, ftol=1e-3)
    rates = {name: float(f"{value:.4g}") for name, value in rates_at(solved.x).items()}
    return _without_what_did_not_pay(contests, _with(facts, rates))


def losses(contests: Iterable[Contest], facts: DeviceFacts) -> list[float]:
    """Gives, for each contest, the time of the rival that `auto` would take over that of the fastest."""
    found = []
    for contest in contests:
        right = [one for one in contest.samples if one.time_us]
        offered = [one for one in right if _is_offered(one, facts)]
        otherwise = [one for one in right if not path_of(one.plan).modelled]
        if chosen := min(offered, key=lambda one: _cycles(one, facts)) if offered else next(iter(otherwise), None):
            found.append((chosen.time_us or 0) / min(one.time_us or 0 for one in right))
    return found


def _without_what_did_not_pay(contests: Sequence[Contest], facts: DeviceFacts) -> DeviceFacts:
    """Some kernels are offered only where their group of rates is fitted. They must be right, and a gain."""
    samples = [one for contest in contests for one in contest.samples]
    for group in dict.fromkeys(name.partition(".")[0] for name, _ in facts.rates):
        without = _with(facts, {name: value for name, value in facts.rates if name.partition(".")[0] != group})
        if admitted := [one for one in samples if _is_offered(one, facts) and not _is_offered(one, without)]:
            pays = mean_of(losses(contests, facts)) < mean_of(losses(contests, without))
            facts = facts if pays and all(one.time_us for one in admitted) else without
    return facts


def mean_of(ratios: Sequence[float]) -> float:
    return statistics.geometric_mean(ratios) if ratios else math.nan


def _is_offered(sample: Sample, facts: DeviceFacts) -> bool:
    return path_of(sample.plan).is_offered(facts)


def _cycles(sample: Sample, facts: DeviceFacts) -> float:
    return path_of(sample.plan).cycles(sample.plan.problem, sample.plan.config, facts) or math.inf


def _log_cycles(samples: Sequence[Sample], facts: DeviceFacts) -> _Array:
    return np.asarray(np.log([_cycles(one, facts) for one in samples]), np.float64)


def _with(facts: DeviceFacts, rates: Mapping[str, float]) -> DeviceFacts:
    return replace(facts, rates=tuple(rates.items()))

"""The part of the cost model that all paths share. It counts in cycles of one core.

An operation is a few passes. Each pays to start, and then takes as long as the tightest of three limits allows:
the work on the busiest core, the bytes that come from memory, and the bytes that the cache hands to the cores.
A path counts the first itself, in waves of workgroups and wasted columns, which is where cliffs come from.

The usual rates are an H100's. Only their ratios matter, and those differ far less between cards than the rates do.
`fit` replaces them with a device's own, which then travel in its facts. docs/tuning.md says how good the choices are.
"""

import functools
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from lab.quants.types import TYPES, WeightType
from lab.spec import DeviceFacts

_CORES_IF_UNKNOWN = 32
_REGISTERS = 65536  # of a core
_SHARPNESS = 3  # of the corner where one limit takes over from another

_Rates = TypeVar("_Rates", bound=NamedTuple)
_Fitted = tuple[tuple[str, float], ...]
_groups: list["RateGroup[Any]"] = []


class RateGroup(Generic[_Rates]):
    """It holds the rates of one kind of kernel, which a device's facts name as `group.rate`."""

    def __init__(self, name: str, usual: _Rates) -> None:
        self.name, self.usual = name, usual
        self._with = functools.lru_cache(8)(self._replaced)
        _groups.append(self)

    def on(self, facts: DeviceFacts) -> _Rates:
        return self._with(facts.rates)[0]

    def fitted_on(self, facts: DeviceFacts) -> bool:
        """A fit holds a group only if its kernels were right on that device, and worth choosing."""
        return self._with(facts.rates)[1]

    def _replaced(self, fitted: _Fitted) -> tuple[_Rates, bool]:
        given = dict(fitted)
        own = {rate: given[name] for rate in self.usual._fields if (name := f"{self.name}.{rate}") in given}
        return self.usual._replace(**own), bool(own)


class TileRates(NamedTuple):
    """These are cycles of a tile whose lanes decode spans. The first four are for one span."""

    decode: float  # of 16 rows
    multiply: float  # of those, for each column
    read_b: float  # of one column, which each subgroup does
    stage_b: float
    latency: float  # a core with this many subgroups runs at half speed
    start: float  # before a workgroup's first multiply
    store: float  # of each output
    tail: float = 0  # the share of a core's workgroups by which the last core ends later than the mean
    fetch: float = 0  # of 16 rows, whatever their type
    crowding: float = 0  # the slowdown of a tile whose sums leave no registers for a deep stage
    convert_b: float = 0  # in place of stage_b
    spill: float = 0  # the slowdown for each register that a lane lacks


class _PassRates(NamedTuple):
    launch: float  # cycles for a pass that does nothing
    memory: float  # bytes a cycle, for each core
    cache: float


_PASS = RateGroup("pass", _PassRates(4900, 12, 29))
_by_name = functools.lru_cache(8)(dict[str, float])


def usual_rates() -> dict[str, float]:
    """Lists all that a fit may change. A rate of zero is a term that its group does not have."""
    rates = {f"{group.name}.{rate}": value for group in _groups for rate, value in group.usual._asdict().items()}
    rates |= {f"decode.{kind.name}": kind.decode_cost for kind in TYPES.values()}
    return {name: float(value) for name, value in rates.items() if value}


def with_every_rate(facts: DeviceFacts) -> DeviceFacts:
    """Under these facts, `auto` may take even the paths that it otherwise takes only once they are fitted."""
    return replace(facts, rates=tuple(usual_rates().items()))


def decode_cost(kind: WeightType, facts: DeviceFacts) -> float:
    return _by_name(facts.rates).get(f"decode.{kind.name}", kind.decode_cost)


def cores_of(facts: DeviceFacts) -> int:
    return facts.cores or _CORES_IF_UNKNOWN


def resident_workgroups(waves: int, threads: int, registers: float) -> int:
    """Counts those that share a core at one time."""
    return min(waves, max(1, int(_REGISTERS / threads / registers)))


def room_in_shared_memory(shared_bytes: int, facts: DeviceFacts) -> int:
    """Counts workgroups. An H100's core has far more than one of them may ask for, but its times are as if not."""
    return max(facts.shared_bytes // shared_bytes, 1)


def pass_cycles(work: float, from_memory: float, from_cache: float, facts: DeviceFacts) -> float:
    rates, cores = _PASS.on(facts), cores_of(facts)
    limits = (work, from_memory / cores / rates.memory, from_cache / cores / rates.cache)
    return rates.launch + float(sum(limit**_SHARPNESS for limit in limits) ** (1 / _SHARPNESS))

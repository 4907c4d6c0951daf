"""The part of the cost model that all paths share. It counts in cycles of one core.

An operation is a few passes. Each pays to start, and then takes as long as the tightest of three limits allows:
the work on the busiest core, the bytes that come from memory, and the bytes that the cache hands to the cores.
A path counts the first itself, in waves of workgroups and wasted columns, which is where cliffs come from.

The rates are fitted to an H100. Only their ratios matter, and those differ far less between cards than the rates
do. docs/tuning.md says how good the choices are; `tune` corrects them by measuring.
"""

from lab.spec import DeviceFacts

_CORES_IF_UNKNOWN = 32
_REGISTERS = 65536  # of a core
_SHARPNESS = 3  # of the corner where one limit takes over from another
_LAUNCH = 4900  # cycles for a pass that does nothing
_MEMORY, _CACHE = 12, 29  # bytes a cycle, for each core


def cores_of(facts: DeviceFacts) -> int:
    return facts.cores or _CORES_IF_UNKNOWN


def resident_workgroups(waves: int, threads: int, registers: float) -> int:
    """Counts those that share a core at one time."""
    return min(waves, max(1, int(_REGISTERS / threads / registers)))


def pass_cycles(work: float, from_memory: float, from_cache: float, facts: DeviceFacts) -> float:
    limits = (work, from_memory / cores_of(facts) / _MEMORY, from_cache / cores_of(facts) / _CACHE)
    return _LAUNCH + float(sum(limit**_SHARPNESS for limit in limits) ** (1 / _SHARPNESS))

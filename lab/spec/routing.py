"""Which experts the tokens go to."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Annotated, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from lab.errors import InputError
from lab.spec.stacks import GIVEN, SKEWED, UNIFORM, Experts

# One routing, repeated, would keep its experts in the cache.
ROTATED = 16
Ids = NDArray[np.int32]
_KEYS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Routed:
    """This is how the rows fell to the experts, over all the routings that were timed."""

    routings: Annotated[int, msgspec.Meta(gt=0, lt=2**20)]
    # A number of rows, and how often an expert had that many.
    histogram: tuple[
        tuple[Annotated[int, msgspec.Meta(ge=0, lt=2**62)], Annotated[int, msgspec.Meta(gt=0, lt=2**62)]], ...
    ]

    @classmethod
    def of(cls, ids: Ids, experts: Experts) -> Self:
        rows = [np.bincount(one.ravel(), minlength=experts.count) for one in ids]
        values, counts = np.unique(rows, return_counts=True)
        return cls(len(ids), tuple(zip(values.tolist(), counts.tolist(), strict=True)))

    @property
    def touched(self) -> float:
        """Counts the experts that have a row, in the mean routing."""
        return sum(count for rows, count in self.histogram if rows) / self.routings


def routings(experts: Experts, n: int, given: Ids | None = None) -> Ids:
    """Gives ROTATED × n × used ids. A smaller n gives the first tokens of a larger one."""
    if experts.routing in (UNIFORM, SKEWED):
        return _drawn(experts.count, experts.used, experts.routing, n)
    if given is None:
        raise InputError("these results were measured with the user's own ids; give those as the routing again")
    # Renumbering the experts keeps each one's share, and moves the reads. The last is the routing itself.
    shifts = np.arange(ROTATED - 1, -1, -1, dtype=np.int32) * max(experts.count // ROTATED, experts.used)
    return (given[:n] + shifts[:, None, None]) % np.int32(experts.count)


def name_of(ids: Ids) -> str:
    return f"{GIVEN} {hashlib.sha256(repr(ids.shape).encode() + ids.tobytes()).hexdigest()[:8]}"


def popularity(count: int) -> NDArray[np.float64]:
    """This is Zipf's law, which `skewed` follows: the expert of rank r is drawn in proportion to 1/r."""
    return 1 / np.arange(1, count + 1)


@functools.lru_cache(4)
def _drawn(count: int, used: int, law: str, n: int) -> Ids:
    """The first to arrive, of exponential waits, are a weighted draw without replacement."""
    ids, tokens_at_once = np.empty((ROTATED, n, used), np.int32), _KEYS_AT_ONCE // count + 1
    for seed, one in enumerate(ids):
        rng = np.random.default_rng(seed)
        rates = rng.permutation(popularity(count)) if law == SKEWED else np.ones(count)
        for first in range(0, n, tokens_at_once):
            waits = rng.standard_exponential((min(tokens_at_once, n - first), count)) / rates
            soonest = np.argpartition(waits, used - 1)[:, :used]
            order = np.argsort(np.take_along_axis(waits, soonest, axis=1))
            one[first : first + tokens_at_once] = np.take_along_axis(soonest, order, axis=1)
    ids.flags.writeable = False
    return ids

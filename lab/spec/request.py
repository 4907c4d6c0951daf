"""All that a sweep is asked to do."""

from dataclasses import dataclass, field

from lab.quants.weights import Weights
from lab.spec.problem import Problem
from lab.spec.variant import Peer, Side, Variant

CACHE_MODES = ("warm", "cold")


@dataclass(frozen=True)
class Request:
    """Every side is measured at every problem, in every cache mode."""

    problems: tuple[Problem, ...]
    sides: tuple[Side, ...]
    caches: tuple[str, ...] = ("warm",)
    weights: Weights | None = field(default=None, compare=False)  # A for every problem, in place of random blocks
    fingerprint: str | None = None  # the name and hash of those weights
    refine: bool = False
    along: str | None = None  # the axis to refine; None is the one that varies
    compile_rounds: int = 0  # how often to time glslc on purpose
    build_rounds: int = 0  # and the driver's compiler
    ids: tuple[tuple[int, ...], ...] | None = None  # the user's own routing, a token at a time
    left_out: frozenset[tuple[int, Problem]] = frozenset()  # a side's index, and a problem that it lacks

    @property
    def variants(self) -> list[Variant]:
        return [side for side in self.sides if isinstance(side, Variant)]

    @property
    def peers(self) -> list[Peer]:
        return [side for side in self.sides if isinstance(side, Peer)]

    def __len__(self) -> int:
        return (len(self.problems) * len(self.sides) - len(self.left_out)) * len(self.caches)

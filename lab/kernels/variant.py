"""How to multiply: the optimizations, declared once, and a named choice of them."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lab.errors import InputError, one_of

TILED_PATHS = ("coopmat2", "coopmat", "scalar")
ACCUMULATORS = ("f32", "f16")


@dataclass(frozen=True)
class Optimization:
    name: str
    pull_request: int  # of ggml-org/llama.cpp
    summary: str
    paths: tuple[str, ...]
    acts_when: str  # for the person who finds that it does nothing
    needs: str | None = None


OPTIMIZATIONS = {
    switch.name: switch
    for switch in (
        Optimization(
            "pair_decode",
            11521,
            "IQ2 and IQ3 decoders in a form whose neighbouring calls share their work",
            TILED_PATHS,
            "the type is one of the five IQ2 and IQ3 types",
        ),
        Optimization(
            "tile_by_n",
            12258,
            "Tile chosen by thresholds on n, not by divisibility",
            TILED_PATHS,
            "the two rules pick different tiles for some n",
        ),
        Optimization(
            "pad_n",
            12273,
            "B's scratch padded to the tile, so edge tiles need no bounds checks",
            TILED_PATHS,
            "some n is not a multiple of the tile's width",
        ),
        Optimization(
            "narrow_tiles",
            12312,
            "The last column of tiles runs at half or quarter width",
            TILED_PATHS,
            "some n fills at most half of its last tile, and that tile can be halved",
            needs="pad_n",
        ),
        Optimization(
            "paired_loads",
            29254,
            "f32 weights loaded two at a time",
            ("matvec",),
            "the type is f32 and k is even",
        ),
    )
}
PRESETS = {"before": frozenset({"tile_by_n"}), "after": frozenset(OPTIMIZATIONS)}
BARE = "bare"  # no switch at all
_NAMED = PRESETS | {BARE: frozenset[str]()}


class Tile(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"


@dataclass(frozen=True)
class Variant:
    label: str
    path: str = "auto"
    optimizations: frozenset[str] = PRESETS["after"]
    accumulate: str = "f32"
    tile: Tile | None = None  # None leaves these two to the planner
    split_k: int | None = None
    fastest: bool = False  # no switches were named, so `auto` need not show their cliffs
    tuning: bool = True  # whether `auto` may then take a winner from the tuning files
    setup: Hashable = None  # every choice of a `fragment` or `matvec` kernel, as its Setup
    ggml: str | None = None  # the build, on that path
    edit: tuple[str, str] | None = None  # a file of shaders/, and the text that stands in for it

    def __post_init__(self) -> None:
        object.__setattr__(self, "accumulate", one_of("accumulator type", self.accumulate, ACCUMULATORS))
        for name in sorted(self.optimizations):
            needs = OPTIMIZATIONS[name].needs
            if needs and needs not in self.optimizations:
                raise InputError(f"variant {self.label!r}: {name} needs {needs}; add +{needs} or -{name}")

    @property
    def open_to_choice(self) -> bool:
        """Whether the cost model and the tuner may pick any kernel."""
        unconstrained = self.accumulate == "f32" and not self.tile and not self.split_k
        return self.path == "auto" and self.fastest and unconstrained

    def has(self, optimization: str) -> bool:
        return optimization in self.optimizations


def parse_optimizations(name: str) -> frozenset[str]:
    """The switches of `bare`, `before`, `after`, or a step such as `before+pad_n` or `after-narrow_tiles`."""
    if not isinstance(name, str):
        raise InputError(f"a variant is a name such as 'before' or 'after-narrow_tiles', not {name!r}")
    preset, *edits = re.split(r"([+-])", name)
    chosen = set(_NAMED[one_of("variant", preset, _NAMED)])
    for sign, edit in zip(edits[::2], edits[1::2], strict=True):
        (chosen.add if sign == "+" else chosen.discard)(one_of("optimization", edit, OPTIMIZATIONS))
    return frozenset(chosen)


def name_optimizations(chosen: Iterable[str], preset: str) -> str:
    """The inverse of `parse_optimizations`, starting from one preset."""
    changed = PRESETS[preset].symmetric_difference(chosen)
    return preset + "".join("+-"[name in PRESETS[preset]] + name for name in OPTIMIZATIONS if name in changed)

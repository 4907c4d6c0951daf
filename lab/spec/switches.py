"""The optimizations that can be turned on and off, and the names of their combinations."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lab.errors import InputError, one_of
from lab.quants.types import WeightType


@dataclass(frozen=True)
class Switch:
    """A path lists the switches that it reads."""

    name: str
    summary: str
    acts_when: str  # for the person who finds that it does nothing
    pull_request: int | None = None  # of ggml-org/llama.cpp
    needs: str | None = None
    suits: Callable[[WeightType], bool] = lambda kind: True


SWITCHES = {
    switch.name: switch
    for switch in (
        Switch(
            "pair_decode",
            "IQ2 and IQ3 decoders in a form whose neighbouring calls share their work",
            "the type is one of the five IQ2 and IQ3 types",
            11521,
            suits=lambda kind: kind.has_pair_decode,
        ),
        Switch(
            "tile_by_n",
            "Tile chosen by thresholds on n, not by divisibility",
            "the two rules pick different tiles for some n",
            12258,
        ),
        Switch(
            "pad_n",
            "B's scratch padded to the tile, so edge tiles need no bounds checks",
            "some n is not a multiple of the tile's width",
            12273,
        ),
        Switch(
            "narrow_tiles",
            "The last column of tiles runs at half or quarter width",
            "some n fills at most half of its last tile, and that tile can be halved",
            12312,
            needs="pad_n",
        ),
        Switch(
            "paired_loads",
            "f32 weights loaded two at a time",
            "the type is f32 and k is even",
            29254,
            suits=lambda kind: kind.name == "f32",
        ),
        Switch(
            "stream_k",
            "Every workgroup takes an equal share of all the tiles' K, and the last on a tile adds up its parts",
            "the path is fragment, with no experts, heads or splits, and B is not quantised",
        ),
    )
}
# Stored results are labelled with these names, so their meaning is fixed. A new switch is in neither.
PRESETS = {
    "before": frozenset({"tile_by_n"}),
    "after": frozenset({"pair_decode", "tile_by_n", "pad_n", "narrow_tiles", "paired_loads"}),
}
BARE = "bare"  # no switch at all
_NAMED = PRESETS | {BARE: frozenset[str]()}


def parse_switches(name: str) -> frozenset[str]:
    """Reads `bare`, `before`, `after`, or a step such as `before+pad_n` or `after-narrow_tiles`."""
    if not isinstance(name, str):
        raise InputError(f"a variant is a name such as 'before' or 'after-narrow_tiles', not {name!r}")
    preset, *edits = re.split(r"([+-])", name)
    if (alone := preset.strip().lower()) in SWITCHES:
        start = "before" if alone in PRESETS["after"] else "after"
        raise InputError(
            f"{alone} is a switch, and a variant starts from before, after or {BARE}; write {start}+{alone}"
        )
    chosen = set(_NAMED[one_of("variant", preset, _NAMED)])
    for sign, edit in zip(edits[::2], edits[1::2], strict=True):
        (chosen.add if sign == "+" else chosen.discard)(one_of("optimization", edit, SWITCHES))
    return frozenset(chosen)


def name_switches(chosen: Iterable[str], preset: str) -> str:
    """This is the inverse of `parse_switches`, starting from one preset."""
    changed = PRESETS[preset].symmetric_difference(chosen)
    return preset + "".join(("-" if name in PRESETS[preset] else "+") + name for name in SWITCHES if name in changed)

"""Races `auto` with B in q8_1 against its default and ggml, and replaces those files in data/recorded."""

from collections.abc import Sequence

from benchmarks import race
from lab.quants.types import weight_type
from lab.spec import AUTO, Q8_1, Peer, Problem, Request
from lab.tools.requests import make_variant

QUANTISED = tuple(type for type in race.COMMON_TYPES if weight_type(type).quantised)


def main() -> None:
    race.record_race(race.parser_of_a_race(__doc__, requests, ["vulkan"]).parse_args(), requests)


def requests(peers: Sequence[Peer]) -> dict[str, Request]:
    sides = (*peers, make_variant(AUTO, None, "f32", None), make_variant(AUTO, None, "f32", None, activations=Q8_1))
    grid = (Problem(type, race.M, n, race.K) for type in QUANTISED for n in race.GRID)
    small = (Problem(type, m, n, k) for type, m, k in race.SMALL_SHAPES for n in race.SMALL_N)
    return {"integers": Request(tuple(grid), sides), "integers-small": Request(tuple(small), sides)}


if __name__ == "__main__":
    main()

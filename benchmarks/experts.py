"""Races `auto` against ggml with experts and heads, and replaces those files in data/recorded."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.race import parser_of_a_race, record_race
from lab.quants.models import MICRO_BATCH
from lab.spec import AUTO, Chooser, Experts, Heads, Peer, Problem, Request, Variant
from lab.spec.stacks import SKEWED, UNIFORM
from lab.store.results import UNTUNED
from lab.tools.prompts import CACHE, make_prompts

# The first matmul of Qwen3-30B-A3B's experts, of gpt-oss-20b's and of Mixtral's: type, m, k, experts, and those used.
SHAPES = (("q4_K", 768, 2048, 128, 8), ("mxfp4", 2880, 2880, 32, 4), ("q4_0", 14336, 4096, 8, 2))
GRID = (1, 8, 32, 128, 512, 2048)
# The cost model has seen none of these.
OTHER_SHAPES = (("q6_K", 2048, 768, 128, 8), ("q4_K", 1536, 4096, 160, 6), ("q4_0", 512, 2048, 256, 10))
OTHER_N = (3, 50, 700)
HEAD_SHAPES, HEADS, HEADS_N = ((4096, 128), (128, 4096)), Heads(8, 4), (1, 8, 512)
MODEL, PROMPTS = "qwen3-30b-a3b", "8,9,32,128,512"


def main() -> None:
    record_race(parser_of_a_race(__doc__, requests, ["vulkan"]).parse_args(), requests)


def requests(peers: Sequence[Peer]) -> dict[str, Request]:
    """Gives each under the name of the file that it goes into."""
    tuned, untuned = Variant(AUTO, chooser=Chooser.TUNING), Variant(AUTO, chooser=Chooser.COST_MODEL)
    both = (*peers, tuned, replace(untuned, label=UNTUNED))
    heads = tuple(Problem("f16", m, n, k, heads=HEADS) for m, k in HEAD_SHAPES for n in HEADS_N)
    return {
        "experts": Request(_problems(SHAPES, GRID), both),
        "experts-skewed": Request(_problems(SHAPES, GRID, SKEWED), (*peers, untuned)),
        "heads": Request(heads, both),
        MODEL: Request(tuple(make_prompts(MODEL, PROMPTS, MICRO_BATCH, 1).problems()), (*peers, tuned), (CACHE,)),
        "experts-other-shapes": Request(_problems(OTHER_SHAPES, OTHER_N), (*peers, untuned)),
    }


def _problems(
    shapes: Sequence[tuple[str, int, int, int, int]], sizes: Sequence[int], routing: str = UNIFORM
) -> tuple[Problem, ...]:
    return tuple(
        Problem(type, m, n, k, experts=Experts(count, used, routing))
        for type, m, k, count, used in shapes
        for n in sizes
    )


if __name__ == "__main__":
    main()

"""The cases at the edges with experts and heads."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.kernels.path import EDGE_K, M_ODD, Path, ks_with_tails
from lab.kernels.planner import make_plan
from lab.quants.types import weight_type
from lab.spec import PRESETS, DeviceFacts, Experts, Heads, Problem, Variant, round_up
from lab.spec.stacks import SKEWED
from lab.tools.check.running import Case, paths_and_types

_M_WHOLE = 144  # with it, every matrix of any type starts on a multiple of 16 bytes
_MANY_TOKENS, _SHORT_K = 150, 67


def stack_cases(types: Sequence[str], paths: Sequence[str | Path], facts: DeviceFacts) -> list[Case]:
    cases = []
    for path, type in paths_and_types(paths, types, facts):
        for variant, problem in _edges(path, type, facts):
            with contextlib.suppress(UnsupportedError):  # such as a layout of A that this path lacks
                cases.append(Case(variant, make_plan(problem, variant, facts)))
    return cases


def _edges(path: Path, type: str, facts: DeviceFacts) -> Iterator[tuple[Variant, Problem]]:
    n, k = path.max_n or _MANY_TOKENS, ks_with_tails(type)[-1]
    crowded = Problem(type, _M_WHOLE, n, k, experts=Experts(6, 2, SKEWED, separate_b=True, ids_stride=6))
    mostly_empty = Problem(type, M_ODD, 3, EDGE_K, experts=Experts(40, 3))
    of_attention = Problem(
        type, _M_WHOLE, min(n, 45), round_up(_SHORT_K, weight_type(type).block_size), heads=Heads(3, 2, True)
    )
    of_two_tokens = Problem(type, M_ODD, 2, EDGE_K, heads=Heads(2, 4))
    for problem in (crowded, mostly_empty, of_attention, of_two_tokens):
        labels = PRESETS if path.follows_presets else ["after"]
        yield from ((path.variant(label), problem) for label in labels)
    # The planner takes a small kernel for a small problem.
    for problem in (crowded, of_attention):
        config = path.configs(replace(problem, m=4096, n=path.max_n or 4096), facts)[0]
        yield replace(path.variant("after"), label="for many tokens", config=config.with_splits(2)), problem

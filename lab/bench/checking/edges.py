"""Cases for every path, type and switch, at the shapes where a tiled kernel can go wrong."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

from lab.bench.checking.judging import Case
from lab.errors import UnsupportedError
from lab.gpu.facts import DeviceFacts
from lab.kernels import choices, fragment, matvec
from lab.kernels.planner import make_plan, require_path
from lab.kernels.problem import Problem
from lab.kernels.variant import OPTIMIZATIONS, PRESETS, Variant, parse_optimizations
from lab.quants.types import weight_type

_K = 768
# Each has a whole tile and a ragged one. Rows of D are aligned in the first and not in the second.
_M_ALIGNED, _M_ODD = 164, 139
_EDGES_OF_N = (1, 8, 9, 127, 128, 129, 255, 256, 257)
_OTHER_N = (40, 160, 190, 330, 400)  # half and quarter tiles, filled and not, and the widest tile


def edge_cases(types: Sequence[str], paths: Sequence[str], facts: DeviceFacts) -> list[Case]:
    return [case for path, type in itertools.product(paths, types) for case in _cases(type, path, facts)]


def _cases(type: str, path: str, facts: DeviceFacts) -> Iterator[Case]:
    if path == "fragment":
        yield from _fragment_cases(type, facts)
        return
    tiled = path != "matvec"
    edges = [n for n in _EDGES_OF_N if tiled or n <= matvec.MAX_N]
    problems = [Problem(type, m, n, _K) for m in (_M_ALIGNED, _M_ODD) for n in edges]
    problems += [Problem(type, _M_ALIGNED, n, _K) for n in _OTHER_N if tiled]
    problems += [Problem(type, _M_ODD, edges[-1], k) for k in _ks_with_tails(type)]
    for label, optimizations in PRESETS.items():
        variant = Variant(label, path, optimizations)
        yield from (Case(variant, make_plan(problem, variant, facts)) for problem in problems)
        if tiled:
            split = dataclasses.replace(variant, label=f"{label}, K split", split_k=2)
            yield from (Case(split, make_plan(problem, split, facts)) for problem in problems[-2:])
    for label in _one_switch_at_a_time(path):
        variant = Variant(label, path, parse_optimizations(label))
        yield from (Case(variant, make_plan(problem, variant, facts)) for problem in problems[-2:])
    if not tiled:
        yield from _other_matvec_cases(type, facts)
    else:
        halves = Variant("after, f16 sums", path, accumulate="f16")
        try:
            yield Case(halves, make_plan(Problem(type, _M_ALIGNED, edges[-1], _K), halves, facts))
        except UnsupportedError:
            return  # f16 sums are an extra that a device may lack


def _one_switch_at_a_time(path: str) -> Iterator[str]:
    """Each differs from `before` in one switch of this path, and whatever that needs."""
    for switch in OPTIMIZATIONS.values():
        if path in switch.paths:
            sign = "-" if switch.name in PRESETS["before"] else "+"
            yield "before" + f"+{switch.needs}" * bool(switch.needs) + sign + switch.name


def _ks_with_tails(type: str) -> list[int]:
    """A tail of K, as short as the type allows."""
    block = weight_type(type).block_size
    return [_K + tail for tail in ([block, 64 + block] if block < 256 else [256])]


def _fragment_cases(type: str, facts: DeviceFacts) -> Iterator[Case]:
    """The planner's choice for a small problem is a small tile, so each mechanism also gets a setup of its own."""
    require_path("fragment", facts)
    whole, ragged = Problem(type, _M_ALIGNED, 9, _K), Problem(type, _M_ODD, 137, _ks_with_tails(type)[-1])
    planned = Variant("planned", "fragment")
    first = make_plan(whole, planned, facts)
    yield Case(planned, first)
    # Pipelines build slowly under validation, so these are on that same one.
    same = dataclasses.replace(planned, setup=first.setup)
    yield from (Case(same, make_plan(dataclasses.replace(whole, n=n), same, facts)) for n in _EDGES_OF_N)

    narrow = fragment.matrix_widths(facts)[-1]
    usual = functools.partial(choices.usual_setup, ragged, facts, subgroups=4, splits=2)
    widest = max(choices.fragment_setups(Problem(type, 4096, 4 * 136, 4096), facts), key=lambda s: s.tile_shape[::-1])
    setups = {
        "converts B": usual(matrices_m=1, width=narrow, converts_b=True, halves_a=type == "f32"),
        "widest": dataclasses.replace(widest, splits=2, halves_a=False, b_ahead=1),
    }
    for label, setup in setups.items():
        variant = Variant(label, "fragment", setup=setup)
        yield Case(variant, make_plan(ragged, variant, facts))


def _other_matvec_cases(type: str, facts: DeviceFacts) -> Iterator[Case]:
    """matvec_spans.comp, whether or not the planner would take it here."""
    for n, ahead in ((1, 1), (2, 0)):
        problem = Problem(type, _M_ODD, n, _ks_with_tails(type)[-1])
        setup = matvec.Setup(spans=True, threads=2 * matvec.slice_threads(facts), rows=2, ahead=ahead)
        if not matvec.why_invalid(problem, setup, facts):
            variant = Variant("in spans", "matvec", setup=setup)
            yield Case(variant, make_plan(problem, variant, facts))

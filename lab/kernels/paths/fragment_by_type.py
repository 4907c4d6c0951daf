"""The settings of `fragment` that were measured to suit one type and not another, for 8 subgroups of two matrices."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from lab.kernels.passes import SPAN
from lab.kernels.paths.fragment_config import FragmentConfig, double_buffered, phased, with_a_tail
from lab.kernels.paths.fragment_decoders import realigned, with_whole_quarters
from lab.kernels.paths.fragment_limits import why_invalid
from lab.kernels.paths.fragment_teams import teamed
from lab.spec import DeviceFacts, Problem

# What NVIDIA's compiler makes of a setting differs from type to type. These gained 2 to 15% on an H100 or H200,
# at such of the widths as were tried.
_FOR_TYPES: dict[str, dict[range, dict[str, Any]]] = {
    "q4_K": {
        range(16, 33): {"load_ahead": 12},
        range(48, 97, 16): {"b_ahead": 2},
        range(40, 97, 16): {"b_ahead": 4},
        range(96, 137): {"steered": True},
        range(104, 105): {"load_ahead": 8, "b_ahead": 4},
        range(136, 137): {"b_ahead": 2, "matrix_n": 16, "tail": 8},
    },
    "q6_K": {range(32, 33): {"matrix_n": 8, "b_ahead": 2}, range(128, 129): {"b_ahead": 1}},
    "f16": {range(128, 129): {"steered": True}, range(136, 137): {"load_ahead": 2, "b_ahead": 2}},
}
# By type, subgroups and matrices along m. Unless they are phased, these widths gain nothing or spill.
_NOT_REALIGNED: dict[tuple[str, int, int], Container[int]] = {
    ("q8_0", 8, 1): range(8, 137, 8),
    ("q8_0", 4, 2): (8, 16),
    ("q6_K", 8, 2): (8, 16, 72, 80, 88),
    ("q6_K", 4, 2): (72,),
}
_FOR_REALIGNED: dict[str, dict[range, dict[str, Any]]] = {
    "q6_K": {range(96, 129): {"load_ahead": 4, "b_ahead": 3}, range(96, 97): {"depth": 64}},
    "q8_0": {range(128, 129): {"load_ahead": 4, "b_ahead": 1}},
}
# With B converted in the matmul, these widths gain by it under NVIDIA's compiler. q6_K and q2_K lose.
_DOUBLE_BUFFERED = {"q4_K": range(16, 73, 8), "q5_K": (24, 32, 40, 48), "q4_0": (24, 32, 40, 48)}
# These gain more in whole quarters. The rest of q4_K's have no registers for them.
_IN_WHOLE_QUARTERS = {"q4_K": (16, 24, 32, 48, 56, 64), "q4_0": range(16, 73, 8)}
# These gain by phasing, and have no registers for double buffering. Each says whether it converts B itself.
_PHASED = {
    ("q8_0", True): range(24, 81, 8),
    ("q6_K", True): range(24, 73, 8),
    ("q6_K", False): range(48, 65, 8),
    ("q5_K", True): range(56, 81, 8),
    ("iq2_xxs", True): range(48, 73, 8),
    ("q4_K", True): (80,),
    ("q4_0", True): (80,),
}
# On an H100, these widths spill more in a team, and lose up to 25%. Every type was built at every width from 16.
_SPILL_IN_A_TEAM = {"f32": (80,), "f16": (88, 96, 136), "q8_0": (80,), "q5_K": (80,), "q6_K": (88,)}
_WIDENED = {("f16", width): 128 for width in (104, 112, 120)}  # on an H100, that is 4 to 22% quicker than they are
_OUTDONE_WHEN_NARROW = "q8_0", "q5_K"
# With so few tokens, lighter types wait for decoding and not for memory, and `matvec` is quicker for heavier ones.
_FEWEST_TOKENS, _SPAN_BYTES_SWEPT_WITH_THE_FEWEST = 2, range(80, 2 * SPAN)
_SWEPT_IN_TWO_MATRICES = "q8_0", "f16"  # even where K is split
_WORTH_MORE_COLUMNS = 64  # a steered tile that is this wide can beat wider ones at any n
_WIDEST_WITHOUT_A_TAIL = 32  # and so with the registers for a second set of sums, which units need


def is_outdone(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> bool:
    """The cost model rates some types' narrow tiles too well in this shape. Smaller workgroups were quicker."""
    is_narrow = config.shape in ((8, 2, 8), (16, 2, 8))
    return facts.nvidia and problem.type in _OUTDONE_WHEN_NARROW and is_narrow and not problem.stack


def widened_if_it_gains(problem: Problem, width: int, facts: DeviceFacts) -> int:
    return _WIDENED.get((problem.type, width), width) if facts.nvidia and not problem.stack else width


def is_worth_sweeping(problem: Problem, config: FragmentConfig) -> bool:
    """Says where a swept kernel was seen to gain on an H100. It does most where A comes from memory."""
    if problem.n <= _FEWEST_TOKENS:
        return problem.weight_type.bytes_of(SPAN) in _SPAN_BYTES_SWEPT_WITH_THE_FEWEST
    if problem.n <= config.matrix_n:
        return True
    return problem.type in _SWEPT_IN_TWO_MATRICES or (config.splits == 1 and problem.weight_type.has_whole_quarters)


def sweeping_outdoes_slices(problem: Problem) -> bool:
    """The cost model rates a sliced kernel by a warm cache, and too well where the two are close."""
    return problem.n <= 2 * _FEWEST_TOKENS and problem.type != "q6_K"


def teamed_if_it_gains(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    """On an H100, a team was quicker than the same splits with a pass in over 95% of the trials."""
    spills = config.matrices_m > 1 and config.width in _SPILL_IN_A_TEAM.get(
        "f16" if config.halves_a else problem.type, ()
    )
    return teamed(problem, config, facts) if facts.nvidia and not spills else config


def with_its_decoder(problem: Problem, usual: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    loses = usual.width in _NOT_REALIGNED.get((problem.type, usual.subgroups, usual.matrices_m), ())
    return realigned(problem, usual, facts) if facts.nvidia and not loses else usual


def for_its_type(problem: Problem, usual: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    config = usual
    for widths, changes in (_FOR_REALIGNED if usual.realigned else _FOR_TYPES).get(problem.type, {}).items():
        config = replace(config, **changes) if usual.width in widths else config
    return usual if why_invalid(problem, config, facts) else config


def widest_steered(type: str, facts: DeviceFacts) -> set[int]:
    """Gives the width of the type's widest double-buffered tile, and that of its widest phased one."""
    double = [*_DOUBLE_BUFFERED.get(type, ()), *_IN_WHOLE_QUARTERS.get(type, ())]
    tables = double, _PHASED.get((type, True), ()), _PHASED.get((type, False), ())
    return {max(widths) for widths in tables if widths and facts.nvidia and max(widths) >= _WORTH_MORE_COLUMNS}


def phased_forms(problem: Problem, usual: FragmentConfig, facts: DeviceFacts) -> list[FragmentConfig]:
    """Lists those that were seen to gain."""
    usual = realigned(problem, usual, facts)
    if not facts.nvidia or problem.weight_type.has_realigned != usual.realigned:
        return []
    config = phased(usual if usual.width <= _WIDEST_WITHOUT_A_TAIL else with_a_tail(usual, facts))
    gaining = (converts for converts in (True, False) if usual.width in _PHASED.get((problem.type, converts), ()))
    return [replace(config, converts_b=converts) for converts in gaining]


def double_buffered_form(problem: Problem, converting: FragmentConfig, facts: DeviceFacts) -> FragmentConfig | None:
    """Gives None where that was not seen to gain."""
    is_narrow = converting.width <= _WIDEST_WITHOUT_A_TAIL
    config = double_buffered(converting if is_narrow else with_a_tail(converting, facts))
    if config.width in _IN_WHOLE_QUARTERS.get(problem.type, ()):
        config = with_whole_quarters(problem, config, facts, in_units=is_narrow)
    gains = config.whole_quarters or config.width in _DOUBLE_BUFFERED.get(problem.type, ())
    return config if gains and facts.nvidia else None

"""The dimension along which some problems lie."""

from collections import Counter
from collections.abc import Iterable

from lab.errors import one_of
from lab.spec import Problem, Record

AXES = ("n", "m", "k")
_LEAST_IN_A_LOG = 3  # a log lists many shapes, and two that differ in one size are no sweep


def longest_curve(problems: Iterable[Problem], axis: str) -> int:
    """Counts the most problems that differ in nothing else."""
    return max(Counter(problem.without(axis) for problem in set(problems)).values(), default=0)


def varying_axis(problems: Iterable[Problem], least: int = 2) -> str:
    """It is n wherever that varies. Otherwise it is m or k, whichever has more values, if it has `least`."""
    distinct = set(problems)
    if longest_curve(distinct, "n") > 1:
        return "n"
    lengths = {axis: longest_curve((one for one in distinct if one.size(axis)), axis) for axis in AXES[1:]}
    longest = max(lengths, key=lengths.__getitem__)
    return longest if lengths[longest] >= least else "n"


def axis_of(records: Iterable[Record], asked: object = None) -> str:
    if asked is not None:
        return one_of("axis", asked, AXES)
    records = list(records)
    return varying_axis((r.problem for r in records), _LEAST_IN_A_LOG if any(r.log for r in records) else 2)

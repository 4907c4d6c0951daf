"""Counts and lists, as a sentence has them."""

import itertools
from collections.abc import Iterable, Sequence

_MOST_LISTED = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """Gives "line 3", or "lines 3, 7 to 9"."""
    ordered = sorted(set(numbers))
    runs = [[number for _, number in run] for _, run in itertools.groupby(enumerate(ordered), lambda p: p[1] - p[0])]
    first = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs[:_MOST_LISTED])
    more = sum(map(len, runs[_MOST_LISTED:]))
    return f"{noun}{'s' if ordered[1:] else ''} {first}" + (f" and {more:,} more" if more else "")

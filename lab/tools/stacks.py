"""Turns what a user says about experts and heads into typed values."""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lab.errors import InputError, one_of, whole_number
from lab.files import as_path, file_errors
from lab.spec import Experts, Heads
from lab.spec.routing import Ids, name_of
from lab.spec.stacks import SEPARATE, SHARED, SKEWED, UNIFORM

_EXPERTS = re.compile(r"(\d{1,12})\s*/\s*(\d{1,12})")
_HEADS = re.compile(r"(\d{1,12})\s*[x×]\s*(\d{1,12})(p?)")
_NONE = "none"  # as None, for the command line


class Stacks(NamedTuple):
    forms: list[Experts | Heads | None]  # None is a plain matrix
    ids: Ids | None


def parse_stacks(experts: Any = None, routing: Any = None, b_rows: Any = None, heads: Any = None) -> Stacks:
    """Each argument is one value or several, or None where it was not given."""
    pairs = _each(experts)
    if not any(pairs) and (routing is not None or b_rows is not None):
        named = "routing" if routing is not None else "b_rows"
        raise InputError(f"{named} belongs to experts; add experts=(128, 8) or --experts 128/8, or leave it out")
    laws, given = _routings(routing)
    separate = [one_of("b_rows", name, (SHARED, SEPARATE)) == SEPARATE for name in _words(b_rows or SHARED)]
    forms: list[Experts | Heads | None] = []
    ids = None
    for pair in pairs:
        if pair is None:
            forms.append(None)
            continue
        count, used = _numbers("experts", pair, _EXPERTS, "all and used, as in (128, 8) or 128/8")
        Experts(count, used).require_sound()
        ids = None if given is None else as_ids(given, count, used)
        names = laws if ids is None else [*laws, name_of(ids)]
        forms += [Experts(count, used, name, apart) for name in names for apart in separate]
    forms += [None if one is None else _heads(one) for one in _each(heads)]
    return Stacks(list(dict.fromkeys(forms)) or [None], ids)


def as_ids(given: Any, count: int, used: int | None = None) -> Ids:
    try:
        ids = np.asarray(given)
    except ValueError:
        raise InputError("the ids must be an n × U array, but their rows differ in length") from None
    if ids.ndim != 2 or not ids.size or ids.shape[1] != (used or ids.shape[1]):
        raise InputError(f"the ids must be n × {used or 'U'}, with a row for each token; they have shape {ids.shape}")
    if ids.dtype.kind not in "iu":
        raise InputError(f"the ids must be whole numbers, not {ids.dtype}")
    Experts(count, ids.shape[1]).require_sound()
    if (beyond := np.argwhere((ids < 0) | (ids >= count))).size:
        token, place = beyond[0]
        raise InputError(f"token {token} names expert {ids[token, place]}, and the experts are 0 to {count - 1}")
    return np.ascontiguousarray(ids, np.int32)


def _routings(routing: Any) -> tuple[list[str], Any]:
    """Gives the laws that are named, and the user's own ids."""
    if routing is None:
        return [UNIFORM], None
    if not _is_text(routing):
        return [], routing
    words = _words(routing)
    if len(files := [word for word in words if word.strip().lower().endswith(".npy")]) > 1:
        raise InputError("a sweep takes one file of ids; run another for the second")
    laws = [one_of("routing", word, (UNIFORM, SKEWED)) for word in words if word not in files]
    return laws, _read_ids(files[0].strip()) if files else None


def _read_ids(name: str) -> Any:
    with file_errors("read", path := as_path(name)), path.open("rb") as file:
        try:
            return np.lib.format.read_array(file)
        except (ValueError, EOFError):
            raise InputError(f"{path} is not a whole array of numbers; write it with numpy.save") from None


def _is_text(value: Any) -> bool:
    is_a_list = isinstance(value, list | tuple) and bool(value)
    return isinstance(value, str | os.PathLike) or (is_a_list and all(isinstance(one, str) for one in value))


def _words(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split(",")
    return list(value) if isinstance(value, Iterable) else [str(value)]


def _each(value: Any) -> list[Any]:
    """A pair of numbers is one value."""
    values = [] if value is None else _words(value)
    if values and not any(one is None or isinstance(one, Iterable) for one in values):
        return [values]
    return [None if isinstance(one, str) and one.strip().lower() == _NONE else one for one in values]


def _heads(value: Any) -> Heads:
    count, shared_by = _numbers("heads", value, _HEADS, "A's matrices and B's for each, as in (8, 4), 8x4 or 8x4p")
    return Heads(count, shared_by, permuted=isinstance(value, str) and value.strip().lower().endswith("p"))


def _numbers(what: str, value: Any, written: re.Pattern[str], form: str) -> tuple[int, int]:
    numbers = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else []
    if isinstance(value, str) and (match := written.fullmatch(value.strip().lower())):
        numbers = [int(match[1]), int(match[2])]
    if len(numbers) != 2:
        raise InputError(f"{what} takes two numbers: {form}; not {value!r}")
    return whole_number(what, numbers[0]), whole_number(what, numbers[1])

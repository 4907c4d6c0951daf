"""Everything that a user can cause. Each message is one line that names the cause and the remedy."""

import difflib
import numbers
import operator
import reprlib
from collections.abc import Collection
from typing import Any

_LARGEST = 2**100  # of any number that a user gives
_LONGEST_NAME = 100


class LabError(Exception):
    """This is the base of every error that the lab raises on purpose."""


class InputError(LabError, ValueError):
    """An argument is not valid on any device."""


class UnsupportedError(LabError):
    """The request is valid, but this device or path cannot carry it out."""


class SetupError(LabError):
    """The Vulkan loader, a driver, the compiler or the validation layer is missing."""


class CompileError(LabError):
    """A shader did not compile."""


class DeviceError(LabError):
    """The driver failed: out of memory, a lost device, or another fault."""


class OutOfMemoryError(DeviceError):
    """Says nothing about the driver: the same work may succeed later."""


class WrongResultError(LabError):
    """A kernel's output is not the product."""


class FileError(LabError):
    """A file cannot be read or written, or writing it would lose data."""


class LabWarning(UserWarning):
    """Something that affects how far a result can be trusted."""


def shown(value: object) -> str:
    """Gives a user's value as a message quotes it, which is briefly."""
    if isinstance(value, int) and abs(value) > _LARGEST:  # Python refuses to write the longest out
        return f"a number of about {round(value.bit_length() * 0.30103):,} digits"
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = _LONGEST_NAME
    return brief.repr(value)


def one_of(what: str, name: object, known: Collection[str]) -> str:
    """Gives the known spelling of `name`, in any letter case."""
    spellings = {choice.lower(): choice for choice in known}
    lowered = name.strip().lower() if isinstance(name, str) else ""
    if lowered in spellings:
        return spellings[lowered]
    nearest = difflib.get_close_matches(lowered[:_LONGEST_NAME], spellings, n=1)
    hint = f" (did you mean {spellings[nearest[0]]}?)" if nearest else ""
    raise InputError(f"unknown {what} {shown(name)}{hint}; choose from {', '.join(known)}")


def whole_number(what: str, value: Any, least: int = 1) -> int:
    """Gives `value` as a plain int, numpy's integers included."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "ndim", 0) != 0:
        raise InputError(f"{what} must be a whole number, not {shown(value)}")
    if (value := operator.index(value)) < least:
        raise InputError(f"{what} must be at least {least}, not {shown(value)}")
    if value > _LARGEST:
        raise InputError(f"{what} is far too large: it is {shown(value)}")
    return int(value)


def seconds(what: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value <= 0 or not value < _LARGEST:
        raise InputError(f"{what} must be a number of seconds above 0, and not {shown(value)}")
    return float(value)


def yes_or_no(what: str, value: Any) -> bool:
    """Text such as "no" would count as yes."""
    if getattr(value, "ndim", 0) or value not in (True, False, None):
        raise InputError(f"{what} must be True or False, not {shown(value)}")
    return bool(value)

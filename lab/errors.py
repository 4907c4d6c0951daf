"""Everything that a user can cause. Each message is one line that names the cause and the remedy."""

import difflib
import operator
from collections.abc import Collection
from typing import Any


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


def one_of(what: str, name: object, known: Collection[str]) -> str:
    """Gives the known spelling of `name`, in any letter case."""
    spellings = {choice.lower(): choice for choice in known}
    lowered = name.strip().lower() if isinstance(name, str) else ""
    if lowered in spellings:
        return spellings[lowered]
    nearest = difflib.get_close_matches(lowered, spellings, n=1)
    hint = f" (did you mean {spellings[nearest[0]]}?)" if nearest else ""
    raise InputError(f"unknown {what} {name!r}{hint}; choose from {', '.join(known)}")


def whole_number(what: str, value: Any, least: int = 1) -> int:
    """Gives `value` as a plain int, numpy's integers included."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "ndim", 0) != 0:
        raise InputError(f"{what} must be a whole number, not {value!r}")
    if value < least:
        raise InputError(f"{what} must be at least {least}, not {value}")
    return operator.index(value)

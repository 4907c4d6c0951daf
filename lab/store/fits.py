"""A device's own rates for the cost model: one JSON object beside its tuning file. docs/tuning.md has the format."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from lab.errors import LabWarning
from lab.files import decode_text, file_errors, write_atomically
from lab.spec import DeviceFacts
from lab.spec.device import Rate
from lab.store.tuning import own_file
from lab.version import __version__


@dataclass(frozen=True, kw_only=True)
class Fit:
    format: Literal[1]
    device: str
    driver: str
    rates: dict[str, Rate]
    timings: int
    date: str
    lab_version: str = __version__


def fit_file(facts: DeviceFacts) -> Path:
    return own_file(facts).with_suffix(".fit.json")


def read_fit(file: Path) -> Fit | None:
    try:
        return msgspec.json.decode(decode_text(file.read_bytes()), type=Fit)
    except (ValueError, RecursionError):
        remedy = "upgrade the lab, or run `matmul-lab fit` again"
        warnings.warn(f"{file} is damaged or from a newer lab, and is ignored; {remedy}", LabWarning, stacklevel=2)
        return None


def save_fit(file: Path, fit: Fit) -> None:
    with file_errors("write", file):
        write_atomically(file, msgspec.json.format(msgspec.json.encode(fit)) + b"\n")

"""Keeps a build with a bundle from passing for one whose bundle ran. runner/ggml/lab_ggml.h has the other side."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab.errors import LabWarning
from lab.plurals import listed
from lab.spec import DeviceFacts, Peer, Problem
from lab.store.bundles import read_bundle

REQUIRED = {"GGML_VK_LAB_REQUIRE": "1"}  # or a refused bundle would be timed as ggml's own kernels
REPORTING = {"GGML_VK_LAB_REPORT": "1"}
ONE_AT_A_TIME = {"GGML_VK_LAB_DISABLE_GROUPS": "1"}  # a sample repeats one matmul, and two would share their barriers

_TALLY = re.compile(r"matmul-lab: took (\d+) of (\d+) matmuls")


class Tally(NamedTuple):
    taken: int
    offered: int


def tally_in(lines: Iterable[str]) -> Tally | None:
    """A program reports once for each backend that it frees. A build with no bundle gives None."""
    found = [match for line in lines if (match := _TALLY.search(line))]
    return Tally(*(sum(int(match[part]) for match in found) for part in (1, 2))) if found else None


def require_its_device(peer: Peer, facts: DeviceFacts) -> None:
    if peer.kernels:
        read_bundle(Path(peer.kernels)).require_for(facts)


def warn_of_what_it_lacks(peer: Peer, problems: Iterable[Problem]) -> None:
    if peer.kernels and (lacking := read_bundle(Path(peer.kernels)).lacks(dict.fromkeys(problems))):
        cases = listed(list(map(str, lacking)), 3)
        warnings.warn(f"the bundle lacks {cases}, so {peer.label} runs ggml's own there", LabWarning, stacklevel=2)

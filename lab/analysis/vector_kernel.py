"""Where ggml's Vulkan leaves its vector kernel for its matrix kernel.

It has no plan to read, so the limits are facts from its source. Its CUDA is left out: there they depend on the card
and the type.
"""

import re
from typing import NamedTuple

from lab.logs.timing import PERF_LOGGER
from lab.spec import Record

_USUAL, _WITH_COOPMAT2 = 8, 4  # tokens; the second holds in llama.cpp 1.0.0, and did not in build 9222
_OTHER_VENDORS = re.compile("radeon|amd|intel|llvmpipe|apple|adreno|mali", re.IGNORECASE)


class Limit(NamedTuple):
    tokens: int
    certain: bool


def limit_passed(left: Record, right: Record) -> Limit | None:
    """A batched matmul has other limits, and a wide gap has other causes too."""
    if left.problem.op or left.problem.heads or left.problem.test not in ("", "pp#") or not (limit := _limit_of(left)):
        return None
    if not left.problem.n <= limit.tokens < right.problem.n:
        return None
    if right.problem.n <= 2 * limit.tokens:
        return limit
    # With experts, this step dwarfs any other.
    return Limit(limit.tokens, False) if left.problem.experts and right.problem.n <= 4 * limit.tokens else None


def _limit_of(record: Record) -> Limit | None:
    if record.log:
        backend = "vulkan" if record.tool == PERF_LOGGER else record.log.stated.get("backend", "").lower()
        if backend and "vulkan" not in backend:
            return None
        return Limit(_USUAL, bool(backend and _OTHER_VENDORS.search(record.device.name)))
    if not record.peer or record.peer.backend != "vulkan":
        return None
    is_recent = bool(re.match("[1-9]", record.peer.version or ""))
    if record.problem.experts:  # for which older builds have a vector kernel at one token only
        return Limit(_USUAL, is_recent)
    if "cooperativeMatrixWorkgroupScope" not in record.device.features:
        return Limit(_USUAL, True)
    return Limit(_WITH_COOPMAT2, True) if is_recent else Limit(_USUAL, False)

"""How a command speaks, apart from its data."""

import sys

from lab.gpu.facts import DeviceFacts
from lab.kernels.planner import PATHS, available_paths, why_unavailable

WRONG_RESULT = TOO_SLOW = 1  # exit statuses


def say(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)


def device_lines(facts: DeviceFacts, default: bool = False) -> list[str]:
    cores = f"{facts.cores} cores, " if facts.cores else ""
    shapes = dict.fromkeys(f"{shape.m}×{shape.n}×{shape.k}" for shape in facts.subgroup_matrices)
    details = [
        f"driver {facts.driver}, Vulkan {facts.api_version}",
        f"{cores}{facts.memory_bytes / 2**30:.1f} GiB, subgroups of {facts.subgroup_size}",
        f"{facts.shared_bytes // 1024} KiB of shared memory, matrices: {', '.join(shapes) or 'none'}",
        f"paths: {', '.join(available_paths(facts)) or 'none'}",
        *(f"no {path}: {reason}" for path in PATHS if (reason := why_unavailable(path, facts))),
        *["no timing: it has no timestamps"] * (not facts.timestamp_bits),
    ]
    return [f"{facts.index}: {facts.name} ({facts.kind}{', default' * default})", *(f"   {line}" for line in details)]

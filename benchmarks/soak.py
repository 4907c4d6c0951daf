"""Measures thousands of changing shapes in one process, and prints its host and device memory along the way."""

import argparse
import gc
import random
import resource
import sys
import warnings
from pathlib import Path
from unittest import mock

import lab
from lab import gpu
from lab.api.session import default_session
from lab.gpu.binding import chain, structures, vk
from lab.run import timer

_N = (1, 2, 8, 9, 32, 33, 64, 65, 127, 128, 129, 256, 257, 512)
_LOOKS = 10
_MOST_GROWTH_MIB = 16  # over the last three tenths


# No time is kept, so it takes the fewest samples, and never waits for the card to wake.
@mock.patch.multiple(timer, _BUDGET_S=0, _SOFTWARE_BUDGET_S=0, _MAX_WAKE_S=0)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measurements", type=int, default=2100, help="(%(default)s)")
    wanted, facts = parser.parse_args().measurements, default_session().facts
    warnings.simplefilter("ignore", lab.LabWarning)
    shapes, largest = random.Random(0), 256 if facts.software else 4096
    done, looks = 0, list[tuple[float, float]]()
    print(f"{facts.name} ({facts.driver})\nmeasurements  host MiB  device MiB  pipelines")
    while len(looks) < _LOOKS:
        done += len(
            lab.sweep(
                type="q4_K",
                m=shapes.randint(1, largest),
                k=256 * shapes.randint(1, max(largest // 256, 2)),
                n=_N,
                variant=["before", "after", None],
            )
        )
        if done >= wanted * (len(looks) + 1) / _LOOKS:
            gc.collect()
            # A software device's memory is the host's.
            looks.append((_resident_mib(), 0 if facts.software else _device_mib()))
            pipelines = len(default_session().device.pipelines)
            print(f"{done:12}  {looks[-1][0]:8.0f}  {looks[-1][1]:10.0f}  {pipelines:9}", flush=True)
    growth = [max(mib[-3:]) - max(mib[:-3]) for mib in zip(*looks, strict=True)]
    print(f"growth of the peak over the last three looks: {growth[0]:.0f} MiB of host, {growth[1]:.0f} MiB of device")
    sys.exit(max(growth) > _MOST_GROWTH_MIB)


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _device_mib() -> float:
    """This process's use of the device's own heaps, by VK_EXT_memory_budget."""
    adapter = gpu.current_instance().adapters[default_session().index]
    head, budget = map(structures, ("VkPhysicalDeviceMemoryProperties2", "VkPhysicalDeviceMemoryBudgetPropertiesEXT"))
    vk.lib.vkGetPhysicalDeviceMemoryProperties2(adapter.handle, chain(head, budget))
    heaps = enumerate(head[0].memoryProperties.memoryHeaps[0 : len(adapter.heaps.sizes)])
    used = sum(budget[0].heapUsage[i] for i, heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
    if not used:
        sys.exit("error: this driver does not say how much of its memory is in use")
    return float(used / 2**20)


if __name__ == "__main__":
    main()

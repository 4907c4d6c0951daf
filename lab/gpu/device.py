"""An open device: its memory, its pipelines and its one queue. Every call waits for its work to finish."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab.errors import UnsupportedError
from lab.gpu.adapter import Adapter
from lab.gpu.binding import driver_errors, ffi, structures, vk
from lab.gpu.clock import Clock, Reading
from lab.gpu.instance import Instance
from lab.gpu.memory import Buffer, Region
from lab.gpu.pipelines import Pipelines
from lab.gpu.work import Dispatch, Step, Timestamp

_MAX_TIMESTAMPS = 256  # in one submission
_STAGING_BYTES = 16 * 2**20
_SHADER_ACCESS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT
_COMPUTE, _EVERYTHING = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT


class Device:
    def __init__(self, instance: Instance, adapter: Adapter) -> None:
        self.facts = adapter.facts
        if "bufferDeviceAddress" not in self.facts.features:
            raise UnsupportedError(
                f"{self.facts.name} lacks Vulkan 1.2's bufferDeviceAddress, which every kernel needs; "
                "try a newer driver, or choose another device with LAB_DEVICE"
            )
        self.failed = False  # whoever meets a DeviceError sets this, and the next user gets a device opened afresh
        self._adapter = adapter
        # When the device was last known to be at full clock. Whoever times it keeps this up to date.
        self.awake_at = -math.inf
        self.awake_probe_us = math.inf  # what the timer's probe took then
        self._waited_us = 0.0  # from the last submission to its end
        self.clock = Clock(self.facts, self._run)
        with contextlib.ExitStack() as undo, driver_errors(f"opening {self.facts.name}"):
            self._open(instance, undo)
            self._undo = undo.pop_all()

    def _open(self, instance: Instance, undo: contextlib.ExitStack) -> None:
        adapter, family = self._adapter, self._adapter.queue_family
        self._handle = handle = create_device(adapter)
        undo.callback(vk.vkDestroyDevice, handle, None)
        self._queue = vk.vkGetDeviceQueue(handle, family, 0)
        pool_info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queueFamilyIndex=family
        )
        pool = vk.vkCreateCommandPool(handle, pool_info, None)
        undo.callback(vk.vkDestroyCommandPool, handle, pool, None)
        commands_info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(handle, commands_info)[0]
        query_info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_MAX_TIMESTAMPS)
        self._queries = vk.vkCreateQueryPool(handle, query_info, None)
        undo.callback(vk.vkDestroyQueryPool, handle, self._queries, None)
        self._fence = vk.vkCreateFence(handle, vk.VkFenceCreateInfo(), None)
        undo.callback(vk.vkDestroyFence, handle, self._fence, None)
        self._staging = undo.enter_context(Buffer(adapter, handle, _STAGING_BYTES, on_host=True))
        self.pipelines = Pipelines(instance, adapter, handle)
        undo.callback(self.pipelines.close)

    def close(self) -> None:
        self._undo.close()

    def allocate(self, size: int) -> Buffer:
        return Buffer(self._adapter, self._handle, size)

    def upload(self, buffer: Region, data: NDArray[Any]) -> None:
        content = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        for start in range(0, len(content), _STAGING_BYTES):
            part = content[start : start + _STAGING_BYTES]
            self._staging.mapped[: len(part)] = part.data
            self.copy(self._staging, 0, buffer, start, len(part))

    def download(self, buffer: Region, size: int) -> NDArray[np.uint8]:
        content = np.empty(size, np.uint8)
        for start in range(0, size, _STAGING_BYTES):
            part = content[start : start + _STAGING_BYTES]
            self.copy(buffer, start, self._staging, 0, len(part))
            part.data[:] = self._staging.mapped[: len(part)]
        return content

    def copy(self, source: Region, source_offset: int, target: Region, target_offset: int, size: int) -> None:
        region = ffi.new("VkBufferCopy *", (source.offset + source_offset, target.offset + target_offset, size))
        with self._submission("copying") as commands:
            vk.lib.vkCmdCopyBuffer(commands, source.handle, target.handle, 1, region)

    def fill(self, buffers: Sequence[Region], word: int) -> None:
        with self._submission("filling a buffer") as commands:
            for buffer in buffers:
                vk.lib.vkCmdFillBuffer(commands, buffer.handle, buffer.offset, buffer.size, word)

    def run_by_host_clock(self, steps: Sequence[Step]) -> float:
        """Gives the microseconds from submitting the steps to their end. Recording them is not counted."""
        return self._run(steps, True).host_us

    def run(self, steps: Sequence[Step]) -> list[float]:
        """Gives the microseconds from each timestamp to the next. With a sound clock, all is one submission."""
        if any(isinstance(step, Timestamp) for step in steps):
            return self.clock.intervals_us(steps)
        self._run(steps, False)
        return []

    def _run(self, steps: Sequence[Step], host_times_it: bool) -> Reading:
        # Waking from a wait takes up to half a millisecond, so it polls, as ggml does. A CPU device needs that core.
        poll = host_times_it and not self.facts.software
        stamps = sum(isinstance(step, Timestamp) for step in steps)
        barrier = _barrier(vk.VK_ACCESS_SHADER_WRITE_BIT, _SHADER_ACCESS)
        # Recording calls the library directly: the package's wrappers cost ten times as much.
        lib, null, query = vk.lib, ffi.NULL, itertools.count()
        with self._submission("running a kernel", poll) as commands:
            if stamps:
                lib.vkCmdResetQueryPool(commands, self._queries, 0, stamps)
            for step in steps:
                if isinstance(step, Dispatch):
                    if step.waits:
                        lib.vkCmdPipelineBarrier(commands, _COMPUTE, _COMPUTE, 0, 1, barrier, 0, null, 0, null)
                    self._dispatch(commands, step)
                else:
                    lib.vkCmdWriteTimestamp(commands, _EVERYTHING, self._queries, next(query))
        return Reading(self._ticks(stamps) if stamps else (), self._adapter.timestamp_period_ns(), self._waited_us)

    def _dispatch(self, commands: Any, step: Dispatch) -> None:
        vk.lib.vkCmdBindPipeline(commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, self.pipelines[step.kernel].handle)
        size, data = len(step.push_constants), ffi.from_buffer(step.push_constants)
        vk.lib.vkCmdPushConstants(commands, self.pipelines.layout, vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, size, data)
        vk.lib.vkCmdDispatch(commands, *step.groups, 1)

    def _ticks(self, stamps: int) -> list[int]:
        ticks = ffi.new("uint64_t[]", stamps)
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        with driver_errors("reading timestamps"):
            vk.vkGetQueryPoolResults(self._handle, self._queries, 0, stamps, 8 * stamps, ticks, 8, flags)
        return list(ticks)

    @contextlib.contextmanager
    def _submission(self, doing: str, poll: bool = False) -> Iterator[Any]:
        """Records commands and runs them. Their writes are then visible to the host and to later submissions."""
        commands, null = self._commands, ffi.NULL
        begin, submit = structures("VkCommandBufferBeginInfo"), structures("VkSubmitInfo")
        begin[0].flags = vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        submitted = ffi.new("VkCommandBuffer[]", [commands])
        submit[0].commandBufferCount, submit[0].pCommandBuffers = 1, submitted
        barrier = _barrier(vk.VK_ACCESS_MEMORY_WRITE_BIT, vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT)
        with driver_errors(doing):
            vk.vkResetCommandBuffer(commands, 0)
            vk.vkBeginCommandBuffer(commands, begin)
            yield commands
            readers = _EVERYTHING | vk.VK_PIPELINE_STAGE_HOST_BIT
            vk.lib.vkCmdPipelineBarrier(commands, _EVERYTHING, readers, 0, 1, barrier, 0, null, 0, null)
            vk.vkEndCommandBuffer(commands)
            self._submit(submit, poll)

    def _submit(self, submit: Any, poll: bool) -> None:
        if poll:
            vk.vkResetFences(self._handle, 1, [self._fence])
        started = time.perf_counter()
        try:
            vk.vkQueueSubmit(self._queue, 1, submit, self._fence if poll else None)
            while poll and vk.lib.vkGetFenceStatus(self._handle, self._fence) == vk.VK_NOT_READY:
                pass
            polled = time.perf_counter()
        finally:  # an interrupt must not leave work running on buffers that are about to be freed
            vk.vkQueueWaitIdle(self._queue)
        self._waited_us = ((polled if poll else time.perf_counter()) - started) * 1e6


def create_device(adapter: Adapter) -> Any:
    features = adapter.enabled_features()
    queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=adapter.queue_family, queueCount=1, pQueuePriorities=[1.0])
    info = vk.VkDeviceCreateInfo(
        pNext=features[0], pQueueCreateInfos=[queue], ppEnabledExtensionNames=adapter.extensions or None
    )
    return vk.vkCreateDevice(adapter.handle, info, None)


def _barrier(source_access: int, target_access: int) -> Any:
    barrier = structures("VkMemoryBarrier")
    barrier[0].srcAccessMask, barrier[0].dstAccessMask = source_access, target_access
    return barrier

"""Buffers, each with its own allocation."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lab.errors import OutOfMemoryError
from lab.gpu.adapter import Adapter
from lab.gpu.binding import driver_errors, ffi, vk

_USAGE_DEVICE_ADDRESS, _ALLOCATE_DEVICE_ADDRESS = 0x20000, 0x2  # flags that the `vulkan` package leaves out
_TRANSFER = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_SHADER = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | _USAGE_DEVICE_ADDRESS


@dataclass
class Region:
    """This is a stretch of a buffer."""

    handle: Any
    offset: int
    size: int
    address: int

    def part(self, offset: int, size: int) -> "Region":
        return Region(self.handle, self.offset + offset, size, self.address + offset)


class Buffer(Region, contextlib.AbstractContextManager["Buffer"]):
    """Device-local memory that shaders reach by `address`, or, `on_host`, memory that is `mapped`."""

    def __init__(self, adapter: Adapter, device: Any, size: int, on_host: bool = False) -> None:
        super().__init__(None, 0, size + -size % 4, 0)  # filling works in whole words
        self._device = device
        self._memory: Any = None
        try:
            with driver_errors(f"allocating {size / 2**20:.0f} MiB"):
                self._allocate(adapter, on_host)
        except BaseException:
            self.close()
            raise

    def _allocate(self, adapter: Adapter, on_host: bool) -> None:
        info = vk.VkBufferCreateInfo(size=self.size, usage=_TRANSFER if on_host else _TRANSFER | _SHADER)
        self.handle = vk.vkCreateBuffer(self._device, info, None)
        needs = ffi.new("VkMemoryRequirements *")
        vk.lib.vkGetBufferMemoryRequirements(self._device, self.handle, needs)
        self._memory = self._first_with_room(
            adapter.heaps.types_for(needs.size, on_host, needs.memoryTypeBits), needs.size, on_host
        )
        vk.vkBindBufferMemory(self._device, self.handle, self._memory, 0)
        if on_host:
            self.mapped = memoryview(vk.vkMapMemory(self._device, self._memory, 0, self.size, 0))
        else:
            address_info = vk.VkBufferDeviceAddressInfo(buffer=self.handle)
            self.address = vk.lib.vkGetBufferDeviceAddress(self._device, ffi.addressof(address_info))

    def _first_with_room(self, types: Sequence[int], size: int, on_host: bool) -> Any:
        if not types:
            raise OutOfMemoryError(
                f"out of memory: no heap of the device holds {size / 2**20:.0f} MiB; reduce m, n or k"
            )
        flags = vk.VkMemoryAllocateFlagsInfo(flags=0 if on_host else _ALLOCATE_DEVICE_ADDRESS)
        *better, last = (
            vk.VkMemoryAllocateInfo(pNext=flags, allocationSize=size, memoryTypeIndex=one) for one in types
        )
        for allocation in better:
            with contextlib.suppress(vk.VkErrorOutOfDeviceMemory):
                return vk.vkAllocateMemory(self._device, allocation, None)
        return vk.vkAllocateMemory(self._device, last, None)

    def close(self) -> None:
        if self.handle is not None:
            vk.vkDestroyBuffer(self._device, self.handle, None)
        if self._memory is not None:
            vk.vkFreeMemory(self._device, self._memory, None)
        self.handle = self._memory = None

    def __exit__(self, *exception: object) -> None:
        self.close()

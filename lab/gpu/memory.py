"""Buffers, each with its own allocation."""

import contextlib
from dataclasses import dataclass
from typing import Any

from lab.errors import OutOfMemoryError
from lab.gpu.adapter import Adapter
from lab.gpu.binding import driver_errors, ffi, vk

_USAGE_DEVICE_ADDRESS, _ALLOCATE_DEVICE_ADDRESS = 0x20000, 0x2  # flags that the `vulkan` package leaves out
_TRANSFER = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_SHADER = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | _USAGE_DEVICE_ADDRESS
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
# Reading uncached memory from the host is many times slower.
_HOST_MEMORY_BEST_FIRST = (_MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, _MAPPABLE)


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
        memory_type = _memory_type(adapter.memory, needs, on_host)
        flags = vk.VkMemoryAllocateFlagsInfo(flags=0 if on_host else _ALLOCATE_DEVICE_ADDRESS)
        allocation = vk.VkMemoryAllocateInfo(pNext=flags, allocationSize=needs.size, memoryTypeIndex=memory_type)
        self._memory = vk.vkAllocateMemory(self._device, allocation, None)
        vk.vkBindBufferMemory(self._device, self.handle, self._memory, 0)
        if on_host:
            self.mapped = memoryview(vk.vkMapMemory(self._device, self._memory, 0, self.size, 0))
        else:
            address_info = vk.VkBufferDeviceAddressInfo(buffer=self.handle)
            self.address = vk.lib.vkGetBufferDeviceAddress(self._device, ffi.addressof(address_info))

    def close(self) -> None:
        if self.handle is not None:
            vk.vkDestroyBuffer(self._device, self.handle, None)
        if self._memory is not None:
            vk.vkFreeMemory(self._device, self._memory, None)
        self.handle = self._memory = None

    def __exit__(self, *exception: object) -> None:
        self.close()


def _memory_type(memory: Any, needs: Any, on_host: bool) -> int:
    """The driver lists its fastest types first. Asking a heap for more than its size is not allowed."""
    for wanted in _HOST_MEMORY_BEST_FIRST if on_host else (vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,):
        for index, kind in enumerate(memory.memoryTypes[0 : memory.memoryTypeCount]):
            fits = needs.memoryTypeBits >> index & 1 and needs.size <= memory.memoryHeaps[kind.heapIndex].size
            if fits and kind.propertyFlags & wanted == wanted:
                return index
    raise OutOfMemoryError(f"out of memory: no heap of the device holds {needs.size / 2**20:.0f} MiB; reduce m, n or k")

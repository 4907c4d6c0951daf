"""Builds compute pipelines in threads, through a pipeline cache on disk."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from lab.gpu import cache
from lab.gpu.adapter import Adapter
from lab.gpu.binding import driver_errors, enumerate_structures, extension_function, ffi, structures, text, vk
from lab.gpu.compiler import compiled
from lab.gpu.instance import Instance
from lab.gpu.sources import constants_by_id
from lab.gpu.statistics import without_junk
from lab.gpu.work import PUSH_CONSTANT_BYTES
from lab.spec import Kernel

_MAX_CACHE_BYTES = 2**27  # a tuning run leaves thousands of pipelines that nobody asks for again
_REQUIRE_FULL_SUBGROUPS = 0x2  # a flag that the `vulkan` package leaves out
_KEPT = 256  # pipelines, between runs
_POLL_S = 0.1
_STATISTIC_FIELDS = ("b32", "i64", "u64", "f64")  # by VkPipelineExecutableStatisticFormatKHR


@dataclass(frozen=True)
class BuiltPipeline:
    handle: Any
    hash: str
    statistics: dict[str, float]  # under the driver's own names; empty where it gives none
    spirv_bytes: int
    compile_ms: float
    creation_s: float  # which says little, unless it is known that no cache answered


class Pipelines:
    keeps_its_cache = True  # on disk

    def __init__(self, instance: Instance, adapter: Adapter, device: Any) -> None:
        self._instance, self._adapter, self._device = instance, adapter, device
        self._built: dict[Kernel, BuiltPipeline] = {}
        self._has_statistics = "pipelineExecutableInfo" in adapter.facts.features
        # The validation layer rewrites shaders, so its pipelines are kept apart.
        self._cache_name = f"pipelines/{adapter.cache_id}{'-validated' if instance.validating else ''}"
        push_range = vk.VkPushConstantRange(stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT, size=PUSH_CONSTANT_BYTES)
        layout_info = vk.VkPipelineLayoutCreateInfo(pPushConstantRanges=[push_range])
        self.layout = vk.vkCreatePipelineLayout(device, layout_info, None)
        try:
            self._cache = self._new_cache(cache.load(self._cache_name) or b"")
        except BaseException:
            vk.vkDestroyPipelineLayout(device, self.layout, None)
            raise
        self._unsaved = False

    def __getitem__(self, kernel: Kernel) -> BuiltPipeline:
        if kernel not in self._built:
            self.build([kernel])
        return self._built[kernel]

    def __len__(self) -> int:
        return len(self._built)

    def missing(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        """The others count as used just now."""
        wanted = dict.fromkeys(kernels)
        self._built |= {kernel: self._built.pop(kernel) for kernel in wanted if kernel in self._built}
        return [kernel for kernel in wanted if kernel not in self._built]

    def trim(self, kept: int | None = None) -> None:
        """Destroys those that were used longest ago."""
        while len(self._built) > (_KEPT if kept is None else kept):
            vk.vkDestroyPipeline(self._device, self._built.pop(next(iter(self._built))).handle, None)

    def build(self, kernels: Iterable[Kernel], progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        """`progress` hears how many are done, of how many, and may raise to stop the rest."""
        missing, threads = self.missing(kernels), ThreadPoolExecutor(os.cpu_count())
        try:
            if missing:
                progress(0, len(missing))
            waiting = {threads.submit(self.create, kernel) for kernel in missing}
            while waiting:
                finished, waiting = wait(waiting, _POLL_S, FIRST_COMPLETED)
                for future in finished:
                    future.result()
                progress(len(missing) - len(waiting), len(missing))
        finally:
            threads.shutdown(cancel_futures=True)
            self._save_cache()

    def close(self) -> None:
        self.trim(0)
        vk.vkDestroyPipelineCache(self._device, self._cache, None)
        vk.vkDestroyPipelineLayout(self._device, self.layout, None)

    def cache_data(self) -> bytes:
        size = ffi.new("size_t *")
        if vk.lib.vkGetPipelineCacheData(self._device, self._cache, size, ffi.NULL) == vk.VK_SUCCESS:
            data = ffi.new("char[]", size[0])
            if vk.lib.vkGetPipelineCacheData(self._device, self._cache, size, data) == vk.VK_SUCCESS:
                return bytes(ffi.buffer(data, size[0]))
        return b""

    def merge_cache(self, data: bytes) -> None:
        other = self._new_cache(data)
        vk.lib.vkMergePipelineCaches(self._device, self._cache, 1, ffi.new("VkPipelineCache[]", [other]))
        vk.vkDestroyPipelineCache(self._device, other, None)

    def forget_cache(self) -> None:
        old, self._cache = self._cache, self._new_cache(b"")
        vk.vkDestroyPipelineCache(self._device, old, None)

    def create(self, kernel: Kernel) -> BuiltPipeline:
        """Builds one pipeline, in this thread. The next `build` saves it to disk."""
        self._unsaved = True
        code = compiled(kernel.shader)
        spirv, started = code.spirv, time.perf_counter()
        with driver_errors(f"building {kernel.shader.file}"):
            module_info = vk.VkShaderModuleCreateInfo(codeSize=len(spirv), pCode=spirv)
            module = vk.vkCreateShaderModule(self._device, module_info, None)
            try:
                handle = self._link(module, kernel)
            finally:
                vk.vkDestroyShaderModule(self._device, module, None)
            costs = len(spirv), code.time_ms, time.perf_counter() - started
            try:
                self._built[kernel] = BuiltPipeline(handle, kernel.digest(spirv), self._statistics(handle), *costs)
            except BaseException:
                vk.vkDestroyPipeline(self._device, handle, None)
                raise
        return self._built[kernel]

    def _link(self, module: Any, kernel: Kernel) -> Any:
        constants = constants_by_id(kernel)
        values = ffi.new("uint32_t[]", list(constants.values()))
        entries = ffi.new("VkSpecializationMapEntry[]", [(id, 4 * place, 4) for place, id in enumerate(constants)])
        specialization = ffi.new("VkSpecializationInfo *", (len(values), entries, 4 * len(values), values))
        entry_point = ffi.new("char[]", b"main")
        fixed_size = structures("VkPipelineShaderStageRequiredSubgroupSizeCreateInfo")
        info = structures("VkComputePipelineCreateInfo")
        info[0].layout = self.layout
        if self._has_statistics:
            info[0].flags = vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        stage = info[0].stage
        stage.sType = vk.VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO
        stage.stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        stage.module, stage.pName, stage.pSpecializationInfo = module, entry_point, specialization
        if kernel.subgroup_size:
            stage.flags = _REQUIRE_FULL_SUBGROUPS
            if self._adapter.can_fix_subgroup_size:
                fixed_size[0].requiredSubgroupSize = kernel.subgroup_size
                stage.pNext = fixed_size
        return vk.vkCreateComputePipelines(self._device, self._cache, 1, info, None)[0]

    def _statistics(self, pipeline: Any) -> dict[str, float]:
        if not self._has_statistics:
            return {}
        executable = structures("VkPipelineExecutableInfoKHR")
        executable[0].pipeline = pipeline
        function = extension_function(self._instance.handle, "vkGetPipelineExecutableStatisticsKHR")
        found = enumerate_structures(function, "VkPipelineExecutableStatisticKHR", self._device, executable)
        return without_junk({text(item.name): getattr(item.value, _STATISTIC_FIELDS[item.format]) for item in found})

    def _new_cache(self, data: bytes) -> Any:
        pointer, info = ffi.from_buffer(data), structures("VkPipelineCacheCreateInfo")
        info[0].initialDataSize, info[0].pInitialData = len(data), pointer
        with driver_errors("making a pipeline cache"):
            return vk.vkCreatePipelineCache(self._device, info, None)

    def _save_cache(self) -> None:
        if self._unsaved and self.keeps_its_cache:
            data = self.cache_data()
            if len(data) > _MAX_CACHE_BYTES:
                self.forget_cache()
                data = b""
            cache.store(self._cache_name, data)
            self._unsaved = False

"""Asks a physical device for its facts, and says what to enable when opening it."""

import hashlib
from typing import Any

from lab.gpu.binding import chain, enumerate_structures, extension_function, ffi, structures, text, vk
from lab.gpu.heaps import Heaps, MemoryType
from lab.spec import DeviceFacts, MatrixShape

_VULKAN_1_2, _VULKAN_1_3 = vk.VK_MAKE_VERSION(1, 2, 0), vk.VK_MAKE_VERSION(1, 3, 0)
_KHR_MATRIX, _NV_MATRIX = "VK_KHR_cooperative_matrix", "VK_NV_cooperative_matrix2"
_STATISTICS, _INTEGER_DOT = "VK_KHR_pipeline_executable_properties", "VK_KHR_shader_integer_dot_product"
_DOT_BEFORE_1_3 = "VkPhysicalDeviceShaderIntegerDotProductFeatures"

# Structure: the version or extension that brings it, and the features to enable where present.
# Robust buffer access stays off: it would hide reads out of bounds, and costs time.
_WANTED_FEATURES: dict[str, tuple[int | str, tuple[str, ...]]] = {
    "VkPhysicalDeviceFeatures2": (0, ("shaderInt16", "shaderInt64")),
    "VkPhysicalDeviceVulkan11Features": (_VULKAN_1_2, ("storageBuffer16BitAccess",)),
    "VkPhysicalDeviceVulkan12Features": (
        _VULKAN_1_2,
        ("bufferDeviceAddress", "storageBuffer8BitAccess", "shaderInt8", "shaderFloat16", "vulkanMemoryModel"),
    ),
    "VkPhysicalDeviceVulkan13Features": (
        _VULKAN_1_3,
        ("maintenance4", "subgroupSizeControl", "computeFullSubgroups", "shaderIntegerDotProduct"),
    ),
    _DOT_BEFORE_1_3: (_INTEGER_DOT, ("shaderIntegerDotProduct",)),
    "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": (_KHR_MATRIX, ("cooperativeMatrix",)),
    "VkPhysicalDeviceCooperativeMatrix2FeaturesNV": (
        _NV_MATRIX,
        (
            "cooperativeMatrixWorkgroupScope",
            "cooperativeMatrixFlexibleDimensions",
            "cooperativeMatrixTensorAddressing",
            "cooperativeMatrixBlockLoads",
            "cooperativeMatrixPerElementOperations",
        ),
    ),
    "VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR": (_STATISTICS, ("pipelineExecutableInfo",)),
}
_WANTED_EXTENSIONS = (_KHR_MATRIX, _NV_MATRIX, _STATISTICS, _INTEGER_DOT, "VK_KHR_portability_subset")
_KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
# By VkComponentTypeKHR: the operands, and the sums that they may have.
_HALVES, _BYTES = (0, {0: "f16", 1: "f32"}), (3, {5: "i32"})
_OF_SUBGROUPS = "CooperativeMatrixPropertiesKHR", 3, "Size"  # the number is a VkScopeKHR
_OF_WORKGROUPS = "CooperativeMatrixFlexibleDimensionsPropertiesNV", 2, "Granularity"
_SMALLEST_SUBGROUP = 4  # assumed before Vulkan 1.3, where a device reports only its usual size


class Adapter:
    def __init__(self, instance: Any, handle: Any, index: int) -> None:
        self.handle = handle
        self._instance = instance
        self._properties = ffi.new("VkPhysicalDeviceProperties *")
        vk.lib.vkGetPhysicalDeviceProperties(handle, self._properties)
        self._kind = _KINDS.get(self._properties.deviceType, "other")
        self.heaps = self._heaps()
        self._offered = {found.extensionName for found in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
        self.extensions = [name for name in _WANTED_EXTENSIONS if name in self._offered]
        self.cache_id = bytes(self._properties.pipelineCacheUUID).hex()
        self.queue_family, timestamp_bits = self._compute_queue()
        basics = self._query("VkPhysicalDeviceVulkan11Properties", _VULKAN_1_2)
        self.uuid = bytes(basics.deviceUUID).hex()
        newest = self._query("VkPhysicalDeviceVulkan13Properties", _VULKAN_1_3)
        self.can_fix_subgroup_size = bool(newest.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT)
        self.facts = self._facts(index, timestamp_bits, basics, newest)

    def enabled_features(self) -> list[Any]:
        """Gives the linked structures for vkCreateDevice. Keep the list alive during that call."""
        links = self._feature_structures()
        for name, link in links.items():
            for feature in _WANTED_FEATURES[name][1]:
                setattr(_feature_fields(link), feature, feature in self.facts.features)
        return list(links.values())

    def timestamp_period_ns(self) -> float:
        """It is asked afresh, since a driver may change it."""
        vk.lib.vkGetPhysicalDeviceProperties(self.handle, self._properties)
        return float(self._properties.limits.timestampPeriod)

    def _heaps(self) -> Heaps:
        memory = ffi.new("VkPhysicalDeviceMemoryProperties *")
        vk.lib.vkGetPhysicalDeviceMemoryProperties(self.handle, memory)
        types = [MemoryType(one.heapIndex, one.propertyFlags) for one in memory.memoryTypes[0 : memory.memoryTypeCount]]
        sizes = [heap.size for heap in memory.memoryHeaps[0 : memory.memoryHeapCount]]
        return Heaps(sizes, types, shared_with_the_host=self._kind == "integrated")

    def _has(self, version_or_extension: int | str) -> bool:
        if isinstance(version_or_extension, str):
            return version_or_extension in self._offered
        return bool(self._properties.apiVersion >= version_or_extension)

    def _feature_structures(self) -> dict[str, Any]:
        links = {name: structures(name) for name, (needs, _) in _WANTED_FEATURES.items() if self._has(needs)}
        if self._has(_VULKAN_1_3):  # a feature may be in a chain only once
            links.pop(_DOT_BEFORE_1_3, None)
        chain(*links.values())
        return links

    def _present_features(self) -> list[str]:
        links = self._feature_structures()
        vk.lib.vkGetPhysicalDeviceFeatures2(self.handle, links["VkPhysicalDeviceFeatures2"])
        return [
            feature
            for name, link in links.items()
            for feature in _WANTED_FEATURES[name][1]
            if getattr(_feature_fields(link), feature)
        ]

    def _query(self, name: str, needs: int | str) -> Any:
        """Gives one properties structure, which is all zeros where the device lacks it."""
        head, found = structures("VkPhysicalDeviceProperties2"), structures(name)
        if self._has(needs):
            vk.lib.vkGetPhysicalDeviceProperties2(self.handle, chain(head, found))
        return _Owned(found)

    def _compute_queue(self) -> tuple[int, int]:
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self.handle)
        usable = [index for index, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        best = max(usable, key=lambda index: families[index].timestampValidBits > 0, default=0)
        return best, families[best].timestampValidBits

    def _cores(self) -> int | None:
        nvidia = self._query("VkPhysicalDeviceShaderSMBuiltinsPropertiesNV", "VK_NV_shader_sm_builtins")
        amd = self._query("VkPhysicalDeviceShaderCoreProperties2AMD", "VK_AMD_shader_core_properties2")
        return nvidia.shaderSMCount or amd.activeComputeUnitCount or None

    def _matrices(
        self, name: str, scope: int, side: str, operand: int, sums: dict[int, str]
    ) -> tuple[MatrixShape, ...]:
        """The two extensions differ in their names, and in what they call a side: MSize or MGranularity."""
        signature = "int (*)(VkPhysicalDevice, uint32_t *, void *)"
        function = extension_function(self._instance, f"vkGetPhysicalDevice{name}", signature)
        found, shapes = enumerate_structures(function, f"Vk{name}", self.handle), []
        for one in found:
            of_that_kind = one.AType == one.BType == operand and one.CType == one.ResultType and one.CType in sums
            if one.scope == scope and of_that_kind and not one.saturatingAccumulation:
                m, n, k = (getattr(one, axis + side) for axis in "MNK")
                shapes.append(MatrixShape(m, n, k, sums[one.CType], getattr(one, "workgroupInvocations", None)))
        return tuple(shapes)

    def _facts(self, index: int, timestamp_bits: int, basics: Any, newest: Any) -> DeviceFacts:
        limits, version = self._properties.limits, self._properties.apiVersion
        driver = self._query("VkPhysicalDeviceVulkan12Properties", _VULKAN_1_2)
        matrix2 = self._query("VkPhysicalDeviceCooperativeMatrix2PropertiesNV", _NV_MATRIX)
        features = self._present_features()
        if basics.subgroupSupportedOperations & vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT:
            features.append("subgroupArithmetic")
        if not self.can_fix_subgroup_size and newest.minSubgroupSize != newest.maxSubgroupSize:
            # SPIR-V 1.6 lets the driver choose among the sizes, and the shaders that use this feature need one.
            features = [feature for feature in features if feature != "subgroupSizeControl"]
        return DeviceFacts(
            index=index,
            name=text(self._properties.deviceName),
            kind=self._kind,
            driver=f"{text(driver.driverName)} {text(driver.driverInfo)}".strip(),
            id=hashlib.sha256(self.uuid.encode()).hexdigest()[:12],
            api_version=f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
            features=tuple(features),
            subgroup_size=basics.subgroupSize,
            min_subgroup_size=newest.minSubgroupSize or min(basics.subgroupSize, _SMALLEST_SUBGROUP),
            max_threads=min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
            max_groups=min(limits.maxComputeWorkGroupCount),
            shared_bytes=limits.maxComputeSharedMemorySize,
            memory_bytes=self.heaps.usable_bytes,
            max_buffer_bytes=min(basics.maxMemoryAllocationSize, newest.maxBufferSize or 2**64),
            timestamp_bits=timestamp_bits,
            timestamp_period_ns=limits.timestampPeriod,
            cores=self._cores(),
            subgroup_matrices=self._matrices(*_OF_SUBGROUPS, *_HALVES) if "cooperativeMatrix" in features else (),
            byte_matrices=self._matrices(*_OF_SUBGROUPS, *_BYTES) if "cooperativeMatrix" in features else (),
            workgroup_matrices=self._matrices(*_OF_WORKGROUPS, *_HALVES)
            if "cooperativeMatrixWorkgroupScope" in features
            else (),
            max_matrix_dimension=matrix2.maxDimension,
            reserved_shared_bytes=matrix2.reservedSharedMemory,
            max_subgroups=newest.maxComputeWorkgroupSubgroups or None,
        )


class _Owned:
    """This is an element of a cffi array that keeps the array alive, which indexing alone does not.

    A field that is an array does not either, so keep this in a variable while one is read.
    """

    def __init__(self, array: Any) -> None:
        self._array = array

    def __getattr__(self, field: str) -> Any:
        return getattr(self._array[0], field)


def _feature_fields(link: Any) -> Any:
    return getattr(link[0], "features", link[0])  # Vulkan 1.0's are nested in VkPhysicalDeviceFeatures2

"""The runner, built as a user would build it, and a Vulkan that only takes notes."""

import ctypes
import os
import struct
import subprocess
from types import SimpleNamespace

import cffi

from lab.gpu.binding import ffi as vulkan
from lab.run.checkouts.toolchain import find_toolchain
from lab.store.bundles import bundle_files, write_bundle
from lab.tools.export.exporting import header_for
from lab.tools.export.planning import for_a_graph

_HANDLES = """
typedef void *PFN_vkGetInstanceProcAddr, *VkInstance, *VkPhysicalDevice, *VkDevice, *VkCommandBuffer;
typedef uint64_t VkPipelineCache, VkBuffer, VkDeviceAddress, VkDeviceSize;
typedef uint32_t VkBool32;
"""
SCRATCH, WAIT = 2**40, "wait"


def build_runner(source, folder):
    tools = find_toolchain("vulkan")
    values = {"CMAKE_MAKE_PROGRAM": tools.ninja, "BUILD_SHARED_LIBS": "ON", "Vulkan_LIBRARY": tools.vulkan.loader}
    values |= {"Vulkan_INCLUDE_DIR": tools.vulkan.sdk / "include"}
    values |= dict.fromkeys(("CMAKE_C_FLAGS", "CMAKE_CXX_FLAGS"), "-Wall -Wextra -Werror")
    defines = [f"-D{name}={value}" for name, value in values.items()]
    for arguments in (["-S", source, "-B", folder, "-G", "Ninja", *defines], ["--build", folder]):
        done = subprocess.run([tools.cmake, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return folder


def bundle_of(plans, facts, folder):
    """It has just these plans, unchecked, so they may be for a described card."""
    plans = for_a_graph(plans, facts)
    write_bundle(folder, bundle_files(header_for("a test", max(p.problem.n for p in plans), plans, facts), plans))
    return plans


class Recorder:
    """`commands` has WAIT for each barrier, and the pipeline, push constants and workgroups of each dispatch."""

    def __init__(self, built, source, facts):
        header = (source / "lab_runner.h").read_text()
        self.ffi, self.facts, self.commands, self.pipelines, self._kept = cffi.FFI(), facts, [], [None], []
        self.ffi.cdef(_HANDLES + header.partition('extern "C" {\n#endif')[2].partition("#ifdef")[0])
        self.lib = self.ffi.dlopen(str(built / "liblab-runner.so"))

    def call(self, name, *arguments):
        status = getattr(self.lib, f"lab_{name}")(*arguments)
        reason = self.ffi.string(self.lib.lab_reason()).decode() if status else ""
        return f"{self.ffi.string(self.ffi.cast('lab_status', status))} {reason}".strip()

    def open(self, folder, left_off="", at_once=4):
        bundle, runner = self.ffi.new("lab_bundle **"), self.ffi.new("lab_runner **")
        if (status := self.call("bundle_open", os.fsencode(folder), bundle)) != "LAB_OK":
            return status
        handle, left_off = self.ffi.cast("void *", 1), self.ffi.new("char[]", left_off.encode())
        find = self.ffi.cast("void *", self._address_of(self._find, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p))
        status = self.call(
            "runner_create", bundle[0], self.ffi.new("lab_host *", (find, *[handle] * 3, 0, left_off)), runner
        )
        self.bundle, self.runner = bundle[0], runner[0]
        self.scratch = self.ffi.new("lab_scratch *", (1, 0, self.lib.lab_scratch_bytes(bundle[0], at_once), SCRATCH, 0))
        return status

    def record(self, *matmuls):
        self.commands.clear()
        names = [self.ffi.new("char[]", one["type"].encode()) for one in matmuls]
        array = self.ffi.new("lab_matmul[]", [one | {"type": name} for one, name in zip(matmuls, names, strict=True)])
        return self.call("record", self.runner, self.ffi.NULL, array, len(matmuls), self.scratch)

    def _address_of(self, function, *signature):
        self._kept.append(ctypes.CFUNCTYPE(*signature)(function))
        return ctypes.cast(self._kept[-1], ctypes.c_void_p).value

    def _find(self, _, name):
        if name == b"vkGetDeviceProcAddr":
            return self._address_of(self._find, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
        function = getattr(self, name.decode(), lambda *_: None)
        return self._address_of(lambda *given: function(*given) or 0, ctypes.c_int, *[ctypes.c_uint64] * 6)

    def vkGetPhysicalDeviceProperties2(self, _, address, *__):
        vulkan.cast("VkPhysicalDeviceProperties2 *", address).properties.deviceName = self.facts.name.encode()
        if link := vulkan.cast("VkPhysicalDeviceProperties2 *", address).pNext:
            (
                subgroups := vulkan.cast("VkPhysicalDeviceSubgroupProperties *", link)
            ).subgroupSize = self.facts.subgroup_size
            vulkan.cast("VkPhysicalDeviceDriverProperties *", subgroups.pNext).driverName = self.facts.driver.encode()

    def vkCreateComputePipelines(self, _, __, ___, info, ____, made):
        given = vulkan.cast("VkComputePipelineCreateInfo *", info).stage.pSpecializationInfo
        values = struct.unpack(f"{given.mapEntryCount}I", vulkan.buffer(given.pData, given.dataSize))
        self.pipelines.append({given.pMapEntries[place].constantID: value for place, value in enumerate(values)})
        ctypes.c_uint64.from_address(made).value = len(self.pipelines) - 1

    def vkCmdBindPipeline(self, _, __, pipeline, *___):
        self.commands.append(SimpleNamespace(constants=self.pipelines[pipeline]))

    def vkCmdPushConstants(self, _, __, ___, ____, size, address):
        self.commands[-1].push_constants = ctypes.string_at(address, size % 2**32)

    def vkCmdDispatch(self, _, x, y, *__):
        self.commands[-1].groups = x % 2**32, y % 2**32

    def vkCmdPipelineBarrier(self, *_):
        self.commands.append(WAIT)

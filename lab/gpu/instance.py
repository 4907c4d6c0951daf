"""The Vulkan instance: finds the drivers, with lavapipe as the last resort, and collects validation messages."""

import os
import warnings
from pathlib import Path
from typing import Any

from lab.errors import LabWarning, SetupError
from lab.gpu import validation
from lab.gpu.adapter import Adapter
from lab.gpu.binding import driver_errors, extension_function, ffi, require_success, structures, text, vk
from lab.gpu.fetch import LAVAPIPE, fetch
from lab.gpu.hardware import unusable_gpu_notice

_PORTABILITY = "VK_KHR_portability_enumeration"  # without it, MoltenVK's devices stay hidden
_DRIVER_OVERRIDES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")


class Instance:
    def __init__(self) -> None:
        self.validating = validation.requested()
        self.validation_messages: list[str] = []
        self._messenger = None
        extensions = [
            found.extensionName
            for found in vk.vkEnumerateInstanceExtensionProperties(None)
            if found.extensionName == _PORTABILITY
        ]
        application = vk.VkApplicationInfo(pApplicationName="vulkan-matmul-lab", apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
        listener = self._listener() if self.validating else None
        info = vk.VkInstanceCreateInfo(
            pNext=listener,  # hears the creation and destruction of the instance itself
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if extensions else 0,
            pApplicationInfo=application,
            ppEnabledLayerNames=[validation.LAYER] if self.validating else None,
            ppEnabledExtensionNames=[*extensions, "VK_EXT_debug_utils"] if self.validating else extensions or None,
        )
        self.handle = vk.vkCreateInstance(info, None)
        try:
            if listener is not None:
                messenger = ffi.new("VkDebugUtilsMessengerEXT *")
                create = extension_function(self.handle, "vkCreateDebugUtilsMessengerEXT")
                require_success(create(self.handle, listener, ffi.NULL, messenger))
                self._messenger = messenger[0]
            handles = vk.vkEnumeratePhysicalDevices(self.handle)
            self.adapters = [Adapter(self.handle, handle, index) for index, handle in enumerate(handles)]
        except BaseException:
            self.close()
            raise

    def _listener(self) -> Any:
        def on_message(severity: int, kind: int, data: Any, user_data: Any) -> int:
            name = text(data.pMessageIdName) if data.pMessageIdName else ""
            if name not in validation.NOT_ABOUT_THE_LAB:
                self.validation_messages.append(f"{name}: {text(data.pMessage)}")
            return 0

        self._callback = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", on_message)
        info = structures("VkDebugUtilsMessengerCreateInfoEXT")
        info[0].messageSeverity = (
            vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT
        )
        info[0].messageType = vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
        info[0].pfnUserCallback = self._callback
        return info

    def close(self) -> None:
        if self._messenger is not None:
            extension_function(self.handle, "vkDestroyDebugUtilsMessengerEXT")(self.handle, self._messenger, ffi.NULL)
        vk.vkDestroyInstance(self.handle, None)


def open_instance() -> Instance:
    instance = _instance_with_devices()
    if instance is None:
        for variable in _DRIVER_OVERRIDES:
            if os.environ.get(variable):
                raise SetupError(f"no Vulkan driver loads from {variable}={os.environ[variable]}; correct or unset it")
        _add_lavapipe()
        instance = _instance_with_devices()
    if instance is None:
        raise SetupError(f"no Vulkan driver loads, not even the fetched lavapipe; {LAVAPIPE.remedy}")
    if notice := unusable_gpu_notice([adapter.facts for adapter in instance.adapters]):
        warnings.warn(notice, LabWarning, stacklevel=2)
    return instance


def _instance_with_devices() -> Instance | None:
    with driver_errors("starting Vulkan"):
        try:
            instance = Instance()
        except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
            return None
        except vk.VkErrorLayerNotPresent as error:
            raise SetupError("the validation layer does not load; install the Vulkan SDK's") from error
    if instance.adapters:
        return instance
    instance.close()
    return None


def _add_lavapipe() -> None:
    """Adds to the loader's search and replaces nothing, so that a driver installed later is found."""
    manifests = [str(path) for path in Path(fetch(LAVAPIPE)).rglob("lvp_icd*.json")]
    already = os.environ.get("VK_ADD_DRIVER_FILES", "").split(os.pathsep)
    os.environ["VK_ADD_DRIVER_FILES"] = os.pathsep.join(filter(None, dict.fromkeys([*already, *manifests])))

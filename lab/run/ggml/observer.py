"""Watches which pipelines ggml binds, by standing between it and the Vulkan loader.

That slows it, so it happens in a process that is never timed. As in library.py, nothing here may load numpy.
"""

import ctypes
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lab.run.ggml.library import Library

# ggml finds every Vulkan function through this one. Only a library can stand in for it, and ctypes cannot make one.
GATE = """
void *(*lab_find)(void *, const char *);
void *vkGetInstanceProcAddr(void *instance, const char *name) { return lab_find(instance, name); }
"""
NAMING = {"GGML_VK_DEBUG_MARKERS": "1"}

_POINTER, _WORD, _INT, _HANDLE, _SIZE = ctypes.c_void_p, ctypes.c_uint32, ctypes.c_int, ctypes.c_uint64, ctypes.c_size_t
_Find = ctypes.CFUNCTYPE(_POINTER, _POINTER, ctypes.c_char_p)
_FORMATS = (_WORD, ctypes.c_int64, ctypes.c_uint64, ctypes.c_double)  # of a statistic's value


def _structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


_to: Any = ctypes.POINTER
_HEAD = {"sType": _WORD, "pNext": _POINTER}
_Module = _structure(**_HEAD, flags=_WORD, size=_SIZE, code=_POINTER)
_Constants = _structure(count=_WORD, entries=_POINTER, size=_SIZE, data=_POINTER)
_Stage = _structure(**_HEAD, flags=_WORD, stage=_WORD, module=_HANDLE, name=_POINTER, constants=_to(_Constants))
_Pipeline = _structure(**_HEAD, flags=_WORD, stage=_Stage, layout=_HANDLE, base=_HANDLE, base_index=_INT)
_Name = _structure(**_HEAD, kind=_WORD, handle=_HANDLE, name=ctypes.c_char_p)
_Executable = _structure(**_HEAD, pipeline=_HANDLE)
_Statistic = _structure(**_HEAD, name=ctypes.c_char * 256, about=ctypes.c_char * 256, format=_WORD, value=_HANDLE)


class Seen(NamedTuple):
    name: str
    hash: str  # of its SPIR-V and constants
    spirv_bytes: int
    generator: int  # the third word of its SPIR-V, which ggml leaves alone
    statistics: dict[str, int | float]


class ObservedLibrary(Library):
    def watch(self, gate: Path, loader: str | None) -> None:
        """Call it before `open`."""
        self._modules, self._pipelines, self._bound = dict[int, bytes](), dict[int, Seen](), list[int]()
        self._watchers: dict[bytes, tuple[Callable[..., None], tuple[Any, ...]]] = {
            b"vkCreateShaderModule": (self._module_made, (_POINTER, _to(_Module), _POINTER, _to(_HANDLE))),
            b"vkCreateComputePipelines": (
                self._pipelines_made,
                (_POINTER, _HANDLE, _WORD, _to(_Pipeline), _POINTER, _to(_HANDLE)),
            ),
            b"vkSetDebugUtilsObjectNameEXT": (self._named, (_POINTER, _to(_Name))),
            b"vkGetPipelineExecutableStatisticsKHR": (
                self._counted,
                (_POINTER, _to(_Executable), _to(_WORD), _to(_Statistic)),
            ),
            b"vkCmdBindPipeline": (lambda _, __, pipeline: self._bound.append(pipeline), (_POINTER, _WORD, _HANDLE)),
        }
        self._callbacks: list[Any] = []  # which must outlive ggml's use of them
        own = self._finder(_Find(("vkGetInstanceProcAddr", ctypes.CDLL(loader or "libvulkan.so.1"))))
        _POINTER.in_dll(ctypes.CDLL(str(gate), ctypes.RTLD_GLOBAL), "lab_find").value = own

    def pipelines(self) -> list[Seen]:
        """Runs one operation, and gives each pipeline once, in their order."""
        self._bound.clear()
        self._compute(1)
        return [self._pipelines[handle] for handle in dict.fromkeys(self._bound)]

    def _finder(self, real: Any) -> int | None:
        def find(owner: int, name: bytes) -> int | None:
            address: int | None = real(owner, name)
            if address and name in (b"vkGetInstanceProcAddr", b"vkGetDeviceProcAddr"):
                return self._finder(_Find(address))
            return self._watched(address, *self._watchers[name]) if address and name in self._watchers else address

        return self._kept(_Find(find))

    def _watched(self, address: int, watcher: Callable[..., None], arguments: tuple[Any, ...]) -> int | None:
        signature = ctypes.CFUNCTYPE(_INT, *arguments)

        def call(*given: Any) -> int:
            result: int = signature(address)(*given)
            watcher(*given)
            return result

        return self._kept(signature(call))

    def _kept(self, callback: Any) -> int | None:
        self._callbacks.append(callback)
        return ctypes.cast(callback, _POINTER).value

    def _module_made(self, _: int, info: Any, __: int, made: Any) -> None:
        self._modules[made[0]] = ctypes.string_at(info[0].code, info[0].size)

    def _pipelines_made(self, _: int, __: int, count: int, infos: Any, ___: int, made: Any) -> None:
        for index in range(count):
            code, constants = self._modules[infos[index].stage.module], infos[index].stage.constants
            values = ctypes.string_at(constants[0].data, constants[0].size) if constants and constants[0].size else b""
            digest, generator = hashlib.sha256(code + values).hexdigest()[:16], int.from_bytes(code[8:12], "little")
            self._pipelines[made[index]] = Seen("unnamed", digest, len(code), generator, {})

    def _named(self, _: int, info: Any) -> None:
        if seen := self._pipelines.get(info[0].handle):
            self._pipelines[info[0].handle] = seen._replace(name=info[0].name.decode(errors="replace"))

    def _counted(self, _: int, info: Any, count: Any, found: Any) -> None:
        for one in found[: count[0]] if found else ():
            value = _FORMATS[one.format].from_buffer_copy(_HANDLE(one.value)).value
            self._pipelines[info[0].pipeline].statistics[one.name.decode(errors="replace")] = value

"""One build of ggml, as a worker holds it: ggml aborts on errors, and two builds cannot share a process.

Nothing here may load numpy, whose libstdc++ can be older than the one that ggml needs.
"""

import ctypes
import functools
import math
import os
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lab.errors import DeviceError, SetupError, UnsupportedError
from lab.run.ggml.interface import SIGNATURES, GgufParams, InitParams

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int
_Owner = list[tuple[str, int]]  # the function that frees a thing, and the thing
_GRAPH_NODES = 2**14
_CONTEXT_BYTES = 2**24
_PREC_F32 = 10
_NEW_TYPES = range(39, 256)  # some earlier ids are of types that were removed, and crash an old build's reader
_NEWER = "use a build of llama.cpp from 2025 or later, made for this machine"


class Opened(NamedTuple):
    device: str | None
    commit: str | None
    version: str | None


class Specimen(NamedTuple):
    """These are blocks of a type as a build quantises them, with the f32 values that it decodes them to."""

    block_size: int
    block_bytes: int
    blocks: bytes
    values: bytes


class View(NamedTuple):
    sizes: tuple[int, int, int]
    strides: tuple[int, int]  # in bytes, of the second and third


class Tensor(NamedTuple):
    """Sizes are in ggml's order, with the length of a row first. There is one tensor for each content."""

    type_id: int  # below 0 if the type is to be found by its name
    sizes: tuple[int, int, int]
    contents: Sequence[bytes]
    view: View | None = None  # through which the operation sees it


class Library:
    """Holds one A and one B at a time. An empty matrix leaves its tensor with whatever the memory held."""

    def open(
        self, base: Path, backends: Sequence[Path], registry: str, loader: str | None, shaders: Path | None = None
    ) -> Opened:
        try:
            if shaders:  # what is loaded first wins
                ctypes.CDLL(str(shaders), ctypes.RTLD_GLOBAL)
            if sys.platform == "win32":
                os.add_dll_directory(str(base.parent))
            self._base = ctypes.CDLL(str(base), ctypes.RTLD_GLOBAL)
            if loader:  # the parent's, so that both number the devices alike
                ctypes.CDLL(loader, ctypes.RTLD_GLOBAL)
            forms = [ctypes.CDLL(str(file)) for file in backends]
            register = getattr(max(forms, key=lambda form: getattr(form, "ggml_backend_score", int)()), registry)
        except (OSError, AttributeError) as error:
            raise SetupError(f"it does not load ({error}); {_NEWER}") from None
        self._has_type = functools.cache(self._reads_type)
        self._weights: _Owner = []
        self._operation: _Owner = []
        register.restype = _POINTER
        commit, version = (
            self._call(name).decode() if hasattr(self._base, f"ggml_{name}") else None for name in ("commit", "version")
        )
        if not (devices := register()) or not self._call("backend_reg_dev_count", devices):
            return Opened(None, commit, version)
        device = self._call("backend_reg_dev_get", devices, 0)
        self._backend = self._call("backend_dev_init", device, None)
        if set_threads := self._call("backend_reg_get_proc_address", devices, b"ggml_backend_set_n_threads"):
            cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
            ctypes.CFUNCTYPE(None, _POINTER, _INT)(set_threads)(self._backend, cores)
        return Opened(self._call("backend_dev_description", device).decode(errors="replace").strip(), commit, version)

    def load_weights(self, type_name: str, a: Tensor) -> None:
        self.unload()
        if (id := self._id_of(type_name, _NEW_TYPES if a.type_id < 0 else [a.type_id])) is None:
            raise UnsupportedError(f"it has no type {type_name}; leave that case out")
        self._a = self._tensors(self._weights, a._replace(type_id=id))

    def specimen(self, type_name: str, weights: bytes) -> Specimen | None:
        """`weights` are f32. It gives None if the build has no such type."""
        if (id := self._id_of(type_name, _NEW_TYPES)) is None:
            return None
        traits = self._call("get_type_traits", id).contents
        if not traits.decode:
            raise UnsupportedError(f"its {type_name} has no to_float, so there is nothing to check against; write one")
        count = len(weights) // 4 // traits.block_size * traits.block_size
        blocks = ctypes.create_string_buffer(count // traits.block_size * traits.block_bytes)
        values, importance = ctypes.create_string_buffer(4 * count), struct.pack("f", 1) * count
        self._call("quantize_chunk", id, weights, blocks, 0, 1, count, importance)
        traits.decode(blocks, values, count)
        return Specimen(traits.block_size, traits.block_bytes, blocks.raw, values.raw)

    def load_activations(
        self, case: str, b: Tensor, routings: Tensor | None, addends: Tensor | None, d_bytes: int, ds: int, f32: bool
    ) -> None:
        """Operations take turns between two equal Bs, or ggml would convert B once and keep it."""
        self._release(self._operation)
        bs = self._tensors(self._operation, b._replace(contents=2 * list(b.contents)))
        ids = self._tensors(self._operation, routings) if routings else []
        added = self._tensors(self._operation, addends) if addends else []
        self._chains: list[list[int]] = []  # each is a matmul, and the adds that follow it
        buffers = []
        for index in range(math.lcm(len(self._a), 2, len(ids) or 1)):
            if index < ds:
                context = self._context(self._operation)
            operands = [tensors[index % len(tensors)] for tensors in (self._a, bs, ids) if tensors]
            chain = [self._call("mul_mat_id" if ids else "mul_mat", context, *operands)]
            if f32:
                self._ask_for_f32_sums(chain[0], bool(ids))
            for addend in added:
                chain.append(self._call("add", context, chain[-1], addend))
            if not all(self._call("backend_supports_op", self._backend, node) for node in chain):
                raise UnsupportedError(f"its backend does not take {case}; leave that case out")
            if index < ds:
                buffers.append(self._allocate(self._operation, context))
            else:  # further copies of A write to the same Ds
                for node, first in zip(chain, self._chains[index % ds], strict=True):
                    self._call("backend_tensor_alloc", buffers[index % ds], node, self._call("get_data", first))
            self._chains.append(chain)
        self._graph = self._call("new_graph_custom", context, (1 + len(added)) * _GRAPH_NODES, False)
        for chain in self._chains:  # this also marks each as one to compute
            self._call("build_forward_expand", self._graph, chain[-1])
        self._turn, self._d_bytes = 0, d_bytes

    def unload(self) -> None:
        self._release(self._operation)
        self._release(self._weights)

    def product(self) -> bytes:
        """Runs once on an output full of NaN, with the last routing."""
        self._turn = len(self._chains) - 1
        node, d = self._chains[-1][-1], ctypes.create_string_buffer(b"\xff" * self._d_bytes, self._d_bytes)
        self._call("backend_tensor_set", node, d, 0, len(d))
        self._compute(1)
        self._call("backend_tensor_get", node, d, 0, len(d))
        return d.raw

    def sample(self, lead_ins: int, repeats: int) -> float:
        for _ in range(lead_ins):
            self._compute(repeats)
        return self._compute(repeats) / repeats

    def _id_of(self, type_name: str, among: Iterable[int]) -> int | None:
        names = ((id, self._call("type_name", id) or b"") for id in among if self._has_type(id))
        return next((id for id, name in names if name.decode().lower() == type_name.lower()), None)

    def _ask_for_f32_sums(self, node: int, of_experts: bool) -> None:
        if hasattr(self._base, "ggml_prec_set_acc"):
            granted = self._call("prec_set_acc", node, _PREC_F32)
        elif granted := hasattr(self._base, "ggml_commit") and not of_experts:  # earlier, the constant was another
            self._call("mul_mat_set_prec", node, _PREC_F32)
        if not granted:
            raise UnsupportedError("it cannot be asked for f32 sums in this case; use a newer build")

    def _reads_type(self, type_id: int) -> bool:
        """Only its reader of GGUF files checks an id. Any other call reads past its table of types."""
        read = ctypes.CFUNCTYPE(_POINTER, ctypes.c_char_p, GgufParams)(("gguf_init_from_file", self._base))
        one_tensor = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 256, type_id, 0)
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "probe.gguf")).write_bytes(one_tensor.ljust(2048, b"\0"))
            header = read(os.fsencode(file), GgufParams(no_alloc=True))
        ctypes.CFUNCTYPE(None, _POINTER)(("gguf_free", self._base))(header)
        return bool(header)

    def _compute(self, repeats: int) -> float:
        self._call("graph_clear", self._graph)
        for done in range(repeats):
            chain = self._chains[self._turn]
            if chain[1:] and done < len(self._chains):  # only this counts a node's uses, without which none is fused
                self._call("build_forward_expand", self._graph, chain[-1])
            else:
                for node in chain:
                    self._call("graph_add_node", self._graph, node)
            self._turn = (self._turn + 1) % len(self._chains)
        compute = self._function("backend_graph_compute")
        started = time.perf_counter()
        status = compute(self._backend, self._graph)
        microseconds = (time.perf_counter() - started) * 1e6
        if status:
            raise DeviceError(f"its computation ended with status {status}; try a smaller shape")
        return microseconds

    def _tensors(self, owner: _Owner, wanted: Tensor) -> list[int]:
        context, view = self._context(owner), wanted.view
        tensors = [self._call("new_tensor_3d", context, wanted.type_id, *wanted.sizes) for _ in wanted.contents]
        seen = (
            [self._call("view_3d", context, one, *view.sizes, *view.strides, 0) for one in tensors] if view else tensors
        )
        self._allocate(owner, context)
        for tensor, content in zip(tensors, wanted.contents, strict=True):
            if content:
                self._call("backend_tensor_set", tensor, content, 0, len(content))
        return seen

    def _context(self, owner: _Owner) -> int:
        owner.append(("free", self._call("init", InitParams(_CONTEXT_BYTES, None, True))))
        return owner[-1][1]

    def _allocate(self, owner: _Owner, context: int) -> int:
        buffer: int = self._call("backend_alloc_ctx_tensors", context, self._backend)
        if not buffer:
            raise DeviceError("it ran out of memory; try a smaller shape")
        owner.append(("backend_buffer_free", buffer))
        return buffer

    def _release(self, owner: _Owner) -> None:
        while owner:
            self._call(*owner.pop())

    def _call(self, name: str, *arguments: Any) -> Any:
        return self._function(name)(*arguments)

    def _function(self, name: str) -> Callable[..., Any]:
        function: Any = getattr(self._base, f"ggml_{name}", None)
        if function is None:
            raise SetupError(f"it has no function ggml_{name}; {_NEWER}")
        if function.argtypes is None:
            function.restype, *function.argtypes = SIGNATURES[name]
        return function  # type: ignore[no-any-return]

"""The child process that holds one build of ggml. It answers one line of JSON with another.

It is run as a script and uses the standard library only: numpy would load the system's libstdc++, which can be
older than the one that ggml needs. ggml aborts on errors, and two builds cannot share a process.
"""

import ctypes
import json
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_POINTER, _INT, _INT64, _SIZE = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64, ctypes.c_size_t
_F32 = 0
_GRAPH_NODES = 2**14
_CONTEXT_BYTES = 2**24


class _InitParams(ctypes.Structure):
    _fields_ = (("size", _SIZE), ("buffer", _POINTER), ("no_alloc", ctypes.c_bool))


_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "init": (_POINTER, _InitParams),
    "free": (None, _POINTER),
    "commit": (ctypes.c_char_p,),
    "type_name": (ctypes.c_char_p, _INT),
    "new_tensor_2d": (_POINTER, _POINTER, _INT, _INT64, _INT64),
    "get_data": (_POINTER, _POINTER),
    "mul_mat": (_POINTER, _POINTER, _POINTER, _POINTER),
    "new_graph_custom": (_POINTER, _POINTER, _SIZE, ctypes.c_bool),
    "build_forward_expand": (None, _POINTER, _POINTER),
    "graph_add_node": (None, _POINTER, _POINTER),
    "graph_clear": (None, _POINTER),
    "backend_alloc_ctx_tensors": (_POINTER, _POINTER, _POINTER),
    "backend_tensor_alloc": (_INT, _POINTER, _POINTER, _POINTER),
    "backend_buffer_free": (None, _POINTER),
    "backend_tensor_set": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "backend_tensor_get": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "backend_supports_op": (ctypes.c_bool, _POINTER, _POINTER),
    "backend_graph_compute": (_INT, _POINTER, _POINTER),
    "backend_vk_init": (_POINTER, _SIZE),
    "backend_vk_get_device_count": (_INT,),
    "backend_vk_get_device_description": (None, _INT, ctypes.c_char_p, _SIZE),
}


class Refusal(Exception):
    """Its arguments are the kind of fault, and what the parent should say."""


class Ggml:
    """Each public method is a request. Matrices travel through the file `exchange`."""

    def open(self, base: str, vulkan: str, loader: str | None, exchange: str) -> dict[str, Any]:
        try:
            if sys.platform == "win32":
                os.add_dll_directory(str(Path(base).parent))
            self._base = ctypes.CDLL(base, ctypes.RTLD_GLOBAL)
            if loader:  # the parent's, so that both number the devices alike
                ctypes.CDLL(loader, ctypes.RTLD_GLOBAL)
            self._vulkan = ctypes.CDLL(vulkan)
        except OSError as error:
            raise Refusal("setup", f"it does not load ({error})") from error
        self._exchange = Path(exchange)
        self._weights: list[tuple[str, int]] = []  # what to free, and the function that does it
        self._operation: list[tuple[str, int]] = []
        if not self._call("backend_vk_get_device_count"):
            return {"device": None}
        name = ctypes.create_string_buffer(256)
        self._call("backend_vk_get_device_description", 0, name, len(name))
        self._backend = self._call("backend_vk_init", 0)
        commit = self._call("commit").decode() if hasattr(self._base, "ggml_commit") else "unknown"
        return {"device": name.value.decode(errors="replace"), "commit": commit}

    def load_weights(self, type_id: int, type_name: str, m: int, k: int, copies: int) -> None:
        self.unload()
        if (self._call("type_name", type_id) or b"").decode() != type_name:
            raise Refusal("unsupported", f"it has no type {type_name}")
        self._a = self._tensors(self._weights, type_id, m, k, copies)
        self._m, self._k = m, k

    def load_activations(self, n: int) -> None:
        """Operations take turns between two equal Bs, or ggml would convert B once and keep it."""
        self._release(self._operation)
        bs = self._tensors(self._operation, _F32, n, self._k, 2)
        self._nodes: list[int] = []
        buffers = []
        for index in range(math.lcm(len(self._a), 2)):
            if index < 2:
                context = self._context(self._operation)
            node = self._call("mul_mat", context, self._a[index % len(self._a)], bs[index % 2])
            if not self._call("backend_supports_op", self._backend, node):
                raise Refusal("unsupported", "its Vulkan backend does not take this type and shape")
            if index < 2:
                buffers.append(self._allocate(self._operation, context))
            else:  # further copies of A write to the same two Ds
                address = self._call("get_data", self._nodes[index % 2])
                self._call("backend_tensor_alloc", buffers[index % 2], node, address)
            self._nodes.append(node)
        self._graph = self._call("new_graph_custom", context, _GRAPH_NODES, False)
        for node in self._nodes:  # this also marks each as one to compute
            self._call("build_forward_expand", self._graph, node)
        self._turn, self._d_bytes = 0, 4 * n * self._m

    def unload(self) -> None:
        self._release(self._operation)
        self._release(self._weights)

    def product(self) -> None:
        """Runs once on an output full of NaN."""
        node, d = self._nodes[self._turn], ctypes.create_string_buffer(b"\xff" * self._d_bytes, self._d_bytes)
        self._call("backend_tensor_set", node, d, 0, len(d))
        self._compute(1)
        self._call("backend_tensor_get", node, d, 0, len(d))
        self._exchange.write_bytes(d)

    def sample(self, lead_in: int, repeats: int) -> float:
        if lead_in:
            self._compute(lead_in)
        return self._compute(repeats) / repeats

    def _compute(self, repeats: int) -> float:
        self._call("graph_clear", self._graph)
        for _ in range(repeats):
            self._call("graph_add_node", self._graph, self._nodes[self._turn])
            self._turn = (self._turn + 1) % len(self._nodes)
        compute = self._function("backend_graph_compute")
        started = time.perf_counter()
        status = compute(self._backend, self._graph)
        microseconds = (time.perf_counter() - started) * 1e6
        if status:
            raise Refusal("device", f"its computation ended with status {status}")
        return microseconds

    def _tensors(self, owner: list[tuple[str, int]], type_id: int, rows: int, k: int, count: int) -> list[int]:
        context, content = self._context(owner), self._exchange.read_bytes()
        tensors = [self._call("new_tensor_2d", context, type_id, k, rows) for _ in range(count)]
        self._allocate(owner, context)
        for tensor in tensors if content else ():  # a rehearsal has none
            self._call("backend_tensor_set", tensor, content, 0, len(content))
        return tensors

    def _context(self, owner: list[tuple[str, int]]) -> int:
        owner.append(("free", self._call("init", _InitParams(_CONTEXT_BYTES, None, True))))
        return owner[-1][1]

    def _allocate(self, owner: list[tuple[str, int]], context: int) -> int:
        buffer: int = self._call("backend_alloc_ctx_tensors", context, self._backend)
        if not buffer:
            raise Refusal("device", "it ran out of memory")
        owner.append(("backend_buffer_free", buffer))
        return buffer

    def _release(self, owner: list[tuple[str, int]]) -> None:
        while owner:
            self._call(*owner.pop())

    def _call(self, name: str, *arguments: Any) -> Any:
        return self._function(name)(*arguments)

    def _function(self, name: str) -> Callable[..., Any]:
        function: Any = getattr(self._vulkan if "_vk_" in name else self._base, f"ggml_{name}", None)
        if function is None:
            raise Refusal("setup", f"it has no function ggml_{name}")
        if function.argtypes is None:
            function.restype, *function.argtypes = _SIGNATURES[name]
        return function  # type: ignore[no-any-return]


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # ggml and drivers print where they like
    ggml = Ggml()
    for line in sys.stdin:
        request, arguments = json.loads(line)
        try:
            answer = {"result": getattr(ggml, request)(**arguments)}
        except Refusal as refusal:
            answer = {"refusal": refusal.args}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)  # ggml's destructors can crash once the driver has been unloaded


if __name__ == "__main__":
    main()

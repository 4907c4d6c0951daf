"""Runs one small graph on a build of ggml, in a process of its own: graphs.py BUILD INPUTS.npz OUTPUTS.npz

Of its four matmuls, the first two share their B, and the third takes the first one's result. The last has an add.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np

from lab.run.ggml.builds import find_build
from lab.run.ggml.library import Library, Tensor

F32, Q8_0 = 0, 8


def main(folder, inputs, outputs):
    build, ggml, given, owner = find_build(folder), Library(), np.load(inputs), []
    ggml.open(build.base, build.backends, "ggml_backend_vk_reg", None)
    k = given["b"].shape[1]

    def tensor(name, type):
        return ggml._tensors(owner, Tensor(type, (k, len(given[name]), 1), [given[name].tobytes()]))[0]

    square, wide, b, token = tensor("square", Q8_0), tensor("wide", Q8_0), tensor("b", F32), tensor("token", F32)
    context = ggml._context(owner)
    nodes = {"q": ggml._call("mul_mat", context, square, b), "k": ggml._call("mul_mat", context, wide, b)}
    nodes["after"] = ggml._call("mul_mat", context, wide, nodes["q"])
    nodes["added"] = ggml._call("add", context, ggml._call("mul_mat", context, square, token), token)
    ggml._allocate(owner, context)
    graph = ggml._call("new_graph_custom", context, 16, False)
    for node in nodes.values():
        ggml._call("build_forward_expand", graph, node)
    ggml._call("backend_graph_compute", ggml._backend, graph)
    n, m = len(given["b"]), len(given["wide"])
    found = dict(zip(nodes, (np.empty(shape, np.float32) for shape in ((n, k), (n, m), (n, m), (1, k))), strict=True))
    for name, d in found.items():
        ggml._call("backend_tensor_get", nodes[name], d.ctypes.data, 0, d.nbytes)
    ggml._base.ggml_backend_free(ctypes.c_void_p(ggml._backend))
    np.savez(Path(outputs), **found)


if __name__ == "__main__":
    main(*sys.argv[1:])

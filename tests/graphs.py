"""Runs one small graph on a build of ggml, in a process of its own: graphs.py BUILD GRAPH INPUTS.npz OUTPUTS.npz"""

import ctypes
import sys
from pathlib import Path

import numpy as np

from lab.run.ggml.builds import find_build
from lab.run.ggml.interface import SIGNATURES
from lab.run.ggml.library import Library, Tensor

F32, Q8_0 = 0, 8
EPSILON = 0.25
SIGNATURES["swiglu_split"] = SIGNATURES["mul"] = SIGNATURES["add"]
SIGNATURES["rms_norm"] = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_float)


def attention(op, square, wide, b, token):
    """The first two share their B, and the third takes the first one's result. The last has an add."""
    yield "q", (q := op("mul_mat", square, b))
    yield "k", op("mul_mat", wide, b)
    yield "after", op("mul_mat", wide, q)
    yield "added", op("add", op("mul_mat", square, token), token)


def layers(op, square, wide, gate, up, down, weights, b):
    """From block to block, more is needed again of what a runner would not write. The last add ends the graph."""
    yield "first", (x := op("add", op("mul_mat", square, b), b))
    ups = []
    for block in range(3):
        yield None, (norm := op("rms_norm", x, EPSILON))
        yield None, (normed := op("mul", norm, weights))
        yield None, (gates := op("mul_mat", gate, normed))
        ups.append(op("mul_mat", up, normed))
        yield None, ups[-1]
        yield None, (gated := op("swiglu_split", gates, ups[-1]))
        yield f"block {block}", (x := op("add", product := op("mul_mat", down, gated), x))
    yield "ups", op("add", ups[1], ups[2])
    yield "needed", op("add", product, normed)
    yield "again", (x := op("add", op("mul_mat", down, gated), x))
    yield None, (norm := op("rms_norm", x, EPSILON))
    yield None, (normed := op("mul", norm, weights))
    yield "q", (q := op("mul_mat", square, normed))
    yield "k", op("mul_mat", wide, normed)
    yield "last", op("add", op("mul_mat", square, q), x)


def main(folder, name, inputs, outputs):
    build, ggml, given, owner = find_build(folder), Library(), np.load(inputs), []
    ggml.open(build.base, build.backends, "ggml_backend_vk_reg", None)

    def tensor(array):
        type, k = (F32, array.shape[1]) if array.dtype == np.float32 else (Q8_0, array.shape[1] // 34 * 32)
        return ggml._tensors(owner, Tensor(type, (k, len(array), 1), [array.tobytes()]))[0]

    def op(function, first, second):
        node = ggml._call(function, context, first, second)
        shapes[node] = (shapes[second][0], shapes[first][0]) if function == "mul_mat" else shapes[first]
        return node

    tensors = {name: tensor(array) for name, array in given.items()}
    context, shapes = ggml._context(owner), {tensors[name]: array.shape for name, array in given.items()}
    nodes = list(globals()[name](op, **tensors))
    ggml._allocate(owner, context)
    graph = ggml._call("new_graph_custom", context, 64, False)
    for _, node in nodes:
        ggml._call("build_forward_expand", graph, node)
    ggml._call("backend_graph_compute", ggml._backend, graph)
    found = {name: np.empty(shapes[node], np.float32) for name, node in nodes if name}
    for name, d in found.items():
        ggml._call("backend_tensor_get", dict(nodes)[name], d.ctypes.data, 0, d.nbytes)
    ggml._base.ggml_backend_free(ctypes.c_void_p(ggml._backend))
    np.savez(Path(outputs), **found)


if __name__ == "__main__":
    main(*sys.argv[1:])

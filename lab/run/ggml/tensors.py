"""A problem's operands, as ggml's tensors."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lab.errors import UnsupportedError
from lab.quants.weights import Weights
from lab.run.ggml.library import Tensor, View
from lab.run.operands import laid_out
from lab.spec import Problem
from lab.spec.routing import Ids

_F32, _F16, _I32 = 0, 1, 26  # of ggml_type


def tensor_of_a(problem: Problem, weights: Weights | None, copies: int) -> Tensor:
    """Heads keep their strides, by which ggml chooses its kernel. Any other A is dense."""
    problem = replace(problem, a_offset=0, a_stride=problem.a_stride if problem.heads else None)
    kind, sizes = problem.weight_type, (problem.k, problem.m, problem.matrices)
    contents = [laid_out(problem, weights).tobytes() if weights else b""] * copies
    if problem.row_stride == problem.k:
        return Tensor(kind.format.id, sizes, contents)
    view = View(sizes, (kind.bytes_of(problem.row_stride), kind.bytes_of(problem.matrix_stride)))
    permuted = problem.matrix_stride < problem.row_stride
    return Tensor(kind.format.id, (problem.row_stride, problem.m, 1 if permuted else sizes[2]), contents, view)


def tensor_of_b(problem: Problem, b: NDArray[np.float32] | None) -> Tensor:
    id, kind = (_F16, np.dtype(np.float16)) if problem.b_is_f16 else (_F32, np.dtype(np.float32))
    k, n, contents = problem.k, problem.n, [b"" if b is None else b[: problem.b_rows].astype(kind).tobytes()]
    sizes = (k, problem.b_rows // n, n) if problem.experts else (k, n, problem.b_rows // n)
    # One token's heads lie the same either way, and ggml has a kernel for the case that both are permuted.
    permuted = problem.heads and problem.heads.permuted and n == 1
    return Tensor(id, sizes, contents, View(sizes, (problem.b_bytes, kind.itemsize * k)) if permuted else None)


def addends_for(problem: Problem) -> NDArray[np.float32]:
    """They are about as large as the product, so that the check sees if one is left out."""
    addends = np.random.default_rng(2).standard_normal((problem.adds, problem.n, problem.m), np.float32)
    addends *= 0.03 * problem.k**0.5
    return addends


def tensor_of_addends(addends: NDArray[np.float32]) -> Tensor | None:
    _, n, m = addends.shape
    return Tensor(_F32, (m, n, 1), [one.tobytes() for one in addends]) if len(addends) else None


def tensor_of_ids(problem: Problem, ids: Ids) -> Tensor:
    ids = ids[:, : problem.n]
    if (repeated := (np.diff(np.sort(ids[-1])) == 0).any(axis=1)).any():
        raise UnsupportedError(f"token {repeated.argmax()} names an expert twice, which ggml does not allow")
    return Tensor(_I32, (ids.shape[2], problem.n, 1), [one.tobytes() for one in ids])

"""A matmul's shape, FLOP count and bytes, from the words that ggml's tools have for it."""

import functools
import math
import re
from typing import NamedTuple

from lab.quants.types import TYPES
from lab.results.imported import LARGEST_COUNT
from lab.results.logs.timing import Work, problem_of

MATMULS = ("MUL_MAT", "MUL_MAT_ID")
_TYPES = {name.lower(): kind for name, kind in TYPES.items()}
_PARAMETER = re.compile(r"(\w+)=(\[[^\]]*\]|[^,]*)")
_TENSOR = re.compile(r"(\w+)\[([\d,]+)\](?:nb(\[[\d,]+\]))?")
# Each generation adds parameters. A case that leaves them alone is the same case in all.
_USUAL = {"type_b": "f32", "bs": "[1,1]", "nr": "[1,1]", "per": "[0,1,2,3]", "o": "1", "op_params": "[]"}
_OFF = ("0", "false", "")
_UNDERSTOOD = {*_USUAL, "v", "k_v", "src_overlap", "n_mats", "n_used", "b", "id", "nb", "ne", "a"}


class Operation(NamedTuple):
    work: Work
    settings: dict[str, str]
    understood: bool  # no parameter that might change the FLOP count is new to the lab


@functools.lru_cache(maxsize=1 << 14)
def tested_operation(name: str, parameters: str) -> Operation | None:
    """As test-backend-ops writes it. None if the parameters are damaged."""
    given = dict(_PARAMETER.findall(parameters.replace(" ", "")))
    try:
        if "sources" in given:
            return _from_test_file(name, given, parameters.partition("sources=")[2])
        type, m, n, k = given.pop("type_a"), int(given.pop("m")), int(given.pop("n")), int(given.pop("k"))
        matrices, repeats = (math.prod(_sizes(given.get(key, "1"))) for key in ("bs", "nr"))
        products = matrices * repeats * int(given.get("n_used", 1))
        return _operation(name, type, (m, n, k), given, matrices, products)
    except (KeyError, ValueError):
        return None


@functools.lru_cache(maxsize=1 << 14)
def logged_operation(name: str, fusion: str, type: str, shape: tuple[int, int, int], more: str) -> Work | None:
    """As the performance logger writes it. For experts, its n is the experts used and its batch is the tokens."""
    given = dict(re.findall(r"(\w+)=(\d+)", more))
    if given.get("batch") == "1":
        del given["batch"]
    try:
        # It does not say how many of a batch share their A.
        matrices = 0 if "batch" in given else 1
        given |= {"fused": fusion}
        return _operation(name, type, shape, given, matrices, int(given.get("batch", 1))).work
    except ValueError:
        return None


def _from_test_file(name: str, given: dict[str, str], sources: str) -> Operation:
    (type, a_sizes, a_strides), (type_b, _, b_strides), *_ = _TENSOR.findall(sources)
    (k, _, *stack), (m, n, *batch) = _sizes(a_sizes), _sizes(given["ne"])
    matrices, products = math.prod(stack), math.prod(batch)
    more = {"type_b": type_b, "op_params": given.get("op_params", ""), "nb": a_strides + b_strides}
    if name == "MUL_MAT_ID":
        n, products = products, n
        more |= {"n_mats": str(matrices), "n_used": str(products)}
    elif products > 1:
        more |= {"a": f"[{a_sizes}]", "ne": given["ne"]}
    found = _operation(name, type, (m, n, k), more, matrices, products)
    return found._replace(settings={"name": given["name"]} if given.get("name") else {})


def _operation(
    name: str, type: str, shape: tuple[int, int, int], more: dict[str, str], matrices: int, products: int
) -> Operation:
    (m, n, k), kind = shape, _TYPES.get(type.lower())
    unusual = {key: value for key, value in sorted(more.items()) if value != _USUAL.get(key) and value not in _OFF}
    op = " ".join([name, *(f"{key}={value}" for key, value in unusual.items())])
    problem = problem_of(kind.name if kind else type or None, m, n, k, op="" if op == "MUL_MAT" else op)
    flops, moved = 2 * m * n * k * products, 0
    # Which experts were read is a matter of chance.
    if kind and matrices > 0 and name == "MUL_MAT" and (kind_b := _TYPES.get(more.get("type_b", "f32").lower())):
        moved = matrices * kind.bytes_of(m * k) + products * (kind_b.bytes_of(n * k) + 4 * n * m)
    if not (0 < flops < LARGEST_COUNT and moved < LARGEST_COUNT):
        raise ValueError("a size is out of range")
    return Operation(Work(problem, flops, moved), {}, unusual.keys() <= _UNDERSTOOD)


def _sizes(text: str) -> list[int]:
    return [int(size) for size in text.strip("[]").split(",")]

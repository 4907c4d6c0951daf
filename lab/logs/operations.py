"""A matmul's shape, FLOP count and bytes, from the words that ggml's tools have for it."""

import functools
import math
import re
from typing import NamedTuple

from lab.logs.timing import Work, is_a_size
from lab.quants.types import WeightType, known_type
from lab.spec import Problem
from lab.spec.record import LARGEST_COUNT

MATMULS = ("MUL_MAT", "MUL_MAT_ID")
_SIZE = re.compile(r"\b([mnk])=(\d{1,12})(?:,|$)")
_PARAMETER = re.compile(r"(\w+)=(\[[^\]]*\]|[^,]*)")
_TENSOR = re.compile(r"(\w+)\[([\d,]+)\](?:nb(\[[\d,]+\]))?")
# Each generation adds parameters. A case that leaves them alone is the same case in all.
_USUAL = {"type_b": "f32", "bs": "[1,1]", "nr": "[1,1]", "per": "[0,1,2,3]", "o": "1", "op_params": "[]"}
_OFF = ("0", "false", "")
_UNDERSTOOD = {*_USUAL, "v", "k_v", "src_overlap", "n_mats", "n_used", "b", "id", "nb", "ne", "a"}
_ROUNDING = 0.05  # of a printed FLOP count
_NO_SETTINGS: dict[str, str] = {}


class _Form(NamedTuple):
    """This is all of an operation but m, n and k. A long log has few, so each is worked out once."""

    type: str
    op: str  # empty for a plain matmul
    matrices: int
    products: int
    operands: tuple[WeightType, WeightType] | None  # None where the bytes that were moved cannot be told
    understood: bool  # no parameter that might change the FLOP count is new to the lab

    def work(self, m: int, n: int, k: int, stated_flops: float = 0) -> Work:
        flops, moved = 2 * m * n * k * self.products, 0
        if self.operands:
            a, b = self.operands
            moved = self.matrices * a.bytes_of(m * k) + self.products * (b.bytes_of(n * k) + 4 * n * m)
        if not self.understood and 1 <= stated_flops < LARGEST_COUNT and abs(flops / stated_flops - 1) > _ROUNDING:
            flops = round(stated_flops)
        if not (0 < flops < LARGEST_COUNT and moved < LARGEST_COUNT and all(map(is_a_size, (m, n, k)))):
            raise ValueError("a size is out of range")
        return Work(Problem(self.type, m, n, k, op=self.op), flops, moved)


def tested_operation(name: str, parameters: str, stated_flops: float = 0) -> tuple[Work, dict[str, str]] | None:
    """Reads test-backend-ops's form, with its settings. Gives None if the parameters are damaged."""
    try:
        if "sources=" in parameters:
            return _from_test_file(name, parameters)
        parts = _SIZE.split(parameters.replace(" ", ""))
        sizes = dict(zip(parts[1::3], parts[2::3], strict=True))
        form = _tested_form(name, "".join(parts[::3]))
        return form.work(int(sizes["m"]), int(sizes["n"]), int(sizes["k"]), stated_flops), _NO_SETTINGS
    except (KeyError, ValueError):
        return None


def logged_operation(name: str, fusion: str, type: str, shape: tuple[int, int, int], more: str) -> Work | None:
    """Reads the performance logger's form. For experts, its n is the experts used and its batch is the tokens."""
    try:
        return _logged_form(name, fusion, type, more).work(*shape)
    except ValueError:
        return None


@functools.lru_cache(maxsize=1 << 12)
def _tested_form(name: str, parameters: str) -> _Form:
    given = dict(_PARAMETER.findall(parameters))
    matrices, repeats = (math.prod(_sizes(given.get(key, "1"))) for key in ("bs", "nr"))
    return _form(name, given.pop("type_a"), given, matrices, matrices * repeats * int(given.get("n_used", 1)))


@functools.lru_cache(maxsize=1 << 12)
def _logged_form(name: str, fusion: str, type: str, more: str) -> _Form:
    given = dict(re.findall(r"(\w+)=(\d+)", more)) | {"fused": fusion}
    batch = int(given.pop("batch", 1))
    # It does not say how many of a batch share their A.
    return _form(name, type, given | {"batch": "" if batch == 1 else str(batch)}, int(batch == 1), batch)


def _from_test_file(name: str, parameters: str) -> tuple[Work, dict[str, str]]:
    head, _, sources = parameters.partition("sources=")
    given = dict(_PARAMETER.findall(head))
    (type, a_sizes, a_strides), (type_b, _, b_strides), *_ = _TENSOR.findall(sources)
    (k, _, *stack), (m, n, *batch) = _sizes(a_sizes), _sizes(given["ne"])
    matrices, products = math.prod(stack), math.prod(batch)
    more = {"type_b": type_b, "op_params": given.get("op_params", ""), "nb": a_strides + b_strides}
    if name == "MUL_MAT_ID":
        n, products = products, n
        more |= {"n_mats": str(matrices), "n_used": str(products)}
    elif products > 1:
        more |= {"a": f"[{a_sizes}]", "ne": given["ne"]}
    settings = {"name": given["name"]} if given.get("name") else _NO_SETTINGS
    return _form(name, type, more, matrices, products).work(m, n, k), settings


def _form(name: str, type: str, more: dict[str, str], matrices: int, products: int) -> _Form:
    a, b = known_type(type), known_type(more.get("type_b", "f32"))
    unusual = {key: value for key, value in sorted(more.items()) if value != _USUAL.get(key) and value not in _OFF}
    op = " ".join([name, *(f"{key}={value}" for key, value in unusual.items())])
    # Which experts were read is a matter of chance.
    operands = (a, b) if a and b and matrices > 0 and name == "MUL_MAT" else None
    understood = unusual.keys() <= _UNDERSTOOD
    return _Form(a.name if a else type, "" if op == "MUL_MAT" else op, matrices, products, operands, understood)


def _sizes(text: str) -> list[int]:
    return [int(size) for size in text.strip("[]").split(",")]

"""The experts, heads or form in a log's words for a matmul, which operations.py wrote."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from lab.spec import Experts, Heads, Problem
from lab.spec.forms import B_TYPES, Form

_INTERLEAVED = "[0,2,1,3]"
_NUMBERS = re.compile(r"\[?[1-9]\d{0,11}(?:,[1-9]\d{0,11})*\]?")
_FUSIONS = ("", "MUL_MAT_ADD", "MUL_MAT_ADD_ADD")
_DENSE_B = "the log's B is a view too, and the replay's is dense"


class Stacked(NamedTuple):
    problem: Problem
    caution: str | None = None  # what the log leaves open, or the replay does otherwise


def stack_in(problem: Problem) -> Stacked | None:
    """Gives None if the words say anything else too, such as another fusion or type of B than ggml's peer takes."""
    name, *words = problem.op.split() or [""]
    given = dict(word.partition("=")[::2] for word in words)
    b_type, fusion = given.pop("type_b", "f32"), given.pop("fused", "")
    if b_type not in B_TYPES or fusion not in _FUSIONS or (fusion and given):
        return None
    permuted = given.get("per") == _INTERLEAVED and bool(given.pop("per"))
    if not all(map(_NUMBERS.fullmatch, given.values())):
        return None
    sizes = {key: math.prod(map(int, value.strip("[]").split(","))) for key, value in given.items()}
    plain = replace(problem, op="", form=Form(b_type, _FUSIONS.index(fusion)))
    if name == "MUL_MAT" and plain.form and not (sizes or permuted):
        return Stacked(plain)
    if name == "MUL_MAT_ID" and not permuted:
        return _with_experts(plain, sizes)
    return _with_heads(plain, sizes, permuted) if name == "MUL_MAT" else None


def _with_experts(plain: Problem, sizes: dict[str, int]) -> Stacked | None:
    if sizes.keys() - {"b"} == {"n_mats", "n_used"}:
        return Stacked(plain.with_stack(Experts(sizes["n_mats"], sizes["n_used"], separate_b="b" not in sizes)))
    if sizes.keys() - {"batch"} == {"n_expert"}:  # the performance logger's n is the experts used
        problem = replace(plain, n=sizes.get("batch", 1), experts=Experts(sizes["n_expert"], plain.n))
        return Stacked(problem, "the logger does not say whether a token's experts share a row of B, and here they do")
    return None


def _with_heads(plain: Problem, sizes: dict[str, int], permuted: bool) -> Stacked | None:
    if sizes.keys() == {"batch"} and not permuted:
        caution = "the logger does not say how many of a batch share their A, and here none do"
        return Stacked(plain.with_stack(Heads(sizes["batch"], 1)), caution)
    if not sizes.keys() & {"bs", "nr"} or sizes.keys() - {"bs", "nr", "v", "k_v"}:
        return None
    problem = plain.with_stack(Heads(sizes.get("bs", 1), sizes.get("nr", 1), permuted))
    if stride := sizes.get("k_v") or (2 * plain.k if "v" in sizes else 0):
        return None if permuted else Stacked(replace(problem, a_stride=stride), _DENSE_B)
    return Stacked(problem, _DENSE_B if permuted and plain.n > 1 else None)

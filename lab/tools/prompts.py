"""Turns what a user asks about a model into the sweep that answers it."""

from collections.abc import Iterable
from typing import Any

from lab.analysis.prompts import Prompts
from lab.analysis.published import phi_3_lengths
from lab.errors import InputError, one_of, whole_number
from lab.quants.models import load_model
from lab.spec import Problem, Request
from lab.spec.stacks import SKEWED, UNIFORM
from lab.tools.requests import request_for
from lab.tools.values import sizes_of

VARIANTS = ("before", "after", None)
# Each layer's weights are read once for each micro-batch, and a model is far larger than any cache.
CACHE = "cold"
_LEAST_COLD_BYTES = 2**16  # of an A that ggml can be given enough copies of
_PUBLISHED = "published"


def cache_for(problems: Iterable[Problem]) -> str:
    """It is for a race with ggml."""
    return "warm" if min(problem.a_bytes for problem in problems) < _LEAST_COLD_BYTES else CACHE


def make_prompts(source: object, lengths: Any, micro_batch: Any, shrink: Any, routing: Any = UNIFORM) -> Prompts:
    if source == "":
        raise InputError("name a model: a preset, or a GGUF file")
    model = load_model(source).shrunk(shrink)
    published = isinstance(lengths, str) and lengths.strip().lower() == _PUBLISHED
    sizes = phi_3_lengths() if published else tuple(sizes_of("n", lengths))
    return Prompts(
        model, sizes, whole_number("micro_batch", micro_batch), one_of("routing", routing, (UNIFORM, SKEWED))
    )


def prompts_request(prompts: Prompts, **ways: Any) -> Request:
    """`ways` are the arguments of a sweep that choose kernels."""
    request = request_for(prompts.problems(), **ways)
    if len({side.label for side in request.sides}) < len(request.sides) or len(request.caches) > 1:
        raise InputError("a model's curves are told apart by their labels; give one path or one variant, and one cache")
    return request

"""Turns what a user asks about a model into the sweep that answers it."""

import dataclasses
from typing import Any

from lab.bench.request import Request, make_request, require_short, sizes_of
from lab.errors import InputError, whole_number
from lab.kernels.problem import Problem
from lab.quants.models import load_model
from lab.results.prompts import Prompts
from lab.results.published import phi_3_lengths

VARIANTS = ("before", "after", None)
# Each layer's weights are read once for each micro-batch, and a model is far larger than any cache.
CACHE = "cold"
_PUBLISHED = "published"


def make_prompts(source: object, lengths: Any, micro_batch: Any, shrink: Any) -> Prompts:
    if source == "":
        raise InputError("name a model: a preset, or a GGUF file")
    model = load_model(source).shrunk(shrink)
    published = isinstance(lengths, str) and lengths.strip().lower() == _PUBLISHED
    return Prompts(
        model, phi_3_lengths() if published else tuple(sizes_of("n", lengths)), whole_number("micro_batch", micro_batch)
    )


def request_for(prompts: Prompts, **ways: Any) -> Request:
    """`ways` are the arguments of a sweep that choose kernels."""
    shapes = prompts.shapes()
    types, ns = ({shape[place] for shape in shapes} for place in (0, 2))
    # A sweep of the same types and n has the same variants.
    alike = make_request(type=sorted(types), m=1, k=256, n=[min(ns), max(ns)], **ways)
    if len({variant.label for variant in alike.variants}) < len(alike.variants) or len(alike.caches) > 1:
        raise InputError("a model's curves are told apart by their labels; give one path or one variant, and one cache")
    require_short("the model", len(shapes) * len(alike.variants))
    return dataclasses.replace(alike, problems=tuple(Problem(*shape) for shape in shapes))

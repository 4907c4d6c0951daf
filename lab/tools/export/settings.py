"""What surrounds each of a model's matmuls in its graph, as the names of its tensors suggest.

A wrong guess costs pipelines that never run, and nothing else: the host says what really surrounds a matmul.
"""

from dataclasses import dataclass

from lab.analysis.grouping import grouped
from lab.analysis.prompts import Prompts
from lab.quants.models import Matmul, Model
from lab.spec import Problem
from lab.store.bundles import as_exported

_BEFORE_AN_ADD = ("attn_output", "ffn_down")
_AFTER_A_GATE = ("ffn_down", "ffn_down_exps", "ffn_down_shexp")
_PAIRS = ("ffn_gate", "ffn_up"), ("ffn_gate_shexp", "ffn_up_shexp")
_READING_ONE_B = (("attn_q", "attn_k", "attn_v"), *_PAIRS)


@dataclass(frozen=True)
class Setting:
    is_added_to: bool = False
    is_gated: bool = False
    is_paired: bool = False  # with a gate of the same shape
    joint: Problem | None = None  # it and the others that read its B, which a norm gave, as one matmul for one token


def settings_in(model: Model) -> dict[Problem, Setting]:
    usual = {
        tensor: max(alike, key=lambda one: one.count)
        for tensor, alike in grouped(model.matmuls, lambda one: one.tensor).items()
    }
    companies = [
        company
        for company in ([usual[tensor] for tensor in tensors if tensor in usual] for tensors in _READING_ONE_B)
        if len(company) > 1 and len({one.k for one in company}) == 1 and not any(one.experts for one in company)
    ]
    pairs = {one.tensor for company in companies for one in company if tuple(each.tensor for each in company) in _PAIRS}
    joints = {one.tensor: _as_one(company) for company in companies for one in company}
    by_shape = grouped(model.matmuls, lambda one: as_exported(Prompts(model, ()).problem(one, 1)))
    return {
        shape: Setting(
            any(one.tensor in _BEFORE_AN_ADD for one in alike),
            any(one.tensor in _AFTER_A_GATE for one in alike),
            any(one.tensor in pairs for one in alike),
            next((joints[one.tensor] for one in alike if one.tensor in joints), None),
        )
        for shape, alike in by_shape.items()
    }


def _as_one(company: list[Matmul]) -> Problem:
    largest = max(company, key=lambda one: one.m)
    return Problem(largest.type, sum(one.m for one in company), 1, largest.k)

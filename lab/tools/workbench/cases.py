"""Which of the check's cases an edit must pass. All of them would take ten minutes or more for a shared file."""

import contextlib
import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lab.analysis.grouping import grouped
from lab.errors import UnsupportedError
from lab.gpu.sources import sources_of
from lab.kernels.path import M_ODD, ks_with_tails
from lab.kernels.paths import PATHS_FOR, path_of
from lab.kernels.planner import make_plan, with_edit
from lab.quants.types import TYPES
from lab.spec import DeviceFacts, Kernel, Plan, Problem, Shader, Variant
from lab.tools.check.random_cases import USUAL_COUNT, random_cases
from lab.tools.check.running import edge_cases
from lab.tools.check.stacks import stack_cases
from lab.tools.workbench.changes import Change

# Blocks of one weight, of 32 and of 256, and a codebook.
_KINDS_OF_TYPE = ("f16", "f32", "q4_0", "q4_K", "iq2_xxs")


class Pair(NamedTuple):
    original: Plan
    edited: Plan

    @property
    def kernels(self) -> list[tuple[Kernel, Kernel]]:
        """Lists those that are built from the edit's files, before and after."""
        return [(old, new) for old, new in zip(self.original.kernels, self.edited.kernels, strict=True) if old != new]


class Cases(NamedTuple):
    asked: list[Pair]  # the user's own problems
    rounds: list[list[Pair]]  # the check's, the nearest to those first
    types_left_out: list[str]  # that are built from the file too


def cases_for(candidate: Variant, problems: Sequence[Problem], changes: Sequence[Change], facts: DeviceFacts) -> Cases:
    variant, edit = replace(candidate, edit=()), candidate.edit

    def pairs(plans: Sequence[Plan]) -> list[Pair]:
        return [pair for plan in plans if (pair := Pair(plan, with_edit(plan, edit))).kernels]

    asked = [make_plan(problem, variant, facts) for problem in problems]
    own_type, own_path = asked[0].problem.type, path_of(asked[0])
    own = edge_cases([own_type], [own_path], facts) + random_cases([own_type], [own_path], facts, USUAL_COUNT)
    rounds = [pairs(list(_ragged(asked[-1], variant, facts))), pairs([case.plan for case in own])]

    by_file = {file: _types_built_from(file) for file, _ in edit}
    built = {type: words for of_file in by_file.values() for type, words in of_file.items()}
    edited_types = {type for of_file in by_file.values() if len(of_file) == 1 for type in of_file}
    names = {name for change in changes for name in change.names if len(by_file[change.file]) > 1}
    types = [type for type, words in built.items() if type in (*_KINDS_OF_TYPE, *edited_types) or names & words]
    seen = {mark for pair in rounds[1] for mark in _marks(pair)}
    # An edit is judged with the activations that it is raced with, and one made for floats need not serve integers.
    its_kind = PATHS_FOR[own_path.activations].values()
    paths = dict.fromkeys([own_path, *(path for path in its_kind if not path.obstacle(facts))])
    for type in dict.fromkeys([own_type, *types]):
        rounds.append([])
        edges = pairs([case.plan for case in edge_cases([type], list(paths), facts)])
        for alike in grouped(edges, lambda pair: pair.edited.matmul.kernel).values():
            if not (marks := {mark for pair in alike for mark in _marks(pair)}) <= seen:
                seen |= marks
                rounds[-1] += alike
    # Experts and heads have code of their own in the same files. One kernel of each runs most of it.
    stacked = pairs([case.plan for case in stack_cases([own_type], [own_path], facts) if case.variant.label == "after"])
    rounds.append([pair for pair in stacked if pair.original.problem.m != M_ODD])
    return Cases(pairs(asked), rounds, [type for type in built if type not in (own_type, *types)])


def _ragged(plan: Plan, variant: Variant, facts: DeviceFacts) -> Iterator[Plan]:
    """The kernel that is timed may be none of the check's, and the user's shape may never reach its edge code."""
    variant = replace(variant, config=plan.config)
    for k in (plan.problem.k, *ks_with_tails(plan.problem.type)):
        with contextlib.suppress(UnsupportedError):
            yield make_plan(replace(plan.problem, m=M_ODD, k=k), variant, facts)


def _types_built_from(file: str) -> dict[str, set[str]]:
    """Gives the words of each one's decoders, which tell what they call."""
    own = {type: sources_of(Shader(f"types/{type}.glsl")) for type in TYPES}
    shared = not any(file in sources for sources in own.values())
    return {
        type: set(re.findall(r"\w+", sources[f"types/{type}.glsl"]))
        for type, sources in own.items()
        if shared or file in sources
    }


def _marks(pair: Pair) -> Iterator[Hashable]:
    """A kernel is worth its building if it has one that no earlier kernel had: a new decoder, or a flag set anew."""
    kind = pair.original.problem.weight_type
    for kernel, _ in pair.kernels:
        flags = ((name, value) for name, value in kernel.constants if value < 2)
        for flag in itertools.chain(flags, [pair.original.precision]):
            yield kernel.shader.file, kind.quantised, flag
        if pair.original.precision.sums == "f32":
            yield kind.name, kernel.shader

"""What a user asks of the check, and all that came of it on one device."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lab.analysis.grouping import grouped
from lab.errors import InputError, UnsupportedError
from lab.gpu.compiler import compiler_version
from lab.kernels.path import Path
from lab.kernels.planner import available_paths, path_title
from lab.quants.types import weight_type
from lab.quants.vectors import Vector
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import ACTIVATIONS, AUTO, DeviceFacts
from lab.tools.check.brief import FULL_TYPE, brief_cases
from lab.tools.check.random_cases import EXPERTS, HEADS, PLAIN, random_cases
from lab.tools.check.running import Case, edge_cases, paths_and_types, paths_named
from lab.tools.check.sharing import run_shared
from lab.tools.check.stacks import stack_cases
from lab.tools.check.validated import Validated, run_validated
from lab.version import __version__


@dataclass(frozen=True, kw_only=True)
class Order:
    types: Sequence[str]
    paths: Sequence[str]  # with none, all that the device has
    activations: Sequence[str]  # likewise
    shapes: Sequence[str]
    brief: bool
    edges: bool
    random: int
    seed: int
    validate: bool
    vectors: Mapping[str, Vector] | None


@dataclass(frozen=True)
class Checked:
    facts: DeviceFacts
    setting: list[str]  # what a reader needs to repeat it
    done: Validated


def run_check(session: Session, order: Order, part: slice, progress: Progress) -> Checked:
    """`part` is of the kernels, so that a pipeline is built in one place only."""
    facts, kinds = session.facts, order.activations
    offered = dict.fromkeys(name for kind in kinds or ACTIVATIONS for name in available_paths(facts, kind))
    paths = paths_named(order.paths or list(offered) or [AUTO], facts, kinds)
    edges, drawn = _cases(order, paths, facts)
    if not (cases := edges + drawn):
        if lacking := _not_run(order, paths, facts):
            raise UnsupportedError(f"that leaves nothing to check: {lacking[0]}; name other types")
        remedy = "leave out --no-edges, or give --random a number above 0"
        remedy = remedy if paths_and_types(paths, order.types, facts) else "name a quantised type"
        raise InputError(f"that leaves nothing to check; {remedy}")
    kernels = set(list(grouped(cases, lambda case: case.plan.matmul.kernel))[part])
    run = session, [case for case in cases if case.plan.matmul.kernel in kernels], progress, order.vectors
    done = run_validated(*run) if order.validate and kernels else Validated(run_shared(*run), [], [])
    shaders = {plan.matmul.kernel.shader.file: plan.matmul.kernel.shader for _, plan in cases}.values()
    setting = [
        f"lab {__version__}, Python {platform.python_version()}, {platform.platform()}",
        *(f"glslc: {version}" for version in sorted({compiler_version(shader) for shader in shaders})),
        f"cases: {len(edges)} at the edges and {len(drawn)} at random, from seed {order.seed}, "
        f"with {'the vectors of a GGUF file' if order.vectors else 'random weights'}",
        *(f"Not checked: {words}" for words in _not_run(order, paths, facts)),
    ]
    if order.brief:
        setting.append(f"Every path ran {FULL_TYPE} in full, and each other type ran on some; --full runs every pair")
    return Checked(facts, setting, done)


def joined(parts: Sequence[Checked]) -> Checked:
    outcomes = [outcome for part in parts for outcome in part.done.outcomes]
    messages = [message for part in parts for message in part.done.messages]
    done = Validated(outcomes, messages, sorted({name for part in parts for name in part.done.caught}))
    return replace(parts[0], setting=list(dict.fromkeys(line for part in parts for line in part.setting)), done=done)


def _cases(order: Order, paths: Sequence[Path], facts: DeviceFacts) -> tuple[list[Case], list[Case]]:
    """Gives those at the edges, and those at random."""
    if order.brief:
        return brief_cases(paths, facts, order.seed)
    chosen = order.types, paths, facts
    drawn = random_cases(*chosen, order.random, order.seed, order.shapes)
    edges = edge_cases(*chosen) if order.edges and PLAIN in order.shapes else []
    stacked = stack_cases(*chosen) if order.edges and list(order.shapes) != [PLAIN] else []
    return edges + [one for one in stacked if (EXPERTS if one.plan.problem.experts else HEADS) in order.shapes], drawn


def _not_run(order: Order, paths: Sequence[Path], facts: DeviceFacts) -> list[str]:
    refused = {path: [type for type in order.types if path.why_not(weight_type(type), facts)] for path in paths}
    return [
        f"this device cannot run {path_title(path)} on {', '.join(types)}" for path, types in refused.items() if types
    ]

"""The conformance run, and its report for a bug tracker. A docstring here is that command's help."""

import argparse
import contextlib
import platform
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import lab
from lab.bench import survey
from lab.bench.checking.drawn import random_cases
from lab.bench.checking.edges import edge_cases
from lab.bench.checking.judging import Outcome, run_cases
from lab.bench.checking.validated import run_validated
from lab.bench.progress import ProgressBar
from lab.cli.output import WRONG_RESULT, device_lines, say
from lab.errors import FileError, InputError
from lab.files import as_path, file_errors, require_writable, write_atomically
from lab.gpu.compiler import compiler_version
from lab.kernels.planner import GGML, path_name
from lab.kernels.variant import name_optimizations
from lab.quants.types import weight_type
from lab.quants.vectors import read_vectors
from lab.results.words import counted
from lab.views.tables import format_frame

_TITLE = "# Vulkan matmul lab: conformance"
_LISTED, _LONGEST_LINE = 50, 600  # of each kind of fault in a report, since a bug tracker limits a comment's length


def check(options: argparse.Namespace) -> int:
    """Check every path, type and switch against a float64 reference."""
    types = list(dict.fromkeys(weight_type(name).name for name in options.type.split(",")))
    paths = list(dict.fromkeys(map(path_name, options.path.split(",")))) if options.path is not None else lab.paths()
    if GGML in paths:
        raise InputError("check is for the lab's own paths; `run --path ggml` checks ggml wherever it times it")
    if options.out is not None:
        _require_own_or_new(as_path(options.out))
    vectors = read_vectors(as_path(options.vectors), types) if options.vectors else None
    facts, messages, proof = survey.default_facts(), list[str](), list[str]()
    drawn = random_cases(types, paths or ["auto"], facts, options.random, options.seed)
    cases = (edge_cases(types, paths or ["auto"], facts) if options.edges else []) + drawn
    if not cases:
        raise InputError("that leaves nothing to check; leave out --no-edges, or give --random a number above 0")
    with contextlib.closing(ProgressBar()) as progress:
        if options.validate:
            validated = run_validated(cases, progress, vectors)
            outcomes, messages, caught = validated.outcomes, validated.messages, ", ".join(validated.caught)
            if caught:
                proof = [f"The validation layer is active: it caught each planted fault ({caught})"]
        else:
            outcomes = run_cases(cases, progress, vectors)

    wrong = [f"{_described(one)}: {one.judgement.error}" for one in outcomes if one.judgement.error]
    heard = f", {len(messages)} validation messages" * options.validate
    verdict = f"{counted(len(outcomes), 'case')} on {facts.name} ({facts.driver}): {len(wrong)} wrong{heard}"
    shaders = {plan.matmul.kernel.shader.file: plan.matmul.kernel.shader for _, plan in cases}.values()
    setting = [
        *device_lines(facts),
        f"lab {lab.__version__}, Python {platform.python_version()}, {platform.platform()}",
        *(f"glslc: {version}" for version in sorted({compiler_version(shader) for shader in shaders})),
        f"cases: {len(cases) - len(drawn)} at the edges and {len(drawn)} at random, from seed {options.seed}, "
        f"with {'the vectors of a GGUF file' if vectors else 'random weights'}",
        *proof,
    ]
    print(format_frame(_summary(outcomes, ["path", "type", "accumulate"]), options.format), flush=True)
    for line in (*setting, *wrong, *messages, verdict):
        say(line)
    if options.out is not None:
        with file_errors("write", out := as_path(options.out)):
            write_atomically(out, _report(verdict, setting, outcomes, wrong, messages).encode())
    return WRONG_RESULT if wrong or messages else 0


def _described(outcome: Outcome) -> str:
    plan, problem = outcome.plan, outcome.plan.problem
    parts = [f"{plan.path} {problem}", name_optimizations(outcome.variant.optimizations, "after")]
    if problem.a_offset or problem.row_stride != problem.k:
        parts.append(f"A's offset {problem.a_offset} and stride {problem.row_stride}")
    if plan.tiling:
        parts += [f"tile {plan.tiling.tile}", f"K in {plan.tiling.splits}"]
    return ", ".join([*parts, f"{plan.accumulate} sums", plan.matmul.kernel.shader.file])


def _summary(outcomes: Sequence[Outcome], by: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(
        (o.plan.path, o.plan.problem.type, o.plan.accumulate, bool(o.judgement.error), o.judgement.nmse)
        for o in outcomes
    ).set_axis(["path", "type", "accumulate", "wrong", "nmse"], axis="columns")
    groups = frame.astype({"nmse": float}).groupby(by, sort=False, as_index=False)
    return groups.agg(cases=("wrong", "size"), wrong=("wrong", "sum"), nmse=("nmse", "max"))


def _report(
    verdict: str, setting: list[str], outcomes: Sequence[Outcome], wrong: list[str], messages: list[str]
) -> str:
    types = f"types: {', '.join(dict.fromkeys(outcome.plan.problem.type for outcome in outcomes))}"
    totals = _summary(outcomes, ["path", "accumulate"]).sort_values("path", kind="stable")
    parts = [_TITLE, _as_typed([verdict, "", *setting, types]), format_frame(totals, "markdown")]
    if wrong:
        failing = _summary(outcomes, ["path", "type"]).query("wrong > 0")
        parts += ["## Wrong", format_frame(failing, "markdown"), _as_typed(_shortened(wrong))]
    if messages:
        parts += ["## Validation messages", _as_typed(_shortened(list(dict.fromkeys(messages))))]
    return "\n\n".join(parts) + "\n"


def _shortened(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
    return [" ".join(line.split())[:_LONGEST_LINE] for line in lines[:_LISTED]] + more


def _as_typed(lines: list[str]) -> str:
    """Indented, which no text of a driver's can break out of, as it could of a fence."""
    return "\n".join(f"    {part}".rstrip() for line in lines for part in line.splitlines() or [""])


def _require_own_or_new(path: Path) -> None:
    require_writable(path)
    with file_errors("write", path):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_TITLE)) not in (_TITLE.encode(), b""):
                    raise FileError(f"{path} exists and is not an earlier report of check; choose another name")

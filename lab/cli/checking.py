"""The command that checks a card."""

import contextlib
import platform
from typing import Annotated

import lab
from lab.api.session import default_session
from lab.cli.flags import Format, flag
from lab.cli.output import WRONG_RESULT, device_lines, print_frame, say, visible_progress
from lab.errors import InputError, one_of
from lab.files import as_path, file_errors, require_ending, require_new_or_own, write_atomically
from lab.gpu.compiler import compiler_version
from lab.kernels.planner import available_paths, path_name
from lab.plurals import counted
from lab.quants.types import TYPES
from lab.quants.vectors import read_vectors, types_with_vectors
from lab.spec import ACTIVATIONS, AUTO, GGML
from lab.tools.check.brief import FULL_TYPE, brief_cases
from lab.tools.check.random_cases import EXPERTS, HEADS, PLAIN, SHAPES, USUAL_COUNT, random_cases
from lab.tools.check.running import edge_cases, paths_and_types, paths_named
from lab.tools.check.sharing import run_shared
from lab.tools.check.stacks import stack_cases
from lab.tools.check.validated import Validated, run_validated
from lab.tools.requests import parse_activations, parse_types


def check(
    type: Annotated[str | None, flag("types, with commas")] = None,
    path: Annotated[str | None, flag("paths, with commas")] = None,
    activations: Annotated[str | None, flag(f"with commas, from: {', '.join(ACTIVATIONS)} (both)")] = None,
    shapes: Annotated[str | None, flag(f"with commas, from: {', '.join(SHAPES)} (plain)")] = None,
    full: Annotated[bool, flag("every type on every path, which takes several times as long", None, "--full")] = False,
    random: Annotated[int, flag("random cases for each type, path and shape", "COUNT")] = USUAL_COUNT,
    seed: Annotated[int, flag("of the random cases")] = 0,
    no_edges: Annotated[bool, flag("run only the random cases", None, "--no-edges")] = False,
    out: Annotated[str | None, flag("also write a report in Markdown, to paste into a bug report", "FILE")] = None,
    validate: Annotated[bool, flag("run under the validation layer, and prove it active", None, "--validate")] = False,
    vectors: Annotated[str | None, flag("take weights and their expected values from this file", "GGUF")] = None,
    format: Format = "table",
) -> int:
    """Check every path, type and switch against a float64 reference.

    With no flag that chooses cases, every path runs one type in full, with experts and heads too, and every other
    type runs on some paths.
    """
    from lab.views import conformance

    types = list(TYPES) if type is None else parse_types(type)
    names = [] if path is None else list(dict.fromkeys(map(path_name, path.split(","))))
    kinds = [] if activations is None else list(map(parse_activations, activations.split(",")))
    wanted = list(
        dict.fromkeys(one_of("shape", name, SHAPES) for name in (PLAIN if shapes is None else shapes).split(","))
    )
    if GGML in names:
        raise InputError("check is for the lab's own paths; `run --path ggml` checks ggml wherever it times it")
    if out is not None:
        require_new_or_own(as_path(out), conformance.TITLE.encode(), "an earlier report of check")
        require_ending(as_path(out), "Markdown", ".md", ".txt")
    lacking: list[str] = []
    if vectors and type is None:  # a file made before the lab had some type must go on working
        held = types_with_vectors(as_path(vectors), types) or types
        types, lacking = held, [name for name in types if name not in held]
    real = read_vectors(as_path(vectors), types) if vectors else None
    facts = (session := default_session()).facts
    offered = dict.fromkeys(name for kind in kinds or ACTIVATIONS for name in available_paths(facts, kind))
    paths = paths_named(names or list(offered) or [AUTO], facts, kinds)
    if brief := not (
        full or type or path or kinds or shapes or no_edges or validate or vectors or random != USUAL_COUNT
    ):
        edges, drawn = brief_cases(paths, facts, seed)
    else:
        chosen = types, paths, facts
        drawn = random_cases(*chosen, random, seed, wanted)
        edges = [] if no_edges or PLAIN not in wanted else edge_cases(*chosen)
        if not no_edges and wanted != [PLAIN]:
            edges += [
                case for case in stack_cases(*chosen) if (EXPERTS if case.plan.problem.experts else HEADS) in wanted
            ]
    if not (cases := edges + drawn):
        remedy = "leave out --no-edges, or give --random a number above 0"
        remedy = remedy if paths_and_types(paths, types, facts) else "name a quantised type"
        raise InputError(f"that leaves nothing to check; {remedy}")
    with contextlib.closing(visible_progress()) as progress:
        run = (session, cases, progress, real)
        done = run_validated(*run) if validate else Validated(run_shared(*run), [], [])

    wrong = [conformance.described(outcome) for outcome in done.outcomes if outcome.judgement.error]
    verdict = f"{counted(len(done.outcomes), 'case')} on {facts.name} ({facts.driver}): {len(wrong)} wrong"
    verdict += f", {len(done.messages)} validation messages" if validate else ""
    shaders = {plan.matmul.kernel.shader.file: plan.matmul.kernel.shader for _, plan in cases}.values()
    setting = [
        *device_lines(facts),
        f"lab {lab.__version__}, Python {platform.python_version()}, {platform.platform()}",
        *(f"glslc: {version}" for version in sorted({compiler_version(shader) for shader in shaders})),
        f"cases: {len(cases) - len(drawn)} at the edges and {len(drawn)} at random, from seed {seed}, "
        f"with {'the vectors of a GGUF file' if real else 'random weights'}",
    ]
    if brief:
        setting.append(f"Every path ran {FULL_TYPE} in full, and each other type ran on some; --full runs every pair")
    if lacking:
        setting.append(f"Not checked, since the file has no vectors of them: {', '.join(lacking)}")
    if done.caught:
        setting.append(f"The validation layer is active: it caught each planted fault ({', '.join(done.caught)})")
    print_frame(conformance.totals(done.outcomes, ["path", "type", "accumulate"]), format)
    for line in (*setting, *wrong, *done.messages, verdict):
        say(line)
    if out is not None:
        with file_errors("write", as_path(out)):
            write_atomically(as_path(out), conformance.report([verdict, "", *setting], done).encode())
    return WRONG_RESULT if wrong or done.messages else 0

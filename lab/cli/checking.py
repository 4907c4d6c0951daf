"""The command that checks a card."""

import contextlib
from typing import Annotated

from lab.api.clusters import cluster_on
from lab.api.session import default_session
from lab.cli import flags
from lab.cli.flags import Format, flag
from lab.cli.output import UNSETTLED, WRONG_RESULT, device_lines, print_frame, say, visible_progress
from lab.errors import InputError, one_of
from lab.files import as_path, file_errors, require_ending, require_new_or_own, write_atomically
from lab.kernels.planner import path_name
from lab.quants.types import TYPES
from lab.quants.vectors import read_vectors, types_with_vectors
from lab.spec import ACTIVATIONS, GGML
from lab.tools.check.order import Checked, Order, joined, run_check
from lab.tools.check.random_cases import PLAIN, SHAPES, USUAL_COUNT
from lab.tools.cluster.splitting import split_on
from lab.tools.cluster.unfinished import sentences_on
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
    on: flags.On = None,
    share: flags.Share = False,
    format: Format = "table",
) -> int:
    """Check every path, type and switch against a float64 reference.

    With no flag that chooses cases, every path runs one type in full, with experts and heads too, and every other
    type runs on some paths.
    """
    import pandas as pd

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
    chooses = full or type or path or kinds or shapes or no_edges or validate or vectors or random != USUAL_COUNT
    order = Order(
        types=types,
        paths=names,
        activations=kinds,
        shapes=wanted,
        brief=not chooses,
        edges=not no_edges,
        random=random,
        seed=seed,
        validate=validate,
        vectors=read_vectors(as_path(vectors), types) if vectors else None,
    )
    devices, undone = _run(order, on, share)
    notes = [f"Not checked, since the file has no vectors of them: {', '.join(lacking)}"] if lacking else []
    frames, reports = [], []
    for checked in devices:
        frames.append(conformance.totals(checked.done.outcomes, ["path", "type", "accumulate"]))
        if on is not None:
            frames[-1].insert(0, "device", checked.facts.name)
    print_frame(pd.concat(frames, ignore_index=True), format)
    for checked in devices:
        done, verdict = checked.done, conformance.verdict(checked, validate)
        setting = [*device_lines(checked.facts), *checked.setting, *notes]
        if done.caught:
            setting.append(f"The validation layer is active: it caught each planted fault ({', '.join(done.caught)})")
        for line in (*setting, *conformance.wrong_cases(done), *done.messages, verdict):
            say(line)
        reports.append(conformance.report([verdict, *undone, "", *setting], done))
    for sentence in undone:
        say(f"warning: {sentence}")
    if out is not None:
        with file_errors("write", as_path(out)):
            write_atomically(as_path(out), "\n".join(reports).encode())
    if any(checked.done.messages or conformance.wrong_cases(checked.done) for checked in devices):
        return WRONG_RESULT
    return UNSETTLED if undone else 0


def _run(order: Order, on: str | None, share: bool) -> tuple[list[Checked], list[str]]:
    """Also says what a cluster left undone."""
    with contextlib.closing(visible_progress()) as progress, cluster_on(on, share, progress) as cluster:
        if not cluster:
            return [run_check(default_session(), order, slice(None), progress)], []
        done, unfinished = split_on(cluster, run_check, order, "Checking")
    return [one for one in map(joined, done.values()) if one.done.outcomes], sentences_on(unfinished)

"""The workbench's command."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import lab
from lab.cli import flags
from lab.cli.flags import Format, flag, given
from lab.cli.output import UNSETTLED, WRONG_RESULT, emit, print_frame, require_report, say, write_report
from lab.errors import FileError, InputError
from lab.files import as_path, require_writable
from lab.spec.variant import EDITED

_CHOICE = re.compile(r"(tile|accumulate|activations|splits)[:=](.+)")
_FILES = (
    "copies of the lab's shaders, diffs, or folders of copies. Versions of one shader race, and others are one edit"
)
_CANDIDATE = (
    "one more candidate; a part is a file, tile:64x64x16, splits:2, accumulate:f16 or activations:q8_1. May be repeated"
)

_Texts = dict[str, str]


def try_(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE...", help=_FILES)] = None,
    candidate: Annotated[list[str] | None, flag(_CANDIDATE, "LABEL=PART,...")] = None,
    shader: Annotated[
        str | None, flag("the one that the files stand for (told by their names or lines)", "NAME")
    ] = None,
    type: Annotated[str | None, flag("of the weights (one that runs the shader)")] = None,
    m: flags.M = None,
    k: flags.K = None,
    n: flags.N = None,
    path: Annotated[str | None, flag("one of the lab's own (one that runs the shader)")] = None,
    tile: Annotated[str | None, flag("of the original and the candidates, such as 128x64x16")] = None,
    accumulate: Annotated[str | None, flag("likewise: f32 or f16")] = None,
    activations: Annotated[str | None, flag("likewise: f16 or q8_1")] = None,
    splits: Annotated[int | None, flag("likewise: parts of K")] = None,
    time_limit: Annotated[float, flag("for one step of a trial", "SECONDS")] = 30,
    build_times: flags.BuildTimes = False,
    report: flags.Report = None,
    out: Annotated[
        str | None, flag("a results file, with the diffs; NAME.png or NAME.svg gives a picture too", "FILE")
    ] = None,
    overwrite: flags.Overwrite = False,
    format: Format = "table",
) -> int:
    """Check edits of the lab's shaders, and race them against the original."""
    from lab.tools.workbench.candidates import shader_file
    from lab.tools.workbench.outcome import NOT_FULLY_TRIED, RIGHT

    shader = None if shader is None else shader_file(shader)
    entries = [*_of_files(list(map(as_path, files or [])), shader), *(_named(text, shader) for text in candidate or [])]
    if not entries:
        raise InputError("try needs a FILE or a --candidate; see matmul-lab try --help")
    if len({label for label, *_ in entries}) < len(entries):
        raise InputError("two candidates have one label; give each its own, as in --candidate LABEL=FILE")
    out, picture = flags.results_and_picture(out)
    for page in (report, picture):
        require_report(page)
    if out is not None:
        require_writable(as_path(out))
        if as_path(out).exists() and not overwrite:
            raise FileError(f"{out} exists; replace it (--overwrite) or name another")
    settings = given(type=type, m=m, k=k, n=n, path=path, tile=tile, accumulate=accumulate, splits=splits)
    settings |= given(activations=activations)
    names = [shader] if shader else [name for _, texts, _ in entries for name in texts]
    bench = _bench_for(names, settings | {"time_limit": time_limit, "build_times": build_times})
    race = bench.race({label: lab.Candidate(texts, **choices) for label, texts, choices in entries})

    if out is not None and len(race.results):
        race.results.save(out, overwrite=overwrite)
    if format == "csv":
        print_frame(race.to_frame(), format)
        for label, trial in race.trials.items():
            say(f"{label}: {trial}")
    else:
        emit(race.to_markdown() if format == "markdown" else str(race))
    for page in (report, picture) if len(race.results) or race._exhibit().figures else ():
        write_report(page, race)
    statuses = {trial.status for trial in race.trials.values()} - {RIGHT}
    return UNSETTLED if statuses == {NOT_FULLY_TRIED} else WRONG_RESULT if statuses else 0


def _bench_for(shaders: list[str], settings: dict[str, Any]) -> "lab.Workbench":
    """Takes the first that these settings run. A path's own shader settles more than a shared file does."""
    from lab.gpu.sources import shader_files

    refusals = []
    for shader in sorted(
        dict.fromkeys(name for name in shaders if name in shader_files()), key=lambda name: not name.endswith(".comp")
    ):
        own_types = [name.removeprefix("types/").removesuffix(".glsl") for name in shaders if name.startswith("types/")]
        try:
            return lab.Workbench(shader, **given(type=next(iter(own_types), None)) | settings)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else InputError("no file says which shader to run; name one with --shader")


def _of_files(paths: list[Path], shader: str | None) -> list[tuple[str, _Texts, dict[str, Any]]]:
    from lab.tools.workbench.files import joined, read_files

    parts = read_files(paths, shader)
    whole = [path.is_dir() or path.suffix in (".patch", ".diff") for path in paths]
    if not any(whole) and len({name for part in parts for name in part}) > 1:
        remedy = "that list of files (put each candidate's in a folder, or use --candidate)"
        return [(EDITED, joined(parts, remedy), {})]
    stems = [path.absolute().stem for path in paths]
    labels = [EDITED] if len(paths) == 1 else stems if len(set(stems)) == len(stems) else list(map(str, paths))
    return [(label, texts, {}) for label, texts in zip(labels, parts, strict=True)]


def _named(text: str, shader: str | None) -> tuple[str, _Texts, dict[str, Any]]:
    from lab.tools.workbench.files import joined, read_files

    label, equals, rest = text.rpartition("=")
    if not (equals and label.strip()):
        raise InputError(f"a candidate is LABEL=PART,..., such as small=tile:32x64x16, and not {text!r}")
    if re.search(r"[=,](tile|accumulate|activations|splits)$", label):  # as in small=tile=32x64x16
        label, _, rest = text.partition("=")
    parts = [part.strip() for part in rest.split(",") if part.strip()]
    choices = {found[1]: found[2] for found in map(_CHOICE.fullmatch, parts) if found}
    paths = [as_path(part) for part in parts if not _CHOICE.fullmatch(part)]
    return label, joined(read_files(paths, None if paths[1:] else shader), f"the candidate {label!r}"), choices

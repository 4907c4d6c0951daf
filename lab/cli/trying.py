"""The workbench's command."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import lab
from lab.cli import flags
from lab.cli.flags import Format, flag, given
from lab.cli.output import (
    UNSETTLED,
    WRONG_RESULT,
    emit,
    print_frame,
    require_out,
    require_report,
    say,
    visible_progress,
    write_report,
)
from lab.errors import InputError
from lab.files import as_path
from lab.spec.variant import EDITED

_CHOICE = re.compile(r"(tile|accumulate|activations|splits)[:=](.+)")
_FILES = (
    "copies of the lab's shaders, diffs, or folders of copies. Versions of one shader race, and others are one edit"
)
_CANDIDATE = (
    "one more candidate; a part is a file, tile:64x64x16, splits:2, accumulate:f16 or activations:q8_1. May be repeated"
)

_GGML = "edit this tree's shaders. With no FILE, the tree as it stands is raced against REF, or else HEAD"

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
    ggml: Annotated[str | None, flag(_GGML, "TREE[@REF]")] = None,
    experts: Annotated[str | None, flag("for ggml: all and those that a token uses", "E/U")] = None,
    b_type: flags.BTypes = None,
    fused: flags.Fused = None,
    env: flags.OneEnv = None,
    prec: flags.Prec = None,
    watch: Annotated[bool, flag("for ggml: try the tree again at every save, until Ctrl+C", None, "--watch")] = False,
    patch: Annotated[str | None, flag("save the edit, for git apply", "FILE")] = None,
    time_limit: Annotated[float, flag("for one step of a trial; ggml gets four times as long", "SECONDS")] = 30,
    build_times: flags.BuildTimes = False,
    compile_for: Annotated[
        str | None, flag("also give registers and spills on these cards, as `compile` does", "CARD", "--for")
    ] = None,
    report: flags.Report = None,
    out: Annotated[
        str | None, flag("a results file, with the diffs; NAME.png or NAME.svg gives a picture too", "FILE")
    ] = None,
    overwrite: flags.Overwrite = False,
    format: Format = "table",
) -> int:
    """Check edits of the lab's shaders or of ggml's, and race them against the original."""
    from lab.tools.workbench.files import require_patch_path, write_patch
    from lab.tools.workbench.outcome import NOT_FULLY_TRIED, RIGHT

    out, picture = flags.results_and_picture(out)
    for page in (report, picture):
        require_report(page)
    require_out(out, overwrite)
    if patch is not None:
        require_patch_path(as_path(patch))
    if patch is not None and len(candidate or []) + bool(files) > 1:
        raise InputError("--patch saves one edit; name one candidate")
    shape = given(type=type, m=m, k=k, n=n, time_limit=time_limit)
    own = given(path=path, tile=tile, accumulate=accumulate, splits=splits, activations=activations)
    own |= given(build_times=build_times or None, compile_for=compile_for)
    of_ggml = given(experts=experts, b_type=b_type, fused=fused, env=env, prec=prec, watch=watch or None)
    if misplaced := [name.removeprefix("compile_").replace("_", "-") for name in (of_ggml if ggml is None else own)]:
        raise InputError(f"--{misplaced[0]} goes {'with' if ggml is None else 'with the lab, and not with'} --ggml")
    paths, status = list(map(as_path, files or [])), 0
    if ggml is None:
        races: Iterable[lab.Race] = [_own_race(paths, candidate or [], shader, shape | own)]
    else:
        races = _races_of_a_tree(ggml, paths, candidate or [], shader, shape | of_ggml)

    for race in races:
        if out is not None and len(race.results):
            race.results.save(out, overwrite=overwrite or watch)
        if format == "csv":
            print_frame(race.to_frame(), format)
            for label, trial in race.trials.items():
                say(f"{label}: {trial}")
        else:
            emit(race.to_markdown() if format == "markdown" else str(race))
        for page in (report, picture) if len(race.results) or race._exhibit().figures else ():
            write_report(page, race)
        if patch is not None and (diff := next(iter(race.trials.values())).diff):
            write_patch(as_path(patch), diff)
            say(f"Wrote {patch}")
        statuses = {trial.status for trial in race.trials.values()} - {RIGHT}
        status = UNSETTLED if statuses == {NOT_FULLY_TRIED} else WRONG_RESULT if statuses else 0
    return status


def _own_race(paths: list[Path], named: list[str], shader: str | None, settings: dict[str, Any]) -> "lab.Race":
    from lab.tools.workbench.candidates import shader_file

    shader = None if shader is None else shader_file(shader)
    entries = [*_of_files(paths, shader), *(_named(text, shader) for text in named)]
    if not entries:
        raise InputError("try needs a FILE or a --candidate; see matmul-lab try --help")
    _require_own_labels([label for label, *_ in entries])
    bench = _bench_for([shader] if shader else [name for _, texts, _ in entries for name in texts], settings)
    return bench.race({label: lab.Candidate(texts, **choices) for label, texts, choices in entries})


def _races_of_a_tree(
    source: str, paths: list[Path], named: list[str], shader: str | None, settings: dict[str, Any]
) -> Iterator["lab.Race"]:
    """Files are edits of the tree as it is named. With none, the tree as it stands is an edit of a commit."""
    from lab.api.benches import TreeBench
    from lab.run.checkouts.checkout import as_checkout
    from lab.tools.checkouts.edits import saves_of

    tree, watch, time_limit = as_checkout(source), settings.pop("watch", False), settings.pop("time_limit")
    if not all(label.strip() and file for label, _, file in (text.partition("=") for text in named)):
        raise InputError("with --ggml, a candidate is LABEL=FILE, where the file is a shader or a patch")
    entries: list[tuple[str, Any]] = [(text.partition("=")[0], as_path(text.partition("=")[2])) for text in named]
    entries += [(EDITED, {path.name: path for path in paths} if paths[1:] else paths[0])] if paths else []
    _require_own_labels([label for label, _ in entries])
    if entries and watch:
        raise InputError("--watch follows the tree itself; leave out the files")
    standing = lab.Checkout(tree.folder)
    bench = TreeBench(tree if entries or tree.ref else tree.at("HEAD"), shader, settings, time_limit)
    for _ in saves_of(standing._tree, lambda: say(f"Watching {tree.folder}")) if watch else [None]:
        with contextlib.closing(visible_progress()) as progress:
            race = lab.Race(bench.race(dict(entries) or {EDITED: standing}, progress))
        yield race


def _require_own_labels(labels: list[str]) -> None:
    if len(set(labels)) < len(labels):
        raise InputError("two candidates have one label; give each its own, as in --candidate LABEL=FILE")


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

"""The commands that measure some records again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lab.analysis.grouping import grouped
from lab.analysis.prompts import PromptTimes
from lab.errors import InputError
from lab.quants.models import MICRO_BATCH
from lab.spec import GGML, HALVES, Problem, Record
from lab.spec.precision import without_precision
from lab.spec.record import PeerBuild
from lab.spec.stacks import GIVEN, SHARED, UNIFORM
from lab.spec.switches import name_switches, parse_switches
from lab.spec.variant import AUTO, F32_SUMS, KERNELS, ORIGINAL, switches_text
from lab.tools.values import sizes_text

_PROGRAM, _AS_MARKDOWN = "matmul-lab", ("--format", "markdown")
_MOST_COMMANDS = 8
_UNSAID = {"accumulate": "f32", "activations": HALVES}


def commands_of(records: Sequence[Record]) -> list[list[str]]:
    """Runs with the same sides are one command, since a sweep that was refined or resumed has several."""
    commands = []
    runs = grouped(records, lambda r: (r.run, r.method.cache)).values()
    for (name, *flags), alike in grouped(
        runs, lambda run: tuple(_try_flags(run) if _is_a_trial(run) else _run_flags(run))
    ).items():
        weights = alike[0][0].method.weights
        for more, problems in grouped((r.problem for run in alike for r in run), _stack_flags).items():
            for shape in _shape_flags(problems):
                tensor = (
                    ["--gguf", "MODEL.gguf", "--tensor", weights.rpartition(" ")[0], *shape[-2:]] if weights else []
                )
                commands.append([_PROGRAM, name, *(tensor or shape), *more, *flags, *_AS_MARKDOWN])
    if len(commands) > _MOST_COMMANDS or any(r.problem.a_stride for r in records):  # no flag gives a stride
        file, kinds = next((r.file for r in records if r.file), "RESULTS.jsonl"), _activations_of(records)
        return [[_PROGRAM, "replay", file, *(["--activations", kinds] if kinds != HALVES else []), *_AS_MARKDOWN]]
    return commands


def model_command(source: str, shrink: int, times: PromptTimes) -> list[str]:
    prompts, records = times.prompts, times.records
    flags = {
        "n": sizes_text(prompts.lengths),
        "variant": _listing(_variant_of(r) for r in records if not r.peer) or "none",
    }
    flags |= {"path": _listing(r.variant.path for r in records), "cache": records[0].method.cache}
    flags |= {"micro-batch": str(prompts.micro_batch), "shrink": str(shrink)}
    flags |= {"routing": prompts.routing, "backend": _listing(r.peer.backend for r in records if r.peer) or "vulkan"}
    flags |= {"activations": _activations_of(records)}
    usual = {
        "activations": HALVES,
        "routing": UNIFORM,
        "backend": "vulkan",
        "path": AUTO,
        "cache": "cold",
        "micro-batch": str(MICRO_BATCH),
        "shrink": "1",
    }
    words = [word for name, value in flags.items() if value != usual.get(name) for word in (f"--{name}", value)]
    return [_PROGRAM, "model", source, *words, *_build_flags(records), *_AS_MARKDOWN]


def _listing(values: Iterable[str]) -> str:
    return ",".join(dict.fromkeys(values))


def _activations_of(records: Sequence[Record]) -> str:
    return _listing(r.variant.activations for r in records if not r.peer) or HALVES


def _shape_flags(problems: Sequence[Problem]) -> Iterator[list[str]]:
    """Covers them with products of types and sizes, by joining along one axis after another."""
    boxes: set[tuple[frozenset[Any], ...]] = {
        tuple(frozenset([one]) for one in (p.type, p.m, p.k, p.n)) for p in problems
    }
    for _ in range(4):  # each round joins along the last axis, and moves that to the front
        alike = grouped(boxes, lambda box: box[:-1])
        boxes = {(frozenset().union(*(box[-1] for box in found)), *rest) for rest, found in alike.items()}
    for values in sorted((",".join(sorted(types)), *map(sizes_text, sizes)) for types, *sizes in boxes):
        yield [word for flag in zip(("--type", "--m", "--k", "--n"), values, strict=True) for word in flag]


def _is_a_trial(run: Sequence[Record]) -> bool:
    """Only the workbench labels a side as it likes."""
    return any(r.label == ORIGINAL or r.diff for r in run if not r.peer) or any(r.diff for r in run)


def _run_flags(run: Sequence[Record]) -> Iterator[str]:
    own, peers = [r for r in run if not r.peer], {r.label: r.peer for r in run if r.peer}
    lists = {
        "path": ([GGML] if peers else []) + [r.variant.path for r in own],
        "variant": [_variant_of(r) for r in own],
        "accumulate": [r.variant.accumulate for r in own],
        "activations": [r.variant.activations for r in own],
        "tile": [_tile_of(r) or AUTO for r in own],
        "splits": [str(r.variant.split_k or AUTO) for r in own],
        "cache": [run[0].method.cache],
        "backend": [peer.backend for peer in peers.values()],
    }
    usual = {"variant": "none", "cache": "warm", "backend": "vulkan"} | _UNSAID
    yield "run"
    for name, values in lists.items():
        if (text := _listing(values)) not in ("", usual.get(name, AUTO)):
            yield from (f"--{name}", text)
    yield from _build_flags(run)
    if any(_bare_label(r) == AUTO for r in own) and not any(r.plan.tuned for r in own):
        yield "--no-tuning"
    if any(pipeline.build_ms for r in own for pipeline in r.pipelines):
        yield "--build-times"


def _build_flags(records: Sequence[Record]) -> Iterator[str]:
    peers = sorted(((record, record.peer) for record in records if record.peer), key=lambda one: one[1].has_kernels)
    for label, folder in {_build_label(record.label, build): folder_of(build) for record, build in peers}.items():
        yield from ("--ggml", folder if label == GGML else f"{label}={folder}")
    yield from ("--kernels", "BUNDLE") if any(build.has_kernels for _, build in peers) else ()
    yield from way_flags(records)


def way_flags(records: Sequence[Record]) -> Iterator[str]:
    """Says how the builds of ggml were run."""
    if (env := _listing(switches_text(r.peer.switches) or "none" for r in records if r.peer)) not in ("", "none"):
        yield from ("--env", env)
    sums = _listing(r.variant.accumulate if r.variant.accumulate == "f32" else "default" for r in records if r.peer)
    yield from ("--prec", sums) if "f32" in sums else ()


def folder_of(build: PeerBuild) -> str:
    """A build of the lab's making is named by its commit, or as a tree that stands edited."""
    commit = (build.commit or "").removesuffix(f"+{KERNELS}")
    known = commit if commit.isalnum() and commit != "unknown" else ""
    return f"FOLDER@{known}" if build.host else "FOLDER"


def _build_label(label: str, build: PeerBuild) -> str:
    for ending in (F32_SUMS, switches_text(build.switches), build.backend):
        label = label.removesuffix(f" {ending}")
    return label


def _stack_flags(problem: Problem) -> tuple[str, ...]:
    columns = (item for part in (problem.stack, problem.form) if part for item in part.columns.items())
    told = ((name.replace("_", "-"), value) for name, value in columns if value not in (UNIFORM, SHARED))
    return tuple(
        word for name, value in told for word in (f"--{name}", "IDS.npy" if value.startswith(GIVEN) else value)
    )


def _variant_of(record: Record) -> str:
    """A label may have been changed since, and the switches are what ran."""
    name = _bare_label(record)
    if name in (record.variant.path, "untuned"):
        return "none"
    try:
        return name if parse_switches(name) == set(record.variant.optimizations) else _by_switches(record)
    except InputError:
        return _by_switches(record)


def _bare_label(record: Record) -> str:
    return without_precision(re.sub(r" \(\d+\)$", "", record.label))


def _by_switches(record: Record) -> str:
    return name_switches(record.variant.optimizations, "after")


def _try_flags(run: Sequence[Record]) -> Iterator[str]:
    sides = {r.label: r for r in run}
    original = sides.get(ORIGINAL, run[0])
    if original.peer:
        yield from ("try", "--ggml", folder_of(original.peer), *way_flags(run))
        yield from (word for label, name in patch_names(run).items() for word in ("--candidate", f"{label}={name}"))
        return
    yield from ("try", "--path", original.variant.path)
    if not any(r.diff for r in run) and original.plan.matmul:
        yield from ("--shader", original.plan.matmul.shader)
    usual = _choices_of(original)
    yield from (
        word for name, value in usual.items() if value != _UNSAID.get(name) for word in (f"--{name}", str(value))
    )
    for label, record in sides.items():
        parts = [patch_names(run)[label]] if record.diff else []
        parts += [f"{name}:{value}" for name, value in _choices_of(record).items() if value != usual[name]]
        yield from ("--candidate", f"{label}={','.join(parts)}") if label != ORIGINAL else ()
    if any(pipeline.build_ms for pipeline in original.pipelines):
        yield "--build-times"


def _choices_of(record: Record) -> dict[str, str | int | None]:
    asked = record.variant
    return {
        "tile": _tile_of(record),
        "accumulate": asked.accumulate,
        "activations": asked.activations,
        "splits": asked.split_k,
    }


def _tile_of(record: Record) -> str | None:
    return "x".join(map(str, record.variant.tile)) if record.variant.tile else None


def patch_names(records: Sequence[Record]) -> dict[str, str]:
    labels = list(dict.fromkeys(r.label for r in records if r.diff))
    stems = [re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-") or "edit" for label in labels]
    return {
        label: f"{stem}.patch" if stems.count(stem) == 1 else f"{stem}-{number}.patch"
        for number, (label, stem) in enumerate(zip(labels, stems, strict=True), 1)
    }

"""A bundle's files. docs/bundles.md has the format, and runner/src/bundle.cpp reads the rest of it."""

import hashlib
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from lab.errors import FileError, UnsupportedError
from lab.files import RUNNER, SizeLimit, can_write_in, decode_text, file_errors, write_atomically
from lab.gpu.compiler import compile_shader
from lab.gpu.sources import constants_by_id
from lab.spec import MATMUL, DeviceFacts, Experts, Kernel, Plan, Problem
from lab.spec.plan import COUNTERS, EPSILON, Form
from lab.text import printable

MANIFEST = "manifest.txt"
_FIRST_WORDS, _FORMAT, _LAST_WORD = "matmul-lab bundle ", "1", "checksum "
_MATMUL_STAGE = 2
_GIVEN_BY_THE_HOST = ("ids_stride", EPSILON)
_SIZE = SizeLimit(2**28, "a file of a bundle", "export it with a smaller max_n, or fewer shapes")


@dataclass(frozen=True)
class Header:
    """Each field is a line of the manifest."""

    made_for: str
    lab: str
    device: str
    driver: str
    subgroup_size: str
    features: str
    lanes: str
    max_n: str
    precision: str
    values: str


@dataclass(frozen=True)
class Entry:
    """This is a plan that a bundle has for one problem."""

    problem: Problem
    form: Form
    path: str
    pipelines: frozenset[str]


@dataclass(frozen=True)
class Stored:
    folder: Path
    header: Header
    entries: Sequence[Entry]
    files: Mapping[str, bytes]

    def require_for(self, facts: DeviceFacts) -> None:
        header = self.header
        if (header.device, header.driver) != (printable(facts.name), printable(facts.driver)):
            raise UnsupportedError(
                f"the bundle {self.folder} is for {header.device} with the driver {header.driver}, "
                f"and this is {facts.name} with {facts.driver}; export it again here"
            )

    def lacks(self, problems: Iterable[Problem]) -> list[Problem]:
        held = {entry.problem for entry in self.entries if entry.form == Form.PLAIN}
        return [one for one in problems if one.b_is_f16 or as_exported(one) not in held]


def as_exported(problem: Problem) -> Problem:
    """Leaves out what a plan does not depend on. With one expert in use, B is the same either way."""
    if experts := problem.experts:
        experts = Experts(experts.count, experts.used, separate_b=experts.separate_b and experts.used > 1)
    return replace(problem, experts=experts, form=None)


def bundle_files(header: Header, plans: Sequence[Plan]) -> dict[str, bytes]:
    """Plans of one shape must stand together. The manifest comes last."""
    files: dict[str, bytes] = {}

    def filed(stem: str, content: bytes, ending: str) -> str:
        files[name := f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.{ending}"] = content
        return name

    kernels = {kernel: index for index, kernel in enumerate(dict.fromkeys(k for plan in plans for k in plan.kernels))}
    lines, shape = [], None
    for kernel in kernels:
        stem = Path(kernel.shader.file).stem
        constants = (number for pair in constants_by_id(kernel).items() for number in pair)
        forms = (f"_{form.lower()}" for form in ("GATED", "PAIRED", "FUSED") if form in dict(kernel.shader.defines))
        name, file = f"lab_{stem}{''.join(forms)}", compile_shader(kernel.shader)
        lines.append(_line("pipeline", name, filed(stem, file, "spv"), kernel.subgroup_size or 0, *constants))
    for plan in plans:
        if shape != (shape := plan.problem.without("n")):
            codebook, experts = shape.weight_type.codebook(), shape.experts or Experts(0, 0)
            sizes = shape.m, shape.k, experts.count, experts.used, int(experts.separate_b), shape.matrix_bytes
            lines.append(
                _line("shape", shape.type, *sizes, *([filed(shape.type, codebook, "bin")] if codebook else []))
            )
        lines += _plan_lines(plan, kernels)
    stated = [_line(field.name, printable(getattr(header, field.name)).strip()) for field in fields(header)]
    listed = [_line("file", name, zlib.crc32(content)) for name, content in files.items()]
    body = "".join(f"{line}\n" for line in (_FIRST_WORDS + _FORMAT, *stated, *listed, *lines)).encode()
    _SIZE.require(len(body), "the manifest")
    return files | {MANIFEST: body + f"{_LAST_WORD}{zlib.crc32(body)}\n".encode()}


def require_room_in(folder: Path, overwrite: bool) -> None:
    with file_errors("write", folder):
        if not can_write_in(folder):
            raise FileError(f"cannot write a bundle into {folder}; name a folder that is yours")
        if (folder / MANIFEST).exists() and _FIRST_WORDS not in decode_text(_SIZE.read(folder / MANIFEST)[:64]):
            raise FileError(f"{folder} has a {MANIFEST} that is no bundle's; name another folder")
        if not overwrite and ((folder / MANIFEST).exists() or (folder / RUNNER.name).exists()):
            raise FileError(f"{folder} holds a bundle or a runner already; add overwrite=True or --overwrite")


def write_bundle(folder: Path, files: Mapping[str, bytes]) -> None:
    """A file is named by its content, so an earlier bundle stays whole until the manifest is replaced."""
    with file_errors("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        earlier = decode_text((folder / MANIFEST).read_bytes()).splitlines() if (folder / MANIFEST).exists() else []
        for name, content in files.items():
            write_atomically(folder / name, content)
        shutil.copytree(RUNNER, folder / RUNNER.name, copy_function=shutil.copyfile, dirs_exist_ok=True)
        stale = {word for line in earlier if line.startswith("file ") for word in line.split()[1:2]} - files.keys()
        for file in folder.iterdir():
            if file.name in stale:
                file.unlink()


def read_bundle(folder: Path) -> Stored:
    if not (folder / MANIFEST).is_file():
        raise FileError(f"{folder} is no bundle: it has no {MANIFEST}; name a folder that `matmul-lab export` wrote")
    text = decode_text(_SIZE.read(folder / MANIFEST)).replace("\r", "").rstrip("\n") + "\n"
    first, *lines = text.splitlines()
    if first.startswith(_FIRST_WORDS) and (found := first.removeprefix(_FIRST_WORDS)) != _FORMAT:
        raise FileError(f"the bundle {folder} has format {found[:20]}, and this lab reads {_FORMAT}; export it again")
    body, _, checksum = text.rpartition(_LAST_WORD)
    if checksum != f"{zlib.crc32(body.encode())}\n":
        raise _damaged(folder, "its manifest has changed, or is cut short")
    try:
        stated, rows = dict(line.partition(" ")[::2] for line in lines), [line.split(" ") for line in lines]
        header = Header(**{field.name: stated[field.name] for field in fields(Header)})
        files = {name: _verified(folder, name, int(crc)) for _, name, crc in (r for r in rows if r[0] == "file")}
        return Stored(folder, header, _entries(rows), files | {MANIFEST: text.encode()})
    except (ValueError, LookupError):
        raise _damaged(folder, "its manifest has a line that cannot be read") from None


def _line(*words: object) -> str:
    return " ".join(map(str, words))


def _plan_lines(plan: Plan, kernels: Mapping[Kernel, int]) -> Iterator[str]:
    scratch, precision = dict(plan.scratch), plan.precision
    b_bits, counters = 8 if precision.quantises_b else 16 if precision.rounds_b else 32, scratch.pop(COUNTERS, 0)
    yield _line("plan", plan.problem.n, plan.form.value, plan.path, b_bits, counters, *scratch.values())
    places, waits = {name: f"@{index}" for index, name in enumerate(scratch)}, [step.waits for step in plan.passes]
    before_the_matmul = sum(waits[1 : 1 + [step.name for step in plan.passes].index(MATMUL)])
    for index, step in enumerate(plan.passes):
        stage = _MATMUL_STAGE - before_the_matmul + sum(waits[1 : index + 1])
        values = (name if name in _GIVEN_BY_THE_HOST else value for name, value in step.arguments)
        yield _line(
            "pass", kernels[step.kernel], stage, *step.groups, *(places.get(b, b) for b in step.buffers), *values
        )


def _entries(rows: Iterable[Sequence[str]]) -> list[Entry]:
    shapes, entries = list[Problem](), list[Entry]()
    for kind, *words in rows:
        if kind == "shape":
            m, k, count, used, separate_b = map(int, words[1:6])
            experts = Experts(count, used, separate_b=bool(separate_b)) if count else None
            shapes.append(Problem(words[0], m, 0, k, experts=experts))
        elif kind == "plan":
            entries.append(Entry(replace(shapes[-1], n=int(words[0])), Form(int(words[1])), words[2], frozenset()))
        elif kind == "pass":
            entries[-1] = replace(entries[-1], pipelines=entries[-1].pipelines | {words[0]})
    return entries


def _verified(folder: Path, name: str, crc: int) -> bytes:
    if Path(name).name != name or not (folder / name).is_file():
        raise _damaged(folder, f"{name} is missing")
    if zlib.crc32(content := bytes(_SIZE.read(folder / name))) != crc:
        raise _damaged(folder, f"{name} has changed")
    return content


def _damaged(folder: Path, how: str) -> FileError:
    return FileError(f"the bundle {folder} is damaged: {how}; export it again")

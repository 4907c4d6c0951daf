"""Says whether the recordings are of today's kernels. Needs no GPU: a record holds the facts to plan it again.

A pipeline's hash covers the compiler's output, so this fetches the glslc that the recordings were made with.
To compile them all takes a quarter of an hour. So it rewrites hashes.json, where each hash stands under a digest of its
sources, flags, compiler and constants. Only a kernel that is not there is compiled.
"""

import functools
import hashlib
import json
import os
import sys
from pathlib import Path

from lab.gpu import compiler
from lab.gpu.fetch import Tool, fetch
from lab.spec.device import DeviceFacts
from lab.spec.kernel import Kernel, Shader
from lab.spec.precision import Precision
from lab.spec.record import Record
from lab.spec.variant import Chooser, TileConfig, Variant
from lab.store.learned import Learned
from lab.store.results import UNTUNED, read_records, recorded_files
from lab.store.winners import Winners

_GLSLC = "shaderc v2026.3 2fbab056"
_ITS_PACKAGES = ("shaderc=2026.3", "spirv-tools=2026.4", "glslang=16.6")
_HASHES = Path(__file__).with_name("hashes.json")
_hashes_in_use: dict[str, str] = {}


def main() -> None:
    use_the_recordings_compiler()
    stale_files = 0
    for file in recorded_files():
        own = [record for record in read_records(file) if not (record.peer or record.log)]
        stale = sum(not is_of_todays_kernels(record) for record in own)
        print(f"{file.parent.name}/{file.name}: {stale} of {len(own)} stale")
        stale_files += bool(stale)
    _HASHES.write_text(json.dumps(_hashes_in_use, indent=0, sort_keys=True) + "\n")
    sys.exit(bool(stale_files))


def use_the_recordings_compiler() -> None:
    if not compiler.compiler_version(Shader("scalar.comp")).startswith(_GLSLC):
        tool = Tool("glslc-of-the-recordings", _GLSLC, _ITS_PACKAGES, "put that glslc on PATH")
        os.environ["PATH"] = f"{fetch(tool) / 'bin'}{os.pathsep}{os.environ['PATH']}"
        compiler._compiler_for.cache_clear()


def is_of_todays_kernels(record: Record) -> bool:
    return is_planned_by(record, variant_of(record, record.plan.tuned))


def is_planned_by(record: Record, variant: Variant) -> bool:
    winners = _winners(record.device)
    plan = winners.plan(record.problem, variant)
    return winners.hashes(plan) == record.hashes and plan.tiling == record.plan.tiling


def variant_of(record: Record, tuned: bool) -> Variant:
    asked = record.variant
    precision = Precision(asked.accumulate, activations=asked.activations)
    chooser = (
        Chooser.COST_MODEL if record.label in map(precision.labelled, (asked.path, UNTUNED)) else Chooser.FIXED_ORDER
    )
    return Variant(
        record.label,
        TileConfig(asked.path, asked.tile, asked.split_k),
        frozenset(asked.optimizations),
        precision,
        Chooser.TUNING if tuned else chooser,
    )


def remembered_hash(kernel: Kernel) -> str:
    about = compiler.source_key(kernel.shader), kernel.constants, kernel.subgroup_size
    key = hashlib.sha256(repr(about).encode()).hexdigest()[:16]
    return _hashes_in_use.setdefault(key, _hashes_on_file().get(key) or compiler.pipeline_hash(kernel))


@functools.cache
def _hashes_on_file() -> dict[str, str]:
    return dict(json.loads(_HASHES.read_bytes()))


@functools.cache
def _winners(facts: DeviceFacts) -> Winners:
    return Learned().winners(facts).hashing_by(remembered_hash)


if __name__ == "__main__":
    main()

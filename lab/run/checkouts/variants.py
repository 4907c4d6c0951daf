"""How a build compiled each variant of its shaders. ggml embeds one as `NAME_data` and `NAME_len`."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

_FILE = "variants.json"
_OF_FILES, _OF_DEPENDENCIES = ("-o", "-MF"), "-MD"


@dataclass(frozen=True)
class ShaderVariant:
    source: str  # from the top of the tree
    flags: tuple[str, ...]
    digest: str  # of its SPIR-V


def spirv_digest(spirv: bytes) -> str:
    return hashlib.sha256(spirv).hexdigest()[:16]


def record_variants(build: Path, source: Path, entry: Path) -> None:
    variants = {}
    for noted in build.rglob("*.spv.args"):
        words = os.fsdecode(noted.read_bytes()).split("\0")[:-1]
        kept = [
            word
            for previous, word in zip(["", *words], words, strict=False)
            if previous not in _OF_FILES and word not in (*_OF_FILES, _OF_DEPENDENCIES)
        ]
        files, spirv = [word for word in kept if word.startswith(f"{source}/")], noted.with_suffix("")
        if len(files) == 1 and spirv.is_file() and spirv.stem.isidentifier():
            flags = tuple(word for word in kept if word not in files)
            place = Path(files[0]).relative_to(source).as_posix()
            variants[spirv.stem] = ShaderVariant(place, flags, spirv_digest(spirv.read_bytes()))
    (entry / _FILE).write_bytes(msgspec.json.encode(variants, order="sorted"))


def variants_of(entry: Path) -> dict[str, ShaderVariant]:
    return msgspec.json.decode((entry / _FILE).read_bytes(), type=dict[str, ShaderVariant])

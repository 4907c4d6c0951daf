"""What llama.cpp does with each tensor of a GGUF file while it reads a prompt. docs/models.md has the rules."""

import enum
import functools
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace

from lab.files import DATA
from lab.quants.gguf_file import GgufFile, Tensor

OUTPUT, _EMBEDDING = "output", "token_embd"
_BLOCK = re.compile(r"blk\.(\d{1,9})\.")
# These architectures give an embedding for every token, and no logits.
_ENCODERS = re.compile(r".*bert.*|.*-embed(?:ding\d*)?|t5encoder|wavtokenizer-dec|clip|clef")
# These keep every token until after their last layer.
_CROPS_LATE = re.compile(r"gemma3n|nemotron_h.*|deepseek4\d*|hy_v4|hrm_text|kimi-k3\d*|inkling2.*|metis16|ricursive")


class Use(enum.Enum):
    EVERY_TOKEN = "every token"
    FEED_FORWARD = "feed-forward"  # which is for every token too, except in the last layer
    OUTPUTS = "outputs"  # a prompt has one, at its last token
    NOT_MULTIPLIED = "not multiplied"
    NEVER = "never"
    UNKNOWN = "unknown"


def role_of(tensor: Tensor) -> str:
    return re.sub(r"(?:blk\.|(?<=\.))\d+\.|\.weight$", "", tensor.name)


def uses_in(file: GgufFile) -> Iterator[tuple[Tensor, Use]]:
    """Lists every tensor of two or more dimensions. An embedding that doubles as the output is there twice."""
    architecture = str(file.metadata.get("general.architecture", ""))
    tensors = [tensor for tensor in file.tensors.values() if tensor.shape[1:] and all(tensor.shape)]
    is_encoder = bool(_ENCODERS.fullmatch(architecture))
    crops = not (is_encoder or _CROPS_LATE.fullmatch(architecture))
    layers = max(_layers(file, architecture), _count(file, f"{architecture}.decoder_block_count"))
    split_in_two = {_block_of(tensor) for tensor in tensors if role_of(tensor) == "attn_k_b"}
    with_own_keys = layers - _count(file, f"{architecture}.attention.shared_kv_layers")
    for tensor in tensors:
        use, block = _usual_use(role := role_of(tensor)), _block_of(tensor)
        if (
            block >= layers
            or (block >= with_own_keys and role in ("attn_k", "attn_v"))
            or (is_encoder and role == OUTPUT)
        ) or (role == "attn_kv_b" and block in split_in_two):
            use = Use.NEVER
        elif use is Use.FEED_FORWARD:
            use = Use.OUTPUTS if crops and block == layers - 1 else Use.EVERY_TOKEN
        yield tensor, use
    if not is_encoder and all(role_of(tensor) != OUTPUT for tensor in tensors):
        yield from ((replace(t, name=OUTPUT), Use.OUTPUTS) for t in tensors if role_of(t) == _EMBEDDING)


def _layers(file: GgufFile, architecture: str) -> int:
    """The blocks after them draft further tokens, for speculative decoding."""
    blocks = _count(file, f"{architecture}.block_count") or max(map(_block_of, file.tensors.values()), default=0) + 1
    drafting = [_block_of(t) for t in file.tensors.values() if ".nextn." in t.name]
    return max(min([blocks - _count(file, f"{architecture}.nextn_predict_layers"), *drafting]), 0)


def _count(file: GgufFile, key: str) -> int:
    return max(value, 0) if isinstance(value := file.metadata.get(key), int) else 0


def _block_of(tensor: Tensor) -> int:
    return int(found[1]) if (found := _BLOCK.search(tensor.name)) else -1


def _usual_use(role: str) -> Use:
    if role.startswith("nextn."):
        return Use.NEVER
    return _known().get(role, Use.NOT_MULTIPLIED if "norm" in role or role.endswith(".bias") else Use.UNKNOWN)


@functools.cache
def _known() -> dict[str, Use]:
    listed = tomllib.loads((DATA / "tensors.toml").read_text(encoding="utf-8"))
    return {role: Use(use) for use, roles in listed.items() for role in roles.split()}

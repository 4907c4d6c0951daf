"""llama-bench's tests and settings, under one name each whichever format they came in."""

import functools
import re
from collections.abc import Iterable

from lab.logs.timing import Work, is_a_size
from lab.spec import Problem
from lab.spec.problem import LARGEST_SIZE, LENGTH

# A depth is also written as the prompt that came before, as in tg64@pp128.
TEST = re.compile(
    r"\b(?:pp[ -]?(\d{1,9})(?: ?\+ ?tg ?(\d{1,9}))?|tg[ -]?(\d{1,9}))(?: ?@ ?(?:d|pp) ?(\d{1,9}))?\b", re.IGNORECASE
)
MODEL, DEVICE, FILE, BUILD = "model", "device", "file", "build"
# The Markdown table's name, then those of the other formats and of compare-llama-bench.py.
_NAMES = {
    MODEL: ("model_type",),
    DEVICE: ("gpu_info", "gpu", "device_description"),
    FILE: ("model_filename",),
    BUILD: ("build_commit",),
    "cpu": ("cpu_info",),
    "size": ("model_size",),
    "params": ("model_n_params",),
    "backend": ("backends", "backend_name"),
    "ngl": ("n_gpu_layers", "gpu layers"),
    "threads": ("n_threads",),
    "n_batch": ("batch size", "batch"),
    "n_ubatch": ("microbatch size", "ubatch", "ub"),
    "type_k": ("k type",),
    "type_v": ("v type",),
    "main_gpu": ("main gpu",),
    "sm": ("split_mode", "split mode"),
    "nkvo": ("no_kv_offload",),
    "fa": ("flash_attn", "flashattention", "flash attention"),
    "ts": ("tensor_split", "tensor split"),
    "ot": ("tensor_buft_overrides", "tensor overrides"),
    "dev": ("devices",),
    "mmap": ("use_mmap", "use mmap"),
    "dio": ("use_direct_io",),
    "embd": ("embeddings",),
    "nopo": ("no_op_offload",),
    "noh": ("no_host",),
    "mmq": ("mul_mat_q",),
    **dict.fromkeys(("n_cpu_moe", "cpu_mask", "cpu_strict", "poll", "depth", "n_depth", "ctx", "n_ctx", "vram"), ()),
}
SETTINGS = {spelling: name for name, others in _NAMES.items() for spelling in (name, *others)}
_SWITCHES = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d\d\b)")


@functools.lru_cache(maxsize=1 << 14)
def bench_work(model: str, prompt: int, generated: int, depth: int) -> Work | None:
    """n is the prompt's length or, without a prompt, the tokens generated."""
    if min(prompt, generated, depth) < 0 or not is_a_size(prompt or generated) or generated >= LARGEST_SIZE:
        return None
    test = (f"pp{LENGTH}+tg{generated}" if generated else f"pp{LENGTH}") if prompt else f"tg{LENGTH}"
    problem = Problem("", 0, prompt or generated, 0, model=model, test=f"{test} @ d{depth}" if depth else test)
    return Work(problem, tokens=prompt + generated)


def named_work(model: str, test: re.Match[str]) -> Work | None:
    prompt, then, generated, depth = (int(count or 0) for count in test.groups())
    return bench_work(model, prompt, then or generated, depth)


def settings_of(given: Iterable[tuple[str, object]]) -> dict[str, str]:
    settings = {}
    for name, value in given:
        text = "" if value is None else str(value).strip()
        if text:
            name = SETTINGS.get(name.lower(), name)
            settings[name] = _as_in_the_table(name, text)
    return settings


def _as_in_the_table(name: str, text: str) -> str:
    if name in ("size", "params", "ts"):
        text = _DECIMAL_COMMA.sub(".", " ".join(text.split()))
    if name in ("size", "params") and text.isdecimal() and len(text) < 20:
        base, units = (1024, ("MiB", "GiB")) if name == "size" else (1000, ("M", "B"))
        large = int(text) >= base**3
        return f"{int(text) / base ** (2 + large):.2f} {units[large]}"
    return _SWITCHES.get(text.lower(), text)

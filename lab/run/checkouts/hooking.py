"""Makes a copy of a tree offer its matmuls to a bundle. It only adds lines and files of the lab's own."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lab.errors import UnsupportedError
from lab.files import RUNNER
from lab.plurals import listed
from lab.run.checkouts.snapshot import Snapshot, snapshot_of
from lab.spec.variant import Tree
from lab.store.bundles import read_bundle

_BACKEND, _OWN = "src/ggml-vulkan/", "matmul-lab/"
_DOORS, _END = ("ggml_vk_mul_mat", "ggml_vk_mul_mat_id"), "ggml_vk_cleanup"
_CONTEXT = r"ggml_backend_vk_context\s*\*\s*(\w+)"
_OF_A_DOOR = (
    rf"{_CONTEXT},\s*vk_context\s*&\s*(\w+),\s*(?:const\s+)?(?:struct\s+)?ggml_cgraph\s*\*\s*(\w+),\s*int\s+(\w+)"
)
# What runner/ggml/ takes from ggml, and that an older or a newer one might lack.
_USED = """
    ggml_vk_tensor_subbuffer ggml_vk_create_buffer_device ggml_vk_sync_buffers ggml_op_is_empty vk_instance bda_addr
    buffer_device_address coopmat_support coopmat2 num_additional_fused_ops prealloc_split_k_need_sync
    unsynced_nodes_read unsynced_nodes_written GGML_OP_ADD_ID GGML_PREC_F16 GGML_TENSOR_FLAG_COMPUTE
    GGML_OP_RMS_NORM GGML_OP_GLU GGML_GLU_OP_SWIGLU ggml_get_glu_op ggml_node_has_n_uses
"""
_BYTES_IN_A_LINE = 2048


def source_to_build(tree: Tree) -> Snapshot:
    snapshot = snapshot_of(tree)
    return _with_bundle(snapshot, read_bundle(Path(tree.kernels)).files) if tree.kernels else snapshot


def _with_bundle(snapshot: Snapshot, bundle: Mapping[str, bytes]) -> Snapshot:
    """The bundle goes into the library, so that it cannot be left behind, and the library's hash covers it."""
    backend = snapshot.ggml + _BACKEND
    source, build_file = f"{backend}ggml-vulkan.cpp", f"{backend}CMakeLists.txt"
    _require_names(snapshot, backend)
    texts = {
        backend + _OWN + file.relative_to(RUNNER).as_posix(): file.read_text("utf-8") for file in RUNNER.glob("*/*.*")
    }
    texts |= {
        f"{backend}{_OWN}lab_runner.h": (RUNNER / "lab_runner.h").read_text("utf-8"),
        f"{backend}{_OWN}ggml/embedded.cpp": _embedded(bundle),
        source: _hooked(snapshot, snapshot.text(source).replace("\r\n", "\n")),
        build_file: f'{snapshot.text(build_file)}\ninclude("${{CMAKE_CURRENT_LIST_DIR}}/{_OWN}ggml/lab_ggml.cmake")\n',
    }
    return replace(snapshot.with_texts(texts), edited=snapshot.edited, has_kernels=True)


def _require_names(snapshot: Snapshot, backend: str) -> None:
    headers = (f"{snapshot.ggml}include/ggml.h", f"{snapshot.ggml}src/ggml-impl.h")
    files = [path for path in snapshot.files if path.startswith((backend, *headers)) and path.endswith((".h", ".cpp"))]
    words = set(re.findall(r"\w+", "\n".join(map(snapshot.text, files))))
    if "lab_ggml" in words:
        raise _misfit(snapshot, "it has the lab's kernels already")
    if missing := [name for name in (*_DOORS, _END, *_USED.split()) if name not in words]:
        raise _misfit(snapshot, f"its Vulkan backend has no {listed(missing, 3)}")


def _hooked(snapshot: Snapshot, text: str) -> str:
    doors = [_definition(snapshot, text, name, _OF_A_DOOR) for name in _DOORS]
    end = _definition(snapshot, text, _END, _CONTEXT)
    if not (closing := re.compile(r"^\}", re.MULTILINE).search(text, end.end())):
        raise _misfit(snapshot, f"its {_END} has no end at the start of a line")
    lines = {door.end(): f"\n    if (lab_ggml::takes({', '.join(door.groups())})) return;" for door in doors}
    lines[closing.start()] = f"    lab_ggml::forget({end[1]});\n"
    lines[min(one.start() for one in (*doors, end))] = f'#include "{_OWN}ggml/lab_ggml.h"\n'
    for place in sorted(lines, reverse=True):
        text = text[:place] + lines[place] + text[place:]
    return text


def _definition(snapshot: Snapshot, text: str, name: str, parameters: str) -> re.Match[str]:
    found = list(re.finditer(rf"^(?:static\s+)?void\s+{name}\s*\(\s*{parameters}\s*\)\s*\{{", text, re.MULTILINE))
    if len(found) != 1:
        raise _misfit(snapshot, f"its ggml-vulkan.cpp does not define {name} once, with the parameters that are known")
    return found[0]


def _misfit(snapshot: Snapshot, why: str) -> UnsupportedError:
    return UnsupportedError(f"{snapshot.name} cannot take a bundle: {why}; use a commit near llama.cpp 1.0.0")


def _embedded(files: Mapping[str, bytes]) -> str:
    """A compiler reads a string far more quickly than a list of numbers."""
    escapes = [f"\\{byte:03o}" for byte in range(256)]

    def literal(content: bytes) -> str:
        parts = (content[start : start + _BYTES_IN_A_LINE] for start in range(0, len(content), _BYTES_IN_A_LINE))
        return "\n".join(f'"{"".join(map(escapes.__getitem__, part))}"' for part in parts)

    entries = "".join(f"{{{literal(name.encode())},\n{literal(data)}, {len(data)}}},\n" for name, data in files.items())
    return (
        '#include "../lab_runner.h"\n#pragma GCC diagnostic ignored "-Woverlength-strings"\n'
        f"extern const lab_file lab_embedded_files[] = {{\n{entries}}};\n"
        f"extern const size_t lab_embedded_count = {len(files)};\n"
    )

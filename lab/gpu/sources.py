"""The shaders' files. A file's name has no folder, except for a type's, so an include is the same wherever it lies."""

import re
from dataclasses import replace
from pathlib import Path

from lab.errors import CompileError
from lab.files import SHADERS
from lab.spec import Kernel, Shader

_FOLDERS = ("paths", "passes", "probes", "include")
_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
_CONSTANT = re.compile(r"\bconstant_id\s*=\s*(\d+)\s*\)\s*const\s+\w+\s+(\w+)")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def shader_files() -> dict[str, Path]:
    files = (file for file in SHADERS.glob("*/*") if file.suffix in (".comp", ".glsl"))
    return dict(sorted((f.name if f.parent.name in _FOLDERS else f"{f.parent.name}/{f.name}", f) for f in files))


def shader_path(name: str) -> Path | None:
    return next((file for folder in (*_FOLDERS, "") if (file := SHADERS / folder / name).is_file()), None)


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)


def includes_of(text: str) -> list[str]:
    return _INCLUDE.findall(text)


def sources_of(shader: Shader) -> dict[str, str]:
    """Gives the text of the shader and of every file that it includes, by name."""
    overlay, found, pending = dict(shader.overlay), dict[str, str](), [shader.file]
    while pending:
        name = pending.pop()
        if Path(name).anchor or ".." in Path(name).parts:  # the cache would never see such a file change
            raise CompileError(f"cannot include {name}, which is outside the lab's shaders; paste its text in")
        if name not in found and name in overlay:
            found[name] = overlay[name]
        elif name not in found and (file := shader_path(name)):
            found[name] = file.read_text(encoding="utf-8")
        else:
            continue  # glslc reports a missing file with its line
        pending += includes_of(found[name])
    return found


def constants_by_id(kernel: Kernel) -> dict[int, int]:
    """Finds each constant by its name. One that an edit has renamed or removed keeps the id of the original's."""
    shader, values = kernel.shader, dict(kernel.constants)
    unedited = replace(shader, overlay=tuple(file for file in shader.overlay if not shader_path(file[0])))
    original, edited = (
        {name: int(id) for id, name in _CONSTANT.findall(without_comments("\n".join(sources_of(one).values())))}
        for one in (unedited, shader)
    )
    if undeclared := values.keys() - original.keys() - edited.keys():
        raise CompileError(f"{shader.file} declares no constant {min(undeclared)}; give it a constant_id there")
    ids = {name: id for name, id in original.items() if name not in edited} | edited
    return {id: values[name] for name, id in ids.items() if name in values}

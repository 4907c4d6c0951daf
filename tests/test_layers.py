import ast
import re
import subprocess
import sys

import pytest
from support import ROOT

import lab
from lab.kernels.paths import PATH_NAMES

TOP_DOWN = ["__main__", "cli", "__init__", "api", "views", "tools", "analysis", "logs", "run", "store", "kernels"]
TOP_DOWN += ["gpu", "spec", "quants", "files", "text", "plurals", "errors", "version"]
NEED_NO_DEVICE = {"analysis", "logs"}
ONLY_IN = {
    "vulkan": {"gpu"},
    "rattler": {"gpu"},
    "gguf": {"quants"},
    "ipywidgets": {"views"},
    "plotly": {"views", "api"},
}
SOURCES = sorted((ROOT / "lab").rglob("*.py"))


def nodes(file):
    return ast.walk(ast.parse(file.read_text(encoding="utf-8")))


def imports(file):
    for node in nodes(file):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", TOP_DOWN)
def test_imports_point_down(layer):
    allowed = set(TOP_DOWN[TOP_DOWN.index(layer) :]) - ({"run", "kernels", "gpu"} if layer in NEED_NO_DEVICE else set())
    files = [*(ROOT / "lab" / layer).rglob("*.py"), *(ROOT / "lab").glob(f"{layer}.py")]
    assert files
    for file in files:
        for package, *inner in imports(file):
            assert package != "lab" or [*inner, "__init__"][0] in allowed, file
            assert layer in ONLY_IN.get(package, {layer}), file


def test_every_module_has_a_layer():
    assert {path.stem for path in (ROOT / "lab").iterdir()} - {"__pycache__"} == set(TOP_DOWN)


def test_only_the_api_chooses_a_device():
    choosing = re.compile(r"(?<!def )choose_device\(|\bSession\(|environ.*LAB_DEVICE")
    assert [file for file in SOURCES if choosing.search(file.read_text("utf-8"))] == [ROOT / "lab/api/session.py"]


def test_no_code_outside_the_paths_names_one():
    """With no name to compare, it can only ask a path about itself."""
    outside = [file for file in SOURCES if file.parent != ROOT / "lab" / "kernels" / "paths"]
    named = [
        f"{file.name}:{node.lineno}"
        for file in outside
        for node in nodes(file)
        if isinstance(node, ast.Constant) and node.value in PATH_NAMES
    ]
    assert named == []
    modules = {file.stem for file in (ROOT / "lab" / "kernels" / "paths").glob("*.py")}
    assert [
        file for file in outside for parts in imports(file) if parts[2:3] == ["paths"] and parts[3] in modules
    ] == []


def test_importing_the_lab_loads_no_vulkan():
    code = "import sys, lab.cli; from lab import *; sys.exit('vulkan' in sys.modules or 'plotly' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_error_is_a_lab_error():
    assert all(issubclass(getattr(lab, name), lab.LabError) for name in lab.__all__ if name.endswith("Error"))

import ast
import subprocess
import sys

import pytest
from support import ROOT

import lab

TOP_DOWN = ["__main__", "cli", "__init__", "api", "views", "bench", "results", "kernels", "gpu", "quants"]
TOP_DOWN += ["files", "errors", "version"]
ONLY_IN = {
    "vulkan": {"gpu"},
    "rattler": {"gpu"},
    "gguf": {"quants"},
    "ipywidgets": {"views"},
    "plotly": {"views", "api"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", TOP_DOWN)
def test_imports_point_down(layer):
    allowed = set(TOP_DOWN[TOP_DOWN.index(layer) :]) - ({"kernels", "gpu"} if layer == "results" else set())
    files = [*(ROOT / "lab" / layer).rglob("*.py"), *(ROOT / "lab").glob(f"{layer}.py")]
    assert files
    for file in files:
        for package, *inner in imports(file):
            assert package != "lab" or [*inner, "__init__"][0] in allowed, file
            assert layer in ONLY_IN.get(package, {layer}), file


def test_every_module_has_a_layer():
    assert {path.stem for path in (ROOT / "lab").iterdir()} - {"__pycache__"} == set(TOP_DOWN)


def test_importing_the_lab_loads_no_vulkan():
    code = "import sys, lab, lab.cli; sys.exit('vulkan' in sys.modules or 'plotly' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_error_is_a_lab_error():
    assert all(issubclass(getattr(lab, name), lab.LabError) for name in lab.__all__ if name.endswith("Error"))

"""The lab as others install it: into a new environment, away from this checkout."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import urllib.request
import zipfile

import pytest
from notebook_server import serving
from support import ROOT, run_command

from lab.files import NOTEBOOKS, cache_folder

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "--quiet"]  # as pip, in a tenth of the time


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """Today's files, committed or not."""
    folder = tmp_path / "repository"
    for name in ("lab", "data", "notebooks", "runner", "shaders"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message=All"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_measures_reports_and_opens(source, repository, tmp_path):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*UV, "build", "--wheel", f"--out-dir={tmp_path}", cwd=repository)
        (requirement,) = tmp_path.glob("*.whl")
        tracked = run("git", "ls-files", "lab", "data", "notebooks", "runner", "shaders", cwd=repository).splitlines()
        packed = (
            name for name in zipfile.ZipFile(requirement).namelist() if not re.search(r"\.dist-info/|\.data/", name)
        )
        assert {name.removeprefix("lab/_bundled/") for name in packed} == set(tracked)
    run(*UV, "venv", f"--python={sys.executable}", "new", cwd=tmp_path)
    run(*UV, "pip", "install", "--python=new", requirement, cwd=tmp_path)
    shutil.rmtree(repository)

    assert (tmp_path / "new" / "share" / "jupyter" / "labextensions" / "vulkan-matmul-lab" / "extension.js").exists()
    command = tmp_path / "new" / "bin" / "matmul-lab"
    run(command, "run", "--type=q4_K", "--m=32", "--k=256", "--n=9", "--out=run.jsonl", cwd=tmp_path)
    run(command, "report", "run.jsonl", cwd=tmp_path)
    assert "q4_K" in (tmp_path / "report.html").read_text(encoding="utf-8")

    mine = tmp_path / "notebooks" / "02-cliffs.ipynb"
    mine.parent.mkdir()
    mine.write_text("my edits")
    unwritable = dict.fromkeys(("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"), str(mine / "as under a read-only home"))
    with serving(tmp_path, [command], **unwritable) as address:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"JupyterLab" in direct.open(address).read()
        listed = json.load(direct.open(address.replace("lab/tree/01-device.ipynb", "api/contents")))["content"]
    assert {entry["name"] for entry in listed} == {file.name for file in NOTEBOOKS.glob("*.ipynb")}
    assert mine.read_text() == "my edits" and "Traceback" not in (tmp_path / "log").read_text()


@pytest.fixture
def no_network():
    """The environment where every request goes to a proxy that refuses it."""
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_port}"
        yield {"HTTPS_PROXY": address, "https_proxy": address, "NO_PROXY": "", "no_proxy": ""}
        proxy.shutdown()


def test_with_no_network_and_no_compiler_it_says_what_to_install(tmp_path, no_network):
    (tmp_path / "tools").mkdir()
    for name in ("loader", "lavapipe"):
        if (fetched := cache_folder() / "tools" / name).exists():
            (tmp_path / "tools" / name).symlink_to(fetched)
    bare = {"LAB_CACHE_DIR": str(tmp_path), "PATH": "", "VULKAN_SDK": "", "LAB_NO_DOWNLOAD": ""}
    done = run_command("run", "--type=q4_K", "--m=32", "--k=256", "--n=9", **bare, **no_network)
    assert (done.returncode, done.stdout) == (2, "") and "Traceback" not in done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("error: a recent glslc was not found and fetching it failed")
    assert last.endswith("install the Vulkan SDK (1.4 or later) or conda-forge's shaderc, and put its glslc on PATH")

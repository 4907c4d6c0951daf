import dataclasses
import os

import hypothesis
import pytest
from browser import open_chromium, open_playwright, open_tab
from notebook_server import WAIT_MS, Server, serving
from trees import PracticeTree

import lab
from benchmarks import freshness
from lab.api.session import default_session
from lab.gpu import compiler
from lab.gpu.sources import shader_path
from lab.kernels.paths import PATHS
from lab.run.ggml.builds import CONDA_FORGE, find_build

# These start first, or one of their tests would run on alone when all else has ended.
LONGEST = ("test_tour", "test_working_day")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also full sizes, and validation of every hazard")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"chromium", "server", "ggml_folder", "tree"} & set(item.fixturenames):
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.stem not in LONGEST)


@pytest.fixture
def thorough(request):
    return request.config.getoption("thorough")


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAB_TUNING_DIR", str(tmp_path_factory.mktemp("tuning")))
        patch.setenv("LAB_BUILDS_DIR", str(tmp_path_factory.mktemp("builds")))
        patch.setenv("LAB_SHARE_DEVICE", "1")  # the test processes would otherwise take turns
        yield


@pytest.fixture(autouse=True)
def few_samples(request, monkeypatch):
    """Only a test of the verdicts needs narrow intervals, and it is marked `full_samples`."""
    if not request.node.get_closest_marker("full_samples"):
        monkeypatch.setattr("lab.run.timer._SOFTWARE_BUDGET_S", 0)
        monkeypatch.setattr("lab.tools.workbench.editable.COMPILE_ROUNDS", 0)


@pytest.fixture
def tuning_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TUNING_DIR", str(tmp_path / "tuning"))
    return tmp_path / "tuning"


@pytest.fixture
def session():
    return default_session()


@pytest.fixture
def recordings_compiler(monkeypatch):
    """Stored hashes of pipelines hold for one version of glslc."""
    monkeypatch.setenv("PATH", os.environ["PATH"])
    freshness.use_the_recordings_compiler()
    yield
    compiler._compiler_for.cache_clear()


@pytest.fixture(scope="session")
def ggml_folder():
    """A real build: the user's, or conda-forge's."""
    try:
        return find_build(os.environ.get("GGML_LIB_DIR") or CONDA_FORGE).base.parent
    except lab.SetupError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture
def tree(tmp_path):
    """The practice tree at its first commit, on a branch `work`. Its folder has an awkward name."""
    made = PracticeTree(tmp_path / "my tree@home=1")
    made.git("checkout", "-B", "master", "v1")
    made.git("checkout", "-b", "work")
    return made


@pytest.fixture(scope="session")
def results():
    """A small real sweep, before and after, on both sides of the first cliff."""
    return lab.sweep(type="q4_K", m=64, k=256, n=[128, 129], variant=["before", "after"])


@pytest.fixture
def results_file(results, tmp_path):
    results.save(tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"


@pytest.fixture(scope="module")
def playwright():
    with open_playwright() as opened:
        yield opened


@pytest.fixture(scope="module")
def chromium(playwright):
    with open_chromium(playwright) as opened:
        yield opened


@pytest.fixture
def tab(chromium):
    with open_tab(chromium) as opened:
        yield opened


@pytest.fixture
def laptop(chromium):
    """It is a page of 1280 × 720."""
    with open_tab(chromium, 1280, 720) as opened:
        yield opened.page
    assert opened.outside_requests == []


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyterlab")
    with serving(folder, GGML_LIB_DIR="", LAB_TUNING_DIR=str(folder / "tuning")) as address:
        yield Server(address, folder / "notebooks")


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.end_kernels()


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=WAIT_MS)
    return expect


@pytest.fixture
def broken_scalar_path(monkeypatch):
    source, honest = shader_path("scalar.comp").read_text(), PATHS["scalar"].plan
    broken = source.replace("] += dot(", "] -= dot(")
    assert broken != source

    def sabotaged(kernel):
        shader = dataclasses.replace(kernel.shader, overlay=(*kernel.shader.overlay, ("scalar.comp", broken)))
        return dataclasses.replace(kernel, shader=shader) if shader.file == "scalar.comp" else kernel

    monkeypatch.setattr(PATHS["scalar"], "plan", lambda *arguments: honest(*arguments).with_kernels(sabotaged))

import dataclasses
import os

import hypothesis
import pytest
from browser import CHROMIUM, open_browser, open_tab

import lab
from lab.bench.ggml.builds import CONDA_FORGE, find_build
from lab.files import SHADERS
from lab.kernels import scalar

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="the slow cases too: full sizes, every type, validation")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("thorough"):
        pytest.skip("only with --thorough")


@pytest.fixture
def thorough(request):
    return request.config.getoption("thorough")


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAB_TUNING_DIR", str(tmp_path_factory.mktemp("tuning")))
        patch.setenv("LAB_SHARE_DEVICE", "1")  # the test processes would otherwise take turns
        yield


@pytest.fixture(autouse=True)
def few_samples(request, monkeypatch):
    """Only a test of the verdicts needs narrow intervals, and it is marked `full_samples`."""
    if not request.node.get_closest_marker("full_samples"):
        monkeypatch.setattr("lab.bench.timing._SOFTWARE_BUDGET_S", 0)


@pytest.fixture
def tuning_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TUNING_DIR", str(tmp_path / "tuning"))
    return tmp_path / "tuning"


@pytest.fixture(scope="session")
def ggml_folder():
    """A real build: the user's, or conda-forge's."""
    try:
        return find_build(os.environ.get("GGML_LIB_DIR") or CONDA_FORGE).vulkan.parent
    except lab.SetupError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def results():
    """A small real sweep, before and after, on both sides of the first cliff."""
    return lab.sweep(type="q4_K", m=64, k=256, n=[128, 129], variant=["before", "after"])


@pytest.fixture
def results_file(results, tmp_path):
    results.save(tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"


@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on PATH")
    with open_browser() as opened:
        yield opened


@pytest.fixture
def tab(chromium):
    with open_tab(chromium) as opened:
        yield opened


@pytest.fixture
def broken_scalar_path(monkeypatch):
    source, honest = (SHADERS / "scalar.comp").read_text(), scalar.matmul_shader
    broken = source.replace("] += dot(", "] -= dot(")
    assert broken != source

    def sabotaged(*arguments, **options):
        shader = honest(*arguments, **options)
        return dataclasses.replace(shader, overlay=(*shader.overlay, ("scalar.comp", broken)))

    monkeypatch.setattr(scalar, "matmul_shader", sabotaged)

import numpy as np
import pytest
from support import HOPPER

import lab
from lab.api.session import default_session
from lab.gpu import compiler, fetch
from lab.gpu.hardware import unusable_gpu_notice
from lab.run.session import release_vulkan
from lab.spec.device import DeviceFacts, choose_device

SOFTWARE = DeviceFacts(**vars(HOPPER) | {"index": 1, "name": "llvmpipe (LLVM 20)", "kind": "software"})


def shader(body):
    main = '#version 460\n#include "part.glsl"\n'
    return compiler.Shader("test.comp", overlay=(("test.comp", main), ("part.glsl", body)))


@pytest.mark.parametrize(("wanted", "index"), [("", 0), ("1", 1), ("0", 0), ("LLVMpipe", 1)])
def test_choosing_a_device(wanted, index):
    assert choose_device([SOFTWARE, HOPPER], wanted).index == index


def test_a_gpu_is_never_hidden_behind_lavapipe(tmp_path):
    assert unusable_gpu_notice([SOFTWARE], tmp_path) is None
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot" / "vendor").write_text("0x10de\n")
    (tmp_path / "slot" / "class").write_text("0x030200\n")
    assert "NVIDIA GPU that Vulkan cannot use" in unusable_gpu_notice([SOFTWARE], tmp_path)
    assert unusable_gpu_notice([SOFTWARE, HOPPER], tmp_path) is None


def test_data_larger_than_the_staging_buffer_comes_back_unchanged():
    data, device = np.random.default_rng(0).integers(0, 256, 2**25 + 3, np.uint8), default_session().device
    with device.allocate(data.nbytes) as buffer:
        device.upload(buffer, data)
        assert np.array_equal(device.download(buffer, data.nbytes), data)


def test_the_device_opens_again_after_release():
    weights, b = lab.Weights.random("q4_0", 4, 32), np.ones((1, 32))
    first = lab.matmul(weights, b)
    release_vulkan()
    assert np.array_equal(lab.matmul(weights, b), first)


def test_the_compiler_is_cached_by_the_content_of_includes(monkeypatch):
    one, two = (shader(f"layout(local_size_x = {size}) in; void main() {{}}") for size in (1, 2))
    compiled = compiler.compile_shader(one)
    assert compiler.compile_shader(two) != compiled
    monkeypatch.setattr(compiler, "_run", lambda *arguments: pytest.fail("compiled again"))
    assert compiler.compile_shader(one) == compiled


def test_a_compile_error_names_its_file_and_line():
    with pytest.raises(lab.CompileError, match=r"part\.glsl:2"):
        compiler.compile_shader(shader("void main() {\n nonsense; }"))


def test_downloads_can_be_forbidden(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("LAB_NO_DOWNLOAD", "1")
    with pytest.raises(lab.SetupError, match="LAB_NO_DOWNLOAD forbids fetching it; install the Vulkan SDK"):
        fetch.fetch(fetch.COMPILER)
    assert list(tmp_path.iterdir()) == []

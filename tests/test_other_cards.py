"""Cards that we lack: their plans are checked as data, and their subgroup sizes and drivers are borrowed."""

import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cards import CARDS
from hypothesis import given, settings
from hypothesis import strategies as st
from plan_checks import require_sound
from support import FASTEST, QUANTISING, run_command, variant

import lab
from lab.api.session import default_session
from lab.gpu.compiler import compile_shader
from lab.kernels.planner import available_paths, make_plan
from lab.quants.types import TYPES
from lab.spec.precision import Precision
from lab.spec.problem import Problem
from lab.tools.tuner.search import candidates

each_card = pytest.mark.parametrize("card", CARDS, ids=lambda card: card.name)
problems = st.builds(
    lambda type, m, n, blocks: Problem(type, m, n, blocks * TYPES[type].block_size),
    st.sampled_from(list(TYPES)),
    st.integers(1, 20_000),
    st.integers(1, 9) | st.integers(1, 2000),
    st.integers(1, 70) | st.integers(1, 4).map(lambda times: 16 * times),
)


@each_card
@settings(max_examples=40)
@given(problem=problems, name=st.sampled_from(["bare", "before", "after"]), split_k=st.none() | st.integers(1, 9))
def test_every_plan_is_within_the_limits_and_covers_d_once(card, problem, name, split_k):
    ways = [variant(name, path, split_k=None if path == "matvec" else split_k) for path in available_paths(card)]
    if TYPES[problem.type].quantised:
        ways += [variant(name, path, precision=QUANTISING) for path in available_paths(card, "q8_1")]
    ways += [variant("after+stream_k", "fragment")] if "fragment" in available_paths(card) else []
    for way in (*ways, FASTEST):
        if way.path != "matvec" or problem.n <= 8:
            require_sound(make_plan(problem, way, card), card)


@each_card
@settings(max_examples=3)
@given(problem=problems)
def test_so_is_every_plan_that_the_tuner_tries(card, problem):
    may_quantise = TYPES[problem.type].quantised and available_paths(card, "q8_1")
    for precision in [Precision(), QUANTISING] if may_quantise else [Precision()]:
        best = make_plan(problem, dataclasses.replace(FASTEST, precision=precision), card)
        for plan in candidates(best, precision, card):
            require_sound(plan, card)


# What each SPIR-V capability that the shaders declare needs of a device, by its number in that specification.
NEEDS = {
    9: "shaderFloat16",
    11: "shaderInt64",
    22: "shaderInt16",
    39: "shaderInt8",
    63: "subgroupArithmetic",
    4433: "storageBuffer16BitAccess",
    4448: "storageBuffer8BitAccess",
    5345: "vulkanMemoryModel",
    5347: "bufferDeviceAddress",
    6018: "shaderIntegerDotProduct",
    6019: "shaderIntegerDotProduct",
    6022: "cooperativeMatrix",
}
OF_EVERY_DEVICE = {1, 61}  # Shader, GroupNonUniform


def capabilities_of(kernel):
    words = np.frombuffer(compile_shader(kernel.shader), np.uint32)[5:]
    return set(words[1::2][: np.argmax(words[::2] != (2 << 16 | 17))].tolist()) - OF_EVERY_DEVICE


@pytest.mark.parametrize("card", [CARDS[2], CARDS[-2], CARDS[-1]], ids=lambda card: card.name)
def test_no_shader_needs_a_feature_that_the_card_lacks(card):
    ways = [variant("after", path) for path in set(available_paths(card)) - {"fragment"}]
    for way in ways + [variant("after", path, precision=QUANTISING) for path in available_paths(card, "q8_1")]:
        for kernel in make_plan(Problem("q4_0", 4096, 1, 4096), way, card).kernels:
            declared = capabilities_of(kernel)
            assert declared and {NEEDS.get(number, number) for number in declared} <= set(card.features)


def check_plain_paths(thorough, more="", **environment):
    few = ["--type=q4_0", "--no-edges"]
    done = run_command("check", f"--path=scalar,matvec{more}", *few * (not thorough), **environment)
    assert done.returncode == 0 and done.stderr.endswith(" 0 wrong\n"), done.stderr
    return done.stderr


@pytest.mark.parametrize("size", [4, 16])
def test_scalar_and_matvec_with_other_subgroup_sizes(size, thorough):
    if not default_session().facts.lavapipe:
        pytest.skip("only lavapipe can change its subgroup size")
    said = check_plain_paths(
        thorough, ",intdot", LP_NATIVE_VECTOR_WIDTH=str(32 * size), MESA_SHADER_CACHE_DISABLE="true"
    )
    assert f"subgroups of {size}\n" in said and "paths: scalar, matvec\n" in said


@pytest.mark.slow
def test_scalar_and_matvec_on_debian_12s_lavapipe(tmp_path, thorough):
    """Unpacked and not installed, or it would be every other test's driver. Its LLVM comes with Chromium."""
    fetched = shutil.which("apt-get") and subprocess.run(
        ["apt-get", "download", "mesa-vulkan-drivers=22.3.*"], cwd=tmp_path, capture_output=True
    )
    if not fetched or fetched.returncode:
        pytest.skip("this system's packages have no Mesa 22.3")
    subprocess.run(["dpkg", "-x", *tmp_path.glob("*.deb"), tmp_path], check=True)
    (manifest,), (library,) = tmp_path.rglob("lvp_icd*.json"), tmp_path.rglob("libvulkan_lvp.so")
    if "not found" in subprocess.run(["ldd", library], capture_output=True, text=True).stdout:
        pytest.skip("Mesa 22.3 needs libllvm15 and the X11 libraries")
    manifest.write_text(re.sub(r'[^"]*libvulkan_lvp\.so', str(library), manifest.read_text()))
    assert "Mesa 22.3" in check_plain_paths(thorough, VK_DRIVER_FILES=str(manifest), LAB_DEVICE="")


@pytest.mark.slow
def test_the_check_on_swiftshader(thorough):
    """It comes with Chromium, and can load nothing under 32 bits."""
    if not (manifest := next(Path("/usr/lib").glob("chromium*/vk_swiftshader_icd.json"), None)):
        pytest.skip("this system has no Chromium with SwiftShader")
    cases = ["--full"] if thorough else ["--type=q6_K,f32,f16", "--no-edges", "--random=3"]
    done = run_command("check", *cases, VK_DRIVER_FILES=str(manifest), LAB_DEVICE="")
    assert done.returncode == 0 and done.stderr.endswith("(SwiftShader driver): 0 wrong\n"), done.stderr
    assert {line.split()[0] for line in done.stdout.splitlines()[1:]} == {"scalar", "matvec", "intdot"}
    assert "Not checked: this device cannot run scalar on " in done.stderr


def test_a_card_with_words_alone_gets_no_kernel_that_needs_less():
    card = dataclasses.replace(CARDS[-2], features=("bufferDeviceAddress", "subgroupArithmetic"))
    ways = [(type, "scalar") for type, kind in TYPES.items() if kind.in_words] + [("q6_K", "matvec")]
    for type, path in ways:
        kernel = make_plan(Problem(type, 4096, 1, 4096), variant("after", path), card).matmul.kernel
        assert {NEEDS[number] for number in capabilities_of(kernel)} <= set(card.features)
    with pytest.raises(lab.UnsupportedError, match=r"lacks storageBuffer16BitAccess.*which q6_K needs"):
        make_plan(Problem("q6_K", 4096, 9, 4096), FASTEST, card)

"""Reading a user's tree, and building a copy of it with the real CMake."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import run_command
from trees import BACKEND, BROKEN_C, CASE, COMMENT, DECODERS, SLOW, TYPO, WRONG, started

import lab
from lab.cli import main
from lab.run.checkouts import cache
from lab.run.checkouts.snapshot import snapshot_of
from lab.run.ggml.builds import find_build
from lab.tools.peers import make_peers


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_BUILDS_DIR", str(tmp_path / "the builds"))
    return lambda: [entry for entry in cache.entries() if entry.kind in ("build", "unfinished")]


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """Runs some lines of shell before each compilation of the backend, for as long as the file that it gives exists."""

    def install(lines):
        script, armed = tmp_path / "launcher", tmp_path / "armed"
        script.write_text(
            f'#!/bin/sh\ncase "$*" in *ggml-vulkan.c) [ -e {armed} ] && {{ {lines}; }};; esac\nexec "$@"\n'
        )
        script.chmod(0o755)
        armed.touch()
        monkeypatch.setenv("LAB_CMAKE_ARGS", f"-DCMAKE_C_COMPILER_LAUNCHER={script}")
        return armed

    return install


def run_flags(tree, source="@"):
    return [
        "run",
        "--type",
        "q8_0",
        *(f"--{a}={b}" for a, b in CASE.items()),
        "--path",
        "ggml",
        "--ggml",
        f"mine={tree.folder}{source}",
    ]


def is_right(tree):
    return lab.sweep(type="q8_0", **CASE, path="ggml", ggml=tree.checkout).to_frame().error.isna().all()


def test_a_tree_is_built_as_it_stands_and_at_a_ref_and_is_left_alone(tree, builds):
    commit = tree.git("rev-parse", "HEAD")[:9]
    tree.edit(*WRONG)
    tree.git("add", DECODERS)
    os.utime(tree.folder / BACKEND)  # which would make `git status` write the index
    with tree.left_alone(), pytest.warns(lab.LabWarning, match="mine"):
        sides = {"master": tree.checkout.at("master"), "mine": tree.checkout}
        results = lab.sweep(type="q8_0", **CASE, path="ggml", ggml=sides)
    frame = results.to_frame()
    assert list(frame.peer) == [f"ggml practice {commit} vulkan", f"ggml practice {commit}-dirty vulkan"]
    assert list(frame.time_us.isna()) == [False, True] and set(frame.pipelines) == {"matmul_q8_0"}
    assert f"--ggml master=FOLDER@{commit} --ggml mine=FOLDER@ " in results.to_markdown()
    assert len(builds()) == 2


def test_a_build_that_is_started_inside_the_tree_writes_nothing_there(tree, monkeypatch):
    tree.edit("CMakeLists.txt", "add_library(", "execute_process(COMMAND touch a.out)\nadd_library(")
    for inside in (".", "ggml", "ggml/src/ggml-vulkan"):
        monkeypatch.chdir(tree.folder / inside)
        with tree.left_alone():
            assert lab.Checkout(".").folder == tree.folder and lab.Checkout(".").build()


def test_only_a_change_to_ggml_costs_a_build(tree, builds):
    first = tree.checkout.at("master").build()
    (tree.folder / "notes.txt").write_text("mine")
    tree.edit("tools/llama-bench.c", "// Times", "// It times")
    (tree.folder / "ggml" / "out").mkdir()
    for name in ("CMakeCache.txt", "ggml.o"):
        (tree.folder / "ggml" / "out" / name).write_text("a build of the user's own")
    assert tree.checkout.build() == first
    tree.edit(*COMMENT)
    second = tree.checkout.build()
    assert second != first and find_build(str(second)).digest() == find_build(str(first)).digest()
    assert "ggml-vulkan.c.o" not in (second.parent / "build.log").read_text()


def test_one_trees_defaults_and_files_never_reach_the_next(tree, builds):
    wrong_if_on = 'option(ODD "" ON)\nif(ODD)\nadd_compile_definitions(ODD)\nendif()\nadd_library(ggml-base'
    tree.edit("CMakeLists.txt", "add_library(ggml-base", wrong_if_on)
    tree.edit(
        BACKEND,
        "#include <stdlib.h>",
        '#include <stdlib.h>\n#if defined(ODD) || __has_include("odd.h")\n#error odd\n#endif',
    )
    (odd := tree.folder / "ggml/src/ggml-vulkan/odd.h").touch()
    with pytest.raises(lab.CompileError, match="odd"):
        tree.checkout.build()
    odd.unlink()
    tree.edit("CMakeLists.txt", '"" ON', '"" OFF')
    assert is_right(tree)


def test_an_edit_is_built_though_the_trees_own_rules_miss_that_include(tree):
    """llama.cpp 1.0.0's do so for dequant_funcs_cm2.glsl."""
    tree.edit("ggml/src/ggml-vulkan/CMakeLists.txt", ' "${shaders}/decoders.glsl"', "")
    assert is_right(tree)
    tree.edit(*WRONG)
    with pytest.warns(lab.LabWarning, match="q8_0"):
        assert not is_right(tree)


def test_a_folder_without_git_and_with_windows_line_ends_is_built_too(tree):
    shutil.rmtree(tree.folder / ".git")
    (tree.folder / DECODERS).write_bytes(tree.text(DECODERS).replace("\n", "\r\n").encode())
    (tree.folder / "link").symlink_to("ggml")
    assert main(run_flags(tree, "")) == 0
    trial = lab.Workbench("decoders", ggml=tree.folder, type="q8_0", **CASE).run(tree.text(*COMMENT))
    assert [line for line in trial.diff.split("\n") if line[:1] in "+-"][2:-1] == ["+// is a half, and then bytes\r"]
    with pytest.raises(lab.InputError, match="git cannot read"):
        tree.checkout.at("master")


def test_a_tree_that_holds_a_build_still_gives_that_unless_it_ends_with_an_at(tree):
    shutil.copytree(tree.checkout.build(), tree.folder / "build" / "bin", copy_function=shutil.copy)
    (as_before,), (built,) = make_peers(str(tree.folder)), make_peers(f"{tree.folder}@")
    assert (as_before.source, as_before.tree, built.tree.commit) == (str(tree.folder), None, None)
    os.utime(tree.folder / DECODERS, (time.time() + 9,) * 2)
    with pytest.warns(lab.LabWarning, match=r"is older than its source; write .*@ to have the lab build that"):
        make_peers(str(tree.folder))


def test_what_is_no_tree_or_no_ref_is_named(tree, tmp_path):
    with pytest.raises(lab.InputError, match=r"is no tree of llama.cpp or ggml"):
        lab.Checkout(tmp_path)
    with pytest.raises(lab.InputError, match="there is no folder"):
        make_peers(f"{tmp_path}/absent@master")
    for ref in ("mastre", "--output=x", "master..work", "master:README.md"):
        with tree.left_alone(), pytest.raises(lab.InputError, match="has no commit, branch or tag"):
            tree.checkout.at(ref)
    assert make_peers(f"{tree.folder}@work@{{0}}")[0].tree.commit == tree.git("rev-parse", "HEAD")
    tree.git("rm", "-r", "ggml")
    without = tree.commit("Remove it")
    tree.git("checkout", "master")
    with pytest.raises(lab.InputError, match="at that commit is no tree"):
        tree.checkout.at(without).build()


def test_a_missing_compiler_is_named(tree, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(lab.SetupError, match=r"needs a C and a C\+\+ compiler; install g\+\+"):
        tree.checkout.build()


@pytest.mark.parametrize(
    "edit", [TYPO, BROKEN_C, ("CMakeLists.txt", "add_executable", "add_nonsense")], ids=["GLSL", "C", "CMake"]
)
def test_a_failed_build_points_to_its_line_and_leaves_no_entry(edit, tree, builds, capsys):
    line = tree.line_of(*edit[:2])
    tree.edit(*edit)
    assert main(run_flags(tree)) == 2
    said = capsys.readouterr().err.splitlines()[-1]
    assert said.startswith("error: ") and f"does not build: {edit[0]}, line {line}: " in said
    assert os.path.getsize(said.rpartition("the log is ")[2]) and builds() == []  # noqa: PTH202
    tree.undo(*edit)
    assert is_right(tree)


def test_a_full_disk_is_named_and_leaves_nothing(tree, builds, launcher):
    armed = launcher("/bin/echo more > /dev/full; exit 1")
    with pytest.raises(lab.FileError, match=r"the disk ran out of room .* --prune 0"):
        tree.checkout.build()
    assert {entry.kind for entry in cache.entries()} <= {"logs", "ccache"}
    armed.unlink()
    command = [sys.executable, "-m", "lab", *run_flags(tree)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096,) * 2),
    )
    assert done.returncode == 2 and done.stderr.count("error") == 1 and "file too large; free some space" in done.stderr
    assert builds() == [] and is_right(tree)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_a_build_that_is_ended_leaves_the_tree_alone_and_spoils_no_later_one(ending, tree, builds, launcher, tmp_path):
    compiling = tmp_path / "compiling"
    # What outlives the lab then spoils its output, as a compiler would with a source that has since changed.
    armed = launcher(f'touch {compiling}; sleep 3; while [ "$1" != -o ]; do shift; done; echo old > "$2"; exit 1')
    with tree.left_alone():
        with started(*run_flags(tree), stderr=subprocess.PIPE) as process:
            while not compiling.exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            process.send_signal(ending)
            said = process.stderr.read()
        assert ending == signal.SIGKILL or (process.wait(), said.splitlines()[-1][:11]) == (130, "interrupted")
        assert builds() == [] and "Traceback" not in said
    armed.unlink()
    assert is_right(tree)
    tree.edit(*SLOW)
    assert is_right(tree)


def test_builds_are_listed_and_pruned_and_a_damaged_one_is_made_again(tree, builds):
    folder = tree.checkout.build()
    (folder / "libggml-vulkan.so").write_bytes(b"cut")
    assert is_right(tree)
    listed = run_command("builds")
    assert f"my tree@home=1 {tree.git('rev-parse', 'HEAD')[:9]}: ggml-vulkan" in listed.stdout
    (mine := cache.builds_folder() / "notes").mkdir()
    os.utime(folder.parent, (time.time() - 3 * 86400,) * 2)
    assert main(["builds", "--prune", "4"]) == 0 and len(builds()) == 1
    assert main(["builds", "--prune", "2"]) == 0 and builds() == [] != cache.entries()
    assert main(["builds", "--prune", "0"]) == 0 and cache.entries() == [] and mine.exists()
    assert main(["builds", "--prune", "-1"]) == 2


def test_a_snapshot_stays_what_it_was(tree, tmp_path):
    snapshot = snapshot_of(tree.checkout._tree)
    original = tree.text(DECODERS)
    tree.edit(*WRONG)
    (tmp_path / "copy" / DECODERS).mkdir(parents=True)
    (tmp_path / "copy" / "tools").symlink_to(tree.folder / "tools")
    with tree.left_alone():
        snapshot.write_into(tmp_path / "copy")
    assert (tmp_path / "copy" / DECODERS).read_text() == original and not (tmp_path / "copy" / "tools").is_symlink()

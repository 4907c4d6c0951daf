"""The workbench from code, and its watched file. test_jupyterlab.py drives its panel in a browser."""

import dataclasses
import itertools
import os
import re
import time
from types import SimpleNamespace

import pytest

import lab
from benchmarks.mutations import draw_mutations, fault_by_the_check
from lab.api.session import default_session
from lab.gpu.compiler import compile_shader
from lab.gpu.sources import constants_by_id, sources_of
from lab.gpu.spirv import demands_of
from lab.kernels.paths import PATHS_FOR
from lab.kernels.planner import make_plan
from lab.run.operands import random_activations
from lab.tools.check.running import edge_cases
from lab.tools.workbench import editable
from lab.tools.workbench.candidates import Candidate, shader_file
from lab.tools.workbench.faults import NOT_FINITE, RIGHT
from lab.tools.workbench.outcome import Trial

SMALL = {"m": 64, "k": 256, "n": 40}
STORE = "if (row < m && column < n)"


@pytest.fixture(scope="module")
def bench():
    return lab.Workbench("scalar.comp", **SMALL)


def replaced(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


def line_of(source, text):
    return source[: source.index(text)].count("\n") + 1


def test_a_good_edit_takes_turns_with_the_original(bench, tmp_path):
    file = bench.copy_to(tmp_path / "mine.txt")
    source = replaced(bench.original, STORE, "if (column < n && m > row)").replace("THREADS_M", "ALONG_M")
    file.write_bytes(replaced(source, "BK / 4 + 1", "BK / 4 + 2").replace("\n", "\r\n").encode("utf-16"))
    trial = bench.run(str(file))  # which also renames a constant
    original, edited = trial.results._records
    assert (trial.status, original.label, edited.label) == ("right", "original", "edited")
    assert original.run == edited.run and len(original.samples_us) == len(edited.samples_us) >= 8
    assert original.pipelines[0] == edited.pipelines[0] and original.pipelines[1] != edited.pipelines[1]
    assert edited.plan.shared_bytes == original.plan.shared_bytes + 16 * sum(edited.plan.tiling.tile[:2])
    assert lab.compare(trial.results).to_frame().verdict.notna().all()
    with pytest.raises(lab.FileError, match="may hold your edits"):
        bench.copy_to(file)


def test_the_change_in_registers_is_shown():

    sides = lab.recorded("pair-decode").select(type="iq2_xxs")._records
    old, new = (side.pipelines[1].statistics["Register Count"] for side in sides)
    named = [dataclasses.replace(r, label=label) for r, label in zip(sides, ("original", "edited"), strict=True)]
    blocks = lab.Trial(Trial("edited", (("types/iq2_xxs.glsl", ""),), records=named))._exhibit().blocks
    assert f">{old} → {new}<" in "".join(map(str, blocks))


def test_an_edit_that_is_wrong_only_at_a_ragged_edge_is_mapped_there(bench):
    trial = bench.run(replaced(bench.original, STORE, "if (tile.row + BM <= m && column < n)"))
    faults = trial._trial.faults
    assert (trial.status, len(trial.results)) == ("wrong", 0)
    assert (faults.rows, faults.tokens, faults.wrong, faults.not_finite) == ((128, 138), (0, 39), 0, 11 * 40)
    assert set(b"".join(faults.cells[:128])) == {RIGHT} and set(b"".join(faults.cells[128:])) == {NOT_FINITE}
    assert trial.nmse == float("inf") and "Its NMSE is not finite" in str(trial)


@pytest.mark.parametrize(
    ("shader", "type", "old", "new", "where"),
    [
        ("staged_tiles", "f16", "step + 8 * run < k", "step + 8 * run + 8 <= k", "f16 m=139 n=32 k=769"),
        ("q4_0", "q4_0", "4, 4, 8), half_in", "4, 4, 7), half_in", "on (matvec|fragment)"),
        ("reduce", "q4_K", "start + i < splits", "start + i < splits - 1", "q4_K"),
    ],
)
def test_an_edit_that_is_wrong_only_at_an_edge_or_on_another_path_is_wrong(shader, type, old, new, where):
    bench = lab.Workbench(shader, type=type, m=64, k=512, n=32)
    trial = bench.run(replaced(bench.original, old, new))
    assert trial.status == "wrong" and re.search(where, str(trial))


@pytest.mark.slow
def test_changed_lines_that_no_trial_reaches_are_named():
    bench = lab.Workbench("q8_0", m=64, k=256, n=1, path="matvec")
    start = "WEIGHT decode(Block block, uint i) {\n"
    unreached = ["    return WEIGHT(1);", "#define UNUSED 1", "uint never_called() { return 2; }"]
    source = replaced(bench.original, start, f"{start}    // a remark\n    if (m == 7777)\n{unreached[0]}\n")
    trial = bench.run(f"{unreached[1]}\n{source}{unreached[2]}\n")
    lines = trial._trial.source_of("types/q8_0.glsl").split("\n")
    assert trial.status == "not fully tried" and {lines[line - 1] for line in trial.unreached} == set(unreached)
    assert str(trial).startswith("No trial reached lines 1, ") and len(trial.results) == 2


@pytest.mark.slow
def test_seeded_mutations_that_the_check_finds_wrong_are_not_right(session):
    """`python -m benchmarks.mutations` does this for a hundred, in every file."""
    if not session.facts.software:
        pytest.skip("a mutation can read far out of bounds, which may cost a real GPU its context")
    for mutation in itertools.islice(draw_mutations(["types/q4_0.glsl"], seed=0), 3):
        trial = lab.Workbench(mutation.file, **SMALL).run(mutation.source)
        assert trial.status != "right" or not fault_by_the_check(session, mutation), mutation.description


def test_shared_memory_is_read_from_the_edit(session):
    bench = lab.Workbench("coopmat.comp", m=256, k=512, n=32)
    trial = bench.run(replaced(bench.original, "RUNS + 1", "RUNS + 63"))
    assert trial.status == "does not compile" and f"has {session.facts.shared_bytes:,}" in str(trial)
    assert "69,632 bytes of shared memory" in str(trial) or not session.facts.lavapipe


@pytest.mark.parametrize("type", ["q4_K", "iq2_xxs", "f32"])
def test_the_planners_shared_memory_and_threads_are_those_of_the_compiled_shader(session, type):
    paths = [path for path in lab.paths() if path != "coopmat2"]  # whose memory the driver reserves
    paths += [PATHS_FOR["q8_1"][path] for path in lab.paths("q8_1")]
    for kernel, plan in {
        case.plan.matmul.kernel: case.plan for case in edge_cases([type], paths, session.facts)
    }.items():
        demands = demands_of(compile_shader(kernel.shader), constants_by_id(kernel))
        assert demands == (plan.shared_bytes, dict(kernel.constants)["THREADS"]), plan.config


def test_one_wrong_output_is_found(bench):
    source = replaced(bench.original, "= float(sums[j", "= float(row == 17 && column == 3) + float(sums[j")
    assert f"1 is wrong, in row 17 and token 3. Its NMSE is {(trial := bench.run(source)).nmse:.2g}," in str(trial)
    weights, b = lab.Weights.random("q4_K", 64, 256).decode(), random_activations(40, 256)
    assert trial.nmse == pytest.approx(1 / ((b @ weights.T) ** 2).sum(), rel=0.01)


@pytest.mark.parametrize(
    ("shader", "old"), [("scalar", "THREADS / THREADS_M"), ("q4_K", "0x0F0F0F0Fu"), ("tiles", "(rows * columns)")]
)
def test_an_error_is_at_its_line_in_the_edited_file(shader, old):
    bench = lab.Workbench(shader, **SMALL)
    trial = bench.run(replaced(bench.original, old, "nothing"))
    assert trial.status == "does not compile"
    assert trial.errors[0] == (
        shader_file(shader),
        line_of(bench.original, old),
        "'nothing' : undeclared identifier",
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("#version 460\n", "main|entry point"),
        ('#version 460\n#include "scalar.comp"\n', "includes form a loop"),
        ('#version 460\n#include "../README.md"\n', "outside the lab's shaders"),
        ('#version 460\n#include "absent.glsl"\n', "line 2: .*absent.glsl"),
    ],
)
def test_a_broken_source_is_named_at_once(bench, source, cause):

    assert re.search(cause, str(trial := bench.run(source))) and trial.status == "does not compile"


def test_an_endless_loop_is_stopped_and_the_device_still_works():
    if not default_session().facts.software:
        pytest.skip("an endless loop can hang a real GPU for everyone who uses it")
    bench = lab.Workbench("scalar.comp", **SMALL, time_limit=3)
    # lavapipe ends a loop after 65,535 rounds, and so it takes several.
    loops = "".join(f"for (uint {i} = 0; {i} != m; {i} += 2 * m) " for i in "abc")
    trial = bench.run(
        replaced(bench.original, "void store(Tile tile) {", f"void store(Tile tile) {{ {loops} {{ barrier(); }}")
    )
    assert trial.status == "stopped" and "did not finish a run in 3 s" in str(trial)
    assert lab.sweep(type="q4_K", m=32, k=256, n=1).to_frame().time_us.notna().all()


def test_every_file_on_offer_is_part_of_the_kernel_that_runs():
    facts = default_session().facts
    files = editable.editable_files(facts)
    assert {"scalar.comp", "matvec.comp", "reduce.comp", "types/iq3_s.glsl"} <= set(files)
    for file in files:
        request = lab.Workbench(file, m=256, k=512)._bench._request([Candidate("edited", ((file, "// edited"),))])
        plan = make_plan(request.problems[0], request.variants[1], facts)
        assert any(sources_of(kernel.shader).get(file) == "// edited" for kernel in plan.kernels), file


@pytest.mark.parametrize(
    ("shader", "settings", "cause"),
    [
        ("q4_X", {}, "unknown shader"),
        ("q4_K", {"type": "q8_0"}, "not built from types/q4_K.glsl"),
        ("q4_K", {"path": "auto"}, "one of the lab's own paths"),
        ("q4_K", {"time_limit": 0}, "time_limit must be"),
        ("read_rate", {}, "no matmul"),
    ],
)
def test_bad_settings_are_named(shader, settings, cause):
    with pytest.raises(lab.InputError, match=cause):
        lab.Workbench(shader, **settings)


def test_a_copy_in_a_cell_has_the_shaders_line_numbers(bench, monkeypatch):

    cells = []
    shell = SimpleNamespace(user_ns={"_": bench, "mine": bench}, set_next_input=cells.append)
    monkeypatch.setattr("IPython.core.getipython.get_ipython", lambda: shell)
    bench.copy_to_cell()
    assert line_of(cells[0], STORE) == line_of(bench.original, STORE)
    assert eval(cells[0], {"mine": SimpleNamespace(run=lambda source: source)}) == bench.original


def test_the_panel_keeps_an_edit_and_runs_a_watched_file_at_each_save(tmp_path):
    panel = lab.Panel("workbench")._widget
    controls, file = panel.controls, tmp_path / "mine.glsl"
    controls.editor.typed(controls.editor.link.document["name"], "first try")
    controls.fields["shader"].value = "matvec.comp"
    assert (controls.fields["path"].value, controls.watched.value, panel.refusal) == ("matvec", "my-matvec.comp", None)
    controls.fields["shader"].value = "types/q4_K.glsl"
    assert controls.editor.text == "first try"

    def tried(source):
        deadline, edit = time.monotonic() + 60, (("types/q4_K.glsl", source),)
        while not (panel.shown and panel.shown.trials[0].edit == edit) and time.monotonic() < deadline:
            time.sleep(0.05)
        return panel.shown.trials[0].edit == edit and controls.editor.text == source

    file.write_text("something older")
    controls.watched.value, controls.watching.value = os.fspath(file), True
    assert not controls.watching.value and "would replace the edit" in controls.said.value
    panel.save()
    assert "holds another text" in controls.said.value and file.read_text() == "something older"
    file.unlink()
    controls.shows_original.value = controls.watching.value = True
    assert file.read_text() == "first try" and tried("first try")
    file.write_text("second try")
    assert tried("second try")
    panel.close()

"""The workbench on a tree's own shaders."""

import signal
import subprocess

import pytest
from notebook_server import button, edit_shader, set_fields, show_panel
from trees import BACKEND, CASE, COMMENT, DECODERS, LAST_LINE, SHADERS, SLOW, TYPO, WRONG, started

import lab
from lab.cli import main
from lab.run.checkouts import cache
from lab.tools.checkouts import trial
from lab.tools.checkouts.types_in_source import _owners

FLAGS = [f"--{name}={value}" for name, value in CASE.items()]


def test_edits_are_slower_wrong_the_same_or_do_not_compile_and_none_needs_a_build(tree, monkeypatch, tmp_path):
    compiled, compile_variants = [], trial.compile_variants
    monkeypatch.setattr(
        trial, "compile_variants", lambda edit, used: compiled.append(set(used)) or compile_variants(edit, used)
    )
    bench = lab.Workbench("decoders", ggml=tree.checkout, type=["q8_0", "q4_0"], **CASE)
    edits = {"slow": SLOW, "wrong": WRONG, "comment": COMMENT, "typo": TYPO}
    tree.checkout.build()
    before = {entry.folder for entry in cache.entries() if entry.kind == "build"}
    with tree.left_alone():
        race = bench.race({label: tree.text(*edit) for label, edit in edits.items()})
    assert {entry.folder for entry in cache.entries() if entry.kind == "build"} == before
    assert compiled == [{"matmul_q8_0", "matmul_q4_0"}] * 4

    slow, wrong, comment, typo = race.trials.values()
    verdicts = race.to_frame().set_index(["after", "type"]).verdict.to_dict()
    assert verdicts == {("slow", "q8_0"): "slower"} | dict.fromkeys(
        [("slow", "q4_0"), ("comment", "q8_0"), ("comment", "q4_0")], "same"
    )
    assert (slow.status, comment.status) == ("right", "right") and "It is the same" in str(comment)
    assert wrong.status == "wrong" and "For q8_0 m=64" in str(wrong) and not len(wrong.results)
    assert typo.errors[0][:2] == (DECODERS, tree.line_of(DECODERS, LAST_LINE)) and "levle" in typo.errors[0][2]
    assert "try --type q4_0,q8_0 --m 64 --k 512 --n 8 --ggml FOLDER@" in race.to_markdown()
    assert len(slow.results.select(label="slow", type="q8_0")) >= 2, "one pair of processes gave the verdict alone"

    expected = tree.text(*SLOW)
    tree.git("apply", slow.save_patch(tmp_path / "slow.patch"))
    assert tree.text(DECODERS) == expected
    with pytest.raises(lab.FileError, match="exists and is not a patch"):
        slow.save_patch(tree.folder / DECODERS)


def test_the_command_takes_the_tree_as_it_stands_or_a_patch_and_finds_the_type(tree, tmp_path, capsys):
    tree.edit(*SLOW)
    patch, source = str(tmp_path / "mine.patch"), str(tree.folder)
    with tree.left_alone():
        assert main(["try", "--ggml", source, *FLAGS, "--patch", patch]) == 0
        assert "(slower, between" in (said := capsys.readouterr().out) and "1 case of q8_0" in said
        assert main(["try", patch, "--ggml", f"{source}@master", *FLAGS, "--type", "q4_0"]) == 3
        assert f"No trial reached line {tree.line_of(DECODERS, 'for (uint j')} of the edit" in capsys.readouterr().out
        assert main(["try", patch, "--ggml", source, "--tile", "8x8x8"]) == main(["try", patch, "--env", "GGML_X"]) == 2


def test_an_edit_beyond_the_shaders_is_built_and_a_crash_is_its_own(tree):
    bench = lab.Workbench("mul_mm", ggml=tree.checkout, type="q8_0", **CASE)
    opening = "static int compute(struct ggml_cgraph *graph) {"
    tree.edit(BACKEND, opening, f"{opening} abort();")
    race = bench.race({"crash": tree.checkout, "comment": {"decoders": tree.text(*COMMENT)}})
    assert [one.status for one in race.trials.values()] == ["stopped", "right"]
    assert "aborted" in str(race.trials["crash"])


def test_a_build_whose_shaders_cannot_be_replaced_is_built_again_for_each_edit(tree):
    tree.edit("CMakeLists.txt", "add_library(ggml-base", "add_link_options(-Wl,-Bsymbolic)\nadd_library(ggml-base")
    assert lab.Workbench("decoders", ggml=tree.checkout, **CASE).run(tree.text(*WRONG)).status == "wrong"


def test_a_type_of_the_trees_own_is_checked_against_its_decoder(tree, tmp_path):
    bench = lab.Workbench("decoders", ggml=tree.checkout, experts="4/2", **CASE)
    race = bench.race([tree.text(DECODERS, "- 1.5", new) for new in ("- 1.0", "- 1.25 - 0.25")])
    assert [one.status for one in race.trials.values()] == ["wrong", "right"]
    race.results.save(tmp_path / "toy.jsonl")
    again = lab.read(tmp_path / "toy.jsonl")
    assert again._records == race.results._records and set(again.to_frame().type) == {"q2_toy"}
    assert "q2_toy" in str(lab.explain(again, label="original")) and again.plot()
    assert '{"format":4' in (tmp_path / "toy.jsonl").read_text()
    with pytest.raises(lab.InputError, match="unknown type 'q2_tyo'"):
        lab.sweep(type="q2_tyo", **CASE, path="ggml", ggml=tree.checkout)


def test_watching_tries_each_save(tree):
    command = ["try", "--ggml", tree.folder, *FLAGS, "--type", "q8_0", "--watch"]
    with started(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:

        def until_it_waits():
            return "".join(iter(lambda: (line := process.stdout.readline()) * (not line.startswith("Watching")), ""))

        try:
            assert "It is the same" in until_it_waits()
            tree.edit(*TYPO)
            assert "It does not compile" in until_it_waits()
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert process.returncode == 130


def test_a_line_is_for_the_types_that_its_headings_name():
    lines = {
        "float decodeIQ4_NL(uint i)": "",
        "{": "iq4_nl",
        "    f16vec2 pair;": "iq4_nl",
        "}": "",
        "#if defined(DATA_A_Q4_K) || defined(DATA_A_F16)": "f16 q4_K",
        "#else": "",
        "#endif": "",
        "if (kind == GGML_TYPE_TQ2_0) {": "tq2_0",
        "} else if (kind != GGML_TYPE_Q2_0) {": "",
    }
    found = _owners(f"{SHADERS}/mul_mm.comp", "\n".join(lines), ["f16", "q4_K", "iq4_nl", "q2_0", "tq2_0"])
    assert [" ".join(sorted(types)) for types in found] == list(lines.values())
    assert _owners("mul_mat_vec_q4_k.comp", "x", ["q4_K"]) == [{"q4_K"}]


def test_a_person_edits_a_trees_shader_in_the_panel(tree, tab, server, expect):
    page, name = tab.page, server.notebook("tree", 'import lab\nlab.Panel("ggml")')
    show_panel(page, server.address, name)
    set_fields(page, tree=tree.folder.parent)
    expect(page.get_by_text("is no tree of llama.cpp or ggml")).to_be_visible()
    set_fields(page, tree=tree.folder, **CASE)
    with tree.left_alone():
        edit_shader(page, "float(level);", "float(levle);")
        button(page, "Run").click()
        expect(page.locator(".lab-error")).to_contain_text(f"line {tree.line_of(DECODERS, LAST_LINE)}: 'levle'")
        expect(page.locator(".lab-faulty")).to_contain_text(["levle"])
        edit_shader(page, "levle", "2 * level - level")
        button(page, "Run").click()
        expect(page.locator(".lab-good")).to_contain_text("It is right")
        button(page, "Save the patch").click()
        expect(page.get_by_text("Saved edit.patch")).to_be_visible()
    tree.git("apply", server.folder / "tree" / "edit.patch")
    assert "float(2 * level - level)" in tree.text(DECODERS) and tab.errors == []

"""Mesa compiles for cards that we lack. `.ci/mesa` unpacks one that is new enough."""

import os

import pandas as pd
import pytest
from support import FASTEST, QUANTISING, Variant

import lab
from benchmarks import other_cards, race
from lab.cli import main
from lab.kernels.integer import IntegerConfig
from lab.kernels.planner import make_plan
from lab.run.absent import CARDS, compiler_for
from lab.run.progress import Progress
from lab.spec import Problem
from lab.tools.compiling import compile_plans

AMD = other_cards.AMD.split(",")


@pytest.fixture(scope="module")
def mesa():
    try:
        with compiler_for(CARDS["RDNA2"], Progress()):
            return
    except lab.SetupError as error:
        (pytest.fail if os.environ.get("LAB_MESA") else pytest.skip)(str(error))


@pytest.mark.slow
@pytest.mark.parametrize("card", AMD)
def test_what_auto_picks_does_not_spill_and_a_kernel_that_does_is_seen(mesa, card):
    """`python -m benchmarks.other_cards` does this for every shape of the races. These have the most registers."""
    integers = Variant("auto", precision=QUANTISING, chooser=FASTEST.chooser)
    cases = [(type, n, FASTEST) for type in ("q6_K", "f32") for n in (8, 512)]
    cases += [(type, n, integers) for type in ("q5_K", "q6_K") for n in (65, 512)]
    cases.append(
        ("q5_K", 65, Variant("too many threads", IntegerConfig(2, 4, 4, 8, True, path="intdot"), precision=QUANTISING))
    )
    with compiler_for(CARDS[card], Progress()) as compiler:
        plans = [
            (way.label, make_plan(Problem(type, race.M, n, race.K), way, compiler.facts)) for type, n, way in cases
        ]
        compiled = compile_plans(compiler, plans)
    assert [one.label for one in compiled if other_cards.spills(one)] == ["too many threads"]
    assert all(0 < each.registers <= 256 for one in compiled for each in one.resources)


def test_the_manuals_table_has_every_type_and_no_spill_on_amd():
    for card in AMD:
        frame = pd.read_csv(other_cards.FOLDER / f"{card.lower()}.csv")
        assert set(frame.type) == set(race.TYPES) and set(frame.spills) == set(frame.spilled_bytes) == {0}


def test_the_command_labels_its_figures_as_compiled(mesa, capsys):
    assert main(["compile", "--for", "navi21", "--n=512", "--path=scalar", "--format=csv"]) == 0
    out, said = capsys.readouterr()
    header, _, matmul = (line.split(",") for line in out.splitlines())
    row = dict(zip(header, matmul, strict=True))
    assert (row["card"], row["source"], row["pass"], row["shared_bytes"]) == ("RDNA2", "compiled", "matmul", "20480")
    assert "Mesa" in said and "measured" not in out


def test_the_workbench_shows_what_an_edit_costs_there(mesa):
    bench = lab.Workbench("scalar.comp", type="q4_K", m=128, k=256, n=128, compile_for="rdna2")
    text = bench.run(bench.original.replace("BK / 4 + 1;", "BK / 4 + 3;")).to_markdown()
    assert "RDNA2" in text and "20,480 → 28,672" in text and "neither run nor measured" in text


def test_what_cannot_be_compiled_for_is_named(mesa, monkeypatch, tmp_path):
    shape = {"type": "q4_K", "m": 32, "k": 256, "n": 9}
    with pytest.raises(lab.InputError, match="did you mean RDNA3"):
        lab.compile("rdna-3", **shape)
    with pytest.raises(lab.UnsupportedError, match="RDNA2 cannot run coopmat"):
        lab.compile("rdna2", **shape, path="coopmat")
    monkeypatch.setenv("LAB_MESA", str(tmp_path))
    with pytest.raises(lab.SetupError, match=r"holds no libvulkan_radeon\.so"):
        lab.compile("rdna2", **shape)
    (tmp_path / "libvulkan_radeon.so").touch()
    with pytest.raises(lab.SetupError, match="Mesa 25 or later"):
        lab.compile("rdna2", **shape)

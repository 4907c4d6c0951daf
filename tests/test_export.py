"""Bundles: what goes into one, what is checked first, and what is refused."""

import shutil
from dataclasses import replace

import gguf
import pytest
from gguf_files import write
from support import FASTEST, HOPPER, NVIDIAS_HOPPER, require_path

import lab
from lab.cli import main
from lab.gpu.compiler import compile_shader
from lab.kernels.paths import PATHS
from lab.kernels.paths.fragment_config import double_buffered, phased
from lab.kernels.paths.fragment_resident import resident_config
from lab.kernels.paths.fragment_sliced import sliced_config
from lab.kernels.paths.fragment_swept import swept_config
from lab.kernels.paths.matvec import MatvecConfig
from lab.kernels.planner import make_plan
from lab.run.progress import Progress
from lab.spec import Experts, Problem, TileConfig, Variant
from lab.spec.plan import Form
from lab.store.bundles import MANIFEST
from lab.store.learned import Learned
from lab.tools.export import exporting, planning
from lab.tools.export.checking import check_plans, to_check
from lab.tools.export.planning import as_a_pair, for_a_graph, plan_every, with_a_gate, with_fusion
from lab.tools.export.settings import Setting
from lab.tools.export.shapes import shapes_of

SHAPE = ("q4_0", 24, 64)
WITH_EXPERTS = Problem("q4_K", 37, 3, 512, experts=Experts(4, 2))


def test_a_model_gives_each_of_its_shapes_once():
    dense, mixed = (shapes_of(name).problems for name in ("llama-3-8b", "qwen3-30b-a3b"))
    assert len(dense) == 7 and Problem("q6_K", 128256, 1, 4096) in dense
    assert [(one.m, one.experts.separate_b) for one in mixed if one.experts] == [
        (768, False),
        (2048, True),
        (2048, True),
    ]


def test_a_models_tensors_tell_what_surrounds_each_matmul():
    dense, mixed = (shapes_of(name).settings for name in ("llama-3-8b", "qwen3-30b-a3b"))
    attention = Problem("q4_K", 6144, 1, 4096)
    assert dense[Problem("q4_K", 4096, 1, 4096)] == Setting(is_added_to=True, joint=attention)  # both q and the output
    assert dense[Problem("q6_K", 1024, 1, 4096)] == Setting(joint=attention)
    assert dense[Problem("q4_K", 14336, 1, 4096)] == Setting(is_paired=True, joint=Problem("q4_K", 28672, 1, 4096))
    assert dense[Problem("q6_K", 4096, 1, 14336)] == Setting(is_added_to=True, is_gated=True)
    assert dense[Problem("q6_K", 128256, 1, 4096)] == Setting()
    assert [one for shape, one in mixed.items() if shape.experts] == [Setting(), *[Setting(is_gated=True)] * 2]


def test_a_files_shapes_are_covered_at_every_n(tmp_path, capsys):
    blocks = lab.Weights.random(*SHAPE).blocks
    tensors = {f"blk.{layer}.attn_q.weight": (blocks, gguf.GGMLQuantizationType.Q4_0) for layer in range(2)}
    command = [
        "export",
        str(write(tmp_path / "mine.gguf", tensors)),
        "--out",
        str(tmp_path / "a" / "b"),
        "--max-n",
        "3",
    ]
    assert main(command) == 0 and "Values: " in capsys.readouterr().out
    bundle = lab.Bundle(tmp_path / "a" / "b")
    assert bundle.to_frame()[["type", "m", "k", "n", "fused_n"]].values.tolist() == [[*SHAPE, "1-3", "1"]]
    assert (bundle.max_n, bundle.device) == (3, next(one.name for one in lab.devices() if one.default))
    assert "fused_n" in lab.report(bundle, out=tmp_path / "bundle.html").read_text()
    assert str(tmp_path) not in (bundle.folder / MANIFEST).read_text()


def test_shapes_are_taken_as_people_write_them():
    plain = [Problem("q4_K", 64, 1, 256)]
    for written in (("Q4_K", 64, 256), [["q4_K", 64, 256]] * 2, {"type": "q4_K", "m": "64", "k": [256]}):
        assert shapes_of(written).problems == plain
    assert [one.experts.separate_b for one in shapes_of(("q4_K", 64, 256, (8, 2))).problems] == [False, True]
    assert len(shapes_of(("q4_K", 64, 256, "8/1")).problems) == 1


@pytest.mark.parametrize(
    ("model", "options", "why"),
    [
        ("lama-3-8b", {}, "did you mean llama-3-8b"),
        ([], {}, "empty"),
        (7, {}, "7 is no shape"),
        (["llama-3-8b", "phi-3-mini"], {}, "a shape needs its k"),
        ({"type": "q4_0", "m": 8, "k": 32, "n": 4}, {}, "unknown part of a shape 'n'"),
        (("q4_K", 8, 100), {}, "not a multiple"),
        (("q4_0", "1-300", 32), {}, "up to 256 shapes"),
        (SHAPE, {"max_n": 0}, "at least 1"),
        (SHAPE, {"max_n": 10**6}, "up to 8,192"),
        (SHAPE, {"path": "ggml"}, "the lab's own kernels"),
        (SHAPE, {"path": "matvec"}, "matvec takes n up to 8"),
        (("f32", 2**20, 2**20), {}, "too large"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(model, options, why, tmp_path):
    with pytest.raises(lab.LabError, match=why):
        lab.export(model, tmp_path / "bundle", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_bundle_is_replaced_only_when_asked_and_other_files_stay(tmp_path):
    (tmp_path / "notes.spv").write_text("mine")
    lab.export(SHAPE, tmp_path, max_n=1)
    with pytest.raises(lab.FileError, match="--overwrite"):
        lab.export(SHAPE, tmp_path, max_n=1)
    bundle = lab.export(("f16", 24, 64), tmp_path, max_n=1, overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} == {*bundle._stored.files, "notes.spv", "runner"}
    (tmp_path / MANIFEST).write_text("my own list")
    for folder, why in ((tmp_path, "is no bundle's"), (tmp_path / "notes.spv", "cannot write a bundle")):
        with pytest.raises(lab.FileError, match=why):
            lab.export(SHAPE, folder, overwrite=True)


def test_a_wrong_kernel_is_not_written(broken_scalar_path, tmp_path):
    with pytest.raises(lab.WrongResultError, match="nothing was written"):
        lab.export(SHAPE, tmp_path, max_n=2, path="scalar")
    assert list(tmp_path.iterdir()) == []


def test_a_bundle_says_what_values_it_needs():
    def needed(type, path):
        plan = make_plan(Problem(type, 64, 8, 256), Variant("", TileConfig(path)), HOPPER)
        return exporting.header_for("", 8, [plan], HOPPER).values

    assert "65504" not in needed("bf16", "matvec")
    assert "each token of B must" in needed("q4_K", "fragment") and "each A in bf16" in needed("bf16", "fragment")


def kernels_of_a_gpu(facts):
    """The planner would take none of them on a software device."""
    dense, spans = Problem("q4_K", 37, 1, 512), MatvecConfig(True, 2 * facts.subgroup_size, 2, 0)
    fusing = (dense, spans), (WITH_EXPERTS, spans), (dense, sliced_config(dense, facts, 2, 1))
    plans = [with_fusion(make_plan(problem, Variant("", config), facts)) for problem, config in fusing]
    plans += [
        make_plan(WITH_EXPERTS, Variant("", TileConfig(path, split_k=2)), facts) for path in ("scalar", "fragment")
    ]
    usual = make_plan(replace(dense, n=33), Variant("", TileConfig("fragment")), facts)
    ragged = Problem("q8_0", 37, 35, 544)
    tiled = replace(usual.config, converts_b=False)
    two = replace(tiled, matrices_m=2)
    tailed = replace(two, width=2 * two.matrix_n, tail=two.matrix_n, b_ahead=0)
    plans += [with_fusion(make_plan(ragged, Variant("", tailed), facts))]
    plans += [
        with_fusion(make_plan(few := replace(ragged, n=5), Variant("", resident_config(few, facts, 4, 1)), facts))
    ]
    plans += [with_fusion(make_plan(few, Variant("", swept_config(few, facts, 8, splits)), facts)) for splits in (1, 2)]
    for config in (two, replace(two, streams=5), double_buffered(tailed)):
        plans.append(as_a_pair(make_plan(replace(ragged, m=2 * 75), Variant("", config), facts)))
    realigned = replace(phased(tailed), realigned=True)
    plans.append(as_a_pair(make_plan(Problem("q6_K", 2 * 75, 35, 768), Variant("", realigned), facts)))
    for config in (tiled, replace(tiled, splits=2), replace(tiled, streams=5), replace(tiled, halves_a=True)):
        plans.append(with_a_gate(with_fusion(make_plan(ragged, Variant("", config), facts))))
    plans.append(
        with_a_gate(with_fusion(make_plan(ragged, Variant("", replace(tailed, splits=2, teamed=True)), facts)))
    )
    plans.append(with_fusion(make_plan(ragged, Variant("", double_buffered(replace(tiled, converts_b=True))), facts)))
    for problem in (ragged, Problem("q6_K", 37, 3, 4352)):  # the second has more steps than a workgroup has threads
        plans.append(PATHS["fragment"].with_a_norm(make_plan(problem, Variant("", tiled), facts), facts))
    plans.append(with_a_gate(make_plan(WITH_EXPERTS, Variant("", TileConfig("fragment")), facts)))
    return [*for_a_graph(plans, facts), PATHS["fragment"].sharing_b(usual, 200)]


def test_the_forms_that_only_a_gpus_bundle_has_are_right(session):
    require_path("fragment")
    for plan in kernels_of_a_gpu(session.facts):
        check_plans(session, [plan], Progress())


@pytest.mark.parametrize(
    ("file", "old", "why"),
    [("operands.glsl", "sum *= Terms", "NMSE"), ("vectors.glsl", "row] = 0;", "an id of -1 does not zero")],
)
def test_the_check_sees_a_fault_in_what_only_a_bundle_has(file, old, why, session):
    from lab.gpu.sources import shader_path
    from lab.kernels.planner import with_edit

    (plan,) = for_a_graph(
        [with_fusion(make_plan(WITH_EXPERTS, Variant("", TileConfig("matvec")), session.facts))], session.facts
    )
    text = shader_path(file).read_text()
    broken = text.replace(old, old.replace("*=", "+=").replace("= 0", "= 1"))
    with pytest.raises(lab.WrongResultError, match=why):
        check_plans(session, [with_edit(plan, ((file, broken),))], Progress())


def test_a_card_needs_a_few_dozen_pipelines_for_a_shape_and_all_are_checked():
    problems = [Problem("q4_K", 14336, n, 4096) for n in range(1, 513)]
    settings = shapes_of("llama-3-8b").settings
    plans = plan_every(problems, settings, FASTEST, Learned().winners(HOPPER), HOPPER, Progress())
    kernels = {kernel for plan in plans for kernel in plan.kernels}
    assert [plan.problem for plan in plans if plan.form == Form.PLAIN] == problems
    assert 12 < len(kernels) <= 60
    assert {kernel for plan in to_check(plans, 0) for kernel in plan.kernels} == kernels
    assert compile_shader(next(plan for plan in plans if Form.FUSED in plan.form).matmul.kernel.shader)


@pytest.mark.parametrize("card", [HOPPER, NVIDIAS_HOPPER], ids=["any driver", "NVIDIA's"])
@pytest.mark.parametrize("type_of_v", ["q4_K", "q6_K"])
def test_q_k_and_v_together_need_no_second_wave(type_of_v, card):
    shapes = [Problem("q4_K", 4096, 1, 4096), Problem("q4_K", 1024, 1, 4096), Problem(type_of_v, 1024, 1, 4096)]
    settings, winners = shapes_of("llama-3-8b").settings, Learned().winners(card)
    for n in (32, 65, 128, 129, 257, 512):
        of_each = (plan_every([replace(one, n=n)], settings, FASTEST, winners, card, Progress()) for one in shapes)
        plans = [next((one for one in plans if one.is_for_company), plans[0]) for plans in of_each]
        assert 0.7 * HOPPER.cores < sum(plan.tiling.workgroups for plan in plans) <= HOPPER.cores
        assert len({plan.config.converts_b for plan in plans}) == 1


def test_double_buffering_costs_q_k_and_v_no_fused_norm():
    problems, settings = [Problem("q4_K", 4096, n, 4096) for n in range(64, 513, 16)], shapes_of("llama-3-8b").settings

    def normed(card):
        plans = plan_every(problems, settings, FASTEST, Learned().winners(card), card, Progress())
        return [plan.problem.n for plan in plans if Form.NORMED in plan.form]

    assert normed(NVIDIAS_HOPPER) == normed(HOPPER) != []


def test_a_kernel_that_cannot_fuse_gives_way_to_one_that_can():
    problem = Problem("q6_K", 4096, 1, 4096)
    tiled = make_plan(problem, Variant("", TileConfig("coopmat")), HOPPER)
    (other,) = planning._that_can_fuse(tiled, FASTEST, HOPPER)
    assert len(other.passes) == 1 and planning._that_can_fuse(tiled, Variant("", TileConfig("coopmat")), HOPPER) == []


def test_the_command_takes_a_model_or_a_shape(tmp_path, capsys):
    shape, out = ["--type", "q4_0", "--m", "24", "--k", "64"], ["--out", str(tmp_path)]
    for words in (out, shape, ["llama-3-8b", *shape, *out]):
        assert main(["export", *words]) == 2 and "either a MODEL or else" in capsys.readouterr().err
    assert main(["export", *shape, *out, "--max-n", "1", "--format", "csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("q4_0,24,64,1,1,")
    shutil.rmtree(tmp_path / "runner")
    assert lab.Bundle(tmp_path).max_n == 1

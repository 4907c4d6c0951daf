"""`matmul-lab check`: what it covers, that each of its checks can fail, and its report."""

import dataclasses
import pickle
import re

import pytest
from cards import CARDS
from support import HOPPER, NEWER_TYPES, NEWER_VECTORS, run_command, variant

import lab
from lab.api.session import default_session
from lab.cli import main
from lab.gpu.sources import shader_path
from lab.kernels.paths import PATHS
from lab.kernels.planner import available_paths, make_plan
from lab.quants.types import TYPES
from lab.run.judging import judge_plan
from lab.run.progress import Progress
from lab.spec import Experts, Heads
from lab.spec.problem import Problem
from lab.spec.switches import SWITCHES
from lab.tools.check import validated
from lab.tools.check.brief import brief_cases, takes_spans
from lab.tools.check.random_cases import random_cases
from lab.tools.check.running import Case, edge_cases, run_cases
from lab.tools.check.validated import run_validated

STORE = "= finished(sum, D_ROW(i / ROWS), row);"


def matvec_that_also(does):
    source = shader_path("matvec.comp").read_text()
    assert STORE in source
    way = variant("after", "matvec", edit=(("matvec.comp", source.replace(STORE, STORE + does)),))
    return Case(way, make_plan(Problem("f32", 5, 1, 64), way, default_session().facts))


@pytest.mark.parametrize("path", PATHS)
def test_each_switch_is_checked_on_and_off_with_all_else_equal(path):
    ways = {case.variant.switches for case in edge_cases(["iq2_s"], [path], HOPPER)}
    for switch in SWITCHES.values():
        needed = {switch.name, switch.needs} - {None}
        assert switch.name not in PATHS[path].switches or any(
            needed <= way and way - {switch.name} in ways for way in ways
        )


@pytest.mark.parametrize("card", [HOPPER, CARDS[-1]], ids=lambda card: card.name)
def test_random_cases_are_seeded_varied_and_share_their_kernels(card):
    paths = available_paths(card)
    cases = random_cases(["f16", "q4_K"], paths, card, 20, seed=1)
    assert len(cases) == 40 * len(paths) and len({case.plan.problem for case in cases}) > 0.95 * len(cases)
    assert len({case.plan.matmul.kernel for case in cases}) == 2 * len(paths)
    assert any(case.plan.problem.a_offset for case in cases) and any(len(case.plan.passes) == 3 for case in cases)
    assert random_cases(["q4_K"], paths[-1:], card, 20, seed=1) == cases[-20:]
    assert random_cases(["q4_K"], paths[-1:], card, 20, seed=2) != cases[-20:]


@pytest.mark.parametrize(
    ("stray", "fault"),
    [
        ("Output(d_address).values[m] = 0;", "it wrote 4 bytes after d"),
        ("Output(b_address - uvec2(16, 0)).values[3] = 0;", "it wrote 4 bytes before b"),
        ("if (row == 0) Output(b_address).values[0] = Singles(b_address).values[0] + 1e-4;", "differ on a repeat"),
    ],
)
def test_a_right_product_is_not_enough(stray, fault):
    judgement = judge_plan(default_session().device, matvec_that_also(stray).plan)
    assert judgement.nmse < 1e-5 and fault in judgement.error


def test_a_case_that_cannot_be_built_does_not_stop_the_others():
    broken, sound = run_cases(default_session(), [matvec_that_also("nonsense"), matvec_that_also("")], Progress())
    assert "does not compile" in broken.judgement.error and sound.judgement.error is None


def test_the_report_is_enough_for_a_bug_report(broken_scalar_path, tmp_path, capsys):
    report, facts = tmp_path / "check.md", default_session().facts
    arguments = ["check", "--type=q4_K", "--path=scalar", "--no-edges", "--random=3", "--seed=7", f"--out={report}"]
    assert main(arguments) == 1
    text = report.read_text(encoding="utf-8")
    assert all(fact in text for fact in (facts.name, facts.driver, lab.__version__, "glslc: ", "seed 7", "3 wrong"))
    assert text.count("    scalar q4_K m=") == text.count("NMSE") == 3 and str(tmp_path) not in text
    report.write_text("my notes")
    assert main(arguments) == 2 and report.read_text() == "my notes"


@pytest.mark.slow
def test_validation_is_active_and_silent(thorough):
    done = run_command(
        "check", "--validate", "--type", "iq2_s", "--no-edges", *["--path=coopmat,fragment"] * (not thorough)
    )
    assert done.returncode == 0, done.stderr
    assert "caught each planted fault (SYNC-HAZARD-WRITE-AFTER-WRITE, VUID-" in done.stderr
    assert done.stderr.endswith("0 wrong, 0 validation messages\n")


def test_validation_reports_a_kernel_that_reads_past_its_scratch():
    way = variant("after", "scalar")
    plan = make_plan(Problem("f16", 32, 9, 64), way, default_session().facts)
    unpadded = dataclasses.replace(plan, scratch=(("b_halves", 2 * 9 * 64),))
    messages = run_validated(default_session(), [Case(way, unpadded)], Progress()).messages
    assert any("out of bounds" in message.lower() for message in messages)


def test_validation_is_proven_active_without_checked_loads_too(monkeypatch):
    cases = edge_cases(["f32"], ["matvec"], default_session().facts)[:1]
    monkeypatch.setattr(validated, "share_out", lambda cases, facts: {validated.Share("f32", "matvec", False): cases})
    done = run_validated(default_session(), cases, Progress())
    assert done.caught == ["SYNC-HAZARD-WRITE-AFTER-WRITE", "VUID-vkCmdCopyBuffer-pRegions-00117"]
    assert (done.messages, done.outcomes[0].judgement.error) == ([], None)


@pytest.mark.parametrize("device", ["this", "Hopper"])
def test_the_default_has_every_path_and_both_decoders_of_every_type_in_few_kernels(device, session):
    facts = session.facts if device == "this" else HOPPER
    edges, drawn = brief_cases(paths := available_paths(facts), facts, seed=0)
    assert edge_cases(["q4_K"], paths, facts) == [
        case for case in edges if case.plan.problem.type == "q4_K" and not case.plan.problem.stack
    ]
    assert {(case.plan.path, type(case.plan.problem.stack)) for case in edges if case.plan.problem.stack} == {
        (path, stack) for path in paths for stack in (Experts, Heads)
    }
    kernels = {case.plan.matmul.kernel: case.plan for case in edges + drawn}
    halves = {(plan.problem.type, takes_spans(kernel)) for kernel, plan in kernels.items()}
    assert len(halves) == 2 * len(TYPES) and len(kernels) < 136
    in_quarters = {plan.problem.type for plan in kernels.values() if getattr(plan.config, "whole_quarters", False)}
    assert "fragment" not in paths or in_quarters == {name for name, kind in TYPES.items() if kind.has_whole_quarters}
    realigned = {plan.problem.type for plan in kernels.values() if getattr(plan.config, "realigned", False)}
    assert "fragment" not in paths or realigned == {name for name, kind in TYPES.items() if kind.has_realigned}
    assert {plan.path for plan in kernels.values() if plan.problem.type != "q4_K"} == set(paths)


def test_shared_among_workers_it_finds_the_wrong_and_shows_progress_in_a_pipe(broken_scalar_path, capsys, monkeypatch):
    monkeypatch.setattr("lab.cli.output._FIRST_LINE_S", 0)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    assert main(["check", "--type=f16,q4_0,q8_0", "--path=scalar", "--no-edges", "--random=1"]) == 1
    assert re.search(r"(Checking|Building pipelines): \d of .*: 3 wrong", capsys.readouterr().err, re.DOTALL)


def test_vectors_of_some_types_check_those_and_name_the_rest(capsys):
    flags = ["check", f"--vectors={NEWER_VECTORS}", "--path=matvec", "--no-edges", "--random=1", "--format=csv"]
    assert main(flags) == 0
    said = capsys.readouterr()
    assert {line.split(",")[1] for line in said.out.splitlines()[1:]} == set(NEWER_TYPES)
    assert "no vectors of them: f32, f16, bf16, q4_0" in said.err
    assert main([*flags, "--type=q4_K"]) == 2 and "lacks the tensors q4_K" in capsys.readouterr().err


def test_every_type_can_be_sent_to_a_worker():
    assert [pickle.loads(pickle.dumps(kind)).name for kind in TYPES.values()] == list(TYPES)

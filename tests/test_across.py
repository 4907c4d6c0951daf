"""Cases against devices, and the request that a reviewer sends to those who lend a card."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from support import planned
from trees import COMMENT

import lab
from benchmarks.made_up_logs import console
from lab.cli import main
from lab.tools.lending import read_request, write_request
from lab.tools.requests import make_request

STORED = Path(__file__).parent / "stored" / "request-format-1.json"
SMALL = ["--type=q4_K", "--m=32", "--k=256"]


def on_a_card(results, name, after_us, order=("before", "after"), **facts):
    """Before takes 100 µs at each n."""
    records = [
        planned(results, n, "after", us if label == order[1] else 100.0)
        for n, us in after_us.items()
        for label in order
    ]
    labels = [label for _ in after_us for label in order]
    device = dataclasses.replace(records[0].device, name=name, kind="discrete", **facts)
    return lab.Results(
        dataclasses.replace(r, device=device, label=label, run=f"{name} {facts}")
        for r, label in zip(records, labels, strict=True)
    )


@pytest.fixture
def replies(results, tmp_path):
    cards = {
        "NVIDIA": {1: 100.0, 128: 50.0, 129: 80.0},
        "AMD": {1: 100.0, 128: 125.0, 129: 80.0},
        "Intel": {128: 100.0},
    }
    for name, times in cards.items():
        on_a_card(results, name, times).save(tmp_path / f"{name}.jsonl")
    return [tmp_path / f"{name}.jsonl" for name in cards]


def test_it_shows_where_a_change_wins_on_one_card_and_loses_on_another(replies):
    compared = lab.across(*replies)
    frame = compared.to_frame().set_index(["case", "device"])
    mixed = frame[frame.mixed].droplevel("case")
    assert mixed.speedup.to_dict() == {"NVIDIA": 2.0, "AMD": 0.8, "Intel": 1.0}
    assert list(mixed.verdict) == ["faster", "slower", "same"] and len(frame) == 7
    text = " ".join(compared.to_markdown().split())
    assert "| q4_K m=16384 n=128 k=3072 | wins and loses | 2.000× faster | 0.800× slower | 1.000× same |" in text
    assert "n=129 k=3072 | | 1.250× faster | 1.250× faster | not run |" in text
    assert "| on NVIDIA | on AMD | on Intel |" in text and "the means do not compare" in text
    assert {trace.name: len(trace.x) for trace in compared.plot().data if trace.mode != "none"} == {
        "faster": 3,
        "slower": 1,
        "same": 3,
    }


@pytest.mark.parametrize("out", ["across.png", "across.html"])
def test_the_command_takes_files_and_a_file_twice(replies, tmp_path, capsys, out):
    assert main(["across", *map(str, replies), str(replies[0]), "--out", str(tmp_path / out)]) == 0
    assert "loses on another in 1 of 3 cases" in capsys.readouterr().out and (tmp_path / out).stat().st_size


def test_one_baseline_serves_every_device_whatever_its_order(results):
    first, second = on_a_card(results, "A", {1: 50.0}, ("x", "y")), on_a_card(results, "B", {1: 50.0}, ("y", "x"))
    assert list(lab.across(first, second).to_frame().speedup) == [2.0, 0.5]


def test_two_experiments_on_one_device_share_no_baseline_and_neither_is_dropped(results):
    def experiment(labels, slowed):
        records = on_a_card(results, "A", {1: 50.0}, labels)._records
        times = (tuple(slowed * us for us in r.samples_us) for r in records)
        return lab.Results(
            dataclasses.replace(r, samples_us=us, run=str(labels)) for r, us in zip(records, times, strict=True)
        )

    every = experiment(("base", "changed"), 1), experiment(("base", "patch"), 3), experiment(("before", "after"), 5)
    frame = lab.across(*every).to_frame()
    assert list(frame.after) == ["changed", "patch", "after"] and list(frame.before_us) == [100, 300, 500]
    assert set(zip(frame.speedup, frame.verdict, strict=True)) == {(2.0, "faster")}
    assert "From A, after, before is left out" in str(lab.across(*every, baseline="base"))


def test_equal_cards_are_one_device_only_if_they_shared_the_cases(results):
    one, other, third = (on_a_card(results, "A", {n: 50.0}, id=id) for n, id in ((1, "a"), (2, "b"), (1, "c")))
    newer = on_a_card(results, "A", {1: 50.0}, driver="newer")
    assert set(lab.across(one, other).to_frame().device) == {"A"}
    assert list(lab.across(one, third).to_frame().device) == ["A (1)", "A (2)"]
    assert list(lab.across(one, newer).to_frame().device)[1] == "A, newer"


def test_peoples_logs_stand_beside_each_other_under_their_own_names(tmp_path):
    for who, (first, second), us in (("ann", ("master", "PR"), 50), ("bob", ("before", "after"), 200)):
        (tmp_path / f"{who}.txt").write_text(f"{first}:\n{console([(1, 100)])}{second}:\n{console([(1, us)])}")
    assert "no sure verdict for 2 of the figures" in str(lab.across(*tmp_path.iterdir()))
    compared = lab.across(*sorted(tmp_path.iterdir()), noise=0.02)
    frame = compared.to_frame()
    assert list(frame.speedup) == [2.0, 0.5] and frame.mixed.all() and frame.device.str.endswith(".txt").all()
    assert "before is “master” and after is “PR”" in str(compared)


def test_a_wrong_result_a_lone_label_and_a_name_with_markup(results):
    first, second = on_a_card(results, "<b>a|b</b>", {1: 50.0})._records
    wrong = lab.Results([first, dataclasses.replace(second, samples_us=(), error="NMSE is 1")])
    compared = lab.across(wrong, on_a_card(results, "lone", {1: 50.0}).select(label="after"))
    assert list(compared.to_frame().verdict) == ["wrong"] and "From lone, after is left out" in str(compared)
    assert r"\<b\>a\|b\</b\>" in compared.to_markdown() and "<b>a" not in str(compared.plot().layout.xaxis.ticktext)
    with pytest.raises(lab.InputError, match="needs two labels"):
        lab.across(results.select(label="after"))


def test_a_report_of_several_devices_has_the_view(replies, tmp_path):
    assert "wins and loses" in lab.report(*replies, out=tmp_path / "report.html").read_text()


def test_a_lender_runs_a_saved_request_into_one_file(tmp_path, monkeypatch, capsys, results):
    monkeypatch.chdir(tmp_path)
    sweep = ["--type=q4_K", "--m=64", "--k=256", "--n=128,129", "--variant=before,after"]
    assert main(["run", *sweep, "--save-request", "ask.json"]) == 0
    Path("ask.json").write_text(Path("ask.json").read_text().replace("\n", "\r\n"), encoding="utf-16")
    assert main(["lend", "ask.json"]) == 0
    (reply,) = tmp_path.glob("ask-*.jsonl")
    whole = reply.read_bytes()
    assert main(["lend", "ask.json"]) == 0 and reply.read_bytes() == whole
    assert f"Send back {reply.name}" in capsys.readouterr().err
    assert main(["run", *sweep, "--n=128", "--save-request", "again.json"]) == 0
    assert main(["lend", str(Path("again.json").replace("ask.json"))]) == 0 and reply.read_bytes() == whole
    assert len(list(tmp_path.glob("ask-*.jsonl"))) == 2
    cases = [[(r.label, r.problem, r.hashes) for r in one._records] for one in (lab.read(reply), results)]
    assert cases[0] == cases[1]


def every_kind_of_request():
    ids = np.array([[0, 1], [2, 3]])
    ways = {"path": "auto,intdot,ggml", "variant": "none,before+pad_n", "activations": "f16,q8_1", "cache": "warm,cold"}
    ways |= {"tile": "auto,32x8x256", "ggml": "conda-forge", "env": "none,GGML_VK_DISABLE_MMVQ", "build_times": True}
    return make_request(type="q4_K", m=32, k=256, n="1,2", experts="4/2", routing=ids, refine=True, **ways)


def test_a_request_comes_back_as_it_went_and_as_it_was_stored(tmp_path):
    write_request(tmp_path / "ask.json", request := every_kind_of_request())
    assert read_request(tmp_path / "ask.json", None) == request == read_request(STORED, None)


def test_commits_are_built_only_from_a_tree_that_the_lender_names(tree, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tree.edit(*COMMENT)
    sweep = ["run", "--type=q8_0", "--m=32", "--k=256", "--n=1", "--path=ggml", "--save-request=ask.json"]
    assert main([*sweep, f"--ggml=mine={tree.folder}@"]) == 2 and "only this machine has" in capsys.readouterr().err
    commit = tree.commit("A comment")
    assert main([*sweep, f"--ggml=mine={tree.folder}@HEAD"]) == 0 and str(tmp_path) not in Path("ask.json").read_text()
    assert main(["lend", "ask.json"]) == 2 and f"builds and runs commit {commit}" in capsys.readouterr().err
    assert read_request(Path("ask.json"), tree.checkout.at).peers[0].tree.commit == commit


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda saved: saved["sides"][-1].update(source="/tmp/libraries"), "not a whole request"),
        (lambda saved: saved["sides"][-1].update(commit="--upload-pack=x"), "not a whole request"),
        (lambda saved: saved["sides"][-1].update(env="LD_PRELOAD=evil.so"), "no switch of ggml's"),
        (lambda saved: saved["sides"][0].update(edit=[["scalar.comp", ""]]), "unknown field `edit`"),
        (lambda saved: saved["sides"][0].update(path="nonsense"), "unknown path"),
        (lambda saved: saved["problems"][0].update(k=100), "not a multiple"),
        (lambda saved: saved.update(ids=[[0, 9], [1, 2]]), "ids are not those"),
        (lambda saved: saved.update(problems=saved["problems"] * 9000), "over 100,000"),
        (lambda saved: saved.update(request_format=2, more=1), "upgrade the lab"),
        (dict.clear, "not a whole request"),
    ],
)
def test_a_strangers_request_can_ask_for_nothing_but_a_sweep(tmp_path, capsys, spoil, said):
    spoil(saved := json.loads(STORED.read_bytes()))
    (tmp_path / "ask.json").write_text(json.dumps(saved))
    assert main(["lend", str(tmp_path / "ask.json"), "--out", str(tmp_path / "reply.jsonl")]) == 2
    assert said in capsys.readouterr().err and not (tmp_path / "reply.jsonl").exists()

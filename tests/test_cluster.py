"""Sweeps, checks, tuning and reviews on a real Dask cluster of three workers."""

import collections
import dataclasses
import math
import socket

import clusters
import psutil
import pytest
from children import hold_the_device, running
from clusters import TestCluster, slow_down, wait_until
from support import HOPPER
from trees import COMMENT

import lab
from benchmarks import simulated_cluster
from lab.cli import main
from lab.run.cluster.devices import Member, teams_of
from lab.run.progress import ProgressBar
from lab.run.sweep import case_key
from lab.spec import Problem
from lab.store.tuning import read_entries
from lab.tools.cluster.sweeping import cut_for

pytestmark = pytest.mark.slow

THREE = "one", "two", "three"
SWEEP = {"type": "q4_K", "m": 32, "k": 256, "n": range(120, 132), "variant": ["before", "after"]}
FLAGS = ["--type=q4_K", "--m=32", "--k=256"]


@pytest.fixture(scope="module")
def running_cluster():
    with TestCluster() as made:
        yield made


@pytest.fixture
def cluster(running_cluster, session):
    if not session.facts.software:
        pytest.skip("one GPU gets one worker")
    running_cluster.keep_only(*THREE)
    running_cluster.client.run(slow_down, 0)
    return running_cluster


@pytest.fixture(scope="module")
def local():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lab.run.timer._SOFTWARE_BUDGET_S", 0)
        return lab.sweep(**SWEEP)._records


def require_each_case_once(records, local):
    def cases(records):
        return collections.Counter((case_key(r), r.hashes, r.nmse) for r in records)

    assert cases(records) == cases(local) and set(cases(records).values()) == {1}
    turns = {(r.problem, r.run, r.device.id, len(r.samples_us)) for r in records}
    assert len(turns) == len({r.problem for r in records}), "the sides of a point did not take turns on one card"


def test_three_workers_give_the_local_runs_cases_each_once(cluster, local, tmp_path):
    results = lab.sweep(**SWEEP, on=cluster.client, share=True, out=tmp_path / "run.jsonl")
    assert list(map(case_key, results._records)) == list(map(case_key, local))
    for records in (results._records, lab.read(tmp_path / "run.jsonl")._records):
        require_each_case_once(records, local)
    assert len({r.run for r in results._records}) == 3 and results.notes == ()


def test_a_killed_workers_cases_go_to_an_equal_device(cluster, local, tmp_path, monkeypatch):
    cluster.client.run(slow_down, 0.5)
    streamed = []

    def kill_two(self, records):
        streamed.append(len(lab.read(tmp_path / "run.jsonl")))
        if len(streamed) == 3:
            cluster.kill(*THREE[:2])

    monkeypatch.setattr(ProgressBar, "measured", kill_two)
    results = lab.sweep(**SWEEP, on=cluster.address, share=True, out=tmp_path / "run.jsonl")
    stored = lab.read(tmp_path / "run.jsonl")._records
    require_each_case_once(stored, local)
    assert {r.key for r in stored} == {r.key for r in results._records}
    assert len(cluster.workers) == 1 and 0 < streamed[0] < len(local)


def test_with_no_equal_device_left_they_are_listed_and_resumed(cluster, local, tmp_path, monkeypatch, capsys):
    cluster.client.run(slow_down, 0.5)
    command = ["run", *FLAGS, "--n=120-131", "--variant=before,after", "--on", cluster.address, "--share"]
    command += ["--out", str(file := tmp_path / "run.jsonl")]
    with monkeypatch.context() as patch:
        patch.setattr(ProgressBar, "measured", lambda self, records: cluster.kill(*list(cluster.workers)))
        assert main(command) == 3
    finished, said = file.read_bytes(), capsys.readouterr().err
    left = set(SWEEP["n"]) - set(lab.read(file).to_frame().n)
    assert f"left {len(left)} cases (q4_K m=32 k=256 n=12" in said and "go on with --resume" in said
    cluster.add("another", card={"id": "an equal card"})
    assert main([*command, "--resume"]) == 0 and file.read_bytes().startswith(finished)
    require_each_case_once(lab.read(file)._records, local)


def test_a_killed_client_frees_the_cards_and_resumes(cluster, local, tmp_path):
    cluster.client.run(slow_down, 0.5)
    sweep = SWEEP | {"on": cluster.address, "share": True, "out": tmp_path / "run.jsonl"}
    with running(clusters.sweep, sweep) as (_, heard):
        told = {heard.recv() for _ in range(2)}
    finished = sweep["out"].read_bytes()
    assert told <= set(lab.read(sweep["out"]).to_frame().n) < set(SWEEP["n"])
    wait_until(lambda: not cluster.busy())
    cluster.client.run(slow_down, 0)
    results = lab.sweep(**sweep, resume=True)
    assert sweep["out"].read_bytes().startswith(finished)
    for records in (results._records, lab.read(sweep["out"])._records):
        require_each_case_once(records, local)


def test_every_device_runs_every_case_that_it_can(cluster, tmp_path):
    cluster.add("small", card={"name": "a small card", "max_buffer_bytes": 2**20})
    sweep = SWEEP | {"n": [128, 129, 1100], "on": cluster.client, "out": tmp_path / "run.jsonl"}
    with pytest.warns(
        lab.LabWarning, match=r"a small card left 1 case \(q4_K m=32 k=256 n=1100\) undone: .* too large"
    ):
        results = lab.sweep(**sweep)
        assert len(lab.sweep(**sweep, resume=True)) == len(lab.read(sweep["out"])) == len(results)
    assert sorted(results.to_frame().groupby("device").n.agg(list)) == [
        [128, 128, 129, 129],
        [128, 128, 129, 129, 1100, 1100],
    ]
    assert "not run" in str(lab.across(results))


def test_resuming_names_a_device_that_began_and_is_not_there(cluster, local, tmp_path):
    gone = [dataclasses.replace(r, device=dataclasses.replace(r.device, name="a lost card")) for r in local[:2]]
    lab.Results(gone).save(tmp_path / "run.jsonl")
    with pytest.warns(lab.LabWarning, match=r"a lost card left 1 case \(q4_K m=32 k=256 n=121.* not in the cluster"):
        lab.sweep(**SWEEP | {"n": [120, 121]}, on=cluster.client, out=tmp_path / "run.jsonl", resume=True)


def test_a_worker_waits_for_a_card_in_use_and_says_so(cluster, monkeypatch):
    cluster.kill(*THREE)
    cluster.add("patient", LAB_SHARE_DEVICE="0")
    said = []
    with running(hold_the_device, LAB_SHARE_DEVICE="0") as (holder, heard):
        heard.recv()
        monkeypatch.setattr(ProgressBar, "found", lambda self, text: said.append(text) or holder.kill())
        assert len(lab.sweep(**SWEEP | {"n": 128}, on=cluster.client)) == 2
    assert said[0] == "Waiting for another run to finish on patient"


def test_a_worker_of_another_version_is_refused_by_name(cluster, tmp_path):
    cluster.add("stale", version="0.0.9")
    with pytest.raises(lab.SetupError, match=r"this lab is 0\.1.*worker stale at tcp://\S+ has 0\.0\.9"):
        lab.sweep(**SWEEP, on=cluster.client, out=tmp_path / "run.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_an_error_on_a_worker_is_the_users_error(cluster):
    with pytest.raises(lab.UnsupportedError, match="matvec takes n up to 8"):
        lab.sweep(**SWEEP, path="matvec", on=cluster.client)


def test_the_check_is_shared_out_whole(cluster, capsys):
    command = ["check", "--type=q4_K", "--path=matvec", "--no-edges", "--random=45", "--format=csv"]
    assert main(command) == 0
    alone = capsys.readouterr()
    assert main([*command, "--on", cluster.address, "--share"]) == 0
    shared = capsys.readouterr()
    assert shared.out.splitlines()[1].endswith(alone.out.splitlines()[1]) and shared.out.startswith("device,")
    assert shared.err.splitlines()[-1] == alone.err.splitlines()[-1]


def test_equal_devices_share_the_tuning_and_each_gets_all_the_winners(cluster, tmp_path):
    cluster.kill(*THREE)
    for name in "ab":
        cluster.add(name, card={"id": name}, LAB_TUNING_DIR=str(tmp_path / name))
    frame = lab.tune(type="q4_K", m=32, k=256, n=[1, 2], budget=0.01, on=cluster.client, share=True)
    assert sorted(frame.n) == [1, 2] and frame.tuned_us.notna().all() and frame.device.nunique() == 1
    first, second = (read_entries(*(tmp_path / name).glob("*.jsonl")) for name in "ab")
    assert first == second and len(first) == 2


def test_a_review_on_two_devices_needs_no_checkout_there(cluster, tree, capsys):
    cluster.kill(*THREE[1:])
    cluster.add("other", card={"id": "another"})
    tree.edit(*COMMENT)
    assert main(["review", str(tree.folder), "--type=q8_0", "--m=32", "--k=256", "--n=1", "--on", cluster.address]) == 0
    text = capsys.readouterr().out
    assert "changed over base, on 2 devices" in text and text.count("base µs") == 2


def test_on_local_listens_on_loopback_alone_and_leaves_nothing(monkeypatch):
    me, listening = psutil.Process(), []
    earlier, sockets = set(me.children()), set(me.net_connections())

    def look(self, records):
        started = [me, *(set(me.children()) - earlier)]
        listening.extend(
            one for p in started for one in p.net_connections() if one.status == "LISTEN" and one not in sockets
        )

    monkeypatch.setattr(ProgressBar, "measured", look)
    assert len(lab.sweep(**SWEEP | {"n": 128}, on="local")) == 2
    assert len(listening) >= 2 and {one.laddr.ip for one in listening} == {"127.0.0.1"}
    assert not [
        one
        for one in psutil.net_connections()
        if one.status == "LISTEN" and one.laddr in {was.laddr for was in listening}
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"on": 8786}, "on is a Dask client"),
        ({"on": "nonsense"}, "no address of a scheduler"),
        ({"share": True}, "share is for the devices of a cluster"),
    ],
)
def test_what_is_no_cluster_is_refused(arguments, said):
    with pytest.raises(lab.InputError, match=said):
        lab.sweep(**SWEEP, **arguments)


@pytest.mark.parametrize("command", [["run", *FLAGS, "--n=1", "--on"], ["worker"]], ids=["client", "worker"])
def test_a_scheduler_that_is_not_there_is_named(monkeypatch, capsys, command):
    monkeypatch.setattr("lab.run.cluster.joining._CONNECTING_S", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert main([*command, address := f"tcp://127.0.0.1:{unused.getsockname()[1]}"]) == 2
    assert f"error: cannot join the scheduler at {address}" in capsys.readouterr().err


def test_one_card_gets_one_worker_and_only_equal_cards_share():
    def member(address, host, id, **facts):
        return Member(address, host, dataclasses.replace(HOPPER, id=id, **{"driver": "NVIDIA 580"} | facts))

    amd = {"name": "an AMD card", "driver": "radv"}
    members = [member("a", "box", "1"), member("b", "container", "1"), member("c", "box", "2")]
    members += [member("d", "box", "3", driver="NVIDIA, newer")]
    members += [member("e", "box", "slot", **amd), member("f", "box", "slot", **amd), member("g", "far", "slot", **amd)]
    assert sorted(team.workers for team in teams_of(members, share=False)) == [("a",), ("c",), ("d",), ("e", "g")]
    assert sorted(team.workers for team in teams_of(members, share=True)) == [("a", "c"), ("d",), ("e", "g")]


@pytest.mark.parametrize(("workers", "lengths"), [(1, 500), (2, 13), (5, 1), (64, 700)])
def test_the_jobs_hold_every_point_once_and_short_curves_whole(workers, lengths):
    problems = [Problem(type, m, n + 1, 256) for type in ("q4_0", "f16") for m in (32, 64, 96) for n in range(lengths)]
    shares = list(cut_for(workers, problems, ["warm", "cold"]))
    points = collections.Counter(point for share in shares for point in share.points)
    assert len(points) == points.total() == 2 * len(problems)
    assert max(len(share.points) for share in shares) <= math.ceil(len(points) / workers)
    assert workers == 64 or all(len(share.problems) % lengths == 0 for share in shares)


def test_the_simulation_counts_every_case():
    found = simulated_cluster.simulate(workers=4, cases=200, mean_s=0.005)
    assert found.cases == 200 and 0 < found.busy <= 1

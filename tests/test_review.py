"""Logs compared: their series, verdicts, tables, gate, plots and replay."""

import csv
import io
import random
import subprocess
import sys
import warnings

import pytest
from support import LOGS, read_text, run_command

import lab
from benchmarks import made_up_logs as made
from lab.cli import main

pytestmark = pytest.mark.filterwarnings("error::lab.LabWarning", "ignore:the reference point")
SLOW, FAST = made.console([(1, 100), (2, 200)]), made.console([(1, 50), (2, 25)])
HOSTILE = ["</script><b>", "a|b", "=1+1"]


def saved(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [str(folder / name) for name in texts]


@pytest.mark.parametrize(
    "text",
    [
        f"before:\n{SLOW}\nafter\n{FAST}",
        f"**After**\n{FAST}### Before\n{SLOW}",
        f"Numbers before this change:\n{SLOW}And after (commit abc):\n{FAST}",
        f"PR:\n{FAST}master:\n{SLOW}",
        "before:\ntest\tmean\npp1\t1.5\npp2\t1.5\nafter:\ntest\tmean\npp1\t3\npp2\t12",
        f"<details><summary>before</summary>\n{SLOW}</details>\n<details><summary>after</summary>\n{FAST}",
        "".join(f"before: {a}\nafter:  {b}\n" for a, b in zip(SLOW.splitlines(), FAST.splitlines(), strict=True)),
        made.operations_sql([(1, 100), (2, 200)]) + made.operations_sql([(1, 50), (2, 25)]).replace("abc", "def"),
    ],
)
def test_one_paste_that_names_its_sides_is_two_series(text):
    comparison = lab.compare(read_text(text))
    assert list(comparison.to_frame().speedup) == [2, 8] and comparison.geometric_mean == pytest.approx(4)


@pytest.mark.parametrize(
    "text",
    [
        made.console([(1, 100), (1, 50), (2, 200), (2, 25)]),
        SLOW + FAST,
        f"{SLOW}after:\n{FAST}",
        f"coopmat1:\n{SLOW}coopmat2:\n{FAST}",
    ],
)
def test_a_guess_at_the_sides_is_called_one(text):
    with pytest.warns(lab.LabWarning, match="a guess"):
        assert list(lab.compare(read_text(text)).to_frame().speedup) == [2, 8]


@pytest.mark.parametrize("heading", ["{card}\n{side}:\n", "{card} {side}\n"])
def test_two_cards_in_one_paste_are_not_pooled(heading):
    parts = [("RTX 4070", "before", SLOW), ("RTX 4070", "after", FAST), ("B60", "before", FAST), ("B60", "after", FAST)]
    text = "".join(heading.format(card=card, side=side) + log for card, side, log in parts)
    assert list(lab.compare(read_text(text)).to_frame().speedup) == [2, 8, 1, 1]


def bench(*rates):
    return "".join(f"| llama 8B | 4.34 GiB | 8.03 B | Vulkan | 99 | pp512 | {rate}.00 ± 1.00 |\n" for rate in rates)


def speedups(text):
    with warnings.catch_warnings(action="ignore"):
        return list(lab.compare(read_text(text)).to_frame().speedup.round(2))


@pytest.mark.parametrize(
    "outline",
    [
        "## 4070\n### coopmat\nbefore:\n{0}after:\n{1}## A770\n### coopmat\nbefore:\n{2}after:\n{3}",
        "before:\n4070:\n{0}A770:\n{2}after:\n4070:\n{1}A770:\n{3}",
        "4070\nmaster:\n{0}Optimized:\n{1}A770\nmaster:\n{2}Optimized:\n{3}",
        "GPU: 4070\nbefore (master):\n{0}after (PR):\n{1}GPU: A770\nbefore (master):\n{2}after (PR):\n{3}",
        "master:\n{0}PR:\n{1}Edit: with the latest commit I now get these numbers.\nmaster:\n{2}PR:\n{3}",
        "test\tmaster fa=0\tPR fa=0\tmaster fa=1\tPR fa=1\npp512\t1000\t1200\t500\t400",
        "test\tslots\tmaster\tPR\npp512\t1\t1000\t1200\npp512\t2\t500\t400",
    ],
)
def test_nested_headings_and_columns_keep_cases_apart(outline):
    assert speedups(outline.format(*map(bench, (1000, 1200, 500, 400)))) == [1.2, 0.8]


@pytest.mark.parametrize(
    ("new", "old"),
    [("This PR (rebased on master)", "Master"), ("Faster", "Baseline"), ("with PR", "without PR"), ("post", "pre")],
)
def test_the_baseline_is_known_where_it_comes_second(new, old):
    assert speedups(f"{new}:\n{made.markdown([(8, 800)])}{old}:\n{made.markdown([(8, 1000)])}") == [0.8]
    assert speedups(f"test\t{new}\t{old}\npp8\t800\t1000") == [0.8]


def test_the_comparing_scripts_own_baseline_is_kept():
    assert speedups("| Test | t/s b4000 | t/s master | Speedup |\n| pp8 | 1000.00 | 800.00 | 0.80 |") == [0.8]


def test_a_device_is_not_claimed_for_a_section_that_may_be_from_another():
    first = f"Device description: RX 7900\nbefore:\n{bench(1000)}after:\n{bench(1200)}"
    second = f"On an A770:\nbefore:\n{bench(500)}after:\n{bench(400)}"
    assert "On RX 7900." in lab.compare(read_text(first)).to_markdown()
    assert "RX 7900" not in lab.compare(read_text(first + second)).to_markdown()


def test_a_side_may_follow_its_row():
    assert speedups(f"{bench(800)[:-1]} <- PR\n{bench(1000)[:-1]} (master)") == [0.8]


def test_repeats_far_apart_in_one_text_get_a_caution_and_no_verdict():
    row = lab.compare(read_text(f"before:\n{bench(1000, 700)}after:\n{bench(900, 630)}")).to_frame().iloc[0]
    assert row.verdict is None and "43% apart" in row.caution and row.note == "2 and 2 rows pooled"


@pytest.mark.parametrize("field", ["n_ubatch", "poll", "gpu_info", "model_filename", "a_setting_of_the_future"])
def test_rows_that_differ_in_any_setting_are_never_merged(field):
    def log(rates):
        lines = [made.json_lines([(512, rate)]) for rate in rates]
        return read_text("".join(line.replace("}", f', "{field}": "{n}/x"}}') for n, line in enumerate(lines)))

    assert list(lab.compare(log([100, 200]), log([110, 100])).to_frame().speedup) == pytest.approx([1.1, 0.5])


def test_several_logs_of_a_side_pool_into_welchs_interval():
    before, after = ([read_text(made.console([(1, us)])) for us in side] for side in ([99, 100, 101], [49.5, 50, 50.5]))
    row = lab.compare(before, after).to_frame().iloc[0]
    # Each side's error is 1% / √3, and t is 2.776 at 4 degrees of freedom.
    assert [row.low, row.speedup, row.high] == pytest.approx([1.955, 2, 2.046], abs=1e-3) and row.verdict == "faster"
    assert lab.compare(before, after[0]).to_frame().verdict[0] == "faster"


def test_pooled_noise_is_seldom_taken_for_a_change():
    chance = random.Random(0)
    before, after = (
        [read_text(made.console([(n, chance.gauss(100, 4)) for n in range(1, 601)])) for _ in range(3)]
        for _ in range(2)
    )
    assert lab.compare(before, after).to_frame().verdict.isin(["faster", "slower"]).mean() < 0.05


def test_one_log_twice_is_no_proof_of_low_noise(tmp_path):
    files = saved(tmp_path, one=SLOW, copy=SLOW)
    with pytest.warns(lab.LabWarning, match="counts once"):
        together = lab.read(*files)
    for side in (together, [lab.read(file) for file in files]):
        assert set(lab.compare(side, side).to_frame().verdict) == {"no noise estimate"}


def test_a_loggers_warm_up_block_does_not_move_its_time():
    before, after = (
        "".join(made.logger([(9, us)]) for us in side) for side in ([9000, 100, 101, 99, 100], [50, 51, 50])
    )
    row = lab.compare(read_text(before), read_text(after)).to_frame().iloc[0]
    assert (row.speedup, row.verdict) == (2, "faster")


def test_two_tools_get_a_ratio_and_a_caution():
    row = lab.compare(read_text(SLOW), read_text(made.logger([(1, 50)]))).to_frame().iloc[0]
    assert (row.speedup, row.verdict) == (2, None) and "different methods" in row.caution


def test_the_markdown_is_ready_for_a_pull_request():
    before, after = made.markdown([(128, 100), (129, 50), (7, 1)]), made.markdown([(128, 100), (129, 72)])
    comparison = lab.compare(read_text(f"master:\n{before}PR:\n{after}"))
    assert list(comparison.unmatched.to_frame().test) == ["pp7"]
    assert comparison.to_markdown().splitlines() == [
        "| model         | test  | master t/s | PR t/s | speedup | 95% interval   | verdict      | more runs |",
        "| ------------- | ----- | ---------: | -----: | ------: | -------------- | ------------ | --------: |",
        "| llama 8B Q4_0 | pp128 |     100.00 | 100.00 |   1.000 | 0.940 to 1.064 | inconclusive |        11 |",
        "| llama 8B Q4_0 | pp129 |      50.00 |  72.00 |   1.440 | 1.353 to 1.533 | faster       |           |",
        "",
        "Geometric mean of PR over master: 1.200× in 2 cases (1 faster, 1 inconclusive), between 1.127 and 1.277. "
        "One run a side cannot show the noise between runs, so that is taken to be 2%. "
        "About 11 more runs of each side would settle what is inconclusive.",
        "",
        "Unmatched cases:",
        "",
        "- Only in master: llama 8B Q4_0, pp7",
        "",
        "Measured with:",
        "",
        "- Device: not stated, driver not stated",
        "- Builds: not stated",
        "- Method: the figures of llama-bench",
    ]


def test_the_command_pools_several_files_of_a_side(tmp_path, capsys):
    files = saved(tmp_path, **{f"log{us}": made.console([(1, us)]) for us in (100, 101, 50, 51)})
    assert main(["compare", "--before", *files[:2], "--after", *files[2:], "--format=csv"]) == 0
    (row,) = csv.DictReader(io.StringIO((printed := capsys.readouterr()).out))
    assert (row["verdict"], row["before_us"]) == ("faster", "100.5") and "Geometric mean" in printed.err


def test_reading_needs_no_vulkan_and_fetches_nothing(tmp_path):
    (file,) = saved(tmp_path, both=f"before:\n{SLOW}after:\n{FAST}")
    script = f"""
import sys, lab.cli
sys.modules.update(vulkan=None, rattler=None)
forbidden = ("socket.connect", "socket.getaddr", "subprocess")
sys.addaudithook(lambda event, what: event.startswith(forbidden) and sys.exit(event))
commands = [["show"], ["compare", {file!r}], ["cliffs", {file!r}], ["report", {file!r}]]
sys.exit(max(map(lab.cli.main, commands)) or "libvulkan" in open("/proc/self/maps").read())
"""
    ran = subprocess.run(
        [sys.executable, "-c", script],
        input=SLOW.encode("utf-16"),
        cwd=tmp_path,
        env={"LAB_CACHE_DIR": str(tmp_path / "cache"), "PYTHONUTF8": "1"},
        capture_output=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert b"200.00" in ran.stdout and b"4.000" in ran.stdout
    assert sorted(file.name for file in tmp_path.iterdir()) == ["both", "report.html"]


def test_labels_stay_text_in_tables_and_the_page(tmp_path, tab, capsys):
    table = "\t".join(["=model", "test", *HOSTILE]) + "\n<i>x</i>\tpp8\t1.5\t3\t6\n=2+2\tpp8\t1.5\t3\t6"
    (file,) = saved(tmp_path, log=table)
    main(["compare", file, "--format=markdown", f"--baseline={HOSTILE[0]}", f"--report={tmp_path / 'page.html'}"])
    markdown, _, _ = capsys.readouterr().out.partition("```sh")  # a fence keeps the command as text
    assert r"a\|b t/s" in markdown and "<" not in markdown.replace(r"\<", "")
    for command in (["show"], ["compare", f"--baseline={HOSTILE[0]}"]):
        main([*command, file, "--format=csv"])
        cells = {cell for row in csv.reader(io.StringIO(capsys.readouterr().out)) for cell in row}
        assert {"'=1+1", "'=2+2", "'=model", "a|b"} <= cells
    tab.page.goto((tmp_path / "page.html").as_uri())
    tab.page.locator(".point").first.wait_for(state="attached")
    figure = tab.page.locator(".lab-figure").text_content()
    assert all(text in figure for text in [*HOSTILE, "<i>x</i>"]) and tab.page.locator("b, i").count() == 0
    assert (tab.outside_requests, tab.errors) == ([], [])


@pytest.mark.parametrize("file", sorted(LOGS.glob("*[!E].*")), ids=lambda file: file.name)
def test_every_row_of_a_real_log_is_plotted(file):
    results = lab.read(file)
    cases = len(
        results.to_frame().drop_duplicates(["op", "type", "m", "n", "k", "test", *["fa"] * (len(results) == 12)])
    )
    assert sum(len(trace.x) for trace in results.plot().data) == cases


def sweep_of(write, time_us):
    ns = [*range(96, 161, 8), 127, 129]
    return read_text(write([(n, time_us(n) if write in made.OF_KERNELS else n * 1e6 / time_us(n)) for n in ns]))


@pytest.mark.parametrize("write", [made.console, made.markdown])
def test_a_logs_cliff_is_found_and_a_lone_slow_point_is_none(write):
    cliffs = sweep_of(write, lambda n: 1000 + n + 400 * (n > 128)).cliffs()
    assert cliffs[["n", "next_n"]].values.tolist() == [[128, 129]] and "n passes 128" in cliffs.detail[0]
    assert sweep_of(write, lambda n: 1000 + n + 400 * (n == 129)).cliffs().empty


def test_attentions_growth_is_no_cliff():
    assert read_text(made.markdown([(2**p, 4000 / (1 + 2**p / 4000)) for p in range(9, 15)])).cliffs().empty


def test_replay_runs_the_matmuls_and_names_the_rest(tmp_path):
    shapes = ["q4_K m=64 n=9 k=256", "iq4_xs m=32 n=1 k=256", "f16 m=8 n=1 k=64 batch=4", "q1_9 m=8 n=1 k=64"]
    log = read_text("".join(f"MUL_MAT {shape}: 1 x 50 us\n" for shape in shapes) + made.markdown([(8, 100)]))
    with pytest.warns(lab.LabWarning) as said:
        replayed = lab.replay(log)
    assert str(said[0].message).endswith("replay: 1 of type q1_9; 1 of a whole model")
    assert "does not say how many of a batch share their A" in str(said[1].message)
    frame = replayed.to_frame()
    assert frame[["type", "n"]].values.tolist() == [["q4_K", 9], ["iq4_xs", 1], ["f16", 1]]
    assert set(frame.source) == {"measured"}
    assert (frame.nmse < 1e-5).all()
    comparison = lab.compare(log, replayed).to_frame()
    assert list(comparison.speedup) == pytest.approx(list(50 / frame.time_us)) and comparison.verdict.isna().all()
    with pytest.raises(lab.InputError, match="no matmul to replay"):
        lab.replay(log.select(test="pp8"))


def test_the_command_replays_with_ggml_beside_the_lab(ggml_folder):
    flags = ["--type=Q8_0", "--n=16", "--m=128", "--path=ggml,auto", f"--ggml={ggml_folder}", "--format=csv"]
    ran = run_command("replay", LOGS / "experts.txt", *flags)
    rows = [(row["label"], row["m"], float(row["time_us"]) > 0) for row in csv.DictReader(io.StringIO(ran.stdout))]
    assert rows == [("ggml", "128", True), ("auto", "128", True)], ran.stderr


@pytest.mark.parametrize(
    "use",
    [
        lambda log: lab.explain(log, n=1),
        lambda log: log.plot("roofline"),
        lambda log: lab.model("phi-3-mini", results=log),
        lambda log: lab.compare(log, []),
        lambda log: lab.replay("log.txt"),
        lambda log: lab.read(SLOW),
        lambda log: lab.read(),
    ],
)
def test_what_a_log_cannot_do_is_refused(use):
    with pytest.raises(lab.InputError):
        use(read_text(SLOW))

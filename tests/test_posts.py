"""Tables as people post them give the right speed-ups, or a refusal, and account for every figure."""

import base64
import csv
import io
import random
import re
import warnings

import posts
import pytest
from support import SAMPLES, read_text

import lab
from benchmarks import made_up_logs as made
from lab.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::lab.LabWarning")
TWICE = made.markdown([(512, 17.76), (512, 96.85)], 0)


def speedups(text, **options):
    return list(lab.compare(read_text(text), **options).to_frame().speedup.round(2))


def collected():
    if not SAMPLES.is_dir():
        return [
            pytest.param(None, None, marks=pytest.mark.skip(reason="the collected posts are not beside the project"))
        ]
    with (SAMPLES / "posts" / "INDEX.tsv").open(encoding="utf-8") as index:
        return [line[:2] for line in csv.reader(index, delimiter="\t")][1:]


@pytest.mark.parametrize(("name", "expected"), collected())
def test_a_collected_post_gives_what_its_index_says(name, expected):
    with warnings.catch_warnings(action="error"):
        frame = lab.compare(lab.read(SAMPLES / "posts" / name)).to_frame()
    assert list(frame.speedup) == pytest.approx(list(map(float, expected.split())))


@pytest.mark.parametrize("layout", posts.LAYOUTS)
def test_known_measurements_in_random_layouts_give_the_right_answer_or_a_refusal(layout):
    refused = 0
    for seed in range(100):
        post = posts.random_post(layout, random.Random(seed))
        try:
            frame = (comparison := lab.compare(read_text(post.text))).to_frame()
        except lab.LabError:
            refused += 1
            continue
        if layout is posts.operations:
            rates = [2 * frame.m * frame.n * frame.k / frame[f"{side}_us"] / 1e6 for side in ("before", "after")]
        else:
            rates = [frame[f"{side}_tokens_per_s"] for side in ("before", "after")]
        found = {(round(before, 2), round(after, 2)) for before, after in zip(*rates, strict=True)}
        assert (found, len(frame), len(comparison.unmatched)) == (post.rates, len(post.rates), 0), post.text
    assert refused <= 5  # or a reader that refused everything would pass


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Task\tabc\tPR\npp8\t200\t250", [1.25]),
        ("Task\tmain\tPR\tSpeedup\npp8\t200\t250\npp9\t200\t220\t1.1", [1.25, 1.1]),
        ("What\tmain\tPR\npp8\t200\t250\t1.25", [1.25]),
        ("| test | t/s (PR) | t/s (main) |\n| pp8 | 250.0 | 200.0 |", [1.25]),
        ("| test | fix | b4000 | speedup |\n| pp8 | 250.0 | 200.0 | 1.25 |", [1.25]),
        ("| test | before | after | VRAM before | VRAM after |\n| pp8 | 200 | 250 | 900 | 700 |", [1.25]),
        ("| test | before ms | before t/s | after ms | after t/s |\n| pp8 | 40 | 200 | 32 | 250 |", [1.25]),
        ("| test | before | after |\n| pp8 (fa) | 200 | 250 |\n| pp8 (no fa) | 200 | 100 |", [1.25, 0.5]),
        ("| test | t/s |\n| pp8 after | 250 |\n| pp8 before | 200 |", [1.25]),
        ("| | 4070 | | A770 | |\n|-|-|-|-|-|\n| test | PR | main | PR | main |\n| pp8 | 5 | 4 | 1 | 2 |", [1.25, 0.5]),
        ("| | PR | main |\n|-|-|-|\n| test | t/s | t/s |\n| pp8 | 5 | 4 |", [1.25]),
        ("| | pp8 | | tg8 | |\n|-|-|-|-|-|\n| GPU | old | new | old | new |\n| A | 4 | 5 | 2 | 1 |", [1.25, 0.5]),
        ("| | old | | new | |\n|-|-|-|-|-|\n| GPU | pp8 | tg8 | pp8 | tg8 |\n| A | 4 | 2 | 5 | 1 |", [1.25, 0.5]),
        ("| after | pp8 |\n|-|-|\n| llama | 5 |\n\n| before | pp8 |\n|-|-|\n| llama | 4 |", [1.25]),
        ("old:\ntest;S;t/s\npp8;1;4\npp8;2;2\nnew:\ntest;S;t/s\npp8;2;1\npp8;1;5", [1.25, 0.5]),
        ("| before | test | after |\n| 100 | pp8 | 80 |", [0.8]),
        ("speedup,after,before,test\n0.8,80,100,pp8", [0.8]),
        ("| test | old | new |\n| pp8 | 4 | 5 |\n| load | 7 | 9 |\n| pp9 | 2 | 1 |", [1.25, 0.5]),
        ("test,new,old\nload,7,9\npp8,5,4", [1.25]),
        ("test;old;new;speedup\npp8;4 ± 0.01;5 ± 0.01;1,250", [1.25]),
        ("|test|master|PR|PR/master|PR - master|\n|pp8|400|500|1.3|100|", [1.25]),
        ("|test|metric|master|PR|\n|pp8|t/s|400|500|\n|pp8|VRAM (MiB)|5000|4000|", [1.25]),
        ("|test|master|PR|master W|PR W|\n|pp8|400|500|200|100|", [1.25]),
        ("|test|master|PR|\n|pp8|400|500|\nPower draw:\n|test|master|PR|\n|pp8|200|100|", [1.25]),
        ("RTX 3060, 12 GB VRAM:\n|test|master|PR|\n|pp8|~400|~500|", [1.25]),
        ("### 3090\n|test|master|PR|\n|pp8|4|5|\n### 6800\n|test|after|before|\n|pp8|1|2|", [1.25, 0.5]),
        ("A 1 before:\npp8 4\nA 1 after:\npp8 5\nB 2 master:\npp8 2\nB 2 PR:\npp8 1", [1.25, 0.5]),
        ("|test|b5000|rope-freq-base|\n|pp8|4|5|", [1.25]),
        ("|test|master + PR|master|\n|pp8|5|4|", [1.25]),
        ("|PR|test|t/s|\n|yes|pp8|5|\n|no|pp8|4|", [1.25]),
        ("|test|master|PR|\n|**3090 Ti**|||\n|pp8|4|5|\n|**RX 6800**|||\n|pp8|2|1|", [1.25, 0.5]),
        ("|test|t/s|\n|**PR**||\n|pp8|5|\n|**master**||\n|pp8|4|", [1.25]),
        ("pp8: 4 -> 5 (RTX 3090)\npp8: 2 -> 1 (RX 6800)", [1.25, 0.5]),
        ("|test|master (4)|PR (4)|master (8)|PR (8)|\n|pp8|4|5|2|1|", [1.25, 0.5]),
        ("|test|master|PR (1)|PR (2)|\n|pp8|4|5|2|", [1.25, 0.5]),
        ("|type|PP-512 (main)|PP-512 (PR)|Speedup|\n|Q4_0|400|500|1.25|", [1.25]),
        ("|test|master|PR|\n|Q4_K_M|\n|pp8|4|5|\n|Q4_0|\n|pp8|2|1|", [1.25, 0.5]),
        ("|test|master GPU 1|PR GPU 1|master GPU 2|PR GPU 2|\n|pp8|4|5|2|1|", [1.25, 0.5]),
        ("PR -> master\npp8: 250 -> 200 t/s", [1.25]),
        ("master (4070):\npp8 4\nPR (4070):\npp8 5\nmaster (A770):\npp8 2\nPR (A770):\npp8 1", [1.25, 0.5]),
        ("| test | old 1 | old 2 | new 1 | new 2 |\n| pp8 | 99 | 101 | 126 | 124 |", [1.25]),
        (made.console([(1, 100)]).rstrip() + " -> 2170 runs - 80.00 us/run - 0.12 GFLOP/run - 1.47 TFLOPS", [1.25]),
        ("MUL_MAT q4_K m=8 n=1 k=256: 2 x 100 us -> 2 x 80 us", [1.25]),
    ],
)  # fmt: skip
def test_other_layouts(text, expected):
    assert speedups(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("| test | before | after | speedup |\n| pp8 | 100 | 80 | 1.25 |", "less is better"),
        ("Lower is better\n| test | before | after |\n| pp8 | 100 | 80 |", "must be in t/s"),
        ("| test | unit | before | after |\n| pp8 | ms | 100 | 80 |", "must be in t/s"),
        ("|test|master (ms/token)|PR (ms/token)|\n|tg8|25|20|", "must be in t/s"),
        ("|test|master|PR|\n|TTFT pp8|25|20|", "must be in t/s"),
        ("|test|master|PR|\n|pp8|25|20|\n\nAll numbers in ms.", "must be in t/s"),
        ("Perplexity\n|test|master|PR|\n|pp8|7.5|7.4|", "seems to hold no speeds"),
        ("pp8 4\nmaster\n\npp8 5\nPR", "names a side below the last rows"),
        ("| ms | pp8 |\n| before | 100 |\n| after | 80 |", "must be in t/s"),
        ("| test | before | after |\n| pp8 (ms) | 100 | 80 |", "must be in t/s"),
        ("| model | test | old | model | test | new |\n| a | pp8 | 1 | b | pp8 | 2 |", "two lists of “model”"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(text, cause):
    with pytest.raises(lab.FileError, match=cause):
        read_text(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("| test | t/s | score |\n| pp8 | 4 | 7.5 |", "“score” is passed over, since it has no unit"),
        ("| test | t/s | PPL | diff |\n| pp8 | 4 | 7.5 | 1% |", "“PPL” (no speed or time) and the column “diff”"),
        ("| test | t/s |\n| pp8 | 4 |\n| warm-up | 5.5 |\n| pp9 | 4 |", "the figures of line 3 are passed over"),
        ("test,t/s\npp8,4\nwarm-up,5.5", "the figures of line 3 are passed over"),
        ("| test | old | new |\n| pp8 | 4 | 5 |\n| geomean | 4 | 5 |", "line 3 (ratios or means"),
        ("| test | old | new |\n| pp8 | 4 | ~5k |", "line 2 is cut short, damaged"),
        ("| test | t/s |\n| pp8 | 4 (was 3) |", "remarks in brackets"),
        ("| test | t/s |\n| pp8 | 4 |\n\ntg8 went from 1.5 to 2.5", "the figures of line 4 are passed over"),
        ("|test|master|PR|\n|pp8|390-410|190-210|\n|tg8|4|5|", "the figures of line 2 are passed over"),
        ("pp8: 4 -> 5\ntg8: 50 to 55", "the figures of line 2 are passed over"),
        ("|test|master|PR|\n|pp8|960|1.200|", "one may be misread"),
        ("| GPU | pp8 | mean |\n| A | 4 | 4.5 |", "“mean” is passed over"),
    ],
)
def test_a_figure_that_is_not_read_is_accounted_for(text, said):
    assert said in " ".join(read_text(text).notes)


def test_a_batchs_time_is_that_of_all_its_sequences():
    table = "| PP | TG | B | N_KV | S_PP t/s | S_TG t/s |\n| 512 | 128 | 8 | {} | 2048 | 512 |"
    assert list(read_text(table.format(8 * 640)).to_frame().time_us) == [2e6, 2e6]
    assert list(read_text(table.format(512 + 8 * 128)).to_frame().time_us) == [0.25e6, 2e6]  # with a shared prompt


@pytest.mark.parametrize("names", [("ROCm", "Vulkan", "PR"), ("a", "b", "c"), ("master", "upstream", "PR")])
def test_a_baseline_in_doubt_is_refused_with_the_choices(names, tmp_path, capsys):
    (file := tmp_path / "post.md").write_text(f"| test | {' | '.join(names)} |\n| pp8 | 100 | 200 | 300 |")
    with pytest.raises(lab.InputError, match=f"could be any of “{names[0]}”, “{names[1]}”"):
        lab.compare(lab.read(file))
    assert list(lab.compare(lab.read(file), baseline=names[1]).to_frame().speedup) == pytest.approx([0.5, 1.5])
    assert [main(["compare", str(file), *flags]) for flags in ([], ["--baseline", names[0]], ["--baseline=x"])] == [
        2,
        0,
        2,
    ]
    assert "Nothing is compared, since the baseline could be" in lab.report(file, out=tmp_path / "r.html").read_text()


def test_a_reference_is_named_and_can_be_the_baseline():
    table = "| test | t/s (ROCm) | t/s (before) | t/s (after) |\n| pp8 | 500 | 1000 | 800 |"
    assert (speedups(table), speedups(table, baseline="rocm")) == ([0.8], [2, 1.6])
    assert "not compared: “ROCm”" in lab.compare(read_text(table)).to_markdown()


def test_two_sides_with_no_telling_name_keep_their_order_as_a_guess():
    comparison = lab.compare(read_text("| test | abc | def |\n| pp8 | 100 | 200 |"))
    assert comparison.geometric_mean == 2 and "as a guess it is the first, “abc”" in comparison.to_markdown()


def downloads(page):
    return [base64.b64decode(data) for data in re.findall(r'jsonl\\" href=\\"data:[^,]*,([^\\]*)', page.read_text())]


@pytest.mark.parametrize("text", [TWICE, made.console([(1, 100), (2, 200)]) + made.console([(1, 50), (2, 25)])])
def test_a_guess_goes_wherever_its_numbers_go(text, tmp_path, capsys):
    comparison = lab.compare(read_text(text))
    (saved,) = downloads(page := lab.report(comparison, out=tmp_path / "page.html"))
    (file := tmp_path / "saved.jsonl").write_bytes(saved)
    shown = [comparison.to_markdown(), repr(comparison), comparison.to_frame().caution[0], page.read_text()]
    shown += [
        figure.layout.annotations[0].text.replace("<br>", " ") for figure in (comparison.plot(), lab.read(file).plot())
    ]
    shown += [repr(lab.read(file)), lab.read(file)._repr_html_()]
    for command in ("show", "compare"):
        for format in ("table", "markdown", "csv"):
            assert main([command, str(file), "--format", format]) == 0
            shown.append(capsys.readouterr().out)
    assert [index for index, one in enumerate(shown) if "as a guess" not in one] == []


def test_the_loggers_calls_weigh_a_total(tmp_path):
    def log(*times):
        return "".join(
            f"MUL_MAT q4_K m=8 n={n} k=256: {calls} x {us} us\n"
            for n, calls, us in zip((1, 2, 3), (1, 1, 1000), times, strict=True)
        )

    before = read_text(log(9000, 18000, 700))
    before.save(tmp_path / "before.jsonl")
    comparison = lab.compare(lab.read(tmp_path / "before.jsonl"), read_text(log(2000, 4000, 770)))
    assert comparison.total_us == (727_000, 776_000) and list(comparison.to_frame().calls) == [1, 1, 1000]
    assert "2.640×" in (text := comparison.to_markdown()) and "from 727 to 776 ms: 0.937×" in text
    assert "0.937× in total" in comparison.plot().layout.annotations[0].text
    assert lab.compare(read_text(TWICE)).total_us is None


@pytest.mark.parametrize("names", ["{side}{number}.txt", "{number}/{side}.txt", "{rate}.txt"])
def test_repeats_of_a_side_stay_that_side_in_a_reports_download(names, tmp_path, capsys):
    arguments = []
    for side, rates in {"before": (100, 101, 99), "after": (120, 121, 119)}.items():
        files = [tmp_path / names.format(side=side, number=number, rate=rate) for number, rate in enumerate(rates, 1)]
        for file, rate in zip(files, rates, strict=True):
            file.parent.mkdir(exist_ok=True)
            file.write_text(made.markdown([(8, rate)]), encoding="utf-8")
        arguments += [f"--{side}", *map(str, files)]
    main(["compare", *arguments, "--format=csv", f"--report={tmp_path / 'page.html'}"])
    (printed,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    together = [lab.read(*(one for one in arguments if one[0] != "-"))] if "side" in names else []
    for results in [read_text(*downloads(tmp_path / "page.html")), *together]:
        ((_, row),) = lab.compare(results).to_frame().iterrows()
        assert (row.before, row.after, row.low) == ("before", "after", pytest.approx(float(printed["low"])))

"""Writes known measurements in the layouts that people post."""

import itertools
from dataclasses import dataclass

from benchmarks.made_up_logs import K, M, parameters

SIDES = [("before", "after"), ("master", "PR"), ("main", "this PR"), ("baseline", "patched"), ("old", "new")]
HEADINGS = ["{}:", "**{}**", "### {}", "{}"]


@dataclass
class Post:
    text: str
    rates: set  # the figures of each case before and after, in tokens a second or in TFLOPS


def drawn(chance, rows):
    """A table of text cells, with its header."""
    style = chance.choice(["markdown", "markdown", "open markdown", "\t", ";", ","])
    if "markdown" in style:
        lines = [" | ".join(row) for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
        return "".join(f"| {line} |\n" if style == "markdown" else f"| {line}\n" for line in lines)
    return "".join(style.join(f'"{cell}"' if style in cell else cell for cell in row) + "\n" for row in rows)


def with_dittos(chance, rows, width):
    if chance.random() < 0.5:
        return rows
    pairs = itertools.pairwise([[None] * width, *rows])
    return [
        ["" if above[: place + 1] == row[: place + 1] and place < width else cell for place, cell in enumerate(row)]
        for above, row in pairs
    ]


def figure(chance):
    deviation = chance.choice(["", " ± {:.2f}"])
    return lambda rate: f"{rate:.2f}" + deviation.format(rate / 200)


def rates(chance, cases):
    return {
        case: (round(rate := chance.uniform(20, 900), 2), round(rate * chance.uniform(0.5, 2), 2)) for case in cases
    }


def model_cases(chance):
    models = ["llama 8B Q4_0", "qwen3 4B Q8_0"][: chance.randint(1, 2)]
    tests = chance.sample(["pp512", "pp64", "tg128", "tg32 @ d4096", "tg64@pp128", "tg64@pp2048"], chance.randint(1, 3))
    return models, tests, rates(chance, itertools.product(models, tests))


def sides_as_columns(chance, sides):
    _, _, known = model_cases(chance)
    name, cell = chance.choice(["t/s ({})", "{} t/s", "{} (t/s)", "{}"]), figure(chance)
    names = [(name if chance.random() < 0.8 else "{}").format(side) for side in sides]
    columns = {one: lambda pair, at=at: cell(pair[at]) for at, one in enumerate(names)}
    extras = {
        name.format("ROCm"): lambda pair: cell(pair[0] * 0.7),
        "VRAM (MB)": lambda pair: "4711",
        "power (W)": lambda pair: f"{pair[0] / 7:.1f}",
    }
    columns |= dict(chance.sample(list(extras.items()), chance.randint(0, 2)))
    columns = dict(chance.sample(list(columns.items()), len(columns)))
    ratios = {"Speedup": lambda pair: f"{pair[1] / pair[0]:.2f}", "diff": lambda pair: f"{pair[1] / pair[0] - 1:+.1%}"}
    columns |= dict(chance.sample(list(ratios.items()), chance.randint(0, 1)))
    rows = with_dittos(chance, [[*case, *(make(pair) for make in columns.values())] for case, pair in known.items()], 1)
    header = ["model", chance.choice(["test", "Task", "Benchmark", "what", ""]), *columns]
    return drawn(chance, [header, *rows]), known


def a_table_a_side(chance, sides):
    (_, _, known), cell, heading = model_cases(chance), figure(chance), chance.choice(HEADINGS)
    remarks = (
        ["", ""]
        if sides[0] == "before"
        else chance.choice([["", ""], ["", " (before the rebase)"], [" (after a reboot)", ""]])
    )
    parts = []
    for at, side in enumerate(sides):
        rows = [[*case, cell(pair[at])] for case, pair in chance.sample(list(known.items()), len(known))]
        parts.append(f"{heading.format(side + remarks[at])}\n\n" + drawn(chance, [["model", "test", "t/s"], *rows]))
    return "\n".join(chance.sample(parts, 2)), known


def sides_as_rows(chance, sides):
    (_, _, known), cell = model_cases(chance), figure(chance)
    order = chance.sample([0, 1], 2)
    rows = [[*case, sides[at], cell(pair[at])] for case, pair in known.items() for at in order]
    rows = with_dittos(chance, rows if chance.random() < 0.5 else chance.sample(rows, len(rows)), 2)
    return drawn(chance, [["model", "test", chance.choice(["build", "version"]), "t/s"], *rows]), known


def tests_as_columns(chance, sides):
    (models, tests, known), cell = model_cases(chance), figure(chance)
    order, name = chance.sample([0, 1], 2), chance.choice(["{}", "{} (t/s)", "{} t/s"])
    if chance.random() < 0.4:
        header = [name.format(f"{test} {sides[at]}") for test in tests for at in order]
        rows = [[model, *(cell(known[model, test][at]) for test in tests for at in order)] for model in models]
        return drawn(chance, [["model", *header], *rows]), known
    rows, summed_up = [], chance.random() < 0.4
    for model in models:
        rows += [[model, sides[at], *(cell(known[model, test][at]) for test in tests)] for at in order]
        rows += [[model, "speedup", *(f"{known[model, t][1] / known[model, t][0]:.2f}" for t in tests)]] * summed_up
    return drawn(chance, [["model", "build", *map(name.format, tests)], *with_dittos(chance, rows, 1)]), known


def batched(chance, sides):
    third, values = chance.choice([("B", ["1", "4", "16"]), ("N_KV", ["0", "512", "1024"])])
    known, parts = rates(chance, itertools.product(values, ("PP", "TG"))), []
    for at, side in enumerate(sides):
        rows = [
            ["512", "128", value, "0.256", f"{known[value, 'PP'][at]:.2f}", "1.280", f"{known[value, 'TG'][at]:.2f}"]
            for value in chance.sample(values, 3)
        ]
        header = ["PP", "TG", third, "T_PP s", "S_PP t/s", "T_TG s", "S_TG t/s"]
        parts.append(f"{side}:\n\n" + drawn(chance, [header, *rows]))
    return "\n".join(chance.sample(parts, 2)), known


def arrows(chance, sides):
    (_, _, known), arrow = model_cases(chance), chance.choice([" -> ", " → ", " => "])
    cells = [[*case, f"{before:.2f}{arrow}{after:.2f}"] for case, (before, after) in known.items()]
    if chance.random() < 0.5:
        return drawn(chance, [["model", "test", chance.choice(["t/s", arrow.join(sides)])], *cells]), known
    header = chance.choice(["", f"{arrow.join(sides)}\n"])
    return header + "".join(f"{model} {test}: {figures} t/s\n" for model, test, figures in cells), known


def operations(chance, sides):
    known = rates(chance, chance.sample([1, 8, 129, 512], 3))
    name = chance.choice([lambda n: f"MUL_MAT({parameters(n)})", lambda n: f"MUL_MAT q4_K m={M} n={n} k={K}"])
    units = {"TFLOPS": lambda n, rate: rate, "GFLOPS": lambda n, rate: rate * 1e3}
    units["us"] = lambda n, rate: 2 * M * n * K / rate / 1e6

    def cells(n, unit=None):
        own = [unit or chance.choice(list(units)) for _ in sides]
        return [
            f"{units[one](n, rate):.10f}" + ("" if unit else f" {one}") for one, rate in zip(own, known[n], strict=True)
        ]

    layout, unit = chance.randrange(4), chance.choice(list(units))
    named = [f"{side} ({unit})" for side in sides]
    if layout == 0:
        return "".join(f"{name(n)}: {' -> '.join(cells(n))}\n" for n in known), known
    if layout == 1:
        return drawn(
            chance,
            [["type", "m", "n", "k", *named], *(["q4_K", str(M), str(n), str(K), *cells(n, unit)] for n in known)],
        ), known
    header, unit = (named, unit) if layout == 2 else (sides, None)
    return drawn(chance, [["op", *header], *([name(n), *cells(n, unit)] for n in known)]), known


LAYOUTS = [sides_as_columns, a_table_a_side, sides_as_rows, tests_as_columns, batched, arrows, operations]


def random_post(layout, chance):
    text, known = layout(chance, chance.choice(SIDES))
    opening = chance.choice(["", "", "Here is what I get on my card.\n\n"])
    return Post(opening + text, set(known.values()))

"""Work on llama.cpp's own code: review a tree, bisect its history, and run llama-bench of two builds."""

import contextlib
import shlex
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from lab.analysis.compare import Matching
from lab.analysis.gate import Gate
from lab.analysis.review import Review
from lab.api.clusters import On, cluster_on
from lab.api.comparing import Comparison
from lab.api.measuring import Build, Builds, Names, Pairs, Sizes
from lab.api.results import Results
from lab.api.session import default_session
from lab.api.showing import Shown
from lab.errors import InputError, LabWarning, seconds, whole_number, yes_or_no
from lab.files import FileName, as_path
from lab.run.checkouts.checkout import as_checkout
from lab.run.checkouts.git import SHORT
from lab.run.progress import ProgressBar
from lab.spec import COLUMNS
from lab.spec.variant import switches_text
from lab.tools.checkouts.bisection import Finding, bisect_tree
from lab.tools.checkouts.llama_bench import Tests
from lab.tools.checkouts.pull_request import PullRequest, change_in, joined, review_change
from lab.tools.checkouts.whole_model import ModelBench, ModelRace, race_on_model
from lab.tools.cluster.splitting import split_on
from lab.tools.cluster.unfinished import sentences_on
from lab.tools.peers import one_way
from lab.tools.requests import numbered
from lab.tools.values import sizes_of, sizes_text
from lab.views.checkouts import bisection_account, model_account, pull_requests_account, steps_frame, tests_frame
from lab.views.exhibits.checkouts import account_exhibit, bench_exhibit
from lab.views.exhibits.exhibit import Exhibit

BUDGET_S = 300.0
_SET_BY_THE_LAB = {"-m", "--model", "-p", "--n-prompt", "-n", "--n-gen", "-pg", "-o", "--output", "-r", "--repetitions"}
_MOST_PROMPTS = 64


class Reviewed(Comparison):
    """`review` gives this Comparison, whose text is written for a pull request."""

    def __init__(self, _found: Sequence[PullRequest], _undone: Sequence[str] = ()) -> None:
        """There is one for each device."""
        super().__init__(Review([one.matching for one in _found]))
        self._found, self._undone, self._account = _found, _undone, pull_requests_account(_found, _undone)

    @property
    def results(self) -> Results:
        return Results(self._account.records, _live=True)

    def to_markdown(self) -> str:
        return self._account.text("markdown")

    def __repr__(self) -> str:
        return self._account.text("table")

    def _exhibit(self) -> Exhibit:
        return account_exhibit(self._account, self._review.matchings)


class Bisection(Shown):
    """`bisect` gives this. `commit` is None unless one commit is surely the cause; `suspects` are those that may be."""

    def __init__(self, _found: Finding, _given: dict[str, Any]) -> None:
        self._found, self._account = _found, bisection_account(_found, _given)
        self.suspects = [commit.id for commit in _found.suspects]
        self.commit = self.suspects[0] if _found.is_sure else None

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each commit that was tried."""
        return steps_frame(self._found)

    def to_markdown(self) -> str:
        return self._account.text("markdown")

    def __repr__(self) -> str:
        return self._account.text("table")

    def _exhibit(self) -> Exhibit:
        last = self._found.last_race
        return account_exhibit(self._account, [Matching(last.before, last.after)] if last else [])


class BenchResults(Shown):
    """`bench` gives this. `results` has every run of llama-bench, and then the kernels' races."""

    def __init__(self, _race: ModelRace, _command: Sequence[str]) -> None:
        self._race, self._account = _race, model_account(_race, _command)
        self.results = Results(sorted(self._account.records, key=lambda record: not record.log), _live=True)

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each test, with its verdict and the speed-up that the kernels predict."""
        return tests_frame(self._race)

    def to_markdown(self) -> str:
        return self._account.text("markdown")

    def __repr__(self) -> str:
        return self._account.text("table")

    def _exhibit(self) -> Exhibit:
        return bench_exhibit(self._account, self._race)


def review(
    tree: Build,
    *,
    base: str | None = None,
    fail_below: float | None = None,
    type: Names | None = None,
    m: Sizes | None = None,
    k: Sizes | None = None,
    n: Sizes | None = None,
    experts: Pairs | None = None,
    b_type: Names | None = None,
    fused: Names | None = None,
    env: str | None = None,
    prec: str | None = None,
    on: On = None,
    share: bool = False,
) -> Reviewed:
    """Races a tree against its merge base with `base`. With `fail_below`, it measures until that gate is settled."""
    case = given_case(type=type, m=m, k=k, n=n, experts=experts, b_type=b_type, fused=fused)
    checkout, (way,), gate = as_checkout(tree), one_way(None, env, prec), Gate(fail_below, strict=True)
    change = change_in(checkout, base, case, way, gate)
    with contextlib.closing(ProgressBar()) as progress, cluster_on(on, share, progress) as cluster:
        if not cluster:
            return Reviewed([review_change(default_session(), change, slice(None), progress)])
        done, unfinished = split_on(cluster, review_change, change, "Reviewing")
    for sentence in (undone := sentences_on(unfinished)):
        warnings.warn(sentence, LabWarning, stacklevel=2)
    return Reviewed(list(map(joined, done.values())), undone)


def bisect(
    tree: Build,
    good: str,
    bad: str,
    *,
    type: str | None = None,
    m: int | str | None = None,
    k: int | str | None = None,
    n: int | str | None = None,
    experts: Pairs | None = None,
    b_type: str | None = None,
    fused: str | None = None,
    env: str | None = None,
    prec: str | None = None,
    afresh: bool = False,
) -> Bisection:
    """Finds the commit that made one case slower or wrong. One that was interrupted goes on, unless `afresh`."""
    case = given_case(type=type, m=m, k=k, n=n, experts=experts, b_type=b_type, fused=fused)
    checkout, (way,), afresh = as_checkout(tree), one_way(None, env, prec), yes_or_no("afresh", afresh)
    with contextlib.closing(ProgressBar()) as progress:
        found = bisect_tree(default_session(), checkout.at(good), checkout.at(bad), case, way, afresh, progress)
    return Bisection(found, case | {name: found.problem.columns[name] for name in COLUMNS})


def bench(
    model: FileName,
    *,
    ggml: Builds,
    n: Sizes | None = 512,
    generate: int = 128,
    layers: int | None = None,
    budget: float = BUDGET_S,
    matmuls: bool = True,
    env: str | None = None,
    arguments: str | Sequence[str] = (),
) -> BenchResults:
    """Runs llama-bench of two builds in turns on a GGUF file or a preset. `n` are the prompts' lengths."""
    prompts = () if n in (None, 0, "0") else tuple(sizes_of("n", n))
    tests = Tests(prompts, whole_number("generate", generate, least=0), _more_arguments(arguments))
    if not (prompts or generate) or len(prompts) > _MOST_PROMPTS:
        raise InputError(
            f"bench takes up to {_MOST_PROMPTS} lengths of prompt, and needs one or else tokens to generate"
        )
    peers: list[Any] = list(numbered(one_way(ggml, env)))
    wanted = ModelBench(model, layers, peers, tests, seconds("the budget", budget), yes_or_no("matmuls", matmuls))
    with contextlib.closing(ProgressBar()) as progress:
        race = race_on_model(default_session(), wanted, progress)
    return BenchResults(race, list(_bench_command(wanted)))


def given_case(**arguments: Any) -> dict[str, Any]:
    """An iterator would serve only once."""
    return {name: list(one) if isinstance(one, Iterator) else one for name, one in arguments.items() if one is not None}


def _more_arguments(arguments: str | Sequence[str]) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(arguments) if isinstance(arguments, str) else map(str, arguments))
    except ValueError as error:
        raise InputError(f"cannot read the arguments for llama-bench: {str(error).lower()}") from None
    if taken := _SET_BY_THE_LAB.intersection(words):
        raise InputError(f"the lab sets {min(taken)} of llama-bench itself; leave it out, and see --n and --generate")
    if several := [word for word in words if "," in word]:
        raise InputError(f"each argument of llama-bench takes one value here, not {several[0]}; run bench for each")
    return words


def _bench_command(wanted: ModelBench) -> Iterator[str]:
    tests, (first, last) = wanted.tests, wanted.peers
    yield from ("matmul-lab", "bench", as_path(wanted.source).name)
    for peer in wanted.peers:
        yield from ("--ggml", f"{peer.label}=FOLDER" + (f"@{(peer.tree.commit or '')[:SHORT]}" if peer.tree else ""))
    flags = {"n": sizes_text(tests.prompts) or "0", "generate": str(tests.generated), "layers": wanted.layers}
    flags |= {"env": switches_text(first.switches), "arguments": shlex.join(tests.arguments)}
    yield from (f"--{name}={value}" for name, value in flags.items() if value)
    yield from () if wanted.with_matmuls else ["--no-matmuls"]
    yield from ["--kernels", "BUNDLE"] if last.kernels else ()

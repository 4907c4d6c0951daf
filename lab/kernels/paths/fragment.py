"""Subgroup matrices whose registers the lanes fill themselves: shaders/paths/fragment.comp."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lab.errors import UnsupportedError
from lab.kernels.features import MATRICES, why_no_matrices
from lab.kernels.passes import (
    HELPER_THREADS,
    SPAN,
    fold,
    helper_groups,
    matmul_arguments,
    matmul_buffers,
    reduce_pass,
)
from lab.kernels.path import EDGE_K, EDGES_OF_N, M_ALIGNED, M_ODD, EdgeCases, Path, half_and_twice, ks_with_tails
from lab.kernels.paths.fragment_choices import (
    WIDEST,
    decoding_first,
    predicted_cycles,
    ranked_configs,
    streamed_forms,
    usual_config,
    valid_resident_configs,
)
from lab.kernels.paths.fragment_company import for_a_pair, share_of
from lab.kernels.paths.fragment_config import (
    PLAIN_RATES,
    FragmentConfig,
    cycles_of,
    double_buffered,
    lanes_of,
    matrix_widths,
    phased,
    spans_per_workgroup,
    tiling_of,
    with_a_tail,
)
from lab.kernels.paths.fragment_decoders import (
    other_decoders,
    realigned,
    with_a_pass_for_b,
    with_the_usual_decoder,
    with_whole_quarters,
)
from lab.kernels.paths.fragment_kernels import halved, matmul_kernel, normalising, span_kernel
from lab.kernels.paths.fragment_limits import shared_bytes, why_invalid, why_no_sums
from lab.kernels.paths.fragment_resident import resident_config, resident_neighbours
from lab.kernels.paths.fragment_sliced import (
    sliced_config,
    sliced_configs,
    sliced_neighbours,
    sliced_plan,
)
from lab.kernels.paths.fragment_swept import swept_config, swept_configs, swept_neighbours, swept_plan
from lab.kernels.paths.fragment_teams import scratch_of_teams, teamed
from lab.kernels.stacks import group_pass
from lab.spec import DeviceFacts, Pass, Plan, Precision, Problem, Tiling, Variant
from lab.spec import variant as spec
from lab.spec.plan import COUNTERS, EPSILON, MATMUL, NOTHING, round_up

_LOADS_AHEAD = (1, 2, 3, 4, 6, 8, 12, 16)
_WIDEST_WITH_SPARE_REGISTERS = 80  # for a second span of A
_LIGHT_MATRICES = 3  # along n
_READ_TO_REORDER = ("n", "k", "b_rows", EPSILON)


class Fragment(Path):
    name = "fragment"
    Config = FragmentConfig
    features = MATRICES
    switches = ("stream_k",)
    uses_lanes = starts_quickly = True

    def obstacle(self, facts: DeviceFacts) -> str | None:
        return why_no_matrices(facts) or (None if facts.lanes else facts.lanes_fault)

    def plan(self, problem: Problem, variant: Variant, facts: DeviceFacts) -> Plan:
        config, precision, wishes = variant.config, Precision(variant.precision.sums), variant.wishes
        if not isinstance(config, FragmentConfig):
            in_f32, asks_to_stream = precision.sums == "f32", variant.has("stream_k")
            ranked = ranked_configs(problem, facts, wishes, stream_k=asks_to_stream, may_team=in_f32)
            # Stream-K would add up the parts in f16 too, where the pass that it replaces adds them in f32.
            config = next(one for one in ranked if in_f32 or asks_to_stream or not one.streams)
        if reason := why_invalid(problem, config, facts) or why_no_sums(precision.sums, config, facts):
            raise UnsupportedError(f"fragment cannot run a {config.tile(facts)} tile on {facts.name}: {reason}")
        if config.sliced or config.swept:
            in_one_pass = sliced_plan if config.sliced else swept_plan
            return in_one_pass(problem, config, precision, matmul_kernel(problem, config, precision, facts), facts)
        tiling, k_per_split = tiling_of(problem, config, facts), SPAN * spans_per_workgroup(problem, config, facts)
        passes, scratch, as_read = list[Pass](), dict[str, int](), problem
        if config.halves_a:
            as_read, halving = halved(problem, facts)
            scratch["a_halves"] = 2 * problem.m * as_read.row_stride
            passes.append(halving)
        if problem.experts:
            group, scratch["routes"] = group_pass(problem, config.width, facts)
            passes.append(group)
        sizes = {"b_stride": problem.k, "b_rows": tiling.padded_n, "k_per_split": k_per_split}
        if not config.converts_b:
            scratch["b_halves"] = 2 * tiling.padded_n * round_up(problem.k, SPAN)
            in_its_order = problem if problem.weight_type.quantised else as_read
            of_b = in_its_order.plain(problem.b_rows)  # its rows stay where they are, and need no routes
            reorder = span_kernel("reorder.comp", of_b, Precision(), HELPER_THREADS, {}, facts)
            groups = helper_groups(of_b.n * round_up(problem.k, SPAN) // 8, facts)
            convert = Pass(
                "convert", reorder, ("a", "b", "b_halves", "codebook"), matmul_arguments(of_b, **sizes), groups
            )
            passes.append(replace(convert, waits=not problem.experts))
        a, b = "a_halves" if config.halves_a else "a", "b" if config.converts_b else "b_halves"
        buffers, groups = matmul_buffers(problem, a, b, tiling.splits), fold(tiling.workgroups, facts)
        arguments = matmul_arguments(as_read, **sizes, columns=tiling.columns)
        if config.shares_tiles:
            buffers = a, b, "d", "codebook", "parts", COUNTERS
            scratch |= scratch_of_teams(config, tiling, facts) if config.teamed else _scratch_of_streams(tiling)
        passes.append(Pass(MATMUL, matmul_kernel(as_read, config, precision, facts), buffers, arguments, groups))
        if tiling.splits > 1 and config.needs_a_reduction:
            reduce, scratch["parts"] = reduce_pass(problem, tiling.splits, facts)
            passes.append(reduce)
        shared = shared_bytes(problem, config, facts, precision.sums)
        return Plan(problem, config, precision, tuple(passes), tuple(scratch.items()), tiling, shared)

    def configs(self, problem: Problem, facts: DeviceFacts) -> Sequence[FragmentConfig]:
        return ranked_configs(problem, facts)

    def cycles(self, problem: Problem, config: spec.Config, facts: DeviceFacts) -> float:
        assert isinstance(config, FragmentConfig)
        return predicted_cycles(problem, config, facts)

    def misfit(self, facts: DeviceFacts) -> str | None:
        """A lane would decode weights that it does not use, or hold too many. Only timing can tell the cost."""
        suits = (4 * lanes_of(facts).down, lanes_of(facts).across) == (facts.subgroup_size, 4)
        return None if suits or PLAIN_RATES.fitted_on(facts) else "this device's lane layout suits fragment poorly"

    def candidates(self, problem: Problem, facts: DeviceFacts) -> Sequence[FragmentConfig]:
        by_kernel: dict[FragmentConfig, FragmentConfig] = {}
        for config in self.configs(problem, facts):
            by_kernel.setdefault(config.as_compiled(), config)
        first, *others = list(by_kernel.values())[:4]
        kinds = (configs(problem, facts) for configs in (swept_configs, sliced_configs, valid_resident_configs))
        for_few = [min(kind, key=lambda config: self.cycles(problem, config, facts)) for kind in kinds if kind]
        streamed = ranked_configs(problem, facts, stream_k=True)[0]
        return list(dict.fromkeys([first, *for_few, streamed, *others]))

    def neighbours(self, plan: Plan, facts: DeviceFacts) -> Iterator[FragmentConfig]:
        best = plan.config
        assert isinstance(best, FragmentConfig)
        if best.sliced:
            yield from sliced_neighbours(best)
            return
        if best.resident or best.swept:
            yield from (resident_neighbours if best.resident else swept_neighbours)(plan.problem, best, facts)
            return
        splits = dict.fromkeys(
            other.splits
            for other in self.configs(plan.problem, facts)
            if other.shape == best.shape and not (other.resident or other.swept)
        )
        in_passes = [replace(best, splits=parts, streams=0, teamed=False) for parts in list(splits)[:3]]
        yield from (teamed(plan.problem, one, facts) for one in in_passes)
        yield from in_passes
        streamed = streamed_forms(plan.problem, best, facts) + streamed_forms(
            plan.problem, replace(best, splits=1), facts
        )
        yield from sorted(dict.fromkeys(streamed), key=lambda one: cycles_of(plan.problem, one, facts))[:3]
        other_b = with_a_pass_for_b(best) if best.converts_b else replace(best, converts_b=True)
        yield from (other_b, replace(best, steered=not best.steered))
        yield from _other_forms(plan.problem, best, facts)
        yield from (replace(best, b_ahead=ahead) for ahead in (0, 1, 2, 4))
        fewer, more = [a for a in _LOADS_AHEAD if a < best.load_ahead], [a for a in _LOADS_AHEAD if a > best.load_ahead]
        yield from (replace(best, load_ahead=ahead) for ahead in fewer[-1:] + more[:2])
        yield from (replace(best, depth=depth) for depth in half_and_twice(best.depth))
        # Wider matrices take fewer loads, which can pay for the columns that they waste.
        yield from (replace(best, matrix_n=n, width=round_up(best.width, n), tail=0) for n in matrix_widths(facts))
        yield from (replace(best, subgroups=subgroups) for subgroups in half_and_twice(best.subgroups))
        if plan.problem.stack:
            yield from (replace(best, width=best.width + by * best.matrix_n) for by in (-1, 1))
            yield from (replace(best, narrow=narrow) for narrow in (0, *half_and_twice(best.narrow)))
            yield replace(best, load_ahead=4, b_ahead=2)

    def alternatives(self, facts: DeviceFacts) -> Iterable[spec.Config]:
        streamed = ranked_configs(Problem("q4_K", 4096, WIDEST, 4096), facts, stream_k=True)[0]
        decoded = decoding_first(Problem("q4_K", 4096, WIDEST, 4096), replace(streamed, streams=0), facts)
        return [
            *super().alternatives(facts),
            streamed,
            decoded,
            *sliced_configs(Problem("q4_K", 4096, 8, 4096), facts)[-1:],
            resident_config(Problem("q4_K", 4096, 8, 4096), facts, 4, 1),
            swept_config(Problem("q4_K", 4096, 8, 16384), facts, 4, 8),
            _least_tailed(replace(streamed, streams=0), facts),
        ]

    def lighter(self, plan: Plan) -> FragmentConfig | None:
        config = plan.config
        assert isinstance(config, FragmentConfig)
        along_n = config.matrices_n
        if config.is_for_few_tokens or (config.matrices_m == 1 and along_n <= _LIGHT_MATRICES + 1):
            return None
        along_n = min(along_n, _LIGHT_MATRICES)
        config = replace(config, narrow=config.matrix_n if config.narrow and along_n > 1 else 0)
        width = (along_n - 1) * config.matrix_n + (config.tail or config.matrix_n)
        return replace(config, matrices_m=1, width=width, b_ahead=min(config.b_ahead, along_n - 1))

    def can_fuse(self, problem: Problem, config: spec.Config) -> bool:
        return isinstance(config, FragmentConfig) and not (config.needs_a_reduction or problem.stack)

    def can_gate(self, config: spec.Config) -> bool:
        return isinstance(config, FragmentConfig) and not (config.sliced or config.converts_b)

    def with_a_norm(self, plan: Plan, facts: DeviceFacts) -> Plan | None:
        if not self.can_gate(plan.config):
            return None
        passes = (normalising(step, plan.problem, facts) if step.name == "convert" else step for step in plan.passes)
        return replace(plan, passes=tuple(passes))

    def for_a_pair(self, joint: Plan, facts: DeviceFacts) -> FragmentConfig | None:
        return for_a_pair(joint, facts)

    def share_of(self, joint: Plan, problem: Problem, facts: DeviceFacts) -> FragmentConfig | None:
        return share_of(joint, problem, facts)

    def sharing_b(self, plan: Plan, rows: int) -> Plan:
        if "b_halves" not in (scratch := dict(plan.scratch)):
            return plan
        passes = []
        for step in plan.passes:
            arguments = {name: rows if name == "b_rows" else value for name, value in step.arguments}
            if step.name == "convert":
                arguments = {name: value if name in _READ_TO_REORDER else 0 for name, value in arguments.items()}
                step = replace(step, buffers=(NOTHING, "b", "b_halves", NOTHING, *step.buffers[4:]))
            passes.append(replace(step, arguments=tuple(arguments.items())))
        scratch["b_halves"] = 2 * rows * round_up(plan.problem.k, SPAN)
        return replace(plan, passes=tuple(passes), scratch=tuple(scratch.items()))

    def edge_cases(self, type: str, facts: DeviceFacts) -> EdgeCases:
        """The planner's choice for a small problem is a small tile, so each mechanism also gets a config of its own."""
        whole, ragged = Problem(type, M_ALIGNED, 9, EDGE_K), Problem(type, M_ODD, 137, ks_with_tails(type)[-1])
        # One serves every n, since pipelines build slowly.
        in_passes = ranked_configs(whole, facts, may_team=False)
        usual = next(config for config in in_passes if not (config.sliced or config.swept or config.streams))
        yield from ((Variant("planned", usual), replace(whole, n=n)) for n in EDGES_OF_N)
        narrow = usual_config(ragged, facts, 4, 1, matrix_widths(facts)[-1], halves_a=type == "f32")
        yield Variant("converts B", replace(narrow, splits=2, converts_b=True)), ragged
        # With 7, some tiles are whole and some shared. With 999, every span is a workgroup's.
        switched = self.variant("after+stream_k")
        yield from ((replace(switched, config=replace(narrow, streams=count)), ragged) for count in (7, 999))
        if not why_no_sums("f16", usual, facts):
            yield Variant("f16 sums", usual, precision=Precision("f16")), replace(whole, n=137)
            halves = replace(switched, config=replace(usual, splits=1, streams=7), precision=Precision("f16"))
            yield halves, replace(whole, n=137)
        tailed = _least_tailed(replace(narrow, converts_b=True), facts)
        yield Variant("double-buffered", double_buffered(tailed)), ragged
        yield Variant("phased", teamed(ragged, replace(phased(tailed), splits=3), facts)), ragged
        if ragged.weight_type.quantised:
            yield Variant("decoded first", replace(narrow, halves_a=True)), ragged
        few = replace(whole, m=M_ODD, n=5)
        yield Variant("resident", resident_config(few, facts, 4, 1)), few
        if few.weight_type.has_whole_quarters:
            quarters = replace(sliced_config(few, facts, 2, 2), whole_quarters=True, load_ahead=0)
            yield Variant("whole quarters", quarters), few
            yield Variant("swept", replace(swept_config(few, facts, 16, 1), swept=3)), replace(few, n=19)
        if (form := realigned(few, phased(tailed), facts)).realigned:
            yield Variant("realigned", form), few
        for few in (replace(ragged, n=n) for n in (1, 137)):
            yield Variant("sliced", sliced_config(few, facts, 2, 2)), few
        few = replace(ragged, n=3)
        yield Variant("swept, in splits", replace(swept_config(few, facts, 4, 2), swept=3)), few
        widest = max(self.configs(Problem(type, 4096, 4 * WIDEST, 4096), facts), key=lambda config: config.shape)
        widest = replace(widest, splits=2, streams=0, teamed=False, halves_a=False, b_ahead=1, steered=True)
        yield Variant("widest", with_the_usual_decoder(widest) if ragged.k % SPAN else widest), ragged


def _scratch_of_streams(tiling: Tiling) -> dict[str, int]:
    part_bytes = 4 * tiling.tile.m * tiling.tile.n
    return {"parts": 2 * tiling.workgroups * part_bytes, COUNTERS: 4 * tiling.rows * tiling.columns}


def _least_tailed(config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    """It is the least such tile. A device with one width of matrices has that for its tail too."""
    widest, narrowest = matrix_widths(facts)[0], matrix_widths(facts)[-1]
    return replace(config, width=widest + narrowest, matrix_n=widest, tail=narrowest, b_ahead=0)


def _other_forms(problem: Problem, best: FragmentConfig, facts: DeviceFacts) -> Iterator[FragmentConfig]:
    if problem.stack:
        return
    usual = with_the_usual_decoder(best)
    if best.uses_then_loads:
        yield replace(
            best if best.realigned else usual, double_buffered=False, phased=False, steered=False, load_ahead=8
        )
    if best.width <= _WIDEST_WITH_SPARE_REGISTERS:
        yield realigned(problem, phased(usual), facts)
        yield double_buffered(usual)
        yield with_whole_quarters(problem, double_buffered(best), facts, in_units=False)
    yield with_a_tail(best, facts)
    yield from other_decoders(best)
    if problem.weight_type.quantised and problem.n > 2 * best.width:
        yield replace(best, halves_a=False) if best.halves_a else decoding_first(problem, best, facts)


PATH = Fragment()

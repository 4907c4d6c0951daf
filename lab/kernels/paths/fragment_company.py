"""Configs of `fragment` for matmuls that read one B, as q, k and v do. Together they fill the device.

`joint` is always the plan for all their rows as one matrix.
"""

from dataclasses import replace

from lab.kernels.cost import cores_of
from lab.kernels.paths.fragment_choices import predicted_cycles, ranked_configs, streams_a_wide_tile
from lab.kernels.paths.fragment_config import FragmentConfig, tiles_of, tiling_of
from lab.kernels.paths.fragment_decoders import with_a_pass_for_b
from lab.kernels.paths.fragment_limits import why_invalid
from lab.spec import DeviceFacts, Plan, Problem


def share_of(joint: Plan, problem: Problem, facts: DeviceFacts) -> FragmentConfig | None:
    whole = _with_even_waves(joint, facts)
    if problem.type != joint.problem.type:
        return _on_the_cores_left(problem, joint.problem, whole, facts)
    # Rounded down, since one workgroup too many would be a wave more.
    config = replace(whole, streams=whole.streams and max(whole.streams * problem.m // joint.problem.m, 1))
    return None if why_invalid(problem, config, facts) else config


def for_a_pair(joint: Plan, facts: DeviceFacts) -> FragmentConfig | None:
    """Each subgroup has a matrix of the gate's and one of the other's, and their whole sums.

    B is converted first, since a host may put D where B was.
    """
    planned = _config_of(joint)
    if planned.is_for_few_tokens:
        return None
    fitting = replace(with_a_pass_for_b(planned), matrices_m=2, splits=1, teamed=False, halves_a=False)
    if facts.software or (joint.tuned and planned == fitting):
        return None if why_invalid(joint.problem, fitting, facts) else fitting
    configs = (one for one in _every_config(joint.problem, facts) if one.matrices_m == 2 and one.splits == 1)
    configs = (one for one in configs if not (one.sliced or one.converts_b or one.halves_a))
    return min(configs, key=lambda config: predicted_cycles(joint.problem, config, facts), default=None)


def _config_of(plan: Plan) -> FragmentConfig:
    assert isinstance(plan.config, FragmentConfig)
    return plan.config


def _is_steered_to_convert(config: FragmentConfig) -> bool:
    return config.converts_b and config.uses_then_loads


def _in_whole_tiles(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    return [config for config in ranked_configs(problem, facts) if not streams_a_wide_tile(config)]


def _every_config(problem: Problem, facts: DeviceFacts) -> list[FragmentConfig]:
    ranked = (ranked_configs(problem, facts, stream_k=stream_k) for stream_k in (False, True))
    return [config for configs in ranked for config in configs if not why_invalid(problem, config, facts)]


def _fit_for_company(joint: Plan, facts: DeviceFacts) -> FragmentConfig:
    """Streams in a single wave would leave another type no cores, and a pass for B also does the norm before it."""
    planned = _config_of(joint)
    if joint.tuned or not (streams_a_wide_tile(planned) or _is_steered_to_convert(planned)):
        return planned
    ranked = _in_whole_tiles(joint.problem, facts)
    single = next(config for config in ranked if not _is_steered_to_convert(config))
    return ranked[0] if single.converts_b else single


def _with_even_waves(joint: Plan, facts: DeviceFacts) -> FragmentConfig:
    """Stream-K pays where the last of several waves is not full."""
    planned, problem = _fit_for_company(joint, facts), joint.problem
    if (
        joint.tuned
        or facts.software
        or planned.is_for_few_tokens
        or tiles_of(problem, planned, facts) <= cores_of(facts)
    ):
        return planned
    streamed = next(one for one in ranked_configs(problem, facts, stream_k=True) if not _is_steered_to_convert(one))
    return min(planned, streamed, key=lambda config: predicted_cycles(problem, config, facts))


def _on_the_cores_left(
    problem: Problem, joint: Problem, whole: FragmentConfig, facts: DeviceFacts
) -> FragmentConfig | None:
    """With the others' tiles, a type that is slower to decode would keep them all waiting. It has their passes."""
    if whole.sliced or whole.swept or (workgroups := tiling_of(joint, whole, facts).workgroups) > cores_of(facts):
        return None
    left = replace(facts, cores=cores_of(facts) - workgroups * (joint.m - problem.m) // joint.m)
    ranked = _in_whole_tiles(problem, left)
    configs = (one for one in ranked if (one.converts_b or one.sliced) == whole.converts_b)
    best = next((one for one in configs if one.splits == 1 or whole.splits > 1), None)
    return None if best is None or why_invalid(problem, best, facts) else best

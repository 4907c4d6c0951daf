"""Which of a type's span decoders a config of `fragment` may take. shaders/include/spans.glsl lists them."""

from dataclasses import replace

from lab.kernels.features import why_lacking
from lab.kernels.passes import SPAN
from lab.kernels.paths.fragment_config import FragmentConfig
from lab.spec import DeviceFacts, Problem

DECODERS = "whole_quarters", "in_units", "realigned"  # the settings that choose one


def why_not_its_decoder(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    kind = problem.weight_type
    takes_quarters = kind.has_whole_quarters and not problem.stack and (config.sliced or config.converts_b)
    if config.whole_quarters and not takes_quarters:
        return "only a plain matmul that converts B itself takes whole quarters, and only of some types"
    if config.realigned:
        has_another_form = config.whole_quarters or config.double_buffered or config.halves_a
        if not kind.has_realigned or problem.stack or has_another_form:
            return "only some types are realigned, and only in a plain matmul with no other decoder or second buffer"
        if reason := why_lacking(["shaderInt64"], facts):
            return f"{reason}, which realigning needs"
    is_ragged = any(elements % SPAN for elements in (problem.k, problem.a_offset, problem.row_stride))
    if (config.whole_quarters or config.realigned) and is_ragged:
        return f"that decoder needs k, and A's offset and stride, to be multiples of {SPAN}"
    if config.in_units:
        if not (config.whole_quarters and kind.has_units) or config.tail:
            return "only whole quarters of some types are decoded in units, in a tile with no tail"
        if not (facts.nvidia or facts.lavapipe):
            return "decoding in units needs subnormal halves, which this driver is not known to keep"
    return None


def with_the_usual_decoder(config: FragmentConfig) -> FragmentConfig:
    return replace(config, whole_quarters=False, in_units=False, realigned=False)


def with_a_pass_for_b(config: FragmentConfig) -> FragmentConfig:
    return replace(config, converts_b=False, whole_quarters=False, in_units=False)


def with_whole_quarters(problem: Problem, config: FragmentConfig, facts: DeviceFacts, in_units: bool) -> FragmentConfig:
    """Gives as much of the two as can run."""
    whole = replace(with_the_usual_decoder(config), whole_quarters=True)
    forms = replace(whole, in_units=in_units), whole
    return next((form for form in forms if not why_not_its_decoder(problem, form, facts)), config)


def realigned(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    """Gives the config as it is, if that cannot run."""
    form = replace(with_the_usual_decoder(config), realigned=True)
    return config if why_not_its_decoder(problem, form, facts) else form


def other_decoders(config: FragmentConfig) -> list[FragmentConfig]:
    usual = with_the_usual_decoder(config)
    whole = replace(usual, whole_quarters=True)
    return [usual, whole, replace(whole, in_units=True), replace(usual, realigned=True)]

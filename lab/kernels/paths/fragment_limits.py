"""Whether a config of `fragment` can run a problem on a device, and if not, why."""

from dataclasses import replace

from lab.kernels.features import why_too_much_shared
from lab.kernels.passes import SPAN
from lab.kernels.paths.fragment_config import FragmentConfig, lanes_of, matrix_widths, staged_bytes
from lab.kernels.paths.fragment_decoders import why_not_its_decoder
from lab.kernels.paths.fragment_resident import why_not_resident
from lab.kernels.paths.fragment_sliced import why_not_sliced
from lab.kernels.paths.fragment_swept import why_not_swept
from lab.kernels.paths.fragment_teams import why_not_teamed
from lab.spec import DeviceFacts, Problem

DEPTHS = (256, 128, 64)  # of a stage of B
_MAX_SUMS = 160  # for one lane; more leave no registers for anything else


def why_invalid(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    if reason := why_not_its_decoder(problem, config, facts):
        return reason
    if config.teamed and (reason := why_not_teamed(problem, config, facts)):
        return reason
    if config.sliced:
        return why_not_sliced(problem, config, facts)
    if config.swept:
        return why_not_swept(problem, config, facts)
    threads, widths = config.subgroups * facts.subgroup_size, matrix_widths(facts)
    if config.resident and (reason := why_not_resident(problem, config, facts)):
        return reason
    if config.depth not in DEPTHS and not config.resident:
        return f"its k must be one of {', '.join(map(str, reversed(DEPTHS)))}"
    in_matrices = config.matrix_n in widths and (config.width - config.tail) % config.matrix_n == 0
    if min(config.matrices_m, config.width - config.tail) < 1 or not in_matrices:
        return f"its n must be a multiple of {widths[-1]}"
    if not 0 < threads <= facts.max_threads_in_subgroups or (threads % (config.depth // 8) and not config.resident):
        return f"its {threads} threads must be a multiple of k/8, and at most {facts.max_threads_in_subgroups}"
    if config.tile(facts).m * config.width > _MAX_SUMS * threads:
        return f"each of {threads} threads would hold over {_MAX_SUMS} sums; make it smaller"
    if reason := why_too_much_shared(shared_bytes(problem, config, facts), facts):
        return reason
    if config.halves_a and (reason := _why_not_halved(problem, config)):
        return reason
    in_range = 1 <= config.load_ahead <= 16 and 0 <= config.b_ahead < config.matrices_n
    in_range &= not config.tail or (config.tail in widths and config.tail <= config.matrix_n and not problem.stack)
    in_range &= config.narrow in range(0, config.width if problem.stack else 1, config.matrix_n)
    in_range &= not (config.steered and problem.stack)
    in_range &= not config.uses_then_loads or (config.steered and config.load_ahead == 16)
    in_range &= not config.phased or (config.depth < SPAN and not config.double_buffered)
    in_range &= config.streams == 0 or (config.streams > 0 and config.splits == 1 and not problem.stack)
    return None if in_range and config.splits >= 1 else "one of its settings is out of range"


def _why_not_halved(problem: Problem, config: FragmentConfig) -> str | None:
    if problem.weight_type.quantised and not problem.stack:
        return "a decoded A needs a pass for B, which keeps the order of its type" if config.converts_b else None
    is_dense = not (problem.a_offset or problem.a_stride or problem.stack)
    return None if problem.type == "f32" and is_dense else "only a quantised or a dense f32 A can be made f16 first"


def why_no_sums(sums: str, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    if config.teamed and sums != "f32":
        return "a team needs f32 sums"
    shapes = (replace(lanes_of(facts).shape, n=n, accumulate=sums) for n in (config.matrix_n, config.tail) if n)
    has_them = all(shape in facts.subgroup_matrices for shape in shapes)
    return None if has_them else f"it has no such matrices with {sums} sums; accumulate in f32"


def shared_bytes(problem: Problem, config: FragmentConfig, facts: DeviceFacts, sums: str = "f32") -> int:
    indices = (4 if sums == "f32" else 2) * lanes_of(facts).shape.m * config.matrix_n
    arrivals = (1 if sums == "f32" else 4) if config.shares_tiles else 0
    words = config.width if problem.experts else arrivals
    codebook = 0 if config.halves_a else len(problem.weight_type.codebook())
    return staged_bytes(config) + indices + 4 * words + codebook

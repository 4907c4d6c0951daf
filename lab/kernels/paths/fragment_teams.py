"""The kernels of `fragment` whose splits of K add up their own parts: shaders/include/fragment_teams.glsl."""

from dataclasses import replace

from lab.kernels.paths.fragment_config import FragmentConfig, lanes_of
from lab.spec import DeviceFacts, Problem, Tiling, divide_up
from lab.spec.plan import COUNTERS

_MOST_MEMBERS = 16
_OCTET, _OCTET_BYTES = 8, 24  # sums
_TEAM_BYTES = 128


def why_not_teamed(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> str | None:
    if problem.stack or config.sliced or config.swept or config.streams or config.splits > _MOST_MEMBERS:
        return f"only a plain matmul in up to {_MOST_MEMBERS} splits can have teams"
    held = (_sums_in_a_matrix(width, facts) for width in (config.matrix_n, config.tail) if width)
    return None if all(sums in (4, _OCTET) for sums in held) else "a team needs 4 or 8 of a matrix's sums in each lane"


def teamed(problem: Problem, config: FragmentConfig, facts: DeviceFacts) -> FragmentConfig:
    """Gives the config as it is, if it has no splits or they cannot be a team."""
    form = replace(config, teamed=True)
    return config if config.splits == 1 or why_not_teamed(problem, form, facts) else form


def _sums_in_a_matrix(width: int, facts: DeviceFacts) -> int:
    return lanes_of(facts).shape.m * width // facts.subgroup_size


def _octets_of(config: FragmentConfig, facts: DeviceFacts) -> int:
    """Counts a lane's."""
    widths = config.width - config.tail, config.tail
    return sum(divide_up(config.matrices_m * _sums_in_a_matrix(width, facts), _OCTET) for width in widths)


def scratch_of_teams(config: FragmentConfig, tiling: Tiling, facts: DeviceFacts) -> dict[str, int]:
    part_bytes = _OCTET_BYTES * _octets_of(config, facts) * config.subgroups * facts.subgroup_size
    return {"parts": tiling.workgroups * part_bytes, COUNTERS: _TEAM_BYTES * tiling.rows * tiling.columns}

"""The settings that panels and commands start with, sized for the device at hand."""

import functools
import itertools
import math
from typing import Any

from lab.errors import UnsupportedError
from lab.gpu.work import Step, Timestamp
from lab.kernels.planner import make_plan
from lab.quants.types import TYPES
from lab.run.operands import Operands
from lab.run.session import Session
from lab.spec import Problem, Variant

TYPE = "q4_K"
N = "1-16,24-384:8,127,129,255,257"
_RACE_N = "1,8,9,32,64,65,96,128,129,192,256,257,384"
# m and k, up to Phi-3's ffn_up, whose one column of tiles fills even an H100. Only these two shrink
# on a slow device: with a smaller n or tile, the cliffs would move.
_SHAPES = ((128, 256), (256, 256), (256, 512), (512, 1024), (1024, 1024), (4096, 1024), (8192, 3072), (16384, 3072))
_PROBE_N = 256
_MAX_PROBE_US = 20_000  # a sweep is about 1,200 such operations
_PUBLISHED_SHAPE = {"m": 4096, "k": 14336}
_EXPERTS_N = "1,2,4,8,9,16,32,64-512:64"
CLIFF_N = "32-320:16,127,129,255,257"
PROMPTS, _FEW_PROMPTS = "8,9,32,64,65,96,128,129,192,256,257,384,512,513", "64,128,129,192"


def default_shape(session: Session) -> dict[str, Any]:
    return dict(zip("mk", _largest_quick_shape(session), strict=True))


def default_sweep(session: Session, n: str = N) -> dict[str, Any]:
    """Gives arguments for a before/after sweep that takes well under a minute."""
    return {"type": TYPE, **default_shape(session), "n": n, "variant": ["before", "after"]}


def default_experiment(session: Session, name: str) -> dict[str, Any]:
    """Serves the panel of that name. A software device takes seconds to build a pipeline, so it gets few types."""
    shape, software = default_shape(session), session.facts.software
    published = _PUBLISHED_SHAPE if tuple(shape.values()) == _SHAPES[-1] else {}
    iq_types = ["iq2_xxs"] if software else [type.name for type in TYPES.values() if type.has_pair_decode]
    halvings = sorted({max(shape["m"] >> times, 32) for times in range(6)})
    experiments: dict[str, dict[str, Any]] = {
        "device": {"n": "1,8,64,512"},
        "heatmap": {"m": ",".join(map(str, halvings)), "n": "64,96,128,129,192,256,257", "variant": "before,after"},
        "types": {"type": "f16,q4_K,iq2_xxs" if software else ",".join(TYPES), "n": "1,128", "variant": "none"},
        "ablation": {"type": "iq2_xxs", "n": "100,257", "variant": "ablation"},
        "precision": {"n": "1,8"},
        "pair_decode": {"type": ",".join([TYPE, *iq_types]), "n": "512"} | published,
        "pad_n": {"n": CLIFF_N},
        "narrow_tiles": {"n": CLIFF_N},
        "paired_loads": {"type": "f32", "n": "1-5,8"} | published,
    }
    return {"type": TYPE} | shape | experiments[name]


def default_prompts(session: Session) -> dict[str, Any]:
    """Shrinks a model until its largest matmul is about the default shape, which at best is Phi-3's."""
    shrink = 2 ** round(math.log2(math.prod(_SHAPES[-1]) / math.prod(_largest_quick_shape(session))) / 2)
    return {"n": _FEW_PROMPTS if session.facts.software else PROMPTS, "shrink": shrink}


def default_race(session: Session | None) -> dict[str, Any]:
    """Gives the same shape, or for any GPU the published one, at both sides of every n where there is a cliff."""
    return {"type": TYPE, **(default_shape(session) if session else _PUBLISHED_SHAPE), "n": _RACE_N}


def default_experts(session: Session) -> dict[str, Any]:
    """Gives Qwen3-30B-A3B's gate, or on a slow device a small one whose experts fill up at the same n."""
    if math.prod(_largest_quick_shape(session)) >= math.prod(_SHAPES[-3]):
        return {"type": TYPE, "m": 768, "k": 2048, "n": _EXPERTS_N, "experts": "128/8"}
    return {"type": TYPE, "m": 64, "k": 256, "n": "1,8,9,32,64,128,256,384,512", "experts": "16/1"}


@functools.cache  # so that a second panel starts as the first did
def _largest_quick_shape(session: Session) -> tuple[int, int]:
    return [_SHAPES[0], *itertools.takewhile(lambda shape: _quick_enough(session, *shape), _SHAPES[1:])][-1]


def _quick_enough(session: Session, m: int, k: int) -> bool:
    """This rough probe is never reported, so it needs neither a check nor a woken card."""
    try:
        plan = make_plan(Problem(TYPE, m, _PROBE_N, k), Variant("after"), session.facts)
    except UnsupportedError:
        return False
    with session.turn() as device, Operands.random(plan.problem).launcher(device, [plan]) as launcher:
        steps: list[Step] = [Timestamp(), *launcher.dispatches(plan), Timestamp()]
        # The first run can include the driver's compiling.
        return any(device.run(steps)[0] < _MAX_PROBE_US for _ in range(3))

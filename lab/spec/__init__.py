"""The nouns that every layer passes whole, and the tables of their values. They are plain data, and need no device."""

from lab.spec.device import Ceilings, DeviceFacts, MatrixShape
from lab.spec.estimates import Estimate
from lab.spec.kernel import Kernel, Shader
from lab.spec.plan import MATMUL, Pass, Plan, Tiling, divide_up, round_up
from lab.spec.precision import ACCUMULATORS, ACTIVATIONS, HALVES, Q8_1, Precision
from lab.spec.problem import COLUMNS, Problem
from lab.spec.record import Record
from lab.spec.request import CACHE_MODES, Request
from lab.spec.stacks import Experts, Heads
from lab.spec.switches import PRESETS, SWITCHES
from lab.spec.variant import AUTO, GGML, Chooser, Config, Peer, Side, Tile, TileConfig, Variant

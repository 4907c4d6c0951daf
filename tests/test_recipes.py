"""The recipes of docs/architecture.md, each followed in a copy of the lab."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from lab.kernels.path import ks_with_tails
from lab.quants.types import TYPES

pytestmark = pytest.mark.slow
RECIPES = ROOT / "tests" / "recipes"
_START = """
import json, lab, lab.cli, lab.run.timer
assert lab.__file__.startswith({folder!r})
lab.run.timer._SOFTWARE_BUDGET_S = 0
SMALL = dict(type="q4_0", m=40, k=256)
"""


class Scratch:
    def __init__(self, folder):
        self.folder = folder
        for name in ("lab", "shaders"):
            shutil.copytree(ROOT / name, folder / name)
        (folder / "data").symlink_to(ROOT / "data")

    def edit(self, file, old, new):
        text = (self.folder / file).read_text(encoding="utf-8")
        assert text.count(old) == 1
        (self.folder / file).write_text(text.replace(old, new), encoding="utf-8")

    def run(self, code):
        """Gives what the code printed last, as JSON, and all that went to standard error."""
        command = [sys.executable, "-c", _START.format(folder=str(self.folder)) + code]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stderr


@pytest.fixture
def scratch(tmp_path, tuning_folder):
    return Scratch(tmp_path.resolve())


_WITH_THE_TOY = """
from lab.run.contenders import OwnKernel
checked = lab.cli.main(["check", "--path=toy", "--type=q4_0,f16", "--random=5"])
swept = lab.sweep(**SMALL, n=[3, 70], path="toy").to_frame()
offered = list(lab.Panel()._widget.controls.fields["path"].options)

honest = OwnKernel.sample_us
OwnKernel.sample_us = lambda self, _: 3e5 / self.plan.config.threads if self.plan.path == "toy" else 9e4
tuned = lab.tune(**SMALL, n=70, budget=600).iloc[0]
OwnKernel.sample_us = honest
auto = lab.sweep(**SMALL, n=70).to_frame().iloc[0]
print(json.dumps({
    "planned": "toy" in lab.paths(),
    "checked": checked,
    "swept": [list(swept.path), bool((swept.time_us > 0).all() and (swept.nmse < 1e-10).all())],
    "offered": "toy" in str(offered),
    "tuned": [tuned.path, tuned.setup, auto.path, bool(auto.tuned)],
}))
"""


def test_a_path_is_one_file_and_one_line(scratch):
    shutil.copy(RECIPES / "toy.py", scratch.folder / "lab" / "kernels" / "paths")
    scratch.edit("lab/kernels/paths/__init__.py", '    "fragment",\n', '    "fragment",\n    "toy",\n')
    seen, said = scratch.run(_WITH_THE_TOY)
    assert seen == {
        "planned": True,
        "checked": 0,
        "swept": [["toy", "toy"], True],
        "offered": True,
        "tuned": ["toy", "threads=64", "toy", True],
    }
    assert int(re.search(r"(\d+) cases on .*: 0 wrong", said)[1]) > 80


_WITH_THE_SWITCH = """
paths = [path for path in lab.paths() if path in ("coopmat2", "coopmat", "scalar")]
results = lab.sweep(**SMALL, n=40, path=paths, variant="after,after+zeros")
print(json.dumps({
    "sides": [[r.label, "zeros" in r.variant.optimizations, "zeros" in r.variant.acting, r.nmse > 0.9]
              for r in results._records],
    "paths": len(paths),
    "boxes": {side: boxes["zeros"].value for side, boxes in lab.Panel()._widget.controls.switches.items()},
}))
"""


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_switch_that_is_only_a_constant_reaches_every_tiled_shader(place, scratch):
    """This one spoils the result, which proves that it arrived."""
    scratch.edit("lab/spec/switches.py", "    )\n}", '        Switch("zeros", "Skips K", "always"),\n    )\n}')
    scratch.edit("lab/kernels/tiled.py", '"narrow_tiles")\n\n', '"narrow_tiles", "zeros")\n\n')
    line, new = (
        '        constants["SOFTWARE"] = int(facts.software)\n',
        '        constants["ZEROS"] = int(variant.has("zeros"))\n',
    )
    scratch.edit("lab/kernels/tiled.py", line, new + line if place == "before" else line + new)
    scratch.edit(
        "shaders/include/tiles.glsl", "struct Tile ", "layout(constant_id = 32) const bool ZEROS = false;\nstruct Tile "
    )
    scratch.edit(
        "shaders/include/tiles.glsl",
        "column * BN, split, k_begin, ",
        "column * BN, split, k_begin, ZEROS ? k_begin : ",
    )
    seen, _ = scratch.run(_WITH_THE_SWITCH)
    assert seen["sides"] == [["after", False, False, False], ["after+zeros", True, True, True]] * seen["paths"]
    assert seen["boxes"] == {"before": False, "after": False} and seen["paths"] > 0


_WITHOUT_A_DECODER = """
import gguf
gguf.quants._type_traits.pop(gguf.GGMLQuantizationType.Q1_0, None)
print(lab.cli.main(["check", "--type=q1_0", "--path=matvec"]))
"""
_WITH_A_DECODER = """
import gguf, numpy as np

class Q1_0(getattr(gguf.quants, "__Quant"), qtype=gguf.GGMLQuantizationType.Q1_0):
    @classmethod
    def dequantize_blocks(cls, blocks):
        bits = (blocks[:, 2:, None] >> np.arange(8) & 1).reshape(len(blocks), -1)
        return (blocks[:, :2].view(np.float16) * (2.0 * bits - 1)).astype(np.float32)

print(lab.cli.main(["check", "--type=q1_0", "--path=matvec", "--no-edges", "--random=2"]))
"""


def test_a_type_with_blocks_of_128(scratch):
    """Its row is as a new type's would be, which relies on the gguf package."""
    scratch.edit("lab/quants/types.py", ", own_format=formats.Q1_0", "")
    status, said = scratch.run(_WITHOUT_A_DECODER)
    assert (
        status == 2 and "cannot decode q1_0" in said and "PYTHONPATH=TREE/gguf-py" in said and "Traceback" not in said
    )
    status, said = scratch.run(_WITHOUT_A_DECODER.rpartition("print")[0] + _WITH_A_DECODER)
    assert status == 0 and said.endswith(" 0 wrong\n")


@pytest.mark.parametrize("type", TYPES)
def test_every_tail_of_k_is_whole_blocks(type):
    assert all(k % TYPES[type].block_size == 0 and k > 768 for k in ks_with_tails(type))

"""A Request, a Plan and a Record are typed throughout, and come back whole from JSON."""

import dataclasses
import json
import typing

import numpy as np
import pytest
from support import FASTEST, HOPPER, ROOT, require_path, variant

import lab
from lab.kernels.paths import PATHS
from lab.kernels.planner import make_plan
from lab.run.judging import judge_plan
from lab.spec.plan import Plan
from lab.spec.problem import Problem
from lab.spec.record import Record
from lab.spec.request import Request
from lab.spec.variant import Variant
from lab.store.codec import from_json, to_json
from lab.store.formats import as_line, from_line
from lab.tools.check.running import edge_cases
from lab.tools.requests import make_request

STORED = sorted((ROOT / "tests" / "stored").glob("format-*.jsonl"))


def again(noun):
    return from_json(to_json(noun), type(noun))


def types_within(kind):
    yield kind
    inner = typing.get_type_hints(kind).values() if dataclasses.is_dataclass(kind) else typing.get_args(kind)
    for one in inner:
        yield from types_within(one)


@pytest.mark.parametrize("noun", [Record, Plan, Request, Variant])
def test_no_field_is_untyped(noun):
    found = list(types_within(noun))
    assert int in found or str in found
    assert not {typing.Any, object, dict, list} & {kind for kind in found if isinstance(kind, type)}


def test_a_request_comes_back_equal():
    ways = {"path": "auto,scalar,ggml", "variant": "before,after-pad_n-narrow_tiles,none", "accumulate": "f32,f16"}
    more = {"tile": [None, (32, 32, 16)], "cache": "warm,cold", "ggml": {"mine": "a=b"}, "backend": "vulkan,cuda"}
    request = make_request(type="q4_K,f16", m=32, k=256, n="1,9", refine=True, **ways, **more)
    own = Variant("tuned", make_plan(request.problems[1], FASTEST, HOPPER).config, edit=(("scalar.comp", "// é"),))
    request = dataclasses.replace(request, sides=(*request.sides, own))
    assert again(request) == request and len({type(side.config) for side in request.variants}) == 2


def test_a_request_keeps_its_weights():
    request = make_request(weights=lab.Weights.random("q4_0", 3, 64), n=1)
    assert again(request) == request and np.array_equal(again(request).weights.blocks, request.weights.blocks)


@pytest.mark.parametrize("path", PATHS)
def test_a_plan_comes_back_equal(path):
    plans = [case.plan for case in edge_cases(["f32", "iq2_s"], [path], HOPPER)]
    assert list(map(again, plans)) == plans and len(set(map(again, plans))) == len(set(plans)) > 1


@pytest.mark.parametrize("path", PATHS)
def test_a_plan_read_from_json_runs(path, session):
    require_path(path)
    text = to_json(
        make_plan(
            Problem("q4_K", 70, 8, 512), variant("after", path, split_k=None if PATHS[path].max_n else 2), session.facts
        )
    )
    judgement = judge_plan(session.device, from_json(text, Plan))
    assert judgement.error is None and judgement.nmse < 1e-5


def test_a_record_comes_back_equal(results):
    stored = [record for file in STORED for record in lab.read(file)._records]
    records = [*results._records, *stored, *lab.recorded("race-cold", every_side=True)._records]
    assert list(map(again, records)) == records
    assert any(record.log for record in records) and any(record.peer for record in records)


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.name)
def test_a_record_is_written_with_every_field_that_the_release_wrote(file):
    def holds(new, old):
        if isinstance(old, dict):
            return all(name in new and holds(new[name], value) for name, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    for line in file.read_text().splitlines():
        record = from_line(line, json.loads(line), "")
        written = as_line(dataclasses.replace(record))  # a copy has forgotten the line that it was read from
        assert holds(json.loads(written), json.loads(line)) and from_line(written, json.loads(written), "") == record


def test_what_is_not_a_plan_is_named():
    with pytest.raises(lab.FileError, match=r"not a whole Plan: .*problem"):
        from_json("{}", Plan)

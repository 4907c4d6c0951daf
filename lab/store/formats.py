"""A Record as one line of a results file: format 1 for a measurement, and format 2 for a log's row.

Both are released, so fields may be added inside their parts, but never moved or removed. Format 3 is format 1 with
experts or heads, which an older lab must refuse rather than take for a plain matmul. Format 4 is either, for a
problem that only ggml runs.
"""

import copy
import json
from typing import Any

import msgspec

from lab.errors import FileError
from lab.spec import COLUMNS, GGML, HALVES, Record
from lab.spec.record import LARGEST_COUNT, MEASURED

_MEASURED, _LOGGED, _STACKED, _FOR_GGML = 1, 2, 3, 4
_AS_READ = "_line_as_read"
_UNSAID = {"type": "", "m": 0, "k": 0}  # what format 2 writes as null
LEFT_OUT_OF_A_PROBLEM = [("op", ""), ("model", ""), ("test", ""), ("experts", None), ("heads", None)]
LEFT_OUT_OF_A_PROBLEM += [("form", None), ("layout", None)]
_LEFT_OUT: list[tuple[str, object]] = [*LEFT_OUT_OF_A_PROBLEM, ("weights", None), ("tuned", False), ("submissions", 1)]
_LEFT_OUT += [("activations", HALVES), ("quantises_b", False), ("rates", ()), ("slow_matrices", False)]
_LEFT_OUT_OF_ANY = ("cautions", "calls", "diff", "routed")  # where they are empty


class NewerFormat(FileError):
    """The line is sound, for all that this lab can tell."""


def as_line(record: Record) -> str:
    """A record that was read keeps its own line, and with it any field that only a newer lab knows."""
    if line := getattr(record, _AS_READ, ""):
        return str(line)
    fields = msgspec.to_builtins(record)
    fields["problem"] |= {name: record.problem.columns[name] for name in COLUMNS}
    fields["problem"]["a_stride"] = record.problem.row_stride or None
    for name in ("ragged", "streams", "rounds") if record.plan.tiling else ():
        if not getattr(record.plan.tiling, name):
            fields["plan"]["tiling"].pop(name, None)
    for part in ("problem", "variant", "device", "method", "plan"):
        fields[part] = dict(item for item in fields[part].items() if item not in _LEFT_OUT)
    stored = _as_logged(fields) if record.log else _as_measured(fields)
    stored["format"] = _format_of(record)
    stored = {name: value for name, value in stored.items() if value or name not in _LEFT_OUT_OF_ANY}
    return json.dumps(stored, separators=(",", ":"), allow_nan=False)


def from_line(line: str, fields: object, place: str) -> Record:
    """`fields` is that line, parsed."""
    if not isinstance(fields, dict) or (version := fields.get("format")) not in range(1, 100):
        raise FileError(f"{place} is not a result of this lab: it has no format version")
    if version not in (_MEASURED, _LOGGED, _STACKED, _FOR_GGML):
        raise NewerFormat(f"{place} has format {version}, and this lab reads up to {_FOR_GGML}; upgrade the lab")
    try:
        nested = _from_logged(fields) if version == _LOGGED else _from_measured(fields)
        nested["file"] = ""
        record = msgspec.convert(nested, Record, strict=False)  # a tool that saves it again may write 8 as 8.0
        _require_agreement(record, version)
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "a field is missing or of the wrong kind"
        raise FileError(f"{place} is damaged: {cause}; remove that line") from None
    object.__setattr__(record, _AS_READ, line)
    return record


def with_passing_caution(record: Record, caution: str) -> Record:
    """The caution is about the file that it was read from, and so is not saved with it."""
    marked = copy.copy(record)
    object.__setattr__(marked, "cautions", (*record.cautions, caution))
    return marked


def _format_of(record: Record) -> int:
    problem, plain = record.problem, _LOGGED if record.log else _MEASURED
    return _FOR_GGML if problem.is_for_ggml_alone else _STACKED if problem.stack else plain


def _as_measured(fields: dict[str, Any]) -> dict[str, Any]:
    ceilings, peer, _, _ = (fields.pop(name) for name in ("ceilings", "peer", "log", "file"))
    fields["device"] |= {"ceilings": ceilings} if ceilings else {}
    peer = peer and {name: value for name, value in peer.items() if value or name not in ("host", "switches")}
    pipelines = [*([{"step": GGML, **peer, "statistics": {}}] if peer else []), *fields["pipelines"]]
    fields["pipelines"] = [{"pass": one.pop("step"), **one} for one in pipelines]
    return {"format": _MEASURED, "label": fields["label"], "source": MEASURED} | fields


def _from_measured(fields: dict[str, Any]) -> dict[str, Any]:
    pipelines = [one | {"step": one["pass"]} for one in fields["pipelines"]]
    is_a_peers = pipelines and pipelines[0]["step"] == GGML
    of_a_peer = {"peer": pipelines[0], "pipelines": pipelines[1:]} if is_a_peers else {}
    return fields | {"ceilings": fields["device"].get("ceilings"), "pipelines": pipelines, "log": None} | of_a_peer


def _as_logged(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {name: fields[name] for name in ("label", "problem", "flops", "bytes_moved", "date", "run", "samples_us")}
    return {
        "format": _LOGGED,
        **kept,
        **fields["log"],
        "device": fields["device"]["name"],
        "cautions": fields["cautions"],
    }


def _from_logged(fields: dict[str, Any]) -> dict[str, Any]:
    problem = _UNSAID | {name: value for name, value in fields["problem"].items() if value is not None}
    device = {"name": fields["device"], "kind": "other", "driver": ""}
    samples_us = fields["samples_us"] or [fields["mean_us"]]
    return fields | {"problem": problem, "device": device, "log": fields, "samples_us": samples_us}


def _require_agreement(record: Record, version: int) -> None:
    """Checks what the types of single fields cannot say."""
    problem, log = record.problem, record.log
    sound: object
    if log and log.tokens:
        sound = problem.test and problem.n and not (problem.m or problem.k or record.flops)
    else:
        sound = problem.m and problem.n and problem.k and record.flops and not problem.test
    if not log:
        sound = sound and problem.type and record.bytes_moved and record.plan.path and record.method.cache
        sound = sound and record.variant.path and bool(record.samples_us) != bool(record.error)
    sound = sound and version == _format_of(record) and not (problem.experts and problem.heads)
    sound = sound and bool(problem.experts) == bool(record.routed and record.routed.touched)
    if not (sound and 0 <= record.flops < LARGEST_COUNT and 0 <= record.bytes_moved < LARGEST_COUNT):
        raise ValueError("a field is missing, or disagrees with another")

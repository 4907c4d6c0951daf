"""The cases on which two builds are raced when the user names none."""

from collections.abc import Sequence
from typing import Any

from lab.run.checkouts.building import build
from lab.run.checkouts.snapshot import Snapshot
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import GGML, Peer, Problem
from lab.spec.forms import Layout
from lab.tools.checkouts.types_in_source import types_of
from lab.tools.peers import layouts_in
from lab.tools.requests import make_request

# A type from each family of ggml's shaders.
_STANDARD_TYPES = ("q4_K", "q6_K", "q4_0", "q8_0", "iq2_xxs", "f16")
_LARGE: dict[str, Any] = {"m": 4096, "k": 14336}
_SMALL: dict[str, Any] = {"m": 256, "k": 1024}
_MOST_CHANGED_TYPES = 6
_PRACTICE = "practice"


def is_small(session: Session, snapshot: Snapshot) -> bool:
    return session.facts.software or snapshot.project == _PRACTICE


def usual_case(session: Session, snapshot: Snapshot, changed: Sequence[str] = ()) -> dict[str, Any]:
    """One token meets ggml's kernel for vectors, and the other n its kernel for matrices."""
    shape = _SMALL | {"n": "1,64"} if is_small(session, snapshot) else _LARGE | {"n": "1,512"}
    return {"type": list(changed[:_MOST_CHANGED_TYPES]) or _standard_types(snapshot)[:1] or ["f16"], **shape}


def standard_cases(session: Session, snapshot: Snapshot, changed: Sequence[str]) -> list[dict[str, Any]]:
    """The experts are those of Qwen3-30B-A3B and gpt-oss-20b. Types that the change names come first."""
    usual, small = usual_case(session, snapshot, changed), is_small(session, snapshot)
    types = list(dict.fromkeys([*changed[:_MOST_CHANGED_TYPES], *_standard_types(snapshot)]))
    dense = usual | {"type": types, "n": "1,8,64" if small else "1,8,129,512"}
    if small:
        return [dense, usual | {"experts": "8/1"}]
    experts = [usual | {"m": 768, "k": 2048, "experts": "128/8"}]
    experts += (
        [usual | {"type": "mxfp4", "m": 2880, "k": 2880, "experts": "32/4"}] if "mxfp4" in types_of(snapshot) else []
    )
    return [dense, *experts]


def problems_of(
    session: Session, snapshot: Snapshot, way: Peer, case: dict[str, Any], progress: Progress
) -> list[Problem]:
    """`case` has a sweep's arguments. The tree is built only if it must be asked about a type of its own."""

    def ask(_: Sequence[Peer], types: Sequence[str]) -> dict[str, Layout]:
        if not (own := [type for type in types if snapshot.names_type(type)]):
            return {}
        return layouts_in(session, [build(snapshot, way.backend, progress).as_peer(way)], own, progress)

    return list(make_request(**case, path=GGML, ask_ggml=ask).problems)


def _standard_types(snapshot: Snapshot) -> list[str]:
    own = types_of(snapshot)
    return [type for type in _STANDARD_TYPES if type in own]

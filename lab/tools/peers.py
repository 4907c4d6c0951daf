"""Turns what a user asks of ggml into Peers, and into the problems that only ggml runs."""

import itertools
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.errors import InputError, LabWarning, SetupError, one_of, shown
from lab.files import as_path
from lab.run.checkouts.checkout import Checkout, checkout_named
from lab.run.checkouts.snapshot import is_a_tree, snapshot_of
from lab.run.ggml.builds import BACKENDS, find_build
from lab.run.ggml.pool import PeerPool
from lab.run.progress import Progress
from lab.run.session import Session
from lab.spec import GGML, Peer
from lab.spec.forms import B_TYPES, FUSIONS, Form, Layout
from lab.spec.variant import F32_SUMS, Switches, switches_text
from lab.tools.values import several

_NO_SWITCH = "none"
_PRECISIONS = _, _F32 = ("default", "f32")
_SWITCH = re.compile(r"(GGML_[A-Z0-9_]+)(?:=([\w.-]+))?", re.ASCII)


def make_peers(ggml: Any, backend: Any = None, env: Any = None, prec: Any = None) -> list[Peer]:
    """`ggml` is one build, several, or a mapping from labels. Whatever else has several values joins the label."""
    backends = [
        one_of("backend", one, BACKENDS) for one in several("backend", Peer.backend if backend is None else backend)
    ]
    environments = [parse_switches(one) for one in several("env", env)]
    in_f32 = [one is not None and one_of("precision", one, _PRECISIONS) == _F32 for one in several("prec", prec)]
    peers = []
    for (label, source), name, switches, f32 in itertools.product(_builds(ggml), backends, environments, in_f32):
        words = [label, name if name != Peer.backend and len(set(backends)) > 1 else ""]
        words += [switches_text(switches) if environments[1:] else "", F32_SUMS if f32 and in_f32[1:] else ""]
        peer = Peer(" ".join(filter(None, words)), backend=name, switches=switches, f32_sums=f32)
        peers.append(_from(source, peer))
    return peers


def one_way(ggml: Any, env: Any = None, prec: Any = None) -> list[Peer]:
    """Gives a peer for each build, where builds are what is compared."""
    for name, value in (("env", env), ("prec", prec)):
        if several(name, value)[1:]:
            raise InputError(f"{name} takes one value here, for every side; join switches with +")
    return make_peers(ggml, None, env, prec)


def parse_switches(text: Any) -> Switches:
    if text is None or (isinstance(text, str) and text.strip().lower() == _NO_SWITCH):
        return ()
    found = [_SWITCH.fullmatch(part.strip()) for part in str(text).split("+")]
    if not all(found):
        example = "GGML_VK_DISABLE_COOPMAT2, GGML_VK_DISABLE_MMVQ+GGML_VK_MAX_NODES_PER_SUBMIT=8 or none"
        raise InputError(f"{shown(text)} is no switch of ggml's; write it as in {example}")
    return tuple(sorted({one[1]: one[2] or "1" for one in found if one}.items()))


def parse_forms(b_type: Any, fused: Any) -> list[Form]:
    kinds: list[Any] = [one_of("type of B", one or B_TYPES[0], B_TYPES) for one in several("b_type", b_type)]
    adds = [FUSIONS.index(one_of("fusion", one or FUSIONS[0], FUSIONS)) for one in several("fused", fused)]
    return [Form(*one) for one in itertools.product(kinds, adds)]


def layouts_in(session: Session, peers: Sequence[Peer], types: Sequence[str], progress: Progress) -> dict[str, Layout]:
    """Asks the builds about the types that the lab lacks. One that none of them has is left to be refused."""
    layouts: dict[str, Layout] = {}
    with PeerPool(session) as pool:
        for name, peer in itertools.product(types, peers):
            if (
                name not in layouts
                and _may_have(peer, name)
                and (layout := pool.contender(peer, progress).layout(name))
            ):
                layouts[name] = layout
    return layouts


def _may_have(peer: Peer, type: str) -> bool:
    """A slip of the pen must not cost a build."""
    return not peer.tree or snapshot_of(peer.tree).names_type(type)


def _builds(ggml: Any) -> list[tuple[str, Any]]:
    if isinstance(ggml, Mapping):
        builds = list(ggml.items())
    else:
        sources = [ggml] if isinstance(ggml, str) else several("ggml", ggml)  # a folder's name may hold a comma
        builds = [(GGML, source) for source in sources]
    if not builds or not all(isinstance(label, str) and label.strip() and source != "" for label, source in builds):
        raise InputError("each build of ggml needs a label and a folder, and neither may be empty")
    return builds


def _from(source: Any, peer: Peer) -> Peer:
    if source is None:
        return peer
    checkout = source if isinstance(source, Checkout) else checkout_named(source)
    if not checkout and is_a_tree(folder := as_path(source)) and not _has_a_build(folder, peer.backend):
        checkout = Checkout(folder)
    if not checkout:
        return replace(peer, source=str(as_path(source)))
    return replace(peer, tree=checkout._tree, kernels=checkout._tree.kernels)


def _has_a_build(tree: Path, backend: str) -> bool:
    try:
        library = find_build(str(tree), backend).backends[0]
    except SetupError:
        return False
    sources = (file for place in ("ggml", "src") for file in (tree / place).rglob("*") if file.is_file())
    if any(os.path.getmtime(file) > os.path.getmtime(library) for file in sources):  # noqa: PTH204
        stale = f"the build in {library.parent} is older than its source; write {tree}@ to have the lab build that"
        warnings.warn(stale, LabWarning, stacklevel=2)
    return True

"""The commands for cards that are someone else's, or nobody's."""

import asyncio
import contextlib
import hashlib
from typing import Annotated

import typer

import lab
from lab.api.measuring import measure
from lab.api.session import default_session
from lab.cli import flags
from lab.cli.flags import Format, flag, given
from lab.cli.output import (
    WRONG_RESULT,
    print_frame,
    print_measured,
    print_verdicts,
    require_report,
    say,
)
from lab.cli.reading import read_files
from lab.errors import InputError
from lab.files import as_path
from lab.run.absent import CARDS
from lab.run.checkouts.git import SHORT
from lab.run.cluster.joining import LOCAL, require_dask, serve, silenced
from lab.store.tuning import device_slug
from lab.tools.defaults import default_race
from lab.tools.lending import read_request


def worker(
    address: Annotated[str, typer.Argument(help="of Dask's scheduler, such as tls://HOST:8786")],
    name: Annotated[str | None, flag("by which messages call it (the device's)")] = None,
    listen: Annotated[
        str | None, flag("where the cluster reaches it (any port, on the way to the scheduler)", "HOST:PORT")
    ] = None,
) -> None:
    """Lend the default device to a Dask cluster, until Ctrl+C or the scheduler ends.

    A worker runs whatever its scheduler sends, as you. Join only people whom you would give a shell.
    LAB_DEVICE picks another device, and Dask's own settings switch TLS on.
    """
    require_dask()
    facts = default_session().facts

    def joined(name: str) -> None:
        say(f"{facts.name} has joined {address} as {name}. It runs whatever that scheduler sends, until Ctrl+C")

    with contextlib.suppress(KeyboardInterrupt), silenced():
        asyncio.run(serve(address, facts, name, joined, **given(host=listen)))
        say("The scheduler has ended, or sent this worker away")
    say(f"{facts.name} has left the cluster")


def lend(
    request: Annotated[str, typer.Argument(help="a file from run --save-request")],
    folder: Annotated[
        str | None, flag("your tree of llama.cpp, if the request names commits", "FOLDER", "--in")
    ] = None,
    out: Annotated[str | None, flag("the file to send back (named after the request and the device)", "FILE")] = None,
    every_device: Annotated[
        bool, flag("of this machine, and not just the default one", None, "--every-device")
    ] = False,
    overwrite: Annotated[bool, flag("start afresh, where it would go on", None, "--overwrite")] = False,
    format: Format = "table",
) -> int:
    """Run a reviewer's saved request on your card, and write one file to send back. Run it again to go on."""

    def checkout_at(commit: str) -> lab.Checkout:
        if folder is None:
            remedy = "if you trust it, fetch it into your checkout and name that with --in FOLDER"
            raise InputError(f"this request builds and runs commit {commit} of llama.cpp; {remedy}")
        return lab.Checkout(folder, commit)

    asked = read_request(as_path(request), checkout_at)
    for peer in asked.peers:
        if peer.tree and peer.tree.commit:
            say(f"{peer.label} is commit {peer.tree.commit[:SHORT]}")
    # By its content too, or a new request under an old name would go into the old one's file.
    digest = hashlib.sha256(as_path(request).read_bytes()).hexdigest()[:6]
    device = "all" if every_device else device_slug(default_session().facts.name)
    out = out or f"{as_path(request).stem}-{digest}-{device}.jsonl"
    status = print_measured(measure(asked, out, not overwrite, overwrite, LOCAL if every_device else None), format)
    say(f"Send back {out}. It holds no user name, host name or path")
    return status


def across(
    files: flags.Files = None,
    baseline: Annotated[str | None, flag("the side that the others are set against", "LABEL")] = None,
    noise: Annotated[
        float | None, flag("between runs, such as 0.02; a single log has no verdict without it", "SHARE")
    ] = None,
    report: flags.ReportOrOut = None,
    format: Format = "table",
) -> int:
    """Show cases against devices, and where a change wins on one card and loses on another."""
    require_report(report)
    compared = lab.across(read_files(files), baseline=baseline, noise=noise)
    print_verdicts(compared, format, report)
    return WRONG_RESULT if compared.to_frame()["speedup"].isna().any() else 0


def compile(
    card: Annotated[str, flag(f"with commas, from: {', '.join(CARDS)}", "CARD", "--for")],
    type: flags.Types = None,
    m: flags.M = None,
    k: flags.K = None,
    n: flags.N = None,
    experts: flags.Experts = None,
    heads: flags.Heads = None,
    path: Annotated[str, flag("with commas: auto, or any of the lab's own")] = "auto",
    variant: flags.Variants = None,
    accumulate: flags.Sums = "f32",
    activations: flags.Activations = None,
    tile: flags.Tiles = None,
    splits: flags.Splits = None,
    format: Format = "table",
) -> None:
    """Give a plan's registers, spills and shared memory on a card that you lack. They are compiled, not measured.

    What is left out of the shape is q4_K, 4096 × 14336, and n on both sides of each cliff.
    """
    shape = default_race(None) | given(type=type, m=m, k=k, n=n, experts=experts, heads=heads)
    ways = given(path=path, variant=variant, accumulate=accumulate, activations=activations, tile=tile, splits=splits)
    frame = lab.compile(card, **shape, **ways)
    print_frame(frame.drop(columns="driver") if format == "table" else frame, format)
    say(f"Compiled by {' and '.join(frame['driver'].unique())}. Nothing ran, so nothing here is checked or measured")

"""What a pull request must say of its figures: the device, the driver, the builds, and how to repeat them."""

import re
import shlex
from collections.abc import Iterator, Sequence

from lab.analysis.grouping import grouped
from lab.plurals import listed
from lab.spec import Precision, Record
from lab.spec.record import PeerBuild
from lab.spec.variant import switches_text
from lab.text import printable
from lab.views.repeating import commands_of, patch_names
from lab.views.tables import as_markdown

_CLOCKS = {"gpu": "the device's clock", "host": "the host's clock"}


def provenance(records: Sequence[Record], commands: Sequence[Sequence[str]] | None = None) -> str:
    """Gives Markdown. By default the commands are those that the lab's own records tell."""
    own, logs = [r for r in records if not r.log], [r for r in records if r.log]
    facts = [*_of_measurements(own), *_of_logs(logs)]
    parts = ["Measured with:", "\n".join(f"- {name}: {as_markdown(printable(text))}" for name, text in facts)]
    for label, diff in {r.label: r.diff for r in own if r.diff}.items():
        parts += [f"`{patch_names(own)[label]}`:", fenced(diff, "diff")]
    commands = commands_of(own) if commands is None else commands
    if commands:
        parts += ["To repeat it:", fenced("\n".join(printable(shlex.join(words)) for words in commands), "sh")]
    return "\n\n".join(parts)


def fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def method_text(records: Sequence[Record]) -> str:
    methods = (f"{_CLOCKS.get(r.method.clock, 'an unknown clock')} with a {r.method.cache} cache" for r in records)
    return " and by ".join(dict.fromkeys(methods))


def days_text(records: Sequence[Record]) -> str:
    days = sorted({r.date[:10] for r in records})
    return " to ".join(dict.fromkeys((days[0], days[-1])))


def _of_measurements(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    if not records:
        return
    for device, driver in dict.fromkeys((r.device_name, r.device.driver) for r in records):
        yield "Device", f"{device}, driver {driver or 'not known'}"
    builds = [f"vulkan-matmul-lab {version}" for version in dict.fromkeys(r.lab_version for r in records)]
    builds += dict.fromkeys(f"{r.label} is {_build_text(r.peer)}" for r in records if r.peer)
    yield "Builds", "; ".join(builds)
    sums = grouped({(r.label, _precision_text(r)): r for r in records}, lambda one: one[1])
    whose = {
        kind: f" for {listed([label for label, _ in labels])}" if len(sums) > 1 else "" for kind, labels in sums.items()
    }
    yield "Precision", "; ".join(f"{kind}{labels}" for kind, labels in whose.items())
    yield "Method", f"whole operations, checked first, by {method_text(records)}, on {days_text(records)}"


def _build_text(build: PeerBuild) -> str:
    return f"{build} (library {build.hash})" + (f" with {switches_text(build.switches)}" if build.switches else "")


def _precision_text(record: Record) -> str:
    if not record.peer:
        return record.plan.precision_text
    return "GGML_PREC_F32" if record.plan.accumulate == Precision.sums else "its own sums"


def _of_logs(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    if not records:
        return
    devices = [name for name in dict.fromkeys(r.device.name for r in records) if name]
    if len({r.settings.get("section") for r in records}) > 1 and len(devices) == 1:  # a heading may name another
        devices = ["not stated for every section"]
    drivers = [name for name in dict.fromkeys(r.log.stated.get("driver", "") for r in records if r.log) if name]
    yield "Device", f"{listed(devices) or 'not stated'}, driver {listed(drivers) or 'not stated'}"
    builds = dict.fromkeys((r.label, r.log.stated.get("build")) for r in records if r.log)
    stated = [build if build == label else f"{label} is {build}" for label, build in builds if build]
    yield "Builds", listed(stated) or "not stated"
    yield "Method", f"the figures of {' and '.join(dict.fromkeys(r.tool for r in records))}"

"""`gputui info`"""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputui.cli import options
from gputui.cli.inputs import read_files, sample_now
from gputui.cli.output import say
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Timeline, state_in
from gputui.reports.description import (
    Section,
    describe_recording,
    describe_system,
    kernel_fields,
    why_silent,
)
from gputui.text import aligned, cell_width, count, plain
from gputui.units import format_iso, format_mib

if TYPE_CHECKING:
    from gputui.sources.apis import Device, Probe
_MIB = 2**20
_DEVICE_KINDS = {
    "cpu": "software: it runs on the CPU",
    "gpu": "GPU",
    **{kind: f"{kind} GPU" for kind in ("discrete", "integrated", "virtual")},
}


@click.command()
@options.files_if_any
@options.as_json
@click.option("--metrics", is_flag=True, help="List every metric, and say why any is missing.")
@click.option("--apis", is_flag=True, help="Also list the devices that Vulkan and OpenCL see.")
@options.gpm
@options.host_names("A,B", "These machines, through your own ssh; or only these hosts of FILE.")
@options.importing
def info(
    files: Sequence[Path],
    as_json: bool,
    metrics: bool,
    apis: bool,
    gpm: bool | None,
    hosts: Sequence[str],
) -> None:
    """Describe this machine, or a recording."""
    if apis and (files or hosts):
        raise click.UsageError("--apis asks this machine's drivers, so it takes no FILE or --host")
    live = None if files else sample_now(hosts, None, gpm)
    found, problems = (
        (live.hosts, live.problems()) if live else (read_files(files, hosts).hosts, {})
    )
    api_fields, api_sections = _ask_apis(found[""]) if apis else ({}, [])
    if as_json:
        documents = [_document(one, bool(files), metrics) | api_fields for one in found.values()]
        click.echo(json.dumps(documents if len(found) > 1 else documents[0], indent=2))
        for name, problem in problems.items():
            say(f"gputui: {name}: {problem}")
    else:
        for place, (name, timeline) in enumerate(found.items()):
            if len(found) > 1:
                click.secho("\n" * bool(place) + plain(f"== {name} =="), bold=True)
            if name in problems:
                _print_sections([Section(f"Host {name}", [("Problem", problems[name])])])
            elif metrics:
                _print_metrics(timeline)
            else:
                recording = [describe_recording(timeline)] if files else []
                _print_sections(recording + describe_system(timeline))
        if api_sections:
            click.echo()
            _print_sections(api_sections)
    if problems:
        sys.exit(1)


def _ask_apis(timeline: Timeline) -> tuple[dict[str, Any], list[Section]]:
    from gputui.sources.apis import probe_apis

    probes, gpus = probe_apis(), timeline.system.gpus
    fields = {"apis": {probe.api.lower(): _api_document(probe, gpus) for probe in probes}}
    return fields, [section for probe in probes for section in _api_sections(probe, gpus)]


def _print_metrics(timeline: Timeline) -> None:
    rows = [
        [
            m["id"],
            m["unit"],
            m["group"],
            m["description"]
            + _absence(m["missing"], timeline)
            + "".join(f"  [estimate on GPU {tag}: {how}]" for tag, how in m["estimates"].items()),
        ]
        for m in _metric_documents(timeline)
    ]
    click.echo("\n".join(aligned([["Metric", "Unit", "Group", "Meaning"], *rows])))


def _print_sections(sections: Sequence[Section]) -> None:
    for place, (title, facts) in enumerate(sections):
        click.secho("\n" * bool(place) + plain(title), bold=True)
        indent = " " * (max((cell_width(plain(name)) for name, _ in facts), default=0) + 4)
        for line in aligned(facts):
            click.echo(_folded(f"  {line}", indent))


def _folded(line: str, indent: str) -> str:
    """Only on a terminal, so that `grep` gets each fact whole."""
    columns = shutil.get_terminal_size().columns
    if not sys.stdout.isatty() or columns < 2 * len(indent):
        return line
    return textwrap.fill(
        line, columns, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _document(timeline: Timeline, recorded: bool, metrics: bool) -> dict[str, Any]:
    system = timeline.system
    latest = timeline.readings(len(timeline) - 1) if len(timeline) else {}
    document: dict[str, Any] = {
        "host": {"name": system.host_name, "details": system.details},
        "gpu_problem": system.gpu_problem,
        "gpus": [
            {
                "index": gpu.index,
                "instance": gpu.instance,
                "name": gpu.name,
                "uuid": gpu.uuid,
                "bus_id": gpu.bus_id,
                "state": str(state_in(latest, gpu.key)),
                "details": gpu.details,
                "limits": gpu.limits,
                "missing": gpu.missing,
                "estimates": gpu.estimates,
            }
            for gpu in system.gpus
        ],
    }
    if clock := system.clock:
        document["host"] |= {"clock_offset_s": clock.seconds, "clock_error_s": clock.error}
    document |= {"recording": _recording_document(timeline)} if recorded else {}
    return document | ({"metrics": _metric_documents(timeline)} if metrics else {})


def _recording_document(timeline: Timeline) -> dict[str, Any]:
    def elapsed(moment: float) -> float:
        return round(moment - timeline.origin, 3)

    is_dated = timeline.has_times and timeline.system.dated
    indices = {gpu.key: gpu.index for gpu in timeline.system.gpus}
    spans = sorted((timeline.label_span(label), label.name) for label in timeline.labels.values())
    return {
        "start": format_iso(timeline.origin) if is_dated else None,
        "duration_s": round(timeline.span.duration, 3),
        "interval_s": timeline.interval if len(timeline) else None,
        "samples": len(timeline),
        "kernels": kernel_fields(timeline.kernels),
        "labels": [
            {"name": name, "start_s": elapsed(start), "end_s": elapsed(end)}
            for (start, end), name in spans
        ],
        "events": [
            {
                "time_s": elapsed(e.time),
                "gpu": indices.get(e.gpu or ""),
                "kind": e.kind,
                "severity": str(e.severity),
                "text": e.text,
            }
            for e in timeline.events
        ],
        "warnings": timeline.warnings,
    }


def _metric_documents(timeline: Timeline) -> list[dict[str, Any]]:
    def missing(metric: str) -> dict[str, str]:
        if timeline.catalogue[metric].on_host:
            return {HOST: why} if (why := why_silent(timeline, None, metric)) else {}
        reasons = {gpu.tag: why_silent(timeline, gpu, metric) for gpu in timeline.system.gpus}
        return {tag: why for tag, why in reasons.items() if why} if reasons else {HOST: "no GPU"}

    def estimates(metric: str) -> dict[str, str]:
        return {g.tag: g.estimates[metric] for g in timeline.system.gpus if g.is_estimated(metric)}

    return [
        {"id": m.id, "name": m.name, "unit": m.unit, "description": m.description}
        | {"group": m.group, "missing": missing(m.id), "estimates": estimates(m.id)}
        for m in timeline.catalogue.values()
    ]


def _absence(missing: dict[str, str], timeline: Timeline) -> str:
    if not missing:
        return ""
    everywhere = HOST in missing or len(missing) == len(timeline.system.gpus)
    where = "" if everywhere else f" on GPU {','.join(missing)}"
    return f"  [missing{where}: {'; '.join(dict.fromkeys(missing.values()))}]"


def _api_sections(probe: "Probe", gpus: Sequence[Gpu]) -> list[Section]:
    facts = [("Sees", count(len(probe.devices), "device"))] if probe.devices else []
    if probe.problem:
        facts.append(("Problem", probe.problem))
    if _is_software_only(probe):
        facts.append(("Warning", f"only software devices: {probe.api} programs run on the CPU"))
    if unseen := _unseen(probe, gpus):
        advice = f"its {probe.api} driver is not installed, or a variable or container hides it"
        facts.append(("Does not see", f"GPU {','.join(gpu.tag for gpu in unseen)}: {advice}"))
    devices = (
        Section(f"{probe.api} device {place}: {device.name}", _device_facts(device, gpus))
        for place, device in enumerate(probe.devices)
    )
    return [Section(probe.api, facts), *devices]


def _api_document(probe: "Probe", gpus: Sequence[Gpu]) -> dict[str, Any]:
    unseen = _unseen(probe, gpus)
    return {
        "problem": probe.problem,
        "software_only": _is_software_only(probe),
        "unseen_gpus": None if unseen is None else [gpu.index for gpu in unseen],
        "devices": [_device_document(device, device.among(gpus)) for device in probe.devices],
    }


def _is_software_only(probe: "Probe") -> bool | None:
    return None if probe.problem else all(device.is_software for device in probe.devices)


def _unseen(probe: "Probe", gpus: Sequence[Gpu]) -> list[Gpu] | None:
    """None where it cannot be told: the list is cut short, or a device has no address."""
    hardware = [(it, it.among(gpus)) for it in probe.devices if not it.is_software]
    if probe.problem or not all(gpu or device.bus_id for device, gpu in hardware):
        return None
    seen = {gpu.index for _, gpu in hardware if gpu}
    return [gpu for gpu in gpus if gpu.instance is None and gpu.index not in seen]


def _device_facts(device: "Device", gpus: Sequence[Gpu]) -> list[tuple[str, str]]:
    gpu = device.among(gpus)
    facts = [
        ("Type", _DEVICE_KINDS.get(device.kind, device.kind)),
        ("Monitored as", gpu and f"GPU {gpu.tag}"),
        ("Platform", device.platform),
        ("API version", device.api_version),
        ("Driver", device.driver),
        ("UUID", device.uuid),
        ("Bus id", device.bus_id),
        ("Compute units", device.compute_units),
        *(
            ("Device memory" if heap.on_device else "Host memory", format_mib(heap.size / _MIB))
            for heap in device.heaps
        ),
        *((name, f"{value:,}") for name, value in device.limits.items()),
    ]
    return [(name, str(value)) for name, value in facts if value is not None]


def _device_document(device: "Device", gpu: Gpu | None) -> dict[str, Any]:
    return {
        "name": device.name,
        "type": device.kind,
        "gpu": gpu.index if gpu else None,
        "instance": gpu.instance if gpu else None,
        "platform": device.platform,
        "api_version": device.api_version,
        "driver": device.driver,
        "uuid": device.uuid,
        "bus_id": device.bus_id,
        "compute_units": device.compute_units,
        "heaps": [
            {"size_mib": round(heap.size / _MIB), "device_local": heap.on_device}
            for heap in device.heaps
        ],
        "limits": device.limits,
    }

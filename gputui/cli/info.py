"""`gputui info`"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from gputui.cli import options
from gputui.cli.output import table
from gputui.cli.timelines import look_at_machine, read_files
from gputui.formats.description import describe_recording, describe_system, why_missing
from gputui.model.metrics import GPU_METRICS, METRICS
from gputui.model.system import HOST
from gputui.model.timeline import Timeline, state_in
from gputui.text import plain
from gputui.units import format_iso


@click.command()
@click.argument("files", metavar="[FILE...]", nargs=-1, type=options.PATH)
@options.as_json
@click.option("--metrics", is_flag=True, help="List every metric, and say why any is missing.")
@options.gpm
@options.importing
def info(files: Sequence[Path], as_json: bool, metrics: bool, gpm: bool | None) -> None:
    """Describe this machine, or a recording."""
    timeline = read_files(files) if files else look_at_machine(None, gpm)
    if as_json:
        document = _system_document(timeline)
        document |= {"recording": _recording_document(timeline)} if files else {}
        document |= {"metrics": _metric_documents(timeline)} if metrics else {}
        click.echo(json.dumps(document, indent=2))
    elif metrics:
        rows = [
            [m["id"], m["unit"], m["description"] + _absence(m["missing"], timeline)]
            for m in _metric_documents(timeline)
        ]
        click.echo("\n".join(table([["Metric", "Unit", "Meaning"], *rows])))
    else:
        sections = [describe_recording(timeline)] * bool(files) + describe_system(timeline)
        for place, (title, facts) in enumerate(sections):
            click.secho("\n" * bool(place) + plain(title), bold=True)
            for line in table(facts):
                click.echo(f"  {line}")


def _system_document(timeline: Timeline) -> dict[str, Any]:
    system = timeline.system
    latest = timeline.readings(len(timeline) - 1) if len(timeline) else {}
    return {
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
            }
            for gpu in system.gpus
        ],
    }


def _recording_document(timeline: Timeline) -> dict[str, Any]:
    def elapsed(moment: float) -> float:
        return round(moment - timeline.origin, 3)

    indices = {gpu.key: gpu.index for gpu in timeline.system.gpus}
    spans = sorted((timeline.label_span(label), label.name) for label in timeline.labels.values())
    return {
        "start": format_iso(timeline.origin) if len(timeline) else None,
        "duration_s": round(timeline.span.duration, 3),
        "interval_s": timeline.interval if len(timeline) else None,
        "samples": len(timeline),
        "labels": [
            {"name": name, "start_s": elapsed(start), "end_s": elapsed(end)}
            for (start, end), name in spans
        ],
        "events": [
            {
                "time_s": elapsed(e.time),
                "gpu": indices.get(e.gpu or ""),
                "kind": e.kind,
                "text": e.text,
            }
            for e in timeline.events
        ],
        "warnings": timeline.warnings,
    }


def _metric_documents(timeline: Timeline) -> list[dict[str, Any]]:
    def missing(metric: str) -> dict[str, str]:
        if metric not in GPU_METRICS:
            return {} if timeline.has(HOST, metric) else {HOST: "not in this recording"}
        reasons = {gpu.tag: why_missing(timeline, gpu, metric) for gpu in timeline.system.gpus}
        return {tag: why for tag, why in reasons.items() if why} if reasons else {HOST: "no GPU"}

    return [
        {"id": m.id, "name": m.name, "unit": m.unit, "description": m.description}
        | {"missing": missing(m.id)}
        for m in METRICS.values()
    ]


def _absence(missing: dict[str, str], timeline: Timeline) -> str:
    if not missing:
        return ""
    everywhere = HOST in missing or len(missing) == len(timeline.system.gpus)
    where = "" if everywhere else f" on GPU {','.join(missing)}"
    return f"  [missing{where}: {'; '.join(dict.fromkeys(missing.values()))}]"

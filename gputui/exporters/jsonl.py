"""One JSON document for each sample. `gputui status --json` prints the same."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gputui.analysis.jobs import EVERY_JOB, JobFilter, JobState, Member, jobs_at
from gputui.analysis.occupancy import is_free
from gputui.exporters.rows import Row, rows_within
from gputui.model.processes import Usage
from gputui.model.recording import Recording
from gputui.model.system import HOST, Gpu
from gputui.model.throttle import throttle_reasons
from gputui.model.timeline import Span, Timeline, state_in
from gputui.units import format_iso


def encode_json_lines(recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    for timeline in recording.hosts.values():
        for row in rows_within(timeline, spans):
            yield json.dumps(sample_document(timeline, row), separators=(",", ":")).encode() + b"\n"


def sample_document(timeline: Timeline, row: Row, only: JobFilter = EVERY_JOB) -> dict[str, Any]:
    """The filter leaves out processes, and changes nothing else."""
    states = jobs_at(timeline, row.time, only) or ()
    owners = {it.process.pid: (state, it) for state in states for it in state.members if it.usages}
    usages = [
        (usage, _process(usage, *owners[usage.process.pid]))
        for usage in timeline.processes.at(row.time) or ()
        if usage.process.pid in owners
    ]
    host = row.readings.get(HOST, {})
    return {
        **_when(timeline, row.time),
        "labels": list(row.labels),
        "host": {
            "name": timeline.system.host_name,
            "metrics": {metric: host.get(metric) for metric in timeline.metric_ids(HOST)},
        },
        "gpus": [
            {
                **_gpu(timeline, gpu, row, usages),
                "instances": [
                    _gpu(timeline, part, row, usages) | {"instance": part.instance}
                    for part in timeline.system.instances_of(gpu)
                ],
            }
            for gpu in timeline.system.cards
        ],
    }


def _when(timeline: Timeline, time: float) -> dict[str, Any]:
    if timeline.system.dated:
        return {"time": format_iso(time)}
    return {"time": None, "elapsed_s": round(time - timeline.origin, 3)}


def _gpu(
    timeline: Timeline, gpu: Gpu, row: Row, usages: Sequence[tuple[Usage, dict[str, Any]]]
) -> dict[str, Any]:
    values = row.readings.get(gpu.key, {})
    return {
        "index": gpu.index,
        "name": gpu.name,
        "uuid": gpu.uuid,
        "bus_id": gpu.bus_id,
        "state": str(state_in(row.readings, gpu.key)),
        "free": bool(is_free(timeline, gpu, row.time, row.readings)),
        "metrics": {metric: values.get(metric) for metric in timeline.metric_ids(gpu.key)},
        "estimates": list(gpu.estimates),
        "throttle_reasons": throttle_reasons(values.get("throttle")),
        "processes": [fields for usage, fields in usages if usage.gpu == gpu.key],
    }


def _process(usage: Usage, state: JobState, member: Member) -> dict[str, Any]:
    process = usage.process
    return {
        "pid": process.pid,
        "user": process.user,
        "command": process.command,
        "mem_used_mib": usage.mem_used_mib,
        "gpu_util_pct": usage.gpu_util_pct,
        "group": process.group_name,
        "own": process.own,
        "cpu_pct": member.cpu_pct,
        "ram_mib": member.ram_mib,
        "started": None if process.started is None else format_iso(process.started),
        "job": state.job.id,
        "type": usage.kind,
        "mem_util_pct": usage.mem_util_pct,
        "enc_util_pct": usage.enc_util_pct,
        "dec_util_pct": usage.dec_util_pct,
    }

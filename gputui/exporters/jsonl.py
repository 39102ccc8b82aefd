"""One JSON document for each sample. `gputui status --json` prints the same."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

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


def sample_document(timeline: Timeline, row: Row) -> dict[str, Any]:
    usages = timeline.processes.at(row.time) or ()
    host = row.readings.get(HOST, {})
    gpus = timeline.system.gpus
    return {
        **_when(timeline, row.time),
        "labels": list(dict.fromkeys(label.name for label in row.labels)),
        "host": {
            "name": timeline.system.host_name,
            "metrics": {metric: host.get(metric) for metric in timeline.metric_ids(HOST)},
        },
        "gpus": [
            {
                **_gpu(timeline, gpu, row, usages),
                "instances": [
                    _gpu(timeline, part, row, usages) | {"instance": part.instance}
                    for part in gpus
                    if part.index == gpu.index and part.instance is not None
                ],
            }
            for gpu in gpus
            if gpu.instance is None
        ],
    }


def _when(timeline: Timeline, time: float) -> dict[str, Any]:
    if timeline.system.dated:
        return {"time": format_iso(time)}
    return {"time": None, "elapsed_s": round(time - timeline.origin, 3)}


def _gpu(timeline: Timeline, gpu: Gpu, row: Row, usages: Sequence[Usage]) -> dict[str, Any]:
    values = row.readings.get(gpu.key, {})
    return {
        "index": gpu.index,
        "name": gpu.name,
        "uuid": gpu.uuid,
        "bus_id": gpu.bus_id,
        "state": str(state_in(row.readings, gpu.key)),
        "metrics": {metric: values.get(metric) for metric in timeline.metric_ids(gpu.key)},
        "estimates": list(gpu.estimates),
        "throttle_reasons": throttle_reasons(values.get("throttle")),
        "processes": [
            {
                "pid": usage.process.pid,
                "user": usage.process.user,
                "command": usage.process.command,
                "mem_used_mib": usage.mem_used_mib,
                "gpu_util_pct": usage.gpu_util_pct,
                "group": usage.process.group_name,
                "own": usage.process.own,
            }
            for usage in usages
            if usage.gpu == gpu.key
        ],
    }

"""The frame that holds Slurm's allocations."""

from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, to_microseconds, without_empty
from gputui.gpd.framing import Kind, Malformed, compact_frame
from gputui.model.allocations import MAX_ALLOCATIONS, Allocation, Allocations
from gputui.model.jobs import Job
from gputui.model.processes import Workload


def encode_allocations(record: Allocations, host: int = 0) -> bytes:
    fields = {"time": to_microseconds(record.time), "allocations": [*map(_fields, record.entries)]}
    return compact_frame(Kind.ALLOCATIONS, fields, host)


def decode_allocations(fields: dict[str, Any]) -> Allocations:
    if len(entries := get.required(fields, "allocations", list)) > MAX_ALLOCATIONS:
        raise Malformed("too many allocations")
    return Allocations(get.moment(fields, "time"), tuple(map(_allocation, entries)))


def _fields(allocation: Allocation) -> dict[str, Any]:
    job, gpus, ended_as = allocation
    kept = "id", "user", "name", "cores_allowed", "ram_allowed_mib"
    started = optional_microseconds(job.started)
    more = {"started": started, "gpus": [*gpus], "ended_as": ended_as}
    return without_empty({name: getattr(job, name) for name in kept} | more)


def _allocation(fields: Any) -> Allocation:
    job = Job(
        id=(id_ := get.required(fields, "id", str)),
        user=get.optional(fields, "user", str),
        name=get.optional(fields, "name", str),
        workload=Workload("slurm", id_),
        started=get.optional_moment(fields, "started"),
        cores_allowed=get.optional(fields, "cores_allowed", float),
        ram_allowed_mib=get.optional(fields, "ram_allowed_mib", int),
    )
    gpus = tuple(sorted(get.text_set(fields, "gpus")))
    return Allocation(job, gpus, get.optional(fields, "ended_as", str))

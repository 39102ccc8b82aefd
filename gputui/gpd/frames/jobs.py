"""The frame that holds the processes of jobs, each snapshot as its changes from the one before."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, to_milliseconds, without_empty
from gputui.gpd.frames.processes import decode_process, decode_workload, process_fields
from gputui.gpd.frames.samples import MAX_SPAN_S
from gputui.gpd.framing import (
    MAX_FRAME_BYTES,
    Kind,
    Malformed,
    OverLimit,
    deflate,
    frame,
    inflate,
    pack,
    unpack,
    unpack_around,
    unpack_item,
)
from gputui.model.jobs import MAX_JOB_PROCESSES, Activity, Job, JobPage, JobSnapshot
from gputui.model.processes import Process

MAX_PAGE_SNAPSHOTS = 64
_CHAINED_PAGES = 30
_FULL_PAGE_PROCESSES = 1024
_COUNTS, _STATES = {int, type(None)}, {str, type(None)}
_make = partial(tuple.__new__, Activity)
"""Half the cost of calling the class."""


class JobPacker:
    """A page of one snapshot, as when each is flushed, mostly builds on the page before."""

    def __init__(self, host: int = 0) -> None:
        self._host = host
        self._held: list[JobSnapshot] = []
        self._described: set[int] = set()
        self._written: JobSnapshot | None = None
        self._chained = 0

    def add(self, snapshot: JobSnapshot) -> bytes:
        is_full = self._held and (
            len(self._held) == MAX_PAGE_SNAPSHOTS
            or len(self._described) >= _FULL_PAGE_PROCESSES
            or not 0 <= snapshot.time - self._held[0].time <= MAX_SPAN_S
        )
        page = self.flush() if is_full else b""
        self._held.append(snapshot)
        self._described.update(hash(it.process) for it in snapshot.activities)
        return page

    def flush(self) -> bytes:
        held, self._held, self._described = self._held, [], set()
        if not held:
            return b""
        last, self._written = self._written, held[-1]
        start = to_milliseconds(held[0].time)
        may_follow = len(held) == 1 and self._chained < _CHAINED_PAGES
        base = last if last and may_follow and to_milliseconds(last.time) < start else None
        self._chained = self._chained + 1 if base else 0
        running = {frozenset(it.job.id for it in shot.activities) for shot in (last, *held) if shot}
        fields = {
            "start": 1000 * start,
            "follows": base and 1000 * to_milliseconds(base.time),
            "turnover": last is None or len(running) > 1,
            "body": deflate(pack(_body(held, base.activities if base else ()))),
        }
        return frame(Kind.JOBS, without_empty(fields), host=self._host)


def _body(snapshots: Sequence[JobSnapshot], before: Sequence[Activity]) -> dict[str, Any]:
    processes: dict[Process, int] = {}
    jobs: dict[Job, int] = {}
    commands: dict[str, int] = {}

    def row(new: Activity, old: Activity | None) -> list[Any]:
        figures = [new.process.pid, *new[3:]]
        if old and old[:3] == new[:3]:
            return figures
        process = processes.setdefault(new.process, len(processes))
        return [*figures, process, jobs.setdefault(new.job, len(jobs)), new.role]

    def sharing_command(fields: dict[str, Any]) -> dict[str, Any]:
        if "command" in fields:
            fields["command"] = commands.setdefault(fields["command"], len(commands))
        return fields

    lists, start = [], to_milliseconds(snapshots[0].time)
    for time, activities in snapshots:
        left = {it.process.pid: it for it in before}
        pairs = [(it, left.pop(it.process.pid, None)) for it in activities]
        rows = [row(new, old) for new, old in pairs if new is not old and new != old]
        lists.append([to_milliseconds(time) - start, rows, [*left]])
        before = activities
    tables = {
        "processes": [sharing_command(process_fields(it)) for it in processes],
        "jobs": [sharing_command(_job_fields(it)) for it in jobs],
        "commands": [*commands],
    }
    return {"lists": lists} | {name: table for name, table in tables.items() if table}


def _job_fields(job: Job) -> dict[str, Any]:
    started = optional_microseconds(job.started)
    workload = job.workload and str(job.workload)
    return without_empty({**vars(job), "started": started, "workload": workload})


def _job(fields: Any) -> Job:
    return Job(
        id=get.required(fields, "id", str),
        user=get.optional(fields, "user", str),
        name=get.optional(fields, "name", str),
        command=get.optional(fields, "command", str),
        workload=decode_workload(get.optional(fields, "workload", str)),
        pid=get.optional(fields, "pid", int),
        started=get.optional_moment(fields, "started"),
        folder=get.optional(fields, "folder", str),
        cores_allowed=get.optional(fields, "cores_allowed", float),
        ram_allowed_mib=get.optional(fields, "ram_allowed_mib", int),
        own=get.flag(fields, "own"),
    )


def decode_job_page(
    fields: dict[str, Any], on_damage: Callable[[], None], limit: int = MAX_FRAME_BYTES
) -> JobPage:
    start = get.microseconds(fields, "start")
    follows = get.optional_moment(fields, "follows")
    body = get.required(fields, "body", bytes)

    def load(before: tuple[Activity, ...]) -> Sequence[JobSnapshot]:
        try:
            return _snapshots(start, unpack(inflate(body, limit)), before)
        except (Malformed, OverLimit):
            on_damage()
            return ()

    def opening() -> Sequence[JobSnapshot]:
        try:
            tables, lists = unpack_around(inflate(body, limit), "lists")
            first = [unpack_item(packed) for _, packed in lists[:2]]
            return _snapshots(start, tables | {"lists": first}, ())
        except (Malformed, OverLimit):
            return ()

    turnover = get.flag(fields, "turnover")
    return JobPage(start / 1e6, load, follows, turnover, opening if follows is None else None)


def _snapshots(start: int, body: dict[str, Any], before: Sequence[Activity]) -> list[JobSnapshot]:
    def table(name: str) -> list[Any]:
        return get.optional(body, name, list) or []

    commands = dict(enumerate(table("commands")))

    def with_command(fields: Any) -> Any:
        place = get.optional(fields, "command", int)
        return fields if place is None else {**fields, "command": commands.get(place)}

    processes = dict(enumerate(decode_process(with_command(it)) for it in table("processes")))
    jobs = dict(enumerate(_job(with_command(it)) for it in table("jobs")))
    current = {it.process.pid: it for it in before}
    if len(lists := table("lists")) > MAX_PAGE_SNAPSHOTS:
        raise Malformed("too many snapshots")
    snapshots, latest_ms = [], 0
    try:
        for after_ms, rows, gone, *_ in lists:
            for pid in gone:
                del current[pid]
            for row in rows:
                if len(row) == 6:
                    pid, state, threads, cpu, ram, inherited = row
                    process, job, role, _, _, _, _, _ = current[pid]
                else:
                    pid, state, threads, cpu, ram, inherited, process, job, role = row[:9]
                    process, job = processes[process], jobs[job]
                    if process.pid != pid or type(role) is not str:
                        raise Malformed("a bad row of a job")
                current[pid] = _make((process, job, role, state, threads, cpu, ram, inherited))
            if not latest_ms <= after_ms < 2**31 or len(current) > MAX_JOB_PROCESSES:
                raise Malformed("a bad snapshot of jobs")
            latest_ms = after_ms
            activities = tuple(map(current.__getitem__, sorted(current)))
            snapshots.append(JobSnapshot((start + after_ms * 1000) / 1e6, activities))
        _check_figures([row for entry in lists for row in entry[1]])
    except (LookupError, TypeError, ValueError) as error:
        raise Malformed("a bad row of a job") from error
    return snapshots


def _check_figures(rows: list[Any]) -> None:
    """By column, which is several times quicker."""
    for column, allowed in enumerate((_STATES, _COUNTS, _COUNTS, _COUNTS, _COUNTS), 1):
        if not allowed.issuperset(map(type, map(itemgetter(column), rows))):
            raise Malformed("a bad row of a job")

"""Pages get passed around, so they name other people's programs, and tell no more of them."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

from gputui.model.allocations import AllocationLog, Allocations
from gputui.model.annotations import Event
from gputui.model.exits import Uncaught
from gputui.model.jobs import Job
from gputui.model.processes import Process
from gputui.model.stacks import Frame, StackRecord, StackSample, installed_path
from gputui.model.timeline import Timeline
from gputui.native.processes import own_user_name
from gputui.sources.secrets import program_name


@dataclass(frozen=True)
class _ShownByName(Process):
    hidden_command: str | None = field(default=None, repr=False)

    @property
    def whole_command(self) -> str | None:
        return self.hidden_command


def for_page(timeline: Timeline, *, keeps_own: bool = True) -> Timeline:
    """Other people's programs by name. Without `keeps_own`, everyone's."""
    user = own_user_name() if keeps_own else None

    def shown(process: Process) -> Process:
        # The wrapped command may be that of whoever sent the file, so `own` does not count.
        if user and process.user == user:
            return process
        name = program_name(process.command or "") or None
        return replace(
            _ShownByName(**vars(process)), command=name, hidden_command=process.whole_command
        )

    def shown_job(job: Job) -> Job:
        if user and job.user == user:
            return job
        name = program_name(job.command or "") or None
        return replace(job, name=name, command=name, folder=None)

    owned: set[tuple[int, float | None]] = set()

    def shown_stacks(record: StackRecord) -> StackRecord:
        if not isinstance(record, StackSample) or (record.pid, record.started) in owned:
            return record
        if user and _user_of(timeline, record) == user:
            owned.add((record.pid, record.started))
            return record
        threads = (it._replace(frames=without_source(it.frames)) for it in record.threads)
        return record._replace(threads=tuple(threads))

    def shown_event(event: Event) -> Event:
        if not (event.exit and (raised := event.exit.exception)):
            return event
        if user and event.exit.user == user:
            return event
        bare = Uncaught(raised.type, rank=raised.rank, out_of=raised.out_of)
        return replace(event, exit=replace(event.exit, exception=bare))

    without_source = cache(_without_source)
    view = copy(timeline)  # It shares the columns that are decoded already.
    view.processes = timeline.processes.rewritten(shown)
    view.jobs = timeline.jobs.rewritten(lambda snapshot: snapshot.rewritten(shown, shown_job))
    view.allocations = AllocationLog(
        Allocations(time, tuple(it._replace(job=shown_job(it.job)) for it in entries))
        for time, entries in timeline.allocations.records
    )
    view.stacks = timeline.stacks.rewritten(shown_stacks)
    view.events = list(map(shown_event, timeline.events))
    return view


def _user_of(timeline: Timeline, sample: StackSample) -> str | None:
    listed = [it.process for it in timeline.activities_at(sample.time)]
    listed += (it.process for it in timeline.processes.at(sample.time) or ())
    return next((it.user for it in listed if it.pid == sample.pid), None)


def _without_source(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Of a file's folders only those of a library stay, by which the analysis knows it."""
    return tuple(
        it._replace(file=installed_path(it.file) or PureWindowsPath(it.file).name, source=None)
        for it in frames
    )


def without_arguments(document: Any) -> Any:
    """A JSON document with each `command` cut to its program."""
    if isinstance(document, list):
        return list(map(without_arguments, document))
    if not isinstance(document, dict):
        return document
    return {
        key: program_name(value) if key == "command" and value else without_arguments(value)
        for key, value in document.items()
    }

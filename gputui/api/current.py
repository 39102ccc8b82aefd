"""`gputui.status`"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import click

from gputui.analysis.jobs import JobState, jobs_at
from gputui.api.reporting import typed
from gputui.control.protocol import Options, wants_gpm
from gputui.live.feed import Feed
from gputui.live.recording import sample_once
from gputui.model.timeline import Timeline
from gputui.reports import status as reported
from gputui.reports.status_table import status_table
from gputui.units import local_time


@dataclass(frozen=True)
class GpuStatus:
    index: int
    name: str
    uuid: str | None
    state: str
    free: bool
    verdict: str | None
    metrics: dict[str, float | None]
    """By id. None is missing."""


@dataclass(frozen=True)
class JobStatus:
    id: str
    user: str | None
    name: str | None
    command: str | None
    gpus: list[int]
    pids: list[int]
    started: datetime | None
    gpu_util_pct: float | None
    mem_used_mib: float | None
    cpu_pct: float | None
    ram_mib: float | None


@dataclass(frozen=True)
class Status:
    time: datetime
    host: str | None
    metrics: dict[str, float | None]
    """The host's."""
    gpus: list[GpuStatus]
    jobs: list[JobStatus]
    problem: str | None
    """Why there is no GPU."""
    _document: dict[str, Any] = field(repr=False, compare=False)
    _table: str = field(repr=False, compare=False)

    @property
    def free(self) -> list[int]:
        """The indices of the GPUs that nobody uses. Unlike `gputui free`, it reserves none."""
        return [gpu.index for gpu in self.gpus if gpu.free]

    def to_dict(self) -> dict[str, Any]:
        """That of `gputui status --json`."""
        return self._document

    def __str__(self) -> str:
        return self._table

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self._table)


def status(*, gpus: Sequence[int] | None = None) -> Status:
    """This machine's readings, jobs and free GPUs. It measures for a second.

    Raises `GputuiError` if the driver is broken, or one of `gpus` does not exist.
    """
    with closing(Feed(Options(gpus=None if gpus is None else list(gpus), gpm=wants_gpm()))) as feed:
        timeline = sample_once(feed).timeline
    last = reported.Status(timeline)
    document, now = last.document(), timeline.span.end
    return Status(
        local_time(now),
        timeline.system.host_name,
        document["host"]["metrics"],
        [typed(GpuStatus, it) for it in document["gpus"]],
        [_job(timeline, it) for it in jobs_at(timeline, now) or ()],
        timeline.system.gpu_problem,
        document,
        click.unstyle("\n".join(status_table(last, None))),
    )


def _job(timeline: Timeline, state: JobState) -> JobStatus:
    job, loads = state.job, ("gpu_util_pct", "mem_used_mib", "cpu_pct", "ram_mib")
    return JobStatus(
        job.id,
        job.user,
        job.name,
        job.command,
        sorted({gpu.index for gpu in timeline.system.gpus if gpu.key in state.gpus}),
        [it.process.pid for it in state.members],
        local_time(job.started) if job.started else None,
        *(getattr(state, name) for name in loads),
    )

"""Finds a job of the past by its id."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gputui.analysis.jobs import jobs_within
from gputui.errors import GputuiError
from gputui.history.series import Series, Summary
from gputui.model.allocations import lifetime
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline
from gputui.text import some_of

_LONGEST_PAUSE_S = 86400.0
"""A Slurm job or a container may be off the GPUs for this long, and be the same."""


def _sightings(timeline: Timeline, span: Span) -> list[list[Any]]:
    """Each is an id, what tells it from others of that id, GPUs, and from when until when."""
    records = list(timeline.allocations.between(*span, timeline.interval))
    ends = [*(it.time for it in records[1:]), span.end]
    allocated: list[list[Any]] = [
        [it.job.id, None, it.gpus, time, min(end, time + lifetime(timeline.interval))]
        for (time, entries), end in zip(records, ends, strict=False)
        for it in entries
        if it.job.id and it.gpus
    ]
    return allocated + [
        [it.job.id, None if it.job.workload else it.job.started, it.gpus, it.first_seen, it.ended]
        for it in jobs_within(timeline, span, exact=True, steps=1)
    ]


JOBS = Summary("jobs-1", _sightings)


class FoundJob(NamedTuple):
    id: str
    span: Span
    gpus: dict[str, set[str]]
    """Their keys, by host."""

    def keep_its_gpus(self, recording: Recording) -> None:
        """With a MIG instance's card, and a card's instances."""
        for host, timeline in recording.hosts.items():
            system, keys = timeline.system, self.gpus.get(host, ())
            if indices := {gpu.index for gpu in system.gpus if gpu.key in keys}:
                kept = tuple(gpu for gpu in system.gpus if gpu.index in indices)
                timeline.system = replace(system, gpus=kept)


def find_job(series: Series, id_: str, hosts: Sequence[str] = ()) -> FoundJob:
    """The latest that had it, since a PID comes round again."""
    found: dict[float | None, FoundJob] = {}
    last_seen: dict[str, float] = {}
    latest, earliest = None, -math.inf
    for host, piece, sightings in series.summaries(JOBS, hosts=hosts, newest_first=True):
        if series.is_long and piece.end < earliest:
            break
        for own_id, started, keys, first_seen, ended in sightings:
            span = Span(first_seen, ended or piece.end)
            last_seen[own_id] = max(span.end, last_seen.get(own_id, 0))
            if own_id == id_:
                _, known, gpus = found.get(started) or FoundJob(id_, span, {})
                gpus.setdefault(host, set()).update(keys)
                span = Span(min(span.start, known.start), max(span.end, known.end))
                found[started] = FoundJob(id_, span, gpus)
        if found:
            started, latest = max(found.items(), key=lambda it: it[1].span[::-1])
            earliest = min(
                latest.span.start, max(started or 0, latest.span.start - _LONGEST_PAUSE_S)
            )
    if not latest:
        others = sorted(last_seen, key=lambda it: (-last_seen[it], it))
        known_ids = f"the latest are {some_of(others)}" if others else "it has none"
        raise GputuiError(f"there is no job {id_[:40]!r} in {series.outline.name}; {known_ids}")
    return latest

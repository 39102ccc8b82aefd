"""What a job's own `gputui.log` says of whether it still advances."""

from collections import Counter

import numpy as np

from gputui.analysis.jobs import JobState, jobs_at
from gputui.analysis.logged import Progress, progress_within
from gputui.model.timeline import Span, Timeline

_FEWEST_POINTS = 10
"""Fewer say nothing of its rhythm."""
_PAUSE_RATIO = 4.0
_SILENT_FROM_S = 30.0


def progress_of(timeline: Timeline, job: JobState, moment: float) -> Progress | None:
    """A series does not say whose it is: it is the wrapped command's, or the only job's."""
    if not timeline.sparse:
        return None
    start = job.job.started or job.first_seen or timeline.span.start
    found = progress_within(timeline, Span(start, moment))
    if found and not job.job.own:
        others = (it for it in jobs_at(timeline, found.last) or () if it.job.id != job.job.id)
        if any(it.gpus and not it.only_draws for it in others):
            return None
    return found


def has_succeeded(timeline: Timeline, job: JobState, after: float) -> bool:
    exits = (it.exit for it in timeline.events if it.exit and it.time > after)
    return any(
        it.status == 0 and (it.job == job.job.id or (it.own and job.job.own)) for it in exits
    )


def has_stopped(timeline: Timeline, job: JobState, progress: Progress, moment: float) -> bool:
    """It has been silent for far longer than ever before, and nothing explains that."""
    silent = moment - progress.last
    if len(progress.times) < _FEWEST_POINTS or silent < _SILENT_FROM_S:
        return False
    if silent < _PAUSE_RATIO * np.diff(progress.times).max():
        return False
    if progress_within(timeline, Span(moment, job.ended or timeline.span.end)):
        return False
    if has_succeeded(timeline, job, progress.last):
        return False
    # It may have gone on to evaluate or save. A label of every step tells of no such thing.
    repeats = Counter(label.name for label in timeline.labels.values())
    return not any(
        repeats[label.name] < _FEWEST_POINTS
        and any(progress.last - 0.002 < edge <= moment for edge in (label.start, label.end or 0))
        for label in timeline.labels.values()
    )

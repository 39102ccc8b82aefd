"""Works out a range before the parts that it needs are opened."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from gputui.analysis.ranges import Moment, labelled, merged, parse_moment
from gputui.errors import GputuiError
from gputui.history.jobs import FoundJob, find_job
from gputui.history.series import EVERYTHING, Series
from gputui.model.timeline import Span


class Chosen(NamedTuple):
    spans: list[Span]
    """As asked for, so they may reach beyond the samples."""
    hosts: Sequence[str]
    start: str | None = None
    """With `end`, the same range for `select`, unless it is a label's."""
    end: str | None = None
    job: FoundJob | None = None

    @classmethod
    def of_last(cls, series: Series, hosts: Sequence[str], seconds: float) -> "Chosen":
        """Of the history, up to now. Of files, up to their end."""
        start = (time.time() if series.history else series.outline.choose(hosts).span.end) - seconds
        return cls([Span(start, math.inf)], hosts, Moment.at(start))

    @classmethod
    def of_job(cls, series: Series, hosts: Sequence[str], id_: str) -> "Chosen":
        known = series.outline.choose(hosts).hosts
        job = find_job(series, id_, hosts)
        start, end = map(Moment.at, job.span)
        return cls([job.span], [it for it in known if it in job.gpus], start, end, job)

    @classmethod
    def of_typed(
        cls,
        series: Series,
        hosts: Sequence[str],
        start: str | None,
        end: str | None,
        label: str | None,
    ) -> "Chosen":
        """In the history, a clock time is its latest, and the range ends at the next of its end."""
        if label is not None:
            if (start, end) != (None, None):
                raise GputuiError("give either --label or --from and --to, not both")
            timeline = series.read([], all_labels=True).choose(hosts).common_timeline()
            return cls(merged(labelled(timeline, label), within=0), hosts)
        if (start, end) == (None, None):
            return cls([EVERYTHING], hosts)
        timeline = series.outline.choose(hosts).common_timeline()
        first, last = EVERYTHING
        now = time.time() if series.history else None
        if start is not None:
            start = Moment.at(first := parse_moment(start, timeline, until=now), start)
        if end is not None:
            since = first if now and start is not None else None
            end = Moment.at(last := parse_moment(end, timeline, until=now, since=since), end)
        if first > last:
            raise GputuiError(f"--from {start} is later than --to {end}")
        return cls([Span(first, last)], hosts, start, end)

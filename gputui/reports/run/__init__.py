"""A recording, with the range and the GPUs that a report is about."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.ranges import merged, shared_parts
from gputui.analysis.sizing import Sizing, job_limits, other_jobs_gpus, process_snapshots
from gputui.model.annotations import Event
from gputui.model.system import main_gpus
from gputui.model.timeline import Span, Timeline
from gputui.reports.run.faults import events_of
from gputui.reports.run.period import Period
from gputui.units import format_iso


class Run:
    def __init__(
        self,
        name: str,
        timeline: Timeline,
        spans: Sequence[Span] | None = None,
        indices: Collection[int] | None = None,
        label: str | None = None,
    ) -> None:
        """`label` is the name that the spans were chosen by."""
        timeline.system.require_gpus(indices or ())
        self.name, self.timeline, self.label = name, timeline, label
        self.gpus = [gpu for gpu in timeline.system.gpus if not indices or gpu.index in indices]
        spans = spans or [timeline.span]
        apart = self._merged(spans)
        self._snapshots = process_snapshots(timeline, apart)
        self.others = set() if indices else other_jobs_gpus(timeline, self._snapshots)
        """The indices of the GPUs that ran other jobs, beside a wrapped command."""
        self.whole = Period(timeline, apart, self.gpus, others=self.others)
        keys = [gpu.key for gpu in self.gpus] if indices else None
        self.traced = KernelRange(timeline, spans, keys)

    @property
    def kernels(self) -> KernelRange | None:
        return self.traced if self.timeline.kernels else None

    @property
    def is_excerpt(self) -> bool:
        return self.whole.duration < self.timeline.span.duration - self.timeline.interval / 2

    @property
    def start(self) -> str | None:
        """Other profilers' clocks may count from any moment."""
        is_dated = self.timeline.has_times and self.timeline.system.dated
        return format_iso(self.whole.span.start) if is_dated else None

    @property
    def duration_s(self) -> float | None:
        """None for a file that has only totals or counters."""
        timeline = self.timeline
        return round(self.whole.duration, timeline.label_decimals) if timeline.has_times else None

    def elapsed(self, moment: float) -> float:
        return round(moment - self.timeline.origin, self.timeline.label_decimals)

    def period(self, spans: Sequence[Span]) -> Period:
        """What the spans have in common with the range. Nested spans count once."""
        shared = [part for span in self._merged(spans) for part in self._shared_with_range(span)]
        return Period(self.timeline, shared, self.gpus, self.whole, self.others)

    @cached_property
    def labels(self) -> list[tuple[str, Span]]:
        """In order, and cut to the range."""
        found = []
        for label in self.timeline.labels_within(self.whole.span):
            if parts := self._shared_with_range(self.timeline.label_span(label)):
                found.append((label.name, Span(parts[0].start, parts[-1].end)))
        return found

    @cached_property
    def ranges_by_name(self) -> dict[str, list[Span]]:
        """The labels that are no instants."""
        found: dict[str, list[Span]] = {}
        for name, span in self.labels:
            if span.duration:
                found.setdefault(name, []).append(span)
        return found

    @cached_property
    def events(self) -> list[Event]:
        return events_of(self.timeline, self.whole.spans, self.gpus)

    @cached_property
    def sizing(self) -> Sizing:
        whole = self.whole
        gpus = main_gpus([one.gpu for one in whole.summed])
        phases = [(one.gpu, one.phases) for one in whole.summed if one.gpu in gpus]
        limits = job_limits(self.timeline, gpus, self._snapshots)
        return Sizing(self.timeline, phases, whole.rows, whole.weights, whole.diagnosis, limits)

    def _merged(self, spans: Sequence[Span]) -> list[Span]:
        return merged(spans) if len(self.timeline) else merged(spans, within=0)

    def _shared_with_range(self, span: Span) -> list[Span]:
        parts, least = shared_parts(self.whole.spans, span), 0.002 if len(self.timeline) else 2e-6
        # The label before or after the range touches it, give or take the rounding of times.
        return [part for part in parts if part == span or part.duration > least]


def longest_names(ranges: Mapping[str, Sequence[Span]], most: int) -> list[str]:
    """Those whose ranges add up to the most time, in the order that they came in."""
    by_time = sorted(ranges, key=lambda name: -sum(span.duration for span in ranges[name]))
    kept = set(by_time[:most])
    return [name for name in ranges if name in kept]

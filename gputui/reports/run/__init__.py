"""A recording, with the range and the GPUs that a report is about."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from gputui.analysis.desktops import Density, density, is_desktop
from gputui.analysis.endings import Ending, endings_within, with_signs
from gputui.analysis.jobs import JobState
from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.ranges import merged, shared_parts
from gputui.analysis.sizing import Sizing, foreign_gpus, job_limits, process_snapshots
from gputui.model.annotations import Event
from gputui.model.system import main_gpus
from gputui.model.timeline import Span, Timeline
from gputui.reports.run.causes import leading_cause
from gputui.reports.run.faults import clock_text, events_of
from gputui.reports.run.period import Period
from gputui.units import format_iso

_MOST_EXAMINED = 20


class Run:
    def __init__(
        self,
        name: str,
        timeline: Timeline,
        spans: Sequence[Span] | None = None,
        indices: Collection[int] | None = None,
        label: str | None = None,
        job: str | None = None,
        among_hosts_as: str = "",
    ) -> None:
        """`label` and `job` are the name or the id that the spans were chosen by."""
        timeline.system.require_gpus(indices or ())
        self.name, self.timeline, self.label = name, timeline, label
        self.job, self.host = job, among_hosts_as or timeline.system.host_name or ""
        self._origin, self._decimals = timeline.origin, timeline.label_decimals
        self.sizes_desktops = False
        """Whether to do so even if it does not look like one."""
        self.parts: list[Run] = [self]
        """One for each host."""
        self.gpus = [gpu for gpu in timeline.system.gpus if not indices or gpu.index in indices]
        spans = spans or [timeline.span]
        apart = self._merged(spans)
        self._snapshots = process_snapshots(timeline, apart)
        self.others = set() if indices else foreign_gpus(timeline, self._snapshots)
        """The indices of the GPUs that are not a wrapped command's."""
        self.whole = Period(timeline, apart, self.gpus, others=self.others, host=among_hosts_as)
        self.whole.job = job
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
        return self.iso(self.whole.span.start) if self.timeline.has_times else None

    @property
    def duration_s(self) -> float | None:
        """None for a file that has only totals or counters."""
        timeline = self.timeline
        return round(self.whole.duration, timeline.label_decimals) if timeline.has_times else None

    def elapsed(self, moment: float) -> float:
        return round(moment - self._origin, self._decimals)

    def iso(self, moment: float) -> str | None:
        return format_iso(moment) if self.timeline.system.dated else None

    def clock(self, moment: float) -> str:
        return clock_text(self.timeline, moment)

    def within_range(self, spans: Sequence[Span]) -> list[Span]:
        """What the spans have in common with it. Nested spans count once."""
        return [part for span in self._merged(spans) for part in self._shared_with_range(span)]

    def period(self, spans: Sequence[Span]) -> Period:
        shared = self.within_range(spans)
        return Period(self.timeline, shared, self.gpus, self.whole, self.others, self.whole.host)

    @property
    def jobs(self) -> list[JobState]:
        return self.whole.jobs

    @cached_property
    def endings(self) -> list[Ending]:
        """Without their signs."""
        return endings_within(self.timeline, self.whole.span, self.jobs, signs=False)

    def is_about(self, ending: Ending) -> bool:
        """Whether it is of the job that was asked for, or else of the wrapped command."""
        return bool(ending.job and ending.job.job.id == self.job) if self.job else ending.is_own

    @property
    def has_subject(self) -> bool:
        """Whether it is about one job or a wrapped command, whose neighbours' ends do not count."""
        is_wrapping = any(it.job.own for it in self.jobs) or any(it.is_own for it in self.endings)
        return bool(self.job) or is_wrapping

    @cached_property
    def leading_endings(self) -> list[Ending]:
        """Its subject's or, if it has none, those that failed or that may have."""
        if self.has_subject:
            chosen = list(filter(self.is_about, self.endings))
            # A wrapped command's word stands for all the jobs that it ran.
            told = [it for it in chosen if it.exit] or chosen[-1:]
            subjects = [with_signs(self.timeline, it) for it in told[-_MOST_EXAMINED:]]
            return [it for it in subjects if it.exit or it.signs or self.job]
        failed = [it for it in self.endings if it.has_failed]
        unknown = [it for it in self.endings if it.outcome in ("ended", "stopped")]
        latest = *failed[-_MOST_EXAMINED:], *unknown[-_MOST_EXAMINED:]
        examined = (with_signs(self.timeline, it) for it in latest)
        return [it for it in examined if it.may_have_failed]

    @property
    def ran_out_of_memory(self) -> bool:
        """Or may have. Then the usual advice, such as a bigger batch, is beside the point."""
        endings = self._subject_endings
        return any(it.outcome.startswith("out-of") or it.has_sign("memory-full") for it in endings)

    @property
    def was_cut_off(self) -> bool:
        """Whether its subject did not finish or, by what went before its end, may not have."""
        return any(it.may_have_failed or it.outcome == "stopped" for it in self._subject_endings)

    @property
    def _subject_endings(self) -> list[Ending]:
        return [it for part in self.parts for it in part.leading_endings if part.is_about(it)]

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
        has_hung = any(it.has_sign("hang") for it in self._subject_endings)
        typical = whole.typical
        # The verdict would be that of the hang, or of the start-up.
        is_misleading = has_hung or (typical and typical.waits_only_around_work)
        return Sizing(
            *(self.timeline, phases, whole.rows, whole.weights),
            None if is_misleading else whole.diagnosis,
            limits,
            has_hung=has_hung,
            cause=leading_cause(typical.period, typical.gpu) if typical else None,
        )

    @cached_property
    def desktops(self) -> Density | None:
        """Of the GPU that runs a desktop, or of the busiest."""
        timeline, whole = self.timeline, self.whole
        if len(self.parts) > 1 or not len(timeline):
            return None
        drawing = [one for one in whole.summed if is_desktop(timeline, one.gpu, self._snapshots)]
        among = drawing or whole.summed * self.sizes_desktops
        one = max(among, key=lambda one: one.mean("gpu_util_pct") or 0, default=None)
        return density(timeline, one.gpu, whole.rows, whole.weights) if one else None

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

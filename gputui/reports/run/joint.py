"""Several hosts as one run. Each host stays a run of its own, among its `parts`."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from gputui.analysis.causes import Explanation
from gputui.analysis.ranges import shared_parts
from gputui.model.annotations import Event
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline
from gputui.reports.run import Run
from gputui.reports.run.faults import Fault, worst_first
from gputui.reports.run.period import Period


def run_of(
    name: str,
    recording: Recording,
    spans: Sequence[Span] | None = None,
    indices: Collection[int] | None = None,
    label: str | None = None,
    job: str | None = None,
) -> Run:
    """Of the hosts that are chosen."""
    if len(recording.hosts) == 1:
        return Run(name, recording.timeline, spans, indices, label, job)
    recording.keep_gpus(indices)
    return JointRun(name, recording.hosts, recording.common_timeline(), spans, indices, label, job)


class JointPeriod(Period):
    """Of several hosts. What reads samples is asked of its `parts`, or of its GPUs."""

    def __init__(self, common: Timeline, spans: Sequence[Span], parts: Sequence[Period]) -> None:
        super().__init__(common, spans, ())
        self._parts = parts
        self.gpus = [one for part in parts for one in part.gpus]
        self.whole_gpus = [one for part in parts for one in part.whole_gpus]
        self.summed = [one for part in parts for one in part.summed]
        self.own = [one for part in parts for one in part.own]
        self._main = [one for part in parts for one in part._main]

    @property
    def parts(self) -> Sequence[Period]:
        return self._parts

    @cached_property
    def faults(self) -> list[Fault]:
        return worst_first(fault for part in self.parts for fault in part.faults)

    @cached_property
    def explanations(self) -> list[Explanation]:
        return [it for part in self.parts for it in part.explanations]

    @cached_property
    def early_end(self) -> str | None:
        return next((f"on {it.host}, {it.early_end}" for it in self.parts if it.early_end), None)


class JointRun(Run):
    """Its `timeline` has only the labels, and the times at which any host was sampled."""

    def __init__(
        self,
        name: str,
        hosts: Mapping[str, Timeline],
        common: Timeline,
        spans: Sequence[Span] | None,
        indices: Collection[int] | None,
        label: str | None,
        job: str | None,
    ) -> None:
        super().__init__(name, common, spans, label=label, job=job)
        self.parts = []
        for host, timeline in hosts.items():
            chosen = [gpu.index for gpu in timeline.system.gpus] if indices else None
            own = _while_recorded(timeline, self.whole.spans)
            self.parts.append(Run(name, timeline, own, chosen, label, job, host))
        self.host = ""
        self.gpus = [gpu for part in self.parts for gpu in part.gpus]
        self.others = {index for part in self.parts for index in part.others}
        self.whole = JointPeriod(common, self.whole.spans, [part.whole for part in self.parts])

    def period(self, spans: Sequence[Span]) -> Period:
        shared = self.within_range(spans)
        parts = [part.period(shared) for part in self.parts if part.within_range(shared)]
        return JointPeriod(self.timeline, shared, parts)

    @cached_property
    def labels(self) -> list[tuple[str, Span]]:
        """Where each host has a file of its own, each has marked the same step."""
        found: list[tuple[str, Span]] = []
        places: dict[str, int] = {}
        for name, span in super().labels:
            _, last = found[places[name]] if name in places else (name, None)
            if last and span.duration and sum(span) / 2 <= last.end:
                found[places[name]] = name, Span(last.start, max(last.end, span.end))
            else:
                places[name] = len(found)
                found.append((name, span))
        return found

    @cached_property
    def events(self) -> list[Event]:
        return sorted((it for part in self.parts for it in part.events), key=lambda it: it.time)


def _while_recorded(timeline: Timeline, spans: Sequence[Span]) -> Sequence[Span]:
    """A host's own recorder starts and stops a little apart from the others', which is no gap."""
    return spans if timeline.system.remote else shared_parts(spans, timeline.span) or spans

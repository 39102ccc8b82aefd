"""Each GPU's phases over the whole timeline, found once and then kept up as samples come."""

import threading
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from gputui.analysis.diagnosis import Diagnosis, Verdict, current_diagnosis
from gputui.analysis.phases import find_phases
from gputui.model.system import Gpu
from gputui.model.timeline import GAP_INTERVALS, Span, Timeline

_AT_ONCE_ROWS = 4000
_TAIL_SAMPLES = 90
_SEARCH_EVERY_S = 2.5


class Stretch(NamedTuple):
    span: Span
    diagnosis: Diagnosis

    @property
    def verdict(self) -> Verdict:
        return self.diagnosis.verdict


class PhaseLog:
    def __init__(self, found: Callable[[], object]) -> None:
        """`found` is called, on another thread, when a long search has given a result."""
        self._found = found
        self._known: dict[str, tuple[float, list[Stretch]]] = {}
        self._search: threading.Thread | None = None
        self._closed = False

    def of(self, timeline: Timeline, gpu: Gpu) -> list[Stretch]:
        if gpu.key not in self._known:
            if len(timeline) > _AT_ONCE_ROWS:
                return []
            self._search_whole(timeline, gpu)
        until, stretches = self._known[gpu.key]
        if (end := timeline.span.end) > until and _extend(stretches, timeline, gpu, until):
            self._known[gpu.key] = end, stretches
            while stretches and stretches[0].span.end < timeline.span.start:
                del stretches[0]
        return stretches

    def at(self, timeline: Timeline, gpu: Gpu, moment: float) -> Stretch | None:
        stretches = self.of(timeline, gpu)
        place = bisect_left(stretches, moment - 0.0005, key=lambda stretch: stretch.span.end)
        found = stretches[place] if place < len(stretches) else None
        return found if found and found.span.start <= moment else None

    def search_long(self, timeline: Timeline) -> None:
        """A long timeline is searched on a thread, in a copy that shares nothing mutable."""
        gpus = [gpu for gpu in timeline.system.gpus if gpu.key not in self._known]
        if gpus and len(timeline) > _AT_ONCE_ROWS and not self.searching:
            arguments = timeline.frozen(), gpus
            self._search = threading.Thread(target=self._search_all, args=arguments, daemon=True)
            self._search.start()

    @property
    def searching(self) -> bool:
        return bool(self._search and self._search.is_alive())

    def close(self) -> None:
        self._closed = True

    def _search_all(self, timeline: Timeline, gpus: list[Gpu]) -> None:
        for gpu in gpus:
            if not self._closed:
                self._search_whole(timeline, gpu)
                self._found()

    def _search_whole(self, timeline: Timeline, gpu: Gpu) -> None:
        self._known[gpu.key] = timeline.span.end, _stretches(timeline, gpu, timeline.span)


def _stretches(timeline: Timeline, gpu: Gpu, span: Span) -> list[Stretch]:
    return [Stretch(it.span, it.diagnosis) for it in find_phases(timeline, gpu, span)]


def _extend(stretches: list[Stretch], timeline: Timeline, gpu: Gpu, until: float) -> bool:
    """False if it is put off. While the verdict holds, the last phase just grows."""
    end, last = timeline.span.end, stretches[-1] if stretches else None
    reach = GAP_INTERVALS * timeline.interval
    now = current_diagnosis(timeline, gpu, len(timeline) - 1)
    if last and now and now.verdict is last.verdict and end - last.span.end <= reach:
        stretches[-1] = Stretch(Span(last.span.start, end), now)
        return True
    if end - until < _SEARCH_EVERY_S:
        return False
    start = max(last.span.start if last else 0, until - _TAIL_SAMPLES * timeline.interval)
    if last and start < last.span.end:
        stretches[-1:] = [last._replace(span=Span(last.span.start, start))] * (
            start > last.span.start
        )
    for stretch in _stretches(timeline, gpu, Span(start, end)):
        last = stretches[-1] if stretches else None
        if last and last.verdict is stretch.verdict and stretch.span.start - last.span.end <= reach:
            stretches[-1] = last._replace(span=Span(last.span.start, stretch.span.end))
        else:
            stretches.append(stretch)
    return True

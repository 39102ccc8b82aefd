"""Each GPU's phases over the whole timeline, found once and then kept up as samples come."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.diagnosis import BRIEFEST_S, Diagnosis, Verdict, current_diagnosis
from gputui.analysis.phases import find_phases
from gputui.model.blocks import Times
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

ALL_TIME = Span(0, math.inf)
_PIECE_ROWS = 2000
"""A longer backlog is searched a piece at a time, so that no key has to wait for it."""
_TAIL_SAMPLES = 90
_JUDGE_EVERY_S, _SEARCH_EVERY_S = 1.9, 2.5
_VERDICTS = list(Verdict)
_CODES = {verdict: code for code, verdict in enumerate(_VERDICTS)}


class LoggedPhase(NamedTuple):
    span: Span
    diagnosis: Diagnosis

    @property
    def verdict(self) -> Verdict:
        return self.diagnosis.verdict


class PhaseTable(NamedTuple):
    """Phases as columns too, since a day's view has thousands for each GPU."""

    phases: list[LoggedPhase]
    starts: Times
    ends: Times
    codes: NDArray[np.uint8]

    @classmethod
    def of(cls, phases: list[LoggedPhase]) -> "PhaseTable":
        starts, ends = (np.array([it.span[end] for it in phases]) for end in (0, 1))
        return cls(phases, starts, ends, np.array([_CODES[it.verdict] for it in phases], np.uint8))

    def touching(self, span: Span) -> "PhaseTable":
        part = slice(
            self.ends.searchsorted(span.start, "right"), self.starts.searchsorted(span.end)
        )
        return PhaseTable(self.phases[part], self.starts[part], self.ends[part], self.codes[part])

    def seconds(self) -> dict[Verdict, float]:
        """In the order in which the verdicts came."""
        totals = np.bincount(self.codes, np.maximum(self.ends - self.starts, BRIEFEST_S)).tolist()
        return {_VERDICTS[code]: totals[code] for code in dict.fromkeys(self.codes.tobytes())}

    def longest(self, verdict: Verdict, within: Span = ALL_TIME) -> LoggedPhase | None:
        """Of those with that verdict, each cut to the span."""
        if not len(places := np.flatnonzero(self.codes == _CODES[verdict])):
            return None
        starts, ends = self.starts[places].clip(*within), self.ends[places].clip(*within)
        at = (ends - starts).argmax()
        return self.phases[int(places[at])]._replace(span=Span(starts.item(at), ends.item(at)))


class PhaseLog:
    def __init__(self) -> None:
        self._phases: dict[str, list[LoggedPhase]] = {}
        self._until: dict[str, float] = {}
        self._newest: dict[str, tuple[float, Diagnosis | None]] = {}
        self._tables: dict[str, tuple[object, PhaseTable]] = {}
        self._reach = ALL_TIME

    def focus(self, view: Span) -> None:
        """Search only around the view, of a timeline that is too long to search whole."""
        start, end = self._reach
        margin = view.duration / 2
        if not start <= view.start <= end < math.inf:
            self._phases, self._until, start, end = {}, {}, view.start - margin, 0
        self._reach = Span(start, max(end, view.end + margin))

    def of(self, timeline: Timeline, gpu: Gpu) -> list[LoggedPhase]:
        phases, until = self._phases.setdefault(gpu.key, []), self._searched(gpu)
        end = min(timeline.span.end, self._reach.end)
        is_behind = end - until > GAP_INTERVALS * timeline.interval
        if end <= until or (is_behind and self._backlog(timeline, gpu) > _PIECE_ROWS):
            return phases
        last = phases[-1] if phases else None
        now = self.newest(timeline, gpu) if end == timeline.span.end else None
        # While the verdict holds, the last phase just grows.
        if last and now and now.verdict is last.verdict and _touch(timeline, last.span.end, end):
            phases[-1], self._until[gpu.key] = LoggedPhase(Span(last.span.start, end), now), end
        elif end - until >= _SEARCH_EVERY_S:
            self._search(timeline, [gpu], end)
        while phases and phases[0].span.end < timeline.span.start:
            del phases[0]
        return phases

    def touching(self, timeline: Timeline, gpu: Gpu, span: Span) -> PhaseTable:
        phases = self.of(timeline, gpu)
        version = self._reach.start, self._searched(gpu), len(phases)
        if gpu.key not in self._tables or self._tables[gpu.key][0] != version:
            self._tables[gpu.key] = version, PhaseTable.of(phases)
        return self._tables[gpu.key][1].touching(span)

    def at(self, timeline: Timeline, gpu: Gpu, moment: float) -> LoggedPhase | None:
        phases = self.of(timeline, gpu)
        place = bisect_left(phases, moment - 0.0005, key=lambda phase: phase.span.end)
        found = phases[place] if place < len(phases) else None
        return found if found and found.span.start <= moment else None

    def newest(self, timeline: Timeline, gpu: Gpu) -> Diagnosis | None:
        end = timeline.span.end
        if gpu.key not in self._newest or not 0 <= end - self._newest[gpu.key][0] < _JUDGE_EVERY_S:
            self._newest[gpu.key] = end, current_diagnosis(timeline, gpu, len(timeline) - 1)
        return self._newest[gpu.key][1]

    def has_judged(self, gpu: Gpu, moment: float) -> bool:
        """Whether `newest` is from the sample of that moment."""
        return gpu.key in self._newest and self._newest[gpu.key][0] == moment

    def at_row(self, timeline: Timeline, gpu: Gpu, row: int) -> Diagnosis | None:
        """Without searching for phases."""
        is_newest = row == len(timeline) - 1
        return self.newest(timeline, gpu) if is_newest else current_diagnosis(timeline, gpu, row)

    def search_backlog(self, timeline: Timeline) -> bool:
        """Search one piece of the backlog. False if there is none."""
        gpus = [gpu for gpu in timeline.system.gpus if self._backlog(timeline, gpu) > _PIECE_ROWS]
        if not gpus:
            return False
        backlog = max(self._backlog(timeline, gpu) for gpu in gpus)
        rows = backlog if backlog < 2 * _PIECE_ROWS else _PIECE_ROWS
        gpus = [gpu for gpu in gpus if self._backlog(timeline, gpu) == backlog]
        self._search(
            timeline, gpus, float(timeline.times[self._stop(timeline) - backlog + rows - 1])
        )
        return True

    def _backlog(self, timeline: Timeline, gpu: Gpu) -> int:
        return self._stop(timeline) - int(timeline.times.searchsorted(self._searched(gpu), "right"))

    def _searched(self, gpu: Gpu) -> float:
        return self._until.get(gpu.key, self._reach.start)

    def _stop(self, timeline: Timeline) -> int:
        if self._reach.end >= timeline.span.end:
            return len(timeline)
        return int(timeline.times.searchsorted(self._reach.end, "right"))

    def _search(self, timeline: Timeline, gpus: list[Gpu], end: float) -> None:
        """From a little way back, since a change shows only after it has lasted."""
        earliest = self._searched(gpus[0]) - _TAIL_SAMPLES * timeline.interval
        rows = timeline.rows(Span(earliest, end))
        source = timeline.excerpt(rows) if rows.stop - rows.start >= _PIECE_ROWS else timeline
        for gpu in gpus:
            phases = self._phases.setdefault(gpu.key, [])
            start = max(earliest, phases[-1].span.start if phases else timeline.span.start)
            if phases and start < phases[-1].span.end:
                cut = phases.pop()
                phases += [cut._replace(span=Span(cut.span.start, start))] * (
                    start > cut.span.start
                )
            for place, phase in enumerate(find_phases(source, gpu, Span(start, end))):
                last = phases[-1] if phases and not place else None
                goes_on = last and last.verdict is phase.verdict
                if last and goes_on and _touch(timeline, last.span.end, phase.span.start):
                    phases[-1] = last._replace(span=Span(last.span.start, phase.span.end))
                else:
                    phases.append(LoggedPhase(phase.span, phase.diagnosis))
            self._until[gpu.key] = end


def _touch(timeline: Timeline, earlier: float, later: float) -> bool:
    return later - earlier <= GAP_INTERVALS * timeline.interval

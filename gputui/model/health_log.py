"""One host's health counters over time."""

from collections.abc import Iterator
from itertools import pairwise

from gputui.model.annotations import UNHEALTHY, Event
from gputui.model.blocks import HALF_TICK, SparseSeries
from gputui.model.health import COUNTERS, ailments
from gputui.model.samples import Points


class HealthLog:
    def __init__(self) -> None:
        self._series: dict[str, dict[str, SparseSeries]] = {}

    def add(self, points: Points) -> None:
        if not len(points.times):
            return
        own = self._series.setdefault(points.device, {})
        own.setdefault(points.metric.id, SparseSeries()).extend(points.times, points.values)

    def at(self, gpu: str, moment: float = float("inf")) -> dict[str, float]:
        """The last value of each counter that the GPU has."""
        return {
            id_: series.values.item(known - 1)
            for id_, series in self._series.get(gpu, {}).items()
            if (known := series.times.searchsorted(moment + HALF_TICK))
        }

    def has_cured(self, event: Event, moment: float) -> bool:
        """Whether an `unhealthy` GPU's need has gone, as by a reset between two recordings."""
        values = self.at(event.gpu or "", moment) if event.kind == UNHEALTHY else {}
        return bool(values) and not ailments(values)

    def rise(self, gpu: str, id_: str, start: float, end: float) -> float:
        """What it held at first is no rise, and nor is a fall at a reset."""
        values = (
            self._points(gpu, id_, start, end).values if id_ in self._series.get(gpu, ()) else ()
        )
        return sum(max(0, b - a) for a, b in pairwise(values))

    def between(self, start: float, end: float) -> Iterator[Points]:
        """Each begins with the value that it has at the start."""
        for gpu, own in self._series.items():
            yield from (self._points(gpu, id_, start, end) for id_ in own)

    def trim(self, before: float) -> None:
        for own in self._series.values():
            for series in own.values():
                series.trim(before)

    def copy(self) -> "HealthLog":
        other = HealthLog()
        for gpu, own in self._series.items():
            other._series[gpu] = {id_: series.copy() for id_, series in own.items()}
        return other

    def _points(self, gpu: str, id_: str, start: float, end: float) -> Points:
        series = self._series[gpu][id_]
        first, stop = series.times.searchsorted((start + HALF_TICK, end + HALF_TICK))
        rows = slice(max(0, first - 1), stop)
        return Points(COUNTERS[id_], gpu, series.times[rows].tolist(), series.values[rows].tolist())

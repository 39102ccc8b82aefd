"""Samples gathered into the cells of a time axis. As time passes, a strip scrolls and grows."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gputui.analysis.findings.hardware import throttle_masks
from gputui.analysis.series import ON_EDGE_S, Columns, series_reading, series_table
from gputui.model.blocks import HALF_TICK, Values
from gputui.model.catalogue import Series
from gputui.model.samples import Readings
from gputui.model.throttle import IDLE, throttled_bits
from gputui.model.timeline import Span, Timeline

T = TypeVar("T")
Cell = Sequence[Sequence[float]]
"""For each line: its mean, its low and its high, which are NaN in a gap."""
_GAP = (math.nan,) * 3
_HIDDEN = 2
"""Cells to the left of the axis, since how a cell is drawn depends on the one before it."""
_MOST_ADDED = 8
_LONG_ROWS = 10_000


class Source(Protocol):
    """Some lines' values. Equal sources give the same."""

    def table(self, timeline: Timeline, rows: slice) -> Values: ...
    def sample(self, readings: Readings) -> list[float | None]: ...


class SeriesOf(NamedTuple):
    lines: tuple[tuple[Series, str], ...]
    """Each with its device."""

    def table(self, timeline: Timeline, rows: slice) -> Values:
        return series_table(timeline, self.lines, rows)

    def sample(self, readings: Readings) -> list[float | None]:
        return [series_reading(it, readings.get(device, {})) for it, device in self.lines]


class ThrottlingOf(NamedTuple):
    """One line, of the reasons as bits."""

    gpu: str
    top_clock: float | None

    def table(self, timeline: Timeline, rows: slice) -> Values:
        gpu = next(it for it in timeline.system.gpus if it.key == self.gpu)
        return throttle_masks(timeline, gpu, rows).astype(np.float32)[None]

    def sample(self, readings: Readings) -> list[float | None]:
        values, top = readings.get(self.gpu, {}), self.top_clock or math.nan
        return [values.get("throttle", 0) > IDLE and throttled_bits(values, top)]


class Strip:
    def __init__(
        self,
        timeline: Timeline,
        span: Span,
        count: int,
        source: Source,
        *,
        scrolls: bool = False,
        only_highs: bool = False,
    ) -> None:
        """If it `scrolls`, its cells lie on a fixed grid of time. `only_highs` is quicker."""
        self._source, self._span, self._rows = source, span, len(timeline)
        self._origin = timeline, timeline.span.start, timeline.rewrites
        self._hidden = _HIDDEN * scrolls
        self._seconds = round(span.duration, 3) / count if scrolls else 0
        start = span.start - self._hidden * self._seconds
        columns = Columns(timeline, Span(start, span.end), count + self._hidden)
        table = source.table(timeline, columns.rows)
        # A long timeline's lines go one at a time, which keeps them in the processor's cache.
        parts = table[:, None] if table.shape[1] > _LONG_ROWS else [table]
        found = [[columns.peaks(it)] * 3 if only_highs else columns.reduce(it) for it in parts]
        self.cells: list[Cell] = np.hstack(found).T.tolist()
        self.first = round(start / self._seconds) if scrolls else 0
        """The place of the first cell on the grid."""
        self._look: object = None
        self._drawn: list[Any] = []
        self._grows = scrolls and start < timeline.span.end <= span.end + HALF_TICK
        if self._grows:
            self._newest = self._place_of(timeline.span.end)
            begins = timeline.times.searchsorted(self._newest * self._seconds + ON_EDGE_S, "right")
            known = ~np.isnan(table[:, begins - columns.rows.start :])
            self._weights: list[float] = (known * timeline.weights[begins:]).sum(axis=1).tolist()
            """For each line, the seconds that the newest sample's cell stands for so far."""

    def follow(self, timeline: Timeline, span: Span) -> bool:
        """To a span as long as its own. False if a new strip must be made instead."""
        (start, end), rows = timeline.span, len(timeline)
        if (timeline, start, timeline.rewrites) != self._origin:
            return False
        if span == self._span and rows == self._rows:
            return True
        if not (self._grows and rows - self._rows <= _MOST_ADDED and end <= span.end + HALF_TICK):
            return False
        cells, first = self.cells, round(span.start / self._seconds) - _HIDDEN
        if not self.first <= first <= self._newest:
            return False
        if by := first - self.first:
            cells += [[_GAP] * len(self._weights)] * by
            del cells[:by], self._drawn[:by]
        del self._drawn[max(0, self._newest - first - 1) :]
        self.first, self._span = first, span
        for row in range(self._rows, rows):
            values = self._source.sample(timeline.readings(row))
            self._add(timeline.times.item(row), timeline.weights.item(row), values)
        self._rows = rows
        return True

    def draw(self, look: object, cell: Callable[[int], T]) -> list[T]:
        """Each cell, from its place in `cells`. It may depend on its neighbours, and on `look`.

        Only those that have changed are drawn again.
        """
        if look != self._look:
            self._look, self._drawn = look, []
        self._drawn += map(cell, range(len(self._drawn), len(self.cells)))
        return self._drawn[self._hidden :]

    def _place_of(self, moment: float) -> int:
        return math.ceil((moment - ON_EDGE_S) / self._seconds) - 1

    def _add(self, moment: float, weight: float, values: list[float | None]) -> None:
        """As `Columns` would have it."""
        place, first = self._place_of(moment), self.first
        if place > self._newest:
            # It also stands for the empty cells that it reaches back to.
            since = max(self._newest + 1, self._place_of(moment - weight + 2 * ON_EDGE_S))
            new = [_GAP if it is None else (it, it, it) for it in values]
            self.cells[since - first : place + 1 - first] = [new] * (place + 1 - since)
            self._newest, self._weights = place, [0 if it is None else weight for it in values]
            return
        cell = self.cells[place - first] = list(self.cells[place - first])
        for line, value in enumerate(values):
            if value is not None:
                mean, low, high = cell[line] if self._weights[line] else (value, value, value)
                self._weights[line] = total = self._weights[line] + weight
                cell[line] = (
                    mean + (value - mean) * weight / total,
                    min(low, value),
                    max(high, value),
                )

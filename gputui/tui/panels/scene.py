"""One frame: what is being drawn, and what a click on each part of it means."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputui.analysis.diagnosis import Diagnosis, current_diagnosis
from gputui.analysis.envelope import Columns
from gputui.analysis.series import device_of, full_scale, has_column, series_reading
from gputui.model.annotations import Label
from gputui.model.metrics import SERIES, Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.rect import Rect
from gputui.tui.workbench import Workbench
from gputui.units import format_clock, format_elapsed


class Ruler(NamedTuple):
    """Time along a row of cells."""

    x: int
    width: int
    span: Span

    @property
    def cell_seconds(self) -> float:
        return self.span.duration / max(1, self.width)

    def time_at(self, x: float) -> float:
        return self.span.start + (x - self.x) * self.cell_seconds

    def x_of(self, moment: float) -> int:
        cell = math.floor((moment - self.span.start) / self.cell_seconds)
        return self.x + max(0, min(cell, self.width - 1))

    def holds(self, moment: float) -> bool:
        return self.span.start - 0.001 <= moment <= self.span.end + 0.001

    def cells(self, span: Span, y: int, height: int = 1) -> Rect:
        first = self.x_of(span.start)
        return Rect(first, y, self.x_of(span.end) + 1 - first, height)


class Target(NamedTuple):
    rect: Rect
    kind: str
    id: str | None = None
    """Of the action, GPU or label."""
    ruler: Ruler | None = None


class Scene:
    def __init__(self, bench: Workbench, width: int, height: int, *, colourless: bool) -> None:
        self.bench, self.canvas, self.colourless = bench, Canvas(width, height), colourless
        self.timeline, self.preferences = bench.timeline, bench.preferences
        self.visible, self.row, self.gpu = bench.visible, bench.row, bench.gpu
        self.rows = self.timeline.rows(self.visible)
        self.readings = {} if self.row is None else self.timeline.readings(self.row)
        self.targets: list[Target] = []
        self.has_table = False
        self._columns: dict[int, Columns] = {}
        self._scales: dict[tuple[str, str], float] = {}
        self._diagnoses: dict[str, Diagnosis | None] = {}

    def target_at(self, x: int, y: int) -> Target | None:
        return next((it for it in reversed(self.targets) if it.rect.holds(x, y)), None)

    @property
    def main_graph(self) -> Target | None:
        graphs = [it for it in self.targets if it.kind == "graph"]
        own = (it for it in graphs if self.gpu and it.id == self.gpu.key)
        return next(own, graphs[0] if graphs else None)

    def ruler(self, rect: Rect) -> Ruler:
        viewport = self.bench.viewport
        start, end = viewport.span
        if viewport.scrolls and rect.width:
            dot = round(end - start, 3) / (2 * rect.width)
            shift = math.ceil(end / dot) * dot - end
            start, end = start + shift, end + shift
        return Ruler(rect.x, rect.width, Span(start, end))

    def columns(self, ruler: Ruler) -> Columns:
        """Two for each cell."""
        if ruler.width not in self._columns:
            self._columns[ruler.width] = Columns(self.timeline, ruler.span, 2 * ruler.width)
        return self._columns[ruler.width]

    def series_of(self, gpu: Gpu | None, among: Sequence[Series] = ()) -> list[Series]:
        """Those that this GPU has, or with None, the host."""
        return [
            series
            for series in among or SERIES.values()
            if series.on_host == (gpu is None)
            and has_column(self.timeline, series, gpu)
            and (series.id != "protocol" or self._has_values(series, gpu))
        ]

    def shown_of(self, gpu: Gpu | None) -> list[Series]:
        return self.series_of(gpu, self._shown) if self._shown else []

    def values(self, series: Series, gpu: Gpu | None) -> Mapping[str, float]:
        return self.readings.get(device_of(series, gpu), {})

    def reading(self, series: Series, gpu: Gpu | None) -> float | None:
        return series_reading(series, self.values(series, gpu))

    def scale(self, series: Series, gpu: Gpu | None) -> float:
        if isinstance(series.full_scale, float):
            return series.full_scale
        if (key := (series.id, device_of(series, gpu))) not in self._scales:
            self._scales[key] = full_scale(self.timeline, series, gpu, self.rows)
        return self._scales[key]

    def diagnosis(self, gpu: Gpu) -> Diagnosis | None:
        """With hindsight, its phase's. The newest live sample has none."""
        bench, timeline, row = self.bench, self.timeline, self.row
        if gpu.key not in self._diagnoses and row is not None:
            is_newest = bench.document is bench.live and row == len(timeline) - 1
            phase = None if is_newest else bench.phases.at(timeline, gpu, timeline.times[row])
            found = phase.diagnosis if phase else current_diagnosis(timeline, gpu, row)
            self._diagnoses[gpu.key] = found
        return self._diagnoses.get(gpu.key)

    def time_text(self, moment: float, decimals: int = 0) -> str:
        if self.preferences.axis == "elapsed":
            return format_elapsed(moment - self.timeline.origin, decimals)
        return format_clock(moment, decimals)

    @property
    def decimals(self) -> int:
        """Of a second, to tell one sample from the next."""
        interval = round(self.timeline.interval, 3)
        return 0 if interval % 1 == 0 else 1 if round(interval, 1) == interval else 2

    @cached_property
    def labels(self) -> list[Label]:
        # A label made a moment ago is newer than the last sample.
        ahead = self.timeline.interval * 2 * (self.visible.end >= self.timeline.span.end)
        return self.timeline.labels_within(Span(self.visible.start, self.visible.end + ahead))

    @cached_property
    def _shown(self) -> list[Series]:
        return self.bench.shown_series

    def _has_values(self, series: Series, gpu: Gpu | None) -> bool:
        values = self.timeline.values(device_of(series, gpu), series.metrics[0].id)
        return not np.isnan(values[self.rows]).all()

"""One frame: what is being drawn, and what a click on each part of it means."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gputui.analysis.diagnosis import (
    Diagnosis,
    as_shares,
    current_diagnosis,
    is_in_doubt,
    longest_held,
    sum_up,
    sum_up_by_longest,
    verdict_shares,
)
from gputui.analysis.phases import find_phases
from gputui.analysis.series import (
    Columns,
    device_of,
    full_scale,
    series_reading,
    series_values,
)
from gputui.analysis.statistics import overlap, peak, weighted_mean
from gputui.model.annotations import Event, Label
from gputui.model.catalogue import BUILT_IN, Series
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.documents.file import File
from gputui.tui.drawing.canvas import Codes, Rect
from gputui.tui.state import ScreenState, is_finer_than_samples, lies_in
from gputui.tui.strips import SeriesOf, Source, Strip
from gputui.tui.widgets.scene import Scene
from gputui.units import format_clock, format_duration, format_elapsed, local_time

T = TypeVar("T")
Lines = tuple[Series, ...]
_LONG_ROWS, _RECENT_ROWS = 2000, 64
_MOST_SUMMED = 40_000
_RARE = "protocol"
"""Most machines offer these series, and have readings only during a remote session."""
_MAIN = (
    *("gpu_util_pct", "sm_active_pct", "mem_used_mib", "mem_total_mib", "power_w", "temp_c"),
    *("power_limit_w", "fan_pct", "cpu_pct", "ram_used_mib", "ram_total_mib"),
)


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
        x, width, (start, end) = self
        return x + max(0, min(int((moment - start) * width / (end - start)), width - 1))

    def holds(self, moment: float) -> bool:
        return lies_in(self.span, moment)

    def cells(self, span: Span, y: int, height: int = 1) -> Rect:
        first = self.x_of(span.start)
        return Rect(first, y, self.x_of(span.end) + 1 - first, height)


class Target(NamedTuple):
    rect: Rect
    kind: str
    id: str | None = None
    """Of the action, GPU or label."""
    ruler: Ruler | None = None


class Line(NamedTuple):
    series: Series
    gpu: Gpu | None
    scale: float
    ink: str
    mark: str
    """Stands at its right end, so that no line is known by its colour alone."""


class Placed(NamedTuple):
    lane: int
    x: int
    right: int
    label: Label


class Frame(Scene):
    targets: list[Target]

    def __init__(self, state: ScreenState, width: int, height: int, *, colourless: bool) -> None:
        super().__init__(width, height)
        self.state, self.colourless, viewport = state, colourless, state.viewport
        self.timeline, self.preferences = state.timeline, state.preferences
        self.phases, self.gpus, self.gpu = state.phases, state.gpus, state.gpu
        is_at_rest = viewport.cursor is None and not viewport.following
        self.is_summary = is_at_rest and isinstance(state.document, File)
        """A file at rest with no cursor is told by its range in view, and not by one sample."""
        self.shows_elapsed = self.preferences.axis == "elapsed" or not self.timeline.system.dated
        self.origin = self.timeline.origin if self.shows_elapsed else None
        """What times count from. None if they go by the clock."""
        self.has_rows = self.has_histograms = False
        self.has_table = False
        """Only the selected GPU has a pane."""
        self._shown = [it for it in BUILT_IN.lines if self.preferences.series[it.id] != "hidden"]
        self._series: dict[str, Lines] = {}
        self.catch_up()
        if state.document.pager:
            self.phases.focus(self.visible)

    def catch_up(self) -> None:
        """With the samples. All else that it holds lasts for as long as its layout."""
        state, timeline, viewport = self.state, self.timeline, self.state.viewport
        self.visible = visible = state.visible
        self.is_fine = is_finer_than_samples(viewport.span, timeline)
        """The cursor moves by cells, and not from sample to sample."""
        self.row, self.rows = state.row_in(visible), timeline.rows(visible)
        if self.is_fine and self.rows.start == self.rows.stop and self.row is not None:
            self.rows = slice(self.row, self.row + 1)
        self.is_long = (self.rows.stop - self.rows.start) * len(self.gpus) > _MOST_SUMMED
        """Too many samples are in view to read every metric for each frame."""
        self.readings = {} if self.row is None else timeline.readings(self.row)
        self.grid = round(viewport.span.duration, 3) if viewport.scrolls else 0
        """The seconds in view, if cells lie on a fixed grid of time."""
        self.strips: dict[object, Strip] = {}
        self.conditions: dict[str, Any] = {}
        """By GPU, once `condition` has been asked."""
        self.placed_labels: dict[tuple[int, int], list[Placed]] = {}
        self.drawn_labels: tuple[list[Placed], Codes] | None = None
        """The last lanes of labels, which the next graph may have too."""
        self._labels: list[Label] | None = None
        self._spans: dict[int, Span] = {}
        self._memo = state.memo

    def target_at(self, x: int, y: int) -> Target | None:
        return next((it for it in reversed(self.targets) if it.rect.holds(x, y)), None)

    @property
    def main_graph(self) -> Target | None:
        graphs = [it for it in self.targets if it.kind == "graph"]
        own = (it for it in graphs if self.gpu and it.id == self.gpu.key)
        return next(own, graphs[0] if graphs else None)

    def ruler(self, rect: Rect) -> Ruler:
        x, _, width, _ = rect
        if (span := self._spans.get(width)) is None:
            start, end = span = self.state.viewport.span
            if self.grid and width:
                dot = self.grid / width
                shift = math.ceil(end / dot) * dot - end
                span = Span(start + shift, end + shift)
            self._spans[width] = span
        return Ruler(x, width, span)

    def scroll(self, rect: Rect) -> None:
        """Tells the painter of cells that move with time."""
        if self.grid:
            self.canvas.scrolling[rect] = round(self.ruler(rect).span.end * rect.width / self.grid)

    def remember(self, key: object, compute: Callable[[], T]) -> T:
        """Until the samples in view change."""
        if key not in self._memo:
            self._memo[key] = compute()
        found: T = self._memo[key]
        return found

    def columns(self, ruler: Ruler) -> Columns:
        """Two for each cell."""
        count = 2 * ruler.width
        return self.remember(count, lambda: Columns(self.timeline, ruler.span, count))

    def strip(
        self, ruler: Ruler, source: Source, each: int = 1, *, only_highs: bool = False
    ) -> Strip:
        """With so many cells for each of the ruler's. That of the last frame, if it can follow."""
        _, width, span = ruler
        key = source, width, each, only_highs, self.grid
        if not (strip := self.strips.get(key)):
            strip = self.state.strips.get(key)
            if not (strip and strip.follow(self.timeline, span)):
                strip = Strip(
                    self.timeline,
                    span,
                    each * width,
                    source,
                    scrolls=bool(self.grid),
                    only_highs=only_highs,
                )
            self.strips[key] = strip
        return strip

    def series_of(self, gpu: Gpu | None, among: Sequence[Series] = ()) -> Lines:
        """Those that this GPU has, or with None, the host."""
        device = gpu.key if gpu else HOST
        if (found := self._series.get(device)) is None:
            found = _lines_among(self.timeline.metrics_of(device), gpu is None)
            found = tuple(it for it in found if it.id != _RARE or self._has_data(it, gpu))
            self._series[device] = found
        return tuple(series for series in among if series in found) if among else found

    def shown_of(self, gpu: Gpu | None) -> Lines:
        return self.series_of(gpu, self._shown) if self._shown else ()

    def values(self, series: Series, gpu: Gpu | None) -> Mapping[str, float]:
        return self.readings.get(device_of(series, gpu), {})

    def reading(self, series: Series, gpu: Gpu | None) -> float | None:
        return series_reading(series, self.values(series, gpu))

    def limit(self, series: Series, gpu: Gpu | None) -> float | None:
        """What counts as 100% at the cursor, if that is known."""
        if isinstance(name := series.full_scale, str):
            return self.values(series, gpu).get(name) or (gpu.limits.get(name) if gpu else None)
        return name

    def scale(self, series: Series, gpu: Gpu | None, highest: float | None = None) -> float:
        """What counts as 100% in the graph. Whoever knows the peak in view spares its search."""
        if isinstance(series.full_scale, float):
            return series.full_scale
        if series.full_scale == "mem_total_mib" and (size := self.limit(series, gpu)):
            return size  # It never changes, so its whole history need not be read.
        key = series, device_of(series, gpu)
        return self.remember(
            key, lambda: full_scale(self.timeline, series, gpu, self.rows, highest)
        )

    @property
    def recent(self) -> tuple[Timeline, int]:
        """A timeline that reaches the cursor and is cheap to read, and the row after it there."""
        timeline, stop = self.timeline, 0 if self.row is None else self.row + 1
        if self.state.document is self.state.live or len(timeline) < _LONG_ROWS or not stop:
            return timeline, stop
        first, last = timeline.times[[max(0, stop - _RECENT_ROWS), stop - 1]]
        piece = self.state.excerpt
        if piece is None or not piece.span.start <= first <= last <= piece.span.end:
            piece = self.state.excerpt = timeline.excerpt(timeline.rows(Span(first, last)))
        return piece, piece.rows(Span(first, last)).stop

    def diagnosis(self, gpu: Gpu) -> Diagnosis | None:
        """With hindsight its phase's, and judged afresh if the sample speaks against that."""
        phases, timeline, row = self.phases, self.timeline, self.row
        if row is None:
            return None
        if self.state.document is self.state.live and row == len(timeline) - 1:
            found = phases.newest(timeline, gpu)
            if phases.has_judged(gpu, timeline.span.end):
                return found
        else:
            phase = phases.at(timeline, gpu, timeline.times[row])
            found = phase.diagnosis if phase else None
        if found and not is_in_doubt(found, self.readings.get(gpu.key, {})):
            return found
        return current_diagnosis(self.recent[0], gpu, self.recent[1] - 1)

    def diagnosis_in_view(self, gpu: Gpu) -> tuple[Diagnosis | None, float]:
        """And the share of the time that it holds for. A long view goes by the phases on screen."""
        if self.is_long:
            logged = self.phases.touching(self.timeline, gpu, self.visible)
            verdict = longest_held(shares := as_shares(logged.seconds()))
            longest = logged.longest(verdict) if verdict else None
            found = sum_up_by_longest(longest.diagnosis, shares) if longest else None
        else:
            phases = find_phases(self.timeline, gpu, self.visible)
            found, shares = sum_up(phases, gpu), verdict_shares(phases)
        return found, shares.get(found.verdict, 0) if found else 0

    def figures(self, gpu: Gpu | None) -> Mapping[str, float]:
        """A GPU's or the host's readings. A summary has the main ones, as means or peaks."""
        device = gpu.key if gpu else HOST
        return self._summed_up(device, _MAIN) if self.is_summary else self.readings.get(device, {})

    def figure(self, series: Series, gpu: Gpu | None) -> float | None:
        if not self.is_summary:
            return self.reading(series, gpu)
        metrics = tuple(it.id for it in series.metrics)
        metrics = _MAIN if set(metrics).issubset(_MAIN) else metrics
        return series_reading(series, self._summed_up(device_of(series, gpu), metrics))

    def _summed_up(self, device: str, metrics: tuple[str, ...]) -> dict[str, float]:
        def find() -> dict[str, float]:
            timeline, found = self.timeline, {}
            rows, seconds = self.remember("overlap", partial(overlap, timeline, [self.visible]))
            for metric in timeline.metrics_of(device).intersection(metrics):
                values = timeline.values(device, metric, rows)
                value = (
                    peak(values)
                    if BUILT_IN[metric].unit == "MiB"
                    else weighted_mean(values, seconds)
                )
                if value is not None:
                    found[metric] = value
            return found

        return self.remember(("figures", device, metrics), find)

    @cached_property
    def tags_and_places(self) -> tuple[dict[str, str], dict[str, int]]:
        """Of every GPU, by its key."""
        gpus = self.timeline.system.gpus
        return self.timeline.system.tags, {it.key: place for place, it in enumerate(gpus)}

    @cached_property
    def span_text(self) -> str:
        return format_duration(self.state.viewport.span.duration)

    @cached_property
    def errors(self) -> list[Event]:
        key = "errors", len(self.timeline.events)
        return self.remember(key, lambda: self.state.errors(self.timeline))

    def brief_time(self, moment: float) -> str:
        """To the minute, with the day if that is another than the one in view."""
        if self.shows_elapsed:
            return self.time_text(moment)
        then, now = local_time(moment), local_time(self.visible.end)
        return then.strftime("%H:%M" if then.date() == now.date() else "%b %d %H:%M")

    def time_text(self, moment: float, decimals: int = 0) -> str:
        return time_text(self.origin, moment, decimals)

    @property
    def main_ruler(self) -> Ruler | None:
        """Of the graph or, without one, of the first lane."""
        lanes = (it for it in self.targets if it.ruler and it.kind != "overview")
        target = self.main_graph or next(lanes, None)
        return target.ruler if target else None

    @property
    def decimals(self) -> int:
        """Of a second, to tell one sample, or else cell, from the next."""
        if self.is_fine:
            return min(6, max(1, math.ceil(-math.log10(self.state.viewport.span.duration / 100))))
        interval = round(self.timeline.interval, 3)
        return 0 if interval % 1 == 0 else 1 if round(interval, 1) == interval else 2

    @property
    def labels(self) -> list[Label]:
        if self._labels is None:
            self._labels = self._find_labels() if self.timeline.labels else []
        return self._labels

    def _find_labels(self) -> list[Label]:
        # A label made a moment ago is newer than the last sample.
        ahead = self.timeline.interval * 2 * (self.visible.end >= self.timeline.span.end)
        start, end = self.visible.start, self.visible.end + ahead * (not self.is_fine)
        found = self.timeline.labels_within(Span(start, end))
        if self.is_fine:
            return [it for it in found if it.start <= end and (it.end is None or it.end >= start)]
        return found

    def _has_data(self, series: Series, gpu: Gpu | None) -> bool:
        return self.reading(series, gpu) is not None or (
            series in self._shown and self.assume(Frame._has_history, series, gpu)
        )

    def _has_history(self, series: Series, gpu: Gpu | None) -> bool:
        return not np.isnan(series_values(self.timeline, series, gpu, self.rows)).all()


def series_on(gpu: Gpu | None, chosen: Iterable[Series]) -> SeriesOf:
    return SeriesOf(tuple([(it, HOST if it.on_host or not gpu else gpu.key) for it in chosen]))


def time_text(origin: float | None, moment: float, decimals: int = 0) -> str:
    if origin is None:
        return format_clock(moment, decimals)
    return format_elapsed(moment - origin, decimals)


@lru_cache(maxsize=32)
def _lines_among(metrics: frozenset[str], on_host: bool) -> Lines:
    lines = BUILT_IN.lines
    return tuple(it for it in lines if it.on_host == on_host and it.metrics[0].id in metrics)

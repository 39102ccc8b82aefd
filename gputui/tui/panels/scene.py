"""One frame: what is being drawn, and what a click on each part of it means."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gputui.analysis.diagnosis import Diagnosis, current_diagnosis
from gputui.analysis.envelope import Columns
from gputui.analysis.series import device_of, full_scale, series_reading
from gputui.model.annotations import Label
from gputui.model.metrics import LINES, Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.presence import lines_present
from gputui.tui.viewport import is_finer_than_samples, lies_in
from gputui.tui.workbench import Workbench
from gputui.units import format_clock, format_elapsed

if TYPE_CHECKING:
    from gputui.analysis.kernel_range import KernelRange
    from gputui.tui.panels.lanes import Placed
    from gputui.tui.panels.plot import Plot

T = TypeVar("T")
_LONG_ROWS, _RECENT_ROWS = 2000, 64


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


class Scene:
    def __init__(self, bench: Workbench, width: int, height: int, *, colourless: bool) -> None:
        bench.list_hosts()
        self.bench, self.canvas, self.colourless = bench, Canvas(width, height), colourless
        self.timeline, self.preferences = bench.timeline, bench.preferences
        self.visible, self.row, self.gpu = bench.visible, bench.row, bench.gpu
        self.rows = self.timeline.rows(self.visible)
        if self.rows.start == self.rows.stop and self.row is not None and self.is_fine:
            self.rows = slice(self.row, self.row + 1)
        self.readings = {} if self.row is None else self.timeline.readings(self.row)
        self.targets: list[Target] = []
        self.has_table = False
        self.unplotted: list[tuple[Plot, list[Placed]]] = []
        self.placed_labels: dict[tuple[int, int], list[Placed]] = {}
        self._memo = bench.memo
        self._series: dict[str | None, list[Series]] = {}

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

    def series_of(self, gpu: Gpu | None, among: Sequence[Series] = ()) -> list[Series]:
        """Those that this GPU has, or with None, the host."""
        key = gpu.key if gpu else None
        found = self._series.get(key) or self._series.setdefault(key, self._find_series(gpu))
        return [series for series in among if series in found] if among else found

    def shown_of(self, gpu: Gpu | None) -> list[Series]:
        return self.series_of(gpu, self._shown) if self._shown else []

    def values(self, series: Series, gpu: Gpu | None) -> Mapping[str, float]:
        return self.readings.get(device_of(series, gpu), {})

    def reading(self, series: Series, gpu: Gpu | None) -> float | None:
        return series_reading(series, self.values(series, gpu))

    def limit(self, series: Series, gpu: Gpu | None) -> float | None:
        """What counts as 100% at the cursor, if that is known."""
        if isinstance(name := series.full_scale, str):
            return self.values(series, gpu).get(name) or (gpu.limits.get(name) if gpu else None)
        return name

    def scale(self, series: Series, gpu: Gpu | None) -> float:
        """What counts as 100% in the graph."""
        if isinstance(series.full_scale, float):
            return series.full_scale
        if series.full_scale == "mem_total_mib" and (size := self.limit(series, gpu)):
            return size  # It never changes, so its whole history need not be read.
        key = series, device_of(series, gpu)
        return self.remember(key, lambda: full_scale(self.timeline, series, gpu, self.rows))

    @cached_property
    def recent(self) -> tuple[Timeline, int]:
        """A timeline that reaches the cursor and is cheap to read, and the row after it there."""
        timeline, stop = self.timeline, 0 if self.row is None else self.row + 1
        if self.bench.document is self.bench.live or len(timeline) < _LONG_ROWS or not stop:
            return timeline, stop
        first, last = timeline.times[[max(0, stop - _RECENT_ROWS), stop - 1]]
        piece = self.bench.excerpt
        if piece is None or not piece.span.start <= first <= last <= piece.span.end:
            piece = self.bench.excerpt = timeline.excerpt(timeline.rows(Span(first, last)))
        return piece, piece.rows(Span(first, last)).stop

    def diagnosis(self, gpu: Gpu) -> Diagnosis | None:
        """With hindsight, its phase's. The newest live sample has none."""
        phases, timeline, row = self.bench.phases, self.timeline, self.row
        if row is None:
            return None
        if self.bench.document is self.bench.live and row == len(timeline) - 1:
            return phases.newest(timeline, gpu)
        if phase := phases.at(timeline, gpu, timeline.times[row]):
            return phase.diagnosis
        return current_diagnosis(self.recent[0], gpu, self.recent[1] - 1)

    def time_text(self, moment: float, decimals: int = 0) -> str:
        if self.shows_elapsed:
            return format_elapsed(moment - self.timeline.origin, decimals)
        return format_clock(moment, decimals)

    @property
    def shows_elapsed(self) -> bool:
        return self.preferences.axis == "elapsed" or not self.timeline.system.dated

    @cached_property
    def is_fine(self) -> bool:
        """The cursor moves by cells, and not from sample to sample."""
        return is_finer_than_samples(self.bench.viewport.span, self.timeline)

    @property
    def main_ruler(self) -> Ruler | None:
        """Of the graph or, without one, of the kernel lanes."""
        lanes = (it for it in self.targets if it.kind == "launches")
        target = self.main_graph or next(lanes, None)
        return target.ruler if target else None

    @cached_property
    def kernels(self) -> "KernelRange":
        """Of the selection, or else the view."""
        from gputui.analysis.kernel_range import KernelRange

        timeline, hidden = self.timeline, self.bench.hidden_gpus
        span = self.bench.viewport.selection or self.visible
        keys = {key for key, _ in timeline.kernels.tracks} - hidden if hidden else None
        spans = [span if timeline.kernels.extent else timeline.span]
        return self.remember(
            ("kernels", span, *sorted(hidden)),
            lambda: KernelRange(timeline, spans, keys, timeline.kernels),
        )

    @property
    def decimals(self) -> int:
        """Of a second, to tell one sample, or else cell, from the next."""
        if self.is_fine:
            return min(6, max(1, math.ceil(-math.log10(self.bench.viewport.span.duration / 100))))
        interval = round(self.timeline.interval, 3)
        return 0 if interval % 1 == 0 else 1 if round(interval, 1) == interval else 2

    @cached_property
    def labels(self) -> list[Label]:
        # A label made a moment ago is newer than the last sample.
        ahead = self.timeline.interval * 2 * (self.visible.end >= self.timeline.span.end)
        start, end = self.visible.start, self.visible.end + ahead * (not self.is_fine)
        found = self.timeline.labels_within(Span(start, end))
        if self.is_fine:
            return [it for it in found if it.start <= end and (it.end is None or it.end >= start)]
        return found

    @cached_property
    def _shown(self) -> list[Series]:
        ids = {series.id for series in self.bench.shown_series}
        return [line for line in LINES if line.id in ids]

    def _find_series(self, gpu: Gpu | None) -> list[Series]:
        return lines_present(self.timeline, gpu, self.readings, self.rows, self._shown)

"""Moving through time."""

import math
import time
from typing import TYPE_CHECKING

import numpy as np
from textual.timer import Timer

from gputui.analysis.ranges import describe_extent, parse_moment
from gputui.analysis.series import series_values
from gputui.errors import GputuiError
from gputui.model.timeline import Span
from gputui.tui.controls.base import Controls
from gputui.tui.documents.file import SPEEDS, File
from gputui.tui.panels.scene import Ruler
from gputui.tui.viewport import EVERYTHING, extent, is_finer_than_samples

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp

_ZOOM_STEP, _PAGE = 2.0, 0.8
_FRAME_S = 0.1
_TIME_FORMS = "14:05:30, 2026-01-31 14:05, or 90s or 1h30m since the start"


class Navigation(Controls):
    def __init__(self, app: "GputuiApp") -> None:
        super().__init__(app)
        self._player: Timer | None = None

    def pause(self) -> None:
        self._require_samples()
        bench, document, viewport = self.bench, self.bench.document, self.bench.viewport
        if viewport.following:
            bench.pause()
            return
        if isinstance(document, File):
            document.playhead = self._play_from(document)
            if document.playhead is not None and viewport.span != extent(bench.timeline):
                viewport.width = viewport.span.duration
        bench.follow()
        self.keep_playing()

    def keep_playing(self) -> None:
        if self._player:
            self._player.stop()
        document, since = self.bench.document, time.monotonic()

        def advance() -> None:
            bench = self.bench
            if (
                isinstance(document, File)
                and bench.document is document
                and bench.viewport.following
            ):
                if document.play_on(time.monotonic() - since):
                    self.keep_playing()
                elif not document.growing:
                    bench.fit(extent(bench.timeline))
                self.app.redraw()

        if isinstance(document, File) and document.playhead is not None:
            pace = min(1.0, max(_FRAME_S, document.timeline.interval / document.speed))
            self._player = self.app.set_timer(pace, advance)

    def slower(self) -> None:
        self._change_speed(-1)

    def faster(self) -> None:
        self._change_speed(1)

    def zoom_in(self) -> None:
        self.zoom(1 / _ZOOM_STEP)

    def zoom_out(self) -> None:
        self.zoom(_ZOOM_STEP)

    def zoom(self, factor: float, around: float | None = None) -> None:
        self._require_times()
        self.bench.viewport.keep_up(self.bench.timeline, self.bench.document.edge)
        self.bench.viewport.zoom(factor, self.bench.timeline, around)

    def zoom_all(self) -> None:
        document, viewport = self.bench.document, self.bench.viewport
        if isinstance(document, File) and document.playhead is not None:
            self.bench.pause()
        if viewport.following:
            viewport.width = EVERYTHING
        else:
            viewport.show(extent(self.bench.timeline), self.bench.timeline)

    def cursor_left(self) -> None:
        self._step(-1)

    def cursor_right(self) -> None:
        self._step(1)

    def select_left(self) -> None:
        self._step(-1, select=True)

    def select_right(self) -> None:
        self._step(1, select=True)

    def page_back(self) -> None:
        self.pan(-_PAGE)

    def page_on(self) -> None:
        self.pan(_PAGE)

    def pan(self, widths: float) -> None:
        self._require_times()
        self.bench.pause()
        self.bench.viewport.pan(widths, self.bench.timeline)

    def go_start(self) -> None:
        self.go(self.bench.timeline.extent.start)

    def go_end(self) -> None:
        self.go(self.bench.timeline.extent.end)

    async def go_to(self) -> None:
        from gputui.tui.dialogs.form import Field, Form

        def accept(values: list[str]) -> float:
            timeline = self.bench.timeline
            moment, (start, end) = parse_moment(values[0], timeline), timeline.extent
            if not start - max(1, timeline.interval) <= moment <= end + max(1, timeline.interval):
                raise GputuiError(f"that is outside the timeline; {describe_extent(timeline)}")
            return min(max(moment, start), end)

        self._require_times()
        form = Form("Go to", [Field("Time", "")], accept, "Go", note=f"Such as {_TIME_FORMS}")
        if (moment := await self.app.push_screen_wait(form)) is not None:
            self.go(moment)

    def go(self, moment: float) -> None:
        self._require_times()
        self.bench.pause()
        self.bench.viewport.place_cursor(moment, self.bench.timeline)

    def enter(self) -> None:
        if selection := self.bench.viewport.selection:
            self.bench.fit(selection)
        elif self.bench.panels.kernels.chosen and self.bench.kernel_mode != "hidden":
            self.app.kernels.zoom_to_longest()
        elif len(self.bench.gpus) > 1:
            self.bench.panels.enlarged = not self.bench.panels.enlarged

    def back(self) -> None:
        """One thing at a time."""
        viewport, panels = self.bench.viewport, self.bench.panels
        if viewport.cursor is not None or panels.inspector:
            viewport.cursor = viewport.anchor = None
            panels.inspector = False
        elif panels.kernels.chosen:
            panels.kernels.chosen = None
        elif panels.histograms:
            panels.histograms = False
        elif panels.enlarged:
            panels.enlarged = False
        elif self.bench.fleet:
            self.bench.fleet.showing = True

    def sample_in_cell(self, ruler: Ruler, x: int) -> float:
        """Of many, the one that stands out most, since that is what was pointed at."""
        timeline, scene = self.bench.timeline, self.app.dashboard.scene
        if is_finer_than_samples(ruler.span, timeline):
            return ruler.time_at(x + 0.5)
        edges = np.array([ruler.time_at(x), ruler.time_at(x + 1)])
        edges += (-0.001 * (x == ruler.x), 0.001 * (x == ruler.x + ruler.width - 1))
        rows = slice(*timeline.times.searchsorted(edges).tolist())
        if rows.start == rows.stop:
            middle = min(max(ruler.time_at(x + 0.5), timeline.span.start), timeline.span.end)
            row = timeline.row_covering(middle)
            return middle if row is None else float(timeline.times[row])
        gpu = self.bench.gpu
        oddness = np.zeros(rows.stop - rows.start)
        for series in (scene.shown_of(gpu) if gpu else []) or scene.shown_of(None):
            shares = series_values(timeline, series, gpu, rows) / scene.scale(series, gpu)
            if (known := shares[~np.isnan(shares)]).size:
                oddness = np.fmax(oddness, np.abs(shares - np.median(known)))
        return float(timeline.times[rows.stop - 1 - oddness[::-1].argmax()])

    def _step(self, direction: int, *, select: bool = False) -> None:
        """To the next cell that has a sample."""
        self._require_times()
        self.bench.pause()
        viewport, timeline = self.bench.viewport, self.bench.timeline
        if is_finer_than_samples(viewport.span, timeline):
            self._step_a_cell(direction, select=select)
            return
        times = timeline.times
        if viewport.cursor is None:
            row = self.bench.row
            viewport.cursor = self.bench.visible.end if row is None else float(times[row])
            if not select:
                return
        ruler = self._ruler(viewport.span)
        cell = ruler.x_of(viewport.cursor) if ruler.holds(viewport.cursor) else None
        edge = viewport.cursor if cell is None else ruler.time_at(cell + (direction > 0))
        if direction > 0:
            row = min(int(times.searchsorted(max(edge, viewport.cursor + 0.0005))), len(times) - 1)
        else:
            row = max(int(times.searchsorted(min(edge, viewport.cursor - 0.0005))) - 1, 0)
        viewport.place_cursor(moment := float(times[row]), timeline, select=select)
        if ruler.holds(moment) and ruler.x_of(moment) != cell:
            viewport.cursor = self.sample_in_cell(ruler, ruler.x_of(moment))

    def _step_a_cell(self, direction: int, *, select: bool) -> None:
        viewport, timeline = self.bench.viewport, self.bench.timeline
        if viewport.cursor is None:
            viewport.cursor = sum(viewport.span) / 2
            if not select:
                return
        step = max(self._ruler(viewport.span).cell_seconds, math.ulp(viewport.cursor))
        start, end = timeline.extent
        moment = min(max(viewport.cursor + direction * step, start), end)
        viewport.place_cursor(moment, timeline, select=select)

    def _ruler(self, span: Span) -> Ruler:
        shown = self.app.dashboard.scene.main_ruler
        return Ruler(0, shown.width if shown else 60, span)

    def _play_from(self, file: File) -> float | None:
        """None follows the end of a file that is still being written."""
        whole, viewport = file.timeline.span, self.bench.viewport
        moment = viewport.cursor or viewport.span.end
        if moment < whole.end - 0.001:
            return moment
        return None if file.growing else whole.start

    def _change_speed(self, steps: int) -> None:
        if not isinstance(file := self.bench.document, File):
            raise GputuiError("Only a file can be played at another speed")
        file.speed = SPEEDS[max(0, min(SPEEDS.index(file.speed) + steps, len(SPEEDS) - 1))]
        if self.bench.viewport.following:
            self.keep_playing()
        else:
            self.app.say(f"{self.bench.keymap.name('pause')} plays at {file.speed:g}×")

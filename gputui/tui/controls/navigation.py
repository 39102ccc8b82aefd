"""Moving through time."""

import math
import time
from asyncio import TimerHandle
from functools import partial

import numpy as np

from gputui.analysis.ranges import describe_extent, parse_moment
from gputui.analysis.series import series_values
from gputui.errors import GputuiError
from gputui.model.timeline import Span
from gputui.tui.documents.file import SPEEDS, File
from gputui.tui.documents.live import Live
from gputui.tui.state import EVERYTHING, ScreenState, extent, is_finer_than_samples
from gputui.tui.ui import ANYWHERE, Gestures, Handler, Pointer, Ui
from gputui.tui.widgets.frame import Ruler

_ZOOM_STEP, _PAGE = 2.0, 0.8
_WHEEL_ZOOM, _WHEEL_PAN = 1.3, 0.1
_FRAME_S = 0.1
_TIME_FORMS = "14:05:30, 2026-01-31 14:05, or 90s or 1h30m since the start"


class Navigation:
    def __init__(self, ui: Ui, state: ScreenState) -> None:
        self.ui, self.state = ui, state
        self._player: TimerHandle | None = None

    def actions(self) -> dict[str, Handler]:
        return {
            "pause": self.pause,
            "slower": partial(self._change_speed, -1),
            "faster": partial(self._change_speed, 1),
            "zoom_in": partial(self.zoom, 1 / _ZOOM_STEP),
            "zoom_out": partial(self.zoom, _ZOOM_STEP),
            "zoom_all": self.zoom_all,
            "cursor_left": partial(self._step, -1),
            "cursor_right": partial(self._step, 1),
            "select_left": partial(self._step, -1, select=True),
            "select_right": partial(self._step, 1, select=True),
            "page_back": partial(self.pan, -_PAGE),
            "page_on": partial(self.pan, _PAGE),
            "go_start": self._go_to_start,
            "go_end": lambda: self.go(self.state.timeline.extent.end),
            "go_to": self.go_to,
        }

    def gestures(self) -> dict[str, Gestures]:
        return {
            ANYWHERE: Gestures(wheel=self.wheel),
            "overview": Gestures(click=self._centre, drag=self._centre),
            "phases": Gestures(
                self._select_phase, lambda _: self.ui.do("enter"), self.drag_selection
            ),
        }

    def wheel(self, pointer: Pointer) -> None:
        steps, ruler = pointer.steps, pointer.target.ruler
        if not self.state.timeline.has_times:
            return
        if pointer.is_sideways or pointer.target.kind == "overview":
            self.pan(steps * _WHEEL_PAN)
            return
        # The newest sample stays in view while the pointer is near it.
        if ruler and steps < 0 and pointer.x < ruler.x + 0.9 * ruler.width:
            self.state.pause()
        self.zoom(_WHEEL_ZOOM**steps, ruler.time_at(pointer.x + 0.5) if ruler else None)

    def point_at(self, pointer: Pointer) -> None:
        if ruler := pointer.target.ruler:
            self.state.pause()
            moment = self.sample_in_cell(ruler, pointer.x)
            self.state.viewport.place_cursor(moment, self.state.timeline)

    def drag_selection(self, pointer: Pointer) -> None:
        state, (_, _, gpu, ruler), x, from_x = self.state, pointer.target, pointer.x, pointer.from_x
        if ruler:
            state.pause()
            state.selected = gpu or state.selected
            ends = (from_x, x + 1) if x >= from_x else (from_x + 1, x)
            start, end = state.visible
            state.select(Span(*(min(max(ruler.time_at(it), start), end) for it in ends)))

    def pause(self) -> None:
        self.state.require_samples()
        state, document, viewport = self.state, self.state.document, self.state.viewport
        if viewport.following:
            state.pause()
            return
        if isinstance(document, File):
            document.playhead = self._play_from(document)
            if document.playhead is not None and viewport.span != extent(state.timeline):
                viewport.width = viewport.span.duration
        state.follow()
        self.keep_playing()

    def keep_playing(self) -> None:
        if self._player:
            self._player.cancel()
        document, since = self.state.document, time.monotonic()

        def advance() -> None:
            state = self.state
            if (
                isinstance(document, File)
                and state.document is document
                and state.viewport.following
            ):
                if document.play_on(time.monotonic() - since):
                    self.keep_playing()
                elif not document.recording.growing:
                    state.fit(extent(state.timeline))
                self.ui.redraw()

        if isinstance(document, File) and document.playhead is not None:
            pace = min(1.0, max(_FRAME_S, document.timeline.interval / document.speed))
            self._player = self.ui.set_timer(pace, advance)

    def zoom(self, factor: float, around: float | None = None) -> None:
        self.state.require_times()
        self.state.viewport.track(self.state.timeline, self.state.document.edge)
        start, end = span = self.state.viewport.span
        if factor > 1:
            self.state.reach(Span(start - span.duration * (factor - 1), end))
        self.state.viewport.zoom(factor, self.state.timeline, around)

    def zoom_all(self) -> None:
        document, viewport = self.state.document, self.state.viewport
        self.state.reach(Span(0, document.edge))
        if isinstance(document, File) and document.playhead is not None:
            self.state.pause()
        if viewport.following:
            viewport.width = EVERYTHING
        else:
            viewport.show(extent(self.state.timeline), self.state.timeline)

    def pan(self, widths: float) -> None:
        self.state.require_times()
        self.state.pause()
        span = self.state.viewport.span
        self.state.reach(Span(*(edge + widths * span.duration for edge in span)))
        self.state.viewport.pan(widths, self.state.timeline)

    async def go_to(self) -> None:
        from gputui.tui.dialogs.basic import Field, Form

        def accept(values: list[str]) -> float:
            document = self.state.document
            now = document.edge if isinstance(document, Live) and document.place else None
            moment = parse_moment(values[0], self.state.timeline, until=now and now + 1)
            self._reach(moment)
            start, end = (timeline := self.state.timeline).extent
            if not start - max(1, timeline.interval) <= moment <= end + max(1, timeline.interval):
                raise GputuiError(f"that is outside the timeline; {describe_extent(timeline)}")
            return min(max(moment, start), end)

        self.state.require_times()
        form = Form("Go to", [Field("Time", "")], accept, "Go", note=f"Such as {_TIME_FORMS}")
        if (moment := await self.ui.ask(form)) is not None:
            self.go(moment)

    def go(self, moment: float) -> None:
        self.state.require_times()
        self.state.pause()
        self.state.viewport.place_cursor(moment, self.state.timeline)

    def _go_to_start(self) -> None:
        self._reach(0)
        self.go(self.state.timeline.extent.start)

    def _reach(self, moment: float) -> None:
        self.state.reach(Span(moment, moment + self.state.viewport.span.duration))

    def sample_in_cell(self, ruler: Ruler, x: int) -> float:
        """Of many, the one that stands out most, since that is what was pointed at."""
        timeline, frame = self.state.timeline, self.ui.frame
        if is_finer_than_samples(ruler.span, timeline):
            return ruler.time_at(x + 0.5)
        edges = np.array([ruler.time_at(x), ruler.time_at(x + 1)])
        edges += (-0.001 * (x == ruler.x), 0.001 * (x == ruler.x + ruler.width - 1))
        rows = slice(*timeline.times.searchsorted(edges).tolist())
        if rows.start == rows.stop:
            middle = min(max(ruler.time_at(x + 0.5), timeline.span.start), timeline.span.end)
            row = timeline.row_covering(middle)
            return middle if row is None else float(timeline.times[row])
        gpu = self.state.gpu
        oddness = np.zeros(rows.stop - rows.start)
        for series in (frame.shown_of(gpu) if gpu else []) or frame.shown_of(None):
            shares = series_values(timeline, series, gpu, rows) / frame.scale(series, gpu)
            if (known := shares[~np.isnan(shares)]).size:
                oddness = np.fmax(oddness, np.abs(shares - np.median(known)))
        return float(timeline.times[rows.stop - 1 - oddness[::-1].argmax()])

    def _centre(self, pointer: Pointer) -> None:
        if ruler := pointer.target.ruler:
            self.state.pause()
            self.state.viewport.centre(ruler.time_at(pointer.x + 0.5), self.state.timeline)

    def _select_phase(self, pointer: Pointer) -> None:
        state, ruler = self.state, pointer.target.ruler
        state.selected = pointer.target.id
        if ruler and state.gpu:
            phase = state.phases.at(state.timeline, state.gpu, ruler.time_at(pointer.x + 0.5))
            if phase:
                state.select(Span(max(phase.span.start, state.timeline.span.start), phase.span.end))

    def _step(self, direction: int, *, select: bool = False) -> None:
        """To the next cell that has a sample."""
        self.state.require_times()
        self.state.pause()
        if direction < 0 and self.state.viewport.cursor:
            self._reach(self.state.viewport.cursor - self.state.timeline.interval)
        viewport, timeline = self.state.viewport, self.state.timeline
        if is_finer_than_samples(viewport.span, timeline):
            self._step_a_cell(direction, select=select)
            return
        times = timeline.times
        if viewport.cursor is None:
            row = self.state.row
            viewport.cursor = self.state.visible.end if row is None else float(times[row])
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
        viewport, timeline = self.state.viewport, self.state.timeline
        if viewport.cursor is None:
            viewport.cursor = sum(viewport.span) / 2
            if not select:
                return
        step = max(self._ruler(viewport.span).cell_seconds, math.ulp(viewport.cursor))
        start, end = timeline.extent
        moment = min(max(viewport.cursor + direction * step, start), end)
        viewport.place_cursor(moment, timeline, select=select)

    def _ruler(self, span: Span) -> Ruler:
        shown = self.ui.frame.main_ruler
        return Ruler(0, shown.width if shown else 60, span)

    def _play_from(self, file: File) -> float | None:
        """None follows the end of a file that is still being written."""
        whole, viewport = file.timeline.span, self.state.viewport
        moment = viewport.cursor or viewport.span.end
        if moment < whole.end - 0.001:
            return moment
        return None if file.recording.growing else whole.start

    def _change_speed(self, steps: int) -> None:
        if not isinstance(file := self.state.document, File):
            raise GputuiError("Only a file can be played at another speed")
        file.speed = SPEEDS[max(0, min(SPEEDS.index(file.speed) + steps, len(SPEEDS) - 1))]
        if self.state.viewport.following:
            self.keep_playing()
        else:
            self.ui.say(f"{self.state.keymap.name('pause')} plays at {file.speed:g}×")

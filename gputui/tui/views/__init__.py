"""The main screen: a header, one of the views, and a footer."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from gputui.tui.actions import action_groups
from gputui.tui.documents.document import Document
from gputui.tui.state import ScreenState
from gputui.tui.ui import Gestures, Handler
from gputui.tui.views.base import View
from gputui.tui.views.fleet.view import FleetView
from gputui.tui.views.gpus.view import GpuView
from gputui.tui.views.jobs.table import JobList
from gputui.tui.views.jobs.view import JobsView
from gputui.tui.views.kernels.view import KernelView
from gputui.tui.views.why.view import WhyView
from gputui.tui.widgets.bars import draw_faults, draw_footer, draw_header, draw_message
from gputui.tui.widgets.frame import Frame

if TYPE_CHECKING:
    from gputui.tui.controls import Controls


def create_views() -> list[View]:
    gpus = GpuView(jobs := JobList())
    return [gpus, KernelView(gpus), JobsView(jobs, gpus), WhyView(jobs), FleetView()]


ACTION_GROUPS = action_groups(view.keys for view in create_views())


class MainScreen:
    def __init__(self, state: ScreenState, views: Iterable[View]) -> None:
        self.state, self.views = state, {view.name: view for view in views}
        for view in self.views.values():
            view.open(state)

    def start(self, controls: "Controls") -> None:
        self._controls = controls
        for view in self.views.values():
            view.start(controls)

    def open(self, document: Document) -> None:
        self.state.open(document)
        for view in self.views.values():
            view.open(self.state)

    def reset(self) -> None:
        for view in self.views.values():
            view.reset()

    @property
    def shown(self) -> View:
        if self.state.opened:
            return self.views[self.state.opened]
        return next(view for view in reversed(self.views.values()) if view.is_default)

    def actions(self) -> dict[str, Handler]:
        own = (item for view in self._by_rank() for item in view.actions().items())
        return self._controls.actions | dict(own)

    def gestures(self) -> dict[str, Gestures]:
        own = (item for view in self._by_rank() for item in view.gestures().items())
        return self._controls.gestures | dict(own)

    def draw(self, width: int, height: int, *, colourless: bool) -> Frame:
        (view := self.shown).update()
        frame = Frame(self.state, width, height, colourless=colourless)
        if view.is_retained and _follows_live(self.state):
            frame.lay_out(partial(_draw, frame, view))
        else:
            _draw(frame, view)
        return self._finished(frame)

    def advance(self, frame: Frame) -> Frame:
        """The last frame again, if nothing but samples has come since. It may be a new one."""
        (view := self.shown).update()
        if view.is_retained and frame.timeline is self.state.timeline:
            frame.catch_up()
            if frame.renew():
                return self._finished(frame)
        return self.draw(*frame.canvas.area[2:], colourless=frame.colourless)

    def _finished(self, frame: Frame) -> Frame:
        draw_message(frame)
        self.state.strips = frame.strips
        return frame

    def _by_rank(self) -> list[View]:
        """The shown one last, so that it wins."""
        shown = self.shown
        return sorted(self.views.values(), key=lambda view: view is shown)


def _draw(frame: Frame, view: View) -> None:
    frame.assume(_setting)
    header, body = frame.canvas.area.cut_top(frame.canvas.area.height > 1)
    footer, body = body.cut_bottom(has_room := frame.canvas.area.height > 4)
    draw_header(frame, header, heading := view.heading(frame))
    band, body = body.cut_top(bool(heading.faults) and has_room)
    draw_faults(frame, band, heading.faults)
    draw_footer(frame, footer, view.keymap, view.hints(frame))
    view.draw(frame, body)


def _follows_live(state: ScreenState) -> bool:
    is_live = state.document is state.live and not state.document.pager
    viewport = state.viewport
    return is_live and viewport.following and viewport.scrolls and viewport.cursor is None


def _setting(frame: Frame) -> object:
    """What any layout may rely on, since it seldom changes by itself."""
    state, timeline, live = frame.state, frame.timeline, frame.state.live
    return (
        (_follows_live(state), state.selected, state.suggested),
        (timeline.system, timeline.span.start, timeline.interval, timeline.layout),
        (len(timeline.events), len(timeline.sparse), len(timeline.warnings), bool(timeline.labels)),
        (frame.grid, frame.is_long, {key: it.keys() for key, it in frame.readings.items()}),
        live and (live.recording.progress, live.recording.failure, live.recording.links.copy()),
    )

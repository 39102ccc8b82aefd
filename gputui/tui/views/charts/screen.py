"""The chart view: a scrolling page of widgets, with a chart and a histogram for each resource."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from typing import ClassVar, cast

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from gputui.analysis.logged import logged_series
from gputui.analysis.series import has_column
from gputui.model.catalogue import BUILT_IN
from gputui.tui.dialogs.basic import as_text
from gputui.tui.drawing.canvas import Canvas, role_of, spelled
from gputui.tui.phases import ALL_TIME
from gputui.tui.state import ScreenState, range_text
from gputui.tui.textual_internals import PaintedApp
from gputui.tui.ui import Ui
from gputui.tui.views.charts.chart import Subject, draw_chart
from gputui.tui.views.charts.histogram import Spread, draw_spread, measure

_FIRST = ("gpu", "framebuffer", "power", "temperature", "cpu", "ram", "sm")
_GOOD_HEIGHT = 11
_EMPTY = " Nothing but zeros here"
_LONG_ROWS = 20_000
"""Of a longer timeline, a series is read only when the page comes near it."""


class Plot(Widget):
    """Drawn when it first scrolls into sight, and again only for another size."""

    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[Canvas], None]) -> None:
        super().__init__()
        self._draw, self._canvas = draw, Canvas(0, 0)

    def render_line(self, y: int) -> Strip:
        if self._canvas.area[2:] != self.size:
            self._canvas = Canvas(*self.size)
            self._draw(self._canvas)
        canvas, style = self._canvas, cast(PaintedApp, self.app).palette.style
        if y >= canvas.area.height:
            return Strip.blank(self.size.width)
        segments, x = [], 0
        chars, inks, papers = canvas.read(0, y, canvas.area.width)
        for (ink, paper), run in groupby(zip(inks, papers, strict=True)):
            text = chars[x : (x := x + len(list(run)))]
            segments.append(Segment(spelled(text), style((role_of(ink), role_of(paper)))))
        return Strip(segments, canvas.area.width)


class Chart(Plot):
    def __init__(self, subject: Subject, spread: Spread, front: Spread | None) -> None:
        super().__init__(partial(draw_chart, subject=subject, spread=spread, front=front))


class Histogram(Plot):
    def __init__(self, spread: Spread) -> None:
        super().__init__(partial(self._draw_named, spread._replace(name="Share of time")))

    @staticmethod
    def _draw_named(spread: Spread, canvas: Canvas) -> None:
        draw_spread(canvas, canvas.area, spread)


class Charts(ModalScreen[None]):
    """Of the selection, or else the view, as it was when they opened."""

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape,q", "close"),
        Binding("right,tab", "next_gpu(1)", priority=True),
        Binding("left,shift+tab", "next_gpu(-1)", priority=True),
        Binding("down,space", "move(1)", priority=True),
        Binding("up", "move(-1)", priority=True),
    ]
    DEFAULT_CSS = """
    Charts {
        background: $background;
        #heading, #keys { height: 1; padding: 0 1; background: $surface; }
        #keys { color: $text-muted; }
        VerticalScroll { scrollbar-size-vertical: 1; scrollbar-background: $surface; }
        Horizontal { padding-bottom: 1; }
        Chart { width: 1fr; height: 100%; }
        Histogram { width: 27; height: 100%; margin-left: 1; }
        &.medium Histogram { width: 37; }
        &.wide Histogram { width: 56; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "medium"), (160, "wide")]  # noqa: RUF012

    def __init__(self, state: ScreenState, ui: Ui) -> None:
        super().__init__()
        self._state, self._ui, frame = state, ui, ui.frame
        self._is_selection = state.viewport.selection is not None
        span = state.viewport.selection or state.visible
        is_moving = state.viewport.following and state.document is state.live
        timeline = state.timeline.frozen() if is_moving else state.timeline
        span = span._replace(start=min(span.start, span.end - timeline.interval))
        origin = timeline.origin if frame.shows_elapsed else None
        numbers = {label: n for n, label in enumerate(timeline.labels_within(ALL_TIME), 1)}
        labels = {label: numbers[label] for label in timeline.labels_within(span)}
        self._subject = Subject(timeline, state.gpu, span, origin, labels, frame.colourless)
        self._page, self._row_height = VerticalScroll(), _GOOD_HEIGHT
        self._waiting: Iterator[Widget] = iter(())

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield self._page
        dark = self._state.keymap.name("dark")
        gpus = "left/right GPU  " * (len(self._state.gpus) > 1)
        keys = f"up/down scroll  {gpus}{f'{dark} dark or light  ' * bool(dark)}esc close"
        yield Static(as_text(keys), id="keys")

    async def on_mount(self) -> None:
        await self._show()
        self.watch(self._page, "scroll_y", self.on_resize, init=False)

    def on_resize(self) -> None:
        """Whole charts fill the page, and one more waits below it."""
        room = max(1, self.app.size.height - 2)
        self._row_height = max(8, room // max(1, room // _GOOD_HEIGHT))
        wanted = int(self._page.scroll_y + room) // self._row_height + 1
        count = max(0, wanted - len(self._page.children))
        if more := list(
            islice(self._waiting, count if len(self._subject.timeline) > _LONG_ROWS else None)
        ):
            self._page.mount_all(more)
        for row in self._page.children:
            row.styles.height = self._row_height

    def on_key(self, event: events.Key) -> None:
        action = self._state.keymap.action(
            event.character if event.is_printable and event.character else event.key
        )
        if action == "charts":
            self.action_close()
        elif action == "dark":
            self._ui.do(action)
            self.query(Plot).refresh()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def action_move(self, rows: int) -> None:
        place = round(self._page.scroll_y / self._row_height) + rows
        self._page.scroll_to(y=place * self._row_height, animate=False, immediate=True)

    async def action_next_gpu(self, steps: int) -> None:
        if len(gpus := self._state.gpus) > 1 and (gpu := self._state.gpu):
            gpu = gpus[(gpus.index(gpu) + steps) % len(gpus)]
            self._state.selected, self._subject = gpu.key, self._subject._replace(gpu=gpu)
            await self._show()

    async def _show(self) -> None:
        subject, time_text = self._subject, self._ui.frame.time_text
        gpu, span = subject.gpu, subject.span
        heading = as_text(f"GPU {gpu.tag} {gpu.short_name}" if gpu else "Host", "bold")
        what = range_text(span, is_selection=self._is_selection)
        heading.append(f"  {what}, {time_text(span.start)} to {time_text(span.end)}", "not bold")
        self.query_one("#heading", Static).update(heading)
        place, count, rows = self._page.scroll_y, len(self._page.children), _rows(subject)
        with self.app.batch_update():
            await self._page.remove_children()
            await self._page.mount_all(list(islice(rows, max(1, count))) or [Static(_EMPTY)])
            self._waiting = rows
            self.on_resize()
        self._page.scroll_to(y=place, animate=False)


def _rows(subject: Subject) -> Iterator[Widget]:
    timeline, gpu, span, *_ = subject
    ranks = {id_: rank for rank, id_ in enumerate(_FIRST)}
    had = [it for it in BUILT_IN.lines if (gpu or it.on_host) and has_column(timeline, it, gpu)]
    had.sort(key=lambda series: ranks.get(series.id, len(ranks)))
    for series in [*had[:1], *logged_series(timeline, span), *had[1:]]:
        if spread := measure(timeline, series, gpu, span):
            sm = BUILT_IN.series["sm"]
            front = measure(timeline, sm, gpu, span) if series.id == "gpu" and sm in had else None
            yield Horizontal(Chart(subject, spread, front), Histogram(spread))

"""Which stretch of time is on screen, and where the cursor is in it."""

import math

from gputui.model.timeline import Span, Timeline

_FEWEST_SAMPLES = 5
_FOLLOWED_SAMPLES = (60, 120, 180, 240, 300)
"""A followed view widens through these as the samples come."""
_CLOSEST_S = 50e-6
"""A date in 64 bits is good to a quarter of a microsecond: a cell of a wide screen."""
EVERYTHING = math.inf


def extent(timeline: Timeline) -> Span:
    """All of it, and never an instant."""
    start, end = timeline.extent
    return Span(
        min(start, end - (timeline.interval if len(timeline) or not end else _CLOSEST_S)), end
    )


def is_finer_than_samples(span: Span, timeline: Timeline) -> bool:
    """Only kernels let a view get that close."""
    return bool(timeline.kernels.extent) and (
        not len(timeline) or span.duration < _FEWEST_SAMPLES * timeline.interval
    )


def lies_in(span: Span, moment: float) -> bool:
    """Give or take the rounding of times."""
    leeway = min(0.001, span.duration / 200)
    return span.start - leeway <= moment <= span.end + leeway


def _narrowest(timeline: Timeline) -> float:
    return _CLOSEST_S if timeline.kernels.extent else _FEWEST_SAMPLES * timeline.interval


class Viewport:
    def __init__(self, timeline: Timeline, *, following: bool) -> None:
        self.following = following
        self.span = extent(timeline)
        self.width: float | None = None
        """Of a followed view, once the user has chosen one."""
        self.scrolls = False
        """Columns lie on a fixed grid of time, so that old ones keep their shape."""
        self.cursor: float | None = None
        self.anchor: float | None = None

    @property
    def selection(self) -> Span | None:
        if self.cursor is None or self.anchor in (None, self.cursor):
            return None
        return Span(*sorted((self.anchor or 0, self.cursor)))

    def keep_up(self, timeline: Timeline, edge: float) -> None:
        if not self.following:
            return
        whole = extent(timeline)
        self.scrolls = self.width != EVERYTHING
        if self.scrolls:
            widths = [samples * timeline.interval for samples in _FOLLOWED_SAMPLES]
            wide_enough = next((w for w in widths if w >= edge - whole.start), widths[-1])
            self.span = Span(edge - (self.width or wide_enough), edge)
        else:
            self.span = Span(min(whole.start, edge - timeline.interval), edge)

    def show(self, span: Span, timeline: Timeline) -> None:
        """As near to that span as the timeline allows."""
        whole = extent(timeline)
        width = min(max(span.duration, _narrowest(timeline)), whole.duration)
        start = min(max(whole.start, (span.start + span.end - width) / 2), whole.end - width)
        self.span, self.scrolls = Span(start, start + width), False
        if self.cursor is not None and not self.selection and not lies_in(self.span, self.cursor):
            self.cursor = self.anchor = None

    def zoom(self, factor: float, timeline: Timeline, around: float | None = None) -> None:
        width = max(self.span.duration * factor, _narrowest(timeline))
        if self.following:
            width = max(width, _FEWEST_SAMPLES * timeline.interval)
            widest = max(extent(timeline).duration, _FOLLOWED_SAMPLES[0] * timeline.interval)
            self.width = EVERYTHING if factor > 1 and width > widest else width
            return
        if around is None:
            held = self.cursor is not None and lies_in(self.span, self.cursor)
            around = self.cursor if held and self.cursor else (self.span.start + self.span.end) / 2
        start = around - (around - self.span.start) * width / self.span.duration
        self.show(Span(start, start + width), timeline)

    def centre(self, moment: float, timeline: Timeline) -> None:
        half = self.span.duration / 2
        self.show(Span(moment - half, moment + half), timeline)

    def pan(self, widths: float, timeline: Timeline) -> None:
        self.centre(self.span.start + self.span.duration * (0.5 + widths), timeline)

    def place_cursor(self, moment: float, timeline: Timeline, *, select: bool = False) -> None:
        """The view moves if it must, a little further than needed."""
        self.anchor = (self.anchor or self.cursor) if select else None
        self.cursor = moment
        if not lies_in(self.span, moment):
            lead = self.span.duration * (0.3 if moment < self.span.start else -0.3)
            self.centre(moment + lead, timeline)

"""How the time in view, or in the selection, is spread over each resource's levels."""

import math
from functools import partial

from gputui.analysis.logged import logged_series
from gputui.model.catalogue import Series
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Rect
from gputui.tui.state import range_text
from gputui.tui.views.charts.histogram import Spread, draw_spread, measure
from gputui.tui.widgets.frame import Frame, Target

_LEAST_HEIGHT, _GOOD_HEIGHT, _BEST_HEIGHT, _COLUMN_WIDTH = 3, 6, 10, 36
_ALWAYS_FIRST = ("cpu", "ram")


def draw_histograms(frame: Frame, rect: Rect) -> None:
    frame.has_histograms, selection = True, frame.state.viewport.selection
    span = selection or frame.visible
    what = range_text(span, is_selection=bool(selection))
    title = (f"GPU {frame.gpu.tag}" if frame.gpu else "Host", "accent.bold"), (f" {what}", "text")
    frame.canvas.box(rect, title=title)
    frame.targets.append(Target(rect.cut_left(1)[0], "divider"))
    inner = rect.inside()
    columns = max(1, inner.width // _COLUMN_WIDTH)
    spreads, left_out = _spreads(frame, span, columns, inner.height)
    if not spreads:
        note = "Nothing but zeros here" if inner.height >= _LEAST_HEIGHT else ""
        frame.canvas.text(inner.x + 1, inner.y, note, "muted", inner.right)
        return
    rows = math.ceil(len(spreads) / columns)
    cells = inner.cut_top(min(rows * _BEST_HEIGHT, inner.height))[0].grid(columns, rows)
    for spread, cell in zip(spreads, cells, strict=False):
        draw_spread(frame.canvas, cell, spread)
    more = f"  {frame.state.keymap.name('histograms_wider')} for more" * bool(left_out)
    frame.canvas.text(inner.x, rect.bottom - 1, f" ↑ share of time{more} ", "muted", inner.right)


def _spreads(frame: Frame, span: Span, columns: int, height: int) -> tuple[list[Spread], int]:
    """And how many were not looked at for lack of room.

    What is drawn, CPU and RAM come first, and the others only if all stay tall enough.
    """

    def is_extra(series: Series) -> bool:
        is_hidden = frame.preferences.series.get(series.id) == "hidden"
        return is_hidden and series.id not in _ALWAYS_FIRST

    gpu, spreads = frame.gpu, list[Spread]()
    had = [*(frame.series_of(gpu) if gpu else ()), *frame.series_of(None)]
    waiting = sorted(had + logged_series(frame.timeline, span), key=is_extra)
    while waiting:
        least = _GOOD_HEIGHT if is_extra(waiting[0]) and spreads else _LEAST_HEIGHT
        if len(spreads) >= columns * (height // least):
            break
        key = (series := waiting.pop(0)), gpu and gpu.key, span
        if spread := frame.remember(key, partial(measure, frame.timeline, series, gpu, span)):
            spreads.append(spread)
    return spreads, len(waiting)

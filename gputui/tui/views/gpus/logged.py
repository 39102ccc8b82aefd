"""What a job logs with `gputui.log`, in strips under the graph."""

from functools import partial

import numpy as np

from gputui.analysis.logged import line_between, logged_series, value_at
from gputui.model.blocks import Times
from gputui.model.catalogue import Metric
from gputui.model.system import HOST
from gputui.text import shortened
from gputui.tui.drawing.canvas import Rect
from gputui.tui.drawing.glyphs import upright_bars
from gputui.tui.widgets.frame import Frame, Ruler, Target
from gputui.tui.widgets.graph import draw_cursor
from gputui.units import MISSING, format_amount

_TEXT_WIDTH, _VALUE_WIDTH = 22, 9
_KEPT_ROWS, _TALLEST = 7, 3
"""The panes keep so many rows, and at least half of what is left."""
_LOWEST = 0.04
"""The least value still shows, so that only what is missing is blank."""
_TOP = 0.85
"""Leaves a gap between strips."""


def cut_logged(frame: Frame, rect: Rect) -> tuple[Rect, Rect]:
    """The room for the strips, and the rest."""
    may_show = frame.timeline.sparse and rect.width > 2 * _TEXT_WIDTH
    lines = frame.assume(_count) if may_show else 0
    room = min(rect.height - _KEPT_ROWS, rect.height * 2 // 5)
    if not lines or room < 1:
        return rect.cut_bottom(0)
    shown = min(lines, room)
    return rect.cut_bottom(shown * min(_TALLEST, room // shown))


def _count(frame: Frame) -> int:
    return len(logged_series(frame.timeline, frame.visible))


def draw_logged(frame: Frame, rect: Rect) -> None:
    if not rect.is_empty:
        frame.live(_draw_strips, rect)


def _draw_strips(frame: Frame, rect: Rect) -> None:
    """In line with the graph, if there is just one."""
    lines = logged_series(frame.timeline, frame.visible)
    graph = frame.main_graph.ruler if frame.has_table and frame.main_graph else None
    ruler = graph or frame.ruler(rect.cut_left(_TEXT_WIDTH + 2)[1].cut_right(8)[1])
    shown = lines[: rect.height]
    for series, strip in zip(shown, rect.grid(1, len(shown)), strict=True):
        _draw_strip(frame, strip, ruler, series.metrics[0], series.colour)
    if more := len(lines) - len(shown):
        frame.canvas.text(ruler.x, rect.bottom - 1, f"+{more} more ", "muted", rect.right)
    frame.targets.append(Target(rect.cut_left(ruler.x - rect.x)[1], "history", ruler=ruler))
    draw_cursor(frame, ruler, rect)


def _draw_strip(frame: Frame, rect: Rect, ruler: Ruler, metric: Metric, ink: str) -> None:
    canvas, y, right = frame.canvas, rect.bottom - 1, ruler.x + ruler.width
    key = "logged", metric.id, ruler, len(frame.timeline.sparse[HOST, metric.id].times)
    values = frame.remember(key, partial(_values, frame, metric, ruler))
    for row, text in enumerate(_bars(values, rect.height), rect.y):
        canvas.glyphs(ruler.x, row, text, f"{ink}.pale")
    reading, room = _reading(frame, metric, values), min(ruler.x - rect.x - 3, 2 * _TEXT_WIDTH)
    number = format_amount(reading)
    if room < _TEXT_WIDTH - 1:  # Its name stands where those of the graph's lines do.
        canvas.text(rect.x, y, _brief(reading).rjust(ruler.x - rect.x - 1), "text.bold", ruler.x)
        canvas.text(right, y, shortened(metric.name, rect.right - right), ink)
        return
    number = number if len(number) <= _VALUE_WIDTH else _brief(reading)
    canvas.text(rect.x + 2, y, shortened(metric.name, room - _VALUE_WIDTH - 1), ink)
    canvas.text(rect.x + 2 + room - len(number), y, number, "text.bold")
    if rect.height > 1 and np.isfinite(values).any():
        for row, end in ((rect.y, np.nanmax(values)), (y, _floor(values))):
            canvas.text(right + 1, row, _brief(end), "muted", rect.right)


def _values(frame: Frame, metric: Metric, ruler: Ruler) -> Times:
    edges = np.linspace(*ruler.span, ruler.width + 1)
    return line_between(frame.timeline, metric, edges[:-1], edges[1:])


def _floor(values: Times) -> float:
    return min(0.0, float(np.nanmin(values)))


def _bars(values: Times, height: int) -> list[str]:
    if not np.isfinite(values).any():
        return []
    low = _floor(values)
    shares = _TOP * (values - low) / (float(np.nanmax(values)) - low or 1)
    return upright_bars(np.nan_to_num(np.maximum(shares, _LOWEST)).tolist(), height)


def _reading(frame: Frame, metric: Metric, drawn: Times) -> float | None:
    """That of the sample at the cursor, or else the last before it. A summary has a mean rate."""
    series = frame.timeline.sparse[HOST, metric.id]
    if frame.is_summary and series.is_of_intervals:
        return float(np.nanmean(drawn)) if np.isfinite(drawn).any() else None
    moment = frame.state.viewport.cursor or frame.visible.end
    return value_at(frame.timeline, metric, moment)


def _brief(value: float | None) -> str:
    if value is None:
        return MISSING
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if 1 <= abs(value) / size < 999.5:
            return f"{value / size:.3g}{suffix}"
    texts = (f"{value:.{digits}g}" for digits in (3, 2, 1))
    return next((it for it in texts if len(it) < 6), f"{value:.0e}".replace("e-0", "e-"))

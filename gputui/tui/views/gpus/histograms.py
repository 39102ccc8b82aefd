"""How the time in view, or in the selection, is spread over each resource's levels."""

import math
from functools import partial
from typing import NamedTuple

from gputui.analysis.series import as_percent, full_scale, series_values
from gputui.analysis.statistics import (
    BUCKETS,
    Histogram,
    Statistics,
    histogram,
    statistics,
    weights_of,
)
from gputui.model.catalogue import Series
from gputui.model.system import ESTIMATE_MARK
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Rect, Run, run_width
from gputui.tui.drawing.glyphs import upright_bars
from gputui.tui.views.gpus.panes import is_estimate
from gputui.tui.widgets.frame import Frame, Target
from gputui.units import format_duration, format_number, format_value

_LEAST_HEIGHT, _BEST_HEIGHT, _COLUMN_WIDTH = 4, 9, 37
_NUMBERS_BY_ROOM = ("mean", "p50", "p95", "max"), ("mean", "p95", "max"), ("mean", "max"), ("mean",)


class _Spread(NamedTuple):
    series: Series
    scale: float
    histogram: Histogram
    statistics: Statistics


def draw_histograms(frame: Frame, rect: Rect) -> None:
    frame.has_histograms, selection = True, frame.state.viewport.selection
    span = selection or frame.visible
    what = f"{format_duration(span.duration)} {'selected' if selection else 'in view'}"
    title = (f"GPU {frame.gpu.tag}" if frame.gpu else "Host", "accent.bold"), (f" {what}", "text")
    frame.canvas.box(rect, title=title)
    frame.targets.append(Target(rect.cut_left(1)[0], "divider"))
    inner = rect.inside()
    columns = max(1, inner.width // _COLUMN_WIDTH)
    room = columns * (inner.height // _LEAST_HEIGHT)
    spreads, left_out = _spreads(frame, span, room)
    if not spreads:
        note = "Nothing but zeros here" if room else ""
        frame.canvas.text(inner.x + 1, inner.y, note, "muted", inner.right)
        return
    rows = math.ceil(len(spreads) / columns)
    cells = inner.cut_top(rows * min(_BEST_HEIGHT, inner.height // rows))[0].grid(columns, rows)
    for spread, cell in zip(spreads, cells, strict=False):
        _draw_spread(frame, cell, spread)
    if left_out:
        note = f" {frame.state.keymap.name('histograms_wider')} widens for more "
        frame.canvas.text(inner.x + 1, rect.bottom - 1, note, "muted", inner.right)


def _spreads(frame: Frame, span: Span, room: int) -> tuple[list[_Spread], int]:
    """Those on the graph first, and how many were not looked at for lack of room."""
    gpu, spreads = frame.gpu, list[_Spread]()
    waiting = (frame.series_of(gpu) if gpu else []) + frame.series_of(None)
    waiting.sort(key=lambda series: frame.preferences.series[series.id] == "hidden")
    while waiting and len(spreads) < room:
        key = (series := waiting.pop(0)), gpu and gpu.key, span
        if spread := frame.remember(key, partial(_measure, frame, series, span)):
            spreads.append(spread)
    return spreads, len(waiting)


def _measure(frame: Frame, series: Series, span: Span) -> _Spread | None:
    timeline, gpu, rows = frame.timeline, frame.gpu, frame.timeline.rows(span)
    values, weights = series_values(timeline, series, gpu, rows), weights_of(timeline, rows, [span])
    scale = full_scale(timeline, series, gpu, rows)
    shares = histogram(as_percent(values, scale), weights)
    numbers = statistics(values, weights) if shares else None
    return _Spread(series, scale, shares, numbers) if shares and numbers else None


def _draw_spread(frame: Frame, cell: Rect, spread: _Spread) -> None:
    canvas, series, shares = frame.canvas, spread.series, spread.histogram.shares
    title, rest = cell.inside(1, 0).cut_top(1)
    rest = rest.cut_bottom(rest.height > 5)[1]
    numbers, rest = rest.cut_bottom(1)
    axis, bars = rest.cut_bottom(rest.height > 2)
    top = format_value(spread.scale, series.unit)
    if in_gib := series.unit.startswith("MiB") and spread.scale >= 1000:
        top = f"{format_number(spread.scale / 1024)} G{series.unit[1:]}"
    name = series.name + ESTIMATE_MARK * is_estimate(series, frame.gpu), f"{series.colour}.bold"
    idle = spread.histogram.idle_share
    _draw_title(frame, title, name, "" if axis.height else f" 0–{top}", idle)
    tallest = f"{math.ceil(100 * max(shares) - 0.5)}%"
    canvas.text(bars.x, bars.y, tallest, "muted", bars.right)
    bars = bars.cut_left(4)[1]
    if (each := bars.width // BUCKETS) and bars.height:
        heights = [share / max(shares) for share in shares]
        for y, row in enumerate(upright_bars(heights, bars.height), bars.y):
            gap = " " * (each > 1)
            canvas.glyphs(
                bars.x, y, "".join(c * (each - len(gap)) + gap for c in row), series.colour
            )
        canvas.tint(bars._replace(width=each * BUCKETS), "surface")
        if axis.height:
            canvas.text(bars.x, axis.y, "0" + top.rjust(each * BUCKETS - 1), "muted", axis.right)
    runs = _numbers(spread.statistics, cell.width, in_gib=in_gib)
    # Four clocks of four digits need the margins too.
    canvas.runs(cell.x + (run_width(runs) < cell.width), numbers.y, runs, cell.right)


def _draw_title(frame: Frame, rect: Rect, name: Run, scale: str, idle_share: float) -> None:
    """Short of room, the scale is left out."""
    idle = f" idle {format_value(100 * idle_share, '%')}" if idle_share else ""
    fits = len(name[0] + scale + idle) <= rect.width
    x = frame.canvas.runs(rect.x, rect.y, [name, (scale * fits, "muted")], rect.right)
    frame.canvas.text(max(x, rect.right - len(idle)), rect.y, idle, "muted", rect.right)


def _numbers(found: Statistics, room: int, *, in_gib: bool) -> list[Run]:
    """As many as fit whole."""

    def text(value: float) -> str:
        return format_number(value / 1024) if in_gib else f"{value:.{int(0 < value < 9.95)}f}"

    for names in _NUMBERS_BY_ROOM:
        runs: list[Run] = []
        for name in names:
            runs += (" " * bool(runs) + f"{name} ", "muted"), (text(getattr(found, name)), "text")
        if run_width(runs) <= room:
            return runs
    return []

"""One resource over a range, in its own unit: legend, labels and plot."""

import math
from typing import NamedTuple

import numpy as np

from gputui.analysis.series import Columns, series_values
from gputui.model.annotations import Label
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.plotting import Trace, chart_rows
from gputui.tui.drawing.canvas import Canvas, Rect, Run
from gputui.tui.views.charts.histogram import Spread, draw_rows, with_unit
from gputui.tui.widgets.frame import Ruler
from gputui.tui.widgets.graph import ticks

_GUTTER = 10
_ROUND = (1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15)
_CELLS_A_MARK = 8


class Subject(NamedTuple):
    timeline: Timeline
    gpu: Gpu | None
    span: Span
    origin: float | None
    """Of elapsed time. With None, times are by the clock."""
    labels: dict[Label, int]
    """With their numbers in the list of labels."""
    is_plain: bool
    """Areas must differ by their glyphs alone."""


def draw_chart(
    canvas: Canvas, subject: Subject, spread: Spread, front: Spread | None = None
) -> None:
    """`front` is in the same unit, and stands before it."""
    legend, rest = canvas.area.cut_top(1)
    lane, plot = rest.cut_top(bool(subject.labels))
    # With an odd number of rows, the middle tick is in the middle.
    plot = plot.cut_top(plot.height > 9 and plot.height % 2 == 0)[1]
    ruler = Ruler(_GUTTER + 1, plot.width - _GUTTER - 2, subject.span)
    if ruler.width < 4 or plot.height < 5:
        return
    unit, size = spread.unit
    peak = max(it.statistics.max for it in (spread, front or spread)) / size
    levels = _levels(100 if unit == "%" else peak - spread.floor, plot.height - 2)
    traces = _traces(subject, ruler, spread, front, levels[-1] / (plot.height - 2))
    marks = _draw_labels(canvas, subject, ruler, lane.y)
    x_ticks = dict(ticks(subject.span, ruler.width, subject.origin))
    y_ticks = {it: with_unit(spread.floor + it, unit).rjust(_GUTTER)[-_GUTTER:] for it in levels}
    drawn = list(traces.values())
    draw_rows(canvas, plot, chart_rows(drawn, levels[-1], x_ticks, y_ticks, plot.height, marks))
    title = spread.name.replace(spread.series.name, spread.series.full_name)
    runs: list[Run] = [(title, f"{spread.series.colour}.bold")]
    if isinstance(spread.series.full_scale, str) and unit[-2:] != "/s":
        runs.append((f" of {with_unit(spread.scale / size, unit)}", "muted"))
    x = canvas.runs(1, legend.y, runs, legend.right)
    for name, trace in traces.items():
        x = canvas.runs(x, legend.y, [(f"  {trace.glyph}", trace.ink)], legend.right)
        if trace.kind == "area":
            canvas.tint(Rect(x - 1, legend.y, 1, 1), trace.ink)
        x = canvas.text(x + 1, legend.y, name, "muted")


def _levels(peak: float, rows: int) -> list[float]:
    """Round steps from zero, evenly spread over the rows, that hold the peak most tightly."""

    def steps(count: int) -> list[float]:
        power = 10.0 ** math.floor(math.log10(peak / count))
        step = next(power * it for it in _ROUND if power * it * count >= peak)
        return [step * n for n in range(count + 1)]

    counts = [n for n in (5, 4, 3) if (rows - 1) % n == 0 and rows > 2 * n]
    return min(map(steps, [*counts, 2]), key=lambda levels: levels[-1])


def _traces(
    subject: Subject, ruler: Ruler, spread: Spread, front: Spread | None, row: float
) -> dict[str, Trace]:
    """By their names in the legend. A column's extremes show where they are far from its mean."""
    columns = Columns(subject.timeline, subject.span, ruler.width)
    shown = [it.series for it in (spread, front) if it]
    values = [series_values(subject.timeline, it, subject.gpu, columns.rows) for it in shown]
    envelope = columns.reduce(np.array(values) - spread.floor)
    means, lows, highs = (part / spread.unit[1] for part in envelope)
    mean, low, high, colour = means[0], lows[0], highs[0], spread.series.colour
    traces = {}
    if (is_higher := high - mean > row).any():
        peaks = np.where(is_higher, high, np.nan).tolist()
        traces["highest"] = Trace(peaks, ":", f"{colour}.faint", "cells")
    if front:
        busy = Trace(mean.tolist(), "░", f"{colour}.35")
        traces["busy"] = busy._replace(kind="cells") if subject.is_plain else busy
        traces["SM activity"] = Trace(means[1].tolist(), "█", f"{front.series.colour}.60")
    else:
        traces["mean"] = Trace(mean.tolist(), "█", f"{colour}.60")
    if (is_lower := np.fmax(mean, means[-1]) - low > 2 * row).any():
        dips = np.where(is_lower, low, np.nan).tolist()
        traces["lowest"] = Trace(dips, "─", colour, "points")
    return traces


def _draw_labels(canvas: Canvas, subject: Subject, ruler: Ruler, y: int) -> list[int]:
    """Returns the columns where they begin and end, unless those are too many to help."""
    places = {ruler.x_of(label.start): label for label in subject.labels}  # The innermost wins.
    starts, marks = list(places), list[int]()
    for (x, label), following in zip(places.items(), [*starts[1:], None], strict=False):
        end = ruler.x_of(subject.timeline.label_span(label).end)
        canvas.tint(Rect(x, y, end - x, 1), "label.wash")
        stop = following or ruler.x + ruler.width + 1
        number, room = str(subject.labels[label]), stop - x - 1
        name = label.name if room >= min(5, len(label.name)) else number * (room >= len(number))
        canvas.text(x, y, "▏◆"[label.is_instant] + name, "label", stop)
        marks += x - ruler.x, end - ruler.x
    return marks if len(set(marks)) * _CELLS_A_MARK <= ruler.width else []

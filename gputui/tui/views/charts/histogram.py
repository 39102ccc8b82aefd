"""One resource's histogram over a range, with its name and figures."""

from typing import NamedTuple

from gputui.analysis.series import as_percent, full_scale, is_estimate, round_beyond, series_values
from gputui.analysis.statistics import (
    BUCKETS,
    Histogram,
    Statistics,
    histogram,
    peak,
    statistics,
    weights_of,
)
from gputui.model.catalogue import Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.timeline import Span, Timeline
from gputui.plotting import Rows, histogram_rows
from gputui.tui.drawing.canvas import Canvas, Rect, Run, run_width
from gputui.units import format_amount, format_number, format_value

_NUMBERS_BY_ROOM = ("mean", "p50", "p95", "max"), ("mean", "p95", "max"), ("mean", "max"), ("mean",)


class Spread(NamedTuple):
    series: Series
    name: str
    scale: float
    histogram: Histogram
    statistics: Statistics
    floor: float
    """Where its scale begins: at zero, unless a job has logged something below that."""

    @property
    def unit(self) -> tuple[str, int]:
        """The one that suits its scale, and how many of the series' own that is."""
        unit = self.series.unit
        return (f"G{unit[1:]}", 1024) if unit[:3] == "MiB" and self.scale >= 1000 else (unit, 1)


def measure(timeline: Timeline, series: Series, gpu: Gpu | None, span: Span) -> Spread | None:
    """None where there is nothing but zeros."""
    rows = timeline.rows(span)
    values, weights = series_values(timeline, series, gpu, rows), weights_of(timeline, rows, [span])
    scale = full_scale(timeline, series, gpu, rows)
    floor = -round_beyond(1.01 * (peak(-values) or 0)) if series.logged else 0
    shares = histogram(as_percent(values - floor, scale - floor or 1), weights)
    numbers = statistics(values, weights) if shares else None
    is_hosts = series.on_host and gpu is not None and not series.logged
    name = "Host " * is_hosts + series.name + ESTIMATE_MARK * is_estimate(series, gpu)
    return Spread(series, name, scale, shares, numbers, floor) if shares and numbers else None


def draw_spread(canvas: Canvas, cell: Rect, spread: Spread) -> None:
    """A short one has its figures beside its name."""
    (unit, size), colour = spread.unit, spread.series.colour
    title, rest = cell.cut_top(1)
    numbers, plot = rest.cut_bottom(rest.height > 3)
    idle = spread.histogram.idle_share
    idle_text = f" {'idle' if unit else 'zero'} {format_value(100 * idle, '%')}" if idle else ""
    x = canvas.text(title.x + 1, title.y, spread.name, f"{colour}.bold", title.right)
    right = max(x, title.right - len(idle_text) - 1)
    canvas.text(right, title.y, idle_text, "muted", title.right)
    if numbers.is_empty:
        canvas.runs(x + 1, title.y, _numbers(spread, right - x - 1), right)
    else:
        runs = _numbers(spread, cell.width)
        # Four clocks of four digits need the margins too.
        canvas.runs(cell.x + (run_width(runs) < cell.width), numbers.y, runs, cell.right)
    step = (spread.scale - spread.floor) / size / BUCKETS
    edges = [with_unit(round(spread.floor + n * step, 15), "") for n in range(BUCKETS)]
    edges.append(with_unit(spread.scale / size, unit))
    shares = spread.histogram.shares
    draw_rows(canvas, plot, histogram_rows(shares, edges, plot.width, plot.height, f"{colour}.80"))


def with_unit(value: float, unit: str) -> str:
    is_usual = 1 <= abs(value) < 1e7
    number = format_number(value).removesuffix(".0") if is_usual else f"{value + 0:.2g}"
    return number + " " * (unit not in ("", "%", "°C")) + unit


def draw_rows(canvas: Canvas, rect: Rect, rows: Rows) -> None:
    for y, row in enumerate(rows, rect.y):
        x = rect.x
        for text, ink, paper in row:
            canvas.glyphs(x, y, text, ink or "muted")
            if paper:
                canvas.tint(Rect(x, y, len(text), 1), paper)
            x += len(text)


def _numbers(spread: Spread, room: int) -> list[Run]:
    """As many as fit whole."""

    def text(value: float) -> str:
        if spread.series.logged:
            return format_amount(value)
        size = spread.unit[1]
        return format_number(value / size) if size > 1 else f"{value:.{int(0 < value < 9.95)}f}"

    for names in _NUMBERS_BY_ROOM:
        runs: list[Run] = []
        for name in names:
            value = getattr(spread.statistics, name)
            runs += (" " * bool(runs) + f"{name} ", "muted"), (text(value), "text")
        if run_width(runs) <= room:
            return runs
    return []

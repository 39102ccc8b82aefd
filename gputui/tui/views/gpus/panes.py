"""The boxes of a GPU, of the host and of a resource, and the gauges in them."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import repeat
from operator import itemgetter

import numpy as np

from gputui.analysis.series import is_estimate
from gputui.model.catalogue import BUILT_IN, Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.canvas import Rect, Run, run_width
from gputui.tui.drawing.glyphs import sparks
from gputui.tui.strips import SeriesOf
from gputui.tui.views.gpus.advice import advice_now
from gputui.tui.widgets.conditions import Fault, condition
from gputui.tui.widgets.frame import Frame, Line, Lines, Ruler, Target, series_on
from gputui.tui.widgets.gpu_rows import IN_ROW, model_of
from gputui.tui.widgets.graph import draw_cursor, draw_graph, draw_heat_map, lines_of
from gputui.units import format_share, format_value

_FIRST = ("gpu", "sm", "framebuffer", "tensor", "dram", "power", "bus", "clock", "temperature")
_RANKS = {
    line: ([*_FIRST, *BUILT_IN.series].index(line.id), place)
    for place, line in enumerate(BUILT_IN.lines)
}
_LEVELS = "clock", "memory_clock", "fan", "temperature", "power", "framebuffer", "ram"
"""These are never zero, and say something only when they move."""
_TRACE, _MOVES_BY = 0.01, 0.03
"""Shares of a series' scale."""
_TEXT_WIDTH = 16
"""Of a gauge's name and value."""
_GAUGES_FROM_WIDTH, _ALL_GAUGES_BELOW = 96, 40
_GPU_INKS = ("gpu", "sm", "framebuffer")
_MEAN = itemgetter(0)
_LEAST_HEIGHT, _LEAST_WIDTH = 4, 36


def draw_gpu_pane(
    frame: Frame, rect: Rect, gpu: Gpu, *, gauges: bool, host: Sequence[Series] = ()
) -> None:
    """`host` are the host's lines that have nowhere else to go."""
    frame.targets.append(Target(rect, "gpu", gpu.key))
    _draw_border(frame, rect, gpu)
    inner = rect.inside()
    width = _gauge_width(frame, inner.width) if gauges else 0
    if width and (chosen := _gauges_of(frame, gpu)):
        left, inner = inner.cut_left(width + 2)
        if (rest := _draw_gauges(frame, left.inside(1, 0), gpu, chosen).cut_top(1)[1]).height > 1:
            frame.live(_draw_advice, rest, gpu)
    draw_graph(frame, inner, lines_of(frame, gpu, [*frame.shown_of(gpu), *host]), gpu)


def _draw_advice(frame: Frame, rect: Rect, gpu: Gpu) -> None:
    if diagnosis := condition(frame, gpu).diagnosis:
        text = advice_now(frame, gpu, diagnosis)
        frame.keep(rect, text, partial(frame.canvas.paragraph, rect, text, "muted"))


def draw_host_pane(frame: Frame, rect: Rect, *, gauges: bool = True, alone: bool = False) -> None:
    name = f" {frame.timeline.system.host_name or ''}".rstrip()
    frame.canvas.box(rect, title=[("Host", "accent.bold"), (name, "text")])
    inner = rect.inside()
    if gauges and (width := _gauge_width(frame, inner.width)):
        left, inner = inner.cut_left(width + 2)
        _draw_gauges(frame, left.inside(1, 0), None, _gauges_of(frame, None))
    draw_graph(frame, inner, lines_of(frame, None, frame.shown_of(None)), None, labelled=alone)


def draw_host_strips(frame: Frame, rect: Rect) -> None:
    """A row for each of the host's shown series, in line with the graph if there is just one."""
    if not (area := rect.cut_left(6)[1].cut_right(14)[1]).is_empty:
        frame.live(_draw_host_strips, rect, area, frame.shown_of(None)[: rect.height])


def _draw_host_strips(frame: Frame, rect: Rect, area: Rect, chosen: Lines) -> None:
    own = frame.main_graph.ruler if frame.has_table and frame.main_graph else None
    ruler = own or frame.ruler(area)
    span = "" if own else f" {frame.span_text}"
    lines = _sparklines(frame, ruler, series_on(None, chosen), None)
    for y, (series, line) in enumerate(zip(chosen, lines, strict=True), rect.y):
        frame.canvas.text(max(rect.x, ruler.x - 5), y, "Host", "muted", ruler.x)
        frame.canvas.glyphs(ruler.x, y, line, f"{series.colour}.pale")
        ink = series.colour + ".bold" * (frame.preferences.series[series.id] == "bold")
        frame.canvas.runs(
            ruler.x + ruler.width + 1, y, [(series.name, ink), (span, "muted")], rect.right
        )
    draw_cursor(frame, ruler, rect)


def _draw_border(frame: Frame, rect: Rect, gpu: Gpu) -> None:
    chosen, fault = gpu is frame.gpu and len(frame.gpus) > 1, condition(frame, gpu).fault
    ink = "danger" if fault and fault.is_serious else "accent.pale" if chosen else "border"
    frame.canvas.box(rect, ink)
    name = gpu.short_name * (frame.has_table or not frame.has_rows)
    title = partial(
        _border_title, "▸ " * (chosen and not frame.has_table), gpu.tag, name, rect.width
    )

    def draw_title(frame: Frame) -> None:
        frame.canvas.title(rect, ink, title(*condition(frame, gpu)[1:5]))

    frame.live(draw_title)


@lru_cache(maxsize=32)
def _border_title(
    marker: str,
    tag: str,
    name: str,
    width: int,
    state: Run,
    note: Run | None,
    detail: str,
    fault: Fault | None,
) -> list[Run]:
    gpu: Run = f"GPU {tag}", "accent.bold"
    notes = [state, note, (detail, "text")]
    if fault and fault.is_serious:
        notes = [fault.run]
    elif detail == state[0]:
        notes.pop()
    runs = [run for note in notes if note and note[0] for run in (("  ", "text"), note)]
    if runs and runs[-1][1] == "text" and run_width([gpu, *runs[:-1]]) + 24 > width:
        del runs[-2:]
    if name and len(name) >= width - 4 - run_width([gpu, *runs]):
        name = model_of(name)
    return [(marker, "accent.bold"), gpu, (f" {name}" * (name not in ("", "GPU")), "muted"), *runs]


def _gauge_width(frame: Frame, pane_width: int) -> int:
    """The graph gets the width. Only where no row gives the values do they come first."""
    if pane_width >= _GAUGES_FROM_WIDTH:
        return min(44, pane_width // 4)
    if frame.has_rows or frame.has_histograms:
        return 0
    return max(0, pane_width - 2) if pane_width < _ALL_GAUGES_BELOW else _TEXT_WIDTH


def reading_text(frame: Frame, series: Series, gpu: Gpu | None) -> str:
    """Against its limit, where that is known."""
    value = frame.figure(series, gpu)
    if isinstance(series.full_scale, str) and series.unit != "MiB/s":
        text = format_share(value, frame.limit(series, gpu), series.unit)
    else:
        text = format_value(value, series.unit)
    return ESTIMATE_MARK * (value is not None and is_estimate(series, gpu)) + text


def figure_text(frame: Frame, series: Series, gpu: Gpu | None) -> str:
    value = frame.figure(series, gpu)
    mark = ESTIMATE_MARK * (value is not None and is_estimate(series, gpu))
    return mark + format_value(value, series.unit)


def _draw_gauges(frame: Frame, rect: Rect, gpu: Gpu | None, chosen: Sequence[Series]) -> Rect:
    """Each a value and its sparkline over the graph's span, as many as fit. Returns the rest."""
    shown, kept = frame.shown_of(gpu), chosen[: rect.height]
    spark, source = rect.cut_left(_TEXT_WIDTH + 1)[1], series_on(gpu, kept)
    has_sparks = bool(kept) and spark.width >= 4
    if has_sparks:
        span = f" {frame.span_text} "
        x = max(spark.x, spark.right - len(span))
        frame.canvas.text(x, rect.bottom, span, "muted", spark.right)
    rows = []
    for y, series in enumerate(kept, rect.y):
        x = frame.canvas.text(rect.x, y, series.name, series.colour, rect.right)
        rows.append(
            (series, x, y, "text.bold" if series in shown else "text", f"{series.colour}.pale")
        )
        frame.targets.append(Target(Rect(rect.x, y, 6, 1), "action", SERIES_PREFIX + series.id))
    left, right = rect.x + _TEXT_WIDTH, rect.right

    def draw_values(frame: Frame) -> None:
        lines = _sparklines(frame, frame.ruler(spark), source, gpu) if has_sparks else repeat("")
        for (series, x, y, ink, pale), line in zip(rows, lines, strict=False):
            number = figure_text(frame, series, gpu).rjust(left - x)
            frame.canvas.runs(x, y, ((number, ink), (line and f" {line}", pale)), right)

    frame.live(draw_values)
    return rect.cut_top(len(kept))[1]


def _gauges_of(frame: Frame, gpu: Gpu | None) -> list[Series]:
    """Those zero or level all across the view have none, so no gauge comes and goes quickly."""
    shown, found, rest = frame.shown_of(gpu), [], []
    for series in frame.series_of(gpu):
        is_in_row = series.id in IN_ROW and series is BUILT_IN.series[series.id]
        if is_in_row and not frame.has_rows:
            found.append(series)
        elif series in shown and (is_in_row or series.on_host or frame.is_long):
            found += [series] * (not is_in_row)
        elif not frame.is_long:
            rest.append(series)
    source = series_on(gpu, rest)

    def tells(frame: Frame, series: Series, low: float, high: float) -> bool:
        if series in shown:
            return True
        if series.id in _LEVELS:
            return high > low and high - low > _MOVES_BY * frame.scale(series, gpu, high)
        return high >= _TRACE * frame.scale(series, gpu, high)

    def telling(frame: Frame) -> list[Series]:
        if frame.rows.stop <= frame.rows.start:
            return []
        values = source.table(frame.timeline, frame.rows)
        lows, highs = np.fmin.reduce(values, 1).tolist(), np.fmax.reduce(values, 1).tolist()
        ranges = zip(rest, lows, highs, strict=True)
        return [it for it, low, high in ranges if high > 0 and tells(frame, it, low, high)]

    if rest:
        found += frame.assume(lambda it: it.remember((source, shown), partial(telling, it)))
    return sorted(found, key=_RANKS.__getitem__)


def _sparklines(frame: Frame, ruler: Ruler, source: SeriesOf, gpu: Gpu | None) -> list[str]:
    strip, scales = frame.strip(ruler, source), [frame.scale(it, gpu) for it, _ in source.lines]
    text = "".join(strip.draw(scales, lambda x: sparks(map(_MEAN, strip.cells[x]), scales)))
    return [text[row :: len(scales)] for row in range(len(scales))]


def draw_resources(frame: Frame, rect: Rect, gpus: list[Gpu]) -> None:
    """A graph for each resource, in its own unit, with a line or a heat map's row for each GPU."""
    had = {series for gpu in (*gpus, None) for series in frame.shown_of(gpu)}
    if not (chosen := [series for series in BUILT_IN.lines if series in had]):
        frame.canvas.text(rect.x + 1, rect.y, "Every series is hidden", "muted", rect.right)
        return
    most_rows = max(1, rect.height // max(_LEAST_HEIGHT, min(len(gpus), 8) + 2))
    columns = min(math.ceil(len(chosen) / most_rows), max(1, rect.width // _LEAST_WIDTH))
    rows = min(most_rows, math.ceil(len(chosen) / columns))
    for place, (series, cell) in enumerate(zip(chosen, rect.grid(columns, rows), strict=False)):
        owners: list[Gpu | None] = [None]
        if not series.on_host:
            owners = [gpu for gpu in gpus if frame.series_of(gpu, [series])]
        if len(owners) > len(_GPU_INKS):
            frame.canvas.box(cell, title=_title(frame, series, []))
            draw_heat_map(frame, cell.inside(), series, list(filter(None, owners)))
            continue
        lines = _lines(frame, series, owners)
        frame.canvas.box(cell, title=_title(frame, series, lines))
        lanes_of = owners[0] if place == 0 and len(owners) == 1 else None
        draw_graph(frame, cell.inside(), lines, lanes_of, own_unit=True, labelled=place < columns)
    if (left_out := len(chosen) - columns * rows) > 0:
        note = f" no room for {left_out} more "
        frame.canvas.text(max(rect.x, rect.right - len(note) - 1), rect.y, note, "warning")


def _lines(frame: Frame, series: Series, owners: list[Gpu | None]) -> list[Line]:
    if len(owners) == 1:
        return lines_of(frame, owners[0], [series])
    scale = max(frame.scale(series, gpu) for gpu in owners)
    return [
        Line(series, gpu, scale, _GPU_INKS[n], f"GPU {gpu.tag}")
        for n, gpu in enumerate(filter(None, owners))
    ]


def _title(frame: Frame, series: Series, lines: list[Line]) -> list[Run]:
    title: list[Run] = [(series.full_name, f"{series.colour}.bold")]
    if len(lines) == 1:
        return [*title, (f"  {reading_text(frame, series, lines[0].gpu)}", "text")]
    for line in lines:
        value = figure_text(frame, series, line.gpu)
        title += (f"  {line.gpu and line.gpu.tag}:", f"{line.ink}.bold"), (value, "text")
    return title

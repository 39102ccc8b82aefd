"""The boxes of a GPU, of the host and of a resource, and the gauges in them."""

import math
from collections.abc import Sequence

import numpy as np

from gputui.analysis.series import Columns, device_of, series_reading, series_values
from gputui.model.catalogue import BUILT_IN, Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.canvas import Rect, Run, run_width
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.views.gpus.advice import advice_now
from gputui.tui.widgets.conditions import condition
from gputui.tui.widgets.frame import Frame, Line, Ruler, Target
from gputui.tui.widgets.gpu_rows import IN_ROW, model_of
from gputui.tui.widgets.graph import draw_cursor, draw_graph, draw_heat_map, lines_of
from gputui.units import format_duration, format_share, format_value

_FIRST = ("gpu", "sm", "framebuffer", "tensor", "dram", "power", "bus", "clock", "temperature")
_RANKS = {id_: rank for rank, id_ in enumerate(dict.fromkeys([*_FIRST, *BUILT_IN.series]))}
_LEVELS = "clock", "memory_clock", "fan", "temperature", "power", "framebuffer", "ram"
"""These are never zero, and say something only when they move."""
_TRACE, _MOVES_BY = 0.01, 0.03
"""Shares of a series' scale."""
_TEXT_WIDTH = 16
"""Of a gauge's name and value."""
_GAUGES_FROM_WIDTH, _ALL_GAUGES_BELOW = 96, 40
_GPU_INKS = ("gpu", "sm", "framebuffer")
_LEAST_HEIGHT, _LEAST_WIDTH = 4, 36


def draw_gpu_pane(
    frame: Frame, rect: Rect, gpu: Gpu, *, gauges: bool, host: Sequence[Series] = ()
) -> None:
    """`host` are the host's lines that have nowhere else to go."""
    frame.targets.append(Target(rect, "gpu", gpu.key))
    _draw_border(frame, rect, gpu)
    inner = rect.inside()
    if gauges and (width := _gauge_width(frame, inner.width)) and _gauges_of(frame, gpu):
        left, inner = inner.cut_left(width + 2)
        rest = draw_gauges(frame, left.inside(1, 0), gpu).cut_top(1)[1]
        if rest.height > 1 and (diagnosis := condition(frame, gpu).diagnosis):
            frame.canvas.paragraph(rest, advice_now(frame, gpu, diagnosis), "muted")
    draw_graph(frame, inner, lines_of(frame, gpu, [*frame.shown_of(gpu), *host]), gpu)


def draw_host_pane(frame: Frame, rect: Rect, *, gauges: bool = True, alone: bool = False) -> None:
    name = f" {frame.timeline.system.host_name or ''}".rstrip()
    frame.canvas.box(rect, title=[("Host", "accent.bold"), (name, "text")])
    inner = rect.inside()
    if gauges and (width := _gauge_width(frame, inner.width)):
        left, inner = inner.cut_left(width + 2)
        draw_gauges(frame, left.inside(1, 0), None)
    draw_graph(frame, inner, lines_of(frame, None, frame.shown_of(None)), None, labelled=alone)


def draw_host_strips(frame: Frame, rect: Rect) -> None:
    """A row for each of the host's shown series, in line with the graph if there is just one."""
    if (area := rect.cut_left(6)[1].cut_right(14)[1]).is_empty:
        return
    own = frame.main_graph.ruler if frame.has_table and frame.main_graph else None
    ruler = own or frame.ruler(area)
    span = "" if own else f" {format_duration(frame.state.viewport.span.duration)}"
    chosen = frame.shown_of(None)[: rect.height]
    lines = _sparklines(frame, ruler, None, chosen)
    for y, (series, line) in enumerate(zip(chosen, lines, strict=True), rect.y):
        frame.canvas.text(max(rect.x, ruler.x - 5), y, "Host", "muted", ruler.x)
        frame.canvas.glyphs(ruler.x, y, line, f"{series.colour}.pale")
        ink = series.colour + ".bold" * (frame.preferences.series[series.id] == "bold")
        frame.canvas.runs(
            ruler.x + ruler.width + 1, y, [(series.name, ink), (span, "muted")], rect.right
        )
    draw_cursor(frame, ruler, rect)


def _draw_border(frame: Frame, rect: Rect, gpu: Gpu) -> None:
    chosen, found = gpu is frame.gpu and len(frame.gpus) > 1, condition(frame, gpu)
    tag: Run = (f"GPU {gpu.tag}", "accent.bold")
    notes = [found.state, found.note, (found.detail, "text")]
    if found.fault and found.fault.is_serious:
        notes = [found.fault.run]
    elif found.detail == found.state[0]:
        notes.pop()
    runs = [run for note in notes if note and note[0] for run in (("  ", "text"), note)]
    if runs and runs[-1][1] == "text" and run_width([tag, *runs[:-1]]) + 24 > rect.width:
        del runs[-2:]
    room = rect.width - 4 - run_width([tag, *runs])
    name = gpu.short_name if len(gpu.short_name) < room else model_of(gpu.short_name)
    name = f" {name}" * (name != "GPU" and (frame.has_table or not frame.has_rows))
    is_faulty = found.fault and found.fault.is_serious
    ink = "danger" if is_faulty else "accent.pale" if chosen else "border"
    marker: Run = "▸ " * (chosen and not frame.has_table), "accent.bold"
    frame.canvas.box(rect, ink, [marker, tag, (name, "muted"), *runs])


def _gauge_width(frame: Frame, pane_width: int) -> int:
    """The graph gets the width. Only where no row gives the values do they come first."""
    if pane_width >= _GAUGES_FROM_WIDTH:
        return min(44, pane_width // 4)
    if frame.has_rows or frame.has_histograms:
        return 0
    return max(0, pane_width - 2) if pane_width < _ALL_GAUGES_BELOW else _TEXT_WIDTH


def reading_text(frame: Frame, series: Series, gpu: Gpu | None) -> str:
    """Against its limit, where that is known."""
    value = _figure(frame, series, gpu)
    if isinstance(series.full_scale, str) and series.unit != "MiB/s":
        text = format_share(value, frame.limit(series, gpu), series.unit)
    else:
        text = format_value(value, series.unit)
    return ESTIMATE_MARK * (value is not None and is_estimate(series, gpu)) + text


def figure_text(frame: Frame, series: Series, gpu: Gpu | None) -> str:
    value = _figure(frame, series, gpu)
    mark = ESTIMATE_MARK * (value is not None and is_estimate(series, gpu))
    return mark + format_value(value, series.unit)


def _figure(frame: Frame, series: Series, gpu: Gpu | None) -> float | None:
    return series_reading(series, frame.figures(None if series.on_host else gpu))


def is_estimate(series: Series, gpu: Gpu | None) -> bool:
    return gpu is not None and gpu.is_estimated(series.metrics[0].id)


def draw_gauges(frame: Frame, rect: Rect, gpu: Gpu | None) -> Rect:
    """Each a value and its sparkline over the graph's span, as many as fit. Returns the rest."""
    canvas, shown = frame.canvas, frame.shown_of(gpu)
    kept = _gauges_of(frame, gpu)[: rect.height]
    spark = rect.cut_left(_TEXT_WIDTH + 1)[1]
    lines = [""] * len(kept)
    if kept and spark.width >= 4:
        lines = _sparklines(frame, frame.ruler(spark), gpu, kept)
        span = f" {format_duration(frame.state.viewport.span.duration)} "
        canvas.text(max(spark.x, spark.right - len(span)), rect.bottom, span, "muted", spark.right)
    for y, (series, line) in enumerate(zip(kept, lines, strict=True), rect.y):
        number = figure_text(frame, series, gpu).rjust(_TEXT_WIDTH - len(series.name))
        runs = (
            (series.name, series.colour),
            (number, "text.bold" if series in shown else "text"),
            (f" {line}" * bool(line), f"{series.colour}.pale"),
        )
        canvas.runs(rect.x, y, runs, rect.right)
        frame.targets.append(Target(Rect(rect.x, y, 6, 1), "action", SERIES_PREFIX + series.id))
    return rect.cut_top(len(kept))[1]


def _gauges_of(frame: Frame, gpu: Gpu | None) -> list[Series]:
    """Those zero or level all across the view have none, so no gauge comes and goes quickly."""
    shown = frame.shown_of(gpu)

    def is_settled(series: Series) -> bool | None:
        """Whether it has one, where that does not depend on its values."""
        is_in_row = series.id in IN_ROW and series is BUILT_IN.series[series.id]
        if is_in_row and not frame.has_rows:
            return True
        if series in shown and (is_in_row or series.on_host or frame.is_long):
            return not is_in_row
        return False if frame.is_long or frame.rows.stop <= frame.rows.start else None

    def tells(series: Series, low: float, high: float) -> bool:
        if not high > 0:
            return False
        if series in shown:
            return True
        if series.id in _LEVELS:
            return high > low and high - low > _MOVES_BY * frame.scale(series, gpu)
        return high >= _TRACE * frame.scale(series, gpu)

    def find() -> list[Series]:
        has = {series: is_settled(series) for series in frame.series_of(gpu)}
        if rest := [series for series, answer in has.items() if answer is None]:
            values = np.array([series_values(frame.timeline, it, gpu, frame.rows) for it in rest])
            lows, highs = (edge.reduce(values, axis=1).tolist() for edge in (np.fmin, np.fmax))
            has.update(zip(rest, map(tells, rest, lows, highs), strict=True))
        return sorted(filter(has.get, has), key=lambda series: _RANKS[series.id])

    return frame.remember(("gauges", gpu and gpu.key, frame.has_rows, *shown), find)


def _sparklines(frame: Frame, ruler: Ruler, gpu: Gpu | None, chosen: Sequence[Series]) -> list[str]:
    def draw() -> list[str]:
        timeline = frame.timeline
        columns = frame.remember(
            ("sparks", ruler.width), lambda: Columns(timeline, ruler.span, ruler.width)
        )
        values = [series_values(timeline, series, gpu, columns.rows) for series in chosen]
        means = columns.reduce(np.array(values)).mean.tolist()
        return [sparkline(it, frame.scale(of, gpu)) for of, it in zip(chosen, means, strict=True)]

    key = "sparks", ruler.width, *((it, device_of(it, gpu)) for it in chosen)
    return frame.remember(key, draw) if chosen else []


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
    name = series.metrics[0].name if len(series.metrics) == 1 else f"{series.name} traffic"
    title: list[Run] = [(name, f"{series.colour}.bold")]
    if len(lines) == 1:
        return [*title, (f"  {reading_text(frame, series, lines[0].gpu)}", "text")]
    for line in lines:
        value = figure_text(frame, series, line.gpu)
        title += (f"  {line.gpu and line.gpu.tag}:", f"{line.ink}.bold"), (value, "text")
    return title

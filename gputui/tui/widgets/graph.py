"""A graph in a box: its scale and times, its cursor, its areas and its lines."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from gputui.analysis.series import Columns, series_reading, series_values
from gputui.model.blocks import Times
from gputui.model.catalogue import Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.drawing.canvas import Codes, Rect, as_codes, as_text, role_code, role_of
from gputui.tui.drawing.painter import is_shade
from gputui.tui.drawing.raster import FILL_GLYPHS, STROKES, Fill, Picture, Stroke
from gputui.tui.widgets.frame import Frame, Line, Plot, Ruler, Target
from gputui.tui.widgets.lanes import (
    cell_columns,
    draw_events,
    draw_labels,
    draw_phases,
    draw_throttling,
    has_marks,
    place_labels,
)
from gputui.units import format_clock, format_elapsed, format_value, local_time

_DAY = 86400
_STEPS = (
    *(digit * 10.0**power for power in range(-6, -1) for digit in (1, 2, 5)),
    *(0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(_DAY * days for days in (1, 2, 7, 14, 28, 91, 364)),
)
_CELLS_APART = 12
_LONG_ROWS = 10_000
_SOLID, _DASHED = ("thin", "heavy", "thick", "solid"), ("dashed", *["heavy dashed"] * 3)
_NAME_WIDTH, _SHORT_NAME_WIDTH, _NAMES_FROM_WIDTH = 6, 3, 44
_VALUE_WIDTH = 10
_HOST = "host "


class _Style(NamedTuple):
    """How a plot's lines are drawn, by their places in it."""

    fills: tuple[tuple[int, Fill], ...]
    strokes: tuple[tuple[int, Stroke], ...]
    inks: tuple[str, ...]


_Alike = dict[tuple[int, int, _Style], list[Plot]]
"""By their width, height and style."""
_Painted = tuple[Codes, list[tuple[int, str, str]]]
"""A plot, and its lines' names."""


def lines_of(frame: Frame, gpu: Gpu | None, chosen: Sequence[Series]) -> list[Line]:
    """On a GPU's graph, the host's lines say whose they are."""
    return [
        Line(it, gpu, frame.scale(it, gpu), it.colour, _HOST * bool(gpu and it.on_host) + it.name)
        for it in chosen
    ]


def draw_graph(
    frame: Frame,
    rect: Rect,
    lines: Sequence[Line],
    gpu: Gpu | None,
    *,
    own_unit: bool = False,
    labelled: bool = True,
) -> None:
    """`rect` must end just above a border. With a GPU, its lanes go under the plot.

    The lines, labels and cursor follow at `finish_graphs`.
    """
    gutter, rest = rect.cut_left(11 if own_unit else 5)
    area = rest.cut_right(_names_width(rect.width, lines))[1]
    if area.width < 4 or not area.height:
        return
    ruler = frame.ruler(area)
    has_second = gpu is not None and area.height > 11 and has_marks(frame, gpu, ruler)
    below, plot = area.cut_bottom((gpu is not None and area.height > 4) + has_second)
    room = min(3, (plot.height + 2) // 6) if labelled else 0
    if (ruler.width, room) not in frame.placed_labels:
        frame.placed_labels[ruler.width, room] = place_labels(frame, ruler._replace(x=0), room)
    placed = frame.placed_labels[ruler.width, room]
    plot = plot.cut_top(max((it.lane + 1 for it in placed), default=0))[1]
    frame.targets.append(Target(area, "graph", gpu.key if gpu else None, ruler))
    top, unit = (lines[0].scale, lines[0].series.unit) if own_unit else (100, "%")
    frame.canvas.paste(gutter.x, plot.y, _scale(gutter.width, plot.height, top, unit))
    if gpu and below.height:
        draw_phases(frame, gpu, ruler, below.y)
        draw_throttling(frame, gpu, ruler, below.bottom - 1, shared=below.height == 1)
    draw_time_axis(frame, ruler, rect.bottom)
    draw_events(frame, gpu, ruler, below.bottom - 1 if below.height else rect.bottom)
    frame.unplotted.append((Plot(plot._replace(width=rest.width), ruler, lines), placed))


def _names_width(width: int, lines: Sequence[Line]) -> int:
    """Alike for most graphs, so that their times line up."""
    if width < _NAMES_FROM_WIDTH:
        return _SHORT_NAME_WIDTH + 1
    return 1 + max([_NAME_WIDTH, *(len(line.mark) for line in lines)])


def draw_heat_map(frame: Frame, rect: Rect, series: Series, gpus: Sequence[Gpu]) -> None:
    """GPUs by time, inside a box. Short of rows, those around the selected one."""
    canvas = frame.canvas
    gutter, rest = rect.cut_left(2 + max(len(gpu.tag) for gpu in gpus))
    values, area = rest.cut_right(_VALUE_WIDTH if rect.width >= _NAMES_FROM_WIDTH else 0)
    if area.width < 4 or not area.height:
        return
    ruler, scale = frame.ruler(area), max(frame.scale(series, gpu) for gpu in gpus)
    room = min(1, area.height - len(gpus))
    if placed := place_labels(frame, ruler._replace(x=0), max(0, room)):
        area = area.cut_top(1)[1]
    chosen = gpus.index(frame.gpu) if frame.gpu in gpus else 0
    first = min(chosen // area.height * area.height, max(0, len(gpus) - area.height))
    shown = gpus[first : first + area.height]
    area = area.cut_bottom(area.height - area.height % len(shown))[0]  # Rows of one height.
    strips = area.grid(1, len(shown))

    def paint() -> Codes:
        lines = [Line(series, gpu, scale, series.colour, gpu.tag) for gpu in shown]
        means = _envelope(frame.timeline, cell_columns(frame, ruler), lines)[0]
        return _heat(means.repeat([strip.height for strip in strips], axis=0), series)

    key = "heat", series, area[2:], *(gpu.key for gpu in shown)
    canvas.paste(area.x, area.y, frame.remember(key, paint))
    for strip, gpu in zip(strips, shown, strict=True):
        ink = "accent.bold" if gpu is frame.gpu else "muted"
        middle = strip.y + (strip.height - 1) // 2
        canvas.text(gutter.x, middle, gpu.tag.rjust(gutter.width - 1), ink)
        reading = series_reading(series, frame.figures(gpu))
        mark = ESTIMATE_MARK * (reading is not None and gpu.is_estimated(series.metrics[0].id))
        canvas.text(
            values.x + 1, middle, mark + format_value(reading, series.unit), stop=rect.right
        )
        frame.targets.append(Target(strip, "graph", gpu.key, ruler))
    _draw_heat_scale(frame, rect, series, scale, len(gpus) - len(shown))
    draw_time_axis(frame, ruler, rect.bottom)
    frame.unplotted.append((Plot(area, ruler, ()), placed))


def _heat(percent: Times, series: Series) -> Codes:
    picture = Picture(1, *percent.shape)
    picture.heat(percent[None], series.colour)
    return picture.cells[:, 0]


def _draw_heat_scale(frame: Frame, rect: Rect, series: Series, top: float, left_out: int) -> None:
    """On the border above, to the right of its title."""
    canvas, y = frame.canvas, rect.y - 1
    before, after = f" {left_out} more ↑↓ " * bool(left_out) + " 0 ", format_value(top, series.unit)
    ramp = _heat(np.arange(10.0, 100, 20)[None], series)
    x = rect.right - len(before + after) - ramp.shape[2] - 2
    if y >= 0 and x >= rect.x:
        x = canvas.text(x, y, before, "muted")
        canvas.paste(x, y, ramp)
        canvas.text(x + ramp.shape[2], y, f" {after} ", "muted")


def finish_graphs(frame: Frame) -> None:
    draw_plots(frame, [plot for plot, _ in frame.unplotted])
    for (rect, ruler, _), placed in frame.unplotted:
        draw_labels(frame, placed, ruler, rect)
        draw_cursor(frame, ruler, rect)


def draw_cursor(frame: Frame, ruler: Ruler, rect: Rect) -> None:
    viewport = frame.state.viewport
    selection, span = viewport.selection, ruler.span
    if selection and selection.start <= span.end and selection.end >= span.start:
        _highlight(frame, ruler.cells(selection, rect.y, rect.height))
    if viewport.cursor is not None and ruler.holds(viewport.cursor):
        x = ruler.x_of(viewport.cursor)
        _highlight(frame, Rect(x, rect.y, 1, rect.height))
        for y in range(rect.y, rect.bottom):
            char, _, paper = frame.canvas.read(x, y, 1)
            is_area = is_shade(role_of(paper))
            if char in " :" + f"·{FILL_GLYPHS}" * is_area:
                frame.canvas.glyphs(x, y, "│", "text" if is_area else "accent")


class _Selected(dict[int, str]):
    """Translates the codes of roles. A shade stays itself, only lit."""

    def __init__(self, others: str | None) -> None:
        self._others = others

    def __missing__(self, code: int) -> str:
        role = role_of(chr(code))
        self[code] = role_code(f"{role.rstrip('+')}+" if is_shade(role) else self._others or role)
        return self[code]


_SELECTED_INKS, _SELECTED_PAPERS = _Selected(None), _Selected("selection")


def _highlight(frame: Frame, rect: Rect) -> None:
    cells = frame.canvas.cells[:, rect.y : rect.bottom, rect.x : rect.right]
    # Where papers are left out, a full block would hide the selection.
    tables = {ord("█"): "▓"}, _SELECTED_INKS, _SELECTED_PAPERS
    layers = ([as_text(it).translate(table)] for it, table in zip(cells, tables, strict=True))
    cells[:] = as_codes(*layers).reshape(cells.shape)


@lru_cache(maxsize=32)
def _scale(width: int, height: int, top: float, unit: str) -> Codes:
    parts = 4 if height > 12 else 2 if height > 4 else 1
    marks = {
        min(height - 1, int(height * (1 - n / parts))): top * n / parts for n in range(parts + 1)
    }
    texts = (format_value(marks[y], unit) + "┤" if y in marks else "│" for y in range(height))
    inks = role_code("muted") * (width - 1) + role_code("border")
    return as_codes([text.rjust(width)[-width:] for text in texts], [inks] * height)


def draw_time_axis(frame: Frame, ruler: Ruler, y: int) -> None:
    """On a border, each time to the right of its tick."""
    frame.scroll(ruler, y)
    for cell, text in ticks(ruler.span, ruler.width, frame.origin):
        if cell + len(text) <= ruler.width:
            frame.canvas.glyphs(ruler.x + cell, y, f"┴{text}", "muted")


@lru_cache(maxsize=8)
def ticks(span: Span, width: int, origin: float | None) -> list[tuple[int, str]]:
    """Times since `origin`, or with None, by the clock."""
    ruler = Ruler(0, width, span)
    cell = ruler.cell_seconds
    roomy = (it for it in _STEPS if it >= cell * (_CELLS_APART + max(0, _decimals(it) - 1)))
    step = next(roomy, cell * _CELLS_APART)
    offset = local_time(span.end).utcoffset()
    zero = -(offset.total_seconds() if offset else 0) if origin is None else origin
    zero += (span.start - zero) // 1 * (step < 0.1)  # Or rounding would move the ticks.
    first = math.ceil((max(span.start, origin or 0) - zero) / step - 1e-6)
    moments = (zero + n * step for n in range(first, math.floor((span.end - zero) / step) + 1))
    return [(ruler.x_of(moment), _tick_text(moment, step, origin)) for moment in moments]


def _decimals(step: float) -> int:
    return max(0, math.ceil(-math.log10(step) - 1e-9))


@lru_cache(maxsize=128)
def _tick_text(moment: float, step: float, origin: float | None) -> str:
    decimals = _decimals(step)
    if origin is not None:
        return format_elapsed(moment - origin, decimals)
    clock = format_clock(moment, decimals)
    if step >= _DAY or (step >= 60 and clock == "00:00:00"):
        return local_time(moment).strftime("%b %d")
    return clock[:5] if step >= 60 else clock


def draw_plots(frame: Frame, plots: Sequence[Plot]) -> None:
    """Plots of one shape are worked out together: numpy's cost is mostly per call."""
    by_width: dict[int, _Alike] = {}
    states, weight = frame.preferences.series, frame.preferences.line_weight
    for plot in plots:
        if plot.lines and not plot.rect.is_empty:
            looks = ((it.series.id, it.ink, it.mark, states[it.series.id]) for it in plot.lines)
            shape = *plot.rect[2:], _style(tuple(looks), weight, frame.colourless)
            by_width.setdefault(plot.ruler.width, {}).setdefault(shape, []).append(plot)
    for width, alike in by_width.items():
        ordered = [plot for group in alike.values() for plot in group]
        lines = [line for plot in ordered for line in plot.lines]
        shapes = ((shape, len(group)) for shape, group in alike.items())
        key = width, *shapes, *((it.series, it.gpu and it.gpu.key) for it in lines)
        painted = frame.remember(key, partial(_paint_all, frame, ordered[0].ruler, alike, lines))
        for (rect, ruler, _), (codes, names) in zip(ordered, painted, strict=True):
            frame.canvas.paste(rect.x, rect.y, codes)
            for row, name, ink in names:
                frame.canvas.glyphs(ruler.x + ruler.width, rect.y + row, name, ink)


@lru_cache(maxsize=32)
def _style(lines: tuple[tuple[str, str, str, str], ...], weight: int, is_plain: bool) -> _Style:
    """From each line's series, ink, name and state.

    SM activity is filled before the load, so that what shows of the load is the waste. A graph
    with neither fills its first line, unless it compares GPUs. Weight deepens an area, and bold
    outlines it.
    """
    ids, inks, names, states = zip(*lines, strict=True)
    own = [place for place, name in enumerate(names) if not name.startswith(_HOST)]
    filled = [ids.index(id_) for id_ in ("gpu", "sm") if id_ in ids]
    if len(lines) > 1 and len(set(ids)) == 1:
        filled = []
    elif not filled and (len(lines) == 1 or ids[0] == "cpu"):
        filled = own[:1]
    fills = [
        (place, Fill("░", f"{inks[place]}.{24 + 6 * weight}", is_plain)) for place in filled[:-1]
    ]
    fills += [(place, Fill("█", f"{inks[place]}.{48 + 7 * weight}")) for place in filled[-1:]]
    strokes = []
    for place, (ink, state) in enumerate(zip(inks, states, strict=True)):
        kind = (_SOLID if place in own else _DASHED)[weight - (state != "bold")]
        strokes += [(place, Stroke(STROKES[kind], ink))] * (state == "bold" or place not in filled)
    return _Style(tuple(fills), tuple(strokes), inks)


def counterpart(frame: Frame, gpu: Gpu | None) -> Gpu | None:
    """In the overlaid run: the GPU in the same place, or its only one."""
    gpus = frame.state.overlay.timeline.system.gpus if frame.state.overlay else ()
    same = (other for other in gpus if gpu and other.order == gpu.order)
    return next(same, gpus[0] if len(gpus) == 1 else None)


def _paint_all(frame: Frame, ruler: Ruler, alike: _Alike, lines: Sequence[Line]) -> list[_Painted]:
    envelopes, painted = _envelope(frame.timeline, cell_columns(frame, ruler), lines), []
    for (_, _, style), plots in alike.items():
        count = len(plots) * len(style.inks)
        painted += _paint(frame, plots, style, envelopes[:, :count])
        envelopes = envelopes[:, count:]
    return painted


def _paint(frame: Frame, plots: Sequence[Plot], style: _Style, envelopes: Times) -> list[_Painted]:
    (_, _, width, height), ruler, _ = plots[0]
    lines = [line for plot in plots for line in plot.lines]
    shape = len(plots), len(style.inks), ruler.width
    mean, low, high = envelopes.reshape(3, *shape)
    picture = Picture(len(plots), height, ruler.width)
    if style.fills:
        filled, fills = zip(*style.fills, strict=True)
        picture.fill(mean.take(filled, axis=1), fills)
    # Behind the lines is another run or else the range: both together could not be told apart.
    if (other := _overlaid(frame, ruler, lines)) is not None:
        dotted = tuple(Stroke(STROKES["dotted"], ink) for ink in style.inks)
        picture.lines(other.reshape(shape), dotted)
    else:
        picture.ranges(low, high, style.inks, [place for place, _ in style.fills])
    drawn, strokes = [place for place, _ in style.strokes], [it for _, it in style.strokes]
    values = mean.take(drawn, axis=1)
    if len(style.fills) == 2 and (back := style.fills[0][0]) not in drawn:
        # Point samples of the load can lie below the SMs' mean, where its area is hidden.
        hidden = mean[:, back] + 150 / height < mean[:, style.fills[1][0]]
        if hidden.any():
            values = np.concatenate([np.where(hidden, mean[:, back], np.nan)[:, None], values], 1)
            strokes.insert(0, Stroke(STROKES["thin"], style.inks[back]))
    if strokes:
        picture.lines(values, tuple(strokes))
    return [
        (picture.cells[:, place], _names(plot.lines, ends, height, width - ruler.width))
        for place, (plot, ends) in enumerate(zip(plots, mean[..., -1].tolist(), strict=True))
    ]


def _envelope(timeline: Timeline, columns: Columns, lines: Sequence[Line]) -> Times:
    """The means, lows and highs in percent, each with a row for a line.

    A long timeline's lines go one at a time, which keeps them in the processor's cache.
    """
    values = [series_values(timeline, it.series, it.gpu, columns.rows) for it in lines]
    if len(values[0]) > _LONG_ROWS:
        parts = np.concatenate([columns.reduce(one[None]) for one in values], axis=1)
    else:
        parts = np.array(columns.reduce(np.array(values)))
    percent: Times = parts * np.array([[100 / line.scale] for line in lines])
    return percent


def _overlaid(frame: Frame, ruler: Ruler, lines: Sequence[Line]) -> Times | None:
    """The other run's means, from the same time after its start."""
    if not frame.state.overlay:
        return None
    other = frame.state.overlay.timeline
    shift = other.origin - frame.timeline.origin
    columns = Columns(other, Span(*(edge + shift for edge in ruler.span)), ruler.width)
    lines = [line._replace(gpu=counterpart(frame, line.gpu)) for line in lines]
    means: Times = _envelope(other, columns, lines)[0]
    return means


def _names(
    lines: Sequence[Line], ends: Sequence[float], height: int, room: int
) -> list[tuple[int, str, str]]:
    """Rows, texts and inks. In the order of the lines' ends, and moved no further than they must.

    One that had to leave its line's row points back to it.
    """
    known = [(end, line) for end, line in zip(ends, lines, strict=True) if end == end][:height]
    known.sort(key=lambda pair: -pair[0])
    wanted = [min(height - 1, max(0, int((100 - end) * height / 100))) for end, _ in known]
    names, row = [], -1
    for place, ((_, line), own) in enumerate(zip(known, wanted, strict=True)):
        row = min(max(own, row + 1), height - len(known) + place)
        name = line.mark if len(line.mark) < room else line.mark.removeprefix(_HOST)
        pointer = " " if row == own else "╭" if row < own else "╰"
        names.append((row, (pointer + name)[:room], f"{line.ink}.bold"))
    return names

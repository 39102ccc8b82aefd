"""A graph in a box: its scale and times, its cursor, its areas and its lines."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.series import device_of, is_estimate
from gputui.model.catalogue import Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Canvas, Codes, Rect, as_codes, as_text, role_code, role_of
from gputui.tui.drawing.painter import is_shade
from gputui.tui.drawing.raster import FILL_GLYPHS, STROKES, Fill, Raster, Stroke, Style, heat
from gputui.tui.strips import Cell, SeriesOf, Strip
from gputui.tui.widgets.frame import Frame, Line, Placed, Ruler, Target
from gputui.tui.widgets.lanes import (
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
_SOLID, _DASHED = ("thin", "heavy", "thick", "solid"), ("dashed", *["heavy dashed"] * 3)
_NAME_WIDTH, _SHORT_NAME_WIDTH, _NAMES_FROM_WIDTH = 6, 3, 44
_VALUE_WIDTH = 10
_HOST = "host "
_Looks = tuple[tuple[str, str, str, str], ...]
"""Each line's series, ink, name and state."""


def lines_of(frame: Frame, gpu: Gpu | None, chosen: Sequence[Series]) -> list[Line]:
    """On a GPU's graph, the host's lines say whose they are."""
    return [
        Line(
            it,
            gpu,
            _scale_of(frame, it, gpu),
            it.colour,
            _HOST * bool(gpu and it.on_host) + it.name,
        )
        for it in chosen
    ]


def _scale_of(frame: Frame, series: Series, gpu: Gpu | None) -> float:
    fixed = series.full_scale
    return fixed if isinstance(fixed, float) else frame.assume(Frame.scale, series, gpu)


def draw_graph(
    frame: Frame,
    rect: Rect,
    lines: Sequence[Line],
    gpu: Gpu | None,
    *,
    own_unit: bool = False,
    labelled: bool = True,
) -> None:
    """`rect` must end just above a border. With a GPU, its lanes go under the plot."""
    gutter, rest = rect.cut_left(11 if own_unit else 5)
    area = rest.cut_right(_names_width(rect.width, lines))[1]
    if area.width < 4 or not area.height:
        return
    has_second = gpu is not None and area.height > 11 and frame.assume(has_marks, gpu, area)
    below, plot = area.cut_bottom((gpu is not None and area.height > 4) + has_second)
    room = min(3, (plot.height + 2) // 6) if labelled and frame.timeline.labels else 0
    plot = plot.cut_top(frame.assume(_label_lanes, area, room) if room else 0)[1]
    top, unit = (lines[0].scale, lines[0].series.unit) if own_unit else (100, "%")
    frame.canvas.paste(gutter.x, plot.y, _scale(gutter.width, plot.height, top, unit))
    plot = plot._replace(width=rest.width)
    draw_lines = _plotter(frame, plot, lines) if lines and plot.height else None
    has_lanes, has_events, axis = below.height > 0, bool(frame.timeline.events), rect.bottom
    lowest = below.bottom - 1 if has_lanes else axis
    with_axis = area._replace(height=area.height + 1)

    def draw(frame: Frame) -> None:
        ruler = frame.ruler(area)
        frame.scroll(with_axis)
        frame.targets.append(Target(area, "graph", gpu.key if gpu else None, ruler))
        if gpu and has_lanes:
            draw_phases(frame, gpu, ruler, below.y)
            draw_throttling(frame, gpu, ruler, lowest, shared=below.height == 1)
        draw_time_axis(frame, ruler, axis)
        if has_events:
            draw_events(frame, gpu, ruler, lowest)
        if draw_lines:
            draw_lines(frame, ruler)
        if room:
            draw_labels(frame, _placed(frame, area, room), ruler, plot)
        draw_cursor(frame, ruler, plot)

    frame.live(draw)


def _placed(frame: Frame, area: Rect, lanes: int) -> list[Placed]:
    if (key := (area.width, lanes)) not in frame.placed_labels:
        frame.placed_labels[key] = place_labels(frame, frame.ruler(area)._replace(x=0), lanes)
    return frame.placed_labels[key]


def _label_lanes(frame: Frame, area: Rect, most: int) -> int:
    return max((it.lane + 1 for it in _placed(frame, area, most)), default=0)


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
        cells = frame.strip(ruler, SeriesOf(tuple((series, gpu.key) for gpu in shown))).cells
        means = np.array(cells[-ruler.width :])[..., 0].T * (100 / scale)
        return heat(means.repeat([strip.height for strip in strips], axis=0), series.colour)

    key = "heat", series, area[2:], *(gpu.key for gpu in shown)
    canvas.paste(area.x, area.y, frame.remember(key, paint))
    for strip, gpu in zip(strips, shown, strict=True):
        ink = "accent.bold" if gpu is frame.gpu else "muted"
        middle = strip.y + (strip.height - 1) // 2
        canvas.text(gutter.x, middle, gpu.tag.rjust(gutter.width - 1), ink)
        reading = frame.figure(series, gpu)
        mark = ESTIMATE_MARK * (reading is not None and is_estimate(series, gpu))
        canvas.text(
            values.x + 1, middle, mark + format_value(reading, series.unit), stop=rect.right
        )
        frame.targets.append(Target(strip, "graph", gpu.key, ruler))
    _draw_heat_scale(frame, rect, series, scale, len(gpus) - len(shown))
    draw_time_axis(frame, ruler, rect.bottom)
    frame.scroll(area._replace(height=rect.bottom + 1 - area.y))
    draw_labels(frame, placed, ruler, area)
    draw_cursor(frame, ruler, area)


def _draw_heat_scale(frame: Frame, rect: Rect, series: Series, top: float, left_out: int) -> None:
    """On the border above, to the right of its title."""
    canvas, y = frame.canvas, rect.y - 1
    before, after = f" {left_out} more ↑↓ " * bool(left_out) + " 0 ", format_value(top, series.unit)
    ramp = heat(np.arange(10.0, 100, 20)[None], series.colour)
    x = rect.right - len(before + after) - ramp.shape[2] - 2
    if y >= 0 and x >= rect.x:
        x = canvas.text(x, y, before, "muted")
        canvas.paste(x, y, ramp)
        canvas.text(x + ramp.shape[2], y, f" {after} ", "muted")


def draw_cursor(frame: Frame, ruler: Ruler, rect: Rect) -> None:
    if (viewport := frame.state.viewport).cursor is None:
        return
    selection, span = viewport.selection, ruler.span
    if selection and selection.start <= span.end and selection.end >= span.start:
        _highlight(frame, ruler.cells(selection, rect.y, rect.height))
    if ruler.holds(viewport.cursor):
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
    codes, is_text = _axis(ruler.span, ruler.width, frame.origin)
    np.copyto(
        frame.canvas.cells[:2, y : y + 1, ruler.x :][..., : codes.shape[2]], codes, where=is_text
    )


@lru_cache(maxsize=4)
def _axis(span: Span, width: int, origin: float | None) -> tuple[Codes, NDArray[np.bool_]]:
    chars = ""
    for cell, text in ticks(span, width, origin):
        if cell + len(text) <= width:
            chars = f"{chars[:cell].ljust(cell, '─')}┴{text}"
    codes = as_codes([chars], [role_code("muted") * len(chars)])
    return codes, codes[0] != ord("─")


def ticks(span: Span, width: int, origin: float | None) -> list[tuple[int, str]]:
    """Times since `origin`, or with None, by the clock."""
    ruler = Ruler(0, width, span)
    cell = ruler.cell_seconds
    wide = _STEPS[bisect_left(_STEPS, cell * _CELLS_APART) :]
    roomy = (it for it in wide if it >= cell * (_CELLS_APART + max(0, _decimals(it) - 1)))
    step = next(roomy, cell * _CELLS_APART)
    zero = -time.localtime(max(0, span.end)).tm_gmtoff if origin is None else origin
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


def _plotter(frame: Frame, rect: Rect, lines: Sequence[Line]) -> Callable[[Frame, Ruler], None]:
    """The lines' names go in what the ruler leaves of the rectangle."""
    states, weight, (x, y, width, height) = (
        frame.preferences.series,
        frame.preferences.line_weight,
        rect,
    )
    looks = tuple((it.series.id, it.ink, it.mark, states[it.series.id]) for it in lines)
    raster = _raster(looks, weight, frame.colourless, height)
    source, scales = _source(lines), [100 / it.scale for it in lines]

    def draw(frame: Frame, ruler: Ruler) -> None:
        cells = (strip := frame.strip(ruler, source)).cells
        others = _overlaid(frame, ruler, lines, len(cells)) if frame.state.overlay else None
        column = partial(raster.column, cells, scales, strip.first, others)
        frame.canvas.paste(x, y, raster.codes(strip.draw((raster, scales, others), column)))
        ends = [
            (-it[0] * scales[line], line) for line, it in enumerate(cells[-1]) if it[0] == it[0]
        ]
        rows = tuple([(line, raster.level(-end)) for end, line in sorted(ends[:height])])
        frame.canvas.paste(x + ruler.width, y, _names(looks, rows, height, width - ruler.width))

    return draw


def _source(lines: Sequence[Line]) -> SeriesOf:
    return SeriesOf(tuple([(it.series, device_of(it.series, it.gpu)) for it in lines]))


@lru_cache(maxsize=32)
def _raster(lines: _Looks, weight: int, is_plain: bool, rows: int) -> Raster:
    """SM activity is filled before the load, so that what shows of the load is the waste.

    A graph with neither fills its first line, unless it compares GPUs. Weight deepens an area, and
    bold outlines it.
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
    return Raster(Style(tuple(fills), tuple(strokes), inks), rows)


def counterpart(frame: Frame, gpu: Gpu | None) -> Gpu | None:
    """In the overlaid run: the GPU in the same place, or its only one."""
    gpus = frame.state.overlay.timeline.system.gpus if frame.state.overlay else ()
    same = (other for other in gpus if gpu and other.order == gpu.order)
    return next(same, gpus[0] if len(gpus) == 1 else None)


def _overlaid(frame: Frame, ruler: Ruler, lines: Sequence[Line], count: int) -> list[Cell]:
    """The other run's cells up to the ruler's end, from the same time after its start."""
    assert frame.state.overlay
    other = frame.state.overlay.timeline
    end = ruler.span.end + other.origin - frame.timeline.origin
    span = Span(end - count * ruler.cell_seconds, end)
    source = _source([line._replace(gpu=counterpart(frame, line.gpu)) for line in lines])
    return frame.remember((source, count), lambda: Strip(other, span, count, source).cells)


@lru_cache(maxsize=64)
def _names(looks: _Looks, ends: tuple[tuple[int, int], ...], height: int, room: int) -> Codes:
    """`ends` has lines and their last rows, from the top. Names move no further than they must.

    One that had to leave its line's row points back to it.
    """
    canvas, row = Canvas(room, height), -1
    for place, (line, own) in enumerate(ends):
        _, ink, mark, _ = looks[line]
        row = min(max(own, row + 1), height - len(ends) + place)
        pointer = " " if row == own else "╭" if row < own else "╰"
        name = mark if len(mark) < room else mark.removeprefix(_HOST)
        canvas.glyphs(0, row, pointer + name, f"{ink}.bold")
    return canvas.cells[:2]

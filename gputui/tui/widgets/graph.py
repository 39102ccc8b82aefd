"""A graph in a box: its scale and times, its cursor, and its lines inside their bands."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache, partial
from operator import add

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.series import Columns, Envelope, series_values
from gputui.model.blocks import Times
from gputui.model.catalogue import Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.canvas import Rect, role_code
from gputui.tui.drawing.glyphs import BLANK, braille_bands, braille_lines
from gputui.tui.widgets.frame import Frame, Line, Plot, Ruler, Target
from gputui.tui.widgets.lanes import (
    draw_events,
    draw_labels,
    draw_phases,
    draw_throttling,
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
_CHARS = np.array([ord(" "), *range(BLANK + 1, BLANK + 256)], np.uint32)
_BOLD_DOTS = 2
_LONG_ROWS = 10_000


Picture = tuple[list[str], list[str]]
"""Rows of characters, with one more for a line's mark, and of their inks."""


def lines_of(frame: Frame, gpu: Gpu | None, chosen: Sequence[Series]) -> list[Line]:
    def mark(series: Series) -> str:
        key = frame.state.keymap.name(SERIES_PREFIX + series.id)
        return key if len(key) == 1 and key.isascii() else series.name[0]

    return [Line(it, gpu, frame.scale(it, gpu), it.colour, mark(it)) for it in chosen]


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
    area = rest.cut_right(1)[1]
    if area.width < 4 or not area.height:
        return
    ruler = frame.ruler(area)
    below, plot = area.cut_bottom(0 if gpu is None else (area.height > 3) + (area.height > 11))
    room = min(3, (plot.height + 2) // 6) if labelled else 0
    if (ruler.width, room) not in frame.placed_labels:
        frame.placed_labels[ruler.width, room] = place_labels(frame, ruler._replace(x=0), room)
    placed = frame.placed_labels[ruler.width, room]
    plot = plot.cut_top(max((it.lane + 1 for it in placed), default=0))[1]
    frame.targets.append(Target(area, "graph", gpu.key if gpu else None, ruler))
    top, unit = (lines[0].scale, lines[0].series.unit) if own_unit else (100, "%")
    inks = role_code("muted") * (gutter.width - 1) + role_code("border")
    scale = _scale_rows(gutter.width, plot.height, top, unit)
    frame.canvas.paste(gutter.x, plot.y, scale, [inks] * plot.height)
    if gpu and below.height:
        draw_phases(frame, gpu, ruler, below.y)
        draw_throttling(frame, gpu, ruler, below.bottom - 1, shared=below.height == 1)
    draw_time_axis(frame, ruler, rect.bottom)
    draw_events(frame, gpu, ruler, below.bottom - 1 if below.height else rect.bottom)
    frame.unplotted.append((Plot(plot, ruler, lines), placed))


def finish_graphs(frame: Frame) -> None:
    draw_plots(frame, [plot for plot, _ in frame.unplotted])
    for (rect, ruler, _), placed in frame.unplotted:
        draw_labels(frame, placed, ruler, rect)
        draw_cursor(frame, ruler, rect)


def draw_cursor(frame: Frame, ruler: Ruler, rect: Rect) -> None:
    viewport = frame.state.viewport
    selection, span = viewport.selection, ruler.span
    if selection and selection.start <= span.end and selection.end >= span.start:
        frame.canvas.tint(ruler.cells(selection, rect.y, rect.height), "selection")
    if viewport.cursor is not None and ruler.holds(viewport.cursor):
        x = ruler.x_of(viewport.cursor)
        frame.canvas.tint(Rect(x, rect.y, 1, rect.height), "selection")
        for y in range(rect.y, rect.bottom):
            if frame.canvas.chars[y][x] == " ":
                frame.canvas.glyphs(x, y, "│", "accent")


@lru_cache(maxsize=32)
def _scale_rows(width: int, height: int, top: float, unit: str) -> list[str]:
    parts = 4 if height > 12 else 2 if height > 4 else 1
    marks = {
        round((4 * height - 1) * (1 - n / parts)) // 4: top * n / parts for n in range(parts + 1)
    }
    texts = (format_value(marks[y], unit) + "┤" if y in marks else "│" for y in range(height))
    return [text.rjust(width)[-width:] for text in texts]


def draw_time_axis(frame: Frame, ruler: Ruler, y: int) -> None:
    """On a border, each time to the right of its tick."""
    origin = frame.timeline.origin if frame.shows_elapsed else None
    for cell, text in ticks(ruler.span, ruler.width, origin):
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
    states, weight = frame.preferences.series, frame.preferences.line_weight
    alike: dict[tuple[int, int, tuple[int, ...]], list[Plot]] = {}
    for plot in plots:
        if plot.lines and not plot.rect.is_empty:
            dots = (weight + _BOLD_DOTS * (states[it.series.id] == "bold") for it in plot.lines)
            alike.setdefault((plot.rect.width, plot.rect.height, tuple(dots)), []).append(plot)
    for shape, group in alike.items():
        key = shape, *((it.series, it.gpu and it.gpu.key) for plot in group for it in plot.lines)
        painted = frame.remember(key, partial(_paint, frame, group, shape[2]))
        for plot, rows in zip(group, painted, strict=True):
            frame.canvas.paste(plot.rect.x, plot.rect.y, *rows)


def counterpart(frame: Frame, gpu: Gpu | None) -> Gpu | None:
    """In the overlaid run: the GPU in the same place, or its only one."""
    gpus = frame.state.overlay.timeline.system.gpus if frame.state.overlay else ()
    same = (other for other in gpus if gpu and other.order == gpu.order)
    return next(same, gpus[0] if len(gpus) == 1 else None)


def _paint(frame: Frame, plots: Sequence[Plot], thickness: Sequence[int]) -> list[Picture]:
    (_, _, width, height), ruler, _ = plots[0]
    lines = [line for plot in plots for line in plot.lines]
    shape = len(plots), len(thickness), 2 * width
    envelope = _envelope(frame.timeline, frame.columns(ruler), lines)
    own, low, high = (part.reshape(shape) for part in envelope)
    bits, owners = braille_lines(own, height, thickness)
    # Behind the lines is another run or else the band: both together could not be told apart.
    behind, manner = None, ".faint"
    if (other := _overlaid(frame, ruler, lines)) is not None:
        behind, manner = braille_lines(other.reshape(shape), height, [1] * shape[1]), ".pale"
    elif (high > low).any():
        behind = braille_bands(low, high, height)
    chars = _CHARS.take(bits)
    if behind:
        shows = (bits == 0) & (behind.bits > 0)
        chars = np.where(shows, ord(":") if frame.colourless else _CHARS.take(behind.bits), chars)
        owners = np.where(shows, behind.owners + shape[1], owners)
    painted = []
    for place, (plot, ends) in enumerate(zip(plots, own[..., -1].tolist(), strict=True)):
        codes = [ord(role_code(it.ink + ending)) for ending in ("", manner) for it in plot.lines]
        inks = np.array(codes, np.uint32).take(owners[place])
        marks, mark_inks = _marks(plot.lines, ends, height)
        painted.append((_rows(chars[place], marks), _rows(inks, mark_inks)))
    return painted


def _rows(codes: NDArray[np.uint32], endings: Sequence[str]) -> list[str]:
    """numpy's strings end at a null, which no code is."""
    strings = np.ascontiguousarray(codes, np.uint32).view(f"U{codes.shape[1]}")
    return list(map(add, strings[:, 0].tolist(), endings))


def _envelope(timeline: Timeline, columns: Columns, lines: Sequence[Line]) -> Envelope:
    """A long timeline's lines go one at a time, which keeps them in the processor's cache."""
    values = [series_values(timeline, it.series, it.gpu, columns.rows) for it in lines]
    if len(values[0]) > _LONG_ROWS:
        parts = np.concatenate([columns.reduce(one[None]) for one in values], axis=1)
    else:
        parts = np.array(columns.reduce(np.array(values)))
    return Envelope(*parts * np.array([[100 / line.scale] for line in lines]))


def _overlaid(frame: Frame, ruler: Ruler, lines: Sequence[Line]) -> Times | None:
    """The other run's means, from the same time after its start."""
    if not frame.state.overlay:
        return None
    other = frame.state.overlay.timeline
    shift = other.origin - frame.timeline.origin
    columns = Columns(other, Span(*(edge + shift for edge in ruler.span)), 2 * ruler.width)
    lines = [line._replace(gpu=counterpart(frame, line.gpu)) for line in lines]
    return _envelope(other, columns, lines).mean


def _marks(lines: Sequence[Line], ends: Sequence[float], height: int) -> Picture:
    """For each row: each line's mark takes the free one nearest to its end, if that is near."""
    marks, inks, free = [" "] * height, [role_code("text")] * height, list(range(height))
    known = [(end, line) for end, line in zip(ends, lines, strict=True) if end == end]
    for end, line in sorted(known, key=lambda pair: -pair[0])[:height]:
        wanted = (1 - min(100, max(0, end)) / 100) * (height - 0.25) - 0.4
        place = bisect_left(free, wanted)
        row = min(free[max(0, place - 1) : place + 1], key=lambda row: abs(row - wanted))
        if abs(row - wanted) <= max(1.5, height / 4):
            free.remove(row)
            marks[row], inks[row] = line.mark, role_code(f"{line.ink}.bold")
    return marks, inks

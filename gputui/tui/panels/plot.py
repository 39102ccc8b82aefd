"""Lines over time, each inside the band of its lowest and highest readings."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.envelope import Columns, Envelope
from gputui.analysis.series import series_values
from gputui.model.blocks import Times
from gputui.model.metrics import Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.drawing import braille
from gputui.tui.drawing.cells import role_code
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Ruler, Scene

_CHARS = np.array([ord(" "), *range(braille.BLANK + 1, braille.BLANK + 256)], np.uint32)
_BOLD_DOTS = 2
_LONG_ROWS = 10_000


class Line(NamedTuple):
    series: Series
    gpu: Gpu | None
    scale: float
    ink: str
    mark: str
    """Stands at its right end, so that no line is known by its colour alone."""


class Plot(NamedTuple):
    rect: Rect
    ruler: Ruler
    lines: Sequence[Line]


Picture = tuple[list[str], list[str]]
"""Rows of characters, with one more for a line's mark, and of their inks."""


def draw_plots(scene: Scene, plots: Sequence[Plot]) -> None:
    """Plots of one shape are worked out together: numpy's cost is mostly per call."""
    states, weight = scene.preferences.series, scene.preferences.line_weight
    alike: dict[tuple[int, int, tuple[int, ...]], list[Plot]] = {}
    for plot in plots:
        if plot.lines and not plot.rect.is_empty:
            dots = (weight + _BOLD_DOTS * (states[it.series.id] == "bold") for it in plot.lines)
            alike.setdefault((plot.rect.width, plot.rect.height, tuple(dots)), []).append(plot)
    for shape, group in alike.items():
        key = shape, *((it.series, it.gpu and it.gpu.key) for plot in group for it in plot.lines)
        painted = scene.remember(key, partial(_paint, scene, group, shape[2]))
        for plot, rows in zip(group, painted, strict=True):
            scene.canvas.paste(plot.rect.x, plot.rect.y, *rows)


def counterpart(scene: Scene, gpu: Gpu | None) -> Gpu | None:
    """In the overlaid run: the GPU in the same place, or its only one."""
    gpus = scene.bench.overlay.timeline.system.gpus if scene.bench.overlay else ()
    same = (other for other in gpus if gpu and other.order == gpu.order)
    return next(same, gpus[0] if len(gpus) == 1 else None)


def _paint(scene: Scene, plots: Sequence[Plot], thickness: Sequence[int]) -> list[Picture]:
    (_, _, width, height), ruler, _ = plots[0]
    lines = [line for plot in plots for line in plot.lines]
    shape = len(plots), len(thickness), 2 * width
    envelope = _envelope(scene.timeline, scene.columns(ruler), lines)
    own, low, high = (part.reshape(shape) for part in envelope)
    bits, owners = braille.lines(own, height, thickness)
    # Behind the lines is another run or else the band: both together could not be told apart.
    behind, manner = None, ".faint"
    if (other := _overlaid(scene, ruler, lines)) is not None:
        behind, manner = braille.lines(other.reshape(shape), height, [1] * shape[1]), ".pale"
    elif (high > low).any():
        behind = braille.bands(low, high, height)
    chars = _CHARS.take(bits)
    if behind:
        shows = (bits == 0) & (behind.bits > 0)
        chars = np.where(shows, ord(":") if scene.colourless else _CHARS.take(behind.bits), chars)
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


def _overlaid(scene: Scene, ruler: Ruler, lines: Sequence[Line]) -> Times | None:
    """The other run's means, from the same time after its start."""
    if not scene.bench.overlay:
        return None
    other = scene.bench.overlay.timeline
    shift = other.origin - scene.timeline.origin
    columns = Columns(other, Span(*(edge + shift for edge in ruler.span)), 2 * ruler.width)
    lines = [line._replace(gpu=counterpart(scene, line.gpu)) for line in lines]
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

"""Lines over time, each inside the band of its lowest and highest readings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.envelope import Columns, Envelope
from gputui.analysis.series import has_column, series_values
from gputui.model.metrics import Series
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.tui.drawing import braille
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Ruler, Scene

_BOLD_DOTS = 2


class Line(NamedTuple):
    series: Series
    gpu: Gpu | None
    scale: float
    ink: str
    mark: str
    """Stands at its right end, so that no line is known by its colour alone."""


def draw_plot(scene: Scene, rect: Rect, ruler: Ruler, lines: Sequence[Line]) -> None:
    if rect.is_empty or not lines:
        return
    key = ruler.width, *((line.series, line.gpu and line.gpu.key, line.scale) for line in lines)
    envelope = scene.remember(key, lambda: _envelope(scene.timeline, scene.columns(ruler), lines))
    states, weight = scene.preferences.series, scene.preferences.line_weight
    thickness = [weight + _BOLD_DOTS * (states[line.series.id] == "bold") for line in lines]
    inks = [line.ink for line in lines]
    means = envelope.mean
    if (other := _overlaid(scene, ruler, lines)) is not None:
        means, thickness, inks = np.vstack([means, other]), thickness + [0] * len(lines), inks * 2
    bits, owners = braille.lines(means, rect.height, thickness)
    codes = bits.astype("<u4") + braille.BLANK
    if (envelope.high > envelope.low).any():
        band = braille.bands(envelope.low, envelope.high, rect.height)
        only_band = (bits == 0) & (band.bits > 0)
        shade = ord(":") if scene.colourless else band.bits.astype("<u4") + braille.BLANK
        codes = np.where(only_band, shade, codes).astype("<u4")
        owners = np.where(only_band, band.owners + len(inks), owners)
        inks = inks + [f"{line.ink}.faint" for line in lines]
    codes[codes == braille.BLANK] = ord(" ")
    text = codes.tobytes().decode("utf-32-le")
    for row, row_inks in enumerate(np.array(inks, object)[owners].tolist()):
        chars = text[row * rect.width : (row + 1) * rect.width]
        scene.canvas.put(rect.x, rect.y + row, chars, row_inks)
    _draw_marks(scene, rect, lines, envelope.mean[:, -1].tolist())


def counterpart(scene: Scene, gpu: Gpu | None) -> Gpu | None:
    """In the overlaid run: the GPU in the same place, or its only one."""
    gpus = scene.bench.overlay.timeline.system.gpus if scene.bench.overlay else ()
    same = (other for other in gpus if gpu and other.order == gpu.order)
    return next(same, gpus[0] if len(gpus) == 1 else None)


def _envelope(timeline: Timeline, columns: Columns, lines: Sequence[Line]) -> Envelope:
    values = np.array([series_values(timeline, it.series, it.gpu, columns.rows) for it in lines])
    to_percent = np.array([[100 / line.scale] for line in lines])
    return Envelope(*(part * to_percent for part in columns.reduce(values)))


def _overlaid(scene: Scene, ruler: Ruler, lines: Sequence[Line]) -> np.ndarray | None:
    """The other run's means, dotted, from the same time after its start."""
    if not scene.bench.overlay:
        return None
    other = scene.bench.overlay.timeline
    shift = other.origin - scene.timeline.origin
    columns = Columns(other, Span(*(edge + shift for edge in ruler.span)), 2 * ruler.width)
    lines = [line._replace(gpu=counterpart(scene, line.gpu)) for line in lines]
    means = _envelope(other, columns, lines).mean
    means[:, 1::2] = np.nan
    means[[not has_column(other, line.series, line.gpu) for line in lines]] = np.nan
    return means


def _draw_marks(scene: Scene, rect: Rect, lines: Sequence[Line], ends: Sequence[float]) -> None:
    free = set(range(rect.height))
    for end, line in sorted(zip(ends, lines, strict=True), key=lambda pair: -pair[0]):
        if end == end and free:
            wanted = (1 - min(100, max(0, end)) / 100) * (rect.height - 0.25) - 0.4
            free.remove(row := min(free, key=lambda row: abs(row - wanted)))
            scene.canvas.glyphs(rect.right, rect.y + row, line.mark, f"{line.ink}.bold")

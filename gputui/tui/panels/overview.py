"""The whole timeline in one row, with the part in view lit."""

import numpy as np

from gputui.analysis.envelope import Columns
from gputui.analysis.series import series_values
from gputui.model.kernels import Work
from gputui.model.metrics import SERIES
from gputui.tui.drawing.meters import sparkline
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.viewport import extent

_KEPT_SAMPLES = 4


def draw_overview(scene: Scene, rect: Rect) -> None:
    timeline, canvas = scene.timeline, scene.canvas
    first, last = (f" {scene.time_text(edge)} " for edge in timeline.span)
    if not len(timeline):
        first, last = (f" {scene.time_text(edge, 3)} " for edge in timeline.span)
    strip = rect.cut_left(len(first) + 1)[1].cut_right(len(last) + 1)[1]
    if strip.is_empty:
        return
    canvas.text(rect.x, rect.y, first, "muted")
    canvas.text(strip.right + 1, rect.y, last, "muted")
    ruler = Ruler(strip.x, strip.width, extent(timeline))
    line = _line(scene, ruler)
    canvas.glyphs(strip.x, rect.y, line, "border")
    lit = ruler.cells(scene.visible, rect.y)
    canvas.glyphs(lit.x, rect.y, line[lit.x - strip.x : lit.right - strip.x], "accent.faint")
    canvas.glyphs(lit.x - 1, rect.y, "[", "accent.bold")
    canvas.glyphs(lit.right, rect.y, "]", "accent.bold")
    scene.targets.append(Target(strip, "overview", ruler=ruler))


def _line(scene: Scene, ruler: Ruler) -> str:
    """While samples come, it hardly changes from one to the next, so it is kept for a few."""
    timeline, bench = scene.timeline, scene.bench
    if not len(timeline):
        return sparkline(_busy(scene, ruler), 100)
    is_growing = bench.viewport.following and bench.document is bench.live
    age = timeline.span.end // (_KEPT_SAMPLES * timeline.interval) if is_growing else ruler.span
    key = id(timeline), scene.gpu and scene.gpu.key, ruler.width, age, min(len(timeline), 2)
    if bench.overview[0] != key:
        bench.overview = key, sparkline(_load(scene, ruler), 100)
    return bench.overview[1]


def _load(scene: Scene, ruler: Ruler) -> list[float]:
    loads = scene.series_of(scene.gpu, [SERIES["gpu"], SERIES["sm"], SERIES["cpu"]])
    columns = Columns(scene.timeline, ruler.span, ruler.width)
    values = series_values(scene.timeline, (loads or [SERIES["cpu"]])[0], scene.gpu, columns.rows)
    return list(columns.reduce(values[None]).mean[0].tolist())


def _busy(scene: Scene, ruler: Ruler) -> list[float]:
    """Without samples, the share of time in which the busiest track had work."""
    from gputui.tui.panels.kernel_lanes import cell_edges

    edges, most = cell_edges(ruler), np.zeros(ruler.width)
    for _, _, track in scene.kernels.tracks(Work.KERNEL, Work.COPY):
        most = np.maximum(most, np.diff(track.busy_until(edges)) / np.maximum(np.diff(edges), 1))
    return list((100 * most).tolist())

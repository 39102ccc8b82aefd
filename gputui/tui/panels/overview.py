"""The whole timeline in one row, with the part in view lit."""

from gputui.analysis.envelope import Columns
from gputui.analysis.series import series_values
from gputui.model.metrics import SERIES
from gputui.tui.drawing.meters import sparkline
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.viewport import extent


def draw_overview(scene: Scene, rect: Rect) -> None:
    timeline, canvas = scene.timeline, scene.canvas
    first, last = (f" {scene.time_text(edge)} " for edge in timeline.span)
    strip = rect.cut_left(len(first) + 1)[1].cut_right(len(last) + 1)[1]
    if strip.is_empty:
        return
    canvas.text(rect.x, rect.y, first, "muted")
    canvas.text(strip.right + 1, rect.y, last, "muted")
    ruler = Ruler(strip.x, strip.width, extent(timeline))
    loads = scene.series_of(scene.gpu, [SERIES["gpu"], SERIES["sm"], SERIES["cpu"]])
    columns = Columns(timeline, ruler.span, strip.width)
    values = series_values(timeline, (loads or [SERIES["cpu"]])[0], scene.gpu, columns.rows)
    line = sparkline(columns.reduce(values[None]).mean[0].tolist(), 100)
    canvas.glyphs(strip.x, rect.y, line, "border")
    lit = ruler.cells(scene.visible, rect.y)
    canvas.glyphs(lit.x, rect.y, line[lit.x - strip.x : lit.right - strip.x], "accent.faint")
    canvas.glyphs(lit.x - 1, rect.y, "[", "accent.bold")
    canvas.glyphs(lit.right, rect.y, "]", "accent.bold")
    scene.targets.append(Target(strip, "overview", ruler=ruler))

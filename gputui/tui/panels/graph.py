"""A whole graph inside a box: scale, labels, plot, lanes, cursor, and times on the border."""

from collections.abc import Sequence

from gputui.model.metrics import Series
from gputui.model.system import Gpu
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels import lanes
from gputui.tui.panels.plot import Line, draw_plot
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.panels.time_axis import draw_time_axis
from gputui.units import format_value


def lines_of(scene: Scene, gpu: Gpu | None, chosen: Sequence[Series]) -> list[Line]:
    def mark(series: Series) -> str:
        key = scene.bench.keymap.name(SERIES_PREFIX + series.id)
        return key if len(key) == 1 and key.isascii() else series.name[0]

    return [Line(it, gpu, scene.scale(it, gpu), it.id, mark(it)) for it in chosen]


def draw_graph(
    scene: Scene,
    rect: Rect,
    lines: Sequence[Line],
    gpu: Gpu | None,
    *,
    own_unit: bool = False,
    labelled: bool = True,
) -> None:
    """`rect` must end just above a border. With a GPU, its lanes go under the plot."""
    gutter, rest = rect.cut_left(11 if own_unit else 5)
    area = rest.cut_right(1)[1]
    if area.width < 4 or not area.height:
        return
    ruler = scene.ruler(area)
    below, plot = area.cut_bottom(0 if gpu is None else (area.height > 3) + (area.height > 11))
    placed = lanes.place_labels(scene, ruler, min(3, (plot.height + 2) // 6) if labelled else 0)
    above, plot = plot.cut_top(max((it.lane + 1 for it in placed), default=0))
    scene.targets.append(Target(area, "graph", gpu.key if gpu else None, ruler))
    top, unit = (lines[0].scale, lines[0].series.unit) if own_unit else (100, "%")
    _draw_scale(scene, gutter._replace(y=plot.y, height=plot.height), top, unit)
    draw_plot(scene, plot, ruler, lines)
    lanes.draw_labels(scene, placed, ruler, above.y, plot)
    if gpu and below.height:
        lanes.draw_phases(scene, gpu, ruler, below.y)
        lanes.draw_throttling(scene, gpu, ruler, below.bottom - 1, shared=below.height == 1)
    draw_time_axis(scene, ruler, rect.bottom)
    lanes.draw_events(scene, gpu, ruler, below.bottom - 1 if below.height else rect.bottom)
    draw_cursor(scene, ruler, plot)


def draw_cursor(scene: Scene, ruler: Ruler, rect: Rect) -> None:
    viewport = scene.bench.viewport
    selection, span = viewport.selection, ruler.span
    if selection and selection.start <= span.end and selection.end >= span.start:
        scene.canvas.tint(ruler.cells(selection, rect.y, rect.height), "selection")
    if viewport.cursor is not None and ruler.holds(viewport.cursor):
        x = ruler.x_of(viewport.cursor)
        scene.canvas.tint(Rect(x, rect.y, 1, rect.height), "selection")
        for y in range(rect.y, rect.bottom):
            if scene.canvas.chars[y][x] == " ":
                scene.canvas.glyphs(x, y, "│", "accent")


def _draw_scale(scene: Scene, rect: Rect, top: float, unit: str) -> None:
    parts = 4 if rect.height > 12 else 2 if rect.height > 4 else 1
    dots = 4 * rect.height - 1
    marks = {round(dots * (1 - n / parts)) // 4: top * n / parts for n in range(parts + 1)}
    inks = ["muted"] * (rect.width - 1) + ["border"]
    for row in range(rect.height):
        text = format_value(marks[row], unit) + "┤" if row in marks else "│"
        scene.canvas.put(rect.x, rect.y + row, text.rjust(rect.width)[-rect.width :], inks)

"""A whole graph inside a box: scale, labels, plot, lanes, cursor, and times on the border."""

from collections.abc import Sequence
from functools import lru_cache

from gputui.model.metrics import Series
from gputui.model.system import Gpu
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.drawing.cells import role_code
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels import lanes
from gputui.tui.panels.plot import Line, Plot, draw_plots
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.panels.time_axis import draw_time_axis
from gputui.units import format_value


def lines_of(scene: Scene, gpu: Gpu | None, chosen: Sequence[Series]) -> list[Line]:
    def mark(series: Series) -> str:
        key = scene.bench.keymap.name(SERIES_PREFIX + series.id)
        return key if len(key) == 1 and key.isascii() else series.name[0]

    return [Line(it, gpu, scene.scale(it, gpu), it.colour, mark(it)) for it in chosen]


def draw_graph(
    scene: Scene,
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
    ruler = scene.ruler(area)
    below, plot = area.cut_bottom(0 if gpu is None else (area.height > 3) + (area.height > 11))
    room = min(3, (plot.height + 2) // 6) if labelled else 0
    if (ruler.width, room) not in scene.placed_labels:
        scene.placed_labels[ruler.width, room] = lanes.place_labels(
            scene, ruler._replace(x=0), room
        )
    placed = scene.placed_labels[ruler.width, room]
    plot = plot.cut_top(max((it.lane + 1 for it in placed), default=0))[1]
    scene.targets.append(Target(area, "graph", gpu.key if gpu else None, ruler))
    top, unit = (lines[0].scale, lines[0].series.unit) if own_unit else (100, "%")
    inks = role_code("muted") * (gutter.width - 1) + role_code("border")
    scale = _scale_rows(gutter.width, plot.height, top, unit)
    scene.canvas.paste(gutter.x, plot.y, scale, [inks] * plot.height)
    if gpu and below.height:
        lanes.draw_phases(scene, gpu, ruler, below.y)
        lanes.draw_throttling(scene, gpu, ruler, below.bottom - 1, shared=below.height == 1)
    draw_time_axis(scene, ruler, rect.bottom)
    lanes.draw_events(scene, gpu, ruler, below.bottom - 1 if below.height else rect.bottom)
    scene.unplotted.append((Plot(plot, ruler, lines), placed))


def finish_graphs(scene: Scene) -> None:
    draw_plots(scene, [plot for plot, _ in scene.unplotted])
    for (rect, ruler, _), placed in scene.unplotted:
        lanes.draw_labels(scene, placed, ruler, rect)
        draw_cursor(scene, ruler, rect)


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


@lru_cache(maxsize=32)
def _scale_rows(width: int, height: int, top: float, unit: str) -> list[str]:
    parts = 4 if height > 12 else 2 if height > 4 else 1
    marks = {
        round((4 * height - 1) * (1 - n / parts)) // 4: top * n / parts for n in range(parts + 1)
    }
    texts = (format_value(marks[y], unit) + "┤" if y in marks else "│" for y in range(height))
    return [text.rjust(width)[-width:] for text in texts]

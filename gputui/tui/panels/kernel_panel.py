"""Shares the room among the graph, the kernel lanes and the kernel table."""

from itertools import islice

from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import BACKGROUND
from gputui.tui.drawing.cells import role_code
from gputui.tui.drawing.rect import NOWHERE, Rect
from gputui.tui.panels import lanes
from gputui.tui.panels.graph import draw_cursor
from gputui.tui.panels.kernel_lanes import arrange_lanes, draw_lane, wanted_rows
from gputui.tui.panels.kernel_table import draw_counters, draw_kernel_table, listed
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.panels.time_axis import draw_time_axis

_NAME_WIDTH = 11
_LEAST_GRAPH, _LEAST_TABLE = 7, 4
_MOST_LABEL_ROWS, _LABELS_LOOKED_AT = 3, 40


def share_room(scene: Scene, rect: Rect) -> tuple[Rect, Rect, Rect]:
    """For the graph, the lanes and the table. The table gives way first."""
    mode = scene.bench.kernel_mode
    if mode == "counters" or not scene.kernels.devices:
        has_graph = mode == "below" and len(scene.timeline)
        graph, table = rect.cut_top(rect.height // 2 if has_graph else 0)
        return graph, NOWHERE, table
    has_graph = mode == "below" and len(scene.timeline) and rect.height >= _LEAST_GRAPH + 3
    graph, rest = rect.cut_top(max(_LEAST_GRAPH, rect.height * 2 // 5) if has_graph else 0)
    label_rows = 0 if has_graph else _label_rows(scene)
    height = 2 + label_rows + min(wanted_rows(scene), max(2, rest.height // 3))
    if rest.height - height < _LEAST_TABLE:
        return (*rect.cut_top(max(0, rect.height - height) if has_graph else 0), NOWHERE)
    return (graph, *rest.cut_top(height))


def draw_kernels(scene: Scene, for_lanes: Rect, for_table: Rect) -> None:
    """After the graph, so that the lanes can line up with it."""
    if not for_lanes.inside().is_empty:
        _draw_lanes(scene, for_lanes)
    if for_table.inside(2).is_empty:
        return
    if scene.bench.kernel_mode == "counters":
        draw_counters(scene, for_table)
    else:
        draw_kernel_table(scene, for_table, listed(scene))


def _label_rows(scene: Scene) -> int:
    """As deep as the first labels nest."""
    first = list(islice(scene.timeline.labels.values(), _LABELS_LOOKED_AT))
    spans = [scene.timeline.label_span(label) for label in first]
    depths = (sum(it.start <= at < it.end or it == Span(at, at) for it in spans) for at, _ in spans)
    return min(_MOST_LABEL_ROWS, max(1, scene.canvas.area.height // 10), max(depths, default=0))


def _draw_lanes(scene: Scene, rect: Rect) -> None:
    inner, graph = rect.inside(), scene.main_graph
    scene.canvas.box(rect, title=[("Kernels", "accent.bold")])
    area = inner.cut_left(_NAME_WIDTH)[1].cut_right(1)[1]
    if graph:
        area = inner._replace(x=graph.rect.x, width=graph.rect.width)
    if area.width < 4:
        return
    ruler = scene.ruler(area)
    label_rows = 0 if graph else min(area.height - 1, _label_rows(scene))
    rows = area.cut_top(label_rows)[1]
    scene.targets.append(Target(area, "launches", None, ruler))
    rest = rows
    for lane, height in arrange_lanes(scene, ruler, rows.height):
        own, rest = rest.cut_top(height)
        draw_lane(scene, lane, own, ruler, inner.x)
    placed = lanes.place_labels(scene, ruler._replace(x=0), label_rows)
    lanes.draw_labels(scene, placed, ruler, rows)
    _draw_cursor(scene, ruler, rows)
    draw_cursor(scene, ruler, rows._replace(y=rect.y, height=1))
    draw_time_axis(scene, ruler, rect.bottom - 1)


def _draw_cursor(scene: Scene, ruler: Ruler, rect: Rect) -> None:
    """Behind the named launches, which are known by their colour."""
    papers = scene.canvas.papers
    before = papers[rect.y : rect.bottom]
    draw_cursor(scene, ruler, rect)
    for y, old in enumerate(before, rect.y):
        pairs = zip(papers[y], old, strict=True)
        papers[y] = "".join(now if was == role_code(BACKGROUND) else was for now, was in pairs)

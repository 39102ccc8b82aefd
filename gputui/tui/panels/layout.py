"""Shares the screen among the panels, shedding detail in a planned order as it shrinks."""

import math

from gputui.model.system import Gpu
from gputui.tui.documents.file import File
from gputui.tui.drawing.rect import NOWHERE, Rect
from gputui.tui.panels.footer import draw_footer, draw_message
from gputui.tui.panels.gpu_table import draw_gpu_table
from gputui.tui.panels.graph import finish_graphs
from gputui.tui.panels.header import draw_header
from gputui.tui.panels.histograms import draw_histograms
from gputui.tui.panels.inspector import draw_inspector
from gputui.tui.panels.legend import arrange_legend, draw_legend
from gputui.tui.panels.overview import draw_overview
from gputui.tui.panels.panes import draw_gpu_pane, draw_host_line, draw_host_pane
from gputui.tui.panels.process_list import draw_process_list
from gputui.tui.panels.resources import draw_resources
from gputui.tui.panels.scene import Scene

_PANE_WIDTH, _LEAST_PANE_HEIGHT, _ROOMY_PANE_HEIGHT = 76, 6, 12
_HOST_PANE_HEIGHT = 7
_WIDTH_FOR_GAUGES = 160
"""Beside a graph with kernels under it, which need the width more."""


def draw_screen(scene: Scene) -> None:
    area = scene.canvas.area
    header, body = area.cut_top(area.height > 1)
    footer, body = body.cut_bottom(area.height > 4)
    draw_header(scene, header)
    draw_footer(scene, footer)
    if (fleet := scene.bench.fleet) and fleet.showing:
        from gputui.tui.panels.fleet_table import draw_fleet

        draw_fleet(scene, body, fleet)
    elif len(scene.timeline) or scene.timeline.kernels:
        _draw_body(scene, _draw_guides(scene, body))
    else:
        is_file = isinstance(scene.bench.document, File)
        scene.canvas.paragraph(
            body.inside(1, 0), "This file holds no samples." if is_file else "Starting…", "muted"
        )
    draw_message(scene)


def _draw_guides(scene: Scene, body: Rect) -> Rect:
    """The legend and the overview strip, which give way to a table of many GPUs."""
    bench = scene.bench
    is_listing = scene.preferences.view == "standard" and not bench.panels.enlarged
    spare = body.height - max(9, len(bench.gpus) + 2 if is_listing else 0)
    has_graph = bench.kernel_mode in ("below", "hidden")
    if scene.preferences.legend and spare > 0 and has_graph:
        entries = arrange_legend(scene, body.width, min(3, max(1, spare // 2)))
        rect, body = body.cut_bottom(entries[-1].row + 1 if entries else 0)
        draw_legend(scene, rect, entries)
    rect, body = body.cut_bottom(spare > 1 and scene.timeline.has_times)
    draw_overview(scene, rect)
    return body


def _draw_body(scene: Scene, body: Rect) -> None:
    bench, main = scene.bench, body
    if bench.panels.histograms and len(scene.timeline):
        width = min(scene.preferences.histogram_width, body.width)
        side, main = body.cut_right(body.width if body.width - width < 24 else width)
        draw_histograms(scene, side)
    gpus = [scene.gpu] if bench.panels.enlarged and scene.gpu else bench.gpus
    if main.is_empty:
        return
    if bench.kernel_mode != "hidden":
        _draw_with_kernels(scene, main)
    elif scene.preferences.view == "resources":
        draw_resources(scene, main, gpus)
    elif not gpus:
        _draw_host_alone(scene, main)
    elif scene.preferences.view == "graph":
        _draw_graphs(scene, main, gpus)
    else:
        _draw_standard(scene, main, gpus)
    finish_graphs(scene)
    if (bench.panels.inspector or bench.viewport.selection) and scene.timeline.has_times:
        draw_inspector(scene, main)


def _draw_with_kernels(scene: Scene, rect: Rect) -> None:
    """Only the selected GPU has a graph then, which the lanes line up with."""
    from gputui.tui.panels.kernel_panel import draw_kernels, share_room

    graph, lanes, table = share_room(scene, rect)
    gauges = scene.preferences.view == "standard" and rect.width >= _WIDTH_FOR_GAUGES
    if graph.is_empty:
        pass
    elif scene.preferences.view == "resources":
        draw_resources(scene, graph, [scene.gpu] if scene.gpu else [])
    elif scene.gpu:
        draw_gpu_pane(scene, graph, scene.gpu, gauges=gauges, with_host=True)
    else:
        draw_host_pane(scene, graph, gauges=gauges, alone=True)
    draw_kernels(scene, lanes, table)


def _shape(rect: Rect, count: int, least_width: int) -> tuple[int, int]:
    """The columns and rows whose panes are nearest to a good shape."""

    def merit(columns: int) -> float:
        return min(rect.width / columns / 6, rect.height / math.ceil(count / columns))

    columns = max(range(1, max(1, min(count, rect.width // least_width)) + 1), key=merit)
    return columns, math.ceil(count / columns)


def _draw_graphs(scene: Scene, rect: Rect, gpus: list[Gpu]) -> None:
    """Where not all fit, the page with the selected one."""
    page = max(1, rect.width // 38) * max(1, rect.height // 5)
    first = (gpus.index(scene.gpu) if scene.gpu else 0) // page * page
    shown = gpus[first : first + page]
    for gpu, cell in zip(shown, rect.grid(*_shape(rect, len(shown), 38)), strict=False):
        draw_gpu_pane(scene, cell, gpu, gauges=False, with_host=True)


def _draw_standard(scene: Scene, rect: Rect, gpus: list[Gpu]) -> None:
    process_rows = 2 + min(8, rect.height // 7, 2 + 2 * len(gpus)) if rect.height >= 14 else 0
    columns, rows = _shape(rect.cut_bottom(process_rows)[1], len(gpus), _PANE_WIDTH)
    for_gpus = rect.height - process_rows - 1
    table = scene.bench.panels.table and not scene.bench.panels.enlarged
    if table is None:
        table = for_gpus < rows * _LEAST_PANE_HEIGHT and (len(gpus) > 1 or rect.height < 5)
    if table:
        _draw_table(scene, rect, process_rows)
        return
    processes, rest = rect.cut_bottom(process_rows)
    has_host, host = bool(scene.series_of(None)), NOWHERE
    if has_host and columns > 1 and process_rows >= 6:
        processes, rest = rect.cut_bottom(process_rows + rest.height % rows)
        host, processes = processes.cut_left(rect.width // columns)
    elif has_host and for_gpus - _HOST_PANE_HEIGHT >= rows * _ROOMY_PANE_HEIGHT:
        host, rest = rest.cut_bottom(max(_HOST_PANE_HEIGHT, rect.height // 5))
    elif has_host and rest.height > 7:
        line, rest = rest.cut_bottom(1)
        draw_host_line(scene, line)
    rows = min(rows, max(1, rest.height // _LEAST_PANE_HEIGHT))
    first = (gpus.index(scene.gpu) if scene.gpu else 0) // (columns * rows) * columns * rows
    for gpu, cell in zip(gpus[first:], rest.grid(columns, rows), strict=False):
        draw_gpu_pane(scene, cell, gpu, gauges=True, with_host=host.is_empty)
    if not host.is_empty:
        draw_host_pane(scene, host)
    draw_process_list(scene, processes)


def _draw_table(scene: Scene, rect: Rect, process_rows: int) -> None:
    """What the table leaves goes to the host, the processes and the selected GPU, in that order."""
    table, rest = rect.cut_top(len(scene.bench.gpus) + 1)
    draw_gpu_table(scene, table)
    line, rest = rest.cut_top(1)
    draw_host_line(scene, line)
    if scene.gpu and rest.height >= _LEAST_PANE_HEIGHT + 3:
        pane, rest = rest.cut_top(max(_LEAST_PANE_HEIGHT, rest.height - process_rows))
        draw_gpu_pane(scene, pane, scene.gpu, gauges=True, with_host=True)
    draw_process_list(scene, rest)


def _draw_host_alone(scene: Scene, rect: Rect) -> None:
    problem = scene.timeline.system.gpu_problem or "none was recorded"
    key = scene.bench.keymap.name("demo") or "`gputui --demo`"
    text = f"No GPU found: {problem}. Press {key} to see a recording from a real one."
    rest = scene.canvas.paragraph(rect.cut_top(rect.height // 2)[0].inside(1, 0), text, "warning")
    pane = rect.cut_top(rest.y - rect.y)[1]
    draw_host_pane(scene, pane, gauges=scene.preferences.view == "standard", alone=True)

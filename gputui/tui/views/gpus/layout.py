"""Shares the room among the panels, shedding detail in a planned order as it shrinks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from gputui.model.system import Gpu
from gputui.tui.drawing.canvas import NOWHERE, Rect, Run
from gputui.tui.views.gpus.histograms import draw_histograms
from gputui.tui.views.gpus.inspector import draw_inspector
from gputui.tui.views.gpus.legend import (
    Load,
    arrange_legend,
    draw_legend,
    draw_overview,
    sampled_load,
)
from gputui.tui.views.gpus.panes import (
    draw_gpu_pane,
    draw_host_line,
    draw_host_pane,
    draw_resources,
)
from gputui.tui.views.gpus.processes import ProcessOrder, draw_process_list
from gputui.tui.views.gpus.table import draw_gpu_table
from gputui.tui.widgets.frame import Frame
from gputui.tui.widgets.graph import finish_graphs

_PANE_WIDTH, _LEAST_PANE_HEIGHT, _ROOMY_PANE_HEIGHT = 76, 6, 12
_HOST_PANE_HEIGHT = 7


@dataclass
class Panels:
    """What is open. Unlike the preferences, it is not remembered."""

    histograms: bool = False
    inspector: bool = False
    enlarged: bool = False
    table: bool | None = None
    """None leaves it to the room that there is."""
    processes: ProcessOrder = field(default_factory=ProcessOrder)


def draw_sides(
    frame: Frame, panels: Panels, body: Rect, *, legend: bool = True, load: Load = sampled_load
) -> Rect:
    """The legend, overview and histograms, which give way to a table of GPUs. Returns the rest."""
    is_listing = frame.preferences.view == "standard" and not panels.enlarged
    spare = body.height - max(9, len(frame.gpus) + 2 if is_listing else 0)
    if frame.preferences.legend and spare > 0 and legend:
        entries = arrange_legend(frame, body.width, min(3, max(1, spare // 2)))
        rect, body = body.cut_bottom(entries[-1].row + 1 if entries else 0)
        draw_legend(frame, rect, entries)
    rect, body = body.cut_bottom(spare > 1 and frame.timeline.has_times)
    draw_overview(frame, rect, load)
    if panels.histograms and len(frame.timeline):
        width = min(frame.preferences.histogram_width, body.width)
        side, body = body.cut_right(body.width if body.width - width < 24 else width)
        draw_histograms(frame, side)
    return body


def draw_gpus(frame: Frame, panels: Panels, rect: Rect) -> None:
    gpus = [frame.gpu] if panels.enlarged and frame.gpu else frame.gpus
    if frame.preferences.view == "resources":
        draw_resources(frame, rect, gpus)
    elif not gpus:
        _draw_host_alone(frame, rect)
    elif frame.preferences.view == "graph":
        _draw_graphs(frame, rect, gpus)
    else:
        _draw_standard(frame, panels, rect, gpus)


def draw_on_top(
    frame: Frame, panels: Panels, rect: Rect, notes: Callable[[], list[Run]] = list
) -> None:
    """The graphs' lines, and the inspector with any further notes."""
    finish_graphs(frame)
    if (panels.inspector or frame.state.viewport.selection) and frame.timeline.has_times:
        draw_inspector(frame, rect, notes())


def _shape(rect: Rect, count: int, least_width: int) -> tuple[int, int]:
    """The columns and rows whose panes are nearest to a good shape."""

    def merit(columns: int) -> float:
        return min(rect.width / columns / 6, rect.height / math.ceil(count / columns))

    columns = max(range(1, max(1, min(count, rect.width // least_width)) + 1), key=merit)
    return columns, math.ceil(count / columns)


def _draw_graphs(frame: Frame, rect: Rect, gpus: list[Gpu]) -> None:
    """Where not all fit, the page with the selected one."""
    page = max(1, rect.width // 38) * max(1, rect.height // 5)
    first = (gpus.index(frame.gpu) if frame.gpu else 0) // page * page
    shown = gpus[first : first + page]
    for gpu, cell in zip(shown, rect.grid(*_shape(rect, len(shown), 38)), strict=False):
        draw_gpu_pane(frame, cell, gpu, gauges=False, with_host=True)


def _draw_standard(frame: Frame, panels: Panels, rect: Rect, gpus: list[Gpu]) -> None:
    process_rows = 2 + min(8, rect.height // 7, 2 + 2 * len(gpus)) if rect.height >= 14 else 0
    columns, rows = _shape(rect.cut_bottom(process_rows)[1], len(gpus), _PANE_WIDTH)
    for_gpus = rect.height - process_rows - 1
    table = panels.table and not panels.enlarged
    if table is None:
        table = for_gpus < rows * _LEAST_PANE_HEIGHT and (len(gpus) > 1 or rect.height < 5)
    if table:
        _draw_table(frame, rect, process_rows, panels.processes)
        return
    processes, rest = rect.cut_bottom(process_rows)
    has_host, host = bool(frame.series_of(None)), NOWHERE
    if has_host and columns > 1 and process_rows >= 6:
        processes, rest = rect.cut_bottom(process_rows + rest.height % rows)
        host, processes = processes.cut_left(rect.width // columns)
    elif has_host and for_gpus - _HOST_PANE_HEIGHT >= rows * _ROOMY_PANE_HEIGHT:
        host, rest = rest.cut_bottom(max(_HOST_PANE_HEIGHT, rect.height // 5))
    elif has_host and rest.height > 7:
        line, rest = rest.cut_bottom(1)
        draw_host_line(frame, line)
    rows = min(rows, max(1, rest.height // _LEAST_PANE_HEIGHT))
    first = (gpus.index(frame.gpu) if frame.gpu else 0) // (columns * rows) * columns * rows
    for gpu, cell in zip(gpus[first:], rest.grid(columns, rows), strict=False):
        draw_gpu_pane(frame, cell, gpu, gauges=True, with_host=host.is_empty)
    if not host.is_empty:
        draw_host_pane(frame, host)
    draw_process_list(frame, processes, panels.processes)


def _draw_table(frame: Frame, rect: Rect, process_rows: int, order: ProcessOrder) -> None:
    """What the table leaves goes to the host, the processes and the selected GPU, in that order."""
    table, rest = rect.cut_top(len(frame.gpus) + 1)
    draw_gpu_table(frame, table)
    line, rest = rest.cut_top(1)
    draw_host_line(frame, line)
    if frame.gpu and rest.height >= _LEAST_PANE_HEIGHT + 3:
        pane, rest = rest.cut_top(max(_LEAST_PANE_HEIGHT, rest.height - process_rows))
        draw_gpu_pane(frame, pane, frame.gpu, gauges=True, with_host=True)
    draw_process_list(frame, rest, order)


def _draw_host_alone(frame: Frame, rect: Rect) -> None:
    problem = frame.timeline.system.gpu_problem or "none was recorded"
    key = frame.state.keymap.name("demo") or "`gputui --demo`"
    text = f"No GPU found: {problem}. Press {key} to see a recording from a real one."
    rest = frame.canvas.paragraph(rect.cut_top(rect.height // 2)[0].inside(1, 0), text, "warning")
    pane = rect.cut_top(rest.y - rect.y)[1]
    draw_host_pane(frame, pane, gauges=frame.preferences.view == "standard", alone=True)

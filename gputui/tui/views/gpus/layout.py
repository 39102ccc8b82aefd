"""Shares the room among the panels, shedding detail in a planned order as it shrinks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gputui.model.system import Gpu
from gputui.tui.drawing.canvas import NOWHERE, Rect, Run
from gputui.tui.state import extent
from gputui.tui.views.gpus.histograms import draw_histograms
from gputui.tui.views.gpus.inspector import draw_inspector
from gputui.tui.views.gpus.legend import (
    Load,
    draw_legend,
    draw_overview,
    sampled_load,
)
from gputui.tui.views.gpus.logged import cut_logged, draw_logged
from gputui.tui.views.gpus.panes import (
    draw_gpu_pane,
    draw_host_pane,
    draw_host_strips,
    draw_resources,
)
from gputui.tui.views.gpus.table import draw_gpu_table
from gputui.tui.views.jobs.listing import FOCUSED
from gputui.tui.views.jobs.table import JobList
from gputui.tui.widgets.frame import Frame

_PANE_WIDTH = 48
_LEAST_PANE_HEIGHT, _SHARED_PANE_HEIGHT, _ROOMY_PANE_HEIGHT = 5, 8, 22
_HOST_PANE_HEIGHT, _LEAST_JOB_ROWS = 7, 6
_SPARE_FOR_OVERVIEW, _SPARE_FOR_TWO_ROWS = 16, 30


@dataclass
class Panels:
    """What is open. Unlike the preferences, it is not remembered."""

    histograms: bool = False
    inspector: bool = False
    enlarged: bool = False
    table: bool | None = None
    """True is the rows and one pane, False panes alone. None leaves it to the room."""


def draw_sides(
    frame: Frame, panels: Panels, body: Rect, *, legend: bool = True, load: Load = sampled_load
) -> Rect:
    """The legend, overview and histograms. Returns the rest."""
    return _draw_histograms(frame, panels, _draw_under(frame, body, 9, legend=legend, load=load))


def draw_gpus(frame: Frame, panels: Panels, jobs: JobList, rect: Rect) -> Rect:
    """With all that goes with them. Returns what the histograms leave."""
    gpus = [frame.gpu] if panels.enlarged and frame.gpu else frame.gpus
    if gpus and frame.preferences.view == "standard":
        if not (rect := _draw_histograms(frame, panels, rect)).is_empty:
            _draw_standard(frame, panels, jobs, rect, gpus)
        return rect
    if frame.state.opened == FOCUSED:
        listing, rect = rect.cut_bottom(min(jobs.wanted_rows(frame), rect.height // 2))
        jobs.draw(frame, listing)
    if (rect := draw_sides(frame, panels, rect)).is_empty:
        return rect
    logged, panes = cut_logged(frame, rect)
    if frame.preferences.view == "resources":
        draw_resources(frame, panes, gpus)
    elif gpus:
        _draw_graphs(frame, panes, gpus)
    else:
        _draw_host_alone(frame, panes)
    draw_logged(frame, logged)
    return rect


def _draw_under(
    frame: Frame, body: Rect, kept: int, *, legend: bool = True, load: Load = sampled_load
) -> Rect:
    """The legend and the overview, as far as they leave so many rows. Returns the rest."""
    spare = body.height - kept
    if frame.preferences.legend and spare > 0 and legend and frame.state.opened != FOCUSED:
        body = draw_legend(frame, body, 1 + (spare > _SPARE_FOR_TWO_ROWS))
    # Where rows are scarce, it shows only while there is somewhere else to scroll to.
    is_wanted = spare > _SPARE_FOR_OVERVIEW or not (
        frame.state.viewport.following or frame.visible == extent(frame.timeline)
    )
    rect, body = body.cut_bottom(spare > 1 and is_wanted and frame.timeline.has_times)
    if not rect.is_empty:
        frame.live(draw_overview, rect, load)
    return body


def _draw_histograms(frame: Frame, panels: Panels, body: Rect) -> Rect:
    if panels.histograms and len(frame.timeline):
        width = min(frame.preferences.histogram_width, body.width)
        side, body = body.cut_right(body.width if body.width - width < 24 else width)
        draw_histograms(frame, side)
    return body


def draw_on_top(
    frame: Frame, panels: Panels, rect: Rect, notes: Callable[[], list[Run]] = list
) -> None:
    """The inspector, with any further notes."""
    if (panels.inspector or frame.state.viewport.selection) and frame.timeline.has_times:
        draw_inspector(frame, rect, notes())


def _shape(rect: Rect, count: int, least_width: int) -> tuple[int, int]:
    """The columns and rows whose panes are nearest to a good shape."""

    def merit(columns: int) -> float:
        return min(rect.width / columns / 5, rect.height / math.ceil(count / columns))

    columns = max(range(1, max(1, min(count, rect.width // least_width)) + 1), key=merit)
    return columns, math.ceil(count / columns)


def _draw_graphs(frame: Frame, rect: Rect, gpus: list[Gpu]) -> None:
    """Where not all fit, the page with the selected one."""
    page = max(1, rect.width // 38) * max(1, rect.height // 5)
    first = (gpus.index(frame.gpu) if frame.gpu else 0) // page * page
    shown = gpus[first : first + page]
    for gpu, cell in zip(shown, rect.grid(*_shape(rect, len(shown), 38)), strict=False):
        draw_gpu_pane(frame, cell, gpu, gauges=False, host=frame.shown_of(None))


def _draw_standard(
    frame: Frame, panels: Panels, jobs: JobList, rect: Rect, gpus: list[Gpu]
) -> None:
    """The GPUs' rows come first, then the jobs, and the panes take what is left."""
    frame.has_rows = panels.table is not False
    wanted = frame.assume(jobs.wanted_rows)
    rows = min(len(gpus) + 1, max(rect.height - 3, 2)) if frame.has_rows else 0
    if frame.state.opened == FOCUSED:
        rows = min(rows, max(rect.height - wanted, rect.height // 2))
    table, rest = rect.cut_top(rows)
    for_panes = max(_LEAST_PANE_HEIGHT, rest.height // 3)
    if frame.has_rows and rest.height - for_panes < min(wanted, _LEAST_JOB_ROWS):
        for_panes = 0
    if frame.state.opened == FOCUSED and rest.height - for_panes < min(wanted, rect.height // 2):
        for_panes = 0
    listing, rest = rest.cut_bottom(min(wanted, rest.height - for_panes))
    if rest.height < _LEAST_PANE_HEIGHT and frame.has_rows:
        listing = rect.cut_top(rows)[1]
    else:
        logged, rest = cut_logged(frame, _draw_under(frame, rest, _LEAST_PANE_HEIGHT))
        _draw_panes(frame, panels, rest, gpus)
        draw_logged(frame, logged)
    if frame.has_rows:
        draw_gpu_table(frame, table, gpus, jobs.marked_gpus(frame))
    frame.live(jobs.draw, listing)


def _draw_panes(frame: Frame, panels: Panels, rect: Rect, gpus: list[Gpu]) -> None:
    """Every GPU's if all fit, else the selected one's. The host gets a pane, strips, or lines."""
    columns, rows = _shape(rect, len(gpus), _PANE_WIDTH)
    place = gpus.index(frame.gpu) if frame.gpu else 0
    if panels.table is False:
        rows = min(rows, max(1, rect.height // (_LEAST_PANE_HEIGHT + 1)))
        gpus = gpus[place // (columns * rows) * columns * rows :]
    elif panels.table or rect.height < rows * _SHARED_PANE_HEIGHT or len(gpus) == 1:
        frame.has_table, columns, rows, gpus = True, 1, 1, [gpus[place]]
    shown, host, strips, lines = frame.shown_of(None), NOWHERE, NOWHERE, []
    cells = rect.grid(columns, rows)
    if shown and len(cells) > len(gpus):
        host = cells[-1]
    elif shown and rect.height - _HOST_PANE_HEIGHT >= rows * _ROOMY_PANE_HEIGHT:
        host, rect = rect.cut_bottom(max(_HOST_PANE_HEIGHT, rect.height // 5))
    elif rect.height - len(shown) >= rows * _SHARED_PANE_HEIGHT:
        strips, rect = rect.cut_bottom(len(shown))
    else:  # The header has the CPU, so it is on a GPU's graph only if that was asked for.
        lines = [it for it in shown if not it.shown or frame.preferences.series[it.id] == "bold"]
    for gpu, cell in zip(gpus, rect.grid(columns, rows), strict=False):
        draw_gpu_pane(frame, cell, gpu, gauges=True, host=lines)
    if not host.is_empty:
        draw_host_pane(frame, host)
    draw_host_strips(frame, strips)


def _draw_host_alone(frame: Frame, rect: Rect) -> None:
    problem = frame.timeline.system.gpu_problem or "none was recorded"
    key = frame.state.keymap.name("demo") or "`gputui --demo`"
    text = f"No GPU found: {problem}. Press {key} to see a recording from a real one."
    rest = frame.canvas.paragraph(rect.cut_top(rect.height // 2)[0].inside(1, 0), text, "warning")
    pane = rect.cut_top(rest.y - rect.y)[1]
    draw_host_pane(frame, pane, gauges=frame.preferences.view == "standard", alone=True)

"""Shares the room among the graph, lanes and table, and adds to the overview and the inspector."""

from functools import partial
from itertools import islice

import numpy as np

from gputui.analysis.kernels.range import allocated
from gputui.analysis.kernels.steps import NOBODY, Steps, occupation
from gputui.analysis.kernels.totals import short_name
from gputui.analysis.kernels.windows import to_ns
from gputui.model.kernels import NO_SIZE, Work
from gputui.model.kernels.log import Track
from gputui.model.timeline import Span
from gputui.reports.kernels.tables import COLUMNS, describe_kernels, format_percent, format_shape
from gputui.tui.drawing.canvas import BACKGROUND, NOWHERE, Rect, Run, role_code
from gputui.tui.views.gpus.layout import Panels, draw_gpus, draw_on_top, draw_sides
from gputui.tui.views.gpus.legend import sampled_load
from gputui.tui.views.gpus.panes import draw_gpu_pane, draw_host_pane, draw_resources
from gputui.tui.views.jobs.table import JobList
from gputui.tui.views.kernels.lanes import arrange_lanes, cell_edges, draw_lane, wanted_rows
from gputui.tui.views.kernels.trace import Trace, draw_counters, draw_kernel_table
from gputui.tui.widgets.frame import Frame, Ruler, Target
from gputui.tui.widgets.graph import draw_cursor, draw_time_axis
from gputui.tui.widgets.lanes import draw_labels, place_labels
from gputui.units import format_bytes, format_ns

_WIDTH_FOR_GAUGES = 160
"""The graph and the lanes need the width more."""
_MOST_LAUNCHES = 3
_NAME_WIDTH = 11
_LEAST_GRAPH, _LEAST_TABLE = 7, 4
_MOST_LABEL_ROWS, _LABELS_LOOKED_AT = 3, 40


def draw_trace(trace: Trace, panels: Panels, jobs: JobList, rect: Rect) -> None:
    frame, has_graph = trace.frame, trace.mode in ("below", "hidden")
    load = sampled_load if len(frame.timeline) else partial(_busy, trace)
    if trace.mode == "hidden":
        main = draw_gpus(frame, panels, jobs, rect)
    elif not (main := draw_sides(frame, panels, rect, legend=has_graph, load=load)).is_empty:
        graph, lanes, table = _share_room(trace, main)
        if not graph.is_empty:
            _draw_graph(frame, graph)
        if not lanes.inside().is_empty:  # After the graph, so that they can line up with it.
            _draw_lanes(trace, lanes)
        if not table.inside(2).is_empty:
            (draw_counters if trace.mode == "counters" else draw_kernel_table)(trace, table)
    if not main.is_empty:
        draw_on_top(frame, panels, main, partial(_notes, trace))


def _draw_graph(frame: Frame, rect: Rect) -> None:
    """Only the selected GPU has one."""
    gauges = frame.preferences.view == "standard" and rect.width >= _WIDTH_FOR_GAUGES
    if frame.preferences.view == "resources":
        draw_resources(frame, rect, [frame.gpu] if frame.gpu else [])
    elif frame.gpu:
        draw_gpu_pane(frame, rect, frame.gpu, gauges=gauges, host=frame.shown_of(None))
    else:
        draw_host_pane(frame, rect, gauges=gauges, alone=True)


def _share_room(trace: Trace, rect: Rect) -> tuple[Rect, Rect, Rect]:
    """For the graph, the lanes and the table. The table gives way first."""
    mode = trace.mode
    if mode == "counters" or not trace.kernels.devices:
        has_graph = mode == "below" and len(trace.frame.timeline)
        graph, table = rect.cut_top(rect.height // 2 if has_graph else 0)
        return graph, NOWHERE, table
    has_graph = mode == "below" and len(trace.frame.timeline) and rect.height >= _LEAST_GRAPH + 3
    graph, rest = rect.cut_top(max(_LEAST_GRAPH, rect.height * 2 // 5) if has_graph else 0)
    label_rows = 0 if has_graph else _label_rows(trace)
    height = 2 + label_rows + min(wanted_rows(trace), max(2, rest.height // 3))
    if rest.height - height < _LEAST_TABLE:
        return (*rect.cut_top(max(0, rect.height - height) if has_graph else 0), NOWHERE)
    return (graph, *rest.cut_top(height))


def _label_rows(trace: Trace) -> int:
    """As deep as the first labels nest."""
    first = list(islice(trace.frame.timeline.labels.values(), _LABELS_LOOKED_AT))
    spans = [trace.frame.timeline.label_span(label) for label in first]
    depths = (sum(it.start <= at < it.end or it == Span(at, at) for it in spans) for at, _ in spans)
    return min(_MOST_LABEL_ROWS, max(1, trace.canvas.area.height // 10), max(depths, default=0))


def _draw_lanes(trace: Trace, rect: Rect) -> None:
    inner, graph = rect.inside(), trace.frame.main_graph
    trace.canvas.box(rect, title=[("Kernels", "accent.bold")])
    area = inner.cut_left(_NAME_WIDTH)[1].cut_right(1)[1]
    if graph:
        area = inner._replace(x=graph.rect.x, width=graph.rect.width)
    if area.width < 4:
        return
    ruler = trace.frame.ruler(area)
    label_rows = 0 if graph else min(area.height - 1, _label_rows(trace))
    rows = area.cut_top(label_rows)[1]
    trace.frame.targets.append(Target(area, "launches", None, ruler))
    rest = rows
    for lane, height in arrange_lanes(trace, ruler, rows.height):
        own, rest = rest.cut_top(height)
        draw_lane(trace, lane, own, ruler, inner.x)
    placed = place_labels(trace.frame, ruler._replace(x=0), label_rows)
    draw_labels(trace.frame, placed, ruler, rows)
    _draw_cursor(trace, ruler, rows)
    draw_cursor(trace.frame, ruler, rows._replace(y=rect.y, height=1))
    draw_time_axis(trace.frame, ruler, rect.bottom - 1)


def _draw_cursor(trace: Trace, ruler: Ruler, rect: Rect) -> None:
    """Behind the named launches, which are known by their colour."""
    papers = trace.canvas.cells[2, rect.y : rect.bottom]
    before = papers.copy()
    draw_cursor(trace.frame, ruler, rect)
    np.copyto(papers, before, where=before != ord(role_code(BACKGROUND)))


def _busy(trace: Trace, _: Frame, ruler: Ruler) -> list[float]:
    """Without samples, the share of time in which the busiest track had work."""
    edges, most = cell_edges(ruler), np.zeros(ruler.width)
    for *_device_and_work, track in trace.kernels.tracks(Work.KERNEL, Work.COPY):
        most = np.maximum(most, np.diff(track.busy_until(edges)) / np.maximum(np.diff(edges), 1))
    return list((100 * most).tolist())


def _notes(trace: Trace) -> list[Run]:
    frame, viewport, ruler = trace.frame, trace.frame.state.viewport, trace.frame.main_ruler
    if not frame.timeline.kernels.extent or not trace.kernels.devices:
        return []
    if viewport.selection:
        return _notes_over(trace)
    return _notes_at(trace, ruler, viewport.cursor or frame.visible.end) if ruler else []


def _notes_at(trace: Trace, ruler: Ruler, moment: float) -> list[Run]:
    """Of the selected GPU, or else the first device, in the cursor's cell."""
    kernels, notes = trace.kernels, []
    x = ruler.x_of(moment)
    start, end = to_ns(ruler.time_at(x)), to_ns(ruler.time_at(x + 1))
    own = [
        it for it in kernels.devices if it.gpu is trace.frame.gpu or not it.gpu
    ] or kernels.devices
    for device, work, track in kernels.tracks(Work.KERNEL, Work.COPY, Work.MEMORY):
        if device != own[0]:
            continue
        if work is not Work.MEMORY:
            notes += _in_cell(trace, work, track, start, end)
        elif rows := track.starting(0, end).stop:
            held = format_bytes(int(allocated(kernels.log, track)[rows - 1]))
            notes.append((f"{held} allocated", "framebuffer"))
    return notes or [("No kernel runs here", "muted")]


def _notes_over(trace: Trace) -> list[Run]:
    kernels = trace.kernels
    return [(part, "text") for part in describe_kernels(kernels).split(", ")] + [
        (f"{COLUMNS['share'].text(kernels, it)} {short_name(it.name)}", trace.index.ink(*it[:2]))
        for it in kernels.totals(Work.KERNEL)[:_MOST_LAUNCHES]
    ]


def _in_cell(trace: Trace, work: Work, track: Track, start: int, end: int) -> list[Run]:
    log, before, inside = trace.kernels.log, track.running(start), track.starting(start, end)
    if (count := len(before) + inside.stop - inside.start) <= _MOST_LAUNCHES:
        rows = [*before.tolist(), *range(inside.start, inside.stop)]
        return [note for row in rows for note in _launch(trace, track, row, alone=count == 1)]
    (busy,), (name,) = occupation(log, track, Steps(np.array([start]), np.array([end])))
    noun = "kernels" if work is Work.KERNEL else "copies"
    notes = [(f"{count:,} {noun} here, busy {format_percent(100 * busy)}", "text")]
    if name != NOBODY:
        mostly = log.names[name]
        notes.append((f"mostly {short_name(mostly)}", trace.index.ink(mostly, work)))
    return notes


def _launch(trace: Trace, track: Track, row: int, *, alone: bool) -> list[Run]:
    which, starts, ends, sizes = track.rows
    name, _, work, stream, pid, grid, block = trace.kernels.log.operations[which[row]]
    size = NO_SIZE if sizes is None else int(sizes[row])
    facts = [
        f"{format_ns(ends[row] - starts[row])} from {trace.frame.time_text(starts[row] / 1e9, 6)}"
    ]
    if size != NO_SIZE:
        facts[0] = f"{format_bytes(size)} in {facts[0]}"
    if alone:
        shapes = (f"{n} {format_shape(it)}" for n, it in (("grid", grid), ("block", block)) if it)
        ids = (f"{n} {it}" for n, it in (("stream", stream), ("process", pid)) if it is not None)
        facts += ", ".join(shapes), ", ".join(ids)
    title = short_name(name), f"{trace.index.ink(name, work)}.bold"
    return [title, *((f"  {fact}", "text") for fact in facts if fact)]

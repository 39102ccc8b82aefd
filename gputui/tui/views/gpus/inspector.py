"""Every visible series at the cursor, or measured over the selection, in a box over the graph."""

from gputui.analysis.diagnosis import diagnose
from gputui.analysis.logged import logged_series, value_at
from gputui.analysis.series import device_of, is_estimate, series_reading, series_values
from gputui.analysis.statistics import statistics, weights_of
from gputui.model.catalogue import Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.timeline import Span
from gputui.text import shortened
from gputui.tui.drawing.canvas import Rect, Run, cells
from gputui.tui.widgets.frame import Frame, Target
from gputui.tui.widgets.graph import counterpart
from gputui.tui.widgets.lanes import event_ink, events_of, verdict_run
from gputui.units import format_amount, format_clock, format_duration, format_elapsed, format_value

Row = list[Run]
_MOST_NOTES, _MOST_LOGGED = 4, 6
_WIDEST_NOTE = 40


def draw_inspector(frame: Frame, area: Rect, further_notes: list[Run]) -> None:
    selection = frame.state.viewport.selection
    chosen = [*(frame.shown_of(frame.gpu) if frame.gpu else ()), *frame.shown_of(None)]
    chosen += logged_series(frame.timeline, selection or frame.visible)[:_MOST_LOGGED]
    title, table, notes = (
        _measure(frame, chosen, selection) if selection else _at_cursor(frame, chosen)
    )
    notes += further_notes
    widths = [max(len(text) for text, _ in column) for column in zip(*table, strict=True)]
    note_width = min(_WIDEST_NOTE, max((len(cells(text)) for text, _ in notes), default=0))
    width = max(sum(widths) + 2 * len(widths) - 2, note_width, len(title) + 1) + 4
    rect = _place(frame, area, width, len(table) + len(notes) + 2)
    frame.canvas.clear(rect, "surface")
    frame.canvas.box(rect, "accent", [(title, "text.bold")])
    frame.targets.append(Target(rect, "inspector"))
    inner = rect.inside(2)
    for y, row in enumerate(table[: inner.height], inner.y):
        name, *numbers = zip(row, widths, strict=True)
        runs = [(name[0][0].ljust(name[1]), name[0][1])]
        runs += [(text.rjust(room + 2), ink) for (text, ink), room in numbers]
        frame.canvas.runs(inner.x, y, runs, inner.right)
    for y, note in zip(range(inner.y + len(table), inner.bottom), notes, strict=False):
        frame.canvas.text(inner.x, y, *note, inner.right)


def _at_cursor(frame: Frame, chosen: list[Series]) -> tuple[str, list[Row], list[Run]]:
    timeline, gpu = frame.timeline, frame.gpu
    moment = frame.state.viewport.cursor or frame.visible.end
    if frame.row is not None and not frame.is_fine:
        moment = float(timeline.times[frame.row])
    table = []
    for series in chosen:
        if series.logged:  # It is a share of nothing.
            bold, own = format_amount(value_at(timeline, series.logged, moment)), ""
        else:
            value = frame.reading(series, gpu)
            percent = None if value is None else 100 * value / frame.scale(series, gpu)
            bold, own = format_value(percent, "%"), _text(value, series) * (series.unit != "%")
        row = [_name(series, gpu), (bold, "text.bold"), (own, "text")]
        table.append(row + _other_run(frame, series, moment))
    elapsed = format_elapsed(moment - timeline.origin, frame.decimals)
    notes = [(f"{elapsed} elapsed, {format_clock(moment, date=True)[:10]}", "muted")]
    notes *= timeline.system.dated
    if frame.row is None:
        notes += [("No sample here", "warning")] * bool(len(timeline))
    elif gpu and (diagnosis := frame.diagnosis(gpu)):
        notes.append(verdict_run(diagnosis))
    ruler = frame.main_ruler
    reach = max(0 if frame.is_fine else timeline.interval, ruler.cell_seconds if ruler else 0)
    near = Span(moment - reach, moment + reach)
    events = sorted(events_of(frame, gpu, near), key=lambda it: it.severity, reverse=True)
    labels = [
        it
        for it in timeline.labels_within(near)
        if it.is_instant or it.start <= moment <= timeline.label_span(it).end
    ]
    marks = [(e.text, event_ink(e)) for e in events]
    marks += [(f"◆ {it.name}", "label") for it in labels]
    when = format_clock if timeline.system.dated else frame.time_text
    return f"{_owner(frame)} at {when(moment, frame.decimals)}", table, notes + marks[:_MOST_NOTES]


def _other_run(frame: Frame, series: Series, moment: float) -> Row:
    if not frame.state.overlay:
        return []
    other = frame.state.overlay.timeline
    row = other.row_covering(moment - frame.timeline.origin + other.origin)
    readings = {} if row is None else other.readings(row)
    values = readings.get(device_of(series, counterpart(frame, frame.gpu)), {})
    return [(f"vs {_text(series_reading(series, values), series)}", "muted")]


def _measure(frame: Frame, chosen: list[Series], span: Span) -> tuple[str, list[Row], list[Run]]:
    timeline, gpu, rows = frame.timeline, frame.gpu, frame.timeline.rows(span)
    names = "mean", "p95", "max"
    table = [[(name, "muted") for name in ("", *names)]]
    if frame.is_fine and rows.start == rows.stop:
        table, chosen, gpu = [], [], None
    weights = weights_of(timeline, rows, [span])
    for series in chosen:
        found = statistics(series_values(timeline, series, gpu, rows), weights)
        numbers = (_text(getattr(found, name, None), series) for name in names)
        table.append([_name(series, gpu), *((text, "text") for text in numbers)])
    notes = [(" to ".join(frame.time_text(edge, frame.decimals) for edge in span), "muted")]
    if gpu:
        from gputui.reports.run.figures import ENERGY
        from gputui.reports.run.period import Period

        notes.append((f"Energy {ENERGY.text(Period(timeline, [span], [gpu]))}", "text"))
        notes.append(verdict_run(diagnose(timeline, gpu, span)))
    return f"{_owner(frame)} over {format_duration(span.duration)}", table, notes


def _text(value: float | None, series: Series) -> str:
    return format_amount(value) if series.logged else format_value(value, series.unit)


def _name(series: Series, gpu: Gpu | None) -> Run:
    return shortened(series.name, 20) + ESTIMATE_MARK * is_estimate(series, gpu), series.colour


def _owner(frame: Frame) -> str:
    return f"GPU {frame.gpu.tag}" if frame.gpu else "Host"


def _place(frame: Frame, area: Rect, width: int, height: int) -> Rect:
    """Beside the cursor or selection. Short of room, at the pane's edge furthest from it."""
    width, height = min(width, area.width), min(height, area.height)
    x, y = area.x, area.y
    if frame.main_ruler and not frame.main_graph:  # Clear of the lanes.
        x, y = area.right - width - 1, area.bottom - height - 1
    elif (graph := frame.main_graph) and graph.ruler:
        viewport, rect = frame.state.viewport, graph.rect
        at = viewport.cursor or frame.visible.end
        taken = graph.ruler.cells(viewport.selection or Span(at, at), rect.y)
        pane = next((it.rect for it in frame.targets if it.rect.holds(rect.x, rect.y)), area)
        pane = pane if pane.width > rect.width else area
        is_roomy, y = rect.width >= 2 * width, rect.y
        if is_roomy and taken.right + 2 + width <= rect.right:
            x, y = taken.right + 2, y + 1
        elif is_roomy and taken.x - 2 - width >= rect.x:
            x, y = taken.x - 2 - width, y + 1
        elif taken.x - pane.x >= min(width, pane.right - taken.right):
            x, width = pane.x + 1, max(width, rect.x - pane.x - 7)
        else:
            x = pane.right - width
    x, y = min(x, area.right - width), min(y, area.bottom - height)
    return Rect(max(area.x, x), max(area.y, y), width, height)

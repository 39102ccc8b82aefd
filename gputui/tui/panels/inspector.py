"""Every visible series at the cursor, or measured over the selection, in a box over the graph."""

from gputui.analysis.diagnosis import diagnose
from gputui.analysis.series import device_of, series_reading, series_values
from gputui.analysis.statistics import energy_wh, statistics
from gputui.model.annotations import SWITCHES
from gputui.model.metrics import Series
from gputui.model.system import ESTIMATE_MARK, Gpu
from gputui.model.timeline import Span
from gputui.tui.documents.hosts import severity
from gputui.tui.drawing.canvas import Run
from gputui.tui.drawing.cells import cells
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.gauges import is_estimate
from gputui.tui.panels.plot import counterpart
from gputui.tui.panels.scene import Scene, Target
from gputui.tui.panels.verdicts import verdict_run
from gputui.units import format_clock, format_duration, format_elapsed, format_energy, format_value

Row = list[Run]
_MOST_NOTES = 4
_WIDEST_NOTE = 40


def draw_inspector(scene: Scene, area: Rect) -> None:
    selection = scene.bench.viewport.selection
    chosen = (scene.shown_of(scene.gpu) if scene.gpu else []) + scene.shown_of(None)
    title, table, notes = (
        _measure(scene, chosen, selection) if selection else _at_cursor(scene, chosen)
    )
    notes += _kernel_notes(scene)
    widths = [max(len(text) for text, _ in column) for column in zip(*table, strict=True)]
    note_width = min(_WIDEST_NOTE, max((len(cells(text)) for text, _ in notes), default=0))
    width = max(sum(widths) + 2 * len(widths) - 2, note_width, len(title) + 1) + 4
    rect = _place(scene, area, width, len(table) + len(notes) + 2)
    scene.canvas.clear(rect, "surface")
    scene.canvas.box(rect, "accent", [(title, "text.bold")])
    scene.targets.append(Target(rect, "inspector"))
    inner = rect.inside(2)
    for y, row in enumerate(table[: inner.height], inner.y):
        name, *numbers = zip(row, widths, strict=True)
        runs = [(name[0][0].ljust(name[1]), name[0][1])]
        runs += [(text.rjust(room + 2), ink) for (text, ink), room in numbers]
        scene.canvas.runs(inner.x, y, runs, inner.right)
    for y, note in zip(range(inner.y + len(table), inner.bottom), notes, strict=False):
        scene.canvas.text(inner.x, y, *note, inner.right)


def _at_cursor(scene: Scene, chosen: list[Series]) -> tuple[str, list[Row], list[Run]]:
    timeline, gpu = scene.timeline, scene.gpu
    moment = scene.bench.viewport.cursor or scene.visible.end
    if scene.row is not None and not scene.is_fine:
        moment = float(timeline.times[scene.row])
    table = []
    for series in chosen:
        value = scene.reading(series, gpu)
        percent = None if value is None else 100 * value / scene.scale(series, gpu)
        own = "" if series.unit == "%" else format_value(value, series.unit)
        row = [_name(series, gpu), (format_value(percent, "%"), "text.bold"), (own, "text")]
        table.append(row + _other_run(scene, series, moment))
    elapsed = format_elapsed(moment - timeline.origin, scene.decimals)
    notes = [(f"{elapsed} elapsed, {format_clock(moment, date=True)[:10]}", "muted")]
    notes *= timeline.system.dated
    if scene.row is None:
        notes += [("No sample here", "warning")] * bool(len(timeline))
    elif gpu and (diagnosis := scene.diagnosis(gpu)):
        notes.append(verdict_run(diagnosis))
    ruler = scene.main_ruler
    reach = max(0 if scene.is_fine else timeline.interval, ruler.cell_seconds if ruler else 0)
    near = Span(moment - reach, moment + reach)
    events = [e for e in timeline.events_within(near) if e.gpu in (None, gpu and gpu.key)]
    events.sort(key=severity, reverse=True)
    labels = [
        it
        for it in timeline.labels_within(near)
        if it.is_instant or it.start <= moment <= timeline.label_span(it).end
    ]
    marks = [(e.text, "danger") for e in events if e.kind not in SWITCHES]
    marks += [(f"◆ {it.name}", "label") for it in labels]
    when = format_clock if timeline.system.dated else scene.time_text
    return f"{_owner(scene)} at {when(moment, scene.decimals)}", table, notes + marks[:_MOST_NOTES]


def _kernel_notes(scene: Scene) -> list[Run]:
    if not scene.timeline.kernels.extent or not scene.kernels.devices:
        return []
    from gputui.tui.panels.kernel_notes import notes_at, notes_over

    viewport, ruler = scene.bench.viewport, scene.main_ruler
    if viewport.selection:
        return notes_over(scene)
    return notes_at(scene, ruler, viewport.cursor or scene.visible.end) if ruler else []


def _other_run(scene: Scene, series: Series, moment: float) -> Row:
    if not scene.bench.overlay:
        return []
    other = scene.bench.overlay.timeline
    row = other.row_covering(moment - scene.timeline.origin + other.origin)
    readings = {} if row is None else other.readings(row)
    values = readings.get(device_of(series, counterpart(scene, scene.gpu)), {})
    return [(f"vs {format_value(series_reading(series, values), series.unit)}", "muted")]


def _measure(scene: Scene, chosen: list[Series], span: Span) -> tuple[str, list[Row], list[Run]]:
    timeline, gpu, rows = scene.timeline, scene.gpu, scene.timeline.rows(span)
    names = "mean", "p95", "max"
    table = [[(name, "muted") for name in ("", *names)]]
    if scene.is_fine and rows.start == rows.stop:
        table, chosen, gpu = [], [], None
    for series in chosen:
        found = statistics(series_values(timeline, series, gpu, rows), timeline.weights[rows])
        numbers = (format_value(getattr(found, name, None), series.unit) for name in names)
        table.append([_name(series, gpu), *((text, "text") for text in numbers)])
    notes = [(" to ".join(scene.time_text(edge, scene.decimals) for edge in span), "muted")]
    if gpu:
        energy = energy_wh(timeline, gpu.key, span)
        mark = ESTIMATE_MARK * (energy is not None and gpu.is_estimated("power_w"))
        notes.append((f"Energy {mark}{format_energy(energy)}", "text"))
        notes.append(verdict_run(diagnose(timeline, gpu, span)))
    return f"{_owner(scene)} over {format_duration(span.duration)}", table, notes


def _name(series: Series, gpu: Gpu | None) -> Run:
    return series.name + ESTIMATE_MARK * is_estimate(series, gpu), series.colour


def _owner(scene: Scene) -> str:
    return f"GPU {scene.gpu.tag}" if scene.gpu else "Host"


def _place(scene: Scene, area: Rect, width: int, height: int) -> Rect:
    """Beside the cursor or selection. Short of room, at the pane's edge furthest from it."""
    width, height = min(width, area.width), min(height, area.height)
    x, y = area.x, area.y
    if scene.main_ruler and not scene.main_graph:  # Over the end of the kernel table.
        x, y = area.right - width - 1, area.bottom - height - 1
    elif (graph := scene.main_graph) and graph.ruler:
        viewport, rect = scene.bench.viewport, graph.rect
        at = viewport.cursor or scene.visible.end
        taken = graph.ruler.cells(viewport.selection or Span(at, at), rect.y)
        pane = next((it.rect for it in scene.targets if it.rect.holds(rect.x, rect.y)), area)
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

"""The boxes of a GPU, of the host and of a resource, and the gauges in them."""

import math
from functools import lru_cache

from gputui.analysis.diagnosis import underfill_note
from gputui.analysis.diagnosis.rules import Verdict
from gputui.analysis.findings.hardware import throttled_at
from gputui.analysis.series import full_scale, series_values
from gputui.model.annotations import UNREAD
from gputui.model.catalogue import BUILT_IN, Series
from gputui.model.system import ESTIMATE_MARK, HOST, STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, state_in
from gputui.tui.actions import SERIES_PREFIX
from gputui.tui.documents.hosts import recent_error
from gputui.tui.drawing.canvas import Rect, Run, role_code, run_width
from gputui.tui.drawing.glyphs import bar, sparkline
from gputui.tui.widgets.frame import Frame, Line, Target
from gputui.tui.widgets.graph import draw_graph, lines_of
from gputui.tui.widgets.lanes import verdict_run
from gputui.units import format_duration, format_share, format_value

_RECENT_S = 60.0
_NEVER_HOLLOW = Verdict.IDLE, Verdict.COMPUTE_BOUND, Verdict.MEMORY_BOUND, Verdict.BALANCED
_FIRST = ("gpu", "sm", "framebuffer", "power", "temperature", "clock", "tensor", "dram", "bus")
_RANKS = {id_: rank for rank, id_ in enumerate(dict.fromkeys([*_FIRST, *BUILT_IN.series]))}
_NAME_WIDTH, _VALUE_WIDTH = 7, 14
_GPU_INKS = ("gpu", "sm", "framebuffer", "cpu", "power", "tensor", "bus", "text")
_MARKS = "0123456789abcdefghijklmnopqrstuvwxyz"
_LEAST_HEIGHT, _LEAST_WIDTH = 4, 36


def draw_gpu_pane(frame: Frame, rect: Rect, gpu: Gpu, *, gauges: bool, with_host: bool) -> None:
    frame.targets.append(Target(rect, "gpu", gpu.key))
    _draw_border(frame, rect, gpu)
    inner = rect.inside()
    # The histograms are about the graph's range, so beside them the gauges give way first.
    if gauges and not (frame.has_histograms and gauge_width(inner.width) == inner.width):
        left, inner = inner.cut_left(gauge_width(inner.width) + 2)
        is_underfilled = underfill_note(frame.readings.get(gpu.key, {}))
        rest = draw_gauges(frame, left.inside(1, 0), gpu, "sm" if is_underfilled else None)
        _draw_advice(frame, rest.cut_top(1)[1], gpu)
    chosen = frame.shown_of(gpu) + (frame.shown_of(None) if with_host else [])
    draw_graph(frame, inner, lines_of(frame, gpu, chosen), gpu)


def draw_host_pane(frame: Frame, rect: Rect, *, gauges: bool = True, alone: bool = False) -> None:
    name = f" {frame.timeline.system.host_name or ''}".rstrip()
    frame.canvas.box(rect, title=[("Host", "accent.bold"), (name, "text")])
    inner = rect.inside()
    if gauges:
        left, inner = inner.cut_left(gauge_width(inner.width) + 2)
        draw_gauges(frame, left.inside(1, 0), None)
    draw_graph(frame, inner, lines_of(frame, None, frame.shown_of(None)), None, labelled=alone)


def draw_host_line(frame: Frame, rect: Rect) -> None:
    if rect.is_empty or HOST not in frame.readings:
        return
    runs: list[Run] = [(" Host", "accent.bold")]
    for series in frame.series_of(None):
        runs += (f"  {series.name} ", series.colour), (reading_text(frame, series, None), "text")
    frame.canvas.runs(rect.x, rect.y, runs, rect.right)


def gpu_alert(frame: Frame, gpu: Gpu) -> Run | None:
    """The one thing about it that most needs saying."""
    if frame.row is None:
        return ("no sample here", "muted") if len(frame.timeline) else None
    if (state := state_in(frame.readings, gpu.key)) not in (State.OK, State.ASLEEP):
        return f"{STATE_TEXT[state]}{_silence(frame, gpu)}", "danger.bold"
    now = float(frame.timeline.times[frame.row])
    if error := recent_error(frame.timeline, gpu.key, now):
        age = f" ({format_duration(round(now - error.time))} ago)" * (now - error.time > _RECENT_S)
        return f"× {error.text.partition(':')[0]}{age}", "danger.bold"
    if state is State.ASLEEP:
        return STATE_TEXT[state], "muted"
    values = frame.readings.get(gpu.key, {})
    if len(values) <= 1 and (pause := _why_unread(frame, gpu)):
        return pause, "muted"
    if hollow := underfill_note(values):
        return hollow, "danger.bold"
    if reasons := throttled_at(frame.timeline, gpu, frame.row):
        return f"▼ clocks held down: {', '.join(reasons)}", "warning.bold"
    return None


def _draw_advice(frame: Frame, rect: Rect, gpu: Gpu) -> None:
    if rect.height < 2 or not (diagnosis := frame.diagnosis(gpu)):
        return
    name, ink = verdict_run(diagnosis)
    rest = frame.canvas.paragraph(rect, f"{name}: {diagnosis.evidence}", "text")
    frame.canvas.text(rect.x, rect.y, name, ink, rect.right)
    frame.canvas.paragraph(rest, diagnosis.advice, "muted")


def _why_unread(frame: Frame, gpu: Gpu) -> str | None:
    now = float(frame.timeline.times[frame.row or 0])
    events = reversed(frame.timeline.events_within(Span(now - _RECENT_S, now)))
    found = (it.text for it in events if it.gpu == gpu.key and it.kind == UNREAD)
    return next(found, "").partition(":")[0] or None


def _silence(frame: Frame, gpu: Gpu) -> str:
    now = float(frame.timeline.times[frame.row or 0])
    events = (it for it in reversed(frame.timeline.events) if it.gpu == gpu.key and it.time < now)
    since = next((it.time for it in events if it.kind in ("lost", "stalled")), None)
    return "" if since is None else f" (for {format_duration(round(now - since))})"


def _draw_border(frame: Frame, rect: Rect, gpu: Gpu) -> None:
    chosen = gpu is frame.gpu and len(frame.gpus) > 1
    alert, diagnosis = gpu_alert(frame, gpu), frame.diagnosis(gpu)
    # A verdict trails the readings, and must not stand beside a warning that refutes it.
    is_underfilled = underfill_note(frame.readings.get(gpu.key, {}))
    is_refuted = is_underfilled and diagnosis and diagnosis.verdict in _NEVER_HOLLOW
    verdict = verdict_run(None if is_refuted else diagnosis)
    notes = [run for note in (verdict, alert) if note and note[0] for run in (("  ", ""), note)]
    tag: Run = ("▸ " * chosen + f"GPU {gpu.tag}", "accent.bold")
    room = rect.width - 4 - run_width([tag, *notes])
    names = gpu.name, gpu.short_name, "".join(gpu.short_name.split()[:1])
    name = next((f" {name}" for name in names if len(name) < room and name != "GPU"), "")
    title = [tag, (name, "text"), *((text, ink or "text") for text, ink in notes)]
    frame.canvas.box(rect, "accent" if chosen else "border", title)


def _rank(series: Series) -> int:
    return _RANKS[series.id] + len(_RANKS) * (series is not BUILT_IN.series[series.id])


@lru_cache(maxsize=32)
def _most_needed(
    found: tuple[Series, ...], states: tuple[tuple[str, str], ...], count: int
) -> list[Series]:
    hidden = {id_ for id_, state in states if state == "hidden"}
    kept = sorted(found, key=lambda series: (series.id in hidden, _rank(series)))[:count]
    return [series for series in found if series in kept]


def gauge_width(pane_width: int) -> int:
    """A narrow pane is all gauges."""
    return pane_width if pane_width < 56 else min(54, max(32, pane_width * 2 // 5))


def reading_text(frame: Frame, series: Series, gpu: Gpu | None) -> str:
    """Against its limit, where that is known."""
    value = frame.reading(series, gpu)
    if isinstance(series.full_scale, str) and series.unit != "MiB/s":
        text = format_share(value, frame.limit(series, gpu), series.unit)
    else:
        text = format_value(value, series.unit)
    return ESTIMATE_MARK * (value is not None and is_estimate(series, gpu)) + text


def is_estimate(series: Series, gpu: Gpu | None) -> bool:
    return gpu is not None and gpu.is_estimated(series.metrics[0].id)


def draw_gauges(frame: Frame, rect: Rect, gpu: Gpu | None, alarming: str | None = None) -> Rect:
    """As many as fit: those on the graph, and then the most telling. Returns the rest."""
    states, canvas = frame.preferences.series, frame.canvas
    found = frame.series_of(gpu)
    kept = _most_needed(tuple(found), tuple(states.items()), rect.height)
    spare = max(0, rect.width - _NAME_WIDTH - _VALUE_WIDTH - 1)
    spark = spare // 2 if spare >= 9 else 0
    value_width = min(_VALUE_WIDTH, max(0, rect.width - _NAME_WIDTH))
    timeline, stop = frame.recent
    recent = slice(max(0, stop - max(1, spark)), stop)
    for y, series in enumerate(kept, rect.y):
        shown, value = states[series.id] != "hidden", frame.reading(series, gpu)
        scale = frame.limit(series, gpu) or full_scale(timeline, series, gpu, recent)
        meter, meter_inks = bar(spare - spark, (value or 0) / scale, series.colour)
        past = series_values(timeline, series, gpu, recent).tolist() if spark else []
        number = reading_text(frame, series, gpu)
        number = (number if len(number) <= value_width else "").rjust(value_width)
        number_ink = "danger.bold" if series.id == alarming else "text.bold" if shown else "text"
        text = series.name[: _NAME_WIDTH - 1].ljust(_NAME_WIDTH)
        text += (meter if value is not None else " " * len(meter)) + number
        text += sparkline(past, scale).rjust(spark + 1)
        inks = role_code(series.colour if shown else "muted") * _NAME_WIDTH + meter_inks
        inks += role_code(number_ink) * len(number)
        inks += role_code(f"{series.colour}.faint") * (spark + 1)
        canvas.put(rect.x, y, text[: rect.width], inks[: rect.width])
        frame.targets.append(Target(Rect(rect.x, y, 6, 1), "action", SERIES_PREFIX + series.id))
    return rect.cut_top(len(kept))[1]


def draw_resources(frame: Frame, rect: Rect, gpus: list[Gpu]) -> None:
    """A graph for each resource, in its own unit, with a line for each GPU."""
    had = {series for gpu in (*gpus, None) for series in frame.shown_of(gpu)}
    if not (chosen := [series for series in BUILT_IN.lines if series in had]):
        frame.canvas.text(rect.x + 1, rect.y, "Every series is hidden", "muted", rect.right)
        return
    most_rows = max(1, rect.height // _LEAST_HEIGHT)
    columns = min(math.ceil(len(chosen) / most_rows), max(1, rect.width // _LEAST_WIDTH))
    rows = min(most_rows, math.ceil(len(chosen) / columns))
    for place, (series, cell) in enumerate(zip(chosen, rect.grid(columns, rows), strict=False)):
        owners: list[Gpu | None] = [None]
        if not series.on_host:
            owners = [gpu for gpu in gpus if frame.series_of(gpu, [series])]
        lines = _lines(frame, series, owners)
        frame.canvas.box(cell, title=_title(frame, series, lines))
        lanes_of = owners[0] if place == 0 and len(owners) == 1 else None
        draw_graph(frame, cell.inside(), lines, lanes_of, own_unit=True, labelled=place < columns)
    if (left_out := len(chosen) - columns * rows) > 0:
        note = f" no room for {left_out} more "
        frame.canvas.text(max(rect.x, rect.right - len(note) - 1), rect.y, note, "warning")


def _lines(frame: Frame, series: Series, owners: list[Gpu | None]) -> list[Line]:
    if len(owners) == 1:
        return lines_of(frame, owners[0], [series])
    scale = max(frame.scale(series, gpu) for gpu in owners)
    return [
        Line(series, gpu, scale, _GPU_INKS[n % len(_GPU_INKS)], _MARKS[gpu.index % len(_MARKS)])
        for n, gpu in enumerate(filter(None, owners))
    ]


def _title(frame: Frame, series: Series, lines: list[Line]) -> list[Run]:
    name = series.metrics[0].name if len(series.metrics) == 1 else f"{series.name} traffic"
    title: list[Run] = [(name, f"{series.colour}.bold")]
    if len(lines) == 1:
        return [*title, (f"  {reading_text(frame, series, lines[0].gpu)}", "text")]
    for line in lines:
        reading = frame.reading(series, line.gpu)
        mark = ESTIMATE_MARK * (reading is not None and is_estimate(series, line.gpu))
        value = mark + format_value(reading, series.unit)
        title += (f"  {line.gpu and line.gpu.tag}:", f"{line.ink}.bold"), (value, "text")
    return title

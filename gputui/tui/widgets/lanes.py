"""The rows above and below a graph: labels, phases, throttling and events."""

import math
import re
from bisect import bisect_left
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter

from gputui.analysis.diagnosis import Diagnosis, Verdict
from gputui.analysis.findings.hardware import top_clock
from gputui.model.annotations import COUNTER, HOST_UP, RECOVERED, SWITCHES, Event
from gputui.model.system import Gpu
from gputui.model.throttle import throttle_reasons
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import Canvas, Rect, Run, cells, role_code
from gputui.tui.phases import ALL_TIME, LoggedPhase
from gputui.tui.strips import ThrottlingOf
from gputui.tui.widgets.frame import Frame, Placed, Ruler, Target

_START, _END = attrgetter("start"), attrgetter("span.end")
_SEVERITY = attrgetter("severity")
_LEAST_NAME, _LEAST_PHASE = 5, 4
_MIXED = "mixed"
_HARMLESS_EVENTS = ("ok", "clock", "asleep", "unread", HOST_UP, RECOVERED, COUNTER)
_INKS = {
    "host-bound": "cpu",
    "launch-bound": "power",
    "underfilled": "danger",
    "transfer-bound": "bus",
    "memory-bound": "tensor",
    "compute-bound": "good",
    "balanced": "sm",
    "busy": "accent",
}


def place_labels(frame: Frame, ruler: Ruler, lanes: int) -> list[Placed]:
    """Inner labels go below outer ones. Those that find no room are left to a closer zoom."""
    placed: list[Placed] = []
    last: int | None = None  # The place of the latest label in the lowest lane.
    free_from, end = [ruler.x] * lanes, ruler.x + ruler.width
    labels, place = frame.labels if lanes else [], 0
    while place < len(labels) and (free := min(free_from)) < end:
        if free > ruler.x:
            place = bisect_left(labels, ruler.time_at(free), place, key=lambda it: it.start)
            if place == len(labels):
                break
        label, place = labels[place], place + 1
        x = max(free, ruler.x_of(label.start))
        lane = next(n for n, free in enumerate(free_from) if free <= x)
        if lane == lanes - 1 and last is not None and placed[last].right > x:
            placed[last] = placed[last]._replace(right=x)  # Its name gives way to this label.
        last = len(placed) if lane == lanes - 1 else last
        if label.is_instant:
            right = min(end, x + 2 + len(cells(label.name)))
            free_from[lane] = right if lane < lanes - 1 else x + 1
        else:
            until = frame.timeline.label_span(label).end
            right = end if until >= frame.visible.end else max(x + 1, ruler.x_of(until))
            free_from[lane] = right
        placed.append(Placed(lane, x, right, label))
    return placed


def draw_labels(frame: Frame, placed: list[Placed], ruler: Ruler, plot: Rect) -> None:
    """Above the plot. `placed` counts from the ruler's left end."""
    if not placed:
        return
    canvas, y = frame.canvas, plot.y - max(it.lane + 1 for it in placed)
    if frame.drawn_labels and frame.drawn_labels[0] is placed:
        canvas.paste(ruler.x, y, frame.drawn_labels[1])
    else:
        _draw_lanes(frame, placed, ruler, y)
        lanes = canvas.cells[:, y : plot.y, ruler.x : ruler.x + ruler.width]
        frame.drawn_labels = placed, lanes.copy()
    for lane, first, stop, label in placed:
        rect = Rect(ruler.x + first, y + lane, stop - first, 1)
        frame.targets.append(Target(rect, "label", label.id, ruler))
        if label.is_instant:
            _draw_instant(canvas, rect.x, plot)


def _draw_lanes(frame: Frame, placed: list[Placed], ruler: Ruler, y: int) -> None:
    canvas, short = frame.canvas, list[Placed]()
    for lane, first, stop, label in placed:
        x, right = ruler.x + first, ruler.x + stop
        rect = Rect(x, y + lane, right - x, 1)
        if label.is_instant:
            # At the right edge, where a new label appears, its name goes before it.
            is_at_edge = stop == ruler.width and right - x < 6
            if (name_at := x - len(cells(label.name))) >= ruler.x and is_at_edge:
                if not canvas.read(name_at, rect.y, x - name_at)[0].strip():
                    canvas.text(name_at, rect.y, label.name, "label")
                right = x + 1
            canvas.glyphs(x, rect.y, "◆", "label")
        else:
            canvas.tint(rect, "label.wash")
            canvas.glyphs(x, rect.y, "▏ "[not ruler.holds(label.start)].ljust(rect.width), "label")
        if right - x > min(2 if label.is_instant else _LEAST_NAME, len(cells(label.name))):
            canvas.text(x + 1, rect.y, label.name, "label", right)
        elif not label.is_instant:
            short.append(Placed(lane, x, right, label))
    _number_labels(frame, sorted(short, key=lambda it: it.lane), y)
    cursor = frame.state.viewport.cursor
    if cursor is not None and ruler.holds(cursor) and not frame.state.viewport.selection:
        at = ruler.x_of(cursor) - ruler.x
        for lane, first, stop, label in placed:
            if first <= at < stop <= first + len(cells(label.name)):
                name = _name_at(frame, ruler, ruler.x + first, y + lane, label.name, "label.bold")
                canvas.tint(name, "label.wash")


def _draw_instant(canvas: Canvas, x: int, plot: Rect) -> None:
    for y in range(plot.y, plot.bottom):
        if (char := canvas.read(x, y, 1)[0]) in " ░█":
            canvas.glyphs(x, y, "┊", "label.faint" if char == " " else "label")


def _number_labels(frame: Frame, short: list[Placed], y: int) -> None:
    """As the list of labels does. Those too short even for that are counted together."""
    if not short:
        return
    key = "labels", len(frame.timeline.labels), *(it.label for it in short)
    every = frame.remember(key, partial(frame.timeline.labels_within, ALL_TIME))
    crowds: list[list[Placed]] = []
    for it in short:
        place = every.index(it.label, bisect_left(every, it.label.start, key=_START))
        if it.right - it.x > len(number := str(place + 1)):
            frame.canvas.glyphs(it.x + 1, y + it.lane, number, "label")
        elif crowds and crowds[-1][-1].lane == it.lane and it.x - crowds[-1][-1].right <= 1:
            crowds[-1].append(it)
        else:
            crowds.append([it])
    for first, last in ((crowd[0], crowd[-1]) for crowd in crowds if len(crowd) > 1):
        rect = Rect(first.x, y + first.lane, last.right - first.x, 1)
        names = f"{first.label.name} … {last.label.name}", f"{first.label.name} …", "…"
        name = next(it for it in names if len(cells(it)) < rect.width)
        frame.canvas.clear(rect, "label.wash")
        frame.canvas.text(rect.x, rect.y, f"▏{name}", "label")


def _name_at(frame: Frame, ruler: Ruler, x: int, y: int, name: str, ink: str) -> Rect:
    """Whole, over its neighbours."""
    right = ruler.x + ruler.width
    x = max(ruler.x, min(x, right - len(cells(name)) - 2))
    return Rect(x, y, frame.canvas.text(x, y, f" {name} ", ink, right) - x, 1)


def draw_phases(frame: Frame, gpu: Gpu, ruler: Ruler, y: int) -> None:
    phases = frame.phases.of(frame.timeline, gpu)
    key = "phases", gpu.key, ruler.width, len(phases), phases[-1].span if phases else None
    row = frame.remember(key, partial(_phase_row, phases, ruler, frame.visible.end))
    frame.canvas.put(ruler.x, y, *row)
    cursor = frame.state.viewport.cursor
    if cursor is not None and ruler.holds(cursor):
        phase = frame.phases.at(frame.timeline, gpu, cursor)
        if phase and (own := ruler.cells(phase.span, y)).width <= len(phase.verdict.value) + 1:
            _name_at(frame, ruler, own.x, y, *verdict_run(phase.diagnosis))
    frame.targets.append(Target(Rect(ruler.x, y, ruler.width, 1), "phases", gpu.key, ruler))


def _phase_row(phases: list[LoggedPhase], ruler: Ruler, until: float) -> tuple[str, str]:
    """Each cell takes the phase at its middle, so a day of short ones costs no more than a few."""
    step, cell, count = ruler.cell_seconds, 0, ruler.x_of(until) - ruler.x + 1
    runs: list[tuple[Verdict | None, int]] = []
    (start, _), place = ruler.span, 0
    while cell < count:
        middle = min(start + (cell + 0.5) * step, until)
        place = bisect_left(phases, middle, place, key=_END)
        first, last = phases[place].span if place < len(phases) else (math.inf, math.inf)
        verdict, edge = (phases[place].verdict, last) if first <= middle else (None, first)
        reach = count if edge >= until else int((edge - start) / step + 0.5)
        stop = min(count, max(cell + 1, reach))
        joined = runs.pop()[1] if runs and runs[-1][0] is verdict else 0
        runs.append((verdict, joined + stop - cell))
        cell = stop
    text = inks = ""
    # Neighbours that are too short for their names share one, and keep their colours.
    for is_short, group in groupby(runs, lambda run: run[1] < _LEAST_PHASE and run[0] is not None):
        at = len(text)
        for verdict, width in group:
            own_text, own_inks = _phase_cells(verdict, width)
            text, inks = text + own_text, inks + own_inks
        if is_short and len(text) - at > len(_MIXED):
            text = text[:at] + _filled(len(text) - at, "━", _MIXED)
            inks = inks[: at + 1] + role_code("text") * len(_MIXED) + inks[at + 1 + len(_MIXED) :]
    return text, inks


@lru_cache(maxsize=512)
def _phase_cells(verdict: Verdict | None, width: int) -> tuple[str, str]:
    if verdict is None:
        return " " * width, role_code("warning") * width  # For any throttling that is drawn there.
    return _filled(width, "━", verdict.value), role_code(verdict_ink(verdict)) * width


def has_marks(frame: Frame, gpu: Gpu, area: Rect) -> bool:
    """Whether there is throttling or an event to draw."""
    ruler = frame.ruler(area)
    return any(_throttle_masks(frame, gpu, ruler)) or bool(_events(frame, gpu, ruler))


def draw_throttling(frame: Frame, gpu: Gpu, ruler: Ruler, y: int, *, shared: bool) -> None:
    """In a row that it shares with the phases, it keeps their colours and names."""
    if not any(masks := _throttle_masks(frame, gpu, ruler)):
        return
    x, (row, inks, _) = 0, frame.canvas.read(ruler.x, y, ruler.width)
    marked = row.replace("━", "▼").replace(" ", "▼")
    for mask, run in groupby(masks):
        right = x + len(list(run))
        if mask and shared:
            frame.canvas.put(ruler.x + x, y, marked[x:right], inks[x:right])
        elif mask:
            text = _filled(right - x, "▼", throttle_reasons(mask)[0])
            frame.canvas.text(ruler.x + x, y, text, "warning")
        x = right


def event_ink(event: Event) -> str:
    """Red is for a GPU or host that is unfit for work. A job that failed is not that."""
    is_harmless = event.kind in _HARMLESS_EVENTS or (
        event.exit and not event.exit.status and not event.exit.signal
    )
    return "danger" if event.is_serious else "accent" if is_harmless else "warning"


def draw_events(frame: Frame, gpu: Gpu | None, ruler: Ruler, y: int) -> None:
    """The worst go on top."""
    for event in sorted(_events(frame, gpu, ruler), key=_SEVERITY):
        x, ink = ruler.x_of(event.time), event_ink(event)
        name = event.name
        first = x + 1
        if x + len(name) >= ruler.x + ruler.width:
            name *= event.is_serious and x - len(name) >= ruler.x
            first = x - len(name)
        _clear_ticks(frame.canvas, ruler, y, min(x, first), max(x + 1, first + len(name)))
        frame.canvas.glyphs(x, y, "×", f"{ink}.bold")
        frame.canvas.text(first, y, name, ink, ruler.x + ruler.width)


def _clear_ticks(canvas: Canvas, ruler: Ruler, y: int, left: int, right: int) -> None:
    """Where marks lie on the time axis, what one left of a time would read as another."""
    row, inks, _ = canvas.read(ruler.x, y, ruler.width + 1)
    for tick in re.finditer("┴[^─┴×]*", row):
        if left < ruler.x + tick.end() and ruler.x + tick.start() < right:
            size = len(tick[0])
            canvas.put(ruler.x + tick.start(), y, "─" * size, inks[row.find("─")] * size)


def events_of(frame: Frame, gpu: Gpu | None, span: Span) -> list[Event]:
    """Its own and its jobs', and those of the whole machine."""
    events = frame.timeline.events_within(span)
    found = [it for it in events if it.kind not in SWITCHES and it.gpu in (None, gpu and gpu.key)]
    if not (gpu and frame.timeline.system.gpus[1:] and any(it.exit for it in found)):
        return found
    from gputui.analysis.endings import without_exits_elsewhere  # Only once a job has ended.

    return without_exits_elsewhere(frame.timeline, gpu.key, found)


def _events(frame: Frame, gpu: Gpu | None, ruler: Ruler) -> list[Event]:
    if not frame.timeline.events:
        return []
    return events_of(frame, gpu, Span(ruler.span.start, frame.visible.end))


def _throttle_masks(frame: Frame, gpu: Gpu, ruler: Ruler) -> list[int]:
    """For each cell."""
    if not frame.timeline.has(gpu.key, "throttle"):
        return []
    top = top_clock(frame.timeline, gpu)
    strip = frame.strip(ruler, ThrottlingOf(gpu.key, top if top == top else None), only_highs=True)
    return strip.draw(None, lambda x: int(max(0, strip.cells[x][0][2])))


@lru_cache(maxsize=256)
def _filled(width: int, fill: str, name: str) -> str:
    """With the name, its first word, or as much of that as says anything."""
    word = name.partition("-")[0]
    if len(word) == width:
        return word
    cut = word if len(word) < width else f"{word[: width - 2]}…"
    text = name if len(name) < width else cut * (width >= _LEAST_PHASE)
    return (fill + text).ljust(width, fill)


def verdict_ink(verdict: Verdict) -> str:
    return _INKS.get(verdict.value, "muted")


def verdict_run(diagnosis: Diagnosis | None) -> Run:
    """An estimate has a question mark."""
    if diagnosis is None:
        return "", "muted"
    text = diagnosis.verdict.value + "?" * diagnosis.estimate
    return text, f"{verdict_ink(diagnosis.verdict)}.bold"

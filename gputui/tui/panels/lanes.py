"""The rows above and below a graph: labels, phases, throttling and events."""

import math
from bisect import bisect_left
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gputui.analysis.hardware_findings import throttle_masks
from gputui.analysis.verdicts import Verdict
from gputui.model.annotations import SWITCHES, Label
from gputui.model.system import Gpu
from gputui.model.throttle import throttle_reasons
from gputui.model.timeline import Span
from gputui.tui.documents.hosts import severity
from gputui.tui.drawing.cells import cells, role_code
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.panels.verdicts import verdict_ink
from gputui.tui.phase_log import Stretch

_END = attrgetter("span.end")
_HARMLESS_EVENTS = ("ok", "clock", "asleep", "unread")


class Placed(NamedTuple):
    lane: int
    x: int
    right: int
    label: Label


def place_labels(scene: Scene, ruler: Ruler, lanes: int) -> list[Placed]:
    """Inner labels go below outer ones. Those that find no room are left to a closer zoom."""
    placed: list[Placed] = []
    last: int | None = None  # The place of the latest label in the lowest lane.
    free_from, end = [ruler.x] * lanes, ruler.x + ruler.width
    labels, place = scene.labels if lanes else [], 0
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
            until = scene.timeline.label_span(label).end
            right = end if until >= scene.visible.end else max(x + 1, ruler.x_of(until))
            free_from[lane] = right
        placed.append(Placed(lane, x, right, label))
    return placed


def draw_labels(scene: Scene, placed: list[Placed], ruler: Ruler, plot: Rect) -> None:
    """Above the plot. `placed` counts from the ruler's left end."""
    canvas, y = scene.canvas, plot.y - max((it.lane + 1 for it in placed), default=0)
    for lane, first, stop, label in placed:
        x, right = ruler.x + first, ruler.x + stop
        rect = Rect(x, y + lane, right - x, 1)
        if label.is_instant:
            # At the right edge, where a new label appears, its name goes before it.
            is_at_edge = stop == ruler.width and right - x < 6
            if (name_at := x - len(cells(label.name))) >= ruler.x and is_at_edge:
                if not canvas.chars[rect.y][name_at:x].strip():
                    canvas.text(name_at, rect.y, label.name, "label")
                right = x + 1
            canvas.glyphs(x, rect.y, "◆", "label")
            for row in range(plot.y, plot.bottom):
                if canvas.chars[row][x] == " ":
                    canvas.glyphs(x, row, "┊", "label.faint")
        else:
            canvas.tint(rect, "label.wash")
            canvas.glyphs(x, rect.y, "▏ "[not ruler.holds(label.start)].ljust(rect.width), "label")
        if right - x > 2:
            canvas.text(x + 1, rect.y, label.name, "label", right)
        scene.targets.append(Target(rect, "label", label.id, ruler))


def draw_phases(scene: Scene, gpu: Gpu, ruler: Ruler, y: int) -> None:
    stretches = scene.bench.phases.of(scene.timeline, gpu)
    key = "phases", gpu.key, ruler.width, len(stretches), stretches[-1].span if stretches else None
    scene.canvas.put(
        ruler.x, y, *scene.remember(key, lambda: _phase_row(stretches, ruler, scene.visible.end))
    )
    scene.targets.append(Target(Rect(ruler.x, y, ruler.width, 1), "phases", gpu.key, ruler))


def _phase_row(stretches: list[Stretch], ruler: Ruler, until: float) -> tuple[str, str]:
    """Each cell takes the phase at its middle, so a day of short ones costs no more than a few."""
    step, cell, count = ruler.cell_seconds, 0, ruler.x_of(until) - ruler.x + 1
    runs: list[tuple[Verdict | None, int]] = []
    while cell < count:
        middle = min(ruler.span.start + (cell + 0.5) * step, until)
        place = bisect_left(stretches, middle, key=_END)
        span = stretches[place].span if place < len(stretches) else Span(math.inf, math.inf)
        verdict = stretches[place].verdict if span.start <= middle else None
        edge = span.end if verdict else span.start
        reach = count if edge >= until else int((edge - ruler.span.start) / step + 0.5)
        stop = min(count, max(cell + 1, reach))
        joined = runs.pop()[1] if runs and runs[-1][0] is verdict else 0
        runs.append((verdict, joined + stop - cell))
        cell = stop
    text = inks = ""
    for verdict, width in runs:
        text += _filled(width, "━", verdict.value) if verdict else " " * width
        inks += role_code(verdict_ink(verdict) if verdict else "text") * width
    return text, inks


def draw_throttling(scene: Scene, gpu: Gpu, ruler: Ruler, y: int, *, shared: bool) -> None:
    """In a row that it shares with the phases, it keeps their colours and names."""
    x, key = ruler.x, ("throttle", gpu.key, ruler.width)
    for mask, run in groupby(scene.remember(key, lambda: _throttle_masks(scene, gpu, ruler))):
        width = len(list(run))
        if mask and shared:
            row, inks = scene.canvas.chars[y][x : x + width], scene.canvas.inks[y][x : x + width]
            scene.canvas.put(x, y, row.replace("━", "▼").replace(" ", "▼"), inks)
        elif mask:
            scene.canvas.glyphs(x, y, _filled(width, "▼", throttle_reasons(mask)[0]), "warning")
        x += width


def draw_events(scene: Scene, gpu: Gpu | None, ruler: Ruler, y: int) -> None:
    """Each GPU shows its own, and those of the whole machine. The worst go on top."""
    events = scene.timeline.events_within(Span(ruler.span.start, scene.visible.end))
    own = (it for it in events if it.kind not in SWITCHES and it.gpu in (None, gpu and gpu.key))
    for event in sorted(own, key=severity):
        x, ink = ruler.x_of(event.time), "accent" if event.kind in _HARMLESS_EVENTS else "danger"
        scene.canvas.glyphs(x, y, "×", f"{ink}.bold")
        name = event.text.partition(":")[0] if event.kind == "xid" else event.kind
        if x + len(name) < ruler.x + ruler.width:
            scene.canvas.text(x + 1, y, name, ink, ruler.x + ruler.width)
        elif event.is_serious and x - len(name) >= ruler.x:
            scene.canvas.text(x - len(name), y, name, ink)


def _throttle_masks(scene: Scene, gpu: Gpu, ruler: Ruler) -> list[int]:
    """For each cell, or none if they are all zero."""
    columns = scene.columns(ruler)
    masks = throttle_masks(scene.timeline, gpu, columns.rows)
    if not masks.any():
        return []
    worst = np.fmax(columns.peaks(masks.astype(np.float32)), 0).astype(np.int64)
    return list((worst[::2] | worst[1::2]).tolist())


@lru_cache(maxsize=256)
def _filled(width: int, fill: str, name: str) -> str:
    """With the name, or its first word, where that fits."""
    text = next(it for it in (name, name.partition("-")[0], "") if len(it) < width or not it)
    return (fill + text).ljust(width, fill)

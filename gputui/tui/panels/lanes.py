"""The rows above and below a graph: labels, phases, throttling and events."""

from bisect import bisect_left
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gputui.model.annotations import Label
from gputui.model.system import Gpu
from gputui.model.throttle import HELD_DOWN, throttle_reasons
from gputui.model.timeline import Span
from gputui.tui.drawing.canvas import cells
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.scene import Ruler, Scene, Target
from gputui.tui.panels.verdicts import verdict_ink

_HARMLESS_EVENTS = ("ok", "clock", "asleep")


class Placed(NamedTuple):
    lane: int
    x: int
    right: int
    label: Label


def place_labels(scene: Scene, ruler: Ruler, lanes: int) -> list[Placed]:
    """Inner labels go below outer ones. Those that find no room are left to a closer zoom."""
    placed, free_from = [], [ruler.x] * lanes
    end = ruler.x + ruler.width
    labels, place = scene.labels if lanes else [], 0
    while place < len(labels) and (free := min(free_from)) < end:
        if free > ruler.x:
            place = bisect_left(labels, ruler.time_at(free), place, key=lambda it: it.start)
            if place == len(labels):
                break
        label, place = labels[place], place + 1
        x = max(free, ruler.x_of(label.start))
        lane = next(n for n, free in enumerate(free_from) if free <= x)
        if label.is_instant:
            right = min(end, x + 2 + len(cells(label.name)))
            free_from[lane] = right if lane < lanes - 1 else x + 1
        else:
            last = scene.timeline.label_span(label).end
            right = end if last >= scene.visible.end else max(x + 1, ruler.x_of(last))
            free_from[lane] = right
        placed.append(Placed(lane, x, right, label))
    return placed


def draw_labels(scene: Scene, placed: list[Placed], ruler: Ruler, y: int, plot: Rect) -> None:
    canvas = scene.canvas
    for lane, x, right, label in placed:
        rect = Rect(x, y + lane, right - x, 1)
        if label.is_instant:
            # At the right edge, where a new label appears, its name goes before it.
            if (name_at := x - len(cells(label.name))) >= ruler.x and right - x < 6:
                if not "".join(canvas.chars[rect.y][name_at:x]).strip():
                    canvas.text(name_at, rect.y, label.name, "label")
                right = x + 1
            canvas.glyphs(x, rect.y, "◆", "label")
            for row in range(plot.y, plot.bottom):
                if canvas.chars[row][x] == " ":
                    canvas.glyphs(x, row, "┊", "label.faint")
        else:
            canvas.clear(rect, "label.wash")
            canvas.glyphs(x, rect.y, "▏" if ruler.holds(label.start) else " ", "label")
        if right - x > 2:
            canvas.text(x + 1, rect.y, label.name, "label", right)
        scene.targets.append(Target(rect, "label", label.id, ruler))


def draw_phases(scene: Scene, gpu: Gpu, ruler: Ruler, y: int) -> None:
    stretches = scene.bench.phases.of(scene.timeline, gpu)
    x, end, place = ruler.x, ruler.x_of(scene.visible.end) + 1, 0
    # Each cell takes the phase at its middle, so a day of short phases costs no more than a few.
    while x < end:
        middle = min(ruler.time_at(x + 0.5), scene.visible.end)
        place = bisect_left(stretches, middle, place, key=lambda stretch: stretch.span.end)
        if place == len(stretches):
            break
        (start, last), diagnosis = stretches[place]
        first = max(x, ruler.x_of(start + ruler.cell_seconds / 2))
        x = min(end, max(first + 1, ruler.x_of(last - ruler.cell_seconds / 2) + 1))
        x = end if last >= scene.visible.end else x
        if start <= scene.visible.end and first < x:
            verdict = diagnosis.verdict
            _draw_stretch(
                scene, Rect(first, y, x - first, 1), "━", verdict.value, verdict_ink(verdict)
            )
    scene.targets.append(Target(Rect(ruler.x, y, ruler.width, 1), "phases", gpu.key, ruler))


def draw_throttling(scene: Scene, gpu: Gpu, ruler: Ruler, y: int, *, shared: bool) -> None:
    """In a row that it shares with the phases, it keeps their colours and names."""
    x, key = ruler.x, ("throttle", gpu.key, ruler.width)
    for mask, run in groupby(scene.remember(key, lambda: _throttle_masks(scene, gpu, ruler))):
        width = len(list(run))
        if mask and shared:
            row, inks = scene.canvas.chars[y][x : x + width], scene.canvas.inks[y][x : x + width]
            scene.canvas.put(x, y, ["▼" if char in "━ " else char for char in row], inks)
        elif mask:
            _draw_stretch(scene, Rect(x, y, width, 1), "▼", throttle_reasons(mask)[0], "warning")
        x += width


def draw_events(scene: Scene, gpu: Gpu | None, ruler: Ruler, y: int) -> None:
    """Each GPU shows its own, and those of the whole machine."""
    for event in scene.timeline.events_within(Span(ruler.span.start, scene.visible.end)):
        if event.gpu is None or (gpu and event.gpu == gpu.key):
            x, ink = (
                ruler.x_of(event.time),
                "accent" if event.kind in _HARMLESS_EVENTS else "danger",
            )
            scene.canvas.glyphs(x, y, "×", f"{ink}.bold")
            name = event.text.partition(":")[0] if event.kind == "xid" else event.kind
            if x + len(name) < ruler.x + ruler.width:
                scene.canvas.text(x + 1, y, name, ink, ruler.x + ruler.width)


def _throttle_masks(scene: Scene, gpu: Gpu, ruler: Ruler) -> list[float]:
    """For each cell, or none if they are all zero."""
    columns = scene.columns(ruler)
    masks = scene.timeline.values(gpu.key, "throttle")[columns.rows]
    held = np.fmax(masks, 0).astype(np.int32) & HELD_DOWN
    if not held.any():
        return []
    worst = np.fmax(columns.reduce(held.astype(np.float32)[None]).high[0], 0)
    return list(np.maximum(worst[::2], worst[1::2]).tolist())


def _draw_stretch(scene: Scene, rect: Rect, fill: str, name: str, ink: str) -> None:
    names = (name, name.partition("-")[0], "")
    text = next(text for text in names if len(text) < rect.width or not text)
    scene.canvas.glyphs(rect.x, rect.y, (fill + text).ljust(rect.width, fill), ink)

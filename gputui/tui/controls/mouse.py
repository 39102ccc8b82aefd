"""Clicks, drags and the wheel. Each has a key that does the same."""

import time
from dataclasses import dataclass, replace
from functools import partial

from textual import events

from gputui.model.annotations import Label
from gputui.model.timeline import Span
from gputui.tui.controls.base import Controls
from gputui.tui.panels.scene import Ruler, Target

_LEFT, _RIGHT = 1, 3
_WHEEL_ZOOM, _WHEEL_PAN, _WHEEL_ROWS = 1.3, 0.1, 3
_DOUBLE_CLICK_ZOOM = 0.1


@dataclass
class _Press:
    target: Target
    x: int
    label: Label | None
    moved: bool = False


class Mouse(Controls):
    _press: _Press | None = None
    _first_click: tuple[Target, bool, bool] | None = None
    """What it hit, whether the view was following, and whether the inspector was open."""

    def press(self, event: events.MouseDown) -> None:
        self.app.key_time = time.monotonic()
        target = self.app.dashboard.scene.target_at(event.x, event.y)
        label = self._label_of(target)
        self._press = _Press(target, event.x, label) if target and event.button == _LEFT else None

    def move(self, event: events.MouseMove) -> None:
        press = self._press
        if press and event.button == _LEFT and (press.moved or event.x != press.x):
            press.moved = True
            self.app.attempt(partial(self._drag, press, event.x))

    def release(self, event: events.MouseUp) -> None:
        press = self._press
        if press and press.moved and press.label and press.target.ruler:
            self.bench.timeline.add(press.label)
            moved = self._moved_label(press, press.label, press.target.ruler, event.x)
            self.app.attempt(partial(self.app.labelling.change, moved))

    def click(self, event: events.Click) -> None:
        press, self._press = self._press, None
        if press and press.moved:
            return
        self.app.hush()
        target = self.app.dashboard.scene.target_at(event.x, event.y)
        if event.chain % 2 == 0 and event.button == _LEFT and self._first_click:
            self.app.attempt(partial(self._double_click, *self._first_click))
        elif target:
            self._first_click = target, self.bench.viewport.following, self.bench.panels.inspector
            self.app.attempt(partial(self._click, target, event.x, event.button == _RIGHT))
        else:
            self._first_click = None

    def wheel(self, event: events.MouseEvent, direction: int, *, sideways: bool) -> None:
        event.stop()
        self.app.key_time = event.time
        scene, navigation = self.app.dashboard.scene, self.app.navigation
        target = scene.target_at(event.x, event.y)
        if self.bench.fleet and self.bench.is_listing:
            self.bench.fleet.move(_WHEEL_ROWS * direction)
        elif target and target.kind.startswith("kernel_"):
            self.app.kernels.scroll(_WHEEL_ROWS * direction)
        elif not self.bench.timeline.has_times:
            return
        elif sideways or (target and target.kind == "overview"):
            navigation.pan(direction * _WHEEL_PAN)
        elif target and target.ruler:
            # The newest sample stays in view while the pointer is near it.
            if direction < 0 and event.x < target.ruler.x + 0.9 * target.ruler.width:
                self.bench.pause()
            navigation.zoom(_WHEEL_ZOOM**direction, target.ruler.time_at(event.x + 0.5))
        elif target and target.kind == "gpu" and scene.has_table:
            self.app.looks.move_selection(direction)
        else:
            navigation.zoom(_WHEEL_ZOOM**direction)
        self.app.redraw()

    def _click(self, target: Target, x: int, secondary: bool) -> object:
        bench, ruler = self.bench, target.ruler
        if target.kind == "action" and target.id:
            return self.app.do(target.id)
        if label := self._label_of(target):
            if secondary:
                return self.app.labelling.offer_menu(label)
            bench.select(bench.timeline.label_span(label))
        elif target.kind == "entry" and bench.fleet:
            bench.fleet.move(int(target.id or 0) - bench.fleet.position)
        elif target.kind == "inspector":
            self.app.navigation.back()
        elif target.kind.startswith("kernel_"):
            self.app.kernels.click(target)
        elif target.kind in ("gpu", "graph", "phases", "launches"):
            bench.selected = target.id or bench.selected
        if ruler and target.kind == "overview":
            self._centre(ruler, x)
        elif ruler and target.kind == "phases":
            self._select_phase(ruler.time_at(x + 0.5))
        elif ruler and target.kind in ("graph", "launches"):
            return self._point_at(target.kind, ruler, x, secondary)
        return None

    def _point_at(self, kind: str, ruler: Ruler, x: int, secondary: bool) -> object:
        bench = self.bench
        if not (secondary and bench.viewport.selection):
            bench.pause()
            on_graph, navigation = kind == "graph", self.app.navigation
            moment = navigation.sample_in_cell(ruler, x) if on_graph else ruler.time_at(x + 0.5)
            bench.viewport.place_cursor(moment, bench.timeline)
        if secondary:
            return self.app.labelling.add_label()
        bench.panels.inspector = True
        return None

    def _double_click(self, target: Target, was_following: bool, was_inspecting: bool) -> object:
        if label := self._label_of(target):
            return self.app.labelling.edit(label)
        if target.kind == "action" and target.id:
            return None if self.app.in_dialog else self.app.do(target.id)
        if target.kind in ("phases", "entry"):
            self.app.do("enter")
        elif target.kind == "kernel_row":
            self.app.kernels.zoom_to_longest()
        elif target.kind == "launches":
            self.app.navigation.zoom(_DOUBLE_CLICK_ZOOM)
        elif target.kind == "gpu" and len(self.bench.gpus) > 1:
            self.bench.panels.enlarged ^= True
        elif target.kind in ("gpu", "graph"):
            self.bench.panels.inspector = was_inspecting
            if was_following:
                self.bench.follow()
                self.app.navigation.keep_playing()
            self.app.looks.view()
        return None

    def _drag(self, press: _Press, x: int) -> None:
        bench, (_, kind, id_, ruler) = self.bench, press.target
        if kind == "divider":
            self.app.looks.resize_histograms(self.app.size.width - x)
        elif ruler and kind == "overview":
            self._centre(ruler, x)
        elif ruler and press.label:
            bench.pause()
            bench.timeline.add(self._moved_label(press, press.label, ruler, x))
        elif ruler:
            bench.pause()
            bench.selected = id_ or bench.selected
            ends = (press.x, x + 1) if x >= press.x else (press.x + 1, x)
            start, end = bench.visible
            bench.select(Span(*(min(max(ruler.time_at(it), start), end) for it in ends)))

    def _moved_label(self, press: _Press, label: Label, ruler: Ruler, x: int) -> Label:
        """Held by its first or last cell, that end moves; held elsewhere, all of it."""
        rect, whole = press.target.rect, self.bench.timeline.extent
        start, end = self.bench.timeline.label_span(label)
        shift = (x - press.x) * ruler.cell_seconds
        if label.end is None or (not label.is_instant and rect.width > 2 and press.x == rect.x):
            start = max(whole.start, min(start + shift, end - ruler.cell_seconds))
        elif not label.is_instant and rect.width > 2 and press.x == rect.right - 1:
            end = min(whole.end, max(end + shift, start + ruler.cell_seconds))
        else:
            shift = min(max(shift, whole.start - start), whole.end - end)
            start, end = start + shift, end + shift
        places = self.bench.timeline.label_decimals
        start, end = round(start, places), round(max(start, end), places)
        return replace(label, start=start, end=None if label.end is None else end)

    def _centre(self, ruler: Ruler, x: int) -> None:
        self.bench.pause()
        self.bench.viewport.centre(ruler.time_at(x + 0.5), self.bench.timeline)

    def _select_phase(self, moment: float) -> None:
        bench = self.bench
        if bench.gpu and (phase := bench.phases.at(bench.timeline, bench.gpu, moment)):
            bench.select(Span(max(phase.span.start, bench.timeline.span.start), phase.span.end))

    def _label_of(self, target: Target | None) -> Label | None:
        if target and target.kind == "label":
            return self.bench.timeline.labels.get(target.id or "")
        return None

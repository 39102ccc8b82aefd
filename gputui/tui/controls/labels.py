"""Adding, changing and removing labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gputui.analysis.ranges import describe_extent, parse_moment
from gputui.errors import GputuiError
from gputui.model.annotations import Label, LabelRemoval, checked_label_name
from gputui.model.timeline import Span
from gputui.tui.documents.document import Change
from gputui.tui.documents.live import Live
from gputui.tui.state import ScreenState, extent
from gputui.tui.ui import Gestures, Handler, Pointer, Ui
from gputui.tui.widgets.frame import Ruler, Target
from gputui.units import format_clock, format_duration

_MARGIN = 0.05
_PHASE_LAG_S = 3.0
_AROUND_INSTANT_SAMPLES = 30


class Labels:
    def __init__(self, ui: Ui, state: ScreenState) -> None:
        self.ui, self.state = ui, state
        self._dragged: tuple[Target, Label] | None = None
        """Where the button went down, and the label as it was then."""

    def actions(self) -> dict[str, Handler]:
        return {
            "add_label": self.add_label,
            "label_phase": self.label_phase,
            "labels": self.labels,
            "undo": self.undo,
        }

    def gestures(self) -> dict[str, Gestures]:
        return {"label": Gestures(self._click, self._double_click, self._drag, self._drop)}

    async def add_label(self) -> None:
        self.state.require_times()
        viewport, document = self.state.viewport, self.state.document
        if viewport.cursor is not None:
            moment = viewport.cursor
        elif isinstance(document, Live):
            moment = max(document.recording.at(self.ui.key_time), document.timeline.span.start)
        else:
            moment = self.state.visible.end
        await self._name(viewport.selection or Span(moment, moment), "")

    async def label_phase(self) -> None:
        self.state.require_samples()
        state = self.state
        moment = state.viewport.cursor or state.visible.end
        # The newest live samples may not have been given to a phase yet.
        moments = moment, moment - _PHASE_LAG_S
        found = (state.phases.at(state.timeline, state.gpu, it) for it in moments if state.gpu)
        if not (phase := next(filter(None, found), None)):
            raise GputuiError("No phase has been found at this moment")
        start = max(phase.span.start, state.timeline.span.start)
        await self._name(Span(start, phase.span.end), phase.verdict.value)

    async def labels(self) -> None:
        from gputui.tui.dialogs.label_list import LabelList

        place = 0
        while chosen := await self.ui.ask(LabelList(self.state, place)):
            verb, label, place = chosen
            if verb == "undo":
                self.undo()
            elif label and verb == "zoom":
                self.zoom_to(label)
                return
            elif label:
                await self._carry_out(verb, label)
            self.ui.redraw()

    def undo(self) -> None:
        with self._changing():
            self.ui.say("Undone" if self.state.document.undo() else "There is nothing to undo")

    async def offer_menu(self, label: Label) -> None:
        from gputui.tui.dialogs.basic import Menu

        verbs = {"Rename or move": "edit", "Remove": "remove", "Zoom to it": "zoom"}
        if chosen := await self.ui.ask(Menu(label.name, list(verbs))):
            await self._carry_out(verbs[chosen], label)

    async def edit(self, label: Label) -> None:
        from gputui.tui.dialogs.basic import Field, Form

        def text(moment: float | None) -> str:
            if moment is not None and not (timeline := self.state.timeline).system.dated:
                return f"{moment - timeline.origin:.6f}s"
            return "" if moment is None else format_clock(moment, 3, date=True).removesuffix(".000")

        start_text, end_text = text(label.start), "" if label.is_instant else text(label.end)

        def accept(values: list[str]) -> Label:
            name, first, last = values
            start = label.start if first == start_text else self._moment(first)
            end: float | None = None if label.end is None else start
            if last.strip():
                end = label.end if last == end_text else self._moment(last)
            if end is not None and end < start:
                raise GputuiError("the end is before the start")
            return replace(label, name=checked_label_name(name), start=start, end=end)

        fields = [Field("Name", label.name), Field("Start", start_text), Field("End", end_text)]
        note = "Times by the clock, or such as 90s since the start. "
        note += "With no end it runs on." if label.end is None else "With no end it is an instant."
        changed = await self.ui.ask(Form("Label", fields, accept, "Save", note=note))
        if changed and changed != label:
            self.change(changed)

    def change(self, change: Change) -> None:
        with self._changing():
            self.state.document.change_label(change)

    def zoom_to(self, label: Label) -> None:
        self.state.pause()
        span = self.state.timeline.label_span(label)
        around = _AROUND_INSTANT_SAMPLES * self.state.timeline.interval
        margin = around if label.is_instant else _MARGIN * span.duration
        self.state.fit(Span(span.start - margin, span.end + margin))
        self.state.select(span)

    def _click(self, pointer: Pointer) -> object:
        if label := self._label_at(pointer):
            if pointer.is_secondary:
                return self.offer_menu(label)
            self.state.select(self.state.timeline.label_span(label))
        return None

    def _double_click(self, pointer: Pointer) -> object:
        return self.edit(label) if (label := self._label_at(pointer)) else None

    def _drag(self, pointer: Pointer) -> None:
        """It only shows the move, until the drop."""
        if not (self._dragged and self._dragged[0] is pointer.target):
            self._dragged = (pointer.target, label) if (label := self._label_at(pointer)) else None
        if self._dragged and (ruler := pointer.target.ruler):
            self.state.pause()
            self.state.timeline.add(self._moved_label(pointer, self._dragged[1], ruler))

    def _drop(self, pointer: Pointer) -> None:
        if self._dragged and (ruler := pointer.target.ruler):
            self.state.timeline.add(label := self._dragged[1])
            self.change(self._moved_label(pointer, label, ruler))

    def _label_at(self, pointer: Pointer) -> Label | None:
        return self.state.timeline.labels.get(pointer.target.id or "")

    def _moved_label(self, pointer: Pointer, label: Label, ruler: Ruler) -> Label:
        """Held by its first or last cell, that end moves; held elsewhere, all of it."""
        rect, whole = pointer.target.rect, self.state.timeline.extent
        (start, end), from_x = self.state.timeline.label_span(label), pointer.from_x
        shift = (pointer.x - from_x) * ruler.cell_seconds
        if label.end is None or (not label.is_instant and rect.width > 2 and from_x == rect.x):
            start = max(whole.start, min(start + shift, end - ruler.cell_seconds))
        elif not label.is_instant and rect.width > 2 and from_x == rect.right - 1:
            end = min(whole.end, max(end + shift, start + ruler.cell_seconds))
        else:
            shift = min(max(shift, whole.start - start), whole.end - end)
            start, end = start + shift, end + shift
        places = self.state.timeline.label_decimals
        start, end = round(start, places), round(max(start, end), places)
        return replace(label, start=start, end=None if label.end is None else end)

    async def _carry_out(self, verb: str, label: Label) -> None:
        if verb == "edit":
            await self.edit(label)
        elif verb == "zoom":
            self.zoom_to(label)
        else:
            self.change(LabelRemoval(label.id))
            self.ui.say(f"Removed {label.name}; {self.state.keymap.name('undo')} undoes it")

    async def _name(self, span: Span, name: str) -> None:
        from gputui.tui.dialogs.basic import Field, Form

        start = self.ui.frame.time_text(span.start, 1)
        when = f"{format_duration(span.duration)} from {start}" if span.duration else start
        form = Form(
            f"Label {when}", [Field("Name", name)], lambda v: checked_label_name(v[0]), "Add"
        )
        if typed := await self.ui.ask(form):
            self.state.viewport.anchor = None
            places = self.state.timeline.label_decimals
            self.change(Label(typed, round(span.start, places), round(span.end, places)))
            if span.start > self.state.visible.end and not self.state.viewport.following:
                self.ui.say(f"Added {typed} at {start}, which is after this view")

    def _moment(self, text: str) -> float:
        timeline = self.state.document.timeline
        moment, (start, end) = parse_moment(text, timeline), extent(timeline)
        if not start - 1 <= moment <= end + max(1, timeline.interval):
            raise GputuiError(f"{text} is outside the timeline; {describe_extent(timeline)}")
        return moment

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        except GputuiError as error:
            remedy = f"{self.state.keymap.name('save')} saves a copy"
            raise GputuiError(f"The label is not in the file: {error}; {remedy}") from error
        finally:
            self.state.labels_changed()

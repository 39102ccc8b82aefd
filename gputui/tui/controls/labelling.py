"""Adding, changing and removing labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gputui.analysis.ranges import describe_extent, parse_moment
from gputui.errors import GputuiError
from gputui.model.annotations import Label, LabelRemoval, checked_label_name
from gputui.model.timeline import Span
from gputui.tui.controls.base import Controls
from gputui.tui.documents.document import Change
from gputui.tui.documents.live import Live
from gputui.tui.viewport import extent
from gputui.units import format_clock, format_duration

_MARGIN = 0.05
_PHASE_LAG_S = 3.0
_AROUND_INSTANT_SAMPLES = 30


class Labelling(Controls):
    async def add_label(self) -> None:
        self._require_times()
        viewport, document = self.bench.viewport, self.bench.document
        if viewport.cursor is not None:
            moment = viewport.cursor
        elif isinstance(document, Live):
            moment = max(document.at(self.app.key_time), document.timeline.span.start)
        else:
            moment = self.bench.visible.end
        await self._name(viewport.selection or Span(moment, moment), "")

    async def label_phase(self) -> None:
        self._require_samples()
        bench = self.bench
        moment = bench.viewport.cursor or bench.visible.end
        # The newest live samples may not have been given to a phase yet.
        moments = moment, moment - _PHASE_LAG_S
        found = (bench.phases.at(bench.timeline, bench.gpu, it) for it in moments if bench.gpu)
        if not (phase := next(filter(None, found), None)):
            raise GputuiError("No phase has been found at this moment")
        start = max(phase.span.start, bench.timeline.span.start)
        await self._name(Span(start, phase.span.end), phase.verdict.value)

    async def labels(self) -> None:
        from gputui.tui.dialogs.label_list import LabelList

        place = 0
        while chosen := await self.app.push_screen_wait(LabelList(self.bench, place)):
            verb, label, place = chosen
            if verb == "undo":
                self.undo()
            elif label and verb == "zoom":
                self.zoom_to(label)
                return
            elif label:
                await self._carry_out(verb, label)
            self.app.redraw()

    def undo(self) -> None:
        with self._changing():
            self.app.say("Undone" if self.bench.document.undo() else "There is nothing to undo")

    async def offer_menu(self, label: Label) -> None:
        from gputui.tui.dialogs.choices import Menu

        verbs = {"Rename or move": "edit", "Remove": "remove", "Zoom to it": "zoom"}
        if chosen := await self.app.push_screen_wait(Menu(label.name, list(verbs))):
            await self._carry_out(verbs[chosen], label)

    async def edit(self, label: Label) -> None:
        from gputui.tui.dialogs.form import Field, Form

        def text(moment: float | None) -> str:
            if moment is not None and not (timeline := self.bench.timeline).system.dated:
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
        changed = await self.app.push_screen_wait(Form("Label", fields, accept, "Save", note=note))
        if changed and changed != label:
            self.change(changed)

    def change(self, change: Change) -> None:
        with self._changing():
            self.bench.document.change_label(change)

    def zoom_to(self, label: Label) -> None:
        self.bench.pause()
        span = self.bench.timeline.label_span(label)
        around = _AROUND_INSTANT_SAMPLES * self.bench.timeline.interval
        margin = around if label.is_instant else _MARGIN * span.duration
        self.bench.fit(Span(span.start - margin, span.end + margin))
        self.bench.select(span)

    async def _carry_out(self, verb: str, label: Label) -> None:
        if verb == "edit":
            await self.edit(label)
        elif verb == "zoom":
            self.zoom_to(label)
        else:
            self.change(LabelRemoval(label.id))
            self.app.say(f"Removed {label.name}; {self.bench.keymap.name('undo')} undoes it")

    async def _name(self, span: Span, name: str) -> None:
        from gputui.tui.dialogs.form import Field, Form

        start = self.app.dashboard.scene.time_text(span.start, 1)
        when = f"{format_duration(span.duration)} from {start}" if span.duration else start
        form = Form(
            f"Label {when}", [Field("Name", name)], lambda v: checked_label_name(v[0]), "Add"
        )
        if typed := await self.app.push_screen_wait(form):
            self.bench.viewport.anchor = None
            places = self.bench.timeline.label_decimals
            self.change(Label(typed, round(span.start, places), round(span.end, places)))
            if span.start > self.bench.visible.end and not self.bench.viewport.following:
                self.app.say(f"Added {typed} at {start}, which is after this view")

    def _moment(self, text: str) -> float:
        timeline = self.bench.document.timeline
        moment, (start, end) = parse_moment(text, timeline), extent(timeline)
        if not start - 1 <= moment <= end + max(1, timeline.interval):
            raise GputuiError(f"{text} is outside the timeline; {describe_extent(timeline)}")
        return moment

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        except GputuiError as error:
            remedy = f"{self.bench.keymap.name('save')} saves a copy"
            raise GputuiError(f"The label is not in the file: {error}; {remedy}") from error
        finally:
            self.bench.labels_changed()

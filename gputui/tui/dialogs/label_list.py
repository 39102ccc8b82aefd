"""The labels, each with its figures."""

from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import DataTable, Static

from gputui.analysis.statistics import known
from gputui.model.annotations import Label
from gputui.model.timeline import Span
from gputui.reports.run.period import ENERGY, PARTIAL, PEAK_MEMORY, UTILISATION, Period
from gputui.tui.dialogs.basic import Dialog, as_text
from gputui.tui.state import ScreenState
from gputui.units import MISSING, format_clock, format_duration, format_elapsed

_MOST_LISTED = 300
_FIGURES = ("Start", "Duration", "Mean", "Peak", "Memory", "Energy")
_FIGURES_WIDTH = 62


class Chosen(NamedTuple):
    verb: str
    label: Label | None
    place: int


class LabelList(Dialog[Chosen]):
    AUTO_FOCUS = "DataTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("e,r,m", "choose('edit')"),
        ("d,delete", "choose('remove')"),
        ("u", "choose('undo')"),
        ("q,L", "cancel"),
    ]
    DEFAULT_CSS = "LabelList #box { width: 110; } LabelList DataTable { max-height: 75vh; }"

    def __init__(self, state: ScreenState, place: int) -> None:
        super().__init__("Labels", "enter zoom to it  e rename or move  d remove  u undo")
        self._state, self._place = state, place
        self._all = state.timeline.labels_within(Span(0, float("inf")))
        many = len(self._all) > _MOST_LISTED
        self._labels = state.timeline.labels_within(state.visible) if many else self._all
        self._labels = self._labels[:_MOST_LISTED]
        self._table: DataTable[Text] = DataTable(cursor_type="row")

    def content(self) -> ComposeResult:
        state, shown = self._state, len(self._labels)
        rows = [_figures(state, label) for label in self._labels]
        needed = _FIGURES_WIDTH + len(PARTIAL) * any(row[-1].endswith(PARTIAL) for row in rows)
        name_width = max(8, min(110, self.app.size.width) - needed)
        self._table.add_columns("Label", *(Text(name, justify="right") for name in _FIGURES))
        for label, figures in zip(self._labels, rows, strict=True):
            name = as_text(label.name)
            name.truncate(name_width, overflow="ellipsis")
            self._table.add_row(name, *(Text(it, justify="right") for it in figures))
        yield self._table
        note = "Load is GPU utilisation. " + "Over the GPUs shown. " * (len(state.gpus) > 1)
        if shown < len(self._all):
            note += f"The first {shown} in view, of {len(self._all):,}; zoom in for others."
        if not self._all:
            note = f"There are none yet. {state.keymap.name('add_label')} adds one."
        yield Static(as_text(note), classes="note")

    def on_mount(self) -> None:
        self._table.move_cursor(row=self._place)

    def on_data_table_row_selected(self) -> None:
        self.action_choose("zoom")

    def action_choose(self, verb: str) -> None:
        place = self._table.cursor_row
        self.finish(Chosen(verb, self._labels[place] if self._labels else None, place))


def _figures(state: ScreenState, label: Label) -> tuple[str, ...]:
    timeline = state.timeline
    period = Period(timeline, [timeline.label_span(label)], state.gpus)
    start = format_elapsed(label.start - timeline.origin, 3)
    duration = format_duration(period.duration) + "+" * (label.end is None)
    return (
        format_clock(label.start) if timeline.system.dated else start,
        "instant" if label.is_instant else duration,
        UTILISATION.text(period),
        UTILISATION._replace(of=_peak_load).text(period),
        PEAK_MEMORY.text(period),
        MISSING if label.is_instant else ENERGY.text(period),
    )


def _peak_load(period: Period) -> float | None:
    peaks = known(one.peak("gpu_util_pct") for one in period.averaged("gpu_util_pct"))
    return max(peaks, default=None)

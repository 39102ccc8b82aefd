"""The labels, each with its figures."""

from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import DataTable, Static

from gputui.analysis.statistics import known
from gputui.model.annotations import Label
from gputui.model.system import HOST
from gputui.reports.run.figures import ENERGY, PEAK_MEMORY, UTILISATION
from gputui.reports.run.period import Period
from gputui.tui.dialogs.basic import Dialog, as_text
from gputui.tui.phases import ALL_TIME
from gputui.tui.state import ScreenState
from gputui.units import MISSING, format_clock, format_duration, format_elapsed, format_value

_MOST_LISTED = 300
_FIGURES = ("Start", "Duration", "Load", "Peak", "Memory", "CPU", "RAM", "Energy")
_WIDTH, _MARGINS = 120, 9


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
    DEFAULT_CSS = "LabelList #box { width: 120; } LabelList DataTable { max-height: 75vh; }"

    def __init__(self, state: ScreenState, place: int) -> None:
        super().__init__("Labels", "enter zoom to it  e rename or move  d remove  u undo")
        self._state, self._place = state, place
        self._all = state.timeline.labels_within(ALL_TIME)
        many = len(self._all) > _MOST_LISTED
        self._labels = state.timeline.labels_within(state.visible) if many else self._all
        self._labels = self._labels[:_MOST_LISTED]
        self._table: DataTable[Text] = DataTable(cursor_type="row")

    def content(self) -> ComposeResult:
        state, shown = self._state, len(self._labels)
        rows = [_figures(state, label) for label in self._labels]
        numbers = {label.id: str(n) for n, label in enumerate(self._all, 1)}
        widths = [max(map(len, column)) + 2 for column in zip(_FIGURES, *rows, strict=True)]
        room = min(_WIDTH, self.app.size.width) - len(str(len(self._all))) - _MARGINS
        # On a narrow screen, the peak load gives way to the name.
        kept = [n for n, it in enumerate(_FIGURES) if it != "Peak" or room - sum(widths) >= 16]
        self._table.add_columns("#", "Label", *(Text(_FIGURES[n], justify="right") for n in kept))
        for label, figures in zip(self._labels, rows, strict=True):
            name = as_text(label.name)
            name.truncate(max(8, room - sum(widths[n] for n in kept)), overflow="ellipsis")
            cells = (Text(figures[n], justify="right") for n in kept)
            self._table.add_row(Text(numbers[label.id]), name, *cells)
        yield self._table
        of = " of the GPUs shown" * (len(state.gpus) > 1)
        note = f"Load is GPU utilisation{of}. CPU is the host's mean, RAM its peak. "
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
    cpu, ram = (period.statistics(HOST, metric) for metric in ("cpu_pct", "ram_used_mib"))
    duration = format_duration(period.duration) + "+" * (label.end is None)
    return (
        format_clock(label.start) if timeline.system.dated else start,
        "instant" if label.is_instant else duration,
        UTILISATION.text(period),
        UTILISATION._replace(of=_peak_load).text(period),
        PEAK_MEMORY.text(period),
        format_value(cpu.mean if cpu else None, "%"),
        format_value(ram.max if ram else None, "MiB"),
        MISSING if label.is_instant else ENERGY.text(period),
    )


def _peak_load(period: Period) -> float | None:
    peaks = known(one.peak("gpu_util_pct") for one in period.averaged("gpu_util_pct"))
    return max(peaks, default=None)

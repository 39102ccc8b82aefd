"""The GPU view's own dialogs: the processes with their signals, and the explanation."""

import signal
from collections.abc import Iterable
from typing import ClassVar

import numpy as np
import psutil
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import DataTable, Input, Static

from gputui.analysis.diagnosis import Diagnosis, diagnose
from gputui.analysis.findings import find_findings
from gputui.errors import GputuiError
from gputui.model.annotations import SWITCHES
from gputui.model.processes import Process, Usage
from gputui.native.signals import SENDABLE
from gputui.reports.description import Section
from gputui.tui.dialogs.basic import Dialog, Question, as_text
from gputui.tui.documents.hosts import severity
from gputui.tui.documents.live import Live
from gputui.tui.drawing.glyphs import sparkline
from gputui.tui.state import ScreenState
from gputui.tui.ui import after
from gputui.tui.views.gpus.processes import (
    NUMBER_COLUMNS,
    SORT_COLUMNS,
    ProcessOrder,
    process_cells,
)
from gputui.tui.widgets.frame import Frame
from gputui.tui.widgets.lanes import verdict_run
from gputui.units import format_clock, format_duration, format_value

_REFRESH_S = 2.0
_MOST_MOMENTS, _MOST_ROWS_READ = 60, 20_000
_SAME_START_S = 0.005
_MOST_LISTED = 40


class ProcessTable(Dialog[None]):
    """The processes at the cursor: sorted, filtered, each with its history, open to signals."""

    AUTO_FOCUS = "DataTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("s", "sort"),
        ("slash", "filter"),
        ("k", "signal"),
        ("q,P", "cancel"),
    ]
    DEFAULT_CSS = """
    ProcessTable #box DataTable { height: 45vh; }
    ProcessTable #details { height: 6; border-top: solid $panel; }
    """

    def __init__(self, state: ScreenState, order: ProcessOrder, read_only: bool) -> None:
        self._refusal = "gputui was started with --read-only" if read_only else None
        if not isinstance(state.document, Live):
            self._refusal = "The processes of a file cannot be signalled"
        elif state.document.recording.is_remote:
            self._refusal = "The processes of another host cannot be signalled"
        keys = "s sort  / filter" + "  k signal" * (not self._refusal)
        super().__init__("Processes", keys, wide=True)
        self._state, self._order = state, order
        self._table: DataTable[Text] = DataTable(cursor_type="row")
        self._usages: tuple[Usage, ...] = ()
        self._listed: list[Usage] = []
        self._history: list[set[Usage]] = []
        """For each cell of a sparkline."""
        self._is_complete = True

    def content(self) -> ComposeResult:
        yield Input(self._order.filter, "/ filters by PID, user, job or command", compact=True)
        yield self._table
        yield Static(id="details")
        yield Static(id="problem")

    def on_mount(self) -> None:
        self._reload()
        if self._state.viewport.following:
            self.set_interval(_REFRESH_S, self._reload)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._order.filter = event.value
        self._fill()

    def on_input_submitted(self) -> None:
        self._table.focus()

    def on_data_table_header_selected(self, event: DataTable.HeaderSelected) -> None:
        self._order.column = str(event.column_key.value)
        self._fill()

    def on_data_table_row_highlighted(self) -> None:
        self._show_details()

    def action_sort(self) -> None:
        self._order.column = after(SORT_COLUMNS, self._order.column)
        self._fill()

    def action_filter(self) -> None:
        self.query_one(Input).focus()

    @work
    async def action_signal(self) -> None:
        try:
            if self._refusal or not (usage := self._current):
                raise GputuiError(self._refusal or "There is no process to signal")
            confirmed(process := usage.process)
            text = f"{process.user or 'Unknown user'}: {process.description[:300]}"
            question = Question(f"Signal process {process.pid}?", text, ["Cancel", *SENDABLE])
            answer = await self.app.push_screen_wait(question)
            if number := SENDABLE.get(str(answer)):
                send_signal(process, number)
                self.complain(f"Sent {number.name} to process {process.pid}")
        except GputuiError as error:
            self.complain(str(error))

    @property
    def _current(self) -> Usage | None:
        return self._listed[self._table.cursor_row] if self._listed else None

    def _reload(self) -> None:
        timeline, row, visible = self._state.timeline, self._state.row, self._state.visible
        moment = visible.end if row is None else float(timeline.times[row])
        self.retitle(f"Processes at {format_clock(moment)}")
        self._usages = () if row is None else timeline.processes.at(moment) or ()
        moments = np.linspace(*visible, max(2, min(_MOST_MOMENTS, self.app.size.width - 36)))
        self._history = [set(timeline.processes.at(it) or ()) for it in moments.tolist()]
        rows = timeline.rows(visible)
        self._is_complete = rows.stop - rows.start <= _MOST_ROWS_READ
        for snapshot in timeline.processes.between(*visible) if self._is_complete else ():
            self._history[moments.searchsorted(snapshot.time)].update(snapshot.usages)
        self._fill()

    def _fill(self) -> None:
        """The cursor stays on its process, wherever that moves to."""
        held, tags = self._current, {gpu.key: gpu.tag for gpu in self._state.gpus}
        self._listed = self._order.apply(self._usages, tags)
        rows = [process_cells(usage, tags) for usage in self._listed]
        names = ["GPU", "PID", "User", "Memory", "Load", "Job", "Command"]
        self._table.clear(columns=True)
        for name in names:
            self._table.add_column(
                _cell(name, name + " ▼" * (name == self._order.column)), key=name
            )
        self._table.add_rows([_cell(name, row[name][:200]) for name in names] for row in rows)
        places = (n for n, usage in enumerate(self._listed) if held and _same(usage, held))
        self._table.move_cursor(row=next(places, 0))
        self._show_details()

    def _show_details(self) -> None:
        details = self.query_one("#details", Static)
        if not (usage := self._current):
            details.update(
                "No process matches" if self._order.filter else "No process is using a GPU"
            )
            return
        past = [[it for it in then if _same(it, usage)] for then in self._history]
        in_view = format_duration(self._state.visible.duration)
        lines = [Text(f"Its history over the {in_view} in view", "dim")]
        bound = "up to" if self._is_complete else "peak of at least"
        for name, unit, values in (
            ("Memory", "MiB", [_peak(it.mem_used_mib for it in then) for then in past]),
            ("Load", "%", [_peak(it.gpu_util_pct for it in then) for then in past]),
        ):
            top = _peak(values)
            levels = [np.nan if value is None else value for value in values]
            line = sparkline(levels, 100 if unit == "%" else top or 1)
            colour = self.app.current_theme.primary
            lines.append(
                Text.assemble(f"{name:7}", (line, colour), f"  {bound} {format_value(top, unit)}")
            )
        details.update(Text("\n").join([*lines, as_text(usage.process.description)]))


def _cell(column: str, text: str) -> Text:
    cell = as_text(text)
    cell.justify = "right" if column in NUMBER_COLUMNS else "left"
    return cell


def _peak(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _same(one: Usage, other: Usage) -> bool:
    a, b = one.process, other.process
    return (one.gpu, a.pid, a.started) == (other.gpu, b.pid, b.started)


def confirmed(process: Process) -> psutil.Process:
    """Only if it is surely still the listed one."""
    if process.warning or process.started is None:
        why = process.warning or "its start time is unknown"
        raise GputuiError(f"PID {process.pid} cannot be confirmed as that process: {why}")
    try:
        found = psutil.Process(process.pid)
        if abs(found.create_time() - process.started) > _SAME_START_S:
            raise GputuiError(f"That process has ended, and PID {process.pid} is another one now")
    except psutil.Error as error:
        raise GputuiError(f"Process {process.pid} has ended") from error
    return found


def send_signal(process: Process, number: signal.Signals) -> None:
    try:
        confirmed(process).send_signal(number)
    except psutil.AccessDenied as error:
        owner = process.user or "another user"
        raise GputuiError(f"No permission: process {process.pid} belongs to {owner}") from error
    except psutil.Error as error:
        raise GputuiError(f"Process {process.pid} has ended") from error


def explanation(frame: Frame) -> list[Section]:
    """The verdict, findings and events of the selection, or of all that is in view."""
    timeline, gpu, selection = frame.timeline, frame.gpu, frame.state.viewport.selection
    span = selection or frame.visible
    sections = []
    if gpu:
        if not selection and frame.row is not None:
            when = frame.time_text(float(timeline.times[frame.row]))
            sections.append(_verdict(f"GPU {gpu.tag} around {when}", frame.diagnosis(gpu)))
        what = f"{format_duration(span.duration)} {'selected' if selection else 'in view'}"
        sections.append(_verdict(f"GPU {gpu.tag} over the {what}", diagnose(timeline, gpu, span)))
        findings = [
            (frame.time_text(it.span.start), f"{it.kind}: {it.text}")
            for it in find_findings(timeline, gpu, span)[-_MOST_LISTED:]
        ]
        sections.append(Section("Findings", findings or [("", "None")]))
    tags = {it.key: f"GPU {it.tag}: " for it in timeline.system.gpus}
    happened = [it for it in timeline.events_within(span) if it.kind not in SWITCHES]
    worst = sorted(happened, key=severity)[-_MOST_LISTED:]
    events = [
        (frame.time_text(event.time), tags.get(event.gpu or "", "") + event.text)
        for event in sorted(worst, key=lambda it: it.time)
    ]
    return [*sections, Section("Events", events or [("", "None")])]


def _verdict(title: str, diagnosis: Diagnosis | None) -> Section:
    if diagnosis is None:
        return Section(title, [("", "Nothing was measured")])
    facts = [("Because", diagnosis.evidence), ("Try", diagnosis.advice)]
    return Section(f"{title}: {verdict_run(diagnosis)[0]}", facts)

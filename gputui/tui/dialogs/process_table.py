"""All processes at the cursor: sorted, filtered, each with its history, and open to signals."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import DataTable, Input, Static

from gputui.errors import GputuiError
from gputui.model.processes import Usage
from gputui.native.signals import SENDABLE
from gputui.tui.controls.base import after
from gputui.tui.dialogs.choices import Question
from gputui.tui.dialogs.dialog import Dialog, as_text
from gputui.tui.documents.live import Live
from gputui.tui.drawing.meters import sparkline
from gputui.tui.process_order import NUMBER_COLUMNS, SORT_COLUMNS, process_cells
from gputui.tui.signalling import confirmed, send_signal
from gputui.tui.workbench import Workbench
from gputui.units import format_clock, format_duration, format_value

_REFRESH_S = 2.0
_MOST_MOMENTS, _MOST_ROWS_READ = 60, 20_000


class ProcessTable(Dialog[None]):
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

    def __init__(self, bench: Workbench, *, read_only: bool) -> None:
        self._refusal = "gputui was started with --read-only" if read_only else None
        if not isinstance(bench.document, Live):
            self._refusal = "The processes of a file cannot be signalled"
        elif bench.document.is_remote:
            self._refusal = "The processes of another host cannot be signalled"
        keys = "s sort  / filter" + "  k signal" * (not self._refusal)
        super().__init__("Processes", keys, wide=True)
        self._bench, self._order = bench, bench.panels.processes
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
        self._take_list()
        if self._bench.viewport.following:
            self.set_interval(_REFRESH_S, self._take_list)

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

    def _take_list(self) -> None:
        timeline, row, visible = self._bench.timeline, self._bench.row, self._bench.visible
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
        held, tags = self._current, {gpu.key: gpu.tag for gpu in self._bench.gpus}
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
        in_view = format_duration(self._bench.visible.duration)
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

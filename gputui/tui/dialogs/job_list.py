"""The jobs of the past, newest first, as `gputui usage --by job` has them."""

from collections.abc import Awaitable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import DataTable, Input, Static

from gputui import progress
from gputui.analysis.usage.book import Card, PastJob
from gputui.analysis.usage.totals import Totals, totals
from gputui.errors import GputuiError
from gputui.reports.tables import Table, cell_texts
from gputui.reports.usage import Usage, without_blanks
from gputui.reports.usage.text import fitted
from gputui.text import count
from gputui.tui.dialogs.basic import LIST_MOVES, Dialog, as_text

_MOST_LISTED, _WIDTH, _MARGINS, _LONGEST_CELL = 200, 150, 7, 20


class PastJobList(Dialog[tuple[PastJob, Card]]):
    """It answers with the job, and the first of its GPUs."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = LIST_MOVES
    DEFAULT_CSS = "PastJobList { #box { height: 90%; } #jobs { height: 1fr; } }"

    def __init__(self, reading: Awaitable[Usage]) -> None:
        super().__init__("Past jobs", "type to filter  enter go to it", wide=True)
        self._reading = reading
        self._usage: Usage | None = None
        self._all: list[tuple[str, Totals]] = []
        """Each with the text that a filter looks in."""
        self._shown: list[Totals] = []
        self._filter = Input(placeholder="user, job, name, date or ending", compact=True)
        self._table: DataTable[Text] = DataTable(cursor_type="row", id="jobs")
        self._table.can_focus = False
        self._note = Static("Reading…", classes="note")

    def content(self) -> ComposeResult:
        yield from (self._filter, self._table, self._note)

    def on_mount(self) -> None:
        self.run_worker(self._read())

    async def _read(self) -> None:
        timer = self.set_interval(0.5, lambda: self._note.update(progress.status() or "Reading…"))
        try:
            self._usage = usage = await self._reading
        except (GputuiError, OSError) as error:
            self._note.update(as_text(str(error)))
            return
        finally:
            timer.stop()
        rows = sorted(totals(usage.book, "job"), key=lambda it: -it.jobs[0].span.start)
        self._all = [(_searched(usage, it), it) for it in rows]
        self._fill()

    def on_input_changed(self) -> None:
        self._fill()

    def on_resize(self) -> None:
        self._fill()

    def _fill(self) -> None:
        if not (usage := self._usage):
            return
        words = self._filter.value.lower().split()
        found = [row for text, row in self._all if all(word in text for word in words)]
        self._shown = found[:_MOST_LISTED]
        self._table.clear(columns=True)
        if self._shown:
            room = min(_WIDTH, self.app.size.width) - _MARGINS
            whole = without_blanks(usage.table_of(self._shown, "job"))
            self._draw(fitted(whole, room, _LONGEST_CELL))
        start, end = usage.book.span
        note = f"{count(len(self._all), 'job')} from {usage.clock(start)} to {usage.clock(end)}."
        if len(self._shown) < len(self._all):
            note = f"{len(self._shown):,} of {note}"
        self._note.update(as_text(note))

    def _draw(self, table: Table) -> None:
        def cell(place: int, outside: str, style: str = "") -> Text:
            text = as_text(outside, style)
            text.truncate(_LONGEST_CELL, overflow="ellipsis")
            text.justify = "right" if place in table.numbers else "left"
            return text

        self._table.add_columns(*(cell(*it) for it in enumerate(table.heading)))
        for row, figures in zip(table.rows, self._shown, strict=True):
            style = "bold" * bool(figures.failures)
            self._table.add_row(*(cell(*it, style) for it in enumerate(cell_texts(row))))

    def action_move(self, action: str) -> None:
        getattr(self._table, f"action_{action}")()

    def on_input_submitted(self) -> None:
        self.on_data_table_row_selected()

    def on_data_table_row_selected(self) -> None:
        if self._usage and self._shown:
            job = self._shown[self._table.cursor_row].jobs[0]
            self.finish((job, self._usage.book.cards[job.runs["card"][0]]))


def _searched(usage: Usage, row: Totals) -> str:
    job = row.jobs[0]
    start = usage.clock(job.span.start), usage.clock(job.span.start, year=False)
    facts = row.key, job.user, job.job.name, *start, job.outcome, job.how
    return " ".join(filter(None, (*facts, *job.hosts, "failed" * row.failures))).lower()

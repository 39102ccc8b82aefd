"""Titled lists of facts, to read and scroll."""

from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group
from rich.table import Table
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from gputui.formats.description import Section
from gputui.tui.dialogs.dialog import Dialog, as_text

_COLUMN_WIDTH = 66


class Page(Dialog[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [("q,enter,question_mark,i,W", "cancel")]
    DEFAULT_CSS = """
    Page #box { width: 100; }
    Page VerticalScroll { height: auto; max-height: 88vh; }
    Page Horizontal { height: auto; }
    Page Static { width: 1fr; padding-right: 1; }
    """

    def __init__(self, title: str, sections: Sequence[Section], *, columns: bool = False) -> None:
        super().__init__(title, "arrows scroll", wide=columns)
        self._sections, self._columns = sections, columns

    def content(self) -> ComposeResult:
        count = 2 if self._columns and self.app.size.width >= 2 * _COLUMN_WIDTH else 1
        total, done = sum(len(facts) + 2 for _, facts in self._sections), 0
        columns: list[list[Section]] = [[] for _ in range(count)]
        for section in self._sections:
            rows = len(section.facts) + 2
            columns[(done + rows // 2) * count // total].append(section)
            done += rows
        with VerticalScroll(), Horizontal():
            for sections in columns:
                yield Static(self._laid_out(sections))

    def _laid_out(self, sections: Sequence[Section]) -> Group:
        accent = self.app.current_theme.primary
        parts: list[object] = []
        for title, facts in sections:
            table = Table.grid(padding=(0, 2))
            table.add_column(
                style=accent, min_width=12 * self._columns, max_width=24, overflow="fold"
            )
            table.add_column(overflow="fold")
            for name, text in facts:
                table.add_row(as_text(name), as_text(text))
            parts += "", as_text(title, "bold"), table
        return Group(*parts[1:])  # type: ignore[arg-type]

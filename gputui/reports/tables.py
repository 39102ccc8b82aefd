"""A table's content, and the writer that lays out tables and paragraphs for a terminal."""

import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import click

from gputui.analysis.diagnosis.rules import Diagnosis, Verdict
from gputui.model.timeline import Span
from gputui.text import aligned, cell_width, count, plain, shortened

Cell = str | Diagnosis
_SAME_WITHIN = 0.005
_COLOURS = {
    Verdict.IDLE: None,
    Verdict.BUSY: None,
    Verdict.BALANCED: "green",
    Verdict.COMPUTE_BOUND: "green",
    Verdict.MEMORY_BOUND: "cyan",
}
_NARROWEST_CUT = 20


@dataclass(frozen=True)
class Table:
    heading: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numbers: Collection[int] = ()
    """The columns that are aligned right."""
    spans: Sequence[Span] = ()
    """The time that each row is about, if it is about any."""
    note: str = ""


def cell_texts(row: Iterable[Cell]) -> list[str]:
    return [cell if isinstance(cell, str) else cell.title for cell in row]


def left_out(number: int, noun: str) -> str:
    return f"And {count(number, noun)}; --json has them all." if number > 0 else ""


def relative_change(a: float | None, b: float | None) -> str:
    """As a share of `a`. Empty where that cannot be said."""
    if a is None or b is None or (b and not a):
        return ""
    change = b / a - 1 if a else 0
    return f"{change:+.0%}" if abs(change) > _SAME_WITHIN else "same"


def change_in_points(a: float | None, b: float | None) -> str:
    """Between two percentages, as they are shown. Empty where one is missing."""
    if a is None or b is None:
        return ""
    before, after = (round(it, 1 if it < 9.95 else 0) for it in (a, b))
    return f"{points:+g} pt" if (points := round(after - before, 1)) else "same"


class TextWriter:
    def __init__(self, columns: int, table_columns: int | None = None) -> None:
        self.columns, self._table_columns = columns, table_columns or columns
        self.lines: list[str] = []

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    def paragraph(self, text: str, *, indent: int = 0, lead: str = "", colour: str = "") -> None:
        """The lead opens the paragraph in bold, and later lines hang under it."""
        margin, lead = " " * indent, plain(lead)
        first, *rest = textwrap.wrap(
            f"{lead} {plain(text)}".strip(),
            self.columns,
            initial_indent=margin,
            subsequent_indent=margin + "  " * bool(lead),
            break_on_hyphens=False,
        ) or [""]
        if lead and not text:  # It may take several lines.
            first, *rest = (click.style(it, colour or None, bold=True) for it in (first, *rest))
        elif lead:
            first = first.replace(lead, click.style(lead, colour or None, bold=True), 1)
        self.lines += [first, *rest]

    def verdict(self, subject: str, diagnosis: Diagnosis) -> None:
        colour = _COLOURS.get(diagnosis.verdict, "yellow") or ""
        self.paragraph(diagnosis.evidence, lead=f"{subject} {diagnosis.title}:", colour=colour)

    def table(self, table: Table) -> None:
        """Where it is too wide, the columns with the longest text are cut."""
        if not table.rows:
            return
        rows = [list(map(plain, cell_texts(row))) for row in (table.heading, *table.rows)]
        widths = [max(map(cell_width, column)) for column in zip(*rows, strict=True)]
        excess = sum(widths) + 2 * (len(widths) - 1) - self._table_columns
        while excess > 0 and (widest := max(widths)) > _NARROWEST_CUT:
            widths[widths.index(widest)] -= 1
            excess -= 1
        rows = [list(map(shortened, row, widths)) for row in rows]
        heading, *body = aligned(rows, table.numbers)
        self.gap()
        self.lines += [click.style(heading, bold=True), *body]
        if table.note:
            self.paragraph(table.note)

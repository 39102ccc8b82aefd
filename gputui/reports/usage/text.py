"""The usage report for a terminal."""

from gputui.analysis.usage.totals import By
from gputui.reports.tables import Table, TextWriter, cell_texts, left_out
from gputui.reports.usage import Usage, in_words, without, without_blanks
from gputui.text import aligned, cell_width, shortened

_MOST_ROWS, _MOST_WASTE = 50, 8
_SHED_FIRST = "Busy", "SM-hours", "Idle %", "Peak memory", "Energy", "GPUs", "Free", "Start", "Load"


def write_usage(out: TextWriter, usage: Usage, by: By, room: int | None) -> None:
    """`room` is the terminal's width. In a pipe, the table has all its rows and columns."""
    when, where = usage.facts
    out.paragraph(where, lead=f"{usage.name}:")
    out.paragraph(when)
    out.gap()
    out.paragraph(usage.headline)
    table = without_blanks(usage.table(by, room and _MOST_ROWS))
    out.table(fitted(table, room) if room else table)
    if usage.waste:
        out.gap()
        out.paragraph("", lead="Waste")
    for it in usage.waste[:_MOST_WASTE]:
        text = f"{usage.whose(it.job)}, {it.verdict}: {it.evidence}."
        out.paragraph(text, indent=2, lead=in_words(it.hours), colour="yellow")
        out.paragraph(it.advice, indent=4)
    if more := left_out(len(usage.waste) - _MOST_WASTE, "smaller case"):
        out.paragraph(more, indent=2)
    out.gap()
    for caveat in usage.caveats:
        out.paragraph(caveat)


def fitted(table: Table, room: int, longest_cell: int = 32) -> Table:
    """Sheds columns, the least telling first."""
    for title in _SHED_FIRST:
        rows = (table.heading, *map(cell_texts, table.rows))
        lines = aligned([[shortened(cell, longest_cell) for cell in row] for row in rows])
        if max(map(cell_width, lines)) <= room:
            break
        table = without(table, [title])
    return table

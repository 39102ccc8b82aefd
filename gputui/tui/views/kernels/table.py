"""The kernels and copies in view, or in the selection, as a table."""

from collections.abc import Sequence

from gputui.analysis.kernel_names import short_name
from gputui.model.kernels import Work
from gputui.reports import kernel_tables as words
from gputui.reports.tables import cell_texts
from gputui.text import count
from gputui.tui.drawing.canvas import Rect, cells
from gputui.tui.views.kernels.trace import Trace
from gputui.tui.widgets.frame import Target
from gputui.units import format_ns

_WIDTHS = {"share": 6, "count": 9, "sm": 4, "tensor": 7, "dram": 5, "power": 6, "rate": 10}
_WIDTH, _LEAST_NAME = 8, 30
_DROPPED_FIRST = ("rate", "bytes", "min", "max", "power", "dram", "tensor", "sm", "mean", "share")
_COUNTERS_DROPPED_FIRST, _LEAST_COUNTED_NAME = ("Regs", "Count", "Block"), 20


def draw_kernel_table(trace: Trace, rect: Rect) -> None:
    totals = trace.listed
    canvas, options, inner = trace.canvas, trace.options, rect.inside(2)
    canvas.box(rect)
    names = [(total.name, total.work) for total in totals]
    chosen = names.index(options.chosen) if options.chosen in names else None
    first = trace.options.first_shown(len(totals), inner.height, chosen)
    trace.frame.targets.append(Target(rect, "kernel_table", str(first)))
    shown, x = totals[first : first + inner.height], inner.x
    filled = words.columns_for(trace.kernels, shown)
    ids = [id_ for id_ in trace.sortable if id_ in filled or id_ == options.order]
    for id_ in _fitting(ids, inner.width, options.order):
        column, stop = words.COLUMNS[id_], min(inner.right, x + _WIDTHS.get(id_, _WIDTH))
        _draw_heading(trace, id_, column.title, stop - len(column.title), rect)
        for y, total in enumerate(shown, inner.y):
            text = column.text(trace.kernels, total)
            ink = "text" if total.work is Work.KERNEL else "muted"
            canvas.text(max(x, stop - len(text)), y, text, ink, stop)
        x = stop + 2
    _draw_heading(trace, "name", "Name", x + 2, rect)
    for place, (y, total) in enumerate(enumerate(shown, inner.y), first):
        kind = "" if total.work is Work.KERNEL else f"{total.work}: "
        mark = "▸ " if place == chosen else "● ", trace.index.ink(total.name, total.work)
        name = short_name(total.name), "text.bold" if place == chosen else "text"
        canvas.runs(x, y, [mark, (kind, "muted"), name], inner.right)
        row = Rect(rect.x + 1, y, rect.width - 2, 1)
        trace.frame.targets.append(Target(row, "kernel_row", str(place)))
        if place == chosen:
            canvas.tint(row, "selection")
    if not totals:
        canvas.text(inner.x, inner.y, "No kernel ran in this range", "muted", inner.right)
    _draw_footnote(trace, rect, _summary(trace), first, len(totals))


def draw_counters(trace: Trace, rect: Rect) -> None:
    """They have no times, so they are of the whole file."""
    canvas, inner, table = trace.canvas, rect.inside(2), trace.index.counters
    canvas.box(rect)
    first = trace.options.first_shown(len(table.rows), inner.height, None)
    trace.frame.targets.append(Target(rect, "kernel_table", str(first)))
    shown, x = [cell_texts(row) for row in table.rows[first : first + inner.height]], inner.x
    columns = list(zip(table.heading, *shown, strict=True))
    for place, width in _counter_widths(columns, inner.width).items():
        title, stop = table.heading[place], min(inner.right, x + width)
        for y, text in enumerate(columns[place], rect.y):
            start = max(x, stop - len(text)) if place in table.numbers else x
            if y == rect.y:
                canvas.text(start - 1, y, f" {text} ", "muted", rect.right - 1)
            else:
                canvas.text(start, y, text, "accent" if title == "Limit" else "text", stop)
        x = stop + 2
    canvas.paragraph(inner.cut_top(len(shown) + 1)[1], table.note, "muted")
    about = f"Hardware counters of {count(len(trace.frame.timeline.kernels.counters), 'kernel')}"
    _draw_footnote(trace, rect, (about, "muted"), first, len(table.rows))


def _counter_widths(columns: Sequence[Sequence[str]], room: int) -> dict[int, int]:
    """By place, of the columns that leave room for the name, which is the last."""
    *figures, name = (max(len(cells(text)) for text in column) for column in columns)
    widths, places = dict(enumerate(figures)), {it[0]: n for n, it in enumerate(columns)}
    for title in _COUNTERS_DROPPED_FIRST:
        if sum(widths.values()) + 2 * len(widths) + min(name, _LEAST_COUNTED_NAME) > room:
            widths.pop(places.get(title, -1), None)
    return widths | {len(figures): name}


def _summary(trace: Trace) -> tuple[str, str]:
    kernels = trace.kernels
    if cautions := words.cautions(kernels):
        return cautions[0], "warning"
    facts = [
        "Selected: " * bool(trace.frame.state.viewport.selection) + words.describe_kernels(kernels)
    ]
    own = [it for it in kernels.devices if it.gpu is trace.frame.gpu] or kernels.devices
    if own and (track := kernels.log.tracks.get((own[0].key, Work.KERNEL))):
        traced = kernels.traced(track)
        idle = traced.duration - (busy := traced.busy(track))
        load = f"busy {words.format_busy(busy / max(1, busy + idle))}, idle {format_ns(idle)}"
        # OpenCL's name for a device that is not sampled can fill the line.
        load = f"{own[0].title} {load}" if own[0].gpu else f"{load} on {own[0].title}"
        facts.append(load if traced.duration else "tracing was off")
    return "; ".join(facts), "muted"


def _draw_footnote(trace: Trace, rect: Rect, note: tuple[str, str], first: int, rows: int) -> None:
    inner, y = rect.inside(2), rect.bottom - 1
    place = f" {first + 1}-{min(rows, first + inner.height)} of {rows:,} " * (rows > inner.height)
    stop = max(inner.x, inner.right - len(place))
    trace.canvas.text(stop, y, place, "muted", inner.right)
    if note[0]:
        trace.canvas.text(inner.x, y, f" {note[0]} ", note[1], stop)


def _draw_heading(trace: Trace, id_: str, title: str, x: int, rect: Rect) -> None:
    is_order = trace.options.order == id_
    text, ink = (f" {title}▼", "accent.bold") if is_order else (f" {title} ", "muted")
    trace.canvas.text(max(rect.x + 1, x - 1), rect.y, text, ink, rect.right - 1)
    trace.frame.targets.append(
        Target(Rect(x - 1, rect.y, len(cells(text)), 1), "kernel_order", id_)
    )


def _fitting(ids: Sequence[str], width: int, order: str) -> list[str]:
    kept = list(ids)
    for id_ in _DROPPED_FIRST:
        needed = sum(_WIDTHS.get(it, _WIDTH) + 2 for it in kept) + max(_LEAST_NAME, width * 2 // 5)
        if needed > width and id_ in kept and id_ != order:
            kept.remove(id_)
    return kept

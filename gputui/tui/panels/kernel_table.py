"""The kernels and copies in view, or in the selection, as a table."""

from collections.abc import Sequence

from gputui.analysis.kernel_names import short_name
from gputui.analysis.kernel_totals import NameTotal
from gputui.model.kernels import Work
from gputui.reports import kernel_tables as words
from gputui.reports.tables import cell_texts
from gputui.text import count
from gputui.tui.drawing.cells import cells
from gputui.tui.drawing.rect import Rect
from gputui.tui.panels.kernel_lanes import marks
from gputui.tui.panels.scene import Scene, Target
from gputui.units import format_ns

_WIDTHS = {"share": 6, "count": 9, "sm": 4, "tensor": 7, "dram": 5, "power": 6, "rate": 10}
_WIDTH, _LEAST_NAME = 8, 30
_DROPPED_FIRST = ("rate", "bytes", "min", "max", "power", "dram", "tensor", "sm", "mean", "share")
_COUNTERS_DROPPED_FIRST, _LEAST_COUNTED_NAME = ("Regs", "Count", "Block"), 20


def listed(scene: Scene) -> list[NameTotal]:
    """Kernels, then copies, then barriers, each in the chosen order."""
    kernels, order = scene.kernels, scene.bench.panels.kernels.order
    works = Work.KERNEL, Work.COPY, Work.BARRIER
    return scene.remember(
        ("listed", kernels, order),
        lambda: [
            it for work in works for it in words.in_order(kernels, kernels.totals(work), order)
        ],
    )


def sortable(scene: Scene) -> list[str]:
    """The columns that have anything in them."""
    kernels = scene.kernels
    return scene.remember(("columns", kernels), lambda: words.columns_for(kernels, listed(scene)))


def draw_kernel_table(scene: Scene, rect: Rect, totals: Sequence[NameTotal]) -> None:
    canvas, state, inner = scene.canvas, scene.bench.panels.kernels, rect.inside(2)
    canvas.box(rect)
    scene.targets.append(Target(rect, "kernel_table"))
    names = [(total.name, total.work) for total in totals]
    chosen = names.index(state.chosen) if state.chosen in names else None
    first = _scrolled(scene, len(totals), inner.height, chosen)
    shown, x = totals[first : first + inner.height], inner.x
    filled = words.columns_for(scene.kernels, shown)
    ids = [id_ for id_ in sortable(scene) if id_ in filled or id_ == state.order]
    for id_ in _fitting(ids, inner.width, state.order):
        column, stop = words.COLUMNS[id_], min(inner.right, x + _WIDTHS.get(id_, _WIDTH))
        _draw_heading(scene, id_, column.title, stop - len(column.title), rect)
        for y, total in enumerate(shown, inner.y):
            text = column.text(scene.kernels, total)
            ink = "text" if total.work is Work.KERNEL else "muted"
            canvas.text(max(x, stop - len(text)), y, text, ink, stop)
        x = stop + 2
    _draw_heading(scene, "name", "Name", x + 2, rect)
    for place, (y, total) in enumerate(enumerate(shown, inner.y), first):
        kind = "" if total.work is Work.KERNEL else f"{total.work}: "
        mark = "▸ " if place == chosen else "● ", marks(scene).ink(total.name, total.work)
        name = short_name(total.name), "text.bold" if place == chosen else "text"
        canvas.runs(x, y, [mark, (kind, "muted"), name], inner.right)
        row = Rect(rect.x + 1, y, rect.width - 2, 1)
        scene.targets.append(Target(row, "kernel_row", str(place)))
        if place == chosen:
            canvas.tint(row, "selection")
    if not totals:
        canvas.text(inner.x, inner.y, "No kernel ran in this range", "muted", inner.right)
    _draw_footnote(scene, rect, _summary(scene), first, len(totals))


def draw_counters(scene: Scene, rect: Rect) -> None:
    """They have no times, so they are of the whole file."""
    canvas, inner, table = scene.canvas, rect.inside(2), marks(scene).counters
    canvas.box(rect)
    scene.targets.append(Target(rect, "kernel_table"))
    first = _scrolled(scene, len(table.rows), inner.height, None)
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
    about = f"Hardware counters of {count(len(scene.timeline.kernels.counters), 'kernel')}"
    _draw_footnote(scene, rect, (about, "muted"), first, len(table.rows))


def _counter_widths(columns: Sequence[Sequence[str]], room: int) -> dict[int, int]:
    """By place, of the columns that leave room for the name, which is the last."""
    *figures, name = (max(len(cells(text)) for text in column) for column in columns)
    widths, places = dict(enumerate(figures)), {it[0]: n for n, it in enumerate(columns)}
    for title in _COUNTERS_DROPPED_FIRST:
        if sum(widths.values()) + 2 * len(widths) + min(name, _LEAST_COUNTED_NAME) > room:
            widths.pop(places.get(title, -1), None)
    return widths | {len(figures): name}


def _summary(scene: Scene) -> tuple[str, str]:
    kernels = scene.kernels
    if cautions := words.cautions(kernels):
        return cautions[0], "warning"
    facts = ["Selected: " * bool(scene.bench.viewport.selection) + words.describe_kernels(kernels)]
    own = [it for it in kernels.devices if it.gpu is scene.gpu] or kernels.devices
    if own and (track := kernels.log.tracks.get((own[0].key, Work.KERNEL))):
        traced = kernels.traced(track)
        idle = traced.duration - (busy := traced.busy(track))
        load = f"busy {words.format_busy(busy / max(1, busy + idle))}, idle {format_ns(idle)}"
        # OpenCL's name for a device that is not sampled can fill the line.
        load = f"{own[0].title} {load}" if own[0].gpu else f"{load} on {own[0].title}"
        facts.append(load if traced.duration else "tracing was off")
    return "; ".join(facts), "muted"


def _draw_footnote(scene: Scene, rect: Rect, note: tuple[str, str], first: int, rows: int) -> None:
    inner, y = rect.inside(2), rect.bottom - 1
    place = f" {first + 1}-{min(rows, first + inner.height)} of {rows:,} " * (rows > inner.height)
    stop = max(inner.x, inner.right - len(place))
    scene.canvas.text(stop, y, place, "muted", inner.right)
    if note[0]:
        scene.canvas.text(inner.x, y, f" {note[0]} ", note[1], stop)


def _draw_heading(scene: Scene, id_: str, title: str, x: int, rect: Rect) -> None:
    is_order = scene.bench.panels.kernels.order == id_
    text, ink = (f" {title}▼", "accent.bold") if is_order else (f" {title} ", "muted")
    scene.canvas.text(max(rect.x + 1, x - 1), rect.y, text, ink, rect.right - 1)
    scene.targets.append(Target(Rect(x - 1, rect.y, len(cells(text)), 1), "kernel_order", id_))


def _fitting(ids: Sequence[str], width: int, order: str) -> list[str]:
    kept = list(ids)
    for id_ in _DROPPED_FIRST:
        needed = sum(_WIDTHS.get(it, _WIDTH) + 2 for it in kept) + max(_LEAST_NAME, width * 2 // 5)
        if needed > width and id_ in kept and id_ != order:
            kept.remove(id_)
    return kept


def _scrolled(scene: Scene, rows: int, height: int, chosen: int | None) -> int:
    state = scene.bench.panels.kernels
    if state.follows_choice and chosen is not None:
        state.first_row = min(max(state.first_row, chosen - height + 1), chosen)
    state.first_row, state.follows_choice = max(0, min(state.first_row, rows - height)), False
    return state.first_row

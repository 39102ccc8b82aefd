"""The kernels in view, their table, and what is worked out once for a whole trace."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.totals import NameTotal, short_name, totals
from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.model.kernels.log import KernelLog, Track
from gputui.reports.kernels import tables
from gputui.reports.kernels.counters import counter_table
from gputui.reports.tables import Table, cell_texts
from gputui.text import count
from gputui.tui.drawing.canvas import Rect, cells
from gputui.tui.views.kernels.state import KernelState, Name
from gputui.tui.widgets.frame import Frame, Target
from gputui.units import format_ns

_INKS = ("sm", "gpu", "tensor", "power", "dram", "framebuffer", "clock", "encoder", "cpu", "ram")
_OTHER_INKS = {Work.KERNEL: "muted", Work.COPY: "bus", Work.BARRIER: "border"}
_MOST_COUNTER_ROWS = 2000
Stream = tuple[int | None, int | None]
"""A process, and a stream of it."""
_WIDTHS = {"share": 6, "count": 9, "sm": 4, "tensor": 7, "dram": 5, "power": 6, "rate": 10}
_WIDTH, _LEAST_NAME = 8, 30
_DROPPED_FIRST = ("rate", "bytes", "min", "max", "power", "dram", "tensor", "sm", "mean", "share")
_COUNTERS_DROPPED_FIRST, _LEAST_COUNTED_NAME = ("Regs", "Count", "Block"), 20


class TraceIndex:
    """Colours, streams, and one name's launches."""

    def __init__(self, log: KernelLog) -> None:
        self.log, self.size = log, _size(log)
        largest = (total.name for total in totals(log) if total.work is Work.KERNEL)
        self._inks = dict(zip(largest, _INKS, strict=False))
        self._own: tuple[Name, dict[str, Track]] | None = None
        self.streams: dict[str, dict[Stream, list[int]]] = {}
        """For each device, the operations of each stream."""
        for place, (_, gpu, work, stream, pid, *_) in enumerate(log.operations):
            if work is Work.KERNEL:
                self.streams.setdefault(gpu, {}).setdefault((pid, stream), []).append(place)

    def is_of(self, log: KernelLog) -> bool:
        return self.log is log and self.size == _size(log)

    @cached_property
    def counters(self) -> Table:
        return counter_table(self.log.counters, _MOST_COUNTER_ROWS)

    def ink(self, name: str, work: Work) -> str:
        """By its rank in the whole trace, so that zooming changes no colour."""
        return (work is Work.KERNEL and self._inks.get(name)) or _OTHER_INKS[work]

    def tracks_of(self, chosen: Name) -> dict[str, Track]:
        """By device."""
        if self._own is None or self._own[0] != chosen:
            is_own = np.array([(it.name, it.work) == chosen for it in self.log.operations], bool)
            tracks = {
                key: Track(track.rows.taken(np.flatnonzero(is_own[track.rows.which])))
                for (key, work), track in self.log.tracks.items()
                if work is chosen[1]
            }
            self._own = chosen, {key: track for key, track in tracks.items() if len(track)}
        return self._own[1]


class Trace:
    """What one frame shows of the kernels: those of the selection, or else the view."""

    def __init__(self, frame: Frame, options: KernelState, index: Callable[[], TraceIndex]) -> None:
        self.frame, self.canvas, self.options, self._index = frame, frame.canvas, options, index
        self.mode = options.mode(frame.timeline)

    @cached_property
    def index(self) -> TraceIndex:
        return self._index()

    @cached_property
    def kernels(self) -> KernelRange:
        timeline, hidden = self.frame.timeline, self.frame.state.hidden_gpus
        span = self.frame.state.viewport.selection or self.frame.visible
        keys = {key for key, _ in timeline.kernels.tracks} - hidden if hidden else None
        spans = [span if timeline.kernels.extent else timeline.span]
        return self.frame.remember(
            ("kernels", span, *sorted(hidden)),
            lambda: KernelRange(timeline, spans, keys, timeline.kernels),
        )

    @property
    def listed(self) -> list[NameTotal]:
        """Kernels, then copies, then barriers, each in the chosen order."""
        kernels, order = self.kernels, self.options.order
        works = Work.KERNEL, Work.COPY, Work.BARRIER
        return self.frame.remember(
            ("listed", kernels, order),
            lambda: [
                it for work in works for it in tables.in_order(kernels, kernels.totals(work), order)
            ],
        )

    @property
    def sortable(self) -> list[str]:
        """The columns that have anything in them."""
        kernels = self.kernels
        return self.frame.remember(
            ("columns", kernels), lambda: tables.columns_for(kernels, self.listed)
        )

    def tracks(self) -> list[Track]:
        """The chosen name's, or else all kernels; on the selected GPU if it has any."""
        gpu, log = self.frame.gpu, self.frame.timeline.kernels
        tracks = {key: track for (key, work), track in log.tracks.items() if work is Work.KERNEL}
        if self.options.chosen:
            tracks = self.index.tracks_of(self.options.chosen)
        if not tracks:
            raise GputuiError("This file does not say when its kernels ran")
        return [tracks[gpu.key]] if gpu and gpu.key in tracks else list(tracks.values())


def _size(log: KernelLog) -> int:
    return log.launches + len(log.counters)


def draw_kernel_table(trace: Trace, rect: Rect) -> None:
    totals = trace.listed
    canvas, options, inner = trace.canvas, trace.options, rect.inside(2)
    canvas.box(rect)
    names = [(total.name, total.work) for total in totals]
    chosen = names.index(options.chosen) if options.chosen in names else None
    first = trace.options.first_shown(len(totals), inner.height, chosen)
    trace.frame.targets.append(Target(rect, "kernel_table", str(first)))
    shown, x = totals[first : first + inner.height], inner.x
    filled = tables.columns_for(trace.kernels, shown)
    ids = [id_ for id_ in trace.sortable if id_ in filled or id_ == options.order]
    for id_ in _fitting(ids, inner.width, options.order):
        column, stop = tables.COLUMNS[id_], min(inner.right, x + _WIDTHS.get(id_, _WIDTH))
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
    if trace_warnings := tables.trace_warnings(kernels):
        return trace_warnings[0], "warning"
    facts = [
        "Selected: " * bool(trace.frame.state.viewport.selection) + tables.describe_kernels(kernels)
    ]
    own = [it for it in kernels.devices if it.gpu is trace.frame.gpu] or kernels.devices
    if own and (track := kernels.log.tracks.get((own[0].key, Work.KERNEL))):
        traced = kernels.seen(own[0].key, track)
        idle = traced.duration - (busy := traced.busy(track))
        load = f"busy {tables.format_busy(busy / max(1, busy + idle))}, idle {format_ns(idle)}"
        # OpenCL's name for a device that is not sampled can fill the line.
        load = f"{own[0].title} {load}" if own[0].gpu else f"{load} on {own[0].title}"
        facts += [load] * bool(traced.duration)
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

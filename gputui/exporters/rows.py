"""A timeline read row by row: samples with their labels, and launches in order of start."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.windows import Choice, to_ns
from gputui.analysis.ranges import open_ended
from gputui.errors import GputuiError
from gputui.model.annotations import Label
from gputui.model.blocks import DenseBlock
from gputui.model.kernels import LATEST_NS, Work
from gputui.model.kernels.log import MAX_LAUNCHES, Rows, Track
from gputui.model.samples import Readings
from gputui.model.timeline import Span, Timeline

_PORTION_ROWS = 1 << 15


class Row(NamedTuple):
    time: float
    readings: Readings
    labels: tuple[str, ...]
    """Each name once: of the ranges around it, outermost first, and the instants since the last."""


def rows_within(timeline: Timeline, spans: Sequence[Span]) -> Iterator[Row]:
    for span in spans:
        labels = labels_by_row(timeline, span)
        for block in timeline.tables_within(span):
            for time, values in zip(block.times.tolist(), _clean_rows(block), strict=True):
                yield Row(time, block.layout.readings(values), next(labels))


def labels_within(timeline: Timeline, spans: Sequence[Span]) -> Collection[Label]:
    """Each once, with those beyond an end of the recording that a span reaches."""
    found = (timeline.labels_within(open_ended(timeline, span)) for span in spans)
    return {label.id: label for labels in found for label in labels}.values()


def gpu_cells(timeline: Timeline) -> dict[str, int | str]:
    """By key: a card's index as a number, or a MIG instance's tag."""
    return {it.key: it.index if it.instance is None else it.tag for it in timeline.system.gpus}


def labels_by_row(timeline: Timeline, span: Span) -> Iterator[tuple[str, ...]]:
    coming = timeline.labels_within(open_ended(timeline, span))[::-1]
    active: list[Label] = []
    times = timeline.times[timeline.rows(span)].tolist()
    for time in times:
        while coming and coming[-1].start <= time:
            active.append(coming.pop())
        late = [label for label in coming[::-1] if label.is_instant] if time == times[-1] else []
        yield tuple(dict.fromkeys(label.name for label in _current(active, time) + late))
        active = [label for label in active if label.end is None or label.end > time]


def _current(active: list[Label], time: float) -> list[Label]:
    # Where one phase hands over to the next exactly on a sample, the sample goes to the next.
    handed_over = any(label.start == time and not label.is_instant for label in active)
    return [
        label
        for label in active
        if label.is_instant
        or label.end is None
        or label.end > time
        or (label.end == time and not handed_over)
    ]


def _clean_rows(block: DenseBlock) -> list[list[float | None]]:
    """100 rather than 100.0."""
    exact = block.values.T
    cells = exact.astype(object)
    whole = (exact == np.floor(exact)) & (np.abs(exact) < 2**63)
    cells[whole] = exact[whole].astype(np.int64)
    rows: list[list[float | None]] = cells.tolist()
    return rows


def portions(kernels: KernelRange) -> Iterator[Rows]:
    """With what each process held when the range began, dated to that moment."""
    if kernels.log.left_out:
        raise GputuiError(
            f"that range has more than the limit of {MAX_LAUNCHES:,} kernels and copies; "
            "export it in parts, with --from and --to"
        )
    chosen: list[Rows] = []
    for _, work, track in kernels.tracks():
        choices = kernels.windows.rows(track)
        chosen += (track.rows.taken(choice) for choice in choices)
        if work is Work.MEMORY:
            chosen.append(_held_before(kernels, track, choices[-1]))
    marks = {int(start) for rows in chosen for start in rows.starts[::_PORTION_ROWS]}
    for cut in pairwise([*sorted(marks), LATEST_NS]):
        parts = [rows.taken(slice(*rows.starts.searchsorted(cut))) for rows in chosen]
        yield Track.of(parts).rows


def exact_ns(timeline: Timeline, moment: float) -> int:
    """Seconds since 1970 are good to 0.24 µs, which could put the first kernel before itself."""
    extent = timeline.kernels.extent
    return extent[0] if extent and moment == extent[0] / 1e9 else to_ns(moment)


def _held_before(kernels: KernelRange, memory: Track, inside: Choice) -> Rows:
    moment = kernels.windows.starts[0]
    stop = inside.start if isinstance(inside, slice) else memory.starting(0, moment).stop
    operations = kernels.log.operations
    last = {operations[it].pid: row for row, it in enumerate(memory.rows.which[:stop].tolist())}
    rows = memory.rows.taken(np.array(list(last.values()), np.intp))
    moments = np.full(len(last), min(moment, *memory.rows.starts[stop : stop + 1], LATEST_NS))
    return rows._replace(starts=moments, ends=moments)

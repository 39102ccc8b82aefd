"""Part of a recording as a GPD file of its own."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.windows import Windows, to_ns
from gputui.analysis.ranges import open_ended
from gputui.exporters.rows import labels_within, portions
from gputui.gpd.encoder import Encoder
from gputui.gpd.frames.sample_arrays import column_steps
from gputui.gpd.frames.samples import MAX_SPAN_S
from gputui.gpd.reader import EXPORT_START
from gputui.model.annotations import TRACING_OFF, TRACING_ON, Event
from gputui.model.blocks import DenseBlock
from gputui.model.kernels import KernelNote, Launches
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline


def encode_gpd(recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    common = recording.common_timeline()
    yield EXPORT_START
    reaches = [open_ended(common, span) for span in spans]
    for host, timeline in enumerate(recording.hosts.values()):
        encoder = Encoder(host=host)
        encoder.add(timeline.system)
        if not host:
            # Around kernels, a label may rightly begin before the first sample.
            ends = reaches if common.kernels else spans
            _add_labels(encoder, common, spans, Span(ends[0].start, ends[-1].end))
        for event in _switches(timeline, reaches) if timeline.kernels.extent else ():
            encoder.add(event)
        for span, reach in zip(spans, reaches, strict=True):
            for record in timeline.records_within(span, reach):
                encoder.add(record)
            for block in timeline.blocks_within(span):
                _add_samples(encoder, block)
                yield encoder.take()
        yield from _kernel_frames(encoder, KernelRange(timeline, spans))
        yield encoder.finish()


def _switches(timeline: Timeline, reaches: Sequence[Span]) -> Iterator[Event]:
    """Neither a pause that began earlier nor the time between spans may pass for an idle GPU."""
    pauses = Windows.of_pauses(timeline)
    for place, (start, _) in enumerate(reaches):
        is_paused = math.isfinite(start) and pauses.hold(np.array([to_ns(start)]))[0]
        if place:
            yield Event(reaches[place - 1].end, TRACING_OFF, "left out of this excerpt")
            if not is_paused:
                yield Event(start, TRACING_ON, "the excerpt goes on")
        elif is_paused:
            yield Event(start, TRACING_OFF, "tracing was off already")


def _kernel_frames(encoder: Encoder, kernels: KernelRange) -> Iterator[bytes]:
    log = kernels.log
    for rows in portions(kernels):
        columns = (rows.which, rows.starts, rows.ends, rows.all_sizes())
        which, first, last, sizes = (array("q", it.astype("q").tobytes()) for it in columns)
        encoder.add(Launches(log.operations, which, first, last, sizes))
        yield encoder.take()
    notes: list[KernelNote] = [*log.totals, *log.counters] if kernels.windows.is_whole else []
    for note in (*notes, *kernels.losses):
        encoder.add(note)


def _add_labels(encoder: Encoder, timeline: Timeline, spans: Sequence[Span], kept: Span) -> None:
    for label in labels_within(timeline, spans):
        start, end = (min(max(at, kept.start), kept.end) for at in timeline.label_span(label))
        if end > start or label.is_instant:
            encoder.add(replace(label, start=start, end=end))


def _add_samples(encoder: Encoder, block: DenseBlock) -> None:
    row = 0
    while row < len(block.times):
        in_reach = int(block.times.searchsorted(block.times[row] + MAX_SPAN_S))
        rows = slice(row, min(row + encoder.block_rows, in_reach))
        steps = column_steps(block.layout, block.values[:, rows])
        encoder.add_block(block.layout, block.times[rows].tolist(), block.interval, steps)
        row = rows.stop

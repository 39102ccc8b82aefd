"""Part of a timeline as a GPD file of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gputui.analysis.ranges import with_outskirts
from gputui.gpd.encoder import Encoder
from gputui.gpd.framing import SIGNATURE
from gputui.gpd.sample_blocks import column_steps
from gputui.gpd.sample_packing import MAX_SPAN_S
from gputui.model.blocks import DenseBlock
from gputui.model.timeline import Span, Timeline


def encode_gpd(timeline: Timeline, spans: Sequence[Span]) -> Iterator[bytes]:
    return encode_hosts_gpd([timeline], timeline, spans)


def encode_hosts_gpd(
    timelines: Sequence[Timeline], common: Timeline, spans: Sequence[Span]
) -> Iterator[bytes]:
    """`common` has the labels, and says where the recording begins and ends."""
    yield SIGNATURE
    reaches = [with_outskirts(common, span) for span in spans]
    for host, timeline in enumerate(timelines):
        encoder = Encoder(host=host)
        encoder.add(timeline.system)
        if not host:
            _add_labels(encoder, common, reaches, Span(spans[0].start, spans[-1].end))
        for span, reach in zip(spans, reaches, strict=True):
            for event in timeline.events_within(reach):
                encoder.add(event)
            for snapshot in timeline.processes.between(*span):
                encoder.add(snapshot)
            for block in timeline.blocks_within(span):
                _add_samples(encoder, block)
                yield encoder.take()
        yield encoder.finish()


def _add_labels(encoder: Encoder, timeline: Timeline, reaches: Sequence[Span], kept: Span) -> None:
    labels = {label.id: label for reach in reaches for label in timeline.labels_within(reach)}
    for label in labels.values():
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

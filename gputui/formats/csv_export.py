"""CSV: a row for each sample and GPU."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice

from gputui.formats.label_cells import label_cell
from gputui.formats.rows import rows_within
from gputui.model.metrics import GPU_METRICS, HOST_METRICS, METRICS
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.units import format_iso

COLUMNS = ("time", "elapsed_s", "gpu", "label", *METRICS)


def encode_csv(timeline: Timeline, spans: Sequence[Span]) -> Iterator[bytes]:
    rows = _rows(timeline, spans)
    while batch := list(islice(rows, 2048)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(batch)
        yield text.getvalue().encode()


def _rows(timeline: Timeline, spans: Sequence[Span]) -> Iterator[Sequence[object]]:
    yield COLUMNS
    gpus = [(gpu.tag, gpu.key) for gpu in timeline.system.gpus] or [("", "")]
    for time, readings, labels in rows_within(timeline, spans):
        stamp, elapsed = format_iso(time), round(time - timeline.origin, 3)
        label = label_cell(label.name for label in labels)
        host = list(map(readings.get(HOST, {}).get, HOST_METRICS))
        for tag, key in gpus:
            yield [stamp, elapsed, tag, label, *map(readings.get(key, {}).get, GPU_METRICS), *host]

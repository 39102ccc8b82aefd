"""The Chrome trace format, which Perfetto opens: counters, labels as slices, events as marks."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gputui.analysis.ranges import with_outskirts
from gputui.formats.rows import rows_within
from gputui.model.metrics import METRICS
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.units import format_iso

TraceEvent = dict[str, Any]
_LABELS_PID = 1
_FIRST_LABEL_TID = 1000


def encode_trace(timeline: Timeline, spans: Sequence[Span]) -> Iterator[bytes]:
    about = json.dumps({"start": format_iso(timeline.origin)})
    yield f'{{"displayTimeUnit":"ms","otherData":{about},"traceEvents":[\n'.encode()
    for place, event in enumerate(_Trace(timeline, spans).events()):
        yield b",\n" * bool(place) + json.dumps(event, separators=(",", ":")).encode()
    yield b"\n]}\n"


class _Trace:
    def __init__(self, timeline: Timeline, spans: Sequence[Span]) -> None:
        self._timeline, self._spans = timeline, spans
        self._names = {HOST: f"Host {timeline.system.host_name or ''}".strip()}
        self._names |= {gpu.key: f"GPU {gpu.tag}: {gpu.name}" for gpu in timeline.system.gpus}
        self._pids = {key: pid for pid, key in enumerate(self._names, _LABELS_PID + 1)}

    def events(self) -> Iterator[TraceEvent]:
        titles = {_LABELS_PID: "Labels"} | {self._pids[k]: name for k, name in self._names.items()}
        for pid, title in titles.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}}
        for span in self._spans:
            yield from self._labels(span)
            yield from self._counters(span)
            for event in self._timeline.events_within(with_outskirts(self._timeline, span)):
                pid = self._pids.get(event.gpu or HOST, self._pids[HOST])
                mark = {"ph": "i", "s": "p", "cat": event.kind, "pid": pid, "tid": pid}
                yield {**mark, "name": event.text, "ts": self._stamp(event.time)}

    def _stamp(self, moment: float) -> int:
        """Perfetto drops what comes before zero."""
        return max(0, round((moment - self._timeline.origin) * 1000) * 1000)

    def _counters(self, span: Span) -> Iterator[TraceEvent]:
        """A counter holds until its next value, so only changes are written, and the last row."""
        shown: dict[tuple[str, str], float] = {}
        times = self._timeline.times[self._timeline.rows(span)]
        for time, readings, _ in rows_within(self._timeline, [span]):
            is_last = time == times[-1]
            for device, pid in self._pids.items():
                for metric, value in readings.get(device, {}).items():
                    if metric in METRICS and (is_last or shown.get((device, metric)) != value):
                        shown[device, metric] = value
                        counter = {"ph": "C", "name": metric, "pid": pid}
                        yield {**counter, "ts": self._stamp(time), "args": {"value": value}}

    def _labels(self, span: Span) -> Iterator[TraceEvent]:
        """Slices on one track must nest, so a label that straddles another takes a new track."""
        tracks: list[list[int]] = [[]]
        for label in self._timeline.labels_within(with_outskirts(self._timeline, span)):
            whole = self._timeline.label_span(label)
            start = self._stamp(max(whole.start, span.start))
            end = self._stamp(min(whole.end, span.end))
            event = {"name": label.name, "cat": "label", "pid": _LABELS_PID, "ts": start}
            if label.is_instant:
                yield {**event, "ph": "i", "s": "t", "tid": _FIRST_LABEL_TID}
                continue
            if end <= start and not span.start <= whole.start <= whole.end <= span.end:
                continue  # It only touches the range.
            tracks = [[ends for ends in track if ends > start] for track in tracks]
            fits = (n for n, track in enumerate(tracks) if not track or track[-1] >= end)
            if (place := next(fits, len(tracks))) == len(tracks):
                tracks.append([])
            tracks[place].append(end)
            yield {**event, "ph": "X", "dur": end - start, "tid": _FIRST_LABEL_TID + place}

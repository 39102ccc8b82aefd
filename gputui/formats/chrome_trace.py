"""The Chrome trace format, which Perfetto opens: counters, labels, events and kernels."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from gputui.analysis.kernel_range import KernelRange
from gputui.analysis.ranges import with_outskirts
from gputui.formats.kernel_rows import exact_ns
from gputui.formats.kernel_trace import KernelEvents, compact
from gputui.formats.rows import rows_within
from gputui.model.metrics import METRICS
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.units import format_iso

TraceEvent = dict[str, Any]
_LABELS_PID = 1
_FIRST_LABEL_TID = 1000


def encode_trace(timeline: Timeline, spans: Sequence[Span]) -> Iterator[bytes]:
    return encode_hosts_trace([timeline], timeline, spans)


def encode_hosts_trace(
    timelines: Sequence[Timeline], common: Timeline, spans: Sequence[Span]
) -> Iterator[bytes]:
    """`common` has the labels, and says where the recording begins and ends."""
    trace = _Trace(common, spans)
    about = json.dumps({"start": format_iso(trace.zero)} if common.system.dated else {})
    yield f'{{"displayTimeUnit":"ms","otherData":{about},"traceEvents":[\n'.encode()
    for place, event in enumerate(trace.events(timelines)):
        text = event if isinstance(event, str) else compact(event)
        yield b",\n" * bool(place) + text.encode()
    yield b"\n]}\n"


def _title(pid: int, name: str) -> TraceEvent:
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


class _Trace:
    def __init__(self, timeline: Timeline, spans: Sequence[Span]) -> None:
        self._timeline, self._spans = timeline, spans
        self.zero = min(timeline.origin, timeline.extent.start)
        self._free_pids = count(_LABELS_PID + 1)

    def events(self, hosts: Sequence[Timeline]) -> Iterator[TraceEvent | str]:
        yield _title(_LABELS_PID, "Labels")
        for span in self._spans:
            yield from self._labels(span)
        for host in hosts:
            yield from self._host(host, f"{host.system.host_name} " * (len(hosts) > 1))

    def _host(self, host: Timeline, prefix: str) -> Iterator[TraceEvent | str]:
        names = {HOST: f"Host {host.system.host_name or ''}".strip()}
        names |= {gpu.key: f"{prefix}GPU {gpu.tag}: {gpu.name}" for gpu in host.system.gpus}
        kernels = KernelRange(host, self._spans)
        names |= {device.key: prefix + device.key for device in kernels.devices if not device.gpu}
        pids = {key: next(self._free_pids) for key in names}
        yield from (_title(pids[key], name) for key, name in names.items())
        for span in self._spans:
            yield from self._counters(host, pids, span)
            yield from self._gaps(host, pids, span)
            for event in host.events_within(with_outskirts(self._timeline, span)):
                pid = pids.get(event.gpu or HOST, pids[HOST])
                mark = {"ph": "i", "s": "p", "cat": event.kind, "pid": pid, "tid": pid}
                yield {**mark, "name": event.text, "ts": self._stamp(event.time)}
        yield from KernelEvents(kernels, pids, exact_ns(host, self.zero))

    def _stamp(self, moment: float) -> int:
        """Perfetto drops what comes before zero."""
        return max(0, round(round(moment - self.zero, self._timeline.label_decimals) * 1e6))

    def _counters(self, host: Timeline, pids: dict[str, int], span: Span) -> Iterator[TraceEvent]:
        """A counter holds until its next value, so only changes are written, and the last row."""
        shown: dict[tuple[str, str], float] = {}
        times = host.times[host.rows(span)]
        for time, readings, _ in rows_within(host, [span]):
            is_last = time == times[-1]
            for device, pid in pids.items():
                for metric, value in readings.get(device, {}).items():
                    if metric in METRICS and (is_last or shown.get((device, metric)) != value):
                        shown[device, metric] = value
                        counter = {"ph": "C", "name": metric, "pid": pid}
                        yield {**counter, "ts": self._stamp(time), "args": {"value": value}}

    def _gaps(self, host: Timeline, pids: dict[str, int], span: Span) -> Iterator[TraceEvent]:
        """A counter cannot be missing, so marks say where a device's counters mean nothing."""
        rows = host.rows(span)
        if not len(times := host.times[rows]):
            return
        begins = times - host.weights[rows]
        follows = np.append(False, begins[1:] < times[:-1] + 0.001)
        for device, pid in pids.items():
            load = host.values(device, "cpu_pct" if device == HOST else "gpu_util_pct")
            is_read = ~np.isnan(load[rows])
            read = np.flatnonzero(is_read)
            goes_on = np.append((is_read & follows)[1:], True)
            mark = {"ph": "i", "s": "p", "cat": "gap", "pid": pid, "tid": pid}
            for place in np.flatnonzero(~goes_on[read]):
                yield {**mark, "name": "readings stop", "ts": self._stamp(times[read[place]])}
                for row in read[place + 1 : place + 2]:
                    yield {**mark, "name": "readings resume", "ts": self._stamp(times[row])}

    def _labels(self, span: Span) -> Iterator[TraceEvent]:
        """Slices on one track must nest, so a label that straddles another takes a new track."""
        tracks: list[list[int]] = [[]]
        span = with_outskirts(self._timeline, span) if self._timeline.kernels else span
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

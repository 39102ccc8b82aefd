"""The Chrome trace format, which Perfetto opens: counters, labels, events, kernels and stacks."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from gputui.analysis.kernels.range import Device, KernelRange
from gputui.analysis.ranges import open_ended
from gputui.exporters.rows import exact_ns, portions, rows_within
from gputui.exporters.stack_slices import stack_slices
from gputui.model.kernels import NO_SIZE, Operation, Work
from gputui.model.recording import Recording
from gputui.model.samples import STATE
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.units import format_iso

_CATEGORIES = {Work.KERNEL: "kernel", Work.COPY: "gpu_memcpy", Work.BARRIER: "barrier"}
_FIRST_TID = 100_000
_MOST_LANES = 64
TraceEvent = dict[str, Any]
_LABELS_PID = 1
_FIRST_LABEL_TID = 1000
_FIRST_STACK_TID = 1_000_000


def _compact(event: Any) -> str:
    return json.dumps(event, separators=(",", ":"))


class _KernelEvents:
    """Slices on one track must not straddle each other, so a stream gets more where they do."""

    def __init__(self, kernels: KernelRange, pids: Mapping[str, int], zero_ns: int) -> None:
        self._kernels, self._pids, self._zero = kernels, pids, zero_ns
        self._free_tids = count(_FIRST_TID)
        self._streams: dict[tuple[str, int | None, int | None], list[list[int]]] = {}
        """The end of each lane's last slice, and its thread id."""

    def __iter__(self) -> Iterator[str]:
        """A few events in each text."""
        operations = self._kernels.log.operations
        openings = [self._opening(it) if it.gpu in self._pids else "" for it in operations]
        lanes_of = [self._streams.setdefault((it.gpu, it.pid, it.stream), []) for it in operations]
        for rows in portions(self._kernels):
            events = []
            columns = rows.which, rows.starts - self._zero, rows.ends - self._zero, rows.all_sizes()
            for place, start, end, size in zip(*(it.tolist() for it in columns), strict=True):
                when = f'"ts":{start // 1000}.{start % 1000:03}'
                if operations[place].work is Work.MEMORY:
                    events.append(f'{openings[place]}"value":{max(0, size)}}},{when}}}')
                    continue
                lanes = lanes_of[place]
                lane = next((it for it in lanes if it[0] <= start), None)
                if lane is None and len(lanes) < _MOST_LANES:
                    lanes.append([end, next(self._free_tids)])
                    events.append(self._title(operations[place], lanes[-1][1]))
                lane = lane or lanes[-1]
                lane[0], more = end, "" if size == NO_SIZE else f',"bytes":{size}'
                when += f',"dur":{(end - start) / 1000}'
                events.append(f'{openings[place]}{more}}},"tid":{lane[1]},{when}}}')
            yield ",\n".join(events)

    def _opening(self, operation: Operation) -> str:
        """An event's text, up to within its `args`."""
        name, key, work, stream, pid, grid, block = operation
        if work is Work.MEMORY:
            name = "allocated_bytes" + f" of process {pid}" * (pid is not None)
            return _compact({"ph": "C", "name": name, "pid": self._pids[key], "args": {}})[:-2]
        gpu = Device.of(self._kernels.timeline.system, key).gpu
        known = {"stream": stream, "process": pid, "grid": grid, "block": block}
        given = {field: value for field, value in known.items() if value is not None}
        args = {"device": gpu.index if gpu else key, **given}
        event = {"ph": "X", "cat": _CATEGORIES[work], "name": name, "pid": self._pids[key]}
        return _compact({**event, "args": args})[:-2]

    def _title(self, operation: Operation, tid: int) -> str:
        name = "Kernels" if operation.stream is None else f"Stream {operation.stream}"
        name += f" of process {operation.pid}" * (operation.pid is not None)
        about = {"ph": "M", "name": "thread_name", "pid": self._pids[operation.gpu], "tid": tid}
        return _compact({**about, "args": {"name": name}})


def encode_trace(recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    common = recording.common_timeline()
    trace = _Trace(common, spans)
    about = json.dumps({"start": format_iso(trace.zero)} if common.system.dated else {})
    yield f'{{"displayTimeUnit":"ms","otherData":{about},"traceEvents":[\n'.encode()
    for place, event in enumerate(trace.events(recording.hosts.values())):
        text = event if isinstance(event, str) else _compact(event)
        yield b",\n" * bool(place) + text.encode()
    yield b"\n]}\n"


def _title(pid: int, name: str) -> TraceEvent:
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


class _Trace:
    def __init__(self, timeline: Timeline, spans: Sequence[Span]) -> None:
        self._timeline, self._spans = timeline, spans
        self.zero = min(timeline.origin, timeline.extent.start)
        self._free_pids = count(_LABELS_PID + 1)
        self._free_stack_tids = count(_FIRST_STACK_TID)

    def events(self, hosts: Collection[Timeline]) -> Iterator[TraceEvent | str]:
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
            yield from self._points(host, pids, span)
            yield from self._gaps(host, pids, span)
            for event in host.events_within(open_ended(self._timeline, span)):
                pid = pids.get(event.gpu or HOST, pids[HOST])
                yield self._mark(event.kind, pid, event.text, event.time)
        yield from _KernelEvents(kernels, pids, exact_ns(host, self.zero))
        yield from self._stacks(host, prefix)

    def _stacks(self, host: Timeline, prefix: str) -> Iterator[TraceEvent]:
        pids: dict[tuple[int, float | None], int] = {}
        tids: dict[tuple[int, int], int] = {}
        for span in self._spans:
            for it in stack_slices(host.stacks.samples(*span), span.end):
                if (pid := pids.get((it.pid, it.started))) is None:
                    pid = pids[it.pid, it.started] = next(self._free_pids)
                    yield _title(pid, f"{prefix}Stacks of process {it.pid}")
                if (tid := tids.get((pid, it.thread.id))) is None:
                    tid = tids[pid, it.thread.id] = next(self._free_stack_tids)
                    name = it.thread.name or f"Thread {it.thread.id}"
                    yield {**_title(pid, name), "name": "thread_name", "tid": tid}
                file, line, function = it.frame[:3]  # No source, since others may read a trace.
                start, place = self._stamp(it.start), f"{PureWindowsPath(file).name}:{line}"
                yield {
                    **{"ph": "X", "cat": "stack", "name": f"{function} ({place})"},
                    **{"pid": pid, "tid": tid, "ts": start, "dur": self._stamp(it.end) - start},
                    "args": {"file": file},
                }

    def _stamp(self, moment: float) -> int:
        """Perfetto drops what comes before zero."""
        return max(0, round(round(moment - self.zero, self._timeline.label_decimals) * 1e6))

    def _mark(self, category: str, pid: int, name: str, time: float) -> TraceEvent:
        mark = {"ph": "i", "s": "p", "cat": category, "pid": pid, "tid": pid}
        return {**mark, "name": name, "ts": self._stamp(time)}

    def _counters(self, host: Timeline, pids: dict[str, int], span: Span) -> Iterator[TraceEvent]:
        """A counter holds until its next value, so only changes are written, and the last row."""
        shown: dict[tuple[str, str], float] = {}
        times = host.times[host.rows(span)]
        for time, readings, _ in rows_within(host, [span]):
            is_last = time == times[-1]
            for device, pid in pids.items():
                for metric, value in readings.get(device, {}).items():
                    is_sampled = metric != STATE and (device, metric) not in host.sparse
                    if is_sampled and (is_last or shown.get((device, metric)) != value):
                        shown[device, metric] = value
                        counter = {"ph": "C", "name": metric, "pid": pid}
                        yield {**counter, "ts": self._stamp(time), "args": {"value": value}}

    def _points(self, host: Timeline, pids: dict[str, int], span: Span) -> Iterator[TraceEvent]:
        for metric, device, times, values in host.points_within(open_ended(self._timeline, span)):
            counter = {"ph": "C", "name": metric.id, "pid": pids.get(device, pids[HOST])}
            for time, value in zip(times, values, strict=True):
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
            for place in np.flatnonzero(~goes_on[read]):
                yield self._mark("gap", pid, "readings stop", times[read[place]])
                for row in read[place + 1 : place + 2]:
                    yield self._mark("gap", pid, "readings resume", times[row])

    def _labels(self, span: Span) -> Iterator[TraceEvent]:
        """Slices on one track must nest, so a label that straddles another takes a new track."""
        tracks: list[list[int]] = [[]]
        span = open_ended(self._timeline, span) if self._timeline.kernels else span
        for label in self._timeline.labels_within(open_ended(self._timeline, span)):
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

"""The JSON traces of the PyTorch profiler (Kineto), unitrace and the first rocprof."""

import re
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers import intel, ncu_metrics
from gputui.importers.profilers.profile import Device, Marker, Profile
from gputui.importers.profilers.rocprof import kernel_name, work_of
from gputui.importers.profilers.tables import Source
from gputui.importers.profilers.trace_events import (
    Event,
    EventStream,
    dimensions,
    integer,
    mapping,
    number,
    text,
    times,
)
from gputui.importers.text import excerpt
from gputui.model.kernels import LATEST_NS, NO_SIZE, Launches, Operation, Work
from gputui.text import count, storable

_PHASES = "X", "M"
"""Of spans, and of what names a process."""
_WORK = {
    "kernel": Work.KERNEL,
    "gpu_memcpy": Work.COPY,
    "gpu_memset": Work.COPY,
    "Kernel": Work.KERNEL,
    "Memcpy": Work.COPY,
    "Memset": Work.COPY,
}
_CALLS = {"cuda_runtime", "cuda_driver", "xpu_runtime", "Runtime"}
_YEAR_2001_NS = 10**18
_UNKNOWN = -1
_DRIFT_NS = 10**9
"""More than the clocks of host and GPU ever differ."""
_OVERLAP_NS = 10**6
"""A kernel may start before the last one ends, by dependent launch or by the clock's error."""

_TILE = re.compile(r"Tile #[0-9]{1,3}: ")

_COPIES = "COPY"
_ON_DEVICE = re.compile(rf"GPU ?[0-9]+|{_COPIES}")


def read_trace(source: Source) -> Profile:
    stream = EventStream(source)
    writers = torch, unitrace, rocprof = _TorchTrace(), _UnitraceTrace(), _RocprofTrace()
    for event in stream.events():
        for writer in writers if event.get("ph") in _PHASES else ():
            if not writer.take(event):
                stream.skip(str(event.get("name")))
    profiles = [torch.finish(stream.about), unitrace.profile, rocprof.profile]
    return max(profiles, key=lambda profile: len(profile.launches))


class _TorchTrace:
    def __init__(self) -> None:
        self._profile = Profile("PyTorch profiler")
        self._correlations = array("q")
        self._called_at: dict[int, int] = {}

    def take(self, event: Event) -> bool:
        """False for an event of this tool that cannot be read."""
        category = text(event.get("cat"))
        if event.get("ph") != "X":
            return True
        if category in _WORK:
            return self._take_work(event, _WORK[category])
        if category == "cuda_profiler_range":
            return self._take_counters(event)
        if category == "user_annotation":
            return self._profile.mark(text(event.get("name")), *times(event))
        if category in _CALLS:
            correlation = integer(mapping(event.get("args")).get("correlation"))
            if correlation and (start := times(event)[0]) is not None and 0 <= start < LATEST_NS:
                self._called_at[correlation] = start
                check_profile_limit(len(self._called_at), 2 * limits.MAX_LAUNCHES, "calls")
        return True

    def finish(self, about: dict[str, Any]) -> Profile:
        profile = self._profile
        if profile.launches:
            self._drop_mistimed()
        if not (profile.launches or profile.counters):
            profile.markers.clear()
            profile.why_empty = (
                "it is a trace with no work on a GPU; in PyTorch, add ProfilerActivity.CUDA to the"
                " profiler's activities"
            )
            return profile
        properties = about.get("deviceProperties")
        for device in map(mapping, properties if type(properties) is list else ()):
            index = integer(device.get("id"))
            profile.devices[str(index)] = Device(text(device.get("name")) or None, index)
        for operation in (*profile.launches.operations, *(it.operation for it in profile.counters)):
            profile.devices.setdefault(operation.gpu, Device(number=integer(operation.gpu)))
        profile.rank = integer(mapping(about.get("distributedInfo")).get("rank"))
        profile.host = text(about.get("host_name")) or None
        if not profile.launches:
            profile.markers.clear()
            profile.warnings.append(
                "CUPTI's range profiling gives counters, but no timeline; for one, profile again"
                " without profiler_metrics"
            )
            return profile
        profile.markers = list(self._on_the_gpu(profile.markers))
        self._date(integer(about.get("baseTimeNanoseconds")) or 0)
        return profile

    def _take_work(self, event: Event, work: Work) -> bool:
        args = mapping(event.get("args"))
        device = integer(args.get("device", event.get("pid")))
        operation = Operation(
            text(event.get("name")),
            str(device or 0),
            work,
            integer(args.get("stream")),
            grid=dimensions(args.get("grid")),
            block=dimensions(args.get("block")),
        )
        (start, end), size = times(event), integer(args.get("bytes"))
        if not operation.name or not self._profile.launch(operation, start, end, size):
            return False
        self._correlations.append(integer(args.get("correlation")) or _UNKNOWN)
        return True

    def _take_counters(self, event: Event) -> bool:
        """Its `dur` is no measurement: all ranges get an equal share of the session."""
        given = ((key, number(value)) for key, value in mapping(event.get("args")).items())
        metrics = {storable(key[:200]): it for key, it in given if it is not None and "__" in key}
        if name := text(event.get("name")):
            operation = Operation(name, str(integer(event.get("pid")) or 0))
            duration = metrics.get(ncu_metrics.DURATION)
            self._profile.count(operation, duration, *ncu_metrics.split_figures(metrics))
        return bool(name)

    def _drop_mistimed(self) -> None:
        """Either time of such a launch may be the wrong one, so it cannot be cut to fit."""
        old = self._profile.launches
        calls = np.array([self._called_at.get(it, _UNKNOWN) for it in self._correlations])
        wrong = _overruns(old, self._correlations)
        wrong.update(np.flatnonzero(calls - np.asarray(old.starts) > _DRIFT_NS).tolist())
        if len(wrong) in (0, len(old)):  # If all seem wrong, it is the host's clock that is.
            return
        first = excerpt(old.operations[old.which[min(wrong)]].name)
        self._profile.warnings.append(
            f"{count(len(wrong), 'event')} left out, for outlasting later launches in the same"
            f" stream or starting before being launched (first {first})"
        )
        kept = [row for row in range(len(old)) if row not in wrong]
        self._profile.launches = new = Launches()
        for row in kept:
            size = None if old.sizes[row] == NO_SIZE else old.sizes[row]
            new.add(old.operations[old.which[row]], old.starts[row], old.ends[row], size)
        self._correlations = array("q", map(self._correlations.__getitem__, kept))

    def _on_the_gpu(self, markers: list[Marker]) -> Iterator[Marker]:
        """The GPU runs behind the host, so each range moves to the work that it launched."""
        launches = self._profile.launches
        calls = np.array([self._called_at.get(it, _UNKNOWN) for it in self._correlations])
        order = calls.argsort(kind="stable")[np.count_nonzero(calls == _UNKNOWN) :]
        calls, starts = calls[order], np.array(launches.starts)[order]
        done_by = np.maximum.accumulate(np.append(0, np.array(launches.ends)[order]))
        for marker in markers:
            first, stop = calls.searchsorted((marker.start, marker.end))
            start = max(marker.start, int(done_by[first]))
            if stop > first:
                start = min(start, int(starts[first:stop].min()))
            yield Marker(marker.name, start, max(marker.end, int(done_by[stop])))

    def _date(self, base: int) -> None:
        profile, launches = self._profile, self._profile.launches
        if min(launches.starts) < _YEAR_2001_NS:
            if base + max(launches.ends) >= LATEST_NS:
                raise GputuiError("its times lie a century ahead; its base time is damaged")
            for column in (launches.starts, launches.ends):
                np.frombuffer(column, np.int64)[:] += base
            profile.markers = [Marker(name, base + a, base + b) for name, a, b in profile.markers]
        profile.dated = min(launches.starts) >= _YEAR_2001_NS


def _overruns(launches: Launches, correlations: "array[int]") -> set[int]:
    """The rows that end well after a later launch of their stream, which runs one at a time."""
    streams: dict[tuple[str, int | None, Work], int] = {}
    stream_of = [
        -1 if it.stream is None else streams.setdefault((it.gpu, it.stream, it.work), len(streams))
        for it in launches.operations
    ]
    stream = np.array(stream_of)[np.asarray(launches.which)]
    order = np.lexsort((np.asarray(launches.starts), stream))
    found: set[int] = set()
    for rows in np.split(order, np.flatnonzero(np.diff(stream[order])) + 1):
        ends, calls = np.asarray(launches.ends)[rows], np.asarray(correlations)[rows]
        # A graph's branches run side by side, so only the work of later calls counts.
        firsts = np.flatnonzero((np.diff(calls) != 0) | (calls[1:] == _UNKNOWN)) + 1
        soonest = np.append(np.minimum.accumulate(ends[::-1])[::-1][firsts], LATEST_NS)
        late = rows[
            ends - _OVERLAP_NS > soonest[firsts.searchsorted(np.arange(len(rows)), "right")]
        ]
        # Where many overlap, the id is that of a queue which several streams share.
        if stream[rows[0]] >= 0 and len(late) <= max(2, len(rows) // 20):
            found.update(late.tolist())
    return found


class _UnitraceTrace:
    def __init__(self) -> None:
        self.profile = Profile("unitrace", dated=True)
        self._devices: dict[int | None, str] = {}

    def take(self, event: Event) -> bool:
        if event.get("cat") != "gpu_op" or event.get("ph") != "X":
            return True
        # Each device is a process, with an id that counts down from the largest there is.
        device = self._devices.setdefault(integer(event.get("pid")), str(len(self._devices)))
        operation, size = intel.parse_operation(_TILE.sub("", text(event.get("name")), 1), device)
        operation = operation._replace(stream=integer(event.get("tid")))
        start, end = times(event)
        return bool(operation.name) and self.profile.launch(operation, start, end, size)


class _RocprofTrace:
    def __init__(self) -> None:
        self.profile = Profile("rocprof")
        self._processes: dict[int | None, str] = {}

    def take(self, event: Event) -> bool:
        """No category marks work: it is whatever runs in a process named as a GPU, or `COPY`."""
        if event.get("ph") == "M":
            name = text(mapping(event.get("args")).get("name"))
            if event.get("name") == "process_name" and _ON_DEVICE.fullmatch(name):
                self._processes[integer(event.get("pid"))] = name.replace(" ", "")
        elif self._processes and (process := self._processes.get(integer(event.get("pid")))):
            args = mapping(event.get("args"))
            if "BeginNs" in args:
                name = kernel_name(text(args.get("KernelName")) or text(event.get("name")))
                operation = Operation(name, process, work_of(name))
                if process == _COPIES:
                    gpu = f"GPU{integer(args.get('dev-id'))}"
                    known = gpu in self._processes.values()
                    operation = Operation(name, gpu if known else "", Work.COPY)
                start, end = integer(args["BeginNs"]), integer(args.get("EndNs"))
                return bool(name) and self.profile.launch(operation, start, end)
        return True

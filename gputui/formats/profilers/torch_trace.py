"""The PyTorch profiler's trace, as its library Kineto writes it."""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from gputui.errors import GputuiError
from gputui.formats.profilers import limits
from gputui.formats.profilers.profile import Device, Marker, Profile
from gputui.formats.profilers.trace_events import Event, dimensions, mapping, text, times, whole
from gputui.model.kernels import LATEST_NS, Operation, Work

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


class TorchTrace:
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
        if category == "user_annotation":
            return self._profile.mark(text(event.get("name")), *times(event))
        if category in _CALLS:
            correlation = whole(mapping(event.get("args")).get("correlation"))
            if correlation and (start := times(event)[0]) is not None and 0 <= start < LATEST_NS:
                self._called_at[correlation] = start
                limits.check_limit(len(self._called_at), 2 * limits.MAX_LAUNCHES, "calls")
        return True

    def finish(self, about: dict[str, Any]) -> Profile:
        profile = self._profile
        if not len(profile.launches):
            profile.markers.clear()
            profile.lack = (
                "it is a trace with no work on a GPU; in PyTorch, add ProfilerActivity.CUDA to the"
                " profiler's activities"
            )
            return profile
        properties = about.get("deviceProperties")
        for device in map(mapping, properties if type(properties) is list else ()):
            index = whole(device.get("id"))
            profile.devices[str(index)] = Device(text(device.get("name")) or None, index)
        for operation in profile.launches.operations:
            profile.devices.setdefault(operation.gpu, Device(number=whole(operation.gpu)))
        profile.rank = whole(mapping(about.get("distributedInfo")).get("rank"))
        profile.host = text(about.get("host_name")) or None
        profile.markers = list(self._on_the_gpu(profile.markers))
        self._date(whole(about.get("baseTimeNanoseconds")) or 0)
        return profile

    def _take_work(self, event: Event, work: Work) -> bool:
        args = mapping(event.get("args"))
        device = whole(args.get("device", event.get("pid")))
        operation = Operation(
            text(event.get("name")),
            str(device or 0),
            work,
            whole(args.get("stream")),
            grid=dimensions(args.get("grid")),
            block=dimensions(args.get("block")),
        )
        (start, end), size = times(event), whole(args.get("bytes"))
        if not operation.name or not self._profile.launch(operation, start, end, size):
            return False
        self._correlations.append(whole(args.get("correlation")) or _UNKNOWN)
        return True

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

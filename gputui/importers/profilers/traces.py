"""The JSON traces of the PyTorch profiler (Kineto), unitrace and the first rocprof.

They are in Chrome's format, and are read an event at a time. An event's fields may hold anything.
"""

import json
import math
import re
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers import intel, ncu
from gputui.importers.profilers.profile import (
    UNKNOWN,
    Device,
    Marker,
    Profile,
    as_shape,
    bounded,
    on_the_gpu,
)
from gputui.importers.profilers.rocprof import kernel_name, work_of
from gputui.importers.profilers.tables import TRACE_EVENTS, Source
from gputui.importers.text import excerpt
from gputui.model.kernels import LATEST_NS, NO_SIZE, Launches, Operation, Shape, Work
from gputui.model.kernels.log import Integers
from gputui.text import count, storable

_Event = dict[str, Any]

_DECIMAL = re.compile(r"([0-9]{1,20})(?:\.([0-9]+))?(?:[eE]([-+]?[0-9]{1,2}))?")

_BETWEEN = re.compile(r"[\s,:]*")
_NEXT_EVENT = re.compile(r'\{\s*"(ph|name)"\s*:\s*"[^"]*"\s*,')
_RAW_TEXT = re.compile(r'"([^\n]*?)"(?=\s*[,}])')
# Fractions stay text, since a float cannot hold nanoseconds since 1970.
_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str, strict=False)
_AHEAD = 1 << 16
_QUOTED = 200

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
_DRIFT_NS = 10**9
"""More than the clocks of host and GPU ever differ."""
_OVERLAP_NS = 10**6
"""A kernel may start before the last one ends, by dependent launch or by the clock's error."""

_TILE = re.compile(r"Tile #[0-9]{1,3}: ")

_COPIES = "COPY"
_ON_DEVICE = re.compile(rf"GPU ?[0-9]+|{_COPIES}")


def _mapping(value: Any) -> _Event:
    return value if type(value) is dict else {}


def _text(value: Any) -> str:
    return value if type(value) is str else ""


def _integer(value: Any) -> int | None:
    return bounded(_scaled(value, 0))


def _number(value: Any) -> float | None:
    """The decoder leaves fractions as text."""
    try:
        found = float(value) if type(value) in (int, str) else math.nan
    except (ValueError, OverflowError):
        return None
    return found if abs(found) < 1e30 else None


def _dimensions(value: Any) -> Shape | None:
    return as_shape(*map(_integer, value)) if type(value) is list and len(value) == 3 else None


def _times(event: _Event) -> tuple[int, int] | tuple[None, None]:
    """Start and end, in nanoseconds."""
    start, duration = _scaled(event.get("ts"), 3), _scaled(event.get("dur"), 3)
    return (None, None) if start is None or duration is None else (start, start + duration)


def _scaled(number: Any, zeros: int) -> int | None:
    """Times that power of ten, without the rounding of a float."""
    if type(number) is int:
        return int(number * 10**zeros)
    if not (found := _DECIMAL.fullmatch(_text(number))):
        return None
    fraction = (found[2] or "")[:20]
    digits, power = int(found[1] + fraction), zeros + int(found[3] or 0) - len(fraction)
    return int(digits * 10**power if power >= 0 else (digits + 10**-power // 2) // 10**-power)


class _Unreadable(Exception):
    pass


class _EventStream:
    """Traces reach gigabytes, and one from a killed job lacks its closing brackets."""

    def __init__(self, source: Source) -> None:
        self.about: dict[str, Any] = {}
        """All but the events."""
        self._source, self._texts = source, source.texts()
        self._text, self._at = "", 0
        self._line, self._counted_to = 1, 0

    def events(self) -> Iterator[_Event]:
        self._peek()
        self._at += 1
        try:
            while self._peek() != "}":
                name = self._value()
                self._peek()
                if name == "traceEvents" and self._text.startswith("[", self._at):
                    self._at += 1
                    yield from self._listed()
                else:
                    self.about[str(name)] = self._property()
        except _Unreadable:
            if found := TRACE_EVENTS.search(self._text, self._at):
                self.skip(self._text[self._at : self._at + _QUOTED])
                self._at = found.end()
                yield from self._listed()
            else:
                self._source.is_cut = True

    def skip(self, text: str) -> None:
        self._count_lines()
        self._source.line = self._line
        self._source.skip(text)

    def _property(self) -> Any:
        """On Windows, PyTorch writes the trace's own path with its backslashes unescaped."""
        try:
            return self._value()
        except _Unreadable:
            if not (raw := _RAW_TEXT.match(self._text, self._at)):
                raise
        self._at = raw.end()
        return raw[1]

    def _listed(self) -> Iterator[_Event]:
        while self._peek() != "]":
            try:
                if type(event := self._value()) is dict:
                    yield event
            except _Unreadable:
                # PyTorch has written names with their backslashes and quotes unescaped.
                if not self._pass_event():
                    self._source.is_cut = True
                    return
        self._at += 1

    def _pass_event(self) -> bool:
        """Whether another follows."""
        self._count_lines()
        self._source.line, opening = self._line, self._text[self._at : self._at + _QUOTED]
        while (found := _NEXT_EVENT.search(self._text, self._at + 1)) is None:
            self._at = max(self._at, len(self._text) - _QUOTED)
            if not self._read_on():
                self._at = len(self._text)
                return False
        self._source.skip(opening)
        self._at = found.start()
        return True

    def _peek(self) -> str:
        while True:
            self._at = _BETWEEN.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at >= _AHEAD or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        """What starts at the character just peeked at."""
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                held = len(self._text) - self._at
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) < error.pos + 16
                if not (may_go_on and self._read_on()):
                    raise _Unreadable from None
                check_profile_limit(held, limits.MAX_PROFILE_LINE_LENGTH, "characters in an event")
            except (ValueError, RecursionError):  # A number too long, or nesting too deep.
                raise _Unreadable from None
            else:
                return value

    def _read_on(self) -> bool:
        if (text := next(self._texts, None)) is None:
            return False
        self._count_lines()
        self._text = self._text[self._at :] + text
        self._at = self._counted_to = 0
        return True

    def _count_lines(self) -> None:
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at


def read_trace(source: Source) -> Profile:
    stream = _EventStream(source)
    writers = torch, unitrace, rocprof = _TorchTrace(), _UnitraceTrace(), _RocprofTrace()
    for event in stream.events():
        for writer in writers if event.get("ph") in _PHASES else ():
            if not writer.read(event):
                stream.skip(str(event.get("name")))
    profiles = [torch.finish(stream.about), unitrace.profile, rocprof.profile]
    return max(profiles, key=lambda profile: len(profile.launches))


class _TorchTrace:
    def __init__(self) -> None:
        self._profile = Profile("PyTorch profiler")
        self._correlations = array("q")
        self._called_at: dict[int, int] = {}

    def read(self, event: _Event) -> bool:
        """False for an event of this tool that cannot be read."""
        category = _text(event.get("cat"))
        if event.get("ph") != "X":
            return True
        if category in _WORK:
            return self._read_work(event, _WORK[category])
        if category == "cuda_profiler_range":
            return self._read_counters(event)
        if category == "user_annotation":
            return self._profile.mark(_text(event.get("name")), *_times(event))
        if category in _CALLS:
            correlation = _integer(_mapping(event.get("args")).get("correlation"))
            if correlation and (start := _times(event)[0]) is not None and 0 <= start < LATEST_NS:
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
        for device in map(_mapping, properties if type(properties) is list else ()):
            index = _integer(device.get("id"))
            profile.devices[str(index)] = Device(_text(device.get("name")) or None, index)
        for operation in profile.operations():
            profile.devices.setdefault(operation.gpu, Device(number=_integer(operation.gpu)))
        profile.rank = _integer(_mapping(about.get("distributedInfo")).get("rank"))
        profile.host = _text(about.get("host_name")) or None
        if not profile.launches:
            profile.markers.clear()
            profile.warnings.append(
                "CUPTI's range profiling gives counters, but no timeline; for one, profile again"
                " without profiler_metrics"
            )
            return profile
        times = np.array(profile.launches.starts), np.array(profile.launches.ends)
        profile.markers = list(on_the_gpu(profile.markers, self._calls(), *times))
        self._date(_integer(about.get("baseTimeNanoseconds")) or 0)
        return profile

    def _read_work(self, event: _Event, work: Work) -> bool:
        args = _mapping(event.get("args"))
        device = _integer(args.get("device", event.get("pid")))
        operation = Operation(
            _text(event.get("name")),
            str(device or 0),
            work,
            _integer(args.get("stream")),
            grid=_dimensions(args.get("grid")),
            block=_dimensions(args.get("block")),
        )
        (start, end), size = _times(event), _integer(args.get("bytes"))
        if not operation.name or not self._profile.launch(operation, start, end, size):
            return False
        self._correlations.append(_integer(args.get("correlation")) or UNKNOWN)
        return True

    def _read_counters(self, event: _Event) -> bool:
        """Its `dur` is no measurement: all ranges get an equal share of the session."""
        given = ((key, _number(value)) for key, value in _mapping(event.get("args")).items())
        metrics = {storable(key[:200]): it for key, it in given if it is not None and "__" in key}
        if name := _text(event.get("name")):
            operation = Operation(name, str(_integer(event.get("pid")) or 0))
            duration = metrics.get(ncu.DURATION)
            self._profile.count(operation, duration, *ncu.split_figures(metrics))
        return bool(name)

    def _drop_mistimed(self) -> None:
        """Either time of such a launch may be the wrong one, so it cannot be cut to fit."""
        old = self._profile.launches
        wrong = _overruns(old, self._correlations)
        wrong.update(np.flatnonzero(self._calls() - np.asarray(old.starts) > _DRIFT_NS).tolist())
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

    def _calls(self) -> Integers:
        return np.array([self._called_at.get(it, UNKNOWN) for it in self._correlations])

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
        firsts = np.flatnonzero((np.diff(calls) != 0) | (calls[1:] == UNKNOWN)) + 1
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

    def read(self, event: _Event) -> bool:
        if event.get("cat") != "gpu_op" or event.get("ph") != "X":
            return True
        # Each device is a process, with an id that counts down from the largest there is.
        device = self._devices.setdefault(_integer(event.get("pid")), str(len(self._devices)))
        operation, size = intel.parse_operation(_TILE.sub("", _text(event.get("name")), 1), device)
        operation = operation._replace(stream=_integer(event.get("tid")))
        start, end = _times(event)
        return bool(operation.name) and self.profile.launch(operation, start, end, size)


class _RocprofTrace:
    def __init__(self) -> None:
        self.profile = Profile("rocprof")
        self._processes: dict[int | None, str] = {}

    def read(self, event: _Event) -> bool:
        """No category marks work: it is whatever runs in a process named as a GPU, or `COPY`."""
        if event.get("ph") == "M":
            name = _text(_mapping(event.get("args")).get("name"))
            if event.get("name") == "process_name" and _ON_DEVICE.fullmatch(name):
                self._processes[_integer(event.get("pid"))] = name.replace(" ", "")
        elif self._processes and (process := self._processes.get(_integer(event.get("pid")))):
            args = _mapping(event.get("args"))
            if "BeginNs" in args:
                name = kernel_name(_text(args.get("KernelName")) or _text(event.get("name")))
                operation = Operation(name, process, work_of(name))
                if process == _COPIES:
                    gpu = f"GPU{_integer(args.get('dev-id'))}"
                    known = gpu in self._processes.values()
                    operation = Operation(name, gpu if known else "", Work.COPY)
                start, end = _integer(args["BeginNs"]), _integer(args.get("EndNs"))
                return bool(name) and self.profile.launch(operation, start, end)
        return True

"""The JSON traces of the PyTorch profiler (Kineto), unitrace and the first rocprof.

They are in Chrome's format, and are read an event at a time. An event's fields may hold anything.
"""

import json
import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.formats import TRACE_EVENTS
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers import intel, ncu
from gputui.importers.profilers.profile import UNKNOWN, Marker, Profile
from gputui.importers.profilers.rocprof import kernel_name, work_of
from gputui.importers.profilers.tables import Source, as_shape, bounded
from gputui.importers.text import excerpt
from gputui.model.kernels import LATEST_NS, Launches, Operation, Shape, Work
from gputui.text import count, storable

_Event = dict[str, Any]

_BETWEEN = re.compile(r"[\s,:]*")
_NEXT_EVENT = re.compile(r'\{\s*"(ph|name)"\s*:\s*"[^"]*"\s*,')
# Fractions stay text, since a float cannot hold nanoseconds since 1970.
_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str, strict=False)
_AHEAD = 1 << 16
_QUOTED = 200

_TORCH = "PyTorch profiler"
_WORK = dict.fromkeys(("kernel", "Kernel"), Work.KERNEL)
_WORK |= dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), Work.COPY)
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


def _number(value: Any) -> Decimal | None:
    """The decoder leaves fractions as text."""
    with suppress(ArithmeticError):
        if type(value) in (int, str) and abs(found := Decimal(value)) < 10**30:
            return found
    return None


def _dimensions(value: Any) -> Shape | None:
    return as_shape(*map(_integer, value)) if type(value) is list and len(value) == 3 else None


def _times(event: _Event) -> tuple[int | None, int | None]:
    """Start and end, in nanoseconds."""
    start, duration = _scaled(event.get("ts"), 3), _scaled(event.get("dur"), 3)
    return (None, None) if start is None or duration is None else (start, start + duration)


def _scaled(number: Any, zeros: int) -> int | None:
    """Times that power of ten, without the rounding of a float."""
    if type(number) is int:
        return int(number * 10**zeros)
    found = _number(number)
    return None if found is None else int(found.scaleb(zeros).to_integral_value(ROUND_HALF_UP))


class _EventStream:
    """Traces reach gigabytes, and one from a killed job lacks its closing brackets."""

    def __init__(self, source: Source) -> None:
        self._source, self._texts = source, source.texts()
        self._text, self._at, self._counted_to, source.line = "", 0, 0, 1
        self._around = ""
        """The text before and after the events."""

    def events(self) -> Iterator[_Event]:
        while not (found := TRACE_EVENTS.search(self._text)) and self._read_on():
            pass
        self._at = found.end() if found else len(self._text)
        self._around = self._text[: self._at]
        yield from self._listed()
        rest = self._text[self._at :]
        for text in self._texts:
            rest = (rest + text)[-limits.MAX_PROFILE_LINE_LENGTH :]
        self._around += rest
        self._source.is_cut |= "}" not in rest

    def about(self, name: str) -> Any:
        """Each is decoded alone, since on Windows PyTorch leaves a path's backslashes bare."""
        with suppress(ValueError, RecursionError):
            if found := re.search(rf'"{name}"\s*:\s*', self._around):
                return _DECODER.raw_decode(self._around, found.end())[0]
        return None

    def skip(self, text: str) -> None:
        self._count_lines()
        self._source.skip(text)

    def _listed(self) -> Iterator[_Event]:
        while True:
            self._at = _BETWEEN.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at < _AHEAD and self._read_on():
                continue
            if self._text.startswith("]", self._at):
                return
            try:
                event, self._at = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                may_go_on = isinstance(error, json.JSONDecodeError) and (
                    error.msg.startswith("Unterminated") or len(self._text) < error.pos + 16
                )
                if not ((may_go_on and self._read_on()) or self._pass_event()):
                    return
            else:
                yield _mapping(event)

    def _pass_event(self) -> bool:
        """Whether another follows. PyTorch has written names with their quotes unescaped."""
        self._count_lines()
        line, opening = self._source.line, self._text[self._at : self._at + _QUOTED]
        while (found := _NEXT_EVENT.search(self._text, self._at + 1)) is None:
            self._at = max(self._at, len(self._text) - _QUOTED)
            if not self._read_on():
                self._at = len(self._text)
                return False
        self._source.skip(opening, line)
        self._at = found.start()
        return True

    def _read_on(self) -> bool:
        if (text := next(self._texts, None)) is None:
            return False
        held = self._text[self._at :]
        check_profile_limit(len(held), limits.MAX_PROFILE_LINE_LENGTH, "characters in an event")
        self._count_lines()
        self._text, self._at, self._counted_to = held + text, 0, 0
        return True

    def _count_lines(self) -> None:
        self._source.line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at


def read_trace(source: Source) -> Profile:
    stream, processes = _EventStream(source), dict[int | None, str]()
    profile = Profile(
        _TORCH,
        "it is a trace with no work on a GPU; in PyTorch, add ProfilerActivity.CUDA to the"
        " profiler's activities",
    )
    for event in stream.events():
        if event.get("ph") == "M" and event.get("name") == "process_name":
            if _ON_DEVICE.fullmatch(name := _text(_mapping(event.get("args")).get("name"))):
                processes[_integer(event.get("pid"))] = name.replace(" ", "")
        elif event.get("ph") == "X" and not _read_span(profile, event, processes):
            stream.skip(str(event.get("name")))
    if profile.tool == _TORCH:
        _finish_torch(profile, stream.about)
    return profile


def _read_span(profile: Profile, event: _Event, processes: dict[int | None, str]) -> bool:
    """False if it is of use, and cannot be read. What marks a GPU's work shows who wrote it."""
    category, name, args = _text(event.get("cat")), _text(event.get("name")), event.get("args")
    args = _mapping(args)
    if category in _WORK:
        device, stream = _integer(args.get("device", event.get("pid"))), args.get("stream")
        grid, block = _dimensions(args.get("grid")), _dimensions(args.get("block"))
        work = Operation(
            name, str(device or 0), _WORK[category], _integer(stream), None, grid, block
        )
        size, call = _integer(args.get("bytes")), _integer(args.get("correlation"))
        return profile.launch(work, *_times(event), size, call)
    if category == "user_annotation":
        return profile.mark(name, *_times(event))
    if category in _CALLS:
        call, start = _integer(args.get("correlation")), _times(event)[0]
        if call and start is not None and 0 <= start < LATEST_NS:
            profile.called_at[call] = start
            check_profile_limit(len(profile.called_at), 2 * limits.MAX_LAUNCHES, "calls")
    elif category == "cuda_profiler_range" and name:
        # Its `dur` is no measurement: all ranges get an equal share of the session.
        given = ((storable(key[:200]), _number(it)) for key, it in args.items() if "__" in key)
        metrics = {key: float(it) for key, it in given if it is not None}
        operation = Operation(name, str(_integer(event.get("pid")) or 0))
        profile.count(operation, metrics.get(ncu.DURATION), *ncu.split_figures(metrics))
    elif category == "gpu_op":
        profile.tool, profile.dated = "unitrace", True
        # Each device is a process, with an id that counts down from the largest there is.
        gpu = processes.setdefault(_integer(event.get("pid")), str(len(processes)))
        operation, size = intel.parse_operation(_TILE.sub("", name, 1), gpu)
        operation = operation._replace(stream=_integer(event.get("tid")))
        return profile.launch(operation, *_times(event), size)
    elif "BeginNs" in args and (process := processes.get(_integer(event.get("pid")))):
        profile.tool, name = "rocprof", kernel_name(_text(args.get("KernelName")) or name)
        operation = Operation(name, process, work_of(name))
        if process == _COPIES:
            gpu = f"GPU{_integer(args.get('dev-id'))}"
            operation = Operation(name, gpu if gpu in processes.values() else "", Work.COPY)
        return profile.launch(operation, _integer(args["BeginNs"]), _integer(args.get("EndNs")))
    return True


def _finish_torch(profile: Profile, about: Callable[[str], Any]) -> None:
    properties = about("deviceProperties")
    for device in map(_mapping, properties if type(properties) is list else ()):
        index = _integer(device.get("id"))
        profile.describe(str(index), _text(device.get("name")), index)
    for operation in profile.operations():
        profile.describe(operation.gpu, index=_integer(operation.gpu))
    profile.rank = _integer(_mapping(about("distributedInfo")).get("rank")) or 0
    profile.host = _text(about("host_name")) or None
    if profile.launches:
        _drop_mistimed(profile)
        profile.move_markers()
        _date(profile, _integer(about("baseTimeNanoseconds")) or 0)
    else:
        profile.markers.clear()
        profile.warnings += [
            "CUPTI's range profiling gives counters, but no timeline; for one, profile again"
            " without profiler_metrics"
        ] * bool(profile.counters)


def _date(profile: Profile, base: int) -> None:
    launches = profile.launches
    if min(launches.starts) < _YEAR_2001_NS:
        if base + max(launches.ends) >= LATEST_NS:
            raise GputuiError("its times lie a century ahead; its base time is damaged")
        for column in (launches.starts, launches.ends):
            np.frombuffer(column, np.int64)[:] += base
        profile.markers = [
            Marker(name, base + a, base + b, None) for name, a, b, _ in profile.markers
        ]
    profile.dated = min(launches.starts) >= _YEAR_2001_NS


def _drop_mistimed(profile: Profile) -> None:
    """Either time of such a launch may be the wrong one, so it cannot be cut to fit."""
    old, calls = profile.launches, profile.calls
    wrong = _overruns(old, calls)
    wrong.update(np.flatnonzero(profile.call_times() - np.asarray(old.starts) > _DRIFT_NS).tolist())
    if len(wrong) in (0, len(old)):  # If all seem wrong, it is the host's clock that is.
        return
    first = excerpt(old.operations[old.which[min(wrong)]].name)
    profile.warnings.append(
        f"{count(len(wrong), 'event')} left out, for outlasting later launches in the same"
        f" stream or starting before being launched (first {first})"
    )
    profile.launches, profile.calls = Launches(), array("q")
    columns = zip(old.which, old.starts, old.ends, old.sizes, calls, strict=True)
    for row, (which, *numbers) in enumerate(columns):
        if row not in wrong:
            profile.launch(old.operations[which], *numbers)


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

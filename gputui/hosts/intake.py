"""Reads another host's frames into records: on our clock, and within bounds."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any, NamedTuple, Protocol, cast

from gputui.control.protocol import Options
from gputui.errors import GputuiError
from gputui.gpd.frames import fields as get
from gputui.gpd.frames.descriptions import decode_layout
from gputui.gpd.frames.jobs import decode_job_page
from gputui.gpd.frames.processes import decode_page
from gputui.gpd.frames.sample_arrays import PackedBlock, SamplesBody
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.frames.stacks import decode_stack_page
from gputui.gpd.framing import Frame, Kind, Malformed, OverLimit, Scanner, inflate, unpack
from gputui.gpd.records import BY_FRAME, KINDS, Record, rewritten
from gputui.model import stacks
from gputui.model.allocations import Allocations
from gputui.model.annotations import Event
from gputui.model.blocks import all_columns
from gputui.model.catalogue import LOGGED
from gputui.model.exits import Exit
from gputui.model.health import COUNTERS
from gputui.model.jobs import Job, JobSnapshot
from gputui.model.logged import logged_metric
from gputui.model.plausibility import Checker
from gputui.model.processes import Process, Snapshot, Workload
from gputui.model.samples import Layout, Points, Readings, Sample
from gputui.model.system import HOST, ClockOffset, Gpu, System
from gputui.sampling.clock import Clock
from gputui.sampling.logged import BURST_POINTS, MAX_NAMES
from gputui.sources.secrets import masked_text
from gputui.text import plain


class Round(NamedTuple):
    time: float
    readings: Readings


Report = System | Round | Snapshot | JobSnapshot | Allocations | Points | Event | stacks.StackRecord


class Stream(Protocol):
    def feed(self, data: bytes) -> Iterator[Report]:
        """No data means that the stream has been quiet for a moment."""


_MAX_CONTENT_BYTES = 512 << 10
_MAX_JOBS_BYTES = 2 << 20
_MAX_ROWS = 8
"""A live stream has one in each frame."""
_WANTED = Kind.LAYOUT, *(kind.frame for kind in KINDS if kind.is_relayed)


class GpdStream:
    def __init__(self) -> None:
        self._scanner = Scanner()
        self._layout: tuple[int, Layout] | None = None
        self._jobs = JobSnapshot(0.0, ())

    def feed(self, data: bytes) -> Iterator[Report]:
        for found in self._scanner.feed(data):
            if isinstance(found, Frame) and found.kind in _WANTED:
                content = found.payload
                if len(content) > _MAX_CONTENT_BYTES:
                    raise OverLimit(f"a frame is past the limit of {_MAX_CONTENT_BYTES >> 10} KiB")
                with suppress(Malformed):
                    content = inflate(content, _MAX_CONTENT_BYTES) if found.flags else content
                    yield from self._read(found.kind, unpack(content))

    def _read(self, kind: int, fields: dict[str, Any]) -> Iterator[Report]:
        if kind == Kind.LAYOUT:
            self._layout = decode_layout(fields)
        elif kind == Kind.SAMPLES:
            yield from self._rounds(SamplesHead.decode(fields), SamplesBody.decode(fields))
        elif kind == Kind.PROCESSES:
            inflate(get.required(fields, "body", bytes), _MAX_CONTENT_BYTES)
            yield from decode_page(fields, lambda: None).load()[-1:]
        elif kind == Kind.JOBS:
            page = decode_job_page(fields, lambda: None, _MAX_JOBS_BYTES)
            if page.follows in (None, self._jobs.time):
                before = () if page.follows is None else self._jobs.activities
                if snapshots := page.load(before):
                    self._jobs = snapshots[-1]
                    yield self._jobs
        elif kind == Kind.STACKS:
            yield from decode_stack_page(fields, lambda: None, _MAX_CONTENT_BYTES).load()
        elif decode := BY_FRAME[kind].decode:
            yield from cast("Iterable[Report]", decode(fields))

    def _rounds(self, head: SamplesHead, body: SamplesBody) -> Iterator[Round]:
        if self._layout and self._layout[0] == head.layout and head.rows <= _MAX_ROWS:
            block = PackedBlock(head, body, self._layout[1], lambda: None)
            rows = all_columns(block).T.tolist()
            for moment, values in zip(block.times.tolist(), rows, strict=True):
                yield Round(moment, block.layout.readings(values))


MAX_GPUS = 128
_MAX_LAYOUTS = 32
_MAX_USAGES = 1024
_MAX_ENTRIES = 40
_LONGEST_TEXT = 200
_LONGEST_COMMAND = 1000
_SHORTEST_STEP_S = 0.02
_OLDEST_S = 600.0
_STACKS_PER_MINUTE = 30_000
_NOTES_PER_MINUTE = 120
"""Of serious events, of other events, and of descriptions: a flood of one spares the others."""


class Intake:
    """Outlives connections, so that connecting again lifts no bound."""

    def __init__(self, name: str, options: Options, clock: Clock) -> None:
        self.options, self._clock = options, clock
        self.system = System(name, remote=True)
        self.snapshot: Snapshot | None = None
        self.sample: Sample | None = None
        self._layout: Layout | None = None
        self._layouts: set[Layout] = set()
        self._keys: set[str] = set()
        self._next_snapshot: Snapshot | None = None
        self._next_jobs: JobSnapshot | None = None
        self._next_allocations: Allocations | None = None
        self._checker = Checker()
        self._may_note, self._may_alarm, self._may_describe = (_allowance() for _ in range(3))
        self._may_count = _allowance(MAX_GPUS * len(COUNTERS))
        self._may_stack = _allowance(_STACKS_PER_MINUTE)
        self._may_log = _allowance(2 * BURST_POINTS)
        self._logged_at: dict[str, float] = {}

    def records(self, report: Report, offset: ClockOffset, program: str) -> Iterator[Record]:
        if isinstance(report, System):
            self._describe(report, offset, program)
            yield self.system
            return
        if isinstance(report, Points):
            take = self._logged if report.metric.group == LOGGED else self._counted
            yield from take(report, offset)
            return
        moment = self._moment(report.time, offset)
        if isinstance(report, Round):
            yield from self._sampled(report, moment, offset)
        elif isinstance(report, stacks.StackRecord):
            if self._may_stack():
                yield rewritten(report._replace(time=moment), _BOUNDS)
        elif isinstance(report, Snapshot):
            self._next_snapshot = report
        elif isinstance(report, JobSnapshot):
            self._next_jobs = report
        elif isinstance(report, Allocations):
            self._next_allocations = report
        elif self.options.gpus is not None and report.gpu and report.gpu not in self._keys:
            return  # Of a GPU that was not chosen.
        elif self._may_alarm() if report.is_serious else self._may_note():
            gpu = report.gpu if report.gpu in self._keys else None
            yield rewritten(replace(report, time=moment, gpu=gpu), _BOUNDS)

    def _moment(self, remote: float, offset: ClockOffset) -> float:
        now = self._clock.now()
        return round(min(now, max(now - _OLDEST_S, remote - offset.seconds)), 3)

    def _counted(self, points: Points, offset: ClockOffset) -> Iterator[Points]:
        """Of a health counter, only the latest value is taken."""
        metric = COUNTERS.get(points.metric.id)
        if metric and points.times and points.device in self._keys and self._may_count():
            moment = self._moment(points.times[-1], offset)
            yield Points(metric, points.device, [moment], points.values[-1:])

    def _logged(self, points: Points, offset: ClockOffset) -> Iterator[Points]:
        metric, times = logged_metric(points.metric.id), []
        if metric.id in self._logged_at or len(self._logged_at) < MAX_NAMES:
            for remote in takewhile(lambda _: self._may_log(), points.times):
                # Of two points for one moment, only the later would count.
                earliest = self._logged_at.get(metric.id, 0) + 2e-6
                times.append(max(earliest, self._moment(remote, offset)))
                self._logged_at[metric.id] = times[-1]
            yield Points(metric, HOST, times, points.values[: len(times)])

    def _sampled(self, report: Round, moment: float, offset: ClockOffset) -> Iterator[Record]:
        if not self._layout or (self.sample and moment < self.sample.time + _SHORTEST_STEP_S):
            return
        if offset != self.system.clock:
            self.system = replace(self.system, clock=offset)
            yield self.system
        if self._next_snapshot:
            shown = {gpu.key for gpu in self.system.gpus}
            usages = (usage for usage in self._next_snapshot.usages if usage.gpu in shown)
            self.snapshot = snapshot = rewritten(
                Snapshot(moment, tuple(islice(usages, _MAX_USAGES))), _BOUNDS
            )
            self._next_snapshot = None
            yield snapshot
        if jobs := self._next_jobs:
            self._next_jobs = None
            yield rewritten(jobs._replace(time=moment), _BOUNDS)
        if allocations := self._next_allocations:
            self._next_allocations = None
            yield rewritten(allocations._replace(time=moment), _BOUNDS)
        interval = self.options.interval
        readings, events = self._checker.checked(report.readings, moment, interval)
        yield from events
        self.sample = Sample(moment, interval, self._layout, self._layout.arrange(readings))
        yield self.sample

    def _describe(self, remote: System, offset: ClockOffset, program: str) -> None:
        wanted, remote = self.options.gpus, _BOUNDS.system(remote)
        gpus = tuple(
            it for it in remote.gpus if (wanted is None or it.index in wanted) and it.key != HOST
        )
        keys, layout = self._keys | {gpu.key for gpu in gpus}, Layout.for_gpus(gpus)
        if len(keys) > MAX_GPUS:
            raise GputuiError(f"it is past the limit of {MAX_GPUS} GPUs")
        if len(layouts := self._layouts | {layout}) > _MAX_LAYOUTS or not self._may_describe():
            raise GputuiError("its GPUs keep changing")
        self._keys, self._layouts, self._layout = keys, layouts, layout
        self._checker.describe(gpus)
        own_name = remote.host_name or None
        named = {"Calls itself": own_name} if own_name else {}
        self.system = replace(
            self.system,
            gpus=gpus,
            details={**named, **remote.details, "Read by": f"{program} through SSH"},
            gpu_problem=remote.gpu_problem,
            driver_broken=remote.driver_broken,
            clock=offset,
            cpu_threads=remote.cpu_threads,
            own_name=own_name,
        )


def _allowance(most: int = _NOTES_PER_MINUTE) -> Callable[[], bool]:
    minute, used = 0.0, 0

    def has_room() -> bool:
        nonlocal minute, used
        now = time.monotonic() // 60
        minute, used = now, used + 1 if now == minute else 1
        return used <= most

    return has_room


def _text(text: str, longest: int = _LONGEST_TEXT) -> str:
    return plain(text[:longest])


def _command(text: str) -> str:
    return _masked(text[:_LONGEST_COMMAND])


@lru_cache(maxsize=4096)
def _masked(text: str) -> str:
    return masked_text(plain(text))


@lru_cache(maxsize=4096)
def _frame(it: stacks.Frame) -> stacks.Frame:
    file, source = _text(it.file, _LONGEST_COMMAND), it.source and _text(it.source)
    return it._replace(file=file, function=_text(it.function), source=source)


def _texts(texts: Mapping[str, str]) -> dict[str, str]:
    return {_text(name): _text(text) for name, text in islice(texts.items(), _MAX_ENTRIES)}


def _gpu(gpu: Gpu) -> Gpu:
    return replace(
        gpu,
        key=_text(gpu.key),
        name=_text(gpu.name),
        uuid=gpu.uuid and _text(gpu.uuid),
        bus_id=gpu.bus_id and _text(gpu.bus_id),
        limits={_text(name): value for name, value in islice(gpu.limits.items(), _MAX_ENTRIES)},
        details=_texts(gpu.details),
        missing=_texts(gpu.missing),
        vendor=gpu.vendor and _text(gpu.vendor),
        driver=gpu.driver and _text(gpu.driver),
        cuda_version=gpu.cuda_version and _text(gpu.cuda_version),
        pci_id=gpu.pci_id and _text(gpu.pci_id),
        licence_warning=gpu.licence_warning and _text(gpu.licence_warning),
        estimates=_texts(gpu.estimates),
    )


class _Bounds:
    """Cuts all that another host has sent to a size, and to plain text."""

    def text(self, text: str) -> str:
        return _text(text, _LONGEST_COMMAND)

    def name(self, name: str) -> str:
        return _text(name)

    def device(self, key: str) -> str:
        return _text(key)

    def process(self, process: Process) -> Process:
        return replace(
            process,
            user=process.user and _text(process.user),
            command=process.command and _command(process.command),
            group=process.group and Workload(*map(_text, process.group)),
            warning=process.warning and _text(process.warning),
            own=False,
        )

    def job(self, job: Job) -> Job:
        return replace(
            job,
            id=_text(job.id),
            user=job.user and _text(job.user),
            name=job.name and _text(job.name),
            command=job.command and _command(job.command),
            workload=job.workload and Workload(*map(_text, job.workload)),
            folder=job.folder and _command(job.folder),
            own=False,
        )

    def exit(self, exit_: Exit) -> Exit:
        return replace(
            exit_,
            name=exit_.name and _text(exit_.name),
            signal_name=exit_.signal_name and _text(exit_.signal_name),
            exception=exit_.exception and exit_.exception.rewritten(self.text),
            job=exit_.job and _text(exit_.job),
            user=exit_.user and _text(exit_.user),
            oom_killer=exit_.oom_killer and _text(exit_.oom_killer),
            own=False,
        )

    def frames(self, frames: tuple[stacks.Frame, ...]) -> tuple[stacks.Frame, ...]:
        return tuple(map(_frame, frames))

    def system(self, system: System) -> System:
        return replace(
            system,
            host_name=system.host_name and _text(system.host_name),
            gpus=tuple(map(_gpu, system.gpus)),
            details=_texts(system.details),
            gpu_problem=system.gpu_problem and _text(system.gpu_problem),
        )


_BOUNDS = _Bounds()

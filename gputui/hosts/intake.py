"""Makes records of what a host reports: on our clock, and within bounds."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from gputui.control.protocol import Options
from gputui.errors import GputuiError
from gputui.gpd.records import rewritten
from gputui.hosts.reports import Report, Round
from gputui.model.plausibility import Checker
from gputui.model.processes import Process, Snapshot, Workload
from gputui.model.records import Record
from gputui.model.samples import Layout, Sample
from gputui.model.system import HOST, ClockOffset, Gpu, System
from gputui.sampling.clock import Clock
from gputui.sources.secrets import masked_text
from gputui.text import plain

MAX_GPUS = 128
_MAX_LAYOUTS = 32
_MAX_USAGES = 1024
_MAX_ENTRIES = 40
_LONGEST_TEXT = 200
_LONGEST_COMMAND = 1000
_SHORTEST_STEP_S = 0.02
_OLDEST_S = 600.0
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
        self._checker = Checker()
        self._may_note, self._may_alarm, self._may_describe = (_allowance() for _ in range(3))

    def records(self, report: Report, offset: ClockOffset, program: str) -> Iterator[Record]:
        if isinstance(report, System):
            self._describe(report, offset, program)
            yield self.system
            return
        now = self._clock.now()
        moment = round(min(now, max(now - _OLDEST_S, report.time - offset.seconds)), 3)
        if isinstance(report, Round):
            yield from self._sampled(report, moment, offset)
        elif isinstance(report, Snapshot):
            self._next_snapshot = report
        elif self._may_alarm() if report.is_serious else self._may_note():
            gpu = report.gpu if report.gpu in self._keys else None
            yield rewritten(replace(report, time=moment, gpu=gpu), _BOUNDS)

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
        interval = self.options.interval
        readings, events = self._checker.checked(report.readings, moment, interval)
        yield from events
        self.sample = Sample(moment, interval, self._layout, self._layout.arrange(readings))
        yield self.sample

    def _describe(self, far: System, offset: ClockOffset, program: str) -> None:
        wanted, far = self.options.gpus, _BOUNDS.system(far)
        gpus = tuple(
            it for it in far.gpus if (wanted is None or it.index in wanted) and it.key != HOST
        )
        keys, layout = self._keys | {gpu.key for gpu in gpus}, Layout.for_gpus(gpus)
        if len(keys) > MAX_GPUS:
            raise GputuiError(f"it is past the limit of {MAX_GPUS} GPUs")
        if len(layouts := self._layouts | {layout}) > _MAX_LAYOUTS or not self._may_describe():
            raise GputuiError("its GPUs keep changing")
        self._keys, self._layouts, self._layout = keys, layouts, layout
        self._checker.describe(gpus)
        own_name = far.host_name or None
        named = {"Calls itself": own_name} if own_name else {}
        self.system = replace(
            self.system,
            gpus=gpus,
            details={**named, **far.details, "Read by": f"{program} through SSH"},
            gpu_problem=far.gpu_problem,
            driver_broken=far.driver_broken,
            clock=offset,
            cpu_threads=far.cpu_threads,
            own_name=own_name,
        )


def _allowance() -> Callable[[], bool]:
    minute, used = 0.0, 0

    def has_room() -> bool:
        nonlocal minute, used
        now = time.monotonic() // 60
        minute, used = now, used + 1 if now == minute else 1
        return used <= _NOTES_PER_MINUTE

    return has_room


def _text(text: str, longest: int = _LONGEST_TEXT) -> str:
    return plain(text[:longest])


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
            command=process.command and masked_text(self.text(process.command)),
            group=process.group and Workload(*map(_text, process.group)),
            warning=process.warning and _text(process.warning),
            own=False,
        )

    def system(self, system: System) -> System:
        return replace(
            system,
            host_name=system.host_name and _text(system.host_name),
            gpus=tuple(map(_gpu, system.gpus)),
            details=_texts(system.details),
            gpu_problem=system.gpu_problem and _text(system.gpu_problem),
        )


_BOUNDS = _Bounds()

"""Turns another host's reports into records: on our clock, and within bounds."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

from gputui.control.protocol import Options
from gputui.errors import GputuiError
from gputui.gpd.records import Record, rewritten
from gputui.hosts.bounds import BOUNDS
from gputui.hosts.streams import Report, Round
from gputui.model import stacks
from gputui.model.allocations import Allocations
from gputui.model.catalogue import LOGGED
from gputui.model.health import COUNTERS
from gputui.model.jobs import JobSnapshot
from gputui.model.logged import logged_metric
from gputui.model.plausibility import Checker
from gputui.model.processes import Snapshot
from gputui.model.samples import Layout, Points, Sample
from gputui.model.system import HOST, ClockOffset, System
from gputui.sampling.clock import Clock
from gputui.sampling.logged import BURST_POINTS, MAX_NAMES

MAX_GPUS = 128
_MAX_LAYOUTS = 32
_MAX_USAGES = 1024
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
                yield rewritten(report._replace(time=moment), BOUNDS)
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
            yield rewritten(replace(report, time=moment, gpu=gpu), BOUNDS)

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
                Snapshot(moment, tuple(islice(usages, _MAX_USAGES))), BOUNDS
            )
            self._next_snapshot = None
            yield snapshot
        if jobs := self._next_jobs:
            self._next_jobs = None
            yield rewritten(jobs._replace(time=moment), BOUNDS)
        if allocations := self._next_allocations:
            self._next_allocations = None
            yield rewritten(allocations._replace(time=moment), BOUNDS)
        interval = self.options.interval
        readings, events = self._checker.checked(report.readings, moment, interval)
        yield from events
        self.sample = Sample(moment, interval, self._layout, self._layout.arrange(readings))
        yield self.sample

    def _describe(self, remote: System, offset: ClockOffset, program: str) -> None:
        wanted, remote = self.options.gpus, BOUNDS.system(remote)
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

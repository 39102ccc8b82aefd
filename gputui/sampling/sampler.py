"""Takes one sample of everything, and reports what has changed since the last."""

import asyncio
import os
import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from gputui import debug
from gputui.control.protocol import Plan
from gputui.control.requests import TakeStacks
from gputui.gpd.records import Hosted, Item, Tick, unwrapped
from gputui.model.annotations import Event
from gputui.model.catalogue import BUILT_IN, NOT_CHOSEN, PROCESSES
from gputui.model.exits import Exit
from gputui.model.jobs import REPEAT_EVERY_S, Activity, JobSnapshot
from gputui.model.plausibility import Checker
from gputui.model.processes import GRAPHICS, Snapshot, Usage
from gputui.model.samples import Layout, Readings, Sample
from gputui.model.system import HOST, LEFT_OUT, STATE_TEXT, Gpu, State, System
from gputui.recording.retention import InForce
from gputui.sampling.averaging import LoadAverager
from gputui.sampling.clock import STEP_S, Clock
from gputui.sampling.exits import ExitWatcher
from gputui.sampling.opening import Opening
from gputui.sampling.poller import Poller
from gputui.sources.jobs import JobTracker
from gputui.sources.machine import describe_machine, numbering_details
from gputui.sources.protocol import Discovery
from gputui.sources.slurm.commands import is_set_up as slurm_is_set_up
from gputui.units import format_duration

if TYPE_CHECKING:
    from gputui.sampling.allocations import AllocationWatcher
    from gputui.sampling.stacks import StackWatcher

SLOW_EVERY_S = 0.95
JOBS_EVERY_S = 1.95
_JOBS_TIMEOUT_S = 0.1
"""A later answer counts for the next tick."""
_TIMEOUT_SHARE = 0.8
"""The share of an interval that a tick waits for the driver."""
_MAX_TIMEOUT_S = 2.0
START_TIMEOUT_S = 8.0
_CHECK_POLLING_S = 1.5


class BaseSampler(ABC):
    """What the service drives: the sampler of this machine, or that of other hosts."""

    def __init__(self, clock: Clock, emit: Callable[[Item], None]) -> None:
        self._clock, self._deliver, self._in_force = clock, emit, InForce()
        self.first_read_at: float | None = None
        """When the readings were taken that the first rates count from."""

    @abstractmethod
    async def start(self) -> None:
        """Returns when a recording can begin."""

    @abstractmethod
    async def tick(self, interval: float) -> None: ...

    @abstractmethod
    def check(self, plan: Plan) -> None:
        """Raises if what the plan needs is not there."""

    @abstractmethod
    def take_stacks(self, request: TakeStacks) -> None: ...

    async def trace_in_bursts(self, switch: Callable[[bool], object]) -> None:  # noqa: B027
        """Until it is cancelled. Only this machine's jobs can be traced."""

    def in_force(self) -> list[Hosted]:
        """What a recording that begins now starts with."""
        return self._in_force.at(self._clock.now())

    def cancel_start(self) -> None:  # noqa: B027 (optional)
        """The end has been ordered, so `start` need not wait any longer."""

    @abstractmethod
    async def close(self) -> None:
        """End whatever would run on."""

    def tell(self, event: Event) -> None:
        self._emit(event)

    def tell_exit(self, moment: float, exit_: Exit) -> None:
        if exit_.own:
            self._emit(Event.of_exit(moment, exit_))

    def follow_clock(self) -> None:
        if step := self._clock.follow_wall():
            self._emit(Event(self._clock.now(), "clock", _step_text(step)))

    def go_on_after(self, moment: float) -> None:
        """Keeps samples in order when a file is continued that was written by a faster clock."""
        if (shift := self._clock.not_before(moment + 0.001)) >= STEP_S:
            self._emit(Event(self._clock.now(), "clock", _step_text(-shift)))

    def _emit(self, item: Item) -> None:
        record, host = unwrapped(item)
        if not isinstance(record, Tick):
            self._in_force.put(record, host)
        self._deliver(item)


def _step_text(step: float) -> str:
    if step > 0:
        return f"the machine slept, or its clock was set forward, by {format_duration(step)}"
    return f"the clock was set back by {format_duration(-step)}; times go on by the old clock"


class Sampler(BaseSampler):
    def __init__(self, opening: Opening, clock: Clock, emit: Callable[[Item], None]) -> None:
        super().__init__(clock, emit)
        self._opening, self._options = opening, opening.options
        self._wanted, self._workers = opening.wanted, opening.workers
        self._details: dict[str, str] = {}
        self._discovery = opening.discovery
        self._pollers: list[Poller] = []
        self._averager = LoadAverager([])
        self._next_check: asyncio.TimerHandle | None = None
        self._checker = Checker()
        self._layout = Layout(())
        self._slow_at = -SLOW_EVERY_S
        self._ticks = 0
        self._described: tuple[tuple[Gpu, ...], Discovery, dict[str, str]] | None = None
        self._failures_told: set[tuple[Poller, str]] = set()
        self.system = System()
        self._readings: Readings = {}
        self._usages: tuple[Usage, ...] | None = None
        self._slurm: AllocationWatcher | None = None
        self._tracker = JobTracker()
        self._exits = ExitWatcher(clock.now)
        self._jobs_read: tuple[float, set[int]] = -JOBS_EVERY_S, set()
        """When, and for which PIDs."""
        self._activities: tuple[Activity, ...] = ()
        self._jobs_told: JobSnapshot | None = None

    async def start(self) -> None:
        opening, patience = self._opening, self._options.patience
        opening.listen(partial(self._hear, asyncio.get_running_loop()))
        describing = self._workers.begin([self._describe_machine])
        deadline = opening.began + (patience or START_TIMEOUT_S)
        for round_ in (opening.finding, describing):
            await self._workers.finish(round_, max(0, deadline - time.monotonic()))
        left = max(0, deadline - time.monotonic()) if patience else _MAX_TIMEOUT_S
        await self._workers.finish(opening.polling, left)
        self._take_over_gpus()
        for poller in self._pollers:
            poller.skip_answer()
        self.first_read_at = opening.read_at
        self._describe()
        if not patience:  # A check of health may be Slurm's own prolog.
            await self._follow_slurm()
        if (pids := self._options.stacks) is not None:
            for pid in pids or (None,):
                self._stacks.watch(pid, None)

    async def _follow_slurm(self) -> None:
        if PROCESSES in self._wanted and self.system.gpus and slurm_is_set_up():
            from gputui.sampling.allocations import AllocationWatcher

            self._slurm = AllocationWatcher(self.system.gpus, are_all=self._options.gpus is None)
            # `gputui free` answers only once, and must not offer what Slurm has given away.
            longest = _MAX_TIMEOUT_S if self._options.role else START_TIMEOUT_S
            await self._workers.run([self._slurm.wait_for_first_answer], longest)

    def take_stacks(self, request: TakeStacks) -> None:
        self._stacks.watch(request.pid, request.seconds)

    async def trace_in_bursts(self, switch: Callable[[bool], object]) -> None:
        from gputui.sampling.bursts import loads_a_gpu, trace_in_bursts

        def is_working() -> bool:
            return self._stacks.uses_gpu() and loads_a_gpu(self._usages or (), self._readings)

        await trace_in_bursts(is_working, switch, self._stacks.hurry)

    @cached_property
    def _stacks(self) -> "StackWatcher":
        from gputui.sampling.stacks import StackWatcher  # Most samplers never take one.

        return StackWatcher(
            lambda: ([usage.process for usage in self._usages or ()], self._activities),
            self._clock.now,
            self._emit,
            self._options,
        )

    def check(self, plan: Plan) -> None:
        if plan.needs_driver:
            self.system.require_working_driver()
        if not self.system.driver_broken:
            self.system.require_gpus(plan.needs_gpus)

    def tell(self, event: Event) -> None:
        for poller in self._pollers:
            poller.health.hear(event)
        self._emit(event)

    def tell_exit(self, moment: float, exit_: Exit) -> None:
        if told := self._exits.told(exit_):
            self._emit(Event.of_exit(moment, told))

    async def tick(self, interval: float) -> None:
        self.follow_clock()
        start = time.monotonic()
        now = self._clock.at(start)
        readings: dict[str, dict[str, float]] = {HOST: self._opening.read_host()}
        self._take_over_gpus()
        pollers, averager = self._pollers, self._averager
        jobs = [poller.poll for poller in pollers]
        self._ticks += 1
        # Slow rates need two readings as well, and `gputui status` takes only two samples.
        if start - self._slow_at >= SLOW_EVERY_S or self._ticks == 2:
            self._slow_at = start
            jobs += [
                poller.poll_slow for poller in pollers if not self._workers.waiting_for(poller.poll)
            ]
        due = (poller for poller in pollers if poller.health.is_due(start))
        jobs += [poller.health.poll for poller in due if not self._workers.waiting_for(poller.poll)]
        await self._workers.run(jobs, min(_TIMEOUT_SHARE * interval, _MAX_TIMEOUT_S))
        self._describe()
        collected = [self._collect(poller, averager, start, now) for poller in pollers]
        averager.begin_interval(start, interval)
        if self._next_check is None and interval > _CHECK_POLLING_S:
            self._check_polling()
        merged = {key: values for part in (readings, *collected) for key, values in part.items()}
        kept, events = self._checker.checked(merged, now, interval)
        self._readings = kept
        for event in events:
            self._emit(event)
        listed = pollers if PROCESSES in self._wanted else []
        usages = tuple(usage for poller in listed for usage in poller.usages(start))
        if usages != self._usages:
            self._usages = usages
            self._emit(Snapshot(now, usages))
        if self._slurm and (allocations := self._slurm.news(now, usages)):
            self._emit(allocations)
        if listed:
            await self._follow_jobs(start, now, interval)
        self._emit(Sample(now, interval, self._layout, self._layout.arrange(kept)))

    async def close(self) -> None:
        self._averager.close()
        if self._next_check:
            self._next_check.cancel()

    async def _follow_jobs(self, start: float, now: float, interval: float) -> None:
        pids = {usage.process.pid for usage in self._usages or ()}
        read_at, read_for = self._jobs_read
        is_due = start - read_at >= JOBS_EVERY_S or pids != read_for or self._ticks == 2
        if is_due and (pids or self._activities):
            self._jobs_read = start, pids
            # `gputui status` has only the first two ticks.
            longest = _MAX_TIMEOUT_S / 4 if self._ticks <= 2 else _JOBS_TIMEOUT_S
            await self._workers.run([self._read_jobs], min(longest, interval / 2))
        told, activities = self._jobs_told, self._activities
        if self._workers.waiting_for(self._read_jobs) > START_TIMEOUT_S:
            activities = ()
        is_old = told and activities and now - told.time >= REPEAT_EVERY_S
        if (
            not told
            or is_old
            or (activities is not told.activities and activities != told.activities)
        ):
            self._jobs_told = JobSnapshot(now, activities)
            self._emit(self._jobs_told)
        computing = {it.process.pid for it in self._usages or () if it.kind != GRAPHICS}
        for event in self._exits.follow(activities, computing):
            self._emit(event)

    def _read_jobs(self) -> None:
        try:
            self._activities = self._tracker.read([usage.process for usage in self._usages or ()])
        except Exception:  # One odd process must not end the recording.
            debug.log("reading the jobs failed", traceback=True)
            self._tracker, self._activities = JobTracker(), ()

    def _check_polling(self) -> None:
        """Or a GPU that hangs early in a long interval would leave the others unread."""
        self._averager.keep_polling()
        loop = asyncio.get_running_loop()
        self._next_check = loop.call_later(_CHECK_POLLING_S, self._check_polling)

    def _take_over_gpus(self) -> None:
        """A driver may start long after it was given up."""
        if not self._pollers:
            self._discovery = discovery = self._opening.discovery
            if discovery.sources:
                self._pollers = self._opening.pollers
                self._averager = LoadAverager(discovery.sources)

    def _hear(
        self,
        loop: asyncio.AbstractEventLoop,
        kind: str,
        text: str,
        gpu: str | None,
        code: int | None = None,
    ) -> None:
        """On any thread."""

        def tell() -> None:
            self.follow_clock()
            self.tell(Event(self._clock.now(), kind, text, gpu, code))

        loop.call_soon_threadsafe(tell)

    def _describe_machine(self) -> None:
        """Beside the search for GPUs, since it may have to run other programs."""
        self._details = describe_machine()

    def _describe(self) -> None:
        gpus = tuple(gpu for poller in self._pollers for gpu in poller.source.gpus)
        discovery, machine = self._discovery, self._details
        if (gpus, discovery, machine) == self._described:
            return
        self._described = gpus, discovery, machine
        unchosen = {it: NOT_CHOSEN for it in (*BUILT_IN.gpu, PROCESSES) if it not in self._wanted}
        gpus = tuple(replace(gpu, missing={**gpu.missing, **unchosen}) for gpu in gpus)
        details = machine | numbering_details(gpus)
        if discovery.left_out:
            details[LEFT_OUT] = discovery.left_out
        problem, broken = discovery.problem, discovery.driver_broken
        self.system = System(
            platform.node(), gpus, details, problem, broken, cpu_threads=os.cpu_count()
        )
        self._layout = Layout.for_gpus(gpus, self._wanted)
        self._checker.describe(gpus)
        if self._slurm:
            self._slurm.describe(gpus)
        found = (f"GPU {gpu.tag}: {gpu.name}, lacking {gpu.missing}" for gpu in gpus)
        debug.log(
            "\n".join([f"discovery: {problem or discovery.left_out or 'no problem'}", *found])
        )
        self._emit(self.system)

    def _collect(
        self, poller: Poller, averager: LoadAverager, start: float, now: float
    ) -> Readings:
        before = poller.state
        readings = dict(poller.collect(start, self._workers.waiting_for(poller.poll)))
        key = poller.source.gpus[0].key
        readings[key] = averager.end_interval(poller.source, start, readings.get(key, {}))
        for record in poller.health.news(now, readings[key].get("gpu_util_pct")):
            self._emit(record)
        for kind, text in poller.failures.items():
            if (poller, kind) not in self._failures_told:
                self._failures_told.add((poller, kind))
                self._emit(Event(now, "error", text, key))
        if poller.state is not before:
            woke = before is State.ASLEEP and poller.state is State.OK
            text = "awake" if woke else STATE_TEXT[poller.state]
            self._emit(Event(now, str(poller.state), text, key))
        return readings

"""Takes one sample of everything, and reports what has changed since the last."""

import platform
import time
from collections.abc import Callable

from gputui.model.annotations import Event
from gputui.model.processes import Snapshot
from gputui.model.samples import Layout, Readings, Sample
from gputui.model.system import HOST, STATE_TEXT, System
from gputui.sampling.clock import Clock
from gputui.sampling.crew import Crew
from gputui.sampling.items import Item
from gputui.sampling.messages import Plan
from gputui.sampling.ticker import Ticker
from gputui.sampling.watch import Watch
from gputui.sources.host import HostSource
from gputui.sources.machine import describe_machine, numbering_note
from gputui.sources.protocol import Discovery

_SLOW_EVERY_S = 0.95
_PATIENCE = 0.8
"""The share of an interval that a tick waits for the driver."""
_MAX_PATIENCE_S = 2.0
_START_PATIENCE_S = 8.0
_NO_ANSWER = Discovery(
    problem="the NVIDIA driver does not answer; see whether nvidia-smi works", driver_broken=True
)


class Sampler(Ticker):
    def __init__(
        self, discover: Callable[[], Discovery], clock: Clock, emit: Callable[[Item], None]
    ) -> None:
        super().__init__(clock, emit)
        self._discover = discover
        self._crew = Crew()
        self._host = HostSource()
        self._details = describe_machine()
        self._discovery = _NO_ANSWER
        self._watches: list[Watch] = []
        self._layout = Layout(())
        self._slow_at = -_SLOW_EVERY_S
        self._failures_told: set[tuple[Watch, str]] = set()
        self.system = System()
        self.snapshot: Snapshot | None = None

    async def start(self) -> None:
        """Open the GPUs, and take the readings that the first rates count from."""
        self._host.read()
        await self._crew.run([self._find_gpus], _START_PATIENCE_S)
        await self._crew.run([watch.poll for watch in self._watches], _MAX_PATIENCE_S)
        for watch in self._watches:
            watch.skip_answer()
        self._describe()

    def check(self, plan: Plan) -> None:
        if plan.needs_driver:
            self.system.require_working_driver()
        if not self.system.driver_broken:
            self.system.require_gpus(plan.needs_gpus)

    def in_force(self) -> list[Item]:
        if self.snapshot is None:
            return [self.system]
        return [self.system, self.snapshot._replace(time=self._clock.now())]

    async def tick(self, interval: float) -> None:
        self.follow_clock()
        start = time.monotonic()
        now = self._clock.at(start)
        readings: dict[str, dict[str, float]] = {HOST: self._host.read()}
        watches = self._watches
        jobs = [watch.poll for watch in watches]
        if start - self._slow_at >= _SLOW_EVERY_S:
            self._slow_at = start
            jobs += [watch.poll_slow for watch in watches if not self._crew.waiting_for(watch.poll)]
        await self._crew.run(jobs, min(_PATIENCE * interval, _MAX_PATIENCE_S))
        self._describe()
        collected: list[Readings] = [self._collect(watch, start, now) for watch in watches]
        merged = {key: values for part in (readings, *collected) for key, values in part.items()}
        usages = tuple(usage for watch in watches for usage in watch.usages(start))
        if self.snapshot is None or usages != self.snapshot.usages:
            self.snapshot = Snapshot(now, usages)
            self._emit(self.snapshot)
        self._emit(Sample(now, interval, self._layout, self._layout.arrange(merged)))

    def _find_gpus(self) -> None:
        discovery = self._discover()
        self._watches = [Watch(source) for source in discovery.sources]
        self._discovery = discovery

    def _describe(self) -> None:
        gpus = tuple(gpu for watch in self._watches for gpu in watch.source.gpus)
        problem, broken = self._discovery.problem, self._discovery.driver_broken
        known = self.system
        if known.host_name is None or (gpus, problem) != (known.gpus, known.gpu_problem):
            details = self._details | numbering_note(gpus)
            self.system = System(platform.node(), gpus, details, problem, broken)
            self._layout = Layout.for_gpus(gpus)
            self._emit(self.system)

    def _collect(self, watch: Watch, start: float, now: float) -> Readings:
        before = watch.state
        readings = watch.collect(start, self._crew.waiting_for(watch.poll))
        key = watch.source.gpus[0].key
        for kind, text in watch.failures.items():
            if (watch, kind) not in self._failures_told:
                self._failures_told.add((watch, kind))
                self._emit(Event(now, "error", text, key))
        if watch.state is not before:
            self._emit(Event(now, str(watch.state), STATE_TEXT[watch.state], key))
        return readings

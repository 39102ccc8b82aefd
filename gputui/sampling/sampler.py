"""Takes one sample of everything, and reports what has changed since the last."""

import platform
import time
from collections.abc import Callable

from gputui.gpd.encoder import Record
from gputui.model.annotations import Event
from gputui.model.processes import Snapshot
from gputui.model.samples import Layout, Readings, Sample
from gputui.model.system import HOST, STATE_TEXT, System
from gputui.sampling.clock import STEP_S, Clock
from gputui.sampling.crew import Crew
from gputui.sampling.watch import Watch
from gputui.sources.host import HostSource
from gputui.sources.machine import describe_machine, numbering_note
from gputui.sources.protocol import Discovery
from gputui.units import format_duration

_SLOW_EVERY_S = 0.95
_PATIENCE = 0.8
"""The share of an interval that a tick waits for the driver."""
_MAX_PATIENCE_S = 2.0
_START_PATIENCE_S = 8.0
_NO_ANSWER = Discovery(
    problem="the NVIDIA driver does not answer; see whether nvidia-smi works", driver_broken=True
)


class Sampler:
    def __init__(
        self, discover: Callable[[], Discovery], clock: Clock, emit: Callable[[Record], None]
    ) -> None:
        self._discover, self._clock, self._emit = discover, clock, emit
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

    def follow_clock(self) -> None:
        if step := self._clock.follow_wall():
            self._emit(Event(self._clock.now(), "clock", _step_text(step)))

    def go_on_after(self, moment: float) -> None:
        """Keeps samples in order when a file is continued that was written by a faster clock."""
        if (shift := self._clock.not_before(moment + 0.001)) >= STEP_S:
            self._emit(Event(self._clock.now(), "clock", _step_text(-shift)))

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


def _step_text(step: float) -> str:
    if step > 0:
        return f"the machine slept, or its clock was set forward, by {format_duration(step)}"
    return f"the clock was set back by {format_duration(-step)}; times go on by the old clock"

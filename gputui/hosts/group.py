"""All the hosts that were named, in the place of this machine's sampler, each kept connected."""

import asyncio
import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gputui import debug
from gputui.control.protocol import Link, LinkChanged, Notice, Options, Plan, Warned
from gputui.control.requests import TakeStacks
from gputui.errors import GputuiError
from gputui.gpd.records import Hosted, Item, Record, Tick, kind_of
from gputui.hosts.connection import Connection
from gputui.hosts.intake import Intake
from gputui.hosts.ssh import Refused, SamplerEnded
from gputui.hosts.streams import Report
from gputui.model.annotations import HOST_DOWN, HOST_UP, Event
from gputui.model.samples import Sample
from gputui.model.stacks import FAILED, Inspection, StackRecord
from gputui.model.system import System
from gputui.sampling import process
from gputui.sampling.clock import Clock
from gputui.sampling.launching import USERS_PYTHONPATH
from gputui.sampling.sampler import BaseSampler

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 30.0
_REFUSED_FACTOR = 120
_LONGEST_REFUSED_WAIT_S = 900.0
_STEADY_S = 30.0
"""A connection that lasted this long starts the back-off anew."""
_LATE_S = 5.0
_FIRST_SAMPLE_S = 20.0
_STAGGER_S = 0.03
"""A jump host's sshd drops logins when more than ten are under way."""
_GRACE_S = 3.0
"""How long a recording waits for the rest, once one host answers."""
_FRESH_S = 2 * _GRACE_S


class Host:
    def __init__(
        self,
        name: str,
        options: Options,
        clock: Clock,
        emit: Callable[[Record], None],
        changed: Callable[["Host"], None],
    ) -> None:
        self.name, self._clock, self._emit, self._changed = name, clock, emit, changed
        self.intake = Intake(name, options, clock)
        self.link = Link("connecting")
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._overdue: asyncio.TimerHandle | None = None
        self._has_sampled = False
        """On this connection."""
        self._gputui_failure: str | None = None
        self._stacks: dict[int, tuple[asyncio.Task[None], asyncio.TimerHandle | None]] = {}

    def connect(self, delay: float) -> None:
        self._task = asyncio.create_task(self._keep_connected(delay))

    async def disconnect(self) -> None:
        tasks = [task for task, _ in self._stacks.values()] + ([self._task] if self._task else [])
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def take_stacks(self, pid: int, seconds: float | None) -> None:
        """Through a connection of their own, since a remote sampler takes no orders."""
        task, timer = self._stacks.get(pid, (None, None))
        if timer:
            timer.cancel()
        if task is None or task.done():
            task = asyncio.create_task(self._relay_stacks(pid))
        loop = asyncio.get_running_loop()
        self._stacks[pid] = task, None if seconds is None else loop.call_later(seconds, task.cancel)

    async def _relay_stacks(self, pid: int) -> None:
        def on_report(report: Report) -> None:
            if isinstance(report, StackRecord):
                self._on_report(report)

        problem = "its host has no gputui; install one there"
        if self._connection and self._connection.program == "gputui":
            options = replace(self.intake.options, interval=1.0, gpm=False, stacks=[pid])
            try:
                await Connection(self.name, self._clock, on_report).run(options, try_gputui=True)
            except GputuiError as error:
                problem = f"{self.name} sends no stacks: {error}"
        self._emit(Inspection(self._clock.now(), pid, None, problem=FAILED, explanation=problem))

    async def change_interval(self, interval: float, delay: float) -> None:
        await self.disconnect()
        self.intake.options = replace(self.intake.options, interval=interval)
        self.connect(delay)

    async def _keep_connected(self, delay: float) -> None:
        failures = 0
        while True:
            await asyncio.sleep(delay)
            began = time.monotonic()
            failure = await self._attempt(try_gputui=True)
            if self._has_broken_gputui(failure):
                self._gputui_failure = str(failure)
                second = await self._attempt(try_gputui=False)
                failure = second if self._has_sampled else failure
            self._set(Link("down", str(failure)))
            was_steady = self._has_sampled and time.monotonic() - began > _STEADY_S
            failures = 1 if was_steady else failures + 1
            delay = wait_after(failures, refused=isinstance(failure, Refused))

    def _has_broken_gputui(self, failure: GputuiError) -> bool:
        ran_gputui = self._connection is not None and self._connection.program == "gputui"
        return ran_gputui and isinstance(failure, SamplerEnded) and not self._has_sampled

    async def _attempt(self, *, try_gputui: bool) -> GputuiError:
        self._connection = Connection(self.name, self._clock, self._on_report)
        self._has_sampled = False
        self._expect_sample(_FIRST_SAMPLE_S)
        try:
            await self._connection.run(self.intake.options, try_gputui=try_gputui)
        except GputuiError as error:
            return error
        except Exception as error:  # Whatever one host sends, the others go on.
            debug.log(f"reading {self.name} failed", traceback=True)
            return GputuiError(f"reading it failed with {type(error).__name__}; report this")
        finally:
            self._gputui_failure = None
            if self._overdue:
                self._overdue.cancel()

    def _on_report(self, report: Report) -> None:
        connection = self._connection
        if not (connection and connection.program and connection.remote_clock.offset):
            return
        for record in self.intake.records(
            report, connection.remote_clock.offset, connection.program
        ):
            self._emit(record)
            if isinstance(record, Sample):
                self._sampled(record)

    def _sampled(self, sample: Sample) -> None:
        if self._gputui_failure:
            text = f"nvidia-smi is read instead, since {self._gputui_failure}"
            self._emit(Event(sample.time, "error", text))
        self._has_sampled, self._gputui_failure = True, None
        self._expect_sample(2 * sample.interval + _LATE_S)
        self._set(Link("ok"))

    def _expect_sample(self, timeout: float) -> None:
        """A late host keeps its connection: a second sampler would hang on the same driver."""
        if self._overdue:
            self._overdue.cancel()
        late = Link("down", "it sends no readings; check its load, its driver and the network")
        self._overdue = asyncio.get_running_loop().call_later(timeout, self._set, late)

    def _set(self, link: Link) -> None:
        before, self.link = self.link, link
        if link.problem and before.state != "down":
            self._emit(Event(self._clock.now(), HOST_DOWN, link.problem))
        elif link.state == "ok" and before.state == "down":
            self._emit(Event(self._clock.now(), HOST_UP, "the host answers again"))
        if link != before:
            self._changed(self)


def wait_after(failures: int, *, refused: bool) -> float:
    """With jitter, so that hosts behind one jump host do not all return at once."""
    wait = _FIRST_WAIT_S * 2.0 ** min(failures - 1, 10) * random.uniform(1, 1.25)
    if refused:
        return min(wait * _REFUSED_FACTOR, _LONGEST_REFUSED_WAIT_S)
    return min(wait, _LONGEST_WAIT_S)


class HostGroup(BaseSampler):
    def __init__(
        self,
        options: Options,
        clock: Clock,
        emit: Callable[[Item], None],
        notify: Callable[[Notice], None],
    ) -> None:
        super().__init__(clock, emit)
        self._notify, self._interval = notify, options.interval
        self._hosts = [
            Host(name, options, clock, partial(self._emit_from, number), self._changed)
            for number, name in enumerate(options.hosts)
        ]
        self._has_ticked = False
        self._without_gpus: set[int] = set()
        self._worth_starting, self._all_settled = asyncio.Event(), asyncio.Event()

    async def start(self) -> None:
        for number, host in enumerate(self._hosts):
            self._emit_from(number, host.intake.system)
            self._changed(host)
            host.connect(number * _STAGGER_S)
        await self._worth_starting.wait()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._all_settled.wait(), _GRACE_S)

    async def tick(self, interval: float) -> None:
        self.follow_clock()
        self._has_ticked = True
        self._emit(Tick(self._clock.now(), interval))
        if interval != self._interval:
            self._interval = interval
            hosts = enumerate(self._hosts)
            await asyncio.gather(*(h.change_interval(interval, n * _STAGGER_S) for n, h in hosts))

    def take_stacks(self, request: TakeStacks) -> None:
        if not 0 <= request.host < len(self._hosts):
            raise GputuiError(f"there is no host number {request.host}")
        self._hosts[request.host].take_stacks(request.pid, request.seconds)

    def check(self, plan: Plan) -> None:
        systems = [host.intake.system for host in self._hosts if host.link.state == "ok"]
        if plan.needs_driver and not systems:
            raise GputuiError("no host answers, so nothing is recorded")
        if systems:
            gpus = tuple(gpu for system in systems for gpu in system.gpus)
            System(gpus=gpus).require_gpus(plan.needs_gpus)

    def in_force(self) -> list[Hosted]:
        """With the latest samples, since at a long interval the next may be an hour off."""
        now = self._clock.now()
        items: list[Hosted] = []
        for number, host in enumerate(self._hosts):
            sample = host.intake.sample if host.link.state == "ok" else None
            fresh = sample if sample and now - sample.time < _FRESH_S else None
            held = self._in_force.at(fresh.time if fresh else now, number)
            items += (it for it in held if sample or not kind_of(it.record).is_routine)
            if host.link.problem and self._has_ticked:  # Or its own event is still to come.
                items.append(Hosted(Event(now, HOST_DOWN, host.link.problem), number))
            if fresh:
                items.append(Hosted(fresh, number))
        return items

    def cancel_start(self) -> None:
        self._worth_starting.set()
        self._all_settled.set()

    async def close(self) -> None:
        await asyncio.gather(*(host.disconnect() for host in self._hosts))

    def _emit_from(self, number: int, record: Record) -> None:
        self._emit(Hosted(record, number))
        if isinstance(record, System) and record.gpu_problem and number not in self._without_gpus:
            self._without_gpus.add(number)
            self._notify(Warned(f"{record.host_name}: no GPU found: {record.gpu_problem}"))

    def _changed(self, host: Host) -> None:
        self._notify(LinkChanged(host.name, host.link))
        states = {one.link.state for one in self._hosts}
        if "connecting" not in states:
            self._all_settled.set()
        if "ok" in states or "connecting" not in states:
            self._worth_starting.set()


def main() -> None:
    """The sampler process for other hosts. It takes the same orders and sends the same frames."""
    # A ProxyCommand, such as a cloud's, may be a program for another Python.
    del os.environ["PYTHONPATH"]
    if users := os.environ.pop(USERS_PYTHONPATH, ""):
        os.environ["PYTHONPATH"] = users
    process.main(HostGroup)

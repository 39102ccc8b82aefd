"""All the hosts that were named, in the place of this machine's sampler."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gputui.control.protocol import LinkChanged, Notice, Options, Plan, Warned
from gputui.errors import GputuiError
from gputui.gpd.records import Hosted, Item, Record, Tick, kind_of
from gputui.hosts.host import Host
from gputui.model.annotations import HOST_DOWN, Event
from gputui.model.system import System
from gputui.sampling import process
from gputui.sampling.clock import Clock
from gputui.sampling.launching import USERS_PYTHONPATH
from gputui.sampling.sampler import BaseSampler

_STAGGER_S = 0.03
"""A jump host's sshd drops logins when more than ten are under way."""
_GRACE_S = 3.0
"""How long a recording waits for the rest, once one host answers."""
_FRESH_S = 2 * _GRACE_S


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

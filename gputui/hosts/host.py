"""One host: its state, and connecting to it again and again."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import replace

from gputui import debug
from gputui.control.protocol import Link, Options
from gputui.errors import GputuiError
from gputui.gpd.records import Record
from gputui.hosts.connection import Connection
from gputui.hosts.intake import Intake, Report
from gputui.hosts.ssh import Refused, SamplerEnded
from gputui.model.annotations import HOST_DOWN, HOST_UP, Event
from gputui.model.samples import Sample
from gputui.sampling.clock import Clock

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 30.0
_REFUSED_FACTOR = 120
_LONGEST_REFUSED_WAIT_S = 900.0
_STEADY_S = 30.0
"""A connection that lasted this long starts the back-off anew."""
_LATE_S = 5.0
_FIRST_SAMPLE_S = 20.0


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

    def connect(self, delay: float) -> None:
        self._task = asyncio.create_task(self._keep_connected(delay))

    async def disconnect(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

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

"""Ticks, records, and carries out orders and requests."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from gputui.control.client import RECORDER_VARIABLE
from gputui.control.protocol import Message, Options, Plan, Progress
from gputui.control.server import Channel
from gputui.errors import GputuiError
from gputui.gpd.frames.annotations import decode_label
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.records import Item, Tick, unwrapped
from gputui.recording.labels import OpenLabels, Sender, ended
from gputui.sampling.clock import Clock, Schedule
from gputui.sampling.sampler import Sampler
from gputui.sampling.stream import OutputStream
from gputui.sampling.ticker import Ticker
from gputui.sources.discovery import discover
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery
from gputui.sources.roots import procfs
from gputui.text import count

if TYPE_CHECKING:
    from gputui.recording.task import Take


class Descendants:
    """The program that started this sampler, and all that it has started."""

    def __init__(self, sampler_id: str) -> None:
        self._id = sampler_id
        self._root = os.getppid()
        # In a container that was given the host's /proc, that knows this process by another PID.
        with suppress(OSError, ValueError, psutil.Error):
            self._root = psutil.Process(int((procfs() / "self").readlink().name)).ppid()

    def includes(self, process: psutil.Process) -> bool:
        """By descent or, for one that has detached, by the variable that it inherited."""
        with suppress(psutil.Error):
            if any(found.pid == self._root for found in (process, *process.parents())):
                return True
        with suppress(psutil.Error):
            return self._id in process.environ().get(RECORDER_VARIABLE, "").split(",")
        return False


_CHECK_CHANNEL_S = 30.0
_OLDEST_STAMP_S = 600.0
_UNREAD = "{} ended while labels were waiting to be read; the last of them may be missing"

MakeTicker = Callable[[Options, Clock, Callable[[Item], None], Callable[[Message], None]], Ticker]
"""Takes the options, the clock, where records go, and where notices go."""


class Service:
    def __init__(
        self,
        sampler_id: str,
        options: Options,
        outlet: OutputStream,
        follows: float,
        elsewhere: MakeTicker | None = None,
    ) -> None:
        """`follows` is the time of the last sample of a sampler that this one replaces.

        Without `elsewhere`, this machine is sampled.
        """
        self._options, self._outlet = options, outlet
        self._loop = asyncio.get_running_loop()
        self._clock = Clock()
        self._clock.not_before(follows + 0.001)
        self._sampler = (
            elsewhere(options, self._clock, self._emit, outlet.notify)
            if elsewhere
            else Sampler(self._discover, self._clock, self._emit, options.groups)
        )
        self._labels = OpenLabels(self._gather)
        self._gathered: dict[str, Label | LabelRemoval] = {}
        self._senders: dict[object, Sender] = {}
        self._lineage = Descendants(sampler_id) if options.marks_own else None
        self._schedule = Schedule(options.interval)
        self._channel = Channel(sampler_id, self._answer, self._hung_up)
        self._take: Take | None = None
        self._last_take: Take | None = None
        """Outlives `_take` while its file is being finished."""
        self._early_events: list[Item] = []
        """From while the GPUs were opened, for a recording that was ordered from the start."""
        self._ticking = asyncio.Lock()
        self._orders: asyncio.Queue[Message | None] = asyncio.Queue()
        self._gpus_open, self._first_orders_done = asyncio.Event(), asyncio.Event()

    def order(self, order: Message | None) -> None:
        """None finishes any recording, and ends `run`."""
        self._orders.put_nowait(order)
        if order is None:
            self._sampler.hurry()

    async def run(self, first_orders: list[Message]) -> None:
        ticks = asyncio.create_task(self._tick_for_ever())
        orders = asyncio.create_task(self._obey(first_orders))
        try:
            done, _ = await asyncio.wait((ticks, orders), return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._channel.close()
            await self._sampler.close()

    async def _obey(self, first_orders: list[Message]) -> None:
        for first in first_orders:
            await self._carry_out(first)
        try:
            await self._listen()
        except GputuiError as error:
            self._warn(str(error))
        self._first_orders_done.set()
        self._early_events.clear()
        while (order := await self._orders.get()) is not None:
            await self._carry_out(order)
        await self._stop_recording(confirmed=False)

    async def _carry_out(self, order: Message) -> None:
        if error := (await self._answer(order, None)).get("error"):
            self._warn(error)

    def _warn(self, warning: str) -> None:
        self._outlet.notify({"warning": warning})

    async def _tick_for_ever(self) -> None:
        await self._sampler.start()
        self._schedule.begin()
        self._gpus_open.set()
        await self._first_orders_done.wait()
        listened_at = time.monotonic()
        while True:
            is_last = await self._schedule.next_tick()
            async with self._ticking:
                await self._sampler.tick(self._schedule.interval)
                if is_last and (take := self._take):
                    self._cut_off_labels(take)
                    self._end_take()
                    take.finish()
            if time.monotonic() - listened_at > _CHECK_CHANNEL_S:
                listened_at = time.monotonic()
                with suppress(GputuiError):
                    await self._listen()

    async def _listen(self) -> None:
        if self._options.role:
            await self._channel.listen()

    async def _answer(self, request: Message, connection: object) -> Message:
        try:
            match request["do"]:
                case "record":
                    await self._start_recording(Plan(**request["plan"]))
                case "confirm":
                    if self._last_take:
                        self._last_take.settle(confirmed=True)
                case "stop":
                    return await self._stop_recording(confirmed=True)
                case "describe":
                    path = self._take and (self._take.plan.path or "-")
                    return {"role": self._options.role, "path": path}
                case "event":
                    self._emit(Event(self._clock.now(), request["kind"], request["text"]))
                case "trace":
                    if not self._take:
                        raise GputuiError("the recording has ended")
                    return {"on": self._take.switch_tracing(request["on"])}
                case "begin" | "end" | "flushed":
                    self._hear(request, connection)
                case "phase" | "end_phase" if self._take:
                    before = self._labels.running()
                    self._label(request)
                    self._take.follow_phase(before, self._labels.running())
                case _:
                    self._label(request)
        except GputuiError as error:
            return {"error": str(error)}
        return {}

    def _label(self, request: Message) -> None:
        moment, rank = self._moment_of(request), request.get("rank")
        match request["do"]:
            case "put":
                self._labels.put(decode_label(request["label"]))
            case "mark":
                self._labels.mark(request["id"], request["name"], moment, rank)
            case "phase":
                self._labels.begin_phase(request["id"], request["name"], moment, rank)
            case "end_phase":
                self._labels.end_phase(moment, rank)

    def _hear(self, request: Message, connection: object) -> None:
        """What `gputui.label` sends."""
        if not (sender := self._senders.get(connection)):
            sender = self._senders[connection] = Sender()
        if "outsider" in request and sender.is_welcome is None:
            sender.is_welcome = self._is_own(request["outsider"])
        sender.heard_at = time.monotonic()
        if sender.is_welcome is False:
            return
        moment = self._moment_of(request)
        sender.lag = self._clock.now() - moment
        if request["do"] == "begin":
            self._labels.begin(request["id"], request["name"], moment, sender)
        elif request["do"] == "end":
            self._labels.end(request["id"], moment, sender)
        elif lost := request.get("lost"):
            text = f"labels came faster than they could be taken; {count(lost, 'label')} left out"
            self._emit(Event(moment, "dropped", text))

    def _is_own(self, pid: int) -> bool:
        """A recording around a command takes no labels from a program that only found it."""
        try:
            return not self._lineage or self._lineage.includes(psutil.Process(pid))
        except psutil.Error:
            return False

    def _moment_of(self, request: Message) -> float:
        """Senders stamp with the monotonic clock, which only a time namespace does not share."""
        self._sampler.follow_clock()
        now = time.monotonic()
        stamp = request.get("at", now)
        return self._clock.at(stamp if now - _OLDEST_STAMP_S < stamp <= now else now)

    def _hung_up(self, connection: object) -> None:
        if sender := self._senders.pop(connection, None):
            # It may have gone with labels unsent, over which the last must not be stretched.
            moment = round(self._clock.now() - sender.lag, 3)
            self._labels.end_sent_by(sender, moment)
            if sender.is_behind:
                self._emit(Event(moment, "dropped", _UNREAD.format("a program")))

    def _cut_off_labels(self, take: "Take") -> None:
        self._emit_labels()
        for sender in self._senders.values():
            if sender.is_behind:
                moment = round(self._clock.now() - sender.lag, 3)
                for label in self._labels.sent_by(sender):
                    take.add(ended(label, moment))
                take.add(event := Event(moment, "dropped", _UNREAD.format("the recording")))
                self._outlet.send(event)

    async def _start_recording(self, plan: Plan) -> None:
        from gputui.recording.task import Take  # Most monitors never record.

        if self._take:
            raise GputuiError("a recording is running already")
        take = self._last_take = Take(plan, self._report)
        await self._gpus_open.wait()
        await take.open(self._sampler.check, lambda: self._clock.offset, self._warn)
        async with self._ticking:
            take.ready.set()
            if take.outcome.done():
                return
            self._take = take
            self._sampler.go_on_after(take.follows)
            self._schedule.restart(plan.interval, plan.duration)
            for item in (*self._sampler.in_force(), *self._labels.running(), *self._early_events):
                take.add(item)

    async def _stop_recording(self, *, confirmed: bool) -> Message:
        if not (take := self._last_take):
            return {}
        await take.ready.wait()
        take.settle(confirmed=confirmed)
        await self._channel.catch_up()
        if self._take is take:
            self._schedule.end_soon()
        return vars(await take.outcome)

    def _end_take(self) -> None:
        if self._take and self._take.plan.path is None:
            self._outlet.streaming = False  # The stream was the recording.
        self._take = None
        self._schedule.resume(self._options.interval)

    def _report(self, progress: Progress) -> None:
        if progress.stopped and self._take and self._take.outcome.done():
            self._end_take()
        if progress.stopped or not self._outlet.backed_up:
            self._outlet.notify({"recording": vars(progress)})

    def _gather(self, change: Label | LabelRemoval) -> None:
        """Labels that come in a burst leave together, which costs far less."""
        if not self._gathered:
            self._loop.call_soon(self._emit_labels)
        self._gathered[change.id] = change

    def _emit_labels(self) -> None:
        changes, self._gathered = list(self._gathered.values()), {}
        self._outlet.send_labels(changes, self._clock.now())
        if self._take:
            for change in changes:
                self._take.add(change)

    def _emit(self, item: Item) -> None:
        record, host = unwrapped(item)
        if not isinstance(record, Tick):
            self._outlet.send(record, host)
        if self._take:
            self._take.add(item)
        elif isinstance(record, Event) and not self._first_orders_done.is_set():
            self._early_events.append(item)

    def _discover(self) -> Discovery:
        def emit(kind: str, text: str, gpu: str | None, code: int | None) -> None:
            self._sampler.follow_clock()
            self._emit(Event(self._clock.now(), kind, text, gpu, code))

        def report(kind: str, text: str, gpu: str | None, code: int | None = None) -> None:
            self._loop.call_soon_threadsafe(emit, kind, text, gpu, code)

        lineage = self._lineage
        directory = ProcessDirectory(lineage.includes) if lineage else ProcessDirectory()
        options = self._options
        return discover(
            options.gpus,
            directory,
            report,
            gpm=options.gpm,
            groups=options.groups,
            for_job=options.marks_own,
        )

"""The sampler process. Orders come as JSON lines on stdin, and GPD frames leave on stdout."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil

from gputui.errors import GputuiError
from gputui.gpd.descriptions import decode_label
from gputui.gpd.encoder import Encoder, Record
from gputui.gpd.framing import Kind, frame
from gputui.model.annotations import Event
from gputui.model.processes import Snapshot
from gputui.model.samples import Sample
from gputui.sampling.address import RECORDER_VARIABLE
from gputui.sampling.channel import Channel
from gputui.sampling.clock import Clock
from gputui.sampling.labelling import OpenLabels
from gputui.sampling.messages import Message, Options, Plan, Progress
from gputui.sampling.pipe import Pipe
from gputui.sampling.sampler import Sampler
from gputui.sampling.schedule import Schedule
from gputui.sampling.take import Take
from gputui.sources.nvidia.driver import discover
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery

_CHECK_CHANNEL_S = 30.0
_DRAIN_S = 2.0


class Service:
    def __init__(self, sampler_id: str, options: Options) -> None:
        self._id, self._options = sampler_id, options
        self._owner_pid = os.getppid()
        self._loop = asyncio.get_running_loop()
        self._pipe, self._encoder = Pipe(sys.stdout.fileno()), Encoder()
        self._clock = Clock()
        self._sampler = Sampler(self._discover, self._clock, self._emit)
        self._labels = OpenLabels(self._emit)
        self._schedule = Schedule(options.interval)
        self._channel = Channel(sampler_id, self._answer, self._hung_up)
        self._take: Take | None = None
        self._last_take: Take | None = None
        """Outlives `_take` while its file is being finished."""
        self._snapshot_dropped = False
        self._ticking = asyncio.Lock()
        self._orders: asyncio.Queue[Message | None] = asyncio.Queue()

    async def run(self, first_orders: list[Message]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            self._loop.add_signal_handler(number, self._orders.put_nowait, None)
        threading.Thread(target=self._read_orders, name="orders", daemon=True).start()
        ticks = asyncio.create_task(self._tick_for_ever(first_orders))
        orders = asyncio.create_task(self._obey())
        try:
            done, _ = await asyncio.wait((ticks, orders), return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._channel.close()
            self._pipe.drain(_DRAIN_S)

    def _read_orders(self) -> None:
        for line in sys.stdin.buffer:
            self._loop.call_soon_threadsafe(self._orders.put_nowait, json.loads(line))
        self._loop.call_soon_threadsafe(self._orders.put_nowait, None)

    async def _obey(self) -> None:
        while (order := await self._orders.get()) is not None:
            await self._carry_out(order)
        await self._stop_recording()

    async def _carry_out(self, order: Message) -> None:
        if error := (await self._answer(order, None)).get("error"):
            self._notify({"warning": error})

    async def _tick_for_ever(self, first_orders: list[Message]) -> None:
        if self._options.role:
            await self._listen()
        for order in first_orders:
            await self._carry_out(order)
        async with self._ticking:
            await self._sampler.start()
        self._schedule.begin()
        listened_at = time.monotonic()
        while True:
            is_last = await self._schedule.next_tick()
            async with self._ticking:
                await self._sampler.tick(self._schedule.interval)
                if is_last and (take := self._take):
                    self._take = None
                    self._schedule.resume(self._options.interval)
                    take.finish()
            if self._options.role and time.monotonic() - listened_at > _CHECK_CHANNEL_S:
                listened_at = time.monotonic()
                with suppress(GputuiError):
                    await self._channel.listen()

    async def _listen(self) -> None:
        try:
            await self._channel.listen()
        except GputuiError as error:
            self._notify({"warning": str(error)})

    async def _answer(self, request: Message, connection: object) -> Message:
        try:
            match request["do"]:
                case "record":
                    await self._start_recording(Plan(**request["plan"]))
                case "stop":
                    return await self._stop_recording()
                case "describe":
                    path = self._take and (self._take.plan.path or "-")
                    return {"role": self._options.role, "path": path}
                case "event":
                    self._emit(Event(self._clock.now(), request["kind"], request["text"]))
                case _:
                    self._label(request, connection)
        except GputuiError as error:
            return {"error": str(error)}
        return {}

    def _label(self, request: Message, connection: object) -> None:
        """Senders stamp with the monotonic clock, which all processes of a machine share."""
        moment = self._clock.at(request.get("at") or time.monotonic())
        match request["do"]:
            case "put":
                self._labels.put(decode_label(request["label"]))
            case "mark":
                self._labels.mark(request["id"], request["name"], moment)
            case "phase":
                self._labels.begin_phase(request["id"], request["name"], moment)
            case "end_phase":
                self._labels.end_phase(moment)
            case "begin":
                self._labels.begin(request["id"], request["name"], moment, connection)
            case "end":
                self._labels.end(request["id"], moment)

    def _hung_up(self, connection: object) -> None:
        self._labels.end_owned_by(connection, self._clock.now())

    async def _start_recording(self, plan: Plan) -> None:
        if self._take:
            raise GputuiError("a recording is running already")
        take = self._last_take = Take(plan, self._report)
        await take.open()
        async with self._ticking:
            take.ready.set()
            if take.outcome.done():
                return
            self._clock.not_before(take.follows + 0.001)
            self._take = take
            self._schedule.restart(plan.interval, plan.duration)
            snapshot = self._sampler.snapshot
            snapshot = snapshot and snapshot._replace(time=self._clock.now())
            for record in (self._sampler.system, snapshot, *self._labels.running()):
                if record is not None:
                    take.add(record)

    async def _stop_recording(self) -> Message:
        if not (take := self._last_take):
            return {}
        await take.ready.wait()
        if self._take is take:
            self._schedule.end_soon()
        return vars(await take.outcome)

    def _report(self, progress: Progress) -> None:
        if progress.stopped and self._take and self._take.outcome.done():
            self._take = None
            self._schedule.resume(self._options.interval)
        if progress.stopped or not self._pipe.backed_up:
            self._notify({"recording": vars(progress)})

    def _notify(self, notice: Message) -> None:
        self._pipe.send(frame(Kind.NOTICE, notice))

    def _emit(self, record: Record) -> None:
        if self._take:
            self._take.add(record)
        if isinstance(record, Sample | Snapshot):
            if not self._options.stream:
                return
            if self._pipe.backed_up:
                self._snapshot_dropped = True
                return
            if self._snapshot_dropped and self._sampler.snapshot:
                self._snapshot_dropped = False
                self._encoder.add(self._sampler.snapshot._replace(time=record.time))
        self._encoder.add(record)
        # A process list is always followed by its sample, and one write wakes the reader once.
        if not isinstance(record, Snapshot):
            self._pipe.send(self._encoder.flush())

    def _discover(self) -> Discovery:
        def report(kind: str, text: str, gpu: str | None) -> None:
            self._loop.call_soon_threadsafe(self._emit, Event(self._clock.now(), kind, text, gpu))

        directory = ProcessDirectory(self._is_own)
        return discover(self._options.gpus, directory, report, gpm=self._options.gpm)

    def _is_own(self, process: psutil.Process) -> bool:
        """By descent or, for one that has detached, by the variable that it inherited."""
        if not self._options.marks_own:
            return False
        if any(found.pid == self._owner_pid for found in (process, *process.parents())):
            return True
        return self._id in process.environ().get(RECORDER_VARIABLE, "").split(",")


async def _serve() -> None:
    start = json.loads(sys.stdin.buffer.readline())
    await Service(start["id"], Options(**start["options"])).run(start["orders"])


def main() -> None:
    # Nobody reads stderr until this process has ended, so writing to it must never block.
    os.set_blocking(sys.stderr.fileno(), False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # A wrapper of a command blocks them.
    status = 1
    try:
        asyncio.new_event_loop().run_until_complete(_serve())
        status = 0
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)  # An ordinary exit would wait for threads that are stuck in the driver.

"""What the sampler process does: it ticks, records, and answers orders and requests."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from gputui import debug
from gputui.control import requests
from gputui.control.protocol import Notice, Options, Plan, Progress, Warned
from gputui.control.requests import Message
from gputui.control.server import ControlServer
from gputui.errors import GputuiError
from gputui.gpd.frames.descriptions import decode_label
from gputui.gpd.frames.exits import decode_exit
from gputui.gpd.framing import Malformed
from gputui.gpd.records import Item, Tick, unwrapped
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.labels import LabelMerger, Sender, ended
from gputui.sampling.clock import Clock, Schedule
from gputui.sampling.opening import job_test
from gputui.sampling.sampler import BaseSampler
from gputui.sampling.stream import OutputStream
from gputui.sources.secrets import masked_text
from gputui.text import count

if TYPE_CHECKING:
    from gputui.recording.recorder import RecordingTask
    from gputui.sampling.logged import LogMerger


_CHECK_SOCKET_S = 30.0
_OLDEST_STAMP_S = 600.0
_GATHER_S = 0.03
_UNREAD = "{} ended while labels were waiting to be read; the last of them may be missing"

MakeSampler = Callable[
    [Options, Clock, Callable[[Item], None], Callable[[Notice], None]], BaseSampler
]
"""Takes the options, the clock, where records go, and where notices go."""


class Service:
    def __init__(
        self,
        sampler_id: str,
        options: Options,
        output: OutputStream,
        follows: float,
        make_sampler: MakeSampler,
    ) -> None:
        """`follows` is the time of the last sample of a sampler that this one replaces."""
        self._options, self._output = options, output
        self._loop = asyncio.get_running_loop()
        self._clock = Clock()
        self._clock.not_before(follows + 0.001)
        self._sampler = make_sampler(options, self._clock, self._emit, output.notify)
        self._labels = LabelMerger(self._gather)
        self._gathered: dict[str, Label | LabelRemoval] = {}
        self._logged: LogMerger | None = None
        self._senders: dict[object, Sender] = {}
        self._in_job = job_test(sampler_id, options)
        self._schedule = Schedule(options.interval)
        self._server = ControlServer(sampler_id, self._answer, self._hung_up)
        self._recording: RecordingTask | None = None
        self._last_recording: RecordingTask | None = None
        """Outlives `_recording` while its file is being finished."""
        self._early_events: list[Item] = []
        """From while the GPUs were opened, for a recording that was ordered from the start."""
        self._bursts: asyncio.Task[None] | None = None
        self._ticking = asyncio.Lock()
        self._orders: asyncio.Queue[Message | None] = asyncio.Queue()
        self._gpus_open, self._first_orders_done = asyncio.Event(), asyncio.Event()

    def order(self, order: Message | None) -> None:
        """None finishes any recording, and ends `run`."""
        self._orders.put_nowait(order)
        if order is None:
            self._sampler.cancel_start()

    async def run(self, first_orders: list[Message]) -> None:
        ticks = asyncio.create_task(self._tick_for_ever())
        orders = asyncio.create_task(self._follow_orders(first_orders))
        try:
            done, _ = await asyncio.wait((ticks, orders), return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._server.close()
            await self._sampler.close()

    async def _follow_orders(self, first_orders: list[Message]) -> None:
        for first in first_orders:
            await self._carry_out(first)
        self._emit_labels()  # Those that outlive a crash must run again by the first sample.
        try:
            await self._listen()
        except GputuiError as error:
            self._warn(str(error))
        self._first_orders_done.set()
        self._early_events.clear()
        while (order := await self._orders.get()) is not None:
            await self._carry_out(order)
        await self._stop_recording(confirmed=False)
        self._emit_labels()

    async def _carry_out(self, order: Message) -> None:
        if error := (await self._answer(order, None)).get("error"):
            self._warn(error)

    def _warn(self, warning: str) -> None:
        self._output.notify(Warned(warning))

    async def _tick_for_ever(self) -> None:
        await self._sampler.start()
        self._schedule.begin(self._sampler.first_read_at)
        masked_text("")  # Compiles its patterns while the first tick has to wait anyway.
        self._gpus_open.set()
        await self._first_orders_done.wait()
        listened_at = time.monotonic()
        while True:
            is_last = await self._schedule.next_tick()
            async with self._ticking:
                if self._logged:
                    for item in self._logged.take(self._clock.now(), is_last=is_last):
                        self._emit(item)
                await self._sampler.tick(self._schedule.interval)
                if is_last and (recording := self._recording):
                    self._cut_off_labels(recording)
                    self._end_recording()
                    recording.finish()
            if time.monotonic() - listened_at > _CHECK_SOCKET_S:
                listened_at = time.monotonic()
                with suppress(GputuiError):
                    await self._listen()

    async def _listen(self) -> None:
        if self._options.role:
            await self._server.listen()

    async def _answer(self, message: Message, connection: object) -> Message:
        try:
            answer = await self._dispatch(requests.decode(message), connection)
        except GputuiError as error:
            return {"error": str(error)}
        except (Malformed, TypeError) as error:  # In a label or a plan.
            debug.log("malformed message", traceback=True)
            return {"error": f"malformed message: {error}"}
        return {} if answer is None else answer._asdict()

    async def _dispatch(  # noqa: C901 (a case for each request)
        self, request: requests.Request, connection: object
    ) -> requests.Answer | None:
        is_told = isinstance(request, requests.Log | requests.Flushed | requests.Describe)
        if connection and self._options.role == "relay" and not is_told:
            raise GputuiError("this gputui samples for another machine")
        match request:
            case requests.Begin() | requests.End() | requests.Log() | requests.Flushed():
                self._label_block(request, connection)
            case requests.Mark(id_, name, at, rank):
                self._labels.mark(id_, name, self._moment_of(at), rank)
            case requests.BeginPhase() | requests.EndPhase():
                self._change_phase(request)
            case requests.PutLabel(fields):
                self._labels.put(decode_label(fields))
            case requests.StartRecording(plan):
                await self._start_recording(Plan(**plan))
            case requests.Confirm():
                if self._last_recording:
                    self._last_recording.settle(confirmed=True)
            case requests.Stop():
                outcome = await self._stop_recording(confirmed=True)
                if outcome.error:
                    raise GputuiError(outcome.error)
                return requests.Stopped(outcome.samples)
            case requests.Describe():
                path = (self._recording.plan.path or "-") if self._recording else None
                return requests.Description(self._options.role, path)
            case requests.AddEvent(kind, text):
                self._emit(Event(self._clock.now(), kind, text))
            case requests.Ended(fields, at):
                if self._options.role != "server":  # Others would read the exception there.
                    self._sampler.tell_exit(self._moment_of(at), decode_exit(fields))
            case requests.Trace(on):
                if not self._recording:
                    raise GputuiError("the recording has ended")
                return requests.Tracing(self._recording.switch_tracing(on))
            case requests.TakeStacks() if connection is None:
                # Only for the program that started it, whose rights it has anyway.
                self._sampler.take_stacks(request)
            case _:
                raise GputuiError(f"this gputui cannot carry out {type(request).__name__}")
        return None

    def _change_phase(self, request: requests.BeginPhase | requests.EndPhase) -> None:
        before, moment = set(self._labels.open.values()), self._moment_of(request.at)
        if isinstance(request, requests.BeginPhase) and (typing_s := request.typing_s) > 0:
            moment = round(self._moment_of(request.at and request.at + typing_s) - typing_s, 3)
            self._labels.insert_phase(request.id, request.name, moment)
        elif isinstance(request, requests.BeginPhase):
            self._labels.begin_phase(request.id, request.name, moment, request.rank)
        else:
            self._labels.end_phase(moment, request.rank)
        if self._recording:
            self._recording.follow_phase(before, set(self._labels.open.values()))

    def _label_block(self, request: requests.BlockRequest, connection: object) -> None:
        if not (sender := self._senders.get(connection)):
            sender = self._senders[connection] = Sender()
        if sender.is_welcome is None and (outsider := getattr(request, "outsider", None)):
            sender.is_welcome = self._is_own(outsider)
        sender.heard_at = time.monotonic()
        if sender.is_welcome is False:
            return
        moment = self._moment_of(request.at)
        sender.lag = self._clock.now() - moment
        if isinstance(request, requests.Begin):
            self._labels.begin(request.id, request.name, moment, sender)
        elif isinstance(request, requests.End):
            self._labels.end(request.id, moment, sender)
        elif isinstance(request, requests.Log):
            self._log(sender, moment, request.values)
        elif lost := request.lost:
            text = f"labels came faster than they could be taken; {count(lost, 'label')} left out"
            self._emit(Event(moment, "dropped", text))

    def _log(self, sender: Sender, moment: float, values: Message) -> None:
        if not self._logged:
            from gputui.sampling.logged import LogMerger  # Most samplers never hear of one.

            self._logged = LogMerger()
        if not self._options.hosts:  # They would pass for the first host's.
            self._logged.add(sender, moment, values)

    def _is_own(self, pid: int) -> bool:
        """A recording around a command takes no labels from a program that only found it."""
        try:
            return not self._options.marks_own or self._in_job(psutil.Process(pid))
        except (psutil.Error, ValueError):
            return False

    def _moment_of(self, stamp: requests.Stamp) -> float:
        """Senders stamp with the monotonic clock, which only a time namespace does not share."""
        self._sampler.follow_clock()
        now = time.monotonic()
        return self._clock.at(stamp if stamp and now - _OLDEST_STAMP_S < stamp <= now else now)

    def _hung_up(self, connection: object) -> None:
        if sender := self._senders.pop(connection, None):
            # It may have gone with labels unsent, over which the last must not be stretched.
            moment = round(self._clock.now() - sender.lag, 3)
            self._labels.end_sent_by(sender, moment)
            if self._logged:
                self._logged.forget(sender)
            if sender.is_behind:
                self._emit(Event(moment, "dropped", _UNREAD.format("a program")))

    def _cut_off_labels(self, recording: "RecordingTask") -> None:
        self._emit_labels()
        for sender in self._senders.values():
            if sender.is_behind:
                moment = round(self._clock.now() - sender.lag, 3)
                for label in self._labels.sent_by(sender):
                    recording.add(ended(label, moment))
                recording.add(event := Event(moment, "dropped", _UNREAD.format("the recording")))
                self._output.send(event)

    async def _start_recording(self, plan: Plan) -> None:
        from gputui.recording.recorder import RecordingTask  # Most monitors never record.

        if self._recording:
            raise GputuiError("a recording is running already")
        recording = self._last_recording = RecordingTask(plan, self._report)
        await self._gpus_open.wait()
        await recording.open(self._sampler.check, lambda: self._clock.offset, self._warn)
        async with self._ticking:
            recording.ready.set()
            if recording.outcome.done():
                return
            self._emit_labels()
            self._recording = recording
            self._sampler.go_on_after(recording.follows)
            self._schedule.restart(plan.interval, plan.duration)
            if plan.bursts:
                bursts = self._sampler.trace_in_bursts(recording.switch_tracing)
                self._bursts = asyncio.create_task(bursts)
            for item in (
                *self._sampler.in_force(),
                *self._labels.open.values(),
                *self._early_events,
            ):
                recording.add(item)

    async def _stop_recording(self, *, confirmed: bool) -> Progress:
        if not (recording := self._last_recording):
            return Progress(None)
        await recording.ready.wait()
        recording.settle(confirmed=confirmed)
        await self._server.catch_up()
        if self._recording is recording:
            self._schedule.end_soon()
        return await recording.outcome

    def _end_recording(self) -> None:
        if self._recording and self._recording.plan.path is None:
            self._output.streaming = False  # The stream was the recording.
        if self._bursts:
            self._bursts.cancel()
        self._recording = None
        self._schedule.resume(self._options.interval)

    def _report(self, progress: Progress) -> None:
        if progress.error:
            debug.log(f"the recording failed: {progress.error}")
        if progress.stopped and self._recording and self._recording.outcome.done():
            self._end_recording()
        if progress.stopped or not self._output.backed_up:
            self._output.notify(progress)

    def _gather(self, change: Label | LabelRemoval) -> None:
        """Labels that come in a burst leave together, which costs far less."""
        if self._logged:
            self._logged.cut()
        if not self._gathered:
            self._loop.call_later(_GATHER_S, self._emit_labels)
        self._gathered[change.id] = change

    def _emit_labels(self) -> None:
        changes, self._gathered = list(self._gathered.values()), {}
        self._output.send_labels(changes, self._clock.now())
        if self._recording:
            for change in changes:
                self._recording.add(change)

    def _emit(self, item: Item) -> None:
        record, host = unwrapped(item)
        if isinstance(record, Event):
            debug.log(f"{record.kind}: {record.text} (host {host}, GPU {record.gpu})")
        if not isinstance(record, Tick):
            self._output.send(record, host)
        if self._recording:
            self._recording.add(item)
        elif isinstance(record, Event) and not self._first_orders_done.is_set():
            self._early_events.append(item)

"""The frames that go down the pipe, and what is left out while nobody reads it."""

import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from gputui.control.protocol import Notice, encode_notice
from gputui.gpd.encoder import Interleaver
from gputui.gpd.framing import SIGNATURE, Kind, frame
from gputui.gpd.records import Record, kind_of
from gputui.model.annotations import Label, LabelRemoval
from gputui.model.health import COUNTERS
from gputui.model.samples import Points, Sample
from gputui.recording.retention import Backpressure, InForce

SAMPLE_BACKLOG_BYTES = 8 << 20
"""Past this, samples are dropped. Labels and events are dropped past twice as much."""


class Pipe:
    """Never blocks, on any thread. While the reader is away, frames wait."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: deque[bytes] = deque([SIGNATURE])
        self.backlog = len(SIGNATURE)
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="pipe", daemon=True).start()

    def send(self, data: bytes) -> None:
        with self._changed:
            if not self.backlog:  # Waking the thread costs more than the write.
                data = data[self._write_at_once(data) :]
            if data:
                self._waiting.append(data)
                self.backlog += len(data)
                self._changed.notify_all()

    def drain(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.backlog, timeout)

    def _write_at_once(self, data: bytes) -> int:
        """How much of it the pipe took without waiting. Windows cannot tell beforehand."""
        if sys.platform != "win32" and select.select([], [self._descriptor], [], 0)[1]:
            with suppress(OSError):
                return os.write(self._descriptor, data[: select.PIPE_BUF])
        return 0

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = b"".join(self._waiting)
                self._waiting.clear()
            rest = memoryview(data)
            with suppress(OSError):  # The reader has gone, which the end of stdin also says.
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            with self._changed:
                self.backlog -= len(data)
                self._changed.notify_all()


class OutputStream:
    def __init__(self, pipe: Pipe, *, streaming: bool) -> None:
        self.streaming = streaming
        """Whether routine records, such as samples, are sent."""
        self._pipe, self._encoder, self._unsent = pipe, Interleaver(), InForce()
        self._backpressure = Backpressure(
            "the stream was not being read", SAMPLE_BACKLOG_BYTES, 2 * SAMPLE_BACKLOG_BYTES
        )

    @property
    def backed_up(self) -> bool:
        return self._pipe.backlog >= SAMPLE_BACKLOG_BYTES

    def notify(self, notice: Notice) -> None:
        self._pipe.send(frame(Kind.NOTICE, encode_notice(notice)))

    def send(self, record: Record, host: int = 0) -> None:
        if (kind := kind_of(record)).is_routine and kind.repeated:
            self._unsent.put(record, host)  # It goes with the next sample: one wake-up.
        elif (self.streaming or not kind.is_routine) and self._admits(record, host):
            if isinstance(record, Sample):
                self._add_losses(record.time)
                for held, _ in self._unsent.at(record.time, host):
                    del self._unsent[host, kind_of(held).frame]
                    self._encoder.add(held, host)
            self._encoder.add(record, host)
            # They wait for the next sample, since a frame of many is hardly larger than of one.
            waits = kind.frame is Kind.STACKS or _is_health(record)
            if frames := self._encoder.take() if waits else self._encoder.flush():
                self._pipe.send(frames)

    def send_labels(self, changes: Iterable[Label | LabelRemoval], now: float) -> None:
        """In one write."""
        for change in changes:
            if self._admits(change, 0):
                self._encoder.add(change)
        if not self.backed_up:
            self._add_losses(now)
        self._pipe.send(self._encoder.flush())

    def _admits(self, record: Record, host: int) -> bool:
        return self._backpressure.admits(record, host, self._pipe.backlog)

    def _add_losses(self, moment: float) -> None:
        for event, host in self._backpressure.take_losses(moment):
            self._encoder.add(event, host)


def _is_health(record: Record) -> bool:
    return isinstance(record, Points) and record.metric.id in COUNTERS
